//! The `gds` suite.

mod backtraces;
mod clients;
mod conform;
mod explore;
mod helpers;
mod rules;
mod run;
mod toolkit;

use std::process::Command;

use serde_json::Value;

use crate::sandbox::{Sandbox, fixture, repository};

/// A sandbox with the stand-ins in `sdk`, the programs `transfer` and `scenes`, and a file `in`.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&["gds", "sdk", "sdk"]).exits(0);
    compile(
        &sandbox,
        repository()
            .join("harness/examples/transfer.c")
            .to_str()
            .unwrap(),
        "transfer",
        &["-lcudart"],
    );
    compile_fixture(&sandbox, "scenes");
    sandbox.write(
        "in",
        Vec::from_iter((0..3_000_001u32).map(|index| (index % 251) as u8)),
    );
    sandbox
}

fn compile(sandbox: &Sandbox, source: &str, program: &str, options: &[&str]) {
    let mut cc = Command::new("cc");
    cc.args([
        source,
        "-o",
        program,
        "-pthread",
        "-Isdk/include",
        "-Lsdk/lib",
        "-lcufile",
    ])
    .args(options);
    understudy::internal::run(cc.current_dir(sandbox.path(""))).unwrap();
}

fn compile_fixture(sandbox: &Sandbox, name: &str) {
    let source = fixture(&format!("gds/{name}.c"));
    compile(sandbox, &source, name, &["-g", "-lcudart", "-lcuda"]);
}

/// The one run of a search.
fn explore(sandbox: &Sandbox, status: i32, options: &[&str], command: &str) -> Value {
    let arguments = [
        &["gds", "explore", "--format", "json"],
        options,
        &["--", "sh", "-c", command],
    ]
    .concat();
    serde_json::from_str::<Value>(&sandbox.run(&arguments).exits(status).stdout).unwrap()["runs"][0]
        .take()
}

#[track_caller]
fn assert_copied(sandbox: &Sandbox) {
    assert!(
        std::fs::read(sandbox.path("in")).unwrap() == std::fs::read(sandbox.path("out")).unwrap()
    );
    std::fs::remove_file(sandbox.path("out")).unwrap();
}
