//! What `stat` and `access` say.

use std::path::Path;

use super::{Answer, Operation, System};
use crate::cgroup::{Metadata, mounts};

/// The id and the minor device number of the first mount: above any that a host has.
pub const FIRST_MOUNT: u32 = 60_000;

/// What a file is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileSystem {
    /// The read-only folder that holds the hierarchies of v1.
    Tmpfs,
    /// A hierarchy of v1.
    CgroupV1,
    /// The hierarchy of v2.
    CgroupV2,
    /// `/proc`, some of whose files are made up.
    Proc,
}

/// A file, a directory or a link.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Status {
    pub metadata: Metadata,
    pub is_link: bool,
    pub inode: u64,
    pub mount: u32,
    pub file_system: FileSystem,
    pub is_mount_point: bool,
}

impl System {
    /// For a path that exists.
    pub fn inode_of(&mut self, path: &Path, is_dir: bool) -> u64 {
        if is_dir {
            return self.number_of(path);
        }
        let folder = self.number_of(path.parent().unwrap_or(path));
        self.folders
            .inode_in(folder, path.file_name().unwrap_or_default())
    }

    /// The number of the mount that a path is on, and its file system.
    pub fn mount_of(&self, path: &Path) -> (u32, FileSystem) {
        let root = self.root_of(path);
        let all = mounts(self.fs.world());
        let Some(position) = all.iter().position(|mount| root == Path::new(mount.folder)) else {
            return (FIRST_MOUNT, FileSystem::Tmpfs);
        };
        let has_top_folder = !all[0].folder.is_empty();
        let number = FIRST_MOUNT + position as u32 + u32::from(has_top_folder);
        if all[position].is_v2() {
            (number, FileSystem::CgroupV2)
        } else {
            (number, FileSystem::CgroupV1)
        }
    }

    /// Whether two paths are on the same file system.
    pub fn are_in_one_hierarchy(&self, first: &Path, second: &Path) -> bool {
        self.root_of(first) == self.root_of(second)
    }

    /// For a path that has been found.
    pub fn describe(&mut self, path: &Path, metadata: Metadata) -> Status {
        let (mount, file_system) = self.mount_of(path);
        Status {
            metadata,
            is_link: false,
            inode: self.inode_of(path, metadata.is_dir),
            mount,
            file_system,
            is_mount_point: self.canonical(path) == self.root_of(path),
        }
    }

    /// As `stat`, or as `lstat` of a link in the top folder.
    pub fn status(&mut self, path: &Path, is_link: bool) -> Answer<Status> {
        let mut metadata = self.stat(path)?;
        if !is_link {
            return Ok(self.describe(path, metadata));
        }
        let top = self.describe(Path::new(""), metadata);
        metadata.is_dir = false;
        metadata.mode = 0o777;
        metadata.links = 1;
        Ok(Status {
            metadata,
            is_link,
            inode: self.inode_of(path, false),
            is_mount_point: false,
            ..top
        })
    }

    /// As `access`, with its bits for reading, writing and executing.
    pub fn check_access(&mut self, path: &Path, wanted: u16, as_real_user: bool) -> Answer<()> {
        self.plain(Operation::Stat, path, "", |fs| {
            let mut fs = fs.clone();
            if as_real_user {
                fs.assume_real_ids()?;
            }
            fs.check_access(path, wanted)
        })
    }

    /// As `utimensat`, which changes no time here. Anybody who may write to a file may set its times to the present.
    pub fn touch_file(&mut self, path: &Path, is_to_now: bool) -> Answer<()> {
        self.plain(Operation::Other("touch"), path, "", |fs| {
            fs.touch(path, is_to_now)
        })
    }
}
