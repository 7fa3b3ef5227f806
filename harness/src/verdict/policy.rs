//! What the user lets pass, and so what a report comes to.

use std::sync::Arc;

use super::baseline::{Baseline, Excuses, Expected, Listing};
use super::{Ignore, Minimum, absences, minimum, sites};
use crate::report::{Finding, Gap, Outcome, Report, Run, Site, Unjudged};

const BASELINE_REASON: &str = "it is expected, or listed in the baseline";

/// Which known defects leave a run clean.
#[derive(Clone, Copy)]
pub enum Tolerance<'a> {
    /// The subject is on trial, and has declared them.
    KnownDefects,
    /// The input is the user's own, and suffers from them all the same.
    None,
    /// A case was saved for this rule, and must not break it again.
    KnownDefectsBesides(&'a str),
}

impl Tolerance<'_> {
    pub(super) fn tolerates(self, rule: &str) -> bool {
        match self {
            Self::KnownDefects => true,
            Self::None => false,
            Self::KnownDefectsBesides(saved) => saved != rule,
        }
    }
}

#[derive(Clone, Default)]
pub struct Policy {
    pub baseline: Option<Arc<Baseline>>,
    pub expected: Expected,
    pub ignored: Vec<Ignore>,
    pub minimum: Minimum,
}

impl Policy {
    /// The report of runs that a collector has made.
    pub fn report(&self, mut runs: Vec<Run>) -> Report {
        if runs.is_empty() {
            runs.push(Self::no_run("nothing"));
        }
        minimum::require(self.minimum, &mut runs);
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
        let Some(baseline) = &self.baseline else {
            return Report::new(outcome, runs, None);
        };
        for run in &mut runs {
            if run.is_of_command()
                && !run.findings.is_empty()
                && !baseline.index.has_subject_of(run)
            {
                run.warnings.push(
                    "the baseline has no run of this command; --name gives it a name that lasts"
                        .into(),
                );
            }
        }
        let absences = absences::of(baseline, &runs);
        Report::new(outcome, runs, Some(absences))
    }

    /// The report of runs that were read from results. What failed in them still does, unless it is now excused.
    pub fn report_again(&self, mut runs: Vec<Run>) -> Report {
        for run in &mut runs {
            let excuses = self.excuses(run, sites::of_run(run));
            for finding in &mut run.findings {
                self.settle_whole(finding, &excuses);
            }
        }
        self.report(runs)
    }

    /// Stands for a result that has no run, so that every format shows it.
    pub fn no_run(result: &str) -> Run {
        let mut run = Run::new("result", result, "", None);
        run.add_gap(&Gap::NothingJudged(Unjudged::NoRun));
        run
    }

    pub(super) fn excuses<'s>(
        &self,
        run: &Run,
        sites: impl Iterator<Item = (&'s str, &'s Site)>,
    ) -> Excuses<'_> {
        let mut excuses = match &self.baseline {
            Some(baseline) => baseline.index.excuses(run, sites),
            None => Excuses::default(),
        };
        excuses.expected = Some(&self.expected).filter(|expected| !expected.is_empty());
        excuses
    }

    pub fn ignores(&self, rule: &str, names: &[&str]) -> bool {
        self.ignored
            .iter()
            .any(|ignore| ignore.matches(rule, names))
    }

    /// For a finding that can no longer be split by its places.
    pub(super) fn settle_whole(&self, finding: &mut Finding, excuses: &Excuses) {
        let mut names = vec![finding.defect.as_deref().unwrap_or(&finding.cause)];
        names.extend(finding.sites.iter().flat_map(Site::names));
        let is_ignored_at = |location: &String| self.ignores(&finding.rule, &[location]);
        let is_ignored = self.ignores(&finding.rule, &names)
            || (!finding.locations.is_empty() && finding.locations.iter().all(is_ignored_at));
        let listing = excuses.of_finding(finding);
        Self::settle(finding, listing, is_ignored);
    }

    pub(super) fn settle(finding: &mut Finding, listing: Listing, is_ignored: bool) {
        match listing {
            Listing::Listed => {
                finding.known = true;
                finding.fails = false;
                finding.grown = None;
                finding.is_in_baseline = true;
                finding.reason.get_or_insert_with(|| BASELINE_REASON.into());
            }
            Listing::Grown(growth) => {
                finding.known = finding.defect.is_some();
                finding.fails = true;
                finding.grown = Some(growth);
                finding.reason.take_if(|_| finding.defect.is_none());
            }
            Listing::Absent => {}
        }
        finding.ignored |= is_ignored;
        if finding.ignored {
            finding.fails = false;
        }
    }
}
