//! Partitions as in 7.3: a write never makes a sibling's partition invalid, and a new partition gets
//! those of its CPUs that no sibling holds. The kernel's functions are in `kernel/cgroup/cpuset.c`.

use super::mask::Mask;
use super::state::{Cpuset, Fault, Flag, Kind, Role, Wish};
use crate::cgroup::errno::{EBUSY, EINVAL, Result};
use crate::cgroup::state::{Cgroupfs, Id, Life};

const ROOT: Role = Role::Valid(Kind::Root);
const ISOLATED: Role = Role::Valid(Kind::Isolated);
/// The scheduler reserves a twentieth of each CPU for ordinary tasks (`sched_init_dl_servers`).
const RESERVATIONS_PER_CPU: u32 = 20;

/// What a change to a local partition comes to.
struct Transfer {
    role: Role,
    fault: Option<Fault>,
    /// From the parent.
    taken: Mask,
    /// To the parent.
    returned: Mask,
}

impl Transfer {
    fn valid(role: Role, taken: Mask, returned: Mask) -> Self {
        Self {
            role: role.valid_if(true),
            fault: None,
            taken,
            returned,
        }
    }

    fn invalid(role: Role, fault: Fault, returned: Mask) -> Self {
        Self {
            role: role.valid_if(false),
            fault: Some(fault),
            taken: Mask::NONE,
            returned,
        }
    }
}

/// As `validate_change`.
pub fn validate_change(fs: &Cgroupfs, id: Id, wish: &Wish) -> Result<()> {
    let old = fs.cpuset(id);
    if old.role.is_valid() && old.wish.has(Flag::Balance) {
        EBUSY.when(
            wish.claim().count() * RESERVATIONS_PER_CPU < old.effective.count(),
            "the time that the scheduler has reserved in the partition would not fit in so few CPUs",
        )?;
    }
    if wish.exclusive != old.wish.exclusive {
        for sibling in siblings(fs, id) {
            let other = &sibling.wish;
            let takes_all = other.cpus.any() && other.cpus.is_within(wish.exclusive);
            EINVAL.when(
                takes_all || other.exclusive.meets(wish.exclusive),
                "the exclusive CPUs would overlap a sibling's, or leave a sibling none",
            )?;
        }
    }
    Ok(())
}

/// The kernel makes a partition invalid by negating its state. That makes one valid again if it was
/// invalid already, which a remote partition below a local one can be.
fn negated(role: Role) -> Role {
    role.valid_if(!role.is_valid())
}

fn siblings(fs: &Cgroupfs, id: Id) -> impl Iterator<Item = &Cpuset> {
    fs.child_cpusets(fs.parent_of(id))
        .into_iter()
        .filter(move |other| *other != id)
        .map(|other| fs.cpuset(other))
}

/// One write, with all that follows from it.
pub struct Change<'a> {
    fs: &'a mut Cgroupfs,
    /// The remote partitions that are in the middle of `resize_remote`.
    resizing: Vec<Id>,
    /// The kernel works out each cpuset's CPUs in one shared place. A remote partition that turns
    /// into a local one gets what was worked out last, for a sibling, and users can see that.
    latest: Mask,
}

impl<'a> Change<'a> {
    pub fn new(fs: &'a mut Cgroupfs) -> Self {
        Self {
            fs,
            resizing: Vec::new(),
            latest: Mask::NONE,
        }
    }

    /// As `update_cpumask`.
    pub fn set_cpus(&mut self, id: Id, wish: Wish) -> Result<()> {
        validate_change(self.fs, id, &wish)?;
        let owned = self.offer(id, &wish) - self.held_by_siblings(id, self.offer(id, &wish));
        let force = self.store(id, wish, owned);
        self.refresh(id, force);
        if self.at(id).role != Role::Member {
            self.update_balance(id);
        }
        Ok(())
    }

