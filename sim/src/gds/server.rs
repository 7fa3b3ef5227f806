//! One simulated machine, on which each process has GPUs of its own.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::Path;
use std::process::ExitStatus;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use understudy_model::gds::gpu::{Event, Gpu, Hardware, Misuse};
use understudy_model::machine::journal::{Entry, Hold, Keeping};
use understudy_model::machine::{Chooser, FaultSite};

use super::caller::Caller;
use super::client::Client;
use super::incidents::{self, Incident, Novelty};
use super::message::SIGNATURE;
use super::origins::Origins;
use super::{fall_back, probes, redirect};
use crate::messages::{self, Complaints};
use crate::process::stack::Stack;
use crate::process::syscall::{DescriptorAction, FileAction, FileName, PathName, Syscall};
use crate::process::{Call, Handled, Order, Pid, ProcFs, Service, Verdict};

/// Words an incident for standard error, or gives `None` for one that is not to be shown.
pub type Reporter = Rc<dyn Fn(&Incident) -> Option<String>>;

/// Says whether an incident is to be forgotten.
pub type Filter = Rc<dyn Fn(&Incident) -> bool>;

/// How a server behaves.
#[derive(Clone)]
pub struct Settings {
    /// What each process finds.
    pub hardware: Hardware,
    /// The folder of the stand-ins.
    pub kit: Rc<Path>,
    /// The files on which plain reads and writes can fail, as fault sites name them.
    pub files: BTreeSet<String>,
    /// What becomes of the timeline.
    pub keeping: Keeping,
    /// Whether tasks run side by side.
    pub is_real_time: bool,
    /// Whether it finds out where each mistake and each fault is.
    pub has_backtraces: bool,
    /// Whether a program that does without cuFile has fallen back.
    pub expects_cufile: bool,
    /// What the user lets pass.
    pub is_ignored: Filter,
    /// With one, mistakes and complaints go to standard error as they arise.
    pub reporter: Option<Reporter>,
}

/// Answers the stand-in libraries of every process of a run.
#[derive(Clone)]
pub struct Server {
    /// Decides on the faults. Mistakes count only while it is enabled, and so not during a set-up or a check.
    pub chooser: Chooser,
    /// How many calls have been answered, besides those that only ask what there is.
    pub calls: u64,
    /// How many calls have failed, or have had nothing to give.
    pub fruitless_calls: u64,
    /// What has happened.
    pub entries: Vec<Entry>,
    /// The rules that have been broken.
    pub incidents: Vec<Incident>,
    /// By the index of a fault: its call, or the call that has queued its work and the one that has waited for that.
    pub fault_stacks: Vec<(usize, Vec<Arc<Stack>>)>,
    /// The files that have been given to cuFile, as fault sites name them.
    pub files: BTreeSet<String>,
    /// Whether some call has come from a Python process.
    pub has_python: bool,
    pub(super) settings: Rc<Settings>,
    pub(super) clients: HashMap<Pid, Client>,
    pub(super) origins: Origins,
    pub(super) complaints: Complaints,
    warnings: Complaints,
    /// Whether an allocation has failed by a limit of the host. What follows is not held against the program.
    pub(super) is_short_of_memory: bool,
    has_registered_file: bool,
    has_opened_data: bool,
    /// The indices of the faults that have struck in the present call, and are yet to be recorded.
    unrecorded_faults: Vec<usize>,
    /// Threads are numbered as they make their first calls.
    numbers: HashMap<Pid, usize>,
    now: Duration,
}

impl Server {
    /// No process has called it yet.
    pub fn new(settings: Settings, chooser: Chooser) -> Self {
        let prints = settings.reporter.is_some();
        Self {
            chooser,
            calls: 0,
            fruitless_calls: 0,
            entries: Vec::new(),
            incidents: Vec::new(),
            fault_stacks: Vec::new(),
            files: BTreeSet::new(),
            has_python: false,
            clients: HashMap::new(),
            origins: Origins::new(settings.has_backtraces),
            complaints: Complaints::new(prints),
            warnings: Complaints::new(prints),
            is_short_of_memory: false,
            has_registered_file: false,
            has_opened_data: false,
            unrecorded_faults: Vec::new(),
            numbers: HashMap::new(),
            now: Duration::ZERO,
            settings: Rc::new(settings),
        }
    }

    /// What has failed because the stand-in cannot do it.
    pub fn take_complaints(&mut self) -> Vec<String> {
        std::mem::take(&mut self.complaints.all)
    }

