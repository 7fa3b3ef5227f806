//! Whether the bits that a program takes from a field, or puts there, are the ones that it means.

use std::ops::Range;

use super::bits::{Bits, Read, Source};
use super::number::mask;
use super::site::{Cause, Contents, Shape};
use crate::ByteOrder;
use crate::bitfield::{Field, oracle};

/// A read, with the two layouts of its field.
pub struct Access {
    pub read: Read,
    pub local: Shape,
    pub target: Shape,
    /// The relocated offset.
    pub offset: i64,
}

/// What becomes of the bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// They are compared for equality, where the sign does not count.
    Equality,
    /// They are compared for order.
    Order,
    Other,
}

/// Which bit of a field's value is at one bit of a read that starts at some byte.
fn bit_of_value(field: &Field, start: i64, bit: u8) -> Option<i64> {
    let position =
        8 * (start + i64::from(bit / 8)) + oracle::bit_in_byte(field.byte_order, bit.into());
    let bits = oracle::bits(field);
    if !bits.contains(&position) {
        return None;
    }
    Some(match field.byte_order {
        ByteOrder::Little => position - bits.start,
        ByteOrder::Big => bits.end - 1 - position,
    })
}

fn each_in(set: u64) -> impl Iterator<Item = u8> + Clone {
    (0..64).filter(move |bit| set >> bit & 1 != 0)
}

impl Access {
    /// The bytes of the kernel's struct.
    pub fn window(&self) -> Range<i64> {
        let start = self
            .offset
            .saturating_add(self.read.displacement.unwrap_or(0));
        start..start.saturating_add(self.read.size)
    }

    /// Whether its bits can be traced.
    pub fn is_of_number(&self) -> bool {
        let is_number = matches!(self.local.contents, Contents::Integer | Contents::Word);
        is_number
            && self.read.size <= 8
            && self
                .read
                .displacement
                .is_some_and(|added| (0..16).contains(&added))
    }

    /// Whether it leaves the struct, in reaching for this field alone.
    pub fn is_past_the_end(&self) -> bool {
        let is_for_this_field = self.local.field.is_bitfield
            || self.target.field.is_bitfield
            || self.read.displacement.is_some_and(|added| {
                (0..=self.local.field.type_size - self.read.size).contains(&added)
            });
        is_for_this_field && self.window().end > self.target.field.struct_size
    }

    /// Judges a copy of an array, or an access of an element that the program has found by itself.
    pub fn judge_bulk(&self) -> Option<Cause> {
        let [local_size, target_size] =
            [self.local, self.target].map(|shape| shape.field.type_size);
        let is_wrong = match (self.local.contents, self.target.contents) {
            (Contents::Array(local_each), Contents::Array(target_each)) => {
                let end = self
                    .read
                    .displacement
                    .unwrap_or(0)
                    .saturating_add(self.read.size);
                // Text ends by itself, and an array of no length is as long as its struct allows.
                let has_shrunk =
                    local_each > 1 && target_size > 0 && end > target_size && end <= local_size;
                local_each != target_each || has_shrunk
            }
            (Contents::Integer | Contents::Word, _) => {
                self.read.displacement.is_none()
                    && self.read.size == local_size
                    && local_size != target_size
            }
            _ => false,
        };
        if is_wrong {
            Some(Cause::AnotherSize)
        } else {
            None
        }
    }

    fn kernels_bit(&self, bit: u8) -> Option<i64> {
        bit_of_value(&self.target.field, self.window().start, bit)
    }

    /// The field as the program means it. A read of just the kernel's size is for the kernel's whole number.
    fn meant_field(&self) -> Field {
        let mut field = self.local.field;
        let are_plain = !field.is_bitfield && !self.target.field.is_bitfield;
        if are_plain
            && self.read.displacement == Some(0)
            && self.read.size == self.target.field.type_size
        {
            field.bit_width = 8 * self.read.size;
        }
        field
    }

