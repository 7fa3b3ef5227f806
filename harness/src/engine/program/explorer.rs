//! Runs a real program again and again, over the faults that it could meet, fewest first.
//!
//! A run with some faults says which others could come after them. Those make the schedules of the
//! next depth, so no schedule is run twice, and none has a fault at a point that is never reached.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::thread::sched_getcpu;
use twox_hash::XxHash64;
use understudy_model::Fault;
use understudy_sim::choices::{Choice, Chooser};
use understudy_sim::journal::Keeping;

use super::failures::Failures;
use super::runner::Runner;
use super::{Observation, Schedule, Surroundings};
use crate::engine::patience::HANGS_MAX;
use crate::engine::threads::{keep_to_one_core, share_out};
use crate::engine::{Settings, interrupt};
use crate::error::Result;
use crate::report::{Gap, Limit, Shard, masked};

const SCHEDULES_MAX: usize = 1_000_000;

#[derive(Default)]
pub struct Exploration {
    pub runs: u64,
    /// How many of them made a call, and met nothing that a stand-in cannot do.
    pub judged: u64,
    pub failures: Failures,
    pub gaps: BTreeSet<Gap>,
    pub warnings: BTreeSet<String>,
    /// The names in paths that are the same in every run.
    pub names: BTreeSet<String>,
    /// Whether some schedule up to the depth was left out.
    pub is_cut: bool,
    /// A digest of the last depth's schedules, if the search has shards and came so far.
    pub shared_out: Option<u64>,
}

/// A schedule, and how many come before it in all shards.
type Numbered<'a> = (usize, &'a [Choice]);

pub struct Explorer<'a, W> {
    schedule: &'a Schedule<W>,
    faults: &'a [Fault],
    depth: usize,
    settings: &'a Settings,
    hangs: AtomicU64,
    found: Exploration,
}

impl<'a, W: Surroundings> Explorer<'a, W> {
    pub fn new(
        schedule: &'a Schedule<W>,
        faults: &'a [Fault],
        depth: usize,
        settings: &'a Settings,
    ) -> Self {
        Self {
            schedule,
            faults,
            depth,
            settings,
            hangs: AtomicU64::new(0),
            found: Exploration::default(),
        }
    }

    pub fn explore(mut self) -> Result<Exploration> {
        match self.search() {
            Err(error) if error.is_not_ready() => {
                self.found.gaps.insert(Gap::NotReady(error.to_string()));
            }
            searched => searched?,
        }
        Ok(self.found)
    }

    fn search(&mut self) -> Result<()> {
        let asked = self
            .settings
            .cases
            .map_or(usize::MAX, |cases| cases as usize);
        let mut schedules = vec![Vec::new()];
        let mut earlier = 0;
        for depth in 0..=self.depth {
            let room = asked
                .min(SCHEDULES_MAX)
                .saturating_sub(earlier + schedules.len());
            let next = self.search_depth(depth, &schedules, earlier, room)?;
            earlier += schedules.len();
            // What has been found is run again to be shown, until another signal comes.
            if let Some(signal) = interrupt::take() {
                self.found.gaps.insert(Gap::interrupted("search", signal));
                break;
            }
            if next.is_empty() {
                break;
            }
            if self.hangs.load(Relaxed) >= HANGS_MAX {
                self.found.gaps.insert(Gap::Limit(Limit::Hangs(HANGS_MAX)));
                break;
            }
            schedules = next;
        }
        if self.found.is_cut && earlier == SCHEDULES_MAX && earlier < asked {
            self.found
                .gaps
                .insert(Gap::Limit(Limit::Schedules(SCHEDULES_MAX)));
        }
        Ok(())
    }

