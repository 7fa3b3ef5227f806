//! Sends each trapped call to the part that answers it.

use std::io;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use understudy_model::Fault;
use understudy_model::cgroup::credentials::Credentials;
use understudy_model::cgroup::system::open_files::FileNumber;
use understudy_model::cgroup::system::readiness::{Readiness, Waiter};
use understudy_model::cgroup::system::{Answer, Changes, Operation, System, shown};
use understudy_model::cgroup::{Cgroupfs, INIT};
use understudy_model::machine::journal::Hold;
use understudy_model::machine::{Chooser, FaultSite, fingerprint};

use super::control::Instruction;
use super::devices::BoundDevices;
use super::epoll::Interests;
use super::gaps::Gaps;
use super::hardware::Hardware;
use super::id_maps::IdMaps;
use super::listeners::Listeners;
use super::locate::Resolver;
use super::members::Members;
use super::namespaces::Namespaces;
use super::ownership::Owner;
use super::placeholders::Placeholders;
use super::service_manager::OwnSockets;
use super::stand_ins::StandIns;
use super::texts::Texts;
use super::traps::Tier;
use super::usage::Meter;
use super::watches::{self, Watches};
use super::{
    Host, Setting, affinity, births, by_path, control, descriptors, device_filters, epoll,
    identity, listeners, locks, mounts, namespaces, service_manager, signals, transfers, usage,
    waiting,
};
use crate::messages::{self, Complaints};
use crate::process::syscall::{Awaited, SocketAction, Syscall};
use crate::process::{Call, Halt, Handled, HostFile, Memory, Order, Pid, ProcFs, Service, Verdict};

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
    /// What programs have met that is not modelled.
    pub gaps: Gaps,
    pub(super) members: Members,
    pub(super) meter: Meter,
    pub(super) placeholders: Placeholders,
    pub(super) texts: Texts,
    pub(super) readiness: Readiness,
    pub(super) interests: Interests,
    pub(super) listeners: Listeners,
    pub(super) watches: Watches,
    /// Those that are no cgroup's, and have just got or lost news.
    pub(super) files_with_news: Vec<FileNumber>,
    pub(super) resolver: Resolver,
    pub(super) stand_ins: StandIns,
    pub(super) mount_contexts: mounts::Contexts,
    pub(super) bound_devices: BoundDevices,
    pub(super) namespaces: Namespaces,
    pub(super) id_maps: IdMaps,
    pub(super) own_sockets: OwnSockets,
    /// Whether programs have a mount namespace of their own.
    pub(super) is_covered: bool,
    /// The caller's ids, unless that is root.
    pub(super) real_owner: Option<Owner>,
    /// Those that the host refuses before they can be answered, unless the user has been told.
    pub(super) refused_calls: Vec<&'static str>,
    pub(super) hardware: Hardware,
    pub(super) instructions: Vec<Instruction>,
    pub(super) orders: Vec<Order>,
    pub(super) complaints: Complaints,
}

impl Server {
    pub(super) fn new(setting: &Setting, system: System, host: &Host) -> Self {
        let execution = host.execution;
        let cpus = system.fs.world().cpu_count();
        Self {
            system,
            user: None,
            gaps: Gaps::default(),
            members: Members::new(execution),
            meter: Meter::new(setting.has_real_usage, execution),
            placeholders: Placeholders::new(execution),
            texts: Texts::default(),
            readiness: Readiness::default(),
            interests: Interests::new(execution),
            listeners: Listeners::default(),
            watches: Watches::default(),
            files_with_news: Vec::new(),
            resolver: Resolver::new(host.real_mounts.clone(), host.is_covered),
            stand_ins: StandIns::default(),
            mount_contexts: mounts::Contexts::default(),
            bound_devices: BoundDevices::default(),
            namespaces: Namespaces::default(),
            id_maps: IdMaps::default(),
            own_sockets: OwnSockets::default(),
            is_covered: host.is_covered,
            real_owner: host.owner,
            refused_calls: host.refused_calls.clone(),
            hardware: Hardware::new(cpus, setting.memory, execution),
            instructions: setting.instructions.clone(),
            orders: Vec::new(),
            complaints: Complaints::new(setting.prints_complaints),
        }
    }

