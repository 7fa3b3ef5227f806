//! VFP and NEON, which ARM and Thumb encode alike.

use super::lifter::{Addressing, Lifter, Offset, PC, STACK};
use crate::code::decode::{Word, operand_of};
use crate::code::instruction::{Address, Control, Operand, Register, TEMPORARY, Width};
use crate::code::slot;

const DOUBLE: Width = Width::unsigned(8);

/// `d0` to `d31`, if a callee must keep it.
fn double(number: u32) -> Option<Register> {
    (8..16)
        .contains(&number)
        .then(|| (slot::FLOATS.start as u32 + number - 8) as Register)
}

/// The three register fields as numbers of `d` registers.
fn destination(word: Word) -> u32 {
    word.bits(22, 22) << 4 | word.bits(15, 12)
}

fn first_source(word: Word) -> u32 {
    word.bits(7, 7) << 4 | word.bits(19, 16)
}

fn second_source(word: Word) -> u32 {
    word.bits(5, 5) << 4 | word.bits(3, 0)
}

fn clobber(first: u32, count: u32, lifter: &mut Lifter) {
    for number in first..first + count {
        lifter.effects.clobber(double(number));
    }
}

/// Values move between registers or their parts in a way that is not followed.
fn exchange(cores: &[u32], doubles: &[u32], is_to_core: bool, lifter: &mut Lifter) {
    for number in doubles {
        if is_to_core {
            lifter.effects.hide(operand_of(double(*number)));
        } else {
            lifter.effects.set(double(*number), Operand::Untracked);
        }
    }
    for number in cores {
        if !is_to_core {
            lifter.effects.hide(lifter.read(*number));
        } else if *number == PC {
            lifter.change_flags();
        } else {
            lifter.set(*number, Operand::Untracked);
        }
    }
}

pub fn coprocessor(word: Word, lifter: &mut Lifter) {
    let is_float = (9..=11).contains(&word.bits(11, 8));
    let is_double = word.bits(11, 8) == 11;
    let is_unconditional = word.bits(31, 28) == 15;
    let (core, is_to_core) = (word.bits(15, 12), word.bit(20));
    if is_unconditional && !(word.bit(25) && is_float) {
        // Dot products and complex arithmetic.
        clobber(destination(word), 1 << word.bits(6, 6), lifter);
    } else if word.bits(27, 21) == 0b110_0010 {
        let single = word.bits(3, 0) << 1 | word.bits(5, 5);
        let doubles: &[u32] = match (is_float, is_double) {
            (false, _) => &[],
            (true, true) => &[second_source(word)],
            (true, false) => &[single / 2, single.div_ceil(2)],
        };
        exchange(&[core, word.bits(19, 16)], doubles, is_to_core, lifter);
    } else if word.bit(25) && word.bit(4) {
        let first = first_source(word);
        let doubles: &[u32] = match (is_float, is_double) {
            (true, true) if word.is(0x00b0_0000, 0x00a0_0000) => &[first, first + 1],
            (true, true) => &[first],
            (true, false) if word.bits(23, 21) == 0 => &[word.bits(19, 16)],
            _ => &[],
        };
        exchange(&[core], doubles, is_to_core, lifter);
    } else if !is_float {
        lifter.control = Control::Invalid;
    } else if word.bit(25) {
        float_arithmetic(word, is_double, is_unconditional, lifter);
    } else {
        load_or_store(word, is_double, lifter);
    }
}

fn float_arithmetic(word: Word, is_double: bool, is_unconditional: bool, lifter: &mut Lifter) {
    let mut has_double_result = is_double;
    if word.is(0x00b0_0040, 0x00b0_0040) {
        match word.bits(19, 16) {
            0b1100..=0b1111 if is_unconditional => has_double_result = false,
            _ if is_unconditional => {}
            0b0000 if is_double && !word.bit(7) => {
                let from = operand_of(double(second_source(word)));
                return lifter.effects.set(double(destination(word)), from);
            }
            // Comparisons.
            0b0100 | 0b0101 => return,
            0b0111 if word.bit(7) => has_double_result = !is_double,
            // To half precision, and to an integer.
            0b0011 | 0b1001 | 0b1100 | 0b1101 => has_double_result = false,
            _ => {}
        }
    }
    if has_double_result {
        clobber(destination(word), 1, lifter);
    } else {
        clobber(word.bits(15, 12), 1, lifter);
    }
}

/// `vldr`, `vstr`, `vldm` and `vstm`.
fn load_or_store(word: Word, is_double: bool, lifter: &mut Lifter) {
    let (is_load, words) = (word.bit(20), word.bits(7, 0));
    let is_multiple = !word.bit(24) || word.bit(21);
    let how = Addressing {
        base: word.bits(19, 16),
        offset: Offset::signed(4 * words, word.bit(23)),
        adds_before: word.bit(24),
        writes_back: word.bit(21),
    };
    // Each register is taken as its halves, and two halves that make a `d` register move as one.
    let (mut half, mut count) = (word.bits(15, 12) << 1 | word.bits(22, 22), 1);
    if is_double {
        (half, count) = (2 * destination(word), 2);
    }
    if is_multiple {
        count = words.min(32) / count * count;
    }
    let end = half + count;
    let mut address = lifter.address(how);
    while half < end {
        let is_whole = half % 2 == 0 && half + 1 < end;
        let len = if is_whole { 8 } else { 4 };
        transfer(half / 2, address, len, is_load, lifter);
        half += u32::from(len / 4);
        address = address.plus(len.into());
    }
    lifter.write_back(how);
}

