//! A cpuset, and what must hold between it and its relatives.

use imbl::OrdSet;

use super::mask::Mask;
use crate::cgroup::controller::Controller;
use crate::cgroup::errno::{EACCES, EBUSY, EINVAL, ENOSPC, Result};
use crate::cgroup::profile::Partitions;
use crate::cgroup::state::{Cgroupfs, Id, Life};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Root,
    Isolated,
}

/// What `cpuset.cpus.partition` says.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Role {
    #[default]
    Member,
    Valid(Kind),
    Invalid(Kind),
}

impl Role {
    pub fn is_valid(self) -> bool {
        matches!(self, Self::Valid(_))
    }

    pub fn is_invalid(self) -> bool {
        matches!(self, Self::Invalid(_))
    }

    pub fn valid_if(self, valid: bool) -> Self {
        match self {
            Self::Member => self,
            Self::Valid(kind) | Self::Invalid(kind) if valid => Self::Valid(kind),
            Self::Valid(kind) | Self::Invalid(kind) => Self::Invalid(kind),
        }
    }

    /// Why a cpuset with this role cannot have partitions as children.
    pub fn as_parent(self) -> Result<(), Fault> {
        match self {
            Self::Valid(_) => Ok(()),
            Self::Invalid(_) => Err(Fault::InvalidParent),
            Self::Member => Err(Fault::ParentIsMember),
        }
    }
}

/// Why a partition is invalid.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fault {
    BadCpus,
    InvalidParent,
    ParentIsMember,
    NotExclusive,
    NoCpusLeft,
    Empty,
    NotPermitted,
    RemoteBelow,
    IsolatedParent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flag {
    CpuExclusive,
    MemExclusive,
    Hardwall,
    Migrate,
    SpreadPage,
    SpreadSlab,
    Balance,
    MeasuresPressure,
}

/// What a user sets. The machine has one memory node, so a set of nodes is a `bool`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Wish {
    pub cpus: Mask,
    pub exclusive: Mask,
    pub node: bool,
    flags: u8,
}

impl Wish {
    pub fn has(&self, flag: Flag) -> bool {
        self.flags >> flag as u8 & 1 == 1
    }

    pub fn with(self, flag: Flag, on: bool) -> Self {
        Self {
            flags: self.flags & !(1 << flag as u8) | u8::from(on) << flag as u8,
            ..self
        }
    }

    /// The CPUs that it would have to itself as a partition.
    pub fn claim(&self) -> Mask {
        self.exclusive.or(self.cpus)
    }

    fn excludes_others(&self) -> bool {
        self.has(Flag::CpuExclusive) || self.has(Flag::MemExclusive) || self.exclusive.any()
    }

    fn fits_in(&self, outer: &Self) -> bool {
        let flags = [Flag::CpuExclusive, Flag::MemExclusive]
            .iter()
            .all(|flag| self.has(*flag) <= outer.has(*flag));
        self.cpus.is_within(outer.cpus) && self.node <= outer.node && flags
    }

