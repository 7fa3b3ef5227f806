//! What a real system can do to a program between its calls. Each fault is offered only at a call
//! that it could change.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use understudy_model::Fault;
use understudy_model::cgroup::{Birth, Cgroupfs, Handle, INIT, Pid, Refusal, TaskState};

use super::hierarchy::{Hierarchy, thread_in};
use super::journal::{is_list, shown};
use crate::choices::FaultSite;

/// Every fault, in the order of the manual.
pub const FAULTS: &[Fault] = &[
    Fault::Vanish,
    Fault::Busy,
    Fault::Lag,
    Fault::Exit,
    Fault::Churn,
    Fault::Eintr,
    Fault::ShortRead,
    Fault::NoMemory,
    Fault::NoDescriptors,
];

/// Just within the five seconds that the manual promises.
const BUSY_TIME: Duration = Duration::from_millis(4990);
const LAG_TIME: Duration = Duration::from_millis(450);
/// The most cgroups or processes that one call offers to one fault.
const CANDIDATES_MAX: usize = 3;
/// Near the top of what any host hands out.
const FIRST_OUTSIDER: Pid = 4_190_000;

/// A kind of call on the hierarchy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Operation {
    Stat,
    List,
    Mkdir,
    Rmdir,
    Open,
    Read,
    /// With the process that it moves.
    Write(Option<Pid>),
    Lock,
    Other(&'static str),
}

impl Operation {
    /// As a journal and a schedule have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Stat => "stat",
            Self::List => "list",
            Self::Mkdir => "mkdir",
            Self::Rmdir => "rmdir",
            Self::Open => "open",
            Self::Read => "read",
            Self::Write(_) => "write",
            Self::Lock => "flock",
            Self::Other(name) => name,
        }
    }
}

#[derive(Default)]
pub struct Weather {
    pub is_stormy: bool,
    /// Threads whose late steps wait, and until when.
    delayed: BTreeMap<Pid, Duration>,
    outsiders: Vec<Outsider>,
    have_been_busy: HashSet<PathBuf>,
    /// For a list that is being read, the first pid that it gave.
    first_listed: BTreeMap<Handle, Pid>,
}

struct Outsider {
    pid: Pid,
    cgroup: PathBuf,
    until: Duration,
    /// It stands for a process that has been moved out, and must not be in the way of a write.
    is_echo: bool,
}

impl Weather {
    pub fn delays(&self, thread: Pid) -> bool {
        self.delayed.contains_key(&thread)
    }

    pub fn hurry(&mut self, thread: Pid) {
        self.delayed.remove(&thread);
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.delayed
            .values()
            .copied()
            .chain(self.outsiders.iter().map(|outsider| outsider.until))
            .min()
    }
}

/// The call has no pid and no name that a program has made up. The object is the cgroup.
fn fault_site(operation: Operation, path: &Path, is_file: bool) -> FaultSite {
    let mut call = operation.name().to_owned();
    let mut cgroup = path;
    if is_file && let (Some(parent), Some(name)) = (path.parent(), path.file_name()) {
        call += &format!(" {}", name.display());
        cgroup = parent;
    }
    FaultSite {
        call,
        object: shown(cgroup),
        is_piecewise: operation == Operation::Read,
    }
}

impl Hierarchy {
    /// Turns faults on or off. Without them, whatever they have left goes at once.
    pub fn allow_faults(&mut self, allowed: bool) {
        self.weather.is_stormy = allowed;
        self.expire(Duration::MAX);
    }

    /// Moves on to a time, and ends the faults that are over by then.
    pub fn pass_time(&mut self, now: Duration) {
        self.now = now;
        if self
            .weather
            .deadline()
            .is_some_and(|deadline| deadline <= now)
        {
            self.expire(now);
        }
    }

    fn expire(&mut self, now: Duration) {
        self.dismiss(|outsider| outsider.until <= now);
        if self.weather.delayed.values().any(|until| *until <= now) {
            self.weather.delayed.retain(|_, until| *until > now);
            self.settle();
            self.note_recovery("the kernel catches up".into());
        }
    }

