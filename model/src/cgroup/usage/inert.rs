//! The settings that are kept and checked, and do nothing to a real process.

use crate::cgroup::controller::Controller;
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::tasks::Pid;

/// Cgroups that have each used so much are taken to have competed for the CPUs.
const COMPETITION_US: u64 = 200_000;

#[doc(hidden)]
impl Cgroupfs {
    /// Those under which a thread is, and which Linux would have act on it.
    pub fn inert_settings(&self, thread: Pid) -> Vec<&'static str> {
        let Some(task) = self.tasks.get(&thread) else {
            return Vec::new();
        };
        let homes = &task.cgroups[..self.machine.mounts.len()];
        let mut names = Vec::new();
        for id in homes.iter().flat_map(|home| self.lineage(*home)) {
            let settings = &self[id].settings;
            if settings.io.has_limit() {
                names.push("io.max");
            }
            if settings.hugetlb != Default::default() {
                names.push("a limit on huge pages");
            }
            let has_agent = !self[self.root_of(id)].settings.release_agent.is_empty();
            if settings.notify_on_release && has_agent {
                names.push("the release agent");
            }
        }
        names
    }

    /// Whether a thread's cgroup, or one above it, has used the CPUs beside one with another weight.
    pub fn competes_by_weight(&self, thread: Pid) -> bool {
        let has_computed = |id: Id| {
            let counters = &self[id].counters;
            let v1_usage = counters.get("cpuacct.usage", "").measured / 1000;
            v1_usage.max(counters.get("cpu.stat", "usage_usec").measured) >= COMPETITION_US
        };
        let task = self.tasks.get(&thread);
        let home = task.and_then(|task| self.cgroup_for(task, Controller::Cpu));
        let mut lineage = home.into_iter().flat_map(|home| self.lineage(home));
        lineage.any(|id| {
            let shares = self[id].settings.cpu.shares;
            let is_rival = |other: Id| {
                self[other].settings.cpu.shares != shares
                    && self[other].is_populated()
                    && has_computed(other)
            };
            let parent = self[id].parent.filter(|_| has_computed(id));
            parent.is_some_and(|parent| self.live_children(parent).any(is_rival))
        })
    }

    /// Whether v1's devices controller denies a thread anything.
    pub fn has_device_rules(&self, thread: Pid) -> bool {
        let task = self.tasks.get(&thread);
        let home = task.and_then(|task| self.cgroup_for(task, Controller::Devices));
        home.is_some_and(|id| self[id].settings.devices != Default::default())
    }
}
