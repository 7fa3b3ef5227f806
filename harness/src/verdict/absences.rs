//! The findings of a baseline that did not appear, and whether that means that they are fixed.

use std::collections::HashMap;

use super::baseline::{Baseline, Index, Listing, subject_key};
use super::sites;
use crate::report::{Absence, Absences, Finding, Run};

/// What the runs of one subject and kind have in common.
struct Effort {
    is_whole: bool,
    cases_min: u64,
    /// The same, among those that did not try the whole enumeration.
    sampled_cases_min: u64,
}

impl Effort {
    const NONE: Self = Self {
        is_whole: true,
        cases_min: u64::MAX,
        sampled_cases_min: u64::MAX,
    };

    fn add(&mut self, run: &Run) {
        self.is_whole &= run.complete && run.cases > 0 && !run.is_partial();
        self.cases_min = self.cases_min.min(run.cases);
        if !run.exhaustive {
            self.sampled_cases_min = self.sampled_cases_min.min(run.cases);
        }
    }

    /// Whether they could be expected to find what an earlier run did.
    fn matches(&self, earlier: &Run) -> bool {
        let cases = if earlier.is_campaign() {
            self.cases_min
        } else {
            self.sampled_cases_min
        };
        self.is_whole && (earlier.seed.is_none() || cases >= earlier.cases / 2)
    }
}

pub(super) fn of(baseline: &Baseline, runs: &[Run]) -> Absences {
    // A search says nothing of a user's own input, nor a replay of a search.
    let kind = |run: &Run| (subject_key(run), run.seed.is_some());
    let mut efforts = HashMap::new();
    for run in runs {
        efforts.entry(kind(run)).or_insert(Effort::NONE).add(run);
    }
    let present = Index::of(runs, baseline.index.causes);
    let mut absences = Absences::default();
    for earlier in &baseline.runs {
        let now = present.excuses(earlier, sites::of_run(earlier));
        let is_fixed = efforts
            .get(&kind(earlier))
            .is_some_and(|effort| effort.matches(earlier));
        for finding in earlier
            .findings
            .iter()
            .filter(|finding| now.of_finding(finding) == Listing::Absent)
        {
            let cause = now.causes.key(finding.defect.as_deref(), &finding.cause);
            let is_clean = |location: &&String| {
                is_fixed
                    && earlier.seed.is_none()
                    && now.of_place(&finding.rule, &cause, location, None) == Listing::Absent
            };
            let absence = Absence {
                suite: earlier.suite.clone(),
                finding: headline(finding),
                locations: finding.locations.iter().filter(is_clean).cloned().collect(),
            };
            if is_fixed {
                absences.fixed.push(absence);
            } else {
                absences.unchecked.push(absence);
            }
        }
    }
    absences
}

fn headline(finding: &Finding) -> Finding {
    Finding {
        rule: finding.rule.clone(),
        defect: finding.defect.clone(),
        cause: finding.cause.clone(),
        summary: finding.summary.clone(),
        ..Finding::default()
    }
}
