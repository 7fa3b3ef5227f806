//! What UCX's patcher is known to do wrong, each with the bytes or the steps that it comes to.

use understudy_model::ByteOrder::Little;
use understudy_model::patch::{Abi, Flaw, PATCHER_TOC, Step, Task};

use super::encodings::{self, jumps};
use crate::engine::Subject;
use crate::patch::Patching;
use crate::patch::defects::{
    Instruction, Manner, Seen, allocated_holds, has_in_sled, has_unusual_local_entry, instructions,
    is_caused_by, is_half_written, is_too_long, jump, leaves_thread_inside, manners,
    needs_a_second_sled, replaces_pad, steps,
};

fn jumps_through_rax(seen: &Seen) -> bool {
    jump(seen, jumps).is_some_and(|jump| jump.bytes == encodings::through_rax(seen.case.hook))
}

fn branches_through_x15(seen: &Seen) -> bool {
    jump(seen, jumps)
        .is_some_and(|jump| encodings::through_x(15, seen.case.hook).contains(&jump.bytes))
}

fn adds_eight_to_both(seen: &Seen) -> bool {
    let case = seen.case;
    has_unusual_local_entry(case)
        && jump(seen, jumps).is_some_and(|jump| {
            jump.address == case.site + 8 && jump.bytes == encodings::through_r(11, case.hook + 8)
        })
}

fn loads_callers_toc(seen: &Seen) -> bool {
    seen.case.context.hook_toc != Some(PATCHER_TOC)
        && has_in_sled(seen, &encodings::load_r2(PATCHER_TOC))
}

/// The steps after a failed `mprotect`.
fn after_failure<'a>(seen: &Seen<'a>) -> Option<&'a [Step]> {
    let steps = steps(seen);
    let failure = steps.iter().position(|step| *step == Step::ProtectFails)?;
    Some(&steps[failure + 1..])
}

fn skips_flush(seen: &Seen) -> bool {
    let lacks_flush = |steps: &[Step]| !steps.iter().any(|step| matches!(step, Step::Flush { .. }));
    let never_flushes = seen.case.abi == Abi::Ppc64ElfV2 && lacks_flush(steps(seen));
    is_caused_by(seen, Flaw::StaleCache)
        && (never_flushes || after_failure(seen).is_some_and(lacks_flush))
}

/// Whether it fails with all that it has stored still in place: its jump or, on PowerPC, the hook's sled.
fn keeps_whole_patch(seen: &Seen) -> bool {
    let stores_nothing = |steps: &[Step]| !steps.iter().any(|step| matches!(step, Step::Store(_)));
    let is_only_sled = || manners(seen, jumps).is_some_and(|all| all == [Manner::Untouched]);
    seen.case.context.live == Some(Task::ReprotectFails)
        && after_failure(seen).is_some_and(stores_nothing)
        && (jump(seen, jumps).is_some() || is_only_sled())
}

/// Whether the trampoline has what `translate` predicts for one of the instructions under the jump.
fn has_moved(seen: &Seen, translate: fn(&Instruction) -> Option<Vec<u8>>) -> bool {
    let Some(jump) = jump(seen, jumps) else {
        return false;
    };
    instructions(seen.case)
        .iter()
        .filter(|instruction| instruction.address < jump.span().end())
        .filter_map(translate)
        .any(|code| allocated_holds(seen, &code))
}

fn leaking_branch(instruction: &Instruction) -> Option<Vec<u8>> {
    let &[opcode @ 0x70..=0x7f, _] = instruction.bytes else {
        return None;
    };
    Some(encodings::moved_branch(opcode, instruction.target?))
}

fn adrp_with_offset(instruction: &Instruction) -> Option<Vec<u8>> {
    // At the start of a page there is no offset to keep.
    if instruction.address.is_multiple_of(4096) {
        return None;
    }
    encodings::moved_adrp(Little.number(instruction.bytes) as u32, instruction.address)
}

/// `version` is empty for a user's own build, which may have the defects of either release.
pub fn declare(subject: Subject<Patching>, version: &str) -> Subject<Patching> {
    let mut subject = subject
        .known_defect(
            "clobbers-al",
            "argument-clobber",
            "its far jump goes through rax, whose low byte is a variadic call's vector count",
            jumps_through_rax,
        )
        .known_defect(
            "ignores-length",
            "overrun",
            "it is never told how long the function is",
            |seen| is_too_long(seen, jumps),
        )
        .known_defect(
            "overwrites-pad",
            "landing-pad-site",
            "it writes its jump over the function's endbr64 or bti c",
            |seen| replaces_pad(seen, jumps),
        )
        .known_defect(
            "br-x15",
            "landing-pad-hook",
            "it branches through x15, and a function's pad accepts only x16 and x17",
            branches_through_x15,
        )
        .known_defect(
            "assumes-local-entry",
            "wrong-target",
            "it adds 8 to both addresses, wherever their local entry points are",
            adds_eight_to_both,
        )
        .known_defect(
            "patchers-toc",
            "toc",
            "it gives every hook the TOC of the code that asks for the patch",
            loads_callers_toc,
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
            |seen| is_half_written(seen, jumps, Manner::Plain),
        )
        .known_defect(
            "leaves-threads-inside",
            "torn-patch",
            "it does not know whether a thread is inside the bytes; since 1.18 it waits 5 ms",
            |seen| leaves_thread_inside(seen, jumps),
        )
        .known_defect(
            "skips-flush",
            "torn-patch",
            "it never flushes on PowerPC, and elsewhere not when protecting the page again fails",
            skips_flush,
        )
        .known_defect(
            "error-keeps-patch",
            "not-restored",
            "when protecting the page again fails, it returns an error with the code changed",
            keeps_whole_patch,
        );
    if !version.starts_with("1.18.") {
        subject = subject.known_defect(
            "branch-leaks-stack",
            "wrong-original",
            "a moved branch pushes its target as two halves of eight bytes each",
            |seen| seen.case.abi == Abi::X86_64 && has_moved(seen, leaking_branch),
        );
    }
    if !version.starts_with("1.13.") {
        subject = subject
            .known_defect(
                "guard-across-lines",
                "torn-patch",
                "its two-byte guard is not stored atomically in a function that starts on a cache line's last byte",
                |seen| seen.case.site % 64 == 63 && is_half_written(seen, jumps, Manner::Guarded),
            )
            .known_defect(
                "adrp-keeps-offset",
                "wrong-original",
                "a moved adrp keeps the low twelve bits of its own address",
                |seen| seen.case.abi == Abi::Aarch64 && has_moved(seen, adrp_with_offset),
            );
    }
    subject
}
