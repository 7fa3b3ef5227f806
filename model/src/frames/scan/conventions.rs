//! Private calling conventions: a function may destroy a callee-saved register that none of its callers needs back.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Landmarks;
use super::mistake::Mistake;
use super::state::State;
use super::value::{SAVED, Slots};
use crate::frames::row::{Cfa, Place, Row};
use crate::frames::slot;

/// Which callee-saved registers a call needs to be given back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reliance {
    /// They have not been saved, so it is up to the caller's own caller whether they matter.
    pub for_caller: Slots,
    /// The caller's frame is found through them.
    pub for_itself: Slots,
}

impl Reliance {
    pub fn on_all() -> Self {
        Self {
            for_caller: SAVED,
            for_itself: 0,
        }
    }

    /// A row needs every callee to give back the registers that it reads as they are.
    pub fn of_row(row: &Row) -> Self {
        let mut reliance = Self::on_all();
        if let Cfa::Offset(base @ ..slot::SP, _) = row.cfa {
            reliance.for_itself |= 1 << base;
        }
        for (slot, place) in &row.places {
            reliance.for_caller &= !(1 << slot);
            if let Place::Register(holder @ ..slot::SP) = place {
                reliance.for_itself |= 1 << holder;
            }
        }
        reliance
    }

    /// That of code with no table.
    pub fn of_state(state: &State) -> Self {
        let mut reliance = Self::on_all();
        for word in state.words() {
            reliance.for_caller &= !word.value.candidates();
        }
        reliance
    }
}

/// A call or a tail call, between the starts of two functions.
pub struct Call {
    pub caller: u64,
    pub callee: u64,
    pub reliance: Reliance,
}

/// Removes what is only a private convention, and returns the instructions of which that cannot be told.
///
/// `changed_by` gives the registers with which a function returns changed.
pub fn excuse(
    mistakes: &mut Vec<Mistake>,
    calls: &[Call],
    landmarks: &Landmarks,
    changed_by: impl Fn(u64) -> Slots,
) -> Vec<u64> {
    let mut destroyed_by = FxHashMap::<u64, Slots>::default();
    for mistake in mistakes.iter() {
        let destroyed = destroyed_by
            .entry(mistake.entry)
            .or_insert_with(|| changed_by(mistake.entry));
        for discrepancy in mistake
            .discrepancies
            .iter()
            .filter(|one| one.is_destroyed())
        {
            *destroyed |= 1 << discrepancy.slot;
        }
    }
    if destroyed_by.is_empty() {
        return Vec::new();
    }
    let outer_calls = calls.iter().filter(|call| call.caller != call.callee);
    let called = FxHashSet::from_iter(outer_calls.map(|call| call.callee));
    // A global function that nothing here calls is there for code that has not been seen.
    let uncalled = landmarks
        .public
        .iter()
        .filter(|function| !called.contains(function));
    let exported = FxHashSet::from_iter(uncalled.chain(&landmarks.exported).copied());
    let needed = needed(calls, &called, &exported, &destroyed_by);

    let mut undecided = Vec::new();
    for mistake in mistakes.iter_mut() {
        let entry = mistake.entry;
        if exported.contains(&entry) {
            continue;
        }
        let excused = destroyed_by[&entry] & !needed.get(&entry).unwrap_or(&0);
        let count = mistake.discrepancies.len();
        mistake
            .discrepancies
            .retain(|one| excused >> one.slot & 1 == 0);
        if mistake.discrepancies.len() < count && !called.contains(&entry) {
            undecided.push(mistake.pointer);
        }
    }
    mistakes.retain(|mistake| !mistake.discrepancies.is_empty());
    undecided
}

/// The registers that some chain of callers needs each function to give back.
fn needed(
    calls: &[Call],
    called: &FxHashSet<u64>,
    exported: &FxHashSet<u64>,
    destroyed_by: &FxHashMap<u64, Slots>,
) -> FxHashMap<u64, Slots> {
    let mut callees = FxHashMap::<u64, Vec<&Call>>::default();
    for call in calls {
        callees.entry(call.caller).or_default().push(call);
    }
    // A function that is only called through pointers is taken to owe whatever it keeps itself.
    let mut needed = FxHashMap::default();
    for function in callees.keys() {
        if exported.contains(function) {
            needed.insert(*function, SAVED);
        } else if !called.contains(function) {
            needed.insert(*function, SAVED & !destroyed_by.get(function).unwrap_or(&0));
        }
    }
    let mut pending = Vec::from_iter(callees.keys().copied());
    while let Some(caller) = pending.pop() {
        let owed = needed.get(&caller).copied().unwrap_or(0);
        for call in callees.get(&caller).into_iter().flatten() {
            let more = call.reliance.for_caller & owed | call.reliance.for_itself;
            let known = needed.entry(call.callee).or_default();
            if more & !*known != 0 {
                *known |= more;
                pending.push(call.callee);
            }
        }
    }
    needed
}
