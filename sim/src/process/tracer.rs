//! The traced threads, under the ids that programs see, and the events that they report.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::path::PathBuf;

use procfs::FromRead;
use procfs::process::Status;
use rustix::fs::FileType;

use super::launcher::{LAST_RESERVED_PID, Launcher, Request};
use super::ptrace::{self, Event, Tracee};
use super::{HostFile, Pid, PidNamespaces, ProcFs, signals};

#[derive(Clone, Copy)]
pub struct Thread {
    pub tracee: Tracee,
    pub process: Pid,
    /// Memory that the supervisor has mapped for the arguments of its own calls.
    pub scratch: Option<u64>,
}

pub struct Tracer {
    pub proc_fs: ProcFs,
    pub pid_namespaces: PidNamespaces,
    /// Whether a program may have made a pid namespace.
    pub may_have_nested_pids: bool,
    host_proc_fs: ProcFs,
    /// How many pids the launcher has, from the supervisor's namespace inwards. It is found when it is first needed.
    launcher_depth: Option<usize>,
    /// In a pid namespace, a run's pids follow this one.
    pub last_reserved_pid: Pid,
    launcher: Launcher,
    inherited: Vec<(u64, u64)>,
    /// The signals that the launcher has been sent, and that nobody has asked about.
    launcher_signals: u64,
    threads: HashMap<Pid, Thread>,
    pids: HashMap<Tracee, Pid>,
    /// Events that came while another thread's was waited for.
    backlog: VecDeque<(Tracee, Event)>,
    /// In a pid namespace, the last pid that has been handed out. `None` until a run has begun.
    last_pid: Option<Pid>,
}

fn launcher_has_ended() -> io::Error {
    io::Error::other("the process that starts programs has ended; seccomp may be forbidden here")
}

impl Tracer {
    pub fn new(launcher: Launcher) -> io::Result<Self> {
        let root = match launcher.init {
            Some(init) => PathBuf::from(format!("/proc/{}/root/proc", init.id())),
            None => PathBuf::from("/proc"),
        };
        let host = ProcFs::at("/proc".into())?;
        let mut inherited = Vec::new();
        let own = std::process::id();
        for (fd, file) in host.descriptors(own) {
            let flags = host.descriptor_field(own, fd, "flags", 8);
            // Every `eventfd` and epoll instance has the same inode.
            if file.kind != FileType::Unknown
                && flags.is_some_and(|flags| flags & libc::O_CLOEXEC as u64 == 0)
            {
                inherited.push(file.id);
            }
        }
        Ok(Self {
            proc_fs: ProcFs::at(root)?,
            pid_namespaces: PidNamespaces::default(),
            may_have_nested_pids: false,
            host_proc_fs: host,
            launcher_depth: None,
            last_reserved_pid: LAST_RESERVED_PID,
            launcher,
            inherited,
            launcher_signals: 0,
            threads: HashMap::new(),
            pids: HashMap::new(),
            backlog: VecDeque::new(),
            last_pid: None,
        })
    }

    pub fn has_own_pids(&self) -> bool {
        self.launcher.init.is_some()
    }

    /// The process group that programs start in, if the launcher leads one.
    pub fn launcher_group(&self) -> Option<Pid> {
        let status =
            Status::from_file(format!("/proc/{}/status", self.launcher.tracee.id())).ok()?;
        let group = status.nspgid?.last().copied();
        group
            .filter(|_| group == status.nspid.and_then(|pids| pids.last().copied()))
            .map(|group| group as Pid)
    }

    /// Whether every program starts with a descriptor for this file.
    pub fn is_inherited(&self, file: &HostFile) -> bool {
        self.inherited.contains(&file.id)
    }

    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    pub fn threads(&self) -> Vec<Pid> {
        self.threads.keys().copied().collect()
    }

    pub fn thread(&self, pid: Pid) -> Option<Thread> {
        self.threads.get(&pid).copied()
    }

    /// For a thread that has not been forgotten.
    pub fn tracee(&self, pid: Pid) -> Tracee {
        self.threads[&pid].tracee
    }

    pub fn set_scratch(&mut self, pid: Pid, scratch: Option<u64>) {
        if let Some(thread) = self.threads.get_mut(&pid) {
            thread.scratch = scratch;
        }
    }

    /// Starts a program. Its process is stopped before its first instruction.
    pub fn launch(&mut self, program: u8) -> io::Result<Pid> {
        let resets_pids = self.last_pid.is_none() && self.has_own_pids();
        self.launcher.request(Request {
            program: Some(program),
            last_pid: resets_pids.then_some(self.last_reserved_pid),
        })?;
        self.run_launcher_until(Event::Birth)?;
        let child = self.launcher.tracee.related()?;
        self.launcher.tracee.resume();
        self.admit(child, None, 0)
    }

