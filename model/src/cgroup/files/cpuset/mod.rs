//! The cpuset controller. Its rules for partitions have been rewritten three times, and each
//! generation has a file.

mod exclusive;
mod first_come;
mod lenient;
mod mask;
mod state;
mod strict;

use exclusive::Change;
use mask::{Mask, read_list};
pub use state::Cpuset;
use state::{Fault, Flag, Kind, Role};

use super::row::{File, Write, everywhere, file, in_root};
use crate::cgroup::controller::Controller;
use crate::cgroup::credentials::Capability;
use crate::cgroup::errno::{EACCES, EINVAL, ENOSPC, EPERM, Result};
use crate::cgroup::profile::Partitions;
use crate::cgroup::state::{Cgroupfs, Id, Life};
use crate::cgroup::tasks::Pid;
use crate::cgroup::text::{self, flag_line, line, strip};
use crate::cgroup::world::Kernel::V6_12;

/// As Debian configures its kernels.
const NODES_MAX: u32 = 1024;
const CPU_LIST_LEN_MAX: usize = 100 + 6 * 8192;
const IN_ROOT: &str = "the root has all CPUs and all memory";

const fn cpus(file: File) -> File {
    file.shows(|fs, id| line(fs.cpuset(id).wish.cpus))
        .takes(set_cpus)
        .up_to(CPU_LIST_LEN_MAX)
}

const fn nodes(file: File) -> File {
    file.shows(|fs, id| node_line(fs.cpuset(id).wish.node))
        .takes(set_nodes)
        .up_to(100 + 6 * NODES_MAX as usize)
}

const fn effective_cpus(name: &'static str) -> File {
    everywhere(name).shows(|fs, id| line(fs.cpuset(id).effective))
}

const fn effective_nodes(name: &'static str) -> File {
    everywhere(name).shows(|fs, id| node_line(fs.cpuset(id).node_is_effective))
}

pub const V2: &[File] = &[
    cpus(file("cpuset.cpus")),
    nodes(file("cpuset.mems")),
    effective_cpus("cpuset.cpus.effective"),
    effective_nodes("cpuset.mems.effective"),
    file("cpuset.cpus.partition")
        .shows(show_role)
        .takes(|fs, w| match strip(w.text) {
            b"member" => set_role(fs, w.id, Role::Member),
            b"root" => set_role(fs, w.id, Role::Valid(Kind::Root)),
            b"isolated" if fs.profile().partitions != Partitions::Strict => {
                set_role(fs, w.id, Role::Valid(Kind::Isolated))
            }
            _ => Err(EINVAL.because("this kernel has no such kind of partition")),
        }),
    file("cpuset.cpus.exclusive")
        .since(V6_12)
        .shows(|fs, id| line(fs.cpuset(id).wish.exclusive))
        .up_to(CPU_LIST_LEN_MAX)
        .takes(|fs, w| {
            let mut wish = fs.cpuset(w.id).wish;
            wish.exclusive = cpu_list(fs, w.text)?;
            if wish == fs.cpuset(w.id).wish {
                Ok(())
            } else if fs.profile().partitions == Partitions::FirstCome {
                first_come::Change::new(fs).set_exclusive(w.id, wish)
            } else {
                Change::new(fs).set_exclusive(w.id, wish, !strip(w.text).is_empty())
            }
        }),
    file("cpuset.cpus.exclusive.effective")
        .since(V6_12)
        .shows(|fs, id| line(fs.cpuset(id).owned)),
    in_root("cpuset.cpus.isolated")
        .since(V6_12)
        .shows(|fs, id| line(fs.cpuset(id).isolated)),
];

macro_rules! flag {
    ($file:expr, $flag:ident) => {
        $file
            .shows(|fs, id| flag_line(fs.cpuset(id).wish.has(Flag::$flag)))
            .takes(|fs, w| fs.try_flag(w.id, Flag::$flag, text::unsigned(w.text)? as u32 != 0))
    };
}

pub const V1: &[File] = &[
    cpus(everywhere("cpuset.cpus")),
    nodes(everywhere("cpuset.mems")),
    effective_cpus("cpuset.effective_cpus"),
    effective_nodes("cpuset.effective_mems"),
    flag!(everywhere("cpuset.cpu_exclusive"), CpuExclusive),
    flag!(everywhere("cpuset.mem_exclusive"), MemExclusive),
    flag!(everywhere("cpuset.mem_hardwall"), Hardwall),
    flag!(everywhere("cpuset.memory_migrate"), Migrate),
    flag!(everywhere("cpuset.memory_spread_page"), SpreadPage),
    flag!(everywhere("cpuset.memory_spread_slab"), SpreadSlab),
    flag!(everywhere("cpuset.sched_load_balance"), Balance),
    flag!(in_root("cpuset.memory_pressure_enabled"), MeasuresPressure).takes(|fs, w| {
        text::unsigned(w.text).map(|value| fs.force_flag(w.id, Flag::MeasuresPressure, value != 0))
    }),
    everywhere("cpuset.memory_pressure").counter(),
    everywhere("cpuset.sched_relax_domain_level")
        .shows(|fs, id| line(fs.cpuset(id).relax_level.map_or(-1, i16::from)))
        .takes(|fs, w| {
            let level = text::signed(w.text)?;
            // One CPU needs only the lowest of the scheduler's levels.
            let most = if fs.world().cpus == 1 {
                1
            } else {
                fs.profile().relax_level_max
            };
            EINVAL.when(
                !(-1..=most).contains(&level),
                "the scheduler has no such level",
            )?;
            fs.cpuset_mut(w.id).relax_level = level.try_into().ok();
            Ok(())
        }),
];

