//! The unwinders that work in a program's own process: libgcc's, libunwind and LLVM's libunwind.

use std::path::Path;

use understudy_model::frames::in_process_twin::{self, Unwinder};
use understudy_model::frames::reference::Code;
use understudy_model::frames::{Arch, Sample};

use super::prediction::agrees;
use super::shim::{self, Library, signing};
use super::{BOGUS, DUPLICATE, Defect, Frames, MISSING, declare_each, fault, is_corrupt};
use crate::engine::{Evidence, Subject};
use crate::error::Result;
use crate::frames::describe;
use crate::frames::map::Map;
use crate::setup::DebianSuite::Trixie;
use crate::setup::{Builtin, Recipe, Release};

const LIBGCC_FILES: Library = Library {
    source: Library::UNWIND,
    files: &[("libgcc-s1", "libgcc_s.so.1")],
};
const LIBUNWIND_FILES: Library = Library {
    source: Library::LIBUNWIND,
    files: &[
        ("libunwind8", "libunwind.so.8"),
        ("liblzma5", "liblzma.so.5"),
    ],
};
const LLVM_FILES: Library = Library {
    source: Library::UNWIND,
    files: &[("libunwind-19", "libunwind.so.1")],
};

pub const LIBGCC: Builtin<Frames> = Builtin {
    name: "libgcc",
    releases: &[Release::Pinned("14.2.0", Trixie)],
    recipe: Some(Recipe {
        own_build: "libgcc_s.so.1 for any CPU, or a folder that has it",
        glue: shim::SOURCES,
        source_extensions: &["so", "0", "1"],
        build: |workshop, origin, out| LIBGCC_FILES.build(workshop, origin, out),
        open: open_libgcc,
    }),
};

pub const LIBUNWIND: Builtin<Frames> = Builtin {
    name: "libunwind",
    releases: &[Release::Pinned("1.8.1", Trixie)],
    recipe: Some(Recipe {
        own_build: "libunwind.so.8 for any CPU, or a folder that has it",
        glue: shim::SOURCES,
        source_extensions: &["so", "8"],
        build: |workshop, origin, out| LIBUNWIND_FILES.build(workshop, origin, out),
        open: open_libunwind,
    }),
};

pub const LLVM: Builtin<Frames> = Builtin {
    name: "llvm-libunwind",
    releases: &[Release::Pinned("19.1.7", Trixie)],
    recipe: Some(Recipe {
        own_build: "LLVM's libunwind.so.1 for any CPU, or a folder that has it",
        glue: shim::SOURCES,
        source_extensions: &["so", "0", "1"],
        build: |workshop, origin, out| LLVM_FILES.build(workshop, origin, out),
        open: open_llvm,
    }),
};

const CRASH: &str = "crash";
const WRONG_ADDRESS: &str = "wrong-return-address";

const TRUSTS_STACK: Defect = (
    "trusts-stack",
    &[BOGUS, DUPLICATE, MISSING, WRONG_ADDRESS, CRASH],
    "it follows a corrupt frame pointer anywhere, also round a cycle and into unmapped memory",
    is_corrupt,
);

fn open_libgcc(folder: &Path, _version: &str) -> Result<Subject<Frames>> {
    let is_predicted = |seen: &Evidence<Frames>| is_predicted(seen, Unwinder::Libgcc);
    Ok(declare_each(
        shim::open(folder)?,
        is_predicted,
        &[TRUSTS_STACK],
    ))
}

fn open_libunwind(folder: &Path, _version: &str) -> Result<Subject<Frames>> {
    let cached_row: Defect = (
        "cached-row",
        &[MISSING, BOGUS, DUPLICATE, WRONG_ADDRESS, CRASH],
        "its cache gives a return address the rules of the interrupted instruction, if the two are equal",
        |seen| {
            seen.case
                .truth
                .callers
                .iter()
                .any(|caller| caller.pc == seen.case.registers.pc)
        },
    );
    let stops_at_null_fp: Defect = (
        "stops-at-null-fp",
        &[MISSING],
        "on AArch64 it drops the first caller whose x29 is zero, and all above it, although their tables go on",
        |seen| {
            seen.case.arch() == Arch::Aarch64 && !is_corrupt(seen) && has_table_where_it_stops(seen)
        },
    );
    let is_predicted = |seen: &Evidence<Frames>| is_predicted(seen, Unwinder::Libunwind);
    Ok(declare_each(
        shim::open(folder)?,
        is_predicted,
        &[cached_row, stops_at_null_fp, TRUSTS_STACK],
    ))
}

fn open_llvm(folder: &Path, _version: &str) -> Result<Subject<Frames>> {
    let previous_row: Defect = (
        "previous-row",
        &[MISSING, BOGUS, DUPLICATE, WRONG_ADDRESS, CRASH],
        "it unwinds the instruction that a signal has interrupted by the rules of the one before it",
        is_at_change_of_rules,
    );
    let is_predicted = |seen: &Evidence<Frames>| is_predicted(seen, Unwinder::Llvm);
    Ok(declare_each(
        shim::open(folder)?,
        is_predicted,
        &[previous_row, TRUSTS_STACK],
    ))
}

/// Whether the twin gives this backtrace, or faults on this page.
fn is_predicted(seen: &Evidence<Frames>, unwinder: Unwinder) -> bool {
    let sign = |address, sp| signing::sign(address, sp).unwrap_or(address);
    let walk = |sample: &Sample| {
        Map::with(sample, |map| {
            in_process_twin::walk(sample, map, unwinder, &sign)
        })
    };
    let Ok(Ok(walk)) = signing::with_real_signatures(seen.case).map(|sample| walk(&sample)) else {
        return false;
    };
    // AArch64 ignores the top byte of an address.
    let is_same_page = |page: &u64| {
        seen.faulting_page
            .is_some_and(|real| (real ^ page) << 8 == 0)
    };
    match seen.answer {
        Some(answer) => agrees(seen.case, answer, &walk.backtrace),
        None => walk.faulting_pages.iter().any(is_same_page),
    }
}

fn is_at_change_of_rules(seen: &Evidence<Frames>) -> bool {
    let (arch, pc) = (seen.case.arch(), seen.case.registers.pc);
    let differs = |map: &Map| {
        let rules = |address| map.row(address).map(|row| row.text(arch));
        Code::function(map, pc) != Some(pc)
            && rules(pc).is_some()
            && rules(pc) != rules(pc.wrapping_sub(1))
    };
    Map::with(seen.case, differs).unwrap_or(false)
}

fn has_table_where_it_stops(seen: &Evidence<Frames>) -> bool {
    let last = fault(seen).map(|fault| describe::blamed(seen.case, fault.depth));
    last.is_some_and(|last| Map::with(seen.case, |map| map.row(last).is_some()).unwrap_or(false))
}
