//! libbpf, linked into a small C program that calls its relocation functions.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use understudy_model::bitfield::{Case, btf, twins};

use super::{
    Bitfield, FIELD_REQUEST, adapters_for_host, object_defects, push_words,
    with_declared_size_defects,
};
use crate::engine::{Launch, Subject};
use crate::error::{Context, Error, Result};
use crate::setup::DebianSuite::{Bookworm, Trixie};
use crate::setup::{
    ADAPTER, Builtin, Origin, Recipe, Release, WIRE, Workshop, find_file, find_program, run,
    write_sources,
};
use crate::suites::bitfield::program::immediates;

const GLUE: &str = include_str!("../../../../adapters/libbpf/adapter.c");
const OLDER_GLIBC: &str = include_str!("../../../../adapters/libbpf/older_glibc.h");
const OWN_BUILD: &str = "a libbpf source tree, or a libbpf.a";

pub const BUILTIN: Builtin<Bitfield> = Builtin {
    name: "libbpf",
    releases: &[
        Release::Pinned("1.1.2", Bookworm),
        Release::Pinned("1.5.0", Trixie),
        Release::Bundled {
            version: "1.8.0",
            package: ("libbpf-sys", "2.0.0"),
            folder: "libbpf",
        },
        Release::Sid,
    ],
    recipe: Some(Recipe {
        own_build: OWN_BUILD,
        glue: &[GLUE, OLDER_GLIBC, WIRE.1],
        source_extensions: &["c", "h"],
        build,
        open,
    }),
};

fn build(workshop: &Workshop, origin: Origin, out: &Path) -> Result<String> {
    let cc = find_program("cc", "gcc")?;
    let libraries = ["-lelf", "-lz"];
    run(Command::new(&cc)
        .args(["-shared", "-o"])
        .arg(workshop.scratch()?.path().join("probe"))
        .args(libraries))
    .map_err(|_| {
        Error::not_ready(
            "libbpf needs libelf and zlib to link; on Debian, install libelf-dev and zlib1g-dev",
        )
    })?;
    let mut compile = Command::new(cc);
    write_sources(
        out,
        [("adapter.c", GLUE), ("older_glibc.h", OLDER_GLIBC), WIRE],
    )?;
    compile
        .args(["-O2", "-w", "-o"])
        .arg(out.join(ADAPTER))
        .arg(out.join("adapter.c"));
    let mut version = String::new();
    match origin {
        Origin::Debian(suite) => {
            let package = workshop.debian_packages(suite, &["libbpf-dev"])?;
            let archive = find_file(&package.root, "libbpf.a");
            compile.arg(archive.ok_or_else(|| Error::not_ready("libbpf-dev has no libbpf.a"))?);
            version = package.version;
        }
        Origin::Path(tree) if tree.is_dir() => add_sources(&mut compile, tree)?,
        Origin::Path(archive) if archive.extension().is_some_and(|ending| ending == "a") => {
            compile.arg(archive);
        }
        Origin::Path(other) => return Err(format!("this is not {OWN_BUILD}")).in_file(other),
    }
    run(compile.args(libraries))?;
    Ok(version)
}

/// Takes the top of a checkout, its `src`, or `tools/lib/bpf` of a kernel.
fn add_sources(compile: &mut Command, tree: &Path) -> Result<()> {
    let sources = [tree.join("src"), tree.to_owned()]
        .into_iter()
        .find(|folder| folder.join("relo_core.c").is_file());
    let sources = sources
        .ok_or("this is not a libbpf source tree: it has no src/relo_core.c")
        .in_file(tree)?;
    let top = if sources.ends_with("tools/lib/bpf") {
        sources.join("../..")
    } else {
        sources.join("..")
    };
    for folder in [
        sources.clone(),
        top.join("include"),
        top.join("include/uapi"),
    ] {
        compile.arg("-I").arg(folder);
    }
    let mut files: Vec<PathBuf> = fs::read_dir(&sources)
        .in_file(&sources)?
        .flatten()
        .map(|entry| entry.path())
        .collect();
    files.retain(|file| file.extension().is_some_and(|ending| ending == "c"));
    files.sort();
    // A maintainer rebuilds after every edit, and this shortens the wait.
    compile
        .args(["-O1", "-D_LARGEFILE64_SOURCE", "-D_FILE_OFFSET_BITS=64"])
        .args(files);
    Ok(())
}

fn open(folder: &Path, version: &str) -> Result<Subject<Bitfield>> {
    let (fields, objects) = adapters_for_host(&Launch::adapter_in(folder), encode);
    let fields = with_declared_size_defects(fields, twins::doubling_loads);
    Ok(fields.with_companion(object_defects::of_libbpf(objects, version)))
}

/// libbpf takes one field without an ELF file, which is several times faster.
fn encode(case: &Case, out: &mut Vec<u8>) {
    let mut program = btf::encode(case.program(), case.field().byte_order);
    let access = program.string(&case.access());
    let blobs = [program.into_bytes(), case.target_btf()];
    push_words(&[FIELD_REQUEST, case.type_id(), access], out);
    push_words(&immediates(case), out);
    push_words(&blobs.each_ref().map(|blob| blob.len() as u32), out);
    for blob in blobs {
        out.extend(blob);
    }
}
