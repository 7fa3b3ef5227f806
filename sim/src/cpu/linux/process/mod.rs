//! Runs the CPU until it traps, lets the kernel answer, and runs whichever thread is next.

mod hooks;
mod recording;

use std::cell::RefCell;
use std::ops::ControlFlow::Break;
use std::rc::Rc;

use understudy_model::code::{Arch, slot};
use understudy_model::cpu::{Cpu, Span};
use unicorn_engine::{HookType, MemType, RegisterPPC, RegisterX86, Unicorn, X86Insn, uc_error};

use super::kernel::Kernel;
use super::traps::Trap;
use super::{Ending, Finished, Observer, abi, kernel_code};
use crate::cpu::ffi::{self, Batch};
use crate::cpu::memory::PAGE;
use crate::cpu::{Error, Machine, Snapshot, engine, family};

/// What the hooks share.
pub struct Shared<'a, O> {
    pub kernel: Kernel,
    /// Without one, the CPU runs whole blocks of instructions, which is many times faster.
    observer: Option<&'a mut O>,
    /// What the program printed last, if there is no observer.
    pub unheard: Vec<u8>,
    /// The start of each block that has run, if a fuzzer wants them.
    pub blocks: Option<Vec<u64>>,
    batches: [Batch; 3],
    has_started: bool,
    /// The instruction that ran last, or the block.
    pub last: Span,
    /// Instructions since the CPU was started, and after how many it must stop.
    count: u64,
    count_max: u64,
    trap: Option<Trap>,
    /// The page that the CPU was last refused.
    refused: Option<(u64, MemType)>,
    /// unicorn loses x86's flags in a fault, so they are read before each instruction if a handler may need them.
    flags_before: Option<u64>,
    /// Set while a faulting instruction runs again, to show which byte it wanted.
    is_probing: bool,
    /// The physical pages that it could write to meanwhile, as they were.
    probed_pages: Vec<(usize, Vec<u8>)>,
}

pub struct Process<'a, O> {
    /// It is dropped before the memory that it uses.
    engine: Unicorn<'a, ()>,
    pub shared: Rc<RefCell<Shared<'a, O>>>,
    /// A CPU of the same kind, which answers `cpuid`.
    spare: Machine,
    booted: Snapshot,
}

impl<'a, O: Observer> Process<'a, O> {
    pub fn new(kernel: Kernel, observer: Option<&'a mut O>) -> Result<Self, Error> {
        let cpu = kernel.cpu;
        let batch = |wanted: fn(usize) -> bool| {
            let registers = |arch: Arch| {
                let slots = arch.slots().filter(move |slot| wanted(*slot));
                slots.map(move |slot| (slot, abi::register(arch, slot)))
            };
            Batch::new(Arch::of(cpu).into_iter().flat_map(registers))
        };
        let shared = Shared {
            last: Span::new(kernel.thread().context.pc, 0),
            kernel,
            observer,
            unheard: Vec::new(),
            blocks: None,
            batches: [
                batch(|slot| slot < slot::SCRATCH && !slot::FLOATS.contains(&slot)),
                batch(|slot| slot::FLOATS.contains(&slot)),
                batch(|slot| slot >= slot::SCRATCH),
            ],
            has_started: false,
            count: 0,
            count_max: 0,
            trap: None,
            refused: None,
            flags_before: None,
            is_probing: false,
            probed_pages: Vec::new(),
        };
        let buffer_len = shared.kernel.space.layout.translator_buffer_len;
        let spare = Machine::new(cpu)?;
        let mut engine = engine::start(family(cpu), buffer_len, ())?;
        #[allow(unsafe_code)]
        // SAFETY: the engine never leaves the process, whose `shared` owns the pool and never
        // replaces it. The pool is borrowed only through that cell, by hooks and between runs,
        // while the CPU stands still. Nothing asks the engine for memory.
        unsafe {
            shared.kernel.space.pool.attach(&mut engine)?;
        }
        let mut process = Self {
            engine,
            shared: Rc::new(RefCell::new(shared)),
            booted: spare.save()?,
            spare,
        };
        process.install_hooks(cpu)?;
        if cpu.is_powerpc() {
            // Its snapshot points to tables that belong to the other engine. All that matters of it is one register.
            let mode = ffi::get(&process.spare.engine, RegisterPPC::MSR.into())?;
            ffi::set(&mut process.engine, RegisterPPC::MSR.into(), mode)?;
        } else {
            process.engine.context_restore(&process.booted.0)?;
        }
        if cpu == Cpu::I386 {
            process.point_at_descriptor_table()?;
        }
        Ok(process)
    }

    /// Thread-local storage is a segment there.
    fn point_at_descriptor_table(&mut self) -> Result<(), uc_error> {
        let table = kernel_code::page(&self.shared.borrow().kernel.space);
        // A `uc_x86_mmr`: a selector, a base, and a limit with flags.
        let register = [0, table, PAGE - 1].map(u64::to_le_bytes);
        self.engine
            .reg_write_long(RegisterX86::GDTR, register.as_flattened())
    }

