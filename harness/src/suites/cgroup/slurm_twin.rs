//! The twin of Slurm's protocols, as a subject.

use understudy_model::cgroup::race::slurm_twin;

use super::{Case, Cgroups, case};
use crate::engine::Subject;
use crate::setup::{Builtin, Release};

const NAME: &str = "slurm-twin";

pub const TWIN: Builtin<Cgroups> = Builtin {
    name: NAME,
    releases: &[Release::Linked("24.11", subject)],
    recipe: None,
};

fn subject() -> Subject<Cgroups> {
    let twin = Subject::pure(NAME, |case: &Case| case.attempt(slurm_twin));
    Subject { out_of_scope: |case: &Case| case.duty().is_none().then_some(case::NO_RACE), ..twin }
        .known_defect(
            "stale-count",
            "crash",
            "wait_pid_moved frees its list and keeps the count, so when the next read fails it walks a null pointer",
            |evidence| evidence.cause == "null-read",
        )
        .known_defect(
            "failed-read",
            "false-moved",
            "wait_pid_moved ignores the result of reading the list, and takes a failure for an empty cgroup",
            |evidence| evidence.cause == "wait-until-moved-after-error",
        )
        .known_defect(
            "gone-cgroup",
            "needless-failure",
            "after EBUSY, delete reads the list of pids, and fails if the cgroup has gone in the meantime",
            |evidence| evidence.cause == "delete-already-done",
        )
}
