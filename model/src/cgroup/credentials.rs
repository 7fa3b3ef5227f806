//! Who a thread is. The rules are those of `kernel/sys.c`. Every id is as the first user namespace knows it.

use std::sync::Arc;

use super::capabilities::RootIds;
pub use super::capabilities::{Capabilities, Capability};
use super::errno::{EINVAL, EPERM, Result};
use super::state::Cgroupfs;
use super::tasks::Pid;
pub use super::user_namespaces::{IdMap, OVERFLOW_ID, UserNamespaceId};

const NEEDS_CAPABILITY: &str = "without a capability, a thread can only choose among its own ids";

/// Users and groups have the same rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum IdKind {
    User,
    Group,
}

impl IdKind {
    /// That which allows any id of this kind.
    pub fn capability(self) -> Capability {
        match self {
            Self::User => Capability::SETUID,
            Self::Group => Capability::SETGID,
        }
    }
}

/// The four users of a thread, or its four groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Ids {
    pub real: u32,
    pub effective: u32,
    pub saved: u32,
    pub for_files: u32,
}

/// A call that changes them. An id of `None` is left as it is.
#[derive(Clone, Copy, Debug)]
pub enum IdChange {
    /// `setuid`.
    One(Option<u32>),
    /// `setreuid`.
    RealAndEffective(Option<u32>, Option<u32>),
    /// `setresuid`.
    All([Option<u32>; 3]),
    /// `setfsuid`.
    ForFiles(Option<u32>),
}

impl Ids {
    fn all(id: u32) -> Self {
        Self {
            real: id,
            effective: id,
            saved: id,
            for_files: id,
        }
    }

    fn has(self, id: u32) -> bool {
        [self.real, self.effective, self.saved].contains(&id)
    }

    fn changed(self, change: IdChange, is_capable: bool) -> Result<Self> {
        let mut new = self;
        let is_allowed;
        match change {
            IdChange::One(None) | IdChange::ForFiles(None) => {
                return Err(EINVAL.because("-1 is no id"));
            }
            IdChange::One(Some(id)) => {
                is_allowed = id == self.real || id == self.saved;
                new.effective = id;
                if is_capable {
                    new = Self::all(id);
                }
            }
            IdChange::RealAndEffective(real, effective) => {
                is_allowed = real.is_none_or(|id| id == self.real || id == self.effective)
                    && effective.is_none_or(|id| self.has(id));
                new.real = real.unwrap_or(self.real);
                new.effective = effective.unwrap_or(self.effective);
                if real.is_some() || effective.is_some_and(|id| id != self.real) {
                    new.saved = new.effective;
                }
            }
            IdChange::All(wanted @ [real, effective, saved]) => {
                is_allowed = wanted.into_iter().flatten().all(|id| self.has(id));
                new.real = real.unwrap_or(self.real);
                new.effective = effective.unwrap_or(self.effective);
                new.saved = saved.unwrap_or(self.saved);
                // A call that changes nothing leaves the id for files alone too.
                if new == self && effective.is_none() {
                    return Ok(self);
                }
            }
            IdChange::ForFiles(Some(id)) => {
                EPERM.when(
                    !is_capable && !self.has(id) && id != self.for_files,
                    NEEDS_CAPABILITY,
                )?;
                new.for_files = id;
                return Ok(new);
            }
        }
        EPERM.when(!is_capable && !is_allowed, NEEDS_CAPABILITY)?;
        new.for_files = new.effective;
        Ok(new)
    }
}

/// As `struct cred`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Credentials {
    pub user: Ids,
    pub group: Ids,
    /// The supplementary groups, in order.
    pub groups: Vec<u32>,
    pub capabilities: Capabilities,
    pub namespace: UserNamespaceId,
    pub no_new_privileges: bool,
}

impl Default for Credentials {
    fn default() -> Self {
        Self::of(0, 0)
    }
}

impl Credentials {
    /// Root has every capability, and any other user has none.
    pub fn of(uid: u32, gid: u32) -> Self {
        Self {
            user: Ids::all(uid),
            group: Ids::all(gid),
            groups: Vec::new(),
            capabilities: if uid == 0 {
                Capabilities::FULL
            } else {
                Capabilities::NONE
            },
            namespace: UserNamespaceId::FIRST,
            no_new_privileges: false,
        }
    }

    /// Its users or its groups.
    pub fn ids(&self, kind: IdKind) -> Ids {
        match kind {
            IdKind::User => self.user,
            IdKind::Group => self.group,
        }
    }

    /// As `capable`: whether it has a capability over the whole machine.
    pub fn is_capable(&self, capability: Capability) -> bool {
        self.namespace == UserNamespaceId::FIRST && self.capabilities.has(capability)
    }

    /// Whether it has `CAP_SYS_ADMIN` over the whole machine.
    pub fn is_root(&self) -> bool {
        self.is_capable(Capability::SYS_ADMIN)
    }

