//! Judges one relocated instruction by what it computes.

use super::reference::{self, Failure};
use super::{Absence, Patch, Relocation, RelocationKind, Resolution};
use crate::ByteOrder;
use crate::bitfield::program::instruction::{self, Form};

crate::names! {
    /// Where the documentation and `relo_core.c` leave room, so that a loader may differ.
    pub enum Latitude {
        /// One loader fails, and another takes the best.
        Candidates = "several candidates fit, and disagree",
        /// A loader may write the program's BTF anew.
        LocalId = "the ids of the program's own types are the loader's choice",
        /// `relo_core.c` extends its sign.
        TopBit = "an unsigned 32-bit enumerator has its top bit set",
        /// The documentation and `relo_core.c` disagree.
        Numbers = "a type has a float, or an integer of another name",
        /// The reference fails the whole object.
        Unsupported = "the relocation is one that libbpf does not support",
    }
}

/// What a loader has made of a relocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// It left this instruction.
    Patched(Patch),
    /// It left one that the verifier rejects.
    Poisoned,
    /// It failed the whole object.
    Failed,
}

impl From<Option<Patch>> for Outcome {
    fn from(answer: Option<Patch>) -> Self {
        match answer {
            Some(patch) if patch.opcode != instruction::CALL => Self::Patched(patch),
            _ => Self::Poisoned,
        }
    }
}

impl From<Result<Patch, Failure>> for Outcome {
    fn from(patched: Result<Patch, Failure>) -> Self {
        match patched {
            Ok(patch) => Self::Patched(patch),
            Err(failure) if failure.is_fatal() => Self::Failed,
            Err(_) => Self::Poisoned,
        }
    }
}

/// How an outcome compares with the reference's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// They mean the same.
    Same,
    /// They differ, and either is allowed.
    Allowed(Latitude),
    /// It is one of the numbers of a bitfield's load, which are only right or wrong together.
    PartOfLoad,
    /// It gives another number.
    WrongNumber,
    /// It gives a number for something that the kernel lacks.
    Invented,
    /// It is a load or a store at the right offset, whose size does not fit the field.
    WrongSize,
    /// It is poisoned, although it can be relocated.
    Poisoned,
    /// The object is failed for it, although it can be relocated or poisoned.
    Failed,
}

/// Compares a loader's outcome with the reference's.
pub fn compare(
    relocation: &Relocation,
    resolution: &Resolution,
    original: Patch,
    outcome: Outcome,
    order: ByteOrder,
) -> Comparison {
    let expected = reference::patch(relocation, resolution, original, order);
    if Outcome::from(expected) == outcome {
        return Comparison::Same;
    }
    if let Some(latitude) = latitude(relocation, resolution, expected, outcome) {
        return Comparison::Allowed(latitude);
    }
    let patch = match outcome {
        Outcome::Failed if expected == Err(Failure::Unreadable) => return Comparison::Same,
        Outcome::Failed => return Comparison::Failed,
        Outcome::Poisoned => return Comparison::Poisoned,
        Outcome::Patched(patch) => patch,
    };
    let Resolution::Found(found) = resolution else {
        return if expected.is_ok() {
            Comparison::WrongNumber
        } else {
            Comparison::Invented
        };
    };
    let is_bitfield = found
        .place
        .as_ref()
        .is_some_and(|place| place.bit_width.is_some());
    if is_bitfield && relocation.kind != RelocationKind::FieldExists {
        return Comparison::PartOfLoad;
    }
    let is_access = instruction::form(original.opcode) == Some(Form::Access);
    if is_access && reference::value(relocation.kind, found, order) == Ok(patch.offset as u64) {
        Comparison::WrongSize
    } else {
        Comparison::WrongNumber
    }
}

fn latitude(
    relocation: &Relocation,
    resolution: &Resolution,
    expected: Result<Patch, Failure>,
    outcome: Outcome,
) -> Option<Latitude> {
    let constant = match outcome {
        Outcome::Patched(patch) => Some(patch.constant as u64),
        _ => None,
    };
    match resolution {
        _ if relocation.kind == RelocationKind::LocalTypeId && constant.is_some() => {
            Some(Latitude::LocalId)
        }
        Resolution::Ambiguous(_) => Some(Latitude::Candidates),
        Resolution::Missing(Some(miss))
            if miss.absence == Absence::OnlyByTheCode && constant.is_some() =>
        {
            Some(Latitude::Numbers)
        }
        Resolution::Found(found)
            if relocation.kind == RelocationKind::EnumeratorValue
                && constant == found.enumerator.map(|(_, value)| value) =>
        {
            Some(Latitude::TopBit)
        }
        _ if expected.is_err_and(Failure::is_fatal) => Some(Latitude::Unsupported),
        _ => None,
    }
}
