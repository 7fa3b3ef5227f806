//! What a simulator needs to know and to do, beyond the calls that a program has.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use imbl::OrdMap;
use imbl::ordmap::DiffItem;

use super::descriptions::Handle;
use super::paths::Node;
use super::state::{Cgroupfs, Id};
use super::tasks::Pid;

fn changed_keys<Key: Ord + Copy, Value: PartialEq>(
    old: &OrdMap<Key, Value>,
    new: &OrdMap<Key, Value>,
) -> Vec<Key> {
    let key_of = |difference| match difference {
        DiffItem::Add(key, _)
        | DiffItem::Remove(key, _)
        | DiffItem::Update { new: (key, _), .. } => key,
    };
    old.diff(new).map(key_of).copied().collect()
}

#[doc(hidden)]
impl Cgroupfs {
    fn cgroup_at(&self, path: &Path) -> Option<Id> {
        match self.resolve(path) {
            Ok(Node::Cgroup(id) | Node::File(id, _)) => Some(id),
            _ => None,
        }
    }

    /// The processes with a thread in a cgroup, by the kernel's own records.
    pub fn members(&self, cgroup: &Path) -> Vec<Pid> {
        self.each_member(cgroup).collect()
    }

    pub(crate) fn each_member(&self, cgroup: &Path) -> impl Iterator<Item = Pid> {
        let threads = self
            .cgroup_at(cgroup)
            .into_iter()
            .flat_map(|id| self[id].members.live_tasks());
        let mut seen = std::collections::BTreeSet::new();
        threads
            .map(|thread| self.tasks[&thread].process)
            .filter(move |process| seen.insert(*process))
    }

    /// It takes time only for what an earlier clone no longer shares with this one.
    pub(crate) fn threads_changed_since(&self, earlier: &Self) -> Vec<Pid> {
        changed_keys(&earlier.tasks, &self.tasks)
    }

    /// As [`Self::threads_changed_since`], for open files.
    pub(crate) fn handles_changed_since(&self, earlier: &Self) -> Vec<Handle> {
        changed_keys(&earlier.descriptions, &self.descriptions)
    }

    /// A thread's cgroup in the hierarchy of a path, from the mount point.
    pub fn home_of(&self, thread: Pid, beside: &Path) -> Option<PathBuf> {
        let home =
            self.tasks.get(&thread)?.cgroups[usize::from(self[self.cgroup_at(beside)?].mount)];
        Some(
            Path::new(self.mount_of(home).folder)
                .join(OsStr::from_bytes(&self.path_of(home)[1..]))
                .components()
                .collect(),
        )
    }

    /// Makes lists show one thread under the id of another.
    pub fn disguise(&mut self, thread: Pid, shown_as: Pid) {
        self.task_mut(thread).shown_as = Some(shown_as);
    }

    pub(crate) fn list_line(&self, pid: Pid) -> String {
        super::text::line(
            self.tasks
                .get(&pid)
                .and_then(|task| task.shown_as)
                .unwrap_or(pid),
        )
    }
}
