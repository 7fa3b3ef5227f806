//! A user's cuFile, in a forked process.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::error::Error;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use libloading::Library;
use understudy_model::gds::sequence::{Mode, Process, SCRATCH_LEN, Step, perform};

use super::Conformance;
use crate::engine::{Reply, Subject};

/// Every argument is an integer or a pointer, and a callee ignores those that it does not have.
type Function = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64) -> i64;

struct Real {
    cufile: Library,
    driver: Result<Library, String>,
    folder: PathBuf,
    scratch: Vec<u8>,
    open: HashMap<i32, File>,
}

fn explained(error: libloading::Error) -> String {
    error
        .source()
        .map_or_else(|| error.to_string(), ToString::to_string)
}

fn load(path: &Path) -> Result<Library, String> {
    // SAFETY: this runs the library's initialisers, which is what the user has asked for, in a child process.
    unsafe { Library::new(path) }.map_err(explained)
}

fn find(library: &Library, name: &str) -> Result<Function, String> {
    let has_versions = !name.starts_with("cuFile") || name == "cuFileDriverClose";
    let newest = if has_versions {
        format!("{name}_v2")
    } else {
        name.into()
    };
    // SAFETY: the functions that a sequence calls fit `Function`, and no library is unloaded.
    unsafe {
        library
            .get::<Function>(newest)
            .or_else(|_| library.get(name))
    }
    .map(|found| *found)
    .map_err(explained)
}

impl Real {
    fn load(library: &Path, folder: &Path) -> Result<Self, String> {
        let cufile =
            load(library).and_then(|cufile| find(&cufile, "cuFileRead").map(|_| cufile))?;
        let (folder, scratch) = (folder.to_owned(), vec![0; SCRATCH_LEN]);
        Ok(Self {
            cufile,
            driver: load("libcuda.so.1".as_ref()),
            folder,
            scratch,
            open: HashMap::new(),
        })
    }

    fn path(&self, file: u8) -> PathBuf {
        self.folder.join(format!("{}-{file}", std::process::id()))
    }
}

impl Process for Real {
    fn call(&mut self, function: &str, arguments: &[u64]) -> Result<(i64, i32), String> {
        let library = if function.starts_with("cuFile") {
            &self.cufile
        } else {
            self.driver.as_ref()?
        };
        let (function, word) = (find(library, function)?, |index| {
            arguments.get(index).copied().unwrap_or(0)
        });
        // SAFETY: a sequence passes only pointers into the scratch, and what the libraries have given it.
        let result = unsafe {
            function(
                word(0),
                word(1),
                word(2),
                word(3),
                word(4),
                word(5),
                word(6),
            )
        };
        Ok((
            result,
            std::io::Error::last_os_error().raw_os_error().unwrap_or(0),
        ))
    }

    fn scratch(&mut self) -> (u64, &mut [u8]) {
        (
            self.scratch.as_mut_ptr().expose_provenance() as u64,
            &mut self.scratch,
        )
    }

    fn create(&mut self, file: u8, bytes: &[u8]) -> Result<(), String> {
        fs::write(self.path(file), bytes).map_err(|error| format!("cannot write a file: {error}"))
    }

    fn contents(&mut self, file: u8) -> Result<Vec<u8>, String> {
        fs::read(self.path(file)).map_err(|error| format!("cannot read a file: {error}"))
    }

    fn open(&mut self, file: u8, mode: Mode) -> Result<i32, String> {
        let flags = match mode {
            Mode::Append => libc::O_APPEND,
            Mode::NonBlocking => libc::O_NONBLOCK,
            Mode::NoFollow => libc::O_NOFOLLOW,
            _ => 0,
        };
        let path = if mode == Mode::Folder {
            self.folder.clone()
        } else {
            self.path(file)
        };
        let mut options = File::options();
        options
            .read(mode != Mode::WriteOnly)
            .write(!matches!(mode, Mode::ReadOnly | Mode::Folder))
            .custom_flags(flags);
        let opened = options
            .open(path)
            .map_err(|error| format!("cannot open a file: {error}"))?;
        Ok(*self
            .open
            .entry(opened.as_raw_fd())
            .insert_entry(opened)
            .key())
    }

    fn close(&mut self, descriptor: i32) {
        self.open.remove(&descriptor);
    }
}

/// It refuses a sequence only if the library cannot be loaded.
pub(super) fn subject(library: &Path, folder: &Path) -> Subject<Conformance> {
    let (library, folder, mut real) = (library.to_owned(), folder.to_owned(), None);
    Subject::from_fn("reference", move |steps: &Vec<Step>| {
        match real.get_or_insert_with(|| Real::load(&library, &folder)) {
            Ok(real) => Reply::Answer(perform(real, steps)),
            Err(reason) => {
                Reply::Refused(format!("--library cannot be loaded as cuFile: {reason}"))
            }
        }
    })
}
