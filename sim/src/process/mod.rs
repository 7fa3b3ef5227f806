//! Real x86-64 programs under supervision: a seccomp filter stops them at the calls that a
//! [`Service`] wants to answer, and ptrace carries the answers. Nothing here knows a suite.

mod call;
mod clock;
mod events;
mod filter;
mod launcher;
mod schedule;
mod tracee;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

pub use call::{Call, Halt, Handled, SCRATCH_LEN, Verdict};
use clock::{Alarm, Clock, Wait};
pub use events::birth_flags;
pub use filter::compile as compile_filter;
use launcher::Launcher;
pub use launcher::{Confinement, Program};
pub use syscalls::x86_64::Sysno;
pub use tracee::Tid;
use tracee::{Event, Registers};

/// The most threads at a time.
pub const TASKS_MAX: usize = 2048;

/// What a service wants done to a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Sends its process `SIGKILL`.
    Kill(Tid),
    /// Keeps it from running.
    Hold(Tid),
    /// Lets it run again.
    Release(Tid),
    /// Has it make the call in which it waits anew.
    Wake(Tid),
}

/// What programs see in place of some of the kernel.
pub trait Service {
    /// Decides about a trapped call. One that makes a task must go through [`Call::give_birth`] or fail.
    fn call(&mut self, call: &mut Call) -> Handled;
    /// A process is about to become a program.
    fn started(&mut self, pid: Tid) -> io::Result<()>;
    /// A thread has replaced its program, and is now its process's only one.
    fn executed(&mut self, process: Tid, former: Tid);
    /// A thread has ended. A process's first thread ends last.
    fn ended(&mut self, tid: Tid, status: ExitStatus);
    /// A process is about to get `SIGSEGV` for this address.
    fn faulted(&mut self, _process: Tid, _address: u64) {}
    /// Does what is due by now. The clock may be moved on by the time that is returned.
    fn catch_up(&mut self, now: Duration, orders: &mut Vec<Order>) -> Duration;
    /// When it next has something to do.
    fn deadline(&self) -> Option<Duration>;
    /// Tells the user of something that does not work.
    fn complain(&mut self, what: String);
}

/// Why a program is no longer waited for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending<T> {
    /// Its first process has ended.
    Exited(ExitStatus),
    /// It could not be executed, with this errno.
    NotStarted(i32),
    /// It has [`TASKS_MAX`] threads.
    TooManyTasks,
    /// The caller's limit says so.
    Stopped(T),
}

/// Why there is no supervisor.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Another confinement may work.
    #[error("{0}")]
    Confinement(io::Error),
    /// None will.
    #[error(
        "this host forbids ptrace ({0}); allow it in the container's seccomp profile, set kernel.yama.ptrace_scope to 0 or 1, and do not run under a debugger or strace -f"
    )]
    Ptrace(io::Error),
}

#[derive(Default)]
struct Task {
    process: Tid,
    /// Its place in the order of births, which is the same in every run.
    rank: u64,
    scratch: Option<u64>,
    /// The call that it is making with other arguments, and why.
    replaced: Option<(Registers, Option<Wait>)>,
    /// A restarted call no longer says which it is.
    last_call: u64,
    is_held: bool,
    /// The stop at which it is being held.
    held_at: Option<Event>,
    is_woken: bool,
    has_expired: bool,
    /// It can do nothing until something else happens: it is stopped, or has left its process.
    is_inert: bool,
    /// The child that has borrowed its memory.
    lent_to: Option<Tid>,
    /// It was seen in a sleep, and no signal has been sent since.
    asleep_at: Option<u64>,
    /// The others have stopped waiting for it, and this is when it was last heard of.
    busy_since: Option<Instant>,
    alarm: Option<Alarm>,
}

/// Runs programs. It must stay on the thread that made it, and that thread must have no other children.
pub struct Supervisor {
    launcher: Launcher,
    tasks: BTreeMap<Tid, Task>,
    backlog: VecDeque<(Tid, Event)>,
    /// Threads that wait for their turn, by rank.
    deferred: BTreeSet<(u64, Tid)>,
    /// The virtual deadlines of waiting threads.
    deadlines: BTreeSet<(Duration, u64, Tid)>,
    alarms: BTreeSet<Tid>,
    clock: Option<Clock>,
    started: Instant,
    /// The supervisor's CPU time when some thread or deadline began to wait for the rest to block.
    stalled_since: Option<Duration>,
    births: u64,
    /// Counts whatever may have sent a signal.
    epoch: u64,
    awaited: Awaited,
}

#[derive(Default)]
struct Awaited {
    pid: Option<Tid>,
    has_executed: bool,
    status: Option<i32>,
    failure: Option<io::Error>,
}

