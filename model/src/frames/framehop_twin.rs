//! How framehop walks a stack, defects included. It follows only the stack pointer, the frame pointer and the
//! return address.

use super::reference::Code;
use super::row::{Cfa, Place, Row};
use super::{Arch, Backtrace, Registers, Sample, slot};

/// What differs between builds of it, and between the files that it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Build {
    /// On AArch64, a saved frame pointer of zero ends the walk before that record's return address.
    pub stops_at_null_fp: bool,
    /// A table is of no use from its first `DW_CFA_AARCH64_negate_ra_state` on.
    pub rejects_signing: bool,
    /// Its search for code that has no table finds a neighbour's. That depends on the file's index.
    pub finds_neighbour: bool,
}

impl Build {
    /// Every combination, with the release first.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..8).map(|bits| Self {
            finds_neighbour: bits & 1 == 0,
            stops_at_null_fp: bits & 2 == 0,
            rejects_signing: bits & 4 == 0,
        })
    }
}

/// Why a walk goes no further.
enum Stop {
    End,
    Error,
}

/// A caller's registers.
struct Frame {
    sp: u64,
    fp: u64,
    return_address: u64,
}

struct Walk<'a> {
    sample: &'a Sample,
    build: Build,
    registers: Registers,
    is_first: bool,
}

/// The callers that its iterator gives. The backtrace is unsure if it ends with an error.
///
/// `has_signed_by` says whether the table at an address has met a signing instruction by then.
pub fn backtrace(
    sample: &Sample,
    code: &impl Code,
    has_signed_by: &impl Fn(u64) -> bool,
    build: Build,
) -> Backtrace {
    let mut walk = Walk {
        sample,
        build,
        registers: sample.registers.clone(),
        is_first: true,
    };
    let mask = address_mask(sample);
    let mut backtrace = Backtrace::default();
    while backtrace.callers.len() < sample.depth_max {
        let caller = match walk.step(code, has_signed_by) {
            Ok(caller) => caller,
            Err(Stop::End) => break,
            Err(Stop::Error) => return backtrace.unsure(),
        };
        let pc = caller.return_address & mask;
        if pc == 0 {
            break;
        }
        if sample.arch() == Arch::Aarch64 && !walk.is_first && caller.sp == walk.registers.sp() {
            return backtrace.unsure();
        }
        backtrace.callers.push(pc);
        walk.registers.pc = pc;
        walk.registers.slots[slot::LINK] = pc;
        walk.registers.slots[slot::SP] = caller.sp;
        walk.registers.slots[slot::FP] = caller.fp;
        walk.is_first = false;
    }
    backtrace
}

/// On AArch64 it strips every bit above those of the highest address of code.
fn address_mask(sample: &Sample) -> u64 {
    let highest = sample.modules.iter().map(|module| module.end).max();
    match highest {
        Some(end @ 1..) if sample.arch() == Arch::Aarch64 => u64::MAX >> end.leading_zeros(),
        _ => u64::MAX,
    }
}

fn place(row: &Row, wanted: usize) -> Option<&Place> {
    row.places
        .iter()
        .find(|(slot, _)| *slot == wanted)
        .map(|(_, place)| place)
}

