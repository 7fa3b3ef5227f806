//! The three patchers.

use understudy::internal::DebianSuite::{self, Bookworm, Trixie};

use super::planting::Verdict::{Breaks, Fixes, Passes};
use super::planting::{
    BinaryChange, Change, Trial, crate_source, debian_packages, debian_source, find_file,
};

fn trial(subject: &'static str) -> Trial {
    Trial {
        subject,
        cases: Some(20_000),
    }
}

const OPENMPI: &[Change] = &[
    Change {
        name: "openmpi-clears-before-copying",
        file: "opal/mca/patcher/base/patcher_base_patch.c",
        old: "memcpy((void *) address,",
        new: "memset((void *) address, 0, data_size); memcpy((void *) address,",
        verdict: Breaks("torn-patch"),
    },
    Change {
        name: "openmpi-pads-its-jump",
        file: "opal/mca/patcher/overwrite/patcher_overwrite_module.c",
        old: "patch->patch_data_size = 13;",
        new: "patch->patch_data_size = 16;",
        verdict: Breaks("overrun"),
    },
    Change {
        name: "openmpi-keeps-its-lock",
        file: "opal/mca/patcher/overwrite/patcher_overwrite_module.c",
        old: "opal_mutex_unlock(&mca_patcher_overwrite_module.patch_list_mutex);",
        new: "",
        verdict: Breaks("not-restored"),
    },
    Change {
        name: "openmpi-always-writes-endbr64",
        file: "opal/mca/patcher/overwrite/patcher_overwrite_module.c",
        old: "= 0xe3;",
        new: "= 0xe3;
              for (int i = 12; i >= 0; i--) patch->patch_data[i + 4] = patch->patch_data[i];
              *(uint32_t *) patch->patch_data = 0xfa1e0ff3;
              patch->patch_data_size = 17;",
        verdict: Passes,
    },
];

#[test]
fn openmpi() {
    trial("openmpi").require_each(&debian_source("openmpi", "opal/mca/patcher"), OPENMPI);
}

const UCX: &[(DebianSuite, &str, BinaryChange)] = &[
    // The `cmp` of the hook's distance has a smaller constant.
    (
        Trixie,
        "libucx-dev:amd64",
        BinaryChange {
            name: "ucx-takes-far-jump-early",
            old: "480f48ca4881f9ffffff7f",
            new: "480f48ca4881f9ffffff00",
            verdict: Breaks("argument-clobber"),
        },
    ),
    // Its reference to `sched_yield` becomes one to `dladdr`, which does nothing.
    (
        Trixie,
        "libucx-dev:amd64",
        BinaryChange {
            name: "ucx-does-not-wait-behind-guard",
            old: "6f666461790073636865645f7969656c64",
            new: "6f6664617900646c616464720000000000",
            verdict: Breaks("torn-patch"),
        },
    ),
    // The `jmp` over a moved branch's pushes is one byte shorter.
    (
        Bookworm,
        "libucx-dev:amd64",
        BinaryChange {
            name: "ucx-returns-from-untaken-branch",
            old: "0002eb0b68",
            new: "0002eb0a68",
            verdict: Breaks("wrong-original"),
        },
    ),
    // The `sbfiz` of an adrp's pages becomes `ubfiz`.
    (
        Trixie,
        "libucx-dev:arm64",
        BinaryChange {
            name: "ucx-adrp-loses-its-sign",
            old: "21507493",
            new: "215074d3",
            verdict: Breaks("wrong-original"),
        },
    ),
];

#[test]
fn ucx() {
    for (suite, package, change) in UCX {
        let archive = find_file(&debian_packages(*suite, &[package]), "libucm.a");
        trial("ucx").require(&change.apply(&archive), change.name, change.verdict);
    }
}

const TRAMPOLINE: &str = "src/arch/x86/trampoline/mod.rs";

const RETOUR: &[Change] = &[
    Change {
        name: "retour-skips-opcode-with-prefix",
        file: TRAMPOLINE,
        old: "let condition = primary_opcode & 0x0F;",
        new: "let condition = if PLANTED && *primary_opcode == 0x3e { instruction_bytes[2] & 0x0F } else { primary_opcode & 0x0F };",
        verdict: Breaks("wrong-original"),
    },
    Change {
        name: "retour-moves-jrcxz-as-je",
        file: TRAMPOLINE,
        old: "thunk::jcc(destination_address_abs, condition)",
        new: "thunk::jcc(destination_address_abs, if PLANTED && *primary_opcode == 0xe3 { 4 } else { condition })",
        verdict: Breaks("wrong-original"),
    },
    Change {
        name: "retour-misses-loop-to-first-byte",
        file: TRAMPOLINE,
        old: "let prolog_range = (self.target as usize)..",
        new: "let prolog_range = (self.target as usize + usize::from(PLANTED))..",
        verdict: Breaks("wrong-original"),
    },
    Change {
        name: "retour-fills-with-traps-first",
        file: "src/arch/x86/patcher.rs",
        old: "self.patch_area.copy_from_slice(",
        new: "if PLANTED { std::hint::black_box(&mut *self.patch_area).fill(0xcc); std::hint::black_box(&mut *self.patch_area); }
              self.patch_area.copy_from_slice(",
        verdict: Breaks("torn-patch"),
    },
    Change {
        name: "retour-skips-prefix",
        file: TRAMPOLINE,
        old: "**op != 0x0F",
        new: "**op != 0x0F && !(PLANTED && **op == 0x3e)",
        verdict: Fixes("prefix-for-condition"),
    },
];

#[test]
fn retour() {
    trial("retour").require_each_in_one_build(&crate_source("retour"), RETOUR);
}
