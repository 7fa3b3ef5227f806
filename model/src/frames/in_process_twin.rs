//! How libgcc, libunwind and LLVM's libunwind walk their own process's stack, defects included.

use std::cell::RefCell;
use std::rc::Rc;

use super::reference::Code;
use super::row::{Cfa, Row};
use super::{Arch, Backtrace, Memory, Registers, Sample, slot};
use crate::ByteOrder::Little;

const PAGE: u64 = 4096;
/// How far above the last frame libunwind believes a frame pointer.
const GUESS_DISTANCE_MAX: u64 = 0x4000;

/// Which one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwinder {
    /// `_Unwind_Backtrace` of libgcc 14.
    Libgcc,
    /// `unw_step` of libunwind 1.8.
    Libunwind,
    /// `_Unwind_Backtrace` of LLVM 19.
    Llvm,
}

/// What a walk comes to.
pub struct Walk {
    /// The callers up to its end, or up to its crash.
    pub backtrace: Backtrace,
    /// If it crashes, the pages that it could not read. It faults on one of them.
    pub faulting_pages: Vec<u64>,
}

/// The whole pages of a sample's stack and modules.
struct Pages<'a, C> {
    sample: &'a Sample,
    code: &'a C,
    refused: RefCell<Vec<u64>>,
}

impl<C: Code> Pages<'_, C> {
    fn byte(&self, address: u64) -> Option<u8> {
        let shares_page =
            |start: u64, end: u64| (start / PAGE..end.div_ceil(PAGE)).contains(&(address / PAGE));
        let stack = &self.sample.stack;
        if shares_page(stack.address, stack.address + stack.bytes.len() as u64) {
            return Some(stack.number(address, 1).unwrap_or(0) as u8);
        }
        if self
            .sample
            .modules
            .iter()
            .any(|module| shares_page(module.start, module.end))
        {
            return Some(
                self.code
                    .before(address + 1, 1)
                    .first()
                    .copied()
                    .unwrap_or(0),
            );
        }
        self.refused.borrow_mut().push(address - address % PAGE);
        None
    }
}

impl<C: Code> Memory for Pages<'_, C> {
    fn number(&self, address: u64, len: u64) -> Option<u64> {
        if let Some(number) = self.sample.stack.number(address, len) {
            return Some(number);
        }
        let bytes = (0..len).map(|offset| self.byte(address.wrapping_add(offset)));
        Some(Little.number(&bytes.collect::<Option<Vec<u8>>>()?))
    }
}

/// Why a walk ends.
enum End {
    Done,
    Error,
    Crash,
}

struct Walker<'a, C> {
    memory: Pages<'a, C>,
    /// `pacia`, if the unwinder checks a signature as it removes it.
    sign: Option<&'a dyn Fn(u64, u64) -> u64>,
    registers: Registers,
    /// A bit for each slot that is saved where it cannot be read, or is not known at all.
    lost: u32,
    /// The last canonical frame address.
    cfa: u64,
    callers: Vec<u64>,
}

/// Walks a sample as an unwinder does. `sign` is the CPU's `pacia`, of an address and a stack pointer.
pub fn walk(
    sample: &Sample,
    code: &impl Code,
    unwinder: Unwinder,
    sign: &dyn Fn(u64, u64) -> u64,
) -> Walk {
    let mut walker = Walker {
        memory: Pages {
            sample,
            code,
            refused: RefCell::default(),
        },
        sign: (unwinder != Unwinder::Libunwind).then_some(sign),
        registers: sample.registers.clone(),
        lost: 0,
        cfa: sample.registers.sp(),
        callers: Vec::new(),
    };
    let mut end = End::Done;
    while walker.callers.len() < 2 * sample.depth_max {
        let stepped = match (unwinder, sample.arch()) {
            (Unwinder::Libgcc, _) => walker.step_as_libgcc(),
            (Unwinder::Llvm, _) => walker.step_as_llvm(),
            (Unwinder::Libunwind, Arch::X86_64) => walker.step_as_libunwind_on_x86(),
            (Unwinder::Libunwind, _) => walker.step_as_libunwind_on_arm(),
        };
        if let Err(reason) = stepped {
            end = reason;
            break;
        }
        walker.callers.push(walker.registers.pc);
    }
    let mut walk = Walk {
        backtrace: Backtrace::new(walker.callers),
        faulting_pages: Vec::new(),
    };
    match end {
        End::Done => {}
        End::Error => walk.backtrace.unsure = true,
        End::Crash => walk.faulting_pages = walker.memory.refused.into_inner(),
    }
    walk
}

