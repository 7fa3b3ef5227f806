//! The files and directories that a descriptor or a working directory holds. They can still be used once they have been removed.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use imbl::OrdMap;

use super::{Answer, Status, System};
use crate::cgroup::permissions::Attributes;
use crate::cgroup::{Cgroupfs, Metadata, Refusal};

/// One, as it was last seen.
#[derive(Clone)]
pub struct Inode {
    /// What `stat` has said.
    pub status: Status,
    /// It is canonical.
    pub path: PathBuf,
    /// The number of the directory that it is in.
    pub parent: u64,
    holders: u32,
}

/// By number.
#[derive(Clone, Default)]
pub struct Inodes(OrdMap<u64, Inode>);

impl Inodes {
    /// `None` unless something holds it.
    pub fn get(&self, number: u64) -> Option<&Inode> {
        self.0.get(&number)
    }

    /// For one more holder.
    pub fn hold_again(&mut self, number: u64) {
        if let Some(inode) = self.0.get_mut(&number) {
            inode.holders += 1;
        }
    }

    pub(super) fn release(&mut self, number: u64) {
        match self.0.get_mut(&number) {
            Some(inode) if inode.holders > 1 => inode.holders -= 1,
            _ => {
                self.0.remove(&number);
            }
        }
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) {
        for (number, inode) in self.0.clone() {
            if let Ok(rest) = inode.path.strip_prefix(from) {
                self.0[&number].path = to.join(rest).components().collect();
            }
        }
    }
}

impl System {
    /// Whether what has been removed has no links left. inotify then ends its watches.
    pub fn removal_clears_links(&self) -> bool {
        self.fs.profile().removal_clears_links
    }

    /// The names of the cgroups that have been removed from a directory, and that something still holds.
    pub fn removed_from(&self, parent: u64) -> BTreeSet<OsString> {
        let removed = self.inodes.0.iter().filter(|(number, inode)| {
            inode.parent == parent
                && inode.status.metadata.is_dir
                && self.folders.path(**number).is_none()
        });
        removed
            .filter_map(|(_, inode)| Some(inode.path.file_name()?.into()))
            .collect()
    }

    /// Keeps what a path leads to, whatever becomes of it.
    pub fn hold(&mut self, path: &Path) -> Answer<Status> {
        let path = self.canonical(path);
        let metadata = self
            .fs
            .for_root()
            .metadata(&path)
            .map_err(|refusal| refusal.errno.code())?;
        let status = self.describe(&path, metadata);
        let holders = self
            .inodes
            .get(status.inode)
            .map_or(0, |known| known.holders);
        let mut inode = Inode {
            parent: self.number_of(path.parent().unwrap_or(&path)),
            status,
            path,
            holders: holders + 1,
        };
        // It will be looked at only once it has been removed, and so has no children.
        inode.status.metadata.links = if self.removal_clears_links() {
            0
        } else {
            metadata.links.min(2)
        };
        self.inodes.0.insert(status.inode, inode);
        Ok(status)
    }

    /// After a change of a file's mode or owner.
    pub fn note_attributes(&mut self, path: &Path) {
        if let Ok(status) = self.hold(path) {
            self.inodes.release(status.inode);
        }
    }

    fn change_removed(
        &mut self,
        number: u64,
        change: impl FnOnce(&Cgroupfs, &Metadata) -> Result<Attributes, Refusal>,
    ) -> Answer<()> {
        let metadata = &mut self.inodes.0[&number].status.metadata;
        let Attributes { mode, owner } =
            change(&self.fs, metadata).map_err(|refusal| refusal.errno.code())?;
        metadata.mode = mode.into();
        metadata.uid = owner.uid;
        metadata.gid = owner.gid;
        Ok(())
    }

    /// As `chmod`, for one that is held and has been removed.
    pub fn chmod_removed(&mut self, number: u64, mode: u32) -> Answer<()> {
        self.change_removed(number, |fs, old| fs.with_mode(old.attributes().owner, mode))
    }

    /// As `chown`, for the same.
    pub fn chown_removed(
        &mut self,
        number: u64,
        user: Option<u32>,
        group: Option<u32>,
    ) -> Answer<()> {
        self.change_removed(number, |fs, old| {
            fs.with_owner(old.attributes(), old.is_dir, user, group)
        })
    }
}
