//! AArch64's data processing on integer registers.

use super::{Effects, Word, integer, integer_or_sp, value_of};
use crate::code::instruction::{Effect, LINK, Operand, Operator, Register, TEMPORARY, Width};

pub fn with_immediate(address: u64, word: Word, effects: &mut Effects) {
    let to = integer(word.bits(4, 0));
    match word.bits(25, 23) {
        0b000 | 0b001 => {
            let offset = word.signed_bits(23, 5) << 2 | i64::from(word.bits(30, 29));
            let result = if word.bit(31) {
                (address as i64 & !0xfff) + (offset << 12)
            } else {
                address as i64 + offset
            };
            effects.set(to, Operand::Constant(result));
        }
        0b010 => {
            let amount = i64::from(word.bits(21, 10)) << (12 * word.bits(22, 22));
            add_or_subtract(word, true, Operand::Constant(amount), effects);
        }
        // `addg` and `subg`. A tag does not change which memory is meant.
        0b011 if !word.bit(22) => {
            let amount = i64::from(word.bits(21, 16)) << 4;
            add_or_subtract(word, true, Operand::Constant(amount), effects);
        }
        0b100 => logical_with_immediate(word, effects),
        0b101 => move_wide(word, effects),
        0b110 => bitfield(word, effects),
        // `autiasppc` and `autibsppc`
        0b111 if word.is(0xffc0_001f, 0xf380_001f) => effects.push(Effect::Authenticate(LINK)),
        _ => effects.clobber(to),
    }
}

/// A write to a `w` register clears the upper half.
fn truncate(word: Word, written: Option<Register>, effects: &mut Effects) {
    if let Some(written) = written.filter(|_| !word.bit(31)) {
        effects.extend(written, Operand::Register(written), Width::unsigned(4));
    }
}

fn add_or_subtract(word: Word, allows_sp: bool, right: Operand, effects: &mut Effects) {
    let (destination, source) = (word.bits(4, 0), word.bits(9, 5));
    let (subtracts, sets_flags) = (word.bit(30), word.bit(29));
    let mut to = integer(destination);
    let mut left = value_of(source);
    if allows_sp {
        left = Operand::Register(integer_or_sp(source));
        if !sets_flags {
            to = Some(integer_or_sp(destination));
        }
    }
    match left {
        Operand::Register(left) if sets_flags && subtracts => {
            effects.push(Effect::Compare(left, right));
        }
        _ if sets_flags => effects.push(Effect::ChangeFlags),
        _ => {}
    }
    let operator = if subtracts {
        Operator::Subtract
    } else {
        Operator::Add
    };
    effects.calculate(to, operator, left, right);
    truncate(word, to, effects);
}

/// The manual's `DecodeBitMasks`: a run of ones, rotated within an element that is repeated.
fn bit_mask(word: Word) -> Option<i64> {
    let (rotation, ones) = (word.bits(21, 16), word.bits(15, 10));
    let element_len = 1 << (word.bits(22, 22) << 6 | !ones & 0x3f).checked_ilog2()?;
    let run = u64::MAX >> (63 - ones % element_len);
    let starts = (0..64).step_by(element_len as usize);
    let repeated = starts.fold(0, |mask, start| mask | run << start);
    Some(repeated.rotate_right(rotation) as i64)
}

fn logical_with_immediate(word: Word, effects: &mut Effects) {
    let mask = bit_mask(word).map_or(Operand::Computed, Operand::Constant);
    let left = value_of(word.bits(9, 5));
    let mut to = Some(integer_or_sp(word.bits(4, 0)));
    match word.bits(30, 29) {
        0b00 => effects.calculate(to, Operator::And, left, mask),
        0b01 => effects.calculate(to, Operator::Or, left, mask),
        0b10 => effects.clobber(to),
        _ => {
            to = integer(word.bits(4, 0));
            effects.push(Effect::ChangeFlags);
            effects.calculate(to, Operator::And, left, mask);
        }
    }
    truncate(word, to, effects);
}

fn move_wide(word: Word, effects: &mut Effects) {
    let to = integer(word.bits(4, 0));
    let shift = 16 * word.bits(22, 21);
    let part = i64::from(word.bits(20, 5)) << shift;
    match word.bits(30, 29) {
        0b00 => effects.set(to, Operand::Constant(!part)),
        0b11 => {
            let old = value_of(word.bits(4, 0));
            let others = Operand::Constant(!(0xffff << shift));
            effects.calculate(to, Operator::And, old, others);
            effects.calculate(to, Operator::Or, old, Operand::Constant(part));
        }
        _ => effects.set(to, Operand::Constant(part)),
    }
    truncate(word, to, effects);
}

