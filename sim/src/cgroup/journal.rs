//! The words for processes and files in a journal.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::path::Path;

use understudy_model::Fault;
use understudy_model::cgroup::script::Bytes;
use understudy_model::cgroup::{Cgroupfs, Pid};

use super::Operation;
use crate::journal::Keeping;

/// A line of a journal, and the cgroups after it.
pub type Entry = crate::journal::Entry<Cgroupfs, Event>;

/// What a line of a journal is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A program's call.
    Call(Operation),
    /// A fault strikes.
    Fault(Fault),
    /// What a fault has begun comes to its end.
    Recovery,
    /// A program has written this to the control file.
    Note(String),
}

#[derive(Default)]
pub struct Journal {
    pub keeping: Keeping,
    pub entries: Vec<Entry>,
    names: HashMap<Pid, OnceCell<String>>,
    mentioned: Cell<u32>,
}

impl Journal {
    pub fn christen(&mut self, pid: Pid, is_outsider: bool) {
        if matches!(self.keeping, Keeping::Timeline | Keeping::States) {
            self.names.insert(
                pid,
                if is_outsider {
                    String::from("outsider").into()
                } else {
                    OnceCell::new()
                },
            );
        }
    }

    /// A task gets its number when it is first mentioned, since a runtime's own threads come in any order.
    pub fn name(&self, pid: Pid) -> String {
        let next = || {
            self.mentioned.set(self.mentioned.get() + 1);
            format!("P{}", self.mentioned.get())
        };
        self.names
            .get(&pid)
            .map_or_else(|| pid.to_string(), |name| name.get_or_init(next).clone())
    }

    /// What was read from a file, or written to it.
    pub fn contents(&self, path: &Path, bytes: &[u8]) -> String {
        let pid_in = |word: &[u8]| {
            str::from_utf8(word)
                .ok()?
                .parse()
                .ok()
                .filter(|pid| is_list(path) && self.names.contains_key(pid))
        };
        let rename = |word: &[u8]| {
            pid_in(word).map_or_else(|| word.to_vec(), |pid| self.name(pid).into_bytes())
        };
        format!(
            "{:?}",
            Bytes(
                bytes
                    .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
                    .flat_map(rename)
                    .collect()
            )
        )
    }

    pub fn add(&mut self, entry: Entry) {
        self.keeping.add(&mut self.entries, entry);
    }
}

pub fn is_list(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name == "cgroup.procs" || name == "cgroup.threads" || name == "tasks")
}

/// From the mount point, as `/proc/PID/cgroup` would have it.
pub fn shown(path: &Path) -> String {
    format!("/{}", path.as_os_str().as_encoded_bytes().escape_ascii())
}
