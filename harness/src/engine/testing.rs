//! What the builders for Rust tests share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Settings, Suite, host, rules, save_findings};
use crate::error::{Context, Error, Result};
use crate::report::{Outcome, Report};
use crate::verdict::{Baseline, Ignore};

pub const DEFAULT_SAVE_FOLDER: &str = "understudy-findings";

#[derive(Clone)]
pub struct TestOptions {
    pub settings: Settings,
    pub baseline: Option<PathBuf>,
    pub ignored: Vec<String>,
    pub save: PathBuf,
}

impl Default for TestOptions {
    fn default() -> Self {
        Self {
            settings: Settings::default(),
            baseline: None,
            ignored: Vec::new(),
            save: DEFAULT_SAVE_FOLDER.into(),
        }
    }
}

impl TestOptions {
    /// The settings, with the baseline and what is ignored in them.
    pub fn load<S: Suite>(&self) -> Result<Settings> {
        host::require_descriptors()?;
        let mut settings = self.settings.clone();
        if settings.policy.minimum.permille > 1000 {
            return Err(Error::new("no more than 100% of the cases can be judged"));
        }
        if let Some(path) = &self.baseline {
            settings.policy.baseline = Some(Arc::new(Baseline::read(path)?));
        }
        for text in &self.ignored {
            let ignore: Ignore = text.parse()?;
            ignore.check_rule(|name| rules::of::<S>().iter().any(|rule| rule.name == name))?;
            settings.policy.ignored.push(ignore);
        }
        Ok(settings)
    }
}

/// The methods of every builder that has a field `options` and a method `run`.
macro_rules! verdict_methods {
    () => {
        /// Sets the path of an earlier JSON report, whose findings are then treated as known.
        pub fn baseline(mut self, result: impl Into<std::path::PathBuf>) -> Self {
            self.options.baseline = Some(result.into());
            self
        }

        /// Ignores the findings that match `RULE` or `RULE=PATTERN`, as `--ignore` does. They are still counted, but
        /// never fail the run. Each call adds to the earlier ones.
        pub fn ignore(mut self, findings: impl Into<String>) -> Self {
            self.options.ignored.push(findings.into());
            self
        }

        /// Sets how many cases must be judged for each subject. A run that judges fewer is incomplete.
        pub fn min_judged(mut self, cases: u64) -> Self {
            self.options.settings.policy.minimum.cases = cases;
            self
        }

        /// Sets the percentage of each subject's cases, skipped ones included, that must be judged. A run that judges
        /// fewer is incomplete, and a value over 100 makes [`Self::run`] fail.
        pub fn min_judged_percent(mut self, percent: u8) -> Self {
            self.options.settings.policy.minimum.permille = 10 * u64::from(percent);
            self
        }

        /// Sets where [`Self::assert_clean`] saves cases. The default is `understudy-findings`.
        pub fn save(mut self, folder: impl Into<std::path::PathBuf>) -> Self {
            self.options.save = folder.into();
            self
        }

        /// Calls [`Self::run`], and asserts that the report is clean. A clean report is printed to standard output.
        ///
        /// # Panics
        ///
        /// With the diagnostics that the command would print, if there is a new finding, which is
        /// saved first, or if the run is incomplete or cannot be made.
        #[track_caller]
        pub fn assert_clean(self) {
            let folder = self.options.save.clone();
            $crate::engine::testing::conclude_test(self.run(), &folder);
        }
    };
}

pub(crate) use verdict_methods;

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
pub fn fail(mut report: Report, folder: &Path) -> ! {
    // A test runs in its package's folder, which need not be where its output is read.
    let saved = std::path::absolute(folder)
        .in_file(folder)
        .and_then(|folder| save_findings(&mut report.runs, &folder, |finding| finding.fails));
    match saved {
        Ok(()) => panic!("\n{report}"),
        Err(error) => panic!("\n{report}error: {error}"),
    }
}
