//! Charges for memory, as `try_charge_memcg` makes them. The machine has no swap and no page cache, so nothing can be reclaimed.

use std::time::Duration;

use crate::cgroup::controller::Controller;
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::tasks::{Phase, Pid};
use crate::cgroup::text::{PAGE, PAGES_MAX};

/// `MEMCG_CHARGE_BATCH`.
const BATCH_LEN: u64 = 64 * PAGE;
/// `MEMCG_MAX_HIGH_DELAY_JIFFIES`.
const PENALTY_MAX: Duration = Duration::from_secs(2);
/// `mem_cgroup_handle_over_high` does not sleep for less.
const PENALTY_MIN: Duration = Duration::from_millis(10);

const V2_GAUGES: [(&str, &str); 3] = [
    ("memory.current", ""),
    ("memory.stat", "anon"),
    ("memory.stat", "inactive_anon"),
];
const V1_GAUGES: [(&str, &str); 4] = [
    ("memory.usage_in_bytes", ""),
    ("memory.memsw.usage_in_bytes", ""),
    ("memory.stat", "rss"),
    ("memory.stat", "inactive_anon"),
];

/// What a process has, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemoryUse {
    /// What it has touched itself, and not given back.
    pub own: u64,
    /// What else it has in memory, such as its files and what it has inherited. Only the OOM killer counts that.
    pub other: u64,
    /// From -1,000 to 1,000.
    pub oom_score_adj: i32,
}

/// What can act on the memory of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryLimits {
    /// No cgroup counts it.
    Uncounted,
    /// It is only counted.
    None,
    /// Something happens once so many more bytes are charged.
    Room(u64),
}

/// Why a process cannot have its memory yet.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Wait {
    /// It is above `memory.high`, and sleeps until then.
    Penalty(Duration),
    /// This cgroup is at its limit, and its OOM killer is off.
    OutOfMemory(Id),
    /// This cgroup is at its limit, and all its processes are exempt from the OOM killer. The kernel tries again and again.
    Victim(Id),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Account {
    pub reported: MemoryUse,
    /// Oldest first. A charge stays where it was made when its process moves.
    pub charges: Vec<(Id, u64)>,
    pub wait: Option<Wait>,
}

impl Account {
    pub fn charged(&self) -> u64 {
        self.charges.iter().map(|(_, len)| len).sum()
    }
}

/// As `calculate_high_delay`: the square of the share by which the usage is too high, times 64 seconds for each batch.
fn penalty(usage: u64, high: u64, len: u64) -> Duration {
    let overage = usage.saturating_sub(high) as f64 / high.max(PAGE) as f64;
    let seconds = overage * overage * 64.0 * len as f64 / BATCH_LEN as f64;
    Duration::from_secs_f64(seconds.min(PENALTY_MAX.as_secs_f64()))
}

#[doc(hidden)]
impl Cgroupfs {
    /// The cgroup that a process's new memory is charged to.
    pub(super) fn memory_home(&self, process: Pid) -> Option<Id> {
        let mut threads = self.threads_of(process).map(|thread| &self.tasks[&thread]);
        let owner = threads.find(|task| !task.is_exiting())?;
        self.governing(
            self.cgroup_for(owner, Controller::Memory)?,
            Controller::Memory,
        )
    }

    /// A cgroup, and those above it whose limits bind it. A root has none.
    pub(super) fn charged_lineage(&self, home: Id) -> impl Iterator<Item = Id> {
        self.lineage(home).take_while(move |id| {
            !self[*id].is_root() && (*id == home || self[*id].settings.memory.uses_hierarchy)
        })
    }

    /// In bytes. v1 has a second limit for memory and swap together.
    pub(super) fn hard_limit(&self, id: Id) -> Option<u64> {
        let settings = &self[id].settings.memory;
        let mut pages = settings.max;
        if !self.is_v2(id) {
            pages = pages.min(settings.swap_max);
        }
        (pages < PAGES_MAX).then(|| pages * PAGE)
    }

    fn high_limit(&self, id: Id) -> Option<u64> {
        let pages = self[id].settings.memory.high;
        (pages < PAGES_MAX).then(|| pages * PAGE)
    }

