//! What each call touches, so that a search can tell which calls commute.
//!
//! A call depends on each cgroup on its path. A change to a cgroup conflicts with every call at or below it, and with those
//! above it that look at what lies below. Calls in two cgroups side by side commute.

use std::path::Path;

use super::journal::is_list;
use super::open_files::FileNumber;
use super::{Operation, System};
use crate::cgroup::{Cgroupfs, Pid, mounts};
use crate::machine::races::{Mode, Object};

/// A cgroup's existence, its files and its settings.
fn own(cgroup: &Path) -> Object {
    Object::new("cgroup", cgroup)
}

/// The tasks and the cgroups at and below it.
fn below(cgroup: &Path) -> Object {
    Object::new("below", cgroup)
}

fn children(cgroup: &Path) -> Object {
    Object::new("child cgroups", cgroup)
}

/// The order of its list of tasks.
fn list(cgroup: &Path) -> Object {
    Object::new("list", cgroup)
}

/// Whoever comes first gets the last place under a limit.
fn room() -> Object {
    Object::new("room", ())
}

fn file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

impl System {
    fn touch(&mut self, task: Pid, object: Object, mode: Mode) {
        if let Some(races) = self.chooser.races() {
            races.access(task, object, mode);
        }
    }

    fn depend_on_path(&mut self, task: Pid, path: &Path) {
        for above in path.ancestors() {
            self.touch(task, own(above), Mode::Read);
        }
    }

    fn change_below(&mut self, task: Pid, cgroup: &Path) {
        self.depend_on_path(task, cgroup);
        for above in cgroup.ancestors() {
            self.touch(task, below(above), Mode::Update);
        }
    }

    fn change_cgroup(&mut self, cgroup: &Path) {
        self.touch(self.caller, own(cgroup), Mode::Write);
        self.change_below(self.caller, cgroup);
    }

    fn take_room(&mut self, task: Pid) {
        if self.has_shared_limit {
            self.touch(task, room(), Mode::Write);
        }
    }

    /// For a call that has succeeded, in the set-up too.
    pub(super) fn note_limit(&mut self, operation: Operation, path: &Path) {
        let is_limit = matches!(file_name(path), "pids.max" | "cgroup.max.descendants");
        self.has_shared_limit |= is_limit && matches!(operation, Operation::Write(_));
    }

    /// For a thread that `task` makes come or go.
    pub(super) fn record_presence(&mut self, task: Pid, thread: Pid) {
        if self.chooser.races().is_none() {
            return;
        }
        self.take_room(task);
        for mount in mounts(self.fs.world()) {
            if let Some(home) = self.fs.home_of(thread, Path::new(mount.folder)) {
                self.change_below(task, &home);
            }
        }
    }

    /// For a call that looks at where a thread is.
    pub fn record_look_at(&mut self, thread: Pid) {
        self.touch(self.caller, Object::task(thread), Mode::Read);
    }

    /// For a call that waits for a file's news.
    pub fn record_wait_for(&mut self, task: Pid, file: FileNumber) {
        let path = self.files[file].path.clone();
        self.depend_on_path(task, &path);
        self.touch(task, below(path.parent().unwrap_or(&path)), Mode::Read);
    }

    /// For a call on a file's extended attributes.
    pub fn record_attributes(&mut self, path: &Path, changes: bool) {
        let mode = if changes { Mode::Write } else { Mode::Read };
        self.touch(
            self.caller,
            Object::new("attributes", self.canonical(path)),
            mode,
        );
    }

    /// For an instruction of a test.
    pub fn record_change_to_everything(&mut self) {
        self.change_cgroup(Path::new(""));
    }

    pub(super) fn record_footprint(
        &mut self,
        operation: Operation,
        path: &Path,
        before: &Cgroupfs,
        has_succeeded: bool,
        was_struck: bool,
    ) {
        let caller = self.caller;
        let path = self.canonical(path);
        let parent = path.parent().unwrap_or(&path);
        self.depend_on_path(caller, &path);
        if was_struck {
            // It may have removed the cgroup or a child of it, or put somebody there.
            self.change_cgroup(parent);
        }
        match operation {
            Operation::Stat | Operation::Open | Operation::Other("chdir" | "execute" | "touch") => {
            }
            Operation::List => self.touch(caller, children(&path), Mode::Read),
            Operation::Read
                if matches!(
                    file_name(&path),
                    "cgroup.controllers" | "cgroup.subtree_control"
                ) => {}
            Operation::Read => self.touch(caller, below(parent), Mode::Read),
            Operation::Lock | Operation::Other("unlock") => {
                self.touch(caller, Object::new("lock", &path), Mode::Write)
            }
            Operation::Other("watch") => self.touch(caller, below(parent), Mode::Read),
            Operation::Write(Some(mover)) => {
                self.touch(caller, Object::task(mover), Mode::Read);
                self.touch(caller, list(parent), Mode::Write);
                self.change_below(caller, parent);
            }
            // Exclusive CPUs are taken from the cgroups beside it.
            Operation::Write(None) if file_name(&path).starts_with("cpuset.") => {
                self.change_cgroup(&self.root_of(&path))
            }
            Operation::Write(None) if is_list(&path) => {}
            Operation::Write(None) => self.change_cgroup(parent),
            Operation::Mkdir | Operation::Rmdir => {
                self.take_room(caller);
                if has_succeeded {
                    self.change_cgroup(&path);
                    self.touch(caller, children(parent), Mode::Update);
                } else {
                    self.touch(caller, below(&path), Mode::Read);
                }
            }
            Operation::Other("rename") => self.change_cgroup(parent),
            Operation::Other(_) => self.touch(caller, own(&path), Mode::Write),
        }
        self.settle();
        self.record_threads_changed_since(before, &path);
    }

    /// For the threads that a call has moved, frozen or killed.
    pub(super) fn record_threads_changed_since(&mut self, before: &Cgroupfs, path: &Path) {
        let caller = self.caller;
        let root = self.root_of(path);
        for thread in self.fs.threads_changed_since(before) {
            self.touch(caller, Object::task(thread), Mode::Write);
            // Its next step races with this one, even if it never comes.
            self.touch(thread, Object::task(thread), Mode::Read);
            if let Some(home) = before.home_of(thread, &root) {
                self.change_below(caller, &home);
            }
        }
    }
}
