//! The namespaces, the mounts and the Landlock rules that a launcher takes on before it starts any program.
//!
//! This runs in a fork of a program that may have threads, so it only makes system calls, on data that was prepared beforehand.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_bind_recursive, mount_change,
    unmount,
};

/// What the tables of mounts give as the source of each cover.
pub const COVER_SOURCE: &CStr = c"understudy";

/// A way in which the kernel keeps programs from some of the file system.
pub enum Confinement {
    /// There is nothing to keep them from.
    None,
    /// A mount namespace.
    Mounts(Mounts),
    /// A Landlock ruleset.
    Ruleset(OwnedFd),
}

/// How a mount namespace differs from the caller's.
pub struct Mounts {
    /// Whether to make a user namespace too, with the caller as its root.
    pub as_user: bool,
    /// Whether programs in that namespace have the caller's ids after all, and so no privilege.
    pub keeps_ids: bool,
    /// Descriptors that programs do not inherit, since they lead past the covers.
    pub closed: Vec<RawFd>,
    /// No program can get at what was mounted at each of these. An empty tmpfs is there, which has the given options.
    pub covers: Vec<(CString, CString)>,
    /// One more, on top of the covers. A program may unmount it.
    pub stand_in: Option<(CString, CString)>,
    /// A folder that programs find nearly empty, and have to themselves.
    pub private: Option<PrivateFolder>,
}

/// A tmpfs in place of one of the host's folders.
pub struct PrivateFolder {
    /// Where it is.
    pub path: CString,
    /// The folders to make in it, parents first, each with its mode.
    pub folders: Vec<(CString, u32)>,
    /// What stays as on the host, each from the folder and from the root.
    pub kept: Vec<(CString, CString)>,
}

pub fn write_file(path: &CStr, text: &[u8]) -> io::Result<()> {
    let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::io::write(file, text)?;
    Ok(())
}

/// For a process that has just entered a new user namespace.
pub fn map_ids(users: &str, groups: &str) -> io::Result<()> {
    write_file(c"/proc/self/setgroups", b"deny")?;
    write_file(c"/proc/self/uid_map", users.as_bytes())?;
    write_file(c"/proc/self/gid_map", groups.as_bytes())
}

/// For a process that has just entered a new mount namespace. Without this, its mounts would appear on the host too.
pub fn stop_propagation() -> io::Result<()> {
    let flags = MountPropagationFlags::REC | MountPropagationFlags::PRIVATE;
    Ok(mount_change(c"/", flags)?)
}

fn mount_empty(folder: &CStr, options: &CStr, flags: MountFlags) -> io::Result<()> {
    let flags = flags | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    Ok(mount(COVER_SOURCE, folder, c"tmpfs", flags, options)?)
}

/// Takes away all that is mounted at a folder. Fails if the kernel has locked any of it.
fn detach(folder: &CStr) -> io::Result<()> {
    let as_place = OFlags::PATH | OFlags::CLOEXEC;
    loop {
        let top = rustix::fs::open(folder, as_place, Mode::empty())?;
        let above = rustix::fs::statat(&top, c"..", AtFlags::empty())?;
        let is_mount_point = rustix::fs::fstat(&top)?.st_dev != above.st_dev;
        match unmount(folder, UnmountFlags::DETACH) {
            Ok(()) => {}
            Err(Errno::INVAL) if !is_mount_point => return Ok(()),
            Err(errno) => return Err(errno.into()),
        }
    }
}

impl Mounts {
    /// Root detaches what it covers. A user cannot, and so must lock the covers by entering further namespaces.
    pub(super) fn cover(&self) -> io::Result<()> {
        for (folder, options) in &self.covers {
            if !self.as_user {
                detach(folder)?;
            }
            mount_empty(folder, options, MountFlags::RDONLY)?;
        }
        Ok(())
    }

    fn furnish(&self) -> io::Result<()> {
        for fd in &self.closed {
            // SAFETY: nothing that owns one of these is used or dropped in this process again.
            unsafe { libc::close(*fd) };
        }
        if let Some((folder, options)) = &self.stand_in {
            mount_empty(folder, options, MountFlags::empty())?;
        }
        match &self.private {
            Some(folder) => folder.mount(),
            None => Ok(()),
        }
    }
}

impl PrivateFolder {
    fn mount(&self) -> io::Result<()> {
        let as_place = OFlags::PATH | OFlags::CLOEXEC;
        let working_directory = rustix::fs::open(c"/proc/self/cwd", as_place, Mode::empty())?;
        // The host's folder can then still be reached by relative paths.
        rustix::process::chdir(&*self.path)?;
        let flags = MountFlags::NOSUID | MountFlags::NODEV;
        mount(c"tmpfs", &*self.path, c"tmpfs", flags, c"mode=755")?;
        for (folder, mode) in &self.folders {
            rustix::fs::mkdir(&**folder, Mode::empty())?;
            rustix::fs::chmod(&**folder, Mode::from_raw_mode(*mode))?;
        }
        for (source, target) in &self.kept {
            let creating = OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            // A folder is there already.
            let _ = rustix::fs::open(&**target, creating, Mode::empty());
            mount_bind_recursive(&**source, &**target)?;
        }
        Ok(rustix::process::fchdir(working_directory)?)
    }
}

impl Confinement {
    /// Whether it takes a first pair of namespaces for its covers alone.
    pub(super) fn is_nested(&self) -> bool {
        matches!(self, Self::Mounts(mounts) if mounts.as_user)
    }

    /// For a process that has entered the namespaces in which programs run.
    pub(super) fn finish(&self) -> io::Result<()> {
        match self {
            Self::None => Ok(()),
            Self::Mounts(mounts) => {
                if !mounts.as_user {
                    mounts.cover()?;
                }
                mounts.furnish()
            }
            Self::Ruleset(rules) => {
                // SAFETY: it takes no pointer.
                let result = unsafe {
                    libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0)
                };
                if result < 0 {
                    return Err(io::Error::last_os_error());
                }
                Ok(())
            }
        }
    }
}
