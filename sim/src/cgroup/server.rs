//! Sends each trapped call to the part that answers it.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use understudy_model::Fault;
use understudy_model::cgroup::system::readiness::{Readiness, Waiter};
use understudy_model::cgroup::system::{Answer, Operation, System, shown};
use understudy_model::cgroup::{Cgroupfs, INIT};
use understudy_model::machine::journal::Hold;
use understudy_model::machine::{Chooser, FaultSite, fingerprint};

use super::control::Instruction;
use super::locate::Resolver;
use super::machine::Hardware;
use super::members::Members;
use super::placeholders::Placeholders;
use super::watches::Watches;
use super::{
    Setting, by_path, control, descriptors, device_filters, guard, identity, machine, members,
    waiting,
};
use crate::messages::{self, Complaints};
use crate::process::syscall::{
    Awaited, Buffers, DescriptorAction, Direction, FileName, SocketAction, Syscall, Transfer,
};
use crate::process::{
    Call, Execution, Halt, Handled, HostFile, Order, Pid, ProcFs, Service, Verdict,
};

/// Whether a call may bring a descriptor from another process.
fn receives_descriptors(transfer: &Transfer) -> bool {
    transfer.direction == Direction::In && matches!(transfer.buffers, Buffers::Message(_))
}

pub fn is_always_trapped(syscall: &Syscall) -> bool {
    match syscall {
        Syscall::File(name, _) => matches!(name, FileName::Path(_)),
        Syscall::Transfer(transfer) => receives_descriptors(transfer),
        Syscall::Socket(_, action) => matches!(action, SocketAction::Connect(_)),
        Syscall::TwoFiles(..)
        | Syscall::WorkingDirectory(_)
        | Syscall::Signal(..)
        | Syscall::OpenProcess(_)
        | Syscall::Unshare(_)
        | Syscall::ControlProcess(_)
        | Syscall::Identity(_)
        | Syscall::GetAffinity(..)
        | Syscall::SetAffinity(..)
        | Syscall::SystemInformation(_)
        | Syscall::Bpf(..)
        | Syscall::SetUpRing
        | Syscall::QueryMounts
        | Syscall::Privileged => true,
        _ => false,
    }
}

/// These are trapped only in a process that has had a simulated file open. Most never do, and stay fast.
fn is_trapped_once_armed(syscall: &Syscall) -> bool {
    match syscall {
        Syscall::File(name, _) => matches!(name, FileName::Descriptor(_)),
        Syscall::Transfer(transfer) => transfer.socket_flags.is_none(),
        Syscall::Descriptor(_, action) => !matches!(action, DescriptorAction::Close),
        Syscall::Wait(awaited, _) => {
            matches!(awaited, Awaited::Poll { .. } | Awaited::Select { .. })
        }
        Syscall::Splice(_) | Syscall::EpollControl(_) => true,
        _ => false,
    }
}

pub fn done(answer: Answer<()>) -> Handled {
    answer.map(|()| Verdict::Return(0)).map_err(Halt::Errno)
}

/// One simulated machine, for the programs of one run.
#[derive(Clone)]
pub struct Server {
    /// Its cgroups.
    pub system: System,
    /// The user as whom the next program starts, in a cgroup of its own.
    pub user: Option<u32>,
    pub(super) members: Members,
    pub(super) placeholders: Placeholders,
    pub(super) readiness: Readiness,
    pub(super) watches: Watches,
    pub(super) resolver: Resolver,
    pub(super) hardware: Hardware,
    pub(super) instructions: Vec<Instruction>,
    pub(super) orders: Vec<Order>,
    pub(super) complaints: Complaints,
}

impl Server {
    pub(super) fn new(
        setting: &Setting,
        system: System,
        real_mounts: Vec<PathBuf>,
        execution: Execution,
    ) -> Self {
        Self {
            system,
            user: None,
            members: Members::new(execution),
            placeholders: Placeholders::new(execution),
            readiness: Readiness::default(),
            watches: Watches::default(),
            resolver: Resolver::new(real_mounts),
            hardware: Hardware::new(setting.memory, execution),
            instructions: setting.instructions.clone(),
            orders: Vec::new(),
            complaints: Complaints::new(setting.prints_complaints),
        }
    }

    /// The cgroups as they are now, with no file open.
    pub fn state(&mut self, proc_fs: &ProcFs) -> Cgroupfs {
        self.members.reap(&mut self.system, proc_fs);
        let mut fs = self.system.fs.clone();
        for handle in self.system.files.handles().chain(self.watches.handles()) {
            let _ = fs.close(handle);
        }
        let _ = fs.set_caller(INIT);
        fs.set_lagging(false);
        fs
    }

    /// The calls that were refused because they are not modelled, and the instructions that failed or never became possible.
    pub fn take_complaints(&mut self) -> Vec<String> {
        for instruction in std::mem::take(&mut self.instructions) {
            self.complaints.add(instruction.why_not());
        }
        std::mem::take(&mut self.complaints.all)
    }

