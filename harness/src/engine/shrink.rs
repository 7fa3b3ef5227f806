//! Lowers a failing case's choices for as long as it fails in the same way.

use proptest::num::u64::BinarySearch;
use proptest::strategy::ValueTree;

use super::{Choices, Examiner, Response, Searchable, Tape, generate};
use crate::error::Result;
use crate::verdict::{Explanation, Identity};

/// The work that one finding may take, counted in cases so that the result does not depend on time.
const BUDGET: u32 = 4000;
const HANG_COST: u32 = BUDGET / 5;
const DEATH_COST: u32 = BUDGET / 200;

/// Below this, every smaller value is tried. Failures in small ranges are rarely monotonic.
const SMALL: u64 = 64;

struct Shrinker<'a, 'b, S: Searchable> {
    examiner: &'a mut Examiner<'b, S>,
    identity: &'a Identity,
    best: Tape,
    budget: u32,
}

/// The simplest tape whose case fails alike in a fresh subject, with its explanation. `None` does not replay.
pub fn shrink_and_replay<S: Searchable>(
    examiner: &mut Examiner<S>,
    identity: &Identity,
    tape: &Tape,
) -> Result<Option<(Tape, Explanation)>> {
    let mut candidates = vec![shrink(examiner, identity, tape.clone())?, tape.clone()];
    candidates.dedup();
    for tape in candidates {
        let (case, _) = generate::<S>(Choices::from_tape(&tape));
        if let Some(explanation) = examiner.replay(&case, identity)? {
            return Ok(Some((tape, explanation)));
        }
    }
    Ok(None)
}

fn shrink<S: Searchable>(
    examiner: &mut Examiner<S>,
    identity: &Identity,
    tape: Tape,
) -> Result<Tape> {
    let mut shrinker = Shrinker {
        examiner,
        identity,
        best: tape,
        budget: BUDGET,
    };
    shrinker.attempt(&[])?;
    loop {
        let before = shrinker.best.clone();
        for position in 0..before.len() {
            shrinker.lower(position)?;
        }
        if shrinker.best == before {
            return Ok(before);
        }
    }
}

impl<S: Searchable> Shrinker<'_, '_, S> {
    /// Keeps the case of this tape if it is simpler and fails alike.
    fn attempt(&mut self, tape: &[u64]) -> Result<bool> {
        let (case, tape) = generate::<S>(Choices::from_tape(tape));
        if tape >= self.best || self.budget == 0 {
            return Ok(false);
        }
        let examination = self.examiner.examine(&case)?;
        let cost = match examination.response {
            Response::Hung(_) => HANG_COST,
            Response::Died(_) => DEATH_COST,
            _ => 1,
        };
        self.budget = self.budget.saturating_sub(cost);
        let fails_alike = examination.breach(self.identity).is_some();
        if fails_alike {
            self.best = tape;
        }
        Ok(fails_alike)
    }

    fn attempt_with(&mut self, position: usize, value: u64) -> Result<bool> {
        if position >= self.best.len() {
            return Ok(false);
        }
        let mut tape = self.best.clone();
        tape[position] = value;
        self.attempt(&tape)
    }

    fn lower(&mut self, position: usize) -> Result<()> {
        let current = self.best.get(position).copied().unwrap_or(0);
        for value in 0..current.min(SMALL) {
            if self.attempt_with(position, value)? {
                return Ok(());
            }
        }
        let mut bisection = BinarySearch::new(current);
        let mut has_more = current > SMALL && bisection.simplify();
        while has_more {
            let still_fails = self.attempt_with(position, bisection.current())?;
            has_more = if still_fails {
                bisection.simplify()
            } else {
                bisection.complicate()
            };
        }
        Ok(())
    }
}
