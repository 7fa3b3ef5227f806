//! Processes and threads.

use std::path::Path;
use std::sync::Arc;

use imbl::OrdSet;

use super::controller::Controller;
use super::credentials::Credentials;
use super::errno::{EACCES, EAGAIN, EBADF, ECHILD, EINVAL, EPERM, ESRCH, Result};
use super::late::Step;
use super::namespaces::Namespace;
use super::paths::Node;
use super::state::{Cgroupfs, Id};
use super::world::{MOUNTS_MAX, Mount};
use crate::machine::InnerPid;

/// The id of a thread or a process. A process has the id of its first thread.
pub type Pid = u32;

/// The process that exists from the start, and cannot end.
pub const INIT: Pid = 1;
/// Every pid is below this.
pub const PID_LIMIT: Pid = 1 << 22;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Phase {
    #[default]
    Running,
    /// It has been told to end, and has not noticed.
    Doomed,
    /// It still populates its cgroups, but can no longer be moved.
    Exiting,
    Zombie,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Task {
    pub process: Pid,
    /// For a process's first thread, the others, each after its `rank`.
    pub siblings: OrdSet<(u32, Pid)>,
    /// Grows with the order in which a process's threads were made.
    pub rank: u32,
    pub credentials: Arc<Credentials>,
    /// Its cgroup namespace, unless that is the machine's first.
    pub namespace: Option<Namespace>,
    /// What the nested pid namespaces call it, from the outside in.
    pub inner_pids: Vec<InnerPid>,
    pub phase: Phase,
    /// One for each mount.
    pub cgroups: [Id; MOUNTS_MAX],
    /// Its key among the members of each.
    pub seats: [u64; MOUNTS_MAX],
    /// Where the pids controller counts it.
    pub charged: Option<Id>,
    /// Once it exits: where each controller had its state for it, unless in a root.
    pub holds: Vec<(Controller, Id)>,
    pub shown_as: Option<Pid>,
    pub frozen_by_v2: bool,
    pub frozen_by_v1: bool,
    /// Its entry in the pending steps.
    pub step: Option<Step>,
}

impl Task {
    pub fn is_exiting(&self) -> bool {
        matches!(self.phase, Phase::Exiting | Phase::Zombie)
    }
}

/// What a thread is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TaskState {
    /// The thread can run.
    Running,
    /// A freezer has stopped the thread.
    Frozen,
    /// The thread has been killed or has begun to exit, and is still in its cgroups.
    Dying,
    /// The thread has ended, and waits for [`Cgroupfs::reap`].
    Zombie,
}

/// What `clone` is asked for.
#[allow(missing_docs)]
pub struct Birth<'a> {
    pub parent: Pid,
    pub child: Pid,
    pub is_thread: bool,
    pub into: Option<&'a Path>,
}

impl Cgroupfs {
    /// Creates a process in the cgroups of the thread `parent`, and returns its id. It fails if that would exceed
    /// `pids.max`.
    pub fn fork(&mut self, parent: Pid) -> Result<Pid> {
        self.give_birth(Birth {
            parent,
            child: self.last_pid + 1,
            is_thread: false,
            into: None,
        })
    }

    /// Creates a process directly in a v2 cgroup, as `CLONE_INTO_CGROUP` does, and returns its id.
    pub fn fork_into(&mut self, parent: Pid, cgroup: impl AsRef<Path>) -> Result<Pid> {
        self.give_birth(Birth {
            parent,
            child: self.last_pid + 1,
            is_thread: false,
            into: Some(cgroup.as_ref()),
        })
    }

    /// Creates a thread in the process and the cgroups of `parent`, and returns its id. It fails if that would exceed
    /// `pids.max`.
    pub fn spawn_thread(&mut self, parent: Pid) -> Result<Pid> {
        self.give_birth(Birth {
            parent,
            child: self.last_pid + 1,
            is_thread: true,
            into: None,
        })
    }

    /// Sends `SIGKILL` to the process of a thread, which also stands for `exit_group`. Process 1 ignores it.
    pub fn kill(&mut self, pid: Pid) -> Result<()> {
        self.doom(self.task(pid)?.process);
        self.catch_up();
        Ok(())
    }

    /// Ends one thread. The first thread of a process stays as a zombie.
    pub fn exit_thread(&mut self, thread: Pid) -> Result<()> {
        self.running(thread)?;
        EPERM.when(thread == INIT, "process 1 cannot end")?;
        self.task_mut(thread).phase = Phase::Doomed;
        self.review(thread);
        self.catch_up();
        Ok(())
    }

