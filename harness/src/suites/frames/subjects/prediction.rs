//! Compares a walker's backtrace with its twin's.

use understudy_model::frames::{Backtrace, Sample};

/// Whether an answer has the predicted frames, in order, and no others.
///
/// It may be better in the two ways in which a fix makes it so: it may strip a signature, and it may stop early
/// where that loses nothing or is admitted.
pub fn agrees(sample: &Sample, answer: &Backtrace, predicted: &Backtrace) -> bool {
    let arch = sample.arch();
    let given = wanted_part(sample, answer);
    let expected = wanted_part(sample, predicted);
    let is_same = |(given, expected): (&u64, &u64)| {
        given == expected || *given == arch.code_address(*expected)
    };
    if given.len() > expected.len() || !given.iter().zip(expected).all(is_same) {
        return false;
    }
    if answer.unsure || sample.truth.corruption.is_some() || given.len() == sample.depth_max {
        return true;
    }
    match expected.get(given.len()) {
        Some(dropped) => !is_true_caller(sample, *dropped),
        None => !predicted.unsure,
    }
}

fn wanted_part<'a>(sample: &Sample, backtrace: &'a Backtrace) -> &'a [u64] {
    &backtrace.callers[..backtrace.callers.len().min(sample.depth_max)]
}

fn is_true_caller(sample: &Sample, frame: u64) -> bool {
    let arch = sample.arch();
    sample
        .truth
        .callers
        .iter()
        .any(|caller| arch.code_address(caller.pc) == arch.code_address(frame))
}
