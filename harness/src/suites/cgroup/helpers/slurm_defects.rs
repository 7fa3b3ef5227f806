//! What Slurm's helpers are known to do wrong, each with the system calls that lead to it and the result that it gives.

use std::collections::BTreeSet;

use understudy_model::Fault;
use understudy_model::cgroup::Pid;
use understudy_model::cgroup::contract::{Circumstances, Function, Returned};

use super::system_calls::{Operation, SystemCall};
use super::{Outcome, Performance, Script, Target};
use crate::cgroup::Cgroups;
use crate::cgroup::case::{self, Input};
use crate::engine::{Evidence, Subject};

/// How many of a script's pids one read gives: a page, less the line that would fill it.
const PIDS_IN_A_READ: usize = 511;

struct Defect {
    name: &'static str,
    rule: &'static str,
    /// Whether this defect makes a call go just as it went.
    predicts: fn(&Call) -> bool,
    versions: Versions,
    reason: &'static str,
}

/// A recent version is one that can wait for a move.
#[derive(PartialEq)]
enum Versions {
    All,
    Recent,
    Old,
}

const DEFECTS: &[Defect] = &[
    Defect {
        name: "stale-count",
        rule: "crash",
        predicts: walks_freed_list,
        versions: Versions::Recent,
        reason: "wait_pid_moved frees its list and keeps the count, so when the next read fails it walks a null pointer",
    },
    Defect {
        name: "failed-read",
        rule: "false-moved",
        predicts: takes_failure_for_empty,
        versions: Versions::Recent,
        reason: "wait_pid_moved ignores the result of reading the list, and takes a failure for an empty cgroup",
    },
    Defect {
        name: "one-read",
        rule: "wrong-contents",
        predicts: lists_one_read,
        versions: Versions::Old,
        reason: "the list is fetched with one read, which gives at most a page",
    },
    Defect {
        name: "listed-twice",
        rule: "wrong-contents",
        predicts: lists_moved_pid_again,
        versions: Versions::Recent,
        reason: "a list that is read in several chunks can hold a pid twice, and get_pids passes both on",
    },
    Defect {
        name: "null-path",
        rule: "null-path",
        predicts: opens_null_after_stat,
        versions: Versions::All,
        reason: "add_pids opens the path that it got for cgroup.procs, which is null if the file is missing",
    },
    Defect {
        name: "errno-as-status",
        rule: "stray-status",
        predicts: returns_errno_of_write,
        versions: Versions::All,
        reason: "write_uints returns -1 if it cannot open the file, and the errno if it cannot write",
    },
    Defect {
        name: "first-dead-pid",
        rule: "unmoved-rest",
        predicts: stops_at_failed_write,
        versions: Versions::All,
        reason: "add_pids stops at the first write that fails, also if that process has only ended",
    },
    Defect {
        name: "max-as-number",
        rule: "wrong-contents",
        predicts: gives_one_number_for_max,
        versions: Versions::All,
        reason: "read_uints does not look at whether sscanf has read a number, and returns a variable that was never set",
    },
    Defect {
        name: "gone-cgroup",
        rule: "needless-failure",
        predicts: fails_on_list_after_busy,
        versions: Versions::All,
        reason: "after EBUSY, delete reads the list of pids, and fails if the cgroup has gone in the meantime",
    },
    Defect {
        name: "locks-against-itself",
        rule: "hang",
        predicts: waits_for_own_lock,
        versions: Versions::All,
        reason: "lock opens the cgroup anew each time, so a second call waits for the first one's lock",
    },
    Defect {
        name: "file-as-cgroup",
        rule: "false-created",
        predicts: accepts_existing_file,
        versions: Versions::All,
        reason: "instantiate takes EEXIST for success, without looking at what exists",
    },
];

pub fn declare(mut subject: Subject<Cgroups>, is_recent: bool) -> Subject<Cgroups> {
    let own = if is_recent {
        Versions::Recent
    } else {
        Versions::Old
    };
    for defect in DEFECTS {
        if defect.versions == Versions::All || defect.versions == own {
            subject = subject.known_defect(defect.name, defect.rule, defect.reason, |seen| {
                explains(defect, seen)
            });
        }
    }
    subject
}

/// Several calls of a script can have one violation between them, so the defect must predict each.
fn explains(defect: &Defect, seen: &Evidence<Cgroups>) -> bool {
    let Input::Script(script) = &seen.case.0 else {
        return false;
    };
    let Some(case::Evidence::Performance(performance)) = seen.answer.map(|answer| &answer.0) else {
        return false;
    };
    script
        .judge(performance)
        .into_iter()
        .filter(|(_, violation)| {
            violation.rule.name == defect.rule && Some(&violation.cause) == seen.kind
        })
        .all(|(index, _)| {
            (defect.predicts)(&Call {
                script,
                performance,
                index,
            })
        })
}

/// One call of a script, as it went.
struct Call<'a> {
    script: &'a Script,
    performance: &'a Performance,
    index: usize,
}

