//! 64-bit RISC-V, with compressed instructions.

use std::sync::LazyLock;

use super::{InstructionSet, Labels, Piece, displacement};
use crate::ByteOrder::Little;
use crate::cpu::Cpu;
use crate::cpu::Register::{Float, FloatControl, General};
use crate::patch::stack::Frame;
use crate::patch::{Case, Convention, Guarded};

const RA: u32 = 1;
const T1: u32 = 6;
const A0: u32 = 10;
const A1: u32 = 11;
const A2: u32 = 12;

pub(in crate::patch) static LP64D: LazyLock<Convention> = LazyLock::new(|| {
    let saved = |prefix: &'static str, bank: fn(u8) -> _| {
        [8, 9]
            .into_iter()
            .chain(18..=27)
            .zip(0..)
            .map(move |(number, index)| Guarded::whole(&format!("{prefix}{index}"), bank(number)))
    };
    let arguments = |prefix: &'static str, bank: fn(u8) -> _| {
        (0..8).map(move |index| Guarded::whole(&format!("{prefix}{index}"), bank(10 + index)))
    };
    Convention {
        name: "riscv64-lp64d",
        cpu: Cpu::Riscv64,
        arguments: arguments("a", General)
            .chain(arguments("fa", Float))
            .collect(),
        callee_saved: [
            Guarded::whole("gp", General(3)),
            Guarded::whole("tp", General(4)),
        ]
        .into_iter()
        .chain(saved("s", General))
        .chain(saved("fs", Float))
        .chain([Guarded::whole("frm", FloatControl)])
        .collect(),
        frame: Frame::WITHOUT_RED_ZONE,
        protection: None,
        instructions: &Riscv,
        reference,
    }
});

fn i_type(opcode: u32, function: u32, to: u32, from: u32, immediate: i64) -> u32 {
    (immediate as u32) << 20 | from << 15 | function << 12 | to << 7 | opcode
}

fn addi(to: u32, from: u32, immediate: i64) -> u32 {
    i_type(0x13, 0, to, from, immediate)
}

fn ld(to: u32, from: u32, offset: i64) -> u32 {
    i_type(0x03, 3, to, from, offset)
}

fn jalr(link: u32, from: u32, offset: i64) -> u32 {
    i_type(0x67, 0, link, from, offset)
}

/// It rounds, because the twelve bits that follow it are signed.
fn auipc(to: u32, distance: i64) -> u32 {
    (distance + 0x800) as u32 & !0xfff | to << 7 | 0x17
}

fn jal(link: u32, distance: i64) -> u32 {
    let bits = distance as u32;
    (bits >> 20 & 1) << 31
        | (bits >> 1 & 0x3ff) << 21
        | (bits >> 11 & 1) << 20
        | bits & 0xf_f000
        | link << 7
        | 0x6f
}

/// Compares a register with zero: 1 is "not equal", and 4 "less".
fn branch(condition: u32, register: u32, distance: i64) -> u32 {
    let bits = distance as u32;
    let offset = (bits >> 12 & 1) << 31
        | (bits >> 5 & 0x3f) << 25
        | (bits >> 1 & 15) << 8
        | (bits >> 11 & 1) << 7;
    offset | register << 15 | condition << 12 | 0x63
}

fn reference(case: &Case, at: u64) -> Option<Vec<u8>> {
    Some(
        match (
            displacement(at, case.hook, 21),
            displacement(at.wrapping_sub(0x800), case.hook, 32),
        ) {
            (Some(distance), _) => Little.words(&[jal(0, distance)]),
            (_, Some(rounded)) => {
                Little.words(&[auipc(T1, rounded - 0x800), jalr(0, T1, rounded - 0x800)])
            }
            _ => Little.words(&[
                auipc(T1, 0),
                ld(T1, T1, 12),
                jalr(0, T1, 0),
                case.hook as u32,
                (case.hook >> 32) as u32,
            ]),
        },
    )
}

struct Riscv;

impl InstructionSet for Riscv {
    fn nop(&self) -> Vec<u8> {
        vec![1, 0]
    }

    fn ret(&self) -> Vec<u8> {
        vec![0x82, 0x80]
    }

    fn count(&self, amount: u8) -> Vec<u8> {
        Little.words(&[addi(A0, A0, amount.into())])
    }

    fn pieces(&self) -> &'static [Piece] {
        &[
            Piece {
                name: "frame",
                code: |_| Little.words(&[addi(2, 2, -16), addi(A1, 2, 0), addi(2, 2, 16)]),
            },
            Piece {
                name: "load",
                code: |to: Labels| Little.words(&[auipc(A1, 0), ld(A1, A1, to.data)]),
            },
            Piece {
                name: "branch",
                code: |to| Little.words(&[branch(4, A2, to.exit)]),
            },
            Piece {
                name: "skip",
                code: |_| Little.words(&[branch(4, A2, 8), addi(A0, A0, 3)]),
            },
            Piece {
                name: "loop",
                code: |_| Little.words(&[i_type(0x13, 5, A1, A1, 16), branch(1, A1, -4)]),
            },
            Piece {
                name: "jump",
                code: |to| Little.words(&[jal(0, to.exit)]),
            },
            Piece {
                name: "call",
                code: |to| {
                    Little.words(&[addi(A2, RA, 0), jal(RA, to.helper - 4), addi(RA, A2, 0)])
                },
            },
        ]
    }
}
