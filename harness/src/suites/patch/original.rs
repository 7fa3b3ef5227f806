//! Calls a trampoline and the unpatched function from the same registers, and has the model compare the two.

use understudy_model::cpu::{Executed, MemoryAccess, Span, Stop};
use understudy_model::patch::oracle::Breach;
use understudy_model::patch::original::{Comparison, Trace, compare};
use understudy_model::patch::{Entry, Scene};
use understudy_sim::cpu::Error;
use understudy_sim::patch::Caller;

/// A state and its complement, all zeros and all ones, and two of extreme values, so that branches go both ways.
const STATES: [usize; 6] = [0, 1, 24, 25, 26, 27];

/// How much of a function runs, from its local entry point.
const WINDOW_LEN: u64 = 128;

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
    if !context.keep_original {
        return Ok(Outcome::Right);
    }
    let Some(trampoline) = scene.patch.original() else {
        return Ok(Outcome::Right);
    };
    let mut comparer = Comparer {
        caller,
        scene,
        trampoline,
        rejoins_at: None,
    };
    if let Some(outcome) = comparer.compare(context.site_local_entry + WINDOW_LEN)? {
        return Ok(outcome);
    }
    // A function that goes on to loop can still be compared where the trampoline has led back to it.
    if let Some(address) = comparer.rejoins_at
        && let Some(outcome) = comparer.compare(address - scene.case.site)?
    {
        return Ok(outcome);
    }
    // Some pieces make such a function by chance, and a search loses nothing by it.
    Ok(if context.library.is_some() {
        Outcome::Unsupported(
            "a trampoline that loops or faults from every register state, as the function does",
        )
    } else {
        Outcome::Right
    })
}

struct Comparer<'a> {
    caller: &'a mut Caller,
    scene: &'a Scene<'a>,
    trampoline: u64,
    /// The lowest address at which a call of the trampoline has gone on in the function.
    rejoins_at: Option<u64>,
}

impl Comparer<'_> {
    /// Lets so many bytes of the function run. It is `None` if no state gives a verdict.
    fn compare(&mut self, window_len: u64) -> Result<Option<Outcome>, Error> {
        let scene = self.scene;
        let entry = scene
            .entries()
            .next()
            .expect("a function has an entry point");
        let mut through_pointer = Entry {
            address: self.trampoline,
            ..entry
        };
        // Whoever calls through a pointer under ELFv2 has it in `r12`.
        if let Some((_, value)) = &mut through_pointer.preset
            && scene.case.context.site_local_entry > 0
        {
            *value = self.trampoline;
        }
        let unpatched = scene.unpatched();
        let right = self.caller.trace(&unpatched, entry, &STATES, window_len)?;
        let actual = self
            .caller
            .trace(scene, through_pointer, &STATES, window_len)?;
        let mut outcome = None;
        for (right, actual) in right.iter().zip(actual) {
            match compare(&unpatched, right, scene, &actual) {
                Comparison::Same => outcome = Some(Outcome::Right),
                Comparison::Inconclusive => self.note_rejoining(&actual, window_len),
                Comparison::Different(_) if needs_patcher(scene, right, &actual) => {
                    return Ok(Some(Outcome::Unsupported(THROUGH_THE_PATCHER)));
                }
                Comparison::Different(breach) => {
                    return Ok(Some(Outcome::Wrong(Box::new(breach), actual.steps)));
                }
            }
        }
        Ok(outcome)
    }

    fn note_rejoining(&mut self, actual: &Trace, window_len: u64) {
        let window = Span::new(self.scene.case.site, window_len);
        let mut addresses = actual.steps.iter().map(|step| step.span.address);
        if let Some(address) = addresses.find(|address| window.contains(*address)) {
            self.rejoins_at = Some(self.rejoins_at.map_or(address, |known| known.min(address)));
        }
    }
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
