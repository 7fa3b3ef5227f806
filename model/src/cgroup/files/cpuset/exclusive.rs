//! Partitions as in 6.12: exclusive CPUs are handed down apart from the usable ones, so a partition
//! may be remote, below cpusets that are none.

use super::mask::Mask;
use super::state::{Cpuset, Fault, Flag, Kind, Role, Wish};
use crate::cgroup::controller::Controller;
use crate::cgroup::errno::{EINVAL, Result};
use crate::cgroup::state::{Cgroupfs, Id};

/// What a local partition asks of its parent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Request {
    Start(Role),
    End,
    Yield,
    Resize(Mask),
    Renew,
}

/// One write, with all that follows from it.
pub struct Change<'a> {
    fs: &'a mut Cgroupfs,
    /// The kernel works out each cpuset's CPUs in one shared place. When that leads it to update
    /// siblings first, the cpuset gets what was worked out last, and users can see that.
    latest: Mask,
}

impl<'a> Change<'a> {
    pub fn new(fs: &'a mut Cgroupfs) -> Self {
        Self {
            fs,
            latest: Mask::NONE,
        }
    }

    /// `is_list` tells a list without members, such as `,`, from an empty write.
    pub fn set_cpus(&mut self, id: Id, wish: Wish, is_list: bool) -> Result<()> {
        let (old, was_owned) = (self.at(id).role, self.at(id).owned);
        let owned = match (is_list, wish.exclusive.any()) {
            (false, false) => Mask::NONE,
            (true, is_explicit) if is_explicit || old.is_valid() => {
                self.offer(id, &wish) - self.held_by_siblings(id)
            }
            _ => was_owned,
        };
        let mut yields = self.note_fault(id, owned, old.is_valid());
        match self.fs.vet_wish(id, &wish) {
            Err(refusal) if refusal.errno == EINVAL => {
                yields = true;
                for other in self.fs.child_cpusets(self.fs.parent_of(id)) {
                    if self.at(other).role.is_valid() && self.at(other).owned.meets(wish.claim()) {
                        _ = self.ask(other, Request::Yield);
                    }
                }
            }
            vetted => vetted?,
        }
        match self.at(id).role {
            Role::Valid(_) if self.at(id).is_remote => self.resize_remote(id, None, owned),
            Role::Valid(_) => {
                _ = self.ask(
                    id,
                    if yields {
                        Request::Yield
                    } else {
                        Request::Resize(owned)
                    },
                )
            }
            Role::Invalid(_) if !yields => _ = self.ask(id, Request::Resize(owned.or(wish.cpus))),
            _ => {}
        }
        self.store(id, |own| own.cpus = wish.cpus, owned, old);
        self.refresh(id, owned != was_owned);
        self.balance_partition(id);
        Ok(())
    }

    pub fn set_exclusive(&mut self, id: Id, wish: Wish, is_list: bool) -> Result<()> {
        let (old, was_owned) = (self.at(id).role, self.at(id).owned);
        let owned = if is_list {
            self.offer(id, &wish)
        } else {
            Mask::NONE
        };
        EINVAL.when(
            owned.meets(self.held_by_siblings(id)),
            "a sibling has some of those CPUs to itself",
        )?;
        self.fs.vet_wish(id, &wish)?;
        match (old, self.at(id).is_remote, self.note_fault(id, owned, true)) {
            (Role::Member, ..) => {}
            (_, true, true) => self.end_remote(id),
            (_, true, false) => self.resize_remote(id, Some(wish.exclusive), owned),
            (_, false, yields) => {
                _ = self.ask(
                    id,
                    if yields {
                        Request::Yield
                    } else {
                        Request::Resize(owned)
                    },
                )
            }
        }
        self.store(id, |own| own.exclusive = wish.exclusive, owned, old);
        if self.at(id).role.is_valid() || owned != was_owned {
            self.refresh(id, owned != was_owned);
        }
        self.balance_partition(id);
        Ok(())
    }

