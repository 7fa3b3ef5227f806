//! Argument parsing and printing.

mod allocator;
mod arguments;
#[cfg(feature = "bitfield")]
mod bitfield;
#[cfg(feature = "fuzz")]
mod campaigns;
mod cases;
mod catalogue;
#[cfg(feature = "cgroup")]
mod cgroup;
mod choose;
mod doctor;
#[cfg(feature = "frames")]
mod frames;
#[cfg(feature = "frames")]
mod frames_scan;
#[cfg(feature = "gds")]
mod gds;
#[cfg(feature = "patch")]
mod patch;
#[cfg(any(feature = "cgroup", feature = "gds"))]
mod programs;
mod results;
mod setup;
mod values;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::num::NonZeroU64;
use std::path::Path;
use std::process::ExitCode;

pub use allocator::ExitingAllocator;
use arguments::{Arguments, Command};
use clap::{CommandFactory, Parser};
use results::report;
use serde::Serialize;

use crate::engine::Settings;
use crate::error::{Context, Error, Result};
use crate::files::write_atomically;
use crate::report::{Shard, printable};

const CLEAN: u8 = 0;
const FINDINGS: u8 = 1;
const BAD_INPUT: u8 = 2;
const INCOMPLETE: u8 = 3;

/// The `understudy` command.
pub fn main() -> ExitCode {
    ExitCode::from(
        execute(Arguments::parse_from(arguments()).command)
            .unwrap_or_else(|error| complain(&error)),
    )
}

/// A command's name may be typed with capitals, as a suite's may.
fn arguments() -> Vec<OsString> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let root = Arguments::command();
    let mut command = &root;
    for word in words.iter_mut().skip(1) {
        let Some(named) = command
            .get_subcommands()
            .find(|one| word.eq_ignore_ascii_case(one.get_name()))
        else {
            break;
        };
        *word = named.get_name().into();
        command = named;
    }
    words
}

fn complain(error: &Error) -> u8 {
    let _ = writeln!(
        std::io::stderr(),
        "error: {}",
        printable(&error.to_string())
    );
    if error.is_not_ready() {
        INCOMPLETE
    } else {
        BAD_INPUT
    }
}

fn execute(command: Command) -> Result<u8> {
    // The write then fails with an error, which has the remedy. A handler, unlike SIG_IGN, is not inherited.
    signal_hook::flag::register(libc::SIGXFSZ, std::sync::Arc::default())
        .context("cannot catch a signal")?;
    match command {
        Command::Check {
            suites,
            subjects,
            sysroot,
            seed,
            cases,
            shard,
            common,
        } => report(&common, [], |settings| {
            let settings = Settings {
                seed,
                cases: cases.map(NonZeroU64::get),
                shard: shard.unwrap_or(Shard::WHOLE),
                ..settings.clone()
            };
            setup::warn_of_lost(&suites, &subjects.specs);
            let runs = choose::subjects(&suites, &sysroot.apply(&subjects.specs))?
                .into_iter()
                .map(|subject| subject.search(&settings));
            Ok(settings.policy.report(runs.collect::<Result<_>>()?))
        }),
        #[cfg(feature = "fuzz")]
        Command::Fuzz(fuzz) => fuzz.run(),
        #[cfg(feature = "fuzz")]
        Command::Corpus(command) => command.run(),
        Command::Report { files, common } => results::merge(&files, &common),
        Command::Promote { files, to } => cases::promote(&files, &to).map(|()| CLEAN),
        Command::Completions { shell } => completions(shell).map(|()| CLEAN),
        Command::List { output } => catalogue::list(&output).map(|()| CLEAN),
        Command::Explain { rule, output } => catalogue::explain(&rule, &output).map(|()| CLEAN),
        Command::Setup { subjects, mirror } => setup::run(&subjects, mirror.as_deref()),
        Command::Doctor { output } => doctor::run(&output),
        Command::Replay {
            files,
            subject,
            sysroot,
            common,
        } => report(&common, &files, |settings| {
            cases::replay(
                &files,
                subject.as_deref(),
                sysroot.folder.as_deref(),
                settings,
            )
        }),
        #[cfg(feature = "bitfield")]
        Command::Bitfield(command) => command.run(),
        #[cfg(feature = "cgroup")]
        Command::Cgroup(command) => command.run(),
        #[cfg(feature = "frames")]
        Command::Frames(command) => command.run(),
        #[cfg(feature = "gds")]
        Command::Gds(command) => command.run(),
        #[cfg(feature = "patch")]
        Command::Patch(command) => command.run(),
    }
}

fn as_json(data: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(data).context("cannot encode the result")? + "\n")
}

fn deliver(file: Option<&Path>, text: &str) -> Result<()> {
    match file {
        // Rather than lose the result, print it.
        Some(path) => {
            write_atomically(path, text.as_bytes()).or_else(|error| print(text).and(Err(error)))
        }
        None => print(text),
    }
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "understudy", &mut script);
    print(&String::from_utf8_lossy(&script))
}

/// Colours reach a terminal only, and a reader that has left is no error.
fn print(text: &str) -> Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}
