//! The OOM killer. See `mm/oom_kill.c`.

use std::path::PathBuf;

use super::memory::Wait;
use crate::cgroup::controller::Controller;
use crate::cgroup::errno::{EINVAL, Result};
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::tasks::{INIT, Pid};
use crate::cgroup::text::PAGE;

const EVENTS: &str = "memory.events";
const OOM_CONTROL: &str = "memory.oom_control";
/// `OOM_SCORE_ADJ_MIN`.
const EXEMPT: i32 = -1000;

/// Counts an event in a cgroup's file.
type Count = fn(&mut Cgroupfs, Id, &'static str, &str);

impl Cgroupfs {
    /// Kills a process for want of memory, with the events that this counts, and with the rest of
    /// its cgroup where `memory.oom.group` says so. The tightest `memory.max` above it is taken to
    /// be the cause, and with none, the machine's memory.
    pub fn oom_kill(&mut self, pid: Pid) -> Result<()> {
        let task = self.task(pid)?;
        EINVAL.when(
            task.process == INIT || task.is_exiting(),
            "the OOM killer passes over that process",
        )?;
        let process = task.process;
        let Some(home) = self.memory_home(process) else {
            return self.kill(process);
        };
        let limited = self.charged_lineage(home);
        let limits = limited.filter_map(|id| Some((self.hard_limit(id)?, id)));
        let full = limits.min_by_key(|(limit, _)| *limit).map(|(_, id)| id);
        if let Some(full) = full.filter(|_| self.is_v2(home)) {
            self.count_event(full, EVENTS, "max");
            self.count_event(full, EVENTS, "oom");
        }
        self.announce_oom(full.unwrap_or(home));
        self.kill_victim(process, Self::count_event);
        if let Some(group) = self.oom_group(home, full) {
            self.kill_group(group, Self::count_event);
        }
        self.catch_up();
        Ok(())
    }

    /// For a process that wants more in a cgroup that is at its limit. Says whether that has led to anything.
    pub(super) fn run_out_of_memory(&mut self, full: Id, process: Pid) -> bool {
        if self.take_memory_of_the_dying(full) {
            return true;
        }
        if self.is_v2(full) {
            self.count_measured_event(full, EVENTS, "max");
        } else {
            self.count_measured_event(full, "memory.failcnt", "");
        }
        self.announce_oom(full);
        if self[full].settings.memory.oom_kill_disabled {
            self.set_wait(process, Some(Wait::OutOfMemory(full)));
            return true;
        }
        self.out_of_memory(full)
    }

    /// As `memory_max_write`.
    pub(super) fn shrink_to_limit(&mut self, id: Id) {
        let is_above = |fs: &Self| {
            fs.hard_limit(id)
                .is_some_and(|max| fs[id].usage.charged > max)
        };
        while is_above(self) && (self.take_memory_of_the_dying(id) || self.out_of_memory(id)) {}
    }

    /// The killer waits for those that are on their way out. Says whether there were any.
    fn take_memory_of_the_dying(&mut self, full: Id) -> bool {
        let mut dying = self.accounts_below(full);
        dying.retain(|process| !self.can_allocate(*process));
        for process in &dying {
            self.close_account(*process);
        }
        !dying.is_empty()
    }

    fn accounts_below(&self, top: Id) -> Vec<Pid> {
        let members = self.processes_below(top).into_iter();
        let mut processes = Vec::from_iter(members.map(|(_, process)| process));
        processes.dedup();
        processes.retain(|process| self.ledger.accounts.contains_key(process));
        processes
    }

    /// As `mem_cgroup_out_of_memory`. Says whether there was anybody to kill.
    fn out_of_memory(&mut self, full: Id) -> bool {
        if self.is_v2(full) {
            self.count_measured_event(full, EVENTS, "oom");
        }
        // Of two with the same points, `oom_evaluate_task` takes the later.
        let candidates = self.accounts_below(full).into_iter();
        let rated = candidates.filter_map(|process| Some((self.badness(process, full)?, process)));
        let Some((_, victim)) = rated.max_by_key(|(points, _)| *points) else {
            return false;
        };
        let home = self.memory_home(victim).unwrap_or(full);
        self.ledger_mut().victims.push((victim, full));
        self.kill_victim(victim, Self::count_measured_event);
        if let Some(group) = self.oom_group(home, Some(full)) {
            // `oom_kill_process` goes through the whole group, and so counts its first victim twice.
            self.count_measured_event(home, EVENTS, "oom_kill");
            self.kill_group(group, Self::count_measured_event);
        }
        true
    }

    /// As `oom_badness`.
    fn badness(&self, process: Pid, full: Id) -> Option<i64> {
        let account = &self.ledger.accounts[&process];
        let adjustment = account.reported.oom_score_adj;
        let pages = (account.charged() + account.reported.other) / PAGE;
        let per_mille = self.hard_limit(full)? / PAGE / 1000;
        (adjustment != EXEMPT).then(|| pages as i64 + i64::from(adjustment) * per_mille as i64)
    }

    fn kill_victim(&mut self, process: Pid, count: Count) {
        match self.memory_home(process) {
            Some(home) if self.is_v2(home) => count(self, home, EVENTS, "oom_kill"),
            Some(home) => count(self, home, OOM_CONTROL, "oom_kill"),
            None => {}
        }
        self.doom(process);
        self.close_account(process);
    }

    /// As `mem_cgroup_get_oom_group`.
    fn oom_group(&self, home: Id, full: Option<Id>) -> Option<Id> {
        let beyond = full.and_then(|id| self[id].parent);
        let affected = self.lineage(home).take_while(|id| Some(*id) != beyond);
        let groups = affected.filter(|id| self[*id].settings.memory.oom_group);
        groups.last()
    }

    fn kill_group(&mut self, group: Id, count: Count) {
        count(self, group, EVENTS, "oom_group_kill");
        for (_, process) in self.processes_below(group) {
            let account = self.ledger.accounts.get(&process);
            let is_exempt = account.is_some_and(|it| it.reported.oom_score_adj == EXEMPT);
            if process != INIT && !is_exempt && self.can_allocate(process) {
                self.kill_victim(process, count);
            }
        }
    }

    /// Whether a cgroup whose OOM killer is off still has no room.
    pub(super) fn must_wait_for_memory(&self, id: Id) -> bool {
        self.is_full(id) && self[id].settings.memory.oom_kill_disabled
    }

    /// Whether a process is still in a cgroup that has no room and nobody to kill.
    pub(super) fn must_wait_for_victim(&self, id: Id, process: Pid) -> bool {
        if !self.is_full(id) {
            return false;
        }
        let members = self.accounts_below(id);
        members.contains(&process)
            && members
                .iter()
                .all(|member| self.badness(*member, id).is_none())
    }

    fn is_full(&self, id: Id) -> bool {
        self.cgroups.get(id).is_some_and(|cgroup| {
            self.hard_limit(id)
                .is_some_and(|max| cgroup.usage.charged >= max)
        })
    }

    /// As `mem_cgroup_mark_under_oom`, and its undoing.
    pub(super) fn update_under_oom(&mut self, full: Id) {
        if self.cgroups.get(full).is_none() {
            return;
        }
        let ledger = &self.ledger;
        let mut waits = ledger.waiting.iter().map(|pid| ledger.accounts[pid].wait);
        let is_under_oom = waits.any(|wait| wait == Some(Wait::OutOfMemory(full)));
        for id in self.live_subtree(full) {
            if self[id].attached.has(Controller::Memory) {
                self.set_measured(id, OOM_CONTROL, "under_oom", is_under_oom.into());
            }
        }
    }

    /// The processes that a limit has killed since this was last asked, each with the cgroup of that limit.
    pub(crate) fn take_victims(&mut self) -> Vec<(Pid, Option<PathBuf>)> {
        if self.ledger.victims.is_empty() {
            return Vec::new();
        }
        let victims = std::mem::take(&mut self.ledger_mut().victims);
        let path_of = |id| {
            self.cgroups
                .get(id)
                .and_then(|_| self.path_from_mount_point(id))
        };
        victims
            .into_iter()
            .map(|(pid, id)| (pid, path_of(id)))
            .collect()
    }
}