    /// What has failed as it would on a real system, for a reason that is hard to see.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings.all)
    }

    /// Whether a process has called a stand-in and has opened a file of data, and yet cuFile has never had a file.
    pub fn has_fallen_back(&self) -> bool {
        self.settings.expects_cufile && self.has_opened_data && !self.has_registered_file
    }

    pub(super) fn note_use(&mut self, process: Pid) {
        if let Some(client) = self.clients.get(&process)
            && let Some(gpu) = &client.gpu
            && self.chooser.is_enabled()
            && !client.is_comparing
        {
            self.has_opened_data |= client.has_opened_data;
            self.has_registered_file |= gpu.has_registered_file();
        }
    }

    /// Lets the GPU of a call's process do something, if it has one, and records what happens.
    pub(super) fn with_gpu<T>(
        &mut self,
        call: &mut Call,
        configuration_path: u64,
        act: impl FnOnce(&mut Gpu, &mut Caller) -> T,
    ) -> Option<T> {
        let client = self.clients.get_mut(&call.process)?;
        let gpu = client.gpu.as_mut()?;
        let faults_before = self.chooser.made().len();
        let mut caller = Caller {
            call,
            chooser: &mut self.chooser,
            guards: &mut client.guards,
            threads: &mut client.threads,
            origins: &mut self.origins,
            kit: &self.settings.kit,
            configuration_path,
        };
        let result = act(gpu, &mut caller);
        self.unrecorded_faults
            .extend(faults_before..self.chooser.made().len());
        self.is_short_of_memory |= gpu.has_exceeded_capacity();
        for event in gpu.take_events() {
            self.record(call, event);
        }
        Some(result)
    }

    pub(super) fn record(&mut self, call: &mut Call, event: Event) {
        let client = self.clients.entry(call.process).or_default();
        match event {
            Event::Call(what, result) => {
                if self.keeps_entries() {
                    let actor = self.name(call.tid);
                    self.log(Some(actor), what, result);
                }
            }
            Event::Work(lane, what, result) => self.log(Some(lane), what, result),
            Event::Fault(what, origins) => {
                let stacks = origins.iter().map(|origin| self.origins.stack(*origin));
                self.fault_stacks
                    .push((self.unrecorded_faults.remove(0), stacks.collect()));
                self.log(None, what, String::new());
            }
            Event::FileOffered(id, path) => {
                client.offered.insert(id, path.clone());
                self.files.insert(path);
            }
            Event::FileWritten(id) => call.mark_as_writing(id),
            Event::Misuse(_) if client.is_comparing => {}
            Event::Misuse(misuse) => self.charge(misuse, None),
            Event::Warning(what) => self.warnings.add(what),
            Event::Unsupported(what) => self.complain(what),
        }
    }

    fn keeps_entries(&self) -> bool {
        match self.settings.keeping {
            Keeping::None => false,
            Keeping::Timeline => self.chooser.is_enabled(),
            _ => true,
        }
    }

    fn log(&mut self, actor: Option<String>, what: String, result: String) {
        if !self.keeps_entries() {
            return;
        }
        let entry = Entry {
            event: (),
            time: self.now,
            actor,
            concerns: None,
            what,
            result,
            errno: None,
            after: None,
        };
        self.settings.keeping.add(&mut self.entries, entry);
        messages::print_entries(self.settings.keeping, &mut self.entries);
    }

    fn charge(&mut self, misuse: Misuse, at_exit: Option<i32>) {
        if !self.chooser.is_enabled() || self.is_short_of_memory {
            return;
        }
        let line = format!("{}: it {}", misuse.rule.name, misuse.text);
        let novelty = incidents::add(
            &mut self.incidents,
            misuse,
            at_exit,
            &self.origins,
            &*self.settings.is_ignored,
        );
        match (&self.settings.reporter, self.incidents.last()) {
            (Some(reporter), Some(incident)) if novelty != Novelty::None => {
                if let Some(text) = reporter(incident) {
                    messages::print(&text);
                }
            }
            (None, _) if novelty == Novelty::NewCause => self.log(None, line, String::new()),
            _ => {}
        }
    }

    fn on_path(&mut self, call: &mut Call, name: PathName, action: FileAction) -> Handled {
        let Ok(path) = name.read(call) else {
            return Ok(Verdict::Pass);
        };
        let client = self.clients.entry(call.process).or_default();
        let stand_in = if client.is_comparing {
            probes::stand_in_for_real_library(&path)
        } else {
            probes::stand_in(&self.settings.kit, &path, self.settings.hardware.devices)
        };
        if let Some(stand_in) = stand_in {
            return probes::divert(call, name, action, &stand_in);
        }
        if let FileAction::Open(flags) = action
            && !client.has_opened_data
            && fall_back::may_hold_data(call, name.folder, &path, flags)
        {
            client.has_opened_data = true;
            self.note_use(call.process);
        }
        Ok(Verdict::Pass)
    }

    fn on_code_mapped(&mut self, call: &mut Call, descriptor: i32) -> Handled {
        let client = self.clients.entry(call.process).or_default();
        client.threads.forget_code();
        if client.is_comparing {
            return Ok(Verdict::Pass);
        }
        redirect::on_code_mapped(call, &self.settings.kit, descriptor, |what| {
            self.complaints.add(what)
        })
    }
}

