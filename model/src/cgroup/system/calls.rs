//! A program's calls on the hierarchy. Each may meet a fault, takes a little time, and gets a line in the journal.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use super::journal::{Event, Journal, is_list, shown};
use super::{Answer, Explained, System, explained};
use crate::cgroup::{Access, Cgroupfs, Entry, Handle, Metadata, Pid, Refusal};
use crate::machine::{FaultSite, fingerprint};

/// So that a loop without a sleep sees time pass.
const COST_OF_A_CALL: Duration = Duration::from_micros(20);
/// How many different calls such a loop may have.
const LOOP_LEN_MAX: usize = 16;
const REPEATS_PER_DOUBLING: u32 = 32;
const DOUBLINGS_MAX: u32 = 10;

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

    /// The call has no pid and no name that a program has made up. The object is the cgroup.
    pub(super) fn site(self, path: &Path, is_file: bool) -> FaultSite {
        let mut call = self.name().to_owned();
        let mut cgroup = path;
        if is_file && let (Some(parent), Some(name)) = (path.parent(), path.file_name()) {
            call += &format!(" {}", name.display());
            cgroup = parent;
        }
        FaultSite {
            is_piecewise: self == Self::Read,
            ..FaultSite::new(call, shown(cgroup))
        }
    }
}

/// A loop that has long seen nothing new is waiting for time to pass, so its calls take ever longer.
#[derive(Clone, Default)]
pub struct Rut {
    /// A hash of it, and of its result.
    pub last_call: u64,
    latest: VecDeque<u64>,
    repeats: u32,
    cost: Duration,
}

impl Rut {
    fn count(&mut self, call: u64) {
        self.last_call = call;
        if self.latest.contains(&call) {
            self.repeats += 1;
        } else {
            self.repeats = 0;
            self.latest.truncate(LOOP_LEN_MAX - 1);
            self.latest.push_front(call);
        }
        self.cost +=
            COST_OF_A_CALL * (1 << (self.repeats / REPEATS_PER_DOUBLING).min(DOUBLINGS_MAX));
    }

    pub fn take_cost(&mut self) -> Duration {
        std::mem::take(&mut self.cost)
    }
}

impl System {
    /// Where a call on a path would be, as faults and preemptions name it.
    pub fn site(&self, operation: Operation, path: &Path) -> FaultSite {
        let is_file = self.fs.metadata(path).is_ok_and(|found| !found.is_dir);
        operation.site(&self.canonical(path), is_file)
    }

    /// Ends a call: the kernel catches up, and the journal gets a line.
    pub fn conclude<T>(
        &mut self,
        operation: Operation,
        what: String,
        result: Result<T, Explained>,
        show: impl FnOnce(&Journal, &T) -> String,
    ) -> Answer<T> {
        self.settle();
        let (errno, text) = match &result {
            Ok(value) => (None, show(&self.journal, value)),
            Err((errno, reason)) => (Some(*errno), reason.clone()),
        };
        self.rut.count(fingerprint((&what, &text)));
        self.calls += 1;
        self.write_down(Event::Call(operation), what, text, errno);
        result.map_err(|(errno, _)| errno)
    }

    /// Lets faults strike, makes a call unless one has made it fail, and records what it has touched.
    fn perform<T>(
        &mut self,
        operation: Operation,
        path: &Path,
        call: impl FnOnce(&mut Self) -> Result<T, Refusal>,
    ) -> Result<T, Explained> {
        let before = self.chooser.races().is_some().then(|| self.fs.clone());
        let faults_before = self.chooser.made().len();
        let result = self
            .disturb(operation, path)
            .and_then(|()| call(self).map_err(explained));
        if result.is_ok() {
            self.note_limit(operation, path);
            self.note_claim(operation, path);
        }
        if let Some(before) = before {
            let was_struck = self.chooser.made().len() > faults_before;
            self.record_footprint(operation, path, &before, result.is_ok(), was_struck);
        }
        result
    }

    /// A call that gives nothing to show. `detail` follows the path in the journal.
    pub fn plain<T>(
        &mut self,
        operation: Operation,
        path: &Path,
        detail: &str,
        call: impl FnOnce(&mut Cgroupfs) -> Result<T, Refusal>,
    ) -> Answer<T> {
        let result = self.perform(operation, path, |system| call(&mut system.fs));
        let what = format!("{} {}{detail}", operation.name(), shown(path));
        self.conclude(operation, what, result, |_, _| "ok".into())
    }

