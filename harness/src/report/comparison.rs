//! Which findings are new, fixed and unchanged since a baseline.

use std::collections::HashSet;

use super::{Finding, Report, Run};

/// A finding, with its run.
pub type Located<'a> = (&'a Run, &'a Finding);

#[derive(Default)]
pub struct Comparison<'a> {
    pub new: Vec<Located<'a>>,
    pub unchanged: Vec<Located<'a>>,
    /// The baseline's, each with those of its places that are now clean.
    pub fixed: Vec<(Located<'a>, Vec<String>)>,
    /// The baseline's that did not appear, where their subject has not been tried well enough.
    pub unchecked: Vec<Located<'a>>,
}

fn is_same_subject(a: &Run, b: &Run) -> bool {
    (&a.suite, &a.subject) == (&b.suite, &b.subject)
}

/// A search says nothing of a user's own input, nor a replay of a search.
fn is_like(a: &Run, b: &Run) -> bool {
    is_same_subject(a, b) && a.seed.is_some() == b.seed.is_some()
}

/// Whether a run could be expected to find what an earlier one did.
fn is_thorough(run: &Run, earlier: &Run) -> bool {
    let is_large = run.seed.is_none()
        || (run.exhaustive && earlier.coverage.is_empty())
        || run.cases >= earlier.cases / 2;
    run.complete
        && run.cases > 0
        && is_large
        && run.shards.as_ref().is_none_or(|shards| shards.is_whole())
}

/// The places of a finding that the other report lacks, or `None` if it has the whole finding.
/// The names of generated cases mean nothing, so those match by defect or cause.
fn lacking(other: &Report, (run, finding): Located) -> Option<Vec<String>> {
    let mut alike = other
        .findings()
        .filter(|(theirs, one)| is_same_subject(run, theirs) && one.rule == finding.rule);
    if run.seed.is_some() || finding.locations.is_empty() {
        return alike
            .all(|(_, one)| one.key() != finding.key())
            .then(Vec::new);
    }
    let known = HashSet::<&String>::from_iter(alike.flat_map(|(_, one)| &one.locations));
    Some(Vec::from_iter(
        finding
            .locations
            .iter()
            .filter(|place| !known.contains(place))
            .cloned(),
    ))
    .filter(|places| !places.is_empty())
}

pub fn is_in(baseline: &Report, located: Located) -> bool {
    lacking(baseline, located).is_none()
}

impl<'a> Comparison<'a> {
    /// Without a baseline, whatever does not fail counts as unchanged.
    pub fn of(report: &'a Report, baseline: Option<&'a Report>) -> Self {
        let is_old =
            |one: &Located| baseline.map_or(!one.1.fails, |baseline| is_in(baseline, *one));
        let (unchanged, new) = report.findings().partition(is_old);
        let mut comparison = Self {
            new,
            unchanged,
            ..Self::default()
        };
        for old in baseline.into_iter().flat_map(Report::findings) {
            let Some(places) = lacking(report, old) else {
                continue;
            };
            let mut runs = report
                .runs
                .iter()
                .filter(|run| is_like(run, old.0))
                .peekable();
            if runs.peek().is_some() && runs.all(|run| is_thorough(run, old.0)) {
                comparison.fixed.push((old, places));
            } else {
                comparison.unchecked.push(old);
            }
        }
        comparison
    }
}

impl Report {
    /// Lets the findings pass that a baseline has.
    pub(crate) fn excused_by(mut self, baseline: &Self, reason: &str) -> Self {
        let listed = Vec::from_iter(self.findings().map(|one| is_in(baseline, one)));
        for (finding, _) in self
            .runs
            .iter_mut()
            .flat_map(|run| &mut run.findings)
            .zip(listed)
            .filter(|(_, is_listed)| *is_listed)
        {
            (finding.known, finding.fails) = (true, false);
            finding.reason.get_or_insert_with(|| reason.into());
        }
        Self {
            information: self.information,
            ..Self::new(self.runs)
        }
    }
}
