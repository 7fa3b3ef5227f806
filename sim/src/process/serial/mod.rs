//! The deterministic machine. One task runs at a time, and every other is stopped.
//!
//! No task ever sleeps in the host's kernel. Sleeps, timers and futexes are kept here. Any other call that could wait is
//! made as if a signal were pending, so that it either finishes or comes back at once, and is tried again later. The
//! machine therefore knows who can run without looking at a clock.

mod calls;
mod caveat;
mod clock;
mod computing;
mod cpu_time;
mod descriptors;
mod dispatch;
mod dying_namespaces;
mod effort;
mod file_times;
mod futex;
mod lifecycle;
mod new_program;
mod outside;
mod paths;
mod signalling;
mod snapshot;
mod spin;
mod state;
mod tasks;
mod timers;
mod waits;
mod witness;
mod work;

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

pub use caveat::Caveat;
use clock::VirtualClock;
pub use clock::{UPTIME_AT_START, VIRTUAL_EPOCH};
use computing::Computations;
use dying_namespaces::DyingInits;
use file_times::FileTimes;
use futex::FutexTable;
use outside::Outside;
pub use snapshot::{Obstacle, Snapshot};
use tasks::Tasks;
use timers::Timers;
use understudy_model::machine::Lineage;
use understudy_model::machine::races::{Dependence, Mode, Object};
use waits::Waits;
pub use witness::{Occasion, Question, StackCopy, Witness};
use work::Work;

use super::call::intercept;
use super::ptrace::Event;
use super::supervisor::MainProcess;
use super::tracer::Tracer;
use super::{Pid, Service};

/// How often a task that makes no call is looked at.
pub const TICK: Duration = Duration::from_millis(2);

/// Changes the year, the month, the day and every part of the time.
const VARIED_DELAY: Duration = Duration::new(400 * 24 * 3600 + 3723, 123_456_789);

/// What a task is about to do when its turn has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// Make a process or a thread.
    Birth,
    /// Make a call on what is simulated.
    Call,
}

#[derive(Clone, Default)]
pub struct Machine {
    tasks: Tasks,
    /// The task that has been resumed, if its next event has yet to come.
    running: Option<Pid>,
    clock: VirtualClock,
    waits: Waits,
    timers: Timers,
    futexes: FutexTable,
    file_times: FileTimes,
    outside: Outside,
    computations: Computations,
    dying_inits: DyingInits,
    unreported_cpu_time: Vec<(Pid, Duration)>,
    caveats: BTreeSet<Caveat>,
    work: Work,
    /// Whether the latest program has.
    has_made_simulated_call: bool,
    has_preempted: bool,
    file_changes_before_program: u64,
    /// How many calls have depended on the time.
    pub clock_uses: u64,
    /// Whether a run gets another date and other random bytes than usual.
    pub is_varied: bool,
    pub witness: Witness,
    pub system_calls: u64,
    /// Whether a step is spent on nothing before each turn, so that a snapshot can be taken.
    pub pauses_at_turns: bool,
    /// The turn that it has paused before.
    pub pending_turn: Option<Turn>,
}

impl Machine {
    pub fn now(&self) -> Duration {
        self.clock.now()
    }

    pub fn work(&self) -> Duration {
        self.work.total()
    }

    pub fn caveats(&self) -> Vec<Caveat> {
        let mut caveats = Vec::from_iter(self.caveats.iter().cloned());
        caveats.extend(self.work.host_call_waited_in().map(Caveat::WaitsInHost));
        caveats.extend(self.outside.pending.clone().map(Caveat::OutsideTimeout));
        caveats
    }

    /// Forgets a run, except for which of its tasks computed for long.
    pub fn reset(&mut self) {
        let earlier = std::mem::take(self);
        self.computations.learn_from(&earlier.computations);
        self.is_varied = earlier.is_varied;
        if self.is_varied {
            self.clock.advance(VARIED_DELAY);
            self.tasks.salt = 1;
        }
    }

    /// A task that is alone has every turn, unless somebody wants to know of each.
    fn needs_no_turns(&self) -> bool {
        self.tasks.len() == 1
            && !self.has_preempted
            && !self.pauses_at_turns
            && matches!(self.witness, Witness::Absent)
    }

