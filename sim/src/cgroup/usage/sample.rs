//! What `/proc` says about the memory of a process.

use crate::process::{Pid, ProcFs, page_len};

const KIB: u64 = 1024;
/// The simulated kernel counts in these, whatever the host has.
const PAGE_LEN: u64 = 4096;
/// With less than this in shared memory, nobody looks at which mappings that is in.
const NOTABLE_SHARED_LEN: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    /// From the kernel's counters, which lag by some pages for each CPU.
    Quick,
    /// From the page tables, which takes time for each page.
    Exact,
}

/// In bytes.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub anonymous: u64,
    /// Its share of the memory that it has mapped writable and shared.
    pub shared: u64,
    /// Whatever else is resident.
    pub files: u64,
    /// No more than it can have copied from its parent. A quick sample has none.
    pub private: u64,
}

fn writable_share(proc_fs: &ProcFs, thread: Pid) -> Option<u64> {
    let (mut total, mut counts) = (0, false);
    for line in proc_fs.text(thread, "smaps")?.lines() {
        let mut words = line.split_whitespace();
        match (words.next()?, words.next()) {
            ("Pss:", Some(len)) if counts => total += len.parse::<u64>().ok()? * KIB,
            (first, Some(mode)) if !first.ends_with(':') => {
                counts = mode.starts_with("rw") && mode.ends_with('s')
            }
            _ => {}
        }
    }
    Some(total)
}

impl Sample {
    /// `None` once the thread has no memory.
    pub fn take(proc_fs: &ProcFs, thread: Pid, precision: Precision) -> Option<Self> {
        let (anonymous, shared, resident, private);
        if precision == Precision::Quick {
            let names = ["RssAnon", "RssShmem", "VmRSS"];
            [anonymous, shared, resident] = proc_fs.status_fields(thread, names, 10)?;
            private = 0;
        } else {
            let names = ["Anonymous", "Pss_Shmem", "Rss", "Private_Dirty"];
            [anonymous, shared, resident, private] =
                proc_fs.fields(thread, "smaps_rollup", names, 10)?;
        }
        let mut sample = Self {
            anonymous: anonymous * KIB,
            shared: 0,
            files: resident.saturating_sub(anonymous + shared) * KIB,
            private: private.min(anonymous) * KIB,
        };
        if shared * KIB >= NOTABLE_SHARED_LEN {
            sample.shared =
                writable_share(proc_fs, thread)?.min(shared * KIB) / PAGE_LEN * PAGE_LEN;
        }
        Some(sample)
    }
}

/// The most that a process can have copied: a page for each of its faults.
pub fn faulted_len(proc_fs: &ProcFs, process: Pid) -> u64 {
    proc_fs
        .process_stat(process)
        .map_or(0, |stat| stat.minflt * page_len())
}
