//! One file for each instruction set: its ABIs, its encoders and the reference's jump.
//!
//! Each also decodes branches for the oracle, because the emulator does not enforce landing pads.
//! That part calls nothing that the reference does.

pub mod aarch64;
pub mod ppc;
pub mod x86;

/// What an instruction does to the shadow stack.
#[derive(Debug, PartialEq, Eq)]
pub enum Flow {
    /// It pushes the address of the next instruction.
    Call,
    /// It pops an address, which must be where it goes.
    Return,
    /// Nothing.
    Other,
}

/// A CPU's checks on branches. Code that is too short to tell is no landing pad.
pub trait BranchProtection: Sync {
    /// Whether an indirect call may land on this code.
    fn accepts_call(&self, target: &[u8]) -> bool;

    /// Whether this instruction may pass control to this code.
    fn accepts(&self, instruction: &[u8], target: &[u8]) -> bool;

    /// What this instruction does to the shadow stack.
    fn shadow_flow(&self, _instruction: &[u8]) -> Flow {
        Flow::Other
    }
}

/// The distance between two addresses, if it fits a signed field of this many bits.
fn displacement(from: u64, to: u64, bits: u32) -> Option<i64> {
    Some(to.wrapping_sub(from) as i64).filter(|distance| (-1 << (bits - 1)..1 << (bits - 1)).contains(distance))
}
