//! What is known of a register or a word of the stack, whatever the function was given.

use crate::code::instruction::{LINK, Operator, Register, SP, Width};
use crate::frames::shadow::SAVED_SLOTS;
use crate::frames::{Arch, slot};

/// A set of slots. In a [`Value::Unknown`], sp's bit stands for any address on the stack.
pub type Slots = u32;

pub const STACK: Slots = 1 << slot::SP;
pub const RETURN_ADDRESS: Slots = 1 << slot::LINK;
pub const SAVED: Slots = SAVED_SLOTS;
/// No slot's bit: the value may be a constant that has been lost sight of.
pub const CONSTANT: Slots = 1 << 31;
/// No slot's bit: the register held the only copy of the return address when a call was made.
pub const FORMER_RETURN_ADDRESS: Slots = 1 << 30;

/// The slots of a set, in order.
pub fn members(mut slots: Slots) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = slots.trailing_zeros() as usize;
        slots &= slots.checked_sub(1)?;
        Some(lowest)
    })
}

/// What a value is counted from. The numbers tell the instructions apart that have made such a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    Zero,
    /// A register as the function got it. On x86, the link register's stands for the return address.
    Entry(Register),
    SignedReturnAddress,
    /// A place on the stack whose distance from the caller's frame varies, as after `alloca` or realigning.
    Moved(u16),
    /// A place on the stack whose distance from the caller's frame is not known, and may not vary.
    Vague(u16),
    /// The stack pointer where paths with different ones meet.
    Merged(u16),
}

impl Base {
    pub fn is_on_stack(self) -> bool {
        matches!(
            self,
            Self::Entry(SP) | Self::Moved(_) | Self::Vague(_) | Self::Merged(_)
        )
    }

