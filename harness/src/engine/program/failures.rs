//! Puts each failure of a program down to its fewest faults, and hands those to the collector.

use std::collections::BTreeSet;

use rustix::thread::sched_getcpu;
use serde_json::to_value;
use understudy_model::machine::scheduler::Replay;
use understudy_model::machine::{Choice, Chooser};
use understudy_sim::process::Occasion;

use super::backtrace::{self, Backtrace, Tracer};
use super::offence::Offence;
use super::runner::Runner;
use super::schedule::{location, with_object};
use super::{Observation, Schedule, Surroundings, Trace};
use crate::engine::threads::{keep_to_one_core, share_out};
use crate::error::{Context, Result};
use crate::report::{Precedence, Run, Shard, Site};
use crate::verdict::{Collector, Explanation, Identity, Place, Policy, Sighting, Suspect, Tally};

/// The failures that have one site, with the first schedule that shows them.
struct Failure {
    offence: Offence,
    faults: Vec<Choice>,
    precedence: Precedence,
    /// Those of its schedules with the fewest faults, each with its preemptions where they really are.
    variants: Vec<Precedence>,
    occurrences: BTreeSet<String>,
    count: u64,
}

#[derive(Default)]
pub struct Failures(Vec<Failure>);

/// Which of a run's calls the faults strike. The pieces in which one object is read are one place, since their number
/// depends on the data.
fn struck_calls(faults: &[Choice]) -> String {
    let one = |choice: &Choice| {
        if choice.is_piecewise {
            choice.fault.to_string()
        } else if !choice.task.is_empty() {
            format!(
                "{} of task {} at its chance no. {}",
                choice.fault, choice.task, choice.nth
            )
        } else {
            format!("{} at its chance no. {}", choice.fault, choice.nth)
        }
    };
    faults.iter().map(one).collect::<Vec<_>>().join(", then ")
}

fn occurrences(offence: &Offence, faults: &[Choice]) -> BTreeSet<String> {
    if faults.is_empty() && !offence.instances.is_empty() {
        return offence.instances.clone();
    }
    let calls = struck_calls(faults);
    // What an instance says can depend on the piece that a fault has struck, so only their number counts.
    let repeats = (2..=offence.instances.len()).map(|nth| format!("{calls} (mistake no. {nth})"));
    repeats.chain([calls.clone()]).collect()
}

/// A race has many places at which to hold a task back, and they all end in one call that fails. So that call stands for it.
fn as_cause(choice: &Choice) -> Choice {
    let mut cause = choice.clone();
    if let Some(call) = &choice.failed_call {
        cause.at.clone_from(&call.call);
        cause.on.clone_from(&call.object);
    }
    cause
}

/// What tells a failure from the others of its cause: each fault with its line, and the line of a misuse.
fn marks(offence: &Offence, faults: impl Iterator<Item = Choice>) -> BTreeSet<String> {
    let mut marks = BTreeSet::new();
    for (choice, blame) in faults.zip(&offence.fault_blames) {
        let mut mark = with_object(&choice);
        if !blame.line.is_empty() {
            mark += &format!(" from {}", blame.line);
        }
        marks.insert(mark);
    }
    if !offence.blame.line.is_empty() {
        marks.insert(offence.blame.line.clone());
    }
    marks
}

impl Failures {
    /// Schedules must come in the order of their `place`.
    pub fn add(&mut self, offence: Offence, faults: &[Choice], place: usize, count: u64) {
        let variant = Precedence {
            place,
            faults: marks(&offence, faults.iter().cloned()),
            size: offence.size,
        };
        let precedence = Precedence {
            faults: marks(&offence, faults.iter().map(as_cause)),
            ..variant.clone()
        };
        let stands_for_it = |known: &&mut Failure| {
            known.offence.is_same_as(&offence)
                && (known.precedence.stands_for(&precedence)
                    || known.variants.iter().any(|own| own.stands_for(&variant)))
        };
        let Some(known) = self.0.iter_mut().find(stands_for_it) else {
            let occurrences = occurrences(&offence, faults);
            self.0.push(Failure {
                offence,
                faults: faults.to_vec(),
                precedence,
                variants: vec![variant],
                occurrences,
                count,
            });
            return;
        };
        known.count += count;
        known.offence.share_names_with(&offence);
        known.precedence.size = known.precedence.size.max(precedence.size);
        if known.faults.len() == faults.len() {
            known.occurrences.extend(occurrences(&offence, faults));
            if known
                .variants
                .iter()
                .all(|own| own.faults != variant.faults)
            {
                known.variants.push(variant);
            }
        }
    }

