//! The faults of one run of a real program: those that are planned, and those that could have been.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// One fault, at one of its opportunities.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Choice {
    /// Its name.
    pub fault: String,
    /// Which of the run's opportunities for it, from 1.
    pub nth: u32,
    /// The kind of operation there. A run that has another has not repeated itself. Empty means any.
    #[serde(default)]
    pub at: String,
}

/// Decides at each opportunity whether a fault happens.
#[derive(Default)]
pub struct Chooser {
    wanted: Vec<&'static str>,
    planned: Vec<Choice>,
    counts: HashMap<&'static str, u32>,
    has_strayed: bool,
    /// The planned faults that have happened.
    pub taken: Vec<Choice>,
    /// The opportunities for wanted faults since the last planned one.
    pub offers: Vec<Choice>,
}

impl Chooser {
    /// Injects the planned faults, and looks out for the wanted ones after them.
    pub fn new(planned: Vec<Choice>, wanted: Vec<&'static str>) -> Self {
        Self {
            planned,
            wanted,
            ..Self::default()
        }
    }

    /// Whether it is worth finding out if a fault is possible.
    pub fn cares_for(&self, fault: &str) -> bool {
        self.wanted.contains(&fault) || self.planned.iter().any(|choice| choice.fault == fault)
    }

    /// Says whether the fault happens here.
    pub fn offer(&mut self, fault: &'static str, at: &str) -> bool {
        let nth = *self
            .counts
            .entry(fault)
            .and_modify(|count| *count += 1)
            .or_insert(1);
        let choice = || Choice {
            fault: fault.into(),
            nth,
            at: at.into(),
        };
        let position = self
            .planned
            .iter()
            .position(|planned| planned.fault == fault && planned.nth == nth);
        match position.map(|position| self.planned.remove(position)) {
            Some(planned) => {
                self.has_strayed |= !planned.at.is_empty() && planned.at != at;
                self.taken.push(choice());
            }
            None if self.planned.is_empty() && self.wanted.contains(&fault) => {
                self.offers.push(choice())
            }
            None => {}
        }
        position.is_some()
    }

    /// Whether the run came to each planned fault, at the operation that was expected.
    pub fn went_as_planned(&self) -> bool {
        self.planned.is_empty() && !self.has_strayed
    }
}
