//! How much a task has done since it last waited. One that never waits must not keep the others, or the clock, standing.

use std::time::Duration;

/// After so many calls, a task gives way before each further one. An interpreter starts in far fewer.
const CALLS_BEFORE_BUSY: u32 = 20_000;
/// The same for calls in a row that each repeat one of the last [`LOOP_LEN_MAX`].
const REPEATS_BEFORE_BUSY: u32 = 200;
const LOOP_LEN_MAX: usize = 8;
/// The same for calls that only ask, and are told to come back.
const POLLS_BEFORE_BUSY: u32 = 8;
/// The virtual time that a busy task's call takes.
const COST_OF_A_CALL: Duration = Duration::from_micros(10);
/// That of a task which polls doubles with so many calls, up to about a millisecond.
const POLLS_PER_DOUBLING: u32 = 32;
const DOUBLINGS_MAX: u32 = 7;

#[derive(Clone, Default)]
pub struct Effort {
    calls: u32,
    recent: [u64; LOOP_LEN_MAX],
    repeats: u32,
    polls: u32,
    /// It has been set aside in the middle of a computation, with this much CPU time used since.
    pub computed: Option<Duration>,
}

impl Effort {
    /// Counts a call, by a hash of its arguments. Returns the virtual time that it takes.
    pub fn count_call(&mut self, signature: u64) -> Duration {
        self.calls = self.calls.saturating_add(1);
        if self.recent.contains(&signature) {
            self.repeats = self.repeats.saturating_add(1);
        } else {
            self.repeats = 0;
            self.polls = 0;
            self.recent.rotate_right(1);
            self.recent[0] = signature;
        }
        if !self.is_busy() {
            return Duration::ZERO;
        }
        COST_OF_A_CALL * (1 << (self.polls / POLLS_PER_DOUBLING).min(DOUBLINGS_MAX))
    }

    /// The last call has found nothing, and has not waited for it.
    pub fn count_poll(&mut self) {
        self.polls = self.polls.saturating_add(1);
    }

    /// The last call has moved data, so the task is not just polling.
    pub fn count_progress(&mut self) {
        self.polls = 0;
    }

    /// The last call has offered the CPU to others.
    pub fn count_yield(&mut self) {
        self.polls = self.polls.saturating_add(1).max(POLLS_BEFORE_BUSY);
    }

    /// How many calls in a row have each repeated a recent one.
    pub fn repeats(&self) -> u32 {
        self.repeats
    }

    pub fn last_call(&self) -> u64 {
        self.recent[0]
    }

    pub fn is_busy(&self) -> bool {
        self.calls >= CALLS_BEFORE_BUSY
            || self.repeats >= REPEATS_BEFORE_BUSY
            || self.polls >= POLLS_BEFORE_BUSY
            || self.computed.is_some()
    }

    /// About how much CPU time it has taken.
    pub fn total(&self) -> Duration {
        COST_OF_A_CALL * self.calls + self.computed.unwrap_or_default()
    }
}
