//! Builds the shim of a built-in subject, with Debian's C library for its CPU beside it.

use std::path::Path;

use understudy_model::cpu::Cpu;
use understudy_model::patch::{Case, PATCHER_TOC};

use crate::error::Result;
use crate::setup::shim::{SHIM_FILE, Target, copy_into};
use crate::setup::{DebianSuite, Workshop, write_sources};

pub const HOST: &str = include_str!("../../../../adapters/shim/hooking_host.c");
pub const CLEAR_CACHE: &str = include_str!("../../../../adapters/shim/clear_cache.c");
const LIBC: &str = "libc.so.6";

/// Compiles and links `inputs`, which are in `work`, into one CPU's shim under `out`.
pub fn link(workshop: &Workshop, cpu: Cpu, work: &Path, inputs: &[&str], out: &Path) -> Result<()> {
    let target = Target::of(cpu);
    let folder = out.join(target.triple);
    let package = format!("libc6-{}-cross", target.debian);
    let libraries = workshop.debian_packages(DebianSuite::Trixie, &[&package])?;
    for name in [LIBC, target.loader] {
        copy_into(&folder, &libraries.root, name)?;
    }
    write_sources(work, [("clear_cache.c", CLEAR_CACHE)])?;
    let paths = [LIBC, target.loader, SHIM_FILE].map(|name| folder.join(name));
    let [libc, loader, shim] = paths.each_ref().map(|path| path.to_string_lossy());
    let placement = placement(cpu);
    let mut arguments = vec!["-shared", "-fno-strict-aliasing", "-Wl,-Bsymbolic"];
    arguments.extend(placement.iter().map(String::as_str));
    arguments.extend(inputs);
    arguments.extend(["clear_cache.c", &libc, &loader, "-o", &shim]);
    target.link(work, &arguments)?;
    target.compile_host(HOST, &folder)
}

/// Gives it the TOC that cases take a patcher to have, which is 0x8000 past the start of the GOT.
fn placement(cpu: Cpu) -> Vec<String> {
    let base_option = match cpu {
        Cpu::Ppc64 => "-Ttext-segment",
        Cpu::Ppc64Le => "--image-base",
        _ => return Vec::new(),
    };
    vec![
        format!("-Wl,{base_option}={:#x}", PATCHER_TOC & !0xf_ffff),
        format!("-Wl,--section-start=.got={:#x}", PATCHER_TOC - 0x8000),
        "-Wl,-z,norelro".into(),
    ]
}

/// Open MPI and UCX both ask this of their callers.
pub fn lacks_sled(case: &Case) -> Option<&'static str> {
    if case.abi.cpu().has_toc() && case.context.hook_sled < 20 {
        Some("its hooks on 64-bit PowerPC must reserve five no-ops")
    } else {
        None
    }
}
