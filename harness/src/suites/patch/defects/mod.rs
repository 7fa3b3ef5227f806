//! What the predicates of several subjects' known defects ask.
//!
//! A predicate predicts the part of an answer that its defect decides, and so still holds when another is fixed.

mod jump;
mod live;
mod trampoline;

use understudy_model::patch::{Case, Flaw, Patch, Step, Task};

pub use jump::{Encodings, has_in_sled, jump};
pub use live::{Manner, manners};
pub use trampoline::{Instruction, allocated_holds, instructions};

use super::Patching;
use super::shim::memory::is_reached_from_hook;
use crate::engine::Evidence;

pub type Seen<'a> = Evidence<'a, Patching>;

/// One answer can break a rule in several ways. This tells which of them is meant.
pub fn is_caused_by(seen: &Seen, flaw: Flaw) -> bool {
    seen.kind.is_some_and(|placed| placed.cause == flaw)
}

/// Whether it runs off the end of a hook that is patched a second time on 64-bit PowerPC.
pub fn needs_a_second_sled(seen: &Seen) -> bool {
    seen.case.context.live == Some(Task::Twice)
        && seen.case.context.hook_sled > 0
        && seen
            .faulting_page
            .is_some_and(|page| is_reached_from_hook(seen.case, page))
}

/// The steps of a live answer. Any other has none.
pub fn steps<'a>(seen: &Seen<'a>) -> &'a [Step] {
    seen.answer.and_then(Patch::steps).unwrap_or_default()
}

/// Whether a thread meets half a patch, a call has this manner, and every other has a known one.
pub fn is_half_written(seen: &Seen, encodings: Encodings, manner: Manner) -> bool {
    is_caused_by(seen, Flaw::HalfWritten)
        && manners(seen, encodings).is_some_and(|all| all.contains(&manner))
}

/// Whether a paused thread wakes inside a patch, which none of the known manners prevents.
pub fn leaves_thread_inside(seen: &Seen, encodings: Encodings) -> bool {
    is_caused_by(seen, Flaw::PausedInside) && manners(seen, encodings).is_some()
}

/// Whether a thread meets either of the tears that a plain copy makes.
pub fn is_torn_by_copying(seen: &Seen, encodings: Encodings) -> bool {
    is_half_written(seen, encodings, Manner::Plain) || leaves_thread_inside(seen, encodings)
}

/// Whether a known jump, and nothing more, runs past the function's end.
pub fn is_too_long(seen: &Seen, encodings: Encodings) -> bool {
    is_caused_by(seen, Flaw::PastTheEnd) && jump(seen, encodings).is_some()
}

/// Whether a known jump is at the function's first byte, with no landing pad before it.
pub fn replaces_pad(seen: &Seen, encodings: Encodings) -> bool {
    jump(seen, encodings).is_some_and(|jump| jump.address == seen.case.site)
}

/// Whether the function or the hook has its local entry point anywhere but 8 bytes in.
pub fn has_unusual_local_entry(case: &Case) -> bool {
    case.context.site_local_entry != 8 || case.context.hook_local_entry != 8
}
