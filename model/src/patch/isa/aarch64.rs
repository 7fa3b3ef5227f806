//! AArch64.

use std::sync::LazyLock;

use super::{BranchProtection, InstructionSet, Labels, Piece, displacement};
use crate::ByteOrder::Little;
use crate::cpu::Cpu;
use crate::cpu::Register::{FloatControl, General, Vector};
use crate::patch::stack::Frame;
use crate::patch::{Case, Convention, Guarded};

/// `bti c`.
pub const BTI_C: u32 = 0xd503_245f;
/// Every instruction that a compiler starts a function with under BTI: `bti c`, `paciasp`,
/// `pacibsp` and `bti jc`.
pub const FUNCTION_PADS: [u32; 4] = [BTI_C, 0xd503_233f, 0xd503_237f, 0xd503_24df];

pub(in crate::patch) static AAPCS64: LazyLock<Convention> = LazyLock::new(|| Convention {
    name: "aapcs64",
    cpu: Cpu::Aarch64,
    arguments: Guarded::numbered("x", General, 0..=8)
        .chain(Guarded::numbered("v", Vector, 0..=7))
        .collect(),
    callee_saved: Guarded::numbered("x", General, 19..=29)
        .chain(Guarded::numbered("d", Vector, 8..=15).map(|whole| Guarded {
            mask: u64::MAX.into(),
            ..whole
        }))
        // AAPCS64, "SIMD and Floating-Point registers": only special functions change its modes.
        .chain([Guarded::whole("fpcr", FloatControl)])
        .collect(),
    frame: Frame::WITHOUT_RED_ZONE,
    protection: Some(&Bti),
    instructions: &Aarch64,
    reference,
});

/// `movz` of the top half-word, three `movk`, and `br`.
pub fn jump_through(register: u32, to: u64) -> [u32; 5] {
    let half = |opcode: u32, index: u32| {
        opcode | index << 21 | u32::from((to >> (16 * index)) as u16) << 5 | register
    };
    [
        half(0xd280_0000, 3),
        half(0xf280_0000, 2),
        half(0xf280_0000, 1),
        half(0xf280_0000, 0),
        br(register),
    ]
}

fn br(register: u32) -> u32 {
    0xd61f_0000 | register << 5
}

fn b(distance: i64) -> u32 {
    0x1400_0000 | (distance >> 2) as u32 & 0x03ff_ffff
}

fn adrp(register: u32, distance: i64) -> u32 {
    let pages = (distance >> 12) as u32;
    0x9000_0000 | (pages & 3) << 29 | (pages >> 2 & 0x7_ffff) << 5 | register
}

fn add(register: u32, immediate: u32) -> u32 {
    0x9100_0000 | immediate << 10 | register << 5 | register
}

fn reference(case: &Case, at: u64) -> Option<Vec<u8>> {
    // Linker veneers use x16 too, so `bti c` accepts a branch through it.
    const X16: u32 = 16;
    let mut code = Vec::from_iter(case.context.bti.then_some(BTI_C));
    let from = at + 4 * code.len() as u64;
    let hook_has_pad = FUNCTION_PADS
        .iter()
        .any(|pad| case.context.hook_prologue.starts_with(&pad.to_le_bytes()));
    if let Some(distance) = displacement(from, case.hook, 28) {
        code.push(b(distance));
    } else if case.context.bti && !hook_has_pad {
        return None;
    } else if let Some(distance) = displacement(from & !0xfff, case.hook & !0xfff, 33) {
        code.extend([
            adrp(X16, distance),
            add(X16, case.hook as u32 & 0xfff),
            br(X16),
        ]);
    } else {
        code.extend(jump_through(X16, case.hook));
    }
    Some(Little.words(&code))
}

struct Aarch64;

const NOP: u32 = 0xd503_201f;

/// An instruction with a distance of 19 bits in its middle.
fn near(opcode: u32, distance: i64) -> u32 {
    opcode | ((distance >> 2) as u32 & 0x7_ffff) << 5
}