    /// Collects a process that has ended, as its parent's `wait` would. Until then it counts against `pids.max`.
    pub fn reap(&mut self, pid: Pid) -> Result<()> {
        let task = self
            .tasks
            .get(&pid)
            .filter(|task| task.process == pid && pid != INIT);
        let task = task.ok_or(ECHILD.because("there is no such process to wait for"))?;
        EAGAIN.when(
            task.phase != Phase::Zombie || !task.siblings.is_empty(),
            "the process has not ended",
        )?;
        self.forget(pid);
        self.catch_up();
        Ok(())
    }

    /// Gives a thread, and those that it makes from now on, a user and a group. Only user 0 is privileged.
    pub fn set_user(&mut self, thread: Pid, uid: u32, gid: u32) -> Result<()> {
        self.living(thread)?;
        self.task_mut(thread).credentials = Arc::new(Credentials::of(uid, gid));
        Ok(())
    }

    /// Makes this thread the caller of later file operations. They are checked against its user, and a written pid of
    /// `0` means this thread. Once it has been reaped, process 1 is the caller again.
    pub fn set_caller(&mut self, thread: Pid) -> Result<()> {
        self.living(thread)?;
        self.caller = thread;
        Ok(())
    }

    /// A copy whose caller is process 1, from which nothing is hidden.
    pub(crate) fn for_root(&self) -> Self {
        Self {
            caller: super::INIT,
            ..self.clone()
        }
    }

    /// Returns the state of a thread, or `None` if there is no such thread.
    pub fn task_state(&self, thread: Pid) -> Option<TaskState> {
        self.tasks.get(&thread).map(|task| match task.phase {
            Phase::Zombie => TaskState::Zombie,
            _ if task.frozen_by_v1 || task.frozen_by_v2 => TaskState::Frozen,
            Phase::Doomed | Phase::Exiting => TaskState::Dying,
            Phase::Running => TaskState::Running,
        })
    }

    /// Returns the id of every thread, zombies included, in ascending order.
    pub fn threads(&self) -> impl Iterator<Item = Pid> {
        self.tasks
            .keys()
            .copied()
            .take_while(|pid| *pid < PID_LIMIT)
    }

    /// Returns the process that a thread belongs to, or `None` if there is no such thread.
    pub fn process_of(&self, thread: Pid) -> Option<Pid> {
        self.tasks.get(&thread).map(|task| task.process)
    }

    pub(crate) fn task(&self, pid: Pid) -> Result<&Task> {
        self.tasks
            .get(&pid)
            .map(|task| &**task)
            .ok_or(ESRCH.because("there is no such process or thread"))
    }

    pub(crate) fn living(&self, pid: Pid) -> Result<&Task> {
        self.task(pid).and_then(|task| {
            ESRCH
                .when(task.is_exiting(), "the thread has ended")
                .map(|()| task)
        })
    }

    fn running(&self, pid: Pid) -> Result<&Task> {
        let task = self.living(pid)?;
        ESRCH.when(
            self.task_state(pid) != Some(TaskState::Running),
            "a thread that is frozen or killed makes no calls",
        )?;
        Ok(task)
    }

    pub(crate) fn task_mut(&mut self, pid: Pid) -> &mut Task {
        Arc::make_mut(&mut self.tasks[&pid])
    }

    pub(crate) fn user(&self) -> &Credentials {
        &self.tasks[&self.caller].credentials
    }

    pub(crate) fn threads_of(&self, process: Pid) -> impl Iterator<Item = Pid> {
        [process]
            .into_iter()
            .chain(self.tasks[&process].siblings.iter().map(|(_, pid)| *pid))
    }

    /// A task's cgroup in the first hierarchy of this kind.
    pub(crate) fn cgroup_in(&self, task: &Task, is_it: impl Fn(&Mount) -> bool) -> Option<Id> {
        self.machine
            .mounts
            .iter()
            .position(is_it)
            .map(|mount| task.cgroups[mount])
    }

    pub(crate) fn cgroup_for(&self, task: &Task, controller: Controller) -> Option<Id> {
        self.cgroup_in(task, |mount| mount.controllers.has(controller))
    }

    pub(crate) fn start_init(&mut self) {
        let cgroups = std::array::from_fn(|mount| Id(mount as u32));
        self.admit(
            INIT,
            Task {
                process: INIT,
                cgroups,
                ..Task::default()
            },
        );
    }

