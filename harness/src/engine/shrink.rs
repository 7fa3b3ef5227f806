//! Lowers a failing case's choices for as long as it fails in the same way.

use proptest::num::u64::BinarySearch;
use proptest::strategy::ValueTree;

use super::Suite;
use super::choices::{Choices, Tape};
use super::examiner::{Examiner, Identity, Response};
use super::plan::generate;
use super::tally::Example;
use crate::error::Result;

/// The work that one finding may take, counted in cases so that the result does not depend on time.
const BUDGET: u32 = 4000;
const HANG_COST: u32 = BUDGET / 5;
const DEATH_COST: u32 = BUDGET / 200;

/// Below this, every smaller value is tried. Failures in small ranges are rarely monotonic.
const SMALL: u64 = 64;

struct Shrinker<'a, 'b, S: Suite> {
    examiner: &'a mut Examiner<'b, S>,
    identity: &'a Identity,
    best: Example<S>,
    budget: u32,
}

pub fn shrink<S: Suite>(
    examiner: &mut Examiner<S>,
    identity: &Identity,
    example: Example<S>,
) -> Result<Example<S>> {
    let mut shrinker = Shrinker {
        examiner,
        identity,
        best: example,
        budget: BUDGET,
    };
    shrinker.attempt(&Tape::new())?;
    loop {
        let before = shrinker.best.rank.clone();
        for position in 0..before.len() {
            shrinker.lower(position)?;
        }
        if shrinker.best.rank == before {
            return Ok(shrinker.best);
        }
    }
}

impl<S: Suite> Shrinker<'_, '_, S> {
    /// Keeps the case of this tape if it is simpler and fails alike.
    fn attempt(&mut self, tape: &[u64]) -> Result<bool> {
        let (case, rank) = generate::<S>(Choices::from_tape(tape));
        if rank >= self.best.rank || self.budget == 0 {
            return Ok(false);
        }
        let response = self.examiner.ask_one(&case)?;
        self.budget = self.budget.saturating_sub(match response {
            Response::Hung(_) => HANG_COST,
            Response::Died(_) => DEATH_COST,
            _ => 1,
        });
        let mut violations = self
            .examiner
            .judge(&case, &response)?
            .violations
            .into_iter();
        let same = violations.find(|violation| {
            self.examiner.identify(&case, &response, violation) == *self.identity
        });
        Ok(same
            .map(|violation| {
                self.best = Example {
                    rank,
                    case,
                    response,
                    violation,
                }
            })
            .is_some())
    }

    fn attempt_with(&mut self, position: usize, value: u64) -> Result<bool> {
        let mut tape = self.best.rank.clone();
        match tape.get_mut(position) {
            Some(choice) => *choice = value,
            None => return Ok(false),
        }
        self.attempt(&tape)
    }

    fn lower(&mut self, position: usize) -> Result<()> {
        let current = self.best.rank.get(position).copied().unwrap_or(0);
        for value in 0..current.min(SMALL) {
            if self.attempt_with(position, value)? {
                return Ok(());
            }
        }
        let mut bisection = BinarySearch::new(current);
        let mut more = current > SMALL && bisection.simplify();
        while more {
            let still_fails = self.attempt_with(position, bisection.current())?;
            more = if still_fails {
                bisection.simplify()
            } else {
                bisection.complicate()
            };
        }
        Ok(())
    }
}
