//! Who decides what happens in a run.
//!
//! A machine has one default for each decision: the task at the head of its [run queue](super::run_queue) goes on, the
//! kernel's late steps come at once, and no call fails. Every other answer is a fault, so a run is its list of faults.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use dyn_clone::DynClone;

use super::{Choice, FaultSite, Lineage, fingerprint};
use crate::Fault;

/// How late the kernel's work is in a search.
const LAG: Duration = Duration::from_millis(450);
/// The same in a single run, where it passes in real time.
const LAG_MILLISECONDS: std::ops::RangeInclusive<u64> = 1..=50;

/// A random schedule goes on in the default order after so many, so that no task is starved until the run counts as a hang.
const RANDOM_PREEMPTIONS_MAX: u32 = 1000;

/// Finds out whether one of the other tasks that could go first passes a test.
pub type AnyRival<'a> = dyn Fn(&dyn Fn(&Lineage) -> bool) -> bool + 'a;

/// A decision that is about to be made.
pub struct Decision<'a> {
    /// The fault that could strike.
    pub choice: &'a Choice,
    /// Where.
    pub site: &'a FaultSite,
    /// A fault that is no preemption has no rivals.
    pub any_rival: &'a AnyRival<'a>,
}

/// Makes every decision of a run.
pub trait Scheduler: DynClone + Send {
    /// Whether it is worth finding out where this fault is possible.
    fn cares_for(&self, fault: Fault) -> bool;

    /// Says whether the fault strikes.
    fn strikes(&mut self, decision: &Decision) -> bool;

    /// For how long a `lag` that has just struck holds the kernel's work back.
    fn lag(&mut self) -> Duration {
        LAG
    }

    /// Whether a search may come back, and decide this one the other way.
    fn branches_at(&self, _decision: &Decision) -> bool {
        false
    }

    /// Whether the run has come to each fault that was planned, at the call that was expected.
    fn went_as_planned(&self) -> bool {
        true
    }

    /// The faults that it has yet to inject, if it knows them beforehand.
    fn plan(&self) -> Option<&[Choice]> {
        None
    }

    /// Tells it of a fault of its plan that has struck before it took over.
    fn skip(&mut self, _made: &Choice) {}
}

dyn_clone::clone_trait_object!(Scheduler);

/// The faults that a search may use.
#[derive(Clone, Debug, Default)]
pub struct Repertoire {
    /// Each may strike wherever a real kernel is known to allow it.
    pub faults: Vec<Fault>,
    /// These may strike at their other sites too.
    pub unconfirmed: Vec<Fault>,
    /// If there are any, a fault touches only what is at or below one of these paths.
    pub paths: Vec<String>,
}

impl Repertoire {
    fn allows(&self, decision: &Decision) -> bool {
        let fault = decision.choice.fault;
        let site = decision.site;
        if !self.faults.contains(&fault)
            || site.is_retired
            || (site.is_unconfirmed && !self.unconfirmed.contains(&fault))
        {
            return false;
        }
        let touched = site.victim.as_ref().unwrap_or(&site.object);
        let is_inside = |path: &String| std::path::Path::new(touched).starts_with(path);
        // Holding a task back anywhere can change the order of its calls on those paths.
        self.paths.is_empty() || fault == Fault::Preempt || self.paths.iter().any(is_inside)
    }
}

/// Injects the faults of a saved schedule, and no others.
#[derive(Clone, Default)]
pub struct Replay {
    planned: Vec<Choice>,
    has_strayed: bool,
}

impl Replay {
    /// The faults may come in any order.
    pub fn new(planned: Vec<Choice>) -> Self {
        Self {
            planned,
            has_strayed: false,
        }
    }
}

impl Scheduler for Replay {
    fn cares_for(&self, fault: Fault) -> bool {
        self.planned.iter().any(|choice| choice.fault == fault)
    }

    fn strikes(&mut self, decision: &Decision) -> bool {
        let is_here = |planned: &Choice| planned.has_place_of(decision.choice);
        let Some(position) = self.planned.iter().position(is_here) else {
            return false;
        };
        let planned = self.planned.remove(position);
        if !planned.at.is_empty() && planned.at != decision.choice.at {
            self.has_strayed = true;
        }
        true
    }

    fn went_as_planned(&self) -> bool {
        self.planned.is_empty() && !self.has_strayed
    }

    fn plan(&self) -> Option<&[Choice]> {
        Some(&self.planned)
    }

    fn skip(&mut self, made: &Choice) {
        self.planned.retain(|planned| planned != made);
    }
}

