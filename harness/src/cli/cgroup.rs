//! The arguments of the `cgroup` commands.

use std::num::NonZeroU64;
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum, value_parser};
use understudy_model::cgroup::{CPUS_MAX, Kernel, Layout, World};
use understudy_sim::cgroup::Instruction;

use super::arguments::Common;
use super::programs::{Explore, Run, WorldOptions, explore_help};
use super::results::report;
use super::values;
use crate::cgroup::conform::calls::Calls;
use crate::cgroup::conform::{Conformance, Operations};
use crate::cgroup::{Machine, Usage};
use crate::engine::Settings;
use crate::error::Result;
use crate::report::Report;

#[derive(Subcommand)]
pub enum CgroupCommand {
    /// Run a program that finds a simulated hierarchy at /sys/fs/cgroup
    #[command(
        after_help = "Example: understudy cgroup run --trace -- sh -c 'mkdir /sys/fs/cgroup/job'"
    )]
    Run(Run<MachineOptions>),
    /// Run a program again and again, with each fault and race that a real system could give it
    #[command(after_help = explore_help::<Machine>("understudy cgroup explore --check 'test ! -e /sys/fs/cgroup/job' -- ./cleanup"))]
    Explore(Box<Explore<MachineOptions>>),
    /// Run generated operations on the model, or system calls on the simulator, and on a real kernel under QEMU, and compare every result
    #[command(
        after_help = "--jobs is the number of guests, and --timeout does not apply to them.\nExample: understudy cgroup conform --kernel 6.1,6.12,7.3 --cases 100000"
    )]
    Conform(Conform),
}

impl CgroupCommand {
    pub fn run(&self) -> Result<u8> {
        match self {
            Self::Run(run) => run.run(),
            Self::Explore(explore) => explore.run(),
            Self::Conform(conform) => report(&conform.common, [], |settings| conform.run(settings)),
        }
    }
}

#[derive(Args)]
pub struct MachineOptions {
    /// 5.10, 6.1, 6.12 or 7.3
    #[arg(long, value_name = "VERSION", default_value_t)]
    kernel: Kernel,
    /// v2, v1 or hybrid
    #[arg(long, default_value_t)]
    layout: Layout,
    /// The machine's CPUs
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..=i64::from(CPUS_MAX)))]
    cpus: u16,
    /// The machine's memory
    #[arg(long, value_name = "SIZE", default_value = "8G", value_parser = machine_memory)]
    memory: u64,
    /// A disk for the io controller's files to name; may be repeated
    #[arg(long, value_name = "MAJOR:MINOR", value_parser = disk)]
    disk: Vec<(u32, u32)>,
    /// See the tree as a privileged container does: its top is an ordinary cgroup
    #[arg(long)]
    container: bool,
    /// A controller or files that this kernel lacks, as in hugetlb or 'memory.swap.*'; may be repeated
    #[arg(long, value_name = "PATTERN", value_parser = World::check_absence)]
    without: Vec<String>,
    /// real: counters follow the processes, and limits act; fixed: neither
    #[arg(long, value_name = "real|fixed", default_value = "real", value_parser = usage)]
    usage: Usage,
    /// Start as this user, in the cgroup /delegated, which the user owns
    #[arg(long, value_name = "NAME|UID", value_parser = user)]
    user: Option<u32>,
    /// Set a usage counter as soon as its file exists; may be repeated
    #[arg(long, value_name = "FILE[:KEY]=VALUE", value_parser = Instruction::setting)]
    set: Vec<Instruction>,
    /// Kill a process for want of memory as soon as this cgroup has one; may be repeated
    #[arg(long, value_name = "CGROUP")]
    oom_kill: Vec<PathBuf>,
}

fn machine_memory(text: &str) -> Result<u64, &'static str> {
    let size = values::bytes(text)?;
    if size < 1 << 20 {
        return Err(
            "a machine has at least 1M, and a bare number is bytes; a size is like 90M or 8G",
        );
    }
    Ok(size)
}

