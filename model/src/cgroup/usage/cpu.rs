//! CPU time, and the bandwidth control of `kernel/sched/fair.c`.

use std::time::Duration;

use crate::cgroup::controller::Controller;
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::tasks::Pid;
use crate::cgroup::world::Mount;

const STAT: &str = "cpu.stat";
/// `1 / USER_HZ`, in nanoseconds.
const TICK: u64 = 10_000_000;
/// The scheduler looks at a running task's quota no more often.
const SLICE_MIN: Duration = Duration::from_millis(1);

/// What a cgroup may still use of its quota.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Runtime {
    /// In nanoseconds. What has been used beyond the quota is owed to the next periods.
    left: i64,
    period_end: Duration,
    last_use: Duration,
}

impl Runtime {
    fn is_throttled(self) -> bool {
        self.left <= 0
    }
}

#[doc(hidden)]
impl Cgroupfs {
    /// Reports the time that a thread has just spent in its own code and in the kernel, in whole microseconds.
    pub fn use_cpu(&mut self, thread: Pid, user: Duration, system: Duration, now: Duration) {
        let Some(task) = self.tasks.get(&thread).cloned() else {
            return;
        };
        let all = user + system;
        if let Some(home) = self.cgroup_in(&task, Mount::is_v2) {
            for (key, time) in [
                ("usage_usec", all),
                ("user_usec", user),
                ("system_usec", system),
            ] {
                self.add_measured(home, STAT, key, time.as_micros() as i64);
            }
        }
        if let Some(home) = self.cgroup_for(&task, Controller::Cpuacct) {
            self.add_measured(home, "cpuacct.usage", "", all.as_nanos() as i64);
            self.add_v1_time(home, "cpuacct.usage_user", "user", user);
            self.add_v1_time(home, "cpuacct.usage_sys", "system", system);
        }
        for id in self.cgroups_with_quota(thread) {
            self.start_clock(now);
            self.spend_runtime(id, all);
        }
    }

    fn add_v1_time(&mut self, home: Id, file: &'static str, key: &str, time: Duration) {
        let before = self[home].counters.get(file, "").own;
        let nanoseconds = time.as_nanos() as u64;
        let ticks = (before % TICK + nanoseconds) / TICK;
        self.add_measured(home, file, "", nanoseconds as i64);
        self.add_measured(home, "cpuacct.stat", key, ticks as i64);
    }

    fn cgroups_with_quota(&self, thread: Pid) -> Vec<Id> {
        let task = self.tasks.get(&thread);
        let home = task.and_then(|task| self.cgroup_for(task, Controller::Cpu));
        let lineage = home.into_iter().flat_map(|home| self.lineage(home));
        lineage
            .filter(|id| self[*id].settings.cpu.bandwidth.quota.is_some())
            .collect()
    }

    /// Whether a quota binds a thread.
    pub fn has_cpu_quota(&self, thread: Pid) -> bool {
        !self.cgroups_with_quota(thread).is_empty()
    }

    fn spend_runtime(&mut self, id: Id, time: Duration) {
        let now = self.ledger.now;
        let bandwidth = self[id].settings.cpu.bandwidth;
        let runtime = self[id].usage.runtime.get_or_insert(Runtime {
            left: (bandwidth.quota.unwrap_or(0) + bandwidth.burst) as i64,
            period_end: now + Duration::from_nanos(bandwidth.period),
            last_use: now,
        });
        runtime.left -= time.as_nanos() as i64;
        runtime.last_use = now;
        self.ledger_mut().timed.insert(id);
    }

    /// As `do_sched_cfs_period_timer`, after so much time has passed.
    pub(super) fn follow_period(&mut self, id: Id, span: Duration) {
        let Some(mut runtime) = self[id].usage.runtime else {
            return;
        };
        let bandwidth = self[id].settings.cpu.bandwidth;
        let Some(quota) = bandwidth.quota else {
            self[id].usage.runtime = None;
            return;
        };
        let was_throttled = runtime.is_throttled();
        if was_throttled && self.is_v2(id) {
            self.add_measured(id, STAT, "throttled_usec", span.as_micros() as i64);
        } else if was_throttled {
            self.add_measured(id, STAT, "throttled_time", span.as_nanos() as i64);
        }
        if self.ledger.now < runtime.period_end {
            return;
        }
        self.add_measured(id, STAT, "nr_periods", 1);
        if was_throttled {
            self.add_measured(id, STAT, "nr_throttled", 1);
        }
        let period = Duration::from_nanos(bandwidth.period);
        let was_idle = !was_throttled && runtime.last_use + period < runtime.period_end;
        runtime.left = (runtime.left + quota as i64).min((quota + bandwidth.burst) as i64);
        runtime.period_end += period;
        if was_throttled {
            runtime.last_use = self.ledger.now;
        }
        self[id].usage.runtime = Some(runtime).filter(|_| !was_idle);
    }

    fn runtimes(&self) -> impl Iterator<Item = (Id, Runtime)> {
        let timed = self.ledger.timed.iter();
        timed.filter_map(|id| Some((*id, self.cgroups.get(*id)?.usage.runtime?)))
    }

    pub(super) fn throttled_cgroups(&self) -> impl Iterator<Item = Id> {
        let throttled = self
            .runtimes()
            .filter(|(_, runtime)| runtime.is_throttled());
        throttled.map(|(id, _)| id)
    }

    /// The end of a period, or the moment at which one thread that runs on would have used up a quota.
    pub(super) fn next_change_of_runtime(&self) -> Option<Duration> {
        let mut times = Vec::new();
        for (_, runtime) in self.runtimes() {
            times.push(runtime.period_end);
            if !runtime.is_throttled() && runtime.last_use == self.ledger.now {
                let left = Duration::from_nanos(runtime.left as u64);
                times.push(self.ledger.now + left.max(SLICE_MIN));
            }
        }
        times.into_iter().min()
    }
}
