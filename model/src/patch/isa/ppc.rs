//! PowerPC: 32-bit System V, and 64-bit ELFv1 and ELFv2.

use std::sync::LazyLock;

use super::{Decoded, Effect, InstructionSet, displacement, signed};
use crate::ByteOrder;
use crate::cpu::Cpu;
use crate::cpu::Register::{Flags, Float, General, Vector};
use crate::patch::{Abi, Case, Convention, Guarded};

/// `nop`.
pub const NOP: u32 = 0x6000_0000;

fn convention(name: &'static str, cpu: Cpu, last_float_argument: u8) -> Convention {
    // The ISA numbers the condition register's bits and fields from the most significant.
    let fields =
        (2..=4).map(|field| Guarded::part(&format!("cr{field}"), Flags, 0xf << (28 - 4 * field)));
    Convention {
        name,
        cpu,
        arguments: Guarded::numbered("r", General, 3..=10)
            .chain(Guarded::numbered("f", Float, 1..=last_float_argument))
            .chain(Guarded::numbered("v", Vector, 2..=13))
            .collect(),
        callee_saved: Guarded::numbered("r", General, 13..=31)
            .chain(Guarded::numbered("f", Float, 14..=31))
            .chain(Guarded::numbered("v", Vector, 20..=31))
            .chain(fields)
            .collect(),
        protection: None,
        instructions: if cpu == Cpu::Ppc64Le {
            &Ppc(ByteOrder::Little)
        } else {
            &Ppc(ByteOrder::Big)
        },
        reference,
    }
}

pub(in crate::patch) static PPC32: LazyLock<Convention> = LazyLock::new(|| {
    let mut sysv = convention("ppc32-sysv", Cpu::Ppc32, 8);
    sysv.arguments
        .push(Guarded::part("cr-bit-6", Flags, 1 << (31 - 6)));
    sysv.callee_saved
        .insert(0, Guarded::whole("r2", General(2)));
    sysv
});

pub(in crate::patch) static ELF_V1: LazyLock<Convention> =
    LazyLock::new(|| convention("ppc64-elfv1", Cpu::Ppc64, 13));

pub(in crate::patch) static ELF_V2: LazyLock<Convention> =
    LazyLock::new(|| convention("ppc64-elfv2", Cpu::Ppc64Le, 13));

fn d_form(opcode: u32, first: u32, second: u32, immediate: u64) -> u32 {
    opcode << 26 | first << 21 | second << 16 | u32::from(immediate as u16)
}

/// `lis` and `ori`, and on a 64-bit CPU `sldi 32`, `oris` and `ori` after them.
pub fn load(cpu: Cpu, register: u32, value: u64) -> Vec<u32> {
    let lis = |half| d_form(15, register, 0, half);
    let ori = |half| d_form(24, register, register, half);
    let oris = |half| d_form(25, register, register, half);
    let sldi_32 = d_form(30, register, register, 0x07c6);
    match cpu {
        Cpu::Ppc32 => vec![lis(value >> 16), ori(value)],
        _ => vec![
            lis(value >> 48),
            ori(value >> 32),
            sldi_32,
            oris(value >> 16),
            ori(value),
        ],
    }
}

/// [`load`], `mtctr` and `bctr`.
pub fn jump_through(cpu: Cpu, register: u32, to: u64) -> Vec<u32> {
    let mut code = load(cpu, register, to);
    code.extend([0x7c09_03a6 | register << 21, 0x4e80_0420]);
    code
}

/// What a compiler puts between an ELFv2 function's two entry points, padded to `len` bytes.
pub fn toc_setup(function: u64, toc: u64, len: u64) -> Vec<u32> {
    let distance = toc.wrapping_sub(function);
    let mut code = vec![
        d_form(15, 2, 12, distance.wrapping_add(0x8000) >> 16),
        d_form(14, 2, 2, distance),
    ];
    code.resize(len as usize / 4, NOP);
    code
}

fn reference(case: &Case, at: u64) -> Option<Vec<u8>> {
    let (cpu, context) = (case.abi.cpu(), &case.context);
    let by_global_entry = case.abi == Abi::Ppc64ElfV2 && context.hook_global_entry;
    let mut code = match context.hook_toc {
        Some(toc) if context.hook_local_entry == 0 => load(cpu, 2, toc),
        _ => Vec::new(),
    };
    match displacement(at + 4 * code.len() as u64, case.hook, 26) {
        Some(distance) if !by_global_entry => code.push(18 << 26 | distance as u32 & 0x03ff_fffc),
        _ => code.extend(jump_through(cpu, 12, case.hook)),
    }
    Some(cpu.byte_order().words(&code))
}

struct Ppc(ByteOrder);

impl InstructionSet for Ppc {
    fn decode(&self, code: &[u8], address: u64) -> Decoded {
        let word = self.0.number(&code[..code.len().min(4)]) as u32;
        let (links, is_relative) = (word & 1 == 1, word & 2 == 0);
        let target = |bits| address.wrapping_add_signed(signed(word & !3, bits));
        let effect = match word >> 26 {
            // `ori 2,2,0` ends a dispatch group.
            _ if matches!(word, 0 | NOP | 0x6042_0000) => Effect::Padding,
            // `bcl 20,31` only fetches the pc.
            16 if word == 0x429f_0005 => Effect::Plain,
            opcode @ (16 | 18) if is_relative => match target(if opcode == 16 { 16 } else { 26 }) {
                target if links => Effect::Call(Some(target)),
                target => Effect::Branch(target),
            },
            17 => Effect::SystemCall,
            19 if links && matches!(word >> 1 & 0x3ff, 16 | 528) => Effect::Call(None),
            _ => Effect::Plain,
        };
        Decoded { len: 4, effect }
    }

    fn nop(&self) -> Vec<u8> {
        self.0.words(&[NOP])
    }

    fn ret(&self) -> Vec<u8> {
        self.0.words(&[0x4e80_0020])
    }

    fn count(&self, amount: u8) -> Vec<u8> {
        self.0.words(&[d_form(14, 3, 3, amount.into())])
    }
}
