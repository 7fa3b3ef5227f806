//! What a real system can do to a program between its calls. Each fault is offered only at a call that it could change.
//!
//! A saved schedule names a fault by how many of its sites came before, so no site may be added or removed. One that no
//! kernel is known to have is marked as unconfirmed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::journal::{Event, is_list, shown};
use super::{Explained, Operation, System, thread_in};
use crate::Fault;
use crate::cgroup::{Birth, Cgroupfs, Handle, INIT, Pid, Refusal, Step, TaskState};
use crate::machine::FaultSite;

/// The faults that generated scripts have. Those count through them, so the order is fixed.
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

/// The most cgroups or processes that one call offers to one fault.
const CANDIDATES_MAX: usize = 3;
/// Near the top of what any host hands out.
const FIRST_OUTSIDER: Pid = 4_190_000;

const EINTR: i32 = 4;
const ENOMEM: i32 = 12;
const EMFILE: i32 = 24;

/// What faults have begun, and have yet to end.
#[derive(Clone, Default)]
pub struct Disturbances {
    /// Threads whose late steps wait, and until when.
    delayed: BTreeMap<Pid, Duration>,
    /// The earliest of those times, or one before it.
    first_delay_end: Option<Duration>,
    /// Threads that do not freeze until their freeze has been called off.
    stuck: BTreeSet<Pid>,
    outsiders: Vec<Outsider>,
    have_been_busy: BTreeSet<PathBuf>,
    /// For a list that is being read, the first pid that it gave.
    first_listed: BTreeMap<Handle, Pid>,
}

#[derive(Clone)]
struct Outsider {
    pid: Pid,
    cgroup: PathBuf,
    until: Duration,
    /// It stands for a process that has been moved out, and must not be in the way of a write.
    is_echo: bool,
}

impl Disturbances {
    pub fn delays(&self, thread: Pid) -> bool {
        self.delayed.contains_key(&thread)
    }

    /// Leaves those of the pending steps that may be taken now.
    pub fn hold_back(&mut self, steps: &mut Vec<Step>) {
        self.stuck
            .retain(|thread| steps.contains(&Step::Freeze(*thread)));
        steps.retain(|step| {
            thread_in(*step)
                .is_none_or(|thread| !self.delays(thread) && !self.stuck.contains(&thread))
        });
    }

    pub fn has_stuck_threads(&self) -> bool {
        !self.stuck.is_empty()
    }

    fn delay(&mut self, threads: impl IntoIterator<Item = Pid>, until: Duration) {
        self.delayed
            .extend(threads.into_iter().map(|pid| (pid, until)));
        self.first_delay_end = self.delayed.values().copied().min();
    }

    pub fn hurry(&mut self, thread: Pid) {
        self.delayed.remove(&thread);
        if self.delayed.is_empty() {
            self.first_delay_end = None;
        }
    }

    pub fn have_been_busy(&self) -> &BTreeSet<PathBuf> {
        &self.have_been_busy
    }

    pub fn first_listed(&self, handle: Handle) -> Option<Pid> {
        self.first_listed.get(&handle).copied()
    }

    pub fn forget_list(&mut self, handle: Handle) {
        self.first_listed.remove(&handle);
    }
}

impl System {
    /// Turns faults on or off. Whatever they have left goes at once.
    pub fn allow_faults(&mut self, allowed: bool) {
        self.chooser.set_enabled(allowed);
        self.expire(Duration::MAX);
        if self.disturbances.has_stuck_threads() {
            self.disturbances.stuck.clear();
            self.settle();
        }
    }

    /// When the next fault is over, or a limit next does something.
    pub fn deadline(&self) -> Option<Duration> {
        let departures = self
            .disturbances
            .outsiders
            .iter()
            .map(|outsider| outsider.until);
        let others = [self.disturbances.first_delay_end, self.fs.deadline()];
        departures.chain(others.into_iter().flatten()).min()
    }

