//! A fault at one place in a run, as schedules save it.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::Fault;

/// A call at which a fault can strike.
#[derive(Clone, Debug, Default)]
pub struct FaultSite {
    /// The kind of operation, which is the same in every run.
    pub call: String,
    /// The path of what it is made on, if it has one. A program may make that up afresh in each run.
    pub object: String,
    /// The path of what the fault changes, if that is not the object.
    pub victim: Option<String>,
    /// Whether the call moves one piece of some data, so that the number of such calls depends on the data.
    pub is_piecewise: bool,
    /// Whether no test has made a real kernel do this here.
    pub is_unconfirmed: bool,
    /// Whether it is counted only so that saved schedules keep their numbers.
    pub is_retired: bool,
}

impl FaultSite {
    /// A call of this kind on this object.
    pub fn new(call: impl Into<String>, object: impl Into<String>) -> Self {
        Self {
            call: call.into(),
            object: object.into(),
            ..Self::default()
        }
    }
}

/// Stands for the whole state of a machine, apart from the time.
#[derive(Clone, Copy, Debug)]
pub struct StateId {
    /// A hash of it.
    pub digest: u64,
    /// How many of the calls so far have depended on the time.
    pub clock_uses: u64,
}

/// One fault, at one of its sites.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Choice {
    /// What happens.
    pub fault: Fault,
    /// Which of the run's sites for it, from 1. A preemption counts only the sites of its task that have the same call.
    pub nth: u32,
    /// The kind of operation there. A run that has another has not repeated itself. Empty means any.
    #[serde(default)]
    pub at: String,
    /// As [`FaultSite::object`]. It describes the choice, and is no part of it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub on: String,
    /// The [lineage](super::Lineage) of the task that is preempted.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub task: String,
    /// As [`FaultSite::is_piecewise`].
    #[serde(skip)]
    pub is_piecewise: bool,
    /// As [`FaultSite::is_unconfirmed`].
    #[serde(skip)]
    pub is_unconfirmed: bool,
    /// For a preemption, the last call that has failed after it: one of its own task's if there is any.
    #[serde(skip)]
    pub failed_call: Option<Box<FaultSite>>,
    /// The state that it leads to, if the run that has offered it knew its own.
    #[serde(skip)]
    pub state: Option<StateId>,
}

impl Choice {
    /// A fault at one of its sites, whatever the call there is.
    pub fn new(fault: Fault, nth: u32) -> Self {
        Self {
            fault,
            nth,
            at: String::new(),
            on: String::new(),
            task: String::new(),
            is_piecewise: false,
            is_unconfirmed: false,
            failed_call: None,
            state: None,
        }
    }

    pub(super) fn at_site(fault: Fault, nth: u32, site: &FaultSite) -> Self {
        Self {
            at: site.call.clone(),
            on: site.object.clone(),
            is_piecewise: site.is_piecewise,
            is_unconfirmed: site.is_unconfirmed,
            ..Self::new(fault, nth)
        }
    }

    /// Whether both have the same number in the same count of sites.
    pub(super) fn has_place_of(&self, other: &Self) -> bool {
        let is_same_count = self.fault != Fault::Preempt || self.at == other.at;
        self.fault == other.fault
            && self.nth == other.nth
            && self.task == other.task
            && is_same_count
    }

    fn identity(&self) -> (Fault, u32, &str, &str) {
        (self.fault, self.nth, &self.at, &self.task)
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
