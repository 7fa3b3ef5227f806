use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::conclude::{Tolerance, conclude};
use super::plan::Plan;
use super::saved::note_replay;
use super::search::search;
use super::{Baseline, SavedCase, Subject, Suite};
use crate::error::Result;
use crate::report::{Run, Shard};

/// How runs are made.
#[derive(Clone)]
pub struct Settings {
    pub seed: u64,
    pub cases: Option<u64>,
    pub shard: Shard,
    pub jobs: NonZeroUsize,
    pub timeout: Duration,
    pub baseline: Baseline,
    pub show_progress: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let jobs = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Self {
            seed: 0,
            cases: None,
            shard: Shard::WHOLE,
            jobs,
            timeout: Duration::from_secs(3),
            baseline: Baseline::default(),
            show_progress: false,
        }
    }
}

impl Settings {
    /// Searches generated cases.
    pub fn search<S: Suite>(&self, subject: &Subject<S>) -> Result<Run> {
        let generated = || {
            let run = self.run(
                subject,
                &Plan::generated(self.seed, self.cases, self.shard),
                Tolerance::KnownDefects,
            )?;
            let cases = self
                .cases
                .map(|cases| format!(" --cases {cases}"))
                .unwrap_or_default();
            Ok(run.into_shard(self.shard, format!("check --seed {}{cases}", self.seed)))
        };
        self.own_search(subject).unwrap_or_else(generated)
    }

    /// The run of a subject that searches a space of its own. That is not split, so it counts for the first shard.
    pub fn own_search<S: Suite>(&self, subject: &Subject<S>) -> Option<Result<Run>> {
        let share = |run: Run| {
            if self.shard.index == 1 {
                run
            } else {
                Run {
                    cases: 0,
                    findings: Vec::new(),
                    ..run
                }
            }
        };
        Some(
            S::own_search(subject, self)?
                .map(|run| share(run).into_shard(self.shard, "models".into())),
        )
    }

    /// Judges the given cases as they are.
    pub fn judge<S: Suite>(
        &self,
        subject: &Subject<S>,
        cases: &[S::Case],
        tolerance: Tolerance,
    ) -> Result<Run> {
        self.run(subject, &Plan::Given(cases), tolerance)
    }

    /// Runs the case of a file again.
    pub fn replay<S: Suite>(
        &self,
        subject: &Subject<S>,
        saved: &SavedCase,
        path: &Path,
    ) -> Result<Run> {
        let tolerance = Tolerance::KnownDefectsBesides(&saved.rule);
        let mut run = match S::rerun(&saved.case, subject, self, tolerance) {
            Some(run) => run.map_err(|error| error.about(&path.to_string_lossy()))?,
            None => self.judge(subject, &[saved.case::<S>(path)?], tolerance)?,
        };
        for finding in run
            .findings
            .iter_mut()
            .filter(|_| subject.spec == saved.spec)
        {
            note_replay(finding, path, subject.spec.is_some());
        }
        Ok(run)
    }

    /// Runs saved cases: those that name a whole input one by one, and the rest together.
    pub(super) fn corpus<S: Suite>(
        &self,
        subject: &Subject<S>,
        saved: &[(SavedCase, PathBuf)],
    ) -> Result<Vec<Run>> {
        let (mut runs, mut cases) = (Vec::new(), Vec::new());
        for (saved, path) in saved {
            match S::rerun(&saved.case, subject, self, Tolerance::KnownDefects) {
                Some(run) => runs.push(run?),
                None => cases.push(saved.case::<S>(path)?),
            }
        }
        runs.insert(0, self.judge(subject, &cases, Tolerance::KnownDefects)?);
        Ok(runs)
    }

    fn run<S: Suite>(
        &self,
        subject: &Subject<S>,
        plan: &Plan<S>,
        tolerance: Tolerance,
    ) -> Result<Run> {
        subject.check_defects()?;
        let started = Instant::now();
        let mut run = conclude(subject, plan, search(subject, plan, self)?, self, tolerance)?;
        run.seconds = Run::seconds_since(started);
        Ok(run)
    }

    /// It draws only on a terminal.
    pub fn progress_bar(&self, len: u64, label: String) -> ProgressBar {
        match ProgressStyle::with_template("{msg:30!} {wide_bar} {human_pos}/{human_len} {eta:>4}")
        {
            Ok(style) if self.show_progress => {
                ProgressBar::new(len).with_style(style).with_message(label)
            }
            _ => ProgressBar::hidden(),
        }
    }

    /// The same, for work of unknown length.
    pub fn counter(&self, unit: &str) -> ProgressBar {
        match ProgressStyle::with_template("{spinner} {human_pos} {msg}") {
            Ok(style) if self.show_progress => ProgressBar::no_length()
                .with_style(style)
                .with_message(unit.to_owned()),
            _ => ProgressBar::hidden(),
        }
    }
}