impl Supervisor {
    /// Prepares to run these programs, with these calls trapped from their start.
    pub fn start(
        programs: &[Program],
        confinement: &Confinement,
        trapped: &[Sysno],
        virtual_time: bool,
    ) -> Result<Self, StartError> {
        const OWN: &[Sysno] = &[
            Sysno::fork,
            Sysno::vfork,
            Sysno::clone,
            Sysno::clone3,
            Sysno::exit,
        ];
        if !cfg!(target_arch = "x86_64") {
            return Err(StartError::Ptrace(io::Error::other(
                "programs can be supervised only on x86-64",
            )));
        }
        let filter = filter::compile(
            &[
                trapped,
                OWN,
                if virtual_time { clock::TRAPPED } else { &[] },
            ]
            .concat(),
        );
        let launcher =
            Launcher::start(programs, confinement, &filter).map_err(StartError::Confinement)?;
        tracee::seize(launcher.pid).map_err(StartError::Ptrace)?;
        Ok(Self {
            launcher,
            tasks: BTreeMap::new(),
            backlog: VecDeque::new(),
            deferred: BTreeSet::new(),
            deadlines: BTreeSet::new(),
            alarms: BTreeSet::new(),
            clock: virtual_time.then(Clock::new),
            started: Instant::now(),
            stalled_since: None,
            births: 0,
            epoch: 0,
            awaited: Awaited::default(),
        })
    }

    /// The virtual time since the start, or else the real one.
    pub fn now(&self) -> Duration {
        self.clock
            .as_ref()
            .map_or_else(|| self.started.elapsed(), |clock| clock.now)
    }

    /// Each live thread, after its process.
    pub fn threads(&self) -> impl Iterator<Item = (Tid, Tid)> {
        self.tasks
            .iter()
            .map(|(thread, task)| (task.process, *thread))
    }

    /// Sends a signal to the program that is being waited for.
    pub fn signal(&self, signal: i32) {
        self.awaited
            .pid
            .filter(|pid| self.tasks.contains_key(pid))
            .inspect(|pid| _ = tracee::signal(*pid, signal));
    }

    /// Runs a program until its first process ends. What it leaves behind goes on during the next one.
    /// `limit` is asked after every event, and at least a hundred times a second.
    pub fn run<S: Service, T>(
        &mut self,
        program: usize,
        service: &mut S,
        mut limit: impl FnMut(&Self, &S) -> Option<T>,
    ) -> io::Result<Ending<T>> {
        self.awaited = Awaited::default();
        self.launcher.request(program)?;
        loop {
            self.step(service)?;
            self.awaited.failure.take().map_or(Ok(()), Err)?;
            match self.awaited.status {
                Some(status) if !self.awaited.has_executed && libc::WIFEXITED(status) => {
                    return Ok(Ending::NotStarted(libc::WEXITSTATUS(status)));
                }
                Some(status) => {
                    return Ok(Ending::Exited(
                        std::os::unix::process::ExitStatusExt::from_raw(status),
                    ));
                }
                None if self.tasks.len() >= TASKS_MAX => return Ok(Ending::TooManyTasks),
                None if self.awaited.pid.is_none() => {}
                None => {
                    if let Some(reason) = limit(self, service) {
                        return Ok(Ending::Stopped(reason));
                    }
                }
            }
        }
    }

    /// Kills every process, and sets the clock back.
    pub fn clear(&mut self) {
        self.tasks
            .values()
            .for_each(|task| _ = tracee::signal(task.process, libc::SIGKILL));
        while !self.tasks.is_empty() || !self.backlog.is_empty() {
            match self
                .backlog
                .pop_front()
                .map_or_else(|| tracee::wait(true), |event| Ok(Some(event)))
            {
                Ok(Some((tid, Event::End(_)))) => _ = self.tasks.remove(&tid),
                Ok(Some((tid, _))) if tid == self.launcher.pid => tracee::resume(tid, 0),
                Ok(Some((tid, event))) => {
                    // The thread that has executed a program is not heard of again.
                    self.tasks.retain(|other, task| {
                        event != Event::Exec || task.process != tid || *other == tid
                    });
                    tracee::signal(tid, libc::SIGKILL);
                }
                Ok(None) => {}
                Err(_) => self.tasks.clear(),
            }
        }
        (
            self.deferred,
            self.deadlines,
            self.alarms,
            self.births,
            self.stalled_since,
        ) = Default::default();
        self.clock = self.clock.take().map(|_| Clock::new());
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Whether a process that has ended is still waiting for its parent.
pub fn is_unreaped(pid: Tid) -> bool {
    tracee::signal(pid, 0)
}
