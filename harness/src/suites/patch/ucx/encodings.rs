//! The code that UCX writes, as released and with its defects fixed.

use understudy_model::ByteOrder::Little;
use understudy_model::cpu::Cpu;
use understudy_model::patch::isa::{aarch64, ppc, x86};
use understudy_model::patch::{Case, Patch};

/// Every jump that it is known to write at an address.
pub fn jumps(case: &Case, _: &Patch, address: u64) -> Vec<Vec<u8>> {
    let hook = case.hook;
    match case.abi.cpu() {
        Cpu::X86_64 => x86_64_jumps(address, hook),
        Cpu::Aarch64 => [15, 16, 17]
            .into_iter()
            .flat_map(|register| through_x(register, hook))
            .collect(),
        Cpu::Ppc64Le => vec![
            through_r(11, hook + 8),
            through_r(11, hook + case.context.hook_local_entry),
            through_r(12, hook),
        ],
        Cpu::Riscv64 => vec![through_t6(hook)],
        _ => Vec::new(),
    }
}

/// At a distance of exactly `i32::MAX`, release 1.13 takes the far jump and 1.18 the near one.
fn x86_64_jumps(address: u64, hook: u64) -> Vec<Vec<u8>> {
    const REACH: u64 = i32::MAX as u64;
    let distance = hook.abs_diff(address + 5);
    let mut all = Vec::new();
    if distance <= REACH {
        all.push(x86::jump_relative(address, hook));
    }
    if distance >= REACH {
        all.extend([
            through_rax(hook),
            x86::jump_through_r11(hook),
            x86::jump_through_literal(hook),
        ]);
    }
    all
}

/// `movabs rax, to; jmp rax`.
pub fn through_rax(to: u64) -> Vec<u8> {
    [&[0x48, 0xb8][..], &to.to_le_bytes(), &[0xff, 0xe0]].concat()
}

/// On AArch64, release 1.13 moves the address in as four half-words, and 1.18 loads it from behind the branch.
pub fn through_x(register: u32, to: u64) -> [Vec<u8>; 2] {
    let by_moves = aarch64::jump_through(register, to);
    let [.., br] = by_moves;
    let ldr = 0x5800_0040 | register;
    [
        Little.words(&by_moves),
        Little.words(&[ldr, br, to as u32, (to >> 32) as u32]),
    ]
}

/// On PowerPC its shift, the third instruction, also sets the condition register.
fn with_recording_shift(mut code: Vec<u32>) -> Vec<u8> {
    code[2] |= 1;
    Little.words(&code)
}

pub fn through_r(register: u32, to: u64) -> Vec<u8> {
    with_recording_shift(ppc::jump_through(Cpu::Ppc64Le, register, to))
}

pub fn load_r2(toc: u64) -> Vec<u8> {
    with_recording_shift(ppc::load(Cpu::Ppc64Le, 2, toc))
}

/// `auipc t6, 0; ld t6, 16(t6); jr t6`, a spare word and the address.
fn through_t6(to: u64) -> Vec<u8> {
    Little.words(&[
        0x0000_0f97,
        0x010f_bf83,
        0x000f_8067,
        0,
        to as u32,
        (to >> 32) as u32,
    ])
}

/// What release 1.13 makes of a short conditional branch: if it is taken, two pushes and a return.
pub fn moved_branch(opcode: u8, target: u64) -> Vec<u8> {
    let bytes = target.to_le_bytes();
    let (low, high) = bytes.split_at(4);
    [
        &[opcode, 2, 0xeb, 11, 0x68][..],
        high,
        &[0x68],
        low,
        &[0xc3],
    ]
    .concat()
}

/// What it makes of an `adrp`: four moves of the instruction's own address plus its pages. `None` for anything else.
pub fn moved_adrp(instruction: u32, address: u64) -> Option<Vec<u8>> {
    if instruction & 0x9f00_0000 != 0x9000_0000 {
        return None;
    }
    let pages = (instruction >> 5 & 0x7_ffff) << 2 | instruction >> 29 & 3;
    let distance = i64::from((pages << 11) as i32) << 1;
    let [moves @ .., _br] =
        aarch64::jump_through(instruction & 31, address.wrapping_add_signed(distance));
    Some(Little.words(&moves))
}
