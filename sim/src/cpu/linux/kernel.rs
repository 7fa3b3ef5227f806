//! The state of the emulated Linux, and the way into its system calls.
//!
//! Each `call_on_…` answers the calls of one topic, and hands the others to the next.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;
use std::time::Duration;

use libc::{EFAULT, ENOSYS};
use understudy_model::code::Registers;
use understudy_model::cpu::{ByteOrder, Cpu, Span};
use unicorn_engine::Prot;

use super::abi::abi;
use super::context::Context;
use super::features::Features;
use super::files::Files;
use super::mappings::SharedMapping;
use super::recording::Recording;
use super::signals::Signals;
use super::space::Space;
use super::threads::Thread;
use super::timers::Timers;
use super::tree::Tree;
use super::{Ending, FIRST_THREAD};

pub const PID: u64 = FIRST_THREAD as u64;
const NOTES_MAX: usize = 20;

pub type Errno = i32;

/// Why a call has no result.
pub enum Failure {
    Errno(Errno),
    /// The thread waits, and the call is made again later.
    Blocked,
    /// A signal came first. The call starts again if the handler has `SA_RESTART`.
    Restartable,
    /// The call has set the registers itself, or ended the thread.
    NoReturn,
    End(Ending),
}

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Self {
        Self::Errno(errno)
    }
}

pub type Outcome<T = u64> = Result<T, Failure>;

/// Ends the run, because going on without this would mislead.
pub fn unsupported<T>(what: impl std::fmt::Display) -> Outcome<T> {
    Err(Failure::End(Ending::Unsupported(what.to_string())))
}

/// What the observer has yet to hear.
pub enum News {
    Printed(Vec<u8>),
    Switched(u32),
    Ended(u32),
    Interrupted(Box<Registers>),
    Resumed,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub name: &'static str,
    pub arguments: [u64; 6],
    /// Bytes in each half of a `timespec`.
    pub time_len: u64,
}

pub struct Kernel {
    pub cpu: Cpu,
    pub space: Space,
    pub heap: Span,
    pub shared_mappings: Vec<SharedMapping>,
    pub tree: Tree,
    pub files: Files,
    pub program: PathBuf,
    /// The program's own first instruction.
    pub entry: u64,
    pub threads: BTreeMap<u32, Thread>,
    /// The thread whose call is being made. It may have just exited.
    pub current: u32,
    /// The thread that the observer knows to be running.
    pub announced: u32,
    pub last_thread: u32,
    /// Instructions left in the current thread's turn, and in the run.
    pub turn: u64,
    pub budget: u64,
    /// The time since the start, and how much of it was spent running.
    pub clock: Duration,
    pub cpu_time: Duration,
    pub signals: Signals,
    pub timers: Timers,
    pub limits: BTreeMap<u64, [u64; 2]>,
    pub random: fastrand::Rng,
    pub features: Features,
    pub news: Vec<News>,
    pub notes: Vec<String>,
    pub recording: Option<Recording>,
}

impl Kernel {
    pub fn new(space: Space, tree: Tree, program: PathBuf, heap: u64, context: Context) -> Self {
        let cpu = context.cpu;
        Self {
            cpu,
            space,
            heap: Span::new(heap, 0),
            shared_mappings: Vec::new(),
            tree,
            files: Files::new(),
            program,
            entry: 0,
            threads: [(FIRST_THREAD, Thread::new(context))].into(),
            current: FIRST_THREAD,
            announced: FIRST_THREAD,
            last_thread: FIRST_THREAD,
            turn: 0,
            budget: 0,
            clock: Duration::ZERO,
            cpu_time: Duration::ZERO,
            signals: Signals::default(),
            timers: Timers::default(),
            limits: BTreeMap::new(),
            random: fastrand::Rng::with_seed(0),
            features: Features::new(cpu),
            news: Vec::new(),
            notes: Vec::new(),
            recording: None,
        }
    }

    pub fn thread(&self) -> &Thread {
        &self.threads[&self.current]
    }

    pub fn thread_mut(&mut self) -> &mut Thread {
        let thread = self.threads.get_mut(&self.current);
        thread.expect("no call goes on after its thread has exited")
    }

    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if self.notes.len() < NOTES_MAX && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Fails a call that a program can do without, as some real systems do.
    pub fn refuse<T>(&mut self, what: impl std::fmt::Display, errno: Errno) -> Outcome<T> {
        self.note(format!(
            "the emulator lacks {what}; the program got an error and went on"
        ));
        Err(errno.into())
    }

    /// Makes the system call that the current thread's registers describe.
    pub fn enter(&mut self) -> ControlFlow<Ending> {
        let abi = abi(self.cpu);
        let general = self.thread().context.general;
        let number = general[abi.number] as u32;
        let Some(name) = (abi.name_of_call)(number as usize) else {
            let outcome = self.refuse(format_args!("system call {number}"), ENOSYS);
            return self.leave(outcome);
        };
        let word = self.cpu.word_size();
        self.make(Call {
            name,
            arguments: abi.arguments.map(|register| general[register]),
            time_len: if name.ends_with("time64") { 8 } else { word },
        })
    }

    pub fn make(&mut self, call: Call) -> ControlFlow<Ending> {
        self.thread_mut().call = Some(call);
        let outcome = if self.recording.is_some() {
            self.call_while_recording(call)
        } else {
            self.call_on_threads(call)
        };
        self.leave(outcome)
    }

