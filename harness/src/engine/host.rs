//! Limits of the host that would show as a subject's failure, and so must be ruled out first.

use std::num::NonZeroUsize;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

use crate::error::{Error, Result};

/// A subject inherits the limit, and an interpreter or a dynamic loader opens several files at once.
const DESCRIPTORS_MIN: u64 = 32;
const DESCRIPTORS_PER_JOB: u64 = 8;
/// File systems refuse writes somewhat before their last block.
const FREE_BYTES_MIN: u64 = 64 << 10;

pub fn require_descriptors() -> Result<()> {
    match getrlimit(Resource::Nofile).current {
        Some(limit) if limit < DESCRIPTORS_MIN => Err(Error::not_ready(format!(
            "this process may open only {limit} files; raise `ulimit -n` to at least {DESCRIPTORS_MIN}"
        ))),
        _ => Ok(()),
    }
}

/// For supervising so many programs at a time.
pub fn require_descriptors_for(jobs: NonZeroUsize) -> Result<()> {
    let needed = DESCRIPTORS_PER_JOB.saturating_mul(jobs.get() as u64);
    match getrlimit(Resource::Nofile).current {
        Some(limit) if limit < needed => Err(Error::not_ready(format!(
            "{jobs} jobs need {needed} open files, and the limit is {limit}; raise `ulimit -n`, or lower --jobs"
        ))),
        _ => Ok(()),
    }
}

/// `symptom` is what the limit could explain.
pub fn require_unlimited_address_space(symptom: &str) -> Result<()> {
    match getrlimit(Resource::As).current {
        Some(limit) => Err(Error::not_ready(format!(
            "{symptom}, with its address space limited to {} MiB; raise `ulimit -v` to tell whether that is why",
            limit >> 20
        ))),
        None => Ok(()),
    }
}

/// A program that has failed says that it has run out of memory, in the words of some runtime.
pub fn require_no_limit_behind_words(last_words: &str) -> Result<()> {
    const OUT_OF_MEMORY: [&str; 5] = [
        "MemoryError",
        "std::bad_alloc",
        "memory allocation of",
        "out of memory",
        "Cannot allocate memory",
    ];
    if OUT_OF_MEMORY.iter().any(|words| last_words.contains(words)) {
        return require_unlimited_address_space("it has run out of memory");
    }
    Ok(())
}

/// A program that has failed may only have found no room for its files.
pub fn require_room_in(folder: &Path) -> Result<()> {
    let Ok(disk) = rustix::fs::statvfs(folder) else {
        return Ok(());
    };
    let lacks_blocks =
        disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < FREE_BYTES_MIN;
    let lacks_inodes = disk.f_files > 0 && disk.f_favail == 0;
    if lacks_blocks || lacks_inodes {
        return Err(Error::not_ready(
            "the disk that has the temporary files is full; make room, or set TMPDIR",
        ));
    }
    Ok(())
}

/// The kernel sends these signals only for a limit that a process has inherited.
pub fn require_no_limit_behind(signal: i32) -> Result<()> {
    let (resource, what, option) = match signal {
        libc::SIGXFSZ => (Resource::Fsize, "the size of a file", "-f"),
        libc::SIGXCPU => (Resource::Cpu, "CPU time", "-t"),
        _ => return Ok(()),
    };
    if getrlimit(resource).current.is_none() {
        return Ok(());
    }
    Err(Error::not_ready(format!(
        "it has reached this host's limit on {what}; raise `ulimit {option}`"
    )))
}
