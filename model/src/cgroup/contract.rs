//! What a library of cgroup helpers owes its caller, function by function.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Pid;
use super::cause::{Cause, Situation};
use super::rules::{
    FALSE_CREATED, FALSE_DELETED, FALSE_MOVED, NEEDLESS_FAILURE, NULL_PATH, STRAY_STATUS,
    UNMOVED_REST, WRONG_CONTENTS,
};
use crate::Violation;

/// One call of a helper, on one cgroup.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Function {
    /// Makes the cgroup, unless it exists.
    Instantiate,
    /// Removes it, unless it is gone.
    Delete,
    /// Moves a process into it.
    Move(Pid),
    /// Moves several.
    AddPids(Vec<Pid>),
    /// Lists its processes.
    GetPids,
    /// Waits until a process is no longer in it.
    WaitMoved(Pid),
    /// Takes its lock.
    Lock,
    /// Gives the lock back.
    Unlock,
    /// Writes a text to its `pids.max`.
    SetText(String),
    /// Reads that file.
    GetText,
    /// Writes a number to it.
    SetNumber(u64),
    /// Reads it as a number, of which `max` is the largest.
    GetNumber,
}

impl Function {
    /// As in saved cases.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Instantiate => "instantiate",
            Self::Delete => "delete",
            Self::Move(_) => "move",
            Self::AddPids(_) => "add-pids",
            Self::GetPids => "get-pids",
            Self::WaitMoved(_) => "wait-moved",
            Self::Lock => "lock",
            Self::Unlock => "unlock",
            Self::SetText(_) => "set-text",
            Self::GetText => "get-text",
            Self::SetNumber(_) => "set-number",
            Self::GetNumber => "get-number",
        }
    }

    /// The processes that it names.
    pub fn pids(&self) -> &[Pid] {
        match self {
            Self::Move(pid) | Self::WaitMoved(pid) => std::slice::from_ref(pid),
            Self::AddPids(pids) => pids,
            _ => &[],
        }
    }
}

/// The kernel's own records of the cgroup, at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Truth {
    /// Whether it is a directory.
    pub exists: bool,
    /// Its processes.
    pub members: BTreeSet<Pid>,
    /// Those of the function's processes that are alive.
    pub alive: BTreeSet<Pid>,
    /// The text of its `pids.max`.
    pub limit: Option<String>,
}

/// What a function has returned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Returned {
    /// 0 for success, and -1 for failure.
    pub status: i64,
    /// The pids, the number, or the bytes of the text.
    pub values: Vec<u64>,
}

/// All that happened during one call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Circumstances {
    /// At its start, and after each system call and each fault.
    pub truths: Vec<Truth>,
    /// The errnos of its system calls.
    pub errnos: Vec<i32>,
    /// Whether others have changed anything, or a resource has run out, since the script began.
    pub is_disturbed: bool,
}

impl Circumstances {
    /// Whether one of its calls has failed.
    pub fn situation(&self) -> Situation {
        if self.errnos.is_empty() {
            Situation::Any
        } else {
            Situation::AfterError
        }
    }
}

const ENOMEM: i32 = 12;
const EFAULT: i32 = 14;
const EMFILE: i32 = 24;

/// The rules that a function has broken.
pub fn judge(
    function: &Function,
    returned: &Returned,
    around: &Circumstances,
) -> Vec<Violation<Cause>> {
    let stray = (!matches!(returned.status, 0 | -1))
        .then(|| STRAY_STATUS.broken(Cause::In(function.name(), Situation::Any)));
    judge_effect(function, returned, around)
        .into_iter()
        .chain(stray)
        .collect()
}

