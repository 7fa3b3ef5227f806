//! Which cases a run has. Each is a function of its index, so threads cannot change a result.

use super::Generator;
use super::choices::{Choices, Enumeration, Tape};
use crate::report::Shard;

/// A prime above any enumeration's size. Stepping by it visits every point, far apart, so that a
/// run that stops early has still sampled the whole space.
const STRIDE: u64 = 2_654_435_761;

pub enum Plan<'a, S: Generator> {
    Generated {
        enumeration: Enumeration,
        enumerated: u64,
        total: u64,
        seed: u64,
        shard: Shard,
    },
    Given(&'a [S::Case]),
}

pub fn generate<S: Generator>(mut choices: Choices) -> (S::Case, Tape) {
    let case = S::build(S::draw(&mut choices));
    (case, choices.into_tape())
}

impl<S: Generator> Plan<'_, S> {
    /// At least a quarter of the cases are random. By default the rest are the whole enumeration.
    pub fn generated(seed: u64, cases: Option<u64>, shard: Shard) -> Self {
        let enumeration = Enumeration::of(S::draw);
        let total = cases.unwrap_or(enumeration.len() + enumeration.len() / 3);
        Self::Generated {
            enumerated: enumeration.len().min(total - total / 4),
            enumeration,
            total,
            seed,
            shard,
        }
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::Generated { total, shard, .. } => total
                .saturating_sub((shard.index - 1).into())
                .div_ceil(shard.of.into()),
            Self::Given(cases) => cases.len() as u64,
        }
    }

    pub fn is_exhaustive(&self) -> bool {
        matches!(self, Self::Generated { enumeration, enumerated, .. } if *enumerated == enumeration.len())
    }

    /// How many cases the whole enumeration has.
    pub fn enumeration_len(&self) -> Option<u64> {
        match self {
            Self::Generated { enumeration, .. } => Some(enumeration.len()),
            Self::Given(_) => None,
        }
    }

    /// A case, and its rank among those that fail alike: its tape, or its place in the list.
    pub fn case(&self, index: u64) -> (S::Case, Tape) {
        // Shards take turns.
        let index = match self {
            Self::Generated { shard, .. } => {
                index * u64::from(shard.of) + u64::from(shard.index - 1)
            }
            Self::Given(_) => index,
        };
        match self {
            Self::Given(cases) => (cases[index as usize].clone(), vec![index]),
            Self::Generated {
                enumeration,
                enumerated,
                seed,
                ..
            } if index < *enumerated => {
                let position = (seed % enumeration.len() + index) * STRIDE % enumeration.len();
                generate::<S>(Choices::at_point(enumeration.point(position)))
            }
            Self::Generated { seed, .. } => generate::<S>(Choices::random(
                twox_hash::XxHash64::oneshot(*seed, &index.to_le_bytes()),
            )),
        }
    }
}
