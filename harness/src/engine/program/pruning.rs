//! Saves a search from doing again what it has done from an equal state.
//!
//! Runs with different faults often come to the same state a little later. How a run has ended from there, with or without
//! one more fault, is then known for all of them. This only saves time: each schedule is still counted and judged, so the
//! result does not depend on which states happen to have been recognised.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use understudy_model::Fault;
use understudy_model::machine::{Choice, Decisions, StateId};
use understudy_sim::process::{Service, Supervisor};

use super::observation::End;
use super::{Observation, Surroundings};

const ENDINGS_MAX: usize = 100_000;
/// A state costs as much as a dozen calls. The search takes so many on trust, and so many more for each that it recognises.
const STATES_ON_TRUST: i64 = 300;
const STATES_PER_MATCH: i64 = 16;
/// What one counts for that cannot be had.
const COST_OF_NO_STATE: i64 = 30;

#[derive(Clone)]
pub struct Ending {
    main: End,
    check: Option<End>,
}

impl Ending {
    pub fn observation(self, decisions: Decisions) -> Observation {
        Observation::bare(self.main, self.check, decisions)
    }
}

/// What the workers of one search know together.
pub struct KnownEndings {
    by_state: Mutex<HashMap<u64, Ending>>,
    credit: AtomicI64,
}

impl Default for KnownEndings {
    fn default() -> Self {
        Self {
            by_state: Mutex::default(),
            credit: AtomicI64::new(STATES_ON_TRUST),
        }
    }
}

impl KnownEndings {
    fn get(&self, state: StateId) -> Option<Ending> {
        let ending = self
            .by_state
            .lock()
            .expect("nothing panics with it")
            .get(&state.digest)
            .cloned()?;
        self.credit.fetch_add(STATES_PER_MATCH, Relaxed);
        Some(ending)
    }

    /// What a run with these faults would show, if its last fault has been tried from an equal state.
    pub fn foresee(&self, faults: &[Choice]) -> Option<Observation> {
        let ending = self.get(faults.last()?.state?)?;
        let decisions = Decisions {
            made: faults.to_vec(),
            went_as_planned: true,
            ..Decisions::default()
        };
        Some(ending.observation(decisions))
    }
}

/// Follows one run.
pub struct Pruner<'a> {
    known: &'a KnownEndings,
    /// Whether nothing but its ending is wanted of the run.
    may_stop: bool,
    /// Those that it has come through since its last fault, and the one from which that has struck.
    states: Vec<StateId>,
    /// The number of calls at which it has last looked.
    looked_at: u64,
    foreseen: Option<Ending>,
}

impl<'a> Pruner<'a> {
    pub fn new(known: &'a KnownEndings, faults: &[Choice], may_stop: bool) -> Self {
        Self {
            known,
            may_stop,
            states: Vec::from_iter(faults.last().and_then(|last| last.state)),
            looked_at: 0,
            foreseen: None,
        }
    }

    pub fn wants_pause<W: Surroundings>(&self, server: &W::Server) -> bool {
        W::is_at_landmark(server)
            && W::calls(server) != self.looked_at
            && W::chooser(server).has_carried_out_plan()
            && server.deadline().is_none()
            && self.known.credit.load(Relaxed) > 0
    }

    /// For a machine that has paused. Says whether the run can stop here.
    pub fn look<W: Surroundings>(
        &mut self,
        supervisor: &mut Supervisor,
        server: &mut W::Server,
    ) -> bool {
        if !self.wants_pause::<W>(server) {
            return false;
        }
        self.looked_at = W::calls(server);
        let Some(state) = supervisor.state(server) else {
            self.known.credit.fetch_sub(COST_OF_NO_STATE, Relaxed);
            return false;
        };
        self.known.credit.fetch_sub(1, Relaxed);
        server.chooser().note_state(state);
        self.states.push(state);
        self.foreseen = self.known.get(state).filter(|_| self.may_stop);
        self.foreseen.is_some()
    }

    /// How the run would have ended, if it has been stopped.
    pub fn take_foreseen(&mut self) -> Option<Ending> {
        self.foreseen.take()
    }

    /// For a run that has nothing to show but its ending. `clock_uses` are those of its main program.
    pub fn learn(self, seen: &Observation, clock_uses: u64) {
        let has_races = seen
            .decisions
            .branches
            .iter()
            .any(|branch| branch.choice.fault == Fault::Preempt);
        let is_stopped = seen
            .check
            .iter()
            .chain([&seen.main])
            .any(|end| matches!(end, End::Stopped(_)));
        if has_races || is_stopped || !seen.decisions.went_as_planned {
            return;
        }
        let mut by_state = self.known.by_state.lock().expect("nothing panics with it");
        // Equal states are at different times, so a run that has looked at the clock since speaks only for itself.
        for state in self
            .states
            .iter()
            .filter(|state| state.clock_uses == clock_uses)
        {
            if by_state.len() == ENDINGS_MAX {
                by_state.clear();
            }
            let ending = Ending {
                main: seen.main.clone(),
                check: seen.check.clone(),
            };
            by_state.insert(state.digest, ending);
        }
    }
}
