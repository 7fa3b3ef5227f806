//! The twin of Slurm's protocols, as a subject.

use understudy_model::cgroup::race::{Call, Ending, Moment, slurm_twin};
use understudy_model::cgroup::script::Op;

use super::{Case, Cgroups, Duty, Errno, case};
use crate::engine::{Evidence, Subject};
use crate::setup::{Builtin, Release};

const NAME: &str = "slurm-twin";

pub const TWIN: Builtin<Cgroups> = Builtin {
    name: NAME,
    releases: &[Release::Linked("24.11", subject)],
    recipe: None,
};

/// The calls of an attempt at this duty, if it ends so, straight after a failure to read the list of pids.
fn ends_after_failed_read(
    seen: &Evidence<Cgroups>,
    duty: Duty,
    ending: Ending,
) -> Option<Vec<Moment>> {
    let case::Input::Race(race) = &seen.case.0 else {
        return None;
    };
    let case::Evidence::Attempt(attempt) = &seen.answer?.0 else {
        return None;
    };
    if race.duty != duty || attempt.ending != ending {
        return None;
    }
    let history = race.replay(&attempt.calls);
    let last = history
        .iter()
        .rfind(|moment| !matches!(moment.call, Call::Op(Op::Close(_))))?;
    let is_on_list = matches!(
        last.call,
        Call::Op(Op::Stat(_) | Op::Open(..) | Op::ReadFrom(..))
    );
    (is_on_list && last.result.is_err()).then_some(history)
}

/// Only a look that follows a sleep has a count left over.
fn walks_freed_list(seen: &Evidence<Cgroups>) -> bool {
    ends_after_failed_read(seen, Duty::WaitUntilMoved, Ending::NullRead)
        .is_some_and(|history| history.iter().any(|moment| moment.call == Call::Sleep))
}

fn takes_failure_for_empty(seen: &Evidence<Cgroups>) -> bool {
    ends_after_failed_read(seen, Duty::WaitUntilMoved, Ending::Returns(true)).is_some()
}

fn fails_on_list_after_busy(seen: &Evidence<Cgroups>) -> bool {
    let is_busy = |rmdir: &Moment| {
        rmdir
            .result
            .as_ref()
            .is_err_and(|refusal| refusal.errno == Errno::EBUSY)
    };
    ends_after_failed_read(seen, Duty::Delete, Ending::Returns(false))
        .is_some_and(|history| is_busy(&history[0]))
}

fn subject() -> Subject<Cgroups> {
    let twin = Subject::pure(NAME, |case: &Case| case.attempt(slurm_twin));
    Subject { out_of_scope: |case: &Case| case.duty().is_none().then_some(case::NO_RACE), ..twin }
        .known_defect(
            "stale-count",
            "crash",
            "wait_pid_moved frees its list and keeps the count, so when the next read fails it walks a null pointer",
            walks_freed_list,
        )
        .known_defect(
            "failed-read",
            "false-moved",
            "wait_pid_moved ignores the result of reading the list, and takes a failure for an empty cgroup",
            takes_failure_for_empty,
        )
        .known_defect(
            "gone-cgroup",
            "needless-failure",
            "after EBUSY, delete reads the list of pids, and fails if the cgroup has gone in the meantime",
            fails_on_list_after_busy,
        )
}
