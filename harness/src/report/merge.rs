//! Joins the shards of a search into the run that one machine would have made.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{Finding, IncompleteKind, Run};
use crate::error::{Error, Result};

/// What tells apart two findings of `explore` that end alike.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Precedence {
    /// How many schedules come before its own, in all shards.
    pub place: usize,
    /// Each with its call and its object.
    pub faults: BTreeSet<String>,
    /// Of a leak.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
}

impl Precedence {
    /// Whether a later failure that ends alike shows nothing new: it has all of these faults, and is no larger unless
    /// it has no others.
    pub fn stands_for(&self, later: &Self) -> bool {
        self.faults == later.faults
            || (self.faults.is_subset(&later.faults) && later.size <= self.size)
    }
}

/// The shards of one search become one run, which is incomplete if any is missing. Other runs stay as they are.
pub fn merge_shards(runs: Vec<Run>) -> Result<Vec<Run>> {
    let mut searches: Vec<Vec<Run>> = Vec::new();
    let mut sharded: HashMap<_, Vec<usize>> = HashMap::new();
    for run in runs {
        if run.shards.is_none() {
            searches.push(vec![run]);
            continue;
        }
        let subject = (run.suite.clone(), run.subject.clone(), run.version.clone());
        let candidates = sharded.entry(subject).or_default();
        match candidates
            .iter()
            .find(|index| belongs_with(&run, &searches[**index]))
        {
            Some(index) => searches[*index].push(run),
            None => {
                candidates.push(searches.len());
                searches.push(vec![run]);
            }
        }
    }
    let mut merged = searches.into_iter().map(join).collect::<Result<Vec<_>>>()?;
    for indices in sharded.values() {
        for index in indices {
            note_missing_shards(&mut merged[*index], indices.len() > 1);
        }
    }
    Ok(merged)
}

fn belongs_with(run: &Run, parts: &[Run]) -> bool {
    let Some(own) = &run.shards else { return false };
    parts
        .iter()
        .filter_map(|part| part.shards.as_ref())
        .all(|theirs| {
            let differ = own.schedules.is_some()
                && theirs.schedules.is_some()
                && own.schedules != theirs.schedules;
            own.of == theirs.of && own.search == theirs.search && !differ
        })
}

fn note_missing_shards(run: &mut Run, has_strangers: bool) {
    let Some(shards) = &run.shards else { return };
    run.exhaustive = run.complete && shards.exhaustive;
    if let Some(gap) = shards.missing(has_strangers) {
        run.add_gap(&gap);
    }
}

fn join(mut parts: Vec<Run>) -> Result<Run> {
    if parts[0].shards.is_none() {
        return Ok(parts.remove(0));
    }
    parts.iter_mut().for_each(forget_gaps_of_a_part);
    // Of two copies of a shard, the better comes first and counts.
    parts.sort_by_key(|part| {
        (
            Reverse(part.shards.as_ref().map(|shards| shards.ran.len())),
            !part.complete,
        )
    });
    let mut joined = parts.remove(0);
    let mut repeated = Vec::new();
    for mut part in parts {
        if add_shards(&mut joined, &part)? {
            absorb(&mut joined, part);
        } else {
            // Its cases must not count twice, and no finding may be lost.
            joined
                .absent_defects
                .retain(|name| part.absent_defects.contains(name));
            repeated.append(&mut part.findings);
        }
    }
    let mut all = std::mem::take(&mut joined.findings);
    all.sort_by_key(|finding| finding.precedence.as_ref().map(|own| own.place));
    let mut findings = Findings::default();
    for finding in all {
        match findings.standing_for(&finding) {
            Some(earlier) => absorb_finding(earlier, finding),
            None => findings.push(finding),
        }
    }
    for finding in repeated {
        if findings.standing_for(&finding).is_none() {
            findings.push(finding);
        }
    }
    joined.findings = findings.list;
    Ok(joined)
}

/// These are decided again for the whole.
fn forget_gaps_of_a_part(run: &mut Run) {
    let reasons = run.take_reasons();
    if !reasons.is_empty() {
        run.complete = true;
    }
    for (kind, reason) in reasons {
        if kind != IncompleteKind::MissingShards && kind != IncompleteKind::NothingJudged {
            run.add_reason(kind, reason);
        }
    }
}