    /// A server in the same state. An error says what the program has done that a copy could not follow.
    pub fn copy(&self) -> Result<Self, &'static str> {
        if !self.watches.is_empty() {
            return Err("has used inotify");
        }
        Ok(self.clone())
    }

    /// Before anything that depends on the model's state.
    pub(super) fn enter(
        &mut self,
        call: &mut Call,
        site: impl FnOnce(&System) -> FaultSite,
    ) -> Handled<()> {
        call.take_turn(|| site(&self.system))?;
        self.system.pass_time(call.now);
        self.members.reap(&mut self.system, call.proc_fs());
        if !self.system.enter(call.tid) {
            return Err(Halt::Gone);
        }
        Ok(())
    }

    /// As [`Self::enter`], for an operation on a path.
    pub(super) fn enter_at(
        &mut self,
        call: &mut Call,
        operation: Operation,
        path: &Path,
    ) -> Handled<()> {
        self.enter(call, |system| system.site(operation, path))?;
        if matches!(
            operation,
            Operation::Mkdir | Operation::Rmdir | Operation::Write(_)
        ) {
            call.mark_as_change();
        }
        if matches!(operation, Operation::Write(_)) && self.system.chooser.cares_for(Fault::Eintr) {
            // The C library has handlers of its own for these two, which it sends only for its own ends.
            const LIBRARY_SIGNALS: u64 = 0b11 << 31;
            let has_handler = || {
                call.proc_fs()
                    .status(call.tid)
                    .is_some_and(|status| status.sigcgt & !LIBRARY_SIGNALS != 0)
            };
            self.system.caller_has_handler =
                path.to_string_lossy().contains("memory.") && has_handler();
        }
        Ok(())
    }

    /// Traps a process's calls on descriptors from now on.
    pub(super) fn arm(&mut self, call: &mut Call) -> Handled<()> {
        if self.members[call.tid].is_armed {
            return Ok(());
        }
        if !call.trap_more(is_trapped_once_armed)? {
            let what = "a cgroup's file in a process whose threads have different seccomp filters";
            return Err(self.refuse(what, libc::EPERM));
        }
        self.members.arm(call.process);
        Ok(())
    }

    pub(super) fn refuse(&mut self, what: &str, errno: i32) -> Halt {
        self.complaints
            .add(format!("{what} is not modelled, and fails"));
        Halt::Errno(errno)
    }

    /// Forgets the files that nobody has open.
    pub(super) fn sweep(&mut self, proc_fs: &ProcFs) {
        self.placeholders
            .sweep(&mut self.system, proc_fs, &self.members.armed_threads());
    }

    fn answer(&mut self, call: &mut Call, syscall: &Syscall) -> Handled {
        match *syscall {
            Syscall::File(name, action) => by_path::on_file(self, call, name, action),
            Syscall::TwoFiles(old, new, action) => {
                by_path::on_two_files(self, call, old, new, action)
            }
            Syscall::WorkingDirectory(buffer) => by_path::working_directory(self, call, buffer),
            Syscall::Transfer(transfer) => {
                if receives_descriptors(&transfer) && !self.placeholders.is_empty() {
                    self.arm(call)?;
                }
                descriptors::on_transfer(self, call, transfer)
            }
            Syscall::Splice(splice) => descriptors::on_splice(self, call, splice),
            Syscall::Descriptor(fd, action) => descriptors::on_descriptor(self, call, fd, action),
            Syscall::EpollControl(control) => waiting::on_epoll_control(self, call, control),
            Syscall::Wait(Awaited::Child(_), _) => {
                self.members.note_wait();
                Ok(Verdict::Pass)
            }
            Syscall::Wait(awaited, _) => waiting::on_wait(self, call, awaited),
            Syscall::Birth(birth) => members::on_birth(self, call, birth),
            Syscall::ExitThread => {
                self.members.on_exit(&mut self.system, call.tid);
                Ok(Verdict::Pass)
            }
            Syscall::Signal(target, signal) => members::on_signal(self, call, target, signal),
            Syscall::OpenProcess(pid) => members::on_open_process(self, pid),
            Syscall::Unshare(flags) => {
                members::check_namespaces(self, flags).map(|()| Verdict::Pass)
            }
            Syscall::Identity(request) => identity::answer(self, call, request),
            Syscall::GetAffinity(thread, mask) => machine::get_affinity(self, call, thread, mask),
            Syscall::SetAffinity(thread, mask) => machine::set_affinity(self, call, thread, mask),
            Syscall::SystemInformation(address) => self.hardware.describe(call, address),
            Syscall::Bpf(command, attributes) => {
                device_filters::on_bpf(self, call, command, attributes)
            }
            // A process that cannot be dumped cannot be read either.
            Syscall::ControlProcess(libc::PR_SET_DUMPABLE) => Ok(Verdict::Return(0)),
            Syscall::Socket(_, SocketAction::Connect(address))
                if guard::is_service_manager(call, address)? =>
            {
                Err(self.refuse(
                    "a connection to the host's systemd or its bus",
                    libc::ECONNREFUSED,
                ))
            }
            // Each could reach a real hierarchy by a way that nobody looks at. Programs probe for the first two.
            Syscall::SetUpRing | Syscall::QueryMounts => {
                Err(self.refuse(&format!("`{}`", call.name()), libc::ENOSYS))
            }
            Syscall::Privileged => Err(self.refuse(&format!("`{}`", call.name()), libc::EPERM)),
            // It may be `dup2` or `close_range`.
            Syscall::Other => {
                self.placeholders.note_closing();
                Ok(Verdict::Pass)
            }
            _ => Ok(Verdict::Pass),
        }
    }

    fn print_journal(&mut self) {
        let journal = &mut self.system.journal;
        messages::print_entries(journal.keeping, &mut journal.entries);
    }
}

