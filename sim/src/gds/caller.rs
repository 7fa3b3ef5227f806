//! A real process, as the model's host.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use understudy_model::Fault;
use understudy_model::cpu::Span;
use understudy_model::gds::gpu::host::{Configuration, File, FileId, Host, Opened, Origin};
use understudy_model::machine::{Chooser, FaultSite};

use super::configuration;
use super::guards::Guards;
use super::origins::{Origins, Threads};
use crate::process::{Call, Memory};

pub struct Caller<'a, 'b> {
    pub call: &'a mut Call<'b>,
    pub chooser: &'a mut Chooser,
    pub guards: &'a mut Guards,
    pub threads: &'a mut Threads,
    pub origins: &'a mut Origins,
    pub kit: &'a Path,
    /// The address of the path of its `cufile.json`, or null.
    pub configuration_path: u64,
}

/// It is opened without `O_DIRECT`, so any alignment works, as it does with cuFile.
struct Reopened(fs::File);

/// Repeats a read or a write until it has done `len` bytes or can do no more.
fn persist(len: usize, mut step: impl FnMut(usize) -> io::Result<usize>) -> Result<usize, i32> {
    let mut done = 0;
    while done < len {
        match step(done) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if done == 0 => return Err(error.raw_os_error().unwrap_or(libc::EIO)),
            Ok(0) | Err(_) => break,
            Ok(count) => done += count,
        }
    }
    Ok(done)
}

impl File for Reopened {
    fn read_at(&self, into: &mut [u8], offset: u64) -> Result<usize, i32> {
        persist(into.len(), |done| {
            self.0.read_at(&mut into[done..], offset + done as u64)
        })
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> Result<usize, i32> {
        persist(bytes.len(), |done| {
            self.0.write_at(&bytes[done..], offset + done as u64)
        })
    }
}

fn escaped(name: &OsStr) -> String {
    name.as_bytes().escape_ascii().to_string()
}

/// The part of a descriptor's path that is the same in every run and checkout: what lies under the process's folder or
/// its `TMPDIR`, and of any other the last two names.
pub fn lasting_path(call: &Call, descriptor: i32) -> io::Result<String> {
    let proc_fs = call.proc_fs();
    let path = fs::read_link(proc_fs.descriptor_path(call.tid, descriptor))?;
    let environment = fs::read(proc_fs.path(call.tid, "environ"))?;
    let mut variables = environment.split(|byte| *byte == 0);
    let temporary = variables.find_map(|variable| variable.strip_prefix(b"TMPDIR="));
    let temporary = temporary.and_then(|folder| fs::canonicalize(OsStr::from_bytes(folder)).ok());
    let current = fs::read_link(proc_fs.path(call.tid, "cwd"))?;
    for folder in temporary.into_iter().chain([current]) {
        if let Ok(rest) = path.strip_prefix(folder) {
            return Ok(escaped(rest.as_os_str()));
        }
    }
    let above = path.components().count().saturating_sub(2);
    Ok(escaped(
        PathBuf::from_iter(path.components().skip(above)).as_os_str(),
    ))
}

/// Of the flags that the model looks at, only `O_NOFOLLOW` has another value on another host.
fn as_on_x86_64(flags: i32) -> i32 {
    const O_NOFOLLOW: i32 = 0o40_0000;
    let others = flags & !(O_NOFOLLOW | libc::O_NOFOLLOW);
    if flags & libc::O_NOFOLLOW == 0 {
        others
    } else {
        others | O_NOFOLLOW
    }
}

fn reopen(call: &Call, descriptor: i32) -> io::Result<Opened> {
    let link = call.proc_fs().descriptor_path(call.tid, descriptor);
    let flags = call
        .proc_fs()
        .descriptor_field(call.tid, descriptor, "flags", 8);
    let flags = flags.ok_or(io::ErrorKind::InvalidData)? as i32;
    let kind = fs::metadata(&link)?.file_type();
    let mut file: Option<Rc<dyn File>> = None;
    if (kind.is_file() || kind.is_block_device()) && flags & libc::O_PATH == 0 {
        let mode = flags & libc::O_ACCMODE;
        let opened = OpenOptions::new()
            .read(mode != libc::O_WRONLY)
            .write(mode != libc::O_RDONLY)
            .open(&link)?;
        file = Some(Rc::new(Reopened(opened)));
    }
    Ok(Opened {
        name: escaped(fs::read_link(&link)?.file_name().unwrap_or_default()),
        path: lasting_path(call, descriptor)?,
        flags: as_on_x86_64(flags),
        file,
    })
}

impl Caller<'_, '_> {
    /// A path of the process's, as the supervisor can open it.
    fn resolve(&self, path: &[u8]) -> PathBuf {
        self.call
            .proc_fs()
            .resolve(self.call.tid, None, OsStr::from_bytes(path))
    }
}

impl Host for Caller<'_, '_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        let span = Span::new(address, into.len() as u64);
        self.guards.lift(self.call, span, false).is_ok()
            && self.call.read_into(address, into).is_ok()
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> bool {
        let span = Span::new(address, bytes.len() as u64);
        self.guards.lift(self.call, span, true).is_ok() && self.call.write(address, bytes).is_ok()
    }

    fn origin(&mut self) -> Origin {
        self.origins.of(self.call, self.threads, self.kit)
    }

    fn configuration(&mut self) -> Result<Configuration, String> {
        match self.call.string(self.configuration_path) {
            Ok(path) if !path.is_empty() => configuration::read(&self.resolve(&path)),
            _ => Ok(Configuration::new()),
        }
    }

    fn create(&mut self, path: &[u8], text: &str) -> bool {
        fs::write(self.resolve(path), text).is_ok()
    }

    fn identify(&self, descriptor: i32) -> Option<FileId> {
        self.call.descriptor(descriptor).map(|file| file.id)
    }

    fn open(&mut self, descriptor: i32) -> Result<Opened, String> {
        reopen(self.call, descriptor)
            .map_err(|error| format!("the stand-in cannot open the file a second time: {error}"))
    }

    fn strikes(&mut self, fault: Fault, at: &str, file: Option<&str>) -> bool {
        let site = FaultSite {
            is_piecewise: file.is_some(),
            ..FaultSite::new(at, file.unwrap_or_default())
        };
        self.chooser.strikes(fault, &site)
    }
}
