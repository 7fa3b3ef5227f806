//! Judges what a protocol says by the states that the kernel really went through.

use super::stage::PID;
use super::{Call, Duty, Moment, Race, Start};
use crate::Violation;
use crate::cgroup::Layout;
use crate::cgroup::cause::{Cause, Situation};
use crate::cgroup::errno::EMFILE;
use crate::cgroup::paths::Node;
use crate::cgroup::rules::{FALSE_DELETED, FALSE_MOVED, NEEDLESS_FAILURE};
use crate::cgroup::script::Op;
use crate::cgroup::state::Cgroupfs;

/// How far a duty is done in one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Progress {
    /// Success would be a lie.
    Undone,
    /// The process is on its way out, so either answer is right.
    Moot,
    /// Anybody who looks can tell.
    Done,
}

/// Looks at the kernel's own records, and not at what its files show.
pub fn progress(race: &Race, fs: &Cgroupfs) -> Progress {
    let members = match fs.resolve(&race.cgroup()) {
        Ok(Node::Cgroup(id)) => Some(Vec::from_iter(fs[id].members.live_tasks())),
        _ => None,
    };
    let is_ending = fs.tasks.get(&PID).is_some_and(|task| task.is_exiting());
    let is_inside = members
        .iter()
        .flatten()
        .any(|thread| fs.tasks[thread].process == PID);
    match race.duty {
        Duty::Delete if members.is_none() => Progress::Done,
        Duty::WaitUntilMoved if !is_inside => Progress::Done,
        Duty::Move | Duty::WaitUntilMoved if is_ending => Progress::Moot,
        Duty::Move if is_inside => Progress::Done,
        _ => Progress::Undone,
    }
}

/// The best that was true at any time during these calls.
pub fn best_progress(race: &Race, history: &[Moment]) -> Progress {
    let states = history.iter().flat_map(|moment| {
        moment
            .events
            .iter()
            .map(|(_, fs)| fs)
            .chain([&moment.after])
    });
    states
        .map(|fs| progress(race, fs))
        .fold(progress(race, &race.initial_state()), Progress::max)
}

/// Whether the duty has been done ever since the last call that named a path.
pub fn was_plain_to_see(race: &Race, history: &[Moment]) -> bool {
    let looks = |moment: &Moment| matches!(&moment.call, Call::Op(op) if op.slot().is_none() || matches!(op, Op::Open(..)));
    let Some((look, later)) = history
        .iter()
        .rposition(looks)
        .and_then(|last| history[last..].split_first())
    else {
        return false;
    };
    let states = later.iter().flat_map(|moment| {
        moment
            .events
            .iter()
            .map(|(_, fs)| fs)
            .chain([&moment.after])
    });
    states
        .chain([&look.after])
        .all(|fs| progress(race, fs) == Progress::Done)
}

/// The rule that an answer breaks.
pub fn judge(race: &Race, history: &[Moment], says_done: bool) -> Option<Violation<Cause>> {
    let duty = race.duty.name();
    if says_done {
        let rule = if race.duty == Duty::Delete {
            &FALSE_DELETED
        } else {
            &FALSE_MOVED
        };
        let has_failed_call = history.iter().any(|moment| moment.result.is_err());
        let situation = if has_failed_call {
            Situation::AfterError
        } else {
            Situation::Unfounded
        };
        let cause = Cause::In(duty, situation);
        return (best_progress(race, history) == Progress::Undone).then(|| rule.broken(cause));
    }
    let is_possible = match (race.duty, race.start) {
        (Duty::Move, start) => start != Start::Draining,
        // v1 lists a process until its last thread has gone, so nobody can tell that waiting would help.
        (_, Start::Draining) => race.layout != Layout::V1,
        (_, start) => start == Start::Outside,
    };
    if history.iter().any(|moment| {
        moment
            .result
            .as_ref()
            .is_err_and(|refusal| refusal.errno == EMFILE)
    }) {
        None
    } else if is_possible && history.iter().all(|moment| moment.events.is_empty()) {
        Some(NEEDLESS_FAILURE.broken(Cause::In(duty, Situation::Undisturbed)))
    } else {
        was_plain_to_see(race, history)
            .then(|| NEEDLESS_FAILURE.broken(Cause::In(duty, Situation::AlreadyDone)))
    }
}
