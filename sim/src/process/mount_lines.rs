//! The lines of the host's `mountinfo`. See proc_pid_mountinfo(5).
// Only the cgroup simulator reads more of a line than its place and its type.
#![cfg_attr(not(feature = "cgroup"), allow(dead_code))]

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use super::COVER_SOURCE;

pub fn is_cgroup_type(kind: &[u8]) -> bool {
    matches!(kind, b"cgroup" | b"cgroup2" | b"cpuset")
}

pub struct MountLine<'a> {
    pub id: u32,
    pub parent: u32,
    /// All that follows the two ids.
    rest: &'a [u8],
    pub escaped_point: &'a [u8],
    /// Those of the mount.
    pub flags: &'a [u8],
    kind: &'a [u8],
    source: &'a [u8],
    /// Those of the file system.
    pub options: &'a [u8],
}

impl<'a> MountLine<'a> {
    pub fn all_in(table: &'a [u8]) -> impl Iterator<Item = Self> {
        table.split(|byte| *byte == b'\n').filter_map(Self::parse)
    }

    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut parts = line.splitn(3, |byte| *byte == b' ');
        let mut number = || str::from_utf8(parts.next()?).ok()?.parse().ok();
        let (id, parent) = (number()?, number()?);
        let rest = parts.next()?;
        let fields = Vec::from_iter(rest.split(|byte| *byte == b' '));
        let [
            _device,
            _root,
            escaped_point,
            flags,
            ..,
            b"-",
            kind,
            source,
            options,
        ] = fields[..]
        else {
            return None;
        };
        Some(Self {
            id,
            parent,
            rest,
            escaped_point,
            flags,
            kind,
            source,
            options,
        })
    }

    pub fn point(&self) -> PathBuf {
        let mut parts = self.escaped_point.split(|byte| *byte == b'\\');
        let mut point = parts.next().unwrap_or_default().to_vec();
        for part in parts {
            let (digits, rest) = part.split_at(part.len().min(3));
            point.extend(
                str::from_utf8(digits)
                    .ok()
                    .and_then(|digits| u8::from_str_radix(digits, 8).ok()),
            );
            point.extend(rest);
        }
        OsString::from_vec(point).into()
    }

    pub fn is_of_cgroups(&self) -> bool {
        is_cgroup_type(self.kind)
    }

    /// Whether it is one of the simulator's own.
    pub fn is_cover(&self) -> bool {
        self.kind == b"tmpfs" && self.source == COVER_SOURCE.to_bytes()
    }

    pub fn in_mountinfo(&self, parent: u32) -> Vec<u8> {
        [
            format!("{} {parent} ", self.id).as_bytes(),
            self.rest,
            b"\n",
        ]
        .concat()
    }

    /// As `show_vfsmnt`. The mount is read-only if either it or its file system is.
    pub fn in_mounts(&self) -> Vec<u8> {
        const MODE_LEN: usize = "rw".len();
        let mode = if self.options.starts_with(b"ro") {
            self.options
        } else {
            self.flags
        };
        let options = [
            &mode[..MODE_LEN],
            &self.flags[MODE_LEN..],
            &self.options[MODE_LEN..],
        ]
        .concat();
        [
            self.source,
            self.escaped_point,
            self.kind,
            &options,
            b"0 0\n",
        ]
        .join(&b' ')
    }
}