pub fn start(fs: &mut Cgroupfs, id: Id) {
    let Some(parent) = fs[id].parent else {
        let all = Mask::first(fs.world().cpus);
        let cpuset = fs.cpuset_mut(id);
        (
            cpuset.wish.cpus,
            cpuset.effective,
            cpuset.owned,
            cpuset.role,
        ) = (all, all, all, Role::Valid(Kind::Root));
        (cpuset.wish.node, cpuset.node_is_effective) = (true, true);
        return [Flag::CpuExclusive, Flag::MemExclusive, Flag::Balance]
            .into_iter()
            .for_each(|flag| fs.force_flag(id, flag, true));
    };
    let (above, mut own) = (fs.cpuset(parent), Cpuset::default());
    let inherited = [Flag::SpreadPage, Flag::SpreadSlab]
        .into_iter()
        .filter(|flag| above.wish.has(*flag));
    own.wish = inherited.fold(own.wish, |wish, flag| wish.with(flag, true));
    own.wish = own.wish.with(
        Flag::Balance,
        !fs.is_v2(id) || above.wish.has(Flag::Balance),
    );
    let has_exclusive_sibling = above
        .exclusive_children
        .iter()
        .any(|sibling| fs[*sibling].life == Life::Live);
    if fs.is_v2(id) {
        (own.effective, own.node_is_effective, own.follows_parent) =
            (above.effective, above.node_is_effective, true);
    } else if fs[id].settings.clone_children && !has_exclusive_sibling {
        (own.wish.cpus, own.effective) = (above.wish.cpus, above.wish.cpus);
        (own.wish.node, own.node_is_effective) = (above.wish.node, above.wish.node);
    }
    *fs.cpuset_mut(id) = own;
}

pub fn stop(fs: &mut Cgroupfs, id: Id) {
    give_up_partition(fs, id);
    fs.set_wish(id, Default::default());
    *fs.cpuset_mut(id) = Cpuset::default();
}

fn give_up_partition(fs: &mut Cgroupfs, id: Id) {
    if fs.cpuset(id).role.is_valid() {
        _ = set_role(fs, id, Role::Member);
    }
}

impl Cgroupfs {
    /// At `rmdir`. Older kernels keep a partition until it goes offline.
    pub(crate) fn cpuset_is_doomed(&mut self, id: Id) {
        if self.profile().partitions >= Partitions::Exclusive {
            give_up_partition(self, id);
        }
    }

    /// Whether the scheduler may answer `EBUSY` to this list of CPUs. It reserves time on each CPU
    /// that has ever run an ordinary task, and forgets that at its next rebuild but one.
    pub(crate) fn scheduler_may_refuse(&self, id: Id, text: &[u8]) -> bool {
        let (wish, isolated) = (self.cpuset(id).wish, self.cpuset(self.root_of(id)).isolated);
        self.profile().scheduler_reserves_time
            && wish.has(Flag::CpuExclusive)
            && !wish.cpus.is_within(isolated)
            && cpu_list(self, text).is_ok_and(Mask::is_empty)
    }

    /// The CPUs that a thread's cpuset allows it.
    pub fn cpus_of(&self, thread: Pid) -> Vec<u16> {
        let cpuset = self.cpuset_of(thread);
        (0..self.world().cpus)
            .filter(|cpu| cpuset.is_none_or(|id| self.cpuset(id).effective.has((*cpu).into())))
            .collect()
    }

    /// Changes whenever the kernel forgets the CPUs that a thread has asked for.
    #[doc(hidden)]
    pub fn affinity_epoch(&self, thread: Pid) -> u64 {
        if self.profile().affinity_outlasts_cpuset {
            return 0;
        }
        crate::machine::fingerprint((self.cpuset_of(thread), self.cpus_of(thread)))
    }

    fn cpuset_of(&self, thread: Pid) -> Option<Id> {
        let home = self.cgroup_for(self.tasks.get(&thread)?, Controller::Cpuset)?;
        self.governing(home, Controller::Cpuset)
    }

    /// Whether tasks could run in the cpuset that governs a cgroup.
    pub(crate) fn cpuset_has_room(&self, id: Id) -> Result<()> {
        let Some(cpuset) = self
            .governing(id, Controller::Cpuset)
            .map(|id| self.cpuset(id))
        else {
            return Ok(());
        };
        let is_checked = !self.is_v2(id) || self.profile().partitions != Partitions::Strict;
        ENOSPC.when(
            is_checked && cpuset.effective.is_empty(),
            "the cpuset has no CPUs",
        )?;
        ENOSPC.when(
            !self.is_v2(id) && !cpuset.wish.node,
            "the cpuset has no memory; set cpuset.mems",
        )
    }