    fn dismiss(&mut self, goes: impl Fn(&Outsider) -> bool) {
        for Outsider {
            pid,
            cgroup,
            is_echo,
            ..
        } in Vec::from_iter(self.weather.outsiders.extract_if(.., |one| goes(one)))
        {
            let root = self.root_of(&cgroup);
            _ = self.as_root(|fs| move_to(fs, &root, pid));
            self.end_bodiless(pid);
            self.note_recovery(format!(
                "{} {}",
                if is_echo {
                    "the process that was moved is no longer seen in"
                } else {
                    "the outsider leaves"
                },
                shown(&cgroup)
            ));
        }
    }

    /// Ends a process that exists only in the model.
    pub(super) fn end_bodiless(&mut self, pid: Pid) {
        self.departed.insert(pid);
        _ = self.as_root(|fs| fs.kill(pid));
        _ = self.as_root(|fs| fs.reap(pid));
    }

    pub(super) fn spare_pid(&self) -> Pid {
        (FIRST_OUTSIDER..)
            .find(|pid| self.fs.task_state(*pid).is_none())
            .expect("the range is endless")
    }

    fn cares_for(&self, fault: Fault) -> bool {
        self.weather.is_stormy && self.chooser.cares_for(fault)
    }

    /// Offers a change that others make, if they could.
    fn offer_change(
        &mut self,
        fault: Fault,
        at: &FaultSite,
        change: impl FnOnce(&mut Cgroupfs) -> Result<(), Refusal>,
    ) -> bool {
        let mut after = self.fs.clone();
        let happens = after
            .set_caller(INIT)
            .and_then(|()| change(&mut after))
            .is_ok()
            && self.chooser.offer(fault, at);
        if happens {
            self.as_root(|fs| *fs = after);
        }
        happens
    }

    fn offer_outsider(
        &mut self,
        fault: Fault,
        at: &FaultSite,
        cgroup: &Path,
        echoes: Option<Pid>,
    ) -> bool {
        let pid = self.spare_pid();
        let joins = self.offer_change(fault, at, |fs| {
            fs.give_birth(Birth {
                parent: INIT,
                child: pid,
                is_thread: false,
                into: None,
            })?;
            echoes.inspect(|original| fs.disguise(pid, *original));
            move_to(fs, cgroup, pid)
        });
        if joins {
            let until = self.now
                + if echoes.is_some() {
                    LAG_TIME
                } else {
                    BUSY_TIME
                };
            self.weather.outsiders.push(Outsider {
                pid,
                cgroup: cgroup.into(),
                until,
                is_echo: echoes.is_some(),
            });
            self.journal.christen(pid, true);
        }
        joins
    }

    /// Before a call. An error is the call's result.
    pub(super) fn disturb(
        &mut self,
        operation: Operation,
        path: &Path,
    ) -> Result<(), (i32, String)> {
        if !self.weather.is_stormy {
            return Ok(());
        }
        if matches!(operation, Operation::Write(_)) {
            self.dismiss(|outsider| outsider.is_echo);
        }
        let (path, found) = (self.canonical(path), self.fs.metadata(path).ok());
        let is_dir = found.is_some_and(|found| found.is_dir);
        let (at, cgroup) = (
            fault_site(operation, &path, found.is_some() && !is_dir),
            if is_dir {
                &path
            } else {
                path.parent().unwrap_or(&path)
            },
        );
        if found.is_some() || operation == Operation::Mkdir {
            self.offer_exits(operation, &at, cgroup);
            self.offer_removals(operation, &at, cgroup);
        }
        let would_go = |fs: &Cgroupfs| fs.clone().rmdir(&path).is_ok();
        if operation == Operation::Rmdir
            && self.cares_for(Fault::Busy)
            && !self.weather.have_been_busy.contains(&path)
            && would_go(&self.fs)
            && self.offer_outsider(Fault::Busy, &at, &path, None)
        {
            self.note_fault(Fault::Busy, &format!("an outsider joins {}", shown(&path)));
            self.weather.have_been_busy.insert(path);
        }
        let (transfers, opens) = (
            matches!(operation, Operation::Read | Operation::Write(_)),
            operation == Operation::Open,
        );
        for (fault, is_possible, errno, name) in [
            (
                Fault::Eintr,
                transfers || operation == Operation::Lock,
                libc::EINTR,
                "EINTR",
            ),
            (
                Fault::NoMemory,
                transfers || opens || operation == Operation::Mkdir,
                libc::ENOMEM,
                "ENOMEM",
            ),
            (Fault::NoDescriptors, opens, libc::EMFILE, "EMFILE"),
        ] {
            if is_possible && self.chooser.offer(fault, &at) {
                self.note_fault(fault, "the next call fails");
                return Err((errno, name.into()));
            }
        }
        Ok(())
    }

