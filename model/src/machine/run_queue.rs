//! The tasks that can run, in the order in which they do if nobody is preempted.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::Pid;

/// The most virtual time that passes while one task is held back. A loaded host keeps a task from its CPU for as long.
const HOLD_MAX: Duration = Duration::from_millis(50);
/// The most that passes for all of a run's preemptions together, so that many of them do not add up to a timeout.
const HOLDS_MAX: Duration = Duration::from_millis(100);

/// Why a task is in the queue. A lane runs only while those before it are empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// It runs until it waits, or comes to a call on what is simulated.
    Ready,
    /// It has come to such a call. The oldest task goes first.
    Calling,
    /// It has long run without waiting, or it polls. These tasks take turns.
    Busy,
    /// It has been preempted, and goes on when nothing else can happen soon.
    Held,
}

/// Each task is in at most one lane.
#[derive(Clone, Default)]
pub struct RunQueue {
    order: BTreeMap<(Lane, i64), Pid>,
    places: HashMap<Pid, (Lane, i64)>,
    /// Counts arrivals, to keep them in order.
    arrivals: i64,
    hold_ends: HashMap<Pid, Duration>,
    time_held: Duration,
}

impl RunQueue {
    fn insert(&mut self, task: Pid, place: (Lane, i64)) {
        self.remove(task);
        self.order.insert(place, task);
        self.places.insert(task, place);
    }

    /// Puts a task at the back of a lane.
    pub fn push_back(&mut self, task: Pid, lane: Lane) {
        self.arrivals += 1;
        self.insert(task, (lane, self.arrivals));
    }

    /// Has a task run next.
    pub fn push_front(&mut self, task: Pid) {
        self.arrivals += 1;
        self.insert(task, (Lane::Ready, -self.arrivals));
    }

    /// Puts a task among those that are calling, by its place in the order of births.
    pub fn push_calling(&mut self, task: Pid, rank: u32) {
        self.insert(task, (Lane::Calling, rank.into()));
    }

    /// Holds a task back from now on.
    pub fn hold(&mut self, task: Pid, now: Duration) {
        self.push_back(task, Lane::Held);
        self.hold_ends.insert(task, self.hold_end_from(now));
    }

    /// When a hold that began now would be over.
    pub fn hold_end_from(&self, now: Duration) -> Duration {
        now + HOLD_MAX.min(HOLDS_MAX.saturating_sub(self.time_held))
    }

    /// When the oldest hold is over.
    pub fn hold_end(&self) -> Option<Duration> {
        self.first_in(Lane::Held).map(|task| self.hold_ends[&task])
    }

    /// Tells the queue that the clock has moved on by so much.
    pub fn pass_time(&mut self, span: Duration) {
        if !self.hold_ends.is_empty() {
            self.time_held += span;
        }
    }

    /// Takes a task out, and says where it was.
    pub fn remove(&mut self, task: Pid) -> Option<Lane> {
        let place = self.places.remove(&task)?;
        self.order.remove(&place);
        self.hold_ends.remove(&task);
        Some(place.0)
    }

    fn first_in(&self, lane: Lane) -> Option<Pid> {
        self.tasks_in(lane).next()
    }

    /// Takes out the first task of a lane.
    pub fn pop(&mut self, lane: Lane) -> Option<Pid> {
        let task = self.first_in(lane)?;
        self.remove(task);
        Some(task)
    }

    /// In order.
    pub fn tasks_in(&self, lane: Lane) -> impl Iterator<Item = Pid> {
        let places = (lane, i64::MIN)..=(lane, i64::MAX);
        self.order.range(places).map(|(_, task)| *task)
    }

    /// Those of every lane.
    pub fn tasks(&self) -> impl Iterator<Item = Pid> {
        self.order.values().copied()
    }

    /// Whether a task is in some lane.
    pub fn contains(&self, task: Pid) -> bool {
        self.places.contains_key(&task)
    }

    /// Whether no task can run.
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }
}
