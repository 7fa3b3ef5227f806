//! A value whose bits are traced back to one read of a field.

use super::instruction::{Instruction, operation};
use super::number::{Number, Origin};
use crate::ByteOrder;

/// A load, a store or a helper's copy, through a relocated offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Read {
    /// The relocation of the offset.
    pub site: usize,
    /// What the program has added to that offset, if it is a constant.
    pub displacement: Option<i64>,
    pub size: i64,
    /// Whether the loader has changed the instruction's size.
    pub is_resized: bool,
}

/// Where one bit comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Zero,
    One,
    Other,
    /// Eight times the index of a byte that was read, plus the bit of that byte.
    Read(u8),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bits {
    pub read: Read,
    /// From the least significant.
    pub sources: [Source; 64],
    /// Whether the loader's shifts have been applied to it, so that the program's own layout does not matter.
    pub follows_shifts: bool,
}

/// Which byte of a number lies at an index in memory, from the least significant.
pub fn significance(order: ByteOrder, index: i64, size: i64) -> usize {
    match order {
        ByteOrder::Little => index as usize,
        ByteOrder::Big => (size - 1 - index) as usize,
    }
}

pub fn source_in(number: Number, bit: usize) -> Source {
    match (number.unknown >> bit & 1, number.ones >> bit & 1) {
        (0, 0) => Source::Zero,
        (0, _) => Source::One,
        _ => Source::Other,
    }
}

impl Bits {
    /// The register after a load of up to eight bytes.
    pub fn loaded(read: Read, order: ByteOrder) -> Self {
        let mut sources = [Source::Zero; 64];
        for bit in 0..8 * read.size {
            let place = 8 * significance(order, bit / 8, read.size) + bit as usize % 8;
            sources[place] = Source::Read(bit as u8);
        }
        Self {
            read,
            sources,
            follows_shifts: false,
        }
    }

    /// The set of the bits that were read and are still in it.
    pub fn used(&self) -> u64 {
        let bit = |source: &Source| match source {
            Source::Read(bit) => 1 << bit,
            _ => 0,
        };
        self.sources.iter().map(bit).fold(0, |all, bit| all | bit)
    }

    pub fn number(&self) -> Number {
        let mut number = Number::exactly(0);
        for (bit, source) in self.sources.iter().enumerate() {
            match source {
                Source::Zero => {}
                Source::One => number.ones |= 1 << bit,
                _ => number.unknown |= 1 << bit,
            }
        }
        number
    }

    /// The low bits as `source` gives them, and zeros above.
    pub fn rearranged(&self, width: usize, source: impl Fn(usize) -> Source) -> Self {
        Self {
            sources: std::array::from_fn(|bit| {
                if bit < width {
                    source(bit)
                } else {
                    Source::Zero
                }
            }),
            ..*self
        }
    }

    pub fn low(&self, width: usize) -> Self {
        self.rearranged(width, |bit| self.sources[bit])
    }

    pub fn sign_extended(&self, width: usize) -> Self {
        self.rearranged(64, |bit| self.sources[bit.min(width - 1)])
    }

    /// What an instruction makes of it and a number, if that only moves, keeps or drops its bits.
    pub fn compute(
        &self,
        instruction: Instruction,
        operand: Number,
        order: ByteOrder,
    ) -> Option<Self> {
        let width = instruction.width() as usize;
        let own = &self.sources;
        let count = operand.value().map(|count| count as usize % width);
        let mut result = match (instruction.operation(), count) {
            (operation::MOVE, _) if matches!(instruction.offset, 8 | 16 | 32) => {
                self.sign_extended(instruction.offset as usize).low(width)
            }
            (operation::MOVE, _) => self.low(width),
            (operation::SWAP, _) => {
                let width = (instruction.constant as usize).clamp(8, 64) & !7;
                if instruction.swaps_bytes(order) {
                    self.rearranged(width, |bit| own[width - 8 - bit / 8 * 8 + bit % 8])
                } else {
                    self.low(width)
                }
            }
            (operation::AND, _) => {
                self.rearranged(width, |bit| match (own[bit], source_in(operand, bit)) {
                    (_, Source::Zero) => Source::Zero,
                    (Source::One, other) | (other, _) => other,
                })
            }
            (operation::OR, _) => {
                self.rearranged(width, |bit| match (own[bit], source_in(operand, bit)) {
                    (_, Source::One) => Source::One,
                    (Source::Zero, other) | (other, _) => other,
                })
            }
            (operation::LEFT_SHIFT, Some(count)) => self.rearranged(width, |bit| {
                bit.checked_sub(count)
                    .map_or(Source::Zero, |from| own[from])
            }),
            (operation::RIGHT_SHIFT, Some(count)) => {
                self.rearranged(width - count, |bit| own[bit + count])
            }
            (operation::SIGNED_RIGHT_SHIFT, Some(count)) => {
                self.rearranged(width, |bit| own[(bit + count).min(width - 1)])
            }
            _ => return None,
        };
        result.follows_shifts |= matches!(operand.origin, Origin::Shifts | Origin::RightShift);
        Some(result)
    }
}
