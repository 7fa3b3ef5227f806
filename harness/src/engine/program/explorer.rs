//! Runs a real program again and again, over the faults that it could meet, fewest first.
//!
//! A run with some faults says which others could come after them. Those make the schedules of the
//! next depth, so no schedule is run twice, and none has a fault at a point that is never reached.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::thread::sched_getcpu;
use understudy_model::Fault;
use understudy_model::machine::scheduler::{
    Exhaustive, RandomPriorities, Repertoire, Replay, RunLength,
};
use understudy_model::machine::{Choice, Chooser, fingerprint};

use super::failures::Failures;
use super::frontier::{Batch, Frontier, Level};
use super::offence::Offence;
use super::pruning::{KnownEndings, Pruner};
use super::runner::Runner;
use super::{Observation, Schedule, Surroundings, shrink};
use crate::engine::patience::HANGS_MAX;
use crate::engine::threads::{keep_to_one_core, on_own_thread, share_out_in_order};
use crate::engine::{Settings, interrupt};
use crate::error::Result;
use crate::report::{Gap, Limit, Shard, masked};

const SCHEDULES_MAX: usize = 1_000_000;

/// What a search is asked to cover.
#[derive(Clone)]
pub struct Scope {
    pub repertoire: Arc<Repertoire>,
    pub depth: usize,
    pub time: Option<Duration>,
    /// Whether preemptions that can change nothing are left out, and runs from known states are not made.
    pub reduces: bool,
    /// Whether runs start from snapshots.
    pub resumes: bool,
}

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
    /// How long a fresh run takes, if the program is in Python.
    pub fresh_python_run: Option<Duration>,
}

/// One run of a batch.
struct Trial {
    /// How many schedules come before it, in all shards.
    place: usize,
    seen: Observation,
}

/// What workers share with the search.
struct Context<'a, W> {
    schedule: &'a Schedule<W>,
    scope: &'a Scope,
    settings: &'a Settings,
    /// What a run of the last depth looks out for.
    only_preemptions: Arc<Repertoire>,
    known: KnownEndings,
    hangs: AtomicU64,
    started: Instant,
}

pub struct Explorer<'a, W> {
    context: Context<'a, W>,
    progress: Progress,
}

/// What the search has found, and what it has left to do.
struct Progress {
    found: Exploration,
    frontier: Frontier,
    /// Whether a run counts for this shard.
    counts: bool,
    has_races: bool,
}

impl<'a, W: Surroundings> Explorer<'a, W> {
    pub fn new(schedule: &'a Schedule<W>, scope: &'a Scope, settings: &'a Settings) -> Self {
        let mut only_preemptions = Repertoire::clone(&scope.repertoire);
        only_preemptions
            .faults
            .retain(|fault| *fault == Fault::Preempt && scope.reduces);
        let asked = settings.cases.map_or(usize::MAX, |cases| cases as usize);
        Self {
            context: Context {
                schedule,
                scope,
                settings,
                only_preemptions: Arc::new(only_preemptions),
                known: KnownEndings::default(),
                hangs: AtomicU64::new(0),
                started: Instant::now(),
            },
            progress: Progress {
                found: Exploration::default(),
                frontier: Frontier::new(scope.depth, asked.min(SCHEDULES_MAX)),
                counts: settings.shard.index == 1,
                has_races: false,
            },
        }
    }

    pub fn explore(mut self) -> Result<Exploration> {
        let searched = self.search();
        let mut found = self.progress.found;
        match searched {
            Err(error) if error.is_not_ready() && interrupt::received().is_none() => {
                found.gaps.insert(Gap::NotReady(error.to_string()));
            }
            Err(error) if !error.is_not_ready() => return Err(error),
            _ => {}
        }
        // What has been found is run again to be shown, until another signal comes.
        if let Some(signal) = interrupt::take() {
            found.gaps.insert(Gap::interrupted("search", signal));
        }
        Ok(found)
    }

