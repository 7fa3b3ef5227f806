use std::fmt;

use understudy_model::frames::oracle::Fault;
use understudy_model::frames::{Phase, Sample};

const ON_CORRUPT_STACK: &str = " on a corrupt stack";

/// What sets a crash on this sample apart from others.
pub fn circumstance(sample: &Sample) -> &'static str {
    if sample.truth.corruption.is_some() {
        ON_CORRUPT_STACK
    } else {
        ""
    }
}

/// How a walk has gone wrong, and in what situation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Misstep {
    pub(crate) fault: Fault,
    is_stack_corrupt: bool,
    phase: Option<Phase>,
}

impl Misstep {
    pub(crate) fn new(sample: &Sample, fault: Fault) -> Self {
        Self {
            fault,
            is_stack_corrupt: sample.truth.corruption.is_some(),
            phase: sample.truth.phase,
        }
    }
}

impl fmt::Display for Misstep {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.fault.kind)?;
        if self.is_stack_corrupt {
            out.write_str(ON_CORRUPT_STACK)
        } else if let Some(phase) = self.phase {
            write!(out, " in the {}", phase.name())
        } else {
            Ok(())
        }
    }
}