    /// Moves on to a time, and ends the faults that are over by then.
    pub fn pass_time(&mut self, now: Duration) {
        self.now = now;
        if self.fs.is_timed() {
            self.fs.pass_time(now);
            self.settle();
        }
        if self.deadline().is_some_and(|deadline| deadline <= now) {
            self.expire(now);
        }
    }

    fn expire(&mut self, now: Duration) {
        self.dismiss(|outsider| outsider.until <= now);
        let delayed = self.disturbances.delayed.len();
        self.disturbances.delayed.retain(|_, until| *until > now);
        self.disturbances.delay([], now);
        if self.disturbances.delayed.len() < delayed {
            self.settle();
            self.note_recovery("the kernel catches up".into());
        }
    }

    fn note_recovery(&mut self, what: String) {
        self.write_down(Event::Recovery, what, String::new(), None);
    }

    fn dismiss(&mut self, goes: impl Fn(&Outsider) -> bool) {
        for outsider in Vec::from_iter(self.disturbances.outsiders.extract_if(.., |one| goes(one)))
        {
            let root = self.root_of(&outsider.cgroup);
            // The program may have killed it.
            let _ = self.as_root(|fs| move_to(fs, &root, outsider.pid));
            self.end_bodiless(outsider.pid);
            let cgroup = shown(&outsider.cgroup);
            self.note_recovery(if outsider.is_echo {
                format!("the process that was moved is no longer seen in {cgroup}")
            } else {
                format!("the outsider leaves {cgroup}")
            });
        }
    }

    /// One that no task has.
    pub fn spare_pid(&self) -> Pid {
        let mut candidates = FIRST_OUTSIDER..;
        candidates
            .find(|pid| self.fs.task_state(*pid).is_none())
            .expect("the range is endless")
    }

    /// Offers a change that others make, if they could. Says whether it has happened.
    pub(super) fn offer_change(
        &mut self,
        fault: Fault,
        site: &FaultSite,
        change: impl FnOnce(&mut Cgroupfs) -> Result<(), Refusal>,
    ) -> bool {
        let mut after = self.fs.clone();
        after.caller = INIT;
        let happens = change(&mut after).is_ok() && self.chooser.strikes(fault, site);
        if happens {
            self.as_root(|fs| *fs = after);
        }
        happens
    }

    /// `echoes` is the process that the outsider is listed as.
    fn offer_outsider(
        &mut self,
        fault: Fault,
        site: &FaultSite,
        cgroup: &Path,
        echoes: Option<Pid>,
    ) -> bool {
        let pid = self.spare_pid();
        let joins = self.offer_change(fault, site, |fs| {
            fs.give_birth(Birth {
                parent: INIT,
                child: pid,
                is_thread: false,
                into: None,
            })?;
            if let Some(original) = echoes {
                fs.disguise(pid, original);
            }
            move_to(fs, cgroup, pid)
        });
        if joins {
            let stay = if echoes.is_some() {
                self.chooser.lag()
            } else {
                BUSY_TIME
            };
            self.disturbances.outsiders.push(Outsider {
                pid,
                cgroup: cgroup.into(),
                until: self.now + stay,
                is_echo: echoes.is_some(),
            });
            self.journal.christen_outsider(pid);
        }
        joins
    }

    /// Before a call. An error is the call's result.
    pub(super) fn disturb(&mut self, operation: Operation, path: &Path) -> Result<(), Explained> {
        if !self.chooser.is_enabled() {
            return Ok(());
        }
        if matches!(operation, Operation::Write(_)) {
            self.dismiss(|outsider| outsider.is_echo);
        }
        if matches!(
            operation,
            Operation::Mkdir | Operation::Rmdir | Operation::Write(_)
        ) {
            self.managers.extend(self.fs.process_of(self.caller));
        }
        let found = self.fs.metadata(path).ok();
        let path = self.canonical(path);
        let is_dir = found.is_some_and(|found| found.is_dir);
        let site = operation.site(&path, found.is_some() && !is_dir);
        let cgroup = if is_dir {
            &path
        } else {
            path.parent().unwrap_or(&path)
        };
        if found.is_some() || operation == Operation::Mkdir {
            self.offer_exits(operation, &site, cgroup);
            self.offer_removals(operation, &site, cgroup);
            self.offer_controller_off(&site, &path, cgroup);
        }
        if operation == Operation::Rmdir {
            self.offer_busy(&site, &path);
        }
        self.offer_errors(operation, site, &path)
    }