    /// Returns at most `room` schedules of the next depth.
    fn search_depth(
        &mut self,
        depth: usize,
        schedules: &[Vec<Choice>],
        earlier: usize,
        room: usize,
    ) -> Result<Vec<Vec<Choice>>> {
        let shard = self.settings.shard;
        // Every shard needs the runs before the last depth, to know its schedules. They count for the first.
        let is_split = depth > 0 && (depth == self.depth || room == 0);
        let counts = is_split || shard.index == 1;
        if is_split && shard != Shard::WHOLE {
            self.found.shared_out =
                Some(BuildHasherDefault::<XxHash64>::default().hash_one(schedules));
        }
        let numbered = (earlier..).zip(schedules.iter().map(Vec::as_slice));
        let own: Vec<Numbered> = numbered
            .filter(|(place, _)| !is_split || shard.takes(*place))
            .collect();
        let observations = self.run_all(&own, depth)?;
        if observations.len() < own.len() && interrupt::received().is_none() {
            self.found.gaps.insert(Gap::Limit(Limit::Hangs(HANGS_MAX)));
        }
        let mut next = Vec::new();
        for ((place, faults), seen) in observations {
            if !seen.chooser.went_as_planned() {
                self.found.runs += u64::from(counts);
                self.found.gaps.insert(Gap::DoesNotRepeat);
                continue;
            }
            self.record(place, faults, &seen, counts);
            let goes_on = if depth == 0 {
                self.survey(&seen)?
            } else {
                self.schedule.ends_well(faults, &seen)
            };
            if !goes_on {
                continue;
            }
            self.found.is_cut |= next.len() + seen.chooser.offers.len() > room;
            for mut offer in seen.chooser.offers.into_iter().take(room - next.len()) {
                offer.on = masked(&offer.on, &self.found.names);
                next.push([faults, &[offer]].concat());
            }
        }
        Ok(next)
    }

    fn record(&mut self, place: usize, faults: &[Choice], seen: &Observation, counts: bool) {
        let found = &mut self.found;
        let gaps = seen.gaps();
        if counts {
            found.runs += 1;
            found.judged += u64::from(seen.has_made_calls && gaps.is_empty());
        }
        found.gaps.extend(gaps);
        found.warnings.extend(seen.warnings.iter().cloned());
        if faults.is_empty() {
            found.warnings.extend(seen.complaints.iter().cloned());
        }
        for offence in self.schedule.offences(faults, seen) {
            found
                .failures
                .add(offence, faults, place, u64::from(counts));
        }
    }

    /// Says whether the run without faults is one to build on, and learns which names the program makes up.
    fn survey(&mut self, first: &Observation) -> Result<bool> {
        let seeks_faults = self.depth > 0 && !self.faults.is_empty();
        if !first.gaps().is_empty() {
            return Ok(false);
        }
        if !self.schedule.ends_well(&[], first) {
            if seeks_faults {
                self.found.gaps.insert(Gap::FailsWithoutFaults);
            } else if !first.has_made_calls {
                self.found.gaps.insert(Gap::NoCall {
                    callee: W::CALLEE.into(),
                });
            }
            return Ok(false);
        }
        if !first.has_made_calls {
            self.found.gaps.insert(Gap::NoCall {
                callee: W::CALLEE.into(),
            });
            return Ok(false);
        }
        let Some((_, second)) = self.run_all(&[(0, &[])], 0)?.pop() else {
            return Ok(false);
        };
        if !self.schedule.ends_well(&[], &second) || second.chooser.offers != first.chooser.offers {
            self.found.gaps.insert(Gap::DoesNotRepeat);
            return Ok(false);
        }
        self.found.names = &first.names() & &second.names();
        if seeks_faults && first.chooser.offers.is_empty() {
            self.found.judged = 0;
            self.found.gaps.insert(Gap::NoFaultSite);
        }
        Ok(true)
    }

    /// The observations are in the order of the schedules.
    fn run_all<'s>(
        &self,
        schedules: &[Numbered<'s>],
        depth: usize,
    ) -> Result<Vec<(Numbered<'s>, Observation)>> {
        let wanted = if depth < self.depth { self.faults } else { &[] };
        let progress = &self.settings.progress_bar(
            schedules.len() as u64,
            format!("schedules of depth {depth}"),
        );
        let may_go_on = || self.hangs.load(Relaxed) < HANGS_MAX && interrupt::received().is_none();
        let waiting = schedules.iter().copied().take_while(|_| may_go_on());
        let first_core = sched_getcpu();
        let observations = share_out(
            waiting,
            0..self.settings.jobs.get().min(schedules.len()),
            |worker| {
                keep_to_one_core(first_core, worker);
                let mut runner = Runner::start(self.schedule)?;
                Ok(move |(place, faults): Numbered<'s>| {
                    let mut chooser = Chooser::new(faults.to_vec(), wanted.into());
                    if faults.is_empty() {
                        chooser = chooser.keeping_objects();
                    }
                    let seen = runner.run(chooser, Keeping::None);
                    // The signal may have reached the program too.
                    if interrupt::received().is_some() {
                        return Ok(None);
                    }
                    let mut seen = seen?;
                    if seen.hangs() {
                        self.hangs.fetch_add(1, Relaxed);
                    }
                    // There may be a million of these.
                    seen.said = String::new();
                    progress.inc(1);
                    Ok(Some(((place, faults), seen)))
                })
            },
        );
        progress.finish_and_clear();
        Ok(observations?.into_iter().flatten().collect())
    }
}
