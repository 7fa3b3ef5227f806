//! A thread and the supervisor answer each other several times faster on one core, since neither has to wake an idle one.
//! So a thread that makes a burst of stops is kept on the supervisor's core for a moment.

use std::time::{Duration, Instant};

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::ptrace::Tracee;

/// So many stops of one thread make a burst, if no pause between them is longer.
const BURST_LEN: u32 = 8;
const PAUSE_MAX: Duration = Duration::from_micros(500);
/// After this long the host may spread the two over its cores again.
const SHARING_MAX: Duration = Duration::from_millis(10);

/// Keeps the supervisor and one thread on one core, until it is dropped.
struct Sharing {
    thread: Pid,
    since: Instant,
    /// The cores that each may use otherwise.
    own_cores: CpuSet,
    threads_cores: CpuSet,
}

impl Sharing {
    fn begin(tracee: Tracee) -> Option<Self> {
        let thread = Pid::from_raw(tracee.id().as_raw())?;
        let threads_cores = sched_getaffinity(Some(thread)).ok()?;
        let current = sched_getcpu();
        if !threads_cores.is_set(current) {
            return None;
        }
        let sharing = Self {
            thread,
            since: Instant::now(),
            own_cores: sched_getaffinity(None).ok()?,
            threads_cores,
        };
        let mut core = CpuSet::new();
        core.set(current);
        sched_setaffinity(None, &core).ok()?;
        sched_setaffinity(Some(sharing.thread), &core).ok()?;
        Some(sharing)
    }
}

impl Drop for Sharing {
    fn drop(&mut self) {
        let _ = sched_setaffinity(None, &self.own_cores);
        // It fails for a thread that has ended.
        let _ = sched_setaffinity(Some(self.thread), &self.threads_cores);
    }
}

#[derive(Default)]
pub struct SharedCore {
    last_stop: Option<(Tracee, Instant)>,
    burst_len: u32,
    sharing: Option<Sharing>,
}

impl SharedCore {
    pub fn is_in_use(&self) -> bool {
        self.sharing.is_some()
    }

    pub fn note_stop(&mut self, tracee: Tracee) {
        let now = Instant::now();
        match self.last_stop.replace((tracee, now)) {
            Some((last, _)) if last != tracee => self.leave(),
            Some((_, then)) if now - then <= PAUSE_MAX => self.burst_len += 1,
            _ => self.burst_len = 0,
        }
        if self.burst_len >= BURST_LEN && self.sharing.is_none() {
            self.sharing = Sharing::begin(tracee);
        }
    }

    pub fn leave(&mut self) {
        self.burst_len = 0;
        self.sharing = None;
    }

    pub fn leave_if_due(&mut self) {
        if self
            .sharing
            .as_ref()
            .is_some_and(|sharing| sharing.since.elapsed() > SHARING_MAX)
        {
            self.leave();
        }
    }
}