    pub fn last_pid(&self) -> Pid {
        self.last_pid.unwrap_or(self.last_reserved_pid)
    }

    /// In a pid namespace, has the next pid follow this one.
    pub fn set_last_pid(&mut self, pid: Pid) -> io::Result<()> {
        if self.last_pid.replace(pid) == Some(pid) {
            return Ok(());
        }
        self.launcher.request(Request {
            program: None,
            last_pid: Some(pid),
        })?;
        self.run_launcher_until(Event::Signal(libc::SIGUSR1))?;
        self.launcher.tracee.resume();
        Ok(())
    }

    /// For after a process has been made that is not admitted.
    pub fn forget_last_pid(&mut self) {
        self.last_pid = Some(0);
    }

    fn run_launcher_until(&mut self, wanted: Event) -> io::Result<()> {
        loop {
            match self.wait_until_event(self.launcher.tracee)? {
                event if event == wanted => return Ok(()),
                Event::End(_) => return Err(launcher_has_ended()),
                _ => self.launcher.tracee.resume(),
            }
        }
    }

    fn pids_on_host(&self, tracee: Tracee) -> io::Result<Vec<Pid>> {
        let pids = self.host_proc_fs.pids(tracee.id().as_raw() as Pid);
        self.host_proc_fs.check()?;
        pids.ok_or_else(|| io::Error::other("/proc does not show a pid's namespaces"))
    }

    /// Returns a new thread's pid in the launcher's namespace, and notes those that it has below that.
    fn identify(&mut self, tracee: Tracee, creator: Pid) -> io::Result<Pid> {
        let on_host = tracee.id().as_raw() as Pid;
        if !self.has_own_pids() && !self.may_have_nested_pids {
            return Ok(on_host);
        }
        let depth = match self.launcher_depth {
            Some(depth) => depth,
            None => self.pids_on_host(self.launcher.tracee)?.len(),
        };
        self.launcher_depth = Some(depth);
        let pids = self.pids_on_host(tracee)?;
        let (pid, inner) = (pids[depth - 1], &pids[depth..]);
        self.pid_namespaces.forget(pid);
        if !inner.is_empty() {
            let inode = self.host_proc_fs.namespace(on_host, "pid").unwrap_or(0);
            self.pid_namespaces.admit(pid, creator, inner, inode);
        }
        Ok(pid)
    }

    /// Takes in a newborn thread of this process, or a new process, and waits for its first stop. `creator` is 0 for the
    /// launcher.
    pub fn admit(&mut self, tracee: Tracee, process: Option<Pid>, creator: Pid) -> io::Result<Pid> {
        let pid = self.identify(tracee, creator)?;
        let thread = Thread {
            tracee,
            process: process.unwrap_or(pid),
            scratch: None,
        };
        self.threads.insert(pid, thread);
        self.pids.insert(tracee, pid);
        self.last_pid = Some(pid);
        let event = self.wait_until_event(tracee)?;
        if let Event::End(_) = event {
            self.put_back(tracee, event);
        }
        Ok(pid)
    }

    /// For a thread whose end has been reported.
    pub fn forget(&mut self, pid: Pid) {
        if let Some(thread) = self.threads.remove(&pid) {
            self.pids.remove(&thread.tracee);
            self.backlog.retain(|(tracee, _)| *tracee != thread.tracee);
        }
    }

    /// For a process that has stopped after an exec. Returns the id that the thread had before it.
    pub fn after_exec(&mut self, process: Pid) -> Pid {
        let related = self.tracee(process).related().ok();
        let former = related
            .and_then(|tracee| self.pids.get(&tracee).copied())
            .unwrap_or(process);
        if former != process {
            self.forget(former);
        }
        self.set_scratch(process, None);
        former
    }

    /// Has an event reported again.
    pub fn put_back(&mut self, tracee: Tracee, event: Event) {
        self.backlog.push_back((tracee, event));
    }

    /// Moves every event that there is to the backlog.
    pub fn collect(&mut self) -> io::Result<()> {
        while let Some(event) = ptrace::wait(None, false)? {
            self.backlog.push_back(event);
        }
        Ok(())
    }

    /// Moves the events of these threads to the backlog, in constant time for each.
    pub fn collect_from(&mut self, threads: impl IntoIterator<Item = Pid>) {
        for pid in threads {
            // It fails for one whose end has been collected already.
            if let Some(thread) = self.thread(pid)
                && let Ok(Some(event)) = ptrace::wait(Some(thread.tracee), false)
            {
                self.backlog.push_back(event);
            }
        }
    }

