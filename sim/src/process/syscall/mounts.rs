//! The calls that change mounts.

use super::PathName;

/// The argument of `mount` that has the name of the file system's type.
pub const MOUNT_KIND_ARGUMENT: usize = 2;

/// Strings are given by their addresses.
#[derive(Clone, Copy, Debug)]
pub enum MountCall {
    /// `mount`. Its source is a path only if it binds or moves.
    Mount {
        source: PathName,
        target: PathName,
        kind: u64,
        flags: u64,
        options: u64,
    },
    /// `umount2`, with its flags.
    Unmount(PathName, i32),
    /// `fspick` or `mount_setattr`, each of which takes the root of a mount.
    Change(PathName),
    /// `pivot_root` or `move_mount`, each of which takes the root of a mount, and a new place.
    Move(PathName, PathName),
    /// `open_tree`, with its flags.
    OpenTree(PathName, u32),
    /// `fsopen`, with the type.
    OpenContext(u64),
    /// `fsconfig`.
    Configure {
        context: i32,
        command: u32,
        key: u64,
        value: u64,
    },
    /// `fsmount`.
    MountContext,
}
