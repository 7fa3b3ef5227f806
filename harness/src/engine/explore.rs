//! Runs a real program again and again, over the faults that it could meet, fewest first.
//!
//! A run with some faults says which others could come after them. Those make the schedules of the
//! next depth, so no schedule is run twice, and none has a fault at a point that is never reached.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::thread::sched_getcpu;
use understudy_model::Violation;
use understudy_sim::choices::{Choice, Chooser};

use super::Settings;
use super::rules::HANG;
use super::threads::{keep_to_one_core, share_out};
use crate::error::Result;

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
    pub count: u64,
}

#[derive(Default)]
pub struct Exploration {
    pub runs: u64,
    pub failures: Vec<Failure>,
    pub incomplete: Vec<String>,
    /// Whether every schedule up to the depth was run.
    pub is_exhaustive: bool,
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
        let (mut found, hangs) = (Exploration::default(), AtomicUsize::new(0));
        let asked = self.settings.cases.map_or(usize::MAX, |cases| cases as usize);
        let (mut schedules, mut is_cut) = (vec![Vec::new()], false);
        for depth in 0..=self.depth {
            let (trials, mut next) = (self.run_all(&schedules, depth, &hangs)?, Vec::new());
            if trials.len() < schedules.len() {
                found.incomplete.push(format!("stopped after {HANGS_MAX} hangs"));
            }
            found.runs += trials.len() as u64;
            let room = asked.min(SCHEDULES_MAX).saturating_sub(found.runs as usize);
            for Trial { chooser, violations, goes_on } in trials {
                let violations = violations.into_iter().filter(|_| chooser.went_as_planned());
                violations.for_each(|violation| found.note_failure(violation, &chooser.taken));
                if !chooser.went_as_planned() || (depth == 0 && goes_on && !self.repeats(&chooser)?) {
                    found.note_straying();
                } else if goes_on {
                    is_cut |= next.len() + chooser.offers.len() > room;
                    let longer = chooser.offers.into_iter().map(|offer| [&chooser.taken[..], &[offer]].concat());
                    next.extend(longer.take(room - next.len()));
                } else {
                    is_cut |= depth == 0 && self.depth > 0 && !self.faults.is_empty();
                }
            }
            if next.is_empty() || hangs.load(Relaxed) >= HANGS_MAX {
                is_cut |= !next.is_empty();
                break;
            }
            schedules = next;
        }
        if is_cut && found.runs > 1 && found.runs < asked as u64 && found.incomplete.is_empty() {
            found.incomplete.push(format!("stopped at the limit of {SCHEDULES_MAX} schedules or {HANGS_MAX} hangs; give fewer --faults, or a lower --depth"));
        }
        found.is_exhaustive = !is_cut && found.incomplete.is_empty();
        Ok(found)
    }

    fn repeats(&self, first: &Chooser) -> Result<bool> {
        let again = self.run_all(&[Vec::new()], 0, &AtomicUsize::new(0))?;
        Ok(again.iter().all(|trial| trial.goes_on && trial.chooser.offers == first.offers))
    }

    /// In the order of the schedules.
    fn run_all(&self, schedules: &[Vec<Choice>], depth: usize, hangs: &AtomicUsize) -> Result<Vec<Trial>> {
        let wanted = if depth < self.depth { self.faults } else { &[] };
        let progress = self.settings.progress_bar(schedules.len() as u64, format!("schedules of depth {depth}"));
        let (first_core, progress) = (sched_getcpu(), &progress);
        let waiting = schedules.iter().take_while(|_| hangs.load(Relaxed) < HANGS_MAX);
        let trials = share_out(waiting, 0..self.settings.jobs.get().min(schedules.len()), |worker| {
            keep_to_one_core(first_core, worker);
            let mut rerun = (self.start)()?;
            Ok(move |schedule: &Vec<Choice>| {
                let trial = rerun(Chooser::new(schedule.clone(), wanted.into()))?;
                hangs.fetch_add(usize::from(trial.violations.iter().any(|violation| *violation.rule == HANG)), Relaxed);
                progress.inc(1);
                Ok(trial)
            })
        });
        progress.finish_and_clear();
        trials
    }
}

impl Exploration {
    pub fn note_straying(&mut self) {
        if !self.incomplete.iter().any(|reason| reason == DOES_NOT_REPEAT) {
            self.incomplete.push(DOES_NOT_REPEAT.into());
        }
    }

    /// A schedule that fails as an earlier one did, and has all of its faults, shows nothing new.
    fn note_failure(&mut self, violation: Violation, schedule: &[Choice]) {
        let has = |known: &Choice| schedule.iter().any(|own| own.fault == known.fault);
        match self.failures.iter_mut().find(|known| known.violation == violation && known.schedule.iter().all(has)) {
            Some(known) => known.count += 1,
            None => self.failures.push(Failure { violation, schedule: schedule.into(), count: 1 }),
        }
    }
}
