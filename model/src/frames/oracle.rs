//! Compares what a table or a walker claims with the calls that were made.

use super::row::Recovered;
use super::rules::{BOGUS_FRAME, DUPLICATE_FRAME, MISSING_FRAME};
use super::rules::{WRONG_RETURN_ADDRESS, WRONG_SAVED_REGISTER, WRONG_STACK_POINTER};
use super::shadow::{Call, SAVED_SLOTS};
use super::{Arch, Backtrace, Registers, Sample, slot};
use crate::Rule;

/// A frame this close to the true one is that frame, miscalculated, unless it was found somewhere.
const NEAR: u64 = 8;

/// A bit for each slot that a table gets wrong. A register that it gives up is not wrong.
#[inline]
pub fn wrong_slots(truth: &Call, claimed: &Recovered) -> u32 {
    if claimed.call == *truth {
        return claimed.unreadable | claimed.undefined & (1 << slot::LINK | 1 << slot::SP);
    }
    let differs = |slot: &usize| match claimed.get(*slot) {
        Some(value) => value != truth.0[*slot],
        None => claimed.undefined >> slot & 1 == 0 || *slot >= slot::SP,
    };
    (0..slot::SCRATCH)
        .filter(differs)
        .map(|slot| 1 << slot)
        .sum()
}

/// The same for the first function of a stack, at which an unwinder must stop. A return address of zero stops one too.
pub fn wrong_slots_at_bottom(claimed: &Recovered) -> u32 {
    if claimed.is_outermost() || claimed.get(slot::LINK) == Some(0) {
        0
    } else {
        1 << slot::LINK
    }
}

/// Those of some slots in which a table has the values of a state that the CPU reaches later.
pub fn foreseen_slots(slots: u32, claimed: &Recovered, later: &Registers) -> u32 {
    let is_foreseen = |slot: &usize| match (*slot, claimed.get(*slot)) {
        (slot::LINK, Some(pc)) => later.arch.code_address(pc) == later.pc,
        (_, value) => value == Some(later.slots[*slot]),
    };
    (0..slot::SCRATCH)
        .filter(|slot| slots >> slot & 1 == 1)
        .filter(is_foreseen)
        .map(|slot| 1 << slot)
        .sum()
}

/// The rules behind [`wrong_slots`], each with its slots.
pub fn rules_of(wrong: u32) -> impl Iterator<Item = (&'static Rule, u32)> {
    let rules = [
        (&WRONG_RETURN_ADDRESS, 1 << slot::LINK),
        (&WRONG_STACK_POINTER, 1 << slot::SP),
        (&WRONG_SAVED_REGISTER, SAVED_SLOTS),
    ];
    rules
        .into_iter()
        .map(move |(rule, slots)| (rule, wrong & slots))
        .filter(|(_, slots)| *slots != 0)
}

/// One way in which a backtrace is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The rule that it breaks.
    pub rule: &'static Rule,
    /// What kind of mistake it is.
    pub kind: Mistake,
    /// The position of the true caller that was due.
    pub depth: usize,
}

crate::names! {
    /// A kind of mistake in a backtrace.
    pub enum Mistake {
        /// The frame is the link register, which no longer holds the function's own return address.
        StaleLink = "stale-link",
        /// The frame is an address in the stack.
        StackAddress = "stack-address",
        /// The frame is anything else.
        NoCaller = "no-caller",
        /// The frame keeps its signature.
        Signature = "signature",
        /// The frame is a few bytes from the true one.
        Near = "near",
        /// The frame is the one before it.
        Repeats = "repeats",
        /// The walk goes on with a later caller.
        Skips = "skips",
        /// The walk ends.
        Stops = "stops",
        /// A register of the caller has the wrong value.
        Restored = "restored",
    }
}

/// One line of a comparison: a true caller, a claimed one, or both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair {
    /// The true return address.
    pub truth: Option<u64>,
    /// The claimed one.
    pub claimed: Option<u64>,
    /// What is wrong.
    pub fault: Option<Fault>,
}

fn claimed<'a>(sample: &Sample, backtrace: &'a Backtrace) -> &'a [u64] {
    let callers = backtrace
        .callers
        .strip_suffix(&[0])
        .unwrap_or(&backtrace.callers);
    &callers[..callers.len().min(sample.depth_max)]
}

/// Whether a walker could have picked an address up from the link register or the stack.
fn is_lying_about(sample: &Sample, address: u64) -> bool {
    let words = (0..sample.stack.bytes.len() as u64)
        .step_by(2)
        .filter_map(|offset| sample.word(sample.stack.address + offset));
    words
        .chain(sample.registers.lr())
        .any(|word| sample.arch().code_address(word) == address)
}

