//! Timelines of races, and scripts on which the model and a kernel differ.

use understudy_model::Violation;
use understudy_model::cgroup::MOUNT_POINT;
use understudy_model::cgroup::cause::{Cause, Situation};
use understudy_model::cgroup::race::{Attempt, Call, Ending, Event, Race, Start};
use understudy_model::cgroup::script::{Bytes, Op, Outcome, Prediction, Trace};

use super::{Duty, case, tree};
use crate::engine::Description;
use crate::report::{Line, Picture};

/// The most steps before a difference, and the most calls of a protocol, that are shown.
const STEPS_SHOWN: usize = 40;

fn situation(race: &Race) -> String {
    let start = match race.start {
        Start::Outside => "is outside the cgroup",
        Start::Inside => "is in the cgroup",
        Start::Draining => "has been killed, and its last thread is still in the cgroup",
    };
    format!(
        "kernel {}, layout {}; at the start, process 2 {start}",
        race.kernel, race.layout
    )
}

fn with_fault(event: Event) -> String {
    format!("{}: {event}", event.fault())
}

pub fn schedule(race: &Race) -> Picture {
    let events = race
        .schedule
        .iter()
        .map(|(calls, event)| [calls.to_string(), with_fault(*event)]);
    Picture::table(
        ["after calls", "what happens"],
        [["0".into(), situation(race)]].into_iter().chain(events),
    )
}

pub fn race(race: &Race, attempt: &Attempt, violation: &Violation<Cause>) -> Description {
    let mut rows = Vec::new();
    let history = race.replay(&attempt.calls);
    for moment in history.iter().take(STEPS_SHOWN) {
        rows.extend(
            moment
                .events
                .iter()
                .map(|(event, _)| [String::new(), String::new(), with_fault(*event)]),
        );
        let (call, result) = match (&moment.call, &moment.result) {
            (Call::Sleep, _) => ("sleep".into(), String::new()),
            (Call::Op(op), Err(refusal)) => (op.to_string(), refusal.errno.to_string()),
            (Call::Op(op @ (Op::ReadFrom(..) | Op::CgroupsOf(_))), Ok(text)) => {
                (op.to_string(), format!("{:?}", Bytes::from(text)))
            }
            (Call::Op(op), Ok(_)) => (op.to_string(), "ok".into()),
        };
        rows.push([
            call.replace(&format!("{MOUNT_POINT}/"), ""),
            result,
            String::new(),
        ]);
    }
    rows.extend(
        history
            .get(STEPS_SHOWN..)
            .filter(|rest| !rest.is_empty())
            .map(|rest| {
                [
                    format!("{} more calls", rest.len()),
                    String::new(),
                    String::new(),
                ]
            }),
    );
    let (ending, summary) = match (attempt.ending, race.duty) {
        (Ending::NullRead, duty) => (
            "reads through a null pointer",
            format!("crashes in `{}`", duty.name()),
        ),
        (Ending::Returns(true), Duty::Delete) => (
            "returns success",
            "says that a cgroup is gone, and it is not".into(),
        ),
        (Ending::Returns(true), Duty::Move) => (
            "returns success",
            "says that a process is in the cgroup, and it is not".into(),
        ),
        (Ending::Returns(true), _) => (
            "returns success",
            "says that a process has left the cgroup, and it has not".into(),
        ),
        (Ending::Returns(false), duty) => {
            let why = if matches!(violation.cause, Cause::In(_, Situation::Undisturbed)) {
                "nothing is in its way"
            } else {
                "the job is done"
            };
            (
                "returns failure",
                format!("fails in `{}`, although {why}", duty.name()),
            )
        }
    };
    rows.push([ending.into(), String::new(), String::new()]);
    Description {
        summary,
        pictures: [Picture::table(["the protocol", "gets", "meanwhile"], rows)]
            .into_iter()
            .chain(
                history
                    .last()
                    .map(|last| tree::picture(&last.after, "at the end")),
            )
            .collect(),
        notes: vec![situation(race)],
    }
}

pub fn difference(trace: &Trace, predicted: &[Prediction]) -> Description {
    let at = case::first_difference(trace, predicted).unwrap_or_default();
    let (last, first) = (&trace.steps[at], at.saturating_sub(STEPS_SHOWN));
    let mut lines =
        Vec::from_iter((first > 0).then(|| Line::new(format!("({first} earlier operations)"))));
    lines.extend(
        trace.steps[first..at]
            .iter()
            .map(|step| match &step.kernel {
                Outcome::Ok(bytes) if bytes.0.is_empty() => Line::new(step.op.to_string()),
                outcome => Line::new(format!("{} -> {outcome}", step.op)),
            }),
    );
    let label = contrast(
        &predicted[at].mask.apply(last.kernel.clone()),
        &predicted[at].outcome,
    );
    let followed = trace.world.kernel_version().release();
    lines.push(Line {
        text: last.op.to_string(),
        label: Some(label),
    });
    Description {
        summary: format!(
            "differs from Linux {} on `{}`",
            trace.release,
            case::topic(&trace.steps[..=at])
        ),
        pictures: vec![Picture::Listing { lines }],
        notes: Vec::from_iter(
            (trace.release != followed).then(|| format!("the model follows {followed}")),
        ),
    }
}

/// Of two long texts, the first lines that differ.
fn contrast(kernel: &Outcome, model: &Outcome) -> String {
    if let (Outcome::Ok(real), Outcome::Ok(own)) = (kernel, model)
        && real.0.len().max(own.0.len()) > 60
    {
        let [mut real, mut own] = [real, own].map(|text| {
            text.0
                .split_inclusive(|byte| *byte == b'\n')
                .map(Bytes::from)
        });
        let pairs = std::iter::repeat_with(|| {
            (
                real.next().unwrap_or_default(),
                own.next().unwrap_or_default(),
            )
        });
        let (line, (real, own)) = (1..)
            .zip(pairs)
            .find(|(_, (real, own))| real != own)
            .expect("the texts differ");
        return format!("on line {line}, the kernel gives {real:?}, and the model {own:?}");
    }
    format!("the kernel gives {kernel}, and the model {model}")
}