impl InstructionSet for Aarch64 {
    fn nop(&self) -> Vec<u8> {
        Little.words(&[NOP])
    }

    fn ret(&self) -> Vec<u8> {
        Little.words(&[0xd65f_03c0])
    }

    fn count(&self, amount: u8) -> Vec<u8> {
        Little.words(&[add(0, amount.into())])
    }

    /// They use `x1` to `x3`.
    fn pieces(&self) -> &'static [Piece] {
        const PUSH: u32 = 0xa9bf_7bfd;
        const POP: u32 = 0xa8c1_7bfd;
        &[
            Piece {
                name: "frame",
                code: |_| Little.words(&[PUSH, 0x9100_03fd, 0xaa1d_03e1, POP]),
            },
            Piece {
                name: "moves",
                code: |_| Little.words(&[0xaa03_03e1, 0xaa02_03e3, 0xaa01_03e2]),
            },
            Piece {
                name: "address",
                code: |to: Labels| Little.words(&[near(0x1000_0001, to.data)]),
            },
            Piece {
                name: "page",
                code: |_| Little.words(&[adrp(2, 0x3000)]),
            },
            Piece {
                name: "page-below",
                code: |_| Little.words(&[adrp(2, -0x5000)]),
            },
            Piece {
                name: "load",
                code: |to| Little.words(&[near(0x5800_0003, to.data)]),
            },
            Piece {
                name: "branch",
                code: |to| Little.words(&[near(0x5400_0004, to.exit)]),
            },
            Piece {
                name: "branch-on-zero",
                code: |to| Little.words(&[near(0xb400_0001, to.exit)]),
            },
            Piece {
                name: "branch-on-bit",
                code: |to| Little.words(&[near(0x3600_0001, to.exit)]),
            },
            Piece {
                name: "skip",
                code: |_| Little.words(&[near(0x5400_0004, 8), add(0, 3)]),
            },
            Piece {
                name: "loop",
                code: |_| Little.words(&[0xd350_fc21, near(0xb500_0001, -4)]),
            },
            Piece {
                name: "jump",
                code: |to| Little.words(&[b(to.exit)]),
            },
            Piece {
                name: "call",
                code: |to| Little.words(&[PUSH, 1 << 31 | b(to.helper - 4), POP]),
            },
            Piece {
                name: "keeps-x16-and-x17",
                code: |_| {
                    Little.words(&[0xaa01_03f0, 0xaa02_03f1, add(0, 3), add(0, 5), 0x8b11_0203])
                },
            },
        ]
    }
}

/// Branch Target Identification, with `SCTLR_EL1.BT0` set as Linux does.
struct Bti;

/// The kinds of branch that an instruction lets land on it.
#[derive(Default)]
struct Pad {
    call: bool,
    jump: bool,
}

fn pad(target: &[u8]) -> Pad {
    let word = target
        .first_chunk()
        .map_or(0, |bytes| u32::from_le_bytes(*bytes));
    let hint = (word & 0xffff_f01f == 0xd503_201f).then_some(word >> 5 & 0x7f);
    match hint {
        Some(25 | 27 | 34) => Pad {
            call: true,
            jump: false,
        },
        Some(36) => Pad {
            call: false,
            jump: true,
        },
        Some(38) => Pad {
            call: true,
            jump: true,
        },
        _ => Pad::default(),
    }
}

impl BranchProtection for Bti {
    fn accepts_call(&self, target: &[u8]) -> bool {
        pad(target).call
    }

    fn accepts(&self, instruction: &[u8], target: &[u8]) -> bool {
        let word = Little.number(instruction);
        let through_register = word >> 25 == 0b110_1011;
        let pad = pad(target);
        // The low three bits of `opc` are the same with and without pointer authentication.
        match (through_register, word >> 21 & 7, word >> 5 & 31) {
            (true, 0, 16 | 17) => pad.call || pad.jump,
            (true, 0, _) => pad.jump,
            (true, 1, _) => pad.call,
            _ => true,
        }
    }
}
