//! The system calls that a helper has made, for predicates that ask how it came to its result.

use serde::{Deserialize, Serialize};
use understudy_sim::cgroup::Entry;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Stat,
    Open,
    Read,
    Write,
    Rmdir,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SystemCall {
    pub operation: Operation,
    /// `None` if it has succeeded.
    pub errno: Option<i32>,
}

impl SystemCall {
    /// `None` for a fault, and for a call that a signal has interrupted.
    pub fn of(entry: &Entry) -> Option<Self> {
        if entry.actor.is_none() || entry.errno == Some(libc::EINTR) {
            return None;
        }
        // The journal has a call's name only as its first word.
        let operation = match entry.what.split(' ').next() {
            Some("stat") => Operation::Stat,
            Some("open" | "openat") => Operation::Open,
            Some("read") => Operation::Read,
            Some("write") => Operation::Write,
            Some("rmdir") => Operation::Rmdir,
            _ => Operation::Other,
        };
        Some(Self {
            operation,
            errno: entry.errno,
        })
    }

    pub fn has_failed(&self) -> bool {
        self.errno.is_some()
    }
}
