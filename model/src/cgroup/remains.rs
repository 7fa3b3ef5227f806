//! What tasks that have exited hold on to. Nothing moves them, so they keep the state that each
//! controller had for them, even after their cgroup has lost it. An open v2 list does the same for
//! the last task that it has come to, and a cgroup namespace for its roots.

use super::controller::{Controller, Controllers};
use super::descriptions::Handle;
use super::state::{Cgroupfs, Id};
use super::tasks::{Phase, Pid, Task};
use super::world::MOUNTS_MAX;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Remains {
    /// Each state that the cgroup has lost, with the tasks that keep it.
    own: Vec<(Controller, Vec<Pid>)>,
    /// For each controller, how many there are here and below.
    pub in_subtree: [u32; Controller::ALL.len()],
}

impl Remains {
    pub fn is_kept_by(&self, controller: Controller, pid: Pid) -> bool {
        self.own
            .iter()
            .any(|(lost, holders)| *lost == controller && holders.contains(&pid))
    }
}

/// Far above any pid.
pub fn pin_of(handle: Handle) -> Pid {
    Pid::MAX - handle.0
}

impl Cgroupfs {
    /// When a task begins to exit.
    pub(crate) fn hold_controllers(&mut self, pid: Pid) {
        let task = &self.tasks[&pid];
        let home = |controller| self.governing(self.cgroup_for(task, controller)?, controller);
        let homes = Controllers::ALL
            .iter()
            .filter_map(|controller| Some((controller, home(controller)?)));
        self.task_mut(pid).holds = homes.filter(|(_, home)| !self[*home].is_root()).collect();
    }

    /// Whether a zombie, an open list or a namespace in a subtree keeps a controller's state that is no longer its cgroup's.
    /// `cgroup_migrate_prepare_dst` then takes any change of controllers for a change of this one.
    pub(crate) fn holds_outdated(&self, controller: Controller, top: Id) -> bool {
        for id in self.live_subtree(top) {
            let present = self
                .governing(id, controller)
                .filter(|home| !self[*home].is_root());
            for pid in self[id].members.zombies() {
                let held = self.tasks[&pid]
                    .holds
                    .iter()
                    .find(|(its, _)| *its == controller);
                // A v1 hierarchy that has the controller is not affected.
                let held = held.map(|(_, home)| *home).filter(|home| self.is_v2(*home));
                let keeps_lost = |above: Id| self[above].remains.is_kept_by(controller, pid);
                if held != present || self.lineage(id).any(keeps_lost) {
                    return true;
                }
            }
        }
        false
    }

    /// Leaves a zombie that nobody can see in some cgroups, until [`Self::unpin`].
    pub(crate) fn pin(&mut self, pin: Pid, cgroups: [Id; MOUNTS_MAX]) {
        let mut task = Task {
            process: pin,
            phase: Phase::Zombie,
            cgroups,
            ..Task::default()
        };
        (0..self.machine.mounts.len())
            .for_each(|mount| task.seats[mount] = self[cgroups[mount]].members.bury(pin));
        self.tasks.insert(pin, task.into());
        self.hold_controllers(pin);
    }

    pub(crate) fn unpin(&mut self, pin: Pid) {
        if self.tasks.contains_key(&pin) {
            self.forget(pin);
        }
    }

    /// When a cgroup loses a controller. What was held there is now held through the parent.
    pub(crate) fn leave_remains(&mut self, id: Id, controllers: Controllers) {
        let members = self
            .subtree(id, |_| true)
            .into_iter()
            .flat_map(|below| self[below].members.all());
        let exited: Vec<Pid> = members.filter(|pid| self.tasks[pid].is_exiting()).collect();
        let parent = self[id].parent.filter(|parent| !self[*parent].is_root());
        for controller in controllers.iter() {
            let holders = exited
                .iter()
                .copied()
                .filter(|pid| self.tasks[pid].holds.contains(&(controller, id)));
            let holders: Vec<Pid> = holders.collect();
            for pid in holders.iter().copied() {
                let task = self.task_mut(pid);
                task.holds.retain(|(held, _)| *held != controller);
                task.holds.extend(parent.map(|parent| (controller, parent)));
                if controller == Controller::Pids && task.charged.is_some() {
                    task.charged = parent;
                }
            }
            if !holders.is_empty() {
                self[id].remains.own.push((controller, holders));
                self.change_upwards(Some(id), |cgroup| {
                    cgroup.remains.in_subtree[controller as usize] += 1
                });
            }
        }
    }

    /// When a task is reaped.
    pub(crate) fn drop_remains(&mut self, pid: Pid, home: Id) {
        for id in Vec::from_iter(
            self.lineage(home)
                .filter(|id| !self[*id].remains.own.is_empty()),
        ) {
            let own = &mut self[id].remains.own;
            own.iter_mut()
                .for_each(|(_, holders)| holders.retain(|holder| *holder != pid));
            for (controller, _) in
                Vec::from_iter(own.extract_if(.., |(_, holders)| holders.is_empty()))
            {
                self.change_upwards(Some(id), |cgroup| {
                    cgroup.remains.in_subtree[controller as usize] -= 1
                });
            }
        }
    }
}
