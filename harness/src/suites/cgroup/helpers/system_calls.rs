//! The system calls that a helper has made, for predicates that ask how it came to its result.

use serde::{Deserialize, Serialize};
use understudy_model::cgroup::system::{self, Entry, Event};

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
        let Event::Call(call) = entry.event else {
            return None;
        };
        if entry.errno == Some(libc::EINTR) {
            return None;
        }
        let operation = match call {
            system::Operation::Stat => Operation::Stat,
            system::Operation::Open | system::Operation::Other("open" | "openat") => {
                Operation::Open
            }
            system::Operation::Read => Operation::Read,
            system::Operation::Write(_) => Operation::Write,
            system::Operation::Rmdir => Operation::Rmdir,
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
