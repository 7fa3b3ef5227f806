//! Opening a simulated file, and the calls on its descriptor.

use std::path::Path;

use understudy_model::cgroup::Access;
use understudy_model::cgroup::system::Operation;
use understudy_model::cgroup::system::open_files::{FileNumber, Listed, Lock, OpenFile, Role};
use understudy_model::cgroup::system::readiness::Waiter;

use super::control;
use super::server::{Server, done};
use crate::process::syscall::{Buffer, DescriptorAction, Direction, EntryForm, Splice, Transfer};
use crate::process::{Call, Halt, Handled, Memory, O_LARGEFILE, Verdict};

/// More than any file takes or gives in one call.
const TRANSFER_LEN_MAX: usize = 1 << 20;

fn install(server: &mut Server, call: &mut Call, file: FileNumber) -> Handled {
    let fd = server
        .placeholders
        .install(&mut server.system, call, file)?;
    if server.placeholders.is_crowded() {
        server.sweep(call.proc_fs());
    }
    Ok(Verdict::Return(fd.into()))
}

/// Opens something that is no cgroup's file.
pub fn open_other(server: &mut Server, call: &mut Call, role: Role, flags: i32) -> Handled {
    server.arm(call)?;
    let file = server.system.files.insert(OpenFile::with_role(role, flags));
    install(server, call, file)
}

pub fn open(server: &mut Server, call: &mut Call, path: &Path, flags: i32) -> Handled {
    let has = |flag: i32| flags & flag == flag;
    let existing = server.system.fs.metadata(path).ok();
    let access = match (existing, flags & libc::O_ACCMODE) {
        (Some(found), _) if has(libc::O_DIRECTORY) && !found.is_dir => {
            return Err(Halt::Errno(libc::ENOTDIR));
        }
        _ if has(libc::O_PATH) => None,
        (Some(_), _) if has(libc::O_TMPFILE) => return Err(Halt::Errno(libc::EOPNOTSUPP)),
        (Some(_), _) if has(libc::O_CREAT | libc::O_EXCL) => return Err(Halt::Errno(libc::EEXIST)),
        _ if has(libc::O_CREAT) && existing.is_none_or(|found| found.is_dir) => {
            Some(Access::Create)
        }
        (_, libc::O_RDONLY) => Some(Access::Read),
        (_, libc::O_WRONLY) => Some(Access::Write),
        _ => Some(Access::ReadWrite),
    };
    let file = server
        .system
        .open_file(path, access, flags)
        .map_err(Halt::Errno)?;
    install(server, call, file)
}

fn enter_file(
    server: &mut Server,
    call: &mut Call,
    operation: Operation,
    file: FileNumber,
) -> Handled<()> {
    let path = server.system.files[file].path.clone();
    server.enter_at(call, operation, &path)
}

pub fn on_transfer(server: &mut Server, call: &mut Call, transfer: Transfer) -> Handled {
    let Some(file) = server
        .placeholders
        .file_at(call, transfer.fd)
        .filter(|_| transfer.socket_flags.is_none())
    else {
        return Ok(Verdict::Pass);
    };
    let mut parts = transfer.buffers.parts(call)?;
    let mut room = TRANSFER_LEN_MAX;
    for part in &mut parts {
        part.len = part.len.min(room);
        room -= part.len;
    }
    let is_control = server.system.files[file].role == Role::Control;
    match transfer.direction {
        Direction::Out if is_control => control::obey_lines(server, call, &gather(call, &parts)?),
        _ if server.system.files[file].handle.is_none() => Err(Halt::Errno(libc::EBADF)),
        Direction::Out => {
            enter_file(server, call, Operation::Write(None), file)?;
            let bytes = gather(call, &parts)?;
            server
                .system
                .write_file(file, transfer.offset, &bytes)
                .map_err(Halt::Errno)?;
            Ok(Verdict::Return(bytes.len() as i64))
        }
        Direction::In => {
            enter_file(server, call, Operation::Read, file)?;
            let bytes = server
                .system
                .read_file(file, transfer.offset, TRANSFER_LEN_MAX - room)
                .map_err(Halt::Errno)?;
            let mut rest = &bytes[..];
            for part in parts {
                let (piece, later) = rest.split_at(rest.len().min(part.len));
                call.write(part.address, piece)?;
                rest = later;
            }
            Ok(Verdict::Return(bytes.len() as i64))
        }
    }
}

fn gather(call: &Call, parts: &[Buffer]) -> Handled<Vec<u8>> {
    let mut bytes = Vec::new();
    for part in parts {
        bytes.extend(call.read::<u8>(part.address, part.len)?);
    }
    Ok(bytes)
}

