//! What a suite implements to stand in for some of the kernel.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use understudy_model::machine::journal::Hold;
use understudy_model::machine::{Chooser, FaultSite};

use super::syscall::{Awaited, Syscall};
use super::{Call, Handled, HostFile, Memory, Pid, ProcFs};

/// What a service wants done to a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Sends its process `SIGKILL`.
    Kill(Pid),
    /// Keeps it from running.
    Freeze(Pid),
    /// Lets it run again.
    Thaw(Pid),
    /// Has it make the call in which it waits anew.
    Wake(Pid),
    /// Has [`Service::intercepted`] called before its next call, whether or not that is trapped.
    Intercept(Pid),
    /// The service has changed something of the host's that any thread may be waiting for.
    Recheck,
}

impl Order {
    pub(super) fn thread(self) -> Option<Pid> {
        match self {
            Self::Kill(pid)
            | Self::Freeze(pid)
            | Self::Thaw(pid)
            | Self::Wake(pid)
            | Self::Intercept(pid) => Some(pid),
            Self::Recheck => None,
        }
    }
}

/// What programs see in place of some of the kernel.
pub trait Service {
    /// Decides about a trapped call. One that makes a task must go through [`Call::give_birth`] or fail.
    fn call(&mut self, call: &mut Call, syscall: &Syscall) -> Handled;

    /// Follows [`Order::Intercept`]. The thread makes its own call afterwards.
    fn intercepted(&mut self, _call: &mut Call) {}

    /// A `poll`, a `select` or a wait for an epoll instance has ended with so many results, or with none by its timeout or a
    /// signal. The thread has yet to see them. Returns how many there are now.
    fn polled(
        &mut self,
        _thread: Pid,
        _memory: &impl Memory,
        _awaited: Awaited,
        count: usize,
    ) -> usize {
        count
    }

    /// A thread of a deterministic machine has used so much virtual CPU time.
    fn used_cpu(&mut self, _thread: Pid, _time: Duration) {}

    /// A thread of a deterministic machine has run for a tick without a call. Says whether it must be stopped.
    fn looked_at(&mut self, _thread: Pid, _proc_fs: &ProcFs) -> bool {
        false
    }

    /// Whether it must catch up every millisecond while tasks run side by side.
    fn is_urgent(&self) -> bool {
        false
    }

    /// A process is about to become a program.
    fn started(&mut self, pid: Pid, proc_fs: &ProcFs) -> io::Result<()>;

    /// A thread has replaced its program, and is now its process's only one.
    fn executed(&mut self, process: Pid, former: Pid);

    /// A thread has ended. A process's first thread ends last.
    fn ended(&mut self, tid: Pid, status: ExitStatus);

    /// A thread is about to get `SIGSEGV` for this address. Says whether it is to try again instead.
    ///
    /// It is in no call, so it can make one only after [`Call::inject_at`], and must then try again.
    fn faulted(&mut self, _thread: &mut Call, _address: u64) -> bool {
        false
    }

    /// Does what is due by now. A virtual clock is then moved on by the time that is returned.
    fn catch_up(&mut self, now: Duration, proc_fs: &ProcFs, orders: &mut Vec<Order>) -> Duration;

    /// When it next has something to do.
    fn deadline(&self) -> Option<Duration>;

    /// Tells the user of something that does not work.
    fn complain(&mut self, what: String);

    /// Tells the user of a difference that no verdict should depend on.
    fn warn(&mut self, _what: String) {}

    /// Makes the decisions of this run.
    fn chooser(&mut self) -> &mut Chooser;

    /// A task has been held back before this call, or goes on with it.
    fn note_hold(&mut self, task: Pid, hold: Hold, site: &FaultSite);

    /// What a timeline calls a task.
    fn name(&mut self, task: Pid) -> String;

    /// A hash of its state, given every descriptor of every process. `None` if two states cannot be compared.
    fn digest(&self, _descriptors: &[(Pid, i32, HostFile)]) -> Option<u64> {
        None
    }

    /// What a task waits for, if that is one of the service's things.
    fn awaited(&self, _task: Pid) -> Option<String> {
        None
    }

    /// Whether it answers for the cores that a thread may use, so that no program sees which it really has.
    fn hides_affinity(&self) -> bool {
        false
    }
}
