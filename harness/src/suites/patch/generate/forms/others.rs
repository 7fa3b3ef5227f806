//! Candidates for PowerPC and RISC-V. Their operands are argument registers or sp.

use super::{each_in_memory, starts_with_any};

pub fn ppc_candidates() -> Vec<Vec<u8>> {
    // `mflr r4`, `mtctr r4`, `mfcr r4`, `blr`, `beqlr`, `sc`, `sync`, `stdu r1, -32(r1)`, and branches back.
    let mut words = vec![
        0x7c88_02a6,
        0x7c89_03a6,
        0x7c80_0026,
        0x4e80_0020,
        0x4d82_0020,
        0x4400_0002,
        0x7c00_04ac,
        0xf821_ffe1,
        0x4bff_f000,
        0x4bff_f001,
        0x4182_f000,
    ];
    // `lwsync`, `mfocrf r4, 128`, `cmpd r5, r6`, `cmpld r5, r6`, `cmpdi r5, 1`, `cmpldi r5, 1`, `clrldi r5, r4, 32`,
    // `clrlwi r5, r4, 24` and `srwi r5, r4, 8`, which are other instructions with special operands.
    words.extend([
        0x7c20_04ac,
        0x7c98_0026,
        0x7c25_3000,
        0x7c25_3040,
        0x2c25_0001,
        0x2825_0001,
        0x7885_0020,
        0x5485_063e,
        0x5485_c23e,
    ]);
    // A branch and a return if each bit of `cr0` is clear, and if it is set.
    for options in [4, 12] {
        for bit in 0..4 {
            let condition = options << 21 | bit << 16;
            words.extend([0x4000_1000 | condition, 0x4c00_0020 | condition]);
        }
    }
    for opcode in 7..64 {
        let word = opcode << 26 | 4 << 21 | 5 << 16;
        let without_base = opcode << 26 | 4 << 21;
        match opcode {
            17 | 19 => {}
            16 | 18 => words.extend([0, 1].map(|link| opcode << 26 | 12 << 21 | 0x1000 | link)),
            14 | 15 => words.extend([word | 0x120, without_base | 0x120]),
            // The last register is another one, none, or the first again.
            30 | 31 => {
                for last in [6, 0, 4] {
                    words.extend((0..2048).map(|low| word | last << 11 | low));
                }
            }
            59 | 63 => {
                for operands in [word, without_base] {
                    words.extend((0..2048).map(|low| operands | 6 << 11 | low));
                }
            }
            _ => words.extend((0..4).map(|low| word | 0x120 | low)),
        }
    }
    each_in_memory(&words)
}

/// It leaves out caches, traps, and all special registers but three.
pub fn is_usual_in_ppc(text: &str) -> bool {
    let unusual = [
        "mt", "mf", "dc", "ic", "tlb", "slb", "tw", "td", "wait", "wrtee", "ec", "q", "ds", "mbar",
        "darn",
    ];
    starts_with_any(
        text,
        &["mflr", "mtctr", "mfcr", "mfocrf", "mffpr", "mfvsr", "mtvsr"],
    ) || !starts_with_any(text, &unusual)
}

pub fn riscv_candidates() -> Vec<Vec<u8>> {
    const A1: u32 = 11;
    const A2: u32 = 12;
    const A3: u32 = 13;
    const SP: u32 = 2;
    const SYSTEM: u32 = 0x73;
    // `ecall`, `j`, `jal`, and `addi sp, sp, -1024`.
    let mut words = vec![SYSTEM, 0x1000_006f, 0x1000_00ef, 0xc001_0113];
    // `fence`, `not a1, a2` and `seqz a1, a2`.
    words.extend([0x0ff0_000f, 0xfff6_4593, 0x0016_3593]);
    for opcode in (3..128)
        .step_by(4)
        .filter(|opcode| *opcode != SYSTEM && opcode & 0x1c != 0x1c)
    {
        for function in 0..8 {
            for top in [
                0, 1, 4, 5, 6, 8, 0xa, 0xc, 0x10, 0x11, 0x20, 0x21, 0x50, 0x51, 0x70, 0x71, 0x78,
            ] {
                let word = top << 25 | function << 12 | A1 << 7 | opcode;
                for (first, second) in [(A2, A3), (SP, 0), (A2, 0), (0, A3), (A2, A2)] {
                    words.push(word | second << 20 | first << 15);
                }
            }
        }
    }
    let mut all = each_in_memory(&words);
    // `c.addi16sp`, `c.jr ra` and `c.nop`.
    let mut compressed = vec![0x7179, 0x8082, 0x0001];
    for top in 0..64 {
        for middle in 0..4 {
            for quadrant in 0..3 {
                compressed.push(top << 10 | 3 << 7 | middle << 5 | 4 << 2 | quadrant);
            }
        }
    }
    // Where five bits name a register, bit 10 makes it an argument.
    let has_argument = |half: &u16| {
        half >> 10 & 3 == 1
            || half & 3 == 0
            || half >> 15 == 1 && half & 3 == 1
            || half & 0x380 != 0x180
    };
    compressed.retain(has_argument);
    all.extend(
        compressed
            .into_iter()
            .map(|half| half.to_le_bytes().to_vec()),
    );
    all
}

pub fn is_usual_in_riscv(text: &str) -> bool {
    !text.starts_with("fence.i")
}
