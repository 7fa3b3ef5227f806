//! The little that following calls needs to know about an instruction.

use super::Arch;
use crate::ByteOrder::Little;

/// What an instruction may do to the call stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Nothing. Direct branches are here too.
    Plain,
    /// It saves a return address, and branches.
    Call,
    /// It branches to an address from the link register or the stack.
    Return,
    /// It branches to an address from anywhere else.
    Indirect,
}

fn word(code: &[u8]) -> u32 {
    Little.number(&code[..code.len().min(4)]) as u32
}

/// The flow of the instruction that is exactly these bytes.
pub fn of(arch: Arch, thumb: bool, code: &[u8]) -> Flow {
    match arch {
        Arch::Aarch64 => aarch64(word(code)),
        Arch::Arm if thumb => self::thumb(word(code) & 0xffff, word(code) >> 16),
        Arch::Arm => arm(word(code)),
        Arch::X86_64 => match without_prefixes(code) {
            [0xe8, ..] => Flow::Call,
            [0xc2 | 0xc3, ..] => Flow::Return,
            [0xff, operand, ..] if operand >> 3 & 7 == 2 => Flow::Call,
            [0xff, operand, ..] if operand >> 3 & 7 == 4 => Flow::Indirect,
            _ => Flow::Plain,
        },
    }
}

fn without_prefixes(code: &[u8]) -> &[u8] {
    let is_prefix =
        |byte: &&u8| matches!(byte, 0x2e | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf2 | 0xf3);
    &code[code.iter().take_while(is_prefix).count()..]
}

fn aarch64(word: u32) -> Flow {
    match (word >> 25, word >> 21 & 7) {
        _ if word >> 26 == 0b10_0101 => Flow::Call,
        (0b110_1011, 1) => Flow::Call,
        (0b110_1011, 2) => Flow::Return,
        (0b110_1011, 0) => branch_to(word >> 5 & 31 == 30),
        _ => Flow::Plain,
    }
}

fn branch_to(return_address: bool) -> Flow {
    if return_address {
        Flow::Return
    } else {
        Flow::Indirect
    }
}

fn arm(word: u32) -> Flow {
    let is = |mask: u32, bits: u32| word & mask == bits;
    match () {
        // Without a condition, only `blx` to a label branches.
        () if word >> 28 == 0xf => [Flow::Plain, Flow::Call][usize::from(word >> 25 == 0x7d)],
        () if is(0x0f00_0000, 0x0b00_0000) || is(0x0fff_fff0, 0x012f_ff30) => Flow::Call,
        // `bx`, and `mov` to pc.
        () if is(0x0fff_fff0, 0x012f_ff10) || is(0x0fff_fff0, 0x01a0_f000) => {
            branch_to(word & 15 == 14)
        }
        () if is(0x0e10_8000, 0x0810_8000) => Flow::Return,
        () if is(0x0c50_f000, 0x0410_f000) => branch_to(word >> 16 & 15 == 13),
        // `add` and `sub` to pc.
        () if is(0x0df0_f000, 0x0080_f000) || is(0x0df0_f000, 0x0040_f000) => Flow::Indirect,
        () => Flow::Plain,
    }
}

fn thumb(first: u32, second: u32) -> Flow {
    match () {
        () if first & 0xff87 == 0x4780 || (first >> 11 == 0x1e && second >> 14 == 3) => Flow::Call,
        // `bx`, and `mov` to pc.
        () if first & 0xff87 == 0x4700 || first & 0xff87 == 0x4687 => {
            branch_to(first >> 3 & 15 == 14)
        }
        () if first >> 8 == 0xbd || (first & 0xfe50 == 0xe810 && second >> 15 == 1) => Flow::Return,
        () if first & 0xff70 == 0xf850 && second >> 12 == 15 => branch_to(first & 15 == 13),
        () => Flow::Plain,
    }
}

