//! 32-bit Arm, in ARM and in Thumb state, with floating-point arguments in registers.

use std::sync::LazyLock;

use super::{InstructionSet, Labels, Piece, displacement};
use crate::ByteOrder::Little;
use crate::cpu::Cpu;
use crate::cpu::Register::{Float, FloatControl, General};
use crate::patch::stack::Frame;
use crate::patch::{Case, Convention, Guarded};

/// AAPCS32, "VFP register usage conventions": all of `fpscr` but its flags and its cumulative bits.
const FPSCR_MODES: u128 = 0x07f7_9f00;

fn convention(
    name: &'static str,
    instructions: &'static dyn InstructionSet,
    reference: fn(&Case, u64) -> Option<Vec<u8>>,
) -> Convention {
    Convention {
        name,
        cpu: Cpu::Arm,
        arguments: Guarded::numbered("r", General, 0..=3)
            .chain(Guarded::numbered("d", Float, 0..=7))
            .collect(),
        callee_saved: Guarded::numbered("r", General, 4..=11)
            .chain(Guarded::numbered("d", Float, 8..=15))
            .chain([Guarded::part("fpscr", FloatControl, FPSCR_MODES)])
            .collect(),
        frame: Frame::WITHOUT_RED_ZONE,
        protection: None,
        instructions,
        reference,
    }
}

pub(in crate::patch) static ARM: LazyLock<Convention> =
    LazyLock::new(|| convention("aapcs32-arm", &Arm, reference_in_arm));

pub(in crate::patch) static THUMB: LazyLock<Convention> =
    LazyLock::new(|| convention("aapcs32-thumb", &Thumb, reference_in_thumb));

/// Thumb's halfwords as they lie in memory.
pub fn halves(halves: &[u16]) -> Vec<u8> {
    halves.iter().flat_map(|half| half.to_le_bytes()).collect()
}

/// `b` or `bl` with its condition in `opcode`. The distance is from the instruction itself.
fn branch(opcode: u32, distance: i64) -> u32 {
    opcode | ((distance - 8) >> 2) as u32 & 0xff_ffff
}

const B: u32 = 0xea00_0000;
const B_W: u16 = 0x9000;
const BL_W: u16 = 0xd000;
const THUMB_NOP: u16 = 0xbf00;

/// `b.w` or `bl`.
fn wide_branch(opcode: u16, distance: i64) -> [u16; 2] {
    let offset = (distance - 4) as u32;
    let sign = offset >> 24 & 1;
    let j1 = !(offset >> 23 ^ sign) & 1;
    let j2 = !(offset >> 22 ^ sign) & 1;
    [
        0xf000 | (sign << 10 | offset >> 12 & 0x3ff) as u16,
        opcode | (j1 << 13 | j2 << 11 | offset >> 1 & 0x7ff) as u16,
    ]
}

/// A direct branch cannot change the state, and a load of the pc can.
fn reference_in_arm(case: &Case, at: u64) -> Option<Vec<u8>> {
    const LOAD_PC_FROM_NEXT_WORD: u32 = 0xe51f_f004;
    let words = match displacement(at + 8, case.hook, 26) {
        Some(distance) if !case.context.hook_thumb => vec![branch(B, distance + 8)],
        _ => vec![LOAD_PC_FROM_NEXT_WORD, case.hook_pointer() as u32],
    };
    Some(Little.words(&words))
}

fn reference_in_thumb(case: &Case, at: u64) -> Option<Vec<u8>> {
    const LOAD_PC_FROM_NEXT_WORD: [u16; 2] = [0xf8df, 0xf000];
    if let Some(distance) = displacement(at + 4, case.hook, 25)
        && case.context.hook_thumb
    {
        return Some(halves(&wide_branch(B_W, distance + 4)));
    }
    let mut code = Vec::new();
    if !at.is_multiple_of(4) {
        code.extend(halves(&[THUMB_NOP]));
    }
    code.extend(halves(&LOAD_PC_FROM_NEXT_WORD));
    code.extend(Little.word(case.hook_pointer() as u32));
    Some(code)
}

struct Arm;

impl InstructionSet for Arm {
    fn nop(&self) -> Vec<u8> {
        Little.words(&[0xe320_f000])
    }

    fn ret(&self) -> Vec<u8> {
        Little.words(&[0xe12f_ff1e])
    }

    fn count(&self, amount: u8) -> Vec<u8> {
        Little.words(&[0xe280_0000 | u32::from(amount)])
    }

