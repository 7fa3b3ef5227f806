//! One file for each instruction set: its ABIs, its encoders, the reference's jump, and pieces of functions.
//!
//! Each also decodes branches for the oracle, because the emulator does not enforce landing pads.
//! That part calls nothing that the reference does.

pub mod aarch64;
pub mod arm;
pub mod ppc;
pub mod riscv;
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

/// How far from a [`Piece`] the other parts of its function are.
#[derive(Clone, Copy)]
pub struct Labels {
    /// The CPU's byte order.
    pub order: crate::ByteOrder,
    /// The address of the piece itself.
    pub here: u64,
    /// A second way out of the function.
    pub exit: i64,
    /// A function to call.
    pub helper: i64,
    /// Eight bytes of data, and then the address of that way out.
    pub data: i64,
}

/// A few instructions for the start of a function. Their results go to registers that the ABI names.
pub struct Piece {
    /// What they are.
    pub name: &'static str,
    /// Their bytes.
    pub code: fn(Labels) -> Vec<u8>,
}

/// Writes functions to patch.
pub trait InstructionSet: Sync {
    /// The shortest instruction that does nothing.
    fn nop(&self) -> Vec<u8>;

    /// A return.
    fn ret(&self) -> Vec<u8>;

    /// Adds a small number to a register that the ABI names.
    fn count(&self, amount: u8) -> Vec<u8>;

    /// What is hard to move into a trampoline.
    fn pieces(&self) -> &'static [Piece];

    /// Whether the second instruction does what the first does, as far as that shows without running them.
    /// Each is an address and bytes.
    fn is_moved_copy(&self, old: (u64, &[u8]), new: (u64, &[u8])) -> bool {
        old.1 == new.1
    }
}

/// The distance between two addresses, if it fits a signed field of this many bits.
fn displacement(from: u64, to: u64, bits: u32) -> Option<i64> {
    Some(to.wrapping_sub(from) as i64)
        .filter(|distance| (-1 << (bits - 1)..1 << (bits - 1)).contains(distance))
}
