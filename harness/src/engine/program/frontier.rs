//! The schedules that a search has yet to run.
//!
//! A long run has thousands of branches, and so has each of those. Only so many are kept. Of the rest it keeps which they
//! are, and finds them again by repeating the run that they branch from.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use understudy_model::Fault;
use understudy_model::machine::{Branch, Choice, fingerprint};

use crate::error::Result;

const KEPT_BRANCHES_MAX: usize = 20_000;
/// A worker takes so many schedules at a time. Where it must first repeat a run, it takes more.
const BATCH_LEN: usize = 4;
const BATCH_LEN_AFTER_REPEAT: usize = 64;

/// A schedule, and how many come before it in all shards.
pub type Numbered = (usize, Vec<Choice>);

enum Branches {
    Kept(Vec<Choice>),
    /// The positions of the wanted ones among the run's branches, and a hash of all of those.
    Forgotten {
        positions: Vec<Range<u32>>,
        digest: u64,
    },
}

/// The schedules that have the same faults but for their last.
struct Family {
    faults: Vec<Choice>,
    branches: Branches,
    len: usize,
    /// A hash of them, whether or not they are kept.
    digest: u64,
}

/// Schedules of one depth.
pub struct Level {
    pub depth: usize,
    first_place: usize,
    families: Vec<Family>,
}

/// Some of a family.
pub struct Batch<'a> {
    family: &'a Family,
    /// Each by its place, and by its position in the family.
    members: Vec<(usize, usize)>,
}

pub struct Frontier {
    levels: BTreeMap<usize, Vec<Family>>,
    depth_max: usize,
    /// How many more schedules may be taken in.
    room: usize,
    is_cut: bool,
    places_given: usize,
    kept: usize,
    /// Hashes of the schedules that end in a preemption, since several runs can lead to one.
    known: HashSet<u64>,
}

impl Frontier {
    /// The run without faults is the first of at most `schedules_max`.
    pub fn new(depth_max: usize, schedules_max: usize) -> Self {
        Self {
            levels: BTreeMap::new(),
            depth_max,
            room: schedules_max.saturating_sub(1),
            is_cut: false,
            places_given: 1,
            kept: 0,
            known: HashSet::new(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.room == 0
    }

    /// Whether a schedule has been left out for want of room.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// Says whether a branch of a run with these faults is to be run.
    fn admit(&mut self, faults: &[Choice], branch: &Branch) -> bool {
        if branch.kept >= self.depth_max {
            return false;
        }
        let key = (branch.choice.fault == Fault::Preempt)
            .then(|| fingerprint((&faults[..branch.kept], &branch.choice)));
        if key.is_some_and(|key| self.known.contains(&key)) {
            return false;
        }
        if self.is_full() {
            self.is_cut = true;
            return false;
        }
        self.known.extend(key);
        self.room -= 1;
        true
    }

    /// Takes in the branches of a run.
    pub fn extend(&mut self, faults: Vec<Choice>, branches: Vec<Branch>) {
        let digest = fingerprint(&branches);
        let mut positions: Vec<Range<u32>> = Vec::new();
        let mut own = Vec::new();
        for (position, branch) in (0..).zip(branches) {
            if !self.admit(&faults, &branch) {
                continue;
            }
            if branch.kept < faults.len() {
                self.add(faults[..branch.kept].to_vec(), vec![branch.choice], None);
                continue;
            }
            match positions.last_mut() {
                Some(last) if last.end == position => last.end += 1,
                _ => positions.push(position..position + 1),
            }
            own.push(branch.choice);
        }
        let has_room = self.kept + own.len() <= KEPT_BRANCHES_MAX;
        if !own.is_empty() {
            self.add(
                faults,
                own,
                (!has_room).then_some(Branches::Forgotten { positions, digest }),
            );
        }
    }

    fn add(&mut self, faults: Vec<Choice>, choices: Vec<Choice>, forgotten: Option<Branches>) {
        if forgotten.is_none() {
            self.kept += choices.len();
        }
        let family = Family {
            digest: fingerprint((&faults, &choices)),
            len: choices.len(),
            branches: forgotten.unwrap_or(Branches::Kept(choices)),
            faults,
        };
        self.levels
            .entry(family.faults.len() + 1)
            .or_default()
            .push(family);
    }

    /// Takes out all schedules of the lowest depth.
    pub fn next_level(&mut self) -> Option<Level> {
        let (depth, families) = self.levels.pop_first()?;
        let level = Level {
            depth,
            first_place: self.places_given,
            families,
        };
        self.places_given = level.places().end;
        Some(level)
    }
}

impl Level {
    pub fn places(&self) -> Range<usize> {
        self.first_place
            ..self.first_place + self.families.iter().map(|family| family.len).sum::<usize>()
    }

    /// It is the same in each shard of one search.
    pub fn digest(&self) -> u64 {
        fingerprint(Vec::from_iter(
            self.families.iter().map(|family| family.digest),
        ))
    }

    /// The schedules whose places are wanted, in order.
    pub fn batches(&self, is_wanted: impl Fn(usize) -> bool) -> impl Iterator<Item = Batch<'_>> {
        let mut next_place = self.first_place;
        self.families.iter().flat_map(move |family| {
            let places = next_place..next_place + family.len;
            next_place = places.end;
            let members = Vec::from_iter(places.zip(0..).filter(|(place, _)| is_wanted(*place)));
            let len = if matches!(family.branches, Branches::Kept(_)) {
                BATCH_LEN
            } else {
                BATCH_LEN_AFTER_REPEAT
            };
            let batch = |members: &[(usize, usize)]| Batch {
                family,
                members: members.to_vec(),
            };
            Vec::from_iter(members.chunks(len).map(batch))
        })
    }
}

impl Batch<'_> {
    /// `repeat` makes a run with some faults, and gives its branches. There are no schedules if those have changed.
    pub fn schedules(
        self,
        repeat: impl FnOnce(&[Choice]) -> Result<Vec<Branch>>,
    ) -> Result<Option<Vec<Numbered>>> {
        let found_again;
        let choices = match &self.family.branches {
            Branches::Kept(choices) => choices,
            Branches::Forgotten { positions, digest } => {
                let branches = repeat(&self.family.faults)?;
                if fingerprint(&branches) != *digest {
                    return Ok(None);
                }
                let wanted = positions.iter().cloned().flatten();
                found_again = Vec::from_iter(
                    wanted.map(|position| branches[position as usize].choice.clone()),
                );
                &found_again
            }
        };
        let schedule = |(place, position): (usize, usize)| {
            (
                place,
                [&self.family.faults[..], &choices[position..=position]].concat(),
            )
        };
        Ok(Some(self.members.iter().copied().map(schedule).collect()))
    }
}
