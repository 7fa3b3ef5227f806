//! Reads an image's code straight on. That also decodes data, so it decides no verdict.

use super::image::Image;
use crate::code::instruction::{Control, Target};
use crate::code::{self, Sweep};
use crate::cpu::Span;

/// The instructions from `pointer` up to the address `end`.
pub fn sweep(image: &dyn Image, pointer: u64, end: u64) -> Sweep<'_> {
    let address = image.arch().code_address(pointer);
    let code = image.code(address);
    let len = code.len().min(end.saturating_sub(address) as usize);
    Sweep::new(image.arch().cpu(), pointer, &code[..len])
}

/// The first instruction of a span that is no padding. An assembler starts a long run of padding with a jump over it.
pub fn skip_padding(image: &dyn Image, span: Span) -> Option<u64> {
    let sweep = sweep(image, guess_pointer(image, span.address), span.end());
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

/// An address with the Thumb bit that the code there seems to need.
pub fn guess_pointer(image: &dyn Image, address: u64) -> u64 {
    code::guess_pointer(image.arch().cpu(), address, |address| image.code(address))
}
