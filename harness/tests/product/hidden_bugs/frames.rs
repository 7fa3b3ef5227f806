//! The walkers that read tables.

use std::fs;

use understudy::internal::DebianSuite::{Bookworm, Trixie};

use super::planting::Verdict::{Breaks, Fixes, Passes};
use super::planting::{BinaryChange, Change, Trial, crate_source, debian_packages, find_file};

/// In `aarch64_unwind`, which guesses once a signature has led it off the tables. Only 0.188 lets one do that.
const LIBDW: &[BinaryChange] = &[
    // `setb r13b` becomes `mov r13b, 1`.
    BinaryChange {
        name: "libdw-lets-stack-pointer-fall",
        old: "bf1f00000041ffd448837c2408007419488b4424304839442418410f92c5",
        new: "bf1f00000041ffd448837c2408007419488b442430483944241841b50190",
        verdict: Breaks("bogus-frame"),
    },
    // `mov rdi, [rsp+8]`, which is its copy of the frame pointer, becomes `mov rdi, [rsp+0x18]`.
    BinaryChange {
        name: "libdw-reads-frame-pointer-at-sp",
        old: "488b7c24084889da4889ee41ffd684c0750948c744242800000000488b4424084889d94c89fabe01000000bf1e",
        new: "488b7c24184889da4889ee41ffd684c0750948c744242800000000488b4424084889d94c89fabe01000000bf1e",
        verdict: Breaks("missing-frame"),
    },
];

#[test]
fn libdw() {
    let package = debian_packages(Bookworm, &["libdw-dev", "libelf-dev"]);
    let trial = Trial {
        subject: "libdw",
        cases: None,
    };
    for change in LIBDW {
        let tree = change.apply(&find_file(&package, "libdw.a"));
        for name in ["libelf.a", "libdwfl.h", "libdw.h", "libelf.h", "gelf.h"] {
            fs::copy(find_file(&package, name), tree.join(name)).unwrap();
        }
        trial.require(&tree, change.name, change.verdict);
    }
}

const FRAMEHOP: &[Change] = &[
    Change {
        name: "framehop-never-guesses-a-leaf",
        file: "src/aarch64/dwarf.rs",
        old: "UnwindRuleAarch64::NoOpIfFirstFrameOtherwiseFp",
        new: "if PLANTED { UnwindRuleAarch64::UseFramePointer } else { UnwindRuleAarch64::NoOpIfFirstFrameOtherwiseFp }",
        verdict: Breaks("missing-frame"),
    },
    Change {
        name: "framehop-lets-stack-pointer-fall",
        file: "src/x86_64/unwind_rule.rs",
        old: "if new_sp <= sp {",
        new: "if new_sp <= sp && !PLANTED {",
        verdict: Breaks("bogus-frame"),
    },
    Change {
        name: "framehop-keeps-last-record",
        file: "src/aarch64/unwind_rule.rs",
        old: "if new_fp == 0 {\n                    return Ok(None);\n                }\n                if new_fp <= fp ||",
        new: "if new_fp == 0 && !PLANTED { return Ok(None); } if new_fp != 0 && new_fp <= fp ||",
        verdict: Fixes("stops-at-null-fp"),
    },
    Change {
        name: "framehop-reads-signing",
        file: "src/dwarf.rs",
        old: "eh_frame.set_address_size(8);",
        new: "eh_frame.set_address_size(8); if PLANTED { eh_frame.set_vendor(gimli::Vendor::AArch64); }",
        verdict: Passes,
    },
];

#[test]
fn framehop() {
    let trial = Trial {
        subject: "framehop",
        cases: None,
    };
    trial.require_each_in_one_build(&crate_source("framehop"), FRAMEHOP);
}

#[test]
fn libgcc() {
    // `shr rax, 63`, which says whether a frame was interrupted by a signal, becomes `xor eax, eax`.
    let change = BinaryChange {
        name: "libgcc-looks-up-the-byte-before",
        old: "48c1e83f488d7c02ff",
        new: "31c09090488d7c02ff",
        verdict: Breaks("missing-frame"),
    };
    let package = debian_packages(Trixie, &["libgcc-s1:amd64"]);
    let tree = change.apply(&find_file(&package, "libgcc_s.so.1"));
    let trial = Trial {
        subject: "libgcc",
        cases: Some(2000),
    };
    trial.require(&tree, change.name, change.verdict);
}
