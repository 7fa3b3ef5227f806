//! What a stretch of cases came to. Merging two in order gives what one pass over both would.

use std::collections::{BTreeMap, BTreeSet};

use understudy_model::Violation;

use super::Suite;
use super::choices::Tape;
use super::examiner::{Identity, Response};

/// Each of these costs a whole timeout.
const HANGS_MAX: u64 = 6;
/// Each of these costs a new process.
const DEATHS_MAX: u64 = 5000;
/// A subject that has never answered gets fewer tries.
const SILENT_HANGS_MAX: u64 = 1;
const SILENT_DEATHS_MAX: u64 = 20;

/// One failing case.
pub struct Example<S: Suite> {
    pub rank: Tape,
    pub case: S::Case,
    pub response: Response<S::Answer>,
    pub violation: Violation,
}

impl<S: Suite> Clone for Example<S> {
    fn clone(&self) -> Self {
        let Self {
            rank,
            case,
            response,
            violation,
        } = self;
        Self {
            rank: rank.clone(),
            case: case.clone(),
            response: response.clone(),
            violation: violation.clone(),
        }
    }
}

/// The violations that make one finding.
pub struct Group<S: Suite> {
    pub simplest: Example<S>,
    pub counts: BTreeMap<&'static str, u64>,
    /// Each with its remark. Generated cases have no places worth listing.
    pub locations: Vec<(&'static str, String)>,
}

pub struct Tally<S: Suite> {
    pub cases: u64,
    pub refused: u64,
    pub deaths: u64,
    pub hangs: u64,
    pub skipped: BTreeMap<String, u64>,
    pub incomplete: BTreeSet<String>,
    /// By identity, and by whether the baseline lists the location.
    pub groups: BTreeMap<(Identity, bool), Group<S>>,
}

impl<S: Suite> Default for Tally<S> {
    fn default() -> Self {
        Self {
            cases: 0,
            refused: 0,
            deaths: 0,
            hangs: 0,
            skipped: BTreeMap::new(),
            incomplete: BTreeSet::new(),
            groups: BTreeMap::new(),
        }
    }
}

impl<S: Suite> Tally<S> {
    pub fn skip(&mut self, reason: &str, count: u64) {
        match self.skipped.get_mut(reason) {
            Some(total) => *total += count,
            None => drop(self.skipped.insert(reason.to_owned(), count)),
        }
    }

    pub fn count(&mut self, response: &Response<S::Answer>) {
        match response {
            Response::Skipped(reason) => return self.skip(reason, 1),
            Response::Refused(_) => self.refused += 1,
            Response::Answer(answer) if S::is_refusal(answer) => self.refused += 1,
            Response::Died(_) => self.deaths += 1,
            Response::Hung(_) => self.hangs += 1,
            Response::Answer(_) | Response::Crashed(_) => {}
        }
        self.cases += 1;
    }

    /// Adds a violation. `example` is called only if it is the simplest so far.
    pub fn record(
        &mut self,
        key: (Identity, bool),
        rank: &Tape,
        remark: &'static str,
        location: Option<String>,
        example: impl Fn() -> Example<S>,
    ) {
        let group = self.groups.entry(key).or_insert_with(|| Group {
            simplest: example(),
            counts: BTreeMap::new(),
            locations: Vec::new(),
        });
        if *rank < group.simplest.rank {
            group.simplest = example();
        }
        *group.counts.entry(remark).or_default() += 1;
        group
            .locations
            .extend(location.map(|location| (remark, location)));
    }

    pub fn absorb(&mut self, later: Self) {
        self.cases += later.cases;
        self.refused += later.refused;
        self.deaths += later.deaths;
        self.hangs += later.hangs;
        for (reason, count) in &later.skipped {
            self.skip(reason, *count);
        }
        self.incomplete.extend(later.incomplete);
        for (key, other) in later.groups {
            let Some(group) = self.groups.get_mut(&key) else {
                self.groups.insert(key, other);
                continue;
            };
            if other.simplest.rank < group.simplest.rank {
                group.simplest = other.simplest;
            }
            for (remark, count) in other.counts {
                *group.counts.entry(remark).or_default() += count;
            }
            group.locations.extend(other.locations);
        }
    }

    /// Why to give up on a subject that has answered nothing, once it has had its tries.
    pub fn silence(&self) -> Option<String> {
        (self.is_silent() && (self.hangs > SILENT_HANGS_MAX || self.deaths >= SILENT_DEATHS_MAX))
            .then(|| {
                format!(
                    "stopped after {} cases, because the subject has answered none",
                    self.cases
                )
            })
    }

    /// Whether there have been cases, and the subject has died or hung on each.
    pub fn is_silent(&self) -> bool {
        self.cases > 0 && self.cases == self.deaths + self.hangs && self.skipped.is_empty()
    }

    /// The safety limit that has been reached, if any. `from_the_start` says that the tally began
    /// with the run's first case.
    pub fn limit_reached(&self, from_the_start: bool) -> Option<String> {
        if let Some(reason) = self.silence().filter(|_| from_the_start) {
            Some(reason)
        } else if self.hangs >= HANGS_MAX {
            Some(format!(
                "stopped at the limit of {HANGS_MAX} hangs; fix the hang, or raise --timeout if the subject is only slow"
            ))
        } else {
            (self.deaths >= DEATHS_MAX).then(|| {
                format!(
                    "stopped at the limit of {DEATHS_MAX} crashes; fix the crash to see the rest"
                )
            })
        }
    }
}
