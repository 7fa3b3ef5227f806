use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

use super::values;
use crate::engine::testing::DEFAULT_SAVE_FOLDER;
use crate::report::Shard;
use crate::verdict::{Ignore, Minimum};

/// Tests low-level systems code against models, without root, a foreign CPU or a GPU
#[derive(Parser)]
#[command(
    name = "understudy",
    version,
    after_help = "Example: understudy frames scan libmine.so\n\nExit status: 0 nothing new, 1 findings, 2 wrong usage or unreadable input, 3 incomplete"
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Search generated cases for bugs in the subjects
    #[command(after_help = "Example: understudy check bitfield --subject libbpf=~/src/libbpf")]
    Check {
        /// The suites to run [default: all that have one of the subjects]
        #[arg(value_name = "SUITE")]
        suites: Vec<String>,
        #[command(flatten)]
        subjects: Subjects,
        #[command(flatten)]
        sysroot: Sysroot,
        /// Chooses the random cases
        #[arg(long, value_name = "N", default_value_t = 0)]
        seed: u64,
        /// Cases for each subject [default: the whole enumeration, and a third more at random]
        #[arg(long, value_name = "N", value_parser = values::count)]
        cases: Option<NonZeroU64>,
        /// Run every Nth case, counting from 1; `report` joins the results
        #[arg(long, value_name = "I/N")]
        shard: Option<Shard>,
        #[command(flatten)]
        common: Common,
    },
    /// Search for a given time, guided by coverage
    #[cfg(feature = "fuzz")]
    #[command(
        after_help = "Example: understudy fuzz patch --time 20m --shard 1/4 --format json --output shard-1.json"
    )]
    Fuzz(super::campaigns::Fuzz),
    /// `corpus merge` and `minimise`: look after a campaign's inputs
    #[cfg(feature = "fuzz")]
    #[command(subcommand, after_help = "Example: understudy corpus minimise")]
    Corpus(super::campaigns::CorpusCommand),
    /// Merge results and shards, and write them in any format; exits as they did
    #[command(
        after_help = "Example: understudy report shard-*.json --baseline main.json --format markdown"
    )]
    Report {
        /// Results that were written with --format json
        #[arg(value_name = "RESULT.json", required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        common: Common,
    },
    /// Keep saved cases as regression tests, in a folder for each suite
    #[command(
        after_help = "Example: understudy promote understudy-findings/bitfield-wrong-value-d496e2268b.json"
    )]
    Promote {
        /// Saved cases, or folders of them
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        /// Where they go
        #[arg(long, value_name = "DIR", default_value = "corpora")]
        to: PathBuf,
    },
    /// Print a script that completes this command in a shell
    #[command(
        after_help = "Example: understudy completions bash > ~/.local/share/bash-completion/completions/understudy"
    )]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Show the suites, their rules, and whether each subject is ready
    #[command(after_help = "Example: understudy list --format json")]
    List {
        #[command(flatten)]
        output: Output,
    },
    /// Say what a rule means, and where it comes from
    #[command(after_help = "Example: understudy explain landing-pad-hook")]
    Explain {
        rule: String,
        #[command(flatten)]
        output: Output,
    },
    /// Fetch and build subjects and kernels in the cache; this needs no root
    #[command(after_help = "Example: understudy setup libbpf cilium-ebpf@sid")]
    Setup {
        /// NAME, NAME@VERSION or NAME=PATH; `linux` for the kernels [default: every pinned version]
        #[arg(value_name = "SUBJECT")]
        subjects: Vec<String>,
        /// A Debian mirror [default: the one that apt uses]
        #[arg(long, value_name = "URL", env = "UNDERSTUDY_MIRROR")]
        mirror: Option<String>,
    },
    /// Say what this host allows, and the remedy for the rest; exits with 3 if a command cannot run
    #[command(after_help = "Example: understudy doctor")]
    Doctor {
        #[command(flatten)]
        output: Output,
    },
    /// Run saved cases again; exits with 1 while one still fails
    #[command(
        after_help = "Example: understudy replay understudy-findings --subject libbpf=~/src/libbpf"
    )]
    Replay {
        /// Saved cases, or folders of them
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        /// The subject to use in place of the one in each file
        #[arg(long, value_name = "SUBJECT")]
        subject: Option<String>,
        #[command(flatten)]
        sysroot: Sysroot,
        #[command(flatten)]
        common: Common,
    },
    /// `bitfield check` and `scan`: a BPF program on real kernels, and the bitfields of real BTF
    #[cfg(feature = "bitfield")]
    #[command(
        subcommand,
        after_help = "Example: understudy bitfield check probe.bpf.o --target /sys/kernel/btf"
    )]
    Bitfield(super::bitfield::BitfieldCommand),
    /// `cgroup run`, `explore` and `conform`: programs on a simulated cgroupfs
    #[cfg(feature = "cgroup")]
    #[command(
        subcommand,
        after_help = "Example: understudy cgroup run -- cat /sys/fs/cgroup/cgroup.controllers"
    )]
    Cgroup(super::cgroup::CgroupCommand),
    /// `frames check`: unwind a real program at every instruction
    #[cfg(feature = "frames")]
    #[command(subcommand, after_help = "Example: understudy frames check ./driver")]
    Frames(super::frames::FramesCommand),
    /// `gds run`, `explore`, `conform` and `sdk`: programs on a simulated GPU
    #[cfg(feature = "gds")]
    #[command(
        subcommand,
        after_help = "Example: understudy gds explore -- ./loader weights.bin"
    )]
    Gds(super::gds::GdsCommand),
    /// `patch verify`, `scan` and `model`: patches in a file, on a library, and among threads
    #[cfg(feature = "patch")]
    #[command(
        subcommand,
        after_help = "Example: understudy patch scan /lib/x86_64-linux-gnu/libc.so.6"
    )]
    Patch(super::patch::PatchCommand),
}

