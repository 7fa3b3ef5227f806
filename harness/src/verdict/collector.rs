//! Makes a run of a tally.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::baseline::{Excuses, Listing};
use super::tally::{EXAMPLES_MAX, Group, Placed};
use super::{Identity, Policy, Tally, Tolerance};
use crate::error::Result;
use crate::report::{Finding, Gap, Picture, Precedence, Remark, Run, Site, SourceLine};

/// A known defect, without its predicate.
#[derive(Clone)]
pub struct DeclaredDefect {
    pub name: String,
    pub reason: String,
    /// Whether its absence from a search is worth a mention.
    pub is_expected: bool,
}

/// A finding that has yet to happen again.
pub struct Suspect<E> {
    pub identity: Identity,
    /// The simplest first.
    pub examples: Vec<E>,
}

/// A violation that has happened again, in words and pictures.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Explanation {
    pub cause: String,
    pub summary: String,
    /// The name of the case, which stands for the places of a generated one.
    pub location: String,
    /// What is saved.
    pub case: serde_json::Value,
    pub source: Option<SourceLine>,
    pub pictures: Vec<Picture>,
    pub notes: Vec<String>,
    pub precedence: Option<Precedence>,
}

/// One subject's run, from its start.
#[derive(Clone)]
pub struct Collector<'a> {
    /// A driver fills in what only it knows, such as the seed and the measures.
    pub run: Run,
    pub defects: Vec<DeclaredDefect>,
    policy: &'a Policy,
    tolerance: Tolerance<'a>,
    started: Instant,
}

/// The sightings of one finding: those of an identity that the user treats alike.
struct Part<E> {
    identity: Identity,
    group: Group<E>,
    /// That of a generated case depends on the finished finding.
    listing: Option<Listing>,
    is_ignored: bool,
}

impl<'a> Collector<'a> {
    pub fn new(run: Run, policy: &'a Policy, tolerance: Tolerance<'a>) -> Self {
        Self {
            run,
            defects: Vec::new(),
            policy,
            tolerance,
            started: Instant::now(),
        }
    }

    /// `replay` makes each suspect happen again and explains it, or gives `None` for one that does not happen.
    pub fn conclude<E: Ord + Clone>(
        mut self,
        mut tally: Tally<E>,
        replay: impl FnOnce(Vec<Suspect<E>>) -> Result<Vec<Option<Explanation>>>,
    ) -> Result<Run> {
        self.run.cases = tally.counts.cases;
        self.run.judged = Some(tally.counts.judged);
        self.run.refused = tally.counts.refused;
        self.run.skipped = std::mem::take(&mut tally.counts.skipped);
        for (reason, differences) in std::mem::take(&mut tally.differences) {
            self.run.information.push(Remark {
                text: format!(
                    "{} differs from the reference, and may, where {reason}",
                    self.run.title()
                ),
                count: differences.count,
                locations: differences.locations.into_iter().collect(),
            });
        }
        let groups = std::mem::take(&mut tally.groups);
        if self.run.seed.is_some() && !self.run.is_campaign() {
            self.run.absent_defects = self.absent_defects(groups.keys());
        }

        let sites = groups.iter().flat_map(|(identity, group)| {
            let sites = group
                .placed
                .iter()
                .filter_map(|placed| placed.place.site.as_ref());
            sites.map(|site| (&*identity.rule, site))
        });
        let excuses = self.policy.excuses(&self.run, sites);
        let mut parts = Vec::new();
        for (identity, group) in groups {
            parts.extend(self.split(identity, group, &excuses));
        }
        parts.sort_by_cached_key(|part| {
            let order = part
                .group
                .placed
                .iter()
                .map(|placed| placed.place.order)
                .min();
            (
                order,
                self.run
                    .rules
                    .iter()
                    .position(|rule| rule.name == part.identity.rule),
            )
        });

        let explanations = tally.survive(replay(parts.iter().map(Part::suspect).collect()))?;
        for (part, explanation) in parts.into_iter().zip(explanations.unwrap_or_default()) {
            match explanation {
                Some(explanation) => {
                    let finding = self.finding(part, explanation, &excuses);
                    self.run.findings.push(finding);
                }
                None => {
                    tally.gaps.insert(self.does_not_replay(&part));
                }
            }
        }
        // A terminal's Ctrl-C reaches a program's runs too, and so they cannot repeat.
        if tally
            .gaps
            .iter()
            .any(|gap| matches!(gap, Gap::Interrupted { .. }))
        {
            tally
                .gaps
                .retain(|gap| !matches!(gap, Gap::DoesNotRepeat | Gap::DoesNotReplay { .. }));
        }
        for gap in &tally.gaps {
            self.run.add_gap(gap);
        }
        self.run.seconds = (self.started.elapsed().as_secs_f64() * 1000.0).round() / 1000.0;
        Ok(self.run)
    }

