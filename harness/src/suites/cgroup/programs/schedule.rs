//! One run of a program with faults, and what counts as its failure.

use serde::{Deserialize, Serialize};
use understudy_model::Violation;
use understudy_model::cgroup::rules::{CHECK_FAILED, EXIT_STATUS};
use understudy_sim::cgroup::{FAULTS, GRAVE_FAULTS};
use understudy_sim::choices::Choice;

use super::job::{Job, Stop};
use crate::engine::Description;
use crate::engine::rules::{CRASH, HANG};
use crate::report::{Moment, Picture};

/// A program, and the faults of one run of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub job: Job,
    pub allowed_exits: Vec<u8>,
    pub timeout_ms: u64,
    pub faults: Vec<Choice>,
}

/// How a program has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Exit(i32),
    Signal(i32),
    Stopped(Stop),
}

/// What one run has shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub main: End,
    pub check: Option<End>,
    pub went_as_planned: bool,
    pub timeline: Vec<Moment>,
    pub said: String,
    pub complaints: Vec<String>,
}

pub fn fault_named(name: &str) -> Result<&'static str, String> {
    let found = FAULTS.iter().copied().find(|fault| fault.eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| format!("unknown fault `{name}`; the faults are {}", FAULTS.join(", ")))
}

impl Schedule {
    /// The faults and their operations, which are the same in every run.
    pub fn location(&self) -> String {
        let faults = Vec::from_iter(self.faults.iter().map(|choice| format!("{} at {}", choice.fault, choice.at)));
        if faults.is_empty() { "no fault".into() } else { faults.join(", then ") }
    }

    pub fn judge(&self, seen: &Observation) -> Option<Violation> {
        let may_give_up = self.faults.iter().any(|choice| GRAVE_FAULTS.contains(&&*choice.fault));
        match (&seen.main, &seen.check) {
            (End::Stopped(_), _) => Some(HANG.broken("never-ends")),
            (End::Signal(signal), _) => Some(CRASH.broken(format!("signal-{signal}"))),
            (End::Exit(status), _) if !self.allows(*status) && !may_give_up => {
                Some(EXIT_STATUS.broken(format!("status-{status}")))
            }
            (_, None | Some(End::Exit(0))) => None,
            _ => Some(CHECK_FAILED.broken("check")),
        }
    }

    pub fn allows(&self, status: i32) -> bool {
        self.allowed_exits.contains(&(status as u8))
    }

    pub fn describe(&self, seen: &Observation) -> Description {
        let words = |end: &End| match end {
            End::Exit(status) => format!("exits with {status}"),
            End::Signal(signal) => format!(
                "is killed by {}",
                signal_hook::low_level::signal_name(*signal).map_or(format!("signal {signal}"), String::from)
            ),
            End::Stopped(stop) => stop.to_string(),
        };
        let deed = seen
            .check
            .as_ref()
            .map_or_else(|| words(&seen.main), |check| format!("claims success, and the check {}", words(check)));
        let cause =
            if self.faults.is_empty() { "with no fault at all".into() } else { format!("after {}", self.location()) };
        let said = (!seen.said.is_empty()).then(|| format!("its last output:\n{}", seen.said));
        Description {
            summary: format!("{deed} {cause}"),
            pictures: Vec::from_iter(
                (!seen.timeline.is_empty()).then(|| Picture::Timeline { moments: seen.timeline.clone() }),
            ),
            notes: said.into_iter().chain(seen.complaints.iter().cloned()).collect(),
        }
    }
}
