//! Candidates for AArch64, ARM and Thumb. Their operands are argument registers, sp or the pc.

use understudy_model::patch::isa::arm::halves;

use super::{each_in_memory, starts_with_any};

const SP: u32 = 13;
const PC: u32 = 15;

pub fn aarch64_candidates() -> Vec<Vec<u8>> {
    // `nop`, `bti c`, `paciasp`, `dmb ish`, `mrs x3, tpidr_el0`, `svc #0`, `ret`, `br x1` and `blr x1`.
    let mut words = vec![
        0xd503_201f,
        0xd503_245f,
        0xd503_233f,
        0xd503_3bbf,
        0xd53b_d043,
        0xd400_0001,
        0xd65f_03c0,
        0xd61f_0020,
        0xd63f_0020,
    ];
    // `mvn w3, w1`, `cset w3, eq`, `cneg w3, w1, lt` and `xpaclri`, which are other instructions with special operands.
    words.extend([0x2a21_03e3, 0x1a9f_17e3, 0x5a81_a423, 0xd503_20ff]);
    // `b.cond` has its condition where the rest have a register.
    words.extend((0..14).map(|condition| 0x5400_0800 | condition));
    // Bits 20 to 10 hold a register and a variant, or part of an offset.
    let middles = [
        0x080, 0x081, 0x082, 0x083, 0x087, 0x088, 0x09a, 0x09f, 0x000, 0x001, 0x002, 0x004, 0x007,
        0x00f, 0x010, 0x016, 0x01f, 0x030, 0x050, 0x7f0, 0x7df, 0x7ff,
    ];
    for top in 0..1 << 11 {
        let is_sve = top >> 4 & 0b1110 == 0b0010 || top >> 4 & 15 == 0;
        let is_system = top >> 5 == 0b11_0101;
        if is_sve || is_system {
            continue;
        }
        let is_transfer = top >> 4 & 0b0101 == 0b0100;
        for middle in middles {
            let word = top << 21 | middle << 10;
            words.push(word | 1 << 5 | 3);
            if is_transfer && (0x080..0x084).contains(&middle) {
                words.push(word | 31 << 5 | 3);
            }
        }
    }
    // Register 31 turns an operation into a comparison or a move.
    for top in 0..1 << 11 {
        let is_arithmetic = matches!(top >> 3 & 31, 0b0_1010 | 0b0_1011 | 0b1_0001 | 0b1_0010);
        if is_arithmetic && top & 7 == 0 {
            let word = top << 21 | 2 << 16;
            words.push(word | 31 << 5 | 3);
            if top >> 8 & 1 == 1 {
                words.push(word | 1 << 5 | 31);
            }
        }
    }
    each_in_memory(&words)
}

/// It leaves out tags, authenticated and unprivileged accesses, and writing sp from another register.
pub fn is_usual_in_aarch64(text: &str) -> bool {
    let unusual = [
        "stg", "st2g", "stz", "ldg", "addg", "subg", "irg", "ldra", "ldtr", "sttr", "cpy", "set",
        "bc.",
    ];
    !starts_with_any(text, &unusual) && !text.contains(" sp, ") && !text.contains(" wsp, ")
}

pub fn arm_candidates() -> Vec<Vec<u8>> {
    // `push {r4, lr}`, `push {lr}`, `sub sp, sp, #16`, `bx lr`, `bx r1`, `blx r1`, `blx`, `dmb ish`, `pld [r1]`,
    // `nop`, `svc #0`, `mrc` of the thread pointer, `vpush {d8}`, `movw` and `ldr pc, [pc, #256]`.
    let mut words = vec![
        0xe92d_4010,
        0xe52d_e004,
        0xe24d_d010,
        0xe12f_ff1e,
        0xe12f_ff11,
        0xe12f_ff31,
        0xfa00_0100,
        0xf57f_f05b,
        0xf5d1_f000,
        0xe320_f000,
        0xef00_0000,
        0xee1d_2f70,
        0xed2d_8b02,
        0xe301_2234,
        0xe59f_f100,
        0xeaff_ff00,
    ];
    for condition in 0..14 {
        // A branch, a call, a return, a load of a literal and an address.
        let conditional = [
            0x0a00_0100,
            0x0b00_0100,
            0x012f_ff1e,
            0x059f_2100,
            0x008f_2001,
        ];
        words.extend(conditional.map(|word| condition << 28 | word));
    }
    // The first operand, bits 11 to 8, and the last operand.
    let operands = [
        (1, 0, 3),
        (0, 0, 3),
        (PC, 0, 3),
        (PC, 9, 0),
        (1, 0, PC),
        (SP, 0, 3),
        (1, 10, 3),
        (1, 11, 3),
        (PC, 10, 0),
        (PC, 11, 0),
    ];
    for operation in 0..0xf0 {
        for (first, middle, last) in operands {
            for variant in [0, 1, 7, 8, 9, 0xb, 0xd, 0xf] {
                words.push(
                    0xe000_2000 | operation << 20 | first << 16 | middle << 8 | variant << 4 | last,
                );
            }
        }
    }
    each_in_memory(&words)
}

