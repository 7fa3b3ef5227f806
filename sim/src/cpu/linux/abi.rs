//! What Linux does differently on each CPU.

use understudy_model::frames::{Arch, slot};
use unicorn_engine::{RegisterARM as Arm, RegisterARM64 as A64, RegisterX86 as X86};

/// One CPU's side of Linux.
pub struct Abi {
    /// What `uname` says.
    pub machine: &'static str,
    /// `AT_PLATFORM`.
    pub platform: &'static str,
    /// `AT_HWCAP` and `AT_HWCAP2`.
    pub capabilities: [u64; 2],
    /// Where a position-independent program goes, where mappings end, and where the stack does.
    pub program_base: u64,
    pub mappings_top: u64,
    pub stack_top: u64,
    /// The registers that hold a system call's number, its arguments and its result.
    pub number: &'static str,
    pub arguments: [&'static str; 6],
    pub result: &'static str,
    pub thread_pointer: i32,
    pub name_of_call: fn(usize) -> Option<&'static str>,
    /// The offsets of `st_mode` and `st_size` in `struct stat` or `stat64`, and its size.
    pub stat: [usize; 3],
}

pub fn abi(arch: Arch) -> &'static Abi {
    match arch {
        Arch::Aarch64 => &Abi {
            machine: "aarch64",
            platform: "aarch64",
            // Floating point, SIMD, AES, PMULL, SHA-1, SHA-2, CRC32, atomics and pointer authentication.
            capabilities: [0x1fb | 1 << 30, 0],
            program_base: 0xaaaa_aaaa_0000,
            mappings_top: 0xffff_f800_0000,
            stack_top: 0xffff_ffff_0000,
            number: "x8",
            arguments: ["x0", "x1", "x2", "x3", "x4", "x5"],
            result: "x0",
            thread_pointer: A64::TPIDR_EL0 as i32,
            name_of_call: |number| syscalls::aarch64::Sysno::new(number).map(|call| call.name()),
            stat: [16, 48, 128],
        },
        Arch::Arm => &Abi {
            machine: "armv7l",
            platform: "v7l",
            // A Cortex-A15's, and version 8's cryptography.
            capabilities: [0xf_b0d6, 0x1f],
            program_base: 0x40_0000,
            mappings_top: 0xb700_0000,
            stack_top: 0xbf00_0000,
            number: "r7",
            arguments: ["r0", "r1", "r2", "r3", "r4", "r5"],
            result: "r0",
            thread_pointer: Arm::C13_C0_3 as i32,
            name_of_call: |number| match number {
                0xf_0002 => Some("cacheflush"),
                0xf_0005 => Some("set_tls"),
                _ => syscalls::arm::Sysno::new(number).map(|call| call.name()),
            },
            stat: [16, 48, 104],
        },
        _ => &Abi {
            machine: "x86_64",
            platform: "x86_64",
            capabilities: [0x78b_fbfd, 0],
            program_base: 0x5555_5555_4000,
            mappings_top: 0x7fff_f800_0000,
            stack_top: 0x7fff_ffff_0000,
            number: "rax",
            arguments: ["rdi", "rsi", "rdx", "r10", "r8", "r9"],
            result: "rax",
            thread_pointer: X86::FS_BASE as i32,
            name_of_call: |number| syscalls::x86_64::Sysno::new(number).map(|call| call.name()),
            stat: [24, 48, 144],
        },
    }
}

/// unicorn's number for a slot.
pub fn register(arch: Arch, slot: usize) -> i32 {
    let (dwarf, float) = (
        i32::from(arch.dwarf_of(slot)),
        slot.wrapping_sub(slot::FLOATS.start) as i32,
    );
    match (arch, dwarf) {
        (Arch::Aarch64, 0..29) => A64::X0 as i32 + dwarf,
        (Arch::Aarch64, 29..32) => [A64::X29, A64::X30, A64::SP][dwarf as usize - 29] as i32,
        (Arch::Aarch64, _) => A64::D8 as i32 + float,
        (Arch::Arm, 0..13) => Arm::R0 as i32 + dwarf,
        (Arch::Arm, 13..15) => [Arm::SP, Arm::LR][dwarf as usize - 13] as i32,
        (Arch::Arm, _) => Arm::D8 as i32 + float,
        (_, 0..8) => [
            X86::RAX,
            X86::RDX,
            X86::RCX,
            X86::RBX,
            X86::RSI,
            X86::RDI,
            X86::RBP,
            X86::RSP,
        ][dwarf as usize] as i32,
        _ => X86::R8 as i32 + dwarf - 8,
    }
}

/// The kind of an instruction that unicorn would run as another one, and not refuse.
pub fn misread(arch: Arch, code: &[u8]) -> Option<&'static str> {
    let is_prefix = |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65 | 0x67);
    match (arch, &code[code.iter().take_while(is_prefix).count()..]) {
        // BMI shares AVX's prefix, and is emulated.
        (Arch::X86_64, [0xc4, _, _, 0xf0..=0xf7, ..]) if matches!(code[1] & 31, 2 | 3) => None,
        (Arch::X86_64, [0xc4 | 0xc5 | 0x62, ..]) => Some("an AVX instruction"),
        _ => None,
    }
}

/// Whether an instruction is `yield` or `wfe`, at which unicorn stops although nothing is wrong.
pub fn is_hint(arch: Arch, code: &[u8]) -> bool {
    matches!(
        (arch, code),
        (Arch::Aarch64, [0x3f | 0x5f, 0x20, 0x03, 0xd5])
            | (Arch::Arm, [1 | 2, 0xf0, 0x20, 0xe3] | [0x10 | 0x20, 0xbf])
    )
}
