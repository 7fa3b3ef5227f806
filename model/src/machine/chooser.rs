//! Numbers the fault sites of a run, puts each to the scheduler, and keeps what a search needs to know.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::races::{Races, Reach};
use super::scheduler::{AnyRival, Decision, Replay, RunLength, Scheduler};
use super::{Choice, FaultSite, Pid, StateId, fingerprint};
use crate::Fault;
use std::time::Duration;

/// One call may have several sites for a fault.
const SITES_PER_CALL_MAX: u32 = 4;

/// Names a task by its descent, which does not depend on the order in which others run: `2.1` is the first task that the
/// second program has made.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lineage(Arc<str>);

impl Lineage {
    /// That of the first task of a run's nth program.
    pub fn of_program(nth: usize) -> Self {
        Self(nth.to_string().into())
    }

    /// That of the nth task that this one makes.
    pub fn child(&self, nth: u32) -> Self {
        Self(format!("{}.{nth}", self.0).into())
    }

    /// As a saved schedule has it.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A place at which a task could be held back, so that others go first.
pub struct SchedulingPoint<'a> {
    /// The task.
    pub task: Pid,
    /// Its name in every run.
    pub lineage: &'a Lineage,
    /// What it is about to do.
    pub site: &'a FaultSite,
    /// What else it may do before its next point.
    pub reach: Reach,
    /// Whether anything else could happen while it is held.
    pub has_rivals: bool,
    /// The tasks that could go first.
    pub any_rival: &'a AnyRival<'a>,
}

/// A way to make a new schedule of a run's own: its first faults, and one more.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Branch {
    /// How many of the run's faults come before the new one.
    pub kept: usize,
    /// The new one.
    pub choice: Choice,
}

/// What was decided in a run, and what could have been.
#[derive(Clone, Debug, Default)]
pub struct Decisions {
    /// The faults that have struck, in order.
    pub made: Vec<Choice>,
    /// As [`Scheduler::went_as_planned`].
    pub went_as_planned: bool,
    /// Preemptions come last, and only those that can reorder a race.
    pub branches: Vec<Branch>,
    /// How many sites the scheduler would have branched at.
    pub length: RunLength,
    /// The paths of what the calls were made on, if they were kept.
    pub objects: BTreeSet<String>,
}

/// Stands between a machine and its scheduler.
#[derive(Clone)]
pub struct Chooser {
    scheduler: Box<dyn Scheduler>,
    /// Faults strike only the main program, and not its set-up or its check.
    is_enabled: bool,
    /// The faults whose sites are looked for.
    counted: Vec<Fault>,
    sites: HashMap<Fault, u32>,
    scheduling_points: HashMap<(Lineage, String), u32>,
    has_met_rivals: bool,
    keeps_objects: bool,
    races: Option<Races<Branch>>,
    /// The last that has been noted since the last fault, with the counts of sites then.
    state: Option<(StateId, HashMap<Fault, u32>)>,
    /// The preemptions after which a call of their own task has failed.
    with_own_failure: BTreeSet<usize>,
    decisions: Decisions,
}

impl Default for Chooser {
    fn default() -> Self {
        Self::new(Replay::default())
    }
}

impl Chooser {
    /// No fault strikes until it is [enabled](Self::set_enabled).
    pub fn new(scheduler: impl Scheduler + 'static) -> Self {
        Self {
            counted: Fault::ALL
                .iter()
                .copied()
                .filter(|fault| scheduler.cares_for(*fault))
                .collect(),
            scheduler: Box::new(scheduler),
            is_enabled: false,
            sites: HashMap::new(),
            scheduling_points: HashMap::new(),
            has_met_rivals: false,
            keeps_objects: false,
            races: None,
            state: None,
            with_own_failure: BTreeSet::new(),
            decisions: Decisions::default(),
        }
    }

    /// Has it fill in [`Decisions::objects`].
    pub fn keeping_objects(self) -> Self {
        Self {
            keeps_objects: true,
            ..self
        }
    }

    /// Has it leave out the preemptions that can reorder no race. Otherwise each scheduling point is a branch.
    pub fn reducing(self) -> Self {
        Self {
            races: Some(Races::default()),
            ..self
        }
    }

    /// Has it count the sites of these faults too, so that a run with any of them can take over from this one.
    pub fn counting(mut self, faults: &[Fault]) -> Self {
        self.counted.extend(faults);
        self
    }

    /// Turns faults on or off.
    pub fn set_enabled(&mut self, is_enabled: bool) {
        self.is_enabled = is_enabled;
    }

    /// Whether faults are on.
    pub fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    /// Whether it is worth finding out if a fault is possible.
    pub fn cares_for(&self, fault: Fault) -> bool {
        self.is_enabled && self.counted.contains(&fault)
    }

    /// Where to record what tasks touch, if that is wanted now.
    pub fn races(&mut self) -> Option<&mut Races<Branch>> {
        self.races.as_mut().filter(|_| self.is_enabled)
    }

    /// The faults that have struck so far.
    pub fn made(&self) -> &[Choice] {
        &self.decisions.made
    }

    /// Says whether a fault strikes at one of its sites.
    pub fn strikes(&mut self, fault: Fault, site: &FaultSite) -> bool {
        if !self.is_enabled {
            return false;
        }
        if self.keeps_objects {
            self.decisions.objects.insert(site.object.clone());
        }
        let count = self.sites.entry(fault).or_default();
        *count += 1;
        if !self.scheduler.cares_for(fault) {
            return false;
        }
        let mut choice = Choice::at_site(fault, *count, site);
        let decision = Decision {
            choice: &choice,
            site,
            any_rival: &|_| false,
        };
        if self.scheduler.strikes(&decision) {
            self.record(choice);
            return true;
        }
        if self.scheduler.branches_at(&decision) {
            self.decisions.length.fault_sites += 1;
            choice.state = self.state_after(&choice);
            let branch = self.branch(choice);
            self.decisions.branches.push(branch);
        }
        false
    }

