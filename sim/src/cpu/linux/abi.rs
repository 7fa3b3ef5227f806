//! What Linux does differently on each CPU.

use understudy_model::code::{Arch, slot};
use understudy_model::cpu::Cpu;
use unicorn_engine::{
    RegisterARM as Arm, RegisterARM64 as A64, RegisterPPC as Ppc, RegisterRISCV as Riscv,
    RegisterX86 as X86,
};

/// Where things go in an address space, and how much room they have.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The first address of a position-independent program.
    pub program_base: u64,
    /// Mappings grow down from here.
    pub mappings_top: u64,
    pub stack_top: u64,
    /// The most memory that the program can touch. The host provides only the pages that it does.
    pub memory_len: usize,
    /// Room for translated code. When it is full, code is translated again.
    pub translator_buffer_len: u32,
}

impl Layout {
    const fn new(program_base: u64, mappings_top: u64, stack_top: u64) -> Self {
        Self {
            program_base,
            mappings_top,
            stack_top,
            memory_len: 1 << 30,
            translator_buffer_len: 256 << 20,
        }
    }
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
    /// One past the last address that a program can map.
    pub address_limit: u64,
    /// DWARF's numbers of the stack pointer, and of the registers that hold a system call's number, its arguments
    /// and its result.
    pub stack_pointer: usize,
    pub number: usize,
    pub arguments: [usize; 6],
    pub result: usize,
    pub name_of_call: fn(usize) -> Option<&'static str>,
    /// `O_DIRECTORY`. `O_NOFOLLOW` is the next bit.
    pub directory_flag: i32,
    /// As the emulated CPU has it.
    pub cache_line_len: u64,
}

const AARCH64: Abi = Abi {
    machine: "aarch64",
    platform: "aarch64",
    // Floating point, SIMD, AES, PMULL, SHA-1, SHA-2, CRC32, atomics and pointer authentication.
    capabilities: [0x1fb | 1 << 30, 0],
    layout: Layout::new(0xaaaa_aaaa_0000, 0xffff_f800_0000, 0xffff_ffff_0000),
    address_limit: 1 << 48,
    stack_pointer: 31,
    number: 8,
    arguments: [0, 1, 2, 3, 4, 5],
    result: 0,
    name_of_call: |number| syscalls::aarch64::Sysno::new(number).map(|call| call.name()),
    directory_flag: 0o40000,
    cache_line_len: 64,
};

const ARM: Abi = Abi {
    machine: "armv7l",
    platform: "v7l",
    // A Cortex-A15's, and version 8's cryptography.
    capabilities: [0xf_b0d6, 0x1f],
    layout: Layout::new(0x40_0000, 0xb700_0000, 0xbf00_0000),
    address_limit: 0xffff_0000,
    stack_pointer: 13,
    number: 7,
    name_of_call: |number| match number {
        0xf_0002 => Some("cacheflush"),
        0xf_0005 => Some("set_tls"),
        0xf_0006 => Some("get_tls"),
        _ => syscalls::arm::Sysno::new(number).map(|call| call.name()),
    },
    ..AARCH64
};

const X86_64: Abi = Abi {
    machine: "x86_64",
    platform: "x86_64",
    capabilities: [0x78b_fbfd, 0],
    layout: Layout::new(0x5555_5555_4000, 0x7fff_f800_0000, 0x7fff_ffff_0000),
    address_limit: 1 << 47,
    stack_pointer: 7,
    number: 0,
    arguments: [5, 4, 1, 10, 8, 9],
    result: 0,
    name_of_call: |number| syscalls::x86_64::Sysno::new(number).map(|call| call.name()),
    directory_flag: 0o200000,
    cache_line_len: 64,
};

const I386: Abi = Abi {
    machine: "i686",
    platform: "i686",
    layout: ARM.layout,
    address_limit: 1 << 32,
    stack_pointer: 4,
    arguments: [3, 1, 2, 6, 7, 5],
    name_of_call: |number| syscalls::x86::Sysno::new(number).map(|call| call.name()),
    ..X86_64
};

