//! `frames check`: runs a real program, and judges the subjects at every instruction.

mod choice;
mod claim;
mod conclude;
mod duty;
mod excuses;
mod execution;
mod ledger;
mod native;
mod tables;
mod walkers;
mod witness;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use understudy_model::frames::Arch;
use understudy_sim::cpu::linux::{Ending, Executable, Launch};
use understudy_sim::frames::trace;

use super::Frames;
use super::subjects::TABLES;
use crate::engine::testing::{TestOptions, verdict_methods};
use crate::engine::{SavedCase, Settings, Subject, Suite};
use crate::error::{Context, Error, Result};
use crate::report::{Report, Run};
use crate::setup;
use crate::verdict::Tolerance;
use crate::word;
use execution::Execution;
use witness::Checker;

/// The key under which a saved case holds a [`Job`].
pub const SAVED_KEY: &str = "run";
/// The default budgets: for unwind tables alone, and with a walker, which is much slower.
const TABLES_BUDGET: u64 = 100_000_000;
const WALKERS_BUDGET: u64 = 10_000_000;

/// What to run, and what to check in it.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Job {
    #[serde(with = "word::path")]
    program: PathBuf,
    arguments: Vec<String>,
    environment: Vec<String>,
    #[serde(default, with = "word::optional_path")]
    sysroot: Option<PathBuf>,
    /// The working directory.
    #[serde(with = "word::path")]
    folder: PathBuf,
    /// None means all.
    functions: Vec<String>,
    /// None means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    modules: Vec<String>,
    budget: Option<u64>,
    /// Whether it runs on the host's CPU and kernel.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    native: bool,
}

/// What `understudy frames check` does: runs a Linux program for AArch64, ARM or x86-64, and judges unwind tables or
/// stack walkers at each instruction.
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
    /// Creates a check of an ELF program. By default it judges the unwind tables of the program and of its libraries.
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

    /// Adds arguments to pass to the program.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.job
            .arguments
            .extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets a variable in the program's environment, which is otherwise empty.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.job
            .environment
            .retain(|old| old.split('=').next() != Some(name));
        self.job.environment.push(format!("{name}={value}"));
        self
    }

    /// Sets the folder that is searched first for the program's dynamic loader and libraries.
    pub fn sysroot(mut self, folder: impl Into<PathBuf>) -> Self {
        self.job.sysroot = Some(folder.into());
        self
    }

    /// Limits the check to the instructions of this function, and of any others that are added.
    ///
    /// The name is a symbol or a demangled name, in which `*` stands for any text and `?` for one character.
    pub fn function(mut self, name: &str) -> Self {
        self.job.functions.push(name.trim().to_owned());
        self
    }

    /// Limits the check to the code of this file, and of any others that are added.
    ///
    /// The name is a path, a file's name with or without its version, as in `libc`, or a pattern of those.
    pub fn module(mut self, name: &str) -> Self {
        self.job.modules.push(name.trim().to_owned());
        self
    }

    /// Sets the maximum number of instructions to run. The default is 100 million, or 10 million with a stack walker.
    pub fn budget(mut self, instructions: u64) -> Self {
        self.job.budget = Some(instructions);
        self
    }

    /// Runs the program on the host's own CPU and kernel, so its writes are real. The program must be for x86-64.
    ///
    /// Each instruction is checked the first few times that it runs, in every thread and child. Only `cfi` can be a
    /// subject, and there is no sysroot and no budget. The calling thread must have no child process meanwhile.
    pub fn native(mut self) -> Self {
        self.job.native = true;
        self
    }

    /// Adds a subject, in place of the default `cfi`, which stands for the program's own unwind tables.
    pub fn subject(mut self, subject: Subject<Frames>) -> Self {
        self.subjects.push(subject);
        self
    }

    /// Sets how long a walker may compute or sleep over one backtrace. The default is three seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.settings.timeout = timeout;
        self
    }

    verdict_methods!();

    /// Runs the check and returns its report, without saving any case. A subject's known defects do not fail it.
    ///
    /// If `UNDERSTUDY_REPLAY` names a case that was saved from one of the subjects, that subject gets it in place of the program.
    pub fn run(mut self) -> Result<Report> {
        let settings = self.options.load::<Frames>()?;
        if self.subjects.is_empty() {
            self.subjects = Subject::named(TABLES)?;
        }
        let mut runs = Vec::new();
        if let Some((saved, path)) = SavedCase::from_environment()?
            && saved.has_part(SAVED_KEY)
        {
            for subject in self
                .subjects
                .extract_if(.., |subject| saved.is_of(Frames::NAME, &subject.name))
            {
                let mut run = replay(
                    &saved,
                    &subject,
                    &settings,
                    Tolerance::KnownDefectsBesides(&saved.rule),
                )?;
                saved.note_in(&mut run, &path);
                runs.push(run);
            }
        }
        runs.extend(self.job.check(
            &Vec::from_iter(&self.subjects),
            &settings,
            Tolerance::KnownDefects,
        )?);
        Ok(settings.policy.report(runs))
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
        Ok(settings.policy.report([runs, missing].concat()))
    }
}