    pub fn set_role(&mut self, id: Id, role: Role) {
        let old = Some(self.at(id).role)
            .filter(|old| old.is_valid() || role == Role::Member)
            .unwrap_or_default();
        let outcome = self.match_flag(id, role).and_then(|()| match (old, role) {
            (Role::Member, _) => self.start(id, role),
            (_, Role::Member) if self.at(id).is_remote => {
                self.end_remote(id);
                Ok(())
            }
            (_, Role::Member) => self.ask(id, Request::End).or(Ok(())),
            _ => {
                self.mark_isolated(id, self.at(id).owned, role);
                Ok(())
            }
        });
        let role = role.valid_if(outcome.is_ok());
        if outcome.is_err() {
            _ = self.match_flag(id, role);
        }
        let cpuset = self.fs.cpuset_mut(id);
        (cpuset.role, cpuset.fault) = (role, outcome.err());
        if !role.is_valid() {
            self.demote(id);
        }
        self.refresh(id, role == Role::Member);
        self.fs.inherit_balance(id);
        self.balance_partition(id);
        self.fs.announce_role(id, old);
    }

    fn at(&self, id: Id) -> &Cpuset {
        self.fs.cpuset(id)
    }

    fn above(&self, id: Id) -> &Cpuset {
        self.at(self.fs.parent_of(id))
    }

    fn siblings(&self, id: Id) -> impl Iterator<Item = &Cpuset> {
        self.fs
            .child_cpusets(self.fs.parent_of(id))
            .into_iter()
            .filter(move |other| *other != id)
            .map(|other| self.at(other))
    }

    fn offer(&self, id: Id, wish: &Wish) -> Mask {
        wish.claim() & self.above(id).owned
    }

    fn held_by_siblings(&self, id: Id) -> Mask {
        self.siblings(id).fold(Mask::NONE, |held, other| {
            held | other.wish.exclusive | other.owned
        })
    }

    /// What it would have to itself now.
    fn entitlement(&self, id: Id) -> Mask {
        let wish = &self.at(id).wish;
        self.offer(id, wish)
            - if wish.exclusive.any() {
                Mask::NONE
            } else {
                self.held_by_siblings(id)
            }
    }

    /// Whether owning these CPUs would leave tasks, here or in the parent, with none.
    fn starves(&self, id: Id, owned: Mask) -> bool {
        (self.above(id).effective.is_within(owned)
            && self.fs.partition_has_tasks(self.fs.parent_of(id), Some(id)))
            || (owned.is_empty() && self.fs.partition_has_tasks(id, None))
    }

    /// Says whether a partition cannot go on with these CPUs, and records why.
    fn note_fault(&mut self, id: Id, owned: Mask, needs_cpus: bool) -> bool {
        let fault = match self.at(id).role {
            Role::Member => None,
            _ if needs_cpus && owned.is_empty() => Some(Fault::BadCpus),
            _ => self.starves(id, owned).then_some(Fault::NoCpusLeft),
        };
        fault
            .inspect(|fault| self.fs.cpuset_mut(id).fault = Some(*fault))
            .is_some()
    }

    fn store(&mut self, id: Id, change: impl FnOnce(&mut Wish), owned: Mask, old: Role) {
        let mut wish = self.at(id).wish;
        change(&mut wish);
        self.fs.set_wish(id, wish);
        self.fs.cpuset_mut(id).owned = owned;
        if old.is_valid() && !self.at(id).role.is_valid() {
            self.demote(id);
        }
    }

    /// Gives a cpuset what a member would have.
    fn demote(&mut self, id: Id) {
        let left = self.above(id).effective;
        let cpuset = self.fs.cpuset_mut(id);
        (cpuset.child_partitions, cpuset.effective) = (0, (cpuset.wish.cpus & left).or(left));
        if cpuset.wish.exclusive.is_empty() {
            cpuset.owned = Mask::NONE;
            self.fs.force_flag(id, Flag::CpuExclusive, false);
        }
    }

    fn match_flag(&mut self, id: Id, role: Role) -> Result<(), Fault> {
        let is_right = self.at(id).wish.has(Flag::CpuExclusive) == role.is_valid();
        let is_refused = !is_right
            && self
                .fs
                .try_flag(id, Flag::CpuExclusive, role.is_valid())
                .is_err();
        if is_refused && role.is_valid() {
            Err(Fault::NotExclusive)
        } else {
            Ok(())
        }
    }