/// Only extensions and shifts to the left are followed.
fn bitfield(word: Word, effects: &mut Effects) {
    let (to, from) = (integer(word.bits(4, 0)), value_of(word.bits(9, 5)));
    let (rotation, bits) = (word.bits(21, 16), word.bits(15, 10) + 1);
    let register_bits = 32 << word.bits(31, 31);
    let is_insertion = word.bit(29);
    let is_moved_left = rotation == 0 || (bits..register_bits).contains(&rotation);
    if is_insertion || !is_moved_left {
        return effects.clobber(to);
    }
    let shift = (register_bits - rotation) % register_bits;
    if [8, 16, 32].contains(&bits) {
        let width = Width {
            len: (bits / 8) as u8,
            is_signed: !word.bit(30),
        };
        effects.extend(to, from, width);
    } else if bits + shift == register_bits {
        effects.set(to, from);
    } else {
        effects.clobber(to);
    }
    if shift > 0 {
        effects.shift_left(to, value_of(word.bits(4, 0)), shift);
    }
    truncate(word, to, effects);
}

pub fn with_registers(word: Word, effects: &mut Effects) {
    let to = integer(word.bits(4, 0));
    let (left, right) = (value_of(word.bits(9, 5)), value_of(word.bits(20, 16)));
    match (word.bit(28), word.bits(24, 21)) {
        (false, 0b0000..=0b0111) => logical(word, effects),
        (false, _) if word.bit(21) => {
            let right = extended(right, word.bits(15, 13), word.bits(12, 10), effects);
            add_or_subtract(word, true, right, effects);
        }
        (false, _) => add_or_subtract(word, false, shifted(word, effects), effects),
        // With a carry, with a check of the pointer, or on the flags alone.
        (true, 0b0000) => {
            effects.push(Effect::ChangeFlags);
            match word.bits(15, 10) {
                0 => effects.clobber(to),
                8..16 => effects.clobber(integer_or_sp(word.bits(4, 0))),
                _ => {}
            }
        }
        (true, 0b0010) => effects.push(Effect::ChangeFlags),
        (true, 0b0100) if word.is(0xc000_0c00, 0x8000_0000) => {
            effects.calculate(to, Operator::Either, left, right);
        }
        (true, 0b0110) if word.is(0xffff_8000, 0xdac1_0000) => match (word.bits(14, 10), to) {
            (0 | 1 | 8 | 9, Some(to)) => effects.push(Effect::Sign(to)),
            (4 | 5 | 12 | 13 | 16, Some(to)) => effects.push(Effect::Authenticate(to)),
            _ => effects.clobber(to),
        },
        // The forms that also mix the pc in.
        (true, 0b0110) if word.is(0xffff_c01f, 0xdac1_801e) => match word.bits(13, 10) {
            0 | 1 | 8 | 9 => effects.push(Effect::Sign(LINK)),
            4 | 5 => effects.push(Effect::Authenticate(LINK)),
            _ => effects.clobber(integer(17)),
        },
        // `irg`
        (true, 0b0110) if word.is(0xffe0_fc00, 0x9ac0_1000) => {
            let from = Operand::Register(integer_or_sp(word.bits(9, 5)));
            effects.set(integer_or_sp(word.bits(4, 0)), from);
        }
        // `mul`
        (true, 0b1000) if word.is(0x8000_fc00, 0x8000_7c00) => {
            effects.calculate(to, Operator::Multiply, left, right);
        }
        _ => {
            if word.bit(29) {
                effects.push(Effect::ChangeFlags);
            }
            effects.clobber(to);
        }
    }
}

fn logical(word: Word, effects: &mut Effects) {
    let to = integer(word.bits(4, 0));
    let (left, right) = (value_of(word.bits(9, 5)), shifted(word, effects));
    if word.bits(30, 29) == 0b11 {
        effects.push(Effect::ChangeFlags);
    }
    match word.bits(30, 29) {
        _ if word.bit(21) => effects.clobber(to),
        0b01 if left == Operand::Constant(0) && to.is_some() => effects.set(to, right),
        0b00 | 0b11 => effects.calculate(to, Operator::And, left, right),
        _ => effects.clobber(to),
    }
    truncate(word, to, effects);
}

/// The second source register, with its shift.
fn shifted(word: Word, effects: &mut Effects) -> Operand {
    let register = value_of(word.bits(20, 16));
    match (word.bits(23, 22), word.bits(15, 10)) {
        (_, 0) => register,
        (0b00, amount) => {
            effects.shift_left(TEMPORARY, register, amount);
            Operand::Register(TEMPORARY)
        }
        _ => Operand::Computed,
    }
}

/// `option` is `uxtb` to `sxtx`.
pub fn extended(mut register: Operand, option: u32, shift: u32, effects: &mut Effects) -> Operand {
    let width = Width {
        len: 1 << (option & 3),
        is_signed: option & 4 != 0,
    };
    if width.len < 8 {
        effects.extend(TEMPORARY, register, width);
        register = Operand::Register(TEMPORARY);
    }
    if shift > 0 {
        effects.shift_left(TEMPORARY, register, shift);
        register = Operand::Register(TEMPORARY);
    }
    register
}
