//! What retour is known to do wrong, each with the bytes or the steps that it comes to.

use understudy_model::cpu::ByteOrder;
use understudy_model::patch::isa::x86;
use understudy_model::patch::{Case, Flaw, Patch, Step};

use crate::engine::Subject;
use crate::patch::Patching;
use crate::patch::defects::{
    Instruction, Seen, allocated_holds, instructions, is_caused_by, is_torn_by_copying, jump,
    replaces_pad, steps,
};

const JUMP_LEN: u64 = 5;
const JRCXZ: u8 = 0xe3;

/// A relative jump to the hook, or to a relay that goes there.
fn encodings(case: &Case, patch: &Patch, address: u64) -> Vec<Vec<u8>> {
    let relay = x86::jump_through_literal(case.hook);
    let mut all = vec![x86::jump_relative(address, case.hook)];
    for block in patch.allocated() {
        for (target, code) in (block.address..).zip(block.bytes.windows(relay.len())) {
            if code == relay {
                all.push(x86::jump_relative(address, target));
            }
        }
    }
    all
}

/// What it makes of a conditional branch: the opposite of the condition in the first byte, over a far jump.
fn moved_branch(first_byte: u8, target: u64) -> Vec<u8> {
    let far_jump = x86::jump_through_literal(target);
    [
        &[0x71 ^ (first_byte & 0x0f), far_jump.len() as u8],
        &far_jump[..],
    ]
    .concat()
}

/// Whether a branch of this kind is under the jump, and the trampoline takes its condition from its first byte.
fn misreads_branch(seen: &Seen, is_of_kind: fn(&[u8]) -> bool) -> bool {
    let Some(jump) = jump(seen, encodings) else {
        return false;
    };
    let is_misread = |branch: &Instruction| {
        branch.address < jump.span().end()
            && is_of_kind(branch.bytes)
            && branch
                .target
                .is_some_and(|target| allocated_holds(seen, &moved_branch(branch.bytes[0], target)))
    };
    instructions(seen.case).iter().any(is_misread)
}

fn has_prefix(branch: &[u8]) -> bool {
    matches!(branch[0], 0x2e | 0x3e | 0xf2)
}

/// Whether the trampoline goes back to the first instruction after the jump, and a branch from there on leads into it.
fn returns_to_loop(seen: &Seen) -> bool {
    let Some(jump) = jump(seen, encodings) else {
        return false;
    };
    let mut unmoved = instructions(seen.case);
    unmoved.retain(|instruction| instruction.address >= jump.span().end());
    let leads_into_jump = |branch: &Instruction| {
        branch
            .target
            .is_some_and(|target| jump.span().contains(target))
    };
    unmoved.iter().any(leads_into_jump)
        && allocated_holds(seen, &x86::jump_through_literal(unmoved[0].address))
}

fn is_rip_relative(modrm: &u8) -> bool {
    modrm & 0xc7 == 0x05
}

/// Where the displacement of a RIP-relative operand is, and where it is taken to be, if the two differ.
fn misplaced_displacement(instruction: &[u8]) -> Option<(usize, usize)> {
    let len = instruction.len();
    match instruction {
        // A shift by one has an immediate operand, but no byte for it.
        [.., 0xd0 | 0xd1, modrm, _, _, _, _] if is_rip_relative(modrm) => Some((len - 4, len - 5)),
        // A variable blend has a byte for its fourth register, which is no immediate operand.
        [0xc4, map, _, 0x4a..=0x4c, modrm, _, _, _, _, _]
            if map & 0x1f == 3 && is_rip_relative(modrm) =>
        {
            Some((len - 5, len - 4))
        }
        _ => None,
    }
}

