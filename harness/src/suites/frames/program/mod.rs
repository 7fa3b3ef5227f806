//! `frames check`: runs a real program, and judges the subjects at every instruction.

mod conclude;
mod ledger;
mod tables;
mod walkers;
mod witness;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use understudy_sim::cpu::linux::{Ending, Executable, Launch};
use understudy_sim::frames::trace;

use super::Frames;
use super::subjects::TABLES;
use crate::engine::{Settings, Subject, TestOptions, Tolerance, conclude_test, saved_part};
use crate::error::{Context, Error, Result};
use crate::report::{Report, Run};
use crate::setup;
use witness::Checker;

/// The key under which a saved case holds a [`Job`].
const SAVED_KEY: &str = "run";
/// The default budgets: for unwind tables alone, and with a walker, which is much slower.
const TABLES_BUDGET: u64 = 100_000_000;
const WALKERS_BUDGET: u64 = 10_000_000;

/// What to run, and what to check in it.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Job {
    program: PathBuf,
    arguments: Vec<String>,
    environment: Vec<String>,
    sysroot: Option<PathBuf>,
    /// The working directory.
    folder: PathBuf,
    /// None means all.
    functions: Vec<String>,
    budget: Option<u64>,
}

/// A check of a real Linux program for AArch64, ARM or x86-64.
///
/// ```no_run
/// understudy::frames::Program::new("target/aarch64/driver").function("my_assembly").assert_clean();
/// ```
#[must_use = "a check does nothing until `assert_clean` or `run` is called"]
pub struct Program {
    job: Job,
    subjects: Vec<Subject<Frames>>,
    options: TestOptions,
}

impl Program {
    /// A check of this ELF file's own unwind tables, and of its libraries'.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let job = Job {
            program: path.into(),
            ..Job::default()
        };
        Self {
            job,
            subjects: Vec::new(),
            options: TestOptions::default(),
        }
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.job
            .arguments
            .extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Adds a variable to its environment, which is otherwise empty.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.job
            .environment
            .retain(|old| old.split('=').next() != Some(name));
        self.job.environment.push(format!("{name}={value}"));
        self
    }

    /// Sets the folder under which its loader and libraries are looked for first.
    pub fn sysroot(mut self, folder: impl Into<PathBuf>) -> Self {
        self.job.sysroot = Some(folder.into());
        self
    }

    /// Limits the check to the instructions of this function, and of any others that are added.
    pub fn function(mut self, name: &str) -> Self {
        self.job.functions.push(name.trim().to_owned());
        self
    }

    /// Sets the most instructions to run. The default is 100 million, or 10 million with a walker.
    pub fn budget(mut self, instructions: u64) -> Self {
        self.job.budget = Some(instructions);
        self
    }

    /// Adds a subject, in place of the default `cfi`.
    pub fn subject(mut self, subject: Subject<Frames>) -> Self {
        self.subjects.push(subject);
        self
    }

    /// Sets how long one backtrace may take. The default is three seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.settings.timeout = timeout;
        self
    }

    /// Treats the findings of an earlier JSON result as known.
    pub fn baseline(mut self, result: impl Into<PathBuf>) -> Self {
        self.options.baseline = Some(result.into());
        self
    }

    /// Sets where [`Self::assert_clean`] saves cases. The default is `understudy-findings`.
    pub fn save(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.save = folder.into();
        self
    }

    /// Runs the check, and saves nothing. A subject's known defects do not fail it.
    pub fn run(mut self) -> Result<Report> {
        self.options.load()?;
        if self.subjects.is_empty() {
            self.subjects = Subject::named(TABLES)?;
        }
        Ok(Report::new(self.job.check(
            &Vec::from_iter(&self.subjects),
            &self.options.settings,
            Tolerance::KnownDefects,
        )?))
    }

    /// Runs the check in a test.
    ///
    /// # Panics
    ///
    /// As [`Check::assert_clean`](crate::Check::assert_clean) does.
    #[track_caller]
    pub fn assert_clean(self) {
        let folder = self.options.save.clone();
        conclude_test(self.run(), &folder);
    }

    /// As the command runs it: a subject that is not set up is incomplete, and known defects fail.
    pub(crate) fn check(self, specs: &[String], settings: &Settings) -> Result<Report> {
        let (mut subjects, mut missing) = (Vec::new(), Vec::new());
        for one in setup::select_each::<Frames>(specs, Some(TABLES))? {
            match one.open()? {
                Ok(subject) => subjects.push(subject),
                Err(run) => missing.push(*run),
            }
        }
        let runs = self
            .job
            .check(&Vec::from_iter(&subjects), settings, Tolerance::None)?;
        Ok(Report::new([runs, missing].concat()))
    }
}

