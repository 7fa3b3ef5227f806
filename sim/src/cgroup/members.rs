//! Real processes as members: their births, their ends and the signals between them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::{Index, IndexMut};
use std::path::{Path, PathBuf};

use understudy_model::cgroup::system::credentials::Credentials;
use understudy_model::cgroup::system::{Operation, System, explained, shown};
use understudy_model::cgroup::{self as model, INIT, TaskState, mounts};
use understudy_model::machine::{FaultSite, fingerprint};

use super::delegation::{DELEGATED, delegate};
use super::server::{Server, done};
use crate::process::syscall::{Birth, CLONE_INTO_CGROUP, SignalTarget};
use crate::process::{Call, Execution, Halt, Handled, Memory, Order, Pid, ProcFs, Verdict};

/// Zombies are looked for at every call only while there are so few.
const FEW_ZOMBIES: usize = 16;

#[derive(Clone, Default)]
pub struct Member {
    pub process: Pid,
    pub credentials: Credentials,
    /// Whether its calls on descriptors are trapped.
    pub is_armed: bool,
    /// What it has asked for with `sched_setaffinity`.
    pub affinity: Option<Vec<u16>>,
    /// Threads that share a working directory have the same one.
    context: u64,
    /// Whether it may have other descriptors than its process's first thread.
    has_own_descriptors: bool,
    is_frozen: bool,
    /// The model has been told of its end, or has ordered it.
    is_leaving: bool,
}