    fn offer_busy(&mut self, site: &FaultSite, cgroup: &Path) {
        if self.chooser.cares_for(Fault::Busy)
            && !self.disturbances.have_been_busy.contains(cgroup)
            && self.fs.clone().rmdir(cgroup).is_ok()
            && self.offer_outsider(Fault::Busy, site, cgroup, None)
        {
            self.note_fault(Fault::Busy, &format!("an outsider joins {}", shown(cgroup)));
            self.disturbances.have_been_busy.insert(cgroup.into());
        }
    }

    fn offer_errors(
        &mut self,
        operation: Operation,
        site: FaultSite,
        path: &Path,
    ) -> Result<(), Explained> {
        let transfers = matches!(operation, Operation::Read | Operation::Write(_));
        let opens = operation == Operation::Open;
        let interruption = FaultSite {
            is_unconfirmed: !(self.caller_has_handler && is_interruptible(operation, path)),
            ..site.clone()
        };
        for (fault, is_possible, site, errno, name) in [
            (
                Fault::Eintr,
                transfers || operation == Operation::Lock,
                &interruption,
                EINTR,
                "EINTR",
            ),
            (
                Fault::NoMemory,
                transfers || opens || operation == Operation::Mkdir,
                &site,
                ENOMEM,
                "ENOMEM",
            ),
            (Fault::NoDescriptors, opens, &site, EMFILE, "EMFILE"),
        ] {
            if is_possible && self.chooser.strikes(fault, site) {
                self.note_fault(fault, "the next call fails");
                return Err((errno, name.into()));
            }
        }
        Ok(())
    }

    fn offer_removals(&mut self, operation: Operation, site: &FaultSite, cgroup: &Path) {
        if !self.chooser.cares_for(Fault::Vanish) {
            return;
        }
        let mut victims = Vec::new();
        if matches!(operation, Operation::List | Operation::Rmdir) {
            let children = self
                .fs
                .read_dir(cgroup)
                .into_iter()
                .flatten()
                .filter(|entry| entry.is_dir);
            victims.extend(
                children
                    .map(|entry| cgroup.join(entry.name))
                    .take(CANDIDATES_MAX),
            );
        }
        victims.push(cgroup.into());
        for victim in victims {
            let site = FaultSite {
                victim: Some(shown(&victim)),
                ..site.clone()
            };
            if self.offer_change(Fault::Vanish, &site, |fs| fs.rmdir(&victim)) {
                self.folders.remove(&victim);
                self.note_fault(
                    Fault::Vanish,
                    &format!("somebody removes {}", shown(&victim)),
                );
            }
        }
    }

    /// A thread's process, and each one above it.
    fn line_of(&self, thread: Pid) -> impl Iterator<Item = Pid> {
        std::iter::successors(self.fs.process_of(thread), |pid| {
            self.parents.get(pid).copied()
        })
        .take(self.parents.len() + 1)
    }

