//! Each predicate asks only about its own defect, so that it still holds when another is fixed.

use understudy_model::patch::isa::{aarch64, x86};
use understudy_model::patch::oracle::PAST_THE_END;
use understudy_model::patch::{Abi, PATCHER_TOC, Write, openmpi_twin as twin};

use super::Patching;
use crate::engine::{Evidence, Subject};
use crate::patch::defects::{is_torn_by_copying, jump, needs_a_second_sled};

fn is_usual_length(seen: &Evidence<Patching>) -> bool {
    jump(seen).is_some_and(|write| {
        let pads = [x86::ENDBR32, x86::ENDBR64, aarch64::BTI_C.to_le_bytes()];
        let unpadded = pads
            .iter()
            .find_map(|pad| write.bytes.strip_prefix(pad))
            .unwrap_or(&write.bytes);
        unpadded.len() <= twin::jump(seen.case).len()
    })
}

fn starts_at_the_entry(seen: &Evidence<Patching>) -> bool {
    jump(seen).is_some_and(|write| {
        write.address == seen.case.site && write.bytes.len() == twin::jump(seen.case).len()
    })
}

pub fn declare(subject: Subject<Patching>) -> Subject<Patching> {
    subject
        .known_defect("ignores-length", "overrun", "it is never told how long the function is", |seen| {
            seen.cause.ends_with(PAST_THE_END) && is_usual_length(seen)
        })
        .known_defect("overwrites-endbr", "landing-pad-site", "it writes its jump over the function's endbr", |seen| {
            seen.case.context.cet && starts_at_the_entry(seen)
        })
        .known_defect("overwrites-bti", "landing-pad-site", "it writes its jump over the function's bti c", |seen| {
            seen.case.context.bti && starts_at_the_entry(seen)
        })
        .known_defect(
            "br-x15",
            "landing-pad-hook",
            "it branches through x15, and a function's pad accepts only x16 and x17",
            |seen| {
                seen.case.context.bti && jump(seen).is_some_and(|write| write.bytes.ends_with(&twin::jump(seen.case)))
            },
        )
        .known_defect(
            "assumes-local-entry",
            "wrong-target",
            "it adds 8 to both addresses, wherever their local entry points are",
            |seen| {
                let (case, context) = (seen.case, &seen.case.context);
                let adds_eight = jump(seen)
                    .is_some_and(|write| write.address == case.site + 8 && write.bytes.len() == twin::jump(case).len());
                case.abi == Abi::Ppc64ElfV2
                    && adds_eight
                    && (context.site_local_entry, context.hook_local_entry) != (8, 8)
            },
        )
        .known_defect(
            "patchers-toc",
            "toc",
            "it gives every hook the TOC of its own library, which is right only for hooks in there",
            |seen| {
                let sled = seen.case.hook + seen.case.context.hook_local_entry;
                let in_sled = |writes: &[Write]| writes.iter().find(|write| write.address == sled).cloned();
                let usual = twin::patch(seen.case).and_then(|patch| in_sled(patch.writes()));
                seen.case.context.hook_toc != Some(PATCHER_TOC)
                    && usual.is_some()
                    && seen.answer.and_then(|patch| in_sled(patch.writes())) == usual
            },
        )
        .known_defect(
            "drops-error",
            "false-success",
            "patch_address returns success whatever applying the patch returned",
            |seen| {
                matches!(seen.case.abi, Abi::Ppc64ElfV1 | Abi::Ppc64ElfV2) && seen.case.context.allocations == Some(1)
            },
        )
        .known_defect("plain-copy", "torn-patch", "it copies the bytes while other threads run them", is_torn_by_copying)
        .known_defect("ignores-mprotect", "page-protection", "when mprotect fails, it prints a message and goes on", |seen| {
            seen.cause.ends_with("ignores-failure") || seen.cause.ends_with("hides-failure")
        })
        .known_defect("searches-for-sled", "crash", "on 64-bit PowerPC it looks for five no-ops in the hook until it finds some, and the first patch has used them", needs_a_second_sled)
}
