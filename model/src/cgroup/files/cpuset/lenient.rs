//! Partitions as in 6.1: every request is accepted, and one that cannot be granted leaves the
//! partition invalid until it can.

use super::mask::Mask;
use super::state::{Fault, Flag, Kind, Role, Wish};
use crate::cgroup::errno::{EINVAL, Result};
use crate::cgroup::state::{Cgroupfs, Id};

/// What a partition asks of its parent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Request {
    Start,
    End,
    Yield,
    Resize(Mask),
    Renew,
}

pub fn set_cpus(fs: &mut Cgroupfs, id: Id, wish: Wish) -> Result<()> {
    let vetted = fs.vet_wish(id, &wish);
    let clashes = fs.is_v2(id) && vetted.is_err_and(|refusal| refusal.errno == EINVAL);
    if clashes {
        for other in fs.child_cpusets(fs.parent_of(id)) {
            if fs.cpuset(other).role.is_valid() && fs.cpuset(other).wish.cpus.meets(wish.cpus) {
                _ = ask(fs, other, Request::Yield);
            }
        }
    } else {
        vetted?;
    }
    let is_partition = fs.cpuset(id).role != Role::Member;
    if is_partition {
        _ = ask(
            fs,
            id,
            if clashes {
                Request::Yield
            } else {
                Request::Resize(wish.cpus)
            },
        );
    }
    let mut own = fs.cpuset(id).wish;
    own.cpus = wish.cpus;
    fs.set_wish(id, own);
    let lent = fs.cpuset(id).lent;
    if lent.any() {
        let starves = fs.granted(id, wish.cpus).is_within(lent) && fs.partition_has_tasks(id, None);
        fs.cpuset_mut(id).lent = if starves || !fs.cpuset(id).role.is_valid() {
            Mask::NONE
        } else {
            lent & wish.cpus
        };
    }
    refresh(fs, id, false);
    if is_partition {
        refresh_followers(fs, id);
    }
    Ok(())
}

pub fn set_role(fs: &mut Cgroupfs, id: Id, role: Role) {
    let old = fs.cpuset(id).role;
    let outcome = match (old, role) {
        (Role::Invalid(_), Role::Valid(kind)) => {
            return fs.cpuset_mut(id).role = Role::Invalid(kind);
        }
        (Role::Member, _) => start(fs, id, role),
        (_, Role::Member) => {
            end(fs, id);
            Ok(())
        }
        _ => {
            _ = fs.try_flag(id, Flag::Balance, role == Role::Valid(Kind::Root));
            Ok(())
        }
    };
    let cpuset = fs.cpuset_mut(id);
    (cpuset.role, cpuset.fault) = (role.valid_if(outcome.is_ok()), outcome.err());
    if !fs.child_cpusets(id).is_empty() {
        refresh(fs, id, role == Role::Member);
    }
    fs.announce_role(id, old);
}

fn start(fs: &mut Cgroupfs, id: Id, role: Role) -> Result<(), Fault> {
    if fs.cpuset(id).wish.cpus.is_empty() {
        return Err(Fault::Empty);
    }
    fs.try_flag(id, Flag::CpuExclusive, true)
        .or(Err(Fault::NotExclusive))?;
    ask(fs, id, Request::Start).inspect_err(|_| _ = fs.try_flag(id, Flag::CpuExclusive, false))?;
    if role == Role::Valid(Kind::Isolated) {
        _ = fs.try_flag(id, Flag::Balance, false);
    }
    refresh_followers(fs, id);
    Ok(())
}

fn end(fs: &mut Cgroupfs, id: Id) {
    _ = ask(fs, id, Request::End);
    if std::mem::take(&mut fs.cpuset_mut(id).lent).any() {
        fs.cpuset_mut(id).effective = fs.granted(id, fs.cpuset(id).wish.cpus);
    }
    _ = fs.try_flag(id, Flag::CpuExclusive, false);
    _ = fs.try_flag(id, Flag::Balance, true);
    refresh_followers(fs, id);
}

