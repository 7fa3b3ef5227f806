use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::engine::testing::{TestOptions, verdict_methods};
use crate::engine::{SavedCase, Searchable, Settings, Subject, search};
use crate::error::{Error, Result};
use crate::files::json_files;
use crate::replay;
use crate::report::{Report, Run};

/// A search for the bugs of one or more subjects. It generates cases, judges each answer, and shrinks the cases that
/// fail.
///
/// Create one with [`Subject::check`] or [`Check::new`], and finish with [`Check::assert_clean`] or [`Check::run`].
#[must_use = "a check does nothing until `assert_clean` or `run` is called"]
pub struct Check<S: Searchable> {
    subjects: Vec<Subject<S>>,
    options: TestOptions,
    corpus: Option<PathBuf>,
}

impl<S: Searchable> Subject<S> {
    /// Creates a [`Check`] of this subject alone, with the default settings.
    pub fn check(self) -> Check<S> {
        Check::new([self])
    }
}

impl<S: Searchable> Check<S> {
    /// Creates a check of these subjects, with the defaults of `understudy check`.
    pub fn new(subjects: impl IntoIterator<Item = Subject<S>>) -> Self {
        Self {
            subjects: Vec::from_iter(subjects),
            options: TestOptions::default(),
            corpus: None,
        }
    }

    /// Sets the seed from which the random cases are drawn. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.settings.seed = seed;
        self
    }

    /// Sets the number of cases to generate, which must be at least 1. The default is every case of the suite's
    /// enumeration, and a third more at random.
    pub fn cases(mut self, cases: u64) -> Self {
        self.options.settings.cases = Some(cases);
        self
    }

    /// Sets the number of cases that run in parallel. The default is one for each core, and 0 is taken as 1.
    pub fn jobs(mut self, jobs: usize) -> Self {
        self.options.settings.jobs = NonZeroUsize::new(jobs).unwrap_or(NonZeroUsize::MIN);
        self
    }

    /// Sets how long one answer may take, counting only the time in which the subject computes or sleeps.
    /// The default is three seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.settings.timeout = timeout;
        self
    }

    verdict_methods!();

    /// Also runs this suite's saved cases in a folder, as a run of their own.
    pub fn corpus(self, folder: impl Into<PathBuf>) -> Self {
        Self {
            corpus: Some(folder.into()),
            ..self
        }
    }

    /// Runs the check and returns its report, without saving any case. A finding is part of the report; an error means
    /// that the check could not run, as when the baseline cannot be read.
    ///
    /// If `UNDERSTUDY_REPLAY` names a case that was saved from one of the subjects, that subject
    /// gets this case in place of a search.
    pub fn run(mut self) -> Result<Report> {
        let settings = self.settings()?;
        let corpus = self.corpus.as_deref().map(read_cases::<S>).transpose()?;
        let mut runs = self.replay_from_environment(&settings)?;
        for subject in &self.subjects {
            if let Some(files) = &corpus {
                runs.extend(replay::corpus(subject, files, &settings)?);
            }
            runs.push(search::search(subject, &settings)?);
        }
        Ok(settings.policy.report(runs))
    }

    /// Runs a saved case on every subject in place of a search, as `understudy replay` does. If `path` is a folder, it
    /// runs all of this suite's cases there.
    pub fn replay(self, path: impl AsRef<Path>) -> Result<Report> {
        let settings = self.settings()?;
        let mut runs = Vec::new();
        for (saved, file) in read_cases::<S>(path.as_ref())? {
            for subject in &self.subjects {
                runs.push(replay::on_subject(subject, &saved, &file, &settings)?);
            }
        }
        Ok(settings.policy.report(runs))
    }

    /// Searches with libFuzzer for `time`, as `understudy fuzz` does. It keeps the fuzzer's inputs in the folder
    /// `corpus`, and saves nothing else.
    #[cfg(feature = "fuzz")]
    pub fn fuzz(mut self, time: Duration, corpus: impl AsRef<Path>) -> Result<Report> {
        let settings = self.settings()?;
        let mut runs = self.replay_from_environment(&settings)?;
        let campaign = crate::engine::campaign::Campaign {
            time,
            corpus: corpus.as_ref(),
            save: None,
            stops_at_first: false,
            settings: &settings,
        };
        let targets = self
            .subjects
            .into_iter()
            .map(|subject| std::sync::Arc::new(subject) as _);
        runs.extend(campaign.run(targets.collect())?);
        Ok(settings.policy.report(runs))
    }

    fn settings(&self) -> Result<Settings> {
        if self.subjects.is_empty() || self.options.settings.cases == Some(0) {
            return Err(Error::new(
                "a check needs at least one subject and one case",
            ));
        }
        self.options.load::<S>()
    }

    /// Takes out the subjects that `UNDERSTUDY_REPLAY` has a case for, and runs it on them.
    fn replay_from_environment(&mut self, settings: &Settings) -> Result<Vec<Run>> {
        let Some((saved, path)) = SavedCase::from_environment()? else {
            return Ok(Vec::new());
        };
        let own = self
            .subjects
            .extract_if(.., |subject| saved.is_of(S::NAME, &subject.name));
        own.map(|subject| replay::on_subject(&subject, &saved, &path, settings))
            .collect()
    }
}

fn read_cases<S: Searchable>(folder: &Path) -> Result<Vec<(SavedCase, PathBuf)>> {
    let mut cases = Vec::new();
    for path in json_files(folder)? {
        let saved = SavedCase::read(&path)?;
        if saved.suite == S::NAME {
            cases.push((saved, path));
        }
    }
    Ok(cases)
}
