//! Runs a saved schedule again.

use rustix::thread::sched_getcpu;
use understudy_model::machine::Chooser;
use understudy_model::machine::scheduler::Replay;

use super::failures::Failures;
use super::runner::Runner;
use super::{Schedule, Surroundings};
use crate::engine::threads::{keep_to_one_core, on_own_thread};
use crate::engine::{SavedCase, Settings, Suite};
use crate::error::Result;
use crate::report::{Gap, Run, Shard};
use crate::verdict::{Collector, Handling, Tally, Tolerance};

/// The key under which a saved case holds a [`Schedule`].
pub const SAVED_KEY: &str = "schedule";

/// The saved schedules of each suite that runs programs.
pub trait SavedSchedule: Surroundings {
    fn holds_schedule(saved: &SavedCase) -> bool {
        saved.suite == Self::Suite::NAME && saved.has_part(SAVED_KEY)
    }

    fn replay(saved: &SavedCase, settings: &Settings) -> Result<Run> {
        replay::<Self>(&saved.part(SAVED_KEY)?, settings)
    }
}

impl<W: Surroundings> SavedSchedule for W {}

fn replay<W: Surroundings>(schedule: &Schedule<W>, settings: &Settings) -> Result<Run> {
    schedule.check()?;
    let faults = &schedule.faults;
    let mut collector = Collector::new(schedule.empty_run(), &settings.policy, Tolerance::None);
    let mut tally = Tally::default();
    let mut failures = Failures::default();
    let observed = on_own_thread(|| {
        keep_to_one_core(sched_getcpu(), 0);
        Runner::start(schedule)?
            .run_afresh(Chooser::new(Replay::new(faults.clone())).keeping_objects())
    });
    if let Some(seen) = tally.survive(observed)? {
        collector.run.names = seen.names();
        if seen.decisions.went_as_planned {
            tally.gaps.extend(seen.gaps());
            if !seen.has_made_calls {
                tally.gaps.insert(Gap::NoCall {
                    callee: W::CALLEE.into(),
                });
            }
            let mut faults = faults.clone();
            for saved in &mut faults {
                let made = seen.decisions.made.iter().find(|made| *made == saved);
                saved.failed_call = made.and_then(|made| made.failed_call.clone());
            }
            for offence in schedule.offences(&seen, &settings.policy) {
                failures.add(offence, &faults, 0, 1);
            }
        } else {
            tally.gaps.insert(Gap::ScheduleIsStale);
        }
        let handling = if tally.gaps.is_empty() {
            Handling::Judged
        } else {
            Handling::Undecided
        };
        tally.counts.add(handling, 1);
    }
    failures.conclude(schedule, collector, tally, &settings.policy, Shard::WHOLE)
}