/// The CPUs that a request takes from the parent and returns to it, and why it leaves the partition invalid.
fn weigh(fs: &Cgroupfs, id: Id, request: Request) -> Result<(Mask, Mask, Option<Fault>), Fault> {
    let (own, parent) = (fs.cpuset(id), fs.parent_of(id));
    let (above, none) = (fs.cpuset(parent), Mask::NONE);
    above.role.as_parent()?;
    let wanted = if let Request::Resize(cpus) = request {
        cpus
    } else {
        own.wish.cpus
    };
    let (held, more) = (
        own.wish.cpus & above.lent,
        (wanted & above.wish.cpus) - above.lent,
    );
    let starves = |taken: Mask| {
        taken.any() && above.effective.is_within(taken) && fs.partition_has_tasks(parent, Some(id))
    };
    Ok(match request {
        _ if wanted.is_empty() => return Err(Fault::Empty),
        Request::Start if !wanted.meets(above.wish.cpus) => return Err(Fault::BadCpus),
        Request::Start if starves(wanted) => return Err(Fault::NoCpusLeft),
        Request::Start => (wanted, none, None),
        Request::End if own.role.is_invalid() => (none, none, None),
        Request::End => (none, held, None),
        Request::Yield if own.role.is_invalid() => return Err(Fault::NotExclusive),
        Request::Yield => (none, held, Some(Fault::NotExclusive)),
        Request::Resize(_) if held.is_within(wanted) && starves(more) => {
            (none, held, Some(Fault::NoCpusLeft))
        }
        Request::Resize(_) => (more, held - wanted, None),
        Request::Renew if own.role.is_valid() && (above.lent.is_empty() || starves(more)) => {
            (none, held, Some(Fault::NoCpusLeft))
        }
        Request::Renew if starves(more) => (none, none, Some(Fault::NoCpusLeft)),
        Request::Renew => (more, none, None),
    })
}

fn ask(fs: &mut Cgroupfs, id: Id, request: Request) -> Result<(), Fault> {
    let (taken, returned, fault) = weigh(fs, id, request)?;
    let cpuset = fs.cpuset_mut(id);
    cpuset.fault = fault.or(cpuset.fault);
    let (old, is_exclusive) = (cpuset.role, cpuset.wish.has(Flag::CpuExclusive));
    let role = if matches!(request, Request::Start | Request::End) {
        old
    } else {
        old.valid_if(fault.is_none())
    };
    if role != old && role.is_valid() && !is_exclusive {
        fs.try_flag(id, Flag::CpuExclusive, true)
            .or(Err(Fault::NotExclusive))?;
    } else if role != old && role.is_invalid() {
        _ = fs.try_flag(id, Flag::CpuExclusive, false);
    }
    fs.borrow_cpus(id, taken, returned);
    fs.cpuset_mut(id).role = role;
    if role != old && [old, role].contains(&Role::Valid(Kind::Isolated)) {
        _ = fs.try_flag(id, Flag::Balance, role.is_invalid());
    }
    fs.announce_role(id, old);
    Ok(())
}

fn refresh_followers(fs: &mut Cgroupfs, id: Id) {
    fs.refresh_followers(id, |fs, sibling| refresh(fs, sibling, false));
}

fn refresh(fs: &mut Cgroupfs, top: Id, thoroughly: bool) {
    fs.walk_cpusets(top, |fs, id| {
        let (own, above) = (fs.cpuset(id), fs.cpuset(fs.parent_of(id)));
        let (old, parent_role, left) = (own.role, above.role, above.effective);
        let mut available = fs.granted(id, own.wish.cpus);
        let has_lent_all = available.is_empty() && old.is_valid() && own.wish.cpus == own.lent;
        if !has_lent_all {
            let follows_parent = fs.is_v2(id) && available.is_empty();
            available = if follows_parent { left } else { available };
            fs.cpuset_mut(id).follows_parent = follows_parent;
        }
        let is_settled =
            available == fs.cpuset(id).effective && (!fs.is_v2(id) || fs.balances_like_parent(id));
        if old == Role::Member && !thoroughly && is_settled {
            return false;
        }
        let mut role = old;
        if id != top && old != Role::Member {
            if let Err(fault) = parent_role.as_parent() {
                (role, fs.cpuset_mut(id).fault) = (old.valid_if(false), Some(fault));
            } else {
                _ = ask(fs, id, Request::Renew);
                role = fs.cpuset(id).role;
            }
        }
        let cpuset = fs.cpuset_mut(id);
        if !cpuset.role.is_valid() {
            available = available | std::mem::take(&mut cpuset.lent);
        }
        (cpuset.effective, cpuset.role) = (available - cpuset.lent, role);
        fs.announce_role(id, old);
        fs.inherit_balance(id);
        true
    });
}