#[derive(Clone)]
pub struct Members {
    threads: BTreeMap<Pid, Member>,
    zombies: BTreeSet<Pid>,
    /// Whether a zombie may have been reaped since they were last looked for.
    may_have_reaped: bool,
    /// The numbers of the working directories that are simulated, by context.
    folders: BTreeMap<u64, u64>,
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
            may_have_reaped: false,
            folders: BTreeMap::new(),
            contexts: 0,
            execution,
        }
    }

    pub fn contains(&self, thread: Pid) -> bool {
        self.threads.contains_key(&thread)
    }

    pub fn digest(&self) -> u64 {
        let members = self.threads.iter().map(|(thread, member)| {
            (
                thread,
                &member.credentials,
                &member.affinity,
                self.folder(*thread),
            )
        });
        fingerprint((Vec::from_iter(members), &self.zombies))
    }

    fn is_real(&self, pid: Pid) -> bool {
        self.contains(pid) || self.zombies.contains(&pid)
    }

    /// The number of a thread's working directory, if that is simulated.
    pub fn folder(&self, thread: Pid) -> Option<u64> {
        self.folders
            .get(&self.threads.get(&thread)?.context)
            .copied()
    }

    pub fn set_folder(&mut self, thread: Pid, folder: Option<u64>) {
        let context = self[thread].context;
        self.folders.remove(&context);
        self.folders.extend(folder.map(|folder| (context, folder)));
    }

    fn new_context(&mut self, folder: Option<u64>) -> u64 {
        self.contexts += 1;
        self.folders
            .extend(folder.map(|folder| (self.contexts, folder)));
        self.contexts
    }

    pub fn arm(&mut self, process: Pid) {
        for member in self
            .threads
            .values_mut()
            .filter(|member| member.process == process)
        {
            member.is_armed = true;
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
        let armed = self
            .threads
            .iter()
            .filter(|(thread, member)| member.is_armed && has_table(**thread, member));
        armed.map(|(thread, _)| *thread).collect()
    }

    pub fn admit_program(&mut self, system: &mut System, pid: Pid, user: u32) -> io::Result<()> {
        // A program may have moved process 1, and every program starts in the roots.
        for root in mounts(system.fs.world()) {
            let _ = system.as_root(|fs| fs.write(Path::new(root.folder).join("cgroup.procs"), "1"));
        }
        let member = Member {
            process: pid,
            is_armed: self.execution == Execution::Deterministic,
            credentials: Credentials::of(user),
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
        if user != 0 {
            let delegated = system.as_root(|fs| delegate(fs, pid, user));
            delegated.map_err(|refusal| {
                io::Error::other(format!("cannot delegate /{DELEGATED}: {refusal}"))
            })?;
        }
        Ok(())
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
        let count = self.zombies.len();
        self.zombies
            .retain(|pid| proc_fs.has(*pid) || system.fs.reap(*pid).is_err());
        if self.zombies.len() < count {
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
        let Some(mut member) = self.threads.get(&former).cloned() else {
            return true;
        };
        if former != process {
            self.bury(system, former);
        }
        member.credentials.execute();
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
        for thread in changed.iter().copied() {
            let Some(member) = self
                .threads
                .get_mut(&thread)
                .filter(|member| !member.is_leaving)
            else {
                continue;
            };
            match system.fs.task_state(thread) {
                Some(TaskState::Running) if member.is_frozen => {
                    member.is_frozen = false;
                    orders.push(Order::Thaw(thread));
                }
                Some(TaskState::Frozen | TaskState::Dying) if !member.is_frozen => {
                    member.is_frozen = true;
                    orders.push(Order::Freeze(thread));
                }
                Some(TaskState::Running | TaskState::Frozen | TaskState::Dying) => {}
                _ => {
                    member.is_leaving = true;
                    orders.push(Order::Kill(thread));
                }
            }
        }
    }
}

pub fn check_namespaces(server: &mut Server, flags: u64) -> Handled<()> {
    if flags & (libc::CLONE_NEWCGROUP | libc::CLONE_NEWPID) as u64 != 0 {
        return Err(server.refuse("a new cgroup or pid namespace", libc::EPERM));
    }
    Ok(())
}

fn cradle(server: &Server, call: &Call, birth: &Birth) -> Handled<Option<PathBuf>> {
    let Some(fd) = birth.cgroup else {
        return Ok(None);
    };
    let file = server
        .placeholders
        .file_at(call, fd)
        .ok_or(Halt::Errno(libc::EBADF))?;
    server
        .system
        .current_path(file)
        .map(Some)
        .ok_or(Halt::Errno(libc::ENOENT))
}

/// The host's kernel must not see `CLONE_INTO_CGROUP`.
fn give_birth_on_host(call: &mut Call, birth: &Birth) -> Handled<Pid> {
    let Some(address) = birth.flags_address.filter(|_| birth.cgroup.is_some()) else {
        return call.give_birth(birth);
    };
    call.put(address, birth.flags & !CLONE_INTO_CGROUP)?;
    let child = call.give_birth(birth);
    let _ = call.put(address, birth.flags);
    child
}

pub fn on_birth(server: &mut Server, call: &mut Call, birth: Birth) -> Handled {
    const CLONE: Operation = Operation::Other("clone");
    if birth.has(libc::CLONE_UNTRACED) {
        return Err(server.refuse("`CLONE_UNTRACED`", libc::EPERM));
    }
    check_namespaces(server, birth.flags)?;
    let into = cradle(server, call, &birth)?;
    server.enter(call, |_| FaultSite::new("fork", ""))?;
    let parent = call.tid;
    let in_model = |child| model::Birth {
        parent,
        child,
        is_thread: birth.has(libc::CLONE_THREAD),
        into: into.as_deref(),
    };
    let what = into
        .as_ref()
        .map_or("fork".into(), |path| format!("fork into {}", shown(path)));
    let system = &mut server.system;
    let spare = system.spare_pid();
    if system.fs.clone().give_birth(in_model(spare)).is_err() {
        // A refusal is counted.
        let refusal = system.give_birth(in_model(spare)).map_err(explained);
        return done(system.conclude(CLONE, what, refusal, |_, ()| String::new()));
    }

    let child = give_birth_on_host(call, &birth)?;
    let members = &mut server.members;
    let mut member = members[parent].clone();
    member.has_own_descriptors |= !birth.has(libc::CLONE_FILES);
    if !birth.has(libc::CLONE_FS) {
        member.context = members.new_context(members.folder(parent));
    }
    if !birth.has(libc::CLONE_THREAD) {
        member.process = child;
        member.has_own_descriptors = false;
        server.readiness.inherit(call.process, child);
    }
    if let Err(error) = members.admit(system, in_model(child), member) {
        server.complaints.add(error.to_string());
        server.orders.push(Order::Kill(child));
    } else if into.is_some() {
        let _ = system.conclude(CLONE, what, Ok(child), |journal, child| {
            journal.name(*child)
        });
    }
    Ok(Verdict::Pass)
}

/// A pid from a list may be one that only the model has, and on the host somebody else's.
fn is_bodiless(server: &Server, pid: Pid) -> bool {
    !server.members.is_real(pid)
        && (server.system.fs.process_of(pid).is_some() || server.system.has_known(pid))
}

pub fn on_open_process(server: &Server, pid: Pid) -> Handled {
    if is_bodiless(server, pid) {
        return Err(Halt::Errno(libc::ESRCH));
    }
    Ok(Verdict::Pass)
}

pub fn on_signal(
    server: &mut Server,
    call: &mut Call,
    target: SignalTarget,
    signal: i32,
) -> Handled {
    let pid = match target {
        SignalTarget::Process(pid) | SignalTarget::Thread(pid) => pid,
        SignalTarget::Everyone => {
            return Err(server.refuse("a signal to every process", libc::EPERM));
        }
        SignalTarget::Group(_) | SignalTarget::Descriptor(_) => return Ok(Verdict::Pass),
    };
    let process = server.system.fs.process_of(pid);
    let site = |_: &System| FaultSite::new("kill", "");
    if is_bodiless(server, pid) {
        let process = process.ok_or(Halt::Errno(libc::ESRCH))?;
        server.enter(call, site)?;
        if process != INIT && [libc::SIGKILL, libc::SIGTERM, libc::SIGINT].contains(&signal) {
            server.system.end_bodiless(process);
        }
        return Ok(Verdict::Return(0));
    }
    if let Some(process) = process.filter(|process| *process != call.process)
        && target == SignalTarget::Process(pid)
        && signal == libc::SIGKILL
    {
        server.enter(call, site)?;
        if server.system.disturb_kill(process) {
            return Ok(Verdict::Return(0));
        }
    }
    Ok(Verdict::Pass)
}
