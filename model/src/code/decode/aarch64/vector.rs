//! AArch64's floating point, SIMD and SVE. Nearly all of it writes the vector register in its lowest bits, and nothing else.

use super::memory::Transfer;
use super::{Effects, Word, float, integer, integer_or_sp, value_of};
use crate::code::decode::operand_of;
use crate::code::instruction::{Address, Effect, Operand, Operator, TEMPORARY, Width};

pub fn simd(word: Word, effects: &mut Effects) {
    let (destination, source) = (word.bits(4, 0), word.bits(9, 5));
    let (to, from) = (float(destination), operand_of(float(source)));
    let is_scalar_float = word.is(0x7f00_0000, 0x1e00_0000);
    let is_conversion = is_scalar_float && (!word.bit(21) || word.bits(15, 10) == 0);
    let is_comparison =
        is_scalar_float && (word.bits(13, 10) == 0b1000 || word.bits(11, 10) == 0b01);
    let is_vector_move = word.is(0xbfe0_fc00, 0x0ea0_1c00) && word.bits(20, 16) == source;

    if word.is(0xffff_fc00, 0x9e66_0000) || word.is(0xffff_fc00, 0x4e08_3c00) {
        effects.set(integer(destination), from);
    } else if word.is(0xffff_fc00, 0x9e67_0000) || word.is(0xffff_fc00, 0x4e08_1c00) {
        effects.set(to, value_of(source));
    } else if word.is(0xffff_fc00, 0x1e60_4000) || is_vector_move {
        effects.set(to, from);
    } else if is_conversion {
        match word.bits(18, 16) {
            // A move to the upper half.
            0b111 if word.bit(19) => effects.hide(value_of(source)),
            0b010 | 0b011 | 0b111 => effects.clobber(to),
            _ => effects.set(integer(destination), Operand::Untracked),
        }
    } else if is_comparison {
        effects.push(Effect::ChangeFlags);
    } else if word.is(0x8fe0_8400, 0x0e00_0400) {
        copy_element(word, effects);
    } else if !narrows_into_upper_half(word) {
        effects.clobber(to);
    }
}

/// `xtn2`, `sqxtn2` and `fcvtn2`; `addhn2` and `subhn2`; `shrn2` and its kin.
fn narrows_into_upper_half(word: Word) -> bool {
    let is_extraction =
        word.is(0xdf3e_0c00, 0x4e20_0800) && [18, 20, 22].contains(&word.bits(16, 12));
    let is_shift = word.is(0xdf80_e400, 0x4f00_8400) && word.bits(22, 19) != 0;
    is_extraction || word.is(0xdf20_dc00, 0x4e20_4000) || is_shift
}

/// `dup`, `ins`, `smov` and `umov`.
fn copy_element(word: Word, effects: &mut Effects) {
    let (destination, source) = (word.bits(4, 0), word.bits(9, 5));
    let (is_insertion, from_vector) = match (word.bit(29), word.bits(14, 11)) {
        (true, _) => (true, true),
        (false, 0b0101 | 0b0111) => {
            effects.hide(operand_of(float(source)));
            return effects.set(integer(destination), Operand::Untracked);
        }
        (false, 0b0011) => (true, false),
        (false, form) => (false, form == 0),
    };
    if from_vector {
        effects.hide(operand_of(float(source)));
    } else {
        effects.hide(value_of(source));
    }
    let spares_low_half = is_insertion && word.bit(20);
    if !spares_low_half {
        effects.set(float(destination), Operand::Untracked);
    }
}

/// What an SVE instruction writes.
enum Result {
    Vectors(u32),
    Integer,
    /// A predicate, the flags, or nothing.
    Other,
}

pub fn sve(word: Word, effects: &mut Effects) {
    effects.push(Effect::ChangeFlags);
    let number = word.bits(4, 0);
    if word.is(0xff20_f000, 0x0420_5000) {
        return adjust_by_length(word, effects);
    }
    if word.is(0xff20_fbe0, 0x0420_e3e0) {
        return count_all_elements(word, effects);
    }
    if word.is(0xffc0_e000, 0x8580_4000) || word.is(0xffc0_e000, 0xe580_4000) {
        return fill_or_spill(word, effects);
    }
    if word.bits(31, 29) == 0b111 {
        let is_of_predicate = word.is(0xffc0_e000, 0xe580_0000);
        if !is_of_predicate {
            effects.hide(operand_of(float(number)));
        }
        return;
    }
    match result_of(word) {
        Result::Vectors(count) => {
            let value = if word.bit(31) {
                Operand::Untracked
            } else {
                Operand::Computed
            };
            for number in number..number + count {
                effects.set(float(number), value);
            }
        }
        Result::Integer => effects.clobber(integer(number)),
        Result::Other => {}
    }
}

