//! A real process, as the model's host.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use understudy_model::Fault;
use understudy_model::gds::gpu::host::{File, FileId, Host, Opened};

use understudy_model::machine::{Chooser, FaultSite};

use crate::process::{Call, Memory};

pub struct Caller<'a, 'b> {
    pub call: &'a Call<'b>,
    pub chooser: &'a mut Chooser,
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

impl Caller<'_, '_> {
    fn link(&self, descriptor: i32) -> PathBuf {
        self.call
            .proc_fs()
            .descriptor_path(self.call.tid, descriptor)
    }

    fn in_proc(&self, name: &str) -> PathBuf {
        self.call.proc_fs().path(self.call.tid, name)
    }

    /// The part of a path that is the same in every run and checkout: what lies under the process's folder or its
    /// `TMPDIR`, and of any other the last two names.
    fn lasting_part(&self, path: &Path) -> io::Result<PathBuf> {
        let environment = fs::read(self.in_proc("environ"))?;
        let mut variables = environment.split(|byte| *byte == 0);
        let temporary = variables.find_map(|variable| variable.strip_prefix(b"TMPDIR="));
        let temporary =
            temporary.and_then(|folder| fs::canonicalize(OsStr::from_bytes(folder)).ok());
        let current = fs::read_link(self.in_proc("cwd"))?;
        for folder in temporary.into_iter().chain([current]) {
            if let Ok(rest) = path.strip_prefix(folder) {
                return Ok(rest.into());
            }
        }
        let above = path.components().count().saturating_sub(2);
        Ok(path.components().skip(above).collect())
    }

    fn reopen(&self, descriptor: i32) -> io::Result<Opened> {
        let (link, facts) = (
            self.link(descriptor),
            fs::read_to_string(self.in_proc(&format!("fdinfo/{descriptor}")))?,
        );
        let flags = facts
            .lines()
            .find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
        let (flags, kind) = (
            flags.ok_or(io::ErrorKind::InvalidData)?,
            fs::metadata(&link)?.file_type(),
        );
        let path = fs::read_link(&link)?;
        let mode = flags & libc::O_ACCMODE;
        let file =
            ((kind.is_file() || kind.is_block_device()) && flags & libc::O_PATH == 0).then(|| {
                OpenOptions::new()
                    .read(mode != libc::O_WRONLY)
                    .write(mode != libc::O_RDONLY)
                    .open(&link)
            });
        Ok(Opened {
            name: escaped(path.file_name().unwrap_or_default()),
            path: escaped(self.lasting_part(&path)?.as_os_str()),
            flags,
            file: file.transpose()?.map(|file| Rc::new(Reopened(file)) as _),
        })
    }
}

impl Host for Caller<'_, '_> {
    fn read(&self, address: u64, into: &mut [u8]) -> bool {
        self.call.read_into(address, into).is_ok()
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> bool {
        self.call.write(address, bytes).is_ok()
    }

    fn identify(&self, descriptor: i32) -> Option<FileId> {
        self.call.descriptor(descriptor).map(|file| file.id)
    }

    fn open(&mut self, descriptor: i32) -> Result<Opened, String> {
        self.reopen(descriptor)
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
