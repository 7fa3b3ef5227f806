//! Opening a simulated file.

use std::path::Path;

use understudy_model::cgroup::system::inodes::Inode;
use understudy_model::cgroup::system::open_files::{Entrance, FileNumber, OpenFile, Role};
use understudy_model::cgroup::{Access, Cgroupfs, Metadata};

use super::locate::Inside;
use super::placeholders::make_empty_file;
use super::server::Server;
use crate::process::{Call, Halt, Handled, Verdict};

/// Gives the caller a descriptor for a file. If that fails, the file is closed.
fn install(server: &mut Server, call: &mut Call, file: FileNumber) -> Handled<i32> {
    let made = make_empty_file(call, server.system.files[file].flags);
    let known = made.and_then(|fd| server.placeholders.insert(call, fd, file));
    if let Err(halt) = known {
        server.close_file(file);
        return Err(halt);
    }
    if server.placeholders.is_crowded() {
        server.sweep(call.proc_fs());
    }
    made
}

/// Opens something that is no cgroup's file.
pub fn open_other(
    server: &mut Server,
    call: &mut Call,
    role: Role,
    flags: i32,
) -> Handled<(FileNumber, i32)> {
    server.arm(call)?;
    let file = server.system.files.insert(OpenFile::with_role(role, flags));
    Ok((file, install(server, call, file)?))
}

fn has(flags: i32, wanted: i32) -> bool {
    flags & wanted == wanted
}

/// The checks of `do_open` that come before any of permissions.
fn check_kind(file: &Metadata, flags: i32) -> Handled<()> {
    if has(flags, libc::O_DIRECTORY) && !file.is_dir {
        Err(Halt::Errno(libc::ENOTDIR))
    } else if has(flags, libc::O_PATH) {
        Ok(())
    } else if has(flags, libc::O_TMPFILE) {
        Err(Halt::Errno(libc::EOPNOTSUPP))
    } else if has(flags, libc::O_CREAT | libc::O_EXCL) {
        Err(Halt::Errno(libc::EEXIST))
    } else {
        Ok(())
    }
}

/// As `may_open`.
fn check_permissions(fs: &Cgroupfs, file: &Metadata, flags: i32) -> Handled<()> {
    let mut wanted = match flags & libc::O_ACCMODE {
        libc::O_RDONLY => libc::R_OK,
        libc::O_WRONLY => libc::W_OK,
        _ => libc::R_OK | libc::W_OK,
    };
    if has(flags, libc::O_TRUNC) {
        wanted |= libc::W_OK;
    }
    if file.is_dir && (has(wanted, libc::W_OK) || has(flags, libc::O_CREAT)) {
        Err(Halt::Errno(libc::EISDIR))
    } else if fs.may_access(file, wanted as u16).is_err() {
        Err(Halt::Errno(libc::EACCES))
    } else if has(flags, libc::O_NOATIME) && !fs.owns(file) {
        Err(Halt::Errno(libc::EPERM))
    } else {
        Ok(())
    }
}

/// `do_dentry_open` does this last.
fn check_direct(flags: i32) -> Handled<()> {
    if has(flags, libc::O_DIRECT) {
        return Err(Halt::Errno(libc::EINVAL));
    }
    Ok(())
}

/// `None` for `O_PATH`.
fn access_for(existing: Option<Metadata>, flags: i32) -> Option<Access> {
    let is_dir = existing.map(|found| found.is_dir);
    Some(match flags & libc::O_ACCMODE {
        _ if has(flags, libc::O_PATH) => return None,
        _ if has(flags, libc::O_CREAT) && is_dir != Some(false) => Access::Create,
        libc::O_RDONLY if has(flags, libc::O_TRUNC) && is_dir == Some(true) => Access::Write,
        libc::O_RDONLY => Access::Read,
        libc::O_WRONLY => Access::Write,
        _ => Access::ReadWrite,
    })
}

/// That is refused before the last name is looked up.
pub fn is_creation_with_slash(path: &Path, flags: i32) -> bool {
    let spelling = path.as_os_str().as_encoded_bytes();
    flags & (libc::O_CREAT | libc::O_PATH) == libc::O_CREAT
        && spelling.ends_with(b"/")
        && !spelling.ends_with(b"/./")
}

pub fn open(server: &mut Server, call: &mut Call, place: &Inside, flags: i32) -> Handled {
    let system = &mut server.system;
    let existing = system.fs.metadata(&place.path).ok();
    if let Some(found) = existing.filter(|_| !is_creation_with_slash(&place.path, flags)) {
        check_kind(&found, flags)?;
    }
    let access = access_for(existing, flags);
    let file = system
        .open_file(&place.path, access, flags)
        .map_err(Halt::Errno)?;
    if let Some(found) = existing.filter(|_| access.is_some())
        && let Err(refusal) = check_permissions(&system.fs, &found, flags).and(check_direct(flags))
    {
        server.close_file(file);
        return Err(refusal);
    }
    // `opendir` has that flag, and only lists.
    if server.system.files[file].is_dir() && !has(flags, libc::O_NONBLOCK) {
        server.name_refused_calls();
    }
    server.system.files.get_mut(file).entrance = place.entrance.clone();
    Ok(Verdict::Return(install(server, call, file)?.into()))
}

pub fn open_removed(
    server: &mut Server,
    call: &mut Call,
    inode: &Inode,
    entrance: &Entrance,
    flags: i32,
) -> Handled {
    let found = &inode.status.metadata;
    check_kind(found, flags)?;
    if !has(flags, libc::O_PATH) {
        check_permissions(&server.system.fs, found, flags)?;
        if !found.is_dir {
            return Err(Halt::Errno(libc::ENODEV));
        }
        check_direct(flags)?;
    }
    server.arm(call)?;
    let file = server.system.open_removed(inode, flags);
    server.system.files.get_mut(file).entrance = entrance.clone();
    Ok(Verdict::Return(install(server, call, file)?.into()))
}