    fn offer_removals(&mut self, operation: Operation, at: &FaultSite, cgroup: &Path) {
        if !self.cares_for(Fault::Vanish) {
            return;
        }
        let sees_children = matches!(operation, Operation::List | Operation::Rmdir);
        let entries = sees_children
            .then(|| self.fs.read_dir(cgroup).ok())
            .flatten()
            .into_iter()
            .flatten();
        let children = entries
            .filter(|entry| entry.is_dir)
            .map(|entry| cgroup.join(entry.name))
            .take(CANDIDATES_MAX);
        for victim in Vec::from_iter(children.chain([cgroup.into()])) {
            if self.offer_change(Fault::Vanish, at, |fs| fs.rmdir(&victim)) {
                self.forget_folder(&victim);
                self.note_fault(
                    Fault::Vanish,
                    &format!("somebody removes {}", shown(&victim)),
                );
            }
        }
    }

    fn offer_exits(&mut self, operation: Operation, at: &FaultSite, cgroup: &Path) {
        if !self.cares_for(Fault::Exit)
            || !matches!(
                operation,
                Operation::Read | Operation::Write(_) | Operation::Rmdir
            )
        {
            return;
        }
        let own = std::iter::successors(self.fs.process_of(self.caller), |pid| {
            self.parents.get(pid).copied()
        });
        let spared = Vec::from_iter(
            own.take(self.parents.len() + 1)
                .chain([INIT])
                .chain(self.weather.outsiders.iter().map(|one| one.pid)),
        );
        let mover = if let Operation::Write(mover) = operation {
            mover.and_then(|pid| self.fs.process_of(pid))
        } else {
            None
        };
        let members = if cgroup == self.root_of(cgroup) {
            Vec::new()
        } else {
            self.fs.members(cgroup)
        };
        let candidates = mover
            .into_iter()
            .chain(members.into_iter().filter(|pid| Some(*pid) != mover));
        let can_end = |pid: &Pid| {
            !spared.contains(pid) && self.fs.task_state(*pid) == Some(TaskState::Running)
        };
        for pid in Vec::from_iter(candidates.filter(can_end).take(CANDIDATES_MAX)) {
            if self.offer_change(Fault::Exit, at, |fs| fs.kill(pid)) {
                if !self.parents.contains_key(&pid) {
                    self.end_bodiless(pid);
                }
                self.note_fault(
                    Fault::Exit,
                    &format!("process {} ends", self.journal.name(pid)),
                );
            }
        }
    }

