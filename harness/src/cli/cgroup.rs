//! The arguments of the `cgroup` commands.

use std::num::NonZeroU64;
use std::path::PathBuf;

use clap::{Args, Subcommand, value_parser};
use understudy_model::cgroup::{Kernel, Layout, World};

use super::arguments::{Common, at_least_one};
use super::cgroup_programs::{Explore, Run, bytes};
use crate::cgroup::conform::Conformance;
use crate::engine::Settings;
use crate::error::Result;
use crate::report::Report;

#[derive(Subcommand)]
pub enum CgroupCommand {
    /// Run a program that finds a simulated hierarchy at /sys/fs/cgroup
    #[command(after_help = "Example: understudy cgroup run --trace -- sh -c 'mkdir /sys/fs/cgroup/job'")]
    Run(Run),
    /// Run a program again and again, with each fault and race that a real system could give it
    #[command(after_help = "Example: understudy cgroup explore --check 'test ! -e /sys/fs/cgroup/job' -- ./cleanup")]
    Explore(Box<Explore>),
    /// Run generated operations on the model and on a real kernel under QEMU, and compare every result
    #[command(
        after_help = "--jobs is the number of guests, and --timeout does not apply to them.\nExample: understudy cgroup conform --kernel 5.10,6.1,6.12 --cases 100000"
    )]
    Conform(Conform),
}

impl CgroupCommand {
    pub fn common(&self) -> Option<&Common> {
        match self {
            Self::Run(_) => None,
            Self::Explore(explore) => Some(&explore.common),
            Self::Conform(conform) => Some(&conform.common),
        }
    }
}

#[derive(Args)]
pub struct Conform {
    /// 5.10, 6.1 or 6.12, or a list of them
    #[arg(long, value_name = "VERSION", value_delimiter = ',', default_value = "6.1")]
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
    /// The least number of operations for each kernel and layout [default: 10000]
    #[arg(long, value_name = "N", value_parser = at_least_one::<NonZeroU64>)]
    cases: Option<NonZeroU64>,
    /// Keep every sequence, with the kernel's answers, as a case that `replay` takes
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}

impl Conform {
    pub fn run(&self, settings: &Settings) -> Result<Report> {
        let settings = Settings { seed: self.seed, cases: self.cases.map(NonZeroU64::get), ..settings.clone() };
        let kernels = Kernel::ALL.iter().filter(|kernel| self.kernel.contains(kernel));
        let worlds = kernels.flat_map(|kernel| {
            let layouts = Layout::ALL.iter().filter(|layout| self.layout.contains(layout));
            layouts.map(|layout| World::default().kernel(*kernel).layout(*layout).cpus(self.cpus))
        });
        let runs =
            worlds.map(|world| Conformance { world, memory: self.memory, record: self.record.clone() }.run(&settings));
        Ok(Report::new(runs.collect::<Result<_>>()?))
    }
}

fn mebibytes(text: &str) -> Result<u64, &'static str> {
    Some(bytes(text)? >> 20).filter(|size| (256..=1 << 20).contains(size)).ok_or("a guest has from 256M to 1T")
}
