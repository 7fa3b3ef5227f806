//! Runs a patch from several register states, and gathers what the oracle says of each.

use std::ops::Range;

use understudy_model::Violation;
use understudy_model::cpu::Stop;
use understudy_model::patch::oracle::{self, Breach};
use understudy_model::patch::rules::WRONG_TARGET;
use understudy_model::patch::{Case, Entry, Patch, Scene};
use understudy_sim::patch::{Caller, STATES};

use crate::error::{Error, Result};
use crate::files::digest;

/// Instructions after which a vector is taken to loop for ever.
const VECTOR_STEPS_MAX: usize = 1_000_000;
/// The same in a search, where every case may loop.
const SEARCH_STEPS_MAX: usize = 4096;

/// The call in which a breach showed.
pub type Call = (Entry, usize);

pub struct Examination {
    /// At most one for each rule. Those that need no execution have no call.
    pub breaches: Vec<(Breach, Option<Call>)>,
    /// The kind of instruction that kept the patch from being run.
    pub unsupported: Option<&'static str>,
}

/// A vector is one case, and gets every state. Generated cases are many, so each gets one state
/// and its complement, between which every bit of every register differs.
pub fn effort(case: &Case) -> (Range<usize>, usize) {
    if !case.patch.is_empty() {
        return (0..STATES, VECTOR_STEPS_MAX);
    }
    let first = digest(&(case.site ^ case.hook.rotate_left(32)).to_le_bytes()) as usize % (STATES / 2) * 2;
    (first..first + 2, SEARCH_STEPS_MAX)
}

pub fn examine(caller: &mut Caller, case: &Case, patch: &Patch) -> Result<Examination> {
    let scene = Scene::new(case, patch);
    if let Some(breach) = oracle::false_success(&scene) {
        return Ok(Examination { breaches: vec![(breach, None)], unsupported: None });
    }
    let mut found = Examination { breaches: Vec::new(), unsupported: None };
    let (states, steps_max) = effort(case);
    let called = caller.call(&scene, states, steps_max, |run| {
        if let Stop::Unsupported(kind) = run.stop {
            found.unsupported = Some(kind);
            return false;
        }
        for breach in oracle::judge(&scene, run) {
            let call = Some((run.entry, run.state));
            if *breach.violation.rule == WRONG_TARGET {
                found.breaches = vec![(breach, call)];
                return false;
            } else if found.breaches.iter().all(|(known, _)| known.violation.rule != breach.violation.rule) {
                found.breaches.push((breach, call));
            }
        }
        true
    });
    called.map_err(Error::new)?;
    found.breaches.extend(oracle::inspect(&scene).into_iter().map(|breach| (breach, None)));
    Ok(found)
}

/// Each ABI has its own encoder and each vector its own author, so neither shares a finding.
pub fn violation(case: &Case, breach: &Breach) -> Violation {
    let place = if case.name.is_empty() { case.abi.into() } else { case.name.as_str() };
    breach.violation.rule.broken(format!("{place}: {}", breach.violation.cause))
}
