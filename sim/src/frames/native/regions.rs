//! What `/proc` says of a process's memory.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use understudy_model::cpu::Span;

use super::files::VDSO;
use crate::process::debugger::{Tracee, pid_of};

/// A line of `maps`. See proc_pid_maps(5).
pub struct Region {
    pub span: Span,
    pub is_code: bool,
    /// Whether the program may write to it, or shares it with its file.
    pub can_change: bool,
    pub offset: u64,
    /// That of its file, or the vDSO's name.
    pub path: Option<PathBuf>,
}

/// A thread that has been killed has none.
pub fn of(tracee: Tracee) -> Vec<Region> {
    // A path need not be text.
    let table = std::fs::read(format!("/proc/{}/maps", pid_of(tracee))).unwrap_or_default();
    table
        .split(|byte| *byte == b'\n')
        .filter_map(parse)
        .collect()
}

fn parse(line: &[u8]) -> Option<Region> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut next_text = || str::from_utf8(fields.next()?).ok();
    let (start, end) = next_text()?.split_once('-')?;
    let (permissions, offset) = (next_text()?, next_text()?);
    let name = fields.nth(2).unwrap_or_default().trim_ascii_start();
    let number = |text| u64::from_str_radix(text, 16).ok();
    let has_path = name.starts_with(b"/") || name == VDSO.as_bytes();
    Some(Region {
        span: Span::new(number(start)?, number(end)? - number(start)?),
        is_code: permissions.contains('x'),
        can_change: permissions.contains(['w', 's']),
        offset: number(offset)?,
        path: has_path.then(|| OsStr::from_bytes(name).into()),
    })
}
