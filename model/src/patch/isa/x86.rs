//! i386 and x86-64.

use std::sync::LazyLock;

use iced_x86::{Decoder, DecoderOptions};

use super::{BranchProtection, Flow, InstructionSet, Labels, Piece, displacement};
use crate::cpu::Cpu;
use crate::cpu::Register::{Flags, Float, FloatControl, General, Vector, X87Control, X87Tags};
use crate::patch::stack::Frame;
use crate::patch::{Case, Convention, Guarded};

/// `endbr32`.
pub const ENDBR32: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfb];
/// `endbr64`.
pub const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

fn named(registers: &[(&str, u8)]) -> impl Iterator<Item = Guarded> {
    registers
        .iter()
        .map(|(name, number)| Guarded::whole(name, General(*number)))
}

/// Both psABIs, "Registers": the direction flag is clear, and the control bits of `mxcsr` and of x87 are callee-saved.
fn modes() -> [Guarded; 3] {
    [
        Guarded::part("direction-flag", Flags, 1 << 10),
        Guarded::part("mxcsr", FloatControl, 0xffc0),
        Guarded::part("x87-control-word", X87Control, 0x0f3f),
    ]
}

fn i386(name: &'static str, in_registers: &[(&str, u8)]) -> Convention {
    Convention {
        name,
        cpu: Cpu::I386,
        arguments: named(in_registers)
            .chain(Guarded::numbered("xmm", Vector, 0..=2))
            .chain(Guarded::numbered("mm", Float, 0..=2))
            .collect(),
        callee_saved: named(&[("ebx", 3), ("esi", 6), ("edi", 7), ("ebp", 5)])
            .chain(modes())
            .collect(),
        frame: Frame::I386,
        protection: Some(&Cet { long_mode: false }),
        instructions: &X86 { bits: 32 },
        reference: reference_32,
    }
}

pub(in crate::patch) static I386: LazyLock<Convention> = LazyLock::new(|| i386("i386-sysv", &[]));

pub(in crate::patch) static I386_REGPARM3: LazyLock<Convention> =
    LazyLock::new(|| i386("i386-regparm3", &[("eax", 0), ("edx", 2), ("ecx", 1)]));

pub(in crate::patch) static X86_64: LazyLock<Convention> = LazyLock::new(|| Convention {
    name: "x86_64-sysv",
    cpu: Cpu::X86_64,
    arguments: named(&[
        ("rdi", 7),
        ("rsi", 6),
        ("rdx", 2),
        ("rcx", 1),
        ("r8", 8),
        ("r9", 9),
    ])
    .chain([Guarded::part("al", General(0), 0xff)])
    .chain(Guarded::numbered("xmm", Vector, 0..=7))
    .collect(),
    callee_saved: named(&[("rbx", 3), ("rbp", 5)])
        .chain(Guarded::numbered("r", General, 12..=15))
        .chain(modes())
        // It is in x87 mode with an empty stack. Under i386, arguments may be in MMX registers.
        .chain([Guarded::whole("x87-tag-word", X87Tags)])
        .collect(),
    frame: Frame::X86_64,
    protection: Some(&Cet { long_mode: true }),
    instructions: &X86 { bits: 64 },
    reference: reference_64,
});

/// `jmp rel32` at `from`. The displacement is cut to 32 bits.
pub fn jump_relative(from: u64, to: u64) -> Vec<u8> {
    [
        &[0xe9][..],
        &(to.wrapping_sub(from).wrapping_sub(5) as u32).to_le_bytes(),
    ]
    .concat()
}

/// `movabs r11, to; jmp r11`.
pub fn jump_through_r11(to: u64) -> Vec<u8> {
    [&[0x49, 0xbb][..], &to.to_le_bytes(), &[0x41, 0xff, 0xe3]].concat()
}

/// `jmp [rip]`, and the address that it reads.
pub fn jump_through_literal(to: u64) -> Vec<u8> {
    [&[0xff, 0x25, 0, 0, 0, 0][..], &to.to_le_bytes()].concat()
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

struct X86 {
    bits: u32,
}

/// An instruction with 32 bits in its middle that count from its end.
fn relative(before: &[u8], distance: i64, after: &[u8]) -> Vec<u8> {
    let len = before.len() + 4 + after.len();
    [before, &(distance as i32 - len as i32).to_le_bytes(), after].concat()
}

/// Some instructions, and then a branch with eight bits.
fn then_short(before: Vec<u8>, opcode: &[u8], distance: i64) -> Vec<u8> {
    let len = before.len() + opcode.len() + 1;
    [&before, opcode, &[(distance - len as i64) as u8]].concat()
}

impl InstructionSet for X86 {
    fn nop(&self) -> Vec<u8> {
        vec![0x90]
    }

    fn ret(&self) -> Vec<u8> {
        vec![0xc3]
    }

    /// To `ebx`, which every ABI names.
    fn count(&self, amount: u8) -> Vec<u8> {
        vec![0x83, 0xc3, amount]
    }

    fn pieces(&self) -> &'static [Piece] {
        if self.bits == 64 {
            PIECES_64
        } else {
            PIECES_32
        }
    }

    /// An operand that counts from `rip` may have been put in a register, and is then not compared.
    fn is_moved_copy(&self, old: (u64, &[u8]), new: (u64, &[u8])) -> bool {
        let decode = |(address, code)| {
            Decoder::with_ip(self.bits, code, address, DecoderOptions::NONE).decode()
        };
        let old = decode(old);
        let new = decode(new);
        if old.is_ip_rel_memory_operand() && !new.is_ip_rel_memory_operand() {
            old.code() == new.code()
        } else {
            old == new
        }
    }
}

