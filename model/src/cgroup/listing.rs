//! Lists of pids, and what a reader sees when they change between two reads.
//!
//! v2 walks the live members in the order of their arrival, one ahead of what it has shown. v1 reads
//! from a sorted copy, which all open files share and which lasts a second.

use std::sync::Arc;

use imbl::OrdMap;

use super::errno::{EOPNOTSUPP, Result};
use super::late::Step;
use super::state::{Cgroup, Cgroupfs, Id, Life};
use super::tasks::Pid;

/// The keys of zombies start here, which puts them after the living.
const GRAVEYARD: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum List {
    Processes,
    Threads,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Members {
    seats: OrdMap<u64, Pid>,
    pub live: u32,
    /// v1's copy of each [`List`].
    pub copies: [Option<Arc<[Pid]>>; 2],
}

impl Members {
    pub fn is_empty(&self) -> bool {
        self.seats.is_empty()
    }

    pub fn live_tasks(&self) -> impl Iterator<Item = Pid> {
        self.seats.values().take(self.live as usize).copied()
    }

    pub fn all(&self) -> impl Iterator<Item = Pid> {
        self.seats.values().copied()
    }

    pub fn zombies(&self) -> impl Iterator<Item = Pid> {
        self.seats.range(GRAVEYARD..).map(|(_, pid)| *pid)
    }

    pub fn add(&mut self, pid: Pid) -> u64 {
        let seat = self
            .seats
            .get_prev(&(GRAVEYARD - 1))
            .map_or(0, |(last, _)| last + 1);
        self.seats.insert(seat, pid);
        self.live += 1;
        seat
    }

    pub fn bury(&mut self, pid: Pid) -> u64 {
        let seat = self
            .seats
            .get_max()
            .map_or(0, |(last, _)| last + 1)
            .max(GRAVEYARD);
        self.seats.insert(seat, pid);
        seat
    }

    pub fn remove(&mut self, seat: u64) {
        self.seats.remove(&seat);
        self.live -= u32::from(seat < GRAVEYARD);
    }
}

/// Where an open list has got to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cursor {
    /// v2: what it shows next, even if that has left by then.
    current: Option<Pid>,
    /// v2: the cgroup and the seat from which it goes on.
    ahead: Option<(Id, u64)>,
    /// v1: whether it has asked for a copy yet.
    has_copy: bool,
    /// A change of controllers has sent it back to the start.
    pub restarted: bool,
    /// v2, during a read: whether it has let go of the last task that it came to, and for which other.
    pub came_to: Option<Option<Pid>>,
}

impl Cgroupfs {
    /// All of a list, as one read would give it.
    pub(crate) fn list(&mut self, id: Id, list: List) -> Result<Vec<Pid>> {
        if !self.is_v2(id) {
            return Ok(self.copy_list(id, list).to_vec());
        }
        let (mut cursor, mut index) = (Cursor::default(), 0);
        let first = self.start_list(id, list, &mut cursor, &mut index)?;
        Ok(std::iter::successors(first, |_| self.advance(id, list, &mut cursor)).collect())
    }

    /// The pid at `index`, which counts entries in v2 and is a pid in v1.
    pub(crate) fn start_list(
        &mut self,
        id: Id,
        list: List,
        cursor: &mut Cursor,
        index: &mut u64,
    ) -> Result<Option<Pid>> {
        if !self.is_v2(id) {
            if !std::mem::replace(&mut cursor.has_copy, true)
                || self[id].members.copies[list as usize].is_none()
            {
                self.copy_list(id, list);
            }
            return Ok(self.find_in_copy(id, list, index));
        }
        let threaded = list == List::Processes && self[id].is_threaded();
        EOPNOTSUPP.when(
            threaded,
            "the processes of a threaded cgroup are listed at the top of its subtree",
        )?;
        if *index == 0 {
            *cursor = Cursor {
                ahead: Some((id, 0)),
                came_to: Some(None),
                ..Cursor::default()
            };
            self.advance(id, list, cursor);
        }
        Ok(cursor.current.map(|pid| {
            if self.tasks.contains_key(&pid) {
                pid
            } else {
                0
            }
        }))
    }

    pub(crate) fn continue_list(
        &self,
        id: Id,
        list: List,
        cursor: &mut Cursor,
        index: &mut u64,
    ) -> Option<Pid> {
        *index += 1;
        if self.is_v2(id) {
            self.advance(id, list, cursor)
        } else {
            self.find_in_copy(id, list, index)
        }
    }

    /// Whether `css_task_iter_advance` passes over a task because its whole process is exiting.
    pub(crate) fn is_hidden(&self, pid: Pid) -> bool {
        self.profile().hides_exiting_processes
            && self
                .threads_of(self.tasks[&pid].process)
                .all(|thread| self.tasks[&thread].is_exiting())
    }

    fn find_in_copy(&self, id: Id, list: List, index: &mut u64) -> Option<Pid> {
        let copy = self[id].members.copies[list as usize].as_deref()?;
        copy.get(copy.partition_point(|pid| u64::from(*pid) < *index))
            .copied()
            .inspect(|pid| *index = (*pid).into())
    }