#[derive(Args)]
pub struct Subjects {
    /// NAME, NAME@VERSION, NAME=PATH, shim:PATH or exec:COMMAND; may be repeated [default: the built-in ones]
    #[arg(long = "subject", value_name = "SUBJECT")]
    pub specs: Vec<String>,
}

#[derive(Args)]
pub struct Sysroot {
    /// The folder that holds a shim's C library, for a CPU or a system other than this one
    #[arg(long = "sysroot", value_name = "DIR")]
    pub folder: Option<PathBuf>,
}

impl Sysroot {
    /// The specs, with the sysroot given to each shim.
    pub fn apply(&self, specs: &[String]) -> Vec<String> {
        let apply = |spec: &String| crate::setup::with_sysroot(spec, self.folder.as_deref());
        specs.iter().map(apply).collect()
    }
}

/// The options of every command that makes a report.
#[derive(Args)]
pub struct Common {
    /// Threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = values::jobs)]
    pub jobs: Option<NonZeroUsize>,
    /// How long a subject may compute or sleep over one answer before it is a hang [default: 3s; for a run under `explore`, 10s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    pub timeout: Option<Duration>,
    /// Where failing cases go
    #[arg(long, value_name = "DIR", default_value = DEFAULT_SAVE_FOLDER)]
    pub save: PathBuf,
    /// An earlier result, whose findings count as known
    #[arg(long, value_name = "RESULT.json")]
    pub baseline: Option<PathBuf>,
    /// Count the findings of a rule, or those whose place, cause or backtrace has the pattern, and never fail; may be repeated
    #[arg(long, value_name = "RULE[=PATTERN]")]
    pub ignore: Vec<Ignore>,
    /// A subject of which fewer cases were judged, such as 5000 or 90%, is incomplete
    #[arg(long, value_name = "N|PERCENT", value_parser = values::minimum)]
    pub min_judged: Vec<Minimum>,
    /// Show known findings in full
    #[arg(long, short)]
    pub verbose: bool,
    /// The form of the result
    #[arg(long, value_enum, ignore_case = true, default_value_t = FormatName::Human)]
    pub format: FormatName,
    /// Write the result to this file, not to standard output
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

/// The options of `list`, `explain` and `doctor`.
#[derive(Args)]
pub struct Output {
    /// The form of the result
    #[arg(long, value_parser = ["human", "json"], ignore_case = true, default_value = "human")]
    pub format: String,
    /// Write the result to this file, not to standard output
    #[arg(id = "output", long, value_name = "FILE")]
    pub file: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FormatName {
    Human,
    Json,
    Junit,
    Sarif,
    #[value(alias = "md")]
    Markdown,
    Html,
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_arguments_clash() {
        <super::Arguments as clap::CommandFactory>::command().debug_assert();
    }

    #[test]
    fn every_command_has_an_example_that_parses() {
        let mut commands = vec![<super::Arguments as clap::CommandFactory>::command()];
        while let Some(command) = commands.pop() {
            let help = command
                .get_after_help()
                .map(ToString::to_string)
                .unwrap_or_default();
            let example = help
                .lines()
                .find_map(|line| line.strip_prefix("Example: "))
                .unwrap_or_else(|| panic!("{}", command.get_name()));
            let words = shlex::split(example)
                .unwrap()
                .into_iter()
                .take_while(|word| word != "&&" && word != ">");
            assert!(
                <super::Arguments as clap::Parser>::try_parse_from(words).is_ok(),
                "{example}"
            );
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
