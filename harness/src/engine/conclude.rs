//! Turns a tally into the findings of a run.

use std::collections::HashSet;

use super::examiner::{Examiner, Identity, Response};
use super::plan::Plan;
use super::shrink::shrink;
use super::tally::{Example, Group, Tally};
use super::threads::share_out;
use super::{Baseline, Description, Settings, Subject, Suite, rules};
use crate::error::{Context, Result};
use crate::report::{Finding, Remark, Run};

pub const ALL_REFUSED: &str = "the subject refused every case, so there was nothing to judge";

/// Which known defects leave a run clean. What the baseline lists always does.
#[derive(Clone, Copy)]
pub enum Tolerance<'a> {
    /// The subject is on trial, and has declared them.
    KnownDefects,
    /// The input is the user's own, and suffers from them all the same.
    None,
    /// A case was saved for this rule, and must not break it again.
    KnownDefectsBesides(&'a str),
}

pub fn conclude<S: Suite>(
    subject: &Subject<S>,
    plan: &Plan<S>,
    tally: Tally<S>,
    settings: &Settings,
    tolerance: Tolerance,
) -> Result<Run> {
    let mut run = Run::new(
        S::NAME,
        &subject.name,
        &subject.version,
        subject.spec.clone(),
    );
    run.cases = tally.cases;
    run.refused = tally.refused;
    run.skipped = tally.skipped;
    run.incomplete = tally.incomplete.into_iter().collect();
    if plan.is_generated() {
        if tally.cases > 1 && tally.refused == tally.cases && tally.groups.is_empty() {
            run.incomplete.push(ALL_REFUSED.into());
        }
        run.seed = Some(settings.seed);
        run.exhaustive = plan.is_exhaustive() && run.incomplete.is_empty();
        // One defect may be declared for several rules.
        let seen = tally
            .groups
            .keys()
            .filter_map(|(identity, _)| identity.defect);
        let mut named =
            HashSet::<&str>::from_iter(seen.map(|index| subject.defects[index].name.as_str()));
        let absent = subject
            .defects
            .iter()
            .filter(|defect| defect.in_every_build && named.insert(&defect.name));
        run.absent_defects = absent.map(|defect| defect.name.clone()).collect();
    }
    run.complete = run.incomplete.is_empty();

    let mut groups: Vec<_> = tally.groups.into_iter().collect();
    let order = rules::of::<S>();
    groups.sort_by_cached_key(|((identity, _), group)| {
        let in_input = if plan.is_generated() {
            0
        } else {
            group.simplest.rank[0]
        };
        (
            in_input,
            order.iter().position(|rule| rule.name == identity.rule),
        )
    });
    let threads = if plan.is_generated() {
        groups.len().min(settings.jobs.get())
    } else {
        groups.len().min(1)
    };
    run.findings = share_out(groups.into_iter(), 0..threads, |_| {
        let mut examiner = Examiner::new(subject, settings.timeout);
        Ok(
            move |((identity, listed), mut group): ((Identity, bool), Group<S>)| {
                if plan.is_generated() {
                    group.simplest = shrink(&mut examiner, &identity, group.simplest)?;
                }
                let mut finding = finding(&mut examiner, &identity, group)?;
                let listed = listed
                    || (plan.is_generated()
                        && settings.baseline.has(S::NAME, &subject.name, &finding));
                settle(&mut finding, listed, tolerance);
                Ok(finding)
            },
        )
    })?;
    Ok(run)
}

/// Decides whether a finding fails. `listed` says that the baseline has it.
pub fn settle(finding: &mut Finding, listed: bool, tolerance: Tolerance) {
    let tolerated = match tolerance {
        Tolerance::KnownDefects => finding.known,
        Tolerance::None => false,
        Tolerance::KnownDefectsBesides(rule) => finding.known && finding.rule != rule,
    };
    finding.known |= listed;
    finding.fails = !listed && !tolerated;
    if listed && finding.reason.is_none() {
        finding.reason = Some(Baseline::REASON.into());
    }
}

/// The finding of one group, as if no baseline listed it.
pub fn finding<S: Suite>(
    examiner: &mut Examiner<S>,
    identity: &Identity,
    group: Group<S>,
) -> Result<Finding> {
    let Example {
        case,
        response,
        violation,
        ..
    } = group.simplest;
    let location = S::location(&case);
    let fault = |verb: &str, text: &str| Description {
        summary: format!("{verb} on `{location}`"),
        pictures: S::illustrate(&case),
        notes: vec![text.to_owned()],
    };
    let mut description = match &response {
        Response::Crashed(text) | Response::Died(text) => fault("crashes", text),
        Response::Hung(text) => fault("hangs", text),
        _ => S::describe(&mut examiner.oracle, &case, response.answer(), &violation)?,
    };
    description.notes.extend(response.refusal());
    let places = |wanted: Option<&str>| {
        let mut seen = HashSet::new();
        let matching = group.locations.iter().filter(|(remark, at)| {
            wanted.is_none_or(|wanted| wanted == *remark) && seen.insert(at)
        });
        matching.map(|(_, at)| at.clone()).collect::<Vec<_>>()
    };
    let subject = examiner.subject;
    let defect = identity.defect.map(|index| &subject.defects[index]);
    Ok(Finding {
        rule: identity.rule.to_owned(),
        known: defect.is_some(),
        fails: defect.is_none(),
        defect: defect.map(|defect| defect.name.clone()),
        reason: defect.map(|defect| defect.reason.clone()),
        cause: violation.cause.into_owned(),
        summary: format!(
            "{} {}",
            Run::title_of(&subject.name, &subject.version),
            description.summary
        ),
        count: group.counts.values().sum(),
        locations: if group.locations.is_empty() {
            vec![location]
        } else {
            places(None)
        },
        remarks: group
            .counts
            .iter()
            .map(|(text, count)| Remark {
                text: (*text).to_owned(),
                count: *count,
                locations: places(Some(text)),
            })
            .collect(),
        case: serde_json::to_value(&case).context("cannot encode a case")?,
        pictures: description.pictures,
        notes: description.notes,
        ..Finding::default()
    })
}