/// The calls that a server must see from a program's start.
pub(super) fn traps(syscall: &Syscall) -> bool {
    matches!(
        syscall,
        Syscall::ReadAhead(..)
            | Syscall::ControlProcess(..)
            | Syscall::Descriptor(_, DescriptorAction::Map { .. })
            | Syscall::File(
                FileName::Path(_),
                FileAction::Open(_) | FileAction::Status(_) | FileAction::CheckAccess { .. }
            )
    )
}

impl Service for Server {
    fn call(&mut self, call: &mut Call, syscall: &Syscall) -> Handled {
        if matches!(
            syscall,
            Syscall::Splice(_) | Syscall::File(..) | Syscall::Descriptor(..)
        ) {
            self.check_file_races(call, syscall);
        }
        match *syscall {
            Syscall::ReadAhead(SIGNATURE, message) => self.on_request(call, message),
            Syscall::Transfer(transfer) => self.on_plain_transfer(call, transfer),
            Syscall::File(FileName::Path(name), action) => self.on_path(call, name, action),
            Syscall::Descriptor(descriptor, DescriptorAction::Map { protection, flags })
                if protection & libc::PROT_EXEC != 0
                    && flags & (libc::MAP_SHARED | libc::MAP_ANONYMOUS) == 0 =>
            {
                self.on_code_mapped(call, descriptor)
            }
            // The supervisor could no longer reach its memory.
            Syscall::ControlProcess(libc::PR_SET_DUMPABLE, _) => Ok(Verdict::Return(0)),
            Syscall::Birth(birth) => {
                let child = call.give_birth(&birth)?;
                if !birth.has(libc::CLONE_THREAD)
                    && let Some(parent) = self.clients.get(&call.process)
                {
                    self.clients.insert(child, parent.forked());
                }
                Ok(Verdict::Pass)
            }
            _ => Ok(Verdict::Pass),
        }
    }

    fn started(&mut self, _: Pid, _: &ProcFs) -> io::Result<()> {
        Ok(())
    }

    fn executed(&mut self, process: Pid, _: Pid) {
        self.clients.remove(&process);
    }

    fn ended(&mut self, tid: Pid, status: ExitStatus) {
        if let Some(Client {
            gpu: Some(gpu),
            is_comparing: false,
            ..
        }) = self.clients.remove(&tid)
            && status.code().is_some()
        {
            for misuse in gpu.left_over() {
                self.charge(misuse, status.code());
            }
        }
    }

    fn faulted(&mut self, call: &mut Call, address: u64) -> bool {
        self.on_page_fault(call, address)
    }

    fn catch_up(&mut self, now: Duration, _: &ProcFs, _: &mut Vec<Order>) -> Duration {
        self.now = now;
        Duration::ZERO
    }

    fn deadline(&self) -> Option<Duration> {
        None
    }

    fn complain(&mut self, what: String) {
        self.complaints.add(what);
    }

    fn chooser(&mut self) -> &mut Chooser {
        &mut self.chooser
    }

    fn note_hold(&mut self, task: Pid, hold: Hold, site: &FaultSite) {
        let entry = Entry::of_hold((), self.now, self.name(task), hold, site);
        self.settings.keeping.add(&mut self.entries, entry);
    }

    fn name(&mut self, task: Pid) -> String {
        let next = self.numbers.len() + 1;
        format!("P{}", self.numbers.entry(task).or_insert(next))
    }
}
