//! Starts programs, and runs each until its first process ends.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use understudy_model::machine::StateId;

use super::launcher::{Isolation, LAST_RESERVED_PID, Launcher};
use super::leftovers::Leftovers;
use super::ptrace::Event;
use super::serial::{self, Caveat, Obstacle, Question, StackCopy, Turn, Witness};
use super::syscall::Syscall;
use super::ticker::Ticker;
use super::tracer::Tracer;
use super::{Confinement, Pid, ProcFs, Program, Service, StartError, filter, parallel};

/// The most threads at a time.
pub const TASKS_MAX: usize = 2048;

/// Changes every digit but the first.
const VARIED_PID_OFFSET: u32 = 1234;

/// Who a signal was sent to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The supervisor's process.
    Alone,
    /// Its process group, and so the programs too.
    ToGroup,
}

/// How a program's tasks are run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Execution {
    /// Side by side, in real time.
    Parallel,
    /// One at a time, in virtual time, and in the order that a scheduler decides.
    Deterministic,
}

/// Why a program is no longer waited for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending<T> {
    /// Its first process has ended.
    Exited(ExitStatus),
    /// It could not be executed, with this errno.
    NotStarted(i32),
    /// Every task waits, and nothing is left that could wake one. Each is named, with what it waits for.
    Deadlock(Vec<String>),
    /// It has [`TASKS_MAX`] threads.
    TooManyTasks,
    /// The caller's limit says so.
    Stopped(T),
}

/// The first process of the program that is being run.
#[derive(Clone, Default)]
pub(super) struct MainProcess {
    pub pid: Pid,
    has_executed: bool,
    status: Option<ExitStatus>,
    has_just_stopped: bool,
}

impl MainProcess {
    pub fn hear(&mut self, pid: Pid, event: Event) {
        if pid != self.pid {
            return;
        }
        match event {
            Event::Exec => self.has_executed = true,
            Event::End(status) => self.status = Some(status),
            Event::GroupStop => self.has_just_stopped = true,
            _ => {}
        }
    }

    fn ending<T>(&self) -> Option<Ending<T>> {
        let status = self.status?;
        Some(match status.code() {
            Some(errno) if !self.has_executed => Ending::NotStarted(errno),
            _ => Ending::Exited(status),
        })
    }
}

enum Machine {
    Parallel(Box<parallel::Machine>),
    Serial(Box<serial::Machine>),
}

/// A deterministic machine at one moment of a program's run. It must stay on its supervisor's thread.
pub struct Snapshot {
    machine: serial::Snapshot,
    main: MainProcess,
}

impl Snapshot {
    /// As [`Supervisor::file_changes`]. It holds none of the files, so it is good only while those stay as they are.
    pub fn file_changes(&self) -> u64 {
        self.machine.file_changes()
    }

    /// Whether its processes have any of the host's files open.
    pub fn has_files_open(&self) -> bool {
        self.machine.has_files_open()
    }
}

/// Runs programs. It must stay on the thread that made it, and that thread must have no other children.
pub struct Supervisor {
    tracer: Tracer,
    machine: Machine,
    main: MainProcess,
    leftovers: Option<Leftovers>,
    ticker: Ticker,
}

impl Supervisor {
    /// Prepares to run these programs, with the calls that a service wants trapped from their start.
    pub fn start(
        programs: &[Program],
        confinement: &Confinement,
        is_trapped: fn(&Syscall) -> bool,
        execution: Execution,
    ) -> Result<Self, StartError> {
        let (launcher, machine) = match execution {
            Execution::Parallel => {
                let filter =
                    filter::first(|syscall| is_trapped(syscall) || parallel::traps(syscall));
                let launcher = Launcher::start(programs, confinement, Isolation::None, &filter)?;
                (
                    launcher,
                    Machine::Parallel(Box::new(parallel::Machine::new())),
                )
            }
            Execution::Deterministic => {
                let filter = filter::first(|syscall| !syscall.is_local());
                let start = |isolation| Launcher::start(programs, confinement, isolation, &filter);
                // Landlock is the last resort, where namespaces are forbidden.
                let launcher = match confinement {
                    Confinement::Ruleset(_) => start(Isolation::Session),
                    _ => start(Isolation::PidNamespace).or_else(|_| start(Isolation::Session)),
                };
                (launcher?, Machine::Serial(Box::default()))
            }
        };
        let tick = if execution == Execution::Parallel {
            parallel::TICK
        } else {
            serial::TICK
        };
        let mut leftovers = None;
        if let (Confinement::Mounts(mounts), Execution::Deterministic) = (confinement, execution) {
            let watched = Leftovers::watch(launcher.tracee, mounts);
            leftovers = Some(watched.map_err(StartError::Confinement)?);
        }
        Ok(Self {
            leftovers,
            tracer: Tracer::new(launcher).map_err(StartError::Confinement)?,
            ticker: Ticker::start(tick).map_err(StartError::Confinement)?,
            machine,
            main: MainProcess::default(),
        })
    }

