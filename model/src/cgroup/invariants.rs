//! What must hold in every state. Each count that the model keeps up to date is made again here
//! from the tasks and the tree alone.

use super::controller::{Controller, Controllers};
use super::state::{Cgroup, Cgroupfs, Id, Life};
use super::tasks::Phase;

impl Cgroupfs {
    /// The first invariant that does not hold. It takes time in the square of the number of cgroups.
    #[doc(hidden)]
    pub fn broken_invariant(&self) -> Option<&'static str> {
        let mut checks = self.cgroups.iter().flat_map(|(id, _)| self.checks_of(id));
        let handles_are_known = self.descriptions.iter().all(|(handle, open)| {
            open.file.is_none_or(|(id, _)| {
                self[id].life == Life::Live && self[id].handles.contains(handle)
            })
        });
        let general = [
            (
                handles_are_known,
                "a file that is open and not revoked is in a live cgroup",
            ),
            (
                self.lagging || self.pending.is_empty(),
                "nothing is pending unless steps lag",
            ),
        ];
        checks
            .find(|(holds, _)| !holds)
            .or(general.into_iter().find(|(holds, _)| !holds))
            .map(|(_, name)| name)
    }

    fn checks_of(&self, id: Id) -> Vec<(bool, &'static str)> {
        let cgroup = &self[id];
        let is_within = |other: Id| self.lineage(other).any(|above| above == id);
        let below = |wanted: &dyn Fn(&Cgroup) -> bool| {
            self.cgroups
                .iter()
                .filter(|(other, its)| *other != id && is_within(*other) && wanted(its))
                .count() as u32
        };
        let homes = || {
            self.tasks
                .values()
                .map(|task| (task.cgroups[usize::from(cgroup.mount)], task))
        };
        let living = || homes().filter(|(_, task)| task.phase != Phase::Zombie);
        let own = || {
            living()
                .filter(|(home, _)| *home == id)
                .map(|(_, task)| task)
        };
        let (is_live, is_inner_v2) = (
            cgroup.life == Life::Live,
            self.is_v2(id) && !cgroup.is_root(),
        );
        let counts_pids = is_live && !cgroup.is_root() && cgroup.shown.has(Controller::Pids);
        let (pids, charged) = (
            cgroup.settings.pids,
            homes()
                .filter(|(_, task)| task.charged.is_some_and(is_within))
                .count(),
        );
        let requests_above = self
            .lineage(id)
            .skip(1)
            .filter(|above| self[*above].freezer.requested)
            .count() as u32;
        let shares_domain = |(home, task): (Id, &std::sync::Arc<super::tasks::Task>)| {
            let running = |(_, other): &(Id, &std::sync::Arc<super::tasks::Task>)| {
                other.process == task.process && !other.is_exiting()
            };
            task.is_exiting()
                || homes()
                    .filter(running)
                    .all(|(other, _)| self.domain_of(other) == self.domain_of(home))
        };
        let has_domain_controllers = (cgroup.subtree_control - Controllers::THREADED).any();
        vec![
            (
                cgroup.members.live as usize == own().count(),
                "a cgroup's members are the tasks that name it",
            ),
            (
                cgroup.is_populated() == living().any(|(home, _)| is_within(home)),
                "populated means that a task is in the subtree",
            ),
            (
                is_live || !cgroup.is_populated(),
                "a removed cgroup has no live task",
            ),
            (
                cgroup.descendants == below(&|its| its.life == Life::Live),
                "nr_descendants counts the live subtree",
            ),
            (
                cgroup.dying_descendants == below(&|its| its.life != Life::Live),
                "nr_dying_descendants counts the rest",
            ),
            (
                Controller::ALL.iter().all(|one| {
                    cgroup.attached_below[*one as usize] == below(&|its| its.attached.has(*one))
                }),
                "nr_subsys counts where each controller is attached",
            ),
            (
                !is_live || cgroup.shown == self.offered(id),
                "a cgroup has the files of what its parent enables",
            ),
            (
                !is_live || !(cgroup.subtree_control - cgroup.shown).any(),
                "controllers are enabled from the top down",
            ),
            (
                !(is_inner_v2 && has_domain_controllers && cgroup.has_tasks()),
                "no process competes with child cgroups",
            ),
            (
                !(cgroup.is_threaded() && has_domain_controllers),
                "a threaded cgroup enables only threaded controllers",
            ),
            (
                !self.is_v2(id) || homes().filter(|(home, _)| *home == id).all(shares_domain),
                "the threads of a process share a domain",
            ),
            (
                !counts_pids || (pids.current as usize == charged && pids.peak >= pids.current),
                "pids.current counts the unreaped tasks",
            ),
            (
                !is_live || cgroup.freezer.requests_above == requests_above,
                "freezing is inherited",
            ),
            (
                !self.is_v2(id)
                    || cgroup.freezer.frozen_tasks as usize
                        == own().filter(|task| task.frozen_by_v2).count(),
                "a cgroup counts its frozen tasks",
            ),
            (
                cgroup.freezer.frozen_descendants
                    == below(&|its| its.life == Life::Live && its.freezer.frozen),
                "a cgroup counts its frozen descendants",
            ),
        ]
    }
}
