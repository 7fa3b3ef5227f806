//! How elfutils' libdw walks a stack, defects included: by the tables, and by the frame pointer where it finds none.

use super::reference::Code;
use super::row::{Cfa, Row};
use super::{Arch, Backtrace, Registers, Sample, slot};

/// What becomes of a return address that a table says is signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signatures {
    /// As in 0.188.
    Kept,
    /// As in 0.192, when it is given their mask.
    Stripped,
}

/// The registers of one frame.
struct Frame {
    registers: Registers,
    /// A bit for each slot that could not be recovered.
    lost: u32,
}

/// What one step of the walk comes to.
enum Unwound {
    Caller(Box<Frame>),
    End,
    Error,
}

impl Frame {
    fn get(&self, slot: usize) -> Option<u64> {
        let is_lost = slot < slot::SCRATCH && self.lost >> slot & 1 == 1;
        (!is_lost).then_some(self.registers.slots[slot])
    }

    /// A caller of which only these slots are known.
    fn guess(&self, pc: u64, known: &[(usize, u64)]) -> Unwound {
        let mut caller = Frame {
            registers: self.registers.clone(),
            lost: u32::MAX,
        };
        caller.registers.pc = pc;
        for &(slot, value) in known {
            caller.registers.slots[slot] = value;
            caller.lost &= !(1 << slot);
        }
        Unwound::Caller(Box::new(caller))
    }
}

/// The callers that `dwfl_thread_getframes` reports. The backtrace is unsure if it ends with an error.
pub fn backtrace(sample: &Sample, code: &impl Code, signatures: Signatures) -> Backtrace {
    let mut frame = Frame {
        registers: sample.registers.clone(),
        lost: 0,
    };
    let mut backtrace = Backtrace::default();
    while backtrace.callers.len() < sample.depth_max {
        let is_caller = !backtrace.callers.is_empty();
        let row = code.row(frame.registers.pc.wrapping_sub(is_caller.into()));
        let unwound = match (row, sample.arch()) {
            (Some(row), _) => by_table(sample, &frame, &row, signatures),
            (None, Arch::Aarch64) => by_link_register(sample, &frame),
            (None, Arch::X86_64) => by_frame_pointer(sample, &frame),
            (None, Arch::Arm) => Unwound::Error,
        };
        match unwound {
            Unwound::Caller(caller) => frame = *caller,
            Unwound::End => break,
            Unwound::Error => return backtrace.unsure(),
        }
        backtrace.callers.push(frame.registers.pc);
    }
    backtrace
}

fn by_table(sample: &Sample, frame: &Frame, row: &Row, signatures: Signatures) -> Unwound {
    let row = Row {
        is_signed: row.is_signed && signatures == Signatures::Stripped,
        ..row.clone()
    };
    let recovered = row.apply(&frame.registers, &sample.stack);
    let mut ruled = 1 << slot::SP;
    for (slot, _) in &row.places {
        ruled |= 1 << slot;
    }
    let mut caller = Frame {
        registers: frame.registers.clone(),
        lost: frame.lost & !ruled | recovered.unreadable | recovered.undefined,
    };
    if matches!(row.cfa, Cfa::Offset(base, _) if frame.get(base).is_none()) {
        caller.lost |= ruled;
    }
    caller.registers.slots[..slot::SCRATCH].copy_from_slice(&recovered.call.0);
    if sample.arch() == Arch::Arm {
        caller.registers.slots[slot::LINK] &= !1;
    }
    match caller.get(slot::LINK) {
        None | Some(0) => Unwound::End,
        Some(pc) => {
            caller.registers.pc = pc;
            Unwound::Caller(Box::new(caller))
        }
    }
}

/// It reports the link register first, although a table has just put the last caller there.
fn by_link_register(sample: &Sample, frame: &Frame) -> Unwound {
    let Some(link) = frame.get(slot::LINK).filter(|link| *link != 0) else {
        return Unwound::Error;
    };
    let fp = frame.get(slot::FP).unwrap_or(0);
    let sp = fp.wrapping_add(16);
    if fp != 0 && sp <= frame.get(slot::SP).unwrap_or(0) {
        return Unwound::Error;
    }
    let saved_fp = sample.word(fp).unwrap_or(0);
    let saved_link = sample.word(fp.wrapping_add(8)).unwrap_or(0);
    frame.guess(
        link,
        &[
            (slot::FP, saved_fp),
            (slot::LINK, saved_link),
            (slot::SP, sp),
        ],
    )
}

fn by_frame_pointer(sample: &Sample, frame: &Frame) -> Unwound {
    let Some(fp) = frame.get(slot::FP).filter(|fp| *fp != 0) else {
        return Unwound::Error;
    };
    let Some(return_address) = sample.word(fp.wrapping_add(8)) else {
        return Unwound::Error;
    };
    let sp = fp.wrapping_add(16);
    if sp <= frame.get(slot::SP).unwrap_or(0) {
        return Unwound::Error;
    }
    let saved_fp = sample.word(fp).unwrap_or(0);
    frame.guess(return_address, &[(slot::FP, saved_fp), (slot::SP, sp)])
}
