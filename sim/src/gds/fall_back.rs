//! Plain reads and writes, as a program makes them beside cuFile's or in their place.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::FileType;
use understudy_model::Fault;
use understudy_model::cpu::Span;
use understudy_model::gds::gpu::host::Host;
use understudy_model::gds::gpu::{Event, half_of};
use understudy_model::machine::FaultSite;

use super::caller::{self, Caller};
use super::file_races;
use super::server::Server;
use crate::process::syscall::{Buffer, Buffers, Direction, Transfer};
use crate::process::{Call, Halt, Handled, HostFile, Verdict};

const PAGE: u64 = 4096;
/// Of `read`, `pread` and their kin: the number of bytes, or of buffers.
const LEN_ARGUMENT: usize = 2;
const SYSTEM_FOLDERS: [&str; 8] = [
    "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sys", "/usr",
];
const CODE_EXTENSIONS: [&str; 5] = ["so", "py", "pyc", "pth", "cfg"];

/// Whether a program that opens this may be loading or saving data, and not just starting.
pub fn may_hold_data(call: &Call, folder: Option<i32>, path: &[u8], flags: i32) -> bool {
    let path = Path::new(OsStr::from_bytes(path));
    let text = path.to_string_lossy();
    let is_systems = SYSTEM_FOLDERS.iter().any(|system| path.starts_with(system))
        && !path.starts_with("/dev/shm");
    let is_code = text.contains("/lib/python")
        || text.contains("/__pycache__/")
        || text.contains(".so.")
        || path
            .extension()
            .is_some_and(|own| CODE_EXTENSIONS.iter().any(|code| own == *code));
    if is_systems || is_code {
        return false;
    }
    flags & libc::O_CREAT != 0
        || call
            .proc_fs()
            .resolve(call.tid, folder, path.as_os_str())
            .is_file()
}

/// As a program's source has it.
pub fn call_name(call: &Call) -> &'static str {
    call.name().trim_end_matches("64")
}

pub fn position(call: &Call, descriptor: i32) -> Option<u64> {
    call.proc_fs()
        .descriptor_field(call.tid, descriptor, "pos", 10)
}

/// A plain transfer on a regular file.
struct Plain {
    transfer: Transfer,
    parts: Vec<Buffer>,
    file: HostFile,
    /// What it would move, which ends with the file for a read.
    range: Span,
}

impl Plain {
    fn of(call: &Call, transfer: Transfer, parts: Vec<Buffer>) -> Option<Self> {
        let file = call
            .descriptor(transfer.fd)
            .filter(|file| file.kind == FileType::RegularFile)?;
        let start = transfer.offset.or_else(|| position(call, transfer.fd))?;
        let len = parts
            .iter()
            .fold(0u64, |len, part| len.saturating_add(part.len as u64));
        Some(Self {
            transfer,
            parts,
            file,
            range: Span::new(start, len),
        })
    }

    /// The length argument with which it moves about half, and how many bytes that is.
    fn shortened(&self, call: &Call) -> Option<(u64, u64)> {
        let mut len = self.range.len;
        if self.transfer.direction == Direction::In {
            len = len.min(self.file.len.saturating_sub(self.range.address));
        }
        let (argument, half) = match self.transfer.buffers {
            Buffers::One(_) => (half_of(len), half_of(len)),
            _ => {
                let kept = &self.parts[..self.parts.len() / 2];
                (
                    kept.len() as u64,
                    kept.iter().map(|part| part.len as u64).sum(),
                )
            }
        };
        let flags = call
            .proc_fs()
            .descriptor_field(call.tid, self.transfer.fd, "flags", 8)?;
        let is_direct = flags & libc::O_DIRECT as u64 != 0;
        if half == 0 || half >= len || (is_direct && !half.is_multiple_of(PAGE)) {
            return None;
        }
        Some((argument, half))
    }
}

impl Server {
    pub(super) fn on_plain_transfer(&mut self, call: &mut Call, transfer: Transfer) -> Handled {
        let Some(client) = self.clients.get(&call.process) else {
            return Ok(Verdict::Pass);
        };
        let Some(gpu) = client.gpu.as_ref().filter(|_| !client.is_comparing) else {
            return Ok(Verdict::Pass);
        };
        let may_race = gpu.has_pending_transfers();
        let may_fail = self.chooser.is_enabled()
            && !self.settings.files.is_empty()
            && (gpu.has_been_refused() || !client.offered.is_empty());
        if !may_race && !may_fail && client.guards.is_empty() {
            return Ok(Verdict::Pass);
        }
        let Ok(parts) = transfer.buffers.parts(call) else {
            return Ok(Verdict::Pass);
        };
        let writes_memory = transfer.direction == Direction::In;
        let mut spans = parts
            .iter()
            .map(|part| Span::new(part.address, part.len as u64));
        if let Some(span) = spans.find(|span| client.guards.against(*span, writes_memory).is_some())
        {
            self.on_touch(call, span, writes_memory)?;
            return Err(Halt::Repeat);
        }
        let Some(plain) = Plain::of(call, transfer, parts) else {
            return Ok(Verdict::Pass);
        };
        let path = if may_fail {
            self.fall_back_path(call, &plain)
        } else {
            None
        };
        let name = call_name(call);
        if let Some(path) = &path {
            call.take_turn(|| FaultSite::new(name, path))?;
        }
        if may_race {
            let access = file_races::access(plain.file, plain.range, !writes_memory);
            self.check_file_race(call, &access);
        }
        match path {
            Some(path) => self.inject_faults(call, &plain, &path),
            None => Ok(Verdict::Pass),
        }
    }

    /// The path of a file that cuFile has had in the run without faults, once this process may be falling back.
    fn fall_back_path(&self, call: &Call, plain: &Plain) -> Option<String> {
        let client = self.clients.get(&call.process)?;
        let path = match client.offered.get(&plain.file.id) {
            Some(path) => path.clone(),
            None if client.gpu.as_ref()?.has_been_refused() => {
                caller::lasting_path(call, plain.transfer.fd).ok()?
            }
            None => return None,
        };
        self.settings.files.get(&path).cloned()
    }

    fn inject_faults(&mut self, call: &mut Call, plain: &Plain, path: &str) -> Handled {
        let name = call_name(call);
        if plain.range.len == 0 {
            return Ok(Verdict::Pass);
        }
        if self.strikes_plain(
            call,
            Fault::IoError,
            path,
            format!("the next {name} of {path} fails with EIO"),
        ) {
            return Err(Halt::Errno(libc::EIO));
        }
        if let Some((argument, len)) = plain.shortened(call)
            && self.strikes_plain(
                call,
                Fault::ShortTransfer,
                path,
                format!("the next {name} of {path} stops after {len} bytes"),
            )
        {
            let mut arguments = call.arguments();
            arguments[LEN_ARGUMENT] = argument;
            return Ok(Verdict::Rewrite(arguments));
        }
        Ok(Verdict::Pass)
    }

    fn strikes_plain(&mut self, call: &mut Call, fault: Fault, path: &str, effect: String) -> bool {
        let name = call_name(call);
        let origin = self.with_gpu(call, 0, |_, host: &mut Caller| {
            if host.strikes(fault, name, Some(path)) {
                Some(host.origin())
            } else {
                None
            }
        });
        let Some(origin) = origin.flatten() else {
            return false;
        };
        self.record(
            call,
            Event::Fault(format!("{fault}: {effect}"), vec![origin]),
        );
        true
    }
}
