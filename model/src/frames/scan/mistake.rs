//! A wrong rule, with what it yields and where the right value is.

use std::rc::Rc;

use super::judge::{Judge, truth};
use super::state::State;
use super::value::{Base, Value};
use crate::code::instruction::{LINK, Register, SP};
use crate::frames::row::Row;
use crate::frames::slot;

/// What one table gets wrong before one instruction.
#[derive(Clone)]
pub struct Mistake {
    /// The instruction's address, with its Thumb bit.
    pub pointer: u64,
    /// The name of the table's section.
    pub table: &'static str,
    /// What the table says there.
    pub row: Rc<Row>,
    /// One for each wrong slot.
    pub discrepancies: Vec<Discrepancy>,
    /// Whether the instruction is a call, and the rule is wrong once that has been made.
    pub is_during_call: bool,
    /// The function from whose start the path leads here.
    pub entry: u64,
    /// The last branch on that path.
    pub branch: Option<u64>,
}

/// One value that a caller does not get back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Discrepancy {
    /// Which.
    pub slot: usize,
    /// What the rule yields.
    pub claimed: Claimed,
    /// Where the right value is.
    pub location: Location,
}

/// A number of bytes, which may depend on SVE's vector length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Distance {
    /// The multiple of VG.
    pub granules: i16,
    /// The rest.
    pub bytes: i64,
}

/// What a wrong rule yields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claimed {
    /// What the caller had in this slot.
    Callers(usize),
    /// The return address, with a signature that the table does not mention.
    Signed,
    /// The return address, without the signature that the table says it has.
    Unsigned,
    /// An address this far from the caller's sp.
    Stack(Distance),
    /// An address whose distance from the caller's sp differs from one call to another.
    Moving,
    /// A word below sp.
    Exposed,
    /// The table says that there is no caller.
    Nothing,
    /// Something that the function has made or loaded, or that happens to be in memory.
    Other,
}

/// Where a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// It is this far from what is in a register.
    Register(usize, Distance),
    /// It is in memory, this far from the caller's sp.
    Frame(Distance),
    /// It is somewhere that a plain rule cannot describe.
    Elsewhere,
    /// The function has overwritten it, after copying it to somewhere that is not followed.
    Lost,
    /// The function has overwritten it, and kept no copy.
    Destroyed,
}

fn distance(to: Value, from: Value) -> Option<Distance> {
    let (granules, bytes) = to.difference(from)?;
    Some(Distance { granules, bytes })
}

impl Mistake {
    /// A bit for each wrong slot.
    pub fn slots(&self) -> u32 {
        self.discrepancies.iter().map(|one| 1 << one.slot).sum()
    }
}

impl Discrepancy {
    /// Whether it is of a callee-saved register that the function does not keep in its frame.
    pub(super) fn is_destroyed(&self) -> bool {
        slot::SAVED.contains(&self.slot)
            && matches!(self.location, Location::Lost | Location::Destroyed)
    }

    pub(super) fn new(judge: &Judge, slot: usize) -> Self {
        Self {
            slot,
            claimed: claimed(judge, slot),
            location: locate(judge.state, slot),
        }
    }
}

fn claimed(judge: &Judge, slot: usize) -> Claimed {
    let Some(claim) = judge.claim(slot) else {
        return Claimed::Nothing;
    };
    let Value::Exact { base, offset, .. } = claim.value else {
        return if claim.is_exposed {
            Claimed::Exposed
        } else {
            Claimed::Other
        };
    };
    let from_cfa = distance(claim.value, truth(judge.state.arch, slot::SP));
    match (base, from_cfa) {
        _ if claim.is_exposed => Claimed::Exposed,
        (_, Some(distance)) => Claimed::Stack(distance),
        (Base::Moved(_), _) => Claimed::Moving,
        _ if offset != 0 => Claimed::Other,
        (Base::SignedReturnAddress, _) if slot == slot::LINK => Claimed::Signed,
        (Base::SignedReturnAddress, _) => Claimed::Callers(slot::LINK),
        (Base::Entry(LINK), _) if slot == slot::LINK => Claimed::Unsigned,
        (Base::Entry(register), _) => Claimed::Callers(register.into()),
        _ => Claimed::Other,
    }
}

fn locate(state: &State, slot: usize) -> Location {
    let (wanted, cfa) = (truth(state.arch, slot), truth(state.arch, slot::SP));
    let is_wanted = |value: Value| match slot {
        slot::SP => value.base() == Some(Base::Entry(SP)),
        _ => value.base().is_some() && value.candidates() == 1 << slot,
    };
    let holders = [slot, slot::FP].into_iter().chain(state.arch.slots());
    let mut holders = holders.filter(|holder| is_wanted(state.get(*holder as Register)));
    if let Some(holder) = holders.next() {
        let none = Distance {
            granules: 0,
            bytes: 0,
        };
        let offset = distance(wanted, state.get(holder as Register));
        return Location::Register(holder, offset.unwrap_or(none));
    }
    let stored = state.words().iter().find(|word| is_wanted(word.value));
    let in_frame = stored.and_then(|word| distance(word.address, cfa));
    match in_frame {
        Some(distance) if slot != slot::SP => Location::Frame(distance),
        _ if stored.is_some() => Location::Elsewhere,
        _ if state.hidden >> slot & 1 == 1 => Location::Lost,
        _ => Location::Destroyed,
    }
}
