//! Owners and modes.

use std::path::Path;

use super::credentials::{Capability, Credentials, IdKind};
use super::errno::{EACCES, EPERM, EROFS, Result};
use super::paths::{Node, READ_ONLY};
use super::state::Cgroupfs;

pub const READ: u16 = 4;
pub const WRITE: u16 = 2;
pub const SEARCH: u16 = 1;
pub const SET_USER: u16 = 0o4000;
pub const SET_GROUP: u16 = 0o2000;
pub const STICKY: u16 = 0o1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes {
    pub mode: u16,
    pub owner: Owner,
}

/// The attributes of a cgroup or a file, from [`Cgroupfs::metadata`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Metadata {
    /// Whether the path is a directory, such as a cgroup.
    pub is_dir: bool,
    /// The permission bits, without the type.
    pub mode: u32,
    /// The user id of the owner.
    pub uid: u32,
    /// The id of the owning group.
    pub gid: u32,
    /// The number of links: two more than a directory's subdirectories.
    pub links: u64,
}

impl Metadata {
    /// For a file of root's.
    #[doc(hidden)]
    pub fn of_file(mode: u32) -> Self {
        Self {
            is_dir: false,
            mode,
            uid: 0,
            gid: 0,
            links: 1,
        }
    }

    pub(crate) fn attributes(&self) -> Attributes {
        Attributes {
            mode: self.mode as u16,
            owner: Owner {
                uid: self.uid,
                gid: self.gid,
            },
        }
    }
}

impl Cgroupfs {
    /// Returns the type, mode and owner of a cgroup or a file, as `stat` does.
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

    /// Sets the permission bits of a cgroup or a file, as `chmod` does.
    pub fn chmod(&mut self, path: impl AsRef<Path>, mode: u32) -> Result<()> {
        let node = self.resolve(path.as_ref())?;
        EROFS.when(node == Node::Top, READ_ONLY)?;
        let changed = self.with_mode(self.attributes(node).owner, mode)?;
        self.set_attributes(node, changed);
        Ok(())
    }

    pub(crate) fn with_mode(&self, owner: Owner, mode: u32) -> Result<Attributes> {
        EPERM.when(!self.acts_as(owner), "only its owner may change a mode")?;
        let mut mode = mode as u16 & 0o7777;
        if !self.may_set_group(owner, owner.gid) {
            mode &= !SET_GROUP;
        }
        Ok(Attributes { mode, owner })
    }

    /// Sets the owner and the group of a cgroup or a file, as `chown` does. `None` leaves that id unchanged.
    pub fn chown(
        &mut self,
        path: impl AsRef<Path>,
        uid: Option<u32>,
        gid: Option<u32>,
    ) -> Result<()> {
        let node = self.resolve(path.as_ref())?;
        EROFS.when(node == Node::Top, READ_ONLY)?;
        let changed = self.with_owner(self.attributes(node), node.is_dir(), uid, gid)?;
        self.set_attributes(node, changed);
        Ok(())
    }

    pub(crate) fn with_owner(
        &self,
        old: Attributes,
        is_dir: bool,
        uid: Option<u32>,
        gid: Option<u32>,
    ) -> Result<Attributes> {
        let owner = Owner {
            uid: uid.unwrap_or(old.owner.uid),
            gid: gid.unwrap_or(old.owner.gid),
        };
        // These are the checks of `setattr_prepare`.
        let user = self.user();
        if (uid.is_some() || gid.is_some())
            && !self.is_capable_over(user, old.owner, Capability::CHOWN)
        {
            EPERM.when(
                user.user.for_files != old.owner.uid || owner.uid != old.owner.uid,
                "only root may change an owner",
            )?;
            EPERM.when(
                owner.gid != old.owner.gid && !user.is_in_group(owner.gid),
                "the caller is not in that group",
            )?;
        }
        let mut mode = old.mode;
        if !is_dir {
            mode &= !SET_USER;
            if old.mode & 0o010 != 0 || !self.may_set_group(old.owner, old.owner.gid) {
                mode &= !SET_GROUP;
            }
        }
        if mode != old.mode {
            EPERM.when(!self.acts_as(old.owner), "only its owner may change a mode")?;
            if !self.may_set_group(old.owner, owner.gid) {
                mode &= !SET_GROUP;
            }
        }
        Ok(Attributes { mode, owner })
    }

    pub(crate) fn attributes(&self, node: Node) -> Attributes {
        match node {
            Node::Top => Attributes {
                mode: 0o755,
                owner: Owner::default(),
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
                self[id].file_attributes.remove(&file);
            }
            Node::File(id, file) => {
                self[id].file_attributes.insert(file, attributes);
            }
        }
    }

