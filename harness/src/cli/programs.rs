//! The arguments of `run` and `explore`, for any suite.

use std::ffi::OsString;
use std::io::Write;
use std::num::NonZeroU64;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use clap::Args;
use understudy_model::Fault;
use understudy_model::machine::journal::Keeping;

use super::arguments::Common;
use super::results::report;
use super::values;
use crate::engine::program::{Command, DEFAULT_DEPTH, Job, Stop, Surroundings, terminal};
use crate::engine::{Settings, interrupt};
use crate::error::{Error, Result};
use crate::report::{Report, Shard, printable};

/// As `timeout` and a shell have them.
const TIMED_OUT: u8 = 124;
const OVER_A_LIMIT: u8 = 125;
const CANNOT_START: u8 = 127;
const SIGNALLED: u8 = 128;

/// A suite's options for what it simulates.
pub trait WorldOptions: Args {
    type Surroundings: Surroundings;
    /// Those that `run` has, and `explore` does not.
    type RunOptions: Args;

    fn surroundings(&self) -> Self::Surroundings;

    fn configure_run(
        options: &Self::RunOptions,
        command: &mut Command<Self::Surroundings>,
    ) -> Result<()>;

    /// The status of `run`, if that is not the program's own.
    fn verdict(
        _options: &Self::RunOptions,
        _output: &<Self::Surroundings as Surroundings>::Output,
    ) -> Option<u8> {
        None
    }
}

#[derive(Args)]
pub struct Program<O: WorldOptions> {
    #[command(flatten)]
    world: O,
    /// Runs first, with no faults; the processes that it leaves stay
    #[arg(long, value_name = "SHELL-COMMAND")]
    setup: Option<String>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl<O: WorldOptions> Program<O> {
    fn command(&self, timeout: Option<Duration>) -> Result<Command<O::Surroundings>> {
        let mut job = Job::new(self.command.clone());
        job.setup.clone_from(&self.setup);
        job.surroundings = self.world.surroundings();
        let mut command = Command::of(job);
        command.timeout = timeout;
        interrupt::catch()?;
        Ok(command)
    }
}

#[derive(Args)]
pub struct Run<O: WorldOptions> {
    /// Print each simulated operation, with the rule behind each refusal
    #[arg(long)]
    trace: bool,
    /// End the program after this long, with status 124 [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    own: O::RunOptions,
    #[command(flatten)]
    program: Program<O>,
}

impl<O: WorldOptions> Run<O> {
    pub fn run(&self) -> Result<u8> {
        let mut command = self.program.command(self.timeout)?;
        O::configure_run(&self.own, &mut command)?;
        command.keeping = if self.trace {
            Keeping::Printed
        } else {
            Keeping::None
        };
        terminal::catch()?;
        let name = command.job.name();
        let (message, status) = match command.run(Default::default(), &[]) {
            Ok(Ok((status, output))) => {
                if let Some(signal) = status.signal() {
                    terminal::follow_death(signal);
                }
                if let Some(verdict) = O::verdict(&self.own, &output) {
                    return Ok(verdict);
                }
                return Ok(status
                    .code()
                    .unwrap_or_else(|| i32::from(SIGNALLED) + status.signal().unwrap_or(0))
                    as u8);
            }
            Ok(Err(Stop::Interrupted(signal))) => return Ok(SIGNALLED + signal as u8),
            Ok(Err(stop @ Stop::Timeout(_))) => (
                format!("`{name}` {stop}; --timeout sets another"),
                TIMED_OUT,
            ),
            Ok(Err(stop)) => (format!("`{name}` {stop}"), OVER_A_LIMIT),
            Err(error) if error.is_cannot_start() => (error.to_string(), CANNOT_START),
            Err(error) => return Err(error),
        };
        let _ = writeln!(std::io::stderr(), "error: {}", printable(&message));
        Ok(status)
    }
}

#[derive(Args)]
pub struct Explore<O: WorldOptions> {
    /// Any of the faults or groups below, or all, or none
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "default"
    )]
    faults: Vec<String>,
    /// Let faults touch only what is at or below this path; may be repeated
    #[arg(long, value_name = "PATH")]
    faults_in: Vec<String>,
    /// Stop after this long, and spend half of it on random schedules if there are races or too many to finish
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    time: Option<Duration>,
    /// Chooses the random schedules
    #[arg(long, value_name = "N", default_value_t = 0, requires = "time")]
    seed: u64,
    /// Run every schedule, even one that can change nothing or that starts from a known state
    #[arg(long)]
    no_reduction: bool,
    /// Start every schedule from the beginning
    #[arg(long)]
    no_snapshots: bool,
    /// The most faults in one run
    #[arg(long, value_name = "N", default_value_t = DEFAULT_DEPTH)]
    depth: usize,
    /// The exit statuses that count as success
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "0", value_parser = values::exit_status)]
    allow_exit: Vec<u8>,
    /// The exit statuses by which the program honestly gives up after a fault
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = values::exit_status)]
    allow_failure: Vec<u8>,
    /// What reports and baselines call the command [default: the program's name, with an interpreter's script]
    #[arg(long)]
    name: Option<String>,
    /// Runs after a success, in the same world and with no faults; it must exit with 0
    #[arg(long, value_name = "SHELL-COMMAND")]
    check: Option<String>,
    /// Stop after this many schedules [default: all of them]
    #[arg(long, value_name = "N", value_parser = values::count)]
    cases: Option<NonZeroU64>,
    /// Run every Nth schedule of the last depth, counting from 1; `report` joins the results
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    program: Program<O>,
}