    /// The cgroups as they are now, with no file open.
    pub fn state(&mut self, proc_fs: &ProcFs) -> Cgroupfs {
        self.members.reap(&mut self.system, proc_fs);
        let mut fs = self.system.fs.clone();
        for handle in self.system.files.handles() {
            let _ = fs.close(handle);
        }
        let _ = fs.set_caller(INIT);
        fs.set_lagging(false);
        fs.collect_notices(false);
        fs
    }

    /// The calls that were refused because they are not modelled, and the instructions that failed or never became possible.
    pub fn take_complaints(&mut self) -> Vec<String> {
        for instruction in std::mem::take(&mut self.instructions) {
            self.complaints.add(instruction.why_not());
        }
        std::mem::take(&mut self.complaints.all)
    }

    /// What the program has done with things that only the host's kernel holds.
    fn state_on_host(&self) -> Option<&'static str> {
        if !self.watches.is_empty() {
            Some("has used inotify")
        } else if !self.interests.is_empty() {
            Some("has used epoll")
        } else if !self.listeners.is_empty() {
            Some("has registered an eventfd")
        } else if self.placeholders.has_sent_any() {
            Some("has sent a descriptor")
        } else if self.resolver.views_differ || self.namespaces.are_in_use() {
            Some("has changed its mounts or its namespaces")
        } else {
            None
        }
    }

    /// A server in the same state. An error says what the program has done that a copy could not follow.
    pub fn copy(&self) -> Result<Self, &'static str> {
        match self.state_on_host() {
            Some(obstacle) => Err(obstacle),
            None => Ok(self.clone()),
        }
    }

    pub(super) fn credentials(&self, thread: Pid) -> Handled<&Credentials> {
        self.system.fs.credentials(thread).ok_or(Halt::Gone)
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
        self.enter_without_turn(call)
    }

    /// For a call whose result no other task can change, or that goes on with an earlier one.
    pub(super) fn enter_without_turn(&mut self, call: &Call) -> Handled<()> {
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

    /// As [`Self::enter_at`], for an open file.
    pub(super) fn enter_file(
        &mut self,
        call: &mut Call,
        operation: Operation,
        file: FileNumber,
    ) -> Handled<()> {
        let path = self.system.files[file].path.clone();
        self.enter_at(call, operation, &path)
    }

    /// Traps a process's calls on descriptors from now on.
    pub(super) fn arm(&mut self, call: &mut Call) -> Handled<()> {
        self.trap(call, Tier::Descriptors)
    }

    pub(super) fn trap(&mut self, call: &mut Call, tier: Tier) -> Handled<()> {
        if self.members[call.tid].tiers.contains(tier) {
            return Ok(());
        }
        if !call.trap_more(|syscall| tier.traps(syscall))? {
            let what = "a cgroup's file in a process whose threads have different seccomp filters";
            return Err(self.refuse(what, libc::EPERM));
        }
        self.members.add_tier(call.process, tier);
        Ok(())
    }

    /// Forgets the files that nobody has open.
    pub(super) fn sweep(&mut self, proc_fs: &ProcFs) {
        let threads = self.members.armed_threads();
        for file in self.placeholders.sweep(proc_fs, &threads) {
            self.close_file(file);
        }
    }

    pub(super) fn close_file(&mut self, file: FileNumber) {
        self.texts.close(file);
        self.interests.close(file);
        self.system.close_file(file);
    }

    fn answer(&mut self, call: &mut Call, syscall: &Syscall) -> Handled {
        usage::before_call(self, call, syscall)?;
        match *syscall {
            Syscall::File(name, action) => by_path::on_file(self, call, name, action),
            Syscall::TwoFiles(old, new, action) => {
                by_path::on_two_files(self, call, old, new, action)
            }
            Syscall::WorkingDirectory(buffer) => by_path::working_directory(self, call, buffer),
            Syscall::Transfer(transfer) => transfers::on_transfer(self, call, transfer),
            Syscall::Splice(splice) => transfers::on_splice(self, call, splice),
            Syscall::Descriptor(fd, action) => descriptors::on_descriptor(self, call, fd, action),
            Syscall::TakeDescriptor(_) => self.arm(call).map(|()| Verdict::Pass),
            Syscall::EpollControl(control) => epoll::on_control(self, call, control),
            Syscall::Wait(Awaited::Child(_), _) => {
                self.members.note_wait();
                Ok(Verdict::Pass)
            }
            Syscall::Wait(awaited, timeout) => waiting::on_wait(self, call, awaited, timeout),
            Syscall::Birth(birth) => births::on_birth(self, call, birth),
            Syscall::ExitThread => {
                self.members.on_exit(&mut self.system, call.tid);
                Ok(Verdict::Pass)
            }
            Syscall::Signal(target, signal) => signals::on_signal(self, call, target, signal),
            Syscall::OpenProcess(pid) => signals::on_open_process(self, pid),
            Syscall::Unshare(flags) => namespaces::on_unshare(self, call, flags),
            Syscall::JoinNamespace(fd, _) => namespaces::on_join(self, call, fd),
            Syscall::Mount(request) => mounts::answer(self, call, request),
            Syscall::Identity(request) => identity::answer(self, call, request),
            Syscall::ControlProcess(option, arguments) => {
                identity::on_control(self, call, option, arguments)
            }
            Syscall::GetAffinity(thread, mask) => affinity::get(self, call, thread, mask),
            Syscall::SetAffinity(thread, mask) => affinity::set(self, call, thread, mask),
            Syscall::SystemInformation(address) => self.hardware.describe(call, address),
            Syscall::Bpf(command, attributes) => {
                device_filters::on_bpf(self, call, command, attributes)
            }
            Syscall::Socket(_, SocketAction::Connect(address)) => {
                service_manager::on_connect(self, call, address)
            }
            Syscall::Socket(_, SocketAction::TakeAddress(Some(address))) => {
                service_manager::on_bind(self, call, address)
            }
            // Each could reach a real hierarchy by a way that nobody looks at. Programs probe for the first two.
            Syscall::SetUpRing | Syscall::QueryMounts => {
                Err(self.doubt(&format!("`{}`", call.name()), libc::ENOSYS))
            }
            Syscall::Privileged => Err(self.refuse(&format!("`{}`", call.name()), libc::EPERM)),
            _ => Ok(Verdict::Pass),
        }
    }

    fn take_changes(&mut self) -> Option<Changes> {
        let mut changes = self.system.take_changes()?;
        if control::follow_instructions(self)
            && let Some(more) = self.system.take_changes()
        {
            changes.threads.extend(more.threads);
            changes.handles.extend(more.handles);
            changes.notices.extend(more.notices);
        }
        Some(changes)
    }

    /// Tells whoever waits for the files that have changed.
    fn spread_news(&mut self, changes: &Changes) {
        watches::note_removals(self, changes);
        let mut has_touched_host = self.watches.update(&mut self.system, changes);
        has_touched_host |= listeners::signal(self);
        let mut files = std::mem::take(&mut self.files_with_news);
        let with_handle = |handle: &_| self.system.files.with_handle(*handle);
        files.extend(changes.handles.iter().filter_map(with_handle));
        has_touched_host |= epoll::update(self, &files, &changes.notices);
        for file in files {
            if waiting::has_news(self, file) && !self.system.has_gone_silently(file) {
                self.orders
                    .extend(self.readiness.wake_for(file).into_iter().map(Order::Wake));
            }
        }
        if has_touched_host {
            self.orders.push(Order::Recheck);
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
        self.members[call.tid].awaited_instance = None;
        self.members[call.tid].polled.clear();
        let verdict = self.answer(call, syscall);
        self.system.leave();
        self.print_journal();
        verdict
    }

    fn intercepted(&mut self, call: &mut Call) {
        if self.members.contains(call.tid) {
            usage::add_traps(self, call);
        }
    }

    fn polled(
        &mut self,
        thread: Pid,
        memory: &impl Memory,
        awaited: Awaited,
        count: usize,
    ) -> usize {
        if let Awaited::Epoll { events, .. } = awaited {
            epoll::translate_events(self, memory, events, count);
            return count;
        }
        waiting::amend(self, thread, memory, awaited, count).unwrap_or(count)
    }

    fn used_cpu(&mut self, thread: Pid, time: Duration) {
        self.meter.add_virtual_time(thread, time);
    }

    fn looked_at(&mut self, thread: Pid, proc_fs: &ProcFs) -> bool {
        usage::look_at_computation(self, proc_fs, thread)
    }

    fn is_urgent(&self) -> bool {
        self.meter.is_urgent()
    }

    fn started(&mut self, pid: Pid, _: &ProcFs) -> io::Result<()> {
        let user = self.user.take();
        self.members
            .admit_program(&mut self.system, pid, user.unwrap_or(0))?;
        self.meter.admit_program(pid);
        Ok(())
    }

    fn executed(&mut self, process: Pid, former: Pid) {
        self.placeholders.note_closing();
        usage::after_exec(self, process);
        if !self.members.on_exec(&mut self.system, process, former) {
            self.complain(
                "`execve` after the first thread has exited is not modelled, and kills the process"
                    .into(),
            );
            self.orders.push(Order::Kill(process));
        }
        locks::after_exec(self, process);
    }

    fn ended(&mut self, tid: Pid, status: ExitStatus) {
        if status.code().is_some_and(|code| code != 0) {
            self.tell_all_doubts();
        }
        self.placeholders.note_closing();
        self.readiness.forget(tid);
        usage::after_end(self, tid);
        locks::release_records_of(self, tid);
        self.members.bury(&mut self.system, tid);
    }

    fn catch_up(&mut self, now: Duration, proc_fs: &ProcFs, orders: &mut Vec<Order>) -> Duration {
        self.system.pass_time(now);
        usage::keep_up(self, proc_fs);
        let changes = self.take_changes();
        if changes.is_some() {
            self.members.review_affinities(&self.system.fs);
        }
        let changes = changes.unwrap_or_default();
        usage::review(self, &changes.threads);
        self.members
            .follow_model(&self.system, &changes.threads, orders);
        self.spread_news(&changes);
        if self.readiness.has_lock_waiters() {
            if self.placeholders.may_have_been_closed() {
                self.sweep(proc_fs);
            }
            let woken = self.readiness.wake_for_locks(&self.system);
            self.orders.extend(woken.into_iter().map(Order::Wake));
        }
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
        self.complain_of(what);
    }

    fn warn(&mut self, what: String) {
        self.warn_of(what);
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
        if self.state_on_host().is_some() {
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
            self.texts.digest(&held),
            table,
            self.members.digest(),
            self.instructions.len(),
        )))
    }

    fn awaited(&self, task: Pid) -> Option<String> {
        let path_of = |file| match self.texts.get(file) {
            Some(text) => Some(text.path.display().to_string()),
            None => self.system.files.get(file).map(|file| shown(&file.path)),
        };
        let watched = match self.readiness.waiter(task) {
            Some(Waiter::Lock(file, _) | Waiter::Record(file, _)) => {
                return Some(format!("waits for the lock on {}", path_of(*file)?));
            }
            Some(Waiter::Files(files)) => *files.first()?,
            None if self.members.contains(task) => self
                .interests
                .watched_by(self.members[task].awaited_instance?)?,
            None => return None,
        };
        Some(format!("waits for news of {}", path_of(watched)?))
    }
}