    fn search(&mut self) -> Result<()> {
        let Some(length) = on_own_thread(|| self.survey())? else {
            return Ok(());
        };
        let Self { context, progress } = self;
        // The rest of the time is for schedules that this order would come to last.
        let systematic_time = context.scope.time.map(|time| time / 2);
        let mut has_split = false;
        while let Some(level) = progress.frontier.next_level() {
            // Every shard needs the runs before the last depth, to know its schedules. They count for the first.
            let splits =
                !has_split && (level.depth == context.scope.depth || progress.frontier.is_full());
            let mut shard = Shard::WHOLE;
            if splits {
                has_split = true;
                progress.counts = true;
                shard = context.settings.shard;
                progress.found.shared_out = (shard != Shard::WHOLE).then(|| level.digest());
            }
            if !progress.search_level(context, &level, shard, systematic_time)? {
                progress.found.is_cut = true;
                break;
            }
        }
        let found = &mut progress.found;
        found.is_cut |= progress.frontier.is_cut();
        let is_asked_for = context
            .settings
            .cases
            .is_some_and(|cases| cases <= SCHEDULES_MAX as u64);
        if progress.frontier.is_cut() && !is_asked_for && context.scope.time.is_none() {
            found
                .gaps
                .insert(Gap::Limit(Limit::Schedules(SCHEDULES_MAX)));
        }
        if context.scope.time.is_some() && (found.is_cut || progress.has_races) {
            progress.search_at_random(context, length)?;
        }
        if progress.found.is_cut && context.hangs.load(Relaxed) >= HANGS_MAX {
            progress
                .found
                .gaps
                .insert(Gap::Limit(Limit::Hangs(HANGS_MAX)));
        }
        Ok(())
    }

    /// Makes the run without faults. Returns its length if it is one to build on.
    fn survey(&mut self) -> Result<Option<RunLength>> {
        let Self { context, progress } = self;
        keep_to_one_core(sched_getcpu(), 0);
        let mut runner = Runner::start(context.schedule)?;
        let mut run = || runner.run_afresh(context.chooser(Vec::new()).keeping_objects());
        let mut first = run()?;
        progress.record(context, 0, &first);
        progress
            .found
            .warnings
            .extend(first.complaints.iter().cloned());
        let seeks_faults = context.scope.depth > 0 && !context.scope.repertoire.faults.is_empty();
        let ends_well = context.schedule.ends_well(&first);
        let found = &mut progress.found;
        if !first.gaps().is_empty() {
            return Ok(None);
        }
        if !ends_well && seeks_faults {
            found.gaps.insert(Gap::FailsWithoutFaults);
        } else if let Some(shortcoming) = &first.shortcoming {
            found.gaps.insert(Gap::Shortcoming(shortcoming.clone()));
        } else if !first.has_made_calls {
            found.gaps.insert(Gap::NoCall {
                callee: W::CALLEE.into(),
            });
        }
        if !ends_well || !first.has_made_calls {
            return Ok(None);
        }

        let second_start = Instant::now();
        let mut second = run()?;
        if second.has_python {
            found.fresh_python_run = Some(second_start.elapsed());
        }
        if second.decisions.branches != first.decisions.branches {
            // A first run may fill a cache.
            first = std::mem::replace(&mut second, run()?);
        }
        if !context.schedule.ends_well(&second)
            || second.decisions.branches != first.decisions.branches
        {
            found.gaps.insert(Gap::DoesNotRepeat);
            return Ok(None);
        }
        let length = first.decisions.length;
        let paths = &context.scope.repertoire.paths;
        let seeks_more_than_races = context
            .scope
            .repertoire
            .faults
            .iter()
            .any(|fault| *fault != Fault::Preempt);
        if seeks_faults && length.fault_sites == 0 {
            if !paths.is_empty() && seeks_more_than_races {
                found.gaps.insert(Gap::NoFaultSiteIn(paths.clone()));
            } else if length.scheduling_points == 0 {
                found.gaps.insert(Gap::NoFaultSite);
            }
            if length.scheduling_points == 0 {
                found.judged = 0;
            }
        }
        found.names = first.names();
        if seeks_faults {
            // A name that is made from a pid, the time or chance would change with any edit of the program.
            let varied = runner.run_varied(context.chooser(Vec::new()).keeping_objects())?;
            found.names = &found.names & &varied.names();
        }
        progress.extend(first);
        Ok(Some(length))
    }
}