    /// The bytes that are left under the tightest of some limits, and the lowest cgroup that has it.
    fn room(&self, home: Id, limit: fn(&Self, Id) -> Option<u64>) -> Option<(u64, Id)> {
        let rooms = self
            .charged_lineage(home)
            .filter_map(|id| Some((limit(self, id)?.saturating_sub(self[id].usage.charged), id)));
        rooms.min_by_key(|(room, _)| *room)
    }

    pub fn memory_limits(&self, process: Pid) -> MemoryLimits {
        let home = self
            .tasks
            .get(&process)
            .and_then(|_| self.memory_home(process));
        let Some(home) = home.filter(|home| !self[*home].is_root()) else {
            return MemoryLimits::Uncounted;
        };
        let limits = [Self::hard_limit, Self::high_limit, Self::next_threshold];
        let rooms = limits
            .into_iter()
            .filter_map(|limit| self.room(home, limit));
        match rooms.min() {
            Some((room, _)) => MemoryLimits::Room(room),
            None => MemoryLimits::None,
        }
    }

    /// Whether two processes are charged to the same cgroup.
    pub fn share_memory_cgroup(&self, first: Pid, second: Pid) -> bool {
        let home = |process| {
            self.tasks
                .get(&process)
                .and_then(|_| self.memory_home(process))
        };
        home(first).is_some() && home(first) == home(second)
    }

    /// Reports what a process has now. What it has given back is uncharged, and the rest is charged as far as limits allow.
    pub fn use_memory(&mut self, process: Pid, usage: MemoryUse, now: Duration) {
        if !self.can_allocate(process) {
            return;
        }
        let account = self.ledger.accounts.get(&process);
        if account.is_some_and(|account| account.reported == usage) {
            return;
        }
        self.start_clock(now);
        let account = self.ledger_mut().accounts.entry(process).or_default();
        account.reported = usage;
        let surplus = account.charged().saturating_sub(usage.own);
        self.uncharge(process, surplus);
        self.charge(process);
        if surplus > 0 {
            self.retry_waiting();
        }
        self.catch_up();
    }

    pub(super) fn can_allocate(&self, process: Pid) -> bool {
        let is_running = |thread| self.tasks[&thread].phase == Phase::Running;
        self.tasks.contains_key(&process) && self.threads_of(process).any(is_running)
    }

    pub(super) fn retry_waiting(&mut self) {
        for process in self.ledger.waiting.clone() {
            self.charge(process);
        }
    }

    /// Charges what a process lacks, until a limit makes it wait or kills it.
    pub(super) fn charge(&mut self, process: Pid) {
        let Some(account) = self.ledger.accounts.get(&process) else {
            return;
        };
        let lacks_memory = account.reported.own > account.charged();
        match account.wait {
            Some(Wait::Penalty(until)) if until > self.ledger.now => return,
            Some(Wait::OutOfMemory(id)) if lacks_memory && self.must_wait_for_memory(id) => return,
            Some(Wait::Victim(id)) if lacks_memory && self.must_wait_for_victim(id, process) => {
                return;
            }
            _ => self.set_wait(process, None),
        }
        while let Some(account) = self.ledger.accounts.get(&process)
            && account.wait.is_none()
            && self.can_allocate(process)
            && let Some(home) = self.memory_home(process)
        {
            let mut len = account.reported.own.saturating_sub(account.charged());
            if len == 0 {
                return;
            }
            match self.room(home, Self::hard_limit) {
                Some((0, full)) if self.run_out_of_memory(full, process) => continue,
                Some((0, full)) => {
                    self.set_wait(process, Some(Wait::Victim(full)));
                    return;
                }
                None => {}
                Some((room, _)) => len = len.min(room),
            }
            match self.room(home, Self::high_limit) {
                Some((0, _)) => self.charge_above_high(process, home, len.min(BATCH_LEN)),
                Some((room, _)) => self.add_charge(process, home, len.min(room)),
                None => self.add_charge(process, home, len),
            }
        }
    }

