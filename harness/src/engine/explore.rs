//! Runs a real program again and again, over the faults that it could meet, fewest first.
//!
//! A run with some faults says which others could come after them. Those make the schedules of the
//! next depth, so no schedule is run twice, and none has a fault at a point that is never reached.

use std::hash::{BuildHasher, BuildHasherDefault};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::thread::sched_getcpu;
use twox_hash::XxHash64;
use understudy_model::Violation;
use understudy_sim::choices::{Choice, Chooser};

use super::rules::HANG;
use super::threads::{keep_to_one_core, share_out};
use super::{Settings, interrupt};
use crate::error::Result;
use crate::report::Shard;

/// A run that hangs may take the whole timeout.
const HANGS_MAX: usize = 6;
const SCHEDULES_MAX: usize = 1_000_000;

pub const DOES_NOT_REPEAT: &str = "the program does not repeat itself: with the same faults it did something else. \
    Runs share the real file system, so keep their files in $TMPDIR";

/// How one run went.
pub struct Trial {
    pub chooser: Chooser,
    pub violations: Vec<Violation>,
    /// Whether it ended as it should, so that further faults can show something new.
    pub goes_on: bool,
}

/// Failures that look alike, with the first schedule that shows them.
pub struct Failure {
    pub violation: Violation,
    pub schedule: Vec<Choice>,
    /// How many schedules come before it, in all shards.
    pub place: usize,
    pub count: u64,
}

#[derive(Default)]
pub struct Exploration {
    pub runs: u64,
    pub failures: Vec<Failure>,
    pub incomplete: Vec<String>,
    /// Whether every schedule up to the depth was run.
    pub is_exhaustive: bool,
    pub was_interrupted: bool,
    /// A digest of the last depth's schedules, if the search has shards and came so far.
    pub shared_out: Option<u64>,
}

pub struct Explorer<'a, Start> {
    /// Makes what runs the program, on the thread that will use it.
    pub start: Start,
    pub faults: &'a [&'static str],
    pub depth: usize,
    pub settings: &'a Settings,
}