    /// Says whether a task is held back.
    pub fn preempts(&mut self, point: &SchedulingPoint) -> bool {
        if !self.is_enabled {
            return false;
        }
        let choice = self.number_preemption(point);
        let mut branch = None;
        if point.has_rivals {
            self.has_met_rivals = true;
            let decision = Decision {
                choice: &choice,
                site: point.site,
                any_rival: point.any_rival,
            };
            if self.scheduler.strikes(&decision) {
                self.record(choice);
                if let Some(races) = &mut self.races {
                    races.note_preemption();
                }
                return true;
            }
            if self.scheduler.branches_at(&decision) {
                self.decisions.length.scheduling_points += 1;
                branch = Some(self.branch(choice));
            }
        }
        match &mut self.races {
            Some(races) => races.begin_step(point.task, branch, point.reach),
            None => self.decisions.branches.extend(branch),
        }
        false
    }

    fn record(&mut self, choice: Choice) {
        self.decisions.made.push(choice);
        self.state = None;
    }

    /// For a call on what is simulated that has failed.
    pub fn note_failure(&mut self, task: &Lineage, site: &FaultSite) {
        for (index, choice) in self.decisions.made.iter_mut().enumerate() {
            let is_own = choice.task == task.as_str();
            if is_own {
                self.with_own_failure.insert(index);
            }
            if choice.fault == Fault::Preempt && (is_own || !self.with_own_failure.contains(&index))
            {
                choice.failed_call = Some(Box::new(site.clone()));
            }
        }
    }

    /// Has the following branches say which state they lead to.
    pub fn note_state(&mut self, state: StateId) {
        self.state = Some((state, self.sites.clone()));
    }

    fn state_after(&self, choice: &Choice) -> Option<StateId> {
        let (state, sites) = self.state.as_ref()?;
        let distance = choice.nth - sites.get(&choice.fault).copied().unwrap_or(0);
        Some(StateId {
            digest: fingerprint((state.digest, choice.fault, distance)),
            ..*state
        })
    }

    /// Whether some faults were planned, and all of them have struck.
    pub fn has_carried_out_plan(&self) -> bool {
        !self.made().is_empty() && self.scheduler.plan().is_some_and(<[_]>::is_empty)
    }

    /// As [`Scheduler::lag`].
    pub fn lag(&mut self) -> Duration {
        self.scheduler.lag()
    }

    fn number_preemption(&mut self, point: &SchedulingPoint) -> Choice {
        if self.keeps_objects {
            self.decisions.objects.insert(point.site.object.clone());
        }
        let key = (point.lineage.clone(), point.site.call.clone());
        let count = self.scheduling_points.entry(key).or_default();
        *count += 1;
        Choice {
            task: point.lineage.as_str().into(),
            ..Choice::at_site(Fault::Preempt, *count, point.site)
        }
    }

    fn branch(&self, choice: Choice) -> Branch {
        Branch {
            kept: self.decisions.made.len(),
            choice,
        }
    }

    /// Whether it has come to any place at which a fault could strike.
    fn has_decided(&self) -> bool {
        !self.sites.is_empty() || self.has_met_rivals
    }

    /// How many sites of its kind come before a fault's own. `None` if that has been passed.
    fn distance_to(&self, choice: &Choice) -> Option<u32> {
        let passed = if choice.fault == Fault::Preempt {
            self.scheduling_points
                .get(&(Lineage(choice.task.as_str().into()), choice.at.clone()))
        } else {
            self.sites.get(&choice.fault)
        };
        choice.nth.checked_sub(passed.copied().unwrap_or(0) + 1)
    }

    /// Whether the last fault of a plan may strike at the next call.
    pub fn is_near_last_fault(&self) -> bool {
        let is_near = |last| {
            self.distance_to(last)
                .is_some_and(|distance| distance < SITES_PER_CALL_MAX)
        };
        matches!(self.scheduler.plan(), Some([last]) if is_near(last))
    }

    /// Whether a run with this new chooser would have decided as another has so far, and have recorded as much.
    pub fn can_take_over_from(&self, other: &Self) -> bool {
        if self.keeps_objects || (self.races.is_some() && other.races.is_none()) {
            return false;
        }
        let made = other.made();
        let Some(later) = self
            .scheduler
            .plan()
            .and_then(|plan| plan.strip_prefix(made))
            .filter(|later| !later.is_empty())
        else {
            return !other.has_decided();
        };
        // A fault's sites are looked for only by a run that cares for it.
        let has_counted = self
            .counted
            .iter()
            .all(|fault| other.counted.contains(fault));
        !other.has_decided()
            || (has_counted
                && later
                    .iter()
                    .all(|choice| other.distance_to(choice).is_some()))
    }

    /// Has another chooser's scheduler make the rest of this run's decisions.
    pub fn hand_over_to(&mut self, mut successor: Self) {
        for made in self.made() {
            successor.scheduler.skip(made);
        }
        self.scheduler = successor.scheduler;
        self.counted = successor.counted;
        if successor.races.is_none() {
            self.races = None;
        }
    }

    /// Ends the run.
    pub fn finish(self) -> Decisions {
        let mut decisions = self.decisions;
        decisions.went_as_planned = self.scheduler.went_as_planned();
        if let Some(races) = self.races {
            decisions.branches.extend(races.worthwhile_points());
        }
        decisions
    }
}