const PPC32: Abi = Abi {
    machine: "ppc",
    platform: "ppc7450",
    // 32 bits, AltiVec, floating point and an MMU.
    capabilities: [0x9c00_0000, 0],
    layout: ARM.layout,
    address_limit: 1 << 32,
    stack_pointer: 1,
    number: 0,
    arguments: [3, 4, 5, 6, 7, 8],
    result: 3,
    name_of_call: |number| syscalls::powerpc::Sysno::new(number).map(|call| call.name()),
    directory_flag: 0o40000,
    cache_line_len: 32,
};

const PPC64: Abi = Abi {
    machine: "ppc64",
    platform: "power8",
    // The same with 64 bits, VSX, and versions 2.06 and 2.07 of the ISA.
    capabilities: [0xdc00_0180, 0x8000_0000],
    layout: X86_64.layout,
    address_limit: 1 << 47,
    name_of_call: |number| syscalls::powerpc64::Sysno::new(number).map(|call| call.name()),
    cache_line_len: 128,
    ..PPC32
};

const RISCV64: Abi = Abi {
    machine: "riscv64",
    platform: "riscv64",
    // A bit for each letter of IMAFDC.
    capabilities: [0x112d, 0],
    stack_pointer: 2,
    number: 17,
    arguments: [10, 11, 12, 13, 14, 15],
    result: 10,
    name_of_call: |number| syscalls::riscv64::Sysno::new(number).map(|call| call.name()),
    ..X86_64
};

pub fn abi(cpu: Cpu) -> &'static Abi {
    match cpu {
        Cpu::Aarch64 => &AARCH64,
        Cpu::Arm => &ARM,
        Cpu::X86_64 => &X86_64,
        Cpu::I386 => &I386,
        Cpu::Ppc32 => &PPC32,
        Cpu::Ppc64 => &PPC64,
        Cpu::Ppc64Le => &Abi {
            machine: "ppc64le",
            ..PPC64
        },
        Cpu::Riscv64 => &RISCV64,
    }
}

/// unicorn's number for a slot.
pub fn register(arch: Arch, slot: usize) -> i32 {
    if !slot::FLOATS.contains(&slot) {
        return general_register(arch.cpu(), arch.dwarf_of(slot).into());
    }
    let d8 = if arch == Arch::Arm {
        Arm::D8 as i32
    } else {
        A64::D8 as i32
    };
    d8 + (slot - slot::FLOATS.start) as i32
}

/// unicorn's number for the integer register that has this number in DWARF.
pub fn general_register(cpu: Cpu, dwarf: usize) -> i32 {
    match (cpu, dwarf) {
        (Cpu::Aarch64, 0..29) => A64::X0 as i32 + dwarf as i32,
        (Cpu::Aarch64, _) => [A64::X29, A64::X30, A64::SP][dwarf - 29] as i32,
        (Cpu::Arm, 0..13) => Arm::R0 as i32 + dwarf as i32,
        (Cpu::Arm, _) => [Arm::SP, Arm::LR][dwarf - 13] as i32,
        (Cpu::I386, _) => [
            X86::EAX,
            X86::ECX,
            X86::EDX,
            X86::EBX,
            X86::ESP,
            X86::EBP,
            X86::ESI,
            X86::EDI,
        ][dwarf] as i32,
        (Cpu::Ppc32 | Cpu::Ppc64 | Cpu::Ppc64Le, _) => Ppc::R0 as i32 + dwarf as i32,
        (Cpu::Riscv64, _) => Riscv::X0 as i32 + dwarf as i32,
        (Cpu::X86_64, 0..8) => [
            X86::RAX,
            X86::RDX,
            X86::RCX,
            X86::RBX,
            X86::RSI,
            X86::RDI,
            X86::RBP,
            X86::RSP,
        ][dwarf] as i32,
        (Cpu::X86_64, _) => X86::R8 as i32 + dwarf as i32 - 8,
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
pub fn ends_with_hint(cpu: Cpu, code: &[u8]) -> bool {
    matches!(
        (cpu, code),
        (Cpu::Aarch64, [.., 0x3f | 0x5f, 0x20, 0x03, 0xd5])
            | (Cpu::Arm, [.., 1 | 2, 0xf0, 0x20, 0xe3])
            | (Cpu::Arm, [.., 0x10 | 0x20, 0xbf])
            | (Cpu::Arm, [.., 0xaf, 0xf3, 1 | 2, 0x80])
    )
}
