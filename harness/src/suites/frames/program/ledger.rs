//! What one subject did at each instruction. It grows with the code, and not with the run.

use std::collections::HashMap;

use understudy_model::Rule;
use understudy_model::frames::Sample;

use super::claim::Victim;
use crate::engine::{Description, Examiner};
use crate::frames::Frames;
use crate::verdict::{Identity, Tally};

/// What is to blame for a violation.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Culprit {
    /// The first address of the function. A known defect is its own culprit, and has none.
    pub function: Option<u64>,
    pub rule: &'static str,
    /// The position of the subject's known defect.
    pub defect: Option<usize>,
    /// The section that a wrong rule is in, or nothing for a walker.
    pub table: &'static str,
}

impl Culprit {
    pub fn in_function(function: u64, rule: &'static Rule, table: &'static str) -> Self {
        Self {
            function: Some(function),
            rule: rule.name,
            defect: None,
            table,
        }
    }
}

#[derive(Clone)]
pub struct Breach {
    pub culprit: Culprit,
    pub count: u64,
    /// A bit for each slot that a table has got wrong here.
    pub slots: u32,
    /// A position among the examples.
    pub example: usize,
}

/// What has happened at one site.
#[derive(Default)]
pub struct Account {
    /// How often the subject has had its say, whatever that was.
    pub cases: u64,
    pub exact: u64,
    pub refused: u64,
    pub undecided: u64,
    pub skipped: u64,
    pub reason: &'static str,
    pub breaches: Vec<Breach>,
}

pub struct Example {
    pub site: usize,
    pub description: Description,
    /// What to say at the instruction.
    pub label: String,
    pub evidence: Evidence,
}

pub enum Evidence {
    /// A table's wrong rule.
    Rule {
        text: String,
        victim: Victim,
    },
    NoRule,
    /// What a walker was given, and how it went wrong.
    Sample(Box<Sample>, Identity),
}

/// The violations of one culprit that share an example.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scope {
    Site(usize),
    /// A position among the functions.
    Function(usize),
}

#[derive(Default)]
pub struct Ledger<'a> {
    /// By site.
    pub accounts: Vec<Account>,
    pub examples: Vec<Example>,
    positions: HashMap<(Scope, Culprit), usize>,
    /// What belongs to no site: the cases that the subject itself passed over, and the gaps.
    pub tally: Tally<usize>,
    /// A walker's, for replaying its examples.
    pub examiner: Option<Examiner<'a, Frames>>,
}

impl Ledger<'_> {
    #[inline]
    pub fn skip(&mut self, site: usize, reason: &'static str) {
        self.accounts[site].skipped += 1;
        self.accounts[site].reason = reason;
    }

    #[inline]
    pub fn count(&mut self, site: usize, is_exact: bool) {
        self.accounts[site].cases += 1;
        self.accounts[site].exact += u64::from(is_exact);
    }

    /// Adds a violation. `example` is called for the first of its culprit in the scope.
    pub fn record(
        &mut self,
        site: usize,
        culprit: Culprit,
        slots: u32,
        scope: Scope,
        example: impl FnOnce() -> Example,
    ) {
        let breaches = &mut self.accounts[site].breaches;
        if let Some(known) = breaches.iter_mut().find(|breach| breach.culprit == culprit) {
            known.count += 1;
            known.slots |= slots;
            return;
        }
        let position = *self
            .positions
            .entry((scope, culprit))
            .or_insert(self.examples.len());
        if position == self.examples.len() {
            self.examples.push(example());
        }
        breaches.push(Breach {
            culprit,
            count: 1,
            slots,
            example: position,
        });
    }
}
