//! 32-bit Arm, by the groups of the Arm Architecture Reference Manual's "A32 instruction set encoding".

mod lifter;
pub mod thumb;
mod thumb_wide;
mod vector;

use super::{Effects, Word};
use crate::code::instruction::{Condition, Control, Instruction, Operand, Target, Width};
use lifter::{Addressing, Lifter, Offset, Operation, PC, WORD};

/// `nop`, `mov r0, r0`, and nothing at all.
const PADDING: [u32; 3] = [0xe320_f000, 0xe1a0_0000, 0];

pub fn decode(address: u64, word: Word, effects: &mut Effects) -> Instruction {
    let mut lifter = Lifter {
        effects,
        pc: address + 8,
        is_thumb: false,
        control: Control::Next,
    };
    let code = word.bits(31, 28) as u8;
    if code == 15 {
        unconditional(word, &mut lifter);
    } else {
        conditional(word, &mut lifter);
    }
    let mut instruction = Instruction::new(4, lifter.control);
    instruction.condition = (code < 14).then_some(Condition(code));
    instruction.is_padding = PADDING.contains(&word.0);
    instruction.is_unusual |= word.0 == 0;
    instruction
}

fn unconditional(word: Word, lifter: &mut Lifter) {
    match word.bits(27, 24) {
        0b0010 | 0b0011 => vector::process(word, lifter),
        0b0100 if !word.bit(20) => vector::structure(word, lifter),
        // Prefetches, barriers and changes of state.
        0b0001 | 0b0100..=0b0111 => {}
        0b1010 | 0b1011 => {
            let offset = 4 * word.signed_bits(23, 0) + i64::from(2 * word.bits(24, 24));
            lifter.control = Control::Call(lifter.target(offset + 1));
        }
        0b1100..=0b1110 => vector::coprocessor(word, lifter),
        _ => lifter.control = Control::Invalid,
    }
}

fn conditional(word: Word, lifter: &mut Lifter) {
    let is_without_result = word.is(0x0190_0000, 0x0100_0000);
    match word.bits(27, 25) {
        0b000 if word.is(0xf0, 0x90) => multiply_or_synchronise(word, lifter),
        0b000 if word.is(0x90, 0x90) => extra_transfer(word, lifter),
        0b000 if is_without_result => miscellaneous(word, lifter),
        0b001 if is_without_result && word.bit(21) => {
            let is_hint = word.bits(19, 16) == 0;
            if !is_hint {
                lifter.change_flags();
            }
        }
        0b001 if is_without_result => {
            let half = word.bits(19, 16) << 12 | word.bits(11, 0);
            lifter.move_half(word.bits(15, 12), half, word.bit(22));
        }
        0b000 | 0b001 => data_processing(word, lifter),
        0b011 if word.bit(4) => media(word, lifter),
        0b010 | 0b011 => transfer(word, lifter),
        0b100 => {
            let how = Addressing {
                writes_back: word.bit(21),
                ..addressing(word, Offset::Other)
            };
            lifter.multiple(word.bits(15, 0), word.bit(20), word.bit(23), how);
        }
        0b101 => {
            let target: Target = lifter.target(4 * word.signed_bits(23, 0));
            lifter.control = if word.bit(24) {
                Control::Call(target)
            } else {
                Control::Jump(target)
            };
        }
        0b111 if word.bit(24) => lifter.control = Control::SystemCall,
        _ => vector::coprocessor(word, lifter),
    }
}

fn data_processing(word: Word, lifter: &mut Lifter) {
    let right = if word.bit(25) {
        let number = word.bits(7, 0).rotate_right(2 * word.bits(11, 8));
        Operand::Constant((number as i32).into())
    } else if word.bit(4) {
        Operand::Computed
    } else {
        lifter.shifted(word.bits(3, 0), word.bits(6, 5), word.bits(11, 7))
    };
    let operation = match word.bits(24, 21) {
        0b0000 => Operation::And,
        0b0010 => Operation::Subtract,
        0b0100 => Operation::Add,
        0b1010 => Operation::Compare,
        0b1000..=0b1011 => Operation::Test,
        0b1101 => Operation::Move,
        0b1110 => Operation::Clear,
        0b1111 => Operation::MoveInverse,
        _ => Operation::Other,
    };
    if word.bit(20) {
        lifter.change_flags();
    }
    let left = lifter.read(word.bits(19, 16));
    lifter.process(operation, word.bits(15, 12), left, right);
}

