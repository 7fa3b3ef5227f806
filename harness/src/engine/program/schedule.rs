//! One run of a program with faults, and what counts as its failure.

use serde::{Deserialize, Serialize};
use understudy_model::Violation;
use understudy_model::rule::{CHECK_FAILED, EXIT_STATUS};
use understudy_sim::choices::Choice;

use super::{Job, Stop, Surroundings};
use crate::engine::rules::{CRASH, HANG};
use crate::engine::{Description, Suite, Verdict};
use crate::report::{Moment, Picture};

/// A program, and the faults of one run of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule<W> {
    pub job: Job<W>,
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

/// A rule that a program has broken while it ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mistake {
    pub rule: String,
    pub cause: String,
    /// What the program does, to follow its name.
    pub text: String,
    /// The status of a process that did this by exiting.
    pub at_exit: Option<i32>,
}

/// What one run has shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub main: End,
    pub check: Option<End>,
    pub went_as_planned: bool,
    pub timeline: Vec<Moment>,
    pub state: Option<Picture>,
    pub said: String,
    pub mistakes: Vec<Mistake>,
    pub complaints: Vec<String>,
    pub warnings: Vec<String>,
    pub unsupported: Vec<String>,
}

pub fn fault_named<W: Surroundings>(name: &str) -> Result<&'static str, String> {
    let found = W::FAULTS
        .iter()
        .copied()
        .find(|fault| fault.eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| {
        format!(
            "unknown fault `{name}`; the faults are {}",
            W::FAULTS.join(", ")
        )
    })
}

impl<W: Surroundings> Schedule<W> {
    /// Says what is wrong with one from a file.
    pub fn check(&self) -> Result<(), String> {
        self.job.surroundings.check()?;
        self.faults
            .iter()
            .try_for_each(|choice| fault_named::<W>(&choice.fault).map(drop))
    }

    /// The faults and their operations, which are the same in every run.
    pub fn location(&self) -> String {
        let faults = Vec::from_iter(
            self.faults
                .iter()
                .map(|choice| format!("{} at {}", choice.fault, choice.at)),
        );
        if faults.is_empty() {
            "no fault".into()
        } else {
            faults.join(", then ")
        }
    }

    fn may_give_up(&self) -> bool {
        self.faults
            .iter()
            .any(|choice| W::GRAVE_FAULTS.contains(&&*choice.fault))
    }

    pub fn judge(&self, seen: &Observation) -> Verdict {
        if !seen.went_as_planned {
            let reason = "the program no longer comes to the faults of this schedule; run it in the same folder and environment, or explore it again";
            return Verdict {
                violations: Vec::new(),
                incomplete: Some(reason.into()),
            };
        }
        let broken = |mistake: &Mistake| {
            Some(
                W::Suite::rules()
                    .iter()
                    .find(|rule| rule.name == mistake.rule)?
                    .broken(mistake.cause.clone()),
            )
        };
        let violations = self
            .mistakes(seen)
            .filter_map(broken)
            .chain(self.judge_ending(seen))
            .collect();
        Verdict {
            violations,
            incomplete: seen.unsupported.first().cloned(),
        }
    }

    /// Whoever gives up need not clean up.
    fn mistakes<'a>(&self, seen: &'a Observation) -> impl Iterator<Item = &'a Mistake> {
        let succeeds = |status| status == 0 || (self.allows(status) && !self.may_give_up());
        seen.mistakes
            .iter()
            .filter(move |mistake| mistake.at_exit.is_none_or(succeeds))
    }

    pub fn judge_ending(&self, seen: &Observation) -> Option<Violation> {
        match (&seen.main, &seen.check) {
            _ if !seen.unsupported.is_empty() => None,
            (End::Stopped(_), _) => Some(HANG.broken("never-ends")),
            (End::Signal(signal), _) => Some(CRASH.broken(format!("signal-{signal}"))),
            (End::Exit(status), _) if !self.allows(*status) && !self.may_give_up() => {
                Some(EXIT_STATUS.broken(format!("status-{status}")))
            }
            (_, None | Some(End::Exit(0))) => None,
            _ => Some(CHECK_FAILED.broken("check")),
        }
    }

    pub fn allows(&self, status: i32) -> bool {
        self.allowed_exits.contains(&(status as u8))
    }

    pub fn describe(&self, seen: &Observation, violation: &Violation) -> Description {
        let words = |end: &End| match end {
            End::Exit(status) => format!("exits with {status}"),
            End::Signal(signal) => format!(
                "is killed by {}",
                signal_hook::low_level::signal_name(*signal)
                    .map_or(format!("signal {signal}"), String::from)
            ),
            End::Stopped(stop) => stop.to_string(),
        };
        let mistake = self
            .mistakes(seen)
            .find(|one| one.rule == violation.rule.name && one.cause == violation.cause);
        let deed = match (mistake, &seen.check) {
            (Some(mistake), _) => mistake.text.clone(),
            (None, Some(check)) => format!("claims success, and the check {}", words(check)),
            (None, None) => words(&seen.main),
        };
        let cause = if self.faults.is_empty() {
            "with no fault at all".into()
        } else {
            format!("after {}", self.location())
        };
        let said = (!seen.said.is_empty()).then(|| format!("its last output:\n{}", seen.said));
        Description {
            summary: if mistake.is_some() {
                format!("{deed} ({cause})")
            } else {
                format!("{deed} {cause}")
            },
            pictures: Vec::from_iter(
                (!seen.timeline.is_empty())
                    .then(|| Picture::Timeline {
                        moments: seen.timeline.clone(),
                    })
                    .into_iter()
                    .chain(seen.state.clone()),
            ),
            notes: said
                .into_iter()
                .chain(seen.complaints.iter().chain(&seen.warnings).cloned())
                .collect(),
        }
    }
}
