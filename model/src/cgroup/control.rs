//! Which controllers a v2 cgroup has, and whether it is threaded.

use super::controller::{Controller, Controllers};
use super::errno::{EBUSY, EEXIST, ENOENT, EOPNOTSUPP, Result};
use super::files;
use super::state::{Cgroup, Cgroupfs, Id};

const INVALID_DOMAIN: &str =
    "the cgroup is an invalid domain, since it is in a threaded subtree and not threaded";

impl Cgroup {
    fn enables_domain_controllers(&self) -> bool {
        (self.subtree_control - Controllers::THREADED).any()
    }

    pub fn is_thread_root(&self) -> bool {
        let competes = self.has_tasks() && (self.subtree_control & Controllers::THREADED).any();
        !self.is_threaded() && (!self.threaded_children.is_empty() || competes)
    }

    fn could_be_thread_root(&self) -> bool {
        self.is_root()
            || !(self.is_threaded()
                || self.populated_domain_children > 0
                || self.enables_domain_controllers())
    }
}

impl Cgroupfs {
    /// What `cgroup.controllers` lists.
    pub(crate) fn offered(&self, id: Id) -> Controllers {
        match self[id].parent.filter(|_| self.is_v2(id)) {
            None => self.mount_of(id).controllers - Controllers::IMPLICIT,
            Some(parent) if self[id].is_threaded() => {
                self[parent].subtree_control & Controllers::THREADED
            }
            Some(parent) => self[parent].subtree_control,
        }
    }

    pub(crate) fn controllers_to_attach(&self, id: Id) -> Controllers {
        let implicit = if self.withholds_implicit && !self[id].is_root() {
            Controllers::NONE
        } else {
            Controllers::IMPLICIT
        };
        let offered = self.offered(id) | implicit;
        // Writeback is charged to both, so `io` needs `memory`.
        let needed = if offered.has(Controller::Io) {
            offered | Controller::Memory
        } else {
            offered
        };
        needed & self.mount_of(id).controllers
    }

    pub(crate) fn domain_of(&self, id: Id) -> Id {
        self[id].domain.unwrap_or(id)
    }

    pub(crate) fn is_valid_domain(&self, id: Id) -> bool {
        let spoils =
            |above: &Cgroup| above.is_threaded() || (above.is_thread_root() && !above.is_root());
        !self[id].is_threaded() && !self.lineage(id).skip(1).any(|above| spoils(&self[above]))
    }

    /// Whether a v2 cgroup may have tasks.
    pub(crate) fn accepts_tasks(&self, id: Id) -> Result<()> {
        EOPNOTSUPP.when(!self.is_valid_domain(self.domain_of(id)), INVALID_DOMAIN)?;
        let cgroup = &self[id];
        let competes =
            cgroup.subtree_control.any() && !cgroup.could_be_thread_root() && !cgroup.is_threaded();
        EBUSY.when(
            competes,
            "the cgroup enables controllers for its children, so it cannot have processes",
        )
    }

    pub(crate) fn change_subtree_control(
        &mut self,
        id: Id,
        enable: Controllers,
        disable: Controllers,
    ) -> Result<()> {
        let before = self[id].subtree_control;
        let (enable, disable) = (enable - before, disable & before);
        for controller in (enable | disable).iter() {
            ENOENT.when(
                !self.offered(id).has(controller),
                "the parent has not enabled that controller",
            )?;
            let hands_on = |child: Id| self[child].subtree_control.has(controller);
            EBUSY.when(
                disable.has(controller) && self.live_children(id).any(hands_on),
                "a child still enables that controller",
            )?;
        }
        if enable.any() {
            self.may_enable(id, enable)?;
        } else if !disable.any() {
            return Ok(());
        }
        if std::mem::take(&mut self.withholds_implicit) {
            self.live_subtree(id)
                .into_iter()
                .skip(1)
                .for_each(|below| self.attach(below, Controllers::IMPLICIT));
        }
        self[id].subtree_control = (before | enable) - disable;
        self.refit(&Vec::from_iter(self.live_children(id)))
            .inspect_err(|_| self[id].subtree_control = before)
    }

    fn may_enable(&self, id: Id, enable: Controllers) -> Result<()> {
        let cgroup = &self[id];
        EOPNOTSUPP.when(!self.is_valid_domain(self.domain_of(id)), INVALID_DOMAIN)?;
        if cgroup.is_root() {
            Ok(())
        } else if (enable - Controllers::THREADED).any() {
            let threaded = cgroup.is_thread_root() || cgroup.is_threaded();
            EOPNOTSUPP.when(
                threaded,
                "a threaded subtree can enable only cpuset, cpu and pids",
            )?;
            EBUSY.when(
                cgroup.has_tasks(),
                "the cgroup has processes, so it cannot enable a domain controller for its children",
            )
        } else {
            let competes =
                cgroup.has_tasks() && !cgroup.could_be_thread_root() && !cgroup.is_threaded();
            EBUSY.when(
                competes,
                "the cgroup has processes, and so has a child that is not threaded",
            )
        }
    }

