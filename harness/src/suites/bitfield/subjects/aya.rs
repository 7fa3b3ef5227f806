//! aya. The pinned `aya-obj` is linked in, and a user's own is built with the same adapter.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use understudy_model::bitfield::algorithms;

use super::{ADAPTER, Bitfield, adapter_in, foreign_byte_order, loader, object_and_target, with_declared_size_defects};
use crate::engine::{Launch, Subject};
use crate::error::{Context, Error, Result};
use crate::setup::{Builtin, Origin, Recipe, Release, Workshop, find_program, run};

#[path = "../../../../adapters/aya/adapter.rs"]
mod adapter;

const GLUE: &str = include_str!("../../../../adapters/aya/adapter.rs");
const MAIN: &str = "mod adapter;\nfn main() { let _ = adapter::serve(std::io::stdin(), std::io::stdout()); }\n";
const OWN_BUILD: &str = "an aya checkout, or its aya-obj crate";

pub const BUILTIN: Builtin<Bitfield> = Builtin {
    name: "aya",
    releases: &[Release::Linked("0.3.0", linked)],
    recipe: Some(Recipe {
        own_build: OWN_BUILD,
        glue: &[GLUE, MAIN],
        source_extensions: &["rs", "toml"],
        build,
        open: |folder, _| Ok(subject(adapter_in(folder))),
    }),
};

fn build(workshop: &Workshop, origin: Origin, out: &Path) -> Result<String> {
    let Origin::Path(tree) = origin else { return Err(Error::new("aya does not come from Debian")) };
    let source = [tree.join("aya-obj"), tree.to_owned()]
        .into_iter()
        .find(|folder| folder.join("src/btf/relocation.rs").is_file());
    let source = source.ok_or(format!("this is not {OWN_BUILD}: it has no src/btf/relocation.rs")).in_file(tree)?;
    let manifest = format!(
        "[workspace]\n[package]\nname = \"{ADAPTER}\"\nedition = \"2021\"\n[[bin]]\nname = \"{ADAPTER}\"\npath = \"main.rs\"\n\
         [dependencies]\naya-obj.path = {}\n[profile.release]\nopt-level = 1\n",
        serde_json::Value::from(source.to_string_lossy())
    );
    for (name, text) in [("Cargo.toml", manifest.as_str()), ("main.rs", MAIN), ("adapter.rs", GLUE)] {
        fs::write(out.join(name), text).in_file(out)?;
    }
    let target = workshop.cache.join("cargo");
    let mut cargo = Command::new(find_program("cargo", "cargo")?);
    run(cargo
        .args(["build", "--release", "--quiet", "--manifest-path"])
        .arg(out.join("Cargo.toml"))
        .arg("--target-dir")
        .arg(&target))?;
    fs::copy(target.join("release").join(ADAPTER), out.join(ADAPTER)).in_file(&target)?;
    Ok(String::new())
}

fn linked() -> Subject<Bitfield> {
    subject(Launch::Fork(Arc::new(|requests, replies| drop(adapter::serve(requests, replies)))))
}

fn subject(launch: Launch) -> Subject<Bitfield> {
    with_declared_size_defects(Subject { out_of_scope: foreign_byte_order, ..loader(launch, object_and_target) })
        .known_defect(
            "shift-overflow",
            "crash",
            "built with overflow checks, it panics where a shift is negative",
            |seen| {
                let fields = [seen.case.field(), seen.case.program_field()];
                let is_negative =
                    |field| algorithms::doubling(field).is_some_and(|load| load.left_shift.min(load.right_shift) < 0);
                seen.cause.contains("subtract with overflow") && fields.into_iter().any(is_negative)
            },
        )
        .only_in_some_builds()
}
