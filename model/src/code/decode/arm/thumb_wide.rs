//! Thumb's instructions of 32 bits. The first halfword is the upper half of the word.

use super::lifter::{Addressing, Lifter, Offset, Operation, PC, WORD};
use super::vector;
use crate::code::decode::Word;
use crate::code::instruction::{Condition, Control, Operand, TEMPORARY, Target, Width};

/// Returns the condition of a conditional branch.
pub fn decode(word: Word, lifter: &mut Lifter) -> Option<Condition> {
    match word.bits(31, 24) {
        0xe8 | 0xe9 if word.bit(22) => dual_or_exclusive(word, lifter),
        0xe8 | 0xe9 if word.bit(24) == word.bit(23) => lifter.control = Control::Invalid,
        0xe8 | 0xe9 => {
            let how = addressing(word, Offset::Other);
            lifter.multiple(word.bits(15, 0), word.bit(20), word.bit(23), how);
        }
        0xea | 0xeb => {
            let amount = word.bits(14, 12) << 2 | word.bits(7, 6);
            let right = lifter.shifted(word.bits(3, 0), word.bits(5, 4), amount);
            data_processing(word, right, lifter);
        }
        // ARM has the bit that says "unsigned" in another place.
        0xef | 0xff => vector::process(Word(word.bits(28, 28) << 24 | word.bits(23, 0)), lifter),
        0xec..=0xee | 0xfc..=0xfe => vector::coprocessor(word, lifter),
        0xf0..=0xf7 if word.bit(15) => return branch_or_control(word, lifter),
        0xf0..=0xf7 if word.bit(25) => with_plain_immediate(word, lifter),
        0xf0..=0xf7 => data_processing(word, expanded(immediate(word)), lifter),
        0xf9 if !word.bit(20) => vector::structure(word, lifter),
        0xf8 | 0xf9 => transfer(word, lifter),
        0xfa if word.is(0x00ef_f0f0, 0x004f_f080) || word.is(0x00ef_f0f0, 0x000f_f080) => {
            let width = Width {
                len: if word.bit(22) { 1 } else { 2 },
                is_signed: !word.bit(20),
            };
            lifter.extend(word.bits(11, 8), word.bits(3, 0), width);
        }
        0xfa if word.bits(15, 12) != 15 => lifter.control = Control::Invalid,
        0xfa => {
            if word.is(0x0090_00f0, 0x0010_0000) {
                lifter.change_flags();
            }
            lifter.clobber(word.bits(11, 8));
        }
        _ => {
            lifter.clobber(word.bits(11, 8));
            let is_long = word.bit(23);
            if is_long {
                lifter.clobber(word.bits(15, 12));
            }
        }
    }
    None
}

fn immediate(word: Word) -> u32 {
    word.bits(26, 26) << 11 | word.bits(14, 12) << 8 | word.bits(7, 0)
}

/// The manual's `ThumbExpandImm`.
fn expanded(immediate: u32) -> Operand {
    let byte = immediate & 0xff;
    let number = match immediate >> 8 {
        0 => byte,
        1 => byte * 0x0001_0001,
        2 => byte * 0x0100_0100,
        3 => byte * 0x0101_0101,
        _ => (byte | 0x80).rotate_right(immediate >> 7),
    };
    Operand::Constant((number as i32).into())
}

fn data_processing(word: Word, right: Operand, lifter: &mut Lifter) {
    let (to, left) = (word.bits(11, 8), word.bits(19, 16));
    let operation = match word.bits(24, 21) {
        0b1101 if to == PC => Operation::Compare,
        _ if to == PC => Operation::Test,
        0b0000 => Operation::And,
        0b0001 => Operation::Clear,
        0b0010 if left == PC => Operation::Move,
        0b0010 => Operation::Or,
        0b0011 if left == PC => Operation::MoveInverse,
        0b1000 => Operation::Add,
        0b1101 => Operation::Subtract,
        _ => Operation::Other,
    };
    if word.bit(20) {
        lifter.change_flags();
    }
    lifter.process(operation, to, lifter.read(left), right);
}

fn with_plain_immediate(word: Word, lifter: &mut Lifter) {
    let (to, source) = (word.bits(11, 8), word.bits(19, 16));
    let left = if source == PC {
        Operand::Constant(lifter.aligned_pc())
    } else {
        lifter.read(source)
    };
    let right = Operand::Constant(immediate(word).into());
    match word.bits(24, 20) {
        0b00000 => lifter.process(Operation::Add, to, left, right),
        0b01010 => lifter.process(Operation::Subtract, to, left, right),
        0b00100 | 0b01100 => lifter.move_half(to, source << 12 | immediate(word), word.bit(23)),
        // `bfc` from bit 0 aligns an address.
        0b10110 if source == PC && word.is(0x70c0, 0) => {
            let mask = Operand::Constant(-2 << word.bits(4, 0));
            lifter.process(Operation::And, to, lifter.read(to), mask);
        }
        _ => lifter.clobber(to),
    }
}