fn result_of(word: Word) -> Result {
    let is = |mask, pattern| word.is(mask, pattern);
    match word.bits(31, 24) {
        // Counts of elements.
        0x04 if is(0x0020_e000, 0x0020_e000) => Result::Integer,
        // `lasta` and `clasta`, permutations of predicates, and `pmov`.
        0x05 if is(0x002e_e000, 0x0020_a000) => Result::Integer,
        0x05 if is(0x0020_e000, 0x0020_4000) || is(0x0039_fc00, 0x0028_3800) => Result::Other,
        0x24 => Result::Other,
        // `cntp`, then `incp` of a register and of a vector, then arithmetic with an immediate.
        0x25 if is(0x0038_c000, 0x0020_8000) || is(0x0038_f800, 0x0028_8800) => Result::Integer,
        0x25 if is(0x0038_f800, 0x0028_8000) || is(0x0020_c000, 0x0020_c000) => Result::Vectors(1),
        0x25 => Result::Other,
        // `match`, and comparisons of floats.
        0x45 if is(0x0020_e000, 0x0020_8000) => Result::Other,
        0x65 if is(0x0020_4000, 0x0000_4000) || is(0x003c_e000, 0x0010_2000) => Result::Other,
        // Prefetches, and the load of a predicate.
        0x84 | 0xc4 if is(0x00a0_8000, 0x0020_0000) => Result::Other,
        0x85 if is(0x00c0_8000, 0x00c0_0000) || is(0x00c0_e000, 0x0080_0000) => Result::Other,
        0x84 | 0x85 if is(0x0060_c000, 0x0000_c000) => Result::Other,
        0xc4 if is(0x00e0_8000, 0x0060_8000) => Result::Other,
        0xc4 | 0xc5 if is(0x0060_e000, 0x0000_e000) => Result::Other,
        // Loads of structures.
        0xa4 | 0xa5 if is(0x0000_e000, 0x0000_c000) || is(0x0010_e000, 0x0000_e000) => {
            Result::Vectors(word.bits(22, 21) + 1)
        }
        _ => Result::Vectors(1),
    }
}

/// `addvl`, `addpl` and `rdvl`. A vector has eight bytes for each granule, and a predicate one.
fn adjust_by_length(word: Word, effects: &mut Effects) {
    let bytes_per_granule = if word.bit(22) { 1 } else { 8 };
    let mut amount = Operand::Granules(bytes_per_granule * word.signed_bits(10, 5) as i16);
    let is_streaming_length = word.bit(11);
    if is_streaming_length {
        amount = Operand::Computed;
    }
    if word.bit(23) {
        effects.set(integer(word.bits(4, 0)), amount);
    } else {
        let from = Operand::Register(integer_or_sp(word.bits(20, 16)));
        effects.calculate(integer_or_sp(word.bits(4, 0)), Operator::Add, from, amount);
    }
}

/// `cntb`, `incb`, `decb` and their wider forms.
fn count_all_elements(word: Word, effects: &mut Effects) {
    let number = word.bits(4, 0);
    let count = Operand::Granules(((8 >> word.bits(23, 22)) * (word.bits(19, 16) + 1)) as i16);
    match (word.bit(20), word.bit(10)) {
        (false, _) => effects.set(integer(number), count),
        (true, false) => effects.calculate(integer(number), Operator::Add, value_of(number), count),
        (true, true) => {
            effects.calculate(integer(number), Operator::Subtract, value_of(number), count);
        }
    }
}

/// `ldr` and `str` of a whole vector.
fn fill_or_spill(word: Word, effects: &mut Effects) {
    let vectors = word.signed_bits(21, 16) << 3 | i64::from(word.bits(12, 10));
    let base = Operand::Register(integer_or_sp(word.bits(9, 5)));
    let offset = Operand::Granules(8 * vectors as i16);
    effects.calculate(TEMPORARY, Operator::Add, base, offset);
    let transfer = Transfer {
        is_load: !word.bit(30),
        is_vector: true,
        width: Width::unsigned(8),
    };
    transfer.make(word.bits(4, 0), Address::at(TEMPORARY, 0), effects);
}
