//! The reference patcher, with a bug in one encoding, in what it heeds, or in its steps.

use understudy::patch::{self, Abi, Case, Patch, Step};
use understudy_model::patch::isa::{aarch64, x86};
use understudy_model::patch::reference;

use super::{Bug, NONE, planted};

const NAMES: &[&str] = &[
    NONE,
    "rel32-range-from-start",
    "absolute-jump-through-eax",
    "branch-range-inclusive",
    "addresses-in-47-bits",
    "auipc-without-rounding",
    "addi-without-carry",
    "ignores-cet",
    "ignores-bti",
    "ignores-local-entry",
    "length-off-by-one",
    "unprotects-one-page",
    "flushes-one-word",
];

/// What a wrong encoder writes in the cases that it takes for its own.
fn encoding(bug: &str, case: &Case) -> Option<Vec<u8>> {
    let (distance, hook) = (case.hook.wrapping_sub(case.site) as i64, case.hook as u32);
    let words = |words: &[u32]| case.abi.cpu().byte_order().words(words);
    match (bug, case.abi) {
        ("rel32-range-from-start", Abi::X86_64) => i32::try_from(distance)
            .ok()
            .map(|_| x86::jump_relative(case.site, case.hook)),
        ("absolute-jump-through-eax", Abi::I386Regparm3) => {
            Some([&[0xb8][..], &hook.to_le_bytes(), &[0xff, 0xe0]].concat())
        }
        ("branch-range-inclusive", Abi::Aarch64) => (distance.unsigned_abs() <= 1 << 27)
            .then(|| words(&[0x1400_0000 | (distance >> 2) as u32 & 0x3ff_ffff])),
        ("addresses-in-47-bits", Abi::Aarch64) => Some(words(&aarch64::jump_through(
            16,
            case.hook & 0x7fff_ffff_ffff,
        ))),
        ("auipc-without-rounding", Abi::Riscv64) => {
            (distance.unsigned_abs() < 1 << 30).then(|| {
                words(&[
                    distance as u32 & !0xfff | 0x317,
                    (distance as u32) << 20 | 0x3_0067,
                ])
            })
        }
        ("addi-without-carry", Abi::Ppc32) => Some(words(&[
            0x3d60_0000 | hook >> 16,
            0x396b_0000 | hook & 0xffff,
            0x7d69_03a6,
            0x4e80_0420,
        ])),
        _ => None,
    }
}

fn hook(bug: &str, case: &Case) -> Option<Patch> {
    let context = &case.context;
    let is_plain = !context.cet && !context.bti && context.live.is_none();
    if let Some(bytes) =
        encoding(bug, case).filter(|bytes| is_plain && context.site_len >= Some(bytes.len() as u64))
    {
        return Some(Patch::new(case.site, bytes));
    }
    let mut seen = case.clone();
    match bug {
        "ignores-cet" => seen.context.cet = false,
        "ignores-bti" => seen.context.bti = false,
        "ignores-local-entry" => seen.context.site_local_entry = 0,
        "length-off-by-one" => seen.context.site_len = context.site_len.map(|len| len + 1),
        _ => {}
    }
    let patch = reference(&seen)?;
    let Some(mut steps) = patch.steps().map(<[Step]>::to_vec) else {
        return Some(patch);
    };
    for step in &mut steps {
        match (step, bug) {
            (Step::Protect { len, .. }, "unprotects-one-page") => *len = 1,
            (Step::Flush { len, .. }, "flushes-one-word") => *len = 4,
            _ => {}
        }
    }
    Some(Patch::by_steps(steps))
}

pub fn bugs() -> Vec<Bug> {
    planted(NAMES, |bug| {
        patch::subject(bug, move |case| hook(bug, case))
    })
}
