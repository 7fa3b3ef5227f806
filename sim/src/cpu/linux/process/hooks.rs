//! What happens while the CPU runs: addresses are translated, and instructions counted and shown.

use std::ops::ControlFlow::Break;

use understudy_model::cpu::Span;
use understudy_model::frames::Arch;
use unicorn_engine::{MemType, Prot, RegisterARM, RegisterX86, TlbEntry, Unicorn};

use super::{NOWHERE, Shared};
use crate::cpu::linux::kernel::News;
use crate::cpu::linux::traps::Trap;
use crate::cpu::linux::{Observer, View};
use crate::cpu::memory::PAGE;
use crate::cpu::watch::INSTRUCTION_LEN_MAX;

/// The most bytes in a Thumb `it` block, with the `it`.
const IT_BLOCK_LEN_MAX: u64 = 18;

/// Linux has AArch64 ignore the top byte of a pointer to data.
const TAG: u64 = 0xff << 56;
/// The bits of ARM's status register that hold the state of an `it` block.
const IT_STATE: u64 = 0x0600_fc00;

/// For each load or store that misses its TLB, unicorn writes the state of the `it` block to the status register.
/// Translated code counts on zeros there, so the next block of code would run under the old condition.
fn clear_it_state(engine: &mut Unicorn<()>) {
    if let Ok(status) = engine.reg_read(RegisterARM::CPSR)
        && status & IT_STATE != 0
    {
        let _ = engine.reg_write(RegisterARM::CPSR, status & !IT_STATE);
    }
}

impl<O: Observer> Shared<'_, O> {
    pub fn stop(&mut self, engine: &mut Unicorn<()>, trap: Trap) {
        self.trap.get_or_insert(trap);
        // unicorn may still call the hook of the next instruction, and in an `it` block even runs on.
        self.count_max = 0;
        let _ = engine.emu_stop();
    }

    /// On Arm, unicorn's own pages are a quarter of Linux's.
    pub fn translate(
        &mut self,
        engine: &mut Unicorn<()>,
        mut address: u64,
        kind: MemType,
    ) -> Option<TlbEntry> {
        if self.kernel.arch == Arch::Arm && kind != MemType::FETCH {
            clear_it_state(engine);
        }
        if self.kernel.arch == Arch::Aarch64 && kind != MemType::FETCH {
            address &= !TAG;
        }
        let (space, page) = (&mut self.kernel.space, address - address % PAGE);
        let perms = space
            .area(page)
            .map_or(Prot::NONE, |(_, area)| area.protection);
        let needed = match kind {
            MemType::FETCH => Prot::EXEC,
            MemType::WRITE => Prot::WRITE,
            _ => Prot::ALL,
        };
        if perms & needed != Prot::NONE
            && let Some(physical) = space.touch(page, perms & Prot::EXEC != Prot::NONE)
        {
            if self.is_probing && perms & Prot::WRITE != Prot::NONE {
                let bytes = space.pool.bytes()[physical..][..PAGE as usize].to_vec();
                self.probed_pages.push((physical, bytes));
            }
            return Some(TlbEntry {
                paddr: physical as u64 + address % PAGE,
                perms: perms | Prot::READ,
            });
        }
        self.refused = Some((address, kind));
        (self.is_probing && kind != MemType::FETCH).then_some(TlbEntry {
            paddr: NOWHERE + address % PAGE,
            perms: Prot::READ | Prot::WRITE,
        })
    }

    /// Decides about an instruction that comes after the end of a turn. It is false if it must not run.
    #[cold]
    fn may_run_on(&mut self, engine: &mut Unicorn<()>, address: u64) -> bool {
        // unicorn cannot stop inside a Thumb `it` block, so on ARM a turn ends after a branch.
        let distance = address.wrapping_sub(self.last.address);
        let may_be_in_block =
            self.kernel.arch == Arch::Arm && (1..=IT_BLOCK_LEN_MAX).contains(&distance);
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
        if self.count >= self.count_max {
            self.stop(engine, Trap::Preempted(address));
        }
        self.count += u64::from(len / 4 + 1);
    }

    pub fn tell_observer(&mut self) {
        let news = self.kernel.news.drain(..);
        let stale_code = self.kernel.space.stale_code.drain(..);
        let Some(observer) = &mut self.observer else {
            for one in news {
                if let News::Printed(bytes) = one {
                    self.unheard = bytes;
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
