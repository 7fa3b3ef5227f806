//! The stand-in libraries and their headers, and how a program comes to use them.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use understudy_model::gds::codes::CUFILE;

use crate::process::Program;

macro_rules! library {
    ($name:literal, $short:expr) => {
        (
            $name,
            $short,
            include_bytes!(concat!(env!("OUT_DIR"), "/", $name)),
        )
    };
}

/// Each one's name, the name that a linker looks for, and its bytes.
pub const LIBRARIES: [(&str, Option<&str>, &[u8]); 4] = [
    library!("libcufile.so.0", Some("libcufile.so")),
    library!("libcudart.so.12", Some("libcudart.so")),
    library!("libcudart.so.13", None),
    library!("libcuda.so.1", Some("libcuda.so")),
];

/// The headers before cuFile's codes have been filled in.
pub const TEMPLATES: [(&str, &str); 3] = [
    ("cuda.h", include_str!("../../standin/include/cuda.h")),
    (
        "cuda_runtime.h",
        include_str!("../../standin/include/cuda_runtime.h"),
    ),
    ("cufile.h", include_str!("../../standin/include/cufile.h")),
];

/// Each header's name and text.
pub fn headers() -> [(&'static str, String); 3] {
    const LIST: &str = "#define UNDERSTUDY_CUFILE_ERRORS(EACH)";
    let codes = CUFILE
        .iter()
        .map(|(code, name, words)| format!(" \\\n    EACH({code}, {name}, {words:?})"));
    let list = String::from_iter([LIST.to_owned()].into_iter().chain(codes));
    TEMPLATES.map(|(name, text)| (name, text.replace(LIST, &list)))
}

pub(super) fn temporary_libraries() -> io::Result<tempfile::TempDir> {
    // The loader's lists have no way to quote.
    let can_be_listed = |path: &PathBuf| {
        path.is_absolute()
            && !path
                .as_os_str()
                .as_bytes()
                .iter()
                .any(|byte| b" :;$".contains(byte))
    };
    let parent = Some(std::env::temp_dir())
        .filter(can_be_listed)
        .unwrap_or_else(|| "/tmp".into());
    let folder = tempfile::Builder::new()
        .prefix("understudy-gds-")
        .tempdir_in(parent)?;
    for (name, short, bytes) in LIBRARIES {
        std::fs::write(folder.path().join(name), bytes)?;
        short
            .map(|short| std::os::unix::fs::symlink(name, folder.path().join(short)))
            .transpose()?;
    }
    Ok(folder)
}

/// Preloading wins over a program's own search paths, and over a Python package's copy.
pub(super) fn preloading(program: &Program, folder: &Path) -> Program {
    let mut program = program.clone();
    let libraries = LIBRARIES
        .map(|(name, ..)| folder.join(name).into_os_string())
        .join(OsStr::new(":"));
    // The address sanitiser wants to be loaded first, and its leak check does not work under ptrace.
    let additions: [(&str, OsString); 3] = [
        ("LD_PRELOAD=", libraries),
        ("LD_LIBRARY_PATH=", folder.into()),
        (
            "ASAN_OPTIONS=",
            "verify_asan_link_order=0:detect_leaks=0".into(),
        ),
    ];
    for (name, mut value) in additions {
        let position = program
            .environment
            .iter()
            .position(|entry| entry.as_bytes().starts_with(name.as_bytes()));
        if let Some(old) = position
            .map(|position| program.environment.remove(position))
            .filter(|old| old.len() > name.len())
        {
            value.extend([
                ":".as_ref(),
                OsStr::from_bytes(&old.as_bytes()[name.len()..]),
            ]);
        }
        program
            .environment
            .push([name.into(), value].join(OsStr::new("")));
    }
    program
}
