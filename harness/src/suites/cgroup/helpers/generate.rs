//! Every call, once and twice, on every target, and once with every early fault. Longer scripts at random.

use understudy_model::cgroup::contract::Function::{self, *};
use understudy_sim::cgroup::FAULTS;
use understudy_sim::choices::Choice;

use super::{FIRST_MEMBER, GONE, MEMBERS_MAX, OUTSIDE, Script, Target};
use crate::cgroup::{Kernel, Layout};
use crate::engine::Choices;

const TARGETS: [Target; 5] =
    [Target::Cgroup(0), Target::Cgroup(2), Target::Cgroup(MEMBERS_MAX), Target::Nothing, Target::File];
/// In the enumeration, a fault comes at one of its first opportunities.
const OPPORTUNITIES: u16 = 2;

fn functions() -> Vec<Function> {
    let [one, other] = OUTSIDE;
    let mut all = vec![
        Instantiate,
        Delete,
        GetPids,
        Lock,
        Unlock,
        GetText,
        GetNumber,
        Move(one),
        Move(GONE),
        WaitMoved(FIRST_MEMBER),
    ];
    all.extend([
        AddPids(vec![one, other]),
        AddPids(vec![GONE, one]),
        SetText("7".into()),
        SetText("many".into()),
        SetNumber(7),
        SetNumber(1 << 40),
    ]);
    all
}

pub fn draw(choices: &mut Choices, kernel: Kernel, layout: Layout) -> Script {
    let functions = functions();
    let first = choices.each(functions.len() as u16) as usize;
    let target = choices.each_of(&TARGETS);
    // A crowd is slow, and matters only to a call that lists it.
    let lists = matches!(functions[first], Delete | GetPids | WaitMoved(_));
    let has_faults = matches!(target, Target::Cgroup(members) if members < MEMBERS_MAX || lists);
    let variation = choices.each(if has_faults { 2 + FAULTS.len() as u16 * OPPORTUNITIES } else { 2 }) as usize;
    let mut calls = vec![functions[first].clone(); if variation == 1 { 2 } else { 1 }];
    let choice =
        |index: usize, nth: u64| Choice { fault: FAULTS[index].into(), nth: nth as u32 + 1, at: String::new() };
    let opportunities = usize::from(OPPORTUNITIES);
    let mut faults = Vec::from_iter(
        variation.checked_sub(2).map(|index| choice(index / opportunities, (index % opportunities) as u64)),
    );
    for _ in 0..2 {
        let [call, fault] =
            [functions.len(), FAULTS.len()].map(|count| (choices.sometimes(count as u64 + 1) as usize).checked_sub(1));
        let nth = choices.any(4);
        calls.extend(call.map(|index| functions[index].clone()));
        faults.extend(fault.map(|index| choice(index, nth)));
    }
    Script { kernel, layout, target, calls, faults }
}
