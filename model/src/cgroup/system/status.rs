//! What `stat` and `access` say.

use std::path::Path;

use super::credentials::Credentials;
use super::{Answer, System};
use crate::cgroup::errno::{EACCES, EROFS};
use crate::cgroup::permissions::{READ, WRITE};
use crate::cgroup::{Metadata, mounts};
use crate::machine::fingerprint;

/// The id and the minor device number of the first mount: above any that a host has.
pub const FIRST_MOUNT: u32 = 60_000;

const EXECUTE: u32 = 1;

/// What a file is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileSystem {
    /// The read-only folder that holds the hierarchies of v1.
    Tmpfs,
    /// A hierarchy of v1.
    CgroupV1,
    /// The hierarchy of v2.
    CgroupV2,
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
    /// That of a file has its directory's number in its upper half.
    pub fn inode_of(&mut self, path: &Path, is_dir: bool) -> u64 {
        if is_dir {
            return self.number_of(path);
        }
        self.number_of(path.parent().unwrap_or(path)) << 32 | fingerprint(path.file_name()) >> 32
    }

    /// For a path that has been found.
    pub fn describe(&mut self, path: &Path, metadata: Metadata) -> Status {
        let root = self.root_of(path);
        let all = mounts(self.fs.world());
        let has_top_folder = !all[0].folder.is_empty();
        let (mount, file_system) =
            match all.iter().position(|mount| root == Path::new(mount.folder)) {
                None => (0, FileSystem::Tmpfs),
                Some(position) => {
                    let file_system = if all[position].is_v2() {
                        FileSystem::CgroupV2
                    } else {
                        FileSystem::CgroupV1
                    };
                    (position as u32 + u32::from(has_top_folder), file_system)
                }
            };
        Status {
            metadata,
            is_link: false,
            inode: self.inode_of(path, metadata.is_dir),
            mount: FIRST_MOUNT + mount,
            file_system,
            is_mount_point: self.canonical(path) == root,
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
    pub fn check_access(
        &mut self,
        path: &Path,
        wanted: u32,
        credentials: Credentials,
    ) -> Answer<()> {
        let found = self.stat(path)?;
        let granted = if credentials.is_root() {
            let is_executable = found.is_dir || found.mode & 0o111 != 0;
            u32::from(READ | WRITE) | if is_executable { EXECUTE } else { 0 }
        } else if credentials.user.effective == found.uid {
            found.mode >> 6
        } else if credentials.group.effective == found.gid {
            found.mode >> 3
        } else {
            found.mode
        };
        if wanted & u32::from(WRITE) != 0
            && self.describe(path, found).file_system == FileSystem::Tmpfs
        {
            return Err(EROFS.code());
        }
        if wanted & !granted & 0o7 != 0 {
            return Err(EACCES.code());
        }
        Ok(())
    }
}