    /// Runs each failure again, for its timeline, and makes the run.
    pub fn conclude<W: Surroundings>(
        self,
        schedule: &Schedule<W>,
        collector: Collector,
        mut tally: Tally<usize>,
        policy: &Policy,
        shard: Shard,
    ) -> Result<Run> {
        // Those with no count belong to another shard.
        for (index, failure) in self
            .0
            .iter()
            .enumerate()
            .filter(|(_, failure)| failure.count > 0)
        {
            tally.record(failure.sighting(index));
        }
        collector.conclude(tally, |suspects| {
            // One at a time, since runs side by side may be in each other's way.
            let threads = suspects.len().min(1);
            share_out(suspects.into_iter(), 0..threads, |_| {
                keep_to_one_core(sched_getcpu(), 0);
                let mut runner = Runner::start(schedule)?;
                let failures = &self.0;
                Ok(move |suspect: Suspect<usize>| {
                    failures[suspect.examples[0]].replay(schedule, &mut runner, policy, shard)
                })
            })
        })
    }
}

impl Failure {
    fn needs_rival(&self) -> bool {
        self.faults.iter().any(|choice| choice.fault.needs_rival())
    }

    fn site(&self) -> Site {
        let faults: BTreeSet<(String, String)> = self
            .faults
            .iter()
            .map(as_cause)
            .map(|cause| (location(std::slice::from_ref(&cause)), cause.on))
            .collect();
        let mut key = self.offence.violation.cause.to_string();
        for (call, _) in &faults {
            key += &format!("; {call}");
        }
        let blames = self
            .offence
            .fault_blames
            .iter()
            .chain([&self.offence.blame]);
        let mut functions = BTreeSet::from_iter(blames.map(|blame| blame.function.as_str()));
        functions.remove("");
        let objects = faults.into_iter().map(|(_, object)| object);
        Site {
            key,
            objects: objects.filter(|object| !object.is_empty()).collect(),
            occurrences: self.occurrences.clone(),
            size: self.precedence.size,
            code: Vec::from_iter(functions).join("; "),
            callers: self.offence.blame.names.clone(),
        }
    }

    fn sighting(&self, index: usize) -> Sighting<usize> {
        let violation = &self.offence.violation;
        let identity = Identity::new(violation.rule.name, None, &violation.cause.to_string());
        let faults: Vec<&str> = self.precedence.faults.iter().map(String::as_str).collect();
        Sighting {
            identity: identity.within(faults.join("; ")),
            remark: "the schedule has these faults".into(),
            count: self.count,
            place: Some(Place {
                location: location(&self.faults),
                // Those that need only the kernel come first.
                order: u64::from(self.needs_rival()) << 32 | index as u64,
                site: Some(self.site()),
            }),
            example: index,
        }
    }

    fn replay<W: Surroundings>(
        &self,
        schedule: &Schedule<W>,
        runner: &mut Runner<W>,
        policy: &Policy,
        shard: Shard,
    ) -> Result<Option<Explanation>> {
        let seen = runner.run_to_explain(Chooser::new(Replay::new(self.faults.clone())))?;
        let mut offences = schedule.offences(&seen, policy).into_iter();
        let same = offences.find(|offence| offence.is_same_as(&self.offence));
        let Some(offence) = same.filter(|_| seen.decisions.went_as_planned) else {
            return Ok(None);
        };
        let backtraces = backtraces(schedule, &offence, &seen)?;
        let mut description = offence.describe(&self.faults, seen);
        description.pictures.extend(backtrace::picture(&backtraces));
        if self.needs_rival() {
            description
                .notes
                .push("this needs a rival: another manager of the same cgroups".into());
        } else if !self.faults.is_empty() && W::FAULTS.iter().any(|fault| fault.needs_rival()) {
            description.notes.push("this needs only the kernel".into());
        }
        let saved = Schedule {
            faults: self.faults.clone(),
            ..schedule.clone()
        };
        Ok(Some(Explanation {
            cause: offence.violation.cause.to_string(),
            summary: format!("{} {}", schedule.subject(), description.summary),
            location: location(&self.faults),
            case: serde_json::json!({ super::SAVED_KEY: to_value(saved).context("cannot encode a case")? }),
            source: backtrace::principal_line(&backtraces),
            pictures: description.pictures,
            notes: description.notes,
            precedence: Some(self.precedence.clone()).filter(|_| shard != Shard::WHOLE),
        }))
    }
}

/// Those of a misuse come first, and then those of the faults and of the ending.
fn backtraces<W: Surroundings>(
    schedule: &Schedule<W>,
    offence: &Offence,
    seen: &Observation,
) -> Result<Vec<Backtrace>> {
    let faults = &seen.decisions.made;
    let mut all = Vec::from_iter(offence.traces.iter().flatten().map(Trace::backtrace));
    for (index, traces) in &seen.fault_traces {
        for trace in traces {
            let title = format!("{}{}", location(&faults[*index..=*index]), trace.title);
            all.push(
                Trace {
                    title,
                    ..trace.clone()
                }
                .backtrace(),
            );
        }
    }
    all.retain(|backtrace| !backtrace.is_empty());
    let mut copies = seen.stacks.clone();
    copies.retain(|copy| match copy.occasion {
        Occasion::Fault(index) => !seen.fault_traces.contains_key(&index),
        // Such a call is one that a fault has struck.
        Occasion::FailedCall => seen.fault_traces.is_empty(),
        Occasion::Crash | Occasion::Deadlock => true,
    });
    all.extend(Tracer::new(schedule).backtraces(faults, &copies)?);
    Ok(all)
}
