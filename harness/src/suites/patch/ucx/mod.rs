//! UCX's `bistro`: the machine code in Debian's `libucm.a` for each CPU, linked into a shim.

mod defects;
mod encodings;

use std::path::{Path, PathBuf};

use understudy_model::cpu::Cpu;

use super::{Patching, shim};
use crate::engine::Subject;
use crate::error::{Context, Error, Result};
use crate::setup::DebianSuite::{self, Bookworm, Trixie};
use crate::setup::{Builtin, Origin, Recipe, Release, Workshop, find_file, write_sources};

const SHIM: &str = include_str!("../../../../adapters/ucx/shim.c");
const ARCHIVE: &str = "libucm.a";
const OWN_BUILD: &str = "a libucm.a, or a UCX build or installation that has one";

/// Debian's names for the CPUs that UCX patches. Only since 13 has it RISC-V.
const ARCHITECTURES: [(Cpu, &str); 4] = [
    (Cpu::X86_64, "amd64"),
    (Cpu::Aarch64, "arm64"),
    (Cpu::Ppc64Le, "ppc64el"),
    (Cpu::Riscv64, "riscv64"),
];

pub const BUILTIN: Builtin<Patching> = Builtin {
    name: "ucx",
    releases: &[
        Release::Pinned("1.13.1", Bookworm),
        Release::Pinned("1.18.1", Trixie),
    ],
    recipe: Some(Recipe {
        own_build: OWN_BUILD,
        glue: &[SHIM, shim::build::HOST, shim::build::CLEAR_CACHE],
        source_extensions: &["a"],
        build,
        open: |folder, version| {
            let subject = Subject {
                out_of_scope: shim::build::lacks_sled,
                ..shim::open(folder)?
            };
            Ok(defects::declare(subject, version))
        },
    }),
};

fn archive_under(path: &Path) -> Result<PathBuf> {
    find_file(path, ARCHIVE)
        .ok_or(format!("this is not {OWN_BUILD}"))
        .in_file(path)
}

/// The CPU of an archive's first ELF member.
fn cpu_of(archive: &Path) -> Result<Cpu> {
    let bytes = std::fs::read(archive).in_file(archive)?;
    let header = bytes
        .windows(20)
        .find(|window| window.starts_with(b"\x7fELF\x02\x01"));
    let is_its =
        |cpu: &Cpu| header.is_some_and(|header| header[18..] == cpu.elf_machine().to_le_bytes());
    let cpu = ARCHITECTURES.map(|(cpu, _)| cpu).into_iter().find(is_its);
    cpu.ok_or("it has no code for x86-64, AArch64, little-endian PowerPC or RISC-V")
        .in_file(archive)
}

fn build(workshop: &Workshop, origin: Origin, out: &Path) -> Result<String> {
    let (mut archives, mut version) = (Vec::new(), String::new());
    match origin {
        Origin::Path(path) => archives.push(archive_under(path)?),
        Origin::Debian(suite) => {
            for (_, name) in ARCHITECTURES
                .iter()
                .filter(|(cpu, _)| *cpu != Cpu::Riscv64 || suite != DebianSuite::Bookworm)
            {
                let package = workshop.debian_packages(suite, &[&format!("libucx-dev:{name}")])?;
                archives.push(archive_under(&package.root).map_err(Error::not_ready_because)?);
                version = package.version;
            }
        }
    }
    let scratch = workshop.scratch()?;
    write_sources(scratch.path(), [("shim.c", SHIM)])?;
    for archive in archives {
        let inputs = ["shim.c", &archive.to_string_lossy()];
        shim::build::link(workshop, cpu_of(&archive)?, scratch.path(), &inputs, out)?;
    }
    Ok(version)
}