pub fn replay(
    saved: &SavedCase,
    subject: &Subject<Frames>,
    settings: &Settings,
    tolerance: Tolerance,
) -> Result<Run> {
    let job: Job = saved.part(SAVED_KEY)?;
    Ok(job.check(&[subject], settings, tolerance)?.remove(0))
}

impl Job {
    /// Makes the paths absolute, so that a saved case replays from anywhere.
    fn settle(&mut self) -> Result<()> {
        let absolute = |path: &Path| path.canonicalize().in_file(path);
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
        let collectors = subjects
            .iter()
            .map(|subject| subject.collector(&settings.policy, tolerance));
        let collectors = collectors.collect::<Result<Vec<_>>>()?;
        let walker = subjects.iter().find(|subject| !subject.is_part_of_input);
        let launch = Launch {
            program: self.program.clone(),
            arguments: self.arguments.clone(),
            environment: self.environment.clone(),
            sysroot: self.sysroot.clone(),
            folder: self.folder.clone(),
            budget: self.budget.unwrap_or(if walker.is_some() {
                WALKERS_BUDGET
            } else {
                TABLES_BUDGET
            }),
        };
        let mut executable = None;
        if self.native {
            native::validate(&self, walker.map(|walker| walker.name.as_str()))?;
        } else {
            executable = Some(Executable::load(&launch).in_file(&self.program)?);
        }
        if subjects.is_empty() {
            return Ok(Vec::new());
        }
        let arch = executable.as_ref().map_or(Arch::X86_64, Executable::arch);
        let mut checker = Checker::new(&self, subjects, settings);
        let trace = match executable {
            Some(executable) => {
                trace(executable, &launch, &mut checker).map_err(Error::caused_by)?
            }
            None => match native::run(&launch, &mut checker)? {
                Ok(trace) => trace,
                Err(obstacle) => {
                    let runs = collectors.into_iter();
                    return runs
                        .map(|collector| conclude::not_run(collector, &obstacle))
                        .collect();
                }
            },
        };
        let (survey, excuses, ledgers) = checker.finish()?;
        if matches!(trace.finished.ending, Ending::Exited(_)) && !trace.finished.has_started {
            let cause = if self.native {
                "its loader could not start it; --env LD_LIBRARY_PATH=FOLDER says where libraries are".into()
            } else {
                format!(
                    "its loader could not start it: {}; --sysroot and --env LD_LIBRARY_PATH=FOLDER say where libraries are",
                    survey.last_output()
                )
            };
            return Err(cause).in_file(&self.program);
        }
        let execution = Execution::new(&self, &survey, &trace, excuses, arch, launch.budget)?;
        let runs = collectors.into_iter().zip(ledgers);
        runs.map(|(collector, ledger)| conclude::run(&execution, collector, ledger))
            .collect()
    }
}
