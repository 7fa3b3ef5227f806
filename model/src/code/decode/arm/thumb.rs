//! Thumb's instructions of 16 bits.

use super::lifter::{Addressing, LR, Lifter, Offset, Operation, PC, STACK, WORD};
use super::thumb_wide;
use crate::code::decode::{Effects, Word};
use crate::code::instruction::{Condition, Control, Instruction, Operand, Width};

/// `nop`, `mov r8, r8`, nothing at all, and `nop.w`.
const PADDING: [u32; 4] = [0xbf00, 0x46c0, 0, 0xf3af_8000];

pub fn decode(
    address: u64,
    code: &[u8],
    is_in_it_block: bool,
    effects: &mut Effects,
) -> Instruction {
    let mut halves = code
        .as_chunks()
        .0
        .iter()
        .map(|half| u16::from_le_bytes(*half));
    let (len, word) = match (halves.next(), halves.next()) {
        (Some(first @ ..0xe800), _) => (2, Word(first.into())),
        (Some(first), Some(second)) => (4, Word(u32::from(first) << 16 | u32::from(second))),
        _ => return Instruction::new(2, Control::Invalid),
    };
    let mut lifter = Lifter {
        effects,
        pc: address + 4,
        is_thumb: true,
        control: Control::Next,
    };
    let condition = if len == 2 {
        narrow(word, is_in_it_block, &mut lifter)
    } else {
        thumb_wide::decode(word, &mut lifter)
    };
    let mut instruction = Instruction::new(len, lifter.control);
    instruction.condition = condition;
    instruction.is_padding = PADDING.contains(&word.0);
    instruction.is_unusual |= word.0 == 0;
    if word.bits(31, 8) == 0xbf && word.bits(3, 0) != 0 {
        instruction.if_then = word.0 as u8;
    }
    instruction
}

/// Returns the condition of a conditional branch.
fn narrow(word: Word, is_in_it_block: bool, lifter: &mut Lifter) -> Option<Condition> {
    let (low, middle, high) = (word.bits(2, 0), word.bits(5, 3), word.bits(10, 8));
    let constant = |number: u32| Operand::Constant(number.into());
    let scaled = |number: u32, len: u8| Offset::Constant(i64::from(number) * i64::from(len));
    if word.0 < 0x4400 && !is_in_it_block {
        lifter.change_flags();
    }
    match word.bits(15, 11) {
        0b00000..=0b00010 => {
            let value = lifter.shifted(middle, word.bits(12, 11), word.bits(10, 6));
            lifter.set(low, value);
        }
        0b00011 => {
            let right = if word.bit(10) {
                constant(word.bits(8, 6))
            } else {
                lifter.read(word.bits(8, 6))
            };
            lifter.process(
                add_or_subtract(word.bit(9)),
                low,
                lifter.read(middle),
                right,
            );
        }
        0b00100..=0b00111 => {
            let operation = match word.bits(12, 11) {
                0b00 => Operation::Move,
                0b01 => Operation::Compare,
                _ => add_or_subtract(word.bit(11)),
            };
            lifter.process(
                operation,
                high,
                lifter.read(high),
                constant(word.bits(7, 0)),
            );
        }
        0b01000 if word.bit(10) => with_high_registers(word, lifter),
        0b01000 => {
            let operation = match word.bits(9, 6) {
                0b0000 => Operation::And,
                0b1010 => Operation::Compare,
                0b1000 | 0b1011 => Operation::Test,
                // A negation.
                0b1001 => {
                    lifter.process(Operation::Subtract, low, constant(0), lifter.read(middle));
                    return None;
                }
                _ => Operation::Other,
            };
            lifter.process(operation, low, lifter.read(low), lifter.read(middle));
        }
        0b01001 => {
            let how = Addressing::plain(PC, scaled(word.bits(7, 0), 4));
            lifter.transfer(&[high], true, WORD, how);
        }
        0b01010 | 0b01011 => {
            let form = word.bits(11, 9);
            let width = match form {
                0b000 | 0b100 => WORD,
                0b001 | 0b101 => Width::unsigned(2),
                0b010 | 0b110 => Width::unsigned(1),
                0b011 => Width::signed(1),
                _ => Width::signed(2),
            };
            let how = Addressing::plain(middle, Offset::Index(word.bits(8, 6), 0));
            lifter.transfer(&[low], form >= 0b011, width, how);
        }
        0b01100..=0b10001 => {
            let len = match word.bits(15, 12) {
                0b0110 => 4,
                0b0111 => 1,
                _ => 2,
            };
            let how = Addressing::plain(middle, scaled(word.bits(10, 6), len));
            lifter.transfer(&[low], word.bit(11), Width::unsigned(len), how);
        }
        0b10010 | 0b10011 => {
            let how = Addressing::plain(STACK, scaled(word.bits(7, 0), 4));
            lifter.transfer(&[high], word.bit(11), WORD, how);
        }
        0b10100 => {
            let address = lifter.aligned_pc() + i64::from(4 * word.bits(7, 0));
            lifter.set(high, Operand::Constant(address));
        }
        0b10101 => {
            let offset = constant(4 * word.bits(7, 0));
            lifter.process(Operation::Add, high, lifter.read(STACK), offset);
        }
        0b10110 | 0b10111 => return miscellaneous(word, lifter),
        0b11000 | 0b11001 => {
            lifter.multiple(word.bits(7, 0), word.bit(11), true, moving(high, false));
        }
        0b11010 | 0b11011 => match word.bits(11, 8) {
            14 => lifter.control = Control::Trap,
            15 => lifter.control = Control::SystemCall,
            code => {
                lifter.control = Control::Jump(lifter.target(2 * word.signed_bits(7, 0)));
                return Some(Condition(code as u8));
            }
        },
        _ => lifter.control = Control::Jump(lifter.target(2 * word.signed_bits(10, 0))),
    }
    None
}

