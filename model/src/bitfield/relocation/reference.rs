//! The reference loader: what a resolved relocation does to its instruction.

use super::{Match, Patch, Place, Relocation, RelocationKind, Resolution};
use crate::ByteOrder;
use crate::bitfield::btf::Kind;
use crate::bitfield::program::instruction::{self, Form};
use crate::bitfield::{Load, algorithms};

/// Why an instruction cannot be relocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The kernel lacks what it names.
    Missing,
    /// It is a load or a store, of a field whose size has changed in a way that no other instruction makes up for.
    Resized,
    /// No load can read the bitfield.
    Unreadable,
    /// Candidates disagree.
    Ambiguous,
    /// The type has no name.
    Anonymous,
    /// The types are nested too deeply.
    TooDeep,
    /// The value does not fit the instruction, or means nothing for its subject.
    Unfit,
}

impl Failure {
    /// Whether it fails the whole object. Otherwise the instruction is poisoned, which matters only if it can run.
    pub fn is_fatal(self) -> bool {
        !matches!(self, Self::Missing | Self::Resized | Self::Unreadable)
    }
}

/// The instruction after relocation.
pub fn patch(
    relocation: &Relocation,
    resolution: &Resolution,
    original: Patch,
    order: ByteOrder,
) -> Result<Patch, Failure> {
    let value = match resolution {
        _ if relocation.kind == RelocationKind::LocalTypeId => relocation.root.id().into(),
        Resolution::Found(found) => value(relocation.kind, found, order)?,
        Resolution::Missing(_) if is_zero_when_missing(relocation.kind) => 0,
        Resolution::Missing(_) => return Err(Failure::Missing),
        Resolution::Ambiguous(_) => return Err(Failure::Ambiguous),
        Resolution::Anonymous => return Err(Failure::Anonymous),
        Resolution::TooDeep => return Err(Failure::TooDeep),
    };
    let mut patch = with_value(original, value)?;
    if let Resolution::Found(Match {
        place: Some(target),
        ..
    }) = resolution
        && let Some(local) = relocation.place()
        && relocation.kind == RelocationKind::FieldOffset
        && instruction::form(original.opcode) == Some(Form::Access)
    {
        patch.opcode = resized(original.opcode, local, target)?;
    }
    Ok(patch)
}

/// An instruction with another value in the part that relocations change.
pub fn with_value(original: Patch, value: u64) -> Result<Patch, Failure> {
    let mut patch = original;
    match instruction::form(original.opcode).ok_or(Failure::Unfit)? {
        Form::Arithmetic => patch.constant = i64::from(value as i32),
        Form::Wide => patch.constant = value as i64,
        Form::Access => patch.offset = value.try_into().map_err(|_| Failure::Unfit)?,
    }
    Ok(patch)
}

fn is_zero_when_missing(kind: RelocationKind) -> bool {
    match kind {
        RelocationKind::FieldExists | RelocationKind::EnumeratorExists => true,
        _ => !kind.is_of_field() && !kind.is_of_enumerator(),
    }
}

/// What a relocation gives for one candidate.
pub fn value(kind: RelocationKind, found: &Match, order: ByteOrder) -> Result<u64, Failure> {
    match kind {
        RelocationKind::FieldExists
        | RelocationKind::TypeExists
        | RelocationKind::TypeMatches
        | RelocationKind::EnumeratorExists => Ok(1),
        RelocationKind::LocalTypeId | RelocationKind::TargetTypeId => Ok(found.root.id().into()),
        RelocationKind::TypeSize => found.root.size().ok_or(Failure::Unfit),
        RelocationKind::EnumeratorValue => {
            let (_, value) = found.enumerator.ok_or(Failure::Unfit)?;
            if found.root.underlying().is_enum64() {
                Ok(value)
            } else {
                // BTF stores it as a signed number, whatever the enum's sign.
                Ok(value as i32 as u64)
            }
        }
        _ => field_value(kind, found.place.as_ref().ok_or(Failure::Unfit)?, order),
    }
}

fn field_value(kind: RelocationKind, place: &Place, order: ByteOrder) -> Result<u64, Failure> {
    let load = load(place, order).ok_or(Failure::Unreadable)?;
    let value = match kind {
        RelocationKind::FieldOffset => load.byte_offset,
        RelocationKind::FieldSize => load.byte_size,
        _ if place.is_element => return Err(Failure::Unfit),
        RelocationKind::FieldSigned => load.signed.into(),
        RelocationKind::LeftShift => load.left_shift,
        _ => load.right_shift,
    };
    Ok(value as u64)
}

/// A bitfield's load starts from its declared type, as in `relo_core.c`, unless that would break a rule.
fn load(place: &Place, order: ByteOrder) -> Option<Load> {
    let field = place.field(order);
    if !field.is_bitfield {
        return Some(Load {
            byte_offset: field.bit_offset / 8,
            byte_size: field.type_size,
            left_shift: 64 - field.bit_width,
            right_shift: 64 - field.bit_width,
            signed: field.signed,
        });
    }
    if (1..=8).contains(&field.type_size)
        && let Some(load) = algorithms::doubling(&field)
        && load.byte_offset + load.byte_size <= field.struct_size
    {
        return Some(load);
    }
    algorithms::reference(&field)
}

/// A load or a store follows its field's size where extending by zeros keeps the value.
fn resized(opcode: u8, local: &Place, target: &Place) -> Result<u8, Failure> {
    let size = |place: &Place| match place.bit_width {
        Some(_) => None,
        None => place.ty.innermost().size(),
    };
    if size(local) == size(target) {
        return Ok(opcode);
    }
    let is_unsigned = |place: &Place| {
        let ty = place.ty.underlying();
        place.bit_width.is_none()
            && (ty.kind() == Kind::Pointer || (ty.kind() == Kind::Int && !ty.is_signed()))
    };
    if !is_unsigned(local) || !is_unsigned(target) {
        return Err(Failure::Resized);
    }
    if instruction::access_size(opcode) as u64 != local.size() {
        return Err(Failure::Unfit);
    }
    instruction::with_access_size(opcode, target.size()).ok_or(Failure::Unfit)
}
