use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::conclude::{Tolerance, conclude};
use super::plan::Plan;
use super::saved::{REPLAY_VARIABLE, note_replay};
use super::search::search;
use super::{Baseline, SavedCase, Subject, Suite, save_findings};
use crate::error::{Context, Error, Result};
use crate::files::json_files;
use crate::report::{Outcome, Report, Run};

pub const DEFAULT_SAVE_FOLDER: &str = "understudy-findings";

/// How runs are made.
#[derive(Clone)]
pub struct Settings {
    pub seed: u64,
    pub cases: Option<u64>,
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
        let generated = || self.run(subject, &Plan::generated(self.seed, self.cases), Tolerance::KnownDefects);
        S::own_search(subject, self).unwrap_or_else(generated)
    }

    /// Judges the given cases as they are.
    pub fn judge<S: Suite>(&self, subject: &Subject<S>, cases: &[S::Case], tolerance: Tolerance) -> Result<Run> {
        self.run(subject, &Plan::Given(cases), tolerance)
    }

    /// Runs the case of a file again.
    pub fn replay<S: Suite>(&self, subject: &Subject<S>, saved: &SavedCase, path: &Path) -> Result<Run> {
        let tolerance = Tolerance::KnownDefectsBesides(&saved.rule);
        let mut run = match S::rerun(&saved.case, subject, self, tolerance) {
            Some(run) => run.map_err(|error| error.about(&path.to_string_lossy()))?,
            None => self.judge(subject, &[saved.case::<S>(path)?], tolerance)?,
        };
        for finding in run.findings.iter_mut().filter(|_| subject.spec == saved.spec) {
            note_replay(finding, path, subject.spec.is_some());
        }
        Ok(run)
    }

    /// Runs saved cases: those that name a whole input one by one, and the rest together.
    fn corpus<S: Suite>(&self, subject: &Subject<S>, saved: &[(SavedCase, PathBuf)]) -> Result<Vec<Run>> {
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

    fn run<S: Suite>(&self, subject: &Subject<S>, plan: &Plan<S>, tolerance: Tolerance) -> Result<Run> {
        subject.check_defects()?;
        let started = Instant::now();
        let mut run = conclude(subject, plan, search(subject, plan, self)?, self, tolerance)?;
        run.seconds = Run::seconds_since(started);
        Ok(run)
    }

    /// It draws only on a terminal.
    pub fn progress_bar(&self, len: u64, label: String) -> ProgressBar {
        match ProgressStyle::with_template("{msg:30!} {wide_bar} {human_pos}/{human_len} {eta:>4}") {
            Ok(style) if self.show_progress => ProgressBar::new(len).with_style(style).with_message(label),
            _ => ProgressBar::hidden(),
        }
    }

    /// The same, for work of unknown length.
    pub fn counter(&self, unit: &str) -> ProgressBar {
        match ProgressStyle::with_template("{spinner} {human_pos} {msg}") {
            Ok(style) if self.show_progress => ProgressBar::no_length().with_style(style).with_message(unit.to_owned()),
            _ => ProgressBar::hidden(),
        }
    }
}

/// A search for the bugs of one or more subjects.
#[must_use = "a check does nothing until `assert_clean` or `run` is called"]
pub struct Check<S: Suite> {
    subjects: Vec<Subject<S>>,
    settings: Settings,
    baseline: Option<PathBuf>,
    corpus: Option<PathBuf>,
    save: PathBuf,
}

impl<S: Suite> Check<S> {
    /// A check with the defaults of `understudy check`.
    pub fn new(subjects: impl IntoIterator<Item = Subject<S>>) -> Self {
        Self {
            subjects: Vec::from_iter(subjects),
            settings: Settings::default(),
            baseline: None,
            corpus: None,
            save: DEFAULT_SAVE_FOLDER.into(),
        }
    }

