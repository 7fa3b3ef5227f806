//! What the builders for Rust tests share.

use std::path::{Path, PathBuf};

use super::{Baseline, Settings, save_findings};
use crate::error::{Context, Result};
use crate::report::{Outcome, Report};

pub const DEFAULT_SAVE_FOLDER: &str = "understudy-findings";

#[derive(Clone)]
pub struct TestOptions {
    pub settings: Settings,
    pub baseline: Option<PathBuf>,
    pub save: PathBuf,
}

impl Default for TestOptions {
    fn default() -> Self {
        Self {
            settings: Settings::default(),
            baseline: None,
            save: DEFAULT_SAVE_FOLDER.into(),
        }
    }
}

impl TestOptions {
    /// Puts the baseline into the settings.
    pub fn load(&mut self) -> Result<()> {
        self.baseline
            .iter()
            .try_for_each(|path| Baseline::read(path).map(|read| self.settings.baseline = read))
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
        .and_then(|folder| save_findings(&mut report.runs, &folder, |finding| finding.fails));
    match saved {
        Ok(()) => panic!("\n{report}"),
        Err(error) => panic!("\n{report}error: {error}"),
    }
}