    /// The bytes of its own layout at which the program can mean the read to start, if it uses these bits.
    ///
    /// Nothing records where the compiler's storage unit for a bitfield starts. The mask tells, and a unit starts
    /// with a bitfield, unless that is an unnamed one, which BTF leaves out.
    fn meant_starts(&self, field: &Field, used: u64) -> Vec<i64> {
        let start_at = |distance: i64| {
            oracle::bytes(field).start - distance + self.read.displacement.unwrap_or(0)
        };
        let fits = |distance: &i64| {
            each_in(used).all(|bit| bit_of_value(field, start_at(*distance), bit).is_some())
        };
        let mut distances = Vec::from_iter((0..if field.is_bitfield { 8 } else { 1 }).filter(fits));
        let is_likely = |distance: &i64| self.local.unit_starts >> distance & 1 != 0;
        if distances.iter().any(is_likely) {
            distances.retain(is_likely);
        }
        distances.into_iter().map(start_at).collect()
    }

    /// Judges a use of some bits of the read, which the program has chosen by its own layout.
    pub fn judge_plain(&self, used: u64, purpose: Use) -> Option<Cause> {
        let field = self.meant_field();
        let starts = self.meant_starts(&field, used);
        if starts.is_empty() {
            return None;
        }
        let agrees = |start: &i64| {
            each_in(used).all(|bit| bit_of_value(&field, *start, bit) == self.kernels_bit(bit))
        };
        if !starts.iter().any(agrees) {
            return Some(self.cause_of_other_bits());
        }
        let has_top_bit =
            |of: &Field| each_in(used).any(|bit| self.kernels_bit(bit) == Some(of.bit_width - 1));
        if !has_top_bit(&field) {
            // The loader has widened the load, and the code after it is still for the narrow field.
            let is_cut = self.read.is_resized && has_top_bit(&self.local.field);
            return if is_cut {
                Some(Cause::AnotherSize)
            } else {
                None
            };
        }
        let local = self.local.field;
        let target = self.target.field;
        let has_lost_sign = self.read.is_resized && (local.signed || target.signed);
        if target.bit_width > field.bit_width || has_lost_sign {
            return Some(self.cause_of_other_bits());
        }
        let depends_on_sign = match purpose {
            Use::Equality => false,
            Use::Order => true,
            Use::Other => i64::from(used.count_ones()) == field.bit_width,
        };
        if depends_on_sign && self.has_other_sign() {
            Some(Cause::AnotherSign)
        } else {
            None
        }
    }

    /// A single bit is a flag, whatever its type says.
    fn has_other_sign(&self) -> bool {
        let local = self.local.field;
        let target = self.target.field;
        let are_integers =
            self.local.contents == Contents::Integer && self.target.contents == Contents::Integer;
        are_integers
            && local.bit_width == target.bit_width
            && local.bit_width > 1
            && local.signed != target.signed
    }

    fn cause_of_other_bits(&self) -> Cause {
        if self.local.field.is_bitfield {
            Cause::StaleMask
        } else if self.target.field.is_bitfield {
            Cause::NowBitfield
        } else {
            Cause::AnotherSize
        }
    }

    /// Judges a register after the loader's two shifts: it must hold the field's value.
    pub fn judge_shifted(&self, result: &Bits) -> Option<Cause> {
        let field = &self.target.field;
        let is_right = |(index, source): (i64, &Source)| match source {
            Source::Zero => index >= field.bit_width && !field.signed,
            Source::Read(bit) if index < field.bit_width || field.signed => {
                self.kernels_bit(*bit) == Some(index.min(field.bit_width - 1))
            }
            _ => false,
        };
        if (0..).zip(&result.sources).all(is_right) {
            None
        } else {
            Some(Cause::WrongLoad)
        }
    }

    /// Judges a store. `kept` is what the program has read from the same place, and changed.
    pub fn judge_store(&self, kept: Option<&Bits>, order: ByteOrder) -> Option<Cause> {
        let mut written = mask(8 * self.read.size as u32);
        let Some(kept) = kept else {
            return self.judge_plain(written, Use::Equality);
        };
        for (before, now) in Bits::loaded(self.read, order)
            .sources
            .iter()
            .zip(&kept.sources)
        {
            if let Source::Read(bit) = before
                && before == now
            {
                written &= !(1 << bit);
            }
        }
        if !kept.follows_shifts {
            return self.judge_plain(written, Use::Equality);
        }
        let has_each_bit = i64::from(written.count_ones()) == self.target.field.bit_width;
        if has_each_bit && each_in(written).all(|bit| self.kernels_bit(bit).is_some()) {
            None
        } else {
            Some(Cause::WrongLoad)
        }
    }
}
