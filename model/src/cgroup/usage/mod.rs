//! What real processes use, and the limits that act on them.
//!
//! A simulator reports each process's memory and CPU time, and the passing of time. The model charges them, counts the
//! events, and says which threads are killed or must stand still.

mod cpu;
mod inert;
mod listeners;
mod memory;
mod oom;
mod pressure;

use std::collections::BTreeSet;
use std::time::Duration;

use imbl::{OrdMap, OrdSet};
pub use listeners::ListenerId;
pub use memory::{MemoryLimits, MemoryUse};
pub use pressure::Trigger;

use self::cpu::Runtime;
use self::listeners::Listener;
use self::memory::Account;
use self::pressure::Averages;
use super::descriptions::Handle;
use super::files::FileId;
use super::state::{Cgroupfs, Id, Life};
use super::tasks::Pid;

/// What is kept for one cgroup, beside its counters.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Usage {
    /// The bytes that are charged to it and to those below it. A counter that a test sets does not change this.
    charged: u64,
    /// While its quota's timer runs.
    runtime: Option<Runtime>,
    averages: Vec<Averages>,
}

/// What is kept for the whole machine.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Ledger {
    /// As it was last reported while anything depended on it.
    now: Duration,
    /// By process.
    accounts: OrdMap<Pid, Account>,
    /// The processes that wait for some of their memory.
    waiting: OrdSet<Pid>,
    /// The cgroups that may have a runtime or averages.
    timed: OrdSet<Id>,
    /// The open files that may have a trigger.
    triggers: OrdSet<Handle>,
    listeners: OrdMap<ListenerId, Listener>,
    /// The listeners that have been signalled since the simulator last asked.
    signalled: Vec<ListenerId>,
    /// The processes that have been killed for want of memory since then, each with the cgroup that was at its limit.
    victims: Vec<(Pid, Id)>,
}

#[doc(hidden)]
impl Cgroupfs {
    fn ledger_mut(&mut self) -> &mut Ledger {
        std::sync::Arc::make_mut(&mut self.ledger)
    }

    /// Whether time changes anything.
    pub fn is_timed(&self) -> bool {
        let ledger = &self.ledger;
        !ledger.waiting.is_empty() || !ledger.timed.is_empty() || !ledger.triggers.is_empty()
    }

    /// Moves on to a time. Periods end, sleeps under `memory.high` too, and stalls count as pressure.
    pub fn pass_time(&mut self, now: Duration) {
        while let Some(next) = self.deadline().filter(|next| *next < now) {
            self.step_to(next);
        }
        self.step_to(now);
    }

    fn step_to(&mut self, time: Duration) {
        if !self.is_timed() {
            return;
        }
        let span = time.saturating_sub(self.ledger.now);
        self.ledger_mut().now += span;
        self.count_stalls(span);
        for id in self.ledger.timed.clone() {
            let is_live = self.cgroups.get(id).is_some_and(|it| it.life == Life::Live);
            if is_live {
                self.follow_period(id, span);
                self.update_averages(id);
            }
            if !is_live || (self[id].usage.runtime.is_none() && self[id].usage.averages.is_empty())
            {
                self.ledger_mut().timed.remove(&id);
            }
        }
        self.retry_waiting();
        self.update_triggers();
    }

    /// For before anything begins that takes time. Until then no time was kept, so that equal states stayed equal.
    fn start_clock(&mut self, now: Duration) {
        if !self.is_timed() {
            self.ledger_mut().now = now;
        }
    }

    /// When time next changes something that a program could wait for. It is later than the present.
    pub fn deadline(&self) -> Option<Duration> {
        let deadlines = [
            self.next_end_of_sleep(),
            self.next_change_of_runtime(),
            self.next_look_at_triggers(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// The threads that must stand still, for want of memory or of CPU time.
    pub fn stalled_threads(&self) -> BTreeSet<Pid> {
        let mut threads = BTreeSet::new();
        for process in &self.ledger.waiting {
            threads.extend(self.threads_of(*process));
        }
        for top in self.throttled_cgroups() {
            for id in self.subtree(top, |cgroup| cgroup.is_populated()) {
                threads.extend(self[id].members.live_tasks());
            }
        }
        threads
    }

    /// After a write that has succeeded.
    pub(crate) fn apply_limits(&mut self, id: Id, file: FileId) {
        match file.name {
            "memory.max" => self.shrink_to_limit(id),
            "cpu.max" | "cpu.max.burst" | "cpu.cfs_quota_us" | "cpu.cfs_period_us" => {
                self[id].usage.runtime = None;
            }
            _ => {}
        }
        if file.name.starts_with("memory.") {
            self.retry_waiting();
        }
    }

    /// Leaves out what depends only on how long things have taken.
    pub(crate) fn forget_times(&mut self) {
        if !self.is_timed() {
            self.ledger_mut().now = Duration::ZERO;
        }
        for id in Vec::from_iter(self.cgroups.iter().map(|(id, _)| id)) {
            if self[id].counters.has_measured_time() {
                self[id].counters.forget_measured_time();
            }
        }
    }
}