pub fn on_splice(server: &mut Server, call: &Call, splice: Splice) -> Handled {
    let Some(file) = [splice.from, splice.to]
        .into_iter()
        .find_map(|fd| server.placeholders.file_at(call, fd))
    else {
        return Ok(Verdict::Pass);
    };
    if server.system.files[file].handle.is_none() {
        Err(Halt::Errno(libc::EBADF))
    } else if splice.is_between_files {
        Err(Halt::Errno(libc::EXDEV))
    } else {
        Err(server.refuse(
            &format!("`{}` with a cgroup's file", call.name()),
            libc::EINVAL,
        ))
    }
}

pub fn on_descriptor(
    server: &mut Server,
    call: &mut Call,
    fd: i32,
    action: DescriptorAction,
) -> Handled {
    match action {
        DescriptorAction::Close => {
            server.placeholders.note_closing();
            return Ok(Verdict::Pass);
        }
        DescriptorAction::Control(command) if command != libc::F_GETFL => return Ok(Verdict::Pass),
        _ => {}
    }
    let Some(number) = server.placeholders.file_at(call, fd) else {
        return Ok(Verdict::Pass);
    };
    let file = &server.system.files[number];
    match action {
        DescriptorAction::Control(_) => {
            let lasting = file.flags & !(libc::O_CLOEXEC | libc::O_CREAT | libc::O_TRUNC);
            Ok(Verdict::Return((lasting | O_LARGEFILE).into()))
        }
        _ if file.handle.is_none() => Err(Halt::Errno(libc::EBADF)),
        DescriptorAction::Seek { offset, whence } => {
            let base = match whence {
                libc::SEEK_SET => 0,
                libc::SEEK_CUR => file.position,
                libc::SEEK_END if file.is_dir() => 0,
                _ => return Err(Halt::Errno(libc::EINVAL)),
            };
            let position = base
                .checked_add_signed(offset)
                .ok_or(Halt::Errno(libc::EINVAL))?;
            server
                .system
                .seek_file(number, position)
                .map_err(Halt::Errno)?;
            Ok(Verdict::Return(position as i64))
        }
        DescriptorAction::List(buffer, form) => list(server, call, number, buffer, form),
        DescriptorAction::Lock(operation) => lock(server, call, number, operation),
        DescriptorAction::Map { .. } => Err(Halt::Errno(libc::ENODEV)),
        DescriptorAction::Allocate => Err(Halt::Errno(libc::EOPNOTSUPP)),
        DescriptorAction::Close => Ok(Verdict::Pass),
    }
}

/// As `struct linux_dirent64`, or as `struct linux_dirent`.
fn directory_entry(listed: &Listed, next_position: u64, form: EntryForm) -> Vec<u8> {
    let kind = match (listed.is_dir, listed.is_link) {
        (true, _) => libc::DT_DIR,
        (_, true) => libc::DT_LNK,
        _ => libc::DT_REG,
    };
    let name = listed.name.as_encoded_bytes();
    // The inode, the position, the length, the type and the name's final zero.
    let len = (8 + 8 + 2 + 1 + name.len() + 1).next_multiple_of(8);
    let mut bytes = [
        &listed.inode.to_ne_bytes()[..],
        &next_position.to_ne_bytes(),
        &(len as u16).to_ne_bytes(),
    ]
    .concat();
    if form == EntryForm::TypeBeforeName {
        bytes.push(kind);
    }
    bytes.extend(name);
    bytes.resize(len, 0);
    if form == EntryForm::TypeLast {
        bytes[len - 1] = kind;
    }
    bytes
}

fn list(
    server: &mut Server,
    call: &mut Call,
    file: FileNumber,
    buffer: Buffer,
    form: EntryForm,
) -> Handled {
    if server.system.files[file].is_dir() && server.system.begins_listing(file) {
        enter_file(server, call, Operation::List, file)?;
    }
    let mut bytes = Vec::new();
    let take = |listed: &Listed, next_position| {
        let entry = directory_entry(listed, next_position, form);
        let has_room = bytes.len() + entry.len() <= buffer.len as u32 as usize;
        if has_room {
            bytes.extend(entry);
        }
        has_room
    };
    server.system.list_file(file, take).map_err(Halt::Errno)?;
    call.write(buffer.address, &bytes)?;
    Ok(Verdict::Return(bytes.len() as i64))
}

fn lock(server: &mut Server, call: &mut Call, file: FileNumber, operation: i32) -> Handled {
    enter_file(server, call, Operation::Lock, file)?;
    let wanted = match operation & !libc::LOCK_NB {
        libc::LOCK_SH => Lock::Shared,
        libc::LOCK_EX => Lock::Exclusive,
        libc::LOCK_UN => return done(server.system.unlock_file(file)),
        _ => return Err(Halt::Errno(libc::EINVAL)),
    };
    if server.system.files.is_locked_against(file, wanted) {
        server.sweep(call.proc_fs());
    }
    let may_wait = operation & libc::LOCK_NB == 0;
    if server
        .system
        .lock_file(file, wanted, may_wait)
        .map_err(Halt::Errno)?
    {
        return Ok(Verdict::Return(0));
    }
    server.readiness.wait(call.tid, Waiter::Lock(file, wanted));
    Ok(Verdict::Block)
}