    /// One defect may be declared for several rules.
    fn absent_defects<'i>(&self, seen: impl Iterator<Item = &'i Identity>) -> Vec<String> {
        let mut named: HashSet<&str> = seen
            .filter_map(|identity| self.defect_name(identity))
            .collect();
        let mut absent = Vec::new();
        for defect in self.defects.iter().filter(|defect| defect.is_expected) {
            if named.insert(&defect.name) {
                absent.push(defect.name.clone());
            }
        }
        absent
    }

    fn defect_name(&self, identity: &Identity) -> Option<&str> {
        identity
            .defect
            .map(|index| self.defects[index].name.as_str())
    }

    /// Places that are excused or ignored must not hide the others.
    fn split<E>(&self, identity: Identity, group: Group<E>, excuses: &Excuses) -> Vec<Part<E>> {
        if group.placed.is_empty() {
            return vec![Part {
                identity,
                group,
                listing: None,
                is_ignored: false,
            }];
        }
        let defect = self.defect_name(&identity);
        let cause = excuses.causes.key(defect, &identity.cause);
        let mut parts: BTreeMap<(bool, bool), Part<E>> = BTreeMap::new();
        for placed in group.placed {
            let place = &placed.place;
            let listing =
                excuses.of_place(&identity.rule, &cause, &place.location, place.site.as_ref());
            let mut names = vec![&*place.location, defect.unwrap_or(&identity.cause)];
            names.extend(place.site.iter().flat_map(Site::names));
            let is_ignored = self.policy.ignores(&identity.rule, &names);
            let part = parts
                .entry((listing == Listing::Listed, is_ignored))
                .or_insert_with(|| Part {
                    identity: identity.clone(),
                    group: Group::default(),
                    listing: Some(listing),
                    is_ignored,
                });
            part.group.placed.push(placed);
        }
        parts.into_values().collect()
    }

    fn finding<E>(&self, part: Part<E>, explanation: Explanation, excuses: &Excuses) -> Finding {
        let defect = part.identity.defect.map(|index| &self.defects[index]);
        let mut finding = Finding {
            rule: part.identity.rule.to_string(),
            known: defect.is_some(),
            fails: defect.is_none() || !self.tolerance.tolerates(&part.identity.rule),
            defect: defect.map(|defect| defect.name.clone()),
            reason: defect.map(|defect| defect.reason.clone()),
            cause: explanation.cause,
            summary: explanation.summary,
            count: part.count(),
            locations: distinct_locations(part.group.placed.iter()),
            sites: sites(&part.group.placed),
            remarks: remarks(&part.group),
            case: explanation.case,
            source: explanation.source,
            pictures: explanation.pictures,
            notes: explanation.notes,
            precedence: explanation.precedence,
            ..Finding::default()
        };
        match part.listing {
            Some(listing) => Policy::settle(&mut finding, listing, part.is_ignored),
            None => {
                finding.locations.push(explanation.location);
                self.policy.settle_whole(&mut finding, excuses);
            }
        }
        finding
    }

    fn does_not_replay<E>(&self, part: &Part<E>) -> Gap {
        let mut cause = self
            .defect_name(&part.identity)
            .unwrap_or(&part.identity.cause)
            .to_owned();
        if let Some(first) = part.group.placed.first() {
            cause += &format!(", at {}", first.place.location);
        }
        Gap::DoesNotReplay {
            rule: part.identity.rule.to_string(),
            cause,
            count: part.count(),
        }
    }
}

impl<E> Part<E> {
    fn count(&self) -> u64 {
        let placed: u64 = self.group.placed.iter().map(|placed| placed.count).sum();
        placed + self.group.counts.values().sum::<u64>()
    }

    fn suspect(&self) -> Suspect<E>
    where
        E: Ord + Clone,
    {
        let placed = self.group.placed.iter().map(|placed| &placed.example);
        let all: BTreeSet<&E> = placed.chain(&self.group.examples).collect();
        Suspect {
            identity: self.identity.clone(),
            examples: all.into_iter().take(EXAMPLES_MAX).cloned().collect(),
        }
    }
}

fn distinct_locations<'a, E: 'a>(placed: impl Iterator<Item = &'a Placed<E>>) -> Vec<String> {
    let mut seen = HashSet::new();
    let locations = placed.map(|placed| &placed.place.location);
    locations
        .filter(|location| seen.insert(*location))
        .cloned()
        .collect()
}

fn sites<E>(placed: &[Placed<E>]) -> Vec<Site> {
    let mut sites: BTreeMap<_, Site> = BTreeMap::new();
    for site in placed
        .iter()
        .filter_map(|placed| placed.place.site.as_ref())
    {
        let same = sites
            .entry((&site.key, &site.objects, &site.code))
            .or_insert_with(|| site.clone());
        same.absorb(site.clone());
    }
    sites.into_values().collect()
}

fn remarks<E>(group: &Group<E>) -> Vec<Remark> {
    let mut counts = group.counts.clone();
    for placed in &group.placed {
        *counts.entry(placed.remark.clone()).or_default() += placed.count;
    }
    counts.remove("");
    let remark = |(text, count): (std::borrow::Cow<str>, u64)| Remark {
        locations: distinct_locations(group.placed.iter().filter(|placed| placed.remark == text)),
        text: text.into_owned(),
        count,
    };
    counts.into_iter().map(remark).collect()
}
