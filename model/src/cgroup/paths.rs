//! From a path to what it names.

use std::path::Path;

use super::errno::{EINVAL, ENAMETOOLONG, ENOENT, ENOTDIR, Refusal, Result};
use super::files::FileId;
use super::permissions::SEARCH;
use super::state::{Cgroupfs, Id};
use super::world::{Layout, MOUNT_POINT};

pub const PATH_MAX: usize = 4096;
pub const READ_ONLY: &str = "the folder that holds the hierarchies is read-only";
pub const MISSING: Refusal = ENOENT.because("there is no such cgroup or file");
pub const NO_DIRECTORY: Refusal = ENOTDIR.because("that is an interface file, not a cgroup");
pub const OUTSIDE: Refusal = ENOENT.because("the model has nothing outside /sys/fs/cgroup");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The folder that holds the hierarchies, unless the layout is v2.
    Top,
    Cgroup(Id),
    File(Id, FileId),
}

impl Node {
    pub fn is_dir(self) -> bool {
        !matches!(self, Self::File(..))
    }
}

/// A path's last name, in the directory that the rest leads to.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub directory: Node,
    /// Empty for the mount point itself.
    pub name: &'a [u8],
    pub ends_in_slash: bool,
}

impl Place<'_> {
    /// Whether something could be made or removed under this name.
    pub fn is_plain(&self) -> bool {
        !matches!(self.name, b"" | b"." | b"..")
    }
}

impl Cgroupfs {
    pub(crate) fn place<'a>(&self, path: &'a Path) -> Result<Place<'a>> {
        let whole = path.as_os_str().as_encoded_bytes();
        EINVAL.when(whole.contains(&0), "a path cannot hold a NUL byte")?;
        ENAMETOOLONG.when(whole.len() >= PATH_MAX, "a path has at most 4,095 bytes")?;
        let mut names = whole
            .split(|byte| *byte == b'/')
            .filter(|name| !name.is_empty());
        let mut mount_point = MOUNT_POINT.split('/').skip(1);
        if path.is_absolute()
            && !mount_point.all(|own| names.find(|name| *name != b".") == Some(own.as_bytes()))
        {
            return Err(OUTSIDE);
        }
        let top = if self.world().layout == Layout::V2 {
            Node::Cgroup(self.top_of(0))
        } else {
            Node::Top
        };
        let mut place = Place {
            directory: top,
            name: b"",
            ends_in_slash: whole.ends_with(b"/"),
        };
        let starts = self
            .lookup_starts
            .iter()
            .filter(|start| path.starts_with(start));
        let start_depth = starts.map(|start| start.iter().count()).max().unwrap_or(0);
        for (depth, name) in names.enumerate() {
            place.directory = Some(self.find(&place)?)
                .filter(|node| node.is_dir())
                .ok_or(NO_DIRECTORY)?;
            if depth >= start_depth {
                self.require(
                    place.directory,
                    SEARCH,
                    "the caller may not enter a cgroup on the path",
                )?;
            }
            place.name = name;
        }
        Ok(place)
    }

    pub(crate) fn find(&self, place: &Place) -> Result<Node> {
        match (place.directory, place.name) {
            (directory, b"" | b".") => Ok(directory),
            (Node::Cgroup(id), b"..") => match self[id].parent {
                Some(parent) if id != self.top_of(self[id].mount.into()) => {
                    Ok(Node::Cgroup(parent))
                }
                _ if self.world().layout == Layout::V2 => Err(OUTSIDE),
                _ => Ok(Node::Top),
            },
            (_, b"..") => Err(OUTSIDE),
            (Node::Cgroup(id), name) => match self[id].names.get(name) {
                Some(child) => Ok(Node::Cgroup(*child)),
                None => self
                    .file_named(id, name)
                    .filter(|file| !self.hides(id, *file))
                    .map(|file| Node::File(id, file))
                    .ok_or(MISSING),
            },
            (_, name) => {
                ENAMETOOLONG.when(
                    name.len() > 255,
                    "outside the hierarchies, a name has at most 255 bytes",
                )?;
                let is_it = |known: &str| known.as_bytes() == name;
                let mount = self
                    .machine
                    .mounts
                    .iter()
                    .position(|mount| is_it(mount.folder) || mount.links().any(is_it));
                mount
                    .map(|mount| Node::Cgroup(self.top_of(mount)))
                    .ok_or(MISSING)
            }
        }
    }

    /// Like [`Self::find`], but a name that is free is no error.
    pub(crate) fn occupant(&self, place: &Place) -> Result<Option<Node>> {
        self.find(place).map(Some).or_else(|refusal| {
            if refusal == MISSING {
                Ok(None)
            } else {
                Err(refusal)
            }
        })
    }

    pub(crate) fn resolve(&self, path: &Path) -> Result<Node> {
        let place = self.place(path)?;
        Some(self.find(&place)?)
            .filter(|node| node.is_dir() || !place.ends_in_slash)
            .ok_or(NO_DIRECTORY)
    }
}
