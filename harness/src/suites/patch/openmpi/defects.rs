//! What Open MPI's patcher is known to do wrong, each with the bytes or the steps that it comes to.

use understudy_model::cpu::Cpu;
use understudy_model::patch::isa::{aarch64, ppc};
use understudy_model::patch::{Abi, Case, Flaw, PATCHER_TOC, Patch, Step, openmpi_twin as twin};

use super::Patching;
use crate::engine::Subject;
use crate::patch::defects::{
    Seen, has_in_sled, has_unusual_local_entry, is_caused_by, is_too_long, is_torn_by_copying,
    jump, needs_a_second_sled, replaces_pad, steps,
};

/// The twin's jump, and those that take its place once `br-x15` or `assumes-local-entry` is fixed.
fn encodings(case: &Case, _: &Patch, address: u64) -> Vec<Vec<u8>> {
    let cpu = case.abi.cpu();
    let order = cpu.byte_order();
    let mut all = vec![twin::jump_at(case, address)];
    match cpu {
        Cpu::Aarch64 => all.extend(
            [16, 17].map(|register| order.words(&aarch64::jump_through(register, case.hook))),
        ),
        Cpu::Ppc64Le => {
            let local_entry = case.hook + case.context.hook_local_entry;
            all.push(order.words(&ppc::jump_through(cpu, 11, local_entry)));
            all.push(order.words(&ppc::jump_through(cpu, 12, case.hook)));
        }
        _ => {}
    }
    all
}

fn branches_through_x15(seen: &Seen) -> bool {
    seen.case.context.bti
        && jump(seen, encodings).is_some_and(|jump| jump.bytes == twin::jump(seen.case))
}

fn adds_eight_to_both(seen: &Seen) -> bool {
    let case = seen.case;
    case.abi == Abi::Ppc64ElfV2
        && has_unusual_local_entry(case)
        && jump(seen, encodings)
            .is_some_and(|jump| jump.address == case.site + 8 && jump.bytes == twin::jump(case))
}

fn loads_own_toc(seen: &Seen) -> bool {
    let cpu = seen.case.abi.cpu();
    seen.case.context.hook_toc != Some(PATCHER_TOC)
        && has_in_sled(
            seen,
            &cpu.byte_order().words(&ppc::load(cpu, 2, PATCHER_TOC)),
        )
}

/// Its second allocation is for patching the hook, which comes before any store.
fn succeeds_without_memory(seen: &Seen) -> bool {
    matches!(seen.case.abi, Abi::Ppc64ElfV1 | Abi::Ppc64ElfV2)
        && seen.case.context.allocations == Some(1)
        && seen.answer.is_some_and(|patch| patch.writes().is_empty())
}

fn goes_on_after_mprotect(seen: &Seen) -> bool {
    (is_caused_by(seen, Flaw::IgnoresFailure) || is_caused_by(seen, Flaw::HidesFailure))
        && steps(seen).last() == Some(&Step::Succeeds)
        && jump(seen, encodings).is_some()
}

pub fn declare(subject: Subject<Patching>) -> Subject<Patching> {
    subject
        .known_defect(
            "ignores-length",
            "overrun",
            "it is never told how long the function is",
            |seen| is_too_long(seen, encodings),
        )
        .known_defect(
            "overwrites-endbr",
            "landing-pad-site",
            "it writes its jump over the function's endbr",
            |seen| seen.case.context.cet && replaces_pad(seen, encodings),
        )
        .known_defect(
            "overwrites-bti",
            "landing-pad-site",
            "it writes its jump over the function's bti c",
            |seen| seen.case.context.bti && replaces_pad(seen, encodings),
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
            "it gives every hook the TOC of its own library, which is right only for hooks in there",
            loads_own_toc,
        )
        .known_defect(
            "drops-error",
            "false-success",
            "patch_address returns success whatever applying the patch returned",
            succeeds_without_memory,
        )
        .known_defect(
            "plain-copy",
            "torn-patch",
            "it copies the bytes while other threads run them",
            |seen| is_torn_by_copying(seen, encodings),
        )
        .known_defect(
            "ignores-mprotect",
            "page-protection",
            "when mprotect fails, it prints a message and goes on",
            goes_on_after_mprotect,
        )
        .known_defect(
            "searches-for-sled",
            "crash",
            "on 64-bit PowerPC it looks for five no-ops in the hook until it finds some, and the first patch has used them",
            needs_a_second_sled,
        )
}
