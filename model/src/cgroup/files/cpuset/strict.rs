//! Partitions as in 5.10: what cannot be granted is refused, so none is ever invalid.

use super::mask::Mask;
use super::state::{Flag, Role, Wish};
use crate::cgroup::errno::{EBUSY, EINVAL, Result};
use crate::cgroup::state::{Cgroupfs, Id};

const EMPTY: &str = "a partition needs CPUs";
const TAKES_ALL: &str = "a partition's CPUs must be some, and not all, of its parent's";

pub fn set_cpus(fs: &mut Cgroupfs, id: Id, wish: Wish) -> Result<()> {
    fs.vet_wish(id, &wish)?;
    let is_partition = fs.cpuset(id).role.is_valid();
    if is_partition {
        EINVAL.when(wish.cpus.is_empty(), EMPTY)?;
        let above = fs.cpuset(fs.parent_of(id));
        let returned = (fs.cpuset(id).wish.cpus - wish.cpus) & above.lent;
        let taken = (wish.cpus & above.effective) - above.lent;
        EINVAL.when(
            taken.any() && taken == above.effective && returned.is_empty(),
            TAKES_ALL,
        )?;
        fs.borrow_cpus(id, taken, returned);
    }
    fs.set_wish(id, wish);
    fs.cpuset_mut(id).lent = fs.cpuset(id).lent & wish.cpus;
    refresh(fs, id);
    if is_partition {
        fs.refresh_followers(id, refresh);
    }
    Ok(())
}

pub fn set_role(fs: &mut Cgroupfs, id: Id, role: Role) -> Result<()> {
    let cpus = fs.cpuset(id).wish.cpus;
    if role.is_valid() {
        EINVAL.when(cpus.is_empty(), EMPTY)?;
        fs.try_flag(id, Flag::CpuExclusive, true)?;
        may_become_partition(fs, id)
            .inspect_err(|_| _ = fs.try_flag(id, Flag::CpuExclusive, false))?;
        fs.borrow_cpus(id, cpus, Mask::NONE);
    } else {
        has_no_children(fs, id)?;
        fs.borrow_cpus(id, Mask::NONE, cpus & fs.cpuset(fs.parent_of(id)).lent);
        _ = fs.try_flag(id, Flag::CpuExclusive, false);
    }
    fs.refresh_followers(id, refresh);
    fs.cpuset_mut(id).role = role;
    Ok(())
}

fn has_no_children(fs: &Cgroupfs, id: Id) -> Result<()> {
    EBUSY.when(
        !fs.child_cpusets(id).is_empty(),
        "the role of a cpuset with children cannot change",
    )
}

fn may_become_partition(fs: &Cgroupfs, id: Id) -> Result<()> {
    let (cpus, above) = (fs.cpuset(id).wish.cpus, fs.cpuset(fs.parent_of(id)));
    EINVAL.when(!above.role.is_valid(), "the parent is not a partition")?;
    has_no_children(fs, id)?;
    EINVAL.when(
        !cpus.is_within(above.effective) || cpus == above.effective,
        TAKES_ALL,
    )
}

fn refresh(fs: &mut Cgroupfs, top: Id) {
    fs.walk_cpusets(top, |fs, id| {
        let (asked, left) = (
            fs.cpuset(id).wish.cpus,
            fs.cpuset(fs.parent_of(id)).effective,
        );
        let granted = fs.granted(id, asked);
        let follows_parent = fs.is_v2(id) && granted.is_empty();
        let available = if follows_parent { left } else { granted };
        fs.cpuset_mut(id).follows_parent = follows_parent;
        if !fs.cpuset(id).role.is_valid() {
            let cpuset = fs.cpuset_mut(id);
            if cpuset.effective == available {
                return false;
            }
            cpuset.lent = Mask::NONE;
        } else if id != top && !left.is_within(asked) {
            fs.borrow_cpus(id, asked & left, Mask::NONE);
        }
        let cpuset = fs.cpuset_mut(id);
        cpuset.effective = (available - cpuset.lent).or(available);
        if available.is_within(cpuset.lent) {
            cpuset.lent = Mask::NONE;
        } else if !cpuset.lent.is_within(available) {
            // The kernel keeps the wrong part here: the CPUs that it no longer has.
            cpuset.lent = cpuset.lent - available;
        }
        true
    });
}
