//! The programs that set-up runs, and the files that it looks for.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::engine::lifeline;
use crate::error::{Error, Result};

/// How many of a failed program's last lines an error shows.
const LINES_SHOWN: usize = 15;

/// Finds the newest recent `NAME-VERSION`, as Debian names its LLVM tools, or else `NAME`.
pub fn find_program(name: &str, debian_package: &str) -> Result<PathBuf> {
    let mut names = (16..40)
        .rev()
        .map(|version| format!("{name}-{version}"))
        .chain([name.to_owned()]);
    names
        .find_map(|name| which::which(name).ok())
        .ok_or_else(|| {
            Error::not_ready(format!(
                "`{name}` is missing; on Debian, install {debian_package}"
            ))
        })
}

/// Runs a program to its end, and returns its standard output. Nothing that it starts outlives
/// it, or this process.
pub fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let cannot_run = |error| Error::not_ready(format!("cannot run `{program}`: {error}"));
    let _lifeline = lifeline::attach(command).map_err(cannot_run)?;
    let output = command.stdin(Stdio::null()).output().map_err(cannot_run)?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let log = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<&str> = log.lines().collect();
    Err(Error::new(format!(
        "`{program}` failed with {}:\n{}",
        output.status,
        lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n")
    )))
}

/// The path itself if it is a file, and otherwise the first file of this name under it.
pub fn find_file(path: &Path, name: &str) -> Option<PathBuf> {
    let mut files = walkdir::WalkDir::new(path)
        .sort_by_file_name()
        .into_iter()
        .flatten();
    let found =
        files.find(|file| (file.depth() == 0 || file.file_name() == name) && file.path().is_file());
    found.map(walkdir::DirEntry::into_path)
}
