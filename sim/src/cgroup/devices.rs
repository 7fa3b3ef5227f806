//! The device nodes that every container has. Root makes them, which the host allows nobody in a user namespace, so the
//! host's own are bound in their place.

use std::collections::HashSet;

use linux_raw_sys::general::{self as kernel, stat};

use super::server::Server;
use crate::process::syscall::PathName;
use crate::process::{Call, Halt, Handled, Memory, STAT_AT, Sysno, Verdict};

/// Each with its major and its minor number, as `Documentation/admin-guide/devices.txt` has them.
const USUAL: [(&str, u32, u32); 6] = [
    ("/dev/null", 1, 3),
    ("/dev/zero", 1, 5),
    ("/dev/full", 1, 7),
    ("/dev/random", 1, 8),
    ("/dev/urandom", 1, 9),
    ("/dev/tty", 5, 0),
];
const REFUSED: Halt = Halt::Errno(libc::EPERM);

/// The host's nodes that have been bound, by device and inode.
pub type BoundDevices = HashSet<(u64, u64)>;

fn folder_of(name: PathName) -> u64 {
    name.folder.unwrap_or(libc::AT_FDCWD) as u64
}

/// For `mknod` and `mknodat`, whose mode and device follow the path.
pub fn make_node(server: &mut Server, call: &mut Call, name: PathName) -> Handled {
    let mut arguments = call.arguments();
    let (mode, device) = (
        arguments[name.argument + 1] as u32,
        arguments[name.argument + 2] as u32,
    );
    let usual = USUAL
        .into_iter()
        .find(|(_, major, minor)| libc::makedev(*major, *minor) == u64::from(device));
    let is_root = server.credentials(call.tid)?.is_root();
    let Some((path, major, minor)) =
        usual.filter(|_| is_root && mode & libc::S_IFMT == libc::S_IFCHR)
    else {
        return Ok(Verdict::Return(
            server.perform_privileged(call, arguments)? as i64
        ));
    };
    let source = call.put_string(0, path.as_bytes())?;
    let flags = kernel::OPEN_TREE_CLONE | kernel::OPEN_TREE_CLOEXEC;
    let tree = call.inject(
        Sysno::open_tree,
        &[libc::AT_FDCWD as u64, source, flags.into()],
    );
    let found = tree
        .ok()
        .and_then(|fd| call.proc_fs().descriptor(call.tid, fd as i32));
    let mut made = Err(REFUSED);
    if let (Ok(tree), Some(found)) = (tree, found.filter(|found| found.device == (major, minor))) {
        server.bound_devices.insert(found.id);
        arguments[name.argument + 1] = (mode & !libc::S_IFMT).into();
        let empty = source + path.len() as u64;
        let moving = [
            tree,
            empty,
            folder_of(name),
            name.address,
            kernel::MOVE_MOUNT_F_EMPTY_PATH.into(),
        ];
        made = call
            .perform(arguments)
            .and_then(|_| call.inject(Sysno::move_mount, &moving));
    }
    if let Ok(tree) = tree {
        call.inject(Sysno::close, &[tree])?;
    }
    if made == Err(REFUSED) {
        server.note_host_refusal(call);
    }
    made.map(|_| Verdict::Return(0))
}

/// For `chmod` and `chown`. A node that has been bound is the host's, and anybody may use it as it is.
pub fn change_metadata(server: &Server, call: &mut Call, name: PathName) -> Handled {
    let result = call.perform(call.arguments());
    if result == Err(REFUSED) {
        let scratch = call.scratch()?;
        let flags = libc::AT_EMPTY_PATH as u64;
        call.inject(STAT_AT, &[folder_of(name), name.address, scratch, flags])?;
        let found: stat = call.get(scratch)?;
        if server.bound_devices.contains(&(found.st_dev, found.st_ino)) {
            return Ok(Verdict::Return(0));
        }
    }
    result.map(|_| Verdict::Return(0))
}