impl Walk<'_> {
    fn step(&self, code: &impl Code, has_signed_by: &impl Fn(u64) -> bool) -> Result<Frame, Stop> {
        let address = self.registers.pc.wrapping_sub((!self.is_first).into());
        let Some(row) = code.row(address) else {
            let mut modules = self.sample.modules.iter();
            let is_in_module = modules.any(|module| (module.start..module.end).contains(&address));
            return if is_in_module && self.build.finds_neighbour {
                self.guess()
            } else {
                self.by_frame_pointer()
            };
        };
        if self.sample.arch() == Arch::X86_64 {
            self.by_x86_64_table(&row)
        } else if self.build.rejects_signing && has_signed_by(address) {
            self.guess()
        } else {
            self.by_aarch64_table(&row)
        }
    }

    fn fp(&self) -> u64 {
        self.registers.slots[slot::FP]
    }

    fn read(&self, address: u64) -> Result<u64, Stop> {
        self.sample.word(address).ok_or(Stop::Error)
    }

    /// The frame record at the frame pointer.
    fn record(&self) -> Result<Frame, Stop> {
        let sp = self.fp().checked_add(16).ok_or(Stop::Error)?;
        Ok(Frame {
            sp,
            fp: self.read(self.fp())?,
            return_address: self.read(self.fp() + 8)?,
        })
    }

    fn rising(&self, caller: Frame) -> Result<Frame, Stop> {
        if caller.sp > self.registers.sp() {
            Ok(caller)
        } else {
            Err(Stop::Error)
        }
    }

    /// Where a table says nothing, it takes the sampled function for a leaf, and each other for one with a record.
    fn guess(&self) -> Result<Frame, Stop> {
        if !self.is_first {
            return self.rising(self.record()?);
        }
        let sp = self.registers.sp();
        let return_address = match self.registers.lr() {
            Some(link) => link,
            None => self.read(sp)?,
        };
        Ok(Frame {
            sp: sp.wrapping_add(self.sample.arch().call_len()),
            fp: self.fp(),
            return_address,
        })
    }

    fn by_frame_pointer(&self) -> Result<Frame, Stop> {
        if self.sample.arch() == Arch::Aarch64 {
            self.along_chain(self.record()?)
        } else if self.fp() == 0 {
            Err(Stop::End)
        } else {
            self.rising(self.record()?)
        }
    }

    /// On AArch64, the saved frame pointer must lead up the stack too.
    fn along_chain(&self, caller: Frame) -> Result<Frame, Stop> {
        if caller.fp == 0 && self.build.stops_at_null_fp {
            Err(Stop::End)
        } else if caller.fp != 0 && caller.fp <= self.fp() {
            Err(Stop::Error)
        } else {
            self.rising(caller)
        }
    }

    fn as_table_says(&self, row: &Row) -> Result<Frame, Stop> {
        let recovered = row.apply(&self.registers, &self.sample.stack);
        let fp = match place(row, slot::FP) {
            Some(Place::Undefined) => Some(self.fp()),
            _ => recovered.get(slot::FP),
        };
        Ok(Frame {
            sp: recovered.get(slot::SP).ok_or(Stop::Error)?,
            fp: fp.ok_or(Stop::Error)?,
            return_address: recovered.get(slot::LINK).ok_or(Stop::Error)?,
        })
    }

    fn by_aarch64_table(&self, row: &Row) -> Result<Frame, Stop> {
        match (&row.cfa, place(row, slot::FP), place(row, slot::LINK)) {
            (Cfa::Offset(slot::SP, _), None, Some(Place::Undefined)) if self.is_first => {
                self.guess()
            }
            (Cfa::Offset(slot::SP, _), None, Some(Place::Undefined)) => Err(Stop::End),
            (Cfa::Offset(slot::SP, _), None, None) if !self.is_first => Err(Stop::Error),
            (Cfa::Offset(slot::FP, _), Some(Place::Saved(_)), Some(Place::Saved(_))) => {
                self.along_chain(self.as_table_says(row)?)
            }
            (Cfa::Offset(slot::SP | slot::FP, _) | Cfa::Computed(_), ..) => self.as_table_says(row),
            (Cfa::Offset(..), ..) => self.by_frame_pointer(),
        }
    }

    fn by_x86_64_table(&self, row: &Row) -> Result<Frame, Stop> {
        match (&row.cfa, place(row, slot::FP), place(row, slot::LINK)) {
            (_, _, None | Some(Place::Undefined)) => Err(Stop::End),
            (Cfa::Offset(slot::FP, 16), Some(Place::Saved(-16)), _) => self.by_frame_pointer(),
            _ => self.as_table_says(row),
        }
    }
}
