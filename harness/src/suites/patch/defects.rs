//! What the predicates of several subjects' known defects ask.

use understudy_model::patch::{Abi, Task, Write};

use super::Patching;
use super::threads::{HALF_WRITTEN, PAUSED_INSIDE};
use crate::engine::Evidence;

/// The write that starts in or just after the function's prologue.
pub fn jump<'a>(seen: &Evidence<'a, Patching>) -> Option<&'a Write> {
    let furthest =
        (seen.case.context.site_prologue.len() as u64).max(if seen.case.abi == Abi::Ppc64ElfV2 {
            8
        } else {
            0
        });
    seen.answer?
        .writes()
        .iter()
        .find(|write| write.address.wrapping_sub(seen.case.site) <= furthest)
}

/// Whether a generated function has one of these pieces at its start.
pub fn starts_with(seen: &Evidence<Patching>, pieces: &[&str]) -> bool {
    seen.case
        .name
        .split(", ")
        .any(|piece| pieces.contains(&piece))
}

/// Whether one hook is patched a second time on 64-bit PowerPC.
pub fn needs_a_second_sled(seen: &Evidence<Patching>) -> bool {
    seen.case.context.live == Some(Task::Twice)
        && seen.case.context.hook_sled > 0
        && seen.cause.starts_with("it faults")
}

/// Whether a thread meets either of the tears that a plain copy makes.
pub fn is_torn_by_copying(seen: &Evidence<Patching>) -> bool {
    seen.cause.ends_with(HALF_WRITTEN) || seen.cause.ends_with(PAUSED_INSIDE)
}
