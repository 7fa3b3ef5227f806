use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::engine::DEFAULT_SAVE_FOLDER;

/// Tests low-level systems code against models, without root, a foreign CPU or a GPU
#[derive(Parser)]
#[command(
    name = "understudy",
    version,
    after_help = "Exit status: 0 nothing new, 1 findings, 2 wrong usage or unreadable input, 3 incomplete"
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
        /// Chooses the random cases
        #[arg(long, value_name = "N", default_value_t = 0)]
        seed: u64,
        /// Cases for each subject [default: the whole enumeration, and a third more at random]
        #[arg(long, value_name = "N", value_parser = at_least_one::<NonZeroU64>)]
        cases: Option<NonZeroU64>,
        #[command(flatten)]
        common: Common,
    },
    /// Show the suites, their rules, and whether each subject is ready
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
    /// Run saved cases again; exits with 1 while one still fails
    #[command(after_help = "Example: understudy replay understudy-findings --subject libbpf=~/src/libbpf")]
    Replay {
        /// Saved cases, or folders of them
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        /// The subject to use in place of the one in each file
        #[arg(long, value_name = "SUBJECT")]
        subject: Option<String>,
        #[command(flatten)]
        common: Common,
    },
    /// `bitfield scan`: check the bitfields of real BTF
    #[cfg(feature = "bitfield")]
    #[command(subcommand)]
    Bitfield(BitfieldCommand),
    /// `cgroup run`, `explore` and `conform`: programs on a simulated cgroupfs
    #[cfg(feature = "cgroup")]
    #[command(subcommand)]
    Cgroup(super::cgroup::CgroupCommand),
    /// `frames check`: unwind a real program at every instruction
    #[cfg(feature = "frames")]
    #[command(subcommand)]
    Frames(super::frames::FramesCommand),
    /// `gds run`, `explore`, `conform` and `sdk`: programs on a simulated GPU
    #[cfg(feature = "gds")]
    #[command(subcommand)]
    Gds(super::gds::GdsCommand),
    /// `patch verify`, `scan` and `model`: patches in a file, on a library, and among threads
    #[cfg(feature = "patch")]
    #[command(subcommand)]
    Patch(super::patch::PatchCommand),
}

impl Command {
    /// For a command that reports: its options, and the files that it is about.
    pub fn inputs(&self) -> Option<(&Common, Vec<&PathBuf>)> {
        match self {
            Self::Check { common, .. } => Some((common, Vec::new())),
            Self::Replay { files, common, .. } => Some((common, files.iter().collect())),
            #[cfg(feature = "bitfield")]
            Self::Bitfield(BitfieldCommand::Scan { files, base, common, .. }) => {
                Some((common, files.iter().chain(base).collect()))
            }
            #[cfg(feature = "cgroup")]
            Self::Cgroup(command) => command.common().map(|common| (common, Vec::new())),
            #[cfg(feature = "frames")]
            Self::Frames(super::frames::FramesCommand::Check(check)) => Some((&check.common, vec![&check.program])),
            #[cfg(feature = "gds")]
            Self::Gds(command) => command.inputs(),
            #[cfg(feature = "patch")]
            Self::Patch(command) => Some(command.inputs()),
            Self::List { .. } | Self::Explain { .. } | Self::Setup { .. } => None,
        }
    }
}

pub fn at_least_one<T: FromStr>(text: &str) -> Result<T, &'static str> {
    text.parse().map_err(|_| "it must be a whole number, 1 or more")
}

#[derive(Subcommand)]
pub enum BitfieldCommand {
    /// Give every bitfield of real BTF to every loader that is ready
    #[command(after_help = "Example: understudy bitfield scan /sys/kernel/btf/mac80211 --base /sys/kernel/btf/vmlinux")]
    Scan {
        /// Raw BTF, or ELF files with a .BTF section
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        /// The BTF that split BTF continues: the kernel's, for a module
        #[arg(long, value_name = "FILE")]
        base: Option<PathBuf>,
        #[command(flatten)]
        subjects: Subjects,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Args)]
pub struct Subjects {
    /// NAME, NAME@VERSION, NAME=PATH or exec:COMMAND; may be repeated [default: the built-in ones]
    #[arg(long = "subject", value_name = "SUBJECT")]
    pub specs: Vec<String>,
}

/// The options of every command that makes a report.
#[derive(Args)]
pub struct Common {
    /// Threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = at_least_one::<NonZeroUsize>)]
    pub jobs: Option<NonZeroUsize>,
    /// How long one answer may take before it is a hang [default: 3s; for a run under `explore`, 10s]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub timeout: Option<Duration>,
    /// Where failing cases go
    #[arg(long, value_name = "DIR", default_value = DEFAULT_SAVE_FOLDER)]
    pub save: PathBuf,
    /// An earlier result, whose findings count as known
    #[arg(long, value_name = "RESULT.json")]
    pub baseline: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Output {
    /// The form of the result
    #[arg(long, value_enum, default_value_t = Format::Human)]
    pub format: Format,
    /// Write the result to this file, not to standard output
    #[arg(id = "output", long, value_name = "FILE")]
    pub file: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Human,
    Json,
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_arguments_clash() {
        <super::Arguments as clap::CommandFactory>::command().debug_assert();
    }
}