    /// One thread's next event, or `None` at a tick. Unlike a wait for any thread, this takes constant time.
    pub fn wait_for(&mut self, tracee: Tracee) -> io::Result<Option<Event>> {
        if let Some(position) = self.backlog.iter().position(|(other, _)| *other == tracee) {
            return Ok(self.backlog.remove(position).map(|(_, event)| event));
        }
        if let Some((_, event)) = ptrace::wait(Some(tracee), true)? {
            return Ok(Some(event));
        }
        // The end of a process's first thread is not reported until the others have been reaped.
        self.collect()?;
        Ok(None)
    }

    pub fn wait_until_event(&mut self, tracee: Tracee) -> io::Result<Event> {
        loop {
            if let Some(event) = self.wait_for(tracee)? {
                return Ok(event);
            }
        }
    }

    /// Waits for an event of any thread, or for a tick, and leaves it in the backlog.
    pub fn wait_for_any(&mut self, blocks: bool) -> io::Result<()> {
        self.backlog.extend(ptrace::wait(None, blocks)?);
        Ok(())
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Takes a program's event from the backlog. Ends come first, since a parent must not hear of one before a service has.
    pub fn take_event(&mut self) -> io::Result<Option<(Pid, Event)>> {
        loop {
            let end = self
                .backlog
                .iter()
                .position(|(_, event)| matches!(event, Event::End(_)));
            let Some((tracee, event)) = self.backlog.remove(end.unwrap_or(0)) else {
                return Ok(None);
            };
            if let Some(pid) = self.pids.get(&tracee) {
                return Ok(Some((*pid, event)));
            }
            let is_ours = tracee == self.launcher.tracee || Some(tracee) == self.launcher.init;
            match event {
                Event::End(_) if is_ours => return Err(launcher_has_ended()),
                Event::End(_) => {}
                _ if is_ours => self.resume_own(tracee, event),
                // It was born as its parent was killed.
                _ => {
                    tracee.signal(libc::SIGKILL);
                }
            }
        }
    }

    /// The launcher takes no signal.
    fn resume_own(&mut self, tracee: Tracee, event: Event) {
        if let Event::Signal(signal) = event {
            self.launcher_signals |= signals::bit(signal);
        }
        tracee.resume();
    }

    /// Whether the launcher has been sent a signal since this was last asked. The kernel goes through a process group
    /// newest first, so the launcher has one that is sent to the group before the supervisor does.
    pub fn has_launcher_got(&mut self, signal: i32) -> bool {
        let launcher = self.launcher.tracee;
        loop {
            let status = Status::from_file(format!("/proc/{}/status", launcher.id()));
            let is_pending = status.is_ok_and(|status| status.shdpnd & signals::bit(signal) != 0);
            if self.collect().is_err() {
                return false;
            }
            let is_stop = |(tracee, event): &(Tracee, Event)| {
                *tracee == launcher && !matches!(event, Event::End(_))
            };
            if let Some((_, event)) = self
                .backlog
                .iter()
                .position(is_stop)
                .and_then(|position| self.backlog.remove(position))
            {
                self.resume_own(launcher, event);
            }
            let has_got = self.launcher_signals & signals::bit(signal) != 0;
            self.launcher_signals &= !signals::bit(signal);
            // The launcher cannot take a signal until the program that it has started has been executed.
            if has_got || !is_pending || self.has_backlog() {
                return has_got || is_pending;
            }
            std::thread::yield_now();
        }
    }

    /// Kills every program's processes, and waits for their ends.
    pub fn clear(&mut self) {
        let ended = self
            .backlog
            .iter()
            .filter(|(_, event)| matches!(event, Event::End(_)));
        for pid in Vec::from_iter(ended.filter_map(|(tracee, _)| self.pids.get(tracee).copied())) {
            self.forget(pid);
        }
        for thread in self.threads.values() {
            thread.tracee.signal(libc::SIGKILL);
        }
        while !self.threads.is_empty() {
            let event = self
                .wait_for_any(!self.has_backlog())
                .and_then(|()| self.take_event());
            match event {
                Ok(Some((pid, Event::End(_)))) => self.forget(pid),
                // The thread that has executed a program is not heard of again.
                Ok(Some((pid, Event::Exec))) => {
                    self.after_exec(pid);
                }
                Ok(_) => {}
                Err(_) => {
                    self.threads.clear();
                    self.pids.clear();
                }
            }
        }
        self.last_pid = None;
        self.pid_namespaces = PidNamespaces::default();
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.clear();
    }
}