    /// As `update_exclusive_cpumask`.
    pub fn set_exclusive(&mut self, id: Id, wish: Wish) -> Result<()> {
        let owned = self.offer(id, &wish);
        EINVAL.when(
            self.held_by_siblings(id, owned).any(),
            "a sibling has some of those CPUs to itself",
        )?;
        validate_change(self.fs, id, &wish)?;
        let force = self.store(id, wish, owned);
        if self.at(id).role.is_valid() || force {
            self.refresh(id, force);
        }
        if self.at(id).role != Role::Member {
            self.update_balance(id);
        }
        Ok(())
    }

    /// As `update_prstate`.
    pub fn set_role(&mut self, id: Id, role: Role) {
        let mut old = self.at(id).role;
        if old.is_invalid() && role != Role::Member {
            old = Role::Member;
        }
        let outcome = if old == Role::Member {
            self.start(id, role)
        } else if role == Role::Member {
            Ok(())
        } else {
            self.switch_kind(id, role)
        };
        let ends = old != Role::Member && (role == Role::Member || outcome.is_err());
        if ends {
            self.end(id);
        }
        let cpuset = self.fs.cpuset_mut(id);
        cpuset.role = role.valid_if(outcome.is_ok());
        cpuset.fault = outcome.err();
        if !cpuset.role.is_valid() {
            self.demote(id);
        }
        self.refresh(id, ends);
        self.update_balance(id);
        self.fs.announce_role(id, old);
    }

    fn at(&self, id: Id) -> &Cpuset {
        self.fs.cpuset(id)
    }

    fn above(&self, id: Id) -> &Cpuset {
        self.at(self.fs.parent_of(id))
    }

    /// The exclusive CPUs that the parent has for a new wish (`compute_trialcs_excpus`).
    fn offer(&self, id: Id, wish: &Wish) -> Mask {
        if self.at(id).role == Role::Member {
            wish.exclusive & self.above(id).owned
        } else {
            wish.claim() & self.above(id).owned
        }
    }

    /// Those of some CPUs that `rm_siblings_excl_cpus` removes.
    fn held_by_siblings(&self, id: Id, cpus: Mask) -> Mask {
        let mut held = Mask::NONE;
        if cpus.any() {
            for sibling in siblings(self.fs, id) {
                held = held | sibling.wish.exclusive.or(sibling.owned);
            }
        }
        held & cpus
    }

    /// What it would have to itself now (`compute_excpus`).
    fn entitlement(&self, id: Id) -> Mask {
        let wish = &self.at(id).wish;
        let offered = wish.claim() & self.above(id).owned;
        if wish.exclusive.any() {
            offered
        } else {
            offered - self.held_by_siblings(id, offered)
        }
    }

    /// What it would run on as a member (`compute_effective_cpumask`).
    fn shared_cpus(&self, id: Id) -> Mask {
        let left = self.above(id).effective;
        (self.at(id).wish.cpus & left).or(left)
    }

    /// As `partition_is_populated`.
    fn has_tasks(&self, id: Id, apart_from: Option<Id>) -> bool {
        let counts = |child: Id| {
            Some(child) != apart_from
                && !self.at(child).role.is_valid()
                && self.fs[child].is_populated()
        };
        self.fs[id].has_tasks() || self.fs.child_cpusets(id).into_iter().any(counts)
    }

    /// Whether owning these CPUs would leave tasks, here or in the lender, with none (`tasks_nocpu_error`).
    fn starves(&self, id: Id, lender: Id, owned: Mask) -> bool {
        (self.at(lender).effective.is_within(owned) && self.has_tasks(lender, Some(id)))
            || (owned.is_empty() && self.has_tasks(id, None))
    }

    /// As `validate_partition`.
    fn validate_partition(&self, id: Id, lender: Id, owned: Mask) -> Result<(), Fault> {
        if owned.is_empty() {
            Err(Fault::BadCpus)
        } else if self.starves(id, lender, owned) {
            Err(Fault::NoCpusLeft)
        } else {
            Ok(())
        }
    }

