//! How one subject's search stands.

use std::collections::{BTreeMap, BTreeSet};

use super::slice::{Found, Update};
use crate::error::Result;
use crate::report::{Curve, Gap, Limit, Point, Run, Shard};
use crate::verdict::{Collector, Identity, Sighting, Tally};

const POINTS_MAX: usize = 100;

pub struct Standing<'a> {
    collector: Collector<'a>,
    pub tally: Tally<()>,
    pub found: BTreeMap<Identity, Found>,
    pub features: BTreeSet<u16>,
    points: Vec<Point>,
    pub is_over: bool,
    /// The subject cannot be run, or has broken the protocol.
    pub error: Option<String>,
}

impl<'a> Standing<'a> {
    pub fn new(mut collector: Collector<'a>, seed: u64, shard: Shard) -> Self {
        collector.run.seed = Some(seed);
        collector.run.coverage = vec![Curve {
            shard: shard.index,
            points: Vec::new(),
        }];
        collector.run.set_shard(shard, "fuzz".into());
        Self {
            collector,
            tally: Tally::default(),
            found: BTreeMap::new(),
            features: BTreeSet::new(),
            points: Vec::new(),
            is_over: false,
            error: None,
        }
    }

    /// Returns the identity of a finding that has just been shrunk.
    pub fn absorb(&mut self, update: Update) -> Option<Identity> {
        self.tally.counts.absorb(&update.counts);
        self.tally.gaps.extend(update.gaps);
        for (identity, remark, count) in update.sightings {
            self.tally.record(Sighting {
                identity,
                remark: remark.into(),
                count,
                place: None,
                example: (),
            });
        }
        if let Some(error) = update.error {
            self.tally.gaps.insert(Gap::Unsupported(error.clone()));
            self.error.get_or_insert(error);
        }
        self.features.extend(update.features);
        self.points.push(Point {
            seconds: ((self.seconds() + update.seconds) * 1000.0).round() / 1000.0,
            cases: self.tally.counts.cases,
            features: self.features.len() as u64,
        });
        self.is_over |= update.gives_up;

        let found = update.found?;
        // Two cores may have shrunk the same finding.
        if self
            .found
            .get(&found.identity)
            .is_some_and(|earlier| earlier.is_shrunk)
        {
            return None;
        }
        let shrunk = Some(found.identity.clone()).filter(|_| found.is_shrunk);
        self.found.insert(found.identity.clone(), found);
        shrunk
    }

    /// Of one core, on this subject.
    fn seconds(&self) -> f64 {
        self.points.last().map_or(0.0, |point| point.seconds)
    }

    /// A run that has only this finding.
    pub fn run_of(&self, identity: &Identity) -> Result<Run> {
        let mut tally = Tally::default();
        tally.record(Sighting {
            identity: identity.clone(),
            remark: "".into(),
            count: 1,
            place: None,
            example: (),
        });
        self.collect(tally)
    }

    fn collect(&self, tally: Tally<()>) -> Result<Run> {
        self.collector.clone().conclude(tally, |suspects| {
            let found = suspects
                .iter()
                .map(|suspect| self.found.get(&suspect.identity));
            Ok(found
                .map(|found| Some(found?.explanation.clone()))
                .collect())
        })
    }

    pub fn conclude(&self, interruption: Option<Gap>) -> Result<Run> {
        let mut tally = self.tally.clone();
        if self.features.is_empty() && tally.gaps.is_empty() && tally.counts.cases > 0 {
            tally
                .gaps
                .insert(Gap::Limit(Limit::Silence(tally.counts.cases)));
        }
        tally.gaps.extend(interruption);
        let mut run = self.collect(tally)?;
        run.seconds = self.seconds();
        // Most is found early, so the points lie closer together there.
        let place = |index: usize| {
            (self.points.len() * index * index)
                .div_ceil(POINTS_MAX * POINTS_MAX)
                .checked_sub(1)
        };
        let kept: BTreeSet<usize> = (1..=POINTS_MAX).filter_map(place).collect();
        run.coverage[0].points = kept.into_iter().map(|index| self.points[index]).collect();
        Ok(run)
    }
}
