//! The arguments of the `gds` commands.

use std::io::Write;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use understudy_model::gds::gpu::{ErrorForm, Hardware};
use understudy_model::gds::rules;

use super::arguments::Common;
use super::programs::{Explore, Run, WorldOptions, explore_help};
use super::results::report;
use super::values;
use super::{CLEAN, FINDINGS, INCOMPLETE};
use crate::engine::Settings;
use crate::error::{Context, Result};
use crate::files::check_file_writable;
use crate::gds::{Command, Machine, Output, conform, write_sdk};
use crate::report::{self, Report, printable};
use crate::verdict::Ignore;

#[derive(Subcommand)]
pub enum GdsCommand {
    /// Run a program with stand-ins for libcufile, libcudart and libcuda, and report its misuse of them
    #[command(after_help = "Example: understudy gds run --trace -- ./loader weights.bin")]
    Run(Run<GpuOptions>),
    /// Run a program again and again, with each fault that a real GPU or disk could give it
    #[command(after_help = explore_help::<Machine>("understudy gds explore --check 'cmp in $TMPDIR/out' -- sh -c './copy in $TMPDIR/out'"))]
    Explore(Explore<GpuOptions>),
    /// Run generated calls on the model and on a real cuFile, with or without a GPU, and compare every result
    #[command(
        after_help = "Example: understudy gds conform --library /usr/local/cuda/lib64/libcufile.so.0 --folder /mnt/nvme"
    )]
    Conform(Conform),
    /// What `conform` runs on the simulated GPU
    #[command(
        hide = true,
        after_help = "Example: understudy gds answer libcufile.so.0 /dev/shm"
    )]
    Answer { library: PathBuf, folder: PathBuf },
    /// Write headers and the stand-in libraries, to compile against without NVIDIA's toolkit
    #[command(
        after_help = "Example: understudy gds sdk sdk && cc loader.c -Isdk/include -Lsdk/lib -lcufile -lcudart"
    )]
    Sdk {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

impl GdsCommand {
    pub fn run(&self) -> Result<u8> {
        match self {
            Self::Run(run) => run.run(),
            Self::Explore(explore) => explore.run(),
            Self::Conform(conform) => report(
                &conform.common,
                conform.library.iter().chain(&conform.recorded),
                |settings| conform.run(settings),
            ),
            Self::Answer { library, folder } => {
                conform::answer(library, folder).context("cannot answer a sequence")?;
                Ok(CLEAN)
            }
            Self::Sdk { folder } => write_sdk(folder).map(|()| CLEAN),
        }
    }
}

#[derive(Args)]
pub struct GpuOptions {
    /// The number of GPUs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=i64::from(Hardware::DEVICES_MAX)))]
    devices: u32,
    /// The program has no use for cuFile, so a run without it is complete
    #[arg(long)]
    cuda_only: bool,
    /// Each device's memory; the host's is taken only as buffers are allocated
    #[arg(long, value_name = "SIZE", default_value = "8G", value_parser = device_memory)]
    memory: u64,
    /// How reads and writes report cuFile's errors: `negated` returns -5027, and `errno` returns -1 with errno 5027
    #[arg(long, value_name = "FORM", default_value = "negated", value_parser = error_form)]
    errors: ErrorForm,
}

#[derive(Args)]
pub struct RunOptions {
    /// Exit with 1 after a misuse, and otherwise with 3 if the program has needed what the stand-ins lack or has fallen back
    #[arg(long)]
    strict: bool,
    /// Let the misuses of a rule pass, or those with this library, function or file in their backtrace; may be repeated
    #[arg(long, value_name = "RULE[=PATTERN]")]
    ignore: Vec<Ignore>,
}

fn device_memory(text: &str) -> Result<u64, &'static str> {
    Some(values::bytes(text)?)
        .filter(|size| *size <= Hardware::MEMORY_MAX)
        .ok_or("a device has at most 128G")
}

fn error_form(text: &str) -> Result<ErrorForm, &'static str> {
    serde_json::from_value(text.trim().to_ascii_lowercase().into())
        .or(Err("the forms are negated and errno"))
}

impl WorldOptions for GpuOptions {
    type Surroundings = Machine;
    type RunOptions = RunOptions;

    fn surroundings(&self) -> Machine {
        Machine {
            gpu: Hardware {
                memory: self.memory,
                devices: self.devices,
                errors: self.errors,
            },
            is_cuda_only: self.cuda_only,
            ..Machine::default()
        }
    }

    fn configure_run(options: &RunOptions, command: &mut Command) -> Result<()> {
        for ignore in &options.ignore {
            ignore.check_rule(|name| rules::ALL.iter().any(|rule| rule.name == name))?;
        }
        command.job.surroundings.ignored.clone_from(&options.ignore);
        Ok(())
    }

    fn verdict(options: &RunOptions, output: &Output) -> Option<u8> {
        // The others have been printed as they arose.
        for reason in output
            .incomplete
            .iter()
            .filter(|one| !output.warnings.contains(one))
        {
            let _ = writeln!(std::io::stderr(), "understudy: {}", printable(reason));
        }
        if options.strict && output.is_at_fault {
            return Some(FINDINGS);
        }
        if options.strict && !output.incomplete.is_empty() {
            return Some(INCOMPLETE);
        }
        None
    }
}

#[derive(Args)]
pub struct Conform {
    /// The real libcufile.so.0; a bare name is looked for as the loader would
    #[arg(long, value_name = "PATH", required_unless_present = "recorded")]
    library: Option<PathBuf>,
    /// Where its temporary files go, which should be the file system that you use it with [default: ., or /dev/shm without a GPU]
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Write the library's answers to this file too
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Compare the model with the answers in this file, and not with a library
    #[arg(long, value_name = "FILE", conflicts_with_all = ["library", "folder", "record", "seed", "cases"])]
    recorded: Option<PathBuf>,
    /// Chooses the operations
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The least number of operations [default: 5000]
    #[arg(long, value_name = "N", value_parser = values::count)]
    cases: Option<NonZeroU64>,
    #[command(flatten)]
    common: Common,
}

impl Conform {
    fn run(&self, settings: &Settings) -> Result<Report> {
        let settings = Settings {
            seed: self.seed,
            cases: self.cases.map(NonZeroU64::get),
            ..settings.clone()
        };
        let run = match (&self.library, &self.recorded) {
            (_, Some(recorded)) => conform::conform_to_recording(recorded, &settings)?,
            (Some(library), None) => self.compare_with(library, &settings)?,
            (None, None) => unreachable!("one of them is required"),
        };
        Ok(settings.policy.report(vec![run]))
    }

    fn compare_with(&self, library: &Path, settings: &Settings) -> Result<report::Run> {
        if let Some(record) = &self.record {
            check_file_writable(record)?;
        }
        // The loader would not look for a bare name in this folder.
        let library = if library.is_file() {
            Path::new(".").join(library)
        } else {
            library.into()
        };
        conform::conform(
            &library,
            self.folder.as_deref(),
            self.record.as_deref(),
            settings,
        )
    }
}