    fn copy_list(&mut self, id: Id, list: List) -> Arc<[Pid]> {
        let shown = |pid: Pid| {
            if list == List::Processes {
                self.tasks[&pid].process
            } else {
                pid
            }
        };
        let mut pids: Vec<Pid> = self[id]
            .members
            .live_tasks()
            .filter(|pid| !self.is_hidden(*pid))
            .map(shown)
            .collect();
        pids.sort_unstable();
        pids.dedup();
        let copy = Arc::<[Pid]>::from(pids);
        // Only a file that is already open could tell whether it is kept.
        if !self[id].handles.is_empty() {
            self[id].members.copies[list as usize] = Some(copy.clone());
            self.pending.insert(Step::ForgetLists(id));
        }
        copy
    }

    fn advance(&self, top: Id, list: List, cursor: &mut Cursor) -> Option<Pid> {
        let found = cursor
            .ahead
            .and_then(|from| self.first_listed(top, list, from));
        cursor.current = found.map(|(.., pid)| pid);
        let following =
            found.and_then(|(id, seat, _)| self.first_listed(top, list, (id, seat + 1)));
        cursor.came_to = following
            .or(found)
            .map(|(.., pid)| Some(pid))
            .or(cursor.came_to);
        cursor.ahead = following.map(|(id, seat, _)| (id, seat));
        cursor.current
    }

    fn first_listed(
        &self,
        top: Id,
        list: List,
        (mut id, mut from): (Id, u64),
    ) -> Option<(Id, u64, Pid)> {
        let is_listed = |seat: u64, pid: Pid| match list {
            List::Threads => seat < GRAVEYARD,
            List::Processes => {
                let lives_on = || {
                    self.threads_of(pid)
                        .any(|thread| !self.tasks[&thread].is_exiting())
                };
                self.tasks[&pid].process == pid && (seat < GRAVEYARD || lives_on())
            }
        };
        loop {
            let seats = &self.cgroups.get(id)?.members.seats;
            let mut next = seats.get_next(&from);
            while let Some((seat, pid)) = next {
                if is_listed(*seat, *pid) && !self.is_hidden(*pid) {
                    return Some((id, *seat, *pid));
                }
                next = seats.get_next(&(seat + 1));
            }
            (id, from) = (
                self.next_threaded(top, id)
                    .filter(|_| list == List::Processes)?,
                0,
            );
        }
    }

    /// The cgroup after this one among those whose domain is `top`. An invalid domain may lie in
    /// between, since `cgroup_enable_threaded` gives the new domain to every threaded descendant.
    fn next_threaded(&self, top: Id, mut id: Id) -> Option<Id> {
        let children = |id: Id| {
            if id == top {
                &self[id].threaded_children
            } else {
                &self[id].children
            }
        };
        let sibling_after = |id: Id| children(self[id].parent?).get_next(&Id(id.0 + 1));
        loop {
            let mut below_top = self.lineage(id).take_while(|id| *id != top);
            id = *children(id)
                .get_min()
                .or_else(|| below_top.find_map(sibling_after))?;
            if self[id].life == Life::Live && self[id].domain == Some(top) {
                return Some(id);
            }
        }
    }

    /// Whether the order of a v2 list follows from arrival alone. If not, it depends on when the
    /// kernel freed the sets that it groups tasks in.
    pub(crate) fn has_fixed_order(&self, id: Id, list: List) -> bool {
        let cgroup: &Cgroup = &self[id];
        let has_dead_leader = || {
            cgroup
                .members
                .zombies()
                .any(|pid| !self.tasks[&pid].siblings.is_empty())
        };
        let has_guests =
            list == List::Processes && (!cgroup.threaded_children.is_empty() || has_dead_leader());
        !self.is_v2(id) || (self.machine.mounts.len() == 1 && !has_guests)
    }

    /// Before a member leaves.
    pub(crate) fn step_lists_past(&mut self, id: Id, seat: u64, is_moving: bool) {
        let cuts_short = is_moving && self.profile().move_cuts_list_short;
        self.change_cursors(id, |cursor, members| {
            if cursor.ahead == Some((id, seat)) {
                let next = members.seats.get_next(&(seat + 1)).filter(|_| !cuts_short);
                cursor.ahead = Some((id, next.map_or(GRAVEYARD.max(seat + 1), |(next, _)| *next)));
            }
        });
    }

    /// A change of controllers moves every task to a new set, behind the one that a reader is in.
    pub(crate) fn restart_lists(&mut self, id: Id) {
        self.change_cursors(id, |cursor, _| {
            if cursor.ahead.is_some_and(|(reading, _)| reading == id) {
                *cursor = Cursor {
                    ahead: Some((id, 0)),
                    restarted: true,
                    ..*cursor
                };
            }
        });
    }

    fn change_cursors(&mut self, id: Id, change: impl Fn(&mut Cursor, &Members)) {
        for lister in [Some(id), self[id].domain].into_iter().flatten() {
            let Some(lister) = self.cgroups.get(lister) else {
                continue;
            };
            for handle in &lister.handles {
                change(
                    &mut Arc::make_mut(&mut self.descriptions[handle]).cursor,
                    &self.cgroups.get(id).expect("its list is changing").members,
                );
            }
        }
    }
}