/// One run of an exhaustive search. It replays a schedule, and has the ways to extend it recorded.
#[derive(Clone)]
pub struct Exhaustive {
    replay: Replay,
    repertoire: Arc<Repertoire>,
}

impl Exhaustive {
    /// Starts from these faults.
    pub fn new(planned: Vec<Choice>, repertoire: Arc<Repertoire>) -> Self {
        Self {
            replay: Replay::new(planned),
            repertoire,
        }
    }
}

impl Scheduler for Exhaustive {
    fn cares_for(&self, fault: Fault) -> bool {
        self.repertoire.faults.contains(&fault) || self.replay.cares_for(fault)
    }

    fn strikes(&mut self, decision: &Decision) -> bool {
        self.replay.strikes(decision)
    }

    fn branches_at(&self, decision: &Decision) -> bool {
        // A race can show why a preemption matters only after later faults. Any other earlier site has had its turn.
        let is_open = self.replay.planned.is_empty() || decision.choice.fault == Fault::Preempt;
        is_open && self.repertoire.allows(decision)
    }

    fn went_as_planned(&self) -> bool {
        self.replay.went_as_planned()
    }

    fn plan(&self) -> Option<&[Choice]> {
        self.replay.plan()
    }

    fn skip(&mut self, made: &Choice) {
        self.replay.skip(made);
    }
}

/// Has each piece of the kernel's work take a time of its own, and injects nothing else.
#[derive(Clone)]
pub struct SlowKernel(fastrand::Rng);

impl SlowKernel {
    /// The seed decides the times.
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }
}

impl Scheduler for SlowKernel {
    fn cares_for(&self, fault: Fault) -> bool {
        fault == Fault::Lag
    }

    fn strikes(&mut self, decision: &Decision) -> bool {
        self.cares_for(decision.choice.fault) && !decision.site.is_unconfirmed
    }

    fn lag(&mut self) -> Duration {
        Duration::from_millis(self.0.u64(LAG_MILLISECONDS))
    }
}

/// How many sites a run without faults has.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunLength {
    /// Those of `preempt`.
    pub scheduling_points: u32,
    /// Those of the other faults of the repertoire.
    pub fault_sites: u32,
}

/// Probabilistic concurrency testing (Burckhardt and others, 2010). Each task has a random priority, and gives way to any
/// with a higher one. At a few random points, the task that is running drops to the lowest.
#[derive(Clone)]
pub struct RandomPriorities {
    seed: u64,
    repertoire: Arc<Repertoire>,
    change_points: BTreeSet<u32>,
    struck_sites: BTreeSet<u32>,
    passed: RunLength,
    preemptions: u32,
    /// The tasks that have dropped, the lowest last.
    dropped: Vec<String>,
}

impl RandomPriorities {
    /// Has up to `depth` changes of priority, and up to `depth` other faults.
    pub fn new(seed: u64, repertoire: Arc<Repertoire>, depth: usize, length: RunLength) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut draw = |sites: u32| -> BTreeSet<u32> {
            let count = random.usize(..=depth.min(sites as usize));
            (0..count).map(|_| random.u32(1..=sites)).collect()
        };
        Self {
            seed,
            repertoire,
            change_points: draw(length.scheduling_points),
            struck_sites: draw(length.fault_sites),
            passed: RunLength::default(),
            preemptions: 0,
            dropped: Vec::new(),
        }
    }

    fn priority(&self, task: &str) -> i128 {
        match self.dropped.iter().rposition(|dropped| dropped == task) {
            Some(position) => -1 - position as i128,
            None => fingerprint((self.seed, task)).into(),
        }
    }
}

impl Scheduler for RandomPriorities {
    fn cares_for(&self, fault: Fault) -> bool {
        self.repertoire.faults.contains(&fault)
    }

    fn strikes(&mut self, decision: &Decision) -> bool {
        if !self.repertoire.allows(decision) {
            return false;
        }
        if decision.choice.fault != Fault::Preempt {
            self.passed.fault_sites += 1;
            return self.struck_sites.contains(&self.passed.fault_sites);
        }
        self.passed.scheduling_points += 1;
        if self.change_points.contains(&self.passed.scheduling_points) {
            self.dropped.push(decision.choice.task.clone());
        }
        if self.preemptions >= RANDOM_PREEMPTIONS_MAX {
            return false;
        }
        let own = self.priority(&decision.choice.task);
        let gives_way = (decision.any_rival)(&|rival| self.priority(rival.as_str()) > own);
        if gives_way {
            self.preemptions += 1;
        }
        gives_way
    }
}
