//! Reading and writing simulated files, and passing their descriptors.

use understudy_model::cgroup::system::Operation;
use understudy_model::cgroup::system::open_files::{FileNumber, OpenFile, Role};

use super::server::Server;
use super::watches::Change;
use super::{control, id_maps, listeners, texts, traps, usage};
use crate::process::syscall::{Buffer, Direction, Splice, Transfer};
use crate::process::transfers::is_ready;
use crate::process::{Call, Halt, Handled, Memory, Sysno, Verdict};

/// More than any file takes or gives in one call.
const TRANSFER_LEN_MAX: usize = 1 << 20;
/// `PIPE_BUF`: a pipe that has any room has this much.
const SPLICE_LEN_MAX: usize = 4096;

/// The descriptors in a buffer of control messages. See cmsg(3).
fn descriptors_in(call: &Call, control: Buffer) -> Handled<Vec<i32>> {
    const HEADER_LEN: usize = size_of::<libc::cmsghdr>();
    let mut descriptors = Vec::new();
    let mut offset = 0;
    while offset + HEADER_LEN <= control.len.min(TRANSFER_LEN_MAX) {
        let header = control.address + offset as u64;
        let len = call.get::<u64>(header)? as usize;
        if !(HEADER_LEN..=control.len - offset).contains(&len) {
            break;
        }
        let kind: [u32; 2] = call.get(header + size_of::<u64>() as u64)?;
        if kind == [libc::SOL_SOCKET as u32, libc::SCM_RIGHTS as u32] {
            let count = (len.min(TRANSFER_LEN_MAX) - HEADER_LEN) / size_of::<u32>();
            let numbers: Vec<u32> = call.read(header + HEADER_LEN as u64, count)?;
            descriptors.extend(numbers.into_iter().map(|fd| fd as i32));
        }
        offset += len.next_multiple_of(size_of::<u64>());
    }
    Ok(descriptors)
}

fn on_messages(server: &mut Server, call: &mut Call, transfer: Transfer) -> Handled {
    for control in transfer.buffers.controls(call)? {
        if transfer.direction == Direction::In {
            // What comes while it waits may be a file that nobody has opened yet.
            server.arm(call)?;
        } else if !server.placeholders.is_empty() {
            for fd in descriptors_in(call, control)? {
                server.placeholders.note_sending(call, fd)?;
            }
        }
    }
    Ok(Verdict::Pass)
}

fn parts_of(call: &Call, transfer: Transfer) -> Handled<Vec<Buffer>> {
    let mut parts = transfer.buffers.parts(call)?;
    let mut room = TRANSFER_LEN_MAX;
    for part in &mut parts {
        part.len = part.len.min(room);
        room -= part.len;
    }
    Ok(parts)
}

fn gather(call: &Call, transfer: Transfer) -> Handled<Vec<u8>> {
    let mut bytes = Vec::new();
    for part in parts_of(call, transfer)? {
        bytes.extend(call.read::<u8>(part.address, part.len)?);
    }
    Ok(bytes)
}

pub fn on_transfer(server: &mut Server, call: &mut Call, transfer: Transfer) -> Handled {
    if traps::has_messages(&transfer) {
        return on_messages(server, call, transfer);
    }
    if transfer.socket_flags.is_some() {
        return Ok(Verdict::Pass);
    }
    if transfer.direction == Direction::Out
        && let Some(map) = id_maps::file_at(server, call, transfer.fd)
    {
        let bytes = gather(call, transfer)?;
        return id_maps::write(server, call, transfer.fd, map, &bytes);
    }
    let Some(file) = server.placeholders.file_at(call, transfer.fd) else {
        return Ok(Verdict::Pass);
    };
    if transfer.offset.is_some_and(|offset| (offset as i64) < 0) {
        return Err(Halt::Errno(libc::EINVAL));
    }
    if transfer.offset.is_some()
        && transfer.direction == Direction::Out
        && !takes_offset_to_write(server, file)
    {
        return Err(Halt::Errno(libc::ESPIPE));
    }
    check_access(&server.system.files[file], transfer.direction)?;
    if transfer.direction == Direction::Out {
        return write(server, call, file, transfer);
    }
    let parts = parts_of(call, transfer)?;
    let len = parts.iter().map(|part| part.len).sum();
    let bytes = read(server, call, file, transfer.offset, len)?;
    let mut rest = &bytes[..];
    for part in parts {
        let (piece, later) = rest.split_at(rest.len().min(part.len));
        call.write(part.address, piece)?;
        rest = later;
    }
    Ok(Verdict::Return(bytes.len() as i64))
}

/// `seq_open` takes `FMODE_PWRITE` away, and kernfs gives it back only to a file that is open to write.
fn takes_offset_to_write(server: &Server, file: FileNumber) -> bool {
    let open = &server.system.files[file];
    match server.texts.get(file) {
        Some(found) => !found.text.is_sequence(),
        None => open.is_dir() || open.flags & (libc::O_PATH | libc::O_ACCMODE) != libc::O_RDONLY,
    }
}

fn check_access(file: &OpenFile, direction: Direction) -> Handled<()> {
    let forbidding = match direction {
        Direction::In => libc::O_WRONLY,
        Direction::Out => libc::O_RDONLY,
    };
    if file.flags & libc::O_PATH != 0 || file.flags & libc::O_ACCMODE == forbidding {
        return Err(Halt::Errno(libc::EBADF));
    }
    Ok(())
}

