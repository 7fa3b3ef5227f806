//! Runs a Linux program on an emulated CPU, and shows each instruction to an observer.
//!
//! The program can change nothing on the host. Its clock counts instructions, so its threads take
//! the same turns and its timers fire at the same places in every run.

mod abi;
mod clock;
mod context;
mod elf;
mod events;
mod features;
mod files;
mod futex;
mod identity;
mod io;
mod kernel;
mod kernel_code;
mod load;
mod mappings;
mod paths;
mod pipes;
mod pool;
mod process;
mod recording;
mod resident;
mod scheduler;
mod sigframe;
mod signal_calls;
mod signals;
mod space;
mod status;
mod threads;
mod timers;
mod traps;
mod tree;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

pub use abi::misread;
pub use elf::{Headers, Segment};
use kernel::Kernel;
use process::Process;
pub use recording::{Conditions, Operation};
pub use resident::{Purpose, Resident};
pub use space::Space;
use understudy_model::code::{Arch, Registers};
use understudy_model::cpu::Span;
use unicorn_engine::Unicorn;

use super::Error;
use super::ffi::Batch;
use crate::address_space::Shortage;

/// The most bytes in a program or a library.
const FILE_LEN_MAX: u64 = 1 << 30;

/// A program, and how to start it.
pub struct Launch {
    /// The ELF file, as an absolute path.
    pub program: PathBuf,
    /// Without the program's name.
    pub arguments: Vec<String>,
    /// Each is `NAME=VALUE`.
    pub environment: Vec<String>,
    /// Where absolute paths are looked for first.
    pub sysroot: Option<PathBuf>,
    /// The working directory.
    pub folder: PathBuf,
    /// The most instructions to run.
    pub budget: u64,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With this status.
    Exited(u8),
    /// The program sent itself a fatal signal, or a timer of its own did.
    Signalled(i32),
    /// It touched this page, which it may not.
    Fault(u64),
    /// It touched memory just below its stack.
    Overflow,
    /// The last instruction is invalid, a trap, or newer than the emulator.
    Invalid,
    /// It needs this, which is not emulated.
    Unsupported(String),
    /// Every thread waits, and only something outside the program could wake one.
    Blocked,
    /// It has used its budget.
    Budget,
    /// The observer asked for it.
    Stopped,
}

impl std::fmt::Display for Ending {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Exited(status) => write!(out, "it exits with status {status}"),
            Self::Signalled(signal) => write!(out, "it ends itself with signal {signal}"),
            Self::Fault(page) => write!(out, "it faults on the page at {page:#x}"),
            Self::Overflow => out.write_str("it overflows its stack"),
            Self::Invalid => out.write_str("it traps, or meets an invalid instruction"),
            Self::Unsupported(what) => write!(out, "the emulator lacks {what}"),
            Self::Blocked => out.write_str("it waits for something that nothing will do"),
            Self::Budget | Self::Stopped => out.write_str("it does not finish"),
        }
    }
}

/// A run that is over.
pub struct Finished {
    /// How.
    pub ending: Ending,
    /// The instruction that ran last.
    pub last: Span,
    /// Whether the loader got as far as the program's own entry point.
    pub has_started: bool,
    /// Sentences about what the program asked for and did not get, although the run went on.
    pub notes: Vec<String>,
    /// The CPU features that the program's code looked for and the emulator lacks, such as "AVX".
    pub hidden_features: Vec<&'static str>,
}

/// Which registers to read.
#[derive(Clone, Copy)]
pub enum Bank {
    /// The callee-saved integer registers, sp and the link register.
    Saved,
    /// `d8` to `d15`.
    Floats,
    /// The other integer registers.
    Scratch,
}

/// The CPU and the memory, before an instruction.
pub struct View<'a, 'b> {
    /// The memory.
    pub space: &'a Space,
    engine: &'a Unicorn<'b, ()>,
    batches: &'a mut [Batch; 3],
}

impl View<'_, '_> {
    /// Brings some registers up to date.
    #[inline]
    pub fn read(&mut self, bank: Bank, registers: &mut Registers) {
        let outcome = self.batches[bank as usize].read(self.engine, &mut registers.slots);
        debug_assert_eq!(outcome, Ok(()), "every slot is a register that fits");
    }

    /// Whether an ARM CPU is in Thumb state.
    pub fn is_thumb(&self) -> bool {
        super::arm::is_thumb(self.engine)
    }
}

/// What watches a run.
pub trait Observer {
    /// An instruction is about to run.
    fn step(&mut self, view: &mut View, instruction: Span) -> ControlFlow<Ending>;
    /// Other code may now be at these addresses.
    fn forget(&mut self, code: Span);
    /// The program has written to its standard output or error.
    fn print(&mut self, bytes: &[u8]);
    /// The next [`Self::step`] is of this thread. A number not seen before is a new thread.
    /// The one that runs before any call of this is [`FIRST_THREAD`].
    fn switch_thread(&mut self, _thread: u32) {}
    /// A thread has exited. Its number is not used again.
    fn end_thread(&mut self, _thread: u32) {}
    /// A signal is being delivered to the current thread. `interrupted` has all the registers of
    /// the instruction that was about to run, which [`Self::step`] has not seen unless it faulted.
    /// The next step is the handler's first instruction, whose return address is the restorer,
    /// unless another signal is delivered first.
    fn enter_handler(&mut self, _interrupted: &Registers) {}
    /// The current thread has made a `sigreturn`. The next step is where the saved context says.
    fn leave_handler(&mut self) {}
}

/// The number of the thread with which a program starts.
pub const FIRST_THREAD: u32 = 1000;

/// Reads a program or a library.
pub fn read_program(path: &Path) -> Result<Vec<u8>, String> {
    match std::fs::metadata(path).map_err(|error| error.to_string())? {
        metadata if !metadata.is_file() => Err("this is not a regular file".into()),
        metadata if metadata.len() > FILE_LEN_MAX => Err(format!(
            "the file is over the limit of {} GiB",
            FILE_LEN_MAX >> 30
        )),
        _ => std::fs::read(path).map_err(|error| error.to_string()),
    }
}

/// Why a program cannot be loaded.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// What is wrong with the file.
    #[error("{0}")]
    Invalid(String),
    /// The host has no room for its memory.
    #[error(transparent)]
    Shortage(#[from] Shortage),
}

impl From<String> for LoadError {
    fn from(cause: String) -> Self {
        Self::Invalid(cause)
    }
}

impl From<&str> for LoadError {
    fn from(cause: &str) -> Self {
        Self::Invalid(cause.into())
    }
}

/// A program that has been loaded.
pub struct Executable(Box<Kernel>);

impl Executable {
    /// Maps a program and its interpreter.
    pub fn load(launch: &Launch) -> Result<Self, LoadError> {
        let kernel = load::load(launch, Headers::parse, |cpu| abi::abi(cpu).layout)?;
        Ok(Self(Box::new(kernel)))
    }

    /// Its CPU.
    pub fn arch(&self) -> Arch {
        Arch::of(self.0.cpu).expect("`Headers::parse` takes no other CPU")
    }

    /// Runs it to its end.
    pub fn run(self, launch: &Launch, observer: &mut impl Observer) -> Result<Finished, Error> {
        let mut process = Process::new(*self.0, Some(observer))?;
        let ending = process.run(launch.budget)?;
        Ok(process.finish(ending))
    }
}
