//! Candidates for PowerPC and RISC-V. Their operands are argument registers or sp.

use understudy_model::ByteOrder::Little;

use super::starts_with_any;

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
    for opcode in 7..64 {
        let word = opcode << 26 | 4 << 21 | 5 << 16;
        match opcode {
            17 | 19 => {}
            16 | 18 => words.extend([0, 1].map(|link| opcode << 26 | 12 << 21 | 0x1000 | link)),
            30 | 31 | 59 | 63 => words.extend((0..2048).map(|low| word | 6 << 11 | low)),
            _ => words.extend((0..4).map(|low| word | 0x120 | low)),
        }
    }
    words
        .into_iter()
        .map(|word| Little.words(&[word]))
        .collect()
}

/// It leaves out caches, traps, and all special registers but three.
pub fn is_usual_in_ppc(text: &str) -> bool {
    let unusual = [
        "mt", "mf", "dc", "ic", "tlb", "slb", "tw", "td", "wait", "wrtee", "ec", "q", "ds", "mbar",
        "darn",
    ];
    starts_with_any(text, &["mflr", "mtctr", "mfcr"]) || !starts_with_any(text, &unusual)
}

pub fn riscv_candidates() -> Vec<Vec<u8>> {
    const A1: u32 = 11;
    const A2: u32 = 12;
    const A3: u32 = 13;
    const SP: u32 = 2;
    const SYSTEM: u32 = 0x73;
    // `ecall`, `j`, `jal`, and `addi sp, sp, -1024`.
    let mut words = vec![SYSTEM, 0x1000_006f, 0x1000_00ef, 0xc001_0113];
    for opcode in (3..128)
        .step_by(4)
        .filter(|opcode| *opcode != SYSTEM && opcode & 0x1c != 0x1c)
    {
        for function in 0..8 {
            for top in [
                0, 1, 4, 5, 8, 0xc, 0x10, 0x11, 0x20, 0x21, 0x50, 0x51, 0x71, 0x78,
            ] {
                let word = top << 25 | function << 12 | A1 << 7 | opcode;
                words.extend([word | A3 << 20 | A2 << 15, word | SP << 15, word | A2 << 15]);
            }
        }
    }
    let mut all = Vec::from_iter(words.into_iter().map(|word| Little.words(&[word])));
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
