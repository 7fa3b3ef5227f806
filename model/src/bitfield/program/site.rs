//! One relocation on one kernel with one loader, and what can be wrong with it.

use std::ops::Range;

use super::instruction;
use crate::bitfield::Field;
use crate::bitfield::btf::{Kind, Type};
use crate::bitfield::relocation::oracle::{self, Comparison, Outcome};
use crate::bitfield::relocation::reference::{self, Failure};
use crate::bitfield::relocation::{Match, Patch, Place, Relocation, RelocationKind, Resolution};
use crate::bitfield::rules::{OVER_READ, REFUSED, TOO_WIDE, UNRESOLVED, WRONG_VALUE};
use crate::{ByteOrder, Rule};

crate::names! {
    /// What is wrong with a program's access.
    pub enum Cause {
        /// The kernel lacks the field or the enumerator.
        Missing = "not-in-kernel",
        /// A direct load or store cannot follow its field's new size.
        Resized = "access-of-another-size",
        /// No load holds the bitfield.
        Unreadable = "no-correct-load",
        /// Several types fit, and disagree.
        Ambiguous = "ambiguous",
        /// The relocation is one that loaders do not support.
        Unsupported = "unsupported",
        /// The loader poisons what it could relocate.
        Poisoned = "poisoned-needlessly",
        /// The loader fails the object for what it could relocate or poison.
        Rejected = "object-rejected",
        /// The loader gives a wrong number.
        WrongNumber = "wrong-number",
        /// The loader gives a number for what the kernel lacks.
        Invented = "invented",
        /// The loader's poison is shorter than its instruction, and jumps over it are not adjusted.
        MovedJumps = "moved-jumps",
        /// An ordinary member has become a bitfield.
        NowBitfield = "now-a-bitfield",
        /// The field has another size.
        AnotherSize = "another-size",
        /// The field has another sign.
        AnotherSign = "another-sign",
        /// The compiler's mask for a bitfield does not fit the kernel's layout.
        StaleMask = "stale-mask",
        /// An array of structs is indexed by the size that they had at compile time.
        StaleStride = "stale-stride",
        /// The field now lies outside a copy of its struct, which has the size from compile time.
        OutsideCopy = "outside-the-copy",
        /// The loader's load and shifts do not give the bitfield.
        WrongLoad = "wrong-load",
        /// The access reaches outside the struct.
        PastTheEnd = "past-the-end",
        /// The loader asks for a load that is wider than a register.
        Over8Bytes = "over-8-bytes",
    }
}

impl Cause {
    /// The rule that it breaks.
    pub fn rule(self) -> &'static Rule {
        match self {
            Self::Missing
            | Self::Resized
            | Self::Unreadable
            | Self::Ambiguous
            | Self::Unsupported
            | Self::Poisoned => &UNRESOLVED,
            Self::Rejected => &REFUSED,
            Self::PastTheEnd => &OVER_READ,
            Self::Over8Bytes => &TOO_WIDE,
            _ => &WRONG_VALUE,
        }
    }
}

/// Something that a program does wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The number of the relocation.
    pub site: usize,
    /// What is wrong.
    pub cause: Cause,
    /// The bytes of the kernel's struct that are accessed, if that is what is wrong.
    pub window: Option<Range<i64>>,
    /// Whether they are written.
    pub is_write: bool,
}

/// What a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Contents {
    /// An integer whose sign is the programmer's choice.
    Integer,
    /// A pointer, a float, an enum, a `char` or a small record.
    Word,
    /// An array with elements of this size.
    Array(i64),
    Record,
}

/// A field in one layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    pub field: Field,
    pub contents: Contents,
    /// For a bitfield: bit `n` is set if one of its record's starts `n` whole bytes before its own first byte.
    pub unit_starts: u8,
}

impl Shape {
    fn of(place: &Place, order: ByteOrder) -> Self {
        let ty = place.ty.underlying();
        let contents = match ty.kind() {
            Kind::Array => Contents::Array(ty.innermost().size().unwrap_or(0) as i64),
            Kind::Int if ty.name() != "char" => Contents::Integer,
            _ if place.size() > 8 && place.bit_width.is_none() => Contents::Record,
            _ => Contents::Word,
        };
        Self {
            field: place.field(order),
            contents,
            unit_starts: unit_starts(place),
        }
    }
}

fn unit_starts(place: &Place) -> u8 {
    if place.bit_width.is_none() {
        return 0;
    }
    let Some((record, base)) = place.parent else {
        return 0;
    };
    let mut starts = 0;
    for member in record
        .members()
        .filter(|member| member.bit_width.is_some() && member.bit_offset % 8 == 0)
    {
        if let Some(distance @ 0..8) =
            (place.bit_offset / 8).checked_sub((base + member.bit_offset) / 8)
        {
            starts |= 1 << distance;
        }
    }
    starts
}

/// The program's size of a struct, if the kernel has another.
fn stale_size(local: Type, target: Type) -> Option<u64> {
    let size = local.size()?;
    if local.underlying().is_record() && size > 0 && target.size() != Some(size) {
        Some(size)
    } else {
        None
    }
}