impl Service for Server {
    fn call(&mut self, call: &mut Call, syscall: &Syscall) -> Handled {
        if !self.members.contains(call.tid) {
            return Err(Halt::Gone);
        }
        self.readiness.forget(call.tid);
        let verdict = self.answer(call, syscall);
        self.print_journal();
        verdict
    }

    fn started(&mut self, pid: Pid, proc_fs: &ProcFs) -> io::Result<()> {
        self.hardware.note_user_namespace(proc_fs, pid);
        let user = self.user.take();
        self.members
            .admit_program(&mut self.system, pid, user.unwrap_or(0))
    }

    fn executed(&mut self, process: Pid, former: Pid) {
        self.placeholders.note_closing();
        if !self.members.on_exec(&mut self.system, process, former) {
            self.complain(
                "`execve` after the first thread has exited is not modelled, and kills the process"
                    .into(),
            );
            self.orders.push(Order::Kill(process));
        }
    }

    fn ended(&mut self, tid: Pid, _: ExitStatus) {
        self.placeholders.note_closing();
        self.readiness.end(tid);
        self.members.bury(&mut self.system, tid);
    }

    fn catch_up(&mut self, now: Duration, proc_fs: &ProcFs, orders: &mut Vec<Order>) -> Duration {
        self.system.pass_time(now);
        let mut woken = Vec::new();
        if let Some(mut changes) = self.system.take_changes() {
            if control::follow_instructions(self)
                && let Some(more) = self.system.take_changes()
            {
                changes.threads.extend(more.threads);
                changes.handles.extend(more.handles);
            }
            self.members
                .follow_model(&self.system, &changes.threads, orders);
            self.watches.update(&mut self.system, &changes);
            woken = self.readiness.wake_for(&self.system, &changes.handles);
        }
        if self.readiness.has_lock_waiters() {
            if self.placeholders.may_have_been_closed() {
                self.sweep(proc_fs);
            }
            woken.extend(self.readiness.wake_for_locks(&self.system));
        }
        orders.extend(woken.into_iter().map(Order::Wake));
        orders.append(&mut self.orders);
        self.print_journal();
        self.system.take_cost()
    }

    fn deadline(&self) -> Option<Duration> {
        self.system.deadline()
    }

    fn hides_affinity(&self) -> bool {
        true
    }

    fn complain(&mut self, what: String) {
        self.complaints.add(what);
    }

    fn chooser(&mut self) -> &mut Chooser {
        &mut self.system.chooser
    }

    fn note_hold(&mut self, task: Pid, hold: Hold, site: &FaultSite) {
        self.system.note_hold(task, hold, site);
    }

    fn name(&mut self, task: Pid) -> String {
        self.system.journal.name(task)
    }

    fn digest(&self, descriptors: &[(Pid, i32, HostFile)]) -> Option<u64> {
        if !self.watches.is_empty() {
            return None;
        }
        let mut held = Vec::new();
        let mut table = Vec::new();
        for (process, fd, host_file) in descriptors {
            let simulated = self.placeholders.file_behind(|| Some(*host_file));
            held.extend(simulated);
            table.push((
                process,
                fd,
                Some(host_file.id).filter(|_| simulated.is_none()),
            ));
        }
        Some(fingerprint((
            self.system.digest(&held)?,
            table,
            self.members.digest(),
            self.instructions.len(),
        )))
    }

    fn awaited(&self, task: Pid) -> Option<String> {
        let path_of = |file| self.system.files.get(file).map(|file| shown(&file.path));
        match self.readiness.waiter(task)? {
            Waiter::Lock(file, _) => Some(format!("waits for the lock on {}", path_of(*file)?)),
            Waiter::Files(files) => {
                Some(format!("waits for news of {}", path_of(*files.first()?)?))
            }
            Waiter::Epoll(instance) => Some(format!(
                "waits for news of {}",
                path_of(self.readiness.watched_by(*instance).next()?)?
            )),
        }
    }
}
