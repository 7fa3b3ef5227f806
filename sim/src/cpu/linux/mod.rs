//! Runs a Linux program of one thread on an emulated CPU, and shows each instruction to an observer.
//!
//! The program can change nothing on the host, and sees the same clock and random numbers every time.

mod abi;
mod elf;
mod files;
mod io;
mod kernel;
mod load;
mod pool;
mod space;

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

pub use elf::{Headers, Segment};
use files::Files;
use kernel::{Failure, Kernel};
pub use space::Space;
use understudy_model::cpu::Span;
use understudy_model::frames::{Arch, Registers, slot};
use unicorn_engine::{MemType, Prot, RegisterARM, TlbEntry, Unicorn, X86Insn};

use super::ffi::Batch;
use super::memory::PAGE;
use super::watch::INSTRUCTION_LEN_MAX;
use super::{Error, Machine, engine, family};
use crate::address_space::Shortage;

/// The most bytes in a program or a library.
const FILE_LEN_MAX: u64 = 1 << 30;
/// Enough for the code that a large program runs. When it is full, code is translated again.
const TRANSLATOR_BUFFER_LEN: u32 = 256 << 20;
/// The exception that `svc` raises.
const SUPERVISOR_CALL: u32 = 2;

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
    /// The program sent itself a fatal signal.
    Signalled(i32),
    /// It touched this page, which it may not.
    Fault(u64),
    /// It touched memory just below its stack.
    Overflow,
    /// The last instruction is invalid, a trap, or newer than the emulator.
    Invalid,
    /// It needs this, which is not emulated.
    Unsupported(String),
    /// It has used its budget.
    Budget,
    /// The observer asked for it.
    Stopped,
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
        self.engine
            .reg_read(RegisterARM::CPSR)
            .is_ok_and(|status| status >> 5 & 1 == 1)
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

pub use abi::misread;

/// What the hooks share.
struct Process<'a, O> {
    kernel: Kernel,
    observer: &'a mut O,
    batches: [Batch; 3],
    budget: u64,
    entry: u64,
    has_started: bool,
    last: Span,
    ending: Option<Ending>,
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
pub struct Executable(load::Loaded, Files);

impl Executable {
    /// Maps a program and its interpreter.
    pub fn load(launch: &Launch) -> Result<Self, LoadError> {
        let files = Files::new(launch.sysroot.clone(), launch.folder.clone());
        Ok(Self(load::load(launch, &files)?, files))
    }

    /// Its CPU.
    pub fn arch(&self) -> Arch {
        self.0.arch
    }

    /// Runs it to its end.
    pub fn run(self, launch: &Launch, observer: &mut impl Observer) -> Result<Finished, Error> {
        let Self(
            load::Loaded {
                arch,
                space,
                mut start,
                entry,
                sp,
                heap,
            },
            files,
        ) = self;
        let booted = Machine::new(arch.cpu())?;
        let batch = |wanted: fn(usize) -> bool| {
            Batch::new(
                arch.slots()
                    .filter(|slot| wanted(*slot))
                    .map(|slot| (slot, abi::register(arch, slot))),
            )
        };
        let batches = [
            batch(|slot| slot < slot::SCRATCH && !slot::FLOATS.contains(&slot)),
            batch(|slot| slot::FLOATS.contains(&slot)),
            batch(|slot| slot >= slot::SCRATCH),
        ];
        let process = RefCell::new(Process {
            kernel: Kernel::new(arch, space, files, launch.program.clone(), heap),
            observer,
            batches,
            budget: launch.budget,
            entry: arch.code_address(entry),
            has_started: false,
            last: Span::new(start, 0),
            ending: None,
        });
        let mut engine = engine::start(family(arch.cpu()), TRANSLATOR_BUFFER_LEN, ())?;
        engine.context_restore(&booted.save()?.0)?;
        #[allow(unsafe_code)]
        // SAFETY: `engine` stays in this function, and is dropped before `process`, which owns the
        // pool and never replaces it. The pool is borrowed only through that cell, by hooks and
        // between runs, while the CPU stands still. Nothing asks the engine for memory.
        unsafe {
            process.borrow().kernel.space.pool.attach(&mut engine)?;
        }
        for slot in arch.slots() {
            let value = match slot {
                slot::SP => sp,
                slot::FP | slot::THUMB_FP | slot::LINK.. => 0,
                // The loader of glibc 2.36 uses r4 before it sets it.
                1 if arch == Arch::Arm => 0,
                // With a value of its own in each register, a table that mixes two up is caught.
                _ => 0x5a7e_0001 + 0x100 * slot as u64,
            };
            engine.reg_write(abi::register(arch, slot), value)?;
        }
        engine.add_tlb_hook(1, 0, |_, page, kind| {
            process.borrow_mut().translate(page, kind)
        })?;
        engine.add_code_hook(1, 0, |engine, address, len| {
            process.borrow_mut().step(engine, address, len)
        })?;
        engine.add_intr_hook(|engine, number| match &mut *process.borrow_mut() {
            process if arch != Arch::X86_64 && number == SUPERVISOR_CALL => process.call(engine),
            process => process.end(engine, Ending::Invalid),
        })?;
        if arch == Arch::X86_64 {
            engine.add_insn_sys_hook(X86Insn::SYSCALL, 1, 0, |engine| {
                process.borrow_mut().call(engine)
            })?;
        }
        loop {
            // The hooks say why it has ended.
            let _ = engine.emu_start(start, 0, 0, 0);
            let Process {
                ref kernel,
                ref ending,
                last,
                has_started,
                ..
            } = *process.borrow();
            if ending.is_some()
                || !kernel
                    .space
                    .bytes(last)
                    .is_some_and(|code| abi::is_hint(arch, &code))
            {
                return Ok(Finished {
                    ending: ending.clone().unwrap_or(Ending::Invalid),
                    last,
                    has_started,
                    notes: Vec::new(),
                    hidden_features: Vec::new(),
                });
            }
            start = last.end() | u64::from(last.len == 2);
        }
    }
}