    /// Saves the registers that a thread's context may lack.
    pub fn save(&self) -> Result<Snapshot, Error> {
        Ok(Snapshot(self.engine.context_init()?))
    }

    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        Ok(self.engine.context_restore(&snapshot.0)?)
    }

    fn install_hooks(&mut self, cpu: Cpu) -> Result<(), uc_error> {
        let engine = &mut self.engine;
        let shared = self.shared.clone();
        engine.add_tlb_hook(1, 0, move |engine, page, kind| {
            shared.borrow_mut().translate(engine, page, kind)
        })?;
        let shared = self.shared.clone();
        engine.add_intr_hook(move |engine, number| {
            shared.borrow_mut().stop(engine, Trap::Exception(number))
        })?;
        let shared = self.shared.clone();
        let is_observed = shared.borrow().observer.is_some();
        if is_observed {
            engine.add_code_hook(1, 0, move |engine, address, len| {
                shared.borrow_mut().step(engine, address, len)
            })?;
        } else {
            engine.add_block_hook(1, 0, move |engine, address, len| {
                shared.borrow_mut().enter_block(engine, address, len)
            })?;
        }
        if cpu != Cpu::X86_64 {
            return Ok(());
        }
        let mut trapped = vec![X86Insn::SYSCALL];
        if is_observed {
            trapped.extend([X86Insn::CPUID, X86Insn::RDTSC, X86Insn::RDTSCP]);
        }
        // Whether unicorn then runs the instruction does not matter: the kernel overwrites its results.
        for instruction in trapped {
            let shared = self.shared.clone();
            engine.add_insn_sys_hook(instruction, 1, 0, move |engine| {
                let read = |register| engine.reg_read(register).unwrap_or(0);
                let trap = match instruction {
                    X86Insn::CPUID => Trap::Cpuid(read(RegisterX86::EAX), read(RegisterX86::ECX)),
                    X86Insn::SYSCALL => Trap::Syscall,
                    _ => Trap::TimeStamp(instruction == X86Insn::RDTSCP),
                };
                shared.borrow_mut().stop(engine, trap)
            })?;
        }
        Ok(())
    }

    /// Runs at most about `budget` instructions.
    pub fn run(&mut self, budget: u64) -> Result<Ending, Error> {
        self.shared.borrow_mut().kernel.budget = budget;
        loop {
            let turn = self.shared.borrow_mut().kernel.schedule();
            self.shared.borrow_mut().tell_observer();
            let trap = match turn {
                Ok(count_max) => self.run_to_trap(count_max)?,
                Err(ending) => return Ok(ending),
            };
            let shared = &mut *self.shared.borrow_mut();
            let outcome = shared.kernel.answer(trap, shared.last, &mut self.spare)?;
            if let Break(ending) = outcome {
                shared.tell_observer();
                return Ok(ending);
            }
        }
    }

    pub fn finish(self, ending: Ending) -> Finished {
        let shared = self.shared.borrow();
        Finished {
            ending,
            last: shared.last,
            has_started: shared.has_started,
            notes: shared.kernel.notes.clone(),
            hidden_features: shared.kernel.features.hidden(),
        }
    }

    /// Runs the current thread until a hook or an exception stops it.
    fn resume(&mut self, count_max: u64) -> Result<(), Error> {
        let mut shared = self.shared.borrow_mut();
        if std::mem::take(&mut shared.kernel.space.has_changed) {
            self.engine.ctl_flush_tlb()?;
        }
        if shared.kernel.thread().context.is_whole() {
            // This clears the exclusive monitor, and x86's memory of an earlier exception.
            self.engine.context_restore(&self.booted.0)?;
        }
        let start = shared.kernel.thread_mut().context.load(&mut self.engine)?;
        shared.count = 0;
        shared.count_max = count_max;
        shared.trap = None;
        shared.refused = None;
        drop(shared);
        // The hooks say why it has stopped.
        let _ = self.engine.emu_start(start, 0, 0, 0);
        Ok(())
    }

    fn run_to_trap(&mut self, count_max: u64) -> Result<Trap, Error> {
        let mut shared = self.shared.borrow_mut();
        let is_observed = shared.observer.is_some();
        let handles_faults = is_observed && shared.kernel.has_handler(libc::SIGSEGV);
        shared.flags_before = if handles_faults && shared.kernel.cpu == Cpu::X86_64 {
            Some(0)
        } else {
            None
        };
        drop(shared);
        self.resume(count_max)?;

        let mut shared = self.shared.borrow_mut();
        let (count, flags_before) = (shared.count, shared.flags_before);
        shared.kernel.charge(count);
        shared.kernel.thread_mut().context.save(&self.engine)?;
        if let Some(trap) = shared.trap.take() {
            return Ok(trap);
        }
        let Some((mut address, kind)) = shared.refused else {
            return Ok(Trap::Undefined);
        };
        if kind == MemType::FETCH {
            address = address.max(shared.kernel.thread().context.pc);
        } else if handles_faults {
            let context = &mut shared.kernel.thread_mut().context;
            context.flags = flags_before.unwrap_or(context.flags);
            drop(shared);
            address |= self.offset_of_fault()?;
        }
        Ok(Trap::Fault(address, kind))
    }

    /// unicorn names only the page of a fault. It names the byte if the page leads to no memory.
    fn offset_of_fault(&mut self) -> Result<u64, Error> {
        let offset = Rc::new(RefCell::new(None));
        let found = offset.clone();
        let nowhere = self.shared.borrow().nowhere();
        let hook = self.engine.add_mem_hook(
            HookType::MEM_UNMAPPED,
            nowhere,
            nowhere + PAGE - 1,
            move |_, _, physical, _, _| {
                found.borrow_mut().get_or_insert(physical % PAGE);
                false
            },
        )?;
        self.engine.ctl_flush_tlb()?;
        self.shared.borrow_mut().is_probing = true;
        self.resume(1)?;
        let shared = &mut *self.shared.borrow_mut();
        shared.is_probing = false;
        // A store across two pages has now written its first half.
        while let Some((physical, bytes)) = shared.probed_pages.pop() {
            shared.kernel.space.pool.bytes_mut()[physical..][..bytes.len()].copy_from_slice(&bytes);
        }
        self.engine.remove_hook(hook)?;
        self.engine.ctl_flush_tlb()?;
        Ok(offset.take().unwrap_or(0))
    }
}