impl<Start, Rerun> Explorer<'_, Start>
where
    Start: Fn() -> Result<Rerun> + Sync,
    Rerun: FnMut(Chooser) -> Result<Trial>,
{
    pub fn explore(&self) -> Result<Exploration> {
        let (mut found, hangs, shard) = (
            Exploration::default(),
            AtomicUsize::new(0),
            self.settings.shard,
        );
        let asked = self
            .settings
            .cases
            .map_or(usize::MAX, |cases| cases as usize);
        let (mut schedules, mut earlier, mut is_cut) = (vec![Vec::new()], 0, false);
        for depth in 0..=self.depth {
            let room = asked
                .min(SCHEDULES_MAX)
                .saturating_sub(earlier + schedules.len());
            // Every shard needs the runs before the last depth, to know its schedules. They count for the first.
            let is_split = depth > 0 && (depth == self.depth || room == 0);
            let places = (earlier..).zip(schedules.iter().map(Vec::as_slice));
            let own = Vec::from_iter(places.filter(|(place, _)| !is_split || shard.takes(*place)));
            if is_split && shard != Shard::WHOLE {
                found.shared_out =
                    Some(BuildHasherDefault::<XxHash64>::default().hash_one(&schedules));
            }
            let (trials, mut next) = (self.run_all(&own, depth, &hangs)?, Vec::new());
            let (is_short, weight) = (
                trials.len() < own.len(),
                u64::from(is_split || shard.index == 1),
            );
            found.runs += weight * trials.len() as u64;
            earlier += schedules.len();
            for (
                place,
                Trial {
                    chooser,
                    violations,
                    goes_on,
                },
            ) in trials
            {
                for violation in violations.into_iter().filter(|_| chooser.went_as_planned()) {
                    found.note_failure(Failure {
                        violation,
                        schedule: chooser.taken.clone(),
                        place,
                        count: weight,
                    });
                }
                if !chooser.went_as_planned()
                    || (depth == 0 && goes_on && !self.repeats(&chooser)?)
                {
                    found.note_straying();
                } else if goes_on {
                    is_cut |= next.len() + chooser.offers.len() > room;
                    let longer = chooser
                        .offers
                        .into_iter()
                        .map(|offer| [&chooser.taken[..], &[offer]].concat());
                    next.extend(longer.take(room - next.len()));
                } else {
                    is_cut |= depth == 0 && self.depth > 0 && !self.faults.is_empty();
                }
            }
            // What has been found is run again to be shown, until another signal comes.
            if let Some(signal) = interrupt::take() {
                found
                    .incomplete
                    .push(format!("the search was interrupted by signal {signal}"));
                found.was_interrupted = true;
            } else if is_short || (hangs.load(Relaxed) >= HANGS_MAX && !next.is_empty()) {
                found
                    .incomplete
                    .push(format!("stopped after {HANGS_MAX} hangs"));
            } else if !next.is_empty() {
                schedules = next;
                continue;
            }
            break;
        }
        if is_cut && earlier == SCHEDULES_MAX && earlier < asked {
            found.incomplete.push(format!(
                "stopped at the limit of {SCHEDULES_MAX} schedules; give fewer --faults, or a lower --depth"
            ));
        }
        found.failures.retain(|failure| failure.count > 0);
        found.is_exhaustive = !is_cut && found.incomplete.is_empty();
        Ok(found)
    }

    fn repeats(&self, first: &Chooser) -> Result<bool> {
        let again = self.run_all(&[(0, &[])], 0, &AtomicUsize::new(0))?;
        Ok(again
            .iter()
            .all(|(_, trial)| trial.goes_on && trial.chooser.offers == first.offers))
    }

    /// Each schedule comes with its place in the whole search, and the trials are in that order.
    fn run_all(
        &self,
        schedules: &[(usize, &[Choice])],
        depth: usize,
        hangs: &AtomicUsize,
    ) -> Result<Vec<(usize, Trial)>> {
        let wanted = if depth < self.depth { self.faults } else { &[] };
        let progress = &self.settings.progress_bar(
            schedules.len() as u64,
            format!("schedules of depth {depth}"),
        );
        let waiting = schedules
            .iter()
            .take_while(|_| hangs.load(Relaxed) < HANGS_MAX && interrupt::received().is_none());
        let first_core = sched_getcpu();
        let trials = share_out(
            waiting,
            0..self.settings.jobs.get().min(schedules.len()),
            |worker| {
                keep_to_one_core(first_core, worker);
                let mut rerun = (self.start)()?;
                Ok(move |(place, schedule): &(usize, &[Choice])| {
                    let trial = rerun(Chooser::new(schedule.to_vec(), wanted.into()));
                    // The signal may have reached the program too.
                    if interrupt::received().is_some() {
                        return Ok(None);
                    }
                    let trial = trial?;
                    hangs.fetch_add(
                        usize::from(
                            trial
                                .violations
                                .iter()
                                .any(|violation| *violation.rule == HANG),
                        ),
                        Relaxed,
                    );
                    progress.inc(1);
                    Ok(Some((*place, trial)))
                })
            },
        );
        progress.finish_and_clear();
        Ok(trials?.into_iter().flatten().collect())
    }
}

impl Exploration {
    pub fn note_straying(&mut self) {
        if !self
            .incomplete
            .iter()
            .any(|reason| reason == DOES_NOT_REPEAT)
        {
            self.incomplete.push(DOES_NOT_REPEAT.into());
        }
    }

    /// A schedule that fails as an earlier one did, and has all of its faults, shows nothing new.
    fn note_failure(&mut self, new: Failure) {
        let has = |known: &Choice| new.schedule.iter().any(|own| own.fault == known.fault);
        match self
            .failures
            .iter_mut()
            .find(|known| known.violation == new.violation && known.schedule.iter().all(has))
        {
            Some(known) => known.count += new.count,
            None => self.failures.push(new),
        }
    }
}
