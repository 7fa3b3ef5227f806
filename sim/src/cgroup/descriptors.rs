//! The calls on a simulated file's descriptor that move no data.

use understudy_model::cgroup::system::open_files::{FileNumber, OpenFile, Role};

use super::server::Server;
use super::{directory_entries, locks, texts};
use crate::process::syscall::DescriptorAction;
use crate::process::{Call, Halt, Handled, Memory, O_LARGEFILE, Verdict};

/// `SETFL_MASK`, without `O_DIRECT`, which these files do not have.
const CHANGEABLE_FLAGS: i32 = libc::O_APPEND | libc::O_NONBLOCK | libc::O_NOATIME;

/// What `F_GETFL` gives.
pub fn status_flags(file: &OpenFile) -> i32 {
    if file.flags & libc::O_PATH != 0 {
        return file.flags & (libc::O_PATH | libc::O_DIRECTORY | libc::O_NOFOLLOW);
    }
    let passing = libc::O_CLOEXEC | libc::O_CREAT | libc::O_EXCL | libc::O_NOCTTY | libc::O_TRUNC;
    file.flags & !passing | O_LARGEFILE
}

/// Takes note of a call for which the kernel's answer is right for any file. Says whether it is one.
fn note_change_of_table(
    server: &mut Server,
    call: &Call,
    fd: i32,
    action: DescriptorAction,
) -> bool {
    match action {
        DescriptorAction::Close => {
            server.placeholders.note_closing();
            locks::before_close(server, call, fd..=fd);
        }
        DescriptorAction::CloseRange(last) => {
            server.placeholders.note_closing();
            locks::before_close(server, call, fd..=last.try_into().unwrap_or(i32::MAX));
        }
        DescriptorAction::Duplicate(Some(replaced)) => {
            server.placeholders.note_closing();
            server.placeholders.note_duplicate(call, fd);
            if replaced != fd
                && !server.system.record_locks.is_empty()
                && call.descriptor(fd).is_some()
            {
                locks::before_close(server, call, replaced..=replaced);
            }
        }
        DescriptorAction::Duplicate(None)
        | DescriptorAction::Control(libc::F_DUPFD | libc::F_DUPFD_CLOEXEC, _) => {
            server.placeholders.note_duplicate(call, fd);
        }
        DescriptorAction::Control(libc::F_GETFD | libc::F_SETFD, _) => {}
        _ => return false,
    }
    true
}

pub fn on_descriptor(
    server: &mut Server,
    call: &mut Call,
    fd: i32,
    action: DescriptorAction,
) -> Handled {
    if note_change_of_table(server, call, fd, action) {
        return Ok(Verdict::Pass);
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
        DescriptorAction::Control(command, argument) => {
            control(server, call, number, command, argument)
        }
        DescriptorAction::DeviceControl(request, address) => {
            control_device(server, call, number, request, address)
        }
        DescriptorAction::Seek { offset, whence } => seek(server, call, number, offset, whence),
        DescriptorAction::List(buffer, form) => {
            directory_entries::list(server, call, number, buffer, form)
        }
        DescriptorAction::Lock(operation) => locks::on_whole_file(server, call, number, operation),
        DescriptorAction::Map { protection, flags } => {
            Err(Halt::Errno(refusal_to_map(file, protection, flags)))
        }
        DescriptorAction::Allocate if file.flags & libc::O_ACCMODE == libc::O_RDONLY => {
            Err(Halt::Errno(libc::EBADF))
        }
        DescriptorAction::Allocate => Err(Halt::Errno(libc::EOPNOTSUPP)),
        DescriptorAction::Sync if file.is_dir() || file.role != Role::Cgroup => {
            Err(Halt::Errno(libc::EINVAL))
        }
        DescriptorAction::Sync | DescriptorAction::Advise => Ok(Verdict::Return(0)),
        DescriptorAction::Close
        | DescriptorAction::CloseRange(_)
        | DescriptorAction::Duplicate(_) => Ok(Verdict::Pass),
    }
}

