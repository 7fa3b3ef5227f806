//! Compiles the patcher, with stand-ins for everything around it, into one program for each CPU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use understudy_model::cpu::{Cpu, Span};
use understudy_model::patch::PATCHER_TOC;

use crate::error::{Context, Result};
use crate::setup::{DebianSuite, Origin, Workshop, find_program, run};

const STANDIN: &str = include_str!("../../../../adapters/openmpi/standin.h");
const DRIVER: &str = include_str!("../../../../adapters/openmpi/driver.c");
pub const GLUE: &[&str] = &[STANDIN, DRIVER, include_str!("build.rs")];

const FOLDER: &str = "opal/mca/patcher";
const MODULE: &str = "overwrite/patcher_overwrite_module.c";
const BASE: &str = "base/patcher_base_patch.c";
const HEADERS: [&str; 3] = ["patcher.h", "base/base.h", "overwrite/patcher_overwrite.h"];

/// The program, its stack and the emulator's own pages lie in here.
pub const PATCHER_MEMORY: Span = Span { address: PATCHER_TOC & !0xf_ffff, len: 0x10_0000 };

pub struct Target {
    pub cpu: Cpu,
    pub triple: &'static str,
}

pub const TARGETS: [Target; 6] = [
    Target { cpu: Cpu::I386, triple: "i386-linux-gnu" },
    Target { cpu: Cpu::X86_64, triple: "x86_64-linux-gnu" },
    Target { cpu: Cpu::Aarch64, triple: "aarch64-linux-gnu" },
    Target { cpu: Cpu::Ppc32, triple: "powerpc-linux-gnu" },
    Target { cpu: Cpu::Ppc64, triple: "powerpc64-linux-gnu" },
    Target { cpu: Cpu::Ppc64Le, triple: "powerpc64le-linux-gnu" },
];

pub fn build(workshop: &Workshop, origin: Origin, out: &Path) -> Result<String> {
    let clang = find_program("clang", "clang-19")?;
    let lld = find_program("ld.lld", "lld-19")?;
    // lld does not link ELFv1.
    let elf_v1_ld = find_program("powerpc64-linux-gnu-ld", "binutils-powerpc64-linux-gnu")?;
    let debian = |suite| workshop.debian_source(suite, "openmpi", FOLDER);
    let (tree, module, version) = match origin {
        Origin::Debian(suite) => debian(suite).map(|source| (source.root, None, source.version))?,
        Origin::Path(tree) if tree.join(FOLDER).join(MODULE).is_file() => (tree.to_owned(), None, String::new()),
        Origin::Path(file) if file.is_file() && file.extension().is_some_and(|ending| ending == "c") => {
            (debian(DebianSuite::Bookworm)?.root, Some(file), String::new())
        }
        Origin::Path(other) => {
            return Err(format!("this is neither a C file nor a tree with {FOLDER}/{MODULE}")).in_file(other);
        }
    };
    let scratch = workshop.scratch()?;
    let work = scratch.path();
    stage(&tree.join(FOLDER), module, work)?;

    for Target { cpu, triple } in &TARGETS {
        let sources = [PathBuf::from("driver.c"), Path::new(FOLDER).join(MODULE), Path::new(FOLDER).join(BASE)];
        let flags = [
            "-c",
            "-O2",
            "-w",
            "-ffreestanding",
            "-nostdlibinc",
            "-fno-pic",
            "-fno-stack-protector",
            "-fno-strict-aliasing",
            "-I.",
            "-Iempty",
            "-include",
            "standin.h",
        ];
        run(Command::new(&clang).arg(format!("--target={triple}")).args(flags).args(&sources).current_dir(work))?;
        let objects = sources.map(|source| Path::new(source.file_name().unwrap_or_default()).with_extension("o"));
        let linker = if *cpu == Cpu::Ppc64 { &elf_v1_ld } else { &lld };
        run(Command::new(linker)
            .args(["-static", "-T", "layout.ld", "-o"])
            .arg(out.join(triple))
            .args(objects)
            .current_dir(work))?;
    }
    Ok(version)
}

/// Lays out the patcher's own files, the glue, and an empty file for every other header.
fn stage(patcher: &Path, own_module: Option<&Path>, work: &Path) -> Result<()> {
    let write = |name: &Path, bytes: &[u8]| {
        let path = work.join(name);
        fs::create_dir_all(path.parent().unwrap_or(work)).and_then(|()| fs::write(&path, bytes)).in_file(&path)
    };
    for name in HEADERS.into_iter().chain([MODULE, BASE]) {
        let source = own_module.filter(|_| name == MODULE).map_or_else(|| patcher.join(name), Path::to_owned);
        let bytes = fs::read(&source).in_file(&source)?;
        write(&Path::new(FOLDER).join(name), &bytes)?;
        for header in String::from_utf8_lossy(&bytes).lines().filter_map(included) {
            write(&Path::new("empty").join(header), b"")?;
        }
    }
    // The TOC pointer is 0x8000 past the start of the GOT.
    let (text, got) = (PATCHER_MEMORY.address, PATCHER_TOC - 0x8000);
    let script = format!(
        "ENTRY(patch_once) SECTIONS {{ .text {text:#x} : {{ *(.text*) }} .got {got:#x} : {{ *(.got) *(.toc) }} .data : {{ *(.data* .sdata*) }} }}"
    );
    [("standin.h", STANDIN), ("driver.c", DRIVER), ("layout.ld", &script)]
        .into_iter()
        .try_for_each(|(name, text)| write(name.as_ref(), text.as_bytes()))
}

/// The header that a line includes, unless it would lie outside the folder of empty ones.
fn included(line: &str) -> Option<&str> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
    let header = rest.split(['"', '<', '>']).nth(1)?;
    let from_the_compiler = ["stdbool.h", "stddef.h", "stdint.h", "stdarg.h", "limits.h"].contains(&header);
    (!from_the_compiler && header.ends_with(".h") && !header.starts_with('/') && !header.contains(".."))
        .then_some(header)
}
