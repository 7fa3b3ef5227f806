//! Reads code from one address on, whatever its branches say. That also decodes data, so it decides no verdict.

use super::decode::Decoder;
use super::image::Image;
use super::instruction::{Control, Effect, Instruction, Target};
use crate::cpu::Span;
use crate::frames::Arch;

pub struct Sweep<'a> {
    decoder: Decoder<'a>,
    code: &'a [u8],
    pointer: u64,
    /// Those of the last instruction.
    pub effects: Vec<Effect>,
}

impl<'a> Sweep<'a> {
    pub fn new(image: &'a dyn Image, pointer: u64, end: u64) -> Self {
        let address = image.arch().code_address(pointer);
        let code = image.code(address);
        let len = code.len().min(end.saturating_sub(address) as usize);
        Self {
            decoder: Decoder::new(image.arch()),
            code: &code[..len],
            pointer,
            effects: Vec::new(),
        }
    }
}

impl Iterator for Sweep<'_> {
    /// The address has its Thumb bit.
    type Item = (u64, Instruction);

    fn next(&mut self) -> Option<Self::Item> {
        let first = *self.code.first()?;
        let pointer = self.pointer;
        self.effects.clear();
        let mut instruction = self
            .decoder
            .decode(pointer, self.code, false, &mut self.effects);
        // Linkers fill gaps with zeros, which x86 would read into the next function.
        let is_odd_zero = instruction.is_unusual && first == 0 && !instruction.is_padding;
        if is_odd_zero
            && self
                .code
                .iter()
                .take(instruction.len.into())
                .all(|byte| *byte == 0)
        {
            instruction.is_padding = true;
        }
        let len = usize::from(instruction.len).min(self.code.len());
        self.code = &self.code[len..];
        self.pointer += len as u64;
        Some((pointer, instruction))
    }
}

/// The first instruction of a span that is no padding. An assembler starts a long run of padding with a jump over it.
pub fn skip_padding(image: &dyn Image, span: Span) -> Option<u64> {
    let sweep = Sweep::new(image, guess_pointer(image, span.address), span.end());
    let mut instructions = sweep.filter(|(_, instruction)| !instruction.is_padding);
    let (mut pointer, first) = instructions.next()?;
    if let (Control::Jump(Target::Address(target)), None) = (first.control, first.condition) {
        let next = instructions.next().map(|(next, _)| next);
        if target > pointer + u64::from(first.len) && target == next.unwrap_or(span.end()) {
            pointer = next?;
        }
    }
    Some(image.arch().code_address(pointer))
}

/// An address with the Thumb bit that the code there seems to need. Nearly all ARM instructions have the condition "always".
///
/// One at which no instruction can start is rounded up.
pub fn guess_pointer(image: &dyn Image, address: u64) -> u64 {
    let address = match image.arch() {
        Arch::X86_64 => return address,
        Arch::Aarch64 => return address.next_multiple_of(4),
        Arch::Arm => address.next_multiple_of(2),
    };
    let words = image.code(address).as_chunks::<4>().0.iter().take(4);
    let unconditional = words.clone().filter(|word| word[3] >> 4 >= 0xe).count();
    let starts_unconditionally = words.clone().take(1).any(|word| word[3] >> 4 == 0xe);
    let is_arm = address.is_multiple_of(4)
        && starts_unconditionally
        && 4 * unconditional >= 3 * words.count();
    address | u64::from(!is_arm)
}
