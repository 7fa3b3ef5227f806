//! Hands one subject's ledger to the collector.

use std::collections::{HashMap, HashSet};

use understudy_model::frames::Phase;
use understudy_model::frames::rules::WRONG_SAVED_REGISTER;

use super::execution::Execution;
use super::ledger::{Breach, Culprit, Evidence, Example, Ledger};
use super::{Job, SAVED_KEY};
use crate::engine::Examiner;
use crate::error::{Context, Result};
use crate::frames::{Frames, describe};
use crate::report::{Gap, Line, Measure, Picture, Run, Share, Site};
use crate::verdict::{Collector, Explanation, Handling, Identity, Place, Sighting, Suspect, Tally};

/// The wrong rules of the instruction before, each with the place at which its stretch of wrong instructions begins.
type Stretches<'a> = HashMap<(Culprit, &'a str), &'a str>;

/// The saved registers that each function's table gets wrong, at any of its instructions.
type LostRegisters = HashMap<Culprit, u32>;

pub fn run(execution: &Execution, mut collector: Collector, mut ledger: Ledger) -> Result<Run> {
    let mut tally = std::mem::take(&mut ledger.tally);
    tally.gaps.extend(execution.gaps.iter().cloned());
    let mut accuracy = Phase::ALL.map(|phase| Share::new(phase.name(), 0, 0));
    let mut blamed = HashSet::new();
    let mut has_breaches = false;
    let mut stretches = Stretches::new();
    let mut lost = LostRegisters::new();
    let is_walker = ledger.examiner.is_some();
    for site in execution.order.iter().copied() {
        let account = &ledger.accounts[site];
        if account.skipped > 0 {
            tally.counts.skip(account.reason, account.skipped);
        }
        if let Some(excuse) = execution.excuse(site, account, is_walker) {
            tally.counts.skip(
                &format!("`{}` {excuse}", execution.survey.function_of(site).name),
                account.cases,
            );
            continue;
        }
        if account.cases == 0 {
            continue;
        }
        tally.counts.add(
            Handling::Judged,
            account.cases - account.refused - account.undecided,
        );
        tally.counts.add(Handling::Refused, account.refused);
        tally.counts.add(Handling::Undecided, account.undecided);
        let share = &mut accuracy[execution.phases[site] as usize];
        let breaches = execution.beyond_convention(site, account);
        if breaches.is_empty() && !account.breaches.is_empty() {
            share.part += account.cases;
        } else {
            share.part += account.exact;
        }
        share.whole += account.cases;
        has_breaches |= !breaches.is_empty();
        for breach in &breaches {
            blamed.extend(breach.culprit.function);
            if breach.culprit.rule == WRONG_SAVED_REGISTER.name {
                *lost.entry(breach.culprit).or_default() |= breach.slots;
            }
        }
        stretches = record(
            execution,
            site,
            &breaches,
            &ledger.examples,
            &stretches,
            &mut tally,
        );
    }

    name_lost_registers(execution, &mut ledger, &lost);

    let run = &mut collector.run;
    run.warnings.clone_from(&execution.warnings);
    if tally.counts.judged > 0 && !has_breaches && accuracy.iter().all(|share| share.part == 0) {
        run.warnings.push("no answer was whole".into());
    }
    if tally.counts.cases > 0 {
        run.measures = vec![
            Measure::new("exact", "instructions", accuracy.into()),
            execution.coverage(&blamed),
        ];
    }
    let title = run.title();
    collector.conclude(tally, |suspects| {
        explain_all(execution, &title, &suspects, &mut ledger)
    })
}

/// For a program that this host does not let be followed.
pub fn not_run(collector: Collector, obstacle: &str) -> Result<Run> {
    let mut tally = Tally::<usize>::default();
    tally.gaps.insert(Gap::Unsupported(obstacle.into()));
    collector.conclude(tally, |_| Ok(Vec::new()))
}

/// An example shows one instruction, and its summary stands for the whole function.
fn name_lost_registers(execution: &Execution, ledger: &mut Ledger, lost: &LostRegisters) {
    for breach in ledger.accounts.iter().flat_map(|account| &account.breaches) {
        let example = &mut ledger.examples[breach.example];
        if let Some(slots) = lost.get(&breach.culprit)
            && let Evidence::Rule { victim, .. } = &example.evidence
        {
            let function = &execution.survey.function_of(example.site).name;
            example.description.summary = victim.summary(function, execution.arch, *slots);
        }
    }
}

