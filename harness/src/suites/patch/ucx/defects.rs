//! Each predicate asks only about its own defect, so that it still holds when another is fixed.

use understudy_model::patch::oracle::PAST_THE_END;
use understudy_model::patch::{Abi, PATCHER_TOC, Step, Task};

use crate::engine::{Evidence, Subject};
use crate::patch::Patching;
use crate::patch::defects::{jump, needs_a_second_sled, starts_with};
use crate::patch::threads::{HALF_WRITTEN, PAUSED_INSIDE};

/// The longest patch that it writes on each CPU.
fn is_usual_length(seen: &Evidence<Patching>) -> bool {
    let longest = match seen.case.abi {
        Abi::X86_64 => 12,
        Abi::Aarch64 => 20,
        Abi::Riscv64 => 24,
        _ => 28,
    };
    jump(seen).is_some_and(|write| write.bytes.len() <= longest)
}

fn starts_at(seen: &Evidence<Patching>, offset: u64) -> bool {
    jump(seen).is_some_and(|write| write.address == seen.case.site + offset)
        && is_usual_length(seen)
}

fn has_step(seen: &Evidence<Patching>, step: &Step) -> bool {
    seen.answer
        .and_then(|patch| patch.steps())
        .is_some_and(|steps| steps.contains(step))
}

/// `version` is empty for a user's own build, which may have the defects of either release.
pub fn declare(subject: Subject<Patching>, version: &str) -> Subject<Patching> {
    let subject = subject
        .known_defect(
            "clobbers-al",
            "argument-clobber",
            "its far jump goes through rax, whose low byte is a variadic call's vector count",
            |seen| {
                seen.cause.ends_with(": al") && jump(seen).is_some_and(|write| write.bytes.starts_with(&[0x48, 0xb8]))
            },
        )
        .known_defect("ignores-length", "overrun", "it is never told how long the function is", |seen| {
            seen.cause.ends_with(PAST_THE_END) && is_usual_length(seen)
        })
        .known_defect(
            "overwrites-pad",
            "landing-pad-site",
            "it writes its jump over the function's endbr64 or bti c",
            |seen| starts_at(seen, 0),
        )
        .known_defect(
            "br-x15",
            "landing-pad-hook",
            "it branches through x15, and a function's pad accepts only x16 and x17",
            |seen| {
                jump(seen).is_some_and(|write| write.bytes.chunks(4).any(|word| word == 0xd61f_01e0_u32.to_le_bytes()))
            },
        )
        .known_defect(
            "assumes-local-entry",
            "wrong-target",
            "it adds 8 to both addresses, wherever their local entry points are",
            |seen| {
                let context = &seen.case.context;
                seen.case.abi == Abi::Ppc64ElfV2
                    && starts_at(seen, 8)
                    && (context.site_local_entry, context.hook_local_entry) != (8, 8)
            },
        )
        .known_defect(
            "patchers-toc",
            "toc",
            "it gives every hook the TOC of the code that asks for the patch",
            |seen| seen.case.context.hook_toc != Some(PATCHER_TOC) && seen.cause.ends_with("wrong-value"),
        )
        .known_defect(
            "searches-for-sled",
            "crash",
            "on PowerPC it looks for five no-ops in the hook until it finds some, and the first patch has used them",
            needs_a_second_sled,
        )
        .known_defect(
            "plain-copy",
            "torn-patch",
            "it copies the bytes while other threads run them; since 1.18, only to restore and on PowerPC",
            |seen| {
                seen.cause.ends_with(HALF_WRITTEN)
                    && (seen.case.context.live == Some(Task::Restore) || !has_step(seen, &Step::Wait))
            },
        )
        .known_defect(
            "leaves-threads-inside",
            "torn-patch",
            "it does not know whether a thread is inside the bytes; since 1.18 it waits 5 ms",
            |seen| seen.cause.ends_with(PAUSED_INSIDE),
        )
        .known_defect(
            "skips-flush",
            "torn-patch",
            "it never flushes on PowerPC, and elsewhere not when protecting the page again fails",
            |seen| {
                seen.cause.ends_with("stale-cache")
                    && (seen.case.abi == Abi::Ppc64ElfV2 || has_step(seen, &Step::ProtectFails))
            },
        )
        .known_defect(
            "error-keeps-patch",
            "not-restored",
            "when protecting the page again fails, it returns an error with the code changed",
            |seen| seen.case.context.live == Some(Task::ReprotectFails),
        );
    let subject = match version {
        "1.18.1" => subject,
        _ => subject.known_defect(
            "branch-leaks-stack",
            "wrong-original",
            "a moved branch pushes its target as two halves of eight bytes each",
            |seen| {
                seen.case.abi == Abi::X86_64 && starts_with(seen, &["branch", "compare", "skip"])
            },
        ),
    };
    match version {
        "1.13.1" => subject,
        _ => subject
            .known_defect(
                "guard-across-lines",
                "torn-patch",
                "its two-byte guard is not stored atomically in a function that starts on a cache line's last byte",
                |seen| seen.cause.ends_with(HALF_WRITTEN) && seen.case.site % 64 == 63 && has_step(seen, &Step::Wait),
            )
            .known_defect(
                "adrp-keeps-offset",
                "wrong-original",
                "a moved adrp keeps the low twelve bits of its own address",
                |seen| seen.case.abi == Abi::Aarch64 && starts_with(seen, &["page", "page-below"]),
            ),
    }
}