    /// As `mem_cgroup_handle_over_high`.
    fn charge_above_high(&mut self, process: Pid, home: Id, len: u64) {
        self.add_charge(process, home, len);
        let mut sleep = Duration::ZERO;
        for id in Vec::from_iter(self.charged_lineage(home)) {
            let usage = self[id].usage.charged;
            if let Some(high) = self.high_limit(id).filter(|high| usage > *high) {
                self.count_measured_event(id, "memory.events", "high");
                sleep = sleep.max(penalty(usage, high, len));
            }
        }
        if sleep > PENALTY_MIN {
            self.set_wait(process, Some(Wait::Penalty(self.ledger.now + sleep)));
        }
    }

    pub(super) fn set_wait(&mut self, process: Pid, wait: Option<Wait>) {
        if self.ledger.accounts[&process].wait == wait {
            return;
        }
        let ledger = self.ledger_mut();
        let old = std::mem::replace(&mut ledger.accounts[&process].wait, wait);
        if wait.is_some() {
            ledger.waiting.insert(process);
        } else {
            ledger.waiting.remove(&process);
        }
        for wait in [old, wait] {
            if let Some(Wait::OutOfMemory(id)) = wait {
                self.update_under_oom(id);
            }
        }
    }

    pub(super) fn next_end_of_sleep(&self) -> Option<Duration> {
        let ledger = &self.ledger;
        let waits = ledger.waiting.iter().map(|pid| ledger.accounts[pid].wait);
        let ends = waits.filter_map(|wait| match wait? {
            Wait::Penalty(until) => Some(until),
            Wait::OutOfMemory(_) | Wait::Victim(_) => None,
        });
        ends.min()
    }

    fn add_charge(&mut self, process: Pid, home: Id, len: u64) {
        let charges = &mut self.ledger_mut().accounts[&process].charges;
        match charges.last_mut() {
            Some((last, total)) if *last == home => *total += len,
            _ => charges.push((home, len)),
        }
        self.change_usage(home, len as i64);
    }

    /// Nothing says which pages have been freed, so the newest charges go first.
    fn uncharge(&mut self, process: Pid, mut len: u64) {
        while len > 0 {
            let charges = &mut self.ledger_mut().accounts[&process].charges;
            let (home, total) = charges.pop().expect("no more is freed than was charged");
            let freed = total.min(len);
            if freed < total {
                charges.push((home, total - freed));
            }
            len -= freed;
            self.change_usage(home, -(freed as i64));
        }
    }

    fn change_usage(&mut self, home: Id, change: i64) {
        for id in Vec::from_iter(self.charged_lineage(home)) {
            let charged = &mut self[id].usage.charged;
            *charged = charged.saturating_add_signed(change);
        }
        let gauges: &[_] = if self.is_v2(home) {
            &V2_GAUGES
        } else {
            &V1_GAUGES
        };
        for (file, key) in gauges {
            self.add_measured(home, file, key, change);
        }
    }

    /// Takes back all that a process has, and forgets it.
    pub(super) fn close_account(&mut self, process: Pid) {
        let Some(account) = self.ledger.accounts.get(&process) else {
            return;
        };
        self.uncharge(process, account.charged());
        self.set_wait(process, None);
        self.ledger_mut().accounts.remove(&process);
    }

    /// For a thread that has begun to exit. The last one frees the memory.
    pub(crate) fn free_memory_after_exit(&mut self, thread: Pid) {
        let process = self.tasks[&thread].process;
        if self.ledger.accounts.contains_key(&process) && self.memory_home(process).is_none() {
            self.close_account(process);
            self.retry_waiting();
        }
    }

    /// For a cgroup that is removed, or loses the controller. What its former members still hold counts above it.
    pub(crate) fn hand_memory_to_parent(&mut self, id: Id) {
        let Some(parent) = self[id].parent.filter(|_| self[id].usage.charged > 0) else {
            return;
        };
        for (process, account) in self.ledger.accounts.clone() {
            for (position, (home, len)) in account.charges.into_iter().enumerate() {
                if home == id {
                    self.ledger_mut().accounts[&process].charges[position].0 = parent;
                    self.change_usage(id, -(len as i64));
                    self.change_usage(parent, len as i64);
                }
            }
        }
    }
}