fn usage(text: &str) -> Result<Usage, &'static str> {
    match text.trim().to_ascii_lowercase().as_str() {
        "real" => Ok(Usage::Real),
        "fixed" => Ok(Usage::Fixed),
        _ => Err("it is real or fixed"),
    }
}

fn user(text: &str) -> Result<u32, &'static str> {
    if let Ok(uid) = text.trim().parse() {
        return Ok(uid);
    }
    let found = uzers::get_user_by_name(text.trim());
    found
        .map(|user| user.uid())
        .ok_or("this host has no such user; give a number")
}

fn disk(text: &str) -> Result<(u32, u32), &'static str> {
    let numbers = text
        .trim()
        .split_once(':')
        .and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
    numbers.ok_or("a disk is like 8:0")
}

#[derive(Args)]
pub struct RunOptions {
    /// Have each kill, freeze and thaw take from 1 to 50 ms, as this decides
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl WorldOptions for MachineOptions {
    type Surroundings = Machine;
    type RunOptions = RunOptions;

    fn configure_run(options: &RunOptions, command: &mut crate::cgroup::Command) -> Result<()> {
        if let Some(seed) = options.seed {
            command.seed(seed);
        }
        Ok(())
    }

    fn surroundings(&self) -> Machine {
        let mut world = World::default()
            .kernel(self.kernel)
            .layout(self.layout)
            .cpus(self.cpus);
        for (major, minor) in &self.disk {
            world = world.disk(*major, *minor);
        }
        for pattern in &self.without {
            world = world.without(pattern);
        }
        if self.container {
            world = world.container();
        }
        Machine {
            world,
            usage: self.usage,
            memory: self.memory,
            user: self.user,
            instructions: self
                .set
                .iter()
                .cloned()
                .chain(self.oom_kill.iter().cloned().map(Instruction::OomKill))
                .collect(),
            ..Machine::default()
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Level {
    /// The model, by operations on cgroups
    Model,
    /// `run` and `explore`, by programs of real system calls
    Calls,
}

#[derive(Args)]
pub struct Conform {
    /// What to compare with the kernel
    #[arg(long, value_enum, ignore_case = true, default_value_t = Level::Model)]
    level: Level,
    /// 5.10, 6.1, 6.12 or 7.3, or a list of them
    #[arg(
        long,
        value_name = "VERSION",
        value_delimiter = ',',
        default_value = "6.1"
    )]
    kernel: Vec<Kernel>,
    /// v2, v1 or hybrid, or a list of them
    #[arg(long, value_delimiter = ',', default_value = "v2")]
    layout: Vec<Layout>,
    /// The machine's CPUs, up to QEMU's limit of 255
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..=255))]
    cpus: u16,
    /// The machine's memory; a guest takes from the host only what it uses
    #[arg(long, value_name = "SIZE", default_value = "8G", value_parser = mebibytes)]
    memory: u64,
    /// Chooses the operations
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The least number of operations or calls for each kernel and layout [default: 10000]
    #[arg(long, value_name = "N", value_parser = values::count)]
    cases: Option<NonZeroU64>,
    /// Keep every sequence, with the kernel's answers, as a case that `replay` takes
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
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
        let kernels = Kernel::ALL
            .iter()
            .filter(|kernel| self.kernel.contains(kernel));
        let worlds = kernels.flat_map(|kernel| {
            let layouts = Layout::ALL
                .iter()
                .filter(|layout| self.layout.contains(layout));
            layouts.map(|layout| {
                World::default()
                    .kernel(*kernel)
                    .layout(*layout)
                    .cpus(self.cpus)
            })
        });
        let runs = worlds.map(|world| {
            let conformance = Conformance {
                world,
                memory: self.memory,
                record: self.record.clone(),
            };
            match self.level {
                Level::Model => conformance.run(Operations::default(), &settings),
                Level::Calls => conformance.run(Calls::default(), &settings),
            }
        });
        Ok(settings.policy.report(runs.collect::<Result<_>>()?))
    }
}

fn mebibytes(text: &str) -> Result<u64, &'static str> {
    Some(values::bytes(text)? >> 20)
        .filter(|size| (256..=1 << 20).contains(size))
        .ok_or("a guest has from 256M to 1T")
}
