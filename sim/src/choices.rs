//! The faults of one run of a real program: those that are planned, and those that could have been.

use std::collections::{BTreeSet, HashMap};
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use understudy_model::Fault;

/// A call at which a fault can strike.
#[derive(Clone, Debug, Default)]
pub struct FaultSite {
    /// The kind of operation, which is the same in every run.
    pub call: String,
    /// The path of what it is made on, if it has one. A program may make that up afresh in each run.
    pub object: String,
    /// Whether the call moves one piece of some data, so that the number of such calls depends on the data.
    pub is_piecewise: bool,
}

/// One fault, at one of its opportunities.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Choice {
    /// What happens.
    pub fault: Fault,
    /// Which of the run's opportunities for it, from 1.
    pub nth: u32,
    /// The kind of operation there. A run that has another has not repeated itself. Empty means any.
    #[serde(default)]
    pub at: String,
    /// As [`FaultSite::object`]. It describes the choice, and is no part of it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub on: String,
    /// As [`FaultSite::is_piecewise`].
    #[serde(skip)]
    pub is_piecewise: bool,
}

impl Choice {
    /// A fault at an opportunity, whatever the call there is.
    pub fn new(fault: Fault, nth: u32) -> Self {
        Self {
            fault,
            nth,
            at: String::new(),
            on: String::new(),
            is_piecewise: false,
        }
    }

    fn identity(&self) -> (&str, u32, &str) {
        (self.fault.name(), self.nth, &self.at)
    }
}

impl PartialEq for Choice {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Choice {}

impl Hash for Choice {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity().hash(hasher);
    }
}

/// Decides at each opportunity whether a fault happens.
#[derive(Default)]
pub struct Chooser {
    wanted: Vec<Fault>,
    planned: Vec<Choice>,
    counts: HashMap<&'static str, u32>,
    has_strayed: bool,
    /// Of every site, if they are kept.
    objects: Option<BTreeSet<String>>,
    /// The opportunities for wanted faults since the last planned one.
    pub offers: Vec<Choice>,
}

impl Chooser {
    /// Injects the planned faults, and looks out for the wanted ones after them.
    pub fn new(planned: Vec<Choice>, wanted: Vec<Fault>) -> Self {
        Self {
            planned,
            wanted,
            ..Self::default()
        }
    }

    /// Has it keep what [`Self::objects`] gives.
    pub fn keeping_objects(self) -> Self {
        Self {
            objects: Some(BTreeSet::new()),
            ..self
        }
    }

    /// The faults that have yet to happen.
    pub fn planned(&self) -> &[Choice] {
        &self.planned
    }

    /// Whether it is worth finding out if a fault is possible.
    pub fn cares_for(&self, fault: Fault) -> bool {
        self.wanted.contains(&fault) || self.planned.iter().any(|choice| choice.fault == fault)
    }

    /// Says whether the fault happens here.
    pub fn offer(&mut self, fault: Fault, site: &FaultSite) -> bool {
        if let Some(objects) = &mut self.objects {
            objects.insert(site.object.clone());
        }
        let count = self.counts.entry(fault.name()).or_default();
        *count += 1;
        let nth = *count;
        if let Some(position) = self
            .planned
            .iter()
            .position(|planned| planned.fault == fault && planned.nth == nth)
        {
            let planned = self.planned.remove(position);
            self.has_strayed |= !planned.at.is_empty() && planned.at != site.call;
            return true;
        }
        if self.planned.is_empty() && self.wanted.contains(&fault) {
            self.offers.push(Choice {
                at: site.call.clone(),
                on: site.object.clone(),
                is_piecewise: site.is_piecewise,
                ..Choice::new(fault, nth)
            });
        }
        false
    }

    /// Whether the run came to each planned fault, at the operation that was expected.
    pub fn went_as_planned(&self) -> bool {
        self.planned.is_empty() && !self.has_strayed
    }

    /// The paths of what the calls were made on.
    pub fn objects(&self) -> impl Iterator<Item = &str> {
        self.objects.iter().flatten().map(String::as_str)
    }
}