    /// Stores a new list of CPUs, and says whether everything below must be worked out again.
    fn store(&mut self, id: Id, wish: Wish, owned: Mask) -> bool {
        let was_member = self.at(id).role == Role::Member;
        let owns_others = owned != self.at(id).owned;
        if !was_member {
            self.resize(id, wish.exclusive, owned);
        }
        let stored = self.at(id).wish;
        let balances = stored.has(Flag::Balance);
        self.fs.set_wish(id, wish.with(Flag::Balance, balances));
        self.fs.cpuset_mut(id).owned = owned;
        let is_demoted = !was_member && !self.at(id).role.is_valid();
        if is_demoted {
            self.demote(id);
        }
        owns_others || is_demoted
    }

    /// As `partition_cpus_change`.
    fn resize(&mut self, id: Id, exclusive: Mask, owned: Mask) {
        let is_remote = self.at(id).is_remote;
        let lender = if is_remote {
            self.fs.root_of(id)
        } else {
            self.fs.parent_of(id)
        };
        match self.validate_partition(id, lender, owned) {
            Ok(()) if is_remote => self.resize_remote(id, exclusive, owned),
            Ok(()) => self.resize_local(id, owned),
            Err(fault) => {
                self.fs.cpuset_mut(id).fault = Some(fault);
                if is_remote {
                    self.end_remote(id);
                } else if self.at(id).role.is_valid() {
                    let returned = if self.above(id).role.is_valid() {
                        self.at(id).owned & self.above(id).owned
                    } else {
                        Mask::NONE
                    };
                    self.apply(id, Transfer::invalid(self.at(id).role, fault, returned));
                }
            }
        }
    }

    /// Gives a cpuset what a member would have (`reset_partition_data`).
    fn demote(&mut self, id: Id) {
        let effective = self.shared_cpus(id);
        let cpuset = self.fs.cpuset_mut(id);
        cpuset.effective = effective;
        if cpuset.wish.exclusive.is_empty() {
            cpuset.owned = Mask::NONE;
        }
    }

    /// As `update_partition_sd_lb`.
    fn update_balance(&mut self, id: Id) {
        match self.at(id).role {
            Role::Valid(kind) => self.fs.force_flag(id, Flag::Balance, kind == Kind::Root),
            _ => self.fs.inherit_balance(id),
        }
    }

    /// As `isolated_cpus_update`.
    fn mark_isolated(&mut self, id: Id, cpus: Mask, new_holder: Role) {
        let root = self.fs.cpuset_mut(self.fs.root_of(id));
        if new_holder == ISOLATED {
            root.isolated = root.isolated | cpus;
        } else {
            root.isolated = root.isolated - cpus;
        }
    }

    /// Ends the isolation of CPUs, unless a partition above isolates them (`isolated_cpus_release`).
    fn release_isolated(&mut self, id: Id, cpus: Mask) {
        let mut isolated_above = Mask::NONE;
        for ancestor in self.fs.lineage(id).skip(1) {
            let ancestor = self.at(ancestor);
            if ancestor.role == ISOLATED {
                isolated_above = ancestor.owned;
            }
            if ancestor.is_remote {
                break;
            }
        }
        self.mark_isolated(id, cpus - isolated_above, ROOT);
    }

    /// Moves CPUs to a partition with this role (`partition_xcpus_add`).
    fn take_from(&mut self, lender: Id, role: Role, cpus: Mask) {
        let is_root = self.fs[lender].is_root();
        let cpuset = self.fs.cpuset_mut(lender);
        cpuset.effective = cpuset.effective - cpus;
        if is_root {
            cpuset.lent = cpuset.lent | cpus;
        }
        if role != cpuset.role {
            self.mark_isolated(lender, cpus, role);
        }
    }

