//! Results as data, and the formats that draw them. Nothing here knows a suite.

mod comparison;
pub mod html;
pub mod human;
pub mod junit;
pub mod markdown;
mod merge;
mod picture;
pub mod sarif;
mod stored;
mod words;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

pub use merge::{Precedence, Shard};
pub use picture::{BitRow, Line, Moment, Node, Picture};
use serde::{Deserialize, Serialize};
use understudy_model::Rule;
pub use words::{bytes, printable, variant_name};

use crate::files::FORMAT;

/// What a format may need beside the report.
pub struct Context<'a> {
    pub baseline: Option<&'a Report>,
    /// Looks a rule up by its suite and its name.
    pub rule: fn(&str, &str) -> Option<&'static Rule>,
}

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// The suite's name.
    pub suite: String,
    /// The subject's name.
    pub subject: String,
    /// The subject's version, or the path of a user's own build. It may be empty.
    #[serde(default)]
    pub version: String,
    pub(crate) spec: Option<String>,
    /// The seed, if the cases were generated.
    pub seed: Option<u64>,
    /// How many cases were executed.
    #[serde(default)]
    pub cases: u64,
    /// How many of those the subject refused.
    #[serde(default)]
    pub refused: u64,
    /// How many cases were outside the subject's scope, by reason.
    #[serde(default)]
    pub skipped: BTreeMap<String, u64>,
    /// Whether the whole enumeration was tried.
    #[serde(default)]
    pub exhaustive: bool,
    /// Wall-clock time.
    #[serde(default)]
    pub seconds: f64,
    /// Whether everything that was asked for ran.
    #[serde(default)]
    pub complete: bool,
    /// If not, why.
    #[serde(default)]
    pub incomplete: Vec<String>,
    /// Known defects that did not appear.
    #[serde(default)]
    pub absent_defects: Vec<String>,
    /// What is worth knowing, and is no finding.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What the cases touched, where a command measures that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reach: Vec<Reach>,
    /// How much of something went right, where a command measures that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub measures: Vec<Measure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) shards: Option<merge::Shards>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) coverage: Vec<Curve>,
    /// One for each cause.
    pub findings: Vec<Finding>,
}

/// How one shard of a campaign has gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Curve {
    pub shard: u32,
    pub points: Vec<Point>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Point {
    /// Of one core, on this subject.
    pub seconds: f64,
    pub cases: u64,
    pub features: u64,
}

/// Which things of one kind a run came to.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
#[derive(Clone, Debug, Serialize, Deserialize)]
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
#[derive(Clone, Debug, Serialize, Deserialize)]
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
        Self {
            name: name.into(),
            unit: unit.into(),
            shares,
        }
    }
}

impl Share {
    pub(crate) fn new(of: &str, part: u64, whole: u64) -> Self {
        Self {
            of: of.into(),
            part,
            whole,
        }
    }
}

/// A rule that a subject broke, with the smallest case that shows it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's name.
    pub rule: String,
    /// Whether the subject declares it, or the baseline lists it.
    #[serde(default)]
    pub known: bool,
    /// Whether it fails the run.
    #[serde(default)]
    pub fails: bool,
    /// The name under which the subject declares it.
    pub defect: Option<String>,
    /// Why it is known.
    pub reason: Option<String>,
    /// What tells it from other findings of its rule.
    #[serde(default)]
    pub cause: String,
    /// One line.
    #[serde(default)]
    pub summary: String,
    /// How many cases showed it.
    #[serde(default)]
    pub count: u64,
    /// Every place in the user's input, or the name of the generated case.
    #[serde(default)]
    pub locations: Vec<String>,
    #[serde(default)]
    pub(crate) remarks: Vec<Remark>,
    #[serde(default)]
    pub(crate) case: serde_json::Value,
    #[serde(default)]
    pub(crate) pictures: Vec<Picture>,
    #[serde(default)]
    pub(crate) notes: Vec<String>,
    /// The saved case.
    pub replay: Option<PathBuf>,
    pub(crate) replay_command: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) precedence: Option<Precedence>,
}

/// A fact about some cases.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Remark {
    pub text: String,
    pub count: u64,
    pub locations: Vec<String>,
}

impl Remark {
    /// A fact about these places, if there are any.
    pub fn about(text: &str, locations: Vec<String>) -> Option<Self> {
        (!locations.is_empty()).then(|| Self {
            text: text.into(),
            count: locations.len() as u64,
            locations,
        })
    }
}

impl Finding {
    /// For a finding that was made from one case, and stands for several.
    pub(crate) fn seen_in(mut self, count: u64) -> Self {
        self.count = count;
        self.remarks
            .iter_mut()
            .for_each(|remark| remark.count = count);
        self
    }
}

impl Report {
    pub(crate) fn new(runs: Vec<Run>) -> Self {
        let outcome = if runs
            .iter()
            .flat_map(|run| &run.findings)
            .any(|finding| finding.fails)
        {
            Outcome::Findings
        } else if runs.iter().all(|run| run.complete) {
            Outcome::Clean
        } else {
            Outcome::Incomplete
        };
        Self {
            format: FORMAT,
            outcome,
            runs,
            information: Vec::new(),
        }
    }

    fn findings(&self) -> impl Iterator<Item = (&Run, &Finding)> {
        self.runs
            .iter()
            .flat_map(|run| run.findings.iter().map(move |finding| (run, finding)))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&human::render(self, &annotate_snippets::Renderer::plain()))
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
        Self {
            complete: false,
            incomplete: vec![reason],
            ..Self::new(suite, subject, version, None)
        }
    }

    /// Takes the result of the work that has filled the run in. What this machine lacks makes it incomplete.
    pub(crate) fn finish(
        mut self,
        started: std::time::Instant,
        work: crate::error::Result<()>,
    ) -> crate::error::Result<Self> {
        match work {
            Err(error) if error.is_not_ready() => self.incomplete.push(error.to_string()),
            work => work?,
        }
        Ok(Self {
            complete: self.incomplete.is_empty(),
            seconds: Self::seconds_since(started),
            ..self
        })
    }

    pub(crate) fn seconds_since(start: std::time::Instant) -> f64 {
        (start.elapsed().as_secs_f64() * 1000.0).round() / 1000.0
    }

    pub(crate) fn title(&self) -> String {
        Self::title_of(&self.subject, &self.version)
    }

    pub(crate) fn title_of(subject: &str, version: &str) -> String {
        format!("{subject} {version}").trim_end().to_owned()
    }
}