    pub(crate) fn make_threaded(&mut self, id: Id) -> Result<()> {
        let Some(parent) = self[id].parent.filter(|_| !self[id].is_threaded()) else {
            return Ok(());
        };
        let domain = self.domain_of(parent);
        EOPNOTSUPP.when(
            self[id].is_populated(),
            "a cgroup with processes cannot become threaded",
        )?;
        EOPNOTSUPP.when(
            self[id].enables_domain_controllers(),
            "a cgroup that enables a domain controller cannot become threaded",
        )?;
        EOPNOTSUPP.when(
            !self.is_valid_domain(domain),
            "the parent is an invalid domain",
        )?;
        EOPNOTSUPP.when(
            !self[domain].could_be_thread_root(),
            "the parent enables a domain controller, or has processes in a child that is not threaded",
        )?;
        for member in self.live_subtree(id) {
            if member == id || self[member].is_threaded() {
                self[member].domain = Some(domain);
            }
        }
        self[parent].threaded_children.insert(id);
        self.refit(&[id])
    }

    /// Gives siblings the controllers that they are now offered. If that is refused, nothing changes.
    fn refit(&mut self, siblings: &[Id]) -> Result<()> {
        for id in siblings.iter().copied() {
            let new = self.offered(id) - self[id].shown;
            let clashes = |name: &[u8]| {
                files::named(name).any(|file| {
                    self.could_have(id, file) && file.controller.is_some_and(|its| new.has(its))
                })
            };
            EEXIST.when(
                self[id].names.keys().any(|name| clashes(name)),
                "a grandchild has the name of one of the controller's files",
            )?;
        }
        let changes = |id: Id| self.controllers_to_attach(id) != self[id].attached;
        let populated = siblings
            .iter()
            .filter(|id| changes(**id))
            .flat_map(|id| self.subtree(*id, Cgroup::is_populated));
        let populated: Vec<Id> = populated.collect();
        let tasks = populated
            .iter()
            .flat_map(|id| self[*id].members.live_tasks());
        let tasks: Vec<_> = tasks
            .filter(|task| !self.tasks[task].is_exiting())
            .collect();
        let Some(first) = populated.first().or(siblings.first()).copied() else {
            return Ok(());
        };
        let flips =
            |controller| self.offered(first).has(controller) != self[first].shown.has(controller);
        let (flips_cpuset, flips_pids) = (flips(Controller::Cpuset), flips(Controller::Pids));
        let is_outdated = |controller| {
            siblings
                .iter()
                .any(|id| self.holds_outdated(controller, *id))
        };
        let recharges = flips_pids || (!tasks.is_empty() && is_outdated(Controller::Pids));
        if flips_cpuset && let Some(parent) = self[first].parent {
            self.cpuset_admits(parent, &tasks)?;
        } else if let Some(task) = tasks.first()
            && is_outdated(Controller::Cpuset)
        {
            let own = self.tasks[task].cgroups[usize::from(self[first].mount)];
            self.cpuset_admits(own, &tasks)?;
        }

        for id in siblings.iter().copied() {
            let (offered, shown) = (self.offered(id), self[id].shown);
            self.attach(id, self.controllers_to_attach(id) - self[id].attached);
            self[id].shown = offered;
            self.give_files_to_caller(id, |controller| {
                controller.is_some_and(|its| (offered - shown).has(its))
            });
            self.withdraw_files(id, shown - offered);
        }
        tasks
            .iter()
            .filter(|_| recharges)
            .for_each(|task| self.recharge(*task));
        populated.iter().for_each(|id| self.restart_lists(*id));
        for id in siblings.iter().copied() {
            self.detach(id, self[id].attached - self.controllers_to_attach(id));
        }
        Ok(())
    }

    fn withdraw_files(&mut self, id: Id, controllers: Controllers) {
        let goes = |file: files::FileId| file.controller.is_some_and(|its| controllers.has(its));
        self.revoke_handles(id, goes);
        self[id].file_attributes.retain(|file, _| !goes(*file));
        if controllers.has(Controller::Memory) {
            let profile = self.profile();
            self[id].settings.memory.lift_limits(profile);
        }
    }
}
