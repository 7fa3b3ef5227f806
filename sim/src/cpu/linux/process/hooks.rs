//! What happens while the CPU runs: addresses are translated, and instructions counted and shown.

use std::ops::ControlFlow::Break;

use understudy_model::cpu::{Cpu, Span};
use unicorn_engine::{MemType, Prot, RegisterX86, TlbEntry, Unicorn};

use super::Shared;
use crate::cpu::arm;
use crate::cpu::linux::kernel::News;
use crate::cpu::linux::traps::Trap;
use crate::cpu::linux::{Observer, View};
use crate::cpu::memory::PAGE;
use crate::cpu::watch::INSTRUCTION_LEN_MAX;

/// The most bytes in a Thumb `it` block, with the `it`.
const IT_BLOCK_LEN_MAX: u64 = 18;

/// A fuzzer learns nothing from more blocks of one run.
const BLOCKS_MAX: usize = 1 << 16;
const UNHEARD_LEN_MAX: usize = 4096;

/// Linux has AArch64 ignore the top byte of a pointer to data.
const TAG: u64 = 0xff << 56;

impl<O: Observer> Shared<'_, O> {
    pub fn stop(&mut self, engine: &mut Unicorn<()>, trap: Trap) {
        self.trap.get_or_insert(trap);
        // unicorn may still call the hook of the next instruction, and in an `it` block even runs on.
        self.count_max = 0;
        let _ = engine.emu_stop();
    }

    pub fn repair_it_state(&self, engine: &mut Unicorn<()>) {
        if self.kernel.cpu == Cpu::Arm {
            arm::clear_it_state(engine);
        }
    }

    /// On Arm, unicorn's own pages are a quarter of Linux's.
    pub fn translate(
        &mut self,
        engine: &mut Unicorn<()>,
        mut address: u64,
        kind: MemType,
    ) -> Option<TlbEntry> {
        if kind != MemType::FETCH {
            self.repair_it_state(engine);
        }
        if self.kernel.cpu == Cpu::Aarch64 && kind != MemType::FETCH {
            address &= !TAG;
        }
        let (space, page) = (&mut self.kernel.space, address - address % PAGE);
        let mut perms = space
            .area(page)
            .map_or(Prot::NONE, |(_, area)| area.protection);
        if let Some(recording) = &self.kernel.recording
            && recording.conditions.are_always_writable
            && space.is_any_watched(Span::new(page, 1))
        {
            perms |= Prot::WRITE;
        }
        let needed = match kind {
            MemType::FETCH => Prot::EXEC,
            MemType::WRITE => Prot::WRITE,
            _ => Prot::ALL,
        };
        if perms & needed != Prot::NONE
            && let Some(physical) = space.touch(page, kind == MemType::FETCH)
        {
            if kind == MemType::WRITE {
                space.mark_changed(page);
            }
            if self.is_probing && perms & Prot::WRITE != Prot::NONE {
                let bytes = space.pool.bytes()[physical..][..PAGE as usize].to_vec();
                self.probed_pages.push((physical, bytes));
            }
            return Some(TlbEntry {
                paddr: physical as u64 + address % PAGE,
                perms: (perms | Prot::READ) & space.settled_rights(page),
            });
        }
        self.refused = Some((address, kind));
        (self.is_probing && kind != MemType::FETCH).then_some(TlbEntry {
            paddr: self.nowhere() + address % PAGE,
            perms: Prot::READ | Prot::WRITE,
        })
    }

    /// Decides about an instruction that comes after the end of a turn. It is false if it must not run.
    #[cold]
    fn may_run_on(&mut self, engine: &mut Unicorn<()>, address: u64) -> bool {
        // unicorn cannot stop inside a Thumb `it` block, so on ARM a turn ends after a branch.
        let distance = address.wrapping_sub(self.last.address);
        let may_be_in_block =
            self.kernel.cpu == Cpu::Arm && (1..=IT_BLOCK_LEN_MAX).contains(&distance);
        let is_last_turn = self.count >= self.kernel.budget;
        if may_be_in_block && !is_last_turn && self.trap.is_none() && !self.is_probing {
            return true;
        }
        self.stop(engine, Trap::Preempted(address));
        false
    }

    #[inline]
    pub fn step(&mut self, engine: &mut Unicorn<()>, address: u64, len: u32) {
        if self.count >= self.count_max && !self.may_run_on(engine, address) {
            return;
        }
        self.count += 1;
        if self.is_probing {
            return;
        }
        self.has_started |= address == self.kernel.entry;
        if address == self.kernel.features.getauxval {
            self.kernel
                .features
                .see_getauxval(engine, &self.kernel.space);
        }
        if let Some(flags) = &mut self.flags_before {
            *flags = engine.reg_read(RegisterX86::RFLAGS).unwrap_or(0);
        }
        // unicorn gives an invalid instruction a length that is no length.
        let is_invalid = len as usize > INSTRUCTION_LEN_MAX;
        self.last = Span::new(address, if is_invalid { 1 } else { len.into() });
        let mut view = View {
            space: &self.kernel.space,
            engine,
            batches: &mut self.batches,
        };
        if let Some(observer) = &mut self.observer
            && let Break(ending) = observer.step(&mut view, self.last)
        {
            self.stop(engine, Trap::End(ending));
        }
    }

    /// Counts four bytes as an instruction.
    #[inline]
    pub fn enter_block(&mut self, engine: &mut Unicorn<()>, address: u64, len: u32) {
        self.last = Span::new(address, len.into());
        if let Some(blocks) = &mut self.blocks
            && blocks.len() < BLOCKS_MAX
        {
            blocks.push(address);
        }
        if self.count >= self.count_max {
            self.stop(engine, Trap::Preempted(address));
        }
        self.count += u64::from(len / 4 + 1);
    }

    /// A physical page that has no memory.
    pub fn nowhere(&self) -> u64 {
        self.kernel.space.layout.memory_len as u64
    }

    /// Where the last block of code that has run starts: a file's name, and an offset in it.
    pub fn place(&self) -> String {
        let address = self.last.address;
        match self.kernel.space.origin(address) {
            Some((path, offset)) => {
                let name = path.file_name().unwrap_or_default();
                format!("{}+{offset:#x}", name.display())
            }
            None => format!("{address:#x}"),
        }
    }

    pub fn tell_observer(&mut self) {
        let news = self.kernel.news.drain(..);
        let stale_code = self.kernel.space.stale_code.drain(..);
        let Some(observer) = &mut self.observer else {
            for one in news {
                if let News::Printed(bytes) = one {
                    self.unheard.extend(bytes);
                    let excess = self.unheard.len().saturating_sub(UNHEARD_LEN_MAX);
                    self.unheard.drain(..excess);
                }
            }
            return;
        };
        for page in stale_code {
            observer.forget(Span::new(page, PAGE));
        }
        for one in news {
            match one {
                News::Printed(bytes) => observer.print(&bytes),
                News::Switched(thread) => observer.switch_thread(thread),
                News::Ended(thread) => observer.end_thread(thread),
                News::Interrupted(registers) => observer.enter_handler(&registers),
                News::Resumed => observer.leave_handler(),
            }
        }
    }
}