fn judge_effect(
    function: &Function,
    returned: &Returned,
    around: &Circumstances,
) -> Option<Violation<Cause>> {
    let broken = |rule: &'static crate::Rule, situation: Situation| {
        Some(rule.broken(Cause::In(function.name(), situation)))
    };
    let (first, last) = (around.truths.first()?, around.truths.last()?);
    let ever = |holds: &dyn Fn(&Truth) -> bool| around.truths.iter().any(holds);
    let text = String::from_iter(returned.values.iter().map(|byte| char::from(*byte as u8)));
    let shows = |text: String| ever(&|truth| truth.limit.as_ref() == Some(&text));
    let was_moved = |pid: &Pid| {
        ever(&|truth| truth.members.contains(pid))
            || (first.alive.contains(pid) && !last.alive.contains(pid))
    };
    let ran_out = around
        .errnos
        .iter()
        .any(|errno| [ENOMEM, EMFILE].contains(errno));
    let after = around.situation();
    match (returned.status, function) {
        _ if around.errnos.contains(&EFAULT) => broken(&NULL_PATH, Situation::Any),
        (0, Function::Instantiate) if !ever(&|truth| truth.exists) => {
            broken(&FALSE_CREATED, Situation::Any)
        }
        (0, Function::Delete) if !ever(&|truth| !truth.exists) => broken(&FALSE_DELETED, after),
        (0, Function::Move(_) | Function::AddPids(_)) if !function.pids().iter().all(was_moved) => {
            broken(&FALSE_MOVED, after)
        }
        (0, Function::WaitMoved(pid)) if !ever(&|truth| !truth.members.contains(pid)) => {
            broken(&FALSE_MOVED, after)
        }
        (0, Function::GetPids) => {
            let listed = BTreeSet::from_iter(returned.values.iter().map(|pid| *pid as Pid));
            let is_missing =
                |pid: &Pid| !listed.contains(pid) && !ever(&|truth| !truth.members.contains(pid));
            match first.members.iter().any(is_missing) {
                true => broken(&WRONG_CONTENTS, Situation::Missing),
                false if listed.len() < returned.values.len() => {
                    broken(&WRONG_CONTENTS, Situation::Twice)
                }
                false
                    if !listed
                        .iter()
                        .all(|pid| ever(&|truth| truth.members.contains(pid)))
                        && !around.is_disturbed =>
                {
                    broken(&WRONG_CONTENTS, Situation::Invented)
                }
                false => None,
            }
        }
        (0, Function::SetText(value)) if !shows(format!("{value}\n")) => {
            broken(&WRONG_CONTENTS, after)
        }
        (0, Function::SetNumber(value)) if !shows(format!("{value}\n")) => {
            broken(&WRONG_CONTENTS, after)
        }
        (0, Function::GetText) if !shows(text) => broken(&WRONG_CONTENTS, after),
        (0, Function::GetNumber) => match returned.values[..] {
            [u64::MAX] if shows("max\n".into()) => None,
            [number] if shows(format!("{number}\n")) => None,
            _ => broken(
                &WRONG_CONTENTS,
                if shows("max\n".into()) {
                    Situation::OfMax
                } else {
                    after
                },
            ),
        },
        (0, _) => None,
        _ if ran_out => None,
        (_, Function::Delete)
            if first.exists
                && around
                    .truths
                    .iter()
                    .rev()
                    .take(2)
                    .all(|truth| !truth.exists) =>
        {
            broken(&NEEDLESS_FAILURE, Situation::AlreadyDone)
        }
        _ if !around.is_disturbed && is_possible(function, first) => {
            let situation = if around.errnos.is_empty() {
                Situation::Undisturbed
            } else {
                Situation::AfterErrorUndisturbed
            };
            broken(&NEEDLESS_FAILURE, situation)
        }
        (_, Function::AddPids(pids))
            if last.exists
                && pids
                    .iter()
                    .any(|pid| last.alive.contains(pid) && !was_moved(pid)) =>
        {
            broken(&UNMOVED_REST, Situation::Any)
        }
        _ => None,
    }
}

/// Whether the kernel would let a function succeed.
fn is_possible(function: &Function, truth: &Truth) -> bool {
    let is_limit = |number: u64| number <= 1 << 22;
    truth.exists
        && match function {
            Function::Delete => truth.members.is_empty(),
            Function::Move(_) | Function::AddPids(_) => {
                function.pids().iter().all(|pid| truth.alive.contains(pid))
            }
            Function::WaitMoved(pid) => !truth.members.contains(pid),
            Function::SetText(text) => text == "max" || text.parse().is_ok_and(is_limit),
            Function::SetNumber(number) => is_limit(*number),
            Function::GetNumber => truth.limit.as_deref() != Some("max\n"),
            Function::Instantiate | Function::GetPids | Function::GetText => true,
            // A signal may end the wait for a lock, and there may be none to give back.
            Function::Lock | Function::Unlock => false,
        }
}