/// `fcntl`.
fn control(
    server: &mut Server,
    call: &mut Call,
    file: FileNumber,
    command: i32,
    argument: u64,
) -> Handled {
    match command {
        libc::F_SETFL if argument as i32 & libc::O_DIRECT != 0 => Err(Halt::Errno(libc::EINVAL)),
        libc::F_SETFL => {
            let file = server.system.files.get_mut(file);
            file.flags = file.flags & !CHANGEABLE_FLAGS | argument as i32 & CHANGEABLE_FLAGS;
            Ok(Verdict::Return(0))
        }
        // Its placeholder would take these.
        libc::F_GET_SEALS | libc::F_ADD_SEALS => Err(Halt::Errno(libc::EINVAL)),
        libc::F_GETPIPE_SZ | libc::F_SETPIPE_SZ => Err(Halt::Errno(libc::EBADF)),
        _ if locks::is_about_records(command) => {
            locks::on_record(server, call, file, command, argument)
        }
        _ => Ok(Verdict::Pass),
    }
}

/// `ioctl`.
fn control_device(
    server: &mut Server,
    call: &Call,
    file: FileNumber,
    request: u32,
    address: u64,
) -> Handled {
    if request != libc::FIONBIO as u32 {
        return Ok(Verdict::Pass);
    }
    let flags = &mut server.system.files.get_mut(file).flags;
    if call.get::<u32>(address)? == 0 {
        *flags &= !libc::O_NONBLOCK;
    } else {
        *flags |= libc::O_NONBLOCK;
    }
    Ok(Verdict::Return(0))
}

/// In the order of `do_mmap`.
fn refusal_to_map(file: &OpenFile, protection: i32, flags: i32) -> i32 {
    let access = file.flags & libc::O_ACCMODE;
    let would_write = flags & libc::MAP_SHARED != 0 && protection & libc::PROT_WRITE != 0;
    if access == libc::O_WRONLY || (would_write && access == libc::O_RDONLY) {
        libc::EACCES
    } else if protection & libc::PROT_EXEC != 0 {
        libc::EPERM
    } else {
        libc::ENODEV
    }
}

/// As `generic_file_llseek` for a file whose size is zero, or as `seq_lseek`.
fn seek(
    server: &mut Server,
    call: &mut Call,
    number: FileNumber,
    offset: i64,
    whence: i32,
) -> Handled {
    let is_sequence = server
        .texts
        .get(number)
        .is_some_and(|file| file.text.is_sequence());
    let current = server.system.files[number].position;
    if !(libc::SEEK_SET..=libc::SEEK_HOLE).contains(&whence) {
        return Err(Halt::Errno(libc::EINVAL));
    }
    if server.system.files[number].handle.is_some() {
        // Some kernels refuse a file that has been removed, whatever is asked.
        server
            .system
            .seek_file(number, current)
            .map_err(Halt::Errno)?;
    }
    let base = match whence {
        libc::SEEK_SET => 0,
        libc::SEEK_CUR => current as i64,
        _ if is_sequence => return Err(Halt::Errno(libc::EINVAL)),
        libc::SEEK_END => 0,
        _ if offset < 0
            && server.texts.get(number).is_some()
            && server.system.proc_seek_is_signed() =>
        {
            0
        }
        _ => return Err(Halt::Errno(libc::ENXIO)),
    };
    let position = base.checked_add(offset).filter(|position| *position >= 0);
    let position = position.ok_or(Halt::Errno(libc::EINVAL))?;
    if server.system.files[number].handle.is_some() {
        server
            .system
            .seek_file(number, position as u64)
            .map_err(Halt::Errno)?;
    } else if is_sequence {
        texts::seek(server, call, number, position as u64)?;
    } else {
        server.system.files.get_mut(number).position = position as u64;
    }
    Ok(Verdict::Return(position))
}
