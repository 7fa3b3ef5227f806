//! The whole state, and ways around the tree.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::ops::{Index, IndexMut};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::controller::{Controller, Controllers};
use super::counters::Counters;
use super::descriptions::{Description, Handle};
use super::files::{self, FileId};
use super::freezer::Freezer;
use super::late::Step;
use super::listing::Members;
use super::namespaces::Namespace;
use super::permissions::Attributes;
use super::profile::Profile;
use super::remains::Remains;
use super::table::Table;
use super::tasks::{INIT, Pid, Task};
use super::usage::{Ledger, Usage};
use super::user_namespaces::UserNamespace;
use super::without::Absences;
use super::world::{self, Layout, Mount, World};

/// Identifies a cgroup in a [`Step`]. It is unique among the cgroups that exist at one time, including removed ones
/// that are still dying.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CgroupId(pub(crate) u32);

pub(crate) use CgroupId as Id;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Life {
    #[default]
    Live,
    /// Its directory is gone, but its controllers still hold what they held.
    Removed,
    /// Only zombies and other references keep it.
    Offline,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Cgroup {
    /// The position of its hierarchy in the mounts, which is also the id of that one's root.
    pub mount: u8,
    pub parent: Option<Id>,
    pub name: Arc<[u8]>,
    pub life: Life,
    /// The live children.
    pub names: OrdMap<Arc<[u8]>, Id>,
    /// All children, oldest first.
    pub children: OrdSet<Id>,
    pub descendants: u32,
    pub dying_descendants: u32,
    pub depth_max: Option<u32>,
    pub descendants_max: Option<u32>,

    pub attributes: Attributes,
    /// Those that are not root's with the file's default mode.
    pub file_attributes: BTreeMap<FileId, Attributes>,
    pub handles: OrdSet<Handle>,

    pub subtree_control: Controllers,
    /// The controllers that have state here. `io` brings `memory` along, without its files.
    pub attached: Controllers,
    /// Those whose files are here.
    pub shown: Controllers,
    /// For each controller, the descendants that it is attached to.
    pub attached_below: [u32; Controller::ALL.len()],
    /// For a threaded cgroup, the top of its threaded subtree.
    pub domain: Option<Id>,
    pub threaded_children: OrdSet<Id>,

    pub members: Members,
    pub populated_domain_children: u32,
    pub populated_threaded_children: u32,

    pub remains: Remains,
    pub freezer: Freezer,
    pub counters: Counters,
    pub usage: Usage,
    pub settings: files::Settings,
}

impl Cgroup {
    pub fn is_root(&self) -> bool {
        self.parent.is_none()
    }

    pub fn is_threaded(&self) -> bool {
        self.domain.is_some()
    }

    /// A root always has the kernel's own threads.
    pub fn has_tasks(&self) -> bool {
        self.members.live > 0 || self.is_root()
    }

    pub fn is_populated(&self) -> bool {
        self.has_tasks()
            || self.populated_domain_children > 0
            || self.populated_threaded_children > 0
    }
}

#[derive(PartialEq, Eq, Hash)]
pub struct Machine {
    pub world: World,
    pub mounts: Vec<Mount>,
    pub absences: Absences,
}

/// A kernel's cgroups, and the processes in them, as a value.
///
/// A relative path starts at `/sys/fs/cgroup`, and an absolute one must lead there. Calls are made
/// by process 1, which is root, until [`Self::set_caller`] says otherwise. A clone takes constant
/// time, and shares memory with the original until one of them changes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Cgroupfs {
    pub(crate) machine: Arc<Machine>,
    pub(crate) cgroups: Table,
    pub(crate) tasks: OrdMap<Pid, Arc<Task>>,
    pub(crate) descriptions: OrdMap<Handle, Arc<Description>>,
    /// With how many threads and open files hold each.
    pub(crate) namespaces: OrdMap<Namespace, u32>,
    pub(crate) user_namespaces: Arc<Vec<UserNamespace>>,
    pub(crate) ledger: Arc<Ledger>,
    /// The files whose changes the kernel has announced, each with its position, if somebody collects them.
    pub(crate) notices: Option<OrdMap<(Id, String), usize>>,
    pub(crate) nsdelegate: bool,
    /// Whether paths start at the container's cgroups. It is false while those are being made.
    pub(crate) is_in_container: bool,
    pub(crate) pending: OrdSet<Step>,
    pub(crate) lagging: bool,
    /// After a boot, the root keeps the implicit controllers to itself until its controllers first change.
    pub(crate) withholds_implicit: bool,
    pub(crate) caller: Pid,
    /// Where the present call's lookups start, if it has a descriptor or a working directory there. Nothing above is searched.
    pub(crate) lookup_starts: Vec<PathBuf>,
    pub(crate) last_pid: Pid,
}

impl Default for Cgroupfs {
    fn default() -> Self {
        Self::new(World::default())
    }
}

