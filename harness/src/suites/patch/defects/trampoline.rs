//! Reads the instructions that a patcher has had to move, and what it has made of them.

use understudy_model::patch::Case;
use understudy_model::patch::isa::Effect;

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
    let set = case.abi.convention().instructions;
    let ret = set.ret();
    let mut found = Vec::new();
    let mut address = case.site;
    let mut rest = &case.context.site_code[..];
    while !rest.is_empty() && !rest.starts_with(&ret) {
        let decoded = set.decode(rest, address);
        let Some((bytes, later)) = rest.split_at_checked(decoded.len as usize) else {
            break;
        };
        let target = match decoded.effect {
            Effect::Branch(target) => Some(target),
            _ => None,
        };
        found.push(Instruction {
            address,
            bytes,
            target,
        });
        address += decoded.len;
        rest = later;
    }
    found
}

/// Whether the patcher's own memory has this code.
pub fn allocated_holds(seen: &Seen, code: &[u8]) -> bool {
    let mut blocks = seen.answer.into_iter().flat_map(|patch| patch.allocated());
    blocks.any(|block| block.bytes.windows(code.len()).any(|window| window == code))
}
