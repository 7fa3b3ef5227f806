//! Compiles the patcher, with stand-ins for everything around it, into one shim for each CPU.

use std::fs;
use std::path::Path;

use understudy_model::cpu::Cpu;

use crate::error::{Context, Result};
use crate::patch::shim;
use crate::setup::{DebianSuite, Origin, Workshop, write_sources};

const STANDIN: &str = include_str!("../../../../adapters/openmpi/standin.h");
const SHIM: &str = include_str!("../../../../adapters/openmpi/shim.c");
pub const GLUE: &[&str] = &[
    STANDIN,
    SHIM,
    shim::build::HOST,
    shim::build::CLEAR_CACHE,
    include_str!("build.rs"),
];

const FOLDER: &str = "opal/mca/patcher";
const MODULE: &str = "overwrite/patcher_overwrite_module.c";
const BASE: &str = "base/patcher_base_patch.c";
const HEADERS: [&str; 3] = ["patcher.h", "base/base.h", "overwrite/patcher_overwrite.h"];

const CPUS: [Cpu; 6] = [
    Cpu::I386,
    Cpu::X86_64,
    Cpu::Aarch64,
    Cpu::Ppc32,
    Cpu::Ppc64,
    Cpu::Ppc64Le,
];

pub fn build(workshop: &Workshop, origin: Origin, out: &Path) -> Result<String> {
    let debian = |suite| workshop.debian_source(suite, "openmpi", FOLDER);
    let (tree, module, version) = match origin {
        Origin::Debian(suite) => debian(suite).map(|source| (source.root, None, source.version))?,
        Origin::Path(tree) if tree.join(FOLDER).join(MODULE).is_file() => {
            (tree.to_owned(), None, String::new())
        }
        Origin::Path(file)
            if file.is_file() && file.extension().is_some_and(|ending| ending == "c") =>
        {
            let mut rest = debian(DebianSuite::Bookworm);
            if rest.is_err() && DebianSuite::Bookworm.has_left_the_mirror() {
                rest = debian(DebianSuite::Trixie);
            }
            (rest?.root, Some(file), String::new())
        }
        Origin::Path(other) => {
            return Err(format!(
                "this is neither a C file nor a tree with {FOLDER}/{MODULE}"
            ))
            .in_file(other);
        }
    };
    let scratch = workshop.scratch()?;
    let work = scratch.path();
    stage(&tree.join(FOLDER), module, work)?;

    let inputs = [
        "-I.",
        "-Iempty",
        "-include",
        "standin.h",
        "shim.c",
        &format!("{FOLDER}/{MODULE}"),
        &format!("{FOLDER}/{BASE}"),
    ];
    for cpu in CPUS {
        shim::build::link(workshop, cpu, work, &inputs, out)?;
    }
    Ok(version)
}

/// Lays out the patcher's own files, the glue, and an empty file for every other header.
fn stage(patcher: &Path, own_module: Option<&Path>, work: &Path) -> Result<()> {
    let write = |name: &Path, bytes: &[u8]| {
        let path = work.join(name);
        fs::create_dir_all(path.parent().unwrap_or(work))
            .and_then(|()| fs::write(&path, bytes))
            .in_file(&path)
    };
    for name in HEADERS.into_iter().chain([MODULE, BASE]) {
        let source = own_module
            .filter(|_| name == MODULE)
            .map_or_else(|| patcher.join(name), Path::to_owned);
        let bytes = fs::read(&source).in_file(&source)?;
        write(&Path::new(FOLDER).join(name), &bytes)?;
        for header in String::from_utf8_lossy(&bytes).lines().filter_map(included) {
            write(&Path::new("empty").join(header), b"")?;
        }
    }
    write_sources(work, [("standin.h", STANDIN), ("shim.c", SHIM)])
}

/// The header that a line includes, unless it would lie outside the folder of empty ones.
fn included(line: &str) -> Option<&str> {
    let rest = line
        .trim_start()
        .strip_prefix('#')?
        .trim_start()
        .strip_prefix("include")?;
    let header = rest.split(['"', '<', '>']).nth(1)?;
    let from_the_compiler =
        ["stdbool.h", "stddef.h", "stdint.h", "stdarg.h", "limits.h"].contains(&header);
    (!from_the_compiler
        && header.ends_with(".h")
        && !header.starts_with('/')
        && !header.contains(".."))
    .then_some(header)
}