    /// Whether the programs have a pid namespace of their own.
    pub fn has_own_pids(&self) -> bool {
        self.tracer.has_own_pids()
    }

    /// `/proc`, as the programs see it.
    pub fn proc_fs(&self) -> &ProcFs {
        &self.tracer.proc_fs
    }

    /// The virtual time since the start, or else the real one.
    pub fn now(&self) -> Duration {
        match &self.machine {
            Machine::Parallel(machine) => machine.now(),
            Machine::Serial(machine) => machine.now(),
        }
    }

    /// The time that counts towards a timeout. On a deterministic machine, the host's load adds nothing to it.
    pub fn work(&self) -> Duration {
        match &self.machine {
            Machine::Parallel(machine) => machine.now(),
            Machine::Serial(machine) => machine.work(),
        }
    }

    /// What a deterministic machine has not had under its control in this run.
    pub fn caveats(&self) -> Vec<Caveat> {
        match &self.machine {
            Machine::Parallel(_) => Vec::new(),
            Machine::Serial(machine) => machine.caveats(),
        }
    }

    /// Sends a signal to the program that is being waited for.
    pub fn signal(&self, signal: i32) {
        if let Some(thread) = self.tracer.thread(self.main.pid) {
            thread.tracee.signal(signal);
        }
    }

    /// Whether the last event was that job control stopped the program's first process.
    pub fn has_just_stopped(&self) -> bool {
        self.main.has_just_stopped
    }

    /// For a signal that the supervisor's own process has just got.
    pub fn delivery_of(&mut self, signal: i32) -> Delivery {
        if self.tracer.has_launcher_got(signal) {
            Delivery::ToGroup
        } else {
            Delivery::Alone
        }
    }

    /// Has the following runs get other pids, another date and other random bytes than usual, or the usual ones again.
    pub fn set_varied(&mut self, is_varied: bool) {
        self.tracer.last_reserved_pid =
            LAST_RESERVED_PID + if is_varied { VARIED_PID_OFFSET } else { 0 };
        if let Machine::Serial(machine) = &mut self.machine {
            machine.is_varied = is_varied;
        }
    }

    /// Runs a program until its first process ends. What it leaves behind goes on during the next one.
    ///
    /// `limit` is asked after every event, and at least a hundred times a second. A task that computes for longer than
    /// `patience` without waiting is taken to go on for ever.
    pub fn run<S: Service, T>(
        &mut self,
        program: u8,
        service: &mut S,
        patience: Duration,
        limit: impl FnMut(&mut Self, &mut S) -> Option<T>,
    ) -> io::Result<Ending<T>> {
        let pid = self.tracer.launch(program)?;
        self.main = MainProcess {
            pid,
            ..MainProcess::default()
        };
        service.started(pid, &self.tracer.proc_fs)?;
        match &mut self.machine {
            Machine::Parallel(machine) => machine.admit(&self.tracer, pid),
            Machine::Serial(machine) => machine.admit_program(pid, program, patience),
        }
        self.go_on(service, limit)
    }

    /// As [`Self::run`], for the program of a snapshot that has been restored.
    pub fn go_on<S: Service, T>(
        &mut self,
        service: &mut S,
        mut limit: impl FnMut(&mut Self, &mut S) -> Option<T>,
    ) -> io::Result<Ending<T>> {
        loop {
            self.main.has_just_stopped = false;
            match &mut self.machine {
                Machine::Parallel(machine) => {
                    machine.step(&mut self.tracer, service, &mut self.main)?;
                    self.ticker.set_interval(parallel::tick_for(service))?;
                }
                Machine::Serial(machine) => {
                    if let Some(waits) = machine.step(&mut self.tracer, service, &mut self.main)? {
                        return Ok(Ending::Deadlock(waits));
                    }
                }
            }
            self.tracer.proc_fs.check()?;
            if let Some(ending) = self.main.ending() {
                return Ok(ending);
            }
            if self.tracer.thread_count() >= TASKS_MAX {
                return Ok(Ending::TooManyTasks);
            }
            if let Some(reason) = limit(self, service) {
                return Ok(Ending::Stopped(reason));
            }
        }
    }

