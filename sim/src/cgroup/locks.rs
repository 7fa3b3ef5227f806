//! `flock`, and the record locks of `fcntl`.

use std::ops::RangeInclusive;

use understudy_model::cgroup::system::Operation;
use understudy_model::cgroup::system::open_files::{FileNumber, Lock};
use understudy_model::cgroup::system::readiness::Waiter;
use understudy_model::cgroup::system::record_locks::{Holder, RecordLock};

use super::server::{Server, done};
use super::traps::Tier;
use crate::process::syscall::LockRequest;
use crate::process::{Call, Halt, Handled, Memory, Pid, Verdict};

const OF_PROCESS: [i32; 3] = [libc::F_GETLK, libc::F_SETLK, libc::F_SETLKW];
const OF_OPEN_FILE: [i32; 3] = [libc::F_OFD_GETLK, libc::F_OFD_SETLK, libc::F_OFD_SETLKW];

pub fn on_whole_file(
    server: &mut Server,
    call: &mut Call,
    file: FileNumber,
    operation: i32,
) -> Handled {
    server.enter_file(call, Operation::Lock, file)?;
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

pub fn is_about_records(command: i32) -> bool {
    OF_PROCESS.contains(&command) || OF_OPEN_FILE.contains(&command)
}

/// The first and the last byte, as `flock64_to_posix_lock` finds them in a file whose size is zero.
fn range_of(request: &LockRequest, position: u64) -> Handled<(i64, i64)> {
    const INVALID: Halt = Halt::Errno(libc::EINVAL);
    const OVERFLOW: Halt = Halt::Errno(libc::EOVERFLOW);
    let base = match request.whence.into() {
        libc::SEEK_SET | libc::SEEK_END => 0,
        libc::SEEK_CUR => position as i64,
        _ => return Err(INVALID),
    };
    let start = base.checked_add(request.start).ok_or(OVERFLOW)?;
    match request.len {
        _ if start < 0 => Err(INVALID),
        0 => Ok((start, i64::MAX)),
        len @ 1.. => Ok((start, start.checked_add(len - 1).ok_or(OVERFLOW)?)),
        len if start + len < 0 => Err(INVALID),
        len => Ok((start + len, start - 1)),
    }
}

pub fn on_record(
    server: &mut Server,
    call: &mut Call,
    file: FileNumber,
    command: i32,
    address: u64,
) -> Handled {
    server.enter_file(call, Operation::Lock, file)?;
    let request: LockRequest = call.get(address)?;
    let open = &server.system.files[file];
    let is_query = [libc::F_GETLK, libc::F_OFD_GETLK].contains(&command);
    let (first, last) = range_of(&request, open.position)?;
    let (kind, forbidding_mode) = match request.kind.into() {
        libc::F_RDLCK => (Lock::Shared, Some(libc::O_WRONLY)),
        libc::F_WRLCK => (Lock::Exclusive, Some(libc::O_RDONLY)),
        libc::F_UNLCK if command != libc::F_GETLK => (Lock::Shared, None),
        _ => return Err(Halt::Errno(libc::EINVAL)),
    };
    if !is_query && forbidding_mode == Some(open.flags & libc::O_ACCMODE) {
        return Err(Halt::Errno(libc::EBADF));
    }
    let holder = if OF_PROCESS.contains(&command) {
        Holder::Process(call.process)
    } else if request.pid == 0 {
        Holder::OpenFile(file)
    } else {
        return Err(Halt::Errno(libc::EINVAL));
    };
    let wanted = RecordLock {
        holder,
        kind,
        first,
        last,
    };
    if forbidding_mode.is_none() && is_query {
        let own = server.system.own_record_lock(file, wanted);
        call.put(address, described(call, own.map_err(Halt::Errno)?, request))?;
        return Ok(Verdict::Return(0));
    }
    if forbidding_mode.is_none() {
        return done(server.system.unlock_record(file, wanted));
    }
    if server.system.record_lock_against(file, wanted).is_some() {
        server.sweep(call.proc_fs());
    }
    if is_query {
        let obstacle = server.system.record_lock_against(file, wanted);
        call.put(address, described(call, obstacle, request))?;
        return Ok(Verdict::Return(0));
    }
    if holder == Holder::Process(call.process) {
        server.trap(call, Tier::Closes)?;
    }
    let may_wait = [libc::F_SETLKW, libc::F_OFD_SETLKW].contains(&command);
    if server
        .system
        .lock_record(file, wanted, may_wait)
        .map_err(Halt::Errno)?
    {
        return Ok(Verdict::Return(0));
    }
    server
        .readiness
        .wait(call.tid, Waiter::Record(file, wanted));
    Ok(Verdict::Block)
}

/// As `posix_lock_to_flock`.
fn described(call: &Call, obstacle: Option<RecordLock>, request: LockRequest) -> LockRequest {
    let Some(lock) = obstacle else {
        return LockRequest {
            kind: libc::F_UNLCK as i16,
            ..request
        };
    };
    let namespaces = call.pid_namespaces();
    let kind = if lock.kind == Lock::Shared {
        libc::F_RDLCK
    } else {
        libc::F_WRLCK
    };
    LockRequest {
        kind: kind as i16,
        whence: libc::SEEK_SET as i16,
        start: lock.first,
        len: if lock.last == i64::MAX {
            0
        } else {
            lock.last - lock.first + 1
        },
        pid: match lock.holder {
            Holder::Process(process) => namespaces
                .pid_in(namespaces.of(call.tid), process)
                .unwrap_or(0) as i32,
            Holder::OpenFile(_) => -1,
        },
        ..request
    }
}

/// The inodes that these of the caller's descriptors could hold record locks on.
fn lockable_inodes(
    server: &Server,
    call: &Call,
    descriptors: impl Iterator<Item = i32>,
) -> Vec<u64> {
    let files = &server.system.files;
    let open = descriptors.filter_map(|fd| server.placeholders.file_at(call, fd));
    open.filter(|file| files[*file].flags & libc::O_PATH == 0)
        .map(|file| files.inode(file))
        .collect()
}

/// A process loses its record locks on a file when it closes any descriptor of that.
pub fn before_close(server: &mut Server, call: &Call, range: RangeInclusive<i32>) {
    if server.system.record_locks.is_empty() {
        return;
    }
    let inodes = if range.start() == range.end() {
        lockable_inodes(server, call, range)
    } else {
        let open = call.proc_fs().descriptors(call.tid).map(|(fd, _)| fd);
        lockable_inodes(server, call, open.filter(|fd| range.contains(fd)))
    };
    for inode in inodes {
        server
            .system
            .record_locks
            .release(inode, Holder::Process(call.process));
    }
}

/// Notes which of them it will lose if the call succeeds.
pub fn before_exec(server: &mut Server, call: &Call) {
    let mut inodes = Vec::new();
    if !server.system.record_locks.is_empty() {
        let proc_fs = call.proc_fs();
        let closes = |fd: &i32| {
            let flags = proc_fs.descriptor_field(call.tid, *fd, "flags", 8);
            flags.is_some_and(|flags| flags as i32 & libc::O_CLOEXEC != 0)
        };
        let open = proc_fs.descriptors(call.tid).map(|(fd, _)| fd);
        inodes = lockable_inodes(server, call, open.filter(closes));
    }
    server.members[call.tid].unlocked_by_exec = inodes;
}

pub fn after_exec(server: &mut Server, process: Pid) {
    if !server.members.contains(process) {
        return;
    }
    for inode in std::mem::take(&mut server.members[process].unlocked_by_exec) {
        server
            .system
            .record_locks
            .release(inode, Holder::Process(process));
    }
}

pub fn release_records_of(server: &mut Server, ended: Pid) {
    let locks = &mut server.system.record_locks;
    for (process, inode) in locks.held_by_processes() {
        if process == ended {
            locks.release(inode, Holder::Process(process));
        }
    }
}
