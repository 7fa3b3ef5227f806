//! Makes a difference short, by trying parts of its sequence.

use crate::error::Result;

/// The most sequences that one difference may take.
const TRIALS_MAX: u32 = 400;

/// `attempt` carries steps out, and returns those up to the difference if that is still there. The first `kept` steps stay.
pub fn shorten<Step: Clone>(
    mut best: Vec<Step>,
    kept: usize,
    mut attempt: impl FnMut(Vec<Step>) -> Result<Option<Vec<Step>>>,
) -> Result<Vec<Step>> {
    let mut trials = 0;
    let mut span = best.len().div_ceil(2);
    while span > 0 {
        let len_before = best.len();
        // From the end, since later steps depend on earlier ones.
        let mut end = len_before - 1;
        while end > kept && trials < TRIALS_MAX {
            let start = end.saturating_sub(span).max(kept);
            let mut fewer = best.clone();
            fewer.drain(start..end);
            trials += 1;
            if let Some(shorter) = attempt(fewer)?.filter(|steps| steps.len() < best.len()) {
                best = shorter;
            }
            end = start.min(best.len() - 1);
        }
        if span > 1 || best.len() == len_before {
            span /= 2;
        }
    }
    Ok(best)
}
