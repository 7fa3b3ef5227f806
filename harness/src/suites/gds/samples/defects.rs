//! Each predicate asks for its defect's circumstance, and for the very result that the twin predicts.

use understudy_model::gds::helpers::oracle::{Cause, Obstacle};
use understudy_model::gds::helpers::samples_twin;

use crate::engine::{Evidence, Subject};
use crate::gds::case::NO_TASK;
use crate::gds::{Answer, Crypto, CryptoFault, Gds, Release, Response, Task};

type Predicate = fn(&Task, &Evidence<Gds>) -> bool;

/// The same task in a process that has made no digest before.
fn without_history(task: &Task) -> Task {
    let mut task = task.clone();
    match &mut task {
        Task::FileDigest(digest) => digest.crypto.earlier = None,
        Task::DeviceDigest(digest) => digest.crypto.earlier = None,
        _ => {}
    }
    task
}

fn is_predicted<T: PartialEq>(task: &Task, seen: &Evidence<Gds>, part: fn(Answer) -> T) -> bool {
    let given = part(Response::answer_in(seen.answer));
    // Once `stale-version-flag` is fixed, an earlier digest makes no difference.
    given == part(samples_twin::perform(task))
        || given == part(samples_twin::perform(&without_history(task)))
}

fn hides(seen: &Evidence<Gds>, obstacle: Obstacle) -> bool {
    matches!(seen.kind, Some(Cause::Hides(_, hidden)) if *hidden == obstacle)
}

fn has_predicted_value(task: &Task, seen: &Evidence<Gds>) -> bool {
    is_predicted(task, seen, |answer| answer.value)
}

/// The most libraries that stay open, whichever of the other defects are fixed.
fn largest_leak(task: &Task, crypto: &Crypto) -> u32 {
    // Once `stale-version-flag` is fixed, each of two digests leaks as if it were alone.
    let earlier_leak = crypto.earlier.as_ref().is_some_and(|library| {
        library.release == Release::V3 && library.fault == Some(CryptoFault::NoContext)
    });
    let apart =
        u32::from(earlier_leak) + samples_twin::perform(&without_history(task)).libraries_open;
    apart.max(samples_twin::perform(task).libraries_open)
}

fn leaks_as_predicted(
    task: &Task,
    seen: &Evidence<Gds>,
    circumstance: fn(&Crypto) -> bool,
) -> bool {
    let open = Response::answer_in(seen.answer).libraries_open;
    task.crypto()
        .is_some_and(|crypto| circumstance(crypto) && open <= largest_leak(task, crypto))
}

const DEFECTS: &[(&str, &str, &str, Predicate)] = &[
    (
        "drops-leading-zeros",
        "wrong-result",
        "DumpSHASUM prints a byte below 16 as one digit, so different digests can print alike",
        |task, seen| matches!(task, Task::PrintDigest(_)) && has_predicted_value(task, seen),
    ),
    (
        "offset-underflow",
        "out-of-range",
        "SHASUM256_DEVICEMEM tests an unsigned difference for being negative",
        |task, seen| {
            matches!(task, Task::DeviceDigest(digest) if digest.offset > digest.len)
                && is_predicted(task, seen, |answer| answer.reads_outside)
        },
    ),
    (
        "ignores-failed-copy",
        "hidden-failure",
        "SHASUM256_DEVICEMEM hashes whatever a failed cudaMemcpy has left in its buffer",
        |task, seen| hides(seen, Obstacle::Copy) && has_predicted_value(task, seen),
    ),
    (
        "ignores-failed-read",
        "hidden-failure",
        "SHASUM256 returns 0 when the file is truncated or a read fails",
        |task, seen| {
            (hides(seen, Obstacle::Truncated) || hides(seen, Obstacle::ReadError))
                && has_predicted_value(task, seen)
        },
    ),
    (
        "ignores-openssl-errors",
        "hidden-failure",
        "both digests return 0 with their result untouched when OpenSSL reports errors, so any two match",
        |task, seen| {
            task.crypto()
                .is_some_and(|crypto| crypto.library.fault == Some(CryptoFault::Refuses))
                && has_predicted_value(task, seen)
        },
    ),
    (
        "stale-version-flag",
        "spurious-failure",
        "ssl_lib_v3 stays set after an unload, so an older library is asked for newer symbols",
        |task, _| {
            task.crypto().is_some_and(|crypto| {
                crypto.library.release == Release::V1_0
                    && crypto
                        .earlier
                        .as_ref()
                        .is_some_and(|old| old.release == Release::V3)
            })
        },
    ),
    (
        "handle-leak",
        "leak",
        "the library stays loaded when no context can be made",
        |task, seen| {
            leaks_as_predicted(task, seen, |crypto| {
                crypto
                    .earlier
                    .iter()
                    .chain([&crypto.library])
                    .any(|one| one.fault == Some(CryptoFault::NoContext))
            })
        },
    ),
    (
        "handle-race",
        "leak",
        "all threads share one variable for the handle, with no lock and no count",
        |task, seen| leaks_as_predicted(task, seen, |crypto| crypto.overlapped),
    ),
    (
        "size-max-on-error",
        "hidden-failure",
        "GetFileSize returns -1 as a size_t",
        |task, seen| *task == Task::FileSize(None) && has_predicted_value(task, seen),
    ),
    (
        "inclusive-bound",
        "out-of-range",
        "Prng includes its upper bound",
        |task, seen| matches!(task, Task::RandomOffsets(_)) && has_predicted_value(task, seen),
    ),
    (
        "ignores-errno",
        "wrong-result",
        "cuFileGetErrorString takes -1 for error number 1",
        |task, seen| {
            matches!(task, Task::DescribeResult { result: -1, .. })
                && has_predicted_value(task, seen)
        },
    ),
];

pub fn declare(subject: Subject<Gds>) -> Subject<Gds> {
    let subject = Subject::<Gds> {
        out_of_scope: |case| case.task().is_none().then_some(NO_TASK),
        ..subject
    };
    DEFECTS
        .iter()
        .fold(subject, |subject, (name, rule, reason, matches)| {
            subject.known_defect(name, rule, reason, |seen| {
                seen.case.task().is_some_and(|task| matches(task, seen))
            })
        })
}