    /// As `capable_wrt_inode_uidgid`.
    pub(crate) fn is_capable_over(
        &self,
        user: &Credentials,
        owner: Owner,
        capability: Capability,
    ) -> bool {
        let is_mapped = |kind, id| self.id_map(user.namespace, kind).inner(id).is_some();
        user.capabilities.has(capability)
            && is_mapped(IdKind::User, owner.uid)
            && is_mapped(IdKind::Group, owner.gid)
    }

    /// As `inode_owner_or_capable`.
    pub(crate) fn acts_as(&self, owner: Owner) -> bool {
        let user = self.user();
        let users = self.id_map(user.namespace, IdKind::User);
        user.user.for_files == owner.uid
            || (user.capabilities.has(Capability::FOWNER) && users.inner(owner.uid).is_some())
    }

    /// As `in_group_or_capable`.
    fn may_set_group(&self, owner: Owner, gid: u32) -> bool {
        self.user().is_in_group(gid) || self.is_capable_over(self.user(), owner, Capability::FSETID)
    }

    pub(crate) fn permits(&self, user: &Credentials, node: Node, wanted: u16) -> bool {
        let searches_only = wanted == SEARCH && node.is_dir();
        // Every step of every path asks this.
        if searches_only && user.is_capable(Capability::DAC_OVERRIDE) {
            return true;
        }
        self.grants(user, self.attributes(node), node.is_dir(), wanted)
    }

    /// As `generic_permission`.
    pub(crate) fn grants(
        &self,
        user: &Credentials,
        Attributes { mode, owner }: Attributes,
        is_dir: bool,
        wanted: u16,
    ) -> bool {
        let granted = if user.user.for_files == owner.uid {
            mode >> 6
        } else if user.is_in_group(owner.gid) {
            mode >> 3
        } else {
            mode
        };
        if granted & wanted == wanted {
            return true;
        }
        let only_reads = wanted == READ || (is_dir && wanted & WRITE == 0);
        let can_be_overridden = is_dir || wanted & SEARCH == 0 || mode & 0o111 != 0;
        (only_reads && self.is_capable_over(user, owner, Capability::DAC_READ_SEARCH))
            || (can_be_overridden && self.is_capable_over(user, owner, Capability::DAC_OVERRIDE))
    }

    pub(crate) fn require(&self, node: Node, wanted: u16, reason: &'static str) -> Result<()> {
        EACCES.when(!self.permits(self.user(), node, wanted), reason)
    }

    /// As `access`, with its bits for reading, writing and executing.
    #[doc(hidden)]
    pub fn check_access(&self, path: &Path, wanted: u16) -> Result<()> {
        let node = self.resolve(path)?;
        EROFS.when(node == Node::Top && wanted & WRITE != 0, READ_ONLY)?;
        self.may_access(&self.metadata(path)?, wanted)
    }

    /// The same, for a file that has been found.
    #[doc(hidden)]
    pub fn may_access(&self, file: &Metadata, wanted: u16) -> Result<()> {
        EACCES.when(
            !file.is_dir && wanted & SEARCH != 0,
            "cgroups are mounted noexec",
        )?;
        EACCES.when(
            !self.grants(self.user(), file.attributes(), file.is_dir, wanted),
            "the mode does not let the caller do that",
        )
    }

    /// Whether the caller may do what only a file's owner may.
    #[doc(hidden)]
    pub fn owns(&self, file: &Metadata) -> bool {
        self.acts_as(file.attributes().owner)
    }

    pub(crate) fn touch(&self, path: &Path, is_to_now: bool) -> Result<()> {
        EROFS.when(self.resolve(path)? == Node::Top, READ_ONLY)?;
        self.may_touch(&self.metadata(path)?, is_to_now)
    }

    /// The checks of `may_setattr` and `setattr_prepare` for new times.
    #[doc(hidden)]
    pub fn may_touch(&self, file: &Metadata, is_to_now: bool) -> Result<()> {
        if self.owns(file) {
            return Ok(());
        }
        EPERM.when(!is_to_now, "only its owner may choose a file's times")?;
        self.may_access(file, WRITE)
    }

    /// The owner of what the caller makes in a directory.
    pub(crate) fn creator_in(&self, directory: Attributes) -> Owner {
        let mut owner = Owner {
            uid: self.user().user.for_files,
            gid: self.user().group.for_files,
        };
        let inherits = owner == Owner::default() || self.profile().creator_inherits_group;
        if directory.mode & SET_GROUP != 0 && inherits {
            owner.gid = directory.owner.gid;
        }
        owner
    }
}
