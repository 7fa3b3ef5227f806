//! Opening a simulated file, and the calls on its descriptor.

use understudy_model::cgroup::Access;
use understudy_model::cgroup::system::Operation;
use understudy_model::cgroup::system::open_files::{FileNumber, Listed, OpenFile, Role};

use super::locate::Inside;
use super::locks;
use super::placeholders::make_empty_file;
use super::server::Server;
use crate::process::syscall::{Buffer, DescriptorAction, EntryForm};
use crate::process::{Call, Halt, Handled, Memory, O_LARGEFILE, Verdict};

/// `SETFL_MASK`, without `O_DIRECT`, which these files do not have.
const CHANGEABLE_FLAGS: i32 = libc::O_APPEND | libc::O_NONBLOCK | libc::O_NOATIME;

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

pub fn open(server: &mut Server, call: &mut Call, place: &Inside, flags: i32) -> Handled {
    let path = &*place.path;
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
        (Some(found), libc::O_RDONLY) if has(libc::O_TRUNC) && found.is_dir => Some(Access::Write),
        (_, libc::O_RDONLY) => Some(Access::Read),
        (_, libc::O_WRONLY) => Some(Access::Write),
        _ => Some(Access::ReadWrite),
    };
    let file = server
        .system
        .open_file(path, access, flags)
        .map_err(Halt::Errno)?;
    // `opendir` has that flag, and only lists.
    if server.system.files[file].is_dir() && !has(libc::O_NONBLOCK) {
        server.name_refused_calls();
    }
    server.system.files.get_mut(file).entrance = place.entrance.clone();
    Ok(Verdict::Return(install(server, call, file)?.into()))
}

/// What `F_GETFL` gives.
pub fn status_flags(file: &OpenFile) -> i32 {
    if file.flags & libc::O_PATH != 0 {
        return file.flags & (libc::O_PATH | libc::O_DIRECTORY | libc::O_NOFOLLOW);
    }
    let passing = libc::O_CLOEXEC | libc::O_CREAT | libc::O_EXCL | libc::O_NOCTTY | libc::O_TRUNC;
    file.flags & !passing | O_LARGEFILE
}

/// Whether the kernel's answer is right for any file.
fn is_about_descriptor(command: i32) -> bool {
    [
        libc::F_DUPFD,
        libc::F_DUPFD_CLOEXEC,
        libc::F_GETFD,
        libc::F_SETFD,
    ]
    .contains(&command)
}

pub fn on_descriptor(
    server: &mut Server,
    call: &mut Call,
    fd: i32,
    action: DescriptorAction,
) -> Handled {
    match action {
        DescriptorAction::Close | DescriptorAction::Replace => {
            server.placeholders.note_closing();
            locks::before_close(server, call, fd);
            return Ok(Verdict::Pass);
        }
        DescriptorAction::Control(command, _) if is_about_descriptor(command) => {
            return Ok(Verdict::Pass);
        }
        _ => {}
    }
    let Some(number) = server.placeholders.file_at(call, fd) else {
        return Ok(Verdict::Pass);
    };
    let file = &server.system.files[number];
    match action {
        DescriptorAction::Control(libc::F_GETFL, _) => {
            Ok(Verdict::Return(status_flags(file).into()))
        }
        _ if file.flags & libc::O_PATH != 0 => Err(Halt::Errno(libc::EBADF)),
        DescriptorAction::Control(libc::F_SETFL, flags) if flags as i32 & libc::O_DIRECT != 0 => {
            Err(Halt::Errno(libc::EINVAL))
        }
        DescriptorAction::Control(libc::F_SETFL, flags) => {
            let file = server.system.files.get_mut(number);
            file.flags = file.flags & !CHANGEABLE_FLAGS | flags as i32 & CHANGEABLE_FLAGS;
            Ok(Verdict::Return(0))
        }
        DescriptorAction::Control(command, address) if locks::is_about_records(command) => {
            locks::on_record(server, call, number, command, address)
        }
        DescriptorAction::Seek { offset, whence } => seek(server, number, offset, whence),
        DescriptorAction::List(buffer, form) => list(server, call, number, buffer, form),
        DescriptorAction::Lock(operation) => locks::on_whole_file(server, call, number, operation),
        DescriptorAction::Map { .. } => Err(Halt::Errno(libc::ENODEV)),
        DescriptorAction::Allocate if file.flags & libc::O_ACCMODE == libc::O_RDONLY => {
            Err(Halt::Errno(libc::EBADF))
        }
        DescriptorAction::Allocate => Err(Halt::Errno(libc::EOPNOTSUPP)),
        DescriptorAction::Sync if file.is_dir() || file.role != Role::Cgroup => {
            Err(Halt::Errno(libc::EINVAL))
        }
        DescriptorAction::Sync => Ok(Verdict::Return(0)),
        DescriptorAction::Control(..) | DescriptorAction::Close | DescriptorAction::Replace => {
            Ok(Verdict::Pass)
        }
    }
}

/// As `generic_file_llseek` for a file whose size is zero.
fn seek(server: &mut Server, number: FileNumber, offset: i64, whence: i32) -> Handled {
    let file = &server.system.files[number];
    let base = match whence {
        libc::SEEK_SET => 0,
        libc::SEEK_CUR => file.position as i64,
        // This is `seq_lseek`.
        _ if server
            .texts
            .get(number)
            .is_some_and(|file| !file.text.is_mount_table()) =>
        {
            return Err(Halt::Errno(libc::EINVAL));
        }
        libc::SEEK_END => 0,
        libc::SEEK_DATA | libc::SEEK_HOLE => return Err(Halt::Errno(libc::ENXIO)),
        _ => return Err(Halt::Errno(libc::EINVAL)),
    };
    let position = base.checked_add(offset).filter(|position| *position >= 0);
    let position = position.ok_or(Halt::Errno(libc::EINVAL))?;
    if file.handle.is_some() {
        server
            .system
            .seek_file(number, position as u64)
            .map_err(Halt::Errno)?;
    } else {
        server.system.files.get_mut(number).position = position as u64;
    }
    Ok(Verdict::Return(position))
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
        server.enter_file(call, Operation::List, file)?;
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