    pub fn is_uncertain(self) -> bool {
        matches!(self, Self::Vague(_) | Self::Merged(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Exact {
        base: Base,
        /// A multiple of SVE's VG that is added too.
        granules: i16,
        offset: i64,
    },
    /// `start`, plus an index that is shifted left.
    Indexed {
        start: i64,
        shift: u8,
        /// How many values the index can have, or zero if that is not known.
        count: u16,
    },
    /// What has been loaded from a table.
    Element(Element),
    /// It may be what the function got in one of these slots. It is none of the others, except by chance.
    Unknown(Slots),
}

/// `addend + (table[index] << shift)`, or their difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Element {
    pub table: u32,
    pub addend: u32,
    /// Zero if it is not known.
    pub count: u16,
    pub stride: u8,
    pub shift: u8,
    pub is_subtracted: bool,
    pub width: Width,
}

impl Value {
    pub const COMPUTED: Self = Self::Unknown(0);

    pub const fn at(base: Base, offset: i64) -> Self {
        Self::Exact {
            base,
            granules: 0,
            offset,
        }
    }

    pub const fn constant(number: i64) -> Self {
        Self::at(Base::Zero, number)
    }

    pub const fn entry(register: Register) -> Self {
        Self::at(Base::Entry(register), 0)
    }

    pub const fn granules(granules: i16) -> Self {
        Self::Exact {
            base: Base::Zero,
            granules,
            offset: 0,
        }
    }

    pub fn base(self) -> Option<Base> {
        match self {
            Self::Exact { base, .. } => Some(base),
            _ => None,
        }
    }

    pub fn is_on_stack(self) -> bool {
        self.base().is_some_and(Base::is_on_stack)
    }

    /// Whether it is the return address, or is that unless a callee has destroyed it.
    pub fn is_return_address(self) -> bool {
        self.base().is_some() && self.candidates() == RETURN_ADDRESS
            || self.candidates() & FORMER_RETURN_ADDRESS != 0
    }

    pub fn as_constant(self) -> Option<i64> {
        self.distance_from(Self::constant(0))
    }

    /// `self - other`, if that is a constant.
    pub fn distance_from(self, other: Self) -> Option<i64> {
        match self.difference(other)? {
            (0, offset) => Some(offset),
            _ => None,
        }
    }

    /// `self - other` in granules and bytes, if both have the same base.
    pub fn difference(self, other: Self) -> Option<(i16, i64)> {
        match (self, other) {
            (
                Self::Exact {
                    base,
                    granules,
                    offset,
                },
                Self::Exact {
                    base: other_base,
                    granules: other_granules,
                    offset: other_offset,
                },
            ) if base == other_base => Some((
                granules.wrapping_sub(other_granules),
                offset.wrapping_sub(other_offset),
            )),
            _ => None,
        }
    }

    /// Which of the values that a caller must get back it may be.
    pub fn candidates(self) -> Slots {
        match self {
            Self::Unknown(slots) => slots,
            _ if self.is_on_stack() => STACK,
            Self::Exact {
                base,
                granules: 0,
                offset: 0,
            } => match base {
                Base::Entry(register) if register <= LINK => 1 << register,
                Base::SignedReturnAddress => RETURN_ADDRESS,
                _ => 0,
            },
            _ => 0,
        }
    }

    /// What is known where either may be. If one of them cannot be a caller's value, the result is not that on every path.
    pub fn join(self, other: Self) -> Self {
        if self == other {
            return self;
        }
        let mut candidates = self.candidates() & other.candidates();
        if self.base().is_some() && other.base().is_some() {
            candidates &= STACK;
        }
        Self::Unknown(candidates | self.constancy() | other.constancy())
    }

    /// [`CONSTANT`] if it is one on some path.
    fn constancy(self) -> Slots {
        if self.base() == Some(Base::Zero) {
            CONSTANT
        } else {
            self.candidates() & CONSTANT
        }
    }

    pub fn plus(self, amount: i64) -> Self {
        match self {
            _ if amount == 0 => self,
            Self::Exact {
                base,
                granules,
                offset,
            } => Self::Exact {
                base,
                granules,
                offset: offset.wrapping_add(amount),
            },
            Self::Indexed {
                start,
                shift,
                count,
            } => Self::Indexed {
                start: start.wrapping_add(amount),
                shift,
                count,
            },
            Self::Element(element) => Self::Element(Element {
                addend: element.addend.wrapping_add(amount as u32),
                ..element
            }),
            Self::Unknown(slots) => Self::Unknown(slots & (STACK | CONSTANT)),
        }
    }

    /// On a 32-bit CPU, offsets are kept as signed numbers of that width.
    pub fn wrapped(mut self, arch: Arch) -> Self {
        if let (Arch::Arm, Self::Exact { offset, .. }) = (arch, &mut self) {
            *offset = i64::from(*offset as i32);
        }
        self
    }

    pub fn extended(self, width: Width) -> Self {
        match self {
            Self::Indexed { .. } => self,
            Self::Element(element) if width.len > element.width.len => self,
            Self::Element(element) if element.width.len == width.len && element.is_plain() => {
                Self::Element(Element { width, ..element })
            }
            _ => match self.as_constant() {
                Some(number) => Self::constant(width.extend(number)),
                None => Self::Unknown(self.candidates() & CONSTANT),
            },
        }
    }

    /// `name` tells a new place on the stack from the others.
    pub fn calculate(self, operator: Operator, other: Self, name: u16) -> Self {
        let constants = self.as_constant().zip(other.as_constant());
        match (operator, constants) {
            (Operator::Add, _) => self.sum(other, name),
            (Operator::Subtract, _) => self.minus(other, name),
            (Operator::Multiply, _) => match (self.as_constant(), other.as_constant()) {
                (_, Some(factor)) => self.times(factor),
                (Some(factor), _) => other.times(factor),
                _ => Self::COMPUTED,
            },
            (Operator::ShiftLeft, _) => match other.as_constant() {
                Some(amount @ 0..63) => self.shifted(amount as u8),
                _ => Self::COMPUTED,
            },
            (Operator::Either, _) => self.join(other),
            (Operator::And, Some((left, right))) => Self::constant(left & right),
            (Operator::And, None) => self.masked(other, name),
            (Operator::Or, Some((left, right))) => Self::constant(left | right),
            // Thumb code sets its bit on a label's address, and a table's reader does so anyway.
            (Operator::Or, None)
                if matches!(self, Self::Element(_)) && other == Self::constant(1) =>
            {
                self
            }
            (Operator::Or, None) => Self::COMPUTED,
        }
    }

    fn sum(self, other: Self, name: u16) -> Self {
        let (pointer, amount) = if self.base() == Some(Base::Zero) || other.is_on_stack() {
            (other, self)
        } else {
            (self, other)
        };
        match (pointer, amount.difference(Self::constant(0))) {
            (_, Some((0, offset))) => pointer.plus(offset),
            (Self::Exact { .. }, Some((more, offset))) => pointer.plus(offset).plus_granules(more),
            _ => pointer.moved_by(amount, name),
        }
    }

    fn minus(self, other: Self, name: u16) -> Self {
        if let Some((granules, offset)) = self.difference(other) {
            return Self::granules(granules).plus(offset);
        }
        if other.base() == Some(Base::Zero) {
            return self.sum(other.times(-1), name);
        }
        if let (Some(minuend), Self::Element(element @ Element { addend: 0, .. })) =
            (self.as_constant(), other)
        {
            let is_subtracted = !element.is_subtracted;
            return Self::Element(Element {
                is_subtracted,
                ..element
            })
            .plus(minuend);
        }
        if other.is_on_stack() {
            return Self::Unknown(CONSTANT);
        }
        self.moved_by(other, name)
    }

    fn plus_granules(mut self, more: i16) -> Self {
        if let Self::Exact { granules, .. } = &mut self {
            *granules = granules.wrapping_add(more);
        }
        self
    }

    /// A second move may undo the first, and a lost constant is still a constant.
    fn moved_by(self, amount: Self, name: u16) -> Self {
        match self.base() {
            Some(Base::Entry(SP)) if amount.candidates() & CONSTANT == 0 => {
                Self::at(Base::Moved(name), 0)
            }
            _ if self.is_on_stack() => Self::at(Base::Vague(name), 0),
            _ => Self::Unknown((self.candidates() | amount.candidates()) & STACK),
        }
    }

    fn masked(self, mask: Self, name: u16) -> Self {
        // The ABIs promise an alignment of up to 16, so aligning to that need not move anything.
        const PROMISED: i64 = 16;
        match (self.base(), mask.as_constant()) {
            (Some(Base::Entry(SP) | Base::Moved(_)), Some(mask)) if mask < -PROMISED => {
                Self::at(Base::Moved(name), 0)
            }
            (_, Some(0..)) => Self::COMPUTED,
            _ if self.is_on_stack() => Self::at(Base::Vague(name), 0),
            _ => Self::Unknown(self.candidates() & STACK),
        }
    }

    fn times(self, factor: i64) -> Self {
        let Some((granules, offset)) = self.difference(Self::constant(0)) else {
            return Self::COMPUTED;
        };
        match i16::try_from(i64::from(granules).saturating_mul(factor)) {
            Ok(granules) => Self::granules(granules).plus(offset.wrapping_mul(factor)),
            Err(_) => Self::Unknown(CONSTANT),
        }
    }

    pub fn shifted(self, amount: u8) -> Self {
        /// No table has larger entries.
        const SHIFT_MAX: u8 = 6;
        match self {
            _ if amount == 0 => self,
            Self::Exact {
                base: Base::Zero, ..
            } => self.times(1 << amount),
            Self::Indexed {
                start,
                shift,
                count,
            } if shift + amount <= SHIFT_MAX => Self::Indexed {
                start: start << amount,
                shift: shift + amount,
                count,
            },
            Self::Element(element) if element.is_plain() && amount <= 2 => Self::Element(Element {
                shift: amount,
                ..element
            }),
            _ if amount <= SHIFT_MAX => Self::index(amount),
            _ => Self::COMPUTED,
        }
    }

    /// An index of which only its scale is known.
    pub fn index(shift: u8) -> Self {
        Self::Indexed {
            start: 0,
            shift,
            count: 0,
        }
    }
}

impl Element {
    /// Whether it is still as it was loaded.
    pub fn is_plain(self) -> bool {
        self.addend == 0 && self.shift == 0 && !self.is_subtracted
    }
}
