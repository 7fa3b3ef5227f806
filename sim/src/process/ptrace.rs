//! One traced thread, by its id on the host.
//!
//! nix has no real-time signals, so whatever carries a signal is a system call of our own.
#![allow(unsafe_code)]

use std::io::{self, IoSlice, IoSliceMut};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::ptrace::{self, Options};
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid as HostId;
use rustix::process::WaitOptions;

use super::Memory;

/// Why a thread has stopped, or that it has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// Before a system call that the filter traps.
    Call,
    /// After a system call, on request. A call that begins after the request stops like this before it, too.
    Return,
    Birth,
    Exec,
    /// By an interrupt, or at the start of its life.
    Pause,
    /// By job control.
    GroupStop,
    Signal(i32),
    End(ExitStatus),
}

impl Event {
    fn of(status: i32) -> Self {
        if !libc::WIFSTOPPED(status) {
            return Self::End(ExitStatus::from_raw(status));
        }
        match (status >> 16, libc::WSTOPSIG(status)) {
            (libc::PTRACE_EVENT_SECCOMP, _) => Self::Call,
            (libc::PTRACE_EVENT_EXEC, _) => Self::Exec,
            (libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE, _) => {
                Self::Birth
            }
            (0, signal) if signal == libc::SIGTRAP | 0x80 => Self::Return,
            (0, signal) => Self::Signal(signal),
            (_, libc::SIGTRAP) => Self::Pause,
            _ => Self::GroupStop,
        }
    }
}

