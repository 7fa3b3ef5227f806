//! Bugs in the sources of real subjects, which must not hide behind their known defects.

use understudy::Subject;
use understudy::bitfield::Bitfield;
use understudy::internal::{Catalogue, DebianSuite::Trixie, Workshop};
use understudy::patch::Patching;

use super::{Bug, planted};
use crate::trees::{copy, edit};

/// A name, some text, and what takes its place.
type Edits = [(&'static str, &'static str, &'static str); 3];

const LIBBPF: Edits = [
    (
        "libbpf-grows-one-bit-early",
        "bit_off + bit_sz - byte_off * 8 > byte_sz * 8",
        "bit_off + bit_sz - byte_off * 8 >= byte_sz * 8",
    ),
    (
        "libbpf-keeps-offset-on-growing",
        "byte_sz *= 2;\n\t\t\tbyte_off = bit_off / 8 / byte_sz * byte_sz;",
        "byte_sz *= 2;",
    ),
    (
        "libbpf-enums-are-unsigned",
        "(btf_is_any_enum(mt) && BTF_INFO_KFLAG(mt->info)) ||",
        "",
    ),
];
const OPENMPI: Edits = [
    ("openmpi-jumps-through-x8", "gr = 15;", "gr = 8;"),
    (
        "openmpi-rel32-from-start",
        "- patch->patch_orig - 5",
        "- patch->patch_orig",
    ),
    (
        "openmpi-drops-a-half-word",
        "movk(reg, 2, value >> 32)",
        "movk(reg, 2, 0)",
    ),
];

fn edited<S: Catalogue>(
    bug: &str,
    edits: &Edits,
    (package, folder, file): (&str, &str, &str),
) -> Subject<S> {
    let source = Workshop::enter(None)
        .unwrap()
        .debian_source(Trixie, package, folder)
        .unwrap()
        .root;
    let ((_, old, new), tree) = (
        edits.iter().find(|(name, ..)| *name == bug).unwrap(),
        copy(&source, bug),
    );
    edit(&tree.join(file), old, new);
    Subject::named(&format!("{package}={}", tree.display()))
        .unwrap()
        .remove(0)
}

pub fn bugs() -> Vec<Bug> {
    const MODULE: &str = "opal/mca/patcher/overwrite/patcher_overwrite_module.c";
    let libbpf = planted::<Bitfield>(&LIBBPF.map(|one| one.0), |bug| {
        edited(bug, &LIBBPF, ("libbpf", "*", "src/relo_core.c"))
    });
    let openmpi = planted::<Patching>(&OPENMPI.map(|one| one.0), |bug| {
        edited(bug, &OPENMPI, ("openmpi", "opal/mca/patcher", MODULE))
    });
    libbpf.into_iter().chain(openmpi).collect()
}
