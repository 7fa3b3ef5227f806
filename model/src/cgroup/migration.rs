//! Moving tasks between cgroups.

use super::controller::Controller;
use super::credentials::{Capability, Credentials};
use super::descriptions::Opener;
use super::errno::{EACCES, EINVAL, EOPNOTSUPP, Result};
use super::files::Write;
use super::paths::Node;
use super::permissions::WRITE;
use super::state::{Cgroupfs, Id};
use super::tasks::Pid;
use super::text;

impl Cgroupfs {
    /// A write to `cgroup.procs`, or to the file for single threads.
    pub(crate) fn move_by_write(&mut self, write: &Write, whole_process: bool) -> Result<()> {
        let (to, mount) = (write.id, usize::from(self[write.id].mount));
        let written = text::int(write.text)
            .ok()
            .and_then(|pid| Pid::try_from(pid).ok());
        let named = match written.ok_or(EINVAL.because("one write takes one pid"))? {
            0 => self.caller,
            pid => self.thread_named_by_caller(pid)?,
        };
        let process = self.task(named)?.process;
        let task = &self.tasks[if whole_process { &process } else { &named }];
        if self.is_v2(to) {
            self.may_move_in_v2(task.cgroups[mount], to, write.opener, whole_process)?;
        } else {
            let owner = task.credentials.user;
            EACCES.when(
                ![0, owner.real, owner.saved].contains(&write.opener.credentials.user.effective),
                "the process belongs to another user",
            )?;
        }

        let mut movers = if whole_process {
            self.threads_of(process).collect()
        } else {
            vec![named]
        };
        // A thread that is on its way out stays where it is, although the write succeeds.
        movers.retain(|pid| !self.tasks[pid].is_exiting() && self.tasks[pid].cgroups[mount] != to);
        self.keep_neighbours_together(&mut movers);
        let changes = |controller| {
            let target = self.governing(to, controller);
            movers
                .iter()
                .any(|pid| self.governing(self.tasks[pid].cgroups[mount], controller) != target)
        };
        let recharges = changes(Controller::Pids);
        let admitted = if changes(Controller::Cpuset) {
            self.cpuset_admits(to, &movers)
        } else {
            Ok(())
        };
        for pid in movers {
            let (from, seat) = (
                self.tasks[&pid].cgroups[mount],
                self.tasks[&pid].seats[mount],
            );
            // A thread that is turned away comes back as the newest member.
            let to = if admitted.is_ok() { to } else { from };
            // Joining comes first, so that a common ancestor is never empty.
            let new_seat = self.seat(to, pid);
            self.unseat(from, seat, true);
            let task = self.task_mut(pid);
            (task.cgroups[mount], task.seats[mount]) = (to, new_seat);
            if admitted.is_err() {
                continue;
            }
            if recharges {
                self.recharge(pid);
            }
            self.follow_freezers(pid, from, to);
        }
        admitted
    }

    /// Threads arrive in groups, by where they come from.
    fn keep_neighbours_together(&self, threads: &mut [Pid]) {
        let mut origins = Vec::new();
        threads.sort_by_cached_key(|pid| {
            let origin = self.tasks[pid].cgroups;
            origins
                .iter()
                .position(|known| *known == origin)
                .unwrap_or_else(|| {
                    origins.push(origin);
                    origins.len() - 1
                })
        });
    }

    pub(crate) fn may_write_procs(&self, id: Id, user: &Credentials) -> bool {
        let procs = self.file_named(id, b"cgroup.procs");
        let procs = procs.expect("every cgroup has it");
        self.permits(user, Node::File(id, procs), WRITE)
    }

    pub(crate) fn may_move_in_v2(
        &self,
        from: Id,
        to: Id,
        opener: &Opener,
        whole_process: bool,
    ) -> Result<()> {
        let user = &*opener.credentials;
        if !user.is_capable(Capability::DAC_OVERRIDE) {
            let down_to = |id| Vec::from_iter(self.lineage(id)).into_iter().rev();
            let (common, _) = down_to(from)
                .zip(down_to(to))
                .take_while(|(a, b)| a == b)
                .last()
                .expect("one root");
            EACCES.when(
                !self.may_write_procs(common, user),
                "whoever opened the file may not write cgroup.procs in the common ancestor of the two cgroups",
            )?;
        }
        self.may_move_from(opener.namespace, from, to)?;
        self.accepts_tasks(to)?;
        let leaves = !whole_process && self.domain_of(from) != self.domain_of(to);
        EOPNOTSUPP.when(
            leaves,
            "a single thread can move only within its threaded subtree",
        )
    }

    /// Adds a member, and returns its key.
    pub(crate) fn seat(&mut self, id: Id, pid: Pid) -> u64 {
        let was_populated = self[id].is_populated();
        let seat = self[id].members.add(pid);
        self.spread_population(id, was_populated);
        seat
    }

    pub(crate) fn unseat(&mut self, id: Id, seat: u64, is_moving: bool) {
        let was_populated = self[id].is_populated();
        self.step_lists_past(id, seat, is_moving);
        self[id].members.remove(seat);
        self.spread_population(id, was_populated);
    }

    fn spread_population(&mut self, mut id: Id, mut was_populated: bool) {
        while self[id].is_populated() != was_populated {
            self.notify(id, "cgroup.events");
            let (change, is_threaded) =
                (if was_populated { -1 } else { 1 }, self[id].is_threaded());
            id = self[id].parent.expect("a root is always populated");
            let parent = &mut self[id];
            was_populated = parent.is_populated();
            let count = if is_threaded {
                &mut parent.populated_threaded_children
            } else {
                &mut parent.populated_domain_children
            };
            *count = count
                .checked_add_signed(change)
                .expect("the child was counted");
        }
    }
}