    /// As [`Self::fork`] and its kin, with a pid of the caller's choice.
    #[doc(hidden)]
    pub fn give_birth(
        &mut self,
        Birth {
            parent,
            child,
            is_thread,
            into,
        }: Birth,
    ) -> Result<Pid> {
        let model = self.running(parent)?;
        let mut task = Task {
            process: if is_thread { model.process } else { child },
            credentials: model.credentials.clone(),
            namespace: model.namespace,
            cgroups: model.cgroups,
            ..Task::default()
        };
        EAGAIN.when(child >= PID_LIMIT, "all pids have been used")?;
        EINVAL.when(
            child == 0 || self.tasks.contains_key(&child),
            "that pid is taken",
        )?;
        if let Some(path) = into {
            let caller = std::mem::replace(&mut self.caller, parent);
            let cradle = self.cradle(path, &task, is_thread);
            self.caller = caller;
            let cradle = cradle?;
            task.cgroups[usize::from(self[cradle].mount)] = cradle;
        }
        self.charge_for_birth(&mut task)?;
        if is_thread {
            let siblings = &mut self.task_mut(task.process).siblings;
            task.rank = siblings.get_max().map_or(0, |(last, _)| last + 1);
            siblings.insert((task.rank, child));
        }
        self.last_pid = self.last_pid.max(child);
        self.hold_namespace(task.namespace);
        self.admit(child, task);
        self.catch_up();
        Ok(child)
    }

    fn cradle(&self, path: &Path, task: &Task, is_thread: bool) -> Result<Id> {
        let id = match self.resolve(path)? {
            Node::Cgroup(id) if self.is_v2(id) => id,
            _ => return Err(EBADF.because("only a v2 cgroup can be forked into")),
        };
        EACCES.when(
            !self.may_write_procs(id, &task.credentials),
            "the parent may not write the cgroup's cgroup.procs",
        )?;
        let from = task.cgroups[usize::from(self[id].mount)];
        self.may_move_in_v2(from, id, &self.opener(), !is_thread)?;
        let cpuset = |id| self.governing(id, Controller::Cpuset);
        if self.profile().fork_checks_cpuset && cpuset(from) != cpuset(id) {
            self.cpuset_has_room(id)?;
        }
        Ok(id)
    }

    fn admit(&mut self, pid: Pid, mut task: Task) {
        for mount in 0..self.machine.mounts.len() {
            task.seats[mount] = self.seat(task.cgroups[mount], pid);
        }
        self.tasks.insert(pid, Arc::new(task));
        self.review(pid);
    }

    pub(crate) fn doom(&mut self, process: Pid) {
        for thread in Vec::from_iter(self.threads_of(process).filter(|_| process != INIT)) {
            if self.tasks[&thread].phase == Phase::Running {
                self.task_mut(thread).phase = Phase::Doomed;
                self.review(thread);
            }
        }
    }

    pub(crate) fn begin_exit(&mut self, pid: Pid) {
        self.set_frozen_by_v2(pid, false);
        self.task_mut(pid).phase = Phase::Exiting;
        self.hold_controllers(pid);
        self.set_namespace(pid, None);
        self.free_memory_after_exit(pid);
    }

    pub(crate) fn finish_exit(&mut self, pid: Pid) {
        let Task {
            cgroups,
            seats,
            process,
            rank,
            ..
        } = *self.tasks[&pid];
        for mount in 0..self.machine.mounts.len() {
            self.unseat(cgroups[mount], seats[mount], false);
            self.task_mut(pid).seats[mount] = self[cgroups[mount]].members.bury(pid);
            if self.is_v2(cgroups[mount]) && self[cgroups[mount]].freezer.is_freezing() {
                self.update_frozen(cgroups[mount]);
            }
        }
        self.task_mut(pid).phase = Phase::Zombie;
        if process != pid {
            self.task_mut(process).siblings.remove(&(rank, pid));
            self.forget(pid);
        }
    }

    pub(crate) fn forget(&mut self, pid: Pid) {
        self.discharge(pid);
        let Task { cgroups, seats, .. } = *self.tasks[&pid];
        for mount in 0..self.machine.mounts.len() {
            self.unseat(cgroups[mount], seats[mount], false);
            self.drop_remains(pid, cgroups[mount]);
            self.release_if_unused(cgroups[mount]);
        }
        self.tasks.remove(&pid);
        if self.caller == pid {
            self.caller = INIT;
        }
    }
}
