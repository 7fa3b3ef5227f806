use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::saved::REPLAY_VARIABLE;
use super::{SavedCase, Subject, Suite, TestOptions, conclude_test};
use crate::error::{Error, Result};
use crate::files::json_files;
use crate::report::Report;

/// A search for the bugs of one or more subjects.
#[must_use = "a check does nothing until `assert_clean` or `run` is called"]
pub struct Check<S: Suite> {
    subjects: Vec<Subject<S>>,
    options: TestOptions,
    corpus: Option<PathBuf>,
}

impl<S: Suite> Check<S> {
    /// A check with the defaults of `understudy check`.
    pub fn new(subjects: impl IntoIterator<Item = Subject<S>>) -> Self {
        Self {
            subjects: Vec::from_iter(subjects),
            options: TestOptions::default(),
            corpus: None,
        }
    }

    /// Chooses the random cases. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.settings.seed = seed;
        self
    }

    /// Sets the number of cases. The default is the whole enumeration, and a third more at random.
    pub fn cases(mut self, cases: u64) -> Self {
        self.options.settings.cases = Some(cases);
        self
    }

    /// Sets the number of threads. The default is one for each core.
    pub fn jobs(mut self, jobs: usize) -> Self {
        self.options.settings.jobs = NonZeroUsize::new(jobs).unwrap_or(NonZeroUsize::MIN);
        self
    }

    /// Sets how long one answer may take. The default is three seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.settings.timeout = timeout;
        self
    }

    /// Treats the findings of an earlier JSON result as known.
    pub fn baseline(mut self, result: impl Into<PathBuf>) -> Self {
        self.options.baseline = Some(result.into());
        self
    }

    /// Also runs this suite's saved cases in a folder, as a run of their own.
    pub fn corpus(self, folder: impl Into<PathBuf>) -> Self {
        Self {
            corpus: Some(folder.into()),
            ..self
        }
    }

    /// Sets where [`Self::assert_clean`] saves cases. The default is `understudy-findings`.
    pub fn save(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.save = folder.into();
        self
    }

    /// Runs the check, and saves nothing.
    ///
    /// If `UNDERSTUDY_REPLAY` names a case that was saved from one of the subjects, that subject
    /// gets this case in place of a search.
    pub fn run(mut self) -> Result<Report> {
        if self.subjects.is_empty() || self.options.settings.cases == Some(0) {
            return Err(Error::new(
                "a check needs at least one subject and one case",
            ));
        }
        self.options.load()?;
        let corpus = self.corpus.as_deref().map(read_corpus::<S>).transpose()?;
        let replay = std::env::var_os(REPLAY_VARIABLE)
            .map(|path| SavedCase::read(path.as_ref()).map(|saved| (saved, path)))
            .transpose()?;
        let mut runs = Vec::new();
        for subject in &self.subjects {
            if let Some((saved, path)) = replay
                .as_ref()
                .filter(|(saved, _)| saved.suite == S::NAME && saved.subject == subject.name)
            {
                runs.push(
                    self.options
                        .settings
                        .replay(subject, saved, path.as_ref())?,
                );
                continue;
            }
            if let Some(saved) = &corpus {
                runs.extend(self.options.settings.corpus(subject, saved)?);
            }
            runs.push(self.options.settings.search(subject)?);
        }
        Ok(Report::new(runs))
    }

    /// Searches with libFuzzer for some time, as `understudy fuzz` does, and saves nothing but the corpus.
    #[cfg(feature = "fuzz")]
    pub fn fuzz(self, time: Duration, corpus: impl AsRef<Path>) -> Result<Report> {
        self.campaign(time, corpus.as_ref(), false)
    }

    #[cfg(feature = "fuzz")]
    pub(super) fn campaign(
        mut self,
        time: Duration,
        corpus: &Path,
        stops_at_first: bool,
    ) -> Result<Report> {
        self.options.load()?;
        let campaign = super::campaign::Campaign {
            time,
            corpus,
            save: None,
            stops_at_first,
            settings: &self.options.settings,
        };
        campaign
            .run(
                self.subjects
                    .into_iter()
                    .map(|subject| std::sync::Arc::new(subject) as _)
                    .collect(),
            )
            .map(Report::new)
    }

    /// Runs the check in a test.
    ///
    /// # Panics
    ///
    /// With the diagnostics that the command would print, if there is a new finding, which is
    /// saved first, or if the check is incomplete or cannot run.
    #[track_caller]
    pub fn assert_clean(self) {
        let folder = self.options.save.clone();
        conclude_test(self.run(), &folder);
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