impl<O: Observer> Process<'_, O> {
    /// Inside a Thumb `it` block unicorn runs on, so every later hook asks again.
    fn end(&mut self, engine: &mut Unicorn<()>, ending: Ending) {
        self.ending.get_or_insert(ending);
        let _ = engine.emu_stop();
    }

    /// On Arm, unicorn's own pages are a quarter of Linux's.
    fn translate(&mut self, address: u64, kind: MemType) -> Option<TlbEntry> {
        let (space, page) = (&mut self.kernel.space, address - address % PAGE);
        let perms = space
            .area(page)
            .map_or(Prot::NONE, |(_, area)| area.protection);
        let needed = match kind {
            MemType::FETCH => Prot::EXEC,
            MemType::WRITE => Prot::WRITE,
            _ => Prot::ALL,
        };
        let physical = (perms & needed != Prot::NONE)
            .then(|| space.touch(page, perms & Prot::EXEC != Prot::NONE))
            .flatten();
        if physical.is_none() {
            let memory =
                || Ending::Unsupported(format!("more than {} GiB of memory", pool::POOL_LEN >> 30));
            self.ending.get_or_insert(match space.is_exhausted {
                true => memory(),
                false if space.is_below_stack(page) => Ending::Overflow,
                false => Ending::Fault(page),
            });
        }
        physical.map(|physical| TlbEntry {
            paddr: physical as u64 + address % PAGE,
            perms: perms | Prot::READ,
        })
    }

    #[inline]
    fn step(&mut self, engine: &mut Unicorn<()>, address: u64, len: u32) {
        if self.budget == 0 || self.ending.is_some() {
            return self.end(engine, Ending::Budget);
        }
        self.budget -= 1;
        self.has_started |= address == self.entry;
        // unicorn gives an invalid instruction a length that is no length.
        self.last = Span::new(
            address,
            if len as usize > INSTRUCTION_LEN_MAX {
                1
            } else {
                len.into()
            },
        );
        let mut view = View {
            space: &self.kernel.space,
            engine,
            batches: &mut self.batches,
        };
        if let ControlFlow::Break(ending) = self.observer.step(&mut view, self.last) {
            self.end(engine, ending);
        }
    }

    fn call(&mut self, engine: &mut Unicorn<()>) {
        let (arch, abi) = (self.kernel.arch, abi::abi(self.kernel.arch));
        let register = |name| {
            arch.slot_named(name)
                .map_or(0, |slot| abi::register(arch, slot))
        };
        let read = |name| engine.reg_read(register(name)).unwrap_or(0);
        let number = read(abi.number);
        let outcome = match (abi.name_of_call)(number as usize) {
            Some(name) => self.kernel.call(name, abi.arguments.map(read)),
            None => kernel::unsupported(format_args!("system call {number}")),
        };
        let result = match outcome {
            Ok(value) => value,
            Err(Failure::Errno(errno)) => i64::from(-errno) as u64,
            Err(Failure::End(ending)) => return self.end(engine, ending),
        };
        // unicorn refuses none of these for a register that the CPU has.
        let _ = engine.reg_write(register(abi.result), result);
        if let Some(address) = self.kernel.thread_pointer.take() {
            let _ = engine.reg_write(abi.thread_pointer, address);
        }
        if std::mem::take(&mut self.kernel.has_remapped) {
            let _ = engine.ctl_flush_tlb();
        }
        for page in self.kernel.space.stale_code.drain(..) {
            self.observer.forget(Span::new(page, PAGE));
        }
        if !self.kernel.output.is_empty() {
            self.observer
                .print(&std::mem::take(&mut self.kernel.output));
        }
    }
}
