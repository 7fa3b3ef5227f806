//! The rules that one run has broken, each with the code that has done it.

use std::collections::BTreeSet;
use std::fmt;

use understudy_model::machine::Choice;
use understudy_model::{Fault, Violation};

use super::schedule::with_object;
use super::{Blame, Mistake, Observation, Schedule, Surroundings, Trace, timeline};
use crate::engine::Description;
use crate::report::Picture;
use crate::verdict::Policy;

/// One line may be reached in many ways.
const MISTAKES_SHOWN_MAX: usize = 3;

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
    /// Of a misuse. A wrong ending has only the names, which are those of its faults.
    pub blame: Blame,
    /// Whether `--ignore` names something in its backtraces.
    pub is_ignored: bool,
    /// One for each of the run's faults.
    pub fault_blames: Vec<Blame>,
    /// Those of each of its first mistakes.
    pub traces: Vec<Vec<Trace>>,
}

fn blame_of(traces: &[Trace]) -> Blame {
    traces
        .first()
        .map(|first| Blame::of(&first.stack))
        .unwrap_or_default()
}

impl Offence {
    pub(super) fn new(violation: Violation<Cause>, deed: String) -> Self {
        Self {
            violation,
            deed,
            size: None,
            instances: BTreeSet::new(),
            blame: Blame::default(),
            is_ignored: false,
            fault_blames: Vec::new(),
            traces: Vec::new(),
        }
    }

    fn of_mistake(mistake: &Mistake, policy: &Policy) -> Self {
        let blame = blame_of(&mistake.traces);
        let violation = mistake.rule.broken(Cause::Misuse(mistake.cause.clone()));
        Self {
            size: mistake.size,
            instances: mistake.instances.clone(),
            is_ignored: policy.ignores(mistake.rule.name, &blame.names()),
            blame,
            traces: vec![mistake.traces.clone()],
            ..Self::new(violation, mistake.text.clone())
        }
    }

    /// What is ignored must not hide the rest, even on one line.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.violation == other.violation
            && self.blame.line == other.blame.line
            && self.is_ignored == other.is_ignored
    }

    /// Keeps the names that excuse both of two that are the same, or that could.
    pub fn share_names_with(&mut self, other: &Self) {
        if !self.is_ignored {
            self.blame
                .names
                .retain(|name| other.blame.names.contains(name));
        }
    }

    fn absorb(&mut self, other: Self) {
        self.share_names_with(&other);
        if let (Some(total), Some(size)) = (&mut self.size, other.size) {
            *total += size;
        }
        self.instances.extend(other.instances);
        self.traces.extend(other.traces);
        self.traces.truncate(MISTAKES_SHOWN_MAX);
    }
}

impl<W: Surroundings> Schedule<W> {
    pub fn offences(&self, seen: &Observation, policy: &Policy) -> Vec<Offence> {
        let faults = &seen.decisions.made;
        let mut offences: Vec<Offence> = Vec::new();
        for mistake in &seen.mistakes {
            if mistake
                .at_exit
                .is_some_and(|status| !self.must_clean_up(faults, status))
            {
                continue;
            }
            let offence = Offence::of_mistake(mistake, policy);
            match offences
                .iter_mut()
                .find(|earlier| earlier.is_same_as(&offence))
            {
                Some(earlier) => earlier.absorb(offence),
                None => offences.push(offence),
            }
        }
        let ending = if seen.gaps().is_empty() {
            self.wrong_ending(faults, seen)
        } else {
            None
        };
        if offences.is_empty() && ending.is_none() {
            return offences;
        }
        let blame_of_fault = |index| seen.fault_traces.get(&index).map(|traces| blame_of(traces));
        let fault_blames = Vec::from_iter(
            (0..faults.len()).map(|index| blame_of_fault(index).unwrap_or_default()),
        );
        if let Some(mut ending) = ending {
            ending.blame.names = fault_blames
                .iter()
                .flat_map(|blame| blame.names.clone())
                .collect();
            ending.is_ignored = policy.ignores(ending.violation.rule.name, &ending.blame.names());
            offences.push(ending);
        }
        for offence in &mut offences {
            offence.fault_blames.clone_from(&fault_blames);
        }
        offences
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
