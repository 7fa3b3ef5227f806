//! The level that compares the model itself, one operation at a time.

use understudy_model::cgroup::World;
use understudy_model::cgroup::script::{self, Coverage, Op, Trace};

use super::real::{RealKernel, Trial};
use super::shrink::shorten;
use super::{Assessment, Level, model};
use crate::cgroup::Case;
use crate::cgroup::case::{Input, topic};
use crate::engine::{Examiner, Settings};
use crate::error::Result;
use crate::report::Reach;
use crate::verdict::{Explanation, Identity};

/// The most boots that one difference may take.
const BOOTS_MAX: u64 = 12;

#[derive(Default)]
pub struct Operations {
    coverage: Coverage,
}

impl Level for Operations {
    type Sequence = Vec<Op>;
    type Trial = Trial;

    const REMARK: &str = "a kernel's trace";
    const COMPARISON: &str = "against";

    fn generate(&mut self, world: &World, seed: u64, len: usize) -> Vec<Op> {
        script::generate(world, seed, len, &mut self.coverage)
    }

    fn try_out(&self, kernel: &mut RealKernel, ops: Vec<Op>) -> Result<Trial> {
        kernel.run(ops)
    }

    fn assess(&mut self, trial: &Trial) -> Assessment {
        let steps = &trial.trace.steps;
        Assessment {
            steps: trial.difference.map_or(steps.len(), |at| at + 1),
            difference: trial.difference.map(|at| topic(&steps[..=at])),
        }
    }

    fn saved(trial: &Trial) -> serde_json::Value {
        serde_json::json!(Case(Input::Trace(trial.trace.clone())))
    }

    fn explain(
        &self,
        kernel: &mut RealKernel,
        trial: &Trial,
        identity: &Identity,
        settings: &Settings,
    ) -> Result<Option<Explanation>> {
        let Some(trace) = failing_part(trial.clone()) else {
            return Ok(None);
        };
        let (trace, repeats) = shrink_difference(kernel, trace)?;
        if !repeats {
            return Ok(None);
        }
        Examiner::new(&model(), settings.timeout).replay(&Case(Input::Trace(trace)), identity)
    }

    fn reach(&self, world: &World) -> Vec<Reach> {
        let reach = self.coverage.reach(world);
        vec![
            Reach {
                of: "files".into(),
                reached: reach.files,
                missed: reach.files_missed,
            },
            Reach {
                of: "errnos".into(),
                reached: reach.errnos,
                missed: reach.errnos_missed,
            },
        ]
    }
}

/// Up to the first difference, if there is one.
pub fn failing_part(trial: Trial) -> Option<Trace> {
    let mut trace = trial.trace;
    trace.steps.truncate(trial.difference? + 1);
    Some(trace)
}

fn ops_of(trace: &Trace) -> Vec<Op> {
    trace.steps.iter().map(|step| step.op.clone()).collect()
}

/// Returns the shortest trace that was found, and whether it differs on a kernel that has just booted.
pub fn shrink_difference(kernel: &mut RealKernel, original: Trace) -> Result<(Trace, bool)> {
    let wanted = topic(&original.steps);
    let boots_max = kernel.boots + BOOTS_MAX;
    let attempt = |kernel: &mut RealKernel, ops: Vec<Op>| {
        kernel
            .run(ops)
            .map(|trial| failing_part(trial).filter(|trace| topic(&trace.steps) == wanted))
    };
    let ops = ops_of(&original);
    let warm_up = script::warm_up(&original.world);
    let kept = if ops.starts_with(&warm_up) {
        warm_up.len()
    } else {
        0
    };
    let best = shorten(ops, kept, |ops| {
        if kernel.boots >= boots_max {
            return Ok(None);
        }
        Ok(attempt(kernel, ops)?.as_ref().map(ops_of))
    })?;
    if kept > 0
        && let Some(cold) = attempt(kernel, best[kept.min(best.len())..].to_vec())?
    {
        return Ok((cold, true));
    }
    kernel.shut_down();
    Ok(attempt(kernel, best)?.map_or((original, false), |confirmed| (confirmed, true)))
}