    /// Moves CPUs back from a partition with this role (`partition_xcpus_del`).
    fn return_to(&mut self, lender: Id, role: Role, cpus: Mask) {
        let is_root = self.fs[lender].is_root();
        let cpuset = self.fs.cpuset_mut(lender);
        cpuset.effective = cpuset.effective | cpus;
        if is_root {
            cpuset.lent = cpuset.lent - cpus;
        }
        let lender_role = cpuset.role;
        if role != lender_role {
            self.mark_isolated(lender, cpus, lender_role);
        }
    }

    fn start(&mut self, id: Id, role: Role) -> Result<(), Fault> {
        let wish = self.at(id).wish;
        let (parent, root) = (self.fs.parent_of(id), self.fs.root_of(id));
        if wish.claim().is_empty() {
            return Err(Fault::Empty);
        }
        if parent == root && wish.exclusive.meets(self.at(root).lent) {
            return Err(Fault::RemoteBelow);
        }
        if !self.at(parent).role.is_valid() {
            return self.start_remote(id, role);
        }
        if role == ROOT && self.at(parent).role == ISOLATED {
            return Err(Fault::IsolatedParent);
        }
        let owned = self.entitlement(id);
        self.validate_partition(id, parent, owned)?;
        self.apply(id, Transfer::valid(role, owned, Mask::NONE));
        Ok(())
    }

    /// From `root` to `isolated`, or back.
    fn switch_kind(&mut self, id: Id, role: Role) -> Result<(), Fault> {
        if !self.at(id).is_remote && self.above(id).role == ISOLATED {
            return Err(Fault::IsolatedParent);
        }
        let mut kept = self.at(id).owned;
        for child in self.fs.child_cpusets(id) {
            if self.at(child).role.is_valid() {
                kept = kept - self.at(child).owned;
            }
        }
        self.mark_isolated(id, kept, role);
        Ok(())
    }

    fn end(&mut self, id: Id) {
        let own = self.at(id);
        if own.is_remote {
            self.end_remote(id);
        } else if self.above(id).role.is_valid() && own.wish.claim().any() {
            let returned = if own.role.is_valid() {
                own.owned
            } else {
                Mask::NONE
            };
            self.apply(id, Transfer::valid(Role::Member, Mask::NONE, returned));
        }
    }

    /// As `remote_partition_enable`.
    fn start_remote(&mut self, id: Id, role: Role) -> Result<(), Fault> {
        if !self.fs.user().is_root() {
            return Err(Fault::NotPermitted);
        }
        let (root, owned) = (self.fs.root_of(id), self.entitlement(id));
        if owned.is_empty() || self.at(root).effective.is_within(owned) {
            return Err(Fault::BadCpus);
        }
        if owned.meets(self.at(root).lent) {
            return Err(Fault::NoCpusLeft);
        }
        self.take_from(root, role, owned);
        let cpuset = self.fs.cpuset_mut(id);
        cpuset.is_remote = true;
        cpuset.owned = owned;
        cpuset.fault = None;
        self.refresh_children(root, None);
        Ok(())
    }

    /// As `remote_partition_disable`.
    fn end_remote(&mut self, id: Id) {
        let root = self.fs.root_of(id);
        self.return_to(root, self.at(id).role, self.at(id).owned);
        let owned = self.entitlement(id);
        let cpuset = self.fs.cpuset_mut(id);
        cpuset.is_remote = false;
        cpuset.owned = owned;
        if cpuset.fault.is_some() {
            cpuset.role = negated(cpuset.role);
        } else {
            cpuset.role = Role::Member;
        }
        self.demote(id);
        self.refresh_children(root, None);
    }