impl<W: Surroundings> Context<'_, W> {
    fn chooser(&self, faults: Vec<Choice>) -> Chooser {
        let is_last = faults.len() >= self.scope.depth;
        let repertoire = if is_last {
            &self.only_preemptions
        } else {
            &self.scope.repertoire
        };
        if is_last && faults.is_empty() {
            return Chooser::new(Replay::default());
        }
        let chooser = Chooser::new(Exhaustive::new(faults, repertoire.clone()))
            .counting(&self.scope.repertoire.faults);
        if self.scope.reduces && repertoire.faults.contains(&Fault::Preempt) {
            return chooser.reducing();
        }
        chooser
    }

    fn may_go_on(&self, time: Option<Duration>) -> bool {
        self.hangs.load(Relaxed) < HANGS_MAX
            && interrupt::received().is_none()
            && time.is_none_or(|time| self.started.elapsed() < time)
    }

    fn run_schedule(&self, runner: &mut Runner<W>, faults: Vec<Choice>) -> Result<Observation> {
        // Before the last depth, a run is needed for its branches too.
        let is_last = faults.len() >= self.scope.depth;
        if is_last && let Some(seen) = self.known.foresee(&faults) {
            return Ok(seen);
        }
        let pruner = self
            .scope
            .reduces
            .then(|| Pruner::new(&self.known, &faults, is_last));
        self.run(runner, self.chooser(faults), pruner)
    }

    fn run(
        &self,
        runner: &mut Runner<W>,
        chooser: Chooser,
        pruner: Option<Pruner>,
    ) -> Result<Observation> {
        let mut seen = if self.scope.resumes {
            runner.run(chooser, pruner)?
        } else {
            runner.run_afresh(chooser)?
        };
        if seen.hangs() {
            self.hangs.fetch_add(1, Relaxed);
        }
        // Only a finding's own run is shown.
        seen.said = String::new();
        Ok(seen)
    }

    /// `None` if the run that the batch branches from has not repeated itself.
    fn run_batch(
        &self,
        runner: &mut Runner<W>,
        batch: Batch,
        time: Option<Duration>,
    ) -> Result<Option<Vec<Trial>>> {
        let again = |faults: &[Choice]| {
            Ok(self
                .run_schedule(runner, faults.to_vec())?
                .decisions
                .branches)
        };
        let Some(schedules) = batch.schedules(again)? else {
            return Ok(None);
        };
        let mut trials = Vec::new();
        for (place, faults) in schedules.into_iter().take_while(|_| self.may_go_on(time)) {
            match self.run_schedule(runner, faults) {
                // The signal may have reached the program too.
                _ if interrupt::received().is_some() => break,
                seen => trials.push(Trial { place, seen: seen? }),
            }
        }
        Ok(Some(trials))
    }

    /// Gives each worker a core and a runner, and hands on their results in the order of the items.
    fn share_out<Item, T: Send>(
        &self,
        items: impl Iterator<Item = Item> + Send,
        workers_max: usize,
        work: impl Fn(&mut Runner<W>, Item) -> Result<T> + Sync,
        take: impl FnMut(T) + Send,
    ) -> Result<()> {
        let first_core = sched_getcpu();
        let work = &work;
        let start = |worker| {
            keep_to_one_core(first_core, worker);
            let mut runner = Runner::start(self.schedule)?;
            Ok(move |item| work(&mut runner, item))
        };
        share_out_in_order(
            items,
            0..self.settings.jobs.get().min(workers_max),
            start,
            take,
        )
    }
}

impl Progress {
    /// Says whether it has run all of this shard's part.
    fn search_level<W: Surroundings>(
        &mut self,
        context: &Context<W>,
        level: &Level,
        shard: Shard,
        time: Option<Duration>,
    ) -> Result<bool> {
        let mut left = level.places().filter(|place| shard.takes(*place)).count();
        let bar = context
            .settings
            .progress_bar(left as u64, format!("schedules of depth {}", level.depth));
        let batches = level
            .batches(|place| shard.takes(place))
            .take_while(|_| context.may_go_on(time));
        let workers_max = left;
        let work = |runner: &mut Runner<W>, batch| context.run_batch(runner, batch, time);
        let searched = context.share_out(batches, workers_max, work, |trials| {
            let Some(trials) = trials else {
                self.found.gaps.insert(Gap::DoesNotRepeat);
                return;
            };
            left -= trials.len();
            bar.inc(trials.len() as u64);
            for trial in trials {
                self.take(context, trial);
            }
        });
        bar.finish_and_clear();
        searched.map(|()| left == 0)
    }

