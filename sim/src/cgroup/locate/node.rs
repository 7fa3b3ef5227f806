//! A directory or a file of the host, as a task sees it.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, StatxFlags, openat, openat2};
use rustix::io::Errno;

use crate::cgroup::stand_ins::StandIn;
use crate::process::HostFile;

/// That of the root of `/proc`, and of `/sys`.
const ROOT_INODE: u64 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileSystem {
    Proc,
    Sysfs,
    RealCgroup,
    StandIn(StandIn),
    Other,
}

pub struct Node {
    fd: OwnedFd,
    pub file: HostFile,
    pub file_system: FileSystem,
}

fn file_system_of(fd: &OwnedFd) -> Option<FileSystem> {
    let found = rustix::fs::fstatfs(fd).ok()?;
    Some(match found.f_type {
        libc::PROC_SUPER_MAGIC => FileSystem::Proc,
        libc::SYSFS_MAGIC => FileSystem::Sysfs,
        libc::CGROUP_SUPER_MAGIC | libc::CGROUP2_SUPER_MAGIC => FileSystem::RealCgroup,
        _ => StandIn::described_by(&found).map_or(FileSystem::Other, FileSystem::StandIn),
    })
}

impl Node {
    pub fn new(fd: OwnedFd) -> Option<Self> {
        Some(Self {
            file: rustix::fs::fstat(&fd).ok()?.into(),
            file_system: file_system_of(&fd)?,
            fd,
        })
    }

    /// What has this name in it.
    pub fn child(&self, name: &OsStr, follows: bool) -> Option<Self> {
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        flags.set(OFlags::NOFOLLOW, !follows);
        let fd = openat(&self.fd, name, flags, Mode::empty()).ok()?;
        let file = HostFile::from(rustix::fs::fstat(&fd).ok()?);
        let file_system = if file.id.0 == self.file.id.0 {
            self.file_system
        } else {
            file_system_of(&fd)?
        };
        Some(Self {
            fd,
            file,
            file_system,
        })
    }

    /// What `stat` says about a path from here.
    pub fn find(&self, path: &Path) -> Option<rustix::fs::Stat> {
        rustix::fs::statat(&self.fd, path, AtFlags::empty()).ok()
    }

    /// Whether a path from here ends, or fails, within this mount. `is_root` says that absolute links lead back here.
    pub fn contains(&self, path: &Path, follows: bool, is_root: bool) -> bool {
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        flags.set(OFlags::NOFOLLOW, !follows);
        let scope = if is_root {
            ResolveFlags::IN_ROOT
        } else {
            ResolveFlags::BENEATH
        };
        let found = openat2(
            &self.fd,
            path,
            flags,
            Mode::empty(),
            scope | ResolveFlags::NO_XDEV,
        );
        matches!(found, Ok(_) | Err(Errno::NOENT | Errno::NOTDIR))
    }

    /// Whether it is the top of `/proc` or of `/sys`.
    pub fn is_top(&self) -> bool {
        matches!(self.file_system, FileSystem::Proc | FileSystem::Sysfs)
            && self.file.id.1 == ROOT_INODE
    }

    /// Where a link points.
    pub fn link(&self) -> Option<PathBuf> {
        let text = rustix::fs::readlinkat(&self.fd, "", Vec::new()).ok()?;
        Some(OsString::from_vec(text.into_bytes()).into())
    }

    /// From the root of its mount namespace.
    pub fn path(&self) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/self/fd/{}", self.fd.as_raw_fd())).ok()
    }

    pub fn mount_id(&self) -> u64 {
        let found = rustix::fs::statx(&self.fd, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID);
        found.map_or(0, |found| found.stx_mnt_id)
    }

    pub fn is_read_only(&self) -> bool {
        let found = rustix::fs::fstatfs(&self.fd);
        found.is_ok_and(|found| found.f_flags as u64 & libc::ST_RDONLY != 0)
    }
}
