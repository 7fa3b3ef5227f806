//! The inode numbers of directories and their files. A new one with an old name has a new number.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::System;
use crate::cgroup::Cgroupfs;
use crate::machine::fingerprint;

/// What has happened to a name in a directory.
#[derive(Clone, Copy, Default, Hash)]
struct FileHistory {
    /// How often its controller has been taken away.
    removals: u32,
    is_cached: bool,
}

/// A directory gets its number when that is first asked for. Each path is canonical.
#[derive(Clone, Default)]
pub struct Folders {
    numbers: HashMap<PathBuf, u64>,
    paths: BTreeMap<u64, PathBuf>,
    files: BTreeMap<u64, BTreeMap<OsString, FileHistory>>,
    last_number: u64,
    changed: BTreeSet<u64>,
}

impl Folders {
    pub(super) fn number_of(&mut self, folder: PathBuf) -> u64 {
        *self.numbers.entry(folder).or_insert_with_key(|folder| {
            self.last_number += 1;
            self.paths.insert(self.last_number, folder.clone());
            self.last_number
        })
    }

    /// `None` once it has been removed.
    pub fn path(&self, number: u64) -> Option<&Path> {
        self.paths.get(&number).map(PathBuf::as_path)
    }

    fn history(&self, folder: u64, name: &OsStr) -> FileHistory {
        let known = self.files.get(&folder).and_then(|files| files.get(name));
        known.copied().unwrap_or_default()
    }

    fn history_mut(&mut self, folder: u64, name: &OsStr) -> &mut FileHistory {
        self.files
            .entry(folder)
            .or_default()
            .entry(name.into())
            .or_default()
    }

    /// That of a file has its directory's number in its upper half.
    pub(super) fn inode_in(&self, folder: u64, name: &OsStr) -> u64 {
        folder << 32 | fingerprint((name, self.history(folder, name).removals)) >> 32
    }

    /// For a directory that has come or gone.
    pub(super) fn touch_parent(&mut self, folder: &Path) {
        self.changed
            .extend(folder.parent().and_then(|parent| self.numbers.get(parent)));
    }

    pub(super) fn remove(&mut self, folder: &Path) {
        self.touch_parent(folder);
        if let Some(number) = self.numbers.remove(folder) {
            self.paths.remove(&number);
            self.files.remove(&number);
            self.changed.insert(number);
        }
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) {
        self.touch_parent(from);
        for folder in self.paths.values_mut() {
            if let Ok(rest) = folder.strip_prefix(from) {
                *folder = to.join(rest).components().collect();
            }
        }
        self.numbers = self
            .paths
            .iter()
            .map(|(number, folder)| (folder.clone(), *number))
            .collect();
    }

    pub(super) fn digest(&self) -> u64 {
        fingerprint((&self.paths, &self.files, self.last_number))
    }

    pub(super) fn take_changed(&mut self) -> BTreeSet<u64> {
        std::mem::take(&mut self.changed)
    }
}

/// Any other file is announced only when it has just been used.
fn has_events(name: &OsStr) -> bool {
    name.to_string_lossy().contains(".events")
}

impl System {
    /// For a change of the controllers that a cgroup gives its children.
    pub(super) fn note_lost_files(&mut self, before: &Cgroupfs, parent: &Path) {
        let parent = self.canonical(parent);
        let (before, after) = (before.for_root(), self.fs.for_root());
        for child in after.read_dir(&parent).unwrap_or_default() {
            let path = parent.join(child.name);
            let Some(folder) = self.folders.numbers.get(&path).copied() else {
                continue;
            };
            let left = after.read_dir(&path).unwrap_or_default();
            for file in before.read_dir(&path).unwrap_or_default() {
                if !file.is_dir && !left.contains(&file) {
                    let history = self.folders.history_mut(folder, &file.name);
                    history.removals += 1;
                    history.is_cached = false;
                }
            }
        }
    }

    /// For any call that looks a path up, also if a file turns out to be in the midst of it.
    pub fn note_lookup(&mut self, path: &Path) {
        let path: PathBuf = path.components().collect();
        for path in path.ancestors() {
            if let (Some(parent), Some(name)) = (path.parent(), path.file_name())
                && has_events(name)
                && self.fs.metadata(path).is_ok()
            {
                let folder = self.number_of(parent);
                self.folders.history_mut(folder, name).is_cached = true;
            }
        }
    }

    /// Whether inotify hears what the kernel announces of a file. `kernfs_notify_workfn` passes over one that nobody has looked up.
    pub fn is_heard(&mut self, path: &Path) -> bool {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return false;
        };
        let folder = self.number_of(parent);
        !has_events(name) || self.folders.history(folder, name).is_cached
    }
}
