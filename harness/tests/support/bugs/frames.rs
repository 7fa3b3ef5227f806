//! The reference walker, with a bug in what it is fed or in what is made of its answer.

use understudy::frames::{self, Backtrace, Frames, Sample};
use understudy::internal::Catalogue;

use super::{Bug, NONE, planted};

const NAMES: &[&str] = &[
    NONE,
    "looks-up-pc-minus-one",
    "copies-512-bytes-of-stack",
    "always-adds-link-register",
    "folds-recursion",
    "stops-at-32-frames",
    "drops-outermost-frame",
    "addresses-in-32-bits",
    "reports-call-not-return",
    "hides-that-it-is-unsure",
    "outermost-first",
];

fn walk(bug: &str, sample: &Sample) -> Option<Backtrace> {
    let mut fed = sample.clone();
    match bug {
        "looks-up-pc-minus-one" => fed.registers.pc -= 1,
        "copies-512-bytes-of-stack" => fed.stack.bytes.truncate(512),
        "stops-at-32-frames" => fed.depth_max = 32,
        _ => {}
    }
    let mut callers = Frames::reference(&fed)?.callers;
    let link = sample
        .registers
        .lr()
        .filter(|link| callers.first() != Some(link));
    match bug {
        "always-adds-link-register" => callers = link.into_iter().chain(callers).collect(),
        "folds-recursion" => callers.dedup(),
        "drops-outermost-frame" => callers.truncate(callers.len().saturating_sub(1)),
        "addresses-in-32-bits" => callers.iter_mut().for_each(|pc| *pc &= 0xffff_ffff),
        "reports-call-not-return" => callers.iter_mut().for_each(|pc| *pc -= 4),
        "outermost-first" => callers.reverse(),
        _ => {}
    }
    let is_unsure = Frames::reference(sample)?.unsure && bug != "hides-that-it-is-unsure";
    Some(if is_unsure {
        Backtrace::new(callers).unsure()
    } else {
        Backtrace::new(callers)
    })
}

pub fn bugs() -> Vec<Bug> {
    planted(NAMES, |bug| {
        frames::subject(bug, move |sample| walk(bug, sample))
    })
}
