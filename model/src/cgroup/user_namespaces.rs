//! User namespaces, and their maps of ids. The rules are those of `kernel/user_namespace.c`.

use std::fmt::Write;
use std::sync::Arc;

use super::capabilities::{Capabilities, Capability};
use super::credentials::{Credentials, IdKind};
use super::errno::{EINVAL, EPERM, Result};
use super::state::Cgroupfs;
use super::tasks::Pid;

/// What a namespace sees in place of an id that it has no number for.
pub const OVERFLOW_ID: u32 = 65_534;
/// `UID_GID_MAP_MAX_EXTENTS`.
const EXTENTS_MAX: usize = 340;

/// Tells one user namespace from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UserNamespaceId(usize);

impl UserNamespaceId {
    /// That of the whole machine.
    pub const FIRST: Self = Self(0);
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Extent {
    inner: u32,
    outer: u32,
    count: u32,
}

/// The contents of a `uid_map` or a `gid_map`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct IdMap(Vec<Extent>);

impl IdMap {
    fn identity() -> Self {
        Self(vec![Extent {
            inner: 0,
            outer: 0,
            count: u32::MAX,
        }])
    }

    /// As `map_write` reads it.
    fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text.split(|byte| *byte == 0).next()?).ok()?;
        let mut extents: Vec<Extent> = Vec::new();
        for line in text.lines() {
            let numbers: Option<Vec<u32>> = line
                .split_whitespace()
                .map(|word| word.parse().ok())
                .collect();
            let [inner, outer, count] = numbers?.try_into().ok()?;
            let inner_end = inner.checked_add(count)?;
            let outer_end = outer.checked_add(count)?;
            let overlaps = |other: &Extent| {
                (inner < other.inner + other.count && other.inner < inner_end)
                    || (outer < other.outer + other.count && other.outer < outer_end)
            };
            if count == 0 || extents.len() == EXTENTS_MAX || extents.iter().any(overlaps) {
                return None;
            }
            extents.push(Extent {
                inner,
                outer,
                count,
            });
        }
        (!extents.is_empty()).then_some(Self(extents))
    }

    /// Where `count` ids start outside, if one extent has them all.
    fn outer(&self, inner: u32, count: u32) -> Option<u32> {
        self.0.iter().find_map(|extent| {
            let offset = inner.checked_sub(extent.inner)?;
            (offset.checked_add(count)? <= extent.count).then(|| extent.outer + offset)
        })
    }

    /// What the namespace calls an id of the machine.
    pub fn inner(&self, outer: u32) -> Option<u32> {
        self.0.iter().find_map(|extent| {
            let offset = outer.checked_sub(extent.outer)?;
            (offset < extent.count).then(|| extent.inner + offset)
        })
    }

    /// The lowest id that the namespace has.
    pub fn lowest(&self) -> Option<u32> {
        self.0.iter().map(|extent| extent.inner).min()
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct UserNamespace {
    parent: Option<UserNamespaceId>,
    /// The effective user that has made it.
    owner: u32,
    /// By [`IdKind`]. The outer ids are those of the first namespace.
    maps: [IdMap; 2],
    allows_groups: bool,
}

impl UserNamespace {
    pub fn first() -> Self {
        Self {
            parent: None,
            owner: 0,
            maps: [IdMap::identity(), IdMap::identity()],
            allows_groups: true,
        }
    }
}

#[doc(hidden)]
impl Cgroupfs {
    fn user_namespace(&self, id: UserNamespaceId) -> &UserNamespace {
        &self.user_namespaces[id.0]
    }

    pub fn id_map(&self, namespace: UserNamespaceId, kind: IdKind) -> &IdMap {
        &self.user_namespace(namespace).maps[kind as usize]
    }

    /// As `make_kuid`.
    pub fn outer_id(&self, namespace: UserNamespaceId, kind: IdKind, id: u32) -> Result<u32> {
        let outer = self.id_map(namespace, kind).outer(id, 1);
        outer.ok_or(EINVAL.because("the caller's user namespace has no such id"))
    }

    /// As `from_kuid_munged`.
    pub fn inner_id(&self, namespace: UserNamespaceId, kind: IdKind, id: u32) -> u32 {
        self.id_map(namespace, kind)
            .inner(id)
            .unwrap_or(OVERFLOW_ID)
    }

    /// As `cap_capable`.
    pub fn is_capable_in(
        &self,
        credentials: &Credentials,
        mut namespace: UserNamespaceId,
        capability: Capability,
    ) -> bool {
        while namespace != credentials.namespace {
            let UserNamespace { parent, owner, .. } = *self.user_namespace(namespace);
            let Some(parent) = parent else {
                return false;
            };
            if parent == credentials.namespace && owner == credentials.user.effective {
                return true;
            }
            namespace = parent;
        }
        credentials.capabilities.has(capability)
    }

    /// As `create_user_ns`. Returns the thread's new namespace.
    pub fn unshare_users(&mut self, thread: Pid) -> Result<UserNamespaceId> {
        let credentials = &self.task(thread)?.credentials;
        let namespace = UserNamespace {
            parent: Some(credentials.namespace),
            owner: credentials.user.effective,
            maps: Default::default(),
            allows_groups: self.allows_groups(credentials.namespace),
        };
        let id = UserNamespaceId(self.user_namespaces.len());
        Arc::make_mut(&mut self.user_namespaces).push(namespace);
        self.enter_user_namespace(thread, id)?;
        Ok(id)
    }

    /// As `set_cred_user_ns`.
    pub fn enter_user_namespace(&mut self, thread: Pid, namespace: UserNamespaceId) -> Result<()> {
        self.change_credentials(thread, |_, credentials| {
            credentials.namespace = namespace;
            credentials.capabilities = Capabilities::FULL;
            Ok(())
        })
    }

    /// What `setgroups` in `/proc` says.
    pub fn allows_groups(&self, namespace: UserNamespaceId) -> bool {
        self.user_namespace(namespace).allows_groups
    }

    /// As `userns_may_setgroups`.
    pub(crate) fn may_set_groups(&self, namespace: UserNamespaceId) -> bool {
        self.allows_groups(namespace) && self.id_map(namespace, IdKind::Group).lowest().is_some()
    }

    /// As `proc_setgroups_write`.
    pub fn write_setgroups(&mut self, namespace: UserNamespaceId, text: &[u8]) -> Result<()> {
        let word = text.trim_ascii_end();
        EINVAL.when(
            word != b"allow" && word != b"deny",
            "the file takes `allow` or `deny`",
        )?;
        if word == b"allow" {
            return EPERM.when(!self.allows_groups(namespace), "a denial is for good");
        }
        EPERM.when(
            self.id_map(namespace, IdKind::Group).lowest().is_some(),
            "the groups have been mapped already",
        )?;
        Arc::make_mut(&mut self.user_namespaces)[namespace.0].allows_groups = false;
        Ok(())
    }

    /// As `map_write`, by the caller.
    pub fn write_id_map(
        &mut self,
        namespace: UserNamespaceId,
        kind: IdKind,
        text: &[u8],
    ) -> Result<()> {
        let writer = self.user();
        let target = self.user_namespace(namespace);
        let parent = target
            .parent
            .filter(|parent| [*parent, namespace].contains(&writer.namespace))
            .ok_or(EPERM.because("only a namespace and its parent can write its maps"))?;
        EPERM.when(
            target.maps[kind as usize].lowest().is_some(),
            "a map is written once",
        )?;
        EPERM.when(
            !self.is_capable_in(writer, namespace, Capability::SYS_ADMIN),
            "the caller has no power over the namespace",
        )?;
        let malformed = EINVAL.because("a line has an inner id, an outer id and a count");
        let mut map = IdMap::parse(text).ok_or(malformed)?;
        for extent in &mut map.0 {
            let outer = self.id_map(parent, kind).outer(extent.outer, extent.count);
            extent.outer = outer.ok_or(EPERM.because("the parent lacks some of those ids"))?;
        }
        // This is `new_idmap_permitted`.
        let maps_only_writer = matches!(map.0[..], [only] if only.count == 1 && only.outer == writer.ids(kind).effective)
            && target.owner == writer.user.effective
            && (kind == IdKind::User || !target.allows_groups);
        EPERM.when(
            !maps_only_writer && !self.is_capable_in(writer, parent, kind.capability()),
            "without a capability, the caller can map only itself",
        )?;
        Arc::make_mut(&mut self.user_namespaces)[namespace.0].maps[kind as usize] = map;
        Ok(())
    }

    /// As `uid_m_show`, for a reader in a namespace.
    pub fn show_id_map(
        &self,
        namespace: UserNamespaceId,
        kind: IdKind,
        mut reader: UserNamespaceId,
    ) -> String {
        if reader == namespace {
            reader = self.user_namespace(namespace).parent.unwrap_or(namespace);
        }
        let mut text = String::new();
        for extent in &self.id_map(namespace, kind).0 {
            let outer = self.id_map(reader, kind).inner(extent.outer);
            let outer = outer.unwrap_or(u32::MAX);
            let _ = writeln!(text, "{:10} {outer:10} {:10}", extent.inner, extent.count);
        }
        text
    }
}