fn multiply_or_synchronise(word: Word, lifter: &mut Lifter) {
    let (high, low) = (word.bits(19, 16), word.bits(15, 12));
    if word.bit(24) {
        // A load writes its register, and an exclusive store its status. That of an ordered store is 15.
        lifter.clobber(low);
        if word.bits(23, 20) == 0b1011 {
            lifter.clobber(low + 1);
        }
        return;
    }
    if word.bit(20) {
        lifter.change_flags();
    }
    lifter.clobber(high);
    let is_long = word.bit(23) || word.bits(23, 21) == 0b010;
    if is_long {
        lifter.clobber(low);
    }
}

fn miscellaneous(word: Word, lifter: &mut Lifter) {
    let (high, low) = (word.bits(19, 16), word.bits(15, 12));
    match (word.bits(7, 4), word.bits(22, 21)) {
        (0b0000, 0b01 | 0b11) => lifter.change_flags(),
        (0b0001 | 0b0010, 0b01) => lifter.exchange(word.bits(3, 0), false),
        (0b0011, 0b01) => lifter.exchange(word.bits(3, 0), true),
        (0b0110 | 0b0111, _) => lifter.control = Control::Trap,
        (0b0000..=0b0101, _) => lifter.clobber(low),
        // Multiplications of halfwords.
        (_, kind) => {
            lifter.clobber(high);
            if kind == 0b10 {
                lifter.clobber(low);
            }
        }
    }
}

fn media(word: Word, lifter: &mut Lifter) {
    let (high, low) = (word.bits(19, 16), word.bits(15, 12));
    match word.bits(24, 20) {
        0b11111 if word.bits(7, 5) == 0b111 => lifter.control = Control::Trap,
        0b01110 | 0b01111 if word.is(0x000f_0ff0, 0x000f_0070) => {
            let width = Width::unsigned(1 << word.bits(20, 20));
            lifter.extend(low, word.bits(3, 0), width);
        }
        0b10100 => {
            lifter.clobber(high);
            lifter.clobber(low);
        }
        0b10000..=0b11000 => lifter.clobber(high),
        _ => lifter.clobber(low),
    }
}

fn addressing(word: Word, offset: Offset) -> Addressing {
    Addressing {
        base: word.bits(19, 16),
        offset,
        adds_before: word.bit(24),
        writes_back: !word.bit(24) || word.bit(21),
    }
}

fn transfer(word: Word, lifter: &mut Lifter) {
    let offset = match (word.bit(25), word.bit(23), word.bits(6, 5)) {
        (false, is_added, _) => Offset::signed(word.bits(11, 0), is_added),
        (true, true, 0b00) => Offset::Index(word.bits(3, 0), word.bits(11, 7)),
        _ => Offset::Other,
    };
    let width = if word.bit(22) {
        Width::unsigned(1)
    } else {
        WORD
    };
    let how = addressing(word, offset);
    lifter.transfer(&[word.bits(15, 12)], word.bit(20), width, how);
}

/// Halfwords, signed bytes and pairs.
fn extra_transfer(word: Word, lifter: &mut Lifter) {
    let offset = match (word.bit(22), word.bit(23)) {
        (true, is_added) => Offset::signed(word.bits(11, 8) << 4 | word.bits(3, 0), is_added),
        (false, true) => Offset::Index(word.bits(3, 0), 0),
        (false, false) => Offset::Other,
    };
    let (number, how) = (word.bits(15, 12), addressing(word, offset));
    match (word.bits(6, 5), word.bit(20)) {
        (0b01, is_load) => lifter.transfer(&[number], is_load, Width::unsigned(2), how),
        (kind, true) => lifter.transfer(&[number], true, Width::signed(kind as u8 - 1), how),
        _ if number == PC => lifter.control = Control::Invalid,
        (kind, false) => lifter.transfer(&[number, number + 1], kind == 0b10, WORD, how),
    }
}
