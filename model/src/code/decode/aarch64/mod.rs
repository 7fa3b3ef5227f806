//! AArch64, by the groups of the Arm Architecture Reference Manual's "A64 instruction set encoding".

mod integer;
mod memory;
mod vector;

use super::{Effects, Word};
use crate::code::instruction::{
    Condition, Control, Effect, Instruction, LINK, Operand, Register, SP, TEMPORARY, Target,
};
use crate::code::slot;

const NOP: u32 = 0xd503_201f;

/// `x0` to `x30`. Register 31 is the zero register.
fn integer(number: u32) -> Option<Register> {
    (number != 31).then(|| integer_or_sp(number))
}

fn integer_or_sp(number: u32) -> Register {
    match number {
        0..=18 => (slot::SCRATCH as u32 + number) as Register,
        19..=28 => (number - 18) as Register,
        29 => slot::FP as Register,
        30 => LINK,
        _ => SP,
    }
}

fn value_of(number: u32) -> Operand {
    integer(number).map_or(Operand::Constant(0), Operand::Register)
}

/// The low half of a vector register, if a callee must keep it.
fn float(number: u32) -> Option<Register> {
    let number = number % 32;
    (8..16)
        .contains(&number)
        .then(|| (slot::FLOATS.start as u32 + number - 8) as Register)
}

pub fn decode(address: u64, word: Word, effects: &mut Effects) -> Instruction {
    let mut control = Control::Next;
    match word.bits(28, 25) {
        0b1010 | 0b1011 => return branch_or_system(address, word, effects),
        0b1000 | 0b1001 => integer::with_immediate(address, word, effects),
        0b0101 | 0b1101 => integer::with_registers(word, effects),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => memory::decode(address, word, effects),
        0b0111 | 0b1111 => vector::simd(word, effects),
        0b0010 => vector::sve(word, effects),
        // SME runs in streaming mode, and entering that has destroyed `d8` to `d15` already.
        0b0000 if word.bit(31) => {}
        0b0000 if word.bits(31, 16) == 0 => control = Control::Trap,
        _ => control = Control::Invalid,
    }
    let mut instruction = Instruction::new(4, control);
    instruction.is_padding = word.0 == 0;
    instruction.is_unusual |= control == Control::Trap;
    instruction
}

fn branch_or_system(address: u64, word: Word, effects: &mut Effects) -> Instruction {
    let target =
        |high, low| Target::Address(address.wrapping_add_signed(4 * word.signed_bits(high, low)));
    let mut condition = Some(Condition::OTHER);
    let control = match word.bits(31, 24) {
        0x34 | 0x35 | 0xb4 | 0xb5 => Control::Jump(target(23, 5)),
        0x36 | 0x37 | 0xb6 | 0xb7 => Control::Jump(target(18, 5)),
        // Compare and branch.
        0x74 | 0x75 | 0xf4 | 0xf5 => Control::Jump(target(13, 5)),
        0x54 => {
            let code = word.bits(3, 0) as u8;
            condition = (code < 14).then_some(Condition(code));
            Control::Jump(target(23, 5))
        }
        other => {
            condition = None;
            match other {
                0x14..=0x17 => Control::Jump(target(25, 0)),
                0x94..=0x97 => Control::Call(target(25, 0)),
                0x55 => authenticated_return(effects),
                0xd4 if word.is(0x00e0_001f, 0x0000_0001) => Control::SystemCall,
                0xd4 => Control::Trap,
                0xd5 => system(word, effects),
                0xd6 | 0xd7 => branch_to_register(word, effects),
                _ => Control::Invalid,
            }
        }
    };
    Instruction {
        condition,
        is_padding: word.0 == NOP,
        ..Instruction::new(4, control)
    }
}

fn authenticated_return(effects: &mut Effects) -> Control {
    effects.set(TEMPORARY, Operand::Register(LINK));
    effects.push(Effect::Authenticate(TEMPORARY));
    Control::Return(TEMPORARY)
}

fn branch_to_register(word: Word, effects: &mut Effects) -> Control {
    let is_authenticated = word.bit(11);
    match (word.bits(23, 21), integer(word.bits(9, 5))) {
        _ if word.bits(20, 16) != 31 => Control::Invalid,
        (2, _) if is_authenticated => authenticated_return(effects),
        (0, Some(register)) => Control::Jump(Target::Register(register)),
        (1, Some(register)) => Control::Call(Target::Register(register)),
        (2, Some(register)) => Control::Return(register),
        _ => Control::Trap,
    }
}

fn system(word: Word, effects: &mut Effects) -> Control {
    let register = word.bits(4, 0);
    if word.is(0xffff_f01f, NOP) {
        match word.bits(11, 5) {
            24..=27 => effects.push(Effect::Sign(LINK)),
            7 | 28..=31 => effects.push(Effect::Authenticate(LINK)),
            8 | 10 => effects.push(Effect::Sign(integer_or_sp(17))),
            12 | 14 => effects.push(Effect::Authenticate(integer_or_sp(17))),
            // `chkfeat`
            40 => effects.clobber(integer(16)),
            _ => {}
        }
    } else if word.is(0xffff_faff, 0xd503_427f) {
        // `smstart` and `smstop` clear the vector registers.
        for number in 8..16 {
            effects.clobber(float(number));
        }
    } else if word.bit(21) {
        effects.set(integer(register), Operand::Untracked);
        if word.bit(22) {
            effects.set(integer(register | 1), Operand::Untracked);
        }
    } else {
        effects.push(Effect::ChangeFlags);
        if word.bit(20) {
            effects.hide(value_of(register));
        }
    }
    Control::Next
}
