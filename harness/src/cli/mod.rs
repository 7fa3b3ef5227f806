//! Argument parsing and printing.

mod arguments;
#[cfg(feature = "fuzz")]
mod campaigns;
mod cases;
mod catalogue;
#[cfg(feature = "cgroup")]
mod cgroup;
mod choose;
#[cfg(feature = "frames")]
mod frames;
#[cfg(feature = "gds")]
mod gds;
#[cfg(feature = "patch")]
mod patch;
#[cfg(any(feature = "cgroup", feature = "gds"))]
mod programs;
mod results;

use std::io::{ErrorKind, Write};
use std::num::NonZeroU64;
use std::path::Path;
use std::process::ExitCode;

use arguments::{Arguments, Command, Format};
use clap::{CommandFactory, Parser};
use results::report;
use serde::Serialize;

use crate::engine::Settings;
use crate::error::{Context, Error, Result};
use crate::files::write_atomically;
use crate::report::{Report, Shard, printable};

const CLEAN: u8 = 0;
const FINDINGS: u8 = 1;
const BAD_INPUT: u8 = 2;
const INCOMPLETE: u8 = 3;

/// The `understudy` command.
pub fn main() -> ExitCode {
    ExitCode::from(execute(Arguments::parse().command).unwrap_or_else(|error| complain(&error)))
}

fn complain(error: &Error) -> u8 {
    let _ = writeln!(std::io::stderr(), "error: {}", printable(&error.to_string()));
    if error.is_not_ready() { INCOMPLETE } else { BAD_INPUT }
}

fn execute(command: Command) -> Result<u8> {
    protect_inputs(&command)?;
    match command {
        Command::Check { suites, subjects, seed, cases, shard, common } => report(&common, |settings| {
            let settings = Settings {
                seed,
                cases: cases.map(NonZeroU64::get),
                shard: shard.unwrap_or(Shard::WHOLE),
                ..settings.clone()
            };
            let runs = choose::subjects(&suites, &subjects.specs)?.into_iter().map(|subject| subject.search(&settings));
            Ok(Report::new(runs.collect::<Result<_>>()?))
        }),
        #[cfg(feature = "fuzz")]
        Command::Fuzz(fuzz) => report(&fuzz.common, |settings| fuzz.run(settings)),
        #[cfg(feature = "fuzz")]
        Command::Corpus(command) => command.run(),
        Command::Report { files, common } => results::merge(&files, &common),
        Command::Promote { files, to } => cases::promote(&files, &to).map(|()| CLEAN),
        Command::Completions { shell } => completions(shell).map(|()| CLEAN),
        Command::List { output } => catalogue::list(&output).map(|()| CLEAN),
        Command::Explain { rule, output } => catalogue::explain(&rule, &output).map(|()| CLEAN),
        Command::Setup { subjects, mirror } => set_up(&subjects, mirror.as_deref()),
        Command::Replay { files, subject, common } => {
            report(&common, |settings| cases::replay(&files, subject.as_deref(), settings))
        }
        #[cfg(feature = "bitfield")]
        Command::Bitfield(arguments::BitfieldCommand::Scan { files, base, subjects, common }) => {
            report(&common, |settings| crate::bitfield::scan::scan(&files, base.as_deref(), &subjects.specs, settings))
        }
        #[cfg(feature = "cgroup")]
        Command::Cgroup(cgroup::CgroupCommand::Conform(conform)) => {
            report(&conform.common, |settings| conform.run(settings))
        }
        #[cfg(feature = "cgroup")]
        Command::Cgroup(cgroup::CgroupCommand::Run(run)) => run.run(),
        #[cfg(feature = "cgroup")]
        Command::Cgroup(cgroup::CgroupCommand::Explore(explore)) => {
            report(&explore.common, |settings| explore.run(settings))
        }
        #[cfg(feature = "frames")]
        Command::Frames(frames::FramesCommand::Check(check)) => report(&check.common, |settings| check.run(settings)),
        #[cfg(feature = "gds")]
        Command::Gds(gds::GdsCommand::Run(run)) => run.run(),
        #[cfg(feature = "gds")]
        Command::Gds(gds::GdsCommand::Explore(explore)) => report(&explore.common, |settings| explore.run(settings)),
        #[cfg(feature = "gds")]
        Command::Gds(gds::GdsCommand::Conform(conform)) => report(&conform.common, |settings| conform.run(settings)),
        #[cfg(feature = "gds")]
        Command::Gds(gds::GdsCommand::Sdk { folder }) => crate::gds::write_sdk(folder).map(|()| CLEAN),
        #[cfg(feature = "patch")]
        Command::Patch(command) => report(command.inputs().0, |settings| command.run(settings)),
    }
}

/// Refuses to write the result over a file that the command reads.
fn protect_inputs(command: &Command) -> Result<()> {
    let Some((common, mut inputs)) = command.inputs() else { return Ok(()) };
    // A JSON result over its own baseline is how a baseline is updated.
    inputs.extend(common.baseline.as_ref().filter(|_| !matches!(common.format, Format::Json)));
    let Some(output) = common.output.as_ref().and_then(|path| path.canonicalize().ok()) else { return Ok(()) };
    match inputs.into_iter().find(|input| input.is_file() && input.canonicalize().is_ok_and(|input| input == output)) {
        Some(input) => Err("--output would overwrite this input").in_file(input),
        None => Ok(()),
    }
}

/// Goes on after a failure, so that one missing tool does not hold back the other subjects.
fn set_up(specs: &[String], mirror: Option<&str>) -> Result<u8> {
    let (equipment, rest) = choose::equipment(specs)?;
    let subjects = if rest.is_empty() && !specs.is_empty() { Vec::new() } else { choose::subjects(&[], &rest)? };
    let subjects = subjects.iter().map(|subject| (subject.spec(), subject.set_up(mirror)));
    let mut failures = Vec::new();
    for (spec, result) in subjects.chain(equipment.into_iter().map(|piece| (piece.spec, (piece.set_up)(mirror)))) {
        match result {
            Ok(_) if spec == "reference" && specs.is_empty() => {}
            Ok(title) => print(&format!("ready: {}\n", printable(&title)))?,
            Err(error) => failures.push(complain(&error.about(&spec))),
        }
    }
    Ok(failures.into_iter().min().unwrap_or(CLEAN))
}

fn as_json(data: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(data).context("cannot encode the result")? + "\n")
}

fn deliver(file: Option<&Path>, text: &str) -> Result<()> {
    match file {
        // Rather than lose the result, print it.
        Some(path) => write_atomically(path, text.as_bytes()).or_else(|error| print(text).and(Err(error))),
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
