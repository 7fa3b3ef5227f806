//! Makes a disagreement short, by asking the kernel about parts of the script.

use understudy_model::cgroup::script::{self, Op, Trace};

use super::real::{RealKernel, Trial};
use crate::cgroup::case::topic;
use crate::error::Result;

/// The most scripts, and the most boots, that one disagreement may take.
const TRIALS_MAX: u32 = 400;
const BOOTS_MAX: u64 = 12;

/// Up to the first difference, if there is one.
pub fn failing_part(
    Trial {
        mut trace,
        difference,
        ..
    }: Trial,
) -> Option<Trace> {
    trace.steps.truncate(difference? + 1);
    Some(trace)
}

/// Returns the shortest trace that was found, and whether it differs on a kernel that has just booted.
pub fn shrink_difference(kernel: &mut RealKernel, original: Trace) -> Result<(Trace, bool)> {
    let (wanted, boots_max) = (topic(&original.steps), kernel.boots + BOOTS_MAX);
    let attempt = |kernel: &mut RealKernel, ops: Vec<Op>| {
        kernel
            .run(ops)
            .map(|trial| failing_part(trial).filter(|trace| topic(&trace.steps) == wanted))
    };
    let ops_of = |trace: &Trace| Vec::from_iter(trace.steps.iter().map(|step| step.op.clone()));
    let (mut best, mut trials) = (original.clone(), 0);
    let warm_up = script::warm_up(&original.world);
    let kept = if ops_of(&original).starts_with(&warm_up) {
        warm_up.len()
    } else {
        0
    };
    let mut span = best.steps.len().div_ceil(2);
    while span > 0 {
        let len_before = best.steps.len();
        // From the end, since later operations depend on earlier ones.
        let mut end = len_before - 1;
        while end > kept && trials < TRIALS_MAX && kernel.boots < boots_max {
            let (mut ops, start) = (ops_of(&best), end.saturating_sub(span).max(kept));
            ops.drain(start..end);
            trials += 1;
            best = attempt(kernel, ops)?
                .filter(|trace| trace.steps.len() < best.steps.len())
                .unwrap_or(best);
            end = start.min(best.steps.len() - 1);
        }
        span = if span == 1 && best.steps.len() < len_before {
            1
        } else {
            span / 2
        };
    }
    if kept > 0
        && let Some(cold) = attempt(kernel, ops_of(&best).split_off(kept))?
    {
        return Ok((cold, true));
    }
    kernel.shut_down();
    Ok(attempt(kernel, ops_of(&best))?.map_or((original, false), |confirmed| (confirmed, true)))
}
