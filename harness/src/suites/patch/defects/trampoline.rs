//! Reads the instructions that a patcher has had to move, and what it has made of them.

use understudy_model::code::Sweep;
use understudy_model::code::instruction::{Control, Target};
use understudy_model::patch::Case;

use super::Seen;

/// An instruction of the function before it was patched.
pub struct Instruction<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
    /// Where it may branch to.
    pub target: Option<u64>,
}

/// The function's instructions before its first return.
pub fn instructions(case: &Case) -> Vec<Instruction<'_>> {
    let code = &case.context.site_code;
    let mut found = Vec::new();
    for (address, instruction) in Sweep::new(case.abi.cpu(), case.site, code) {
        let target = match instruction.control {
            Control::Return(_) => break,
            Control::Jump(Target::Address(target)) => Some(target),
            _ => None,
        };
        let rest = &code[(address - case.site) as usize..];
        found.push(Instruction {
            address,
            bytes: &rest[..rest.len().min(instruction.len.into())],
            target,
        });
    }
    found
}

/// Whether the patcher's own memory has this code.
pub fn allocated_holds(seen: &Seen, code: &[u8]) -> bool {
    let mut blocks = seen.answer.into_iter().flat_map(|patch| patch.allocated());
    blocks.any(|block| block.bytes.windows(code.len()).any(|window| window == code))
}
