//! ptrace, for x86-64.
#![allow(unsafe_code)]

use std::io;
use std::ptr::null_mut;

/// A thread's id on the host.
pub type Tid = u32;

const CONTINUE: u32 = 7;
const GET_REGISTERS: u32 = 12;
const SET_REGISTERS: u32 = 13;
const CONTINUE_TO_EXIT: u32 = 24;
const GET_EVENT_MESSAGE: u32 = 0x4201;
const GET_SIGNAL_RECORD: u32 = 0x4202;
const SEIZE: u32 = 0x4206;
const INTERRUPT: u32 = 0x4207;
const LISTEN: u32 = 0x4208;

/// Why a thread has stopped, or that it has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// Before a system call that the filter traps.
    Call,
    /// After a system call, on request.
    Return,
    Birth,
    Exec,
    /// By an interrupt, or at the start of its life.
    Pause,
    /// By job control.
    GroupStop,
    Signal(i32),
    /// With this status, as `wait` encodes it.
    End(i32),
}

/// The next event of any thread that this thread traces.
pub fn wait(blocks: bool) -> io::Result<Option<(Tid, Event)>> {
    let (mut status, flags) = (
        0,
        libc::__WALL | libc::__WNOTHREAD | if blocks { 0 } else { libc::WNOHANG },
    );
    // SAFETY: the pointer is to a live integer.
    let tid = match checked(unsafe { libc::waitpid(-1, &mut status, flags) }.into()) {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
        result => result?,
    };
    let event = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if !libc::WIFSTOPPED(status) => Event::End(status),
        (libc::PTRACE_EVENT_SECCOMP, _) => Event::Call,
        (libc::PTRACE_EVENT_EXEC, _) => Event::Exec,
        (libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE, _) => {
            Event::Birth
        }
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Event::Return,
        (0, signal) => Event::Signal(signal),
        (_, libc::SIGTRAP) => Event::Pause,
        _ => Event::GroupStop,
    };
    Ok((tid > 0).then_some((tid as Tid, event)))
}

fn checked(result: i64) -> io::Result<i64> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// For the requests that take a number, and no pointer.
fn request(kind: u32, tid: Tid, number: usize) -> io::Result<()> {
    // SAFETY: none of these requests touches this process's memory.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, kind, tid, 0usize, number) }).map(drop)
}

/// Traces a process and all that it makes. They are killed if this thread ends.
pub fn seize(tid: Tid) -> io::Result<()> {
    use libc::*;
    let births = PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
    let rest =
        PTRACE_O_TRACEEXEC | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL;
    request(SEIZE, tid, (births | rest) as usize)
}

// The next four fail only for a thread that has been killed, whose end is reported all the same.

pub fn resume(tid: Tid, signal: i32) {
    _ = request(CONTINUE, tid, signal as usize);
}

pub fn resume_until_return(tid: Tid) {
    _ = request(CONTINUE_TO_EXIT, tid, 0);
}

pub fn interrupt(tid: Tid) {
    _ = request(INTERRUPT, tid, 0);
}

pub fn leave_stopped(tid: Tid) {
    _ = request(LISTEN, tid, 0);
}

/// The new thread after a birth, and the thread's former id after an exec.
pub fn event_message(tid: Tid) -> io::Result<Tid> {
    let mut message = 0u64;
    // SAFETY: the kernel writes one word.
    checked(unsafe {
        libc::syscall(
            libc::SYS_ptrace,
            GET_EVENT_MESSAGE,
            tid,
            0usize,
            &raw mut message,
        )
    })?;
    Ok(message as Tid)
}

/// The address behind the signal at which a thread has stopped, if the kernel has sent it.
pub fn fault_address(tid: Tid) -> Option<u64> {
    let mut record = [0u64; 16];
    // SAFETY: the array has the size of the `siginfo_t` that the kernel writes.
    checked(unsafe {
        libc::syscall(
            libc::SYS_ptrace,
            GET_SIGNAL_RECORD,
            tid,
            0usize,
            record.as_mut_ptr(),
        )
    })
    .ok()?;
    (record[1] as i32 > 0).then_some(record[2])
}

