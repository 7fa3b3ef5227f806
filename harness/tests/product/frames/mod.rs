//! The `frames` suite.

pub mod accuracy;
mod bad_input;
mod generated;
mod native;
mod scan;
mod shims;
mod stacks;
mod system;
mod tables;
mod walkers;

use serde_json::Value;

use crate::compilers::{AARCH64, compile};
use crate::sandbox::{Finished, Sandbox};

impl Sandbox {
    fn build(&self, name: &str, command_line: &str) -> String {
        compile(command_line, &self.path(name))
    }

    /// Builds with one more source, which the test gives as a file's name and its text.
    fn build_with(&self, name: &str, command_line: &str, file: &str, text: &str) -> String {
        let path = self.path(self.write(file, text));
        self.build(name, &format!("{command_line} {}", path.display()))
    }

    /// One of the `cfi_*.S` files with its driver.
    fn assembly(&self, name: &str, options: &str) -> String {
        self.build(
            name,
            &format!("{AARCH64} -O1 {options} cfi_main.c {name}.S"),
        )
    }

    /// Returns the first run, and what the program printed.
    #[track_caller]
    fn frames(&self, status: i32, arguments: &[&str]) -> (Value, String) {
        let Finished { stdout, stderr, .. } = self
            .run(&[&["frames", "check", "--format", "json"], arguments].concat())
            .exits(status);
        (
            serde_json::from_str::<Value>(&stdout).unwrap()["runs"][0].take(),
            stderr,
        )
    }
}
