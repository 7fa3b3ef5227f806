//! The `frames` commands, and the arguments of `frames check`.

use std::num::NonZeroU64;
use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::arguments::Common;
use super::frames_scan::ScanArguments;
use super::results::report;
use super::values;
use crate::engine::{Settings, interrupt};
use crate::error::Result;
use crate::frames::Program;
use crate::report::Report;

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

#[derive(Subcommand)]
pub enum FramesCommand {
    /// Run a Linux program for AArch64, ARM or x86-64, and unwind it at every instruction
    #[command(
        after_help = "Example: understudy frames check ./driver --sysroot /usr/aarch64-linux-gnu --function f -- 42"
    )]
    Check(Check),
    /// Check the unwind tables of every function in some files, and run nothing
    #[command(
        after_help = "Example: understudy frames scan target/release/libmine.so --function 'sha256_*'"
    )]
    Scan(ScanArguments),
}

impl FramesCommand {
    pub fn run(&self) -> Result<u8> {
        match self {
            Self::Check(check) => report(&check.common, [&check.program], |settings| {
                check.run(settings)
            }),
            Self::Scan(scan) => scan.run(),
        }
    }
}

#[derive(Args)]
pub struct Check {
    /// The program
    #[arg(value_name = "ELF")]
    program: PathBuf,
    /// A NAME that `understudy list` shows, NAME@VERSION, NAME=PATH, shim:PATH or exec:COMMAND; may be repeated [default: cfi]
    #[arg(long = "subject", value_name = "SUBJECT")]
    specs: Vec<String>,
    /// Check only the instructions of this function: a symbol, a demangled name, or a pattern with * and ?; may be repeated
    #[arg(long = "function", value_name = "NAME")]
    functions: Vec<String>,
    /// Check only the code of this file: a path, a name such as libc or libc.so.6, or a pattern; may be repeated
    #[arg(long = "module", value_name = "NAME")]
    modules: Vec<String>,
    /// The folder under which the loader and the libraries are looked for first
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// A variable for the program, which inherits only LD_LIBRARY_PATH; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// The most instructions to run [default: 100000000, or 10000000 with a walker]
    #[arg(long, value_name = "N", value_parser = values::count)]
    budget: Option<NonZeroU64>,
    /// Run an x86-64 program on this host's CPU and kernel, where its writes are real, and check each instruction its first few times
    #[arg(long, conflicts_with_all = ["sysroot", "budget"])]
    native: bool,
    #[command(flatten)]
    common: Common,
    /// The program's arguments
    #[arg(value_name = "ARG", last = true)]
    arguments: Vec<String>,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("a variable is like NAME=VALUE")
}

impl Check {
    fn run(&self, settings: &Settings) -> Result<Report> {
        interrupt::catch()?;
        let mut program = Program::new(&self.program).args(&self.arguments);
        let inherited = std::env::var(LIBRARY_PATH)
            .ok()
            .map(|value| (LIBRARY_PATH.to_owned(), value));
        for (name, value) in inherited.iter().chain(&self.env) {
            program = program.env(name, value);
        }
        for name in &self.functions {
            program = program.function(name);
        }
        for name in &self.modules {
            program = program.module(name);
        }
        if let Some(sysroot) = &self.sysroot {
            program = program.sysroot(sysroot);
        }
        if let Some(budget) = self.budget {
            program = program.budget(budget.get());
        }
        if self.native {
            program = program.native();
        }
        program.check(&self.specs, settings)
    }
}
