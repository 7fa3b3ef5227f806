//! Writes, and reads with `MSG_WAITALL`, go on until all is done. The kernel ends one early for a signal, and a traced
//! thread gets even those that it ignores. So the supervisor has the rest moved by further calls.

use std::time::Duration;

use linux_raw_sys::general::pollfd;
use rustix::fs::FileType;

use super::syscall::{Buffer, Direction, Transfer, Unit};
use super::{Call, Handled, Memory, Sysno};

/// The first piece of what is left of a transfer.
pub fn rest_of(parts: &[Buffer], mut done: usize) -> Option<Buffer> {
    for part in parts {
        if done < part.len {
            return Some(Buffer {
                address: part.address + done as u64,
                len: part.len - done,
            });
        }
        done -= part.len;
    }
    None
}

/// The call that moves the rest of a transfer.
pub fn continuation(transfer: &Transfer, rest: Buffer) -> (Sysno, [u64; 6]) {
    let number = match (transfer.socket_flags, transfer.direction) {
        (Some(_), Direction::In) => Sysno::recvfrom,
        (Some(_), Direction::Out) => Sysno::sendto,
        (None, Direction::In) => Sysno::read,
        (None, Direction::Out) => Sysno::write,
    };
    let flags = transfer.socket_flags.unwrap_or(0) as u64;
    (
        number,
        [
            transfer.fd as u64,
            rest.address,
            rest.len as u64,
            flags,
            0,
            0,
        ],
    )
}

/// For a transfer that has moved only a part: whether the kernel would have waited to move the rest.
pub fn wants_all(call: &mut Call, transfer: &Transfer) -> Handled<bool> {
    if transfer.direction == Direction::Out {
        let kind = call.descriptor(transfer.fd).map(|file| file.kind);
        return Ok(matches!(
            kind,
            Some(FileType::Fifo | FileType::Socket | FileType::CharacterDevice)
        ));
    }
    let flags = transfer.socket_flags.unwrap_or(0);
    if flags & (libc::MSG_WAITALL | libc::MSG_PEEK) != libc::MSG_WAITALL {
        return Ok(false);
    }
    // Any other kind of socket gives one message at a time.
    let kind = call.scratch()?;
    let len = kind + size_of::<i32>() as u64;
    call.put(len, size_of::<i32>() as u32)?;
    let option = [libc::SOL_SOCKET as u64, libc::SO_TYPE as u64];
    call.inject(
        Sysno::getsockopt,
        &[transfer.fd as u64, option[0], option[1], kind, len],
    )?;
    Ok(call.get::<i32>(kind)? == libc::SOCK_STREAM)
}

/// Whether a transfer could begin without waiting.
pub fn is_ready(call: &mut Call, fd: i32, direction: Direction) -> Handled<bool> {
    let no_time = call.scratch()?;
    let entry = no_time + Unit::LEN;
    let events = if direction == Direction::In {
        libc::POLLIN
    } else {
        libc::POLLOUT
    };
    Unit::Nanoseconds.write(call, no_time, Duration::ZERO)?;
    call.put(
        entry,
        pollfd {
            fd,
            events,
            revents: 0,
        },
    )?;
    Ok(call.inject(Sysno::ppoll, &[entry, 1, no_time, 0])? > 0)
}
