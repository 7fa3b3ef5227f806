//! Real processes as members: what is kept for each, and how each follows the model.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::{Index, IndexMut};
use std::path::Path;

use understudy_model::cgroup::system::System;
use understudy_model::cgroup::system::open_files::Entrance;
use understudy_model::cgroup::{self as model, Cgroupfs, INIT, TaskState, mounts};
use understudy_model::machine::fingerprint;

use super::affinity::Affinity;
use super::delegation::{DELEGATED, delegate};
use super::epoll::Instance;
use super::oom_score::OomScore;
use super::traps::{Tier, Tiers};
use super::waiting::Question;
use crate::process::syscall::Birth;
use crate::process::{Execution, Order, Pid, ProcFs};

/// A working directory that is simulated: its number, and the mount that it has been reached through.
pub type Folder = (u64, Entrance);

/// Zombies are looked for at every call only while there are so few.
const FEW_ZOMBIES: usize = 16;

#[derive(Clone, Default)]
pub struct Member {
    pub process: Pid,
    pub tiers: Tiers,
    /// The inode of its cgroup namespace, unless programs start in that.
    pub cgroup_namespace: Option<u64>,
    /// The epoll instance of its present call.
    pub awaited_instance: Option<Instance>,
    /// What its present `poll` or `select` asks about simulated files.
    pub polled: Vec<Question>,
    pub affinity: Option<Affinity>,
    /// The inodes on which its present `execve` would end its record locks.
    pub unlocked_by_exec: Vec<u64>,
    /// Threads that share a working directory have the same one.
    context: u64,
    /// Whether it may have other descriptors than its process's first thread.
    pub has_own_descriptors: bool,
    is_frozen: bool,
    /// The model has been told of its end, or has ordered it.
    is_leaving: bool,
}

#[derive(Clone)]
pub struct Members {
    threads: BTreeMap<Pid, Member>,
    zombies: BTreeSet<Pid>,
    /// By process, zombies included.
    pub oom_scores: BTreeMap<Pid, OomScore>,
    has_affinities: bool,
    /// Whether a zombie may have been reaped since they were last looked for.
    may_have_reaped: bool,
    /// Those that a limit keeps from running.
    stalled: BTreeSet<Pid>,
    /// By context.
    folders: BTreeMap<u64, Folder>,
    contexts: u64,
    execution: Execution,
}

impl Index<Pid> for Members {
    type Output = Member;

    fn index(&self, thread: Pid) -> &Member {
        &self.threads[&thread]
    }
}

impl IndexMut<Pid> for Members {
    fn index_mut(&mut self, thread: Pid) -> &mut Member {
        self.threads
            .get_mut(&thread)
            .expect("only a member makes calls")
    }
}

impl Members {
    pub fn new(execution: Execution) -> Self {
        Self {
            threads: BTreeMap::new(),
            zombies: BTreeSet::new(),
            oom_scores: BTreeMap::new(),
            has_affinities: false,
            may_have_reaped: false,
            stalled: BTreeSet::new(),
            folders: BTreeMap::new(),
            contexts: 0,
            execution,
        }
    }

    pub fn contains(&self, thread: Pid) -> bool {
        self.threads.contains_key(&thread)
    }

    pub fn digest(&self) -> u64 {
        let members = self
            .threads
            .iter()
            .map(|(thread, member)| (thread, &member.affinity, self.folder(*thread)));
        fingerprint((Vec::from_iter(members), &self.zombies, &self.oom_scores))
    }

    pub fn all(&self) -> impl Iterator<Item = Pid> {
        self.threads.keys().copied()
    }

    pub fn is_real(&self, pid: Pid) -> bool {
        self.contains(pid) || self.zombies.contains(&pid)
    }

    pub fn folder(&self, thread: Pid) -> Option<&Folder> {
        self.folders.get(&self.threads.get(&thread)?.context)
    }

    pub fn set_folder(&mut self, thread: Pid, folder: Option<Folder>) {
        let context = self[thread].context;
        self.folders.remove(&context);
        self.folders.extend(folder.map(|folder| (context, folder)));
    }

    /// Gives a thread a working directory of its own.
    pub fn unshare_folder(&mut self, thread: Pid) {
        self[thread].context = self.new_context(self.folder(thread).cloned());
    }

    fn new_context(&mut self, folder: Option<Folder>) -> u64 {
        self.contexts += 1;
        self.folders
            .extend(folder.map(|folder| (self.contexts, folder)));
        self.contexts
    }

    pub fn set_affinity(&mut self, thread: Pid, affinity: Affinity) {
        self[thread].affinity = Some(affinity);
        self.has_affinities = true;
    }

    /// Forgets those that a change of cpusets has ended.
    pub fn review_affinities(&mut self, fs: &Cgroupfs) {
        if !self.has_affinities {
            return;
        }
        for (thread, member) in &mut self.threads {
            member
                .affinity
                .take_if(|affinity| affinity.epoch != fs.affinity_epoch(*thread));
        }
    }

    pub fn add_tier(&mut self, process: Pid, tier: Tier) {
        for member in self.threads.values_mut() {
            if member.process == process {
                member.tiers.insert(tier);
            }
        }
    }

    /// Enough threads to have every table of descriptors that may hold a simulated file.
    pub fn armed_threads(&self) -> Vec<Pid> {
        let has_table = |thread: Pid, member: &Member| {
            let first_is_leaving = self
                .threads
                .get(&member.process)
                .is_none_or(|first| first.is_leaving);
            thread == member.process || member.has_own_descriptors || first_is_leaving
        };
        let armed = self.threads.iter().filter(|(thread, member)| {
            member.tiers.contains(Tier::Descriptors) && has_table(**thread, member)
        });
        armed.map(|(thread, _)| *thread).collect()
    }

