//! A program that stays loaded, and does one short job after another from the same state.
//!
//! It hands over by calling `exit_group` with the address of its mailbox as a second argument: once when it is ready,
//! and then after each job.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use understudy_model::code::instruction::Control;
use understudy_model::code::{Registers, Sweep};
use understudy_model::cpu::{Cpu, Span};
use unicorn_engine::Prot;

use super::abi::{Layout, abi};
use super::files::Files;
use super::kernel::Kernel;
use super::process::Process;
use super::recording::{Conditions, Operation, Recording};
use super::signals::{Cause, Signal, Signals};
use super::space::Backup;
use super::threads::Thread;
use super::timers::Timers;
use super::traps::SI_KERNEL;
use super::tree::Tree;
use super::{Ending, Error, Headers, Launch, LoadError, Observer, View, load};
use crate::cpu::Snapshot;
use crate::cpu::memory::{PAGE, pages};

/// The type of the observer that a resident does not have.
enum Nobody {}

impl Observer for Nobody {
    fn step(&mut self, _: &mut View, _: Span) -> ControlFlow<Ending> {
        match *self {}
    }

    fn forget(&mut self, _: Span) {}

    fn print(&mut self, _: &[u8]) {}
}

/// What a resident is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It takes a signal in the state of another program, whose memory stays mapped between jobs.
    Unwinding,
    /// It changes code, and what it does to that is recorded.
    Patching,
}

impl Purpose {
    /// Where its own code, data and stacks are.
    pub fn own_memory(self, cpu: Cpu) -> Span {
        match (self, cpu.word_size()) {
            // No ordinary program has anything here.
            (Self::Unwinding, 4) => Span::new(0xc800_0000, 0x2000_0000),
            (Self::Unwinding, _) => Span::new(0x3000_0000_0000, 0x2000_0000),
            (Self::Patching, _) => Span::new(0x3a5c_6000_0000 & cpu.address_max(), 0x1000_0000),
        }
    }

    fn layout(self, cpu: Cpu) -> Layout {
        let own = self.own_memory(cpu);
        let usual = abi(cpu).layout;
        let places = Layout {
            program_base: own.address,
            mappings_top: own.address + own.len / 4 * 3,
            stack_top: own.end(),
            ..usual
        };
        match self {
            Self::Unwinding => places,
            // A job may have one for each CPU.
            Self::Patching => Layout {
                memory_len: 64 << 20,
                translator_buffer_len: 16 << 20,
                ..places
            },
        }
    }
}

/// The state from which every job starts.
struct Rest {
    memory: Backup,
    cpu: Snapshot,
    heap: Span,
    files: Files,
    tree: Tree,
    signals: Signals,
    timers: Timers,
    threads: Vec<(u32, Thread)>,
    current: u32,
    clock: Duration,
    random: fastrand::Rng,
}

/// A program that is ready for a job.
pub struct Resident {
    /// Declared before the process, because a snapshot must be dropped first.
    rest: Rest,
    process: Process<'static, Nobody>,
    purpose: Purpose,
    mailbox: u64,
    /// The code of the libraries that it has loaded, but for the C library's.
    covered: Vec<Span>,
    /// What was mapped at its first hand-over.
    loaded: Vec<Span>,
    has_store_hook: bool,
}

impl Resident {
    /// Runs a program to its first hand-over. The inner error says why it did not get there.
    pub fn start(launch: &Launch, purpose: Purpose) -> Result<Result<Self, String>, Error> {
        let kernel = match load::load(launch, Headers::parse_any, |cpu| purpose.layout(cpu)) {
            Ok(kernel) => kernel,
            Err(LoadError::Invalid(cause)) => return Ok(Err(cause)),
            Err(LoadError::Shortage(shortage)) => return Err(shortage.into()),
        };
        let mut process = Process::new(kernel, None)?;
        let ending = process.run(launch.budget)?;
        if ending != Ending::Exited(0) {
            let shared = process.shared.borrow();
            let output = String::from_utf8_lossy(&shared.unheard);
            let last_line = output.lines().next_back().map(String::from);
            return Ok(Err(
                last_line.unwrap_or_else(|| format!("{ending}, near {}", shared.place()))
            ));
        }
        if purpose == Purpose::Patching {
            process.install_invalidation_hooks()?;
        }
        let mut shared = process.shared.borrow_mut();
        let kernel = &mut shared.kernel;
        kernel.thread_mut().call = None;
        let mailbox = kernel.thread().context.general[abi(kernel.cpu).arguments[1]];
        let covered = covered_code(kernel);
        let loaded = kernel.space.areas().map(|(span, _)| span).collect();
        drop(shared);
        Ok(Ok(Self {
            rest: Self::rest_of(&process, purpose, None)?,
            process,
            purpose,
            mailbox,
            covered,
            loaded,
            has_store_hook: false,
        }))
    }

