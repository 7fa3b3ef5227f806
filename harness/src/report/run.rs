use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use understudy_model::Rule;

use super::{Finding, Gap, IncompleteKind, Matrix, Remark, Shards};

/// The `spec` of a run of a program under faults.
pub const COMMAND_SPEC: &str = "command";

/// The result of testing one subject on one set of cases.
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
    /// What tells apart the programs that one interpreter runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) script: Option<String>,
    /// The seed, if the cases were generated.
    pub seed: Option<u64>,
    /// How many cases were executed.
    #[serde(default)]
    pub cases: u64,
    /// How many of those the oracle could judge. See [`Self::judged`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) judged: Option<u64>,
    /// How many of the executed cases the subject refused.
    #[serde(default)]
    pub refused: u64,
    /// How many cases were outside the subject's scope, by reason.
    #[serde(default)]
    pub skipped: BTreeMap<String, u64>,
    /// Whether every case of the suite's enumeration was tried.
    #[serde(default)]
    pub exhaustive: bool,
    /// How many cases the whole enumeration has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) enumeration: Option<u64>,
    /// The run's wall-clock time, in seconds.
    #[serde(default)]
    pub seconds: f64,
    /// Whether everything that was asked for ran.
    #[serde(default)]
    pub complete: bool,
    /// The reasons why the run is not [complete](Self::complete), as messages for people.
    #[serde(default)]
    pub incomplete: Vec<String>,
    /// The kind of each reason in [`Self::incomplete`]. It is empty in the results of older releases.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub incomplete_kinds: Vec<IncompleteKind>,
    /// The names of the known defects that no case showed.
    #[serde(default)]
    pub absent_defects: Vec<String>,
    /// Messages about things that are worth knowing, but are not findings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What the cases reached and missed. It is empty unless the command measures that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reach: Vec<Reach>,
    /// Ratios such as the share of instructions that a scan could decide. It is empty unless the command measures any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub measures: Vec<Measure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) shards: Option<Shards>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) coverage: Vec<Curve>,
    /// The names in the paths that a program has used in each of its runs.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) names: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) matrix: Option<Matrix>,
    /// It goes into the report's.
    #[serde(skip)]
    pub(crate) information: Vec<Remark>,
    /// The findings, with all the cases of one rule and cause grouped into one.
    pub findings: Vec<Finding>,
    /// For the formats that explain them.
    #[serde(skip)]
    pub(crate) rules: Vec<&'static Rule>,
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

/// The coverage of a run: which things of one kind it reached, and which it missed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reach {
    /// The kind of thing that is counted, such as `files`.
    pub of: String,
    /// The names of the things that the run reached.
    pub reached: Vec<String>,
    /// The names of the things that the run did not reach.
    pub missed: Vec<String>,
}

/// A ratio that a run has measured, with one [`Share`] for each thing that it was measured on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Measure {
    /// The property that the numerators count, such as `exact`.
    pub name: String,
    /// What is counted, such as `instructions`.
    pub unit: String,
    /// The ratio for each thing that was measured, with the most informative first.
    pub shares: Vec<Share>,
}

/// One ratio of a [`Measure`]: `part` out of `whole`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Share {
    /// The thing that was measured, such as `12 functions in 1 file`.
    pub of: String,
    /// The numerator: how many of the measure's units have its property.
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

impl Run {
    pub(crate) fn new(suite: &str, subject: &str, version: &str, spec: Option<String>) -> Self {
        Self {
            suite: suite.into(),
            subject: subject.into(),
            version: version.into(),
            spec,
            judged: Some(0),
            complete: true,
            ..Self::default()
        }
    }

    /// A run that could not start.
    pub(crate) fn not_ready(suite: &str, subject: &str, version: &str, reason: String) -> Self {
        let mut run = Self::new(suite, subject, version, None);
        run.add_gap(&Gap::NotReady(reason));
        run
    }

    /// Returns how many cases the oracle could judge. That leaves out those that were skipped or refused, and answers
    /// that claim nothing.
    pub fn judged(&self) -> u64 {
        self.judged.unwrap_or_else(|| self.judged_in_release_0_1())
    }

    /// Its results do not say. Of given cases, those that show a finding count even if they were refused.
    fn judged_in_release_0_1(&self) -> u64 {
        let answered = self.cases.saturating_sub(self.refused);
        if self.seed.is_some() {
            return answered;
        }
        let counts = self.findings.iter().map(|finding| finding.count);
        answered.max(counts.max().unwrap_or(0).min(self.cases))
    }

    /// How many cases there were, with the skipped ones.
    pub(crate) fn offered(&self) -> u64 {
        self.skipped
            .values()
            .fold(self.cases, |sum, count| sum.saturating_add(*count))
    }

    pub(crate) fn add_gap(&mut self, gap: &Gap) {
        self.add_reason(gap.kind(), gap.to_string());
    }

    pub(super) fn add_reason(&mut self, kind: IncompleteKind, reason: String) {
        self.complete = false;
        self.exhaustive = false;
        if self.incomplete.contains(&reason) {
            return;
        }
        self.incomplete_kinds
            .resize(self.incomplete.len(), IncompleteKind::Unknown);
        self.incomplete_kinds.push(kind);
        self.incomplete.push(reason);
    }

    /// Each reason for being incomplete, with its kind.
    pub(super) fn take_reasons(&mut self) -> Vec<(IncompleteKind, String)> {
        let mut kinds = std::mem::take(&mut self.incomplete_kinds);
        kinds.resize(self.incomplete.len(), IncompleteKind::Unknown);
        kinds
            .into_iter()
            .zip(std::mem::take(&mut self.incomplete))
            .collect()
    }

    /// Whether some shards of its search are not in it.
    pub(crate) fn is_partial(&self) -> bool {
        self.shards
            .as_ref()
            .is_some_and(|shards| !shards.is_whole())
    }

    pub(crate) fn is_campaign(&self) -> bool {
        !self.coverage.is_empty()
    }

    pub(crate) fn is_of_command(&self) -> bool {
        self.spec.as_deref() == Some(COMMAND_SPEC)
    }

    pub(crate) fn rule(&self, name: &str) -> Option<&'static Rule> {
        self.rules.iter().copied().find(|rule| rule.name == name)
    }

    pub(crate) fn title(&self) -> String {
        Self::title_of(&self.subject, self.script.as_ref().unwrap_or(&self.version))
    }

    pub(crate) fn title_of(subject: &str, version: &str) -> String {
        format!("{subject} {version}").trim_end().to_owned()
    }
}