    /// Chooses the random cases. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// Sets the number of cases. The default is the whole enumeration, and a third more at random.
    pub fn cases(mut self, cases: u64) -> Self {
        self.settings.cases = Some(cases);
        self
    }

    /// Sets the number of threads. The default is one for each core.
    pub fn jobs(mut self, jobs: usize) -> Self {
        self.settings.jobs = NonZeroUsize::new(jobs).unwrap_or(NonZeroUsize::MIN);
        self
    }

    /// Sets how long one answer may take. The default is three seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// Treats the findings of an earlier JSON result as known.
    pub fn baseline(self, result: impl Into<PathBuf>) -> Self {
        Self { baseline: Some(result.into()), ..self }
    }

    /// Also runs this suite's saved cases in a folder, as a run of their own.
    pub fn corpus(self, folder: impl Into<PathBuf>) -> Self {
        Self { corpus: Some(folder.into()), ..self }
    }

    /// Sets where [`Self::assert_clean`] saves cases. The default is `understudy-findings`.
    pub fn save(self, folder: impl Into<PathBuf>) -> Self {
        Self { save: folder.into(), ..self }
    }

    /// Runs the check, and saves nothing.
    ///
    /// If `UNDERSTUDY_REPLAY` names a case that was saved from one of the subjects, that subject
    /// gets this case in place of a search.
    pub fn run(mut self) -> Result<Report> {
        if self.subjects.is_empty() || self.settings.cases == Some(0) {
            return Err(Error::new("a check needs at least one subject and one case"));
        }
        if let Some(path) = &self.baseline {
            self.settings.baseline = Baseline::read(path)?;
        }
        let corpus = self.corpus.as_deref().map(read_corpus::<S>).transpose()?;
        let replay = std::env::var_os(REPLAY_VARIABLE)
            .map(|path| SavedCase::read(path.as_ref()).map(|saved| (saved, path)))
            .transpose()?;
        let mut runs = Vec::new();
        for subject in &self.subjects {
            if let Some((saved, path)) =
                replay.as_ref().filter(|(saved, _)| saved.suite == S::NAME && saved.subject == subject.name)
            {
                runs.push(self.settings.replay(subject, saved, path.as_ref())?);
                continue;
            }
            if let Some(saved) = &corpus {
                runs.extend(self.settings.corpus(subject, saved)?);
            }
            runs.push(self.settings.search(subject)?);
        }
        Ok(Report::new(runs))
    }

    /// Runs the check in a test.
    ///
    /// # Panics
    ///
    /// With the diagnostics that the command would print, if there is a new finding, which is
    /// saved first, or if the check is incomplete or cannot run.
    #[track_caller]
    pub fn assert_clean(self) {
        let folder = self.save.clone();
        conclude_test(self.run(), &folder);
    }
}

/// Prints a clean report, and panics with anything else.
#[track_caller]
pub fn conclude_test(result: Result<Report>, folder: &Path) {
    match result {
        Ok(report) if report.outcome == Outcome::Clean => print!("{report}"),
        Ok(report) => fail(report, folder),
        Err(error) => panic!("understudy: {error}"),
    }
}

/// Saves a report's new findings, and panics with it.
#[track_caller]
pub(super) fn fail(mut report: Report, folder: &Path) -> ! {
    // A test runs in its package's folder, which need not be where its output is read.
    let saved = std::path::absolute(folder)
        .in_file(folder)
        .and_then(|folder| save_findings(&mut report, &folder, |finding| finding.fails));
    match saved {
        Ok(()) => panic!("\n{report}"),
        Err(error) => panic!("\n{report}error: {error}"),
    }
}

fn read_corpus<S: Suite>(folder: &Path) -> Result<Vec<(SavedCase, PathBuf)>> {
    let mut cases = Vec::new();
    for path in json_files(folder)? {
        let saved = SavedCase::read(&path)?;
        cases.extend((saved.suite == S::NAME).then_some((saved, path)));
    }
    Ok(cases)
}
