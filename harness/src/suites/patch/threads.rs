//! Whole calls of a generated function from a second thread while it is patched.

use understudy_model::cpu::{Executed, Span, Stop};
use understudy_model::patch::live::{self, State};
use understudy_model::patch::oracle::{Breach, breach};
use understudy_model::patch::rules::TORN_PATCH;
use understudy_model::patch::{Ending, Entry, Flaw, Scene, Step};
use understudy_sim::cpu::Error;
use understudy_sim::patch::{Caller, Thread};

/// A generated function returns long before this.
const INSTRUCTIONS_MAX: usize = 200;
/// The most instructions before a pause.
const PAUSE_MAX: usize = 32;

type Memory = Vec<(Span, Vec<u8>)>;

/// One call in code that does not change.
pub fn call(
    caller: &mut Caller,
    scene: &Scene,
    memory: &Memory,
    entry: Entry,
    state: usize,
) -> Result<(Ending, Vec<Executed>), Error> {
    let mut thread = caller.thread(scene, entry, state)?;
    let stop = thread.run(memory, INSTRUCTIONS_MAX)?;
    thread.end(stop)
}

struct Race<'a> {
    scene: &'a Scene<'a>,
    states: Vec<State>,
    memories: Vec<Memory>,
}

impl Race<'_> {
    /// Lets a thread go on in one state. One that spins or traps there waits for a later one.
    fn finish(&self, mut thread: Thread, mut now: usize) -> Result<(Ending, Vec<Executed>), Error> {
        loop {
            let stop = thread.run(&self.memories[now], INSTRUCTIONS_MAX)?;
            let next = match stop {
                _ if self.states[now].is_settled => None,
                Stop::Endless => Some(now + 1),
                Stop::Exception if self.states[now].catches_traps => {
                    (now..self.states.len()).find(|later| self.states[*later].is_settled)
                }
                _ => None,
            };
            match next {
                Some(next) => now = next,
                None => return thread.end(stop),
            }
        }
    }

    /// The instructions of a call that are boundaries in the bytes that change, each with its position in the call.
    fn pauses(&self, path: &[Executed]) -> Vec<(usize, u64)> {
        let mut pauses = Vec::from_iter(
            path.iter()
                .map(|step| step.span.address)
                .enumerate()
                .take(PAUSE_MAX)
                .skip(1),
        );
        pauses.retain(|(_, pc)| {
            self.scene
                .patch
                .writes()
                .iter()
                .any(|write| write.span().contains(*pc))
        });
        pauses.dedup_by_key(|(_, pc)| *pc);
        pauses
    }

    fn moment(&self, state: usize) -> String {
        match self.states[state].steps {
            0 => "before step 1".to_owned(),
            steps => format!("after step {steps}"),
        }
    }

    /// The first call that meets a state in between, and the first that is paused inside, and ends wrongly.
    fn explore(
        &self,
        caller: &mut Caller,
        entry: Entry,
    ) -> Result<Vec<(Breach, Vec<Executed>)>, Error> {
        let (scene, count) = (self.scene, self.states.len());
        let whole = (0..count)
            .map(|state| self.finish(caller.thread(scene, entry, 0)?, state))
            .collect::<Result<Vec<_>, _>>()?;
        let right = self
            .states
            .iter()
            .zip(&whole)
            .filter(|(state, (ending, _))| {
                state.is_settled || state.precedes_a_failure && ending.reaches_hook(scene)
            });
        let right = Vec::from_iter(right.map(|(_, (ending, _))| ending.clone()));
        let torn = |cause, at, text, state: usize, (ending, path): &(Ending, Vec<Executed>)| {
            let found = Breach {
                step: self.states[state].steps.checked_sub(1),
                ..breach(&TORN_PATCH, cause, at, text)
            };
            (ending.blame(scene, &right, found), path.clone())
        };
        let mut found = Vec::from_iter(
            (0..count)
                .find(|state| !right.contains(&whole[*state].0))
                .map(|state| {
                    torn(
                        Flaw::HalfWritten,
                        None,
                        format!("a thread that calls the function {}", self.moment(state)),
                        state,
                        &whole[state],
                    )
                }),
        );
        for (first, later) in
            (0..count).flat_map(|first| (first + 1..count).map(move |later| (first, later)))
        {
            if !right.contains(&whole[first].0)
                || self.states[first + 1..=later]
                    .iter()
                    .any(|state| state.follows_a_stop)
            {
                continue;
            }
            for (position, pc) in self.pauses(&whole[first].1) {
                let mut thread = caller.thread(scene, entry, 0)?;
                let is_paused = thread.run(&self.memories[first], position)? == Stop::Endless;
                let ended = self.finish(thread, later)?;
                if is_paused && !right.contains(&ended.0) && right.contains(&whole[later].0) {
                    let (offset, from, to) = (
                        pc.wrapping_sub(scene.case.site) as i64,
                        self.moment(first),
                        self.moment(later),
                    );
                    let text = format!(
                        "a thread that is paused at function{offset:+} {from}, and goes on {to},"
                    );
                    found.push(torn(Flaw::PausedInside, Some(pc), text, later, &ended));
                    return Ok(found);
                }
            }
        }
        Ok(found)
    }
}

/// Runs a second thread against every state between the steps, from every instruction at which it could be paused.
pub fn race(
    caller: &mut Caller,
    scene: &Scene,
    steps: &[Step],
) -> Result<Vec<(Breach, Vec<Executed>)>, Error> {
    let states = live::states(steps);
    let memories = states
        .iter()
        .map(|state| scene.memory_after(&state.writes))
        .collect();
    let race = Race {
        scene,
        states,
        memories,
    };
    // Other entry points run into the last.
    scene
        .entries()
        .last()
        .map_or(Ok(Vec::new()), |entry| race.explore(caller, entry))
}