    /// As `remote_cpus_update`.
    fn resize_remote(&mut self, id: Id, exclusive: Mask, owned: Mask) {
        let root = self.fs.root_of(id);
        let (role, was_owned) = (self.at(id).role, self.at(id).owned);
        let taken = owned - was_owned;
        let fault = if owned.is_empty() {
            Some(Fault::Empty)
        } else if taken.is_empty() {
            None
        } else if !self.fs.user().is_root() {
            Some(Fault::NotPermitted)
        } else if taken.meets(self.at(root).lent) || self.at(root).effective.is_within(taken) {
            Some(Fault::NoCpusLeft)
        } else {
            self.at(id).fault
        };
        if fault.is_some() {
            self.fs.cpuset_mut(id).fault = fault;
            self.end_remote(id);
            return;
        }
        self.take_from(root, role, taken);
        self.return_to(root, role, was_owned - owned);
        self.fs.cpuset_mut(id).owned = owned;
        let mut wish = self.at(id).wish;
        wish.exclusive = exclusive;
        self.fs.set_wish(id, wish);
        self.resizing.push(id);
        self.refresh_children(root, None);
        self.resizing.pop();
    }

    /// As `update_parent_effective_cpumask` with a new mask, which `validate_partition` has passed.
    fn resize_local(&mut self, id: Id, owned: Mask) {
        let (own, above) = (self.at(id), self.above(id));
        if !above.role.is_valid() {
            return;
        }
        let transfer = if own.role.is_valid() {
            let returned = (own.owned - owned) & above.owned;
            Transfer::valid(own.role, owned - own.owned, returned)
        } else if above.role == ISOLATED && own.role == Role::Invalid(Kind::Root) {
            Transfer::invalid(own.role, Fault::IsolatedParent, Mask::NONE)
        } else {
            Transfer::valid(own.role, owned, Mask::NONE)
        };
        self.apply(id, transfer);
    }

    /// As `update_parent_effective_cpumask` without a new mask: after a change above it.
    fn renew_local(&mut self, id: Id) {
        let (role, wish, was_owned) = (self.at(id).role, self.at(id).wish, self.at(id).owned);
        let (parent_role, parent_owned) = (self.above(id).role, self.above(id).owned);
        if !parent_role.is_valid() || wish.claim().is_empty() {
            return;
        }
        let owned = self.entitlement(id);
        let lacks_cpus = owned.is_empty() || self.starves(id, self.fs.parent_of(id), owned);
        if parent_role == ROOT && role == ISOLATED {
            if lacks_cpus {
                self.release_isolated(id, was_owned);
            } else {
                self.release_isolated(id, was_owned - parent_owned);
            }
        }
        let held = if role.is_valid() {
            was_owned
        } else {
            Mask::NONE
        };
        let transfer = if lacks_cpus {
            Transfer::invalid(role, Fault::NoCpusLeft, held & parent_owned)
        } else if parent_role == ISOLATED && role.valid_if(true) == ROOT {
            Transfer::invalid(role, Fault::IsolatedParent, held)
        } else if role.is_valid() {
            return;
        } else if wish.exclusive.is_empty()
            && siblings(self.fs, id).any(|other| other.wish.claim().meets(wish.cpus))
        {
            Transfer::invalid(role, Fault::NotExclusive, Mask::NONE)
        } else {
            Transfer::valid(role, owned, Mask::NONE)
        };
        self.apply(id, transfer);
        if self.at(id).role != role {
            self.update_balance(id);
        }
    }

    /// As the end of `update_parent_effective_cpumask`.
    fn apply(&mut self, id: Id, transfer: Transfer) {
        let (old, parent) = (self.at(id).role, self.fs.parent_of(id));
        let cpuset = self.fs.cpuset_mut(id);
        cpuset.role = transfer.role;
        cpuset.fault = transfer.fault.or(cpuset.fault);
        self.return_to(parent, old, transfer.returned);
        self.take_from(parent, transfer.role, transfer.taken);
        if transfer.taken.any() || transfer.returned.any() {
            self.refresh_children(parent, Some(id));
        }
        self.fs.announce_role(id, old);
    }

