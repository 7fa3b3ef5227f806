//! Chooses the thread that runs next: each in turn, for a fixed number of instructions.
//!
//! A thread that waits stays in its system call, which is made again whenever its turn comes.

use std::ops::ControlFlow::Break;
use std::time::Duration;

use super::Ending;
use super::clock::INSTRUCTION_TIME;
use super::futex::Waiter;
use super::kernel::{Failure, Kernel, News, Outcome};

/// Instructions in a turn. It is prime, so that it does not keep ending at one place in a loop.
const TURN_LEN: u64 = 10_007;
/// What it costs of the budget to skip to the next deadline. A program that sleeps for ever, while
/// a timer that it ignores keeps firing, must still come to an end.
const IDLE_COST: u64 = 100;

/// Why a thread does not run.
#[derive(Clone, Default)]
pub struct Wait {
    pub deadline: Option<Duration>,
    pub futex: Option<Waiter>,
}

/// How a wait has ended, if not by what it waited for.
#[derive(PartialEq)]
pub enum Wakening {
    TimedOut,
    Signalled,
}

impl Kernel {
    /// Blocks the current call, unless a signal or the deadline has come.
    /// When the call is made again, the deadline that it gave first still holds.
    pub fn wait(&mut self, deadline: Option<Duration>) -> Outcome<Wakening> {
        let wait = self.thread_mut().wait.get_or_insert(Wait {
            deadline,
            futex: None,
        });
        let deadline = wait.deadline;
        if self.has_signal() {
            Ok(Wakening::Signalled)
        } else if deadline.is_some_and(|deadline| deadline <= self.clock) {
            Ok(Wakening::TimedOut)
        } else {
            Err(Failure::Blocked)
        }
    }

    /// Blocks a call that only a signal can end, and that starts again under `SA_RESTART`.
    pub fn wait_restartably<T>(&mut self) -> Outcome<T> {
        self.wait(None)?;
        Err(Failure::Restartable)
    }

    /// What is left of the current call's wait.
    pub fn time_left(&self) -> Duration {
        let deadline = self.thread().wait.as_ref().and_then(|wait| wait.deadline);
        deadline.unwrap_or_default().saturating_sub(self.clock)
    }

    /// Accounts for instructions that the current thread has run.
    pub fn charge(&mut self, count: u64) {
        let time = INSTRUCTION_TIME * u32::try_from(count).unwrap_or(u32::MAX);
        self.budget = self.budget.saturating_sub(count);
        self.turn = self.turn.saturating_sub(count);
        self.clock = self.clock.saturating_add(time);
        self.cpu_time += time;
        self.thread_mut().cpu_time += time;
    }

    /// Makes a thread current and delivers its signals. Returns how many instructions it may run.
    pub fn schedule(&mut self) -> Result<u64, Ending> {
        loop {
            if self.budget == 0 {
                return Err(Ending::Budget);
            }
            self.fire_timers();
            if self.choose()? {
                break;
            }
            self.idle()?;
        }
        if self.announced != self.current {
            self.announced = self.current;
            self.news.push(News::Switched(self.current));
        }
        if let Break(ending) = self.deliver_signals() {
            return Err(ending);
        }
        let to_timer = self.time_to_next_timer().unwrap_or(Duration::MAX);
        let to_timer = to_timer.as_nanos().div_ceil(INSTRUCTION_TIME.as_nanos());
        let count_max = to_timer.min(self.turn.min(self.budget).into());
        Ok((count_max as u64).max(1))
    }

    /// It is false if every thread waits.
    fn choose(&mut self) -> Result<bool, Ending> {
        let thread = self.threads.get(&self.current);
        if self.turn > 0 && thread.is_some_and(|thread| thread.wait.is_none()) {
            return Ok(true);
        }
        let later = self.threads.range(self.current + 1..);
        let order = later.chain(self.threads.range(..=self.current));
        for id in Vec::from_iter(order.map(|(id, _)| *id)) {
            self.current = id;
            if let Some(call) = self.thread().call
                && let Break(ending) = self.make(call)
            {
                return Err(ending);
            }
            if self.thread().wait.is_none() {
                self.turn = TURN_LEN;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Moves the clock to the next deadline.
    fn idle(&mut self) -> Result<(), Ending> {
        let waits = self.threads.values().filter_map(|one| one.wait.as_ref());
        let deadlines = waits.filter_map(|wait| wait.deadline);
        let next = deadlines.chain(self.next_wall_timer()).min();
        let Some(next) = next else {
            return Err(Ending::Blocked);
        };
        self.clock = self.clock.max(next);
        self.budget = self.budget.saturating_sub(IDLE_COST);
        Ok(())
    }
}
