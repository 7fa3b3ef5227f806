//! 64-bit RISC-V with compressed instructions: only where control goes.

use super::Word;
use crate::code::instruction::{Condition, Control, Instruction, LINK, TEMPORARY, Target};
use crate::cpu::ByteOrder::Little;

/// An offset's bits are scattered. Each field has its highest bit in the instruction, and where its bits go.
type Offset = &'static [(u32, &'static [u32])];

const JUMP: Offset = &[(
    31,
    &[
        20, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 11, 19, 18, 17, 16, 15, 14, 13, 12,
    ],
)];
const BRANCH: Offset = &[(31, &[12, 10, 9, 8, 7, 6, 5]), (11, &[4, 3, 2, 1, 11])];
const SHORT_JUMP: Offset = &[(12, &[11, 4, 9, 8, 10, 6, 7, 3, 2, 1, 5])];
const SHORT_BRANCH: Offset = &[(12, &[8, 4, 3]), (6, &[7, 6, 2, 1, 5])];

/// Nothing at all, `c.nop` and `nop`.
const PADDING: [u32; 3] = [0, 1, 0x13];
const RA: u32 = 1;

fn label(address: u64, word: Word, offset: Offset) -> Target {
    let mut bits = 0;
    for (top, places) in offset {
        for (from, to) in (0..=*top).rev().zip(*places) {
            bits |= word.bits(from, from) << to;
        }
    }
    let sign = offset[0].1[0];
    Target::Address(address.wrapping_add_signed(Word(bits).signed_bits(sign, 0)))
}

fn transfer(link: u32, target: Target) -> Control {
    if link == 0 {
        Control::Jump(target)
    } else {
        Control::Call(target)
    }
}

fn through_register(link: u32, register: u32) -> Control {
    if link == 0 && register == RA {
        Control::Return(LINK)
    } else {
        transfer(link, Target::Register(TEMPORARY))
    }
}

pub fn decode(address: u64, code: &[u8]) -> Instruction {
    let is_long = code.first().is_some_and(|byte| byte & 3 == 3);
    let len = if is_long { 4 } else { 2 };
    let word = Word(Little.number(&code[..code.len().min(len)]) as u32);
    let first_register = word.bits(11, 7);
    let mut condition = None;
    let control = match word.0 {
        0 => Control::Invalid,
        0x73 => Control::SystemCall,
        // `ebreak` and `c.ebreak`.
        0x10_0073 | 0x9002 => Control::Trap,
        _ if word.is(0x7f, 0x6f) => transfer(first_register, label(address, word, JUMP)),
        _ if word.is(0x7f, 0x67) => through_register(first_register, word.bits(19, 15)),
        _ if word.is(0x7f, 0x63) => {
            condition = Some(Condition::OTHER);
            Control::Jump(label(address, word, BRANCH))
        }
        _ if word.is(0xe003, 0xa001) => Control::Jump(label(address, word, SHORT_JUMP)),
        _ if word.is(0xc003, 0xc001) => {
            condition = Some(Condition::OTHER);
            Control::Jump(label(address, word, SHORT_BRANCH))
        }
        _ if word.is(0xe07f, 0x8002) => through_register(word.bits(12, 12), first_register),
        _ => Control::Next,
    };
    Instruction {
        condition,
        is_padding: PADDING.contains(&word.0),
        ..Instruction::new(len as u8, control)
    }
}
