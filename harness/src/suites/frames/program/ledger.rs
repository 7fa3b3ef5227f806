//! What one subject did at each instruction. It grows with the code, and not with the run.

use std::collections::{BTreeMap, HashMap};

use understudy_model::Rule;

use super::witness::Survey;
use crate::engine::{Baseline, Description, Suite};
use crate::frames::Frames;

/// What makes two violations one finding.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cause {
    /// The first address of the function that is to blame. A known defect is its own cause, and has none.
    pub function: Option<u64>,
    pub rule: &'static str,
    /// The position of the subject's known defect.
    pub defect: Option<usize>,
    /// The section that a wrong rule is in, or nothing for a walker.
    pub table: &'static str,
}

impl Cause {
    pub fn in_function(function: u64, rule: &'static Rule, table: &'static str) -> Self {
        Self {
            function: Some(function),
            rule: rule.name,
            defect: None,
            table,
        }
    }
}

pub struct Breach {
    pub cause: Cause,
    pub is_listed: bool,
    pub count: u64,
}

#[derive(Default)]
pub struct Account {
    pub judged: u64,
    pub exact: u64,
    pub skipped: u64,
    pub reason: &'static str,
    pub breaches: Vec<Breach>,
}

pub struct Example {
    pub site: usize,
    pub description: Description,
    /// What to say at the instruction.
    pub label: String,
}

pub struct Ledger<'a> {
    subject: &'a str,
    baseline: &'a Baseline,
    /// By site.
    pub accounts: Vec<Account>,
    /// By the function that was sampled too, since some turn out not to count.
    pub examples: HashMap<(usize, Cause, bool), Example>,
    /// What the subject itself passed over, by reason.
    pub skipped: BTreeMap<String, u64>,
    pub refused: u64,
    pub incomplete: Option<String>,
}

impl<'a> Ledger<'a> {
    pub fn new(subject: &'a str, baseline: &'a Baseline) -> Self {
        let (accounts, examples, skipped) = Default::default();
        Self {
            subject,
            baseline,
            accounts,
            examples,
            skipped,
            refused: 0,
            incomplete: None,
        }
    }

    #[inline]
    pub fn skip(&mut self, site: usize, reason: &'static str) {
        self.accounts[site].skipped += 1;
        self.accounts[site].reason = reason;
    }

    #[inline]
    pub fn count(&mut self, site: usize, is_exact: bool) {
        self.accounts[site].judged += 1;
        self.accounts[site].exact += u64::from(is_exact);
    }

    /// Adds a violation. `describe` is called for the first of its kind in a function, and gives the label too.
    pub fn record(
        &mut self,
        survey: &Survey,
        site: usize,
        cause: Cause,
        describe: impl FnOnce() -> (Description, String),
    ) {
        let breaches = &mut self.accounts[site].breaches;
        if let Some(known) = breaches.iter_mut().find(|breach| breach.cause == cause) {
            known.count += 1;
            return;
        }
        let place = &survey.places[site];
        let is_listed =
            self.baseline
                .lists(Frames::NAME, self.subject, cause.rule, &place.location);
        breaches.push(Breach {
            cause,
            is_listed,
            count: 1,
        });
        self.examples
            .entry((place.function, cause, is_listed))
            .or_insert_with(|| {
                let (description, label) = describe();
                Example {
                    site,
                    description,
                    label,
                }
            });
    }
}
