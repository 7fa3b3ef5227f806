//! The part of a deterministic machine that needs no real program: which task runs, when timers expire, who waits on a
//! futex, and which faults strike.

mod choice;
mod chooser;
pub mod futexes;
pub mod journal;
pub mod races;
pub mod run_queue;
pub mod scheduler;
pub mod timers;

use std::hash::{DefaultHasher, Hash, Hasher};

pub use choice::{Choice, FaultSite, StateId};
pub use chooser::{Branch, Chooser, Decisions, Lineage, SchedulingPoint};

/// The id of a thread, as programs see it. That of a process is its first thread's.
pub type Pid = u32;

/// What a nested pid namespace calls a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InnerPid {
    /// Tells that namespace from the others.
    pub namespace: u32,
    /// The thread's id there.
    pub pid: Pid,
}

/// A hash that is the same in every run of one build.
pub fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