    fn serial(&mut self) -> &mut serial::Machine {
        match &mut self.machine {
            Machine::Serial(machine) => machine,
            Machine::Parallel(_) => {
                panic!("only a deterministic machine can be stopped and examined")
            }
        }
    }

    /// Has a deterministic machine ask its `limit` once more before each turn, or no longer.
    pub fn pause_at_turns(&mut self, pauses: bool) {
        self.serial().pauses_at_turns = pauses;
    }

    /// The turn that a deterministic machine has paused before.
    pub fn pending_turn(&mut self) -> Option<Turn> {
        self.serial().pending_turn
    }

    /// How many calls have been trapped in a deterministic machine's run.
    pub fn system_calls(&mut self) -> u64 {
        self.serial().system_calls
    }

    /// How many times a deterministic machine's run has changed one of the host's files.
    pub fn file_changes(&mut self) -> u64 {
        self.serial().file_changes()
    }

    /// As [`StateId::clock_uses`].
    pub fn clock_uses(&mut self) -> u64 {
        self.serial().clock_uses
    }

    /// For a deterministic machine that has paused. `None` if its state cannot be compared with others.
    pub fn state(&self, service: &impl Service) -> Option<StateId> {
        match &self.machine {
            Machine::Serial(machine) => machine.state(&self.tracer, service, self.main.pid),
            Machine::Parallel(_) => None,
        }
    }

    /// For a deterministic machine that has paused.
    pub fn snapshot(&mut self) -> Result<Snapshot, Obstacle> {
        let Machine::Serial(machine) = &self.machine else {
            return Err(Obstacle::NoPidNamespace);
        };
        let taken = machine
            .snapshot(&mut self.tracer)
            .unwrap_or(Err(Obstacle::Program("cannot be forked")));
        Ok(Snapshot {
            machine: taken?,
            main: self.main.clone(),
        })
    }

    /// Ends the last run, and brings back an earlier one.
    pub fn restore(&mut self, snapshot: &Snapshot) -> io::Result<()> {
        self.tracer.clear();
        self.main = snapshot.main.clone();
        match &mut self.machine {
            Machine::Serial(machine) => machine.restore(&mut self.tracer, &snapshot.machine),
            Machine::Parallel(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// Whether this run may have left a lock on a file that a snapshot has open too.
    pub fn has_locked_files(&mut self) -> bool {
        self.serial().has_locked_files()
    }

    /// Has the rest of this run keep the stacks at which something of note happens.
    pub fn copy_stacks(&mut self) {
        self.serial().witness = Witness::Copying {
            copies: Vec::new(),
            failed_calls: 0,
        };
    }

    /// Those that [`Self::copy_stacks`] has kept.
    pub fn take_stacks(&mut self) -> Vec<StackCopy> {
        match std::mem::take(&mut self.serial().witness) {
            Witness::Copying { copies, .. } => copies,
            _ => Vec::new(),
        }
    }

    /// Has this run put a question to an interpreter, and end with its answer.
    pub fn ask(&mut self, question: Question) {
        self.serial().witness = Witness::Asking {
            question,
            asked: None,
            answer: Vec::new(),
        };
    }

    /// What the interpreter has written to its standard error since [`Self::ask`] was carried out.
    pub fn take_answer(&mut self) -> Vec<u8> {
        match std::mem::take(&mut self.serial().witness) {
            Witness::Asking { answer, .. } => answer,
            _ => Vec::new(),
        }
    }

    /// Whether a run has changed the mounts or the private folder that the next would start with.
    pub fn has_leftovers(&mut self) -> bool {
        self.leftovers.as_mut().is_some_and(Leftovers::are_any)
    }

    /// Kills every process, and sets the clock back.
    pub fn clear(&mut self) {
        self.tracer.clear();
        match &mut self.machine {
            Machine::Parallel(machine) => **machine = parallel::Machine::new(),
            Machine::Serial(machine) => machine.reset(),
        }
    }
}
