//! A run's journal as a picture.

use understudy_model::machine::journal::Entry;

use crate::report::{Moment, Picture};

/// How many entries are shown before and after each fault, and at the end.
const CONTEXT: usize = 10;
/// The most entries in a loop that is folded.
const LOOP_LEN_MAX: usize = 8;

const GAP: &str = "…";

fn moment<State, Event>(entry: &Entry<State, Event>) -> Moment {
    Moment {
        // Finer steps would show how often a runtime has looked at the clock.
        seconds: (entry.time.as_secs_f64() * 10.0).floor() / 10.0,
        actor: entry.actor.clone(),
        text: entry.what.clone(),
        result: entry.result.clone(),
        concerns: entry.concerns.clone(),
    }
}

fn gap(before: &Moment, text: String) -> Moment {
    Moment {
        seconds: before.seconds,
        actor: Some(GAP.into()),
        text,
        result: String::new(),
        concerns: None,
    }
}

pub fn of<State, Event>(entries: &[Entry<State, Event>]) -> Vec<Moment> {
    let (mut folded, mut rest) = (Vec::new(), entries);
    while let Some(first) = rest.first() {
        let same = |(a, b): &(&Entry<State, Event>, &Entry<State, Event>)| {
            (&a.what, &a.result, &a.concerns) == (&b.what, &b.result, &b.concerns)
        };
        let rounds = |len: usize| {
            rest.iter()
                .zip(rest.iter().skip(len))
                .take_while(same)
                .count()
                / len
        };
        let (len, repeats) = (1..=LOOP_LEN_MAX)
            .map(|len| (len, rounds(len)))
            .find(|(_, repeats)| *repeats > 1)
            .unwrap_or((1, 0));
        folded.extend(rest[..len].iter().map(moment));
        folded.extend((repeats > 0).then(|| {
            gap(
                &moment(first),
                format!("the last {len} again, {repeats} times"),
            )
        }));
        rest = &rest[len * (repeats + 1)..];
    }
    let is_near_fault = |index: usize| {
        folded[index.saturating_sub(CONTEXT)..]
            .iter()
            .take(2 * CONTEXT)
            .any(|near| near.actor.is_none())
    };
    let marked = Vec::from_iter(
        folded
            .iter()
            .enumerate()
            .map(|(index, one)| (index + CONTEXT >= folded.len() || is_near_fault(index), one)),
    );
    let stretches = marked
        .chunk_by(|a, b| a.0 == b.0)
        .flat_map(|stretch| match stretch {
            [(false, first), _, ..] => vec![gap(first, format!("{} more lines", stretch.len()))],
            _ => stretch.iter().map(|(_, one)| (*one).clone()).collect(),
        });
    stretches.collect()
}

/// A timeline with a column for each task, and one for everybody else if they do anything.
pub fn in_columns(moments: Vec<Moment>) -> Picture {
    const OTHERS: &str = "meanwhile";
    let task_of = |moment: &Moment| {
        moment
            .concerns
            .clone()
            .or(moment.actor.clone())
            .filter(|actor| actor != GAP)
    };
    let mut heading = vec!["time".to_owned()];
    for task in moments.iter().filter_map(task_of) {
        if !heading.contains(&task) {
            heading.push(task);
        }
    }
    if moments
        .iter()
        .any(|moment| moment.actor.is_none() && moment.concerns.is_none())
    {
        heading.push(OTHERS.into());
    }
    let mut rows = vec![heading.clone()];
    for moment in moments {
        let task = match task_of(&moment) {
            Some(task) => task,
            None if moment.actor.is_some() => heading[1].clone(),
            None => OTHERS.into(),
        };
        let text = match moment.actor.as_deref() {
            None => format!(">>> {}", moment.text),
            Some(GAP) => format!("{GAP} {}", moment.text),
            Some(_) => format!("{} -> {}", moment.text, moment.result),
        };
        let cell = |column: &String| {
            if *column == task {
                text.clone()
            } else {
                String::new()
            }
        };
        let mut row = Vec::from_iter(heading.iter().map(cell));
        row[0] = format!("{:.1} s", moment.seconds);
        rows.push(row);
    }
    Picture::Table { rows }
}
