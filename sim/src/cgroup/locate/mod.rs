//! Where a path leads: into the simulated hierarchy, to a file that is made up, or on the host.

mod node;
mod procfs;
mod walk;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use understudy_model::cgroup::MOUNT_POINT;
use understudy_model::cgroup::system::System;
use understudy_model::cgroup::system::inodes::Inode;
use understudy_model::cgroup::system::open_files::{Entrance, FileNumber};

use self::walk::Walk;
use super::server::Server;
use super::texts::TextFile;
use crate::process::syscall::{FileName, PathName};
use crate::process::{Call, Halt, Handled, HostFile};

/// Writing to it changes counters; see `control.rs`.
pub const CONTROL_FILE: &str = "/dev/understudy";

pub enum Target {
    Host,
    /// On the host, by way of a directory that the kernel does not know.
    Detour(PathBuf),
    Inside(Inside),
    Removed(Removed),
    /// What a descriptor is open on.
    Open(FileNumber),
    /// A link in `/proc` that is not followed, with where it points.
    Link(PathBuf),
    Text(TextFile),
    Control,
    /// A hierarchy of the host's.
    Forbidden,
}

impl Target {
    /// The path that the kernel must be given, if it would lose its way on the program's own.
    pub fn detour(&self) -> Option<&Path> {
        match self {
            Self::Detour(path) => Some(path),
            Self::Text(file) => file.detour.as_deref(),
            _ => None,
        }
    }
}

/// A place in the simulated hierarchies.
pub struct Inside {
    /// From the model's mount point. Below the root of the mount it is as the program has spelt it.
    pub path: PathBuf,
    pub entrance: Entrance,
    /// Whether the path ends where the mount begins.
    pub is_mount_root: bool,
    /// Whether the kernel would lose its way, since the path starts at something simulated.
    pub is_detour: bool,
    /// The canonical path at which the lookup starts, if a descriptor or a working directory has taken it there.
    pub start: Option<PathBuf>,
}

/// A file or a cgroup that has been removed, and that a descriptor or a working directory still leads to.
pub struct Removed {
    pub inode: Inode,
    pub entrance: Entrance,
    /// The first name of the path that goes on from there, if any does. It is a dot if all are.
    pub name: Option<OsString>,
    /// Whether only a slash follows that name.
    pub ends_in_slash: bool,
}

impl Removed {
    pub fn is_mount_root(&self) -> bool {
        self.entrance.root == Some(self.inode.status.inode)
            && self.name.as_ref().is_none_or(|name| name == ".")
    }
}

impl Inside {
    /// For the canonical path of what a descriptor is open on.
    pub fn at(system: &System, path: PathBuf, entrance: Entrance) -> Self {
        Self {
            is_mount_root: system.root_behind(&entrance) == Some(&path),
            is_detour: true,
            start: Some(path.clone()),
            path,
            entrance,
        }
    }
}

#[derive(Clone)]
pub struct Resolver {
    real_mounts: Vec<PathBuf>,
    /// The host's own mount point, where nothing could be mounted over it.
    uncovered: Option<(u64, u64)>,
    /// Whether some task may have another root or other mounts than programs start with.
    pub views_differ: bool,
}

impl Resolver {
    pub fn new(real_mounts: Vec<PathBuf>, is_covered: bool) -> Self {
        let mut uncovered = None;
        if !is_covered && let Ok(found) = rustix::fs::stat(MOUNT_POINT) {
            uncovered = Some(HostFile::from(found).id);
        }
        Self {
            real_mounts,
            uncovered,
            views_differ: false,
        }
    }

    /// Most paths are absolute, have no link, and lead nowhere special. That takes one call to tell.
    fn is_plainly_on_host(&self, path: &Path, name: &PathName) -> bool {
        let special = ["/sys", "/proc", "/dev", "/run"].map(Path::new).into_iter();
        let mut special = special.chain(self.real_mounts.iter().map(PathBuf::as_path));
        if name.resolve != 0
            || self.views_differ
            || !path.is_absolute()
            || path.components().any(|part| part == Component::ParentDir)
            || special.any(|top| path.starts_with(top))
        {
            return false;
        }
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        flags.set(OFlags::NOFOLLOW, !name.follows);
        let found = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        matches!(found, Ok(_) | Err(rustix::io::Errno::NOENT))
    }
}

pub fn target(server: &mut Server, call: &Call, name: FileName) -> Handled<Target> {
    let name = match name {
        FileName::Descriptor(fd) => return by_descriptor(server, call, fd),
        FileName::Path(name) => name,
    };
    let mut path = name.read(call)?;
    if path.is_empty() {
        match name.folder {
            _ if !name.may_be_empty => return Ok(Target::Host),
            Some(fd) => return by_descriptor(server, call, fd),
            None => path.push(b'.'),
        }
    }
    let as_path = Path::new(OsStr::from_bytes(&path));
    if server.resolver.is_plainly_on_host(as_path, &name) {
        return Ok(Target::Host);
    }
    match Walk::new(server, call, &path, &name).finish()? {
        Target::Forbidden => {
            Err(server.refuse("a path to the real cgroup hierarchy", libc::EACCES))
        }
        target => Ok(target),
    }
}

fn by_descriptor(server: &Server, call: &Call, fd: i32) -> Handled<Target> {
    if let Some(file) = server.placeholders.file_at(call, fd) {
        return Ok(Target::Open(file));
    }
    // Only a program's own mounts are ever opened by the kernel.
    let is_folder = || call.descriptor(fd).is_some_and(|file| file.kind.is_dir());
    if !server.resolver.views_differ || !is_folder() {
        return Ok(Target::Host);
    }
    let name = PathName {
        folder: Some(fd),
        address: 0,
        argument: 0,
        follows: true,
        may_be_empty: true,
        resolve: 0,
    };
    match Walk::new(server, call, b"", &name).finish()? {
        inside @ Target::Inside(_) => Ok(inside),
        _ => Ok(Target::Host),
    }
}

/// The cgroup that a descriptor is open on. `None` if that has been removed.
pub fn cgroup_of(server: &Server, call: &Call, fd: i32) -> Handled<Option<PathBuf>> {
    match by_descriptor(server, call, fd)? {
        Target::Open(file) => Ok(server.system.current_path(file)),
        Target::Inside(inside) => Ok(Some(inside.path)),
        _ => Err(Halt::Errno(libc::EBADF)),
    }
}
