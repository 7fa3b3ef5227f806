//! The inode numbers of directories. A new cgroup with an old name has a new one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use crate::machine::fingerprint;

/// A directory gets its number when that is first asked for. Each path is canonical.
#[derive(Clone, Default)]
pub struct Folders {
    numbers: HashMap<PathBuf, u64>,
    paths: BTreeMap<u64, PathBuf>,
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

    /// For a directory that has come or gone.
    pub(super) fn touch_parent(&mut self, folder: &Path) {
        self.changed
            .extend(folder.parent().and_then(|parent| self.numbers.get(parent)));
    }

    pub(super) fn remove(&mut self, folder: &Path) {
        self.touch_parent(folder);
        if let Some(number) = self.numbers.remove(folder) {
            self.paths.remove(&number);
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
        fingerprint((&self.paths, self.last_number))
    }

    pub(super) fn take_changed(&mut self) -> BTreeSet<u64> {
        std::mem::take(&mut self.changed)
    }
}
