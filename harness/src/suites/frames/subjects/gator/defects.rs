//! Each defect's circumstance, at or inside the frame where the walk went wrong. It tells which defect is to blame
//! for a backtrace that the twin predicts.

use understudy_model::frames::oracle::{Mistake, true_value};
use understudy_model::frames::reference::Code;
use understudy_model::frames::{Arch, Backtrace, Caller, Layout, slot};

use super::prediction::is_predicted;
use crate::engine::{Evidence, Subject};
use crate::frames::map::Map;
use crate::frames::subjects::{
    BOGUS, DUPLICATE, MISSING, by_answer, declare_each, fault, is_corrupt, met_signing, passed,
};
use crate::frames::{Frames, judgement};

/// Whether the fault goes away with the first frame, and that is the link register.
fn is_from_link_register(seen: &Evidence<Frames>) -> bool {
    let (sample, arch) = (seen.case, seen.case.arch());
    let (Some(fault), Some([first, rest @ ..])) =
        (fault(seen), seen.answer.map(|answer| &answer.callers[..]))
    else {
        return false;
    };
    let without = judgement(sample, Some(&Backtrace::new(rest.iter().copied())));
    sample.registers.lr().map(|link| arch.code_address(link)) == Some(arch.code_address(*first))
        && without.is_ok_and(|without| without.faults.iter().all(|other| other.kind != fault.kind))
}

fn met(seen: &Evidence<Frames>, layout: Layout) -> bool {
    passed(seen)
        .iter()
        .any(|caller| caller.record == Some(layout))
}

/// The sampled function needs none while it has changed neither the link register nor the frame pointer.
fn lacks_record(seen: &Evidence<Frames>) -> bool {
    let (registers, arch) = (&seen.case.registers, seen.case.arch());
    let is_untouched = |first: &Caller| {
        registers.lr().map(|link| arch.code_address(link)) == Some(arch.code_address(first.pc))
            && true_value(seen.case, slot::FP) == Some(registers.slots[slot::FP])
    };
    let excused = usize::from(passed(seen).first().is_some_and(is_untouched));
    passed(seen)[excused..]
        .iter()
        .any(|caller| caller.record.is_none())
}

/// The truth does not have the outermost function's record, but the saved pc gives it away.
fn met_apcs(seen: &Evidence<Frames>) -> bool {
    let follows_push = |pc: u64| {
        let pushes_pc = |map: &Map| matches!(map.before(pc, 8), [_, 0xd8..=0xdf, 0x2d, 0xe9, ..]);
        seen.case.arch() == Arch::Arm && Map::with(seen.case, pushes_pc).unwrap_or(false)
    };
    met(seen, Layout::Apcs)
        || seen
            .answer
            .and_then(|answer| answer.callers.last().copied())
            .is_some_and(follows_push)
}

fn met_thumb(seen: &Evidence<Frames>) -> bool {
    let callers = passed(seen)
        .split_last()
        .map_or(&[][..], |(_, inner)| inner);
    seen.case.registers.thumb
        || (seen.case.arch() == Arch::Arm && callers.iter().any(|caller| caller.pc & 1 == 1))
}

fn is_code_above_stack(seen: &Evidence<Frames>) -> bool {
    passed(seen).iter().any(|caller| caller.pc > caller.sp)
}

fn is_last_clang_record(seen: &Evidence<Frames>) -> bool {
    let next = seen.case.truth.callers.get(passed(seen).len());
    passed(seen)
        .last()
        .is_some_and(|caller| caller.record == Some(Layout::ArmClang))
        && next.is_none_or(|caller| caller.record.is_none())
}

pub fn declare(subject: Subject<Frames>) -> Subject<Frames> {
    declare_each(
        subject,
        by_answer(is_predicted),
        &[
            (
                "keeps-signature",
                &["wrong-return-address"],
                "it does not strip signed return addresses",
                |seen| fault(seen).is_some_and(|fault| fault.kind == Mistake::Signature),
            ),
            (
                "trusts-link-register",
                &[BOGUS, DUPLICATE],
                "it always reports the link register, even after a call or beside the frame record",
                is_from_link_register,
            ),
            (
                "signature-above-stack",
                &[MISSING, BOGUS],
                "a signature puts a return address above the stack, and it then takes that for a frame pointer",
                met_signing,
            ),
            (
                "thumb",
                &[MISSING, BOGUS],
                "it follows r11, and Thumb code keeps its frame pointer in r7",
                met_thumb,
            ),
            (
                "code-above-stack",
                &[MISSING, BOGUS],
                "it takes a return address above the stack for a frame pointer",
                is_code_above_stack,
            ),
            (
                "gcc-arm-leaf",
                &[BOGUS],
                "a leaf of gcc's saves no return address, and it reports the next word as one",
                |seen| met(seen, Layout::ArmGccLeaf),
            ),
            (
                "clang-last-record",
                &[MISSING, BOGUS],
                "it recognises clang's record only while the frame pointer that is saved there leads up the stack",
                is_last_clang_record,
            ),
            (
                "apcs",
                &[MISSING, BOGUS],
                "it reads an APCS record as gcc's, and reports the saved pc",
                met_apcs,
            ),
            (
                "needs-frame-records",
                &[MISSING, BOGUS],
                "it cannot get past a function whose record is absent, unfinished or taken down, and does not say so",
                lacks_record,
            ),
            (
                "trusts-stack",
                &[BOGUS],
                "it reports whatever a corrupt frame pointer leads to",
                is_corrupt,
            ),
        ],
    )
}
