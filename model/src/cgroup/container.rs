//! A world in which the top of each hierarchy is an ordinary cgroup, as in a privileged container.

use super::controller::Controller;
use super::state::{Cgroupfs, Id};
use super::tasks::INIT;
use super::world::Layout;

/// What the machine around it calls the container's cgroup.
const NAME: &str = "container";

impl Cgroupfs {
    /// Does to empty hierarchies what a container runtime would.
    pub(crate) fn enter_container(&mut self) {
        const IS_ALLOWED: &str = "root may do this to an empty hierarchy";
        for root in Vec::from_iter(self.tops()) {
            let folder = std::path::Path::new(self.mount_of(root).folder);
            let own = folder.join(NAME);
            if self.is_v2(root) {
                self.change_subtree_control(root, self.offered(root), Default::default())
                    .expect(IS_ALLOWED);
            }
            self.mkdir(&own).expect(IS_ALLOWED);
            if !self.is_v2(root) && self.mount_of(root).controllers.has(Controller::Cpuset) {
                for name in ["cpuset.cpus", "cpuset.mems"] {
                    let all = self.read(folder.join(name)).expect(IS_ALLOWED);
                    self.write(own.join(name), all).expect(IS_ALLOWED);
                }
            }
            self.write(own.join("cgroup.procs"), "1").expect(IS_ALLOWED);
        }
        if self.world().layout == Layout::V2 {
            self.create_namespace(INIT, self.tasks[&INIT].cgroups);
        }
        self.is_in_container = true;
    }

    /// The cgroup that is mounted for a hierarchy.
    pub(crate) fn top_of(&self, mount: usize) -> Id {
        if self.is_in_container {
            // The containers' cgroups were the first to be made after the roots.
            Id((self.machine.mounts.len() + mount) as u32)
        } else {
            Id(mount as u32)
        }
    }

    /// That of each hierarchy.
    pub(crate) fn tops(&self) -> impl Iterator<Item = Id> {
        (0..self.machine.mounts.len()).map(|mount| self.top_of(mount))
    }
}
