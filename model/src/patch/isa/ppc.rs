//! PowerPC: 32-bit System V, and 64-bit ELFv1 and ELFv2.

use std::sync::LazyLock;

use super::{InstructionSet, Labels, Piece, displacement};
use crate::ByteOrder;
use crate::cpu::Cpu;
use crate::cpu::Register::{Flags, Float, FloatControl, General, Vector};
use crate::patch::stack::Frame;
use crate::patch::{Abi, Case, Convention, Guarded};

/// `nop`.
pub const NOP: u32 = 0x6000_0000;

fn convention(name: &'static str, cpu: Cpu, last_float_argument: u8, frame: Frame) -> Convention {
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
            // The exception enables, the non-IEEE mode and the rounding mode are "limited-access" bits.
            .chain([Guarded::part("fpscr", FloatControl, 0xff)])
            .collect(),
        frame,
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
    let mut sysv = convention("ppc32-sysv", Cpu::Ppc32, 8, Frame::PPC32);
    sysv.arguments
        .push(Guarded::part("cr-bit-6", Flags, 1 << (31 - 6)));
    sysv.callee_saved
        .insert(0, Guarded::whole("r2", General(2)));
    sysv
});

pub(in crate::patch) static ELF_V1: LazyLock<Convention> =
    LazyLock::new(|| convention("ppc64-elfv1", Cpu::Ppc64, 13, Frame::ELF_V1));

pub(in crate::patch) static ELF_V2: LazyLock<Convention> =
    LazyLock::new(|| convention("ppc64-elfv2", Cpu::Ppc64Le, 13, Frame::ELF_V2));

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
        Some(distance) if !by_global_entry => code.push(branch(distance)),
        _ => code.extend(jump_through(cpu, 12, case.hook)),
    }
    Some(cpu.byte_order().words(&code))
}

struct Ppc(ByteOrder);

impl InstructionSet for Ppc {
    fn nop(&self) -> Vec<u8> {
        self.0.words(&[NOP])
    }

    fn ret(&self) -> Vec<u8> {
        self.0.words(&[0x4e80_0020])
    }

    fn count(&self, amount: u8) -> Vec<u8> {
        self.0.words(&[d_form(14, 3, 3, amount.into())])
    }

    fn pieces(&self) -> &'static [Piece] {
        PIECES
    }
}

const MFLR_R0: u32 = 0x7c08_02a6;
const MTLR_R0: u32 = 0x7c08_03a6;
const BLT: u32 = 0x4180_0000;

fn branch(distance: i64) -> u32 {
    18 << 26 | distance as u32 & 0x03ff_fffc
}

/// They use `r4` and `r5`.
const PIECES: &[Piece] = &[
    Piece {
        name: "fetch-pc",
        code: |to: Labels| {
            to.order
                .words(&[MFLR_R0, 0x429f_0005, 0x7c88_02a6, 0x3884_3000, MTLR_R0])
        },
    },
    Piece {
        name: "branch",
        code: |to| to.order.words(&[BLT | to.exit as u32]),
    },
    Piece {
        name: "skip",
        code: |to| to.order.words(&[BLT | 8, d_form(14, 3, 3, 3)]),
    },
    Piece {
        name: "loop",
        code: |to| to.order.words(&[0x54a5_843f, 0x4082_fffc]),
    },
    Piece {
        name: "jump",
        code: |to| to.order.words(&[branch(to.exit)]),
    },
    Piece {
        name: "call",
        code: |to| {
            to.order
                .words(&[MFLR_R0, branch(to.helper - 4) | 1, MTLR_R0])
        },
    },
];