/// False only if the instruction cannot change `d8` to `d15`.
pub fn may_change_floats(arch: Arch, thumb: bool, code: &[u8]) -> bool {
    let word = word(code);
    match arch {
        // Floating point, SIMD and SVE.
        Arch::Aarch64 => word >> 26 & 3 == 3 || word >> 25 & 15 == 2,
        Arch::Arm if thumb => word & 0xec00 == 0xec00 || word & 0xff00 == 0xf900,
        Arch::Arm => word >> 26 & 3 == 3 || word >> 28 == 0xf,
        Arch::X86_64 => false,
    }
}

/// Whether the instruction that starts these bytes raises sp, and whether it reloads the frame pointer.
pub fn takes_down(arch: Arch, thumb: bool, code: &[u8]) -> [bool; 2] {
    let word = word(code);
    let any = |patterns: &[(u32, u32)]| patterns.iter().any(|(mask, bits)| word & mask == *bits);
    // Each has `add sp, sp, #n` first, and then the loads that advance sp.
    match arch {
        Arch::Aarch64 => [
            any(&[
                (0xff80_03ff, 0x9100_03ff),
                (0x3bc0_03e0, 0x28c0_03e0),
                (0xfbe0_0fe0, 0xf840_07e0),
            ]),
            any(&[(0xfe40_001f, 0xa840_001d)]),
        ],
        Arch::Arm if thumb => [
            any(&[
                (0xff80, 0xb000),
                (0x8f00_f8ef, 0x0d00_f00d),
                (0xff00, 0xbc00),
                (0xffff, 0xe8bd),
                (0xffbf, 0xecbd),
            ]),
            any(&[(0xff80, 0xbc80), (0x0080_ffff, 0x0080_e8bd)]),
        ],
        Arch::Arm => [
            any(&[
                (0x0fff_f000, 0x028d_d000),
                (0x0bbf_0000, 0x08bd_0000),
                (0x0fff_0fff, 0x049d_0004),
            ]),
            any(&[(0x0fff_0800, 0x08bd_0800), (0x0fff_ffff, 0x049d_b004)]),
        ],
        Arch::X86_64 => [false; 2],
    }
}

/// A call instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallSite {
    /// Where it goes, if it says.
    pub target: Option<u64>,
}

/// The call that ends `code`, whose last byte is just before `return_address`.
pub fn call_before(arch: Arch, return_address: u64, code: &[u8]) -> Option<CallSite> {
    let (thumb, end) = (
        arch == Arch::Arm && return_address & 1 == 1,
        arch.code_address(return_address),
    );
    let signed = |value: u32, bits: u32| i64::from((value << (32 - bits)) as i32 >> (32 - bits));
    let lens: &[usize] = match arch {
        Arch::X86_64 => &[5, 2, 3, 4, 6, 7],
        Arch::Arm if thumb => &[4, 2],
        _ => &[4],
    };
    let mut tails = lens
        .iter()
        .filter_map(|len| code.get(code.len().checked_sub(*len)?..));
    let call = tails.find(|tail| of(arch, thumb, tail) == Flow::Call)?;
    let word = word(call);
    let offset = match (arch, call) {
        (Arch::X86_64, [0xe8, rest @ ..]) if rest.len() == 4 => Some(signed(self::word(rest), 32)),
        (Arch::Aarch64, _) if word >> 26 == 0b10_0101 => Some(4 * signed(word, 26) - 4),
        (Arch::Arm, _) if !thumb && word >> 24 & 15 == 0xb => Some(4 * signed(word, 24) + 4),
        (Arch::Arm, _) if thumb && word & 0xd000_f800 == 0xd000_f000 => {
            let sign = word >> 10 & 1;
            let high = sign << 2 | (!(word >> 29 ^ sign) & 1) << 1 | !(word >> 27 ^ sign) & 1;
            Some(2 * signed(high << 21 | (word & 0x3ff) << 11 | word >> 16 & 0x7ff, 24))
        }
        _ => None,
    };
    Some(CallSite {
        target: offset.map(|offset| arch.add(end, offset)),
    })
}