impl<O: WorldOptions> Explore<O> {
    pub fn run(&self) -> Result<u8> {
        if self.common.baseline.is_some() && self.shard.is_some_and(|shard| shard != Shard::WHOLE) {
            return Err(Error::new(
                "give --baseline to `report`, and not to a shard: its failure may be a known one, by a schedule that another shard has",
            ));
        }
        report(&self.common, [], |settings| self.search(settings))
    }

    fn search(&self, settings: &Settings) -> Result<Report> {
        let mut command = self.program.command(self.common.timeout)?;
        command.job.check = self.check.clone();
        let mut search = command
            .explore()
            .faults(&self.faults)
            .depth(self.depth)
            .allow_exit(self.allow_exit.clone())
            .allow_failure(self.allow_failure.clone());
        if let Some(name) = &self.name {
            search = search.name(name);
        }
        for path in &self.faults_in {
            search = search.faults_in(path);
        }
        if let Some(time) = self.time {
            search = search.time(time);
        }
        search.reduces = !self.no_reduction;
        search.resumes = !self.no_snapshots;
        let run = search.search(&Settings {
            seed: self.seed,
            cases: self.cases.map(NonZeroU64::get),
            shard: self.shard.unwrap_or(Shard::WHOLE),
            ..settings.clone()
        })?;
        Ok(settings.policy.report(vec![run]))
    }
}

/// The end of the help of `explore`.
pub fn explore_help<W: Surroundings>(example: &str) -> String {
    let (grave, survivable): (Vec<Fault>, Vec<Fault>) =
        W::FAULTS.iter().partition(|fault| fault.is_grave());
    let mut help = format!(
        "Faults to survive: {}\nFaults after which to give up: {}\n",
        Fault::list(&survivable),
        Fault::list(&grave)
    );
    let rivals = Vec::from_iter(
        W::FAULTS
            .iter()
            .copied()
            .filter(|fault| fault.needs_rival()),
    );
    let rare = Vec::from_iter(
        W::FAULTS
            .iter()
            .copied()
            .filter(|fault| !fault.is_default()),
    );
    if !rare.is_empty() {
        help += &format!("The group default is all but {}\n", Fault::list(&rare));
    }
    if !rivals.is_empty() {
        help += &format!(
            "The group rivals is {}, and the group kernel is the rest of default\n",
            Fault::list(&rivals)
        );
    }
    format!("{help}Example: {example}")
}
