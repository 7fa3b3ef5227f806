//! The files that stand for namespaces. See ioctl_nsfs(2).
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

/// What `/proc/PID/ns` calls the namespace behind a path, if it is one of the four that bear on cgroups.
pub fn namespace_kind(path: &Path) -> Option<&'static str> {
    if rustix::fs::statfs(path).ok()?.f_type != libc::NSFS_MAGIC {
        return None;
    }
    let file = File::open(path).ok()?;
    // SAFETY: the request takes no pointer.
    match unsafe { libc::ioctl(file.as_raw_fd(), libc::NS_GET_NSTYPE) } {
        libc::CLONE_NEWNS => Some("mnt"),
        libc::CLONE_NEWUSER => Some("user"),
        libc::CLONE_NEWCGROUP => Some("cgroup"),
        libc::CLONE_NEWPID => Some("pid"),
        _ => None,
    }
}
