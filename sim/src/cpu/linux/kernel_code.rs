//! The code that Linux maps into every program on the Arm CPUs: the ways back from a signal
//! handler, and ARM's kuser helpers.

use understudy_model::ByteOrder::Little;
use understudy_model::cpu::{Cpu, Span};
use unicorn_engine::Prot;

use super::Space;
use crate::cpu::memory::PAGE;

/// `nop`, `mov x8, #139` and `svc #0`. Unwinders recognise a signal frame by the last two.
const AARCH64_RESTORER: [u32; 3] = [0xd503_201f, 0xd280_1168, 0xd400_0001];

/// `sigreturn` for ARM and for Thumb, and then `rt_sigreturn` for both.
pub const ARM_RESTORERS: [u32; 7] = [
    0xe3a0_7077,
    0xef90_0077,
    0xdf00_2777,
    0xe3a0_70ad,
    0xef90_00ad,
    0xdf00_27ad,
    0,
];

const VECTORS: u64 = 0xffff_0000;
const RETURN: u32 = 0xe12f_ff1e;

/// Each helper at its offset in the vectors page. There is one CPU, so none needs a barrier.
const KUSER_HELPERS: [(u64, &[u32]); 5] = [
    // `__kuser_cmpxchg64`, a loop of `ldrexd` and `strexd`.
    (
        0xf60,
        &[
            0xe92d_00f0,
            0xe1c0_40d0,
            0xe1c1_60d0,
            0xe1b2_0f9f,
            0xe030_3004,
            0x0031_3005,
            0x01a2_3f96,
            0x0333_0001,
            0x0aff_fff9,
            0xe273_0000,
            0xe8bd_00f0,
            RETURN,
        ],
    ),
    // `__kuser_memory_barrier`.
    (0xfa0, &[RETURN]),
    // `__kuser_cmpxchg`, a loop of `ldrex` and `strex`.
    (
        0xfc0,
        &[
            0xe192_3f9f,
            0xe053_3000,
            0x0182_3f91,
            0x0333_0001,
            0x0aff_fffa,
            0xe273_0000,
            RETURN,
        ],
    ),
    // `__kuser_get_tls`.
    (0xfe0, &[0xee1d_0f70, RETURN]),
    // `__kuser_helper_version`.
    (0xffc, &[5]),
];

/// The page of the restorers, or of i386's descriptor table. It lies above all other mappings, and so moves none.
pub fn page(space: &Space) -> u64 {
    space.layout.mappings_top + PAGE
}

pub fn map(space: &mut Space, cpu: Cpu) -> Option<()> {
    let restorers: &[u32] = match cpu {
        Cpu::Aarch64 => &AARCH64_RESTORER,
        Cpu::Arm => &ARM_RESTORERS,
        Cpu::I386 => &[],
        _ => return Some(()),
    };
    let protection = Prot::READ | Prot::EXEC;
    space.map(Span::new(page(space), PAGE), protection, None);
    space.write(page(space), &Little.words(restorers))?;
    if cpu == Cpu::Arm {
        space.map(Span::new(VECTORS, PAGE), protection, None);
        for (offset, words) in KUSER_HELPERS {
            space.write(VECTORS + offset, &Little.words(words))?;
        }
    }
    Some(())
}

/// Which of [`ARM_RESTORERS`] a handler returns to.
pub fn arm_restorer_index(handler: u64, has_info: bool) -> usize {
    2 * (handler & 1) as usize + 3 * usize::from(has_info)
}

/// Where a handler returns to if the program gave no restorer. x86-64 has no such place.
pub fn restorer(space: &Space, cpu: Cpu, handler: u64, has_info: bool) -> Option<u64> {
    match cpu {
        Cpu::Aarch64 => Some(page(space) + 4),
        Cpu::Arm => {
            let offset = 4 * arm_restorer_index(handler, has_info) as u64;
            Some(page(space) + offset + (handler & 1))
        }
        _ => None,
    }
}
