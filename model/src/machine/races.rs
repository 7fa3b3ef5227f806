//! Partial-order reduction: which scheduling points of a run are worth a preemption.
//!
//! Two accesses race if they conflict, and nothing forces the first to come before the second. Holding a task back changes
//! an outcome only by turning a race round, so a point is worthwhile if the step after it races with a later one.
//!
//! A search has a bound on its preemptions, and that alone would then lose outcomes (Coons, Musuvathi and McKinley, 2013):
//! one preemption before a task starts two others does the work of one in each. So a point is worthwhile too if it is the
//! last that holds back several racing steps at once. And held tasks go on in the order of their preemptions, so a point
//! cannot stand for an earlier one if some task has been preempted between the two.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::Hash;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;

use super::{Pid, fingerprint};

/// An object remembers the accesses of so many tasks in each mode, not counting those that are known to race.
const TASKS_PER_OBJECT_MAX: usize = 128;

/// Something that tasks share. Two that are taken for one cost schedules, and lose no outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Object {
    key: u64,
    /// Whether it only serves tasks to tell each other things, as a pipe or a signal does.
    is_channel: bool,
}

impl Object {
    /// The object of this kind that has this key.
    pub fn new(kind: &'static str, key: impl Hash) -> Self {
        Self {
            key: fingerprint((kind, key)),
            is_channel: false,
        }
    }

    /// The same for a pipe or its like. Races on it with a [helper](Races::dismiss_helper) do not count.
    pub fn channel(kind: &'static str, key: impl Hash) -> Self {
        Self {
            is_channel: true,
            ..Self::new(kind, key)
        }
    }

    /// A thread's freedom to run, and its place in the machine. Whoever signals, freezes or moves it writes this.
    pub fn task(thread: Pid) -> Self {
        Self::channel("task", thread)
    }

    /// That a process lives. Each step of its threads needs it, and its exit ends it.
    pub fn life(process: Pid) -> Self {
        Self::channel("life", process)
    }

    /// What the threads of a process share. Their loads and stores cannot be seen, so any two of their calls may conflict.
    pub fn memory(process: Pid) -> Self {
        Self::new("memory", process)
    }
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It changes nothing.
    Read,
    /// It makes a change that commutes with others of its kind, as adding to a count does.
    Update,
    /// It makes any other change.
    Write,
}

impl Mode {
    const ALL: [Self; 3] = [Self::Read, Self::Update, Self::Write];

    fn conflicts_with(self, other: Self) -> bool {
        self != other || self == Self::Write
    }
}

/// What a task may do in a step, besides its recorded accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Nothing that another task could notice.
    Recorded,
    /// It may take a lock in memory without a call, and so decide a later race.
    SharedMemory,
}

/// How one task's step depends on another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependence {
    /// It comes second in every run, as a child's start does after its birth.
    Forced,
    /// It has waited for the other in this run, and in another might have been woken by somebody else.
    Incidental,
}

/// For each other task, its latest step that must come before.
type VectorClock = OrdMap<Pid, usize>;

#[derive(Clone)]
struct Step<Point> {
    task: Pid,
    clock: VectorClock,
    /// Where the task could have been held just before it.
    point: Option<Point>,
    reach: Reach,
    /// How many the run has had before it.
    preemptions: usize,
    races: bool,
    /// The tasks with which it races on a channel.
    correspondents: Vec<Pid>,
    /// The steps that wait for it directly.
    successors: Vec<usize>,
}

/// The steps that have accessed an object in one mode, and are not yet known to race.
type Accessors = VecDeque<(Pid, Vec<usize>)>;

/// What holding a step back holds back first: one racing step, or the last step that leads to several.
#[derive(Clone, Copy)]
struct Frontier {
    step: usize,
    /// If a point for it has been found, how many preemptions come before the earliest.
    point_after: Option<usize>,
}

/// The steps of one run, with what each has touched.
#[derive(Clone)]
pub struct Races<Point> {
    steps: Vec<Step<Point>>,
    current: HashMap<Pid, usize>,
    accessors: HashMap<Object, [Accessors; 3]>,
    released: HashMap<Object, Vec<usize>>,
    helpers: HashSet<Pid>,
    preemptions: usize,
}

