//! Reads code from one address on, whatever its branches say. That also decodes data.

use super::Decoder;
use super::instruction::{Condition, Effect, Instruction};
use crate::cpu::Cpu;

/// The instructions of some bytes, each with its address. On ARM, that has its Thumb bit.
pub struct Sweep<'a> {
    decoder: Decoder<'a>,
    code: &'a [u8],
    pointer: u64,
    /// The condition and the mask of what is left of a Thumb `it` block.
    if_then: u8,
    /// Those of the last instruction.
    pub effects: Vec<Effect>,
}

impl<'a> Sweep<'a> {
    /// `code` starts at `pointer`.
    pub fn new(cpu: Cpu, pointer: u64, code: &'a [u8]) -> Self {
        Self {
            decoder: Decoder::new(cpu),
            code,
            pointer,
            if_then: 0,
            effects: Vec::new(),
        }
    }

    /// Goes on elsewhere, which is cheaper than a new sweep.
    pub fn restart(&mut self, pointer: u64, code: &'a [u8]) {
        self.pointer = pointer;
        self.code = code;
        self.if_then = 0;
    }

    /// The address of the constant among the code that the last instruction loads, if it does.
    pub fn literal(&self) -> Option<u64> {
        self.effects.iter().find_map(|effect| match effect {
            Effect::LoadLiteral(_, address, _) => Some(*address),
            _ => None,
        })
    }
}

impl Iterator for Sweep<'_> {
    type Item = (u64, Instruction);

    fn next(&mut self) -> Option<Self::Item> {
        let first = *self.code.first()?;
        let pointer = self.pointer;
        let is_in_it_block = self.if_then & 0xf != 0;
        self.effects.clear();
        let mut instruction =
            self.decoder
                .decode(pointer, self.code, is_in_it_block, &mut self.effects);
        if is_in_it_block {
            let condition = Condition(self.if_then >> 4);
            if condition != Condition::OTHER {
                instruction.condition = Some(condition);
            }
            self.if_then = self.if_then & 0xe0 | self.if_then << 1 & 0x1f;
        } else {
            self.if_then = instruction.if_then;
        }
        let (bytes, rest) = self
            .code
            .split_at(usize::from(instruction.len).min(self.code.len()));
        // Linkers fill gaps with zeros, which x86 would read into the next function.
        if instruction.is_unusual && first == 0 && bytes.iter().all(|byte| *byte == 0) {
            instruction.is_padding = true;
        }
        self.code = rest;
        self.pointer += bytes.len() as u64;
        Some((pointer, instruction))
    }
}

/// An address with the Thumb bit that the code there seems to need. Nearly all ARM instructions have the condition "always".
///
/// One at which no instruction can start is rounded up. `code` gives the bytes from an address on.
pub fn guess_pointer<'a>(cpu: Cpu, address: u64, code: impl Fn(u64) -> &'a [u8]) -> u64 {
    let address = address.next_multiple_of(cpu.instruction_alignment());
    if cpu != Cpu::Arm {
        return address;
    }
    let words = code(address).as_chunks::<4>().0.iter().take(4);
    let unconditional = words.clone().filter(|word| word[3] >> 4 >= 0xe).count();
    let starts_unconditionally = words.clone().take(1).any(|word| word[3] >> 4 == 0xe);
    let is_arm = address.is_multiple_of(4)
        && starts_unconditionally
        && 4 * unconditional >= 3 * words.count();
    address | u64::from(!is_arm)
}
