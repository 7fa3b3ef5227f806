//! Real processes as members: their births, their ends and the signals between them.

use std::cell::Cell;
use std::rc::Rc;

use understudy_model::cgroup::{Birth, INIT, TaskState};

use super::faults::Operation;
use super::hierarchy::explained;
use super::identity::Identity;
use super::server::{Server, done};
use crate::process::Sysno::{self, *};
use crate::process::{Call, Halt, Handled, Order, Service, Tid, Verdict, birth_flags, is_unreaped};

pub const TRAPPED: &[Sysno] = &[kill, tkill, tgkill, pidfd_open];

const CLONE_INTO_CGROUP: u64 = 1 << 33;

#[derive(Clone, Default)]
pub struct Member {
    pub process: Tid,
    /// The number of its working directory, if that is simulated. Threads share it.
    pub folder: Rc<Cell<Option<u64>>>,
    pub identity: Identity,
    /// Whether its calls on descriptors are trapped.
    pub is_armed: bool,
    /// What it has asked for with `sched_setaffinity`.
    pub affinity: Option<Vec<u16>>,
    /// The model has been told of its end, or has ordered it.
    pub is_leaving: bool,
}

impl Server {
    pub(super) fn on_birth(&mut self, call: &mut Call) -> Handled {
        let flags = birth_flags(call);
        let has = |flag: i32| flags & flag as u64 != 0;
        if has(libc::CLONE_UNTRACED) {
            return Err(self.refuse("`CLONE_UNTRACED`", libc::EPERM));
        }
        self.check_namespaces(flags)?;
        let into = if flags & CLONE_INTO_CGROUP != 0 {
            let file = self
                .file_at(call.tid, call.words::<11>(call.arguments[0])?[10] as i32)
                .ok_or(Halt::Errno(libc::EBADF))?;
            Some(
                self.current_path(&self.files[&file])
                    .ok_or(Halt::Errno(libc::ENOENT))?,
            )
        } else {
            None
        };
        self.enter(call)?;
        let parent = call.tid;
        let birth = |child| Birth {
            parent,
            child,
            is_thread: has(libc::CLONE_THREAD),
            into: into.as_deref(),
        };
        let (spare, what) = (
            self.tree.spare_pid(),
            into.as_ref().map_or("fork".into(), |path| {
                format!("fork into {}", super::journal::shown(path))
            }),
        );
        if self.tree.fs.clone().give_birth(birth(spare)).is_err() {
            // A refusal is counted.
            let refusal = self.tree.give_birth(birth(spare)).map_err(explained);
            return done(
                self.tree
                    .conclude(Operation::Other("clone"), what, refusal, |_, ()| {
                        String::new()
                    }),
            );
        }
        let set_flags = |call: &Call, flags: u64| {
            if into.is_some() {
                call.write_words(call.arguments[0], &[flags])
            } else {
                Ok(())
            }
        };
        set_flags(call, flags & !CLONE_INTO_CGROUP)?;
        let child = call.give_birth();
        _ = set_flags(call, flags);
        let (child, mut member) = (child?, self.members[&parent].clone());
        if !has(libc::CLONE_FS) {
            member.folder = Rc::new(Cell::new(member.folder.get()));
        }
        if !has(libc::CLONE_THREAD) {
            member.process = child;
            self.waiting.inherit(call.process, child);
        }
        if let Err(error) = self.admit(birth(child), member) {
            self.complain(error.to_string());
            self.orders.push(Order::Kill(child));
        } else if into.is_some() {
            _ = self.tree.conclude(
                Operation::Other("clone"),
                what,
                Ok(child),
                |journal, child| journal.name(*child),
            );
        }
        Ok(Verdict::Pass)
    }

    pub(super) fn check_namespaces(&mut self, flags: u64) -> Handled<()> {
        match flags & (libc::CLONE_NEWCGROUP | libc::CLONE_NEWPID) as u64 {
            0 => Ok(()),
            _ => Err(self.refuse("a new cgroup or pid namespace", libc::EPERM)),
        }
    }