impl<Point> Default for Races<Point> {
    fn default() -> Self {
        Self {
            steps: Vec::new(),
            current: HashMap::new(),
            accessors: HashMap::new(),
            released: HashMap::new(),
            helpers: HashSet::new(),
            preemptions: 0,
        }
    }
}

impl<Point> Races<Point> {
    /// A task goes on from a scheduling point. There is no `point` if holding it there would have changed nothing.
    pub fn begin_step(&mut self, task: Pid, point: Option<Point>, reach: Reach) {
        let index = self.steps.len();
        let mut clock = VectorClock::new();
        if let Some(previous) = self.current.insert(task, index) {
            self.steps[previous].successors.push(index);
            clock = self.steps[previous].clock.clone();
        }
        self.steps.push(Step {
            task,
            clock,
            point,
            reach,
            preemptions: self.preemptions,
            races: false,
            correspondents: Vec::new(),
            successors: Vec::new(),
        });
    }

    /// A task is held back.
    pub fn note_preemption(&mut self) {
        self.preemptions += 1;
    }

    fn current_step(&mut self, task: Pid) -> usize {
        if !self.current.contains_key(&task) {
            self.begin_step(task, None, Reach::Recorded);
        }
        self.current[&task]
    }

    /// A task touches an object.
    pub fn access(&mut self, task: Pid, object: Object, mode: Mode) {
        let step = self.current_step(task);
        let clock = self.steps[step].clock.clone();
        let by_mode = self.accessors.entry(object).or_default();
        for earlier_mode in Mode::ALL {
            if !mode.conflicts_with(earlier_mode) {
                continue;
            }
            let accessors = &mut by_mode[earlier_mode as usize];
            for (other, steps) in accessors.iter_mut().filter(|(other, _)| *other != task) {
                let last_forced = clock.get(other).copied();
                while let Some(racing) = steps.pop_if(|step| Some(*step) > last_forced) {
                    if object.is_channel {
                        self.steps[racing].correspondents.push(task);
                    } else {
                        self.steps[racing].races = true;
                    }
                }
            }
            accessors.retain(|(_, steps)| !steps.is_empty());
        }

        let accessors = &mut by_mode[mode as usize];
        match accessors.iter_mut().rfind(|(other, _)| *other == task) {
            Some((_, steps)) if steps.last() == Some(&step) => {}
            Some((_, steps)) => steps.push(step),
            None => accessors.push_back((task, vec![step])),
        }
        if accessors.len() > TASKS_PER_OBJECT_MAX {
            accessors.pop_front();
        }
    }

    /// A task does what another may be waiting for.
    pub fn release(&mut self, task: Pid, object: Object) {
        let step = self.current_step(task);
        self.released.entry(object).or_default().push(step);
        self.begin_step(task, None, Reach::Recorded);
    }

    /// A task goes on because of what has been released.
    pub fn acquire(&mut self, task: Pid, object: Object, dependence: Dependence) {
        let Some(sources) = self.released.remove(&object) else {
            return;
        };
        self.begin_step(task, None, Reach::Recorded);
        let step = self.current[&task];
        for source in sources {
            self.steps[source].successors.push(step);
            if dependence == Dependence::Forced {
                let mut clock = join(&self.steps[step].clock, &self.steps[source].clock);
                let known = clock.entry(self.steps[source].task).or_insert(source);
                *known = source.max(*known);
                self.steps[step].clock = clock;
            }
        }
    }

    /// For a process that has exited before the program's first call on what is simulated. A launcher script has dozens.
    pub fn dismiss_helper(&mut self, process: Pid) {
        self.helpers.insert(process);
    }

    fn is_racing(&self, step: &Step<Point>) -> bool {
        let counts = |task: &Pid| !self.helpers.contains(task);
        step.races || (counts(&step.task) && step.correspondents.iter().any(counts))
    }

    fn must_precede(&self, earlier: usize, later: usize) -> bool {
        let task = self.steps[earlier].task;
        self.steps[later].task == task || self.steps[later].clock.get(&task) >= Some(&earlier)
    }

