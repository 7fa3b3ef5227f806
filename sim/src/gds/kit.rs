//! The stand-in libraries, their headers and the Python package, and how a program comes to use them.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use understudy_model::gds::codes::CUFILE;

use super::probes;
use crate::process::Program;

macro_rules! library {
    ($name:expr, $short:expr) => {
        (
            $name,
            $short,
            include_bytes!(concat!(env!("OUT_DIR"), "/", $name)),
        )
    };
}

macro_rules! texts {
    ($folder:literal: $($name:literal),*) => {
        [$(($name, include_str!(concat!("../../standin/", $folder, "/", $name)))),*]
    };
}

/// Each one's name, the name that a linker looks for, and its bytes. They are loaded in this order.
pub const LIBRARIES: [(&str, Option<&str>, &[u8]); 4] = [
    library!("libcufile.so.0", Some("libcufile.so")),
    library!("libcudart.so.13", Some("libcudart.so")),
    library!("libcudart.so.12", None),
    library!("libcuda.so.1", Some("libcuda.so")),
];

/// The headers before cuFile's codes have been filled in.
pub const TEMPLATES: [(&str, &str); 6] = texts!("include":
    "builtin_types.h", "cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "cufile.h", "driver_types.h");

/// The path and the text of each file of the device array for Python.
pub const PYTHON: [(&str, &str); 8] = texts!("python":
    "understudy_array/__init__.py", "understudy_array/_array.py", "understudy_array/_dlpack.py",
    "understudy_array/_alias/cupy.py", "understudy_array/as_cupy.py", "understudy_array/cuda.py",
    "understudy_array/py.typed", "understudy_array/testing.py");

/// Each header's name and text.
pub fn headers() -> [(&'static str, String); 6] {
    const LIST: &str = "#define UNDERSTUDY_CUFILE_ERRORS(EACH)";
    let codes = CUFILE
        .iter()
        .map(|(code, name, words)| format!(" \\\n    EACH({code}, {name}, {words:?})"));
    let list = String::from_iter([LIST.to_owned()].into_iter().chain(codes));
    TEMPLATES.map(|(name, text)| (name, text.replace(LIST, &list)))
}

/// The loader's lists have no way to quote.
fn can_be_listed(path: &Path) -> bool {
    let bytes = path.as_os_str().as_bytes();
    path.is_absolute() && !bytes.iter().any(|byte| b" :;$".contains(byte))
}

/// A folder with all that a program is given.
pub(super) fn temporary() -> io::Result<tempfile::TempDir> {
    let mut parent = std::env::temp_dir().canonicalize().unwrap_or_default();
    if !can_be_listed(&parent) {
        parent = PathBuf::from("/tmp");
    }
    let folder = tempfile::Builder::new()
        .prefix("understudy-gds-")
        .tempdir_in(parent)?;
    for (name, short, bytes) in LIBRARIES {
        std::fs::write(folder.path().join(name), bytes)?;
        if let Some(short) = short {
            std::os::unix::fs::symlink(name, folder.path().join(short))?;
        }
    }
    let python = folder.path().join("python");
    for name in ["understudy_array", "understudy_array/_alias"] {
        let package = python.join(name);
        std::fs::create_dir_all(&package)?;
        // Python would otherwise change files here in the first run, which no snapshot could then be taken of.
        std::fs::write(package.join("__pycache__"), "")?;
    }
    for (name, text) in PYTHON {
        std::fs::write(python.join(name), text)?;
    }
    probes::write_files(folder.path())?;
    Ok(folder)
}

/// Whether a value goes before those that a variable has, or after them.
enum Position {
    First,
    Last,
}

fn add_to_list(environment: &mut Vec<OsString>, name: &str, value: OsString, position: Position) {
    let start = format!("{name}=");
    let index = environment
        .iter()
        .position(|entry| entry.as_bytes().starts_with(start.as_bytes()));
    let mut values = Vec::new();
    if let Some(index) = index {
        let old = environment.remove(index);
        values.push(OsStr::from_bytes(&old.as_bytes()[start.len()..]).to_owned());
    }
    match position {
        Position::First => values.insert(0, value),
        Position::Last => values.push(value),
    }
    values.retain(|value| !value.is_empty());
    let mut entry = OsString::from(start);
    entry.push(values.join(OsStr::new(":")));
    environment.push(entry);
}

/// Preloading wins over a program's own search paths, and over a Python package's copy.
pub(super) fn preloading(program: &Program, folder: &Path) -> Program {
    let mut program = program.clone();
    let environment = &mut program.environment;
    let libraries = LIBRARIES.map(|(name, ..)| folder.join(name).into_os_string());
    add_to_list(
        environment,
        "LD_PRELOAD",
        libraries.join(OsStr::new(":")),
        Position::First,
    );
    add_to_list(
        environment,
        "LD_LIBRARY_PATH",
        folder.into(),
        Position::First,
    );
    add_to_list(
        environment,
        "PYTHONPATH",
        folder.join("python").into(),
        Position::Last,
    );
    // The address sanitiser wants to be loaded first, and its leak check does not work under ptrace.
    let sanitiser = "verify_asan_link_order=0:detect_leaks=0";
    add_to_list(
        environment,
        "ASAN_OPTIONS",
        sanitiser.into(),
        Position::First,
    );
    program
}
