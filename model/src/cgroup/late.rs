//! What the kernel does after the call that asked for it has returned.

use super::errno::{EINVAL, Result};
use super::state::{CgroupId, Cgroupfs, Id};
use super::tasks::{Phase, Pid};

/// A piece of work that the kernel defers until after the call that caused it. See [`Cgroupfs::set_lagging`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Step {
    /// A thread in a freezing cgroup stops.
    Freeze(Pid),
    /// A thread that v2 had frozen runs again.
    Thaw(Pid),
    /// A killed thread begins to exit. From now on a move succeeds, and leaves it where it is.
    BeginExit(Pid),
    /// An exiting thread leaves its cgroups. Until then they are busy, even if `cgroup.procs` no longer lists its
    /// process. From Linux 7.3, a process whose threads have all begun to exit is in no list, and does not hold up
    /// `rmdir`.
    FinishExit(Pid),
    /// The controllers let go of a removed cgroup. Until then its exclusive CPUs stay taken.
    Offline(CgroupId),
    /// A removed cgroup stops counting as dying, and its v1 CPU quota stops binding its parent.
    Release(CgroupId),
    /// v1 drops the copy of a list of pids from which it has been serving open files.
    ForgetLists(CgroupId),
}

impl Cgroupfs {
    /// Sets whether the kernel's deferred work waits for [`Self::step`] or [`Self::settle`]. By default it does not,
    /// and each call finishes all of it before returning.
    pub fn set_lagging(&mut self, lagging: bool) {
        self.lagging = lagging;
        self.catch_up();
    }

    /// Returns the deferred steps that could come next. [`Self::step`] may take them in any order.
    pub fn pending(&self) -> Vec<Step> {
        self.pending.iter().copied().collect()
    }

    /// Takes one of the [pending](Self::pending) steps, which may lead to another. It fails with `EINVAL` if the step
    /// is not pending.
    pub fn step(&mut self, step: Step) -> Result<()> {
        EINVAL.when(!self.pending.contains(&step), "that step is not pending")?;
        self.take(step);
        Ok(())
    }

    /// Takes the kernel's deferred steps until none is pending.
    pub fn settle(&mut self) {
        self.settle_while(|_| true);
    }

    pub(crate) fn settle_while(&mut self, wanted: impl Fn(&Step) -> bool) {
        while let Some(step) = self.pending.get_min().copied().filter(&wanted) {
            self.take(step);
        }
    }

    pub(crate) fn catch_up(&mut self) {
        if !self.lagging {
            self.settle();
        }
    }

    /// `cgroup_destroy_locked` is not held up by tasks that no list shows. The model ends them first.
    pub(crate) fn finish_hidden_exits(&mut self, id: Id) {
        let members = &self[id].members;
        if self[id].names.is_empty() && members.live_tasks().all(|pid| self.is_hidden(pid)) {
            for pid in Vec::from_iter(members.live_tasks()) {
                self.take(Step::FinishExit(pid));
            }
        }
    }

    fn take(&mut self, step: Step) {
        self.pending.remove(&step);
        match step {
            Step::Freeze(pid) if self.is_freezing_in_v1(&self.tasks[&pid]) => {
                self.task_mut(pid).frozen_by_v1 = true
            }
            Step::Freeze(pid) => self.set_frozen_by_v2(pid, true),
            Step::Thaw(pid) => self.set_frozen_by_v2(pid, false),
            Step::BeginExit(pid) => self.begin_exit(pid),
            Step::FinishExit(pid) => self.finish_exit(pid),
            Step::Offline(id) => self.take_offline(id),
            Step::Release(id) => self.release(id),
            Step::ForgetLists(id) => self[id].members.copies = Default::default(),
        }
        if let Step::Freeze(pid) | Step::Thaw(pid) | Step::BeginExit(pid) | Step::FinishExit(pid) =
            step
            && self.tasks.contains_key(&pid)
        {
            self.task_mut(pid).step = None;
            self.review(pid);
        }
    }

    /// Brings a task's pending step up to date with its state and its cgroups.
    pub(crate) fn review(&mut self, pid: Pid) {
        let task = &self.tasks[&pid];
        let step = match task.phase {
            Phase::Zombie => None,
            Phase::Exiting => Some(Step::FinishExit(pid)),
            // v1 holds a task even against SIGKILL.
            _ if self.is_freezing_in_v1(task) => (!task.frozen_by_v1).then_some(Step::Freeze(pid)),
            Phase::Doomed => Some(Step::BeginExit(pid)),
            Phase::Running => match (task.frozen_by_v2, self.is_freezing_in_v2(task)) {
                (false, true) => Some(Step::Freeze(pid)),
                (true, false) => Some(Step::Thaw(pid)),
                _ => None,
            },
        };
        if task.frozen_by_v1 && !self.is_freezing_in_v1(task) {
            self.task_mut(pid).frozen_by_v1 = false;
        }
        if self.tasks[&pid].step != step {
            if let Some(outdated) = std::mem::replace(&mut self.task_mut(pid).step, step) {
                self.pending.remove(&outdated);
            }
            self.pending.extend(step);
        }
    }
}