    fn balance_partition(&mut self, id: Id) {
        match self.at(id).role {
            Role::Valid(kind) => self.fs.force_flag(id, Flag::Balance, kind == Kind::Root),
            Role::Invalid(_) => self.fs.inherit_balance(id),
            Role::Member => {}
        }
    }

    fn mark_isolated(&mut self, id: Id, cpus: Mask, new_holder: Role) {
        let isolated = &mut self.fs.cpuset_mut(self.fs.root_of(id)).isolated;
        *isolated = if new_holder == Role::Valid(Kind::Isolated) {
            *isolated | cpus
        } else {
            *isolated - cpus
        };
    }

    /// Moves CPUs from a lender to a partition with this role, or back.
    fn hand_over(&mut self, lender: Id, role: Role, cpus: Mask, is_taken: bool) {
        let is_root = self.fs[lender].is_root();
        let cpuset = self.fs.cpuset_mut(lender);
        cpuset.effective = if is_taken {
            cpuset.effective - cpus
        } else {
            cpuset.effective | cpus
        };
        if is_root {
            cpuset.lent = if is_taken {
                cpuset.lent | cpus
            } else {
                cpuset.lent - cpus
            };
        }
        let lender_role = cpuset.role;
        if role != lender_role {
            self.mark_isolated(lender, cpus, if is_taken { role } else { lender_role });
        }
    }

    fn start(&mut self, id: Id, role: Role) -> Result<(), Fault> {
        let (wish, root) = (self.at(id).wish, self.fs.root_of(id));
        if wish.claim().is_empty() {
            return Err(Fault::Empty);
        } else if self.fs.parent_of(id) == root && wish.exclusive.meets(self.at(root).lent) {
            return Err(Fault::RemoteBelow);
        } else if self.above(id).role.is_valid() {
            return self.ask(id, Request::Start(role));
        } else if !self.fs.user().is_root() {
            return Err(Fault::NotPermitted);
        }
        let owned = self.entitlement(id);
        if owned.is_empty() || !self.root_can_spare(id, owned) {
            return Err(Fault::BadCpus);
        }
        self.hand_over(root, role, owned, true);
        let cpuset = self.fs.cpuset_mut(id);
        (cpuset.is_remote, cpuset.owned, cpuset.fault) = (true, owned, None);
        self.refresh_children(root, None);
        Ok(())
    }

    fn root_can_spare(&self, id: Id, cpus: Mask) -> bool {
        let root = self.at(self.fs.root_of(id));
        !cpus.meets(root.lent) && !root.effective.is_within(cpus)
    }

    fn end_remote(&mut self, id: Id) {
        let root = self.fs.root_of(id);
        self.hand_over(root, self.at(id).role, self.at(id).owned, false);
        let owned = self.entitlement(id);
        let cpuset = self.fs.cpuset_mut(id);
        cpuset.role = if cpuset.fault.is_some() {
            cpuset.role.valid_if(!cpuset.role.is_valid())
        } else {
            Role::Member
        };
        (cpuset.is_remote, cpuset.owned) = (false, owned);
        self.demote(id);
        self.refresh_children(root, None);
    }

    fn resize_remote(&mut self, id: Id, exclusive: Option<Mask>, owned: Mask) {
        let (
            root,
            Cpuset {
                role,
                owned: was_owned,
                fault,
                ..
            },
        ) = (self.fs.root_of(id), self.at(id).clone());
        let taken = owned - was_owned;
        let fault = match taken.any() {
            _ if owned.is_empty() => Some(Fault::Empty),
            false => None,
            true if !self.fs.user().is_root() => Some(Fault::NotPermitted),
            true => {
                if self.root_can_spare(id, taken) {
                    fault
                } else {
                    Some(Fault::NoCpusLeft)
                }
            }
        };
        if fault.is_some() {
            self.fs.cpuset_mut(id).fault = fault;
            return self.end_remote(id);
        }
        self.hand_over(root, role, taken, true);
        self.hand_over(root, role, was_owned - owned, false);
        self.store(
            id,
            |wish| wish.exclusive = exclusive.unwrap_or(wish.exclusive),
            owned,
            Role::Member,
        );
        self.refresh_children(root, None);
    }

