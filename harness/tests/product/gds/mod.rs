//! The `gds` suite.

mod clients;
mod conform;
mod explore;
mod helpers;
mod run;

use std::process::Command;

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
    compile(&sandbox, &fixture("gds/scenes.c"), "scenes", &["-lcudart"]);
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

#[track_caller]
fn assert_copied(sandbox: &Sandbox) {
    assert!(
        std::fs::read(sandbox.path("in")).unwrap() == std::fs::read(sandbox.path("out")).unwrap()
    );
    std::fs::remove_file(sandbox.path("out")).unwrap();
}
