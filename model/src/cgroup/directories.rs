//! The calls that list and change directories. Each makes its checks in the kernel's order,
//! because that decides the errno when several apply.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::credentials::Capability;
use super::descriptions::IS_CGROUP;
use super::errno::*;
use super::files::FileId;
use super::paths::{MISSING, NO_DIRECTORY, Node, Place, READ_ONLY};
use super::permissions::{Metadata, READ, SEARCH, STICKY, WRITE};
use super::state::{Cgroupfs, Id};

const TAKEN: &str = "a cgroup or an interface file has that name";
const MAY_NOT_CHANGE: &str = "the caller may not write to the directory";
const NEWLINE: &str = "a cgroup's name cannot hold a newline";

/// One entry of a directory, from [`Cgroupfs::read_dir`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Entry {
    /// The entry's name, without the directory's path.
    pub name: OsString,
    /// Whether the entry is a directory. A symbolic link to a hierarchy is not.
    pub is_dir: bool,
}

/// What the kernel sorts a directory by.
pub fn name_hash(name: &[u8], char_is_signed: bool) -> u32 {
    const GOLDEN_RATIO: u64 = 0x61c8_8646_80b5_83eb;
    let sum = name.iter().fold(0u64, |sum, byte| {
        let code = if char_is_signed {
            *byte as i8 as u64
        } else {
            u64::from(*byte)
        };
        sum.wrapping_add(code << 4)
            .wrapping_add(code >> 4)
            .wrapping_mul(11)
    });
    match (sum.wrapping_mul(GOLDEN_RATIO) >> 32) as u32 & 0x7fff_ffff {
        dots @ 0..2 => dots + 2,
        hash => hash.min(0x7fff_fffe),
    }
}

impl Cgroupfs {
    /// The names in a directory, in the kernel's order, without `.` and `..`.
    pub fn read_dir(&self, path: impl AsRef<Path>) -> Result<Vec<Entry>> {
        let node = Some(self.resolve(path.as_ref())?)
            .filter(|node| node.is_dir())
            .ok_or(NO_DIRECTORY)?;
        self.require(node, READ, "the caller may not list the cgroup")?;
        let entry = |name: &[u8], is_dir| Entry {
            name: OsStr::from_bytes(name).into(),
            is_dir,
        };
        let Node::Cgroup(id) = node else {
            let made = self.machine.mounts.iter().flat_map(|mount| {
                [entry(mount.folder.as_bytes(), true)]
                    .into_iter()
                    .chain(mount.links().map(|link| entry(link.as_bytes(), false)))
            });
            return Ok(made.collect::<Vec<_>>().into_iter().rev().collect());
        };
        let signed = self.profile().char_is_signed;
        let files = self
            .files_in(id)
            .filter(|file| !self.hides(id, *file))
            .map(FileId::row);
        let mut names: Vec<_> = files
            .map(|file| (file.hash, file.name.as_bytes(), false))
            .collect();
        names.extend(
            self[id]
                .names
                .keys()
                .map(|name| (name_hash(name, signed), &**name, true)),
        );
        names.sort_unstable();
        Ok(names
            .into_iter()
            .map(|(_, name, is_dir)| entry(name, is_dir))
            .collect())
    }

    /// Makes a cgroup with mode 755.
    pub fn mkdir(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.mkdir_with_mode(path, 0o755)
    }

    /// Makes a cgroup with these permission bits. The model has no umask.
    pub fn mkdir_with_mode(&mut self, path: impl AsRef<Path>, mode: u32) -> Result<()> {
        let place = self.place(path.as_ref())?;
        let parent = self.may_create(&Place {
            ends_in_slash: false,
            ..place
        })?;
        EINVAL.when(place.name.contains(&b'\n'), NEWLINE)?;
        for (level, id) in (0..).zip(self.lineage(parent)) {
            let full = self[id]
                .descendants_max
                .is_some_and(|limit| self[id].descendants >= limit);
            EAGAIN.when(
                full,
                "a cgroup above has as many descendants as its cgroup.max.descendants",
            )?;
            let too_deep = self[id].depth_max.is_some_and(|limit| level >= limit);
            EAGAIN.when(
                too_deep,
                "that is deeper than the cgroup.max.depth of a cgroup above",
            )?;
        }
        EEXIST.when(
            self.file_named(parent, place.name).is_some(),
            "a hidden pressure file has that name",
        )?;
        self.create(parent, place.name, mode as u16 & (0o777 | STICKY));
        Ok(())
    }