    /// The CPUs that a request takes from the parent and returns to it, and why it leaves the partition invalid.
    fn weigh(&mut self, id: Id, request: Request) -> Result<(Mask, Mask, Option<Fault>), Fault> {
        let (own, above, none) = (self.at(id), self.above(id), Mask::NONE);
        let (claim, is_valid) = (own.wish.claim(), own.role.is_valid());
        let held = claim & above.owned;
        if request == Request::Yield {
            return if is_valid {
                Ok((none, if above.role.is_valid() { held } else { none }, None))
            } else {
                Err(Fault::NotExclusive)
            };
        }
        above.role.as_parent()?;
        Ok(match request {
            Request::Resize(wanted) if wanted.is_empty() => (none, none, Some(Fault::Empty)),
            Request::Resize(wanted) => {
                let (taken, returned) = if is_valid {
                    (wanted - claim, held - wanted)
                } else {
                    (wanted, none)
                };
                if returned.is_empty() && (self.starves(id, claim) || self.starves(id, wanted)) {
                    (none, held, Some(Fault::NoCpusLeft))
                } else {
                    (taken & above.owned, returned, None)
                }
            }
            _ if claim.is_empty() => return Err(Fault::Empty),
            Request::Start(_) => match self.entitlement(id) {
                owned if owned.is_empty() => return Err(Fault::BadCpus),
                owned if self.starves(id, owned) => return Err(Fault::NoCpusLeft),
                owned => (owned, none, None),
            },
            Request::End => (none, if is_valid { own.owned } else { none }, None),
            _ if self.starves(id, claim) => (
                none,
                if is_valid { held } else { none },
                Some(Fault::NoCpusLeft),
            ),
            _ if !own.role.is_invalid() || !claim.is_within(above.owned) => (none, none, None),
            _ if self
                .siblings(id)
                .any(|other| other.wish.claim().meets(claim)) =>
            {
                (none, none, Some(Fault::NotExclusive))
            }
            _ => (claim & above.effective, none, None),
        })
    }

    fn ask(&mut self, id: Id, request: Request) -> Result<(), Fault> {
        let (taken, returned, fault) = self.weigh(id, request)?;
        let (old, parent) = (self.at(id).role, self.fs.parent_of(id));
        self.fs.cpuset_mut(id).fault = fault.or(self.at(id).fault);
        let (role, is_update) = match request {
            Request::Start(role) => (role, false),
            Request::End => (Role::Member, false),
            Request::Yield => (old.valid_if(false), false),
            Request::Resize(_) | Request::Renew => (old.valid_if(fault.is_none()), true),
        };
        if role == old && (taken | returned).is_empty() {
            return Ok(());
        }
        if role != old && !is_update {
            self.match_flag(id, role)?;
        }
        let cpuset = self.fs.cpuset_mut(id);
        cpuset.role = role;
        if role != old && !role.is_valid() {
            cpuset.child_partitions = 0;
        }
        self.hand_over(parent, old, returned, false);
        self.hand_over(parent, role, taken, true);
        if self.at(parent).role.is_valid() {
            self.fs.cpuset_mut(parent).child_partitions +=
                i32::from(role.is_valid()) - i32::from(old.is_valid());
        }
        if role != old && is_update {
            _ = self.match_flag(id, role);
        }
        if (taken | returned).any() {
            self.visit_children(parent, Some(id));
        }
        if request == Request::Renew {
            self.balance_partition(id);
        }
        self.fs.announce_role(id, old);
        Ok(())
    }

    /// Moving a cpuset's tasks to their new CPUs uses the shared place too.
    fn move_tasks(&mut self, id: Id) {
        let cgroup = &self.fs[id];
        if cgroup.is_root() {
            self.latest = Mask::first(self.fs.world().cpus) - self.at(id).lent;
        } else if cgroup.has_tasks()
            || (cgroup.is_populated() && !cgroup.subtree_control.has(Controller::Cpuset))
        {
            self.latest = self.at(id).effective;
        }
    }