    /// As `update_sibling_cpumasks`.
    fn refresh_children(&mut self, parent: Id, apart_from: Option<Id>) {
        for child in self.fs.child_cpusets(parent) {
            if Some(child) == apart_from || self.at(child).role.is_valid() {
                continue;
            }
            self.latest = self.shared_cpus(child);
            if self.latest != self.at(child).effective {
                self.refresh(child, false);
            }
        }
    }

    /// What a partition keeps for itself. A child that would leave its tasks nothing becomes invalid
    /// (`compute_partition_effective_cpumask`).
    fn kept_by_partition(&mut self, id: Id) -> Mask {
        let has_tasks = self.has_tasks(id, None);
        let mut kept = self.entitlement(id);
        if kept.is_empty() {
            return kept;
        }
        for child in self.fs.child_cpusets(id) {
            let (old, owned) = (self.at(child).role, self.at(child).owned);
            if !old.is_valid() {
                continue;
            }
            if !has_tasks || !kept.is_within(owned) {
                kept = kept - owned;
                continue;
            }
            if old == ISOLATED && self.at(id).role == ROOT {
                self.mark_isolated(id, owned, ROOT);
            }
            let cpuset = self.fs.cpuset_mut(child);
            cpuset.role = old.valid_if(false);
            cpuset.fault = Some(Fault::NoCpusLeft);
            self.fs.announce_role(child, old);
        }
        kept
    }

    /// As `update_cpumasks_hier`: parents come before their children.
    fn refresh(&mut self, top: Id, force: bool) {
        if self.fs[top].life != Life::Live {
            return;
        }
        let mut stack = vec![top];
        while let Some(id) = stack.pop() {
            if self.refresh_one(id, id == top, force) {
                stack.extend(self.fs.child_cpusets(id).into_iter().rev());
            }
        }
    }

    /// Says whether to go on below it.
    fn refresh_one(&mut self, id: Id, is_top: bool, force: bool) -> bool {
        let (old, mut is_remote) = (self.at(id).role, self.at(id).is_remote);
        if is_remote && !is_top {
            self.latest = self.entitlement(id);
            if self.resizing.contains(&id) || self.latest == self.at(id).owned {
                return false;
            }
            self.resize_remote(id, self.at(id).wish.exclusive, self.latest);
            is_remote = self.at(id).role == old;
        }
        let (mut role, parent_role) = (self.at(id).role, self.above(id).role);
        self.latest = if is_remote || (parent_role.is_valid() && role.is_valid()) {
            self.kept_by_partition(id)
        } else {
            self.shared_cpus(id)
        };
        if !is_remote {
            let is_settled =
                self.latest == self.at(id).effective && self.fs.balances_like_parent(id);
            if role == Role::Member && !force && is_settled {
                return false;
            }
            let mut renews = role.is_valid() && self.latest.is_empty();
            if !is_top && old != Role::Member {
                match parent_role.as_parent() {
                    Ok(()) => renews = true,
                    Err(fault) => {
                        if role.is_valid() {
                            role = negated(old);
                        }
                        if old == ISOLATED {
                            self.release_isolated(id, self.at(id).owned);
                        }
                        self.fs.cpuset_mut(id).fault = Some(fault);
                    }
                }
            }
            if renews {
                self.renew_local(id);
                role = self.at(id).role;
                if role != old {
                    self.latest = if role.is_valid() {
                        self.kept_by_partition(id)
                    } else {
                        self.shared_cpus(id)
                    };
                }
            }
        }
        let cpuset = self.fs.cpuset_mut(id);
        cpuset.effective = self.latest;
        cpuset.role = role;
        if role.is_valid() || cpuset.wish.exclusive.any() {
            self.fs.cpuset_mut(id).owned = self.entitlement(id);
        }
        if !role.is_valid() {
            self.demote(id);
        }
        self.fs.announce_role(id, old);
        self.fs.inherit_balance(id);
        true
    }
}