pub fn rerun(
    saved: &serde_json::Value,
    subject: &Subject<Frames>,
    settings: &Settings,
    tolerance: Tolerance,
) -> Option<Result<Run>> {
    Some(
        saved_part(saved, SAVED_KEY)?
            .and_then(|job: Job| Ok(job.check(&[subject], settings, tolerance)?.remove(0))),
    )
}

impl Job {
    /// Makes the paths absolute, so that a saved case replays from anywhere.
    fn settle(&mut self) -> Result<()> {
        let absolute = |path: &Path| match path.canonicalize() {
            Ok(whole) if whole.to_str().is_none() => Err("the path is not UTF-8").in_file(path),
            whole => whole.in_file(path),
        };
        self.program = absolute(&self.program)?;
        self.sysroot = self
            .sysroot
            .as_deref()
            .map(absolute)
            .transpose()
            .context("the sysroot")?;
        if let Some(sysroot) = self.sysroot.as_ref().filter(|sysroot| !sysroot.is_dir()) {
            return Err("the sysroot is not a folder").in_file(sysroot);
        }
        if self.folder.as_os_str().is_empty() {
            self.folder = absolute(".".as_ref())?;
        }
        Ok(())
    }

    /// One run for each subject, from one execution.
    fn check(
        mut self,
        subjects: &[&Subject<Frames>],
        settings: &Settings,
        tolerance: Tolerance,
    ) -> Result<Vec<Run>> {
        self.settle()?;
        subjects
            .iter()
            .try_for_each(|subject| subject.check_defects())?;
        let started = Instant::now();
        let has_walker = subjects
            .iter()
            .any(|subject| subject.spec.as_deref() != Some(TABLES));
        let launch = Launch {
            program: self.program.clone(),
            arguments: self.arguments.clone(),
            environment: self.environment.clone(),
            sysroot: self.sysroot.clone(),
            folder: self.folder.clone(),
            budget: self.budget.unwrap_or(if has_walker {
                WALKERS_BUDGET
            } else {
                TABLES_BUDGET
            }),
        };
        let executable = Executable::load(&launch).in_file(&self.program)?;
        if subjects.is_empty() {
            return Ok(Vec::new());
        }
        let arch = executable.arch();
        let mut checker = Checker::new(&self, subjects, settings);
        let trace = trace(executable, &launch, &mut checker).map_err(Error::new)?;
        let (survey, ledgers) = checker.finish()?;
        if matches!(trace.finished.ending, Ending::Exited(_)) && !trace.finished.has_started {
            return Err(format!(
                "its loader could not start it: {}; --sysroot and --env LD_LIBRARY_PATH=FOLDER say where libraries are",
                survey.last_output()
            ))
            .in_file(&self.program);
        }
        let outcome = conclude::Outcome::new(&self, &survey, &trace, arch, launch.budget)?;
        let seconds = Run::seconds_since(started);
        let runs = subjects.iter().zip(ledgers).map(|(subject, ledger)| {
            Ok(Run {
                seconds,
                ..outcome.run(subject, ledger, tolerance)?
            })
        });
        runs.collect()
    }
}
