//! Intel's APX. Its registers r16 to r31 are not followed, since no callee must keep them.

use iced_x86::Mnemonic;

use super::lowering::{Lowered, lower};
use super::{Decoder, Effects, SLOTS, WORD, register, slot, source};
use crate::code::decode::operand_of;
use crate::code::instruction::{
    Address, Control, Effect, Instruction, Operand, Operator, SECOND_TEMPORARY, SP, TEMPORARY,
    Target,
};

const JMPABS: [u8; 3] = [0xd5, 0x00, 0xa1];

impl Decoder<'_> {
    pub(super) fn decode_apx(
        &mut self,
        address: u64,
        code: &[u8],
        effects: &mut Effects,
    ) -> Option<Instruction> {
        if let Some(rest) = code.strip_prefix(&JMPABS) {
            let target = Target::Address(u64::from_le_bytes(*rest.first_chunk()?));
            return Some(Instruction::new(11, Control::Jump(target)));
        }
        let lowered = lower(address, code)?;
        let stand_in = lowered.stand_in.map(slot);
        if let Some(stand_in) = stand_in {
            effects.set(SECOND_TEMPORARY, Operand::Register(stand_in));
            effects.set(stand_in, Operand::Untracked);
        }
        let mut instruction = self.lift_lowered(&lowered, effects);
        if let Some(stand_in) = stand_in {
            effects.push(Effect::Hide(stand_in));
            effects.set(stand_in, Operand::Register(SECOND_TEMPORARY));
        }
        instruction.len = lowered.len;
        // Otherwise far more data would pass for code.
        instruction.is_unusual = true;
        Some(instruction)
    }

    fn lift_lowered(&mut self, lowered: &Lowered, effects: &mut Effects) -> Instruction {
        let decoded = &lowered.decoded;
        let straight = Instruction::new(lowered.len, Control::Next);
        if lowered.is_conditional_compare {
            effects.push(Effect::ChangeFlags);
            return straight;
        }
        let Some(number) = lowered.further_register else {
            return self.lift(decoded, effects);
        };
        let further = SLOTS.get(usize::from(number)).copied();
        let top = Address::at(SP, 0);
        let operator = match decoded.mnemonic() {
            Mnemonic::Push => {
                effects.store(top.plus(-8), operand_of(further), 8);
                effects.advance(SP, -8);
                return self.lift(decoded, effects);
            }
            Mnemonic::Pop => {
                effects.load(TEMPORARY, top, WORD);
                effects.set(further, Operand::Register(TEMPORARY));
                effects.advance(SP, 8);
                return self.lift(decoded, effects);
            }
            Mnemonic::Add => Some(Operator::Add),
            Mnemonic::Sub => Some(Operator::Subtract),
            Mnemonic::And => Some(Operator::And),
            _ => None,
        };
        effects.push(Effect::ChangeFlags);
        let is_whole = register(decoded, 0).is_some_and(|first| first.is_gpr64());
        match operator {
            Some(operator) if is_whole => {
                let left = source(decoded, 0, effects);
                let right = source(decoded, 1, effects);
                effects.calculate(TEMPORARY, operator, left, right);
                effects.set(further, Operand::Register(TEMPORARY));
            }
            _ => effects.clobber(further),
        }
        straight
    }
}
