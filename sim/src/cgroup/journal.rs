//! What has happened in a run, in words.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::fmt;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use understudy_model::cgroup::script::Bytes;
use understudy_model::cgroup::{Cgroupfs, Pid};

/// One operation, or one fault.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Since the start.
    pub time: Duration,
    /// Who made the call. A fault has nobody.
    pub actor: Option<String>,
    /// The call, or what the fault does.
    pub what: String,
    /// What the call gave, with the rule behind a refusal.
    pub result: String,
    /// The errno of a call that failed.
    pub errno: Option<i32>,
    /// The state after it.
    pub after: Option<Cgroupfs>,
}

impl fmt::Display for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.actor {
            Some(actor) => write!(formatter, "[{actor}] {} -> {}", self.what, self.result),
            None => write!(formatter, "[meanwhile] {}", self.what),
        }
    }
}

/// What becomes of the entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keeping {
    /// Nothing.
    #[default]
    None,
    /// They go to standard error.
    Printed,
    /// They are kept.
    Words,
    /// They are kept, with each pid named by the order of appearance, so that two runs read the same.
    Timeline,
    /// The same, with their states.
    States,
}

/// The most entries that are kept.
const ENTRIES_MAX: usize = 200_000;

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
            self.names.insert(pid, if is_outsider { String::from("outsider").into() } else { OnceCell::new() });
        }
    }

    /// A task gets its number when it is first mentioned, since a runtime's own threads come in any order.
    pub fn name(&self, pid: Pid) -> String {
        let next = || {
            self.mentioned.set(self.mentioned.get() + 1);
            format!("P{}", self.mentioned.get())
        };
        self.names.get(&pid).map_or_else(|| pid.to_string(), |name| name.get_or_init(next).clone())
    }

    /// What was read from a file, or written to it.
    pub fn contents(&self, path: &Path, bytes: &[u8]) -> String {
        let pid_in = |word: &[u8]| {
            str::from_utf8(word).ok()?.parse().ok().filter(|pid| is_list(path) && self.names.contains_key(pid))
        };
        let rename = |word: &[u8]| pid_in(word).map_or_else(|| word.to_vec(), |pid| self.name(pid).into_bytes());
        format!(
            "{:?}",
            Bytes(bytes.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).flat_map(rename).collect())
        )
    }

    pub fn add(&mut self, entry: Entry) {
        match self.keeping {
            Keeping::Printed => _ = std::io::stderr().write_all(format!("understudy: {entry}\n").as_bytes()),
            _ if self.entries.len() < ENTRIES_MAX => self.entries.push(entry),
            _ => {}
        }
    }
}

pub fn is_list(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == "cgroup.procs" || name == "cgroup.threads" || name == "tasks")
}

/// From the mount point, as `/proc/PID/cgroup` would have it.
pub fn shown(path: &Path) -> String {
    format!("/{}", path.as_os_str().as_encoded_bytes().escape_ascii())
}
