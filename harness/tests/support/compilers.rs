//! The compilers that build the programs of the `frames` suite.

use std::path::Path;
use std::process::Command;

use understudy::internal::{find_program, run};

pub const AARCH64: &str = "aarch64-linux-gnu-gcc";
pub const ARM: &str = "arm-linux-gnueabihf-gcc";
pub const X86_64: &str = "x86_64-linux-gnu-gcc";

/// Runs a compiler's command line in `fixtures/frames`. `clang` is the newest one.
pub fn compile(command_line: &str, out: &Path) -> String {
    let mut words = command_line.split_whitespace();
    let compiler = match words.next().unwrap() {
        "clang" => find_program("clang", "clang-19").unwrap(),
        other => other.into(),
    };
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/frames");
    run(Command::new(compiler)
        .args(words)
        .arg("-o")
        .arg(out)
        .current_dir(sources))
    .unwrap();
    out.display().to_string()
}