    fn offer_exits(&mut self, operation: Operation, site: &FaultSite, cgroup: &Path) {
        let sees_members = matches!(
            operation,
            Operation::Read | Operation::Write(_) | Operation::Rmdir
        );
        if !self.chooser.cares_for(Fault::Exit) || !sees_members {
            return;
        }
        let mut spared = Vec::from_iter(self.line_of(self.caller));
        spared.push(INIT);
        spared.extend(
            self.disturbances
                .outsiders
                .iter()
                .map(|outsider| outsider.pid),
        );

        let mover = match operation {
            Operation::Write(Some(thread)) => self.fs.process_of(thread),
            _ => None,
        };
        let is_root = cgroup == self.root_of(cgroup);
        let members = self.fs.each_member(cgroup).take_while(|_| !is_root);
        let candidates = mover
            .into_iter()
            .chain(members.filter(|pid| Some(*pid) != mover));
        let can_end = |pid: &Pid| {
            !spared.contains(pid) && self.fs.task_state(*pid) == Some(TaskState::Running)
        };
        for pid in Vec::from_iter(candidates.filter(can_end).take(CANDIDATES_MAX)) {
            // Nothing survives the death of one of its own parts. A job that joins its cgroup itself is no such part.
            let site = FaultSite {
                is_retired: self.managers.contains(&pid)
                    && !self
                        .line_of(pid)
                        .any(|above| Some(above) == self.fs.process_of(self.caller)),
                ..site.clone()
            };
            if self.offer_change(Fault::Exit, &site, |fs| fs.kill(pid)) {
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
        if !is_list(path)
            || !(self.chooser.cares_for(Fault::Churn) || self.chooser.cares_for(Fault::ShortRead))
        {
            return len;
        }
        let site = Operation::Read.site(path, true);
        self.offer_churn(&site, handle, path, len);
        if !self.disturbances.first_listed.contains_key(&handle) {
            let start = String::from_utf8(self.peek(handle, 8)).unwrap_or_default();
            if let Some(Ok(pid)) = start.lines().next().map(str::parse)
                && let Ok(pid) = self.fs.thread_named_by_caller(pid)
            {
                self.disturbances.first_listed.insert(handle, pid);
            }
        }
        let chunk = self.peek(handle, len);
        let first_line = chunk
            .split_inclusive(|byte| *byte == b'\n')
            .next()
            .unwrap_or_default();
        if first_line.len() < chunk.len() && self.chooser.strikes(Fault::ShortRead, &site) {
            self.note_fault(Fault::ShortRead, "the next read gives one line");
            return first_line.len();
        }
        len
    }

    fn peek(&self, handle: Handle, len: usize) -> Vec<u8> {
        self.fs.clone().read_from(handle, len).unwrap_or_default()
    }

    fn offer_churn(&mut self, site: &FaultSite, handle: Handle, path: &Path, len: usize) {
        let Some(pid) = self.disturbances.first_listed.get(&handle).copied() else {
            return;
        };
        // Trying it reads the whole list twice, so whoever reads byte by byte meets it once a line.
        if !self.chooser.cares_for(Fault::Churn) || (len <= 1 && self.peek(handle, 1) != b"\n") {
            return;
        }
        let root = self.root_of(path);
        let cgroup = path.parent().unwrap_or(path);
        let moves =
            |fs: &mut Cgroupfs| move_to(fs, &root, pid).and_then(|()| move_to(fs, cgroup, pid));
        let mut after = self.fs.clone();
        if self.fs.each_member(cgroup).any(|member| member == pid)
            && moves(&mut after).is_ok()
            && rest_of_file(after, handle) != rest_of_file(self.fs.clone(), handle)
            && self.offer_change(Fault::Churn, site, moves)
        {
            self.note_fault(
                Fault::Churn,
                &format!("somebody moves {} out and back in", self.journal.name(pid)),
            );
        }
    }

    /// A thread that sleeps uninterruptibly keeps its cgroup from freezing.
    fn offer_stuck(&mut self, path: &Path) {
        if !self.chooser.cares_for(Fault::Stuck) {
            return;
        }
        let pending = self.fs.pending().into_iter();
        let mut freezing = pending.filter_map(|step| match step {
            Step::Freeze(thread) if !self.disturbances.stuck.contains(&thread) => Some(thread),
            _ => None,
        });
        let Some(thread) = freezing.rfind(|thread| *thread != self.caller) else {
            return;
        };
        let site = Operation::Write(None).site(path, true);
        if self.chooser.strikes(Fault::Stuck, &site) {
            self.disturbances.stuck.insert(thread);
            let effect = format!("{} does not freeze", self.journal.name(thread));
            self.note_fault(Fault::Stuck, &effect);
        }
    }

    /// After a write that has succeeded, and before the kernel has caught up. `moved` has a process and where it was.
    pub(super) fn disturb_effect(&mut self, path: &Path, moved: Option<(Pid, PathBuf)>) {
        self.offer_stuck(path);
        if !self.chooser.cares_for(Fault::Lag) {
            return;
        }
        let site = Operation::Write(None).site(path, true);
        let pending = self.fs.pending().into_iter().filter_map(thread_in);
        let threads = Vec::from_iter(pending.filter(|pid| !self.disturbances.delays(*pid)));
        if !threads.is_empty() && self.chooser.strikes(Fault::Lag, &site) {
            self.disturbances
                .delay(threads, self.now + self.chooser.lag());
            self.note_fault(Fault::Lag, "the next call takes effect late");
        }
        // Slurm's source reports this of real machines.
        let lingering = FaultSite {
            is_unconfirmed: true,
            ..site
        };
        if let Some((pid, origin)) = moved
            && origin != self.root_of(path)
            && !self.fs.each_member(&origin).any(|member| member == pid)
            && self.offer_outsider(Fault::Lag, &lingering, &origin, Some(pid))
        {
            let effect = format!(
                "after the next call, {} is still seen in {}",
                self.journal.name(pid),
                shown(&origin)
            );
            self.note_fault(Fault::Lag, &effect);
        }
    }

    /// Says whether a `SIGKILL` takes effect late. If so, the model has it.
    pub fn disturb_kill(&mut self, process: Pid) -> bool {
        let is_in_root = |line: &[u8]| line.is_empty() || line.ends_with(b":/");
        let mut outside = self.fs.clone();
        outside.caller = INIT;
        let cgroups = outside.proc_pid_cgroup(process).unwrap_or_default();
        let is_confined = !cgroups.split(|byte| *byte == b'\n').all(is_in_root);
        let is_alive = matches!(
            self.fs.task_state(process),
            Some(TaskState::Running | TaskState::Frozen)
        );
        if !self.chooser.cares_for(Fault::Lag) || !is_confined || !is_alive {
            return false;
        }
        let mut homes = cgroups
            .split(|byte| *byte == b'\n')
            .filter(|line| !is_in_root(line));
        let home = homes
            .next()
            .and_then(|line| line.splitn(3, |byte| *byte == b':').last());
        let site = FaultSite {
            victim: home.map(|home| home.escape_ascii().to_string()),
            ..FaultSite::new("kill", "")
        };
        if !self.chooser.strikes(Fault::Lag, &site) {
            return false;
        }
        let before = self.fs.clone();
        let _ = self.fs.kill(process);
        let threads = self.fs.pending().into_iter().filter_map(thread_in);
        self.disturbances
            .delay(threads, self.now + self.chooser.lag());
        self.settle();
        self.record_threads_changed_since(&before, Path::new(""));
        self.note_fault(
            Fault::Lag,
            &format!(
                "{} has been killed, and is slow to go",
                self.journal.name(process)
            ),
        );
        true
    }
}

/// kernfs waits uninterruptibly, so only a file's own handler gives `EINTR`. These look for a signal between attempts to
/// reclaim memory: `mem_cgroup_resize_max`, `mem_cgroup_force_empty` and `memory_reclaim`.
fn is_interruptible(operation: Operation, path: &Path) -> bool {
    const FILES: [&str; 4] = [
        "memory.limit_in_bytes",
        "memory.memsw.limit_in_bytes",
        "memory.force_empty",
        "memory.reclaim",
    ];
    matches!(operation, Operation::Write(_)) && FILES.iter().any(|name| path.ends_with(name))
}

fn rest_of_file(mut fs: Cgroupfs, handle: Handle) -> Vec<u8> {
    let mut rest = Vec::new();
    while let Ok(chunk) = fs.read_from(handle, 1 << 16)
        && !chunk.is_empty()
    {
        rest.extend(chunk);
    }
    rest
}

fn move_to(fs: &mut Cgroupfs, cgroup: &Path, pid: Pid) -> Result<(), Refusal> {
    fs.write(cgroup.join("cgroup.procs"), pid.to_string())
}
