//! One run of a program with faults, and what counts as its failure.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use understudy_model::machine::Choice;
use understudy_model::rule::{CHECK_FAILED, EXIT_STATUS};
use understudy_model::{Fault, Violation};

use super::observation::End;
use super::{Job, Observation, Surroundings, timeline};
use crate::engine::rules::{self, CRASH, HANG};
use crate::engine::{Description, Suite};
use crate::error::{Error, Result};
use crate::report::{COMMAND_SPEC, Picture, Run, script_of};
use crate::word::Word;

/// A program, and the faults of one run of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule<W> {
    pub job: Job<W>,
    /// What the user calls the command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub allowed_exits: Vec<u8>,
    /// The statuses by which it gives up after a fault.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_failures: Vec<u8>,
    pub timeout_ms: u64,
    pub faults: Vec<Choice>,
}

/// How a run has gone wrong.
#[derive(Clone, PartialEq, Eq)]
pub enum Cause {
    Status(i32),
    Signal(i32),
    NeverEnds,
    Check,
    /// A stand-in's name for a call and what was wrong with it.
    Misuse(String),
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Status(status) => write!(out, "status-{status}"),
            Self::Signal(signal) => write!(out, "signal-{signal}"),
            Self::NeverEnds => out.write_str("never-ends"),
            Self::Check => out.write_str("check"),
            Self::Misuse(name) => out.write_str(name),
        }
    }
}

/// A rule that one run has broken.
#[derive(Clone)]
pub struct Offence {
    pub violation: Violation<Cause>,
    /// What the program does, to follow its name.
    deed: String,
    /// Of a leak.
    pub size: Option<u64>,
    /// As those of a mistake. A run ends only once, so a wrong ending has none.
    pub instances: BTreeSet<String>,
}

pub fn fault_named<W: Surroundings>(name: &str) -> Result<Fault> {
    Fault::among(W::FAULTS, name).map_err(Error::caused_by)
}

/// The faults and their calls, which are the same in every run.
pub fn location(faults: &[Choice]) -> String {
    if faults.is_empty() {
        return "no fault".into();
    }
    let each: Vec<String> = faults
        .iter()
        .map(|choice| format!("{} at {}", choice.fault, choice.at))
        .collect();
    each.join(", then ")
}

/// A fault, its call, and what that is made on.
pub fn with_object(choice: &Choice) -> String {
    let call = location(std::slice::from_ref(choice));
    if choice.on.is_empty() {
        call
    } else {
        format!("{call} on {}", choice.on)
    }
}

impl<W: Surroundings> Schedule<W> {
    /// Says what is wrong with one from a user.
    pub fn check(&self) -> Result<()> {
        if self
            .name
            .as_ref()
            .is_some_and(|name| name.trim().is_empty())
        {
            return Err(Error::new("the command's name is empty"));
        }
        self.job.surroundings.check()?;
        for choice in &self.faults {
            fault_named::<W>(choice.fault.name())?;
        }
        Ok(())
    }

    pub fn subject(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.job.name())
    }

    /// A run of no schedules.
    pub fn empty_run(&self) -> Run {
        let mut run = Run::new(
            W::Suite::NAME,
            &self.subject(),
            "",
            Some(COMMAND_SPEC.into()),
        );
        if self.name.is_none() {
            run.script = script_of(
                &self
                    .job
                    .command
                    .iter()
                    .map(Word::os_string)
                    .collect::<Vec<_>>(),
            );
        }
        run.rules = rules::of::<W::Suite>();
        run
    }

    fn may_give_up_with(&self, faults: &[Choice], status: i32) -> bool {
        !faults.is_empty() && self.allowed_failures.contains(&(status as u8))
    }

    fn has_grave_fault(faults: &[Choice]) -> bool {
        faults.iter().any(|choice| choice.fault.is_grave())
    }

    pub fn claims_success(&self, faults: &[Choice], status: i32) -> bool {
        self.allowed_exits.contains(&(status as u8)) && !self.may_give_up_with(faults, status)
    }

    /// Whoever gives up need not clean up.
    fn must_clean_up(&self, faults: &[Choice], status: i32) -> bool {
        status == 0 || (self.claims_success(faults, status) && !Self::has_grave_fault(faults))
    }

    /// Whether further faults can show something new.
    pub fn ends_well(&self, seen: &Observation) -> bool {
        seen.gaps().is_empty() && self.wrong_ending(&seen.decisions.made, seen).is_none()
    }

    pub fn offences(&self, seen: &Observation) -> Vec<Offence> {
        let faults = &seen.decisions.made;
        let mut offences: Vec<Offence> = Vec::new();
        for mistake in &seen.mistakes {
            if mistake
                .at_exit
                .is_some_and(|status| !self.must_clean_up(faults, status))
            {
                continue;
            }
            let violation = mistake.rule.broken(Cause::Misuse(mistake.cause.clone()));
            if offences
                .iter()
                .all(|earlier| earlier.violation != violation)
            {
                offences.push(Offence {
                    violation,
                    deed: mistake.text.clone(),
                    size: mistake.size,
                    instances: mistake.instances.clone(),
                });
            }
        }
        if seen.gaps().is_empty() {
            offences.extend(self.wrong_ending(faults, seen));
        }
        offences
    }

    fn wrong_ending(&self, faults: &[Choice], seen: &Observation) -> Option<Offence> {
        let is_accepted = |status| {
            self.claims_success(faults, status)
                || self.may_give_up_with(faults, status)
                || Self::has_grave_fault(faults)
        };
        let mut deed = seen.main.to_string();
        let violation = match (&seen.main, &seen.check) {
            (End::Stopped(_), _) => HANG.broken(Cause::NeverEnds),
            (End::Signal(signal), _) => CRASH.broken(Cause::Signal(*signal)),
            (End::Exit(status), _) if !is_accepted(*status) => {
                EXIT_STATUS.broken(Cause::Status(*status))
            }
            (End::Exit(_), None | Some(End::Exit(0))) => return None,
            (End::Exit(_), Some(check)) => {
                deed = format!("claims success, and the check {check}");
                CHECK_FAILED.broken(Cause::Check)
            }
        };
        Some(Offence {
            violation,
            deed,
            size: None,
            instances: BTreeSet::new(),
        })
    }
}

impl Offence {
    pub fn describe(&self, faults: &[Choice], seen: Observation) -> Description {
        let circumstance = if faults.is_empty() {
            "with no fault at all".into()
        } else {
            format!(
                "after {}",
                faults
                    .iter()
                    .map(with_object)
                    .collect::<Vec<_>>()
                    .join(", then ")
            )
        };
        let mut description = match self.violation.cause {
            Cause::Misuse(_) => Description::new(format!("{} ({circumstance})", self.deed)),
            _ => Description::new(format!("{} {circumstance}", self.deed)),
        };
        if !seen.timeline.is_empty() {
            let has_race = faults.iter().any(|choice| choice.fault == Fault::Preempt);
            description.pictures.push(if has_race {
                timeline::in_columns(seen.timeline)
            } else {
                Picture::Timeline {
                    moments: seen.timeline,
                }
            });
        }
        description.pictures.extend(seen.state);
        if !seen.said.is_empty() {
            description
                .notes
                .push(format!("its last output:\n{}", seen.said));
        }
        description.notes.extend(seen.complaints);
        description.notes.extend(seen.warnings);
        if seen
            .decisions
            .made
            .iter()
            .any(|choice| choice.is_unconfirmed)
        {
            description.notes.push("no test has made a real kernel do this at such a call, so it is tried only if --faults names it".into());
        }
        description
    }
}
