//! What Open MPI's `overwrite` patcher writes, defects included.
//!
//! This is a rewrite, not a subject. A test compares it with the real patcher, byte for byte.

use super::isa::{aarch64, ppc, x86};
use super::{Abi, Case, PATCHER_TOC, Patch};
use crate::cpu::Cpu;

/// The writes of `patch_address`, or `None` where it returns an error.
pub fn patch(case: &Case) -> Option<Patch> {
    let cpu = case.abi.cpu();
    let can_allocate = |count| {
        case.context
            .allocations
            .is_none_or(|allowed| allowed >= count)
    };
    if !can_allocate(1) {
        return None;
    }
    let mut patch = Patch::default();
    if cpu.has_toc() {
        // The error of patching the hook is dropped on the way out.
        if !can_allocate(2) {
            return Some(patch);
        }
        let sled = case.hook + case.context.hook_local_entry;
        patch = patch.and(
            sled,
            cpu.byte_order().words(&ppc::load(cpu, 2, PATCHER_TOC)),
        );
    }
    Some(patch.and(case.site + entry_offset(case.abi), jump(case)))
}

/// How far into both functions it takes their entry points to be.
pub fn entry_offset(abi: Abi) -> u64 {
    if abi == Abi::Ppc64ElfV2 { 8 } else { 0 }
}

/// What it writes into the function.
pub fn jump(case: &Case) -> Vec<u8> {
    jump_at(case, case.site + entry_offset(case.abi))
}

/// The same jump, were it at this address.
pub fn jump_at(case: &Case, address: u64) -> Vec<u8> {
    let cpu = case.abi.cpu();
    let hook = case.hook + entry_offset(case.abi);
    match cpu {
        Cpu::I386 => x86::jump_relative(address, hook),
        Cpu::X86_64 => x86::jump_through_r11(hook),
        Cpu::Aarch64 => cpu.byte_order().words(&aarch64::jump_through(15, hook)),
        Cpu::Ppc32 | Cpu::Ppc64 | Cpu::Ppc64Le => {
            cpu.byte_order().words(&ppc::jump_through(cpu, 11, hook))
        }
        _ => Vec::new(),
    }
}
