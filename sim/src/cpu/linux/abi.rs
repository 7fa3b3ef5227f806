//! What Linux does differently on each CPU.

use understudy_model::frames::{Arch, slot};
use unicorn_engine::{RegisterARM as Arm, RegisterARM64 as A64, RegisterX86 as X86};

/// Where things go in an address space.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The first address of a position-independent program.
    pub program_base: u64,
    /// Mappings grow down from here.
    pub mappings_top: u64,
    pub stack_top: u64,
}

/// One CPU's side of Linux.
pub struct Abi {
    /// What `uname` says.
    pub machine: &'static str,
    /// `AT_PLATFORM`.
    pub platform: &'static str,
    /// `AT_HWCAP` and `AT_HWCAP2`.
    pub capabilities: [u64; 2],
    pub layout: Layout,
    /// DWARF's numbers of the registers that hold a system call's number and its arguments.
    /// The result goes into register 0.
    pub number: usize,
    pub arguments: [usize; 6],
    pub thread_pointer: i32,
    pub name_of_call: fn(usize) -> Option<&'static str>,
    /// `O_DIRECTORY`. `O_NOFOLLOW` is the next bit.
    pub directory_flag: i32,
}

pub fn abi(arch: Arch) -> &'static Abi {
    match arch {
        Arch::Aarch64 => &Abi {
            machine: "aarch64",
            platform: "aarch64",
            // Floating point, SIMD, AES, PMULL, SHA-1, SHA-2, CRC32, atomics and pointer authentication.
            capabilities: [0x1fb | 1 << 30, 0],
            layout: Layout {
                program_base: 0xaaaa_aaaa_0000,
                mappings_top: 0xffff_f800_0000,
                stack_top: 0xffff_ffff_0000,
            },
            number: 8,
            arguments: [0, 1, 2, 3, 4, 5],
            thread_pointer: A64::TPIDR_EL0 as i32,
            name_of_call: |number| syscalls::aarch64::Sysno::new(number).map(|call| call.name()),
            directory_flag: 0o40000,
        },
        Arch::Arm => &Abi {
            machine: "armv7l",
            platform: "v7l",
            // A Cortex-A15's, and version 8's cryptography.
            capabilities: [0xf_b0d6, 0x1f],
            layout: Layout {
                program_base: 0x40_0000,
                mappings_top: 0xb700_0000,
                stack_top: 0xbf00_0000,
            },
            number: 7,
            arguments: [0, 1, 2, 3, 4, 5],
            thread_pointer: Arm::C13_C0_3 as i32,
            name_of_call: |number| match number {
                0xf_0002 => Some("cacheflush"),
                0xf_0005 => Some("set_tls"),
                0xf_0006 => Some("get_tls"),
                _ => syscalls::arm::Sysno::new(number).map(|call| call.name()),
            },
            directory_flag: 0o40000,
        },
        _ => &Abi {
            machine: "x86_64",
            platform: "x86_64",
            capabilities: [0x78b_fbfd, 0],
            layout: Layout {
                program_base: 0x5555_5555_4000,
                mappings_top: 0x7fff_f800_0000,
                stack_top: 0x7fff_ffff_0000,
            },
            number: 0,
            arguments: [5, 4, 1, 10, 8, 9],
            thread_pointer: X86::FS_BASE as i32,
            name_of_call: |number| syscalls::x86_64::Sysno::new(number).map(|call| call.name()),
            directory_flag: 0o200000,
        },
    }
}

/// unicorn's number for a slot.
pub fn register(arch: Arch, slot: usize) -> i32 {
    if !slot::FLOATS.contains(&slot) {
        return general_register(arch, arch.dwarf_of(slot).into());
    }
    let d8 = if arch == Arch::Arm {
        Arm::D8 as i32
    } else {
        A64::D8 as i32
    };
    d8 + (slot - slot::FLOATS.start) as i32
}

/// unicorn's number for the integer register that has this number in DWARF.
pub fn general_register(arch: Arch, dwarf: usize) -> i32 {
    match (arch, dwarf) {
        (Arch::Aarch64, 0..29) => A64::X0 as i32 + dwarf as i32,
        (Arch::Aarch64, _) => [A64::X29, A64::X30, A64::SP][dwarf - 29] as i32,
        (Arch::Arm, 0..13) => Arm::R0 as i32 + dwarf as i32,
        (Arch::Arm, _) => [Arm::SP, Arm::LR][dwarf - 13] as i32,
        (_, 0..8) => [
            X86::RAX,
            X86::RDX,
            X86::RCX,
            X86::RBX,
            X86::RSI,
            X86::RDI,
            X86::RBP,
            X86::RSP,
        ][dwarf] as i32,
        _ => X86::R8 as i32 + dwarf as i32 - 8,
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

/// Whether some code ends with `yield` or `wfe`, at which unicorn stops although nothing is wrong.
pub fn ends_with_hint(arch: Arch, code: &[u8]) -> bool {
    matches!(
        (arch, code),
        (Arch::Aarch64, [.., 0x3f | 0x5f, 0x20, 0x03, 0xd5])
            | (Arch::Arm, [.., 1 | 2, 0xf0, 0x20, 0xe3])
            | (Arch::Arm, [.., 0x10 | 0x20, 0xbf])
            | (Arch::Arm, [.., 0xaf, 0xf3, 1 | 2, 0x80])
    )
}
