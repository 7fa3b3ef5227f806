//! Scripts, and races: every pair of events at every two of the first calls, and longer schedules at random.

use understudy_model::cgroup::race::{Event, Race, Start};

use super::case::Input;
use super::{Duty, Kernel, Layout, helpers};
use crate::engine::Choices;

const EVENTS_ENUMERATED: usize = 2;
const EVENTS_MAX: usize = 6;
/// More than one round of any built-in protocol.
const CALLS_ENUMERATED: u16 = 10;

pub fn draw(choices: &mut Choices) -> Input {
    let kind = choices.each(Duty::ALL.len() as u16 + 1) as usize;
    // A script takes a real library a hundred times as long as a race takes a model, so few are random.
    let duty = Duty::ALL
        .get(kind)
        .or(Some(&Duty::WaitUntilMoved).filter(|_| choices.any(10) > 0));
    let layout = Layout::ALL[choices.sometimes(Layout::ALL.len() as u64) as usize];
    let others = Kernel::ALL
        .iter()
        .copied()
        .filter(|kernel| *kernel != Kernel::default());
    let kernel = [Kernel::default()]
        .into_iter()
        .chain(others)
        .nth(choices.sometimes(Kernel::ALL.len() as u64) as usize);
    let kernel = kernel.unwrap_or_default();
    match duty {
        Some(duty) => Input::Race(race(choices, *duty, kernel, layout)),
        None => Input::Script(helpers::generate::draw(choices, kernel, layout)),
    }
}

fn race(choices: &mut Choices, duty: Duty, kernel: Kernel, layout: Layout) -> Race {
    let count = choices.each(EVENTS_ENUMERATED as u16 + 1)
        + choices.sometimes((EVENTS_MAX - EVENTS_ENUMERATED) as u64 + 1);
    let start = choices.each_of(Start::ALL);
    let mut calls = 0;
    let schedule = (0..count as usize).map(|index| {
        let is_enumerated = index < EVENTS_ENUMERATED;
        calls += choices.each_if(
            is_enumerated,
            if is_enumerated {
                CALLS_ENUMERATED - calls
            } else {
                CALLS_ENUMERATED
            },
        ) as u16;
        let kinds = Event::ALL.len() as u16;
        (
            calls,
            Event::ALL[if is_enumerated {
                choices.each(kinds)
            } else {
                choices.any(kinds.into())
            } as usize],
        )
    });
    Race {
        duty,
        kernel,
        layout,
        start,
        schedule: schedule.collect(),
    }
}