impl Cgroupfs {
    /// Creates empty hierarchies for this machine, with process 1 in the root of each.
    pub fn new(world: World) -> Self {
        let mut fs = Self {
            // Nothing else shows it.
            withholds_implicit: world.layout == Layout::V2
                && world.kernel.profile().stat_counts_controllers,
            machine: Arc::new(Machine {
                mounts: world::mounts(&world),
                absences: Absences::of(&world),
                world,
            }),
            cgroups: Table::default(),
            tasks: OrdMap::new(),
            descriptions: OrdMap::new(),
            namespaces: OrdMap::new(),
            user_namespaces: Arc::new(vec![UserNamespace::first()]),
            ledger: Arc::default(),
            notices: None,
            lookup_starts: Vec::new(),
            nsdelegate: false,
            is_in_container: false,
            pending: OrdSet::new(),
            lagging: false,
            caller: INIT,
            last_pid: INIT,
        };
        (0..fs.machine.mounts.len()).for_each(|mount| fs.create_root(mount as u8));
        fs.start_init();
        if fs.world().container {
            fs.enter_container();
        }
        fs
    }

    /// Returns the machine that is modelled: its kernel, its layout and its hardware.
    pub fn world(&self) -> &World {
        &self.machine.world
    }

    pub(crate) fn profile(&self) -> &'static Profile {
        self.world().kernel.profile()
    }

    pub(crate) fn mount_of(&self, id: Id) -> &Mount {
        &self.machine.mounts[usize::from(self[id].mount)]
    }

    pub(crate) fn is_v2(&self, id: Id) -> bool {
        self.mount_of(id).is_v2()
    }

    pub(crate) fn root_of(&self, id: Id) -> Id {
        Id(self[id].mount.into())
    }

    /// A cgroup, and then each one above it.
    pub(crate) fn lineage(&self, id: Id) -> impl Iterator<Item = Id> {
        std::iter::successors(Some(id), |id| self[*id].parent)
    }

    /// Changes a cgroup, if one is given, and each one above it.
    pub(crate) fn change_upwards(
        &mut self,
        mut next: Option<Id>,
        mut change: impl FnMut(&mut Cgroup),
    ) {
        while let Some(id) = next {
            let cgroup = &mut self[id];
            change(cgroup);
            next = cgroup.parent;
        }
    }

    /// Oldest first.
    pub(crate) fn live_children(&self, id: Id) -> impl DoubleEndedIterator<Item = Id> {
        self[id]
            .children
            .iter()
            .copied()
            .filter(|child| self[*child].life == Life::Live)
    }

    /// The children in which a controller has state, which a removed one keeps for a moment.
    pub(crate) fn children_with(
        &self,
        id: Id,
        controller: Controller,
    ) -> impl DoubleEndedIterator<Item = Id> {
        self[id]
            .children
            .iter()
            .copied()
            .filter(move |child| self[*child].attached.has(controller))
    }

    /// Parents before their children. Nothing at or below an unwanted cgroup is visited.
    pub(crate) fn subtree(&self, top: Id, wanted: impl Fn(&Cgroup) -> bool) -> Vec<Id> {
        let (mut visited, mut stack) = (Vec::new(), vec![top]);
        while let Some(id) = stack.pop() {
            if wanted(&self[id]) {
                visited.push(id);
                stack.extend(self[id].children.iter().rev());
            }
        }
        visited
    }

    pub(crate) fn live_subtree(&self, top: Id) -> Vec<Id> {
        self.subtree(top, |cgroup| cgroup.life == Life::Live)
    }

    /// The cgroup whose settings for a controller apply to the tasks of this one.
    pub(crate) fn governing(&self, id: Id, controller: Controller) -> Option<Id> {
        self.lineage(id)
            .find(|id| self[*id].attached.has(controller))
    }

    /// The way from one cgroup to another, starting with a slash, as `kernfs_path_from_node` spells it.
    pub(crate) fn path_between(&self, from: Id, to: Id) -> Vec<u8> {
        let mut up = Vec::from_iter(self.lineage(from));
        let mut down = Vec::from_iter(self.lineage(to));
        while !up.is_empty() && up.last() == down.last() {
            up.pop();
            down.pop();
        }
        let mut path = b"/..".repeat(up.len());
        for id in down.into_iter().rev() {
            path.push(b'/');
            path.extend(&*self[id].name);
        }
        if path.is_empty() {
            path.push(b'/');
        }
        path
    }

    /// `None` if it has been removed, or lies outside the container.
    pub(crate) fn path_from_mount_point(&self, id: Id) -> Option<PathBuf> {
        let top = self.top_of(self[id].mount.into());
        if self[id].life != Life::Live || !self.lineage(id).any(|above| above == top) {
            return None;
        }
        let below = self.path_between(top, id);
        let path = Path::new(self.mount_of(id).folder).join(OsStr::from_bytes(&below[1..]));
        Some(path.components().collect())
    }
}

#[doc(hidden)]
impl Index<Id> for Cgroupfs {
    type Output = Cgroup;
    fn index(&self, id: Id) -> &Cgroup {
        self.cgroups.get(id).expect("an id outlives no cgroup")
    }
}

#[doc(hidden)]
impl IndexMut<Id> for Cgroupfs {
    fn index_mut(&mut self, id: Id) -> &mut Cgroup {
        self.cgroups.get_mut(id).expect("an id outlives no cgroup")
    }
}

/// Each cgroup with its threads.
impl fmt::Debug for Cgroupfs {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let live = self
            .cgroups
            .iter()
            .filter(|(_, cgroup)| cgroup.life == Life::Live);
        let entries = live.map(|(id, cgroup)| {
            let path = format!(
                "{}{}",
                self.mount_of(id).folder,
                self.path_between(self.root_of(id), id).escape_ascii()
            );
            (path, Vec::from_iter(cgroup.members.live_tasks()))
        });
        formatter.debug_map().entries(entries).finish()
    }
}
