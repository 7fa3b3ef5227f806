//! Operations as data, so that one sequence can run on the model and on a real kernel.

mod cleanup;
mod coverage;
mod generate;
mod masks;
mod op;
mod perform;
mod recipe;
mod values;

pub use cleanup::{Leftovers, warm_up};
pub use coverage::{Coverage, Reach};
pub use generate::generate;
pub use masks::Mask;
pub use op::{Bytes, Op, Outcome, SLOTS};
pub use recipe::Recipe;
use serde::{Deserialize, Serialize};

use super::{Cgroupfs, World};

/// An operation, and what a real kernel answered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exchange {
    /// The operation.
    pub op: Op,
    /// The answer, with its [`Mask`] applied.
    pub kernel: Outcome,
}

/// What a real kernel did, from its boot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trace {
    /// The machine.
    pub world: World,
    /// The kernel's point release.
    pub release: String,
    /// In order.
    pub steps: Vec<Exchange>,
}

/// What the model answers to an operation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prediction {
    /// The answer, with the mask applied.
    pub outcome: Outcome,
    /// What to apply to a kernel's answer too.
    pub mask: Mask,
}

/// The operations that a guest can carry out, each with the model's answer, and the state after them.
pub fn predict(
    world: &World,
    ops: impl IntoIterator<Item = Op>,
) -> (Vec<(Op, Prediction)>, Cgroupfs) {
    let mut fs = Cgroupfs::new(world.clone());
    let steps = ops.into_iter().filter_map(|op| {
        fs.perform_if_comparable(&op)
            .map(|(prediction, _)| (op, prediction))
    });
    (steps.collect(), fs)
}

impl Trace {
    /// The model's answer to each step.
    pub fn predictions(&self) -> Vec<Prediction> {
        let mut fs = Cgroupfs::new(self.world.clone());
        self.steps
            .iter()
            .map(|step| fs.perform_masked(&step.op).0)
            .collect()
    }
}
