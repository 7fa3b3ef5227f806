//! What a simulator needs to know and to do, beyond the calls that a program has.

use std::collections::BTreeSet;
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
    pub(crate) fn cgroup_at(&self, path: &Path) -> Option<Id> {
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
        let mut seen = BTreeSet::new();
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
        self.path_from_mount_point(home)
    }

    /// The processes with a thread at or below the cgroup of a path.
    pub fn processes_under(&self, path: &Path) -> BTreeSet<Pid> {
        let members = self.cgroup_at(path).map(|top| self.processes_below(top));
        members
            .into_iter()
            .flatten()
            .map(|(_, process)| process)
            .collect()
    }

    /// The threads of a process that have not begun to exit.
    pub fn live_threads(&self, process: Pid) -> impl Iterator<Item = Pid> {
        let all = self.tasks.get(&process).map(|_| self.threads_of(process));
        all.into_iter()
            .flatten()
            .filter(|thread| !self.tasks[thread].is_exiting())
    }

    /// Whether the threads of a process are in different cgroups.
    pub fn is_spread(&self, process: Pid) -> bool {
        let mut homes = self
            .live_threads(process)
            .map(|thread| self.tasks[&thread].cgroups);
        let first = homes.next();
        homes.any(|home| Some(home) != first)
    }

    /// The name of every file that a cgroup could have.
    pub fn file_names() -> impl Iterator<Item = &'static str> {
        super::files::all().map(|file| file.row().name)
    }

    /// Has [`Self::take_notices`] give something from now on, or no longer.
    pub fn collect_notices(&mut self, collects: bool) {
        if collects != self.notices.is_some() {
            self.notices = collects.then(Default::default);
        }
    }

    /// The paths of the files that `kernfs_notify` has been called for since this was last asked.
    /// Its list is a stack, so the last comes first.
    pub(crate) fn take_notices(&mut self) -> Vec<PathBuf> {
        let notices = self.notices.as_mut().map(std::mem::take);
        let mut notices = Vec::from_iter(notices.into_iter().flatten());
        notices.sort_by_key(|(_, position)| std::cmp::Reverse(*position));
        let mut paths = Vec::new();
        for ((id, name), _) in notices {
            let folder = self
                .cgroups
                .get(id)
                .and_then(|_| self.path_from_mount_point(id));
            paths.extend(folder.map(|folder| folder.join(name)));
        }
        paths
    }

    /// Makes lists show one thread under the id of another.
    pub fn disguise(&mut self, thread: Pid, shown_as: Pid) {
        self.task_mut(thread).shown_as = Some(shown_as);
    }

    /// v2 shows a thread that the caller's pid namespace lacks as 0, and v1 leaves it out.
    pub(crate) fn list_line(&self, id: Id, pid: Pid) -> String {
        let shown_as = self.tasks.get(&pid).and_then(|task| task.shown_as);
        match self.pid_for_caller(shown_as.unwrap_or(pid)) {
            None if !self.is_v2(id) => String::new(),
            seen => super::text::line(seen.unwrap_or(0)),
        }
    }
}