    /// For a call that fails before it reaches the hierarchy.
    pub fn refuse(&mut self, operation: Operation, path: &Path, refusal: Explained) -> Answer<()> {
        let what = format!("{} {}", operation.name(), shown(path));
        self.conclude(operation, what, Err(refusal), |_, ()| String::new())
    }

    /// As `stat`.
    pub fn stat(&mut self, path: &Path) -> Answer<Metadata> {
        self.plain(Operation::Stat, path, "", |fs| fs.metadata(path))
    }

    /// All the names in a directory, and whether each is one.
    pub fn list(&mut self, path: &Path) -> Answer<Vec<Entry>> {
        self.plain(Operation::List, path, "", |fs| fs.read_dir(path))
    }

    /// As `mkdir`.
    pub fn mkdir(&mut self, path: &Path, mode: u32) -> Answer<()> {
        self.plain(Operation::Mkdir, path, "", |fs| {
            fs.mkdir_with_mode(path, mode)
        })?;
        self.folders.touch_parent(&self.canonical(path));
        Ok(())
    }

    /// As `rmdir`.
    pub fn rmdir(&mut self, path: &Path) -> Answer<()> {
        self.plain(Operation::Rmdir, path, "", |fs| fs.rmdir(path))?;
        self.folders.remove(&self.canonical(path));
        Ok(())
    }

    /// As `renameat2`.
    pub fn rename(&mut self, from: &Path, to: &Path, flags: u32) -> Answer<()> {
        let detail = format!(" {}", shown(to));
        self.plain(Operation::Other("rename"), from, &detail, |fs| {
            fs.rename_with(from, to, flags)
        })?;
        let (from, to) = (self.canonical(from), self.canonical(to));
        self.folders.rename(&from, &to);
        self.inodes.rename(&from, &to);
        Ok(())
    }

    /// As `open`.
    pub fn open(&mut self, path: &Path, access: Access) -> Answer<Handle> {
        let detail = if access == Access::Read {
            ""
        } else {
            " to write"
        };
        self.plain(Operation::Open, path, detail, |fs| fs.open(path, access))
    }

    /// As `close`, which cannot fail.
    pub fn close(&mut self, handle: Handle) {
        self.disturbances.forget_list(handle);
        let _ = self.fs.close(handle);
    }

    /// As `read`, of the file that was opened at this path.
    pub fn read(&mut self, handle: Handle, path: &Path, len: usize) -> Answer<Vec<u8>> {
        let result = self.perform(Operation::Read, path, |system| {
            let len = system.disturb_list(handle, path, len);
            system.fs.read_from(handle, len)
        });
        let what = format!("read {}", shown(path));
        self.conclude(Operation::Read, what, result, |journal, bytes| {
            journal.contents(path, bytes)
        })
    }

    /// As `write`, to the file that was opened at this path.
    pub fn write(&mut self, handle: Handle, path: &Path, bytes: &[u8]) -> Answer<()> {
        let mut contents = String::new();
        if self.chooser.is_enabled() || !self.journal.numbers_tasks() {
            // The caller gets its number before those that it names.
            self.journal.name(self.caller);
            contents = self.journal.contents(path, bytes);
        }
        let mover = self.pid_in(path, bytes);
        let result = self.perform(Operation::Write(mover), path, |system| {
            let origin = mover.and_then(|pid| Some((pid, system.fs.home_of(pid, path)?)));
            let may_disable = path.ends_with("cgroup.subtree_control") && bytes.contains(&b'-');
            let before = may_disable.then(|| system.fs.clone());
            system.fs.write_to(handle, bytes)?;
            if let (Some(before), Some(cgroup)) = (before, path.parent()) {
                system.note_lost_files(&before, cgroup);
            }
            system.disturb_effect(path, origin);
            Ok(())
        });
        let what = format!("write {} {contents}", shown(path));
        self.conclude(Operation::Write(None), what, result, |_, ()| "ok".into())
    }

    /// The thread that a write would move, if the file is a list.
    pub fn pid_in(&self, path: &Path, bytes: &[u8]) -> Option<Pid> {
        let text = str::from_utf8(bytes).ok().filter(|_| is_list(path))?;
        let pid = text.trim_end_matches('\0').trim().parse().ok()?;
        if pid == 0 {
            return Some(self.caller);
        }
        self.fs.thread_named_by_caller(pid).ok()
    }
}