// These four are encoded alike in both modes.
const BRANCH: Piece = Piece {
    name: "branch",
    code: |to| then_short(Vec::new(), &[0x78], to.exit),
};
const LONG_BRANCH: Piece = Piece {
    name: "long-branch",
    code: |to| relative(&[0x0f, 0x88], to.exit, &[]),
};
const JUMP: Piece = Piece {
    name: "jump",
    code: |to| then_short(Vec::new(), &[0xeb], to.exit),
};
const CALL: Piece = Piece {
    name: "call",
    code: |to| relative(&[0xe8], to.helper, &[]),
};

/// They use `rcx`, `rdx` and `xmm1`.
const PIECES_64: &[Piece] = &[
    Piece {
        name: "constant",
        code: |_| vec![0xb9, 7, 0, 0, 0],
    },
    Piece {
        name: "frame",
        code: |_| {
            vec![
                0x55, 0x48, 0x89, 0xe5, 0x53, 0xba, 9, 0, 0, 0, 0x41, 0x54, 0x41, 0x5c, 0x5b, 0x5d,
            ]
        },
    },
    Piece {
        name: "address",
        code: |to: Labels| relative(&[0x48, 0x8d, 0x15], to.data, &[]),
    },
    Piece {
        name: "load",
        code: |to| relative(&[0x48, 0x8b, 0x0d], to.data, &[]),
    },
    Piece {
        name: "shuffle",
        code: |to| relative(&[0x66, 0x0f, 0x70, 0x0d], to.data, &[0x1b]),
    },
    Piece {
        name: "compare",
        code: |to| {
            then_short(
                relative(&[0x81, 0x3d], to.data, &[5, 0, 0, 0]),
                &[0x75],
                to.exit,
            )
        },
    },
    Piece {
        name: "compare-byte",
        code: |to| then_short(relative(&[0x80, 0x3d], to.data, &[5]), &[0x74], to.exit),
    },
    BRANCH,
    LONG_BRANCH,
    Piece {
        name: "prefixed-branch",
        code: |to| then_short(Vec::new(), &[0x3e, 0x78], to.exit),
    },
    Piece {
        name: "branch-on-zero",
        code: |to| then_short(Vec::new(), &[0xe3], to.exit),
    },
    Piece {
        name: "skip",
        code: |_| vec![0x78, 2, 0xff, 0xc3],
    },
    Piece {
        name: "loop",
        code: |_| then_short(vec![0x48, 0xc1, 0xe9, 16], &[0x75], 0),
    },
    JUMP,
    Piece {
        name: "jump-through",
        code: |to| relative(&[0xff, 0x25], to.data + 8, &[]),
    },
    CALL,
    Piece {
        name: "large-frame",
        code: |_| {
            [
                &[0x48, 0x81, 0xec, 0x88, 0, 0, 0][..],
                &COUNT,
                &[0x48, 0x81, 0xc4, 0x88, 0, 0, 0],
            ]
            .concat()
        },
    },
    Piece {
        name: "red-zone",
        code: |_| {
            [
                &[0x48, 0x89, 0x7c, 0x24, 0xf8][..],
                &COUNT.repeat(4),
                &[0x48, 0x8b, 0x4c, 0x24, 0xf8],
            ]
            .concat()
        },
    },
    Piece {
        name: "keeps-r11",
        code: |_| {
            [
                &[0x49, 0x89, 0xe3][..],
                &COUNT.repeat(4),
                &[0x4c, 0x89, 0xda],
            ]
            .concat()
        },
    },
];

/// `add ebx, 3`.
const COUNT: [u8; 3] = [0x83, 0xc3, 3];

/// They use `esi` and `edi`.
const PIECES_32: &[Piece] = &[
    Piece {
        name: "frame",
        code: |_| vec![0x55, 0x89, 0xe5, 0x53, 0x8b, 0x75, 0x08, 0x5b, 0x5d],
    },
    Piece {
        name: "large-frame",
        code: |_| {
            [
                &[0x81, 0xec, 0x8c, 0, 0, 0][..],
                &COUNT,
                &[0x81, 0xc4, 0x8c, 0, 0, 0],
            ]
            .concat()
        },
    },
    Piece {
        name: "fetch-pc",
        code: |_| vec![0xe8, 0, 0, 0, 0, 0x5e, 0x81, 0xc6, 0, 0x30, 0, 0],
    },
    Piece {
        name: "pc-thunk",
        code: |_| {
            vec![
                0xe8, 8, 0, 0, 0, 0x81, 0xc3, 0, 0x30, 0, 0, 0xeb, 4, 0x8b, 0x1c, 0x24, 0xc3,
            ]
        },
    },
    BRANCH,
    LONG_BRANCH,
    Piece {
        name: "skip",
        code: |_| vec![0x78, 1, 0x43],
    },
    Piece {
        name: "loop",
        code: |_| then_short(vec![0xc1, 0xef, 16], &[0x75], 0),
    },
    JUMP,
    CALL,
];

/// Control-flow Enforcement Technology, with `notrack` honoured as it is for Linux programs.
struct Cet {
    long_mode: bool,
}

impl Cet {
    /// An instruction's prefixes, and the rest of it.
    fn split<'a>(&self, instruction: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let is_prefix = |byte: &&u8| {
            matches!(
                byte,
                0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3
            ) || (self.long_mode && matches!(byte, 0x40..=0x4f))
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
        matches!(
            (target, self.long_mode),
            ([0xf3, 0x0f, 0x1e, 0xfa, ..], true) | ([0xf3, 0x0f, 0x1e, 0xfb, ..], false)
        )
    }

    fn accepts(&self, instruction: &[u8], target: &[u8]) -> bool {
        let tracked = match self.split(instruction) {
            (prefixes, [0xff, modrm, ..]) if matches!(operation(*modrm), 2 | 4) => {
                !prefixes.contains(&0x3e)
            }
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
