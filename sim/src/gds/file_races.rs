//! Compares the system calls that touch a range of a file with the transfers that are pending on it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use understudy_model::cpu::Span;
use understudy_model::gds::gpu::FileAccess;

use super::fall_back::{call_name, position};
use super::server::Server;
use crate::process::syscall::{DescriptorAction, FileAction, FileName, PathName, Splice, Syscall};
use crate::process::{Call, HostFile, Memory};

const FILE_LEN_MAX: u64 = i64::MAX as u64;

/// The calls that a server must see once a transfer has been pending. It sees `open` from the start.
pub fn traps(syscall: &Syscall) -> bool {
    matches!(
        syscall,
        Syscall::Transfer(_)
            | Syscall::Splice(_)
            | Syscall::File(_, FileAction::Truncate)
            | Syscall::Descriptor(_, DescriptorAction::Allocate)
    )
}

pub fn access(file: HostFile, range: Span, writes: bool) -> FileAccess {
    FileAccess {
        id: file.id,
        name: String::new(),
        range,
        writes,
    }
}

fn rest_of_file(offset: u64) -> Span {
    Span::new(offset, FILE_LEN_MAX.saturating_sub(offset))
}

fn file_at(call: &Call, name: PathName) -> Option<HostFile> {
    let path = name.read(call).ok()?;
    let path = call
        .proc_fs()
        .resolve(call.tid, name.folder, OsStr::from_bytes(&path));
    rustix::fs::stat(path).ok().map(HostFile::from)
}

/// One that cuts nothing off now would still cut off what a pending write puts there.
fn truncation(file: HostFile, len: u64) -> FileAccess {
    access(file, rest_of_file(len), len < file.len)
}

/// Only setting space aside changes no byte.
fn allocation(call: &Call, descriptor: i32) -> Option<FileAccess> {
    let [_, mode, offset, len, ..] = call.arguments();
    let has = |flags: i32| mode as i32 & flags != 0;
    let range = if has(libc::FALLOC_FL_COLLAPSE_RANGE | libc::FALLOC_FL_INSERT_RANGE) {
        rest_of_file(offset)
    } else if has(libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_ZERO_RANGE) {
        Span::new(offset, len)
    } else {
        return None;
    };
    Some(access(call.descriptor(descriptor)?, range, true))
}

fn copy(call: &Call, splice: Splice) -> Option<Vec<FileAccess>> {
    let start = |descriptor, address| match address {
        0 => position(call, descriptor),
        _ => call.get::<u64>(address).ok(),
    };
    let source = call.descriptor(splice.from)?;
    let wanted = call.arguments()[splice.len_argument].min(FILE_LEN_MAX);
    let read = Span::new(start(splice.from, splice.offsets[0])?, wanted);
    let mut written = Span::new(start(splice.to, splice.offsets[1])?, wanted);
    if source.kind.is_file() {
        written.len = wanted.min(source.len.saturating_sub(read.address));
    }
    Some(vec![
        access(source, read, false),
        access(call.descriptor(splice.to)?, written, true),
    ])
}

/// What a call other than a plain read or write is about to do to files.
fn accesses(call: &Call, syscall: &Syscall) -> Option<Vec<FileAccess>> {
    let one = match *syscall {
        Syscall::Splice(splice) => return copy(call, splice),
        Syscall::Descriptor(descriptor, DescriptorAction::Allocate) => {
            allocation(call, descriptor)?
        }
        Syscall::File(FileName::Descriptor(descriptor), FileAction::Truncate) => {
            truncation(call.descriptor(descriptor)?, call.arguments()[1])
        }
        Syscall::File(FileName::Path(name), FileAction::Truncate) => {
            truncation(file_at(call, name)?, call.arguments()[1])
        }
        Syscall::File(FileName::Path(name), FileAction::Open(flags))
            if flags & libc::O_TRUNC != 0 =>
        {
            truncation(file_at(call, name)?, 0)
        }
        _ => return None,
    };
    Some(vec![one])
}

impl Server {
    pub(super) fn check_file_races(&mut self, call: &mut Call, syscall: &Syscall) {
        let may_race = self.clients.get(&call.process).is_some_and(|client| {
            let gpu = client.gpu.as_ref();
            !client.is_comparing && gpu.is_some_and(|gpu| gpu.has_pending_transfers())
        });
        if may_race {
            for access in accesses(call, syscall).unwrap_or_default() {
                self.check_file_race(call, &access);
            }
        }
    }

    pub(super) fn check_file_race(&mut self, call: &mut Call, access: &FileAccess) {
        let name = call_name(call);
        self.with_gpu(call, 0, |gpu, host| gpu.host_transfers(host, name, access));
    }
}