    fn rest_of(
        process: &Process<Nobody>,
        purpose: Purpose,
        last: Option<Backup>,
    ) -> Result<Rest, Error> {
        let kernel = &mut process.shared.borrow_mut().kernel;
        let restored = match purpose {
            Purpose::Unwinding => purpose.own_memory(kernel.cpu),
            Purpose::Patching => Span::new(0, u64::MAX),
        };
        Ok(Rest {
            memory: kernel.space.back_up(restored, last),
            cpu: process.save()?,
            heap: kernel.heap,
            files: kernel.files.clone(),
            tree: kernel.tree.clone(),
            signals: kernel.signals.clone(),
            timers: kernel.timers.clone(),
            threads: Vec::from_iter(kernel.threads.clone()),
            current: kernel.current,
            clock: kernel.clock,
            random: kernel.random.clone(),
        })
    }

    /// Gives it a first signal, in its own state, so that it does once what it would otherwise do every time.
    pub fn warm_up(mut self, budget: u64) -> Result<Self, Error> {
        let registers = self
            .process
            .shared
            .borrow()
            .kernel
            .thread()
            .context
            .registers();
        if self.interrupt(&registers, budget)? != Ending::Exited(0) {
            return Ok(self);
        }
        let Rest {
            memory,
            threads,
            current,
            ..
        } = self.rest;
        let rest = Self::rest_of(&self.process, self.purpose, Some(memory))?;
        Ok(Self {
            rest: Rest {
                threads,
                current,
                ..rest
            },
            ..self
        })
    }

    /// Has every later job start from its present state.
    pub fn settle(self) -> Result<Self, Error> {
        self.process.shared.borrow_mut().kernel.thread_mut().call = None;
        let rest = Self::rest_of(&self.process, self.purpose, Some(self.rest.memory))?;
        Ok(Self { rest, ..self })
    }

    /// How much of its last budget it has not used.
    pub fn budget_left(&self) -> u64 {
        self.process.shared.borrow().kernel.budget
    }

    /// The address that it handed over.
    pub fn mailbox(&self) -> u64 {
        self.mailbox
    }

    /// Whether it is time for a new one. Memory from which code has run is never used again.
    pub fn is_worn(&self) -> bool {
        self.process.shared.borrow().kernel.space.is_worn()
    }

    /// Undoes the last job, so that no answer depends on an earlier one.
    pub fn reset(&mut self) -> Result<(), Error> {
        self.process.restore(&self.rest.cpu)?;
        let shared = &mut *self.process.shared.borrow_mut();
        shared.unheard.clear();
        let kernel = &mut shared.kernel;
        let rest = &self.rest;
        kernel.space.restore(&rest.memory);
        kernel.heap = rest.heap;
        kernel.shared_mappings.clear();
        kernel.files = rest.files.clone();
        kernel.tree = rest.tree.clone();
        kernel.signals = rest.signals.clone();
        kernel.timers = rest.timers.clone();
        kernel.threads = rest.threads.iter().cloned().collect();
        kernel.current = rest.current;
        kernel.turn = 0;
        kernel.clock = rest.clock;
        kernel.random = rest.random.clone();
        kernel.recording = None;
        Ok(())
    }

    /// Whether nothing is mapped in the pages of a span.
    pub fn is_free(&self, span: Span) -> bool {
        self.process
            .shared
            .borrow()
            .kernel
            .space
            .is_free(pages(span))
    }

    /// Maps readable pages of zeros, in place of what was there.
    pub fn map(&mut self, span: Span) {
        let space = &mut self.process.shared.borrow_mut().kernel.space;
        space.map(pages(span), Prot::READ, None);
    }

    /// Maps pages of zeros as the code of a library with this name.
    pub fn map_code(&mut self, span: Span, name: &str) {
        let space = &mut self.process.shared.borrow_mut().kernel.space;
        let file = (Path::new(name).into(), 0);
        space.map(pages(span), Prot::READ | Prot::EXEC, Some(file));
    }

    /// Takes back a [`Self::map`].
    pub fn unmap(&mut self, span: Span) {
        let space = &mut self.process.shared.borrow_mut().kernel.space;
        space.unmap(pages(span));
    }

