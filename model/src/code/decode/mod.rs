//! From bytes to [`Instruction`]s and their effects.

mod aarch64;
mod arm;
mod i386;
mod ppc;
mod riscv;
mod x86;

use super::instruction::{
    Address, Control, Effect, Instruction, Operand, Operator, Register, Width,
};
use crate::cpu::Cpu;

/// Only for x86-64 and the Arm CPUs does it know effects.
pub struct Decoder<'a> {
    cpu: Cpu,
    x86: x86::Decoder<'a>,
}

impl<'a> Decoder<'a> {
    /// One for this CPU's code.
    pub fn new(cpu: Cpu) -> Self {
        Self {
            cpu,
            x86: x86::Decoder::new(),
        }
    }

    /// Appends the effects of the instruction that starts `code`. `pointer` is its address, with its Thumb bit.
    pub fn decode(
        &mut self,
        pointer: u64,
        code: &'a [u8],
        is_in_it_block: bool,
        effects: &mut Vec<Effect>,
    ) -> Instruction {
        let effects = &mut Effects(effects);
        let word = code.first_chunk().map(|bytes| u32::from_le_bytes(*bytes));
        match (self.cpu, word) {
            (Cpu::X86_64, _) => self.x86.decode(pointer, code, effects),
            (Cpu::Arm, _) if pointer & 1 == 1 => {
                arm::thumb::decode(pointer - 1, code, is_in_it_block, effects)
            }
            (Cpu::Arm, Some(word)) if pointer.is_multiple_of(4) => {
                arm::decode(pointer, Word(word), effects)
            }
            (Cpu::Aarch64, Some(word)) if pointer.is_multiple_of(4) => {
                aarch64::decode(pointer, Word(word), effects)
            }
            (Cpu::I386, _) => i386::decode(pointer, code),
            (Cpu::Riscv64, _) => riscv::decode(pointer, code),
            (Cpu::Ppc64Le, Some(word)) => ppc::decode(pointer, Word(word)),
            (Cpu::Ppc32 | Cpu::Ppc64, Some(word)) => ppc::decode(pointer, Word(word.swap_bytes())),
            _ => Instruction::new(1, Control::Invalid),
        }
    }
}

/// An instruction of fixed length.
#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    /// The bits from `high` down to `low`.
    fn bits(self, high: u32, low: u32) -> u32 {
        self.0 << (31 - high) >> (31 - high + low)
    }

    fn signed_bits(self, high: u32, low: u32) -> i64 {
        i64::from((self.0 << (31 - high)) as i32 >> (31 - high + low))
    }

    fn bit(self, position: u32) -> bool {
        self.0 >> position & 1 == 1
    }

    fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }
}

/// Takes an instruction's effects. A destination of `None` is a register that is not followed.
struct Effects<'a>(&'a mut Vec<Effect>);

impl Effects<'_> {
    fn push(&mut self, effect: Effect) {
        self.0.push(effect);
    }

    fn set(&mut self, to: impl Into<Option<Register>>, from: Operand) {
        match to.into() {
            Some(to) => self.push(Effect::Set(to, from)),
            None => self.hide(from),
        }
    }

    fn clobber(&mut self, register: impl Into<Option<Register>>) {
        self.set(register, Operand::Computed);
    }

    fn hide(&mut self, operand: Operand) {
        if let Operand::Register(register) = operand {
            self.push(Effect::Hide(register));
        }
    }

    fn calculate(
        &mut self,
        to: impl Into<Option<Register>>,
        operator: Operator,
        left: Operand,
        right: Operand,
    ) {
        if let Some(to) = to.into() {
            self.push(Effect::Calculate(to, operator, left, right));
        }
    }

    fn add(&mut self, to: impl Into<Option<Register>>, from: Operand, offset: i64) {
        self.calculate(to, Operator::Add, from, Operand::Constant(offset));
    }

    fn advance(&mut self, register: Register, offset: i64) {
        self.add(register, Operand::Register(register), offset);
    }

    fn shift_left(&mut self, to: impl Into<Option<Register>>, from: Operand, amount: u32) {
        let amount = Operand::Constant(amount.into());
        self.calculate(to, Operator::ShiftLeft, from, amount);
    }

    fn extend(&mut self, to: impl Into<Option<Register>>, from: Operand, width: Width) {
        if let Some(to) = to.into() {
            self.push(Effect::Extend(to, from, width));
        }
    }

    fn load(&mut self, to: impl Into<Option<Register>>, address: Address, width: Width) {
        if let Some(to) = to.into() {
            self.push(Effect::Load(to, address, width));
        }
    }

    fn store(&mut self, address: Address, from: Operand, len: u8) {
        self.push(Effect::Store(address, from, len));
    }
}

/// What a register that may not be followed is read as.
fn operand_of(register: Option<Register>) -> Operand {
    register.map_or(Operand::Untracked, Operand::Register)
}
