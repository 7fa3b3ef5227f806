//! aya. The pinned `aya-obj` is linked in, and a user's own is built with the same adapter.

use std::path::Path;
use std::sync::Arc;

use understudy_model::bitfield::{algorithms, twins};

use super::{
    Bitfield, adapters_for_host, object_and_target, object_defects, with_declared_size_defects,
};
use crate::engine::{Launch, Subject};
use crate::error::{Context, Result};
use crate::setup::{Builtin, Origin, Recipe, Release, Workshop};

#[path = "../../../../adapters/aya/adapter.rs"]
mod adapter;

const GLUE: &str = include_str!("../../../../adapters/aya/adapter.rs");
const OWN_BUILD: &str = "an aya checkout, or its aya-obj crate";

pub const BUILTIN: Builtin<Bitfield> = Builtin {
    name: "aya",
    releases: &[Release::Linked("0.3.0", linked)],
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
    let source = [tree.join("aya-obj"), tree.to_owned()]
        .into_iter()
        .find(|folder| folder.join("src/btf/relocation.rs").is_file());
    let source = source
        .ok_or(format!(
            "this is not {OWN_BUILD}: it has no src/btf/relocation.rs"
        ))
        .in_file(tree)?;
    workshop
        .rust_adapter(GLUE, ("aya-obj", &source), "", out)
        .map(|()| String::new())
}

fn linked() -> Subject<Bitfield> {
    subject(Launch::Fork(Arc::new(|requests, replies| {
        drop(adapter::serve(requests, replies))
    })))
}

fn subject(launch: Launch) -> Subject<Bitfield> {
    let (fields, objects) = adapters_for_host(&launch, object_and_target);
    with_declared_size_defects(fields, twins::doubling_loads)
        .with_companion(object_defects::of_aya(objects))
        .known_defect(
            "shift-overflow",
            "crash",
            "built with overflow checks, it panics where a shift is negative",
            |seen| {
                let fields = [seen.case.field(), seen.case.program_field()];
                let is_negative = |field| {
                    algorithms::doubling(field)
                        .is_some_and(|load| load.left_shift.min(load.right_shift) < 0)
                };
                seen.cause.contains("subtract with overflow") && fields.into_iter().any(is_negative)
            },
        )
        .only_in_some_builds()
}