/// The next event of one thread, or of any that the calling thread traces. There is none if a signal ends the wait.
pub fn wait(only: Option<Tracee>, blocks: bool) -> io::Result<Option<(Tracee, Event)>> {
    let mut options = WaitOptions::from_bits_retain((libc::__WALL | libc::__WNOTHREAD) as u32);
    options.set(WaitOptions::NOHANG, !blocks);
    let found = match only {
        Some(tracee) => rustix::process::waitpid(rustix::process::Pid::from_raw(tracee.0), options),
        None => rustix::process::wait(options),
    };
    match found {
        Ok(found) => {
            Ok(found.map(|(id, status)| (Tracee(id.as_raw_pid()), Event::of(status.as_raw()))))
        }
        Err(rustix::io::Errno::INTR) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// What the kernel says about a signal that is about to be delivered.
pub struct SignalOrigin {
    /// `si_code`: above zero if the kernel has sent it.
    pub code: i32,
    /// `si_addr`, which means something only after a fault.
    pub address: u64,
}

/// A request to a thread that has been killed fails. Most ignore that, since its end is reported all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tracee(i32);

impl Tracee {
    pub fn new(id: i32) -> Self {
        // Any other would make a signal reach many processes.
        assert!(id > 1, "{id} is not one thread");
        Self(id)
    }

    pub fn id(self) -> HostId {
        HostId::from_raw(self.0)
    }

    /// Traces it and all that it makes. They are killed if the calling thread ends.
    pub fn seize(self) -> io::Result<()> {
        let births = Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK
            | Options::PTRACE_O_TRACECLONE;
        let calls = Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACESECCOMP
            | Options::PTRACE_O_TRACESYSGOOD;
        Ok(ptrace::seize(
            self.id(),
            births | calls | Options::PTRACE_O_EXITKILL,
        )?)
    }

    pub fn resume(self) {
        self.deliver(0);
    }

    /// Resumes it with the signal at which it has stopped.
    pub fn deliver(self, signal: i32) {
        // SAFETY: the request takes no pointer.
        unsafe { libc::ptrace(libc::PTRACE_CONT, self.0, 0usize, signal as usize) };
    }

    pub fn resume_until_return(self) {
        let _ = ptrace::syscall(self.id(), None);
    }

    /// As [`Self::deliver`], and it stops before its next call, whether or not the filter traps that.
    pub fn deliver_until_call(self, signal: i32) {
        // SAFETY: the request takes no pointer.
        unsafe { libc::ptrace(libc::PTRACE_SYSCALL, self.0, 0usize, signal as usize) };
    }

    pub fn step(self) {
        let _ = ptrace::step(self.id(), None);
    }

    /// As [`Self::deliver`], and it stops before the first instruction of the signal's handler.
    #[cfg(all(feature = "frames", target_arch = "x86_64"))]
    pub fn deliver_until_handler(self, signal: i32) {
        // SAFETY: the request takes no pointer.
        unsafe { libc::ptrace(libc::PTRACE_SINGLESTEP, self.0, 0usize, signal as usize) };
    }

    /// Stops it. If it is stopped already, its next call behaves as if a signal were pending.
    pub fn interrupt(self) {
        let _ = ptrace::interrupt(self.id());
    }

    /// Leaves it stopped by job control, and has it report `SIGCONT`.
    pub fn listen(self) {
        // SAFETY: the request takes no pointer.
        unsafe { libc::ptrace(libc::PTRACE_LISTEN, self.0, 0usize, 0usize) };
    }

    /// The new thread after a birth, and the thread's former self after an exec.
    pub fn related(self) -> io::Result<Self> {
        Ok(Self::new(ptrace::getevent(self.id())? as i32))
    }

    /// For a thread that was stopped: whether `SIGKILL` has reached it since.
    pub fn has_been_killed(self) -> bool {
        ptrace::getevent(self.id()).is_err()
    }

    pub fn signal_origin(self) -> io::Result<SignalOrigin> {
        let record = ptrace::getsiginfo(self.id())?;
        Ok(SignalOrigin {
            code: record.si_code,
            // SAFETY: the kernel has filled in the whole record, and the pointer is not followed.
            address: unsafe { record.si_addr() } as u64,
        })
    }

    /// Replaces its set of blocked signals, and returns the old one.
    pub fn swap_signal_mask(self, mask: u64) -> u64 {
        let mut old = 0u64;
        // SAFETY: each pointer is to a live set of the size that is given.
        unsafe {
            libc::ptrace(
                libc::PTRACE_GETSIGMASK,
                self.0,
                size_of::<u64>(),
                &raw mut old,
            );
            libc::ptrace(
                libc::PTRACE_SETSIGMASK,
                self.0,
                size_of::<u64>(),
                &raw const mask,
            );
        }
        old
    }

    /// Sends its process a signal. Returns whether that exists, if only as a zombie. Signal 0 only asks.
    pub fn signal(self, signal: i32) -> bool {
        // SAFETY: it takes no pointer.
        unsafe { libc::kill(self.0, signal) == 0 }
    }

    /// Sends this process, or one of its threads, the signal of a POSIX timer.
    pub fn signal_as_timer(
        self,
        thread: Option<Self>,
        signal: i32,
        timer: i32,
        overruns: i32,
        value: u64,
    ) {
        #[repr(C)]
        struct TimerRecord {
            head: [i32; 4],
            timer: i32,
            overruns: i32,
            value: u64,
            rest: [u64; 12],
        }
        const _: () = assert!(size_of::<TimerRecord>() == size_of::<libc::siginfo_t>());
        let record = TimerRecord {
            head: [signal, 0, libc::SI_TIMER, 0],
            timer,
            overruns,
            value,
            rest: [0; 12],
        };
        // SAFETY: the record has the size of a `siginfo_t`, and the kernel only reads it.
        unsafe {
            match thread {
                Some(thread) => libc::syscall(
                    libc::SYS_rt_tgsigqueueinfo,
                    self.0,
                    thread.0,
                    signal,
                    &raw const record,
                ),
                None => libc::syscall(libc::SYS_rt_sigqueueinfo, self.0, signal, &raw const record),
            }
        };
    }

    /// The CPU time of all threads of this process.
    pub fn cpu_time(self) -> Duration {
        cpu_time_of(self.0 as u32).unwrap_or_default()
    }
}

/// The CPU time of all threads of the process that has this id on the host.
pub fn cpu_time_of(process: u32) -> Option<Duration> {
    let clock = nix::time::clock_getcpuclockid(HostId::from_raw(process as i32)).ok()?;
    clock.now().ok().map(Duration::from)
}

impl Memory for Tracee {
    fn read_some(&self, address: u64, bytes: &mut [u8]) -> usize {
        let remote = RemoteIoVec {
            base: address as usize,
            len: bytes.len(),
        };
        process_vm_readv(self.id(), &mut [IoSliceMut::new(bytes)], &[remote]).unwrap_or(0)
    }

    fn write_some(&self, address: u64, bytes: &[u8]) -> usize {
        let remote = RemoteIoVec {
            base: address as usize,
            len: bytes.len(),
        };
        process_vm_writev(self.id(), &[IoSlice::new(bytes)], &[remote]).unwrap_or(0)
    }
}
