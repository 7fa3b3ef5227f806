//! PowerPC: only where control goes.

use super::Word;
use crate::code::instruction::{Condition, Control, Instruction, LINK, TEMPORARY, Target};

/// Nothing at all, `nop`, and the `ori 2,2,0` that ends a dispatch group.
const PADDING: [u32; 3] = [0, 0x6000_0000, 0x6042_0000];
/// `bcl 20,31` to the next instruction, which only fetches the pc.
const FETCH_PC: u32 = 0x429f_0005;
const BCLR: u32 = 16;
const BCCTR: u32 = 528;
const TRAP: u32 = 0x7fe0_0008;

pub fn decode(address: u64, word: Word) -> Instruction {
    let transfer = |target| {
        if word.bit(0) {
            Control::Call(target)
        } else {
            Control::Jump(target)
        }
    };
    let label = |high| {
        let origin = if word.bit(1) { 0 } else { address };
        Target::Address(origin.wrapping_add_signed(4 * word.signed_bits(high, 2)))
    };
    let (control, has_condition_field) = match (word.bits(31, 26), word.bits(10, 1)) {
        _ if word.0 == FETCH_PC => (Control::Next, false),
        _ if word.0 == TRAP => (Control::Trap, false),
        (0, _) => (Control::Invalid, false),
        (16, _) => (transfer(label(15)), true),
        (17, _) => (Control::SystemCall, false),
        (18, _) => (transfer(label(25)), false),
        (19, BCLR) if !word.bit(0) => (Control::Return(LINK), true),
        (19, BCLR | BCCTR) => (transfer(Target::Register(TEMPORARY)), true),
        _ => (Control::Next, false),
    };
    let mut instruction = Instruction::new(4, control);
    let is_always = word.bit(25) && word.bit(23);
    if has_condition_field && !is_always {
        instruction.condition = Some(Condition::OTHER);
    }
    instruction.is_padding = PADDING.contains(&word.0);
    instruction
}