    /// Removes a cgroup, as `rmdir` does. It fails with `EBUSY` while the cgroup has child cgroups or live processes.
    pub fn rmdir(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let place = self.place(path.as_ref())?;
        EACCES.when(
            place.name.is_empty() && !self.permits(self.user(), Node::Top, WRITE),
            MAY_NOT_CHANGE,
        )?;
        EBUSY.when(place.name.is_empty(), "that is a mount point")?;
        EINVAL.when(place.name == b".", "a path to remove cannot end in a dot")?;
        ENOTEMPTY.when(
            place.name == b"..",
            "a path to remove cannot end in two dots",
        )?;
        EROFS.when(place.directory == Node::Top, READ_ONLY)?;
        let node = self.find(&place)?;
        self.may_remove(place.directory, node, true)?;
        let Node::Cgroup(id) = node else {
            return Err(NO_DIRECTORY);
        };
        self.finish_hidden_exits(id);
        EBUSY.when(
            self[id].is_populated(),
            "the cgroup, or one below it, has processes",
        )?;
        EBUSY.when(!self[id].names.is_empty(), "the cgroup has children")?;
        self.remove(id);
        self.catch_up();
        Ok(())
    }

    /// Fails with the error that `unlink` would give, since no file of a cgroup can be removed.
    pub fn unlink(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let place = self.place(path.as_ref())?;
        EACCES.when(
            place.name.is_empty()
                && !place.ends_in_slash
                && !self.permits(self.user(), Node::Top, WRITE),
            MAY_NOT_CHANGE,
        )?;
        if !place.is_plain() {
            return Err(IS_CGROUP);
        }
        EROFS.when(place.directory == Node::Top, READ_ONLY)?;
        let node = self.find(&place)?;
        if place.ends_in_slash {
            return Err(if node.is_dir() {
                IS_CGROUP
            } else {
                NO_DIRECTORY
            });
        }
        self.may_remove(place.directory, node, false)?;
        Err(EPERM.because("interface files go only with their cgroup"))
    }

    /// Fails with the error that `symlink` would give at this path, since no link can be made in a cgroup.
    pub fn symlink(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.may_create(&self.place(path.as_ref())?)?;
        Err(EPERM.because("only cgroups can be made in a cgroup"))
    }

    /// As `link` for a file that has been found, which no cgroup allows. `may_linkat` comes between the two checks of the new name.
    #[doc(hidden)]
    pub fn link(&mut self, source: &Metadata, path: &Path) -> Result<()> {
        let place = self.place(path)?;
        let is_safe = !source.is_dir && self.may_access(source, READ | WRITE).is_ok();
        match self.symlink(path) {
            Err(refusal)
                if refusal.errno == EACCES
                    && place.is_plain()
                    && !is_safe
                    && !self.owns(source) =>
            {
                Err(EPERM.because("only its owner may link to it"))
            }
            refusal => refusal,
        }
    }

