//! The protocols against every way in which a few events can fall between their calls.
//!
//! A protocol is an ordinary function, so a state is reached by running it again. Two schedules
//! are one state if the protocol has seen the same, the kernel is the same, and so is what the
//! oracle remembers.

use std::hash::{Hash, Hasher};

use stateright::{Checker, Model, Property};
use understudy_model::cgroup::race::oracle::{self, Progress};
use understudy_model::cgroup::race::{self, Duty, Ending, Event, Moment, Race, Stage, Start};
use understudy_model::cgroup::{Cgroupfs, Errno, Kernel, Layout};

const EVENTS_MAX: usize = 3;
/// Two rounds of the longest protocol.
const CALLS_MAX: usize = 12;

/// The first calls of a run, and how that run ends if nothing more happens.
#[derive(Clone, Debug)]
struct State {
    race: Race,
    calls: usize,
    has_ended: bool,
    past: Vec<(Result<Vec<u8>, Errno>, Progress, Progress)>,
    kernel: Option<(Cgroupfs, bool, Progress, Progress)>,
    ending: Ending,
    broken: Option<&'static str>,
    errnos: Vec<Errno>,
}

impl State {
    fn identity(&self) -> impl Hash + PartialEq {
        (
            self.race.duty,
            self.race.start,
            self.race.schedule.len(),
            self.calls,
            &self.past,
            &self.kernel,
        )
    }
}

impl Hash for State {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity().hash(hasher);
    }
}

impl PartialEq for State {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

struct Races {
    protocol: fn(&mut Stage) -> Ending,
    properties: Vec<Property<Self>>,
}

impl Races {
    fn state(&self, race: Race, calls: usize) -> (State, usize) {
        let attempt = race.run(self.protocol);
        let history = race.replay(&attempt.calls);
        let range = |moment: &Moment| {
            let states = moment
                .events
                .iter()
                .map(|(_, fs)| fs)
                .chain([&moment.after]);
            let seen = Vec::from_iter(states.map(|fs| oracle::progress(&race, fs)));
            (*seen.iter().min().unwrap(), *seen.iter().max().unwrap())
        };
        let errno = |moment: &Moment| moment.result.clone().map_err(|refusal| refusal.errno);
        let next = history.get(calls);
        let kernel = next.map(|next| {
            let before = next
                .events
                .last()
                .map(|(_, fs)| fs)
                .or(history[..calls].last().map(|moment| &moment.after));
            let lacks_descriptor = next.lacks_descriptor || errno(next) == Err(Errno::EMFILE);
            (
                before.unwrap_or(&next.after).clone(),
                lacks_descriptor,
                range(next).0,
                range(next).1,
            )
        });
        let broken = match attempt.ending {
            Ending::Returns(says_done) => {
                oracle::judge(&race, &history, says_done).map(|violation| violation.rule.name)
            }
            Ending::NullRead => Some("crash"),
        };
        let past = history[..calls]
            .iter()
            .map(|moment| (errno(moment), range(moment).0, range(moment).1))
            .collect();
        let errnos = history
            .iter()
            .filter_map(|moment| errno(moment).err())
            .collect();
        let effects = history.iter().map(|moment| moment.events.len()).sum();
        (
            State {
                calls,
                has_ended: next.is_none(),
                past,
                kernel,
                ending: attempt.ending,
                broken,
                errnos,
                race,
            },
            effects,
        )
    }
}

impl Model for Races {
    type State = State;
    /// Nothing stands for the protocol's next call.
    type Action = Option<Event>;

    fn init_states(&self) -> Vec<State> {
        let race = |duty, start| Race {
            duty,
            kernel: Kernel::V6_1,
            layout: Layout::V2,
            start,
            schedule: Vec::new(),
        };
        let races = Duty::ALL
            .iter()
            .flat_map(|duty| Start::ALL.iter().map(|start| race(*duty, *start)));
        races.map(|race| self.state(race, 0).0).collect()
    }

    fn actions(&self, state: &State, actions: &mut Vec<Option<Event>>) {
        if !state.has_ended && state.calls < CALLS_MAX && state.race.schedule.len() < EVENTS_MAX {
            actions.extend(Event::ALL.iter().copied().map(Some).chain([None]));
        }
    }

    fn next_state(&self, state: &State, action: Option<Event>) -> Option<State> {
        let mut race = state.race.clone();
        race.schedule
            .extend(action.map(|event| (state.calls as u16, event)));
        let (next, effects) = self.state(race, state.calls + usize::from(action.is_none()));
        (effects == next.race.schedule.len()).then_some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        self.properties.clone()
    }
}

fn check(protocol: fn(&mut Stage) -> Ending, properties: Vec<Property<Races>>) {
    let checker = Races {
        protocol,
        properties,
    }
    .checker()
    .spawn_bfs()
    .join();
    checker.assert_properties();
    println!("{} states", checker.unique_state_count());
}

fn ends(state: &State, duty: Duty, says_done: bool, after: Errno) -> bool {
    state.race.duty == duty
        && state.ending == Ending::Returns(says_done)
        && state.errnos.contains(&after)
}

#[test]
fn the_reference_breaks_no_rule() {
    check(
        race::reference,
        vec![
            Property::<Races>::always("no rule is broken", |_, state| state.broken.is_none()),
            Property::<Races>::sometimes("it deletes after a wait", |_, state| {
                ends(state, Duty::Delete, true, Errno::EBUSY)
            }),
            Property::<Races>::sometimes("it gives up deleting", |_, state| {
                ends(state, Duty::Delete, false, Errno::EBUSY)
            }),
            Property::<Races>::sometimes("it moves to a new cgroup", |_, state| {
                ends(state, Duty::Move, true, Errno::ENODEV)
            }),
            Property::<Races>::sometimes("its process has gone", |_, state| {
                ends(state, Duty::Move, false, Errno::ESRCH)
            }),
            Property::<Races>::sometimes("its cgroup has gone", |_, state| {
                ends(state, Duty::WaitUntilMoved, true, Errno::ENOENT)
            }),
            Property::<Races>::sometimes("it is not fooled", |_, state| {
                ends(state, Duty::WaitUntilMoved, false, Errno::EMFILE)
            }),
        ],
    );
}

#[test]
fn slurms_twin_crashes_and_lies_only_while_it_waits() {
    check(
        race::slurm_twin,
        vec![
            Property::<Races>::sometimes("a stale count crashes it", |_, state| {
                state.broken == Some("crash") && state.errnos == [Errno::ENOENT]
            }),
            Property::<Races>::sometimes("it says moved of a member", |_, state| {
                state.broken == Some("false-moved")
            }),
            Property::<Races>::sometimes("it fails to delete what has gone", |_, state| {
                state.broken == Some("needless-failure")
            }),
            Property::<Races>::always("it does nothing else wrong", |_, state| {
                match state.race.duty {
                    Duty::Delete => matches!(state.broken, None | Some("needless-failure")),
                    Duty::WaitUntilMoved => {
                        matches!(state.broken, None | Some("crash" | "false-moved"))
                    }
                    _ => state.broken.is_none(),
                }
            }),
        ],
    );
}
