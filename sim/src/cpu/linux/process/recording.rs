//! The hooks that add stores and cache instructions to a recording.

use understudy_model::cpu::Span;
use unicorn_engine::{HookType, Prot, Unicorn, uc_error};

use super::{Process, Shared};
use crate::cpu::ffi;
use crate::cpu::linux::recording::{Invalidation, Operation};
use crate::cpu::linux::space::WATCHED_FRAMES;
use crate::cpu::linux::{Observer, abi};

impl<O: Observer> Process<'_, O> {
    /// Code that is translated from now on takes unicorn's slow path for every access, so this is best done late.
    /// Earlier code is seen too, because stores to a page with a hook always take that path.
    pub fn install_store_hook(&mut self) -> Result<(), uc_error> {
        let shared = self.shared.clone();
        self.engine.add_mem_hook(
            HookType::MEM_WRITE,
            WATCHED_FRAMES.start,
            WATCHED_FRAMES.end - 1,
            move |engine, _, physical, len, value| {
                shared
                    .borrow_mut()
                    .record_store(engine, physical, len, value as u64);
                true
            },
        )?;
        Ok(())
    }

    /// It sees only the cache instructions of the code that is mapped now.
    pub fn install_invalidation_hooks(&mut self) -> Result<(), uc_error> {
        let invalidations = self.shared.borrow().invalidations();
        if invalidations.is_empty() {
            return Ok(());
        }
        for (address, invalidation) in invalidations {
            let shared = self.shared.clone();
            self.engine
                .add_code_hook(address, address, move |engine, _, _| {
                    shared
                        .borrow_mut()
                        .record_invalidation(engine, invalidation);
                })?;
        }
        // What has been translated knows no new hook.
        self.engine.ctl_flush_tb()
    }
}

impl<O: Observer> Shared<'_, O> {
    fn record_store(&mut self, engine: &mut Unicorn<()>, physical: u64, len: usize, value: u64) {
        self.repair_it_state(engine);
        let kernel = &mut self.kernel;
        if let Some(address) = kernel.space.watched_address(physical) {
            let bytes = kernel.cpu.byte_order().bytes(value, len.min(8));
            kernel.record(Operation::Store(address, bytes));
        }
    }

    fn record_invalidation(&mut self, engine: &Unicorn<()>, invalidation: Invalidation) {
        let cpu = self.kernel.cpu;
        let value = |number: u8| ffi::get(engine, abi::general_register(cpu, number.into()));
        let parts = invalidation.registers.into_iter().flatten();
        let sum = parts.fold(0_u64, |sum, number| {
            sum.wrapping_add(value(number).unwrap_or(0) as u64)
        });
        let address = sum & cpu.address_max();
        let line = abi::abi(cpu).cache_line_len;
        self.kernel
            .record_flush(Span::new(address - address % line, line));
    }

    fn invalidations(&self) -> Vec<(u64, Invalidation)> {
        let cpu = self.kernel.cpu;
        let space = &self.kernel.space;
        let mut found = Vec::new();
        if cpu.instruction_alignment() != 4 {
            return found;
        }
        for (span, area) in space.areas() {
            if area.protection & Prot::EXEC == Prot::NONE {
                continue;
            }
            let code = space.bytes(span).unwrap_or_default();
            for (address, word) in (span.address..).step_by(4).zip(code.chunks(4)) {
                let word = cpu.byte_order().number(word) as u32;
                if let Some(invalidation) = Invalidation::decode(cpu, word) {
                    found.push((address, invalidation));
                }
            }
        }
        found
    }
}