    /// Has the current thread run its system call's instruction again, after any handler.
    pub fn restart(&mut self) -> Outcome {
        let context = &mut self.thread_mut().context;
        let is_short = matches!(context.cpu, Cpu::I386 | Cpu::X86_64) || context.is_thumb();
        context.pc -= if is_short { 2 } else { 4 };
        Err(Failure::NoReturn)
    }

    /// Gives the current thread the outcome of its call.
    fn leave(&mut self, outcome: Outcome) -> ControlFlow<Ending> {
        let result = match outcome {
            Ok(value) => Some(Ok(value)),
            Err(Failure::Errno(errno)) => Some(Err(errno)),
            Err(Failure::Restartable) if self.next_handler_restarts() => {
                let outcome = self.restart();
                return self.leave(outcome);
            }
            Err(Failure::Restartable) => Some(Err(libc::EINTR)),
            Err(Failure::NoReturn) => None,
            Err(Failure::Blocked) => return Continue(()),
            Err(Failure::End(ending)) => return Break(ending),
        };
        if let Some(thread) = self.threads.get_mut(&self.current) {
            thread.call = None;
            thread.wait = None;
            if let Some(result) = result {
                thread.context.set_result(result);
            }
        }
        Continue(())
    }

    /// Writes to the program's memory, as far as it could itself.
    pub fn put(&mut self, address: u64, bytes: &[u8]) -> Outcome {
        let span = Span::new(address, bytes.len() as u64);
        if !self.space.allows(span, Prot::WRITE) {
            return Err(EFAULT.into());
        }
        self.space.write(address, bytes).ok_or(EFAULT)?;
        Ok(0)
    }

    /// Writes numbers of `len` bytes each, unless the pointer is null.
    pub fn put_numbers(&mut self, address: u64, len: u64, numbers: &[u64]) -> Outcome {
        if address == 0 {
            return Ok(0);
        }
        let order = self.cpu.byte_order();
        let bytes = numbers
            .iter()
            .flat_map(|number| order.bytes(*number, len as usize));
        self.put(address, &Vec::from_iter(bytes))
    }

    pub fn bytes(&self, address: u64, len: u64) -> Outcome<Vec<u8>> {
        Ok(self.space.bytes(Span::new(address, len)).ok_or(EFAULT)?)
    }

    pub fn number(&self, address: u64, len: u64) -> Outcome {
        let bytes = &mut [0; 8][..len as usize];
        self.space.read(address, bytes).ok_or(EFAULT)?;
        Ok(self.cpu.byte_order().number(bytes))
    }

    /// Reads consecutive numbers of `len` bytes each.
    pub fn numbers<const N: usize>(&self, address: u64, len: u64) -> Outcome<[u64; N]> {
        let mut numbers = [0; N];
        for (index, number) in (0..).zip(&mut numbers) {
            *number = self.number(address.wrapping_add(index * len), len)?;
        }
        Ok(numbers)
    }

    /// Reads the bytes before a NUL, but at most `len_max`.
    pub fn string(&self, address: u64, len_max: u64) -> Outcome<Vec<u8>> {
        let mut bytes = Vec::new();
        for offset in 0..len_max {
            match self.number(address.wrapping_add(offset), 1)? {
                0 => break,
                byte => bytes.push(byte as u8),
            }
        }
        Ok(bytes)
    }

    /// The 64-bit argument that follows `skipped` others. ARM and PowerPC pass it in an even register and the next.
    pub fn wide_argument(&self, call: Call, skipped: usize) -> u64 {
        let arguments = call.arguments;
        let even = skipped.next_multiple_of(2);
        match self.cpu {
            Cpu::Arm => arguments[even + 1] << 32 | arguments[even],
            Cpu::Ppc32 => arguments[even] << 32 | arguments[even + 1],
            Cpu::I386 => arguments[skipped + 1] << 32 | arguments[skipped],
            _ => arguments[skipped],
        }
    }

    /// A `long` of the program.
    pub fn signed(&self, word: u64) -> i64 {
        if self.cpu.word_size() == 4 {
            (word as i32).into()
        } else {
            word as i64
        }
    }
}

/// A structure of the kernel's ABI, while it is filled in or read.
pub struct Record(pub Vec<u8>, ByteOrder);

impl Record {
    pub fn new(len: usize, order: ByteOrder) -> Self {
        Self(vec![0; len], order)
    }

    /// One that is only read, on a CPU that has signal frames.
    pub fn little_endian(bytes: Vec<u8>) -> Self {
        Self(bytes, ByteOrder::Little)
    }

    pub fn set(&mut self, offset: usize, len: usize, value: impl Into<u128>) {
        self.set_bytes(offset, &value.into().to_le_bytes()[..len]);
        if self.1 == ByteOrder::Big {
            self.0[offset..][..len].reverse();
        }
    }

    pub fn set_bytes(&mut self, offset: usize, bytes: &[u8]) {
        self.0[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    pub fn get(&self, offset: usize, len: usize) -> u64 {
        self.get_wide(offset, len) as u64
    }

    pub fn get_wide(&self, offset: usize, len: usize) -> u128 {
        let mut bytes = [0; 16];
        bytes[..len].copy_from_slice(&self.0[offset..][..len]);
        u128::from_le_bytes(bytes)
    }
}