/// Returns whether the part's shards are new.
fn add_shards(joined: &mut Run, part: &Run) -> Result<bool> {
    let (Some(own), Some(theirs)) = (&mut joined.shards, &part.shards) else {
        return Ok(true);
    };
    if theirs.ran.is_subset(&own.ran) {
        add_warning(
            joined,
            format!("{} was given more than once", theirs.title()),
        );
        return Ok(false);
    }
    if let Some(index) = own.ran.intersection(&theirs.ran).next() {
        return Err(Error::new(format!(
            "shard {index}/{} of {} is in two merged results, and cannot be taken out of either; give the shards' own results",
            theirs.of,
            part.title()
        )));
    }
    own.exhaustive &= theirs.exhaustive;
    own.ran.extend(&theirs.ran);
    if own.schedules.is_none() {
        own.schedules.clone_from(&theirs.schedules);
    }
    Ok(true)
}

fn add_warning(run: &mut Run, warning: String) {
    if !run.warnings.contains(&warning) {
        run.warnings.push(warning);
    }
}

/// Adds the campaign of the same subject on another kind of case, which ran beside it.
pub fn join_companion(run: &mut Run, mut other: Run) {
    let absent_defects = [&run.absent_defects[..], &other.absent_defects].concat();
    // A shard has one curve.
    other.coverage.clear();
    absorb(run, other);
    run.absent_defects = absent_defects;
}

fn absorb(run: &mut Run, mut other: Run) {
    run.judged = Some(run.judged().saturating_add(other.judged()));
    run.cases = run.cases.saturating_add(other.cases);
    run.refused = run.refused.saturating_add(other.refused);
    run.seconds = ((run.seconds + other.seconds) * 1000.0).round() / 1000.0;
    run.complete &= other.complete;
    for (kind, reason) in other.take_reasons() {
        run.add_reason(kind, reason);
    }
    for (reason, count) in other.skipped {
        let total = run.skipped.entry(reason).or_default();
        *total = total.saturating_add(count);
    }
    for warning in other.warnings {
        add_warning(run, warning);
    }
    run.absent_defects
        .retain(|name| other.absent_defects.contains(name));
    run.names.retain(|name| other.names.contains(name));
    run.coverage.extend(other.coverage);
    run.findings.extend(other.findings);
}

/// Findings of which none stands for another.
#[derive(Default)]
struct Findings {
    list: Vec<Finding>,
    by_key: HashMap<(String, Option<String>, String), Vec<usize>>,
}

impl Findings {
    fn alike(&mut self, finding: &Finding) -> &mut Vec<usize> {
        let (rule, defect, cause) = finding.key();
        self.by_key
            .entry((rule.into(), defect.map(String::from), cause.into()))
            .or_default()
    }

    fn push(&mut self, finding: Finding) {
        let index = self.list.len();
        self.alike(&finding).push(index);
        self.list.push(finding);
    }

    fn standing_for(&mut self, later: &Finding) -> Option<&mut Finding> {
        let stands_for = |earlier: &Finding| match (&earlier.precedence, &later.precedence) {
            (Some(earlier), Some(later)) => earlier.stands_for(later),
            _ => true,
        };
        let alike = self.alike(later).clone();
        let index = alike
            .into_iter()
            .find(|index| stands_for(&self.list[*index]))?;
        Some(&mut self.list[index])
    }
}

/// Keeps the smaller case, or under `explore` the earlier.
fn absorb_finding(finding: &mut Finding, mut other: Finding) {
    let size = |finding: &Finding| (finding.case.is_null(), finding.case.to_string().len());
    if finding.precedence.is_none() {
        if size(&other) < size(finding) {
            std::mem::swap(finding, &mut other);
        }
        finding.fails |= other.fails;
    }
    finding.count = finding.count.saturating_add(other.count);
    for site in other.sites {
        let same = finding
            .sites
            .iter_mut()
            .find(|own| own.key == site.key && own.objects == site.objects);
        if let Some(own) = same {
            own.absorb(site);
        }
    }
    for remark in other.remarks {
        match finding
            .remarks
            .iter_mut()
            .find(|own| own.text == remark.text)
        {
            Some(own) => own.count = own.count.saturating_add(remark.count),
            None => finding.remarks.push(remark),
        }
    }
    finding.remarks.sort_by(|a, b| a.text.cmp(&b.text));
}
