//! Results as data, and the formats that draw them. Nothing here knows a suite, or decides a verdict.

mod diagnostic;
mod finding;
mod gap;
mod html;
pub mod human;
mod junit;
mod markdown;
mod matrix;
mod merge;
mod picture;
mod run;
mod sarif;
mod script;
mod shards;
mod stored;
mod words;

use std::fmt;

use annotate_snippets::Renderer;
pub use finding::{Finding, Growth, Remark, Site, SourceLine, masked, names_in};
pub use gap::{Gap, IncompleteKind, Limit, Unjudged};
pub use matrix::{Matrix, MatrixRow};
pub use merge::{Precedence, join_companion, merge_shards};
pub use picture::{BitRow, Line, Moment, Node, Picture};
pub use run::{COMMAND_SPEC, Curve, Measure, Point, Reach, Run, Share};
pub use script::script_of;
use serde::{Deserialize, Serialize};
pub use shards::{Shard, Shards};
pub use stored::{StoredReport, cause_in_release_0_1};
pub use words::{bytes, counted, places, printable, variant_name, without_numbers};

use crate::files::FORMAT;

/// The result of a command or a [`Check`](crate::Check).
///
/// It displays as the command's diagnostics do with `--verbose`, and serialises as the command's JSON.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    format: u64,
    /// The overall result of all the runs.
    pub outcome: Outcome,
    /// The runs: one for each subject, and for each file that it was given.
    pub runs: Vec<Run>,
    pub(crate) information: Vec<Remark>,
    /// Only a report that has a baseline has this.
    #[serde(skip)]
    pub(crate) absences: Option<Absences>,
}

/// The overall result of a [`Report`], which decides the command's exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// Everything ran, and no finding fails.
    Clean,
    /// At least one finding [fails](Finding::fails).
    Findings,
    /// No finding fails, but something did not run. [`Run::incomplete`] has the reasons.
    Incomplete,
}

/// An output format for [`Report::render`]. The command's `--format` has the same names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Diagnostics in plain text, with known findings in brief.
    Human,
    /// JSON with all of the report's data, which can serve as a baseline.
    Json,
    /// JUnit XML, for the test view of a CI system.
    Junit,
    /// SARIF 2.1.0, for code scanning tools.
    Sarif,
    /// Markdown, for a comment on a pull request.
    Markdown,
    /// One self-contained HTML page.
    Html,
}

/// The findings of a baseline that did not appear.
#[derive(Clone, Debug, Default)]
pub struct Absences {
    pub fixed: Vec<Absence>,
    /// Their subjects have not been tried well enough to tell.
    pub unchecked: Vec<Absence>,
}

#[derive(Clone, Debug)]
pub struct Absence {
    pub suite: String,
    pub finding: Finding,
    /// Those of its places that are now clean, if it has places.
    pub locations: Vec<String>,
}

impl Report {
    pub(crate) fn new(outcome: Outcome, mut runs: Vec<Run>, absences: Option<Absences>) -> Self {
        let information = runs
            .iter_mut()
            .flat_map(|run| run.information.drain(..))
            .collect();
        Self {
            format: FORMAT,
            outcome,
            runs,
            information,
            absences,
        }
    }

    /// Returns the report in this format, as the command would write it but without colours.
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Human => human::render(self, &Renderer::plain(), human::Detail::Brief),
            Format::Json => {
                serde_json::to_string_pretty(self).expect("a report is plain data") + "\n"
            }
            Format::Junit => junit::render(self),
            Format::Sarif => sarif::render(self),
            Format::Markdown => markdown::render(self),
            Format::Html => html::render(self),
        }
    }

    fn findings(&self) -> impl Iterator<Item = (&Run, &Finding)> {
        self.runs
            .iter()
            .flat_map(|run| run.findings.iter().map(move |finding| (run, finding)))
    }

    /// Whether the baseline lacks a finding. Without a baseline, whatever fails is new.
    fn is_new(&self, finding: &Finding) -> bool {
        if self.absences.is_some() {
            !finding.is_in_baseline
        } else {
            finding.fails
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&human::render(
            self,
            &Renderer::plain(),
            human::Detail::Verbose,
        ))
    }
}
