//! The arguments of `cgroup run` and `cgroup explore`.

use std::ffi::OsString;
use std::io::Write;
use std::num::NonZeroU64;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};
use understudy_model::cgroup::{CPUS_MAX, Kernel, Layout, World};
use understudy_sim::cgroup::{FAULTS, Instruction, Keeping};

use super::arguments::{Common, at_least_one};
use crate::cgroup::Command;
use crate::cgroup::programs::explore::DEFAULT_DEPTH;
use crate::cgroup::programs::interrupt;
use crate::cgroup::programs::job::{Job, Stop};
use crate::cgroup::programs::schedule::fault_named;
use crate::engine::Settings;
use crate::error::Result;
use crate::report::{Report, printable};

/// As `timeout` and a shell have them.
const TIMED_OUT: u8 = 124;
const OVER_A_LIMIT: u8 = 125;
const CANNOT_START: u8 = 127;
pub const SIGNALLED: u8 = 128;

#[derive(Args)]
pub struct Program {
    /// 5.10, 6.1 or 6.12
    #[arg(long, value_name = "VERSION", default_value_t)]
    kernel: Kernel,
    /// v2, v1 or hybrid
    #[arg(long, default_value_t)]
    layout: Layout,
    /// The machine's CPUs
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..=i64::from(CPUS_MAX)))]
    cpus: u16,
    /// The machine's memory
    #[arg(long, value_name = "SIZE", default_value = "8G", value_parser = bytes)]
    memory: u64,
    /// A disk for the io controller's files to name; may be repeated
    #[arg(long, value_name = "MAJOR:MINOR", value_parser = disk)]
    disk: Vec<(u32, u32)>,
    /// Runs first, as root and with no faults; the processes that it leaves stay
    #[arg(long, value_name = "SHELL-COMMAND")]
    setup: Option<String>,
    /// Start as this user, in the cgroup /delegated, which the user owns
    #[arg(long, value_name = "UID")]
    user: Option<u32>,
    /// Set a usage counter as soon as its file exists; may be repeated
    #[arg(long, value_name = "FILE[:KEY]=VALUE", value_parser = Instruction::setting)]
    set: Vec<Instruction>,
    /// Kill a process for want of memory as soon as this cgroup has one; may be repeated
    #[arg(long, value_name = "CGROUP")]
    oom_kill: Vec<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn bytes(text: &str) -> Result<u64, &'static str> {
    parse_size::Config::new()
        .with_binary()
        .parse_size(text.trim())
        .ok()
        .filter(|bytes| *bytes > 0)
        .ok_or("a size is like 512M or 8G")
}

fn disk(text: &str) -> Result<(u32, u32), &'static str> {
    let numbers = text.trim().split_once(':').and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
    numbers.ok_or("a disk is like 8:0")
}

impl Program {
    fn command(&self, timeout: Option<Duration>) -> Command {
        let world = World::default().kernel(self.kernel).layout(self.layout).cpus(self.cpus);
        let mut command = Command::of(Job {
            world: self.disk.iter().fold(world, |world, (major, minor)| world.disk(*major, *minor)),
            memory: self.memory,
            setup: self.setup.clone(),
            user: self.user,
            instructions: self
                .set
                .iter()
                .cloned()
                .chain(self.oom_kill.iter().cloned().map(Instruction::OomKill))
                .collect(),
            ..Job::new(self.command.clone())
        });
        command.timeout = timeout;
        interrupt::catch();
        command
    }
}

#[derive(Args)]
pub struct Run {
    /// Print each operation on cgroups, with the rule behind each refusal
    #[arg(long)]
    trace: bool,
    /// End the program after this long, with status 124 [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    program: Program,
}

impl Run {
    pub fn run(&self) -> Result<u8> {
        let mut command = self.program.command(self.timeout);
        command.keeping = if self.trace { Keeping::Printed } else { Keeping::None };
        let name = command.job.name();
        let (message, status) = match command.run(Default::default(), &[]) {
            Ok(Ok(output)) => {
                return Ok(output
                    .status
                    .code()
                    .unwrap_or_else(|| i32::from(SIGNALLED) + output.status.signal().unwrap_or(0))
                    as u8);
            }
            Ok(Err(Stop::Interrupted(signal))) => return Ok(SIGNALLED + signal as u8),
            Ok(Err(stop @ Stop::Timeout(_))) => (format!("`{name}` {stop}; --timeout sets another"), TIMED_OUT),
            Ok(Err(stop)) => (format!("`{name}` {stop}"), OVER_A_LIMIT),
            Err(error) if error.is_cannot_start() => (error.to_string(), CANNOT_START),
            Err(error) => return Err(error),
        };
        _ = writeln!(std::io::stderr(), "error: {}", printable(&message));
        Ok(status)
    }
}

#[derive(Args)]
pub struct Explore {
    /// Any of vanish, busy, lag, exit, churn, eintr, short-read, no-memory and no-descriptors, or all, or none
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "all", value_parser = faults)]
    faults: Vec<&'static [&'static str]>,
    /// The most faults in one run
    #[arg(long, value_name = "N", default_value_t = DEFAULT_DEPTH)]
    depth: usize,
    /// The exit statuses that count as success
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "0")]
    allow_exit: Vec<u8>,
    /// Runs after a success, in the same world and with no faults; it must exit with 0
    #[arg(long, value_name = "SHELL-COMMAND")]
    check: Option<String>,
    /// Stop after this many schedules [default: all of them]
    #[arg(long, value_name = "N", value_parser = at_least_one::<NonZeroU64>)]
    cases: Option<NonZeroU64>,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    program: Program,
}

fn faults(name: &str) -> Result<&'static [&'static str], String> {
    match name.trim() {
        "all" => Ok(FAULTS),
        "none" => Ok(&[]),
        _ => fault_named(name).map(|fault| FAULTS.chunks(1).find(|one| one[0] == fault).unwrap_or_default()),
    }
}

impl Explore {
    pub fn run(&self, settings: &Settings) -> Result<Report> {
        let mut command = self.program.command(self.common.timeout);
        command.job.check = self.check.clone();
        let mut search =
            command.explore().faults(self.faults.concat()).depth(self.depth).allow_exit(self.allow_exit.clone());
        search.settings = Settings { cases: self.cases.map(NonZeroU64::get), ..settings.clone() };
        search.run()
    }
}
