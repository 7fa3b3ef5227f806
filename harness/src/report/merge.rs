//! Joins the parts of a search: the slices of a campaign, and the shards of either.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Finding, Report, Run};

const SHARDS_MAX: u32 = 100_000;
const MISSING: &str = "missing ";
const STAY_APART: &str = "; the other shards that were given had other options, or another program";
const MISSING_SHOWN: usize = 40;

/// One of the equal parts of a search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// From 1.
    pub index: u32,
    pub of: u32,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 1, of: 1 };

    /// Shards take turns.
    pub fn takes(self, place: usize) -> bool {
        place % self.of as usize == self.index as usize - 1
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, of)| index.trim().parse().ok().zip(of.trim().parse().ok()));
        let shard = numbers
            .map(|(index, of)| Self { index, of })
            .filter(|own| (1..=own.of).contains(&own.index) && own.of <= SHARDS_MAX);
        shard.ok_or(format!(
            "a shard is I/N, like 2/8: I counts from 1 to N, and N is at most {SHARDS_MAX}"
        ))
    }
}

/// The shards that a run is made of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shards {
    pub of: u32,
    pub ran: BTreeSet<u32>,
    /// What the whole search was asked for. Shards of different searches do not add up.
    pub search: String,
    /// A digest of the schedules that `explore` has shared out, if it came so far. A changed program has others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedules: Option<String>,
    /// Whether all of them together try the whole enumeration.
    pub exhaustive: bool,
}

impl Shards {
    pub(super) fn is_sound(&self) -> bool {
        self.of <= SHARDS_MAX
            && !self.ran.is_empty()
            && self.ran.iter().all(|index| (1..=self.of).contains(index))
    }

    pub(super) fn is_whole(&self) -> bool {
        self.ran.len() == self.of as usize
    }

    pub(super) fn title(&self) -> String {
        match self.ran.first() {
            Some(only) if self.ran.len() == 1 => format!("shard {only}/{}", self.of),
            _ => format!("{} of {} shards", self.ran.len(), self.of),
        }
    }

    fn missing(&self) -> Option<String> {
        let absent = (1..=self.of).filter(|index| !self.ran.contains(index));
        let names = Vec::from_iter(
            absent
                .take(MISSING_SHOWN)
                .map(|index| format!("{index}/{}", self.of)),
        );
        let more = match self.of as usize - self.ran.len() - names.len() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let noun = if names.len() == 1 { "shard" } else { "shards" };
        (!names.is_empty()).then(|| format!("{MISSING}{noun} {}{more}", names.join(", ")))
    }
}

/// What tells apart two findings of `explore` that end alike. The earlier stands for the later, if that has all of its faults.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Precedence {
    /// How many schedules come before its own, in all shards.
    pub place: usize,
    pub faults: BTreeSet<String>,
}

impl Finding {
    /// What makes two findings of one subject the same. A known defect is its own cause.
    pub(crate) fn key(&self) -> (&str, Option<&str>, &str) {
        (
            &self.rule,
            self.defect.as_deref(),
            if self.defect.is_some() {
                ""
            } else {
                &self.cause
            },
        )
    }

    fn stands_for(&self, later: &Self) -> bool {
        let both = self.precedence.as_ref().zip(later.precedence.as_ref());
        self.key() == later.key()
            && both.is_none_or(|(own, later)| own.faults.is_subset(&later.faults))
    }

    /// A finding with no case only counts, and so does a later one of `explore`.
    fn absorb(&mut self, mut other: Self) {
        let size = |finding: &Self| (finding.case.is_null(), finding.case.to_string().len());
        if self.precedence.is_none() {
            if !other.case.is_null() && size(&other) < size(self) {
                std::mem::swap(self, &mut other);
            }
            self.fails |= other.fails;
        }
        self.count = self.count.saturating_add(other.count);
        for remark in other.remarks {
            match self.remarks.iter_mut().find(|own| own.text == remark.text) {
                Some(own) => own.count = own.count.saturating_add(remark.count),
                None => self.remarks.push(remark),
            }
        }
        self.remarks.sort_by(|a, b| a.text.cmp(&b.text));
    }
}

fn unite(own: &mut Vec<String>, other: Vec<String>) {
    for text in other {
        if !own.contains(&text) {
            own.push(text);
        }
    }
}

impl Run {
    /// Says that this run is one shard of the search that is described.
    pub(crate) fn into_shard(self, shard: Shard, search: String) -> Self {
        if shard == Shard::WHOLE {
            return self;
        }
        let shards = Shards {
            of: shard.of,
            ran: [shard.index].into(),
            search,
            schedules: None,
            exhaustive: self.exhaustive,
        };
        Self {
            shards: Some(shards),
            exhaustive: false,
            ..self
        }
    }