fn branch_or_control(word: Word, lifter: &mut Lifter) -> Option<Condition> {
    let sign = word.bits(26, 26);
    let (first, second) = (word.bits(13, 13), word.bits(11, 11));
    let high = sign << 2 | (first ^ sign ^ 1) << 1 | (second ^ sign ^ 1);
    let far = Word(high << 22 | word.bits(25, 16) << 12 | word.bits(10, 0) << 1).signed_bits(24, 0);
    match (word.bit(14), word.bit(12)) {
        (true, true) => lifter.control = Control::Call(lifter.target(far)),
        (true, false) => {
            let address = (lifter.aligned_pc() + far) as u32;
            lifter.control = Control::Call(Target::Address(address.into()));
        }
        (false, true) => lifter.control = Control::Jump(lifter.target(far)),
        (false, false) if word.bits(25, 23) != 0b111 => {
            let high = sign << 2 | second << 1 | first;
            let near = Word(high << 18 | word.bits(21, 16) << 12 | word.bits(10, 0) << 1);
            lifter.control = Control::Jump(lifter.target(near.signed_bits(20, 0)));
            return Some(Condition(word.bits(25, 22) as u8));
        }
        (false, false) => match word.bits(26, 21) {
            0b01_1100 => lifter.change_flags(),
            // Hints and barriers.
            0b01_1101 => {}
            0b01_1111 => lifter.clobber(word.bits(11, 8)),
            _ => lifter.control = Control::Trap,
        },
    }
    None
}

fn addressing(word: Word, offset: Offset) -> Addressing {
    Addressing {
        base: word.bits(19, 16),
        offset,
        adds_before: word.bit(24),
        writes_back: word.bit(21),
    }
}

fn dual_or_exclusive(word: Word, lifter: &mut Lifter) {
    let (first, second, is_load) = (word.bits(15, 12), word.bits(11, 8), word.bit(20));
    if word.bit(24) || word.bit(21) {
        let offset = Offset::signed(4 * word.bits(7, 0), word.bit(23));
        return lifter.transfer(&[first, second], is_load, WORD, addressing(word, offset));
    }
    match (word.bit(23), is_load) {
        (true, true) if word.bits(7, 5) == 0 => table_branch(word, lifter),
        // Fields that a form does not use hold 15.
        (_, true) => {
            lifter.clobber(first);
            lifter.clobber(second);
        }
        (false, false) => lifter.clobber(second),
        (true, false) => lifter.clobber(word.bits(3, 0)),
    }
}

/// `tbb` and `tbh`.
fn table_branch(word: Word, lifter: &mut Lifter) {
    let shift = word.bits(4, 4);
    let how = Addressing::plain(word.bits(19, 16), Offset::Index(word.bits(3, 0), shift));
    let (address, element) = (lifter.address(how), Operand::Register(TEMPORARY));
    lifter
        .effects
        .load(TEMPORARY, address, Width::unsigned(1 << shift));
    lifter.effects.shift_left(TEMPORARY, element, 1);
    lifter.process(Operation::Add, PC, lifter.read(PC), element);
}

fn transfer(word: Word, lifter: &mut Lifter) {
    let (number, base, is_load) = (word.bits(15, 12), word.bits(19, 16), word.bit(20));
    let width = Width {
        len: 1 << word.bits(22, 21),
        is_signed: word.bit(24),
    };
    if width.len == 8 {
        lifter.control = Control::Invalid;
        return;
    }
    let is_prefetch = is_load && number == PC && width.len < 4;
    if is_prefetch {
        return;
    }
    let how = if base == PC || word.bit(23) {
        Addressing::plain(base, Offset::signed(word.bits(11, 0), word.bit(23)))
    } else if word.bit(11) {
        Addressing {
            base,
            offset: Offset::signed(word.bits(7, 0), word.bit(9)),
            adds_before: word.bit(10),
            writes_back: word.bit(8),
        }
    } else {
        Addressing::plain(base, Offset::Index(word.bits(3, 0), word.bits(5, 4)))
    };
    lifter.transfer(&[number], is_load, width, how);
}