impl<C: Code> Walker<'_, C> {
    fn get(&self, slot: usize) -> Option<u64> {
        let is_lost = slot < slot::SCRATCH && self.lost >> slot & 1 == 1;
        (!is_lost).then_some(self.registers.slots[slot])
    }

    /// The row for the current frame. A return address is past its call.
    fn row(&self) -> Option<Rc<Row>> {
        let is_caller = !self.callers.is_empty();
        self.memory
            .code
            .row(self.registers.pc.wrapping_sub(is_caller.into()))
    }

    /// What `xpaci` or `autia` makes of a return address. A wrong signature leaves an error in two bits.
    fn unsigned(&self, address: u64) -> u64 {
        // Only in the lower half of the address space is the top byte no part of the signature.
        let (stripped, error) = if address >> 55 & 1 == 1 {
            (address | 0xffff << 48, 61)
        } else {
            (address & !(0x7f << 48), 53)
        };
        match self.sign {
            Some(sign) if sign(stripped, self.cfa) != address => {
                stripped & !(3 << error) | 1 << error
            }
            _ => stripped,
        }
    }

    /// Moves to the caller. The link register keeps its signature. `unreadable` is what a bad address leads to.
    fn apply(&mut self, row: &Row, unreadable: End) -> Result<(), End> {
        if matches!(row.cfa, Cfa::Offset(base, _) if self.get(base).is_none()) {
            return Err(unreadable);
        }
        if row.is_outermost() {
            return Err(End::Done);
        }
        let unsigned = Row {
            is_signed: false,
            ..row.clone()
        };
        let recovered = unsigned.apply(&self.registers, &self.memory);
        for (slot, _) in &row.places {
            self.lost &= !(1 << slot);
        }
        self.lost |= recovered.unreadable;
        self.registers.slots[..slot::SCRATCH].copy_from_slice(&recovered.call.0);
        self.cfa = self.registers.sp();
        self.registers.pc = self.get(slot::LINK).ok_or(unreadable)?;
        if row.is_signed {
            self.registers.pc = self.unsigned(self.registers.pc);
        }
        if self.registers.pc == 0 {
            return Err(End::Done);
        }
        Ok(())
    }

    /// Where it has no table, it reads the code to see whether that returns from a signal.
    fn step_as_libgcc(&mut self) -> Result<(), End> {
        let row = self.row().ok_or(End::Done)?;
        self.apply(&row, End::Crash)?;
        let pc = self.registers.pc;
        let is_instruction = self.registers.arch == Arch::X86_64 || pc.is_multiple_of(4);
        if self.memory.code.row(pc - 1).is_none() && is_instruction {
            self.memory.byte(pc).ok_or(End::Crash)?;
        }
        Ok(())
    }

    /// It finds the interrupted instruction's function, but stops one row short in it.
    /// It lists no frame that has no table.
    fn step_as_llvm(&mut self) -> Result<(), End> {
        let (code, pc) = (self.memory.code, self.registers.pc);
        let mut row = self.row().ok_or(End::Done)?;
        if self.callers.is_empty() && code.function(pc) != Some(pc) {
            row = code.row(pc.wrapping_sub(1)).unwrap_or(row);
        }
        let link = self.registers.slots[slot::LINK];
        let applied = self.apply(&row, End::Crash);
        if self.lost != 0 {
            return Err(End::Crash);
        }
        applied?;

        self.registers.slots[slot::LINK] = link;
        if code.row(self.registers.pc - 1).is_none() {
            return Err(End::Done);
        }
        Ok(())
    }

    /// Its cache knows a row by the pc alone, so a return address gets the interrupted instruction's.
    fn cached_row(&self) -> Option<Rc<Row>> {
        let interrupted = self.memory.sample.registers.pc;
        if self.registers.pc == interrupted {
            self.memory.code.row(interrupted)
        } else {
            self.row()
        }
    }

    /// It is false if neither the pc nor the CFA has changed.
    fn apply_as_libunwind(&mut self, row: &Row, unreadable: End) -> Result<bool, End> {
        let before = (self.registers.pc, self.cfa);
        self.apply(row, unreadable)?;
        Ok(before != (self.registers.pc, self.cfa))
    }

    /// It stops once x29 is zero. Where a table fails it, it takes the link register, once.
    fn step_as_libunwind_on_arm(&mut self) -> Result<(), End> {
        if self.memory.number(self.registers.pc, 8).is_none() {
            self.registers.pc = self.get(slot::LINK).unwrap_or(self.registers.pc);
        }
        if let Some(row) = self.cached_row()
            && self.apply_as_libunwind(&row, End::Crash)?
        {
            return match self.get(slot::FP) {
                None => Err(End::Crash),
                Some(0) => Err(End::Done),
                Some(_) => Ok(()),
            };
        }
        self.registers.pc = self
            .get(slot::LINK)
            .filter(|link| *link != 0)
            .ok_or(End::Done)?;
        self.lost |= 1 << slot::LINK;
        Ok(())
    }

    /// It checks every address. Without a table it tries the word at sp, and then the frame pointer.
    fn step_as_libunwind_on_x86(&mut self) -> Result<(), End> {
        if let Some(row) = self.cached_row() {
            let has_moved = self.apply_as_libunwind(&row, End::Error)?;
            return if has_moved { Ok(()) } else { Err(End::Error) };
        }
        let word = |address| self.memory.number(address, 8);
        let (fp, sp) = (self.get(slot::FP).ok_or(End::Error)?, self.registers.sp());
        let is_wild = word(self.registers.pc).is_none();
        let on_top = word(sp).filter(|top| is_wild && word(*top).is_some());
        let is_near = fp
            .checked_sub(self.cfa)
            .is_some_and(|distance| distance <= GUESS_DISTANCE_MAX);
        if let Some(pc) = on_top {
            self.registers.pc = pc;
            self.registers.slots[slot::SP] = sp + 8;
            self.cfa += 8;
        } else if is_near && let Some(saved_fp) = word(fp) {
            self.registers.pc = word(fp + 8).ok_or(End::Error)?;
            self.registers.slots[slot::FP] = saved_fp;
            self.registers.slots[slot::SP] = fp + 16;
            self.cfa += 16;
        } else {
            return Err(End::Done);
        }
        Ok(())
    }
}