fn read(
    server: &mut Server,
    call: &mut Call,
    file: FileNumber,
    offset: Option<u64>,
    len: usize,
) -> Handled<Vec<u8>> {
    if server.system.files[file].role == Role::Text {
        return texts::read(server, call, file, offset, len);
    }
    if server.system.files[file].handle.is_none() {
        let is_dir = server.system.files[file].is_dir();
        return Err(Halt::Errno(if is_dir { libc::EISDIR } else { libc::EBADF }));
    }
    server.enter_file(call, Operation::Read, file)?;
    usage::before_read(server, call, file, offset)?;
    server
        .system
        .read_file(file, offset, len)
        .map_err(Halt::Errno)
}

fn write(server: &mut Server, call: &mut Call, file: FileNumber, transfer: Transfer) -> Handled {
    if server.system.files[file].role == Role::Control {
        return control::obey_lines(server, call, &gather(call, transfer)?);
    }
    if server.system.files[file].role == Role::Text {
        return write_text(server, call, file, transfer);
    }
    if server.system.files[file].handle.is_none() {
        return Err(Halt::Errno(libc::EBADF));
    }
    server.enter_file(call, Operation::Write(None), file)?;
    let bytes = gather(call, transfer)?;
    usage::before_write(server, call, file, &bytes)?;
    if server.system.files[file]
        .path
        .ends_with(listeners::CONTROL_FILE)
    {
        listeners::register(server, call, file, &bytes)?;
    } else {
        server
            .system
            .write_file(file, transfer.offset, &bytes)
            .map_err(Halt::Errno)?;
    }
    if !bytes.is_empty() {
        server
            .watches
            .note_change_of_open(&server.system, file, Change::Contents);
    }
    Ok(Verdict::Return(bytes.len() as i64))
}

/// As `do_loop_readv_writev`, for a file that takes one buffer at a time.
fn write_text(server: &mut Server, call: &Call, file: FileNumber, transfer: Transfer) -> Handled {
    let mut total = 0;
    for part in parts_of(call, transfer)? {
        let bytes = call.read(part.address, part.len)?;
        match texts::write(server, call, file, &bytes) {
            Ok(taken) => total += taken,
            Err(halt) if total == 0 => return Err(halt),
            Err(_) => break,
        }
    }
    Ok(Verdict::Return(total as i64))
}

pub fn on_splice(server: &mut Server, call: &mut Call, splice: Splice) -> Handled {
    let [from, to] = [splice.from, splice.to].map(|fd| server.placeholders.file_at(call, fd));
    let Some(file) = to.or(from) else {
        return Ok(Verdict::Pass);
    };
    if call.name() == "splice" && call.arguments()[splice.len_argument] == 0 {
        return Ok(Verdict::Return(0));
    }
    if call.descriptor(splice.from).is_none() || call.descriptor(splice.to).is_none() {
        return Err(Halt::Errno(libc::EBADF));
    }
    let direction = if to.is_some() {
        Direction::Out
    } else {
        Direction::In
    };
    check_access(&server.system.files[file], direction)?;
    if server.system.files[file].is_dir() && !is_skipped(server, call, splice) {
        return Err(Halt::Errno(if splice.is_between_files {
            libc::EISDIR
        } else {
            libc::EINVAL
        }));
    }
    if splice.is_between_files {
        return Err(Halt::Errno(libc::EXDEV));
    }
    if to.is_none() && splice.offsets[1] == 0 {
        // A call cannot wait for its turn once the thread has made another in its place.
        server.enter_file(call, Operation::Read, file)?;
        if is_ready(call, splice.to, Direction::Out)? {
            return copy_out(server, call, file, splice);
        }
    }
    // Programs take this for a file that cannot do it, and read and write.
    Err(server.doubt(
        &format!("this `{}` with a cgroup's file", call.name()),
        libc::EINVAL,
    ))
}

fn is_skipped(server: &Server, call: &Call, splice: Splice) -> bool {
    !splice.is_between_files
        && call.arguments()[splice.len_argument] == 0
        && server.system.skips_empty_splice()
}

/// `sendfile` or `splice` from a simulated file. It may copy less than it has been asked for.
fn copy_out(server: &mut Server, call: &mut Call, file: FileNumber, splice: Splice) -> Handled {
    let [offset_address, _] = splice.offsets;
    let mut offset = None;
    if offset_address != 0 {
        offset = Some(call.get::<u64>(offset_address)?);
    }
    if offset.is_some_and(|offset| (offset as i64) < 0) {
        return Err(Halt::Errno(libc::EINVAL));
    }
    if is_skipped(server, call, splice) {
        return Ok(Verdict::Return(0));
    }
    let len = SPLICE_LEN_MAX.min(call.arguments()[splice.len_argument] as usize);
    let bytes = read(server, call, file, offset, len)?;
    let address = call.put_string(0, &bytes)?;
    let written = call.inject(
        Sysno::write,
        &[splice.to as u64, address, bytes.len() as u64],
    )?;
    if let Some(offset) = offset {
        call.put(offset_address, offset + written)?;
    }
    Ok(Verdict::Return(written as i64))
}