/// `user_regs_struct`.
#[derive(Clone, Copy, Debug)]
pub struct Registers([u64; 27]);

impl Registers {
    const ARGUMENTS: [usize; 6] = [14, 13, 12, 7, 9, 8];
    const RESULT: usize = 10;
    const NUMBER: usize = 15;
    const INSTRUCTION: usize = 16;
    const CODE_SEGMENT: usize = 17;
    const STACK: usize = 19;

    pub fn of(tid: Tid) -> io::Result<Self> {
        let mut words = [0; 27];
        // SAFETY: the array has the size of the structure that the kernel writes.
        checked(unsafe {
            libc::syscall(
                libc::SYS_ptrace,
                GET_REGISTERS,
                tid,
                0usize,
                words.as_mut_ptr(),
            )
        })?;
        Ok(Self(words))
    }

    pub fn give_to(&self, tid: Tid) {
        // SAFETY: the kernel only reads the array.
        unsafe {
            libc::syscall(
                libc::SYS_ptrace,
                SET_REGISTERS,
                tid,
                0usize,
                self.0.as_ptr(),
            )
        };
    }

    pub fn number(&self) -> u64 {
        self.0[Self::NUMBER]
    }

    pub fn arguments(&self) -> [u64; 6] {
        Self::ARGUMENTS.map(|index| self.0[index])
    }

    pub fn result(&self) -> i64 {
        self.0[Self::RESULT] as i64
    }

    pub fn stack(&self) -> u64 {
        self.0[Self::STACK]
    }

    pub fn is_64_bit(&self) -> bool {
        self.0[Self::CODE_SEGMENT] == 0x33
    }

    /// For another call in place of this one.
    pub fn calling(mut self, number: u64, arguments: &[u64]) -> Self {
        self.0[Self::NUMBER] = number;
        Self::ARGUMENTS
            .iter()
            .zip(arguments)
            .for_each(|(index, value)| self.0[*index] = *value);
        self
    }

    /// For a call that has been made, and that the kernel may still restart.
    pub fn with_result(mut self, result: i64) -> Self {
        self.0[Self::RESULT] = result as u64;
        self
    }

    /// For a call that is over, whether or not it has been made.
    pub fn returning(self, result: i64) -> Self {
        self.calling(u64::MAX, &[]).with_result(result)
    }

    /// For a call that is to be made again from its start.
    pub fn repeating(mut self) -> Self {
        self.0[Self::INSTRUCTION] -= 2;
        self.returning(self.number() as i64)
    }
}

/// Returns how many bytes there were before the end of the mapping.
pub fn read(tid: Tid, address: u64, buffer: &mut [u8]) -> usize {
    let local = libc::iovec {
        iov_base: buffer.as_mut_ptr().cast(),
        iov_len: buffer.len(),
    };
    // SAFETY: the local range is the buffer; the kernel checks the other.
    unsafe { libc::process_vm_readv(tid as i32, &local, 1, &remote(address, buffer.len()), 1, 0) }
        .max(0) as usize
}

pub fn write(tid: Tid, address: u64, bytes: &[u8]) -> usize {
    let local = libc::iovec {
        iov_base: bytes.as_ptr().cast_mut().cast(),
        iov_len: bytes.len(),
    };
    // SAFETY: the local range is only read; the kernel checks the other.
    unsafe { libc::process_vm_writev(tid as i32, &local, 1, &remote(address, bytes.len()), 1, 0) }
        .max(0) as usize
}

fn remote(address: u64, len: usize) -> libc::iovec {
    libc::iovec {
        iov_base: null_mut::<u8>().wrapping_add(address as usize).cast(),
        iov_len: len,
    }
}

/// Returns whether the process exists, if only as a zombie. Signal 0 only asks.
pub fn signal(process: Tid, signal: i32) -> bool {
    assert!(
        process > 1 && process <= i32::MAX as Tid,
        "{process} is not one process"
    );
    // SAFETY: it takes no pointer.
    unsafe { libc::kill(process as i32, signal) == 0 }
}
