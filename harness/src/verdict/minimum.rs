//! A run that has judged nothing, or less than the user requires, is incomplete.

use std::collections::HashMap;

use crate::report::{Gap, Run, Unjudged};

/// How much of each subject must be judged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Minimum {
    pub cases: u64,
    /// Of all cases, with the skipped ones.
    pub permille: u64,
}

#[derive(Default)]
struct Total {
    offered: u64,
    cases: u64,
    judged: u64,
    refused: u64,
    /// A run that has stopped says why itself.
    has_other_gap: bool,
    is_partial: bool,
}

impl Total {
    fn add(&mut self, run: &Run) {
        self.offered = self.offered.saturating_add(run.offered());
        self.cases = self.cases.saturating_add(run.cases);
        self.judged = self.judged.saturating_add(run.judged());
        self.refused = self.refused.saturating_add(run.refused);
        self.has_other_gap |= !run.complete;
        self.is_partial |= run.is_partial();
    }

    fn why_nothing(&self) -> Unjudged {
        if self.offered == 0 {
            Unjudged::NoCase
        } else if self.cases == 0 {
            Unjudged::Skipped
        } else if self.refused == self.cases {
            Unjudged::Refused
        } else {
            Unjudged::Undecided
        }
    }

    fn gap(&self, minimum: Minimum) -> Option<Gap> {
        // `report` judges the whole of a search of which no case has fallen to this shard.
        if self.is_partial && self.offered == 0 {
            return None;
        }
        if self.judged == 0 {
            return if self.has_other_gap {
                None
            } else {
                Some(Gap::NothingJudged(self.why_nothing()))
            };
        }
        if self.judged < minimum.cases {
            return Some(Gap::TooFewJudged {
                judged: self.judged,
                required: minimum.cases,
            });
        }
        if u128::from(self.judged) * 1000 < u128::from(self.offered) * u128::from(minimum.permille)
        {
            return Some(Gap::TooSmallShareJudged {
                judged: self.judged,
                of: self.offered,
                required_permille: minimum.permille,
            });
        }
        None
    }
}

/// The runs of one subject count together, since each saved case of a folder is a run of its own.
pub(super) fn require(minimum: Minimum, runs: &mut [Run]) {
    let subject = |run: &Run| (run.suite.clone(), run.title());
    let mut totals: HashMap<_, Total> = HashMap::new();
    for run in runs.iter() {
        totals.entry(subject(run)).or_default().add(run);
    }
    for run in runs {
        if let Some(gap) = totals[&subject(run)].gap(minimum) {
            run.add_gap(&gap);
        }
    }
}