    fn frontier(&self, step: usize, later: &[Option<Frontier>]) -> Option<Frontier> {
        let own = Frontier {
            step,
            point_after: None,
        };
        if self.is_racing(&self.steps[step]) {
            return Some(own);
        }
        let successors = &self.steps[step].successors;
        let frontiers = || successors.iter().filter_map(|successor| later[*successor]);
        let first = frontiers()
            .min_by_key(|frontier| (frontier.step, frontier.point_after.unwrap_or(usize::MAX)))?;
        if frontiers().all(|other| self.must_precede(first.step, other.step)) {
            Some(first)
        } else {
            Some(own)
        }
    }

    /// In the order of the run.
    pub fn worthwhile_points(mut self) -> Vec<Point> {
        let mut frontiers = vec![None; self.steps.len()];
        let mut points = Vec::new();
        for index in (0..self.steps.len()).rev() {
            let Some(mut frontier) = self.frontier(index, &frontiers) else {
                continue;
            };
            let is_helper = |step: usize| self.helpers.contains(&self.steps[step].task);
            let may_be_held = !is_helper(index)
                || (is_helper(frontier.step) && self.is_racing(&self.steps[frontier.step]));
            let step = &mut self.steps[index];
            let has_point = frontier.point_after == Some(step.preemptions);
            if may_be_held
                && (!has_point || step.reach == Reach::SharedMemory)
                && let Some(point) = step.point.take()
            {
                points.push(point);
                frontier.point_after = Some(step.preemptions);
            }
            frontiers[index] = Some(frontier);
        }
        points.reverse();
        points
    }
}

/// It takes time only for the parts that the two do not share.
fn join(own: &VectorClock, other: &VectorClock) -> VectorClock {
    if own.is_empty() {
        return other.clone();
    }
    let mut joined = own.clone();
    for difference in own.diff(other) {
        match difference {
            DiffItem::Add(task, step) => {
                joined.insert(*task, *step);
            }
            DiffItem::Update { old, new } => {
                joined.insert(*new.0, *old.1.max(new.1));
            }
            DiffItem::Remove(..) => {}
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(
        races: &mut Races<&'static str>,
        task: Pid,
        name: &'static str,
        object: &str,
        mode: Mode,
    ) {
        races.begin_step(task, Some(name), Reach::Recorded);
        races.access(task, Object::new("file", object), mode);
    }

    fn fork(races: &mut Races<&'static str>, parent: Pid, name: &'static str, child: Pid) {
        races.begin_step(parent, Some(name), Reach::Recorded);
        races.release(parent, Object::task(child));
        races.acquire(child, Object::task(child), Dependence::Forced);
    }

    #[test]
    fn only_the_first_of_two_conflicting_steps_is_worth_holding() {
        let mut races = Races::default();
        step(&mut races, 1, "own", "a", Mode::Write);
        step(&mut races, 1, "shared", "b", Mode::Read);
        step(&mut races, 1, "counted", "c", Mode::Update);
        step(&mut races, 2, "counted too", "c", Mode::Update);
        step(&mut races, 2, "changed", "b", Mode::Write);
        assert_eq!(races.worthwhile_points(), ["shared"]);
    }

    #[test]
    fn a_child_does_not_race_with_what_came_before_its_birth() {
        let mut races = Races::default();
        step(&mut races, 1, "before", "a", Mode::Write);
        fork(&mut races, 1, "fork", 2);
        step(&mut races, 1, "after", "a", Mode::Write);
        step(&mut races, 2, "child", "a", Mode::Write);
        assert_eq!(races.worthwhile_points(), ["after"]);
    }

    #[test]
    fn a_task_can_be_held_before_or_after_another() {
        let mut races = Races::default();
        step(&mut races, 1, "before", "own", Mode::Write);
        races.note_preemption();
        step(&mut races, 1, "after", "a", Mode::Write);
        step(&mut races, 2, "held", "a", Mode::Read);
        assert_eq!(races.worthwhile_points(), ["before", "after"]);
    }

    #[test]
    fn one_preemption_before_a_fork_holds_back_both_sides() {
        let mut races = Races::default();
        fork(&mut races, 1, "fork", 2);
        step(&mut races, 1, "parent", "a", Mode::Read);
        step(&mut races, 2, "child", "a", Mode::Read);
        step(&mut races, 3, "other", "a", Mode::Write);
        assert_eq!(races.worthwhile_points(), ["fork", "parent", "child"]);
    }
}
