//! What a driver has seen. Joining two tallies in order gives what one pass over both would.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::report::{Gap, Site};

/// How many examples of a finding are tried before it is taken not to replay.
pub(super) const EXAMPLES_MAX: usize = 3;

/// What became of a case that a subject was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handling {
    Judged,
    Refused,
    /// The subject was unsure, or the oracle could not tell.
    Undecided,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counts {
    pub cases: u64,
    pub judged: u64,
    pub refused: u64,
    /// By reason. They are not among the cases.
    pub skipped: BTreeMap<String, u64>,
}

impl Counts {
    pub fn add(&mut self, handling: Handling, cases: u64) {
        self.cases += cases;
        match handling {
            Handling::Judged => self.judged += cases,
            Handling::Refused => self.refused += cases,
            Handling::Undecided => {}
        }
    }

    pub fn skip(&mut self, reason: &str, cases: u64) {
        if let Some(total) = self.skipped.get_mut(reason) {
            *total += cases;
        } else {
            self.skipped.insert(reason.to_owned(), cases);
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        self.cases += other.cases;
        self.judged += other.judged;
        self.refused += other.refused;
        for (reason, cases) in &other.skipped {
            self.skip(reason, *cases);
        }
    }
}

/// What makes two violations one finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub rule: Cow<'static, str>,
    /// The position among the subject's known defects.
    pub defect: Option<usize>,
    /// Empty for a known defect, which is its own cause.
    pub cause: String,
    /// The part of the input to which the cause is confined, such as a table, a model or a program's faults.
    pub scope: String,
}

impl Identity {
    pub fn new(rule: &'static str, defect: Option<usize>, cause: &str) -> Self {
        let cause = if defect.is_some() { "" } else { cause };
        Self {
            rule: rule.into(),
            defect,
            cause: cause.to_owned(),
            scope: String::new(),
        }
    }

    pub fn within(self, scope: String) -> Self {
        Self { scope, ..self }
    }
}

/// Where in a user's input a rule is broken. Generated cases have no place.
#[derive(Clone)]
pub struct Place {
    pub location: String,
    /// Findings are shown in this order.
    pub order: u64,
    /// Only a real program has sites.
    pub site: Option<Site>,
}

/// A rule has been broken. `E` is whatever lets the driver make that happen again; a smaller one is simpler.
#[derive(Clone)]
pub struct Sighting<E> {
    pub identity: Identity,
    /// A fact by which the cases of one finding are counted. It may be empty.
    pub remark: Cow<'static, str>,
    pub count: u64,
    pub place: Option<Place>,
    pub example: E,
}

#[derive(Clone)]
pub(super) struct Placed<E> {
    pub remark: Cow<'static, str>,
    pub count: u64,
    pub place: Place,
    pub example: E,
}

/// The sightings of one identity.
#[derive(Clone)]
pub(super) struct Group<E> {
    pub placed: Vec<Placed<E>>,
    /// Of the sightings that have no place: their number by remark, and the simplest of them in order.
    pub counts: BTreeMap<Cow<'static, str>, u64>,
    pub examples: Vec<E>,
}

impl<E> Default for Group<E> {
    fn default() -> Self {
        Self {
            placed: Vec::new(),
            counts: BTreeMap::new(),
            examples: Vec::new(),
        }
    }
}

impl<E: Ord> Group<E> {
    fn offer_example(&mut self, example: E) {
        if let Err(position) = self.examples.binary_search(&example)
            && position < EXAMPLES_MAX
        {
            self.examples.insert(position, example);
            self.examples.truncate(EXAMPLES_MAX);
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Differences {
    pub count: u64,
    pub locations: BTreeSet<String>,
}

#[derive(Clone)]
pub struct Tally<E> {
    pub counts: Counts,
    pub gaps: BTreeSet<Gap>,
    pub(super) groups: BTreeMap<Identity, Group<E>>,
    /// By the reason that allows them, the answers that are not the reference's.
    pub(super) differences: BTreeMap<&'static str, Differences>,
}

impl<E> Default for Tally<E> {
    fn default() -> Self {
        Self {
            counts: Counts::default(),
            gaps: BTreeSet::new(),
            groups: BTreeMap::new(),
            differences: BTreeMap::new(),
        }
    }
}

impl<E: Ord> Tally<E> {
    pub fn record(&mut self, sighting: Sighting<E>) {
        let Sighting {
            identity,
            remark,
            count,
            place,
            example,
        } = sighting;
        let group = self.groups.entry(identity).or_default();
        match place {
            Some(place) => group.placed.push(Placed {
                remark,
                count,
                place,
                example,
            }),
            None => {
                *group.counts.entry(remark).or_default() += count;
                group.offer_example(example);
            }
        }
    }

    /// Notes an answer that is not the reference's, and is allowed for a reason.
    pub fn allow(&mut self, reason: &'static str, location: String) {
        let differences = self.differences.entry(reason).or_default();
        differences.count += 1;
        differences.locations.insert(location);
    }

    pub fn map_identities(mut self, change: impl Fn(Identity) -> Identity) -> Self {
        let groups = self.groups.into_iter();
        self.groups = groups
            .map(|(identity, group)| (change(identity), group))
            .collect();
        self
    }

    pub fn absorb(&mut self, later: Self) {
        self.counts.absorb(&later.counts);
        self.gaps.extend(later.gaps);
        for (reason, other) in later.differences {
            let differences = self.differences.entry(reason).or_default();
            differences.count += other.count;
            differences.locations.extend(other.locations);
        }
        for (identity, other) in later.groups {
            let group = self.groups.entry(identity).or_default();
            group.placed.extend(other.placed);
            for (remark, count) in other.counts {
                *group.counts.entry(remark).or_default() += count;
            }
            for example in other.examples {
                group.offer_example(example);
            }
        }
    }

    /// What this machine lacks leaves a gap, and must not cost what has been found. Any other error stays one.
    pub fn survive<T>(&mut self, work: Result<T>) -> Result<Option<T>> {
        match work {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.is_not_ready() => {
                self.gaps.insert(Gap::NotReady(error.to_string()));
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}
