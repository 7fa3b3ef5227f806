//! `bitfield check`, and the relocations of whole objects.

mod against_execution;
mod bad_input;
pub mod loaders;
mod programs;
mod real_tools;
mod selftests;
mod targets;
mod verdicts;
mod vm;

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use understudy::internal::{DebianSuite, Workshop, find_program, run};

use crate::sandbox::{Sandbox, fixture, items, text};

/// The `usr` of a libbpf that links with this machine's C library or a newer one.
fn libbpf(suite: DebianSuite) -> PathBuf {
    let workshop = Workshop::enter(None).unwrap();
    let package = workshop.debian_packages(suite, &["libbpf-dev"]).unwrap();
    package.root.join("usr")
}

/// clang for BPF, in the sandbox, with libbpf's headers.
fn clang(sandbox: &Sandbox) -> Command {
    let mut clang = Command::new(find_program("clang", "clang-19").unwrap());
    clang
        .args([
            "-O2",
            "-g",
            "-target",
            "bpf",
            "-c",
            "-D__x86_64__",
            "-I/usr/include/x86_64-linux-gnu",
            "-I",
        ])
        .arg(libbpf(DebianSuite::Trixie).join("include"))
        .current_dir(sandbox.path(""));
    clang
}

fn compile(sandbox: &Sandbox, source: &str, output: &str, options: &[&str]) {
    run(clang(sandbox).args(options).args([source, "-o", output])).unwrap();
}

/// Each program's verdict on each kernel.
fn verdicts_of(run: &Value) -> Vec<(&str, Vec<&str>)> {
    let row = |row| {
        let row: &Value = row;
        (
            text(&row["program"]),
            items(&row["verdicts"]).iter().map(text).collect(),
        )
    };
    items(&run["matrix"]["rows"]).iter().map(row).collect()
}

/// Each cause with each program that has it, in order.
fn causes_of(run: &Value) -> Vec<String> {
    let mut causes = Vec::new();
    for finding in items(&run["findings"]) {
        for site in items(&finding["sites"]) {
            causes.push(format!(
                "{} {}",
                text(&site["objects"][1]),
                text(&finding["cause"])
            ));
        }
    }
    causes.sort();
    causes.dedup();
    causes
}

/// One with `programs.o`, and the kernels `old.btf` and `new.btf` for it.
fn with_programs() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&["setup", "libbpf@1.8"]).exits(0);
    compile(&sandbox, &fixture("bitfield/programs.c"), "programs.o", &[]);
    compile(
        &sandbox,
        &fixture("bitfield/kernel.c"),
        "old.btf",
        &["-DOLD"],
    );
    compile(&sandbox, &fixture("bitfield/kernel.c"), "new.btf", &[]);
    sandbox
}

/// The arguments of `bitfield check`, from the rest of its line.
fn check(line: &str) -> Vec<&str> {
    ["bitfield", "check"]
        .into_iter()
        .chain(line.split(' '))
        .collect()
}