impl Call<'_> {
    fn function(&self) -> &Function {
        &self.script.calls[self.index]
    }

    fn outcome(&self) -> &Outcome {
        &self.performance.calls[self.index].0
    }

    fn circumstances(&self) -> &Circumstances {
        &self.performance.calls[self.index].1
    }

    fn system_calls(&self) -> &[SystemCall] {
        &self.performance.system_calls[self.index]
    }

    fn status(&self) -> Option<i64> {
        match self.outcome() {
            Outcome::Returned(returned) => Some(returned.status),
            _ => None,
        }
    }

    fn values(&self) -> &[u64] {
        match self.outcome() {
            Outcome::Returned(Returned { values, .. }) => values,
            _ => &[],
        }
    }

    fn count(&self, operation: Operation) -> usize {
        self.system_calls()
            .iter()
            .filter(|made| made.operation == operation)
            .count()
    }

    /// Its last system call, if that is the first to fail.
    fn final_failure(&self) -> Option<SystemCall> {
        let (last, earlier) = self.system_calls().split_last()?;
        (last.has_failed() && !earlier.iter().any(SystemCall::has_failed)).then_some(*last)
    }

    fn count_faults(&self, fault: Fault) -> usize {
        self.script
            .faults
            .iter()
            .filter(|choice| choice.fault == fault)
            .count()
    }

    /// Whether these are different processes, each of which has been in the cgroup.
    fn are_distinct_members(&self, pids: &[u64]) -> bool {
        let truths = &self.circumstances().truths;
        let was_member = |pid: &u64| {
            truths
                .iter()
                .any(|truth| truth.members.contains(&(*pid as Pid)))
        };
        BTreeSet::from_iter(pids).len() == pids.len() && pids.iter().all(was_member)
    }
}

/// Each look at the list starts with a `stat`, and only a second look has a count left over.
fn walks_freed_list(call: &Call) -> bool {
    matches!(call.function(), Function::WaitMoved(_))
        && *call.outcome() == Outcome::Crashed(libc::SIGSEGV)
        && call.count(Operation::Stat) > 1
        && call.final_failure().is_some()
}

fn takes_failure_for_empty(call: &Call) -> bool {
    matches!(call.function(), Function::WaitMoved(_)) && call.final_failure().is_some()
}

fn lists_one_read(call: &Call) -> bool {
    let pids = call.values();
    let is_whole_read = pids.len() == PIDS_IN_A_READ
        || (pids.len() == 1 && call.count_faults(Fault::ShortRead) > 0);
    if *call.function() != Function::GetPids || !is_whole_read {
        return false;
    }
    let around = call.circumstances();
    // Others change the order of the list, and so does a move.
    if around.is_disturbed || call.index > 0 {
        return call.are_distinct_members(pids);
    }
    let first_members = around.truths[0].members.iter().take(pids.len());
    first_members
        .map(|pid| u64::from(*pid))
        .eq(pids.iter().copied())
}

/// A process that is moved out and back in goes to the end of the list.
fn lists_moved_pid_again(call: &Call) -> bool {
    let pids = call.values();
    let repeats = pids.len() - BTreeSet::from_iter(pids).len();
    *call.function() == Function::GetPids
        && (1..=call.count_faults(Fault::Churn)).contains(&repeats)
        && call.are_distinct_members(&pids[..pids.len() - repeats])
}

fn opens_null_after_stat(call: &Call) -> bool {
    let [stat, open] = call.system_calls() else {
        return false;
    };
    matches!(call.function(), Function::AddPids(_))
        && stat.operation == Operation::Stat
        && stat.has_failed()
        && open.errno == Some(libc::EFAULT)
        && call.status() == Some(-1)
}

fn returns_errno_of_write(call: &Call) -> bool {
    let is_returned = |made: &SystemCall| {
        made.operation == Operation::Write && made.errno.map(i64::from) == call.status()
    };
    matches!(
        call.function(),
        Function::Move(_) | Function::AddPids(_) | Function::SetNumber(_)
    ) && call.system_calls().iter().any(is_returned)
}

fn stops_at_failed_write(call: &Call) -> bool {
    if !call
        .final_failure()
        .is_some_and(|failure| failure.operation == Operation::Write)
    {
        return false;
    }
    let truths = &call.circumstances().truths;
    let was_moved_or_ended = |pid: &Pid| {
        truths
            .iter()
            .any(|truth| truth.members.contains(pid) || !truth.alive.contains(pid))
    };
    let written = call.count(Operation::Write) - 1;
    call.function()
        .pids()
        .iter()
        .take(written)
        .all(was_moved_or_ended)
}

/// The number itself is whatever the stack held.
fn gives_one_number_for_max(call: &Call) -> bool {
    let truths = &call.circumstances().truths;
    *call.function() == Function::GetNumber
        && call.values().len() == 1
        && truths
            .iter()
            .any(|truth| truth.limit.as_deref() == Some("max\n"))
}

fn fails_on_list_after_busy(call: &Call) -> bool {
    let [rmdir, .., last] = call.system_calls() else {
        return false;
    };
    *call.function() == Function::Delete
        && call.count(Operation::Rmdir) == 1
        && rmdir.errno == Some(libc::EBUSY)
        && call.count(Operation::Stat) == 1
        && matches!(last.errno, Some(libc::ENOENT | libc::ENODEV))
}

fn waits_for_own_lock(call: &Call) -> bool {
    let mut is_held = false;
    for index in 0..call.index {
        let earlier = Call { index, ..*call };
        match earlier.function() {
            Function::Lock if earlier.status() == Some(0) => is_held = true,
            Function::Unlock if earlier.status() == Some(0) => is_held = false,
            _ => {}
        }
    }
    *call.function() == Function::Lock && is_held
}

fn accepts_existing_file(call: &Call) -> bool {
    call.script.target == Target::File && call.circumstances().errnos == [libc::EEXIST]
}