    /// Adds more cases of the same subject.
    pub(crate) fn absorb(&mut self, other: Self) {
        (self.cases, self.refused) = (
            self.cases.saturating_add(other.cases),
            self.refused.saturating_add(other.refused),
        );
        self.seconds = ((self.seconds + other.seconds) * 1000.0).round() / 1000.0;
        for (reason, count) in other.skipped {
            self.skipped
                .entry(reason)
                .and_modify(|own| *own = own.saturating_add(count))
                .or_insert(count);
        }
        unite(&mut self.incomplete, other.incomplete);
        unite(&mut self.warnings, other.warnings);
        self.complete &= other.complete;
        self.absent_defects
            .retain(|name| other.absent_defects.contains(name));
        self.coverage.extend(other.coverage);
        let mut all = std::mem::take(&mut self.findings);
        all.extend(other.findings);
        all.sort_by_key(|finding| finding.precedence.as_ref().map(|own| own.place));
        for finding in all {
            match self
                .findings
                .iter_mut()
                .find(|own| own.stands_for(&finding))
            {
                Some(own) => own.absorb(finding),
                None => self.findings.push(finding),
            }
        }
    }

    fn shards_of_same_subject<'a>(&'a self, other: &'a Self) -> Option<(&'a Shards, &'a Shards)> {
        let is_same = (&self.suite, &self.subject, &self.version)
            == (&other.suite, &other.subject, &other.version);
        self.shards
            .as_ref()
            .zip(other.shards.as_ref())
            .filter(|_| is_same)
    }

    fn is_of_same_search(&self, other: &Self) -> bool {
        self.shards_of_same_subject(other)
            .is_some_and(|(own, theirs)| {
                let schedules = own.schedules.as_ref().zip(theirs.schedules.as_ref());
                (own.of, &own.search) == (theirs.of, &theirs.search)
                    && schedules.is_none_or(|(own, theirs)| own == theirs)
            })
    }

    fn absorb_shards(&mut self, mut other: Self) -> Result<(), String> {
        let (Some(own), Some(theirs)) = (&mut self.shards, other.shards.take()) else {
            return Ok(());
        };
        match own.ran.intersection(&theirs.ran).next().copied() {
            None => {
                own.exhaustive &= theirs.exhaustive;
                own.ran.extend(theirs.ran);
                own.schedules = own.schedules.take().or(theirs.schedules);
            }
            // Its cases must not count twice, and no finding may be lost.
            Some(_) if theirs.ran.is_subset(&own.ran) => {
                other
                    .findings
                    .retain(|finding| self.findings.iter().all(|own| !own.stands_for(finding)));
                let warnings = vec![format!("{} was given more than once", theirs.title())];
                let Self {
                    findings,
                    absent_defects,
                    ..
                } = other;
                other = Self {
                    findings,
                    absent_defects,
                    warnings,
                    complete: true,
                    ..Self::default()
                };
            }
            Some(index) => {
                return Err(format!(
                    "shard {index}/{} of {} is in two merged results, and cannot be taken out of either; give the shards' own results",
                    theirs.of,
                    self.title()
                ));
            }
        }
        self.absorb(other);
        Ok(())
    }

    /// Of two copies of a shard, the better comes first and counts.
    fn join(mut parts: Vec<Self>) -> Result<Self, String> {
        parts.sort_by_key(|part| {
            (
                Reverse(part.shards.as_ref().map(|shards| shards.ran.len())),
                !part.complete,
            )
        });
        let mut joined = parts.remove(0);
        parts
            .into_iter()
            .try_for_each(|part| joined.absorb_shards(part))
            .map(|()| joined)
    }
}

impl Report {
    /// The shards of one search become one run, which is incomplete if any is missing.
    pub(crate) fn merge(reports: Vec<Self>) -> Result<Self, String> {
        let (mut searches, mut information) = (Vec::<Vec<Run>>::new(), Vec::new());
        for report in reports {
            information.extend(report.information);
            for mut run in report.runs {
                if run.shards.is_some()
                    && run
                        .incomplete
                        .pop_if(|reason| reason.starts_with(MISSING))
                        .is_some()
                {
                    run.complete = run.incomplete.is_empty();
                }
                let has_schedules = |part: &&Run| {
                    part.shards
                        .as_ref()
                        .is_some_and(|own| own.schedules.is_some())
                };
                let fits = |parts: &&mut Vec<Run>| {
                    parts[0].is_of_same_search(&run)
                        && parts
                            .iter()
                            .find(has_schedules)
                            .is_none_or(|part| part.is_of_same_search(&run))
                };
                match searches.iter_mut().find(fits) {
                    Some(parts) => parts.push(run),
                    None => searches.push(vec![run]),
                }
            }
        }
        let mut runs = searches
            .into_iter()
            .map(Run::join)
            .collect::<Result<Vec<_>, _>>()?;
        for index in 0..runs.len() {
            let Some(shards) = runs[index].shards.clone() else {
                continue;
            };
            let alike = runs
                .iter()
                .filter_map(|other| runs[index].shards_of_same_subject(other))
                .count();
            let (run, hint) = (&mut runs[index], if alike > 1 { STAY_APART } else { "" });
            run.incomplete
                .extend(shards.missing().map(|missing| missing + hint));
            run.complete &= shards.is_whole();
            run.exhaustive = run.complete && shards.exhaustive;
        }
        Ok(Self {
            information,
            ..Self::new(runs)
        })
    }
}
