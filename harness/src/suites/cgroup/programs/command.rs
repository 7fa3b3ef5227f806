//! Runs a program from a Rust test.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use understudy_model::cgroup::{Cgroupfs, World};
use understudy_sim::cgroup::{Instruction, Keeping, Setting, Simulator};
use understudy_sim::choices::Chooser;

use super::Capture;
use super::explore::Explore;
use super::job::{Job, Limits, OUTPUT_LEN_MAX, Part, Stop, on_own_thread};
use crate::error::{Context, Error, Result};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);

/// An unmodified program that finds a simulated hierarchy at `/sys/fs/cgroup`, and is root there.
///
/// ```
/// use understudy::cgroup::Command;
///
/// let mut output = Command::new("sh")
///     .args(["-c", "cd /sys/fs/cgroup && echo +pids > cgroup.subtree_control && mkdir job"])
///     .output()?;
/// assert!(output.status.success());
/// assert_eq!(output.cgroupfs.read_to_string("job/pids.max").unwrap(), "max\n");
/// # Ok::<(), understudy::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Command {
    pub(crate) job: Job,
    prepared: Option<Cgroupfs>,
    input: Vec<u8>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) keeping: Keeping,
}

/// What a program has done.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// That of its first process.
    pub status: ExitStatus,
    /// With that of the set-up. It is empty after [`Command::status`].
    pub stdout: Vec<u8>,
    /// The same.
    pub stderr: Vec<u8>,
    /// As it was when the first process ended, before the others were killed.
    pub cgroupfs: Cgroupfs,
    /// A line for each of the first 200,000 operations on cgroups, with the rule behind each refusal.
    pub trace: Vec<String>,
    /// The calls that failed because they are not modelled, and the counters that could not be set.
    pub warnings: Vec<String>,
}

impl Command {
    /// A program, which is looked for on the `PATH` unless it has a slash.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self::of(Job::new([program.as_ref().into()]))
    }

    pub(crate) fn of(job: Job) -> Self {
        Self { job, prepared: None, input: Vec::new(), timeout: None, keeping: Keeping::Words }
    }

    /// Adds an argument.
    pub fn arg(&mut self, argument: impl AsRef<OsStr>) -> &mut Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.job.command.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned().into()));
        self
    }

    /// Sets a variable of the environment.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.job.environment.push((name.as_ref().to_owned().into(), Some(value.as_ref().to_owned().into())));
        self
    }

    /// Removes a variable from the environment.
    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.job.environment.push((name.as_ref().to_owned().into(), None));
        self
    }

    /// Sets the working directory, which may be a simulated one.
    pub fn current_dir(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.job.folder = Some(folder.as_ref().into());
        self
    }

    /// Sets what the program reads from its standard input under [`Self::output`].
    pub fn input(&mut self, bytes: impl Into<Vec<u8>>) -> &mut Self {
        self.input = bytes.into();
        self
    }

    /// Starts from empty hierarchies on this machine.
    pub fn world(&mut self, world: World) -> &mut Self {
        (self.job.world, self.prepared) = (world, None);
        self
    }

    /// Starts from this state, on its machine. Its processes exist only in the model.
    pub fn cgroupfs(&mut self, prepared: Cgroupfs) -> &mut Self {
        (self.job.world, self.prepared) = (prepared.world().clone(), Some(prepared));
        self
    }

    /// Sets the machine's memory in bytes. The default is 8 GiB.
    pub fn memory(&mut self, bytes: u64) -> &mut Self {
        self.job.memory = bytes;
        self
    }

    /// Runs a shell command first, as root. The processes that it leaves behind stay.
    pub fn setup(&mut self, script: impl Into<String>) -> &mut Self {
        self.job.setup = Some(script.into());
        self
    }

    /// Starts the program as this user, in the cgroup `/delegated`, which the user owns.
    pub fn user(&mut self, uid: u32) -> &mut Self {
        self.job.user = Some(uid);
        self
    }

    /// Does [`Cgroupfs::set_counter`] once, as soon as the file exists.
    pub fn set_counter(&mut self, path: impl Into<PathBuf>, key: &str, value: u64) -> &mut Self {
        self.job.instructions.push(Instruction::Set(path.into(), key.into(), value));
        self
    }

    /// Does [`Cgroupfs::oom_kill`] once, as soon as this cgroup has a process.
    pub fn oom_kill(&mut self, cgroup: impl Into<PathBuf>) -> &mut Self {
        self.job.instructions.push(Instruction::OomKill(cgroup.into()));
        self
    }

    /// Sets the real time after which a run is ended. The default is an hour, and 10 s when exploring.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.timeout = Some(timeout);
        self
    }

    /// Runs the program, and captures its output. Reaching a limit is an error.
    pub fn output(&mut self) -> Result<Output> {
        let [input, stdout, stderr] = [Capture::new()?, Capture::new()?, Capture::new()?];
        input.refill(&self.input)?;
        let output = self.finish([input.stream()?, stdout.stream()?, stderr.stream()?], &[&stdout, &stderr])?;
        Ok(Output { stdout: stdout.tail(OUTPUT_LEN_MAX), stderr: stderr.tail(OUTPUT_LEN_MAX), ..output })
    }

    /// Runs the program with the caller's own streams.
    pub fn status(&mut self) -> Result<Output> {
        self.finish(Default::default(), &[])
    }

    /// Prepares a search for the faults and races that make the program fail.
    pub fn explore(&mut self) -> Explore {
        Explore::new(self.job.clone(), self.timeout, self.prepared.is_some() || !self.input.is_empty())
    }

    fn finish(&self, streams: [Option<Arc<OwnedFd>>; 3], captures: &[&Capture]) -> Result<Output> {
        self.run(streams, captures)?
            .map_err(|stop| stop.to_string())
            .context(format_args!("`{}` was ended", self.job.name()))
    }

    pub(crate) fn run(
        &self,
        streams: [Option<Arc<OwnedFd>>; 3],
        captures: &[&Capture],
    ) -> Result<Result<Output, Stop>> {
        let setting =
            Setting { prints_complaints: captures.is_empty(), ..self.job.setting(self.prepared.clone(), false) };
        let (job, programs) = (&self.job, self.job.programs(streams, None)?);
        let limits = Limits { timeout: self.timeout.unwrap_or(DEFAULT_TIMEOUT), captures, endless: None };
        on_own_thread(|| {
            let mut simulator = Simulator::start(&programs, false).map_err(Error::not_ready)?;
            let mut server = simulator.boot(&setting, Chooser::default(), self.keeping);
            job.prepare(&mut simulator, &mut server, &limits)?;
            let ending = job.run(Part::Main, &mut simulator, &mut server, &limits)?;
            server.give_up_instructions();
            let (cgroupfs, trace) = (server.state(), server.tree.entries().iter().map(ToString::to_string).collect());
            Ok(ending.map(|status| Output {
                status,
                stdout: Vec::new(),
                stderr: Vec::new(),
                cgroupfs,
                trace,
                warnings: server.complaints,
            }))
        })
    }
}
