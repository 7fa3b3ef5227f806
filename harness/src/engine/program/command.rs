//! Runs a program from a Rust test.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use understudy_model::machine::journal::Keeping;
use understudy_sim::process::{Execution, Supervisor};

use super::job::Start;
use super::limits::OUTPUT_LEN_MAX;
use super::{Capture, Child, Ended, Explore, Job, Limits, Manner, Part, Stop, Surroundings};
use crate::engine::threads::on_own_thread;
use crate::error::{Error, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);

/// An unmodified program in simulated surroundings: a `cgroup::Command` or a `gds::Command`.
#[derive(Clone, Debug)]
pub struct Command<W> {
    pub(crate) job: Job<W>,
    input: Vec<u8>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) keeping: Keeping,
    /// What a search calls it, unless that is its file name.
    pub(crate) name: Option<String>,
}

impl<W: Surroundings> Command<W> {
    /// Creates a command for a program, which is looked up on the `PATH` unless its name has a slash.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self::of(Job::new([program.as_ref().into()]))
    }

    pub(crate) fn of(job: Job<W>) -> Self {
        Self {
            job,
            input: Vec::new(),
            timeout: None,
            keeping: Keeping::Words,
            name: None,
        }
    }

    /// Adds an argument to pass to the program.
    pub fn arg(&mut self, argument: impl AsRef<OsStr>) -> &mut Self {
        self.args([argument])
    }

    /// Adds several arguments to pass to the program.
    pub fn args(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.job.command.extend(
            arguments
                .into_iter()
                .map(|argument| argument.as_ref().to_owned().into()),
        );
        self
    }

    /// Sets an environment variable for the program.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.job.environment.push((
            name.as_ref().to_owned().into(),
            Some(value.as_ref().to_owned().into()),
        ));
        self
    }

    /// Removes a variable from the environment.
    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.job
            .environment
            .push((name.as_ref().to_owned().into(), None));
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

    /// Sets a shell command that runs before the program, with no faults. Processes that it leaves behind keep running.
    pub fn setup(&mut self, script: impl Into<String>) -> &mut Self {
        self.job.setup = Some(script.into());
        self
    }

    /// Sets the real time after which a run is ended. The default is an hour. When exploring it is 10 s, and counts
    /// only the time in which the program computes or sleeps.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.timeout = Some(timeout);
        self
    }

    /// Runs the program to its end, and captures its output. It fails if the run reaches a limit, such as the
    /// [timeout](Self::timeout), but not for a nonzero exit status.
    pub fn output(&mut self) -> Result<W::Output> {
        let [input, stdout, stderr] = [Capture::new()?, Capture::new()?, Capture::new()?];
        input.refill(&self.input)?;
        self.finish(
            [input.stream()?, stdout.stream()?, stderr.stream()?],
            &[&stdout, &stderr],
        )
    }

    /// Runs the program to its end with the caller's standard streams, so the result's `stdout` and `stderr` are empty.
    pub fn status(&mut self) -> Result<W::Output> {
        self.finish(Default::default(), &[])
    }

    /// Starts the program with a pipe for each of its streams, and returns at once.
    pub fn spawn(&mut self) -> Result<Child<W>> {
        Child::start(self.clone())
    }

    /// Prepares a search for the faults and races that make the program fail.
    pub fn explore(&mut self) -> Explore<W> {
        let search = Explore::new(self.job.clone(), self.timeout, !self.input.is_empty());
        match &self.name {
            Some(name) => search.name(name),
            None => search,
        }
    }

    fn finish(
        &self,
        streams: [Option<Arc<OwnedFd>>; 3],
        captures: &[&Capture],
    ) -> Result<W::Output> {
        self.output_of(self.run(streams, captures)?)
    }

    /// For a [`Child`], which has each of these signals sent to the program.
    pub(super) fn finish_piped(
        &self,
        streams: [Option<Arc<OwnedFd>>; 3],
        signals: Receiver<i32>,
    ) -> Result<W::Output> {
        self.output_of(self.supervise(streams, &[], Some(signals))?)
    }

    fn output_of(&self, ending: Result<(ExitStatus, W::Output), Stop>) -> Result<W::Output> {
        match ending {
            Ok((_, output)) => Ok(output),
            Err(stop) => Err(Error::new(format!(
                "`{}` was ended: {stop}",
                self.job.name()
            ))),
        }
    }

    /// `captures` is standard output and standard error, or nothing.
    pub(crate) fn run(
        &self,
        streams: [Option<Arc<OwnedFd>>; 3],
        captures: &[&Capture],
    ) -> Result<Result<(ExitStatus, W::Output), Stop>> {
        self.supervise(streams, captures, None)
    }

    fn supervise(
        &self,
        streams: [Option<Arc<OwnedFd>>; 3],
        captures: &[&Capture],
        signals: Option<Receiver<i32>>,
    ) -> Result<Result<(ExitStatus, W::Output), Stop>> {
        let manner = Manner {
            execution: Execution::Parallel,
            keeping: self.keeping,
            prints: captures.is_empty() && signals.is_none(),
        };
        let (job, programs) = (&self.job, self.job.programs(streams, None)?);
        let limits = Limits {
            timeout: self.timeout.unwrap_or(DEFAULT_TIMEOUT),
            captures,
            endless: None,
        };
        on_own_thread(move || {
            let mut simulator = job
                .surroundings
                .start(&programs, Execution::Parallel)
                .map_err(Error::not_ready_because)?;
            let mut server = job.surroundings.boot(
                &mut simulator,
                job.surroundings.chooser_of_single_run(),
                manner,
            );
            job.prepare(W::supervisor(&mut simulator), &mut server, &limits)?;
            let pass_signals_on = |supervisor: &mut Supervisor, _: &mut W::Server| {
                for signal in signals.iter().flat_map(Receiver::try_iter) {
                    supervisor.signal(signal);
                }
                None
            };
            let ending = job.run_from(
                Start::Beginning(Part::Main),
                W::supervisor(&mut simulator),
                &mut server,
                &limits,
                pass_signals_on,
            )?;
            let [stdout, stderr] = [0, 1].map(|index| {
                captures
                    .get(index)
                    .map(|own| own.tail(OUTPUT_LEN_MAX))
                    .unwrap_or_default()
            });
            Ok(ending.map(|status| {
                (
                    status,
                    W::output(
                        server,
                        W::supervisor(&mut simulator).proc_fs(),
                        Ended {
                            status,
                            stdout,
                            stderr,
                        },
                    ),
                )
            }))
        })
    }
}