    /// Renames a cgroup, as `rename` does. Only v1 allows that, and only within one parent.
    pub fn rename(&mut self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<()> {
        self.rename_with(from.as_ref(), to.as_ref(), 0)
    }

    /// As `renameat2`, of whose flags kernfs takes none.
    pub(crate) fn rename_with(&mut self, from: &Path, to: &Path, flags: u32) -> Result<()> {
        const NO_REPLACE: u32 = 1;
        let (from, to) = (self.place(from)?, self.place(to)?);
        EXDEV.when(
            from.name.is_empty() != to.name.is_empty(),
            "the mount point's own name is in another file system",
        )?;
        if from.name.is_empty() {
            return Ok(());
        }
        let mount = |place: &Place| {
            if let Node::Cgroup(id) = place.directory {
                Some(self[id].mount)
            } else {
                None
            }
        };
        EXDEV.when(
            mount(&from) != mount(&to),
            "the paths are in different hierarchies",
        )?;
        EBUSY.when(
            !from.is_plain() || !to.is_plain(),
            "a path to rename must end in a name",
        )?;
        let (Node::Cgroup(old_parent), Node::Cgroup(new_parent)) = (from.directory, to.directory)
        else {
            return Err(EROFS.because(READ_ONLY));
        };
        let (source, target) = (self.find(&from)?, self.occupant(&to)?);
        EEXIST.when(flags & NO_REPLACE != 0 && target.is_some(), TAKEN)?;
        let slash_is_wrong = !source.is_dir() && (from.ends_in_slash || to.ends_in_slash);
        if slash_is_wrong && !self.profile().rename_checks_loops_first {
            return Err(NO_DIRECTORY);
        }
        let is_above = |node, id| self.lineage(id).any(|id| Some(Node::Cgroup(id)) == node);
        EINVAL.when(
            is_above(Some(source), new_parent),
            "a cgroup cannot move into itself",
        )?;
        ENOTEMPTY.when(
            is_above(target, old_parent),
            "a cgroup cannot replace one above it",
        )?;
        if slash_is_wrong {
            return Err(NO_DIRECTORY);
        }
        if target == Some(source) {
            return Ok(());
        }
        self.may_remove(from.directory, source, source.is_dir())?;
        match target {
            Some(target) => self.may_remove(to.directory, target, source.is_dir())?,
            None => self.require(to.directory, WRITE | SEARCH, MAY_NOT_CHANGE)?,
        }
        if source.is_dir() && old_parent != new_parent {
            self.require(source, WRITE, MAY_NOT_CHANGE)?;
        }
        EINVAL.when(flags != 0, "no flag is supported")?;
        EPERM.when(self.is_v2(old_parent), "nothing can be renamed in v2")?;
        EINVAL.when(to.name.contains(&b'\n'), NEWLINE)?;
        let Node::Cgroup(id) = source else {
            return Err(NO_DIRECTORY);
        };
        EIO.when(
            old_parent != new_parent,
            "a cgroup cannot change its parent",
        )?;
        EEXIST.when(target.is_some(), TAKEN)?;
        self[old_parent].names.remove(from.name);
        self[old_parent].names.insert(to.name.into(), id);
        self[id].name = to.name.into();
        Ok(())
    }

    fn may_create(&self, place: &Place) -> Result<Id> {
        EEXIST.when(!place.is_plain() || self.occupant(place)?.is_some(), TAKEN)?;
        if place.ends_in_slash {
            return Err(MISSING);
        }
        let Node::Cgroup(parent) = place.directory else {
            return Err(EROFS.because(READ_ONLY));
        };
        self.require(place.directory, WRITE | SEARCH, MAY_NOT_CHANGE)
            .map(|()| parent)
    }

    fn may_remove(&self, directory: Node, node: Node, as_directory: bool) -> Result<()> {
        self.require(directory, WRITE | SEARCH, MAY_NOT_CHANGE)?;
        let around = self.attributes(directory);
        let owner = self.attributes(node).owner;
        let is_stranger = ![around.owner.uid, owner.uid].contains(&self.user().user.for_files)
            && !self.is_capable_over(self.user(), owner, Capability::FOWNER);
        EPERM.when(
            around.mode & STICKY != 0 && is_stranger,
            "in a sticky directory, only an owner may remove",
        )?;
        match (as_directory, node.is_dir()) {
            (true, false) => Err(NO_DIRECTORY),
            (false, true) => Err(IS_CGROUP),
            _ => Ok(()),
        }
    }
}