    /// Whether the caller may put these tasks under the cpuset that governs a cgroup.
    pub(crate) fn cpuset_admits(&self, id: Id, tasks: &[Pid]) -> Result<()> {
        let Some(first) = tasks.first() else {
            return Ok(());
        };
        self.cpuset_has_room(id)?;
        let cpus = |id: Id| {
            self.governing(id, Controller::Cpuset)
                .map(|id| self.cpuset(id).effective)
        };
        let keeps_cpus = cpus(id) == cpus(self.tasks[first].cgroups[usize::from(self[id].mount)]);
        let is_free = self.user().is_capable(Capability::SYS_NICE)
            || (keeps_cpus && self.profile().same_cpus_need_no_right);
        // This is `cap_safe_nice`.
        let own = self.user().capabilities.permitted;
        let is_mightier = |pid| self.tasks[pid].credentials.capabilities.permitted & !own != 0;
        EPERM.when(
            !is_free && tasks.iter().any(is_mightier),
            "only root may change the CPUs of root's processes",
        )
    }
}

fn node_line(has_node: bool) -> String {
    line(if has_node { "0" } else { "" })
}

fn cpu_list(fs: &Cgroupfs, text: &[u8]) -> Result<Mask> {
    let mut cpus = Mask::NONE;
    read_list(text, fs.world().cpus.into(), fs.profile(), |cpu| {
        cpus.add(cpu)
    })
    .map(|()| cpus)
}

fn set_cpus(fs: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    let (id, mut wish) = (write.id, fs.cpuset(write.id).wish);
    EACCES.when(fs[id].is_root(), IN_ROOT)?;
    wish.cpus = cpu_list(fs, write.text)?;
    match fs.profile().partitions {
        _ if wish == fs.cpuset(id).wish => Ok(()),
        Partitions::Strict => strict::set_cpus(fs, id, wish),
        Partitions::Lenient => lenient::set_cpus(fs, id, wish),
        Partitions::Exclusive => Change::new(fs).set_cpus(id, wish, !strip(write.text).is_empty()),
        Partitions::FirstCome => first_come::Change::new(fs).set_cpus(id, wish),
    }
}

fn set_nodes(fs: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    let (id, mut wish, mut highest) = (write.id, fs.cpuset(write.id).wish, None);
    EACCES.when(fs[id].is_root(), IN_ROOT)?;
    read_list(write.text, NODES_MAX, fs.profile(), |node| {
        highest = highest.max(Some(node))
    })?;
    EINVAL.when(highest > Some(0), "the machine has only memory node 0")?;
    wish.node = highest.is_some();
    if wish != fs.cpuset(id).wish {
        fs.vet_wish(id, &wish)?;
        fs.set_wish(id, wish);
        // In v2 a cpuset without the node uses its parent's, so all have it.
        fs.cpuset_mut(id).node_is_effective = wish.node || fs.is_v2(id);
    }
    Ok(())
}

fn set_role(fs: &mut Cgroupfs, id: Id, role: Role) -> Result<()> {
    match fs.profile().partitions {
        _ if role == fs.cpuset(id).role => {}
        Partitions::Strict => strict::set_role(fs, id, role)?,
        Partitions::Lenient => lenient::set_role(fs, id, role),
        Partitions::Exclusive => Change::new(fs).set_role(id, role),
        Partitions::FirstCome => first_come::Change::new(fs).set_role(id, role),
    }
    Ok(())
}

fn show_role(fs: &Cgroupfs, id: Id) -> String {
    let has_exclusive_file = fs.profile().partitions >= Partitions::Exclusive;
    let name = |kind| {
        if kind == Kind::Root {
            "root"
        } else {
            "isolated"
        }
    };
    let words = |fault| match fault {
        Fault::BadCpus if has_exclusive_file => "Invalid cpu list in cpuset.cpus.exclusive",
        Fault::BadCpus => "Invalid cpu list in cpuset.cpus",
        Fault::InvalidParent => "Parent is an invalid partition root",
        Fault::ParentIsMember => "Parent is not a partition root",
        Fault::NotExclusive => "Cpu list in cpuset.cpus not exclusive",
        Fault::NoCpusLeft => "Parent unable to distribute cpu downstream",
        Fault::Empty if has_exclusive_file => "cpuset.cpus and cpuset.cpus.exclusive are empty",
        Fault::Empty => "cpuset.cpus is empty",
        Fault::NotPermitted => "Enable partition not permitted",
        Fault::RemoteBelow => "Have remote partition underneath",
        Fault::IsolatedParent => "Root partition is not allowed with isolated parent",
    };
    match (fs.cpuset(id).role, fs.cpuset(id).fault) {
        (Role::Member, _) => line("member"),
        (Role::Valid(kind), _) => line(name(kind)),
        (Role::Invalid(kind), None) => format!("{} invalid\n", name(kind)),
        (Role::Invalid(kind), Some(fault)) => {
            format!("{} invalid ({})\n", name(kind), words(fault))
        }
    }
}
