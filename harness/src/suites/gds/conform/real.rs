//! A user's cuFile, in a process of its own.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_NOW};
use object::{Object, ObjectSymbol};
use understudy_model::gds::sequence::{Mode, Process, SCRATCH_LEN, Step, perform};

use super::oracle::{Conformance, Results};
use crate::engine::{Adapter, Driver, Launch, Reply, Response, Subject, decode, write_line};

/// Every argument is an integer or a pointer, and a callee ignores those that it does not have.
type Function = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64) -> i64;

/// By default, the compatibility mode fills a GiB of buffers each time that the driver opens.
const SMALL_POOL: &str =
    r#"{"properties": {"posix_pool_slab_size_kb": [4, 1024], "posix_pool_slab_count": [128, 16]}}"#;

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

fn load(path: &Path, flags: i32) -> Result<Library, String> {
    // SAFETY: this runs the library's initialisers, which is what the user has asked for, in a child process.
    unsafe { Library::open(Some(path), RTLD_NOW | flags) }.map_err(explained)
}

fn find(library: &Library, name: &str) -> Result<Function, String> {
    let has_versions =
        name == "cuFileDriverClose" || !(name.starts_with("cuFile") || name == "cuCtxSynchronize");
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

/// Whether it leaves most of cuFile to another library, which it must then be able to find.
fn is_wrapper(library: &Path) -> bool {
    let bytes = fs::read(library).unwrap_or_default();
    object::File::parse(&*bytes).is_ok_and(|file| {
        !file
            .dynamic_symbols()
            .any(|symbol| symbol.is_definition() && symbol.name() == Ok("cuFileHandleRegister"))
    })
}

impl Real {
    fn load(library: &Path, folder: &Path) -> Result<Self, String> {
        let driver = load("libcuda.so.1".as_ref(), 0);
        let mut flags = 0;
        if let Ok(driver) = &driver
            && !is_wrapper(library)
            && let Ok(compares) = find(driver, "understudyComparesCufile")
        {
            // SAFETY: the stand-in's function takes no arguments.
            unsafe { compares(0, 0, 0, 0, 0, 0, 0) };
            // The library's calls to its own functions would otherwise go to the stand-in for it.
            flags = libc::RTLD_DEEPBIND;
        }
        let cufile = load(library, flags)?;
        find(&cufile, "cuFileRead")?;
        Ok(Self {
            cufile,
            driver,
            folder: folder.to_owned(),
            scratch: vec![0; SCRATCH_LEN],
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

    fn has(&self, function: &str) -> bool {
        find(&self.cufile, function).is_ok()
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
fn answerer(
    library: &Path,
    folder: &Path,
    has_kernels: bool,
) -> impl FnMut(&Vec<Step>) -> Reply<Results> + Send + use<> {
    let library = library.to_owned();
    let folder = folder.to_owned();
    let mut real = None;
    move |steps| match real.get_or_insert_with(|| Real::load(&library, &folder)) {
        Ok(real) => Reply::Answer(perform(real, steps, has_kernels)),
        Err(reason) => Reply::Refused(format!("--library cannot be loaded as cuFile: {reason}")),
    }
}

/// The library on this host's own CUDA driver.
pub(super) fn subject(library: &Path, folder: &Path) -> Subject<Conformance> {
    Subject::from_fn("reference", answerer(library, folder, true))
}

/// The library on the stand-in for CUDA's driver, where it runs in its compatibility mode.
pub(super) fn simulated_subject(
    understudy: &Path,
    library: &Path,
    folder: &Path,
    kits: &Path,
) -> io::Result<Subject<Conformance>> {
    let configuration = folder.join("cufile.json");
    fs::write(&configuration, SMALL_POOL)?;
    let variable =
        |name: &str, path: &Path| [name.as_ref(), path.as_os_str()].join(OsStr::new("="));
    let words = [
        vec![
            "env".into(),
            // A worker that is killed leaves its stand-ins behind.
            variable("TMPDIR", kits),
            variable("CUFILE_ENV_PATH_JSON", &configuration),
            variable("CUFILE_LOGFILE_PATH", &folder.join("cufile.log")),
            understudy.into(),
        ],
        ["gds", "run", "--timeout", "1000h", "--"]
            .map(OsString::from)
            .into(),
        vec![
            understudy.into(),
            "gds".into(),
            "answer".into(),
            "--".into(),
            library.into(),
            folder.into(),
        ],
    ];
    let adapter = Adapter {
        launch: Launch::Program {
            words: words.concat(),
            variables: &[],
        },
        encode: write_line,
        decode,
        buffers: false,
    };
    Ok(Subject::driven("reference", Driver::Adapter(adapter)))
}

/// What [`simulated_subject`] runs: it answers each sequence on standard input.
pub fn answer(library: &Path, folder: &Path) -> io::Result<()> {
    let mut answer = answerer(library, folder, false);
    for line in io::stdin().lines() {
        let response: Response<Results> = answer(&serde_json::from_str(&line?)?).into();
        let mut reply = Vec::new();
        write_line(&response, &mut reply);
        io::stdout().write_all(&reply)?;
    }
    Ok(())
}