    /// As `in_group_p`.
    pub fn is_in_group(&self, gid: u32) -> bool {
        gid == self.group.for_files || self.groups.contains(&gid)
    }
}

#[doc(hidden)]
impl Cgroupfs {
    /// `None` if there is no such thread.
    pub fn credentials(&self, thread: Pid) -> Option<&Credentials> {
        self.tasks.get(&thread).map(|task| &*task.credentials)
    }

    /// Nothing changes if that is refused.
    pub fn change_credentials(
        &mut self,
        thread: Pid,
        change: impl FnOnce(&Self, &mut Credentials) -> Result<()>,
    ) -> Result<()> {
        let mut credentials = Credentials::clone(&self.task(thread)?.credentials);
        change(self, &mut credentials)?;
        if credentials != *self.tasks[&thread].credentials {
            self.task_mut(thread).credentials = Arc::new(credentials);
        }
        Ok(())
    }

    fn root_ids(&self, credentials: &Credentials) -> RootIds {
        let root = self.outer_id(credentials.namespace, IdKind::User, 0).ok();
        RootIds {
            real: root == Some(credentials.user.real),
            effective: root == Some(credentials.user.effective),
            saved: root == Some(credentials.user.saved),
            for_files: root == Some(credentials.user.for_files),
        }
    }

    /// As `setuid` and its kin, with the ids of the thread's own user namespace.
    pub fn change_ids(&mut self, thread: Pid, kind: IdKind, change: IdChange) -> Result<()> {
        self.change_credentials(thread, |fs, credentials| {
            let outer = |id: Option<u32>| {
                id.map(|id| fs.outer_id(credentials.namespace, kind, id))
                    .transpose()
            };
            let change = match change {
                IdChange::One(id) => IdChange::One(outer(id)?),
                IdChange::RealAndEffective(real, effective) => {
                    IdChange::RealAndEffective(outer(real)?, outer(effective)?)
                }
                IdChange::All([real, effective, saved]) => {
                    IdChange::All([outer(real)?, outer(effective)?, outer(saved)?])
                }
                IdChange::ForFiles(id) => IdChange::ForFiles(outer(id)?),
            };
            let is_capable = credentials.capabilities.has(kind.capability());
            let ids = credentials.ids(kind).changed(change, is_capable)?;
            if kind == IdKind::Group {
                credentials.group = ids;
                return Ok(());
            }
            let old = fs.root_ids(credentials);
            credentials.user = ids;
            let new = fs.root_ids(credentials);
            if matches!(change, IdChange::ForFiles(_)) {
                credentials.capabilities.follow_user_for_files(old, new);
            } else {
                credentials.capabilities.follow_users(old, new);
            }
            Ok(())
        })
    }

    /// As `setgroups`, with the ids of the thread's own user namespace.
    pub fn set_groups(&mut self, thread: Pid, groups: &[u32]) -> Result<()> {
        self.change_credentials(thread, |fs, credentials| {
            EPERM.when(
                !credentials.capabilities.has(Capability::SETGID)
                    || !fs.may_set_groups(credentials.namespace),
                "that needs CAP_SETGID, in a user namespace that allows it",
            )?;
            credentials.groups.clear();
            for group in groups {
                let outer = fs.outer_id(credentials.namespace, IdKind::Group, *group)?;
                credentials.groups.push(outer);
            }
            credentials.groups.sort_unstable();
            Ok(())
        })
    }

    /// For a thread that has executed a program which sets no id. This is `cap_bprm_creds_from_file`.
    pub fn execute(&mut self, thread: Pid) -> Result<()> {
        self.change_credentials(thread, |fs, credentials| {
            let Credentials {
                user,
                group,
                capabilities,
                ..
            } = *credentials;
            let is_set_id = if fs.profile().exec_compares_real_ids {
                user.effective != user.real || group.effective != group.real
            } else {
                !credentials.is_in_group(group.effective)
            };
            let root_ids = fs.root_ids(credentials);
            let mut granted = capabilities.granted_by_exec(root_ids);
            let gains = granted & !capabilities.permitted != 0;
            if credentials.no_new_privileges && (is_set_id || gains) {
                credentials.user.effective = user.real;
                credentials.group.effective = group.real;
                granted &= capabilities.permitted;
            }
            for ids in [&mut credentials.user, &mut credentials.group] {
                ids.saved = ids.effective;
                ids.for_files = ids.effective;
            }
            credentials
                .capabilities
                .follow_exec(root_ids, granted, is_set_id);
            Ok(())
        })
    }

    /// Has the caller act as its real user and group, as `access_override_creds` does.
    pub fn assume_real_ids(&mut self) -> Result<()> {
        self.change_credentials(self.caller, |fs, credentials| {
            credentials.user.for_files = credentials.user.real;
            credentials.group.for_files = credentials.group.real;
            let is_root = fs.root_ids(credentials).real;
            credentials.capabilities.follow_real_user(is_root);
            Ok(())
        })
    }
}