    fn clashes_with(&self, other: &Self) -> bool {
        let either = |flag| self.has(flag) || other.has(flag);
        let swallows = |one: &Self, another: &Self| {
            another.cpus.any() && another.cpus.is_within(one.exclusive)
        };
        let over_cpus =
            if either(Flag::CpuExclusive) || (self.exclusive.any() && other.exclusive.any()) {
                self.claim().meets(other.claim())
            } else {
                swallows(self, other) || swallows(other, self)
            };
        over_cpus || (either(Flag::MemExclusive) && self.node && other.node)
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Cpuset {
    pub wish: Wish,
    pub effective: Mask,
    pub node_is_effective: bool,
    pub relax_level: Option<u8>,
    /// The children that a sibling could clash with, so that an ordinary write need not visit all.
    pub exclusive_children: OrdSet<Id>,

    pub role: Role,
    pub fault: Option<Fault>,
    /// What partitions below it have taken.
    pub lent: Mask,
    /// It has none of the CPUs that it asked for, and so uses its parent's.
    pub follows_parent: bool,
    /// What `cpuset.cpus.exclusive.effective` says.
    pub owned: Mask,
    pub child_partitions: i32,
    /// It is a partition whose parent is none, and has its CPUs from the root.
    pub is_remote: bool,
    /// In the root.
    pub isolated: Mask,
}

impl Cgroupfs {
    pub(super) fn cpuset(&self, id: Id) -> &Cpuset {
        &self[id].settings.cpuset
    }

    pub(super) fn cpuset_mut(&mut self, id: Id) -> &mut Cpuset {
        &mut self[id].settings.cpuset
    }

    pub(super) fn parent_of(&self, id: Id) -> Id {
        self[id].parent.expect("the root has no such file")
    }

    pub(super) fn child_cpusets(&self, id: Id) -> Vec<Id> {
        self.children_with(id, Controller::Cpuset)
            .filter(|child| self[*child].life == Life::Live)
            .collect()
    }

    /// Visits parents before their children, and goes below a cpuset if `visit` says so.
    pub(super) fn walk_cpusets(&mut self, top: Id, mut visit: impl FnMut(&mut Self, Id) -> bool) {
        let mut stack = Vec::from_iter(Some(top).filter(|top| self[*top].life == Life::Live));
        while let Some(id) = stack.pop() {
            if visit(self, id) {
                stack.extend(self.child_cpusets(id).into_iter().rev());
            }
        }
    }

    pub(super) fn set_wish(&mut self, id: Id, wish: Wish) {
        let old = std::mem::replace(&mut self.cpuset_mut(id).wish, wish);
        if let Some(parent) = self[id]
            .parent
            .filter(|_| old.excludes_others() != wish.excludes_others())
        {
            let listed = &mut self.cpuset_mut(parent).exclusive_children;
            _ = if wish.excludes_others() {
                listed.insert(id)
            } else {
                listed.remove(&id)
            };
        }
    }

    pub(super) fn try_flag(&mut self, id: Id, flag: Flag, on: bool) -> Result<()> {
        let wish = self.cpuset(id).wish.with(flag, on);
        self.vet_wish(id, &wish).map(|()| self.set_wish(id, wish))
    }

    pub(super) fn force_flag(&mut self, id: Id, flag: Flag, on: bool) {
        self.set_wish(id, self.cpuset(id).wish.with(flag, on));
    }

    /// `EINVAL` means a clash with a sibling, and nothing else.
    pub(super) fn vet_wish(&self, id: Id, wish: &Wish) -> Result<()> {
        let (profile, old) = (self.profile(), &self.cpuset(id).wish);
        if profile.partitions == Partitions::FirstCome {
            return super::first_come::validate_change(self, id, wish);
        }
        if !self.is_v2(id) || profile.v2_cpuset_contains_children {
            let fits = |child: &Id| self.cpuset(*child).wish.fits_in(wish);
            EBUSY.when(
                !self.child_cpusets(id).iter().all(fits),
                "a child's cpuset would no longer be within this one",
            )?;
        }
        let Some(parent) = self[id].parent else {
            return Ok(());
        };
        EACCES.when(
            !self.is_v2(id) && !wish.fits_in(&self.cpuset(parent).wish),
            "in v1, a cpuset must be within its parent's",
        )?;

        let rivals = if wish.excludes_others() {
            self.child_cpusets(parent)
        } else {
            self.cpuset(parent)
                .exclusive_children
                .iter()
                .copied()
                .filter(|rival| self[*rival].life == Life::Live)
                .collect()
        };
        let clashes = rivals
            .iter()
            .any(|rival| *rival != id && wish.clashes_with(&self.cpuset(*rival).wish));
        let clash = EINVAL.when(
            clashes,
            "the cpuset would overlap a sibling's, and one of the two is exclusive",
        );
        if profile.partitions == Partitions::Strict {
            clash?;
        }
        let is_emptied = (old.cpus.any() && wish.cpus.is_empty()) || (old.node && !wish.node);
        ENOSPC.when(
            is_emptied && self[id].is_populated(),
            "a cpuset with processes cannot be emptied",
        )?;
        clash
    }

    /// Whether a partition has tasks, apart from those of the partitions that it has lent CPUs to.
    pub(super) fn partition_has_tasks(&self, id: Id, apart_from: Option<Id>) -> bool {
        let cpuset = self.cpuset(id);
        let lends = if self.profile().partitions == Partitions::Exclusive {
            cpuset.child_partitions != 0
        } else {
            cpuset.lent.any()
        };
        if self[id].has_tasks() || (apart_from.is_none() && !lends) {
            return self[id].is_populated();
        }
        // The kernel passes over the one that is set apart, but not over its children.
        let mut candidates = [Some(id), apart_from]
            .into_iter()
            .flatten()
            .flat_map(|id| self.child_cpusets(id));
        candidates.any(|child| {
            Some(child) != apart_from
                && !self.cpuset(child).role.is_valid()
                && self[child].is_populated()
        })
    }

    /// After a cpuset's role may have changed.
    pub(super) fn announce_role(&mut self, id: Id, old: Role) {
        let cpuset = self.cpuset_mut(id);
        if cpuset.role != old {
            cpuset.fault = cpuset.fault.filter(|_| !cpuset.role.is_valid());
            self.notify(id, "cpuset.cpus.partition");
        }
    }

    /// A cpuset that is no partition balances load as its parent does.
    pub(super) fn balances_like_parent(&self, id: Id) -> bool {
        self.cpuset(id).wish.has(Flag::Balance)
            == self.cpuset(self.parent_of(id)).wish.has(Flag::Balance)
    }

    pub(super) fn inherit_balance(&mut self, id: Id) {
        if self.is_v2(id) && !self.cpuset(id).role.is_valid() {
            self.force_flag(
                id,
                Flag::Balance,
                self.cpuset(self.parent_of(id)).wish.has(Flag::Balance),
            );
        }
    }

    /// Before 6.12: what a cpuset gets of the CPUs that it asked for.
    pub(super) fn granted(&self, id: Id, asked: Mask) -> Mask {
        let above = self.cpuset(self.parent_of(id));
        asked & (above.effective | above.lent)
    }

    /// Before 6.12: moves CPUs between a partition and its parent.
    pub(super) fn borrow_cpus(&mut self, id: Id, taken: Mask, returned: Mask) {
        let above = self.cpuset_mut(self.parent_of(id));
        above.lent = (above.lent | taken) - returned;
        above.effective = (above.effective - taken) | returned;
    }

    /// Before 6.12: the siblings that use their parent's CPUs, each judged when its turn comes.
    pub(super) fn refresh_followers(&mut self, id: Id, refresh: fn(&mut Self, Id)) {
        for sibling in self.child_cpusets(self.parent_of(id)) {
            if sibling != id && self.cpuset(sibling).follows_parent {
                refresh(self, sibling);
            }
        }
    }
}