    /// Writes mapped memory, whatever its protection.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        let space = &mut self.process.shared.borrow_mut().kernel.space;
        space.write(address, bytes).ok_or(Error::Unmapped(address))
    }

    /// Reads mapped memory.
    pub fn read(&self, span: Span) -> Result<Vec<u8>, Error> {
        let space = &self.process.shared.borrow().kernel.space;
        space.bytes(span).ok_or(Error::Unmapped(span.address))
    }

    /// Gives its thread these registers and a `SIGPROF`, and runs about `budget` instructions at most.
    pub fn interrupt(&mut self, registers: &Registers, budget: u64) -> Result<Ending, Error> {
        let mut shared = self.process.shared.borrow_mut();
        shared.kernel.thread_mut().context.set_registers(registers);
        let signal = Signal::new(libc::SIGPROF, SI_KERNEL, Cause::Sent);
        shared.kernel.signals.pending.push(signal);
        drop(shared);
        self.process.run(budget)
    }

    /// Lets it go on from its last hand-over, for about `budget` instructions at most.
    pub fn resume(&mut self, budget: u64) -> Result<Ending, Error> {
        let mut shared = self.process.shared.borrow_mut();
        shared.kernel.thread_mut().call = None;
        if crate::coverage::is_wanted() {
            shared.blocks = Some(Vec::new());
        }
        drop(shared);
        let ending = self.process.run(budget)?;
        if let Some(mut blocks) = self.process.shared.borrow_mut().blocks.take() {
            blocks.retain(|block| self.covered.iter().any(|code| code.contains(*block)));
            crate::coverage::note(&blocks);
        }
        Ok(ending)
    }

    /// The end of what it has printed in this job.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.process.shared.borrow().unheard).into()
    }

    /// Where the last block of code that has run starts: a file's name, and an offset in it.
    pub fn place(&self) -> String {
        self.process.shared.borrow().place()
    }

    /// Whether that block has an instruction that is meant to trap.
    pub fn has_trapped(&self) -> bool {
        let shared = self.process.shared.borrow();
        let kernel = &shared.kernel;
        // A block that starts with an invalid instruction may have no length.
        let span = Span::new(shared.last.address, shared.last.len + 4);
        let code = kernel.space.bytes(span).unwrap_or_default();
        let is_thumb = kernel
            .threads
            .get(&kernel.current)
            .is_some_and(|thread| thread.context.is_thumb());
        let mut sweep = Sweep::new(kernel.cpu, span.address | u64::from(is_thumb), &code);
        sweep.any(|(_, instruction)| instruction.control == Control::Trap)
    }

    /// Records what it does to the pages of these spans, which become zeros, until the next [`Self::reset`].
    pub fn record(&mut self, spans: &[Span], conditions: Conditions) -> Result<(), Error> {
        if !self.has_store_hook {
            self.process.install_store_hook()?;
            self.has_store_hook = true;
        }
        let all = Span::merged(spans.iter().map(|span| pages(*span)));
        let starts = |span: &Span| (span.address..span.end()).step_by(PAGE as usize);
        let kernel = &mut self.process.shared.borrow_mut().kernel;
        kernel
            .space
            .watch(&Vec::from_iter(all.iter().flat_map(starts)));
        kernel.recording = Some(Recording::new(conditions));
        Ok(())
    }

    /// Ends the recording.
    pub fn take_operations(&mut self) -> Vec<Operation> {
        let recording = self.process.shared.borrow_mut().kernel.recording.take();
        recording.unwrap_or_default().operations
    }

    /// What this job has changed outside the watched pages: in executable memory, and in mappings made since it was loaded.
    pub fn changes(&self) -> [Vec<Span>; 2] {
        const CHUNK_LEN: usize = 16;
        let kernel = &self.process.shared.borrow().kernel;
        let mut code = Vec::new();
        let mut data = Vec::new();
        for change in kernel
            .space
            .changes(&self.rest.memory, &self.loaded, kernel.heap)
        {
            if change.before == change.now || kernel.space.is_any_watched(Span::new(change.page, 1))
            {
                continue;
            }
            let spans = if change.is_executable {
                &mut code
            } else {
                &mut data
            };
            let chunks = change
                .before
                .chunks(CHUNK_LEN)
                .zip(change.now.chunks(CHUNK_LEN));
            for (address, (old, new)) in (change.page..).step_by(CHUNK_LEN).zip(chunks) {
                if old != new {
                    spans.push(Span::new(address, CHUNK_LEN as u64));
                }
            }
        }
        [code, data].map(Span::merged)
    }

    /// Each mapping that can be read, and whether it is executable.
    pub fn mappings(&self) -> Vec<(Span, bool)> {
        let space = &self.process.shared.borrow().kernel.space;
        let readable = space
            .areas()
            .filter(|(_, area)| area.protection != Prot::NONE);
        readable
            .map(|(span, area)| (span, area.protection & Prot::EXEC != Prot::NONE))
            .collect()
    }
}

fn covered_code(kernel: &Kernel) -> Vec<Span> {
    let is_of_c_library = |path: &Path| {
        *path == kernel.program || path.file_name().is_some_and(|name| name == "libc.so.6")
    };
    let mut spans = Vec::new();
    for (span, area) in kernel.space.areas() {
        if let Some((path, _)) = &area.file
            && area.protection & Prot::EXEC != Prot::NONE
            && !is_of_c_library(path)
        {
            spans.push(span);
        }
    }
    spans
}