    fn pauses_before_turn_of(&mut self, pid: Pid) -> bool {
        if self.pending_turn.take().is_some() || !self.pauses_at_turns {
            return false;
        }
        self.pending_turn = Some(if self.tasks[pid].is_giving_birth {
            Turn::Birth
        } else {
            Turn::Call
        });
        self.tasks.put_first(pid);
        true
    }

    /// Takes in the first process of a program.
    pub fn admit_program(&mut self, pid: Pid, program: u8, patience: Duration) {
        self.computations.patience = patience;
        self.has_made_simulated_call = false;
        self.file_changes_before_program = self.file_times.changes();
        self.tasks
            .admit_process(pid, None, Lineage::of_program(program.into()));
        self.tasks.enqueue(pid);
    }

    /// Deals with one event, or makes one decision. After a deadlock, says what each task waits for.
    pub fn step(
        &mut self,
        tracer: &mut Tracer,
        service: &mut impl Service,
        main: &mut MainProcess,
    ) -> io::Result<Option<Vec<String>>> {
        self.work.sample(tracer, self.running)?;
        let running = self.running;
        let mut executor = Executor {
            machine: self,
            service,
            main,
        };
        match running {
            Some(pid) => executor.await_event(tracer, pid).map(|()| None),
            None => executor.dispatch(tracer),
        }
    }
}

/// A machine with its service, for the length of a step.
struct Executor<'a, S> {
    machine: &'a mut Machine,
    service: &'a mut S,
    main: &'a mut MainProcess,
}

impl<S: Service> Executor<'_, S> {
    fn await_event(&mut self, tracer: &mut Tracer, pid: Pid) -> io::Result<()> {
        match tracer.wait_for(tracer.tracee(pid))? {
            Some(event) => self.on_event(tracer, pid, event),
            None => self.on_silence(tracer, pid),
        }
    }

    fn on_event(&mut self, tracer: &mut Tracer, pid: Pid, event: Event) -> io::Result<()> {
        self.machine.running = None;
        self.machine.computations.end_silence();
        let task = &mut self.machine.tasks[pid];
        if task.is_intercepted && matches!(event, Event::Call | Event::Return) {
            task.is_intercepted = !intercept(tracer, self.service, pid, event);
            self.machine.tasks.go_on(pid);
            return Ok(());
        }
        match event {
            Event::Call => self.on_call_entry(pid),
            Event::Signal(signal) => self.on_signal(tracer, pid, signal)?,
            Event::GroupStop => self.on_group_stop(pid),
            Event::End(_) if self.defer_end(pid, event) => {}
            Event::End(_) => {
                tracer.put_back(tracer.tracee(pid), event);
                self.kill_process_of(tracer, pid)?;
            }
            Event::Pause | Event::Return | Event::Birth | Event::Exec => {
                self.machine.tasks.go_on(pid)
            }
        }
        Ok(())
    }

    fn copy_stack(&mut self, tracer: &Tracer, task: Pid, occasion: Occasion) {
        let machine = &mut *self.machine;
        machine
            .witness
            .copy(tracer, &machine.tasks, task, occasion, || {
                self.service.name(task)
            });
    }

    fn access(&mut self, task: Pid, object: Object, mode: Mode) {
        if let Some(races) = self.service.chooser().races() {
            races.access(task, object, mode);
        }
        self.depend_on_life(task);
    }

    /// A task's step happens only if it has not been killed, and its process has not exited. A run is over when its main
    /// process is.
    fn depend_on_life(&mut self, task: Pid) {
        let Some(races) = self.service.chooser().races() else {
            return;
        };
        races.access(task, Object::task(task), Mode::Read);
        races.access(task, Object::life(self.main.pid), Mode::Read);
        if let Some(task_state) = self.machine.tasks.get(task) {
            races.access(task, Object::life(task_state.process), Mode::Read);
        }
    }

    fn release(&mut self, task: Pid, object: Object) {
        if let Some(races) = self.service.chooser().races() {
            races.release(task, object);
        }
    }

    fn acquire(&mut self, task: Pid, object: Object, dependence: Dependence) {
        if let Some(races) = self.service.chooser().races() {
            races.acquire(task, object, dependence);
        }
    }

    /// Records that one task goes on because of another.
    fn link(&mut self, waker: Pid, woken: Pid, dependence: Dependence) {
        let object = Object::new("wake-up", woken);
        self.release(waker, object);
        self.acquire(woken, object, dependence);
    }
}
