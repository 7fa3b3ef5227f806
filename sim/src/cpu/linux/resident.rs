//! A program that stays loaded, and takes a signal in the state of another program.
//!
//! It hands over by calling `exit_group` with an address as a second argument: once when it has
//! installed its handler for `SIGPROF`, and then from the handler.

use std::ops::ControlFlow;

use understudy_model::cpu::Span;
use understudy_model::frames::{Arch, Registers};
use unicorn_engine::Prot;

use super::abi::{Layout, abi};
use super::files::Files;
use super::kernel::Kernel;
use super::process::Process;
use super::signals::{Cause, Signal, Signals};
use super::space::Backup;
use super::threads::Thread;
use super::traps::SI_KERNEL;
use super::{Ending, Error, FIRST_THREAD, Launch, LoadError, Observer, View, load};
use crate::cpu::memory::pages;

/// Where no ordinary program has anything.
fn layout(arch: Arch) -> Layout {
    let program_base = if arch == Arch::Arm {
        0xc800_0000
    } else {
        0x3000_0000_0000
    };
    Layout {
        program_base,
        mappings_top: program_base + 0x1800_0000,
        stack_top: program_base + 0x2000_0000,
    }
}

/// The type of the observer that a resident does not have.
enum Nobody {}

impl Observer for Nobody {
    fn step(&mut self, _: &mut View, _: Span) -> ControlFlow<Ending> {
        match *self {}
    }

    fn forget(&mut self, _: Span) {}

    fn print(&mut self, _: &[u8]) {}
}

/// The state from which every run starts.
struct Rest {
    memory: Backup,
    heap: Span,
    files: Files,
    signals: Signals,
    thread: Thread,
}

impl Rest {
    fn of(kernel: &Kernel, thread: Thread) -> Self {
        Self {
            memory: kernel.space.back_up(own_memory(kernel.arch)),
            heap: kernel.heap,
            files: kernel.files.clone(),
            signals: kernel.signals.clone(),
            thread,
        }
    }
}

/// A program that is ready for a signal.
pub struct Resident {
    process: Process<'static, Nobody>,
    rest: Rest,
    mailbox: u64,
}

impl Resident {
    /// Runs a program to its first hand-over. The inner error says why it did not get there.
    pub fn start(launch: &Launch) -> Result<Result<Self, String>, Error> {
        let kernel = match load::load(launch, layout) {
            Ok(kernel) => kernel,
            Err(LoadError::Invalid(cause)) => return Ok(Err(cause)),
            Err(LoadError::Shortage(shortage)) => return Err(shortage.into()),
        };
        let mut process = Process::new(kernel, None)?;
        let ending = process.run(launch.budget)?;
        let shared = process.shared.borrow();
        if ending != Ending::Exited(0) {
            let output = String::from_utf8_lossy(&shared.unheard);
            let last_line = output.lines().next_back().map(String::from);
            return Ok(Err(last_line.unwrap_or_else(|| format!("{ending:x?}"))));
        }
        let kernel = &shared.kernel;
        let mut thread = kernel.thread().clone();
        thread.call = None;
        let registers = thread.context.registers();
        let mailbox = thread.context.general[abi(kernel.arch).arguments[1]];
        let rest = Rest::of(kernel, thread);
        drop(shared);
        let mut resident = Self {
            process,
            rest,
            mailbox,
        };
        // A first signal, in its own state, lets it do once what it would otherwise do every time.
        resident.reset();
        if resident.interrupt(&registers, launch.budget)? == Ending::Exited(0) {
            let thread = resident.rest.thread.clone();
            resident.rest = Rest::of(&resident.process.shared.borrow().kernel, thread);
        }
        Ok(Ok(resident))
    }

    /// The address that it handed over.
    pub fn mailbox(&self) -> u64 {
        self.mailbox
    }

    /// Where its own code, data and stacks are.
    pub fn own_memory(&self) -> Span {
        own_memory(self.rest.thread.context.arch)
    }

    /// Undoes the last run, so that no answer depends on an earlier one. What [`Self::map`] has added stays.
    pub fn reset(&mut self) {
        let kernel = &mut self.process.shared.borrow_mut().kernel;
        kernel.space.restore(&self.rest.memory);
        kernel.heap = self.rest.heap;
        kernel.files = self.rest.files.clone();
        kernel.signals = self.rest.signals.clone();
        kernel.threads = [(FIRST_THREAD, self.rest.thread.clone())].into();
        kernel.current = FIRST_THREAD;
    }

    /// Maps readable pages of zeros outside its own memory, in place of what was there.
    pub fn map(&mut self, span: Span) {
        let space = &mut self.process.shared.borrow_mut().kernel.space;
        space.map(pages(span), Prot::READ, None);
    }

    /// Takes back a [`Self::map`].
    pub fn unmap(&mut self, span: Span) {
        self.process
            .shared
            .borrow_mut()
            .kernel
            .space
            .unmap(pages(span));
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
}

fn own_memory(arch: Arch) -> Span {
    let layout = layout(arch);
    Span::new(layout.program_base, layout.stack_top - layout.program_base)
}
