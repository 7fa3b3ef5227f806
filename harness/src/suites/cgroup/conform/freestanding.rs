//! Builds the programs that run in a guest, which has no C library.

use std::path::Path;
use std::process::Command;

use crate::error::Result;
use crate::files::digest;
use crate::setup::{find_program, run, write_sources};

const HEADER: &str = include_str!("../../../../adapters/linux/system_call.h");
const FLAGS: [&str; 7] = [
    "--target=x86_64-linux-gnu",
    "-c",
    "-O2",
    "-ffreestanding",
    "-fno-pic",
    "-fno-stack-protector",
    "-mgeneral-regs-only",
];

/// Tells a program from its other versions in the cache.
pub fn digest_of(source: &str) -> u64 {
    digest([source, HEADER].concat().as_bytes())
}

/// Leaves the program in the folder, under its name.
pub fn build(name: &str, source: &str, folder: &Path) -> Result<()> {
    let clang = find_program("clang", "clang-19")?;
    let lld = find_program("ld.lld", "lld-19")?;
    write_sources(folder, [("main.c", source), ("system_call.h", HEADER)])?;
    run(Command::new(clang)
        .args(FLAGS)
        .arg("main.c")
        .current_dir(folder))?;
    run(Command::new(lld)
        .args(["-static", "-o", name, "main.o"])
        .current_dir(folder))?;
    Ok(())
}
