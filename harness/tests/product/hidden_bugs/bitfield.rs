//! The three loaders. Each bug is in a load that breaks the same rule already.

use understudy::internal::DebianSuite::Trixie;

use super::planting::Verdict::{Breaks, Fixes};
use super::planting::{Change, Trial, crate_source, debian_packages, debian_source};

fn trial(subject: &'static str) -> Trial {
    Trial {
        subject,
        cases: Some(20_000),
    }
}

#[test]
fn libbpf() {
    let change = Change {
        name: "libbpf-loses-place-in-wide-unit",
        file: "src/relo_core.c",
        old: "byte_sz = mt->size;",
        new: "byte_sz = mt->size; if (byte_sz > 8) bit_off &= ~7;",
        verdict: Breaks("too-wide"),
    };
    trial("libbpf").require_each(&debian_source("libbpf", "*"), &[change]);
}

#[test]
fn aya() {
    let change = Change {
        name: "aya-loses-place-in-wide-unit",
        file: "src/btf/relocation.rs",
        old: "64 - u64::from(bit_off + bit_size - byte_off * 8)",
        new: "64 - u64::from(if byte_size > 8 { bit_size } else { bit_off + bit_size - byte_off * 8 })",
        verdict: Breaks("too-wide"),
    };
    trial("aya").require_each(&crate_source("aya-obj"), &[change]);
}

const CILIUM_EBPF: &[Change] = &[
    Change {
        name: "cilium-ebpf-shifts-straddling-field-by-unit",
        file: "btf/core.go",
        old: "target = uint32(64 - targetField.bitfieldOffset - targetSize)",
        new: "target = uint32(64 - targetField.bitfieldOffset - targetSize)
              if unit, _ := Sizeof(targetField.Type); unit < 8 && int(target) < 64-8*unit { target = uint32(64 - 8*unit) }",
        verdict: Breaks("wrong-value"),
    },
    Change {
        name: "cilium-ebpf-aligns-to-outermost-struct",
        file: "btf/core.go",
        old: "offsetBytes := uint32(offset/8)",
        new: "offset += Bits(cf.offset * 8); cf.offset = 0; offsetBytes := uint32(offset/8)",
        verdict: Fixes("aligned-to-parent"),
    },
];

#[test]
fn cilium_ebpf() {
    let package = debian_packages(Trixie, &["golang-github-cilium-ebpf-dev"]);
    let source = package.join("usr/share/gocode/src/github.com/cilium/ebpf");
    trial("cilium-ebpf").require_each(&source, CILIUM_EBPF);
}