/// Records the breaches of one site, and returns the stretches that it is in.
fn record<'a>(
    execution: &'a Execution,
    site: usize,
    breaches: &[Breach],
    examples: &'a [Example],
    before: &Stretches<'a>,
    tally: &mut Tally<usize>,
) -> Stretches<'a> {
    let location = &execution.survey.places[site].location;
    let function = &execution.survey.function_of(site).name;
    let phase = execution.phases[site].name();
    let mut stretches = Stretches::new();
    for Breach {
        culprit,
        count,
        example,
        ..
    } in breaches
    {
        let cause = culprit
            .function
            .map(|start| execution.survey.map.function(start).name)
            .unwrap_or_default();
        // An offset changes with every added instruction. What the table says there does not.
        let mut lasting = Site::default();
        match &examples[*example].evidence {
            Evidence::Rule { text, .. } => {
                let start = before.get(&(*culprit, text)).copied().unwrap_or(location);
                stretches.insert((*culprit, text), start);
                lasting.key = format!("{function}; {}: {text}", culprit.table);
                lasting.occurrences.insert(start.to_owned());
            }
            Evidence::NoRule => lasting.key.clone_from(function),
            Evidence::Sample(..) => lasting.key = format!("{function}; {phase}; {cause}"),
        }
        let order = culprit.function.unwrap_or(0);
        tally.record(Sighting {
            identity: Identity::new(culprit.rule, culprit.defect, &cause)
                .within(format!("{order:x} {}", culprit.table)),
            remark: format!("a sample is in the {phase}").into(),
            count: *count,
            place: Some(Place {
                location: location.clone(),
                order,
                site: Some(lasting),
            }),
            example: *example,
        });
    }
    stretches
}

fn explain_all(
    execution: &Execution,
    title: &str,
    suspects: &[Suspect<usize>],
    ledger: &mut Ledger,
) -> Result<Vec<Option<Explanation>>> {
    let mut chosen = Vec::new();
    for suspect in suspects {
        chosen.push(first_that_replays(
            suspect,
            &ledger.examples,
            ledger.examiner.as_mut(),
        )?);
    }
    let mut lines = execution
        .source_lines(&chosen.iter().flatten().copied().collect::<Vec<_>>())
        .into_iter();
    let mut explanations = Vec::new();
    for (suspect, example) in suspects.iter().zip(chosen) {
        let explain = |example| {
            explain(
                execution,
                title,
                &suspect.identity,
                example,
                lines.next().flatten(),
            )
        };
        explanations.push(example.map(explain).transpose()?);
    }
    Ok(explanations)
}

/// A table is data, and the emulator gives a program the same inputs every time, so only a walker can fail to repeat.
fn first_that_replays<'a>(
    suspect: &Suspect<usize>,
    examples: &'a [Example],
    mut examiner: Option<&mut Examiner<Frames>>,
) -> Result<Option<&'a Example>> {
    for example in suspect.examples.iter().map(|position| &examples[*position]) {
        let (Evidence::Sample(sample, identity), Some(examiner)) =
            (&example.evidence, &mut examiner)
        else {
            return Ok(Some(example));
        };
        examiner.restart();
        if examiner.examine(sample)?.breach(identity).is_some() {
            return Ok(Some(example));
        }
    }
    Ok(None)
}

fn explain(
    execution: &Execution,
    title: &str,
    identity: &Identity,
    example: &Example,
    source_line: Option<String>,
) -> Result<Explanation> {
    let site = &execution.trace.sites[example.site];
    let mut lines = Vec::new();
    if let Some(text) = source_line {
        lines = vec![Line::new(text), Line::new("")];
    }
    let first = execution.lead_in(example.site);
    lines.extend(describe::listing(
        &execution.survey.map,
        first,
        site.span.address,
        site.thumb,
        &example.label,
    ));
    let mut pictures = example.description.pictures.clone();
    if !lines.is_empty() {
        pictures.insert(0, Picture::listing(lines));
    }
    let job = Job {
        functions: vec![execution.survey.function_of(example.site).name.clone()],
        ..execution.job.clone()
    };
    Ok(Explanation {
        cause: identity.cause.clone(),
        summary: format!("{title} {}", example.description.summary),
        case: serde_json::json!({ SAVED_KEY: serde_json::to_value(job).context("cannot encode a case")? }),
        pictures,
        notes: example.description.notes.clone(),
        ..Explanation::default()
    })
}
