//! Tells a closure's own deadlock from a wait that only the fork has caused.
//!
//! A closure may capture anything, so it cannot be moved to a new program and has to run in a fork. That has one thread,
//! and a lock that another thread held at that moment stays locked in it for ever.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use procfs::process::Process;

use crate::error::Error;

/// How often a case is tried in a new fork. Most locks are held for a moment only.
pub const FORKS_MAX: usize = 20;

/// The word of a mutex of Rust's or of glibc's: locked, and locked with waiters.
const LOCKED: u32 = 1;
const CONTENDED: u32 = 2;
/// The word on which Rust's `thread::park` waits.
const PARKED: u32 = u32::MAX;

/// A wait on a futex that has no timeout, and that no other thread or process can end.
#[derive(Clone, Copy)]
pub struct Wait {
    pub address: u64,
    word: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blame {
    Subject,
    Fork,
}

impl Wait {
    /// `at_fork` is what the futex held before the closure ran. The subject is blamed only where that is certain.
    pub fn blame(self, at_fork: Option<u32>) -> Blame {
        match (self.word, at_fork) {
            (CONTENDED, Some(LOCKED | CONTENDED)) => Blame::Fork,
            (CONTENDED | PARKED, _) => Blame::Subject,
            _ => Blame::Fork,
        }
    }
}

pub fn error(subject: &str) -> Error {
    Error::not_ready(format!(
        "subject `{subject}` waits for a lock that it has inherited, or for a thread that its forked process does not \
         have; do not share a lock or a thread with the rest of the test, or make it an exec: subject"
    ))
}

pub fn word_at(pid: i32, address: u64) -> Option<u32> {
    let mut bytes = [0; 4];
    File::open(format!("/proc/{pid}/mem"))
        .ok()?
        .read_exact_at(&mut bytes, address)
        .ok()?;
    Some(u32::from_ne_bytes(bytes))
}

pub fn endless_wait(pid: i32) -> Option<Wait> {
    let is_alone = || {
        Process::new(pid)
            .and_then(|process| process.stat())
            .is_ok_and(|stat| stat.num_threads == 1)
    };
    let wait = untimed_wait(pid)?;
    // A thread may have woken it and ended between the two looks.
    if is_alone() && untimed_wait(pid)?.address == wait.address {
        Some(wait)
    } else {
        None
    }
}

/// proc(5): the file has the number of the call in which a thread sleeps, and then its arguments in hexadecimal.
fn untimed_wait(pid: i32) -> Option<Wait> {
    let text = fs::read_to_string(format!("/proc/{pid}/syscall")).ok()?;
    let mut words = text.split_whitespace();
    let number: libc::c_long = words.next()?.parse().ok()?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let address = argument()?;
    let operation = argument()? as i32;
    let word = argument()? as u32;
    let timeout = argument()?;
    let command = operation & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
    let is_wait =
        number == libc::SYS_futex && matches!(command, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET);
    let is_private = operation & libc::FUTEX_PRIVATE_FLAG != 0;
    if is_wait && is_private && timeout == 0 {
        Some(Wait { address, word })
    } else {
        None
    }
}
