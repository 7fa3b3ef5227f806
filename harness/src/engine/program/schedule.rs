//! One run of a program with faults, and what counts as its failure.

use serde::{Deserialize, Serialize};
use understudy_model::Fault;
use understudy_model::machine::Choice;
use understudy_model::rule::{CHECK_FAILED, EXIT_STATUS};

use super::observation::End;
use super::offence::{Cause, Offence};
use super::{Job, Observation, Surroundings};
use crate::engine::Suite;
use crate::engine::rules::{self, CRASH, HANG};
use crate::error::{Error, Result};
use crate::report::{COMMAND_SPEC, Run, script_of};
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
    pub(super) fn must_clean_up(&self, faults: &[Choice], status: i32) -> bool {
        status == 0 || (self.claims_success(faults, status) && !Self::has_grave_fault(faults))
    }

    /// Whether further faults can show something new.
    pub fn ends_well(&self, seen: &Observation) -> bool {
        seen.gaps().is_empty() && self.wrong_ending(&seen.decisions.made, seen).is_none()
    }

    pub(super) fn wrong_ending(&self, faults: &[Choice], seen: &Observation) -> Option<Offence> {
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
        Some(Offence::new(violation, deed))
    }
}
