//! Calls a trampoline and the unpatched function from the same registers, and has the model compare the two.

use understudy_model::cpu::{Executed, MemoryAccess, Stop};
use understudy_model::patch::oracle::Breach;
use understudy_model::patch::original::{Comparison, Trace, compare};
use understudy_model::patch::{Entry, Scene};
use understudy_sim::cpu::Error;
use understudy_sim::patch::Caller;

/// A state and its complement, all zeros and all ones, and two of extreme values, so that branches go both ways.
const STATES: [usize; 6] = [0, 1, 24, 25, 26, 27];

/// What has come of it.
pub enum Outcome {
    /// The trampoline is right, or there is none.
    Right,
    /// It is wrong on this path.
    Wrong(Box<Breach>, Vec<Executed>),
    /// It could not be judged, because it has this.
    Unsupported(&'static str),
}

pub fn judge(caller: &mut Caller, scene: &Scene) -> Result<Outcome, Error> {
    let context = &scene.case.context;
    let (Some(address), Some(entry)) = (scene.patch.original(), scene.entries().next()) else {
        return Ok(Outcome::Right);
    };
    if !context.keep_original {
        return Ok(Outcome::Right);
    }
    let unpatched = scene.unpatched();
    let right = caller.trace(&unpatched, entry, &STATES)?;
    let trampoline = Entry {
        address,
        // Whoever calls through a pointer under ELFv2 has it in `r12`.
        preset: match entry.preset {
            Some((register, _)) if context.site_local_entry > 0 => Some((register, address)),
            other => other,
        },
    };
    let actual = caller.trace(scene, trampoline, &STATES)?;
    // Some pieces make such a function by chance, and a search loses nothing by it.
    let mut outcome = if context.library.is_some() {
        Outcome::Unsupported("a trampoline for code that loops or faults from every register state")
    } else {
        Outcome::Right
    };
    for (right, actual) in right.iter().zip(actual) {
        match compare(&unpatched, right, scene, &actual) {
            Comparison::Same => outcome = Outcome::Right,
            Comparison::Inconclusive => {}
            Comparison::Different(_) if needs_patcher(scene, right, &actual) => {
                return Ok(Outcome::Unsupported(THROUGH_THE_PATCHER));
            }
            Comparison::Different(breach) => {
                return Ok(Outcome::Wrong(Box::new(breach), actual.steps));
            }
        }
    }
    Ok(outcome)
}

pub const THROUGH_THE_PATCHER: &str = "a path through the hooking library's own code or data";

/// Whether a trampoline has jumped through a pointer in the patcher's data, which is one load more than the function makes.
fn needs_patcher(scene: &Scene, right: &Trace, actual: &Trace) -> bool {
    let is_outside_stack = |access: &&MemoryAccess| !actual.stack.covers(access.span);
    let mut loads = actual.accesses.iter().filter(is_outside_stack);
    let is_last_step = |access: &MemoryAccess| access.step + 1 == actual.steps.len();
    let has_own_pointer = loads.next_back().is_some_and(|load| {
        is_last_step(load)
            && scene
                .patch
                .needs_patcher(Stop::BadAccess(load.span.address))
    });
    has_own_pointer && loads.count() >= right.accesses.iter().filter(is_outside_stack).count()
}
