//! The words for processes and files in a journal.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::path::Path;

use super::Operation;
use crate::Fault;
use crate::cgroup::script::Bytes;
use crate::cgroup::{Cgroupfs, Pid};
use crate::machine::journal::{self, Keeping};

/// A line of a journal, and the cgroups after it.
pub type Entry = journal::Entry<Cgroupfs, Event>;

/// What a line of a journal is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A program's call.
    Call(Operation),
    /// A fault strikes.
    Fault(Fault),
    /// What a fault has begun comes to its end.
    Recovery,
    /// A test sets a counter, or has a process killed for want of memory.
    Instruction,
    /// A limit has a process killed.
    OomKill,
    /// A program has written this to the control file.
    Note(String),
}

/// What has happened in a run.
#[derive(Clone)]
pub struct Journal {
    /// What is kept.
    pub keeping: Keeping,
    /// In order.
    pub entries: Vec<Entry>,
    names: HashMap<Pid, OnceCell<String>>,
    mentioned: Cell<u32>,
}

impl Journal {
    pub(super) fn new(keeping: Keeping) -> Self {
        Self {
            keeping,
            entries: Vec::new(),
            names: HashMap::new(),
            mentioned: Cell::new(0),
        }
    }

    pub(super) fn numbers_tasks(&self) -> bool {
        matches!(self.keeping, Keeping::Timeline | Keeping::States)
    }

    pub(super) fn christen(&mut self, pid: Pid) {
        if self.numbers_tasks() {
            self.names.insert(pid, OnceCell::new());
        }
    }

    pub(super) fn christen_outsider(&mut self, pid: Pid) {
        if self.numbers_tasks() {
            self.names.insert(pid, String::from("outsider").into());
        }
    }

    /// A task gets its number when it is first mentioned, so that a runtime's own threads take none.
    pub fn name(&self, pid: Pid) -> String {
        let Some(name) = self.names.get(&pid) else {
            return pid.to_string();
        };
        let next = || {
            self.mentioned.set(self.mentioned.get() + 1);
            format!("P{}", self.mentioned.get())
        };
        name.get_or_init(next).clone()
    }

    /// What was read from a file, or written to it.
    pub(super) fn contents(&self, path: &Path, bytes: &[u8]) -> String {
        let named_task = |word: &[u8]| {
            let pid = str::from_utf8(word).ok()?.parse().ok()?;
            (is_list(path) && self.names.contains_key(&pid)).then(|| self.name(pid))
        };
        let words = bytes.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let renamed = words
            .flat_map(|word| named_task(word).map_or_else(|| word.to_vec(), String::into_bytes));
        format!("{:?}", Bytes(renamed.collect()))
    }
}

pub(super) fn is_list(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name == "cgroup.procs" || name == "cgroup.threads" || name == "tasks")
}

/// From the mount point, as `/proc/PID/cgroup` would have it.
pub fn shown(path: &Path) -> String {
    format!("/{}", path.as_os_str().as_encoded_bytes().escape_ascii())
}