    pub fn admit_program(&mut self, system: &mut System, pid: Pid, user: u32) -> io::Result<()> {
        // A program may have moved process 1, and every program starts in the roots.
        for root in mounts(system.fs.world()) {
            let _ = system.as_root(|fs| fs.write(Path::new(root.folder).join("cgroup.procs"), "1"));
        }
        let tiers = match self.execution {
            Execution::Deterministic => Tiers::of_deterministic_machine(),
            Execution::Parallel => Tiers::default(),
        };
        let member = Member {
            process: pid,
            tiers,
            context: self.new_context(None),
            ..Member::default()
        };
        let birth = model::Birth {
            parent: INIT,
            child: pid,
            is_thread: false,
            into: None,
        };
        self.admit(system, birth, member)?;
        self.oom_scores.insert(pid, OomScore::default());
        if user != 0 {
            let delegated = system.as_root(|fs| delegate(fs, pid, user));
            delegated.map_err(|refusal| {
                io::Error::other(format!("cannot delegate /{DELEGATED}: {refusal}"))
            })?;
        }
        Ok(())
    }

    /// For the child of a call that has asked for `asked`.
    pub fn admit_child(
        &mut self,
        system: &mut System,
        birth: model::Birth,
        asked: &Birth,
    ) -> io::Result<()> {
        let mut member = self[birth.parent].clone();
        member.has_own_descriptors |= !asked.has(libc::CLONE_FILES);
        if !asked.has(libc::CLONE_FS) {
            member.context = self.new_context(self.folder(birth.parent).cloned());
        }
        if !birth.is_thread {
            let inherited = self.oom_scores.get(&member.process).copied();
            self.oom_scores
                .insert(birth.child, inherited.unwrap_or_default());
            member.process = birth.child;
            member.has_own_descriptors = false;
        }
        self.admit(system, birth, member)
    }

    fn admit(
        &mut self,
        system: &mut System,
        birth: model::Birth,
        member: Member,
    ) -> io::Result<()> {
        let child = birth.child;
        // The host has handed the pid out again, so it has been reaped.
        if self.zombies.remove(&child) {
            let _ = system.fs.reap(child);
        }
        if system.give_birth(birth).is_err() {
            return Err(io::Error::other(format!(
                "a real process has pid {child}, and so has one of the prepared cgroupfs"
            )));
        }
        self.threads.insert(child, member);
        Ok(())
    }

    /// For a call that waits for a child.
    pub fn note_wait(&mut self) {
        self.may_have_reaped = true;
    }

    /// Nobody reports the result of a `wait`, so this looks for the zombies that have gone.
    pub fn reap(&mut self, system: &mut System, proc_fs: &ProcFs) {
        let sees_waits = self.execution == Execution::Deterministic;
        if sees_waits
            && !std::mem::take(&mut self.may_have_reaped)
            && self.zombies.len() > FEW_ZOMBIES
        {
            return;
        }
        let is_reaped = |pid: &Pid| !proc_fs.has(*pid) && system.fs.reap(*pid).is_ok();
        let reaped = Vec::from_iter(self.zombies.iter().copied().filter(is_reaped));
        for pid in &reaped {
            self.zombies.remove(pid);
            self.oom_scores.remove(pid);
        }
        if !reaped.is_empty() {
            system.settle();
        }
    }

    /// Before a thread's own `exit`, since whoever joins it must find it gone.
    pub fn on_exit(&mut self, system: &mut System, thread: Pid) {
        self[thread].is_leaving = true;
        system.end_thread(thread, false);
    }

    /// Says whether the model can follow.
    pub fn on_exec(&mut self, system: &mut System, process: Pid, former: Pid) -> bool {
        let Some(member) = self.threads.get(&former).cloned() else {
            return true;
        };
        if former != process {
            self.bury(system, former);
        }
        system.note_exec(process);
        self.threads.insert(process, member);
        system.fs.task_state(process) != Some(TaskState::Zombie)
    }

    pub fn bury(&mut self, system: &mut System, thread: Pid) {
        let Some(member) = self.threads.remove(&thread) else {
            return;
        };
        let is_process = member.process == thread;
        if is_process {
            self.zombies.insert(thread);
            self.may_have_reaped = true;
        }
        system.end_thread(thread, is_process);
    }

    /// Makes real threads do what the model says of them.
    pub fn follow_model(&mut self, system: &System, changed: &[Pid], orders: &mut Vec<Order>) {
        let were_stalled = std::mem::replace(&mut self.stalled, system.fs.stalled_threads());
        let restless = self.stalled.symmetric_difference(&were_stalled);
        for thread in changed.iter().chain(restless).copied() {
            let Some(member) = self
                .threads
                .get_mut(&thread)
                .filter(|member| !member.is_leaving)
            else {
                continue;
            };
            let must_stand_still = match system.fs.task_state(thread) {
                Some(TaskState::Running) => self.stalled.contains(&thread),
                Some(TaskState::Frozen | TaskState::Dying) => true,
                _ => {
                    member.is_leaving = true;
                    orders.push(Order::Kill(thread));
                    continue;
                }
            };
            if must_stand_still && !member.is_frozen {
                orders.push(Order::Freeze(thread));
            } else if !must_stand_still && member.is_frozen {
                orders.push(Order::Thaw(thread));
            }
            member.is_frozen = must_stand_still;
        }
    }
}