/// Lines a backtrace up with the truth.
pub fn align(sample: &Sample, backtrace: &Backtrace) -> Vec<Pair> {
    let (arch, truth) = (sample.arch(), &sample.truth.callers);
    let due = |depth: usize| truth.get(depth).map(|caller| arch.code_address(caller.pc));
    let (mut pairs, mut depth) = (Vec::with_capacity(truth.len() + 1), 0);
    for (index, &frame) in claimed(sample, backtrace).iter().enumerate() {
        let address = arch.code_address(frame);
        if depth == truth.len() && sample.truth.goes_on {
            break;
        }
        let repeats =
            due(depth) != Some(address) && depth.checked_sub(1).and_then(due) == Some(address);
        let found = (depth..truth.len())
            .find(|later| due(*later) == Some(address))
            .filter(|_| !repeats);
        for skipped in truth.iter().take(found.unwrap_or(0)).skip(depth) {
            let fault = Some(Fault {
                rule: &MISSING_FRAME,
                kind: Mistake::Skips,
                depth,
            });
            pairs.push(Pair {
                truth: Some(skipped.pc),
                claimed: None,
                fault,
            });
        }
        depth = found.unwrap_or(depth);
        let is_link = index == 0
            && sample.registers.lr().map(|link| arch.code_address(link)) == Some(address);
        let is_near = found.is_none()
            && !repeats
            && due(depth).is_some_and(|due| due.abs_diff(address) <= NEAR)
            && !is_lying_about(sample, address);
        let fault = match () {
            () if found.is_some() => (arch == Arch::Aarch64 && frame != address)
                .then_some((&WRONG_RETURN_ADDRESS, Mistake::Signature)),
            () if repeats => Some((&DUPLICATE_FRAME, Mistake::Repeats)),
            () if is_near => Some((&WRONG_RETURN_ADDRESS, Mistake::Near)),
            () if is_link => Some((&BOGUS_FRAME, Mistake::StaleLink)),
            () if sample.stack.contains(address) => Some((&BOGUS_FRAME, Mistake::StackAddress)),
            () => Some((&BOGUS_FRAME, Mistake::NoCaller)),
        };
        let matched = (found.is_some() || is_near).then(|| truth[depth].pc);
        let fault = fault.map(|(rule, kind)| Fault { rule, kind, depth });
        pairs.push(Pair {
            truth: matched,
            claimed: Some(frame),
            fault,
        });
        depth += usize::from(matched.is_some());
    }
    let is_excused = backtrace.unsure
        || sample.truth.corruption.is_some()
        || claimed(sample, backtrace).len() == sample.depth_max;
    let fault = (!is_excused).then_some(Fault {
        rule: &MISSING_FRAME,
        kind: Mistake::Stops,
        depth,
    });
    pairs.extend(truth[depth..].iter().map(|caller| Pair {
        truth: Some(caller.pc),
        claimed: None,
        fault,
    }));
    pairs
}

/// The first caller's true value in a slot.
pub fn true_value(sample: &Sample, slot: usize) -> Option<u64> {
    let caller = sample.truth.callers.first()?;
    if slot == slot::SP {
        Some(caller.sp)
    } else {
        sample.truth.saved.get(slot).copied()
    }
}

/// What a backtrace comes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Judgement {
    /// The first fault of each rule and kind.
    pub faults: Vec<Fault>,
    /// Whether it has every caller, and no fault.
    pub is_exact: bool,
}

/// Judges a backtrace. The error names a register that it cannot restore.
pub fn judge(sample: &Sample, backtrace: &Backtrace) -> Result<Judgement, String> {
    let pairs = align(sample, backtrace);
    let mut all = Vec::from_iter(pairs.iter().filter_map(|pair| pair.fault));
    for (name, value) in &backtrace.restored {
        let slot = sample
            .arch()
            .slot_named(name)
            .filter(|slot| *slot <= slot::SP);
        let slot = slot.ok_or_else(|| {
            format!(
                "`{name:.40}` is neither sp nor callee-saved on {}",
                sample.arch()
            )
        })?;
        if true_value(sample, slot).is_some_and(|truth| truth != value.0) {
            all.extend(rules_of(1 << slot).map(|(rule, _)| Fault {
                rule,
                kind: Mistake::Restored,
                depth: 0,
            }));
        }
    }
    let mut faults: Vec<Fault> = Vec::new();
    for fault in all {
        if !faults
            .iter()
            .any(|known| known.kind == fault.kind && std::ptr::eq(known.rule, fault.rule))
        {
            faults.push(fault);
        }
    }
    Ok(Judgement {
        is_exact: faults.is_empty() && pairs.iter().all(|pair| pair.claimed.is_some()),
        faults,
    })
}