    /// They use `r1` to `r3`.
    fn pieces(&self) -> &'static [Piece] {
        const PUSH: u32 = 0xe92d_4010;
        const POP: u32 = 0xe8bd_4010;
        const BMI: u32 = 0x4a00_0000;
        const COUNT: u32 = 0xe280_0003;
        &[
            Piece {
                name: "frame",
                code: |_| Little.words(&[PUSH, 0xe1a0_100d, POP]),
            },
            Piece {
                name: "address",
                code: |to: Labels| Little.words(&[0xe28f_1000 | (to.data - 8) as u32]),
            },
            Piece {
                name: "load",
                code: |to| Little.words(&[0xe59f_3000 | (to.data - 8) as u32]),
            },
            Piece {
                name: "load-and-add-pc",
                code: |to| Little.words(&[0xe59f_3000 | (to.data - 8) as u32, 0xe08f_3003]),
            },
            Piece {
                name: "branch",
                code: |to| Little.words(&[branch(BMI, to.exit)]),
            },
            Piece {
                name: "skip",
                code: |_| Little.words(&[branch(BMI, 8), COUNT]),
            },
            Piece {
                name: "loop",
                code: |_| Little.words(&[0xe1b0_1821, branch(0x1a00_0000, -4)]),
            },
            Piece {
                name: "jump",
                code: |to| Little.words(&[branch(B, to.exit)]),
            },
            Piece {
                name: "call",
                code: |to| Little.words(&[PUSH, branch(0xeb00_0000, to.helper - 4), POP]),
            },
            Piece {
                name: "keeps-ip",
                code: |_| Little.words(&[0xe1a0_c00d, COUNT, COUNT, 0xe1a0_200c]),
            },
        ]
    }
}

struct Thumb;

/// Words from where Thumb's literal loads count to the data.
fn words_to_data(to: Labels) -> u16 {
    let data = to.here.wrapping_add_signed(to.data);
    (data / 4 - (to.here + 4) / 4) as u16
}

/// The offset of a branch of 16 bits, in halfwords.
fn narrow(distance: i64, mask: u16) -> u16 {
    ((distance - 4) >> 1) as u16 & mask
}

impl InstructionSet for Thumb {
    fn nop(&self) -> Vec<u8> {
        halves(&[THUMB_NOP])
    }

    fn ret(&self) -> Vec<u8> {
        halves(&[0x4770])
    }

    /// `add.w`, which leaves the flags alone.
    fn count(&self, amount: u8) -> Vec<u8> {
        halves(&[0xf100, amount.into()])
    }

    /// They use `r1` to `r3`.
    fn pieces(&self) -> &'static [Piece] {
        const PUSH: u16 = 0xb510;
        const POP: [u16; 2] = [0xe8bd, 0x4010];
        const BMI: u16 = 0xd400;
        const COUNT: u16 = 0x3003;
        &[
            Piece {
                name: "frame",
                code: |_| halves(&[PUSH, 0x4669, POP[0], POP[1]]),
            },
            Piece {
                name: "narrow",
                code: |_| halves(&[0x461a]),
            },
            Piece {
                name: "address",
                code: |to| halves(&[0xa100 | words_to_data(to)]),
            },
            Piece {
                name: "load",
                code: |to| halves(&[0x4b00 | words_to_data(to)]),
            },
            Piece {
                name: "wide-load",
                code: |to| halves(&[0xf8df, 0x2000 | (4 * words_to_data(to))]),
            },
            Piece {
                name: "load-and-add-pc",
                code: |to| halves(&[0x4b00 | words_to_data(to), 0x447b]),
            },
            Piece {
                name: "branch",
                code: |to| halves(&[BMI | narrow(to.exit, 0xff)]),
            },
            Piece {
                name: "wide-branch",
                code: |to| halves(&[0xf100, 0x8000 | narrow(to.exit, 0x7ff)]),
            },
            Piece {
                name: "branch-on-zero",
                code: |to| {
                    let offset = narrow(to.exit, 0x3f);
                    halves(&[0xb101 | (offset >> 5) << 9 | (offset & 31) << 3])
                },
            },
            Piece {
                name: "skip",
                code: |_| halves(&[BMI, COUNT]),
            },
            Piece {
                name: "if-then",
                code: |_| halves(&[0xbf4c, COUNT, 0x3107]),
            },
            Piece {
                name: "long-if-then",
                code: |_| halves(&[0x2900, 0xbf41, COUNT, COUNT, COUNT, COUNT]),
            },
            Piece {
                name: "loop",
                code: |_| halves(&[0x0c09, 0xd100 | narrow(-2, 0xff)]),
            },
            Piece {
                name: "jump",
                code: |to| halves(&[0xe000 | narrow(to.exit, 0x7ff)]),
            },
            Piece {
                name: "wide-jump",
                code: |to| halves(&wide_branch(B_W, to.exit)),
            },
            Piece {
                name: "call",
                code: |to| halves(&[&[PUSH][..], &wide_branch(BL_W, to.helper - 2), &POP].concat()),
            },
            Piece {
                name: "keeps-ip",
                code: |_| halves(&[0x46ec, COUNT, COUNT, COUNT, COUNT, COUNT, 0x4662]),
            },
        ]
    }
}
