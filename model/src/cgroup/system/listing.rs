//! Reading an open directory, as `kernfs_fop_readdir` does. A position is a name's hash, so it survives changes.

use std::ffi::OsString;
use std::path::Path;

use super::open_files::FileNumber;
use super::{Answer, FileSystem, Operation, System};
use crate::cgroup::Entry;
use crate::cgroup::directories::name_hash;
use crate::cgroup::errno::{EINVAL, ENOENT, ENOTDIR};

/// The position after the last name.
const END: u64 = i32::MAX as u64;

/// A name in a directory.
#[allow(missing_docs)]
pub struct Listed {
    pub name: OsString,
    pub inode: u64,
    pub is_dir: bool,
    pub is_link: bool,
    pub next_position: u64,
}

impl System {
    /// Whether the next read of a directory is its first. Faults and the journal take the later ones as part of that.
    pub fn begins_listing(&self, number: FileNumber) -> bool {
        self.files[number].position == 0 || !self.files[number].has_been_listed
    }

    /// As `getdents`. `take` is given each name, and says whether that had room.
    pub fn list_file(
        &mut self,
        number: FileNumber,
        mut take: impl FnMut(&Listed) -> bool,
    ) -> Answer<()> {
        if !self.files[number].is_dir() {
            return Err(ENOTDIR.code());
        }
        let path = self.current_path(number).ok_or(ENOENT.code())?;
        let start = self.files[number].position;
        let names = self.names_from(number, &path, start)?;
        self.files.get_mut(number).has_been_listed = true;
        for (index, (position, entry)) in names.iter().enumerate() {
            let listed = Listed {
                inode: self.inode_of(&path.join(&entry.name), entry.is_dir),
                is_link: path.as_os_str().is_empty() && self.link(&entry.name).is_some(),
                name: entry.name.clone(),
                is_dir: entry.is_dir,
                next_position: names.get(index + 1).map_or(END, |(next, _)| *next),
            };
            if !take(&listed) {
                self.files.get_mut(number).position = *position;
                return if index == 0 {
                    Err(EINVAL.code())
                } else {
                    Ok(())
                };
            }
        }
        self.files.get_mut(number).position = END;
        Ok(())
    }

    /// Each with its position. The right to read was checked when the directory was opened.
    fn names_from(
        &mut self,
        number: FileNumber,
        path: &Path,
        start: u64,
    ) -> Answer<Vec<(u64, Entry)>> {
        let mut entries = Vec::new();
        if self.begins_listing(number) {
            entries = self.plain(Operation::List, path, "", |fs| fs.for_root().read_dir(path))?;
        } else {
            let fs = self.fs.for_root();
            self.record_footprint(Operation::List, path, &fs, true, false);
            if start < END {
                entries = fs.read_dir(path).unwrap_or_default();
            }
        }
        let dots = [".", ".."].map(|name| Entry {
            name: name.into(),
            is_dir: true,
        });
        let mut names = Vec::from_iter((0..).zip(dots));
        let has_hashes = self.mount_of(path).1 != FileSystem::Tmpfs;
        let char_is_signed = self.fs.profile().char_is_signed;
        for entry in entries {
            let position = if has_hashes {
                name_hash(entry.name.as_encoded_bytes(), char_is_signed).into()
            } else {
                names.len() as u64
            };
            names.push((position, entry));
        }
        names.retain(|(position, _)| *position >= start);
        Ok(names)
    }
}
