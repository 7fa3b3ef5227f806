//! Takes out of a random schedule the faults that its failure does not need.

use understudy_model::machine::scheduler::Replay;
use understudy_model::machine::{Choice, Chooser};

use super::offence::Offence;
use super::runner::Runner;
use super::{Schedule, Surroundings};
use crate::error::Result;
use crate::verdict::Policy;

/// A hang takes long each time.
const HANGS_MAX: usize = 3;

/// Returns faults of which no one can be left out, with the offence that they lead to. `None` if it does not happen again.
pub fn fewest_faults<W: Surroundings>(
    schedule: &Schedule<W>,
    runner: &mut Runner<W>,
    offence: &Offence,
    faults: &[Choice],
    policy: &Policy,
) -> Result<Option<(Offence, Vec<Choice>)>> {
    let mut hangs = 0;
    // What has struck is a schedule in its own right, even if it is not all that was planned.
    let mut attempt = |planned: Vec<Choice>| -> Result<Option<(Offence, Vec<Choice>)>> {
        if hangs >= HANGS_MAX {
            return Ok(None);
        }
        let seen = runner.run(Chooser::new(Replay::new(planned)), None)?;
        if seen.hangs() {
            hangs += 1;
        }
        let same = schedule
            .offences(&seen, policy)
            .into_iter()
            .find(|other| other.is_same_as(offence));
        Ok(same.map(|same| (same, seen.decisions.made)))
    };
    let Some(mut best) = attempt(faults.to_vec())? else {
        return Ok(Some((offence.clone(), faults.to_vec())));
    };
    let mut cut_len = best.1.len().div_ceil(2);
    while cut_len > 0 {
        let len_before = best.1.len();
        let mut start = 0;
        while start < best.1.len() {
            let mut fewer = best.1.clone();
            fewer.drain(start..fewer.len().min(start + cut_len));
            match attempt(fewer)? {
                Some(smaller) => best = smaller,
                None => start += cut_len,
            }
        }
        if cut_len > 1 || best.1.len() == len_before {
            cut_len /= 2;
        }
    }
    Ok(Some(best))
}
