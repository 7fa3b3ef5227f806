//! What Slurm's helpers are known to do wrong.

use understudy_model::cgroup::contract::Function;

use super::{MEMBERS_MAX, Script, Target};
use crate::cgroup::Cgroups;
use crate::cgroup::case::Input;
use crate::engine::Subject;

struct Defect {
    name: &'static str,
    rule: &'static str,
    causes: &'static [&'static str],
    /// What else a script must have.
    needs: fn(&Script) -> bool,
    /// Whether it is only in the versions that can wait for a move, or only in the others.
    only_if_recent: Option<bool>,
    reason: &'static str,
}

const ANYWHERE: Defect = Defect {
    name: "",
    rule: "",
    causes: &[],
    needs: |_| true,
    only_if_recent: None,
    reason: "",
};

const DEFECTS: &[Defect] = &[
    Defect {
        name: "stale-count",
        rule: "crash",
        causes: &["wait-moved-after-error"],
        only_if_recent: Some(true),
        reason: "wait_pid_moved frees its list and keeps the count, so when the next read fails it walks a null pointer",
        ..ANYWHERE
    },
    Defect {
        name: "failed-read",
        rule: "false-moved",
        causes: &["wait-moved-after-error"],
        only_if_recent: Some(true),
        reason: "wait_pid_moved ignores the result of reading the list, and takes a failure for an empty cgroup",
        ..ANYWHERE
    },
    Defect {
        name: "one-read",
        rule: "wrong-contents",
        causes: &["get-pids-missing"],
        needs: |script| script.target == Target::Cgroup(MEMBERS_MAX) || has(script, "short-read"),
        only_if_recent: Some(false),
        reason: "the list is fetched with one read, which gives at most a page",
    },
    Defect {
        name: "listed-twice",
        rule: "wrong-contents",
        causes: &["get-pids-twice"],
        needs: |script| has(script, "churn"),
        only_if_recent: Some(true),
        reason: "a list that is read in several chunks can hold a pid twice, and get_pids passes both on",
    },
    Defect {
        name: "null-path",
        rule: "null-path",
        causes: &["add-pids"],
        reason: "add_pids opens the path that it got for cgroup.procs, which is null if the file is missing",
        ..ANYWHERE
    },
    Defect {
        name: "errno-as-status",
        rule: "stray-status",
        causes: &["move", "add-pids", "set-number"],
        reason: "write_uints returns -1 if it cannot open the file, and the errno if it cannot write",
        ..ANYWHERE
    },
    Defect {
        name: "first-dead-pid",
        rule: "unmoved-rest",
        causes: &["add-pids"],
        reason: "add_pids stops at the first write that fails, also if that process has only ended",
        ..ANYWHERE
    },
    Defect {
        name: "max-as-number",
        rule: "wrong-contents",
        causes: &["get-number-of-max"],
        reason: "read_uints does not look at whether sscanf has read a number, and returns a variable that was never set",
        ..ANYWHERE
    },
    Defect {
        name: "gone-cgroup",
        rule: "needless-failure",
        causes: &["delete-already-done"],
        reason: "after EBUSY, delete reads the list of pids, and fails if the cgroup has gone in the meantime",
        ..ANYWHERE
    },
    Defect {
        name: "locks-against-itself",
        rule: "hang",
        causes: &["lock"],
        needs: |script| {
            script
                .calls
                .iter()
                .filter(|call| **call == Function::Lock)
                .count()
                > 1
        },
        reason: "lock opens the cgroup anew each time, so a second call waits for the first one's lock",
        ..ANYWHERE
    },
    Defect {
        name: "file-as-cgroup",
        rule: "false-created",
        causes: &["instantiate"],
        needs: |script| script.target == Target::File,
        reason: "instantiate takes EEXIST for success, without looking at what exists",
        ..ANYWHERE
    },
];

pub fn declare(subject: Subject<Cgroups>, is_recent: bool) -> Subject<Cgroups> {
    let own = DEFECTS.iter().filter(|defect| {
        defect
            .only_if_recent
            .is_none_or(|wanted| wanted == is_recent)
    });
    own.fold(subject, |subject, defect| {
        subject.known_defect(defect.name, defect.rule, defect.reason, |seen| {
            defect.causes.contains(&seen.cause)
                && matches!(&seen.case.0, Input::Script(script) if (defect.needs)(script))
        })
    })
}

fn has(script: &Script, fault: &str) -> bool {
    script.faults.iter().any(|choice| choice.fault == fault)
}
