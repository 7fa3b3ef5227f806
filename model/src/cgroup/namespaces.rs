//! Cgroup namespaces. Each has a root in every hierarchy: the cgroups that its maker was in. See `kernel/cgroup/namespace.c`.

use std::path::{Path, PathBuf};

use super::capabilities::Capability;
use super::errno::{ENOENT, EPERM, Result};
use super::files::FileId;
use super::state::{Cgroupfs, Id};
use super::tasks::Pid;
use super::world::{Kernel, MOUNTS_MAX};

/// The files that have `CFTYPE_NS_DELEGATABLE`.
const DELEGATABLE: [&str; 5] = [
    "cgroup.procs",
    "cgroup.threads",
    "cgroup.subtree_control",
    "memory.oom.group",
    "memory.reclaim",
];

/// Any but the machine's first. It is also the id of the hidden task that holds its roots, far above every pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Namespace(Pid);

const FIRST_HOLDER: Pid = 1 << 31;

impl Cgroupfs {
    /// Gives a thread a new cgroup namespace, as `unshare(CLONE_NEWCGROUP)` does. Its roots are the thread's present cgroups.
    pub fn unshare_namespace(&mut self, thread: Pid) -> Result<()> {
        self.may_change_namespace(thread)?;
        self.create_namespace(thread, self.tasks[&thread].cgroups);
        Ok(())
    }

    /// Moves a thread to the cgroup namespace of another, as `setns` does.
    pub fn join_namespace(&mut self, thread: Pid, other: Pid) -> Result<()> {
        let member = self.tasks.get(&other).filter(|task| !task.is_exiting());
        let member = member.ok_or(ENOENT.because("only a live thread has a namespace"))?;
        let namespace = member.namespace;
        self.may_change_namespace(thread)?;
        self.set_namespace(thread, namespace);
        self.catch_up();
        Ok(())
    }

    /// Sets or clears v2's mount option `nsdelegate`, which makes each cgroup namespace a boundary of delegation.
    pub fn set_nsdelegate(&mut self, is_set: bool) {
        self.nsdelegate = is_set;
    }

    fn may_change_namespace(&self, thread: Pid) -> Result<()> {
        let capabilities = self.living(thread)?.credentials.capabilities;
        EPERM.when(
            !capabilities.has(Capability::SYS_ADMIN),
            "changing the namespace needs CAP_SYS_ADMIN",
        )
    }

    pub(crate) fn create_namespace(&mut self, thread: Pid, roots: [Id; MOUNTS_MAX]) {
        let last = self.namespaces.get_max();
        let namespace = Namespace(last.map_or(FIRST_HOLDER, |(last, _)| last.0 + 1));
        self.pin(namespace.0, roots);
        self.namespaces.insert(namespace, 0);
        self.set_namespace(thread, Some(namespace));
        self.catch_up();
    }

    pub(crate) fn set_namespace(&mut self, thread: Pid, namespace: Option<Namespace>) {
        self.hold_namespace(namespace);
        let old = std::mem::replace(&mut self.task_mut(thread).namespace, namespace);
        self.release_namespace(old);
    }

    /// Each thread in it holds it, and each file that one of them has opened.
    pub(crate) fn hold_namespace(&mut self, namespace: Option<Namespace>) {
        if let Some(namespace) = namespace {
            self.namespaces[&namespace] += 1;
        }
    }

    pub(crate) fn release_namespace(&mut self, namespace: Option<Namespace>) {
        let Some(namespace) = namespace else {
            return;
        };
        self.namespaces[&namespace] -= 1;
        if self.namespaces[&namespace] == 0 {
            self.namespaces.remove(&namespace);
            self.unpin(namespace.0);
        }
    }

    /// Its root in the hierarchy of a cgroup.
    pub(crate) fn namespace_root(&self, namespace: Option<Namespace>, beside: Id) -> Id {
        match namespace {
            Some(holder) => self.tasks[&holder.0].cgroups[usize::from(self[beside].mount)],
            None => self.root_of(beside),
        }
    }

    /// As `cgroup_path_ns`, for the caller.
    pub(crate) fn path_for_caller(&self, id: Id) -> Vec<u8> {
        let namespace = self.tasks[&self.caller].namespace;
        self.path_between(self.namespace_root(namespace, id), id)
    }

    /// The check of `cgroup_file_write`, for a file that was opened in a namespace.
    pub(crate) fn may_write_from(
        &self,
        namespace: Option<Namespace>,
        id: Id,
        file: FileId,
    ) -> Result<()> {
        let is_boundary = self.nsdelegate
            && namespace.is_some()
            && self.is_v2(id)
            && self.namespace_root(namespace, id) == id;
        EPERM.when(
            is_boundary && !DELEGATABLE.contains(&file.name),
            "under nsdelegate, the settings of a namespace's root belong to those outside it",
        )
    }

    /// The last check of `cgroup_procs_write_permission`.
    pub(crate) fn may_move_from(
        &self,
        namespace: Option<Namespace>,
        from: Id,
        to: Id,
    ) -> Result<()> {
        if !self.nsdelegate || namespace.is_none() {
            return Ok(());
        }
        let root = self.namespace_root(namespace, to);
        let is_inside = |id| self.lineage(id).any(|above| above == root);
        ENOENT.when(
            !is_inside(from) || !is_inside(to),
            "under nsdelegate, both cgroups must be inside the namespace of whoever opened the file",
        )
    }
}

#[doc(hidden)]
impl Cgroupfs {
    pub fn is_in_first_namespace(&self, thread: Pid) -> bool {
        self.tasks
            .get(&thread)
            .is_some_and(|task| task.namespace.is_none())
    }

    /// As [`Self::join_namespace`], for a thread that has been allowed to.
    pub fn follow_into_namespace(&mut self, thread: Pid, member: Pid) -> Result<()> {
        self.living(thread)?;
        self.set_namespace(thread, self.living(member)?.namespace);
        self.catch_up();
        Ok(())
    }

    /// The text of `/sys/kernel/cgroup/delegate`.
    pub fn delegatable_files(&self) -> String {
        let mut text = String::new();
        for name in DELEGATABLE {
            let came_later = name == "memory.reclaim" && self.world().kernel == Kernel::V5_10;
            if !came_later {
                text += &format!("{name}\n");
            }
        }
        text
    }

    /// The text of `/sys/kernel/cgroup/features`, with the mount options that are modelled.
    pub fn features(&self) -> &'static str {
        "nsdelegate\n"
    }

    /// Where a thread's namespace has its root in each hierarchy, from the mount point. A root that cannot be reached from
    /// there is left out.
    pub fn namespace_roots(&self, thread: Pid) -> Vec<Option<PathBuf>> {
        let namespace = self.tasks.get(&thread).and_then(|task| task.namespace);
        let mut roots = Vec::new();
        for top in self.tops() {
            // The first namespace of a container's world has no more to show than the container has.
            let root = match namespace {
                Some(_) => self.namespace_root(namespace, top),
                None => top,
            };
            roots.push(self.path_from_mount_point(root));
        }
        roots
    }

    /// Gives a thread a new namespace with roots as [`Self::namespace_roots`] has them.
    pub fn restore_namespace(&mut self, thread: Pid, roots: &[&Path]) -> Result<()> {
        let mut cgroups = self.task(thread)?.cgroups;
        for (cgroup, root) in cgroups.iter_mut().zip(roots) {
            *cgroup = self.cgroup_at(root).ok_or(super::paths::MISSING)?;
        }
        self.create_namespace(thread, cgroups);
        Ok(())
    }
}