/// Moves a `d` register, or a part of one if `len` is less than eight.
fn transfer(number: u32, address: Address, len: u8, is_load: bool, lifter: &mut Lifter) {
    let register = double(number);
    match (is_load, len == DOUBLE.len) {
        (true, true) => lifter.load_into(register.unwrap_or(TEMPORARY), address, DOUBLE),
        (true, false) => {
            lifter.load_into(TEMPORARY, address, Width::unsigned(len));
            lifter.effects.set(register, Operand::Untracked);
        }
        (false, true) => lifter.effects.store(address, operand_of(register), len),
        (false, false) => {
            lifter.effects.hide(operand_of(register));
            lifter.effects.store(address, Operand::Computed, len);
        }
    }
}

/// `vld1` to `vst4`.
pub fn structure(word: Word, lifter: &mut Lifter) {
    let (form, is_load) = (word.bits(11, 8), word.bit(21));
    let elements = word.bits(9, 8) + 1;
    // How many registers, how far apart, and the bytes in memory.
    let (count, spacing, len) = match (word.bit(23), word.bits(11, 10)) {
        (false, _) => {
            let (count, spacing) = match form {
                0b0111 => (1, 1),
                0b1010 | 0b1000 => (2, 1),
                0b1001 => (2, 2),
                0b0110 | 0b0100 => (3, 1),
                0b0101 => (3, 2),
                0b0001 => (4, 2),
                _ => (4, 1),
            };
            (count, spacing, 8 * count)
        }
        (true, 0b11) => {
            let (len, spread) = (elements << word.bits(7, 6).min(2), word.bits(5, 5) + 1);
            if elements == 1 {
                (spread, 1, len)
            } else {
                (elements, spread, len)
            }
        }
        (true, 0) => (elements, 1, elements),
        (true, size) => (
            elements,
            word.bits(4 + size, 4 + size) + 1,
            elements << size,
        ),
    };
    let is_plain = !word.bit(23) && [0b0111, 0b1010, 0b0110, 0b0010].contains(&form);
    let base = word.bits(19, 16);
    for position in 0..count {
        let address = Address::new(lifter.read(base), (8 * position).into());
        let number = destination(word) + position * spacing;
        if is_plain {
            transfer(number, address, DOUBLE.len, is_load, lifter);
        } else {
            exchange(&[], &[number], !is_load, lifter);
        }
    }
    let offset = match word.bits(3, 0) {
        PC => return,
        STACK => Offset::Constant(len.into()),
        step => Offset::Index(step, 0),
    };
    lifter.write_back(Addressing {
        base,
        offset,
        adds_before: false,
        writes_back: true,
    });
}

/// NEON's data processing, in ARM's encoding.
pub fn process(word: Word, lifter: &mut Lifter) {
    let (to, from) = (destination(word), second_source(word));
    let as_encoded = 1 << word.bits(6, 6);
    let form = word.bits(11, 8);
    let count = if !word.bit(23) {
        let is_move = word.is(0x0130_0f10, 0x0020_0110) && first_source(word) == from;
        if is_move {
            for half in 0..as_encoded {
                let value = operand_of(double(from + half));
                lifter.effects.set(double(to + half), value);
            }
            return;
        }
        as_encoded
    } else if word.bit(4) {
        let is_shift = word.bit(7) || word.bits(21, 19) != 0;
        match form {
            0b1000 | 0b1001 if is_shift => 1,
            0b1010 if is_shift => 2,
            _ => as_encoded,
        }
    } else if word.bits(21, 20) != 0b11 {
        // With a scalar, or on registers of different lengths.
        match (word.bit(6), form) {
            (true, 0b0010 | 0b0011 | 0b0110 | 0b0111 | 0b1010 | 0b1011) => 2,
            (true, _) => 1 << word.bits(24, 24),
            (false, 0b0100 | 0b0110) => 1,
            (false, _) => 2,
        }
    } else if !word.bit(24) {
        as_encoded
    } else {
        match (word.bits(17, 16), word.bits(11, 6)) {
            // A lookup in a table.
            (_, 0b10_0000..=0b10_1111) => 1,
            // `vswp`, `vtrn`, `vuzp` and `vzip` write both operands.
            (0b10, 0b00_0000..=0b00_0111) => {
                for half in 0..as_encoded {
                    exchange(&[], &[to + half, from + half], true, lifter);
                    exchange(&[], &[to + half, from + half], false, lifter);
                }
                return;
            }
            (0b10, 0b00_1000..=0b00_1011 | 0b01_1000 | 0b01_1001) => 1,
            (0b10, 0b00_1100..=0b00_1111 | 0b01_1100) | (0b00, 0b00_1100..=0b00_1111) => 2,
            _ => as_encoded,
        }
    };
    clobber(to, count, lifter);
}
