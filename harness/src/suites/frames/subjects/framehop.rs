//! framehop. The pinned crate is linked in, and a user's own is built with the same adapter.

use std::path::Path;
use std::sync::Arc;

use understudy_model::frames::framehop_twin::{self, Build};
use understudy_model::frames::oracle::Mistake;
use understudy_model::frames::{Arch, Backtrace, Sample};

use super::prediction::agrees;
use super::{
    BOGUS, DUPLICATE, Frames, MISSING, by_answer, declare_each, fault, is_corrupt, met_signing,
    passed, table_walker,
};
use crate::engine::{Evidence, Launch, Subject};
use crate::error::{Context, Result};
use crate::frames::map::Map;
use crate::setup::{Builtin, Origin, Recipe, Release, Workshop};

#[path = "../../../../adapters/framehop/adapter.rs"]
mod adapter;

const GLUE: &str = include_str!("../../../../adapters/framehop/adapter.rs");
const OWN_BUILD: &str = "a framehop checkout";

pub const BUILTIN: Builtin<Frames> = Builtin {
    name: "framehop",
    releases: &[Release::Linked("0.16.0", linked)],
    recipe: Some(Recipe {
        own_build: OWN_BUILD,
        glue: &[GLUE],
        source_extensions: &["rs", "toml"],
        build,
        open: |folder, _| Ok(subject(Launch::adapter_in(folder))),
    }),
};

fn build(workshop: &Workshop, origin: Origin, out: &Path) -> Result<String> {
    let tree = origin.path(BUILTIN.name)?;
    if !tree.join("src/unwinder.rs").is_file() {
        return Err(format!(
            "this is not {OWN_BUILD}: it has no src/unwinder.rs"
        ))
        .in_file(tree);
    }
    let object = r#"object = { version = "0.39", default-features = false, features = ["compression", "elf", "read_core"] }"#;
    workshop
        .rust_adapter(GLUE, ("framehop", tree), object, out)
        .map(|()| String::new())
}

fn linked() -> Subject<Frames> {
    subject(Launch::Fork(Arc::new(|requests, replies| {
        drop(adapter::serve(requests, replies))
    })))
}

fn is_predicted(sample: &Sample, answer: &Backtrace) -> bool {
    let by_any_build = |map: &Map| {
        let has_signed_by = |address| {
            map.find(address)
                .is_some_and(|(binary, at)| binary.dwarf.has_signed_by(at))
        };
        Build::all().any(|build| {
            agrees(
                sample,
                answer,
                &framehop_twin::backtrace(sample, map, &has_signed_by, build),
            )
        })
    };
    Map::with(sample, by_any_build).unwrap_or(false)
}

fn subject(launch: Launch) -> Subject<Frames> {
    let out_of_scope =
        |sample: &Sample| (sample.arch() == Arch::Arm).then_some("it does not unwind 32-bit ARM");
    let drops_the_last = |seen: &Evidence<Frames>| {
        let (callers, due) = (&seen.case.truth.callers, passed(seen).len());
        let is_last_record = passed(seen)
            .last()
            .is_some_and(|caller| caller.record.is_some())
            && callers[due..].iter().all(|caller| caller.record.is_none());
        seen.case.arch() == Arch::Aarch64
            && is_last_record
            && fault(seen).is_some_and(|fault| fault.kind == Mistake::Stops)
    };
    declare_each(
        Subject {
            out_of_scope,
            ..table_walker(launch)
        },
        by_answer(is_predicted),
        &[
            (
                "stops-at-null-fp",
                &[MISSING],
                "on AArch64 it ends at a record whose saved frame pointer is zero, without that record's return address",
                drops_the_last,
            ),
            (
                "no-negate-ra-state",
                &[MISSING, BOGUS, DUPLICATE],
                "it cannot read a table that has DW_CFA_AARCH64_negate_ra_state, and guesses in its place",
                met_signing,
            ),
            (
                "trusts-stack",
                &[BOGUS],
                "it reports whatever a corrupt frame pointer leads to",
                is_corrupt,
            ),
        ],
    )
}