    fn take<W: Surroundings>(&mut self, context: &Context<W>, Trial { place, mut seen }: Trial) {
        if !seen.decisions.went_as_planned {
            if self.counts {
                self.found.runs += 1;
            }
            self.found.gaps.insert(Gap::DoesNotRepeat);
            return;
        }
        self.record(context, place, &seen);
        if !context.schedule.ends_well(&seen) {
            // Further faults can show nothing new, but a race before its last one can.
            let depth = seen.decisions.made.len();
            seen.decisions.branches.retain(|branch| branch.kept < depth);
        }
        self.extend(seen);
    }

    fn extend(&mut self, seen: Observation) {
        let branches = seen.decisions.branches;
        self.has_races |= branches
            .iter()
            .any(|branch| branch.choice.fault == Fault::Preempt);
        self.frontier.extend(seen.decisions.made, branches);
    }

    fn record<W: Surroundings>(&mut self, context: &Context<W>, place: usize, seen: &Observation) {
        self.count(seen);
        for offence in context.schedule.offences(seen, &context.settings.policy) {
            self.add_failure(offence, seen.decisions.made.clone(), place);
        }
    }

    fn count(&mut self, seen: &Observation) {
        let found = &mut self.found;
        let gaps = seen.gaps();
        if self.counts {
            found.runs += 1;
            if seen.has_made_calls && gaps.is_empty() {
                found.judged += 1;
            }
        }
        found.gaps.extend(gaps);
        found.warnings.extend(seen.warnings.iter().cloned());
    }

    fn add_failure(&mut self, offence: Offence, mut faults: Vec<Choice>, place: usize) {
        for choice in &mut faults {
            choice.on = masked(&choice.on, &self.found.names);
            if let Some(call) = &mut choice.failed_call {
                call.object = masked(&call.object, &self.found.names);
            }
        }
        self.found
            .failures
            .add(offence, &faults, place, u64::from(self.counts));
    }

    fn search_at_random<W: Surroundings>(
        &mut self,
        context: &Context<W>,
        length: RunLength,
    ) -> Result<()> {
        let Context {
            scope,
            settings,
            schedule,
            ..
        } = context;
        self.counts = true;
        let room = settings.cases.map_or(usize::MAX, |cases| {
            cases.saturating_sub(self.found.runs) as usize
        });
        let places = (SCHEDULES_MAX..)
            .filter(|place| settings.shard.takes(*place))
            .take(room);
        let counter = settings.counter("random schedules");
        let work = |runner: &mut Runner<W>, place: usize| {
            let seed = fingerprint((settings.seed, place));
            let scheduler =
                RandomPriorities::new(seed, scope.repertoire.clone(), scope.depth, length);
            let seen = context.run(runner, Chooser::new(scheduler), None)?;
            let mut failures = Vec::new();
            for offence in schedule.offences(&seen, &settings.policy) {
                failures.extend(shrink::fewest_faults(
                    schedule,
                    runner,
                    &offence,
                    &seen.decisions.made,
                    &settings.policy,
                )?);
            }
            Ok((place, seen, failures))
        };
        let places = places.take_while(|_| context.may_go_on(scope.time));
        let mut failures = Vec::new();
        let searched = context.share_out(places, usize::MAX, work, |(place, seen, own)| {
            counter.inc(1);
            self.count(&seen);
            failures.extend(
                own.into_iter()
                    .map(|(offence, faults)| (place, offence, faults)),
            );
        });
        counter.finish_and_clear();
        failures.sort_by_key(|(place, _, faults)| (faults.len(), *place));
        for (place, offence, faults) in failures {
            self.add_failure(offence, faults, place);
        }
        searched
    }
}
