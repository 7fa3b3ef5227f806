//! Every call, once and twice, on every target, and once with every early fault. Longer scripts at random.

use understudy_model::Fault;
use understudy_model::cgroup::contract::Function::{self, *};
use understudy_model::cgroup::system::FAULTS;
use understudy_model::machine::Choice;

use super::{FIRST_MEMBER, GONE, MEMBERS_MAX, OUTSIDE, Script, Target};
use crate::cgroup::{Kernel, Layout};
use crate::engine::Choices;

const TARGETS: [Target; 6] = [
    Target::Cgroup(0),
    Target::Cgroup(1),
    Target::Cgroup(2),
    Target::Cgroup(MEMBERS_MAX),
    Target::Nothing,
    Target::File,
];
/// In the enumeration, a fault comes at one of its first opportunities.
const OPPORTUNITIES: u16 = 2;

pub fn functions() -> Vec<Function> {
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
    let (functions, [more_calls, more_faults]) =
        (functions(), [(); 2].map(|()| choices.sometimes(3) as usize));
    let first = &functions[choices.each(functions.len() as u16) as usize];
    let target = choices.each_of(&TARGETS);
    // Who is in the cgroup matters most to a call that lists it.
    let lists = matches!(first, Delete | GetPids | WaitMoved(_));
    let has_faults = target == Target::Cgroup(0) || (lists && matches!(target, Target::Cgroup(_)));
    let variation = choices.each(if has_faults {
        2 + FAULTS.len() as u16 * OPPORTUNITIES
    } else {
        2
    }) as usize;
    let then_vanishes = choices.each_if(target == Target::Cgroup(1) && variation > 1, 2) == 1;

    let mut calls = vec![first.clone(); if variation == 1 { 2 } else { 1 }];
    let choice = |fault: Fault, index: usize| Choice::new(fault, index as u32 + 1);
    let opportunities = usize::from(OPPORTUNITIES);
    let early = variation
        .checked_sub(2)
        .map(|index| choice(FAULTS[index / opportunities], index % opportunities));
    let mut faults = Vec::from_iter(
        early
            .into_iter()
            .chain(then_vanishes.then(|| choice(Fault::Vanish, 0))),
    );
    for extra in 0..2 {
        let [call, fault, index] =
            [functions.len(), FAULTS.len(), 4].map(|count| choices.any(count as u64) as usize);
        calls.extend((extra < more_calls).then(|| functions[call].clone()));
        faults.extend((extra < more_faults).then(|| choice(FAULTS[fault], index)));
    }
    Script {
        kernel,
        layout,
        target,
        calls,
        faults,
    }
}
