//! A system call at which a thread has stopped.

use std::collections::VecDeque;
use std::time::Duration;

use syscalls::x86_64::Sysno;

use super::tracee::{self, Event, Registers, Tid};

const PATH_MAX: usize = 4096;
/// Enough for two paths.
pub const SCRATCH_LEN: u64 = 2 * PATH_MAX as u64;

/// What becomes of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The kernel makes it.
    Pass,
    /// The kernel makes it with these arguments.
    Rewrite([u64; 6]),
    /// It returns this.
    Return(i64),
    /// It waits for a signal, or for [`Order::Wake`](super::Order::Wake).
    Block,
}

/// Why a call has no verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// It fails.
    Errno(i32),
    /// It is to be made again, after an injected call.
    Repeat,
    /// It is to be asked about again when no other thread can run.
    Defer,
    /// The thread has been killed.
    Gone,
}

/// The result of handling a call.
pub type Handled<T = Verdict> = Result<T, Halt>;

/// A thread that has stopped before a system call.
pub struct Call<'a> {
    /// The thread.
    pub tid: Tid,
    /// Its process.
    pub process: Tid,
    /// Which call it is.
    pub number: Sysno,
    /// Its arguments.
    pub arguments: [u64; 6],
    /// The virtual time since the start, or else the real one.
    pub now: Duration,
    pub(super) registers: Registers,
    pub(super) has_turn: bool,
    pub(super) scratch: &'a mut Option<u64>,
    pub(super) backlog: &'a mut VecDeque<(Tid, Event)>,
    /// Where the thread is, once a call has been injected.
    pub(super) stop: Option<Event>,
}

impl Call<'_> {
    /// An argument of type `int`.
    pub fn int(&self, index: usize) -> i32 {
        self.arguments[index] as i32
    }

    /// Under virtual time, lets every other thread get as far as it can first. Calls that do this
    /// happen in the same order in every run.
    pub fn take_turn(&self) -> Handled<()> {
        if self.has_turn {
            Ok(())
        } else {
            Err(Halt::Defer)
        }
    }

    /// Reads the thread's memory.
    pub fn read(&self, address: u64, len: usize) -> Handled<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.read_into(address, &mut bytes).map(|()| bytes)
    }

    /// The same, into a buffer.
    pub fn read_into(&self, address: u64, bytes: &mut [u8]) -> Handled<()> {
        let is_whole = bytes.is_empty() || tracee::read(self.tid, address, bytes) == bytes.len();
        is_whole.then_some(()).ok_or(Halt::Errno(libc::EFAULT))
    }

    /// Reads 64-bit words.
    pub fn words<const N: usize>(&self, address: u64) -> Handled<[u64; N]> {
        let bytes = self.read(address, 8 * N)?;
        Ok(std::array::from_fn(|index| {
            u64::from_le_bytes(bytes.as_chunks().0[index])
        }))
    }

    /// Reads a path, or another string that is no longer.
    pub fn string(&self, address: u64) -> Handled<Vec<u8>> {
        for len in [256, PATH_MAX] {
            let mut bytes = vec![0; len];
            let got = tracee::read(self.tid, address, &mut bytes);
            if let Some(end) = bytes[..got].iter().position(|byte| *byte == 0) {
                bytes.truncate(end);
                return Ok(bytes);
            } else if got < len {
                return Err(Halt::Errno(libc::EFAULT));
            }
        }
        Err(Halt::Errno(libc::ENAMETOOLONG))
    }

    /// Writes to the thread's memory.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Handled<()> {
        let is_whole = bytes.is_empty() || tracee::write(self.tid, address, bytes) == bytes.len();
        is_whole.then_some(()).ok_or(Halt::Errno(libc::EFAULT))
    }

    /// Writes 64-bit words.
    pub fn write_words(&self, address: u64, words: &[u64]) -> Handled<()> {
        self.write(
            address,
            &Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())),
        )
    }

    /// The address of [`SCRATCH_LEN`] bytes in the thread's memory. The first use repeats the call.
    pub fn scratch(&mut self) -> Handled<u64> {
        if let Some(address) = *self.scratch {
            return Ok(address);
        }
        let (rights, kind) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
        );
        *self.scratch = Some(self.inject(
            Sysno::mmap,
            &[0, SCRATCH_LEN, rights as u64, kind as u64, u64::MAX, 0],
        )?);
        Err(Halt::Repeat)
    }

    /// The address of a zero byte. Every address on a stack has one, so this does without the scratch.
    pub fn empty_string(&self) -> Handled<u64> {
        let (mut top, stack) = ([1; 512], self.registers.stack());
        tracee::read(self.tid, stack, &mut top);
        top.iter()
            .position(|byte| *byte == 0)
            .map(|offset| stack + offset as u64)
            .ok_or(Halt::Errno(libc::EFAULT))
    }

    /// Has the thread make a call that does not block, in place of its own. This works once.
    pub fn inject(&mut self, number: Sysno, arguments: &[u64]) -> Handled<u64> {
        self.registers
            .calling(number as u64, arguments)
            .give_to(self.tid);
        self.advance()?;
        self.result()
    }

    /// Lets a call that makes a process or a thread go ahead, and returns the new one.
    pub fn give_birth(&mut self) -> Handled<Tid> {
        match self.advance()? {
            Event::Birth => tracee::event_message(self.tid).or(Err(Halt::Gone)),
            // A signal has come between.
            _ => self.result().and(Err(Halt::Repeat)),
        }
    }

    fn result(&self) -> Handled<u64> {
        match Registers::of(self.tid).or(Err(Halt::Gone))?.result() {
            -516..=-512 => Err(Halt::Repeat),
            errno @ -4095..0 => Err(Halt::Errno(-errno as i32)),
            value => Ok(value as u64),
        }
    }

    fn advance(&mut self) -> Handled<Event> {
        assert!(self.stop.is_none(), "the call has been made already");
        tracee::resume_until_return(self.tid);
        loop {
            match tracee::wait(true).or(Err(Halt::Gone))? {
                Some((tid, event @ (Event::Return | Event::Birth))) if tid == self.tid => {
                    return Ok(*self.stop.insert(event));
                }
                Some((tid, event)) => {
                    self.backlog.push_back((tid, event));
                    if tid == self.tid {
                        return Err(Halt::Gone);
                    }
                }
                None => {}
            }
        }
    }
}
