//! Results as data, and the formats that draw them. Nothing here knows a suite.

mod human;
mod picture;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

pub use human::{printable, render};
pub use picture::{BitRow, Line, Moment, Picture};
use serde::Serialize;

use crate::files::FORMAT;

/// The result of a command or a [`Check`](crate::Check).
///
/// It displays as the command's diagnostics, and serialises as the command's JSON.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    format: u64,
    /// What the runs come to.
    pub outcome: Outcome,
    /// One for each subject, and for each file that it was given.
    pub runs: Vec<Run>,
    pub(crate) information: Vec<Remark>,
}

/// What a report comes to. The command's exit status follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// Everything ran, and no finding fails.
    Clean,
    /// A finding fails.
    Findings,
    /// No finding fails, but something did not run.
    Incomplete,
}

/// One subject on one set of cases.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// The suite's name.
    pub suite: String,
    /// The subject's name.
    pub subject: String,
    /// The subject's version, or the path of a user's own build. It may be empty.
    pub version: String,
    #[serde(skip)]
    pub(crate) spec: Option<String>,
    /// The seed, if the cases were generated.
    pub seed: Option<u64>,
    /// How many cases were executed.
    pub cases: u64,
    /// How many of those the subject refused.
    pub refused: u64,
    /// How many cases were outside the subject's scope, by reason.
    pub skipped: BTreeMap<String, u64>,
    /// Whether the whole enumeration was tried.
    pub exhaustive: bool,
    /// Wall-clock time.
    pub seconds: f64,
    /// Whether everything that was asked for ran.
    pub complete: bool,
    /// If not, why.
    pub incomplete: Vec<String>,
    /// Known defects that did not appear.
    pub absent_defects: Vec<String>,
    /// What is worth knowing, and is no finding.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What the cases touched, where a command measures that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reach: Vec<Reach>,
    /// How much of something went right, where a command measures that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub measures: Vec<Measure>,
    /// One for each cause.
    pub findings: Vec<Finding>,
}

/// Which things of one kind a run came to.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Reach {
    /// The kind, such as `files`.
    pub of: String,
    /// Their names.
    pub reached: Vec<String>,
    /// The names of the others.
    pub missed: Vec<String>,
}

/// One fraction for each of some things.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Measure {
    /// What the parts are, such as `exact`.
    pub name: String,
    /// What is counted, such as `instructions`.
    pub unit: String,
    /// The most telling first.
    pub shares: Vec<Share>,
}

/// A fraction.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Share {
    /// What it is about.
    pub of: String,
    /// The numerator.
    pub part: u64,
    /// The denominator, which may be zero.
    pub whole: u64,
}

impl Measure {
    pub(crate) fn new(name: &str, unit: &str, shares: Vec<Share>) -> Self {
        Self { name: name.into(), unit: unit.into(), shares }
    }
}

impl Share {
    pub(crate) fn new(of: &str, part: u64, whole: u64) -> Self {
        Self { of: of.into(), part, whole }
    }
}

/// A rule that a subject broke, with the smallest case that shows it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's name.
    pub rule: String,
    /// Whether the subject declares it, or the baseline lists it.
    pub known: bool,
    /// Whether it fails the run.
    pub fails: bool,
    /// The name under which the subject declares it.
    pub defect: Option<String>,
    /// Why it is known.
    pub reason: Option<String>,
    /// What tells it from other findings of its rule.
    pub cause: String,
    /// One line.
    pub summary: String,
    /// How many cases showed it.
    pub count: u64,
    /// Every place in the user's input, or the name of the generated case.
    pub locations: Vec<String>,
    pub(crate) remarks: Vec<Remark>,
    pub(crate) case: serde_json::Value,
    pub(crate) pictures: Vec<Picture>,
    pub(crate) notes: Vec<String>,
    /// The saved case.
    pub replay: Option<PathBuf>,
    pub(crate) replay_command: Option<String>,
}

/// A fact about some cases.
#[derive(Clone, Debug, Serialize)]
pub struct Remark {
    pub text: String,
    pub count: u64,
    pub locations: Vec<String>,
}

impl Finding {
    /// For a finding that was made from one case, and stands for several.
    pub(crate) fn seen_in(mut self, count: u64) -> Self {
        self.count = count;
        self.remarks.iter_mut().for_each(|remark| remark.count = count);
        self
    }
}

impl Report {
    pub(crate) fn new(runs: Vec<Run>) -> Self {
        let outcome = if runs.iter().flat_map(|run| &run.findings).any(|finding| finding.fails) {
            Outcome::Findings
        } else if runs.iter().all(|run| run.complete) {
            Outcome::Clean
        } else {
            Outcome::Incomplete
        };
        Self { format: FORMAT, outcome, runs, information: Vec::new() }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&render(self, &annotate_snippets::Renderer::plain()))
    }
}

impl Run {
    pub(crate) fn new(suite: &str, subject: &str, version: &str, spec: Option<String>) -> Self {
        Self {
            suite: suite.into(),
            subject: subject.into(),
            version: version.into(),
            spec,
            complete: true,
            ..Self::default()
        }
    }

    /// A run that could not start.
    pub(crate) fn not_ready(suite: &str, subject: &str, version: &str, reason: String) -> Self {
        Self { complete: false, incomplete: vec![reason], ..Self::new(suite, subject, version, None) }
    }

    pub(crate) fn seconds_since(start: std::time::Instant) -> f64 {
        (start.elapsed().as_secs_f64() * 1000.0).round() / 1000.0
    }

    pub(crate) fn title_of(subject: &str, version: &str) -> String {
        format!("{subject} {version}").trim_end().to_owned()
    }
}
