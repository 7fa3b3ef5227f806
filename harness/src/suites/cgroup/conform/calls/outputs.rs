//! What calls leave in memory, as text that is the same on any machine. All that is not compared is left out here.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use understudy_model::cgroup::{Errno, MOUNT_POINT};

/// The lines of `status` and `fdinfo` that do not describe the host.
const FIELDS: &str = "Umask Uid Gid Groups CapInh CapPrm CapEff CapBnd CapAmb NoNewPrivs Cpus_allowed Cpus_allowed_list Mems_allowed_list pos flags";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Form {
    Bytes,
    /// A list of pids, or a path in `/proc`.
    Pids,
    /// `status`, `fdinfo` or a table of mounts.
    Facts,
    /// The names of extended attributes, whose order nothing promises.
    Names,
    /// 32-bit numbers.
    Numbers,
    Stat,
    /// A `stat` of a file in `/proc`.
    Mode,
    Statx,
    Statfs,
    Entries,
    Notices,
    Lock,
    Polled,
    Set,
    Events,
}

/// What stands for the numbers that a machine chooses.
pub struct Names {
    /// By task.
    pids: Vec<u64>,
    /// In the order of their first appearance.
    inodes: Vec<u64>,
}

impl Names {
    pub fn new(pids: Vec<u64>) -> Self {
        Self {
            pids,
            inodes: Vec::new(),
        }
    }

    fn of_pid(&self, text: &str) -> String {
        let is_it = |pid: &u64| *pid != 0 && pid.to_string() == text;
        match self.pids.iter().position(is_it) {
            Some(task) => format!("task {task}"),
            None => text.into(),
        }
    }

    fn of_inode(&mut self, inode: u64) -> String {
        if !self.inodes.contains(&inode) {
            self.inodes.push(inode);
        }
        let place = self.inodes.iter().position(|known| *known == inode);
        format!("#{}", place.unwrap_or_default())
    }
}

/// A little-endian field. Whatever lies past the end is zero.
pub fn number(bytes: &[u8], offset: usize, len: usize) -> u64 {
    let field = bytes.iter().skip(offset).take(len);
    field
        .rev()
        .fold(0, |number, byte| number << 8 | u64::from(*byte))
}

pub fn error_name(code: i64) -> String {
    match code as i32 {
        libc::EINTR => "EINTR".into(),
        libc::ENXIO => "ENXIO".into(),
        libc::EFAULT => "EFAULT".into(),
        libc::ENOTTY => "ENOTTY".into(),
        libc::ESPIPE => "ESPIPE".into(),
        libc::EDEADLK => "EDEADLK".into(),
        libc::ELOOP => "ELOOP".into(),
        libc::ENODATA => "ENODATA".into(),
        libc::ENOTSOCK => "ENOTSOCK".into(),
        code => Errno::from_code(code).to_string(),
    }
}

impl Form {
    /// Whether a call that fills it returns the same number on any machine.
    pub fn has_fixed_len(self) -> bool {
        !matches!(self, Self::Pids | Self::Facts)
    }

