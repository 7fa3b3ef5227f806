//! Runs a patch from several register states, and gathers what the oracle says of each.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use understudy_model::Violation;
use understudy_model::cpu::{Executed, Stop};
use understudy_model::patch::oracle::{self, Breach};
use understudy_model::patch::rules::{PAGE_PROTECTION, WRONG_TARGET};
use understudy_model::patch::{Case, Cause, Entry, Patch, Scene, library, live};
use understudy_sim::patch::{Caller, STATES};

use super::original::{self, Outcome, THROUGH_THE_PATCHER};
use super::threads;
use crate::error::{Error, Result};
use crate::files::digest;

/// Instructions after which a vector is taken to loop for ever.
const VECTOR_STEPS_MAX: usize = 1_000_000;
/// The same in a search, where every case may loop.
const SEARCH_STEPS_MAX: usize = 4096;

/// The call in which a breach showed.
pub type Call = (Entry, usize);

/// Where a breach showed.
pub enum Witness {
    /// It needs no execution.
    None,
    /// In this call of the finished patch.
    Call(Call),
    /// On this path through the whole function.
    Path(Vec<Executed>),
}

#[derive(Default)]
pub struct Examination {
    pub breaches: Vec<(Breach, Witness)>,
    /// The kind of instruction that kept the patch from being run.
    pub unsupported: Option<&'static str>,
}

/// A vector is one case, and gets every state. Generated cases are many, so each gets one state
/// and its complement, between which every bit of every register differs.
pub fn effort(case: &Case) -> (Range<usize>, usize) {
    if !case.patch.is_empty() {
        return (0..STATES, VECTOR_STEPS_MAX);
    }
    let first =
        digest(&(case.site ^ case.hook.rotate_left(32)).to_le_bytes()) as usize % (STATES / 2) * 2;
    (first..first + 2, SEARCH_STEPS_MAX)
}

pub fn examine(caller: &mut Caller, case: &Case, patch: &Patch) -> Result<Examination> {
    let (scene, mut found) = (Scene::new(case, patch), Examination::default());
    let on_paths = |(breach, path)| (breach, Witness::Path(path));
    if let Some((task, steps)) = case.context.live.zip(patch.steps()) {
        found.breaches.extend(
            live::inspect(case, task, steps)
                .into_iter()
                .map(|breach| (breach, Witness::None)),
        );
        // A patcher that has crashed gets no further.
        if found
            .breaches
            .iter()
            .any(|(breach, _)| *breach.violation.rule == PAGE_PROTECTION && breach.step.is_some())
        {
            return Ok(found);
        }
        found.breaches.extend(
            threads::race(caller, &scene, steps)
                .map_err(Error::caused_by)?
                .into_iter()
                .map(on_paths),
        );
        if !live::ends_patched(task, steps) {
            return Ok(found);
        }
    }
    if let Some(breach) = oracle::false_success(&scene) {
        found.breaches.push((breach, Witness::None));
        return Ok(found);
    }
    // A scan asks for each function's patch too, and judges that then.
    let is_only_for_trampoline = case.context.library.is_some() && case.context.keep_original;
    if !is_only_for_trampoline {
        examine_patch(caller, &scene, &mut found)?;
    }
    match original::judge(caller, &scene).map_err(Error::caused_by)? {
        Outcome::Right => {}
        Outcome::Wrong(breach, path) => found.breaches.push((*breach, Witness::Path(path))),
        Outcome::Unsupported(kind) => found.unsupported = Some(kind),
    }
    Ok(found)
}

fn examine_patch(caller: &mut Caller, scene: &Scene, found: &mut Examination) -> Result<()> {
    let calls = call(caller, scene, &mut found.unsupported)?;
    let in_calls = calls
        .into_iter()
        .map(|(breach, call)| (breach, Witness::Call(call)));
    let in_writes = oracle::inspect(scene)
        .into_iter()
        .map(|breach| (breach, Witness::None));
    for (breach, witness) in in_calls.chain(in_writes) {
        if scene.case.context.library.is_none() {
            found.breaches.push((breach, witness));
        } else if let Some(breach) = library::at_the_site(scene, breach) {
            found.breaches.push((breach, witness));
        }
    }
    Ok(())
}

/// Calls the finished patch, and returns at most one breach for each rule.
fn call(
    caller: &mut Caller,
    scene: &Scene,
    unsupported: &mut Option<&'static str>,
) -> Result<Vec<(Breach, Call)>> {
    let ((states, steps_max), mut found) = (effort(scene.case), Vec::<(Breach, Call)>::new());
    let called = caller.call(scene, states, steps_max, |run| {
        if let Stop::Unsupported(kind) = run.stop {
            *unsupported = Some(kind);
            return false;
        }
        // A jump from the function straight into the library is more likely to be a wrong one.
        let is_direct = matches!(run.stop, Stop::Left(_))
            && !run.steps.iter().any(|step| scene.is_allocated(step));
        if scene.patch.needs_patcher(run.stop) && !is_direct {
            *unsupported = Some(THROUGH_THE_PATCHER);
            return false;
        }
        for breach in oracle::judge(scene, run) {
            if *breach.violation.rule == WRONG_TARGET {
                found = vec![(breach, (run.entry, run.state))];
                return false;
            } else if found
                .iter()
                .all(|(known, _)| known.violation.rule != breach.violation.rule)
            {
                found.push((breach, (run.entry, run.state)));
            }
        }
        true
    });
    called.map(|()| found).map_err(Error::caused_by)
}

/// Each ABI has its own encoder and each vector its own author, so neither shares a finding.
#[derive(Clone, PartialEq, Eq)]
pub struct PlacedCause {
    /// The ABI, or the vector's name.
    place: Cow<'static, str>,
    pub(crate) cause: Cause,
}

impl fmt::Display for PlacedCause {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.place, self.cause)
    }
}

pub fn violation(case: &Case, breach: &Breach) -> Violation<PlacedCause> {
    let place = if case.patch.is_empty() {
        Cow::Borrowed(case.abi.into())
    } else {
        Cow::Owned(case.name.clone())
    };
    breach.violation.rule.broken(PlacedCause {
        place,
        cause: breach.violation.cause.clone(),
    })
}
