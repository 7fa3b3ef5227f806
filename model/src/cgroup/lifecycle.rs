//! How a cgroup, and each controller's state in it, comes and goes.

use super::controller::{Controller, Controllers};
use super::late::Step;
use super::paths::Node;
use super::permissions::{Attributes, Owner, SET_GROUP};
use super::state::{Cgroup, Cgroupfs, Id, Life};

impl Cgroupfs {
    pub(crate) fn create_root(&mut self, mount: u8) {
        let id = Id(mount.into());
        let attributes = Attributes {
            mode: 0o555,
            owner: Owner::default(),
        };
        self.cgroups.set(
            id,
            Some(Cgroup {
                mount,
                attributes,
                ..Cgroup::default()
            }),
        );
        self.attach(id, self.controllers_to_attach(id));
        self[id].shown = self.offered(id);
    }

    pub(crate) fn create(&mut self, parent: Id, name: &[u8], mode: u16) {
        // Ids grow with age, and a tree that returns to an earlier shape is equal to it again.
        let id = Id(self
            .cgroups
            .iter()
            .next_back()
            .map_or(0, |(last, _)| last.0 + 1));
        let above = &self[parent];
        let cgroup = Cgroup {
            mount: above.mount,
            parent: Some(parent),
            name: name.into(),
            attributes: Attributes {
                mode: mode | above.attributes.mode & SET_GROUP,
                owner: self.creator_in(above.attributes),
            },
            freezer: above.freezer.for_child(self.is_v2(parent)),
            settings: above.settings.for_child(),
            ..Cgroup::default()
        };
        let frozen = u32::from(cgroup.freezer.frozen);
        self[parent].names.insert(cgroup.name.clone(), id);
        self[parent].children.insert(id);
        self.cgroups.set(id, Some(cgroup));
        self.change_upwards(Some(parent), |above| {
            above.descendants += 1;
            above.freezer.frozen_descendants += frozen;
        });
        self.attach(id, self.controllers_to_attach(id));
        self[id].shown = self.offered(id);
        self.give_files_to_caller(id, |_| true);
    }

    pub(crate) fn give_files_to_caller(
        &mut self,
        id: Id,
        is_new: impl Fn(Option<Controller>) -> bool,
    ) {
        let owner = self.creator_in(self[id].attributes);
        if owner != Owner::default() {
            for file in self
                .files_in(id)
                .filter(|file| is_new(file.controller))
                .collect::<Vec<_>>()
            {
                self.set_attributes(
                    Node::File(id, file),
                    Attributes {
                        owner,
                        ..file.default_attributes()
                    },
                );
            }
        }
    }

    pub(crate) fn remove(&mut self, id: Id) {
        self.revoke_handles(id, |_| true);
        self.hand_memory_to_parent(id);
        self.dismiss_listeners(id);
        self.release_usage(id, |_| true);
        self.cpuset_is_doomed(id);
        self.detach(id, self[id].attached & Controller::Pids.into());
        let cgroup = &mut self[id];
        cgroup.life = Life::Removed;
        let (name, frozen) = (cgroup.name.clone(), u32::from(cgroup.freezer.frozen));
        let parent = cgroup.parent.expect("a root is a mount point");
        self[parent].names.remove(&name);
        self[parent].threaded_children.remove(&id);
        self.change_upwards(Some(parent), |above| {
            above.descendants -= 1;
            above.dying_descendants += 1;
            above.freezer.frozen_descendants -= frozen;
        });
        self.pending.insert(Step::Offline(id));
    }

    pub(crate) fn take_offline(&mut self, id: Id) {
        self.pending.remove(&Step::Offline(id));
        self.detach(id, self[id].attached);
        self[id].life = Life::Offline;
        self.release_if_unused(id);
    }

    pub(crate) fn release_if_unused(&mut self, id: Id) {
        if self[id].life == Life::Offline
            && self[id].members.is_empty()
            && self[id].children.is_empty()
        {
            self.pending.insert(Step::Release(id));
        }
    }

    pub(crate) fn release(&mut self, id: Id) {
        let parent = self[id].parent.expect("a root is never removed");
        self.cgroups.set(id, None);
        self[parent].children.remove(&id);
        self.change_upwards(Some(parent), |above| above.dying_descendants -= 1);
        self.release_if_unused(parent);
    }

    pub(crate) fn attach(&mut self, id: Id, controllers: Controllers) {
        self[id].attached = self[id].attached | controllers;
        self.change_upwards(self[id].parent, |above| {
            controllers
                .iter()
                .for_each(|controller| above.attached_below[controller as usize] += 1);
        });
        controllers
            .iter()
            .for_each(|controller| self.start_controller(id, controller));
    }

    pub(crate) fn detach(&mut self, id: Id, controllers: Controllers) {
        if !controllers.any() {
            return;
        }
        // A controller lets go of children first.
        if controllers
            .iter()
            .any(|controller| self[id].attached_below[controller as usize] > 0)
        {
            let removed = self[id]
                .children
                .iter()
                .filter(|child| self[**child].life == Life::Removed);
            Vec::from_iter(removed.copied())
                .into_iter()
                .for_each(|child| self.take_offline(child));
        }
        self.leave_remains(id, controllers);
        if controllers.has(Controller::Memory) {
            self.hand_memory_to_parent(id);
        }
        controllers
            .iter()
            .for_each(|controller| self.stop_controller(id, controller));
        self[id].attached = self[id].attached - controllers;
        self.change_upwards(self[id].parent, |above| {
            controllers
                .iter()
                .for_each(|controller| above.attached_below[controller as usize] -= 1);
        });
    }
}