fn add_or_subtract(subtracts: bool) -> Operation {
    if subtracts {
        Operation::Subtract
    } else {
        Operation::Add
    }
}

fn moving(base: u32, adds_before: bool) -> Addressing {
    Addressing {
        base,
        offset: Offset::Other,
        adds_before,
        writes_back: true,
    }
}

fn with_high_registers(word: Word, lifter: &mut Lifter) {
    let (to, from) = (word.bits(7, 7) << 3 | word.bits(2, 0), word.bits(6, 3));
    let operation = match word.bits(9, 8) {
        0b00 => Operation::Add,
        0b01 => Operation::Compare,
        0b10 => Operation::Move,
        _ => return lifter.exchange(from, word.bit(7)),
    };
    lifter.process(operation, to, lifter.read(to), lifter.read(from));
}

fn miscellaneous(word: Word, lifter: &mut Lifter) -> Option<Condition> {
    let (low, list) = (word.bits(2, 0), word.bits(7, 0));
    match word.bits(11, 8) {
        0b0000 => {
            let amount = Operand::Constant((4 * word.bits(6, 0)).into());
            lifter.process(
                add_or_subtract(word.bit(7)),
                STACK,
                lifter.read(STACK),
                amount,
            );
        }
        0b0001 | 0b0011 | 0b1001 | 0b1011 => {
            let offset = word.bits(9, 9) << 6 | word.bits(7, 3) << 1;
            lifter.control = Control::Jump(lifter.target(offset.into()));
            return Some(Condition::OTHER);
        }
        0b0010 => {
            let width = Width {
                len: if word.bit(6) { 1 } else { 2 },
                is_signed: !word.bit(7),
            };
            lifter.extend(low, word.bits(5, 3), width);
        }
        0b0100 | 0b0101 => {
            let list = list | word.bits(8, 8) << LR;
            lifter.multiple(list, false, false, moving(STACK, true));
        }
        0b1100 | 0b1101 => {
            let list = list | word.bits(8, 8) << PC;
            lifter.multiple(list, true, true, moving(STACK, false));
        }
        0b1010 if word.bits(7, 6) != 0b10 => lifter.clobber(low),
        0b1010 | 0b1110 => lifter.control = Control::Trap,
        0b0110 | 0b1111 => {}
        _ => lifter.control = Control::Invalid,
    }
    None
}