pub fn thumb_candidates() -> Vec<Vec<u8>> {
    // `push {r4, lr}`, `bx lr`, `nop`, `it`, `svc #0`, `push.w`, `vpush {d8}`, `dmb ish`, `mrc` of the thread
    // pointer, `sub.w sp, sp, #1024` and `ldr.w pc, [pc, #256]`.
    let fixed: [&[u16]; 11] = [
        &[0xb510],
        &[0x4770],
        &[0xbf00],
        &[0xbf08],
        &[0xdf00],
        &[0xe92d, 0x41f0],
        &[0xed2d, 0x8b02],
        &[0xf3bf, 0x8f5b],
        &[0xee1d, 0x2f70],
        &[0xf5ad, 0x6d80],
        &[0xf8df, 0xf100],
    ];
    let mut all = Vec::from_iter(fixed.map(halves));
    // A narrow `cbz` reaches only just beyond what is near.
    all.extend([0xb3f9, 0xbbf9].map(|half| halves(&[half])));
    for top in 0..0xe800 >> 6 {
        // The low bits are two registers, or the pc and a register.
        for low in [0o12, 0o72, 0o00] {
            let half = top << 6 | low;
            let writes_high_register =
                half >> 10 == 0b01_0001 && half & 0x80 != 0 && half >> 8 != 0x47;
            let is_it = half >> 8 == 0xbf;
            if !writes_high_register && !is_it {
                all.push(halves(&[half]));
            }
        }
    }
    all.extend((1..16).map(|mask| halves(&[0xbf00 | mask])));
    let seconds = [
        0x0203, 0x0f03, 0x2003, 0x2140, 0x2340, 0x2c40, 0x2d04, 0x2b04, 0x2f00, 0x2a40, 0x2b40,
        0xf203, 0xf283, 0xf281, 0xf2a1, 0x2a10, 0x2b10, 0x2ac0, 0x2bc0, 0x8400, 0xac00, 0xb800,
        0xbc00, 0xec00, 0xfc00,
    ];
    for top in 0xe80..0x1000 {
        for first in [1, SP, PC] {
            all.extend(seconds.map(|second| halves(&[top << 4 | first as u16, second])));
        }
    }
    all
}

/// It leaves out what only a kernel runs, and the uses of sp and the pc that the manual calls unpredictable.
pub fn is_usual_in_arm(text: &str) -> bool {
    let unusual = [
        "cdp", "ldc", "stc", "mcr", "mrrc", "mrc2", "msr", "mrs", "cps", "srs", "rfe", "setend",
        "setpan", "smc", "hvc", "swp", "bxj", "eret", "wfi", "wfe", "yield", "sev", "dbg", "fldm",
        "fstm", "vmsr", "ldrt", "strt", "ldrbt", "strbt", "ldrht", "strht", "ldrsbt", "ldrsht",
        "bxns", "blxns", "tt",
    ];
    let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
    if starts_with_any(mnemonic, &unusual) || operands.contains('^') {
        return false;
    }
    if mnemonic == "mrc" {
        return operands.starts_with("p15");
    }
    if operands.starts_with("sp") && !operands.contains("#")
        || operands.contains("{") && operands.contains("sp}")
    {
        return false;
    }
    if !operands.contains("pc") {
        return !operands.contains("sp,") || !operands.contains("{") || operands.starts_with("sp");
    }
    let is_load =
        starts_with_any(mnemonic, &["ldr", "vldr", "pld"]) && !mnemonic.starts_with("ldrex");
    if is_load {
        let has_write_back = operands.contains('!') || operands.contains("],");
        return operands.contains("[pc") && !has_write_back && !operands.contains(", pc");
    }
    let is_shifted = operands.matches(',').count() > 2 || operands.contains("ls");
    starts_with_any(mnemonic, &["add", "sub", "mov"]) && !operands.starts_with("pc") && !is_shifted
}
