//! System calls as types. A `u64` is an address in the caller's memory, unless its name says otherwise.
#![allow(missing_docs)]

mod arguments;
mod decode;
mod files;
mod mounts;
mod tasks;
mod time;

pub(super) use arguments::Arguments;
pub(super) use decode::{decode, sample};
pub use files::*;
pub use mounts::*;
pub use tasks::*;
pub use time::*;

use super::Pid;

/// Its variant depends only on the call's number, so that a filter can be made from a test of that.
#[derive(Clone, Copy, Debug)]
pub enum Syscall {
    File(FileName, FileAction),
    /// The old name, and the new one.
    TwoFiles(FileName, FileName, TwoFileAction),
    WorkingDirectory(Buffer),
    Transfer(Transfer),
    Splice(Splice),
    Descriptor(i32, DescriptorAction),
    Socket(i32, SocketAction),
    EpollControl(EpollControl),
    /// With no timeout, it waits for ever.
    Wait(Awaited, Option<Timeout>),
    Futex(FutexCall),
    Clock(ClockCall),
    Timer(TimerCall),
    Birth(Birth),
    ExitThread,
    ExitProcess,
    /// Sets the word that the kernel clears when the thread ends.
    SetTidAddress(u64),
    SetRobustList(Buffer),
    Signal(SignalTarget, i32),
    /// `rt_sigaction`, with the signal and the address of its new action. It is local, and is told from the others only on
    /// hosts where the supervisor decides itself whether a handler restarts a call.
    SetSignalAction(i32, u64),
    /// `pidfd_open`.
    OpenProcess(Pid),
    /// With its `CLONE_` flags.
    Unshare(u64),
    /// `setns`, with its descriptor and its `CLONE_` flags.
    JoinNamespace(i32, i32),
    Mount(MountCall),
    /// `pidfd_getfd`, with its pidfd.
    TakeDescriptor(i32),
    /// `prctl`, with its option and two of its arguments.
    ControlProcess(i32, [u64; 2]),
    Identity(IdentityCall),
    /// Thread 0 is the caller.
    GetAffinity(Pid, Buffer),
    SetAffinity(Pid, Buffer),
    SystemInformation(u64),
    Yield,
    Random(Buffer),
    /// `shmat`.
    AttachSharedMemory,
    /// With its command and its attributes.
    Bpf(i32, Buffer),
    /// `readahead`, with its descriptor and its offset.
    ReadAhead(i32, u64),
    /// `io_submit`.
    SubmitIo,
    /// `io_uring_setup`.
    SetUpRing,
    /// `statmount` or `listmount`.
    QueryMounts,
    /// It reaches a file by another way than a path.
    Privileged,
    /// `munmap`, `mremap` or `madvise`. To other tasks it is [`Self::Local`].
    FreeMemory,
    /// `brk`, with the heap's new end. It is local too.
    ResizeHeap(u64),
    /// It never waits, and does nothing that another task could notice.
    Local,
    /// Any other. It may wake a task, and does not wait for one.
    Other,
}

impl Syscall {
    /// Whether it never waits, and does nothing that another task could notice.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local | Self::FreeMemory | Self::ResizeHeap(_))
    }

    /// The same call with other pids, for a caller in a nested pid namespace.
    pub(super) fn with_pids(mut self, translate: impl Fn(Pid) -> Pid) -> Self {
        match &mut self {
            Self::Signal(
                SignalTarget::Process(pid) | SignalTarget::Thread(pid) | SignalTarget::Group(pid),
                _,
            )
            | Self::Wait(
                Awaited::Child(ChildWait {
                    child: Some(pid), ..
                }),
                _,
            )
            | Self::OpenProcess(pid)
            | Self::GetAffinity(pid, _)
            | Self::SetAffinity(pid, _) => *pid = translate(*pid),
            _ => {}
        }
        self
    }
}

/// Some bytes of the caller's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub address: u64,
    pub len: usize,
}

/// What becomes of a call that a signal has interrupted. These are the kernel's `ERESTART` codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    /// It is made again, unless a handler without `SA_RESTART` has run.
    IfHandlerAllows,
    Always,
    /// It is made again, unless a handler has run.
    IfUnhandled,
}

impl Restart {
    const ERESTARTSYS: i64 = -512;
    const ERESTARTNOINTR: i64 = -513;
    const ERESTARTNOHAND: i64 = -514;
    const ERESTART_RESTARTBLOCK: i64 = -516;

    /// `None` if a call with this result was not interrupted.
    ///
    /// A call that gives `EINTR` outright, such as `epoll_wait`, is restarted too if no handler runs. Only a traced
    /// thread is woken by a signal that it ignores.
    pub(super) fn of(result: i64) -> Option<Self> {
        match result {
            Self::ERESTARTSYS => Some(Self::IfHandlerAllows),
            Self::ERESTARTNOINTR => Some(Self::Always),
            Self::ERESTARTNOHAND | Self::ERESTART_RESTARTBLOCK => Some(Self::IfUnhandled),
            _ if result == -i64::from(libc::EINTR) => Some(Self::IfUnhandled),
            _ => None,
        }
    }

    pub(super) fn code(self) -> i64 {
        match self {
            Self::IfHandlerAllows => Self::ERESTARTSYS,
            Self::Always => Self::ERESTARTNOINTR,
            Self::IfUnhandled => Self::ERESTARTNOHAND,
        }
    }
}