    pub(super) fn admit(&mut self, birth: Birth, member: Member) -> std::io::Result<()> {
        let child = birth.child;
        // The host has handed the pid out again, so it has been reaped.
        if self.zombies.remove(&child) {
            _ = self.tree.fs.reap(child);
        }
        let is_taken = |_| {
            std::io::Error::other(format!(
                "a real process has pid {child}, and so has one of the prepared cgroupfs"
            ))
        };
        self.tree.give_birth(birth).map_err(is_taken)?;
        self.members.insert(child, member);
        Ok(())
    }

    /// Nobody reports a `wait`, so this looks for the zombies that have gone.
    pub(super) fn reap(&mut self) {
        let count = self.zombies.len();
        self.zombies
            .retain(|pid| is_unreaped(*pid) || self.tree.fs.reap(*pid).is_err());
        if self.zombies.len() < count {
            self.tree.settle();
        }
    }

    /// Before a thread's own `exit`, since whoever joins it must find it gone.
    pub(super) fn on_exit(&mut self, tid: Tid) {
        self.members
            .entry(tid)
            .and_modify(|member| member.is_leaving = true);
        _ = self.tree.fs.exit_thread(tid);
        self.tree.settle();
    }

    pub(super) fn bury(&mut self, tid: Tid) {
        let Some(member) = self.members.remove(&tid) else {
            return;
        };
        self.waiting.end(tid);
        self.held.remove(&tid);
        self.tree.weather.hurry(tid);
        if member.process == tid {
            _ = self.tree.fs.kill(tid);
            self.zombies.insert(tid);
        } else {
            _ = self.tree.fs.exit_thread(tid);
        }
        self.tree.settle();
    }

    /// Makes real threads do what the model says of them.
    pub(super) fn follow_model(&mut self, orders: &mut Vec<Order>) {
        for tid in std::mem::take(&mut self.tree.stirred)
            .union(&self.held.clone())
            .copied()
        {
            let Some(member) = self
                .members
                .get_mut(&tid)
                .filter(|member| !member.is_leaving)
            else {
                continue;
            };
            match self.tree.fs.task_state(tid) {
                Some(TaskState::Running) => {
                    orders.extend(self.held.remove(&tid).then_some(Order::Release(tid)))
                }
                Some(TaskState::Frozen | TaskState::Dying) => {
                    orders.extend(self.held.insert(tid).then_some(Order::Hold(tid)))
                }
                _ => {
                    member.is_leaving = true;
                    orders.push(Order::Kill(tid));
                }
            }
        }
    }

    /// A pid from a list may be one that only the model has, and on the host somebody else's.
    pub(super) fn on_signal(&mut self, call: &Call) -> Handled {
        let signal = call.int(if call.number == tgkill { 2 } else { 1 });
        if call.number == kill && call.int(0) == -1 {
            return Err(self.refuse("a signal to every process", libc::EPERM));
        }
        let Ok(pid) = Tid::try_from(call.int(0)) else {
            return Ok(Verdict::Pass);
        };
        let is_real = self.members.contains_key(&pid) || self.zombies.contains(&pid);
        match self.tree.fs.process_of(pid) {
            Some(_) if !is_real && call.number == pidfd_open => Err(Halt::Errno(libc::ESRCH)),
            Some(process) if !is_real => {
                self.enter(call)?;
                if process != INIT && [libc::SIGKILL, libc::SIGTERM, libc::SIGINT].contains(&signal)
                {
                    self.tree.end_bodiless(process);
                }
                Ok(Verdict::Return(0))
            }
            Some(process)
                if call.number == kill && signal == libc::SIGKILL && process != call.process =>
            {
                self.enter(call)?;
                Ok(if self.tree.disturb_kill(process) {
                    Verdict::Return(0)
                } else {
                    Verdict::Pass
                })
            }
            None if self.tree.has_known(pid) && !is_real => Err(Halt::Errno(libc::ESRCH)),
            _ => Ok(Verdict::Pass),
        }
    }
}