    /// `returned` is the call's result.
    pub fn describe(self, bytes: &[u8], returned: usize, names: &mut Names) -> String {
        let filled = &bytes[..returned.min(bytes.len())];
        let field = |offset, len| number(bytes, offset, len);
        match self {
            Self::Bytes => format!("\"{}\"", filled.escape_ascii()),
            Self::Pids => pids(&String::from_utf8_lossy(filled), names),
            Self::Names => list(BTreeSet::from_iter(
                filled
                    .split_inclusive(|byte| *byte == 0)
                    .filter(|name| name.len() > 1)
                    .map(name_at),
            )),
            Self::Facts => facts(&String::from_utf8_lossy(filled)),
            Self::Numbers => list(
                bytes
                    .chunks(4)
                    .map(|word| format!("{:#x}", number(word, 0, 4))),
            ),
            Self::Stat => format!(
                "{{inode {}, links {}, mode {:o}, owner {}:{}, size {}, block size {}, blocks {}}}",
                names.of_inode(field(8, 8)),
                field(16, 8),
                field(24, 4),
                field(28, 4),
                field(32, 4),
                field(48, 8),
                field(56, 8),
                field(64, 8)
            ),
            Self::Mode => format!("{{mode {:o}, size {}}}", field(24, 4), field(48, 8)),
            Self::Statx => format!(
                "{{inode {}, links {}, mode {:o}, owner {}:{}, size {}, attributes {:#x}}}",
                names.of_inode(field(32, 8)),
                field(16, 4),
                field(28, 2),
                field(20, 4),
                field(24, 4),
                field(40, 8),
                field(8, 8)
            ),
            Self::Statfs => format!(
                "{{type {:#x}, block size {}, blocks {}, name length {}}}",
                field(0, 8),
                field(8, 8),
                field(16, 8),
                field(64, 8)
            ),
            Self::Entries => entries(filled),
            Self::Notices => notices(filled),
            Self::Lock => format!(
                "{{type {}, whence {}, start {}, length {}, pid {}}}",
                field(0, 2),
                field(2, 2),
                field(8, 8) as i64,
                field(16, 8) as i64,
                names.of_pid(&(field(24, 4) as i32).to_string())
            ),
            Self::Polled => list(
                bytes
                    .chunks(8)
                    .map(|entry| format!("{:#x}", number(entry, 6, 2))),
            ),
            Self::Set => list(
                (0..64)
                    .filter(|fd| field(0, 8) >> fd & 1 != 0)
                    .map(|fd| fd.to_string()),
            ),
            Self::Events => events(bytes, returned),
        }
    }
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

fn pids(text: &str, names: &Names) -> String {
    if text.starts_with('/') {
        // A removed file is marked only once its name has been looked up again.
        let parts = text
            .trim_end_matches(" (deleted)")
            .split('/')
            .map(|part| names.of_pid(part));
        return format!("{:?}", Vec::from_iter(parts).join("/"));
    }
    list(text.lines().map(|line| names.of_pid(line)))
}

fn facts(text: &str) -> String {
    let mut kept = Vec::new();
    for line in text.lines() {
        let name = line.split(':').next().unwrap_or_default();
        if FIELDS.split(' ').any(|field| field == name) {
            kept.push(line.replace('\t', " "));
        } else if let Some(start) = line.find(MOUNT_POINT) {
            // The ids of a mount come before.
            kept.push(line[start..].into());
        }
    }
    list(kept)
}

fn name_at(bytes: &[u8]) -> String {
    let name = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    name.escape_ascii().to_string()
}

/// Of `struct linux_dirent64`: the name, the type, and the position of the next.
fn entries(mut bytes: &[u8]) -> String {
    const NAME: usize = 19;
    let mut shown = Vec::new();
    while let Some((entry, rest)) = bytes.split_at_checked(number(bytes, 16, 2) as usize)
        && entry.len() > NAME
    {
        shown.push(format!(
            "{} {} {:#x}",
            name_at(&entry[NAME..]),
            entry[18],
            number(entry, 8, 8)
        ));
        bytes = rest;
    }
    list(shown)
}

/// Of `struct inotify_event`: all but the cookie.
fn notices(mut bytes: &[u8]) -> String {
    const NAME: usize = 16;
    let mut shown = Vec::new();
    while let Some((event, rest)) = bytes.split_at_checked(NAME + number(bytes, 12, 4) as usize) {
        let text = format!(
            "watch {} {:#x} {}",
            number(event, 0, 4),
            number(event, 4, 4),
            name_at(&event[NAME..])
        );
        shown.push(text.trim_end().into());
        bytes = rest;
    }
    list(shown)
}

/// Of `struct epoll_event`.
fn events(bytes: &[u8], count: usize) -> String {
    let events = bytes.chunks(12).take(count);
    let mut shown = Vec::from_iter(
        events.map(|event| format!("{} {:#x}", number(event, 4, 8), number(event, 0, 4))),
    );
    // The kernel announces changes to several files from a work queue, in an order that nothing promises.
    shown.sort();
    list(shown)
}