/// A relocation, as the machine needs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub(super) kind: RelocationKind,
    /// A poisoned instruction has none.
    pub(super) patch: Option<Patch>,
    /// What is wrong if the instruction can run at all.
    pub(super) cause: Option<Cause>,
    /// What is wrong whether or not the instruction can run.
    pub(super) fatal: Option<Cause>,
    /// The program's field and the kernel's, unless every access of the one is right for the other.
    pub(super) shapes: Option<[Shape; 2]>,
    /// Whether the field is a struct or a union, or an array of them.
    pub(super) has_parts: bool,
    /// The program's size of the struct at which it starts, if the kernel has another.
    pub(super) stale_root_size: Option<u64>,
    /// The same for the elements, if the field is an array of structs.
    pub(super) stale_element_size: Option<u64>,
    /// Whether the kernel has the field past the end of the struct as the program declares it.
    pub(super) is_past_declared_end: bool,
    /// How the loader compares with the reference.
    pub comparison: Comparison,
}

fn cause_of(failure: Failure) -> Cause {
    match failure {
        Failure::Missing => Cause::Missing,
        Failure::Resized => Cause::Resized,
        Failure::Unreadable => Cause::Unreadable,
        Failure::Ambiguous => Cause::Ambiguous,
        Failure::Anonymous | Failure::TooDeep | Failure::Unfit => Cause::Unsupported,
    }
}

impl Site {
    /// Where a loader has failed, the program goes on with the reference's instruction.
    pub fn new(
        relocation: &Relocation,
        resolution: &Resolution,
        original: Patch,
        outcome: Outcome,
        order: ByteOrder,
    ) -> Self {
        let expected = reference::patch(relocation, resolution, original, order);
        let comparison = oracle::compare(relocation, resolution, original, outcome, order);
        let failure = expected.err().map(cause_of);
        let mut site = Self {
            kind: relocation.kind,
            patch: None,
            cause: None,
            fatal: None,
            shapes: None,
            has_parts: relocation
                .place()
                .is_some_and(|place| place.ty.innermost().is_record()),
            stale_root_size: None,
            stale_element_size: None,
            is_past_declared_end: false,
            comparison,
        };
        match outcome {
            Outcome::Failed => {
                site.patch = expected.ok();
                // If the reference fails or the instruction runs, another loader would not help.
                site.fatal = if comparison == Comparison::Failed {
                    Some(Cause::Rejected)
                } else {
                    failure
                };
                site.cause = failure;
            }
            Outcome::Poisoned => site.cause = failure.or(Some(Cause::Poisoned)),
            Outcome::Patched(patch) => {
                site.patch = Some(patch);
                site.cause = match comparison {
                    Comparison::WrongNumber => Some(Cause::WrongNumber),
                    Comparison::Invented => Some(Cause::Invented),
                    _ => None,
                };
            }
        }
        if let Resolution::Found(Match {
            place: Some(target),
            ..
        }) = resolution
            && let Some(local) = relocation.place()
            && site.cause.is_none()
        {
            site.watch([local, target].map(|place| Shape::of(place, order)));
            if relocation.kind == RelocationKind::FieldOffset {
                site.compare_sizes(local, target, original);
            }
        }
        site
    }

    fn compare_sizes(&mut self, local: &Place, target: &Place, original: Patch) {
        self.stale_root_size = stale_size(local.root, target.root);
        if local.ty.underlying().kind() == Kind::Array {
            self.stale_element_size = stale_size(local.ty.innermost(), target.ty.innermost());
        }
        let is_direct = instruction::form(original.opcode) == Some(instruction::Form::Access);
        let end = |place: &Place| place.bit_offset / 8 + place.size();
        if is_direct
            && local.bit_width.is_none()
            && let Some(size) = self.stale_root_size
        {
            self.is_past_declared_end = end(local) <= size
                && target.bit_offset / 8 + local.size().min(target.size()) > size;
        }
    }

    fn watch(&mut self, [local, target]: [Shape; 2]) {
        match self.kind {
            RelocationKind::FieldOffset => {
                let summary =
                    |shape: Shape| (shape.field.type_size, shape.field.signed, shape.contents);
                let has_bitfield = local.field.is_bitfield || target.field.is_bitfield;
                if has_bitfield
                    || summary(local) != summary(target)
                    || self.comparison == Comparison::WrongSize
                {
                    self.shapes = Some([local, target]);
                }
            }
            RelocationKind::FieldSize
                if target.field.is_bitfield
                    && self.patch.is_some_and(|patch| patch.constant > 8) =>
            {
                self.cause = Some(Cause::Over8Bytes);
            }
            _ => {}
        }
    }

    /// Says that the program asks for this field's sign, and so does not rely on its own declaration for that.
    pub fn knows_sign(&mut self) {
        if let Some([local, _]) = &mut self.shapes
            && local.contents == Contents::Integer
        {
            local.contents = Contents::Word;
        }
    }

    /// Says that the loader has shortened the code here, under a jump.
    pub fn moves_jumps(&mut self) {
        self.fatal = Some(Cause::MovedJumps);
    }

    /// Whether executing it could show anything.
    pub(super) fn is_suspect(&self) -> bool {
        self.cause.is_some() || self.shapes.is_some() || self.is_past_declared_end
    }
}
