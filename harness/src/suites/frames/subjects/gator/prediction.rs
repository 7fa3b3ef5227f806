//! The backtraces that gator gives, as released and with some of its defects fixed.
//!
//! Most of them misread one kind of frame record. A fix reads that kind rightly, and so carries the walk further
//! up the stack, where it goes on as the twin does.

use understudy_model::frames::{Backtrace, Sample, gator_twin, slot};

use crate::frames::subjects::prediction::agrees;

pub fn is_predicted(sample: &Sample, answer: &Backtrace) -> bool {
    if goes_on_as_twin(sample, answer, &[], sample.registers.slots[slot::FP]) {
        return true;
    }
    // In Thumb code this is another register.
    let mut frame_pointer = sample.registers.fp();
    let mut read_rightly = Vec::new();
    for layout in sample
        .truth
        .callers
        .iter()
        .filter_map(|caller| caller.record)
    {
        if goes_on_as_twin(sample, answer, &read_rightly, frame_pointer) {
            return true;
        }
        let record = frame_pointer;
        let word_at = |offset| sample.word(sample.arch().add(record, offset));
        let (link_offset, return_offset) = layout.offsets();
        if let Some(return_address) = return_offset.and_then(word_at) {
            read_rightly.push(return_address & !1);
        }
        frame_pointer = link_offset.and_then(word_at).unwrap_or(0);
    }
    goes_on_as_twin(sample, answer, &read_rightly, frame_pointer)
}

/// Whether the answer is the link register, these callers, and then the twin's walk from this frame pointer.
fn goes_on_as_twin(sample: &Sample, answer: &Backtrace, inner: &[u64], frame_pointer: u64) -> bool {
    let Some(twin) = gator_twin::backtrace_from(sample, frame_pointer) else {
        return false;
    };
    let Some((&link, outer)) = twin.callers.split_first() else {
        return false;
    };
    let walked = Backtrace::new([inner, outer].concat());
    let with_link = Backtrace::new([&[link], &walked.callers[..]].concat());
    agrees(sample, answer, &with_link)
        || (!needs_link_register(sample, link, &walked) && agrees(sample, answer, &walked))
}

/// Whether the first caller is there and in no record. If not, a fix of `trusts-link-register` leaves it out.
fn needs_link_register(sample: &Sample, link: u64, walked: &Backtrace) -> bool {
    let arch = sample.arch();
    let is_link = |address: u64| arch.code_address(address) == arch.code_address(link);
    sample
        .truth
        .callers
        .first()
        .is_some_and(|caller| is_link(caller.pc))
        && !walked.callers.first().is_some_and(|frame| is_link(*frame))
}
