//! Both freezers. They share the requests, and differ in how they report that all have stopped.

use super::controller::Controller;
use super::state::{Cgroup, Cgroupfs, Id};
use super::tasks::{Pid, Task};
use super::world::Mount;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Freezer {
    pub requested: bool,
    pub requests_above: u32,
    /// What `cgroup.events` says. The kernel updates it at certain moments only, and so does this.
    pub frozen: bool,
    pub frozen_tasks: u32,
    pub frozen_descendants: u32,
}

impl Freezer {
    pub fn is_freezing(&self) -> bool {
        self.requested || self.requests_above > 0
    }

    pub fn for_child(&self, is_v2: bool) -> Self {
        let requests_above = self.requests_above + u32::from(self.requested);
        Self {
            requests_above,
            frozen: is_v2 && requests_above > 0,
            ..Self::default()
        }
    }
}

impl Cgroupfs {
    pub(crate) fn is_freezing_in_v1(&self, task: &Task) -> bool {
        self.cgroup_for(task, Controller::Freezer)
            .is_some_and(|id| self[id].freezer.is_freezing())
    }

    pub(crate) fn is_freezing_in_v2(&self, task: &Task) -> bool {
        self.cgroup_in(task, Mount::is_v2)
            .is_some_and(|id| self[id].freezer.is_freezing())
    }

    /// What `freezer.state` says.
    pub(crate) fn v1_freezer_state(&self, id: Id) -> &'static str {
        let stopped = |id: Id| {
            self[id]
                .members
                .live_tasks()
                .all(|pid| self.tasks[&pid].frozen_by_v1)
        };
        match self[id].freezer.is_freezing() {
            false => "THAWED",
            true if self
                .subtree(id, Cgroup::is_populated)
                .into_iter()
                .all(stopped) =>
            {
                "FROZEN"
            }
            true => "FREEZING",
        }
    }

    pub(crate) fn request_freeze(&mut self, top: Id, requested: bool) {
        if self[top].freezer.requested == requested {
            return;
        }
        // A request that changes nothing still tells a waiter that it need not wait.
        if self[top].freezer.requests_above > 0 {
            self.notify(top, "cgroup.events");
        }
        for id in self.live_subtree(top) {
            let freezer = &mut self[id].freezer;
            let was_freezing = freezer.is_freezing();
            match (id == top, requested) {
                (true, _) => freezer.requested = requested,
                (false, true) => freezer.requests_above += 1,
                (false, false) => freezer.requests_above -= 1,
            }
            if freezer.is_freezing() != was_freezing {
                Vec::from_iter(self[id].members.live_tasks())
                    .into_iter()
                    .for_each(|pid| self.review(pid));
                if self.is_v2(id) && self[id].descendants == self[id].freezer.frozen_descendants {
                    self.update_frozen(id);
                }
            }
        }
    }

    pub(crate) fn set_frozen_by_v2(&mut self, pid: Pid, frozen: bool) {
        let task = &self.tasks[&pid];
        if let Some(id) = self
            .cgroup_in(task, Mount::is_v2)
            .filter(|_| task.frozen_by_v2 != frozen)
        {
            self.task_mut(pid).frozen_by_v2 = frozen;
            let count = &mut self[id].freezer.frozen_tasks;
            *count = if frozen { *count + 1 } else { *count - 1 };
            self.update_frozen(id);
        }
    }

    /// After a move.
    pub(crate) fn follow_freezers(&mut self, pid: Pid, from: Id, to: Id) {
        let frozen = u32::from(self.tasks[&pid].frozen_by_v2);
        if self.is_v2(to)
            && (frozen > 0 || self[from].freezer.is_freezing() || self[to].freezer.is_freezing())
        {
            self[from].freezer.frozen_tasks -= frozen;
            self[to].freezer.frozen_tasks += frozen;
            self.update_frozen(to);
            self.update_frozen(from);
        }
        self.review(pid);
    }

    /// Judges a cgroup by its own tasks alone, and those above it by their descendants alone.
    pub(crate) fn update_frozen(&mut self, id: Id) {
        let freezer = self[id].freezer;
        let frozen = freezer.is_freezing() && freezer.frozen_tasks == self[id].members.live;
        if frozen == freezer.frozen {
            return;
        }
        let mut changed = 0;
        for current in Vec::from_iter(self.lineage(id)) {
            let Cgroup {
                freezer,
                descendants,
                ..
            } = &mut self[current];
            let count = &mut freezer.frozen_descendants;
            *count = if frozen {
                *count + changed
            } else {
                *count - changed
            };
            let follows =
                current == id || !frozen || (*count == *descendants && freezer.is_freezing());
            if follows && freezer.frozen != frozen {
                freezer.frozen = frozen;
                changed += 1;
                self.notify(current, "cgroup.events");
            }
        }
    }
}