    /// Before a read. Returns how much of it the kernel serves. Only a list comes in pieces.
    pub(super) fn disturb_list(&mut self, handle: Handle, path: &Path, len: usize) -> usize {
        if !is_list(path) || !(self.cares_for(Fault::Churn) || self.cares_for(Fault::ShortRead)) {
            return len;
        }
        let (at, cgroup) = (
            fault_site(Operation::Read, path, true),
            path.parent().unwrap_or(path),
        );
        let rest = |fs: &Cgroupfs| {
            let mut fs = fs.clone();
            std::iter::from_fn(|| {
                fs.read_from(handle, 1 << 16)
                    .ok()
                    .filter(|chunk| !chunk.is_empty())
            })
            .flatten()
            .collect::<Vec<u8>>()
        };
        // Trying it reads the whole list twice, so whoever reads byte by byte meets it once a line.
        let is_worth_trying = self.cares_for(Fault::Churn)
            && (len > 1
                || self
                    .fs
                    .clone()
                    .read_from(handle, 1)
                    .is_ok_and(|next| next == b"\n"));
        if let Some(pid) = self
            .weather
            .first_listed
            .get(&handle)
            .copied()
            .filter(|_| is_worth_trying)
        {
            let (root, before, mut after) = (self.root_of(path), rest(&self.fs), self.fs.clone());
            let moves =
                |fs: &mut Cgroupfs| move_to(fs, &root, pid).and_then(|()| move_to(fs, cgroup, pid));
            let is_member = self.fs.members(cgroup).contains(&pid);
            if is_member
                && moves(&mut after).is_ok()
                && rest(&after) != before
                && self.offer_change(Fault::Churn, &at, moves)
            {
                self.note_fault(
                    Fault::Churn,
                    &format!("somebody moves {} out and back in", self.journal.name(pid)),
                );
            }
        }
        let chunk = self.fs.clone().read_from(handle, len).unwrap_or_default();
        let first = chunk
            .split_inclusive(|byte| *byte == b'\n')
            .next()
            .unwrap_or_default();
        if !self.weather.first_listed.contains_key(&handle) {
            let start = String::from_utf8(self.fs.clone().read_from(handle, 8).unwrap_or_default())
                .unwrap_or_default();
            self.weather.first_listed.extend(
                start
                    .lines()
                    .next()
                    .and_then(|line| Some((handle, line.parse().ok()?))),
            );
        }
        if first.len() < chunk.len() && self.chooser.offer(Fault::ShortRead, &at) {
            self.note_fault(Fault::ShortRead, "the next read gives one line");
            return first.len();
        }
        len
    }

    /// Closes a file.
    pub fn close(&mut self, handle: Handle) {
        self.weather.first_listed.remove(&handle);
        _ = self.fs.close(handle);
    }

    /// After a write or a signal that has succeeded, and before the kernel has caught up.
    pub(super) fn disturb_effect(&mut self, path: &Path, moved: Option<(Pid, PathBuf)>) {
        if !self.cares_for(Fault::Lag) {
            return;
        }
        let at = fault_site(Operation::Write(None), path, true);
        let threads = Vec::from_iter(
            self.fs
                .pending()
                .into_iter()
                .filter_map(thread_in)
                .filter(|pid| !self.weather.delays(*pid)),
        );
        if !threads.is_empty() && self.chooser.offer(Fault::Lag, &at) {
            self.weather
                .delayed
                .extend(threads.into_iter().map(|pid| (pid, self.now + LAG_TIME)));
            self.note_fault(Fault::Lag, "the next call takes effect late");
        }
        if let Some((pid, origin)) = moved.filter(|(pid, origin)| {
            *origin != self.root_of(path) && !self.fs.members(origin).contains(pid)
        }) && self.offer_outsider(Fault::Lag, &at, &origin, Some(pid))
        {
            self.note_fault(
                Fault::Lag,
                &format!(
                    "after the next call, {} is still seen in {}",
                    self.journal.name(pid),
                    shown(&origin)
                ),
            );
        }
    }

    /// Says whether a `SIGKILL` takes effect late. If so, the model has it.
    pub(super) fn disturb_kill(&mut self, process: Pid) -> bool {
        let is_in_root = |line: &[u8]| line.is_empty() || line.ends_with(b":/");
        let is_confined = self
            .fs
            .proc_pid_cgroup(process)
            .is_ok_and(|text| !text.split(|byte| *byte == b'\n').all(is_in_root));
        let kill = FaultSite {
            call: "kill".into(),
            ..FaultSite::default()
        };
        let is_alive = matches!(
            self.fs.task_state(process),
            Some(TaskState::Running | TaskState::Frozen)
        );
        let lags = self.cares_for(Fault::Lag)
            && is_confined
            && is_alive
            && self.chooser.offer(Fault::Lag, &kill);
        if lags {
            _ = self.fs.kill(process);
            let threads = self.fs.pending().into_iter().filter_map(thread_in);
            self.weather
                .delayed
                .extend(threads.map(|pid| (pid, self.now + LAG_TIME)));
            self.settle();
            self.note_fault(
                Fault::Lag,
                &format!(
                    "{} has been killed, and is slow to go",
                    self.journal.name(process)
                ),
            );
        }
        lags
    }
}

fn move_to(fs: &mut Cgroupfs, cgroup: &Path, pid: Pid) -> Result<(), Refusal> {
    fs.write(cgroup.join("cgroup.procs"), pid.to_string())
}
