//! i386 and x86-64.

use std::sync::LazyLock;

use super::{BranchProtection, Flow, displacement};
use crate::cpu::Cpu;
use crate::cpu::Register::{Float, General, Vector};
use crate::patch::{Case, Convention, Guarded};

/// `endbr32`.
pub const ENDBR32: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfb];
/// `endbr64`.
pub const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

fn named(registers: &[(&str, u8)]) -> impl Iterator<Item = Guarded> {
    registers.iter().map(|(name, number)| Guarded::whole(name, General(*number)))
}

fn i386(name: &'static str, in_registers: &[(&str, u8)]) -> Convention {
    Convention {
        name,
        cpu: Cpu::I386,
        arguments: named(in_registers)
            .chain(Guarded::numbered("xmm", Vector, 0..=2))
            .chain(Guarded::numbered("mm", Float, 0..=2))
            .collect(),
        callee_saved: named(&[("ebx", 3), ("esi", 6), ("edi", 7), ("ebp", 5)]).collect(),
        protection: Some(&Cet { long_mode: false }),
        reference: reference_32,
    }
}

pub(in crate::patch) static I386: LazyLock<Convention> = LazyLock::new(|| i386("i386-sysv", &[]));

pub(in crate::patch) static I386_REGPARM3: LazyLock<Convention> =
    LazyLock::new(|| i386("i386-regparm3", &[("eax", 0), ("edx", 2), ("ecx", 1)]));

pub(in crate::patch) static X86_64: LazyLock<Convention> = LazyLock::new(|| Convention {
    name: "x86_64-sysv",
    cpu: Cpu::X86_64,
    arguments: named(&[("rdi", 7), ("rsi", 6), ("rdx", 2), ("rcx", 1), ("r8", 8), ("r9", 9)])
        .chain([Guarded::part("al", General(0), 0xff)])
        .chain(Guarded::numbered("xmm", Vector, 0..=7))
        .collect(),
    callee_saved: named(&[("rbx", 3), ("rbp", 5)]).chain(Guarded::numbered("r", General, 12..=15)).collect(),
    protection: Some(&Cet { long_mode: true }),
    reference: reference_64,
});

/// `jmp rel32` at `from`. The displacement is cut to 32 bits.
pub fn jump_relative(from: u64, to: u64) -> Vec<u8> {
    [&[0xe9][..], &(to.wrapping_sub(from).wrapping_sub(5) as u32).to_le_bytes()].concat()
}

/// `movabs r11, to; jmp r11`.
pub fn jump_through_r11(to: u64) -> Vec<u8> {
    [&[0x49, 0xbb][..], &to.to_le_bytes(), &[0x41, 0xff, 0xe3]].concat()
}

fn reference_32(case: &Case, at: u64) -> Option<Vec<u8>> {
    let pad: &[u8] = if case.context.cet { &ENDBR32 } else { &[] };
    Some([pad, &jump_relative(at + pad.len() as u64, case.hook)].concat())
}

fn reference_64(case: &Case, at: u64) -> Option<Vec<u8>> {
    let pad: &[u8] = if case.context.cet { &ENDBR64 } else { &[] };
    let from = at + pad.len() as u64;
    let jump = match displacement(from.wrapping_add(5), case.hook, 32) {
        Some(_) => jump_relative(from, case.hook),
        None if case.context.hook_prologue.starts_with(pad) => jump_through_r11(case.hook),
        None => return None,
    };
    Some([pad, &jump].concat())
}

/// Control-flow Enforcement Technology, with `notrack` honoured as it is for Linux programs.
struct Cet {
    long_mode: bool,
}

impl Cet {
    /// An instruction's prefixes, and the rest of it.
    fn split<'a>(&self, instruction: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let is_prefix = |byte: &&u8| {
            matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3)
                || (self.long_mode && matches!(byte, 0x40..=0x4f))
        };
        instruction.split_at(instruction.iter().take_while(is_prefix).count())
    }
}

/// The operation that a ModRM byte selects under opcode `ff`: 2 and 3 call, 4 and 5 jump.
fn operation(modrm: u8) -> u8 {
    modrm >> 3 & 7
}

impl BranchProtection for Cet {
    fn accepts_call(&self, target: &[u8]) -> bool {
        matches!((target, self.long_mode), ([0xf3, 0x0f, 0x1e, 0xfa, ..], true) | ([0xf3, 0x0f, 0x1e, 0xfb, ..], false))
    }

    fn accepts(&self, instruction: &[u8], target: &[u8]) -> bool {
        let tracked = match self.split(instruction) {
            (prefixes, [0xff, modrm, ..]) if matches!(operation(*modrm), 2 | 4) => !prefixes.contains(&0x3e),
            (_, [0xff, modrm, ..]) => matches!(operation(*modrm), 3 | 5),
            _ => false,
        };
        !tracked || self.accepts_call(target)
    }

    fn shadow_flow(&self, instruction: &[u8]) -> Flow {
        match self.split(instruction).1 {
            // A call to the next instruction only reads the program counter, and the CPU exempts it.
            [0xe8, 0, 0, 0, 0] => Flow::Other,
            [0xe8, ..] => Flow::Call,
            [0xff, modrm, ..] if matches!(operation(*modrm), 2 | 3) => Flow::Call,
            [0xc2 | 0xc3 | 0xca | 0xcb, ..] => Flow::Return,
            _ => Flow::Other,
        }
    }
}
