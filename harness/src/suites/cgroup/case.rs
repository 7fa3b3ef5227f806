//! The suite has four kinds of case: races for a protocol, scripts for a library of helpers, schedules
//! for a program, and a real kernel's traces for the model.

use serde::{Deserialize, Serialize};
use understudy_model::cgroup::race::{Attempt, Ending, Race};
use understudy_model::cgroup::script::{Exchange, Op, Prediction, Trace};

use super::helpers::{Performance, Script};
use super::{Duty, Machine, Stage};
use crate::engine::program::Schedule;
use crate::error::{Error, Result};
use crate::report::variant_name;

pub const NO_RACE: &str = "the case is no race";
const EVENTS_MAX: usize = 1000;
const STEPS_MAX: usize = 100_000;

/// One case of the `cgroup` suite: a starting state, and what other processes and the kernel do while the subject runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Case(pub(crate) Input);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Input {
    Race(Race),
    Script(Script),
    Schedule(Box<Schedule<Machine>>),
    Trace(Trace),
}

/// The calls that a subject made, and what it returned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer(pub(crate) Evidence);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Evidence {
    Attempt(Attempt),
    Performance(Performance),
    Predictions(Vec<Prediction>),
}

impl Case {
    /// Returns the duty that the subject must carry out, or `None` if the case is not a race.
    pub fn duty(&self) -> Option<Duty> {
        if let Input::Race(race) = &self.0 {
            Some(race.duty)
        } else {
            None
        }
    }

    pub(super) fn attempt(&self, protocol: impl FnOnce(&mut Stage) -> Ending) -> Option<Answer> {
        if let Input::Race(race) = &self.0 {
            Some(Answer(Evidence::Attempt(race.run(protocol))))
        } else {
            None
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        match &self.0 {
            Input::Race(race) if race.schedule.len() > EVENTS_MAX => Err(Error::new(format!(
                "a race has at most {EVENTS_MAX} events"
            ))),
            Input::Trace(trace) if !(1..=STEPS_MAX).contains(&trace.steps.len()) => {
                Err(Error::new(format!("a trace has 1 to {STEPS_MAX} steps")))
            }
            Input::Trace(Trace { world, release, .. })
                if !release.starts_with(&format!("{}.", world.kernel_version())) =>
            {
                Err(Error::new(format!(
                    "its release is not one of kernel {}",
                    world.kernel_version()
                )))
            }
            Input::Script(script) => script.check(),
            Input::Schedule(schedule) => schedule.check(),
            _ => Ok(()),
        }
    }
}

/// The first step that the model answers differently.
pub fn first_difference(trace: &Trace, predicted: &[Prediction]) -> Option<usize> {
    trace
        .steps
        .iter()
        .zip(predicted)
        .position(|(step, model)| model.mask.apply(step.kernel.clone()) != model.outcome)
}

/// The kind of the last operation, and the name of its file.
pub fn topic(steps: &[Exchange]) -> String {
    let Some(last) = steps.last().map(|step| &step.op) else {
        return String::new();
    };
    let opened = steps
        .iter()
        .rev()
        .map(|step| &step.op)
        .find(|op| matches!(op, Op::Open(..)) && op.slot() == last.slot());
    let kind = variant_name(last);
    match opened.unwrap_or(last) {
        Op::Read(path) | Op::Write(path, _) | Op::Open(_, path, _) => {
            format!(
                "{kind} {}",
                path.0
                    .rsplit(|byte| *byte == b'/')
                    .next()
                    .unwrap_or_default()
                    .escape_ascii()
            )
        }
        _ => kind,
    }
}