    fn refresh_children(&mut self, parent: Id, apart_from: Option<Id>) {
        self.move_tasks(parent);
        self.visit_children(parent, apart_from);
    }

    fn visit_children(&mut self, parent: Id, apart_from: Option<Id>) {
        for child in self
            .fs
            .child_cpusets(parent)
            .into_iter()
            .filter(|child| Some(*child) != apart_from)
        {
            let is_stale = if self.at(child).role.is_valid() {
                !self.at(child).is_remote
            } else {
                self.latest = self.at(child).wish.cpus & self.at(parent).effective;
                self.latest != self.at(child).effective
            };
            if is_stale {
                self.refresh(child, false);
            }
        }
    }

    /// What a partition keeps for itself. Children that no longer fit become invalid.
    fn kept_by_partition(&mut self, id: Id) -> Mask {
        let (has_tasks, owned) = (self.fs.partition_has_tasks(id, None), self.at(id).owned);
        let mut kept = self.entitlement(id);
        for child in self.fs.child_cpusets(id) {
            let cpuset = self.fs.cpuset_mut(child);
            let old = cpuset.role;
            if !old.is_valid() {
                continue;
            }
            let starves = has_tasks && kept.is_within(cpuset.owned);
            cpuset.fault = if cpuset.owned.is_within(owned) {
                starves.then_some(Fault::NoCpusLeft)
            } else {
                Some(Fault::BadCpus)
            };
            if cpuset.fault.is_none() {
                kept = kept - cpuset.owned;
            } else {
                (cpuset.role, cpuset.child_partitions) = (old.valid_if(false), 0);
                self.fs.cpuset_mut(id).child_partitions -= 1;
                self.fs.announce_role(child, old);
            }
        }
        kept
    }

    fn refresh(&mut self, top: Id, thoroughly: bool) {
        let latest = &mut self.latest;
        self.fs.walk_cpusets(top, |fs, id| {
            let mut change = Change {
                fs,
                latest: *latest,
            };
            let goes_on = change.refresh_one(id, id == top, thoroughly);
            *latest = change.latest;
            goes_on
        });
    }

    fn refresh_one(&mut self, id: Id, is_top: bool, thoroughly: bool) -> bool {
        let (old, mut is_remote) = (self.at(id).role, self.at(id).is_remote);
        if is_remote && !is_top {
            self.latest = self.entitlement(id);
            if self.latest == self.at(id).owned {
                return false;
            }
            self.resize_remote(id, None, self.latest);
            is_remote = self.at(id).role == old;
        }
        let (mut role, parent_role, left) = (
            self.at(id).role,
            self.above(id).role,
            self.above(id).effective,
        );
        let is_partition = is_remote || (parent_role.is_valid() && role.is_valid());
        self.latest = if is_partition {
            self.kept_by_partition(id)
        } else {
            self.at(id).wish.cpus & left
        };
        if !is_remote {
            let mut renews = role.is_valid() && self.latest.is_empty();
            if !renews {
                self.latest = self.latest.or(left);
            }
            let is_settled =
                self.latest == self.at(id).effective && self.fs.balances_like_parent(id);
            if role == Role::Member && !thoroughly && is_settled {
                return false;
            }
            if !is_top && old != Role::Member {
                match parent_role.as_parent() {
                    Ok(()) => renews = true,
                    Err(fault) => {
                        (role, self.fs.cpuset_mut(id).fault) = (role.valid_if(false), Some(fault))
                    }
                }
            }
            if renews {
                _ = self.ask(id, Request::Renew);
                role = self.at(id).role;
            }
        }
        let (offer, effective) = (self.offer(id, &self.at(id).wish), self.latest);
        let cpuset = self.fs.cpuset_mut(id);
        (cpuset.effective, cpuset.role) = (effective, role);
        let follows_offer = if cpuset.wish.exclusive.any() {
            !is_top
        } else {
            role.is_valid()
        };
        if follows_offer {
            cpuset.owned = offer;
        }
        if role.is_invalid() {
            self.demote(id);
        }
        self.fs.announce_role(id, old);
        self.move_tasks(id);
        self.fs.inherit_balance(id);
        true
    }
}
