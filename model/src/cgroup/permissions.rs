//! Owners and modes.

use std::path::Path;

use super::errno::{EACCES, EPERM, EROFS, Result};
use super::paths::{Node, READ_ONLY};
use super::state::Cgroupfs;

pub const READ: u16 = 4;
pub const WRITE: u16 = 2;
pub const SEARCH: u16 = 1;
pub const SET_USER: u16 = 0o4000;
pub const SET_GROUP: u16 = 0o2000;
pub const STICKY: u16 = 0o1000;

/// Root has every capability, and nobody else has any, or any further group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

impl User {
    pub fn is_root(self) -> bool {
        self.uid == 0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes {
    pub mode: u16,
    pub owner: User,
}

impl Attributes {
    pub fn allow(self, user: User, wanted: u16) -> bool {
        let class = if user.uid == self.owner.uid {
            6
        } else {
            3 * u16::from(user.gid == self.owner.gid)
        };
        user.is_root() || self.mode >> class & wanted == wanted
    }
}

/// What `stat` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Metadata {
    /// Whether it is a directory.
    pub is_dir: bool,
    /// The permission bits, without the type.
    pub mode: u32,
    /// The owner.
    pub uid: u32,
    /// The group.
    pub gid: u32,
    /// The number of links: two more than a directory's subdirectories.
    pub links: u64,
}

impl Cgroupfs {
    /// As `stat`.
    pub fn metadata(&self, path: impl AsRef<Path>) -> Result<Metadata> {
        let node = self.resolve(path.as_ref())?;
        let Attributes { mode, owner } = self.attributes(node);
        let links = match node {
            Node::Top => 2 + self.machine.mounts.len(),
            Node::Cgroup(id) => 2 + self[id].names.len(),
            Node::File(..) => 1,
        };
        Ok(Metadata {
            is_dir: node.is_dir(),
            mode: mode.into(),
            uid: owner.uid,
            gid: owner.gid,
            links: links as u64,
        })
    }

    /// As `chmod`.
    pub fn chmod(&mut self, path: impl AsRef<Path>, mode: u32) -> Result<()> {
        let (node, user) = (self.resolve(path.as_ref())?, self.user());
        EROFS.when(node == Node::Top, READ_ONLY)?;
        let owner = self.attributes(node).owner;
        EPERM.when(
            !user.is_root() && user.uid != owner.uid,
            "only its owner may change a mode",
        )?;
        let kept = if user.is_root() || user.gid == owner.gid {
            0o7777
        } else {
            0o7777 & !SET_GROUP
        };
        self.set_attributes(
            node,
            Attributes {
                mode: mode as u16 & kept,
                owner,
            },
        );
        Ok(())
    }

    /// As `chown`. `None` leaves that part as it is.
    pub fn chown(
        &mut self,
        path: impl AsRef<Path>,
        uid: Option<u32>,
        gid: Option<u32>,
    ) -> Result<()> {
        let (node, user) = (self.resolve(path.as_ref())?, self.user());
        EROFS.when(node == Node::Top, READ_ONLY)?;
        let old = self.attributes(node);
        let owner = User {
            uid: uid.unwrap_or(old.owner.uid),
            gid: gid.unwrap_or(old.owner.gid),
        };
        let is_outsider = !user.is_root() && user.gid != old.owner.gid;
        let lost = match (node.is_dir(), old.mode & 0o010 != 0 || is_outsider) {
            (true, _) => 0,
            (false, true) => SET_USER | SET_GROUP,
            (false, false) => SET_USER,
        };
        if !user.is_root() && (uid.is_some() || gid.is_some() || old.mode & lost != 0) {
            EPERM.when(
                user.uid != old.owner.uid || user.uid != owner.uid,
                "only root may change an owner",
            )?;
            EPERM.when(
                ![old.owner.gid, user.gid].contains(&owner.gid),
                "the caller is not in that group",
            )?;
        }
        self.set_attributes(
            node,
            Attributes {
                mode: old.mode & !lost,
                owner,
            },
        );
        Ok(())
    }

    pub(crate) fn attributes(&self, node: Node) -> Attributes {
        match node {
            Node::Top => Attributes {
                mode: 0o755,
                owner: User::default(),
            },
            Node::Cgroup(id) => self[id].attributes,
            Node::File(id, file) => self[id]
                .file_attributes
                .get(&file)
                .copied()
                .unwrap_or(file.default_attributes()),
        }
    }

    pub(crate) fn set_attributes(&mut self, node: Node, attributes: Attributes) {
        match node {
            Node::Top => unreachable!("it is read-only"),
            Node::Cgroup(id) => self[id].attributes = attributes,
            Node::File(id, file) if attributes == file.default_attributes() => {
                _ = self[id].file_attributes.remove(&file)
            }
            Node::File(id, file) => _ = self[id].file_attributes.insert(file, attributes),
        }
    }

    pub(crate) fn require(&self, node: Node, wanted: u16, reason: &'static str) -> Result<()> {
        let user = self.user();
        EACCES.when(
            !user.is_root() && !self.attributes(node).allow(user, wanted),
            reason,
        )
    }

    /// The owner of what the caller makes in a directory.
    pub(crate) fn creator_in(&self, directory: Attributes) -> User {
        let user = self.user();
        let inherits = user == User::default() || self.profile().creator_inherits_group;
        if directory.mode & SET_GROUP != 0 && inherits {
            User {
                gid: directory.owner.gid,
                ..user
            }
        } else {
            user
        }
    }
}