/// Whether the trampoline has an instruction from under the jump with its new displacement a byte from its place.
fn misplaces_displacement(seen: &Seen) -> bool {
    let (Some(patch), Some(jump)) = (seen.answer, jump(seen, encodings)) else {
        return false;
    };
    let is_mangled = |old: &Instruction| {
        let Some((right, wrong)) = misplaced_displacement(old.bytes) else {
            return false;
        };
        let displacement = ByteOrder::Little.number(&old.bytes[right..][..4]);
        let moved_to = |address: u64| {
            let adjusted = displacement.wrapping_add(old.address).wrapping_sub(address);
            let mut moved = old.bytes.to_vec();
            moved[wrong..][..4].copy_from_slice(&(adjusted as u32).to_le_bytes());
            moved
        };
        patch.allocated().iter().any(|block| {
            (block.address..)
                .zip(block.bytes.windows(old.bytes.len()))
                .any(|(address, code)| code == moved_to(address))
        })
    };
    instructions(seen.case)
        .iter()
        .any(|old| old.address < jump.span().end() && is_mangled(old))
}

fn drops_last_error(seen: &Seen) -> bool {
    is_caused_by(seen, Flaw::HidesFailure)
        && steps(seen).ends_with(&[Step::ProtectFails, Step::Succeeds])
        && jump(seen, encodings).is_some()
}

/// Whether it takes the hook to be near enough for no relay, although the jump does not reach it.
fn misjudges_reach(seen: &Seen) -> bool {
    let case = seen.case;
    let fits = |from: u64, to: u64| i32::try_from(to.wrapping_sub(from) as i64).is_ok();
    // Once `overwrites-endbr` is fixed, the jump comes after the prologue.
    let starts = [
        case.site,
        case.site + case.context.site_prologue.len() as u64,
    ];
    fits(case.hook, case.site)
        && starts
            .iter()
            .any(|start| !fits(start + JUMP_LEN, case.hook))
        && seen.cause.contains("is_within_range")
}

/// Whether it asserts that an operand is in reach, and one under the jump is in the further half of its reach.
fn asserts_on_far_operand(seen: &Seen) -> bool {
    let case = seen.case;
    let has_far_operand = |instruction: &Instruction| match instruction.bytes {
        [.., modrm, _, _, _, top] if is_rip_relative(modrm) => (0x40..0xc0).contains(top),
        _ => false,
    };
    let jump_end = case.site + case.context.site_prologue.len() as u64 + JUMP_LEN;
    seen.cause.contains("is_within_range(adjusted")
        && instructions(case)
            .iter()
            .any(|instruction| instruction.address < jump_end && has_far_operand(instruction))
}

pub fn declare(subject: Subject<Patching>) -> Subject<Patching> {
    subject
        .known_defect(
            "overwrites-endbr",
            "landing-pad-site",
            "it writes its jump over the function's endbr64",
            |seen| replaces_pad(seen, encodings),
        )
        .known_defect(
            "plain-copy",
            "torn-patch",
            "it copies the bytes while other threads run them, as its manual says",
            |seen| is_torn_by_copying(seen, encodings),
        )
        .known_defect(
            "ignores-reprotect",
            "page-protection",
            "it protects the page again in a destructor, which drops the error",
            drops_last_error,
        )
        .known_defect(
            "prefix-for-condition",
            "wrong-original",
            "it takes a branch's condition from its first byte, even if that is a prefix",
            |seen| misreads_branch(seen, has_prefix),
        )
        .known_defect(
            "jrcxz-as-jae",
            "wrong-original",
            "it takes jrcxz for an ordinary branch, and moves it as jae",
            |seen| misreads_branch(seen, |branch| branch[0] == JRCXZ),
        )
        .known_defect(
            "loop-into-patch",
            "wrong-original",
            "it does not see a branch from beyond the moved instructions back into them",
            returns_to_loop,
        )
        .known_defect(
            "misplaces-displacement",
            "wrong-original",
            "it finds a displacement by the sizes of the immediate operands, which are not always those of the bytes after it",
            misplaces_displacement,
        )
        .known_defect(
            "asserts-on-far-operand",
            "crash",
            "it asserts that a moved operand is within reach of the trampoline, where it should return an error",
            asserts_on_far_operand,
        )
        .known_defect(
            "reach-off-by-five",
            "crash",
            "it measures a hook's distance from the jump's start and in the wrong direction, and then asserts",
            misjudges_reach,
        )
}
