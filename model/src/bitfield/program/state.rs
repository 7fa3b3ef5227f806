//! What the machine knows on one path: registers and stacks.

use std::ops::Range;
use std::rc::Rc;

use super::bits::{Bits, Source, significance, source_in};
use super::number::{Number, Origin};
use crate::ByteOrder;

pub const STACK_LEN: i64 = 512;
const FRAME_POINTER: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Number(Number),
    Stack {
        frame: usize,
        offset: i64,
    },
    Area {
        area: usize,
        offset: i64,
    },
    /// A pointer plus the offset of a field that must be watched.
    Field {
        site: usize,
        displacement: Option<i64>,
    },
    /// A pointer to a member of an element, in an array whose elements have another size in the kernel.
    Element {
        site: usize,
    },
    Function(usize),
    /// Any other pointer that is not null.
    Address,
    Bits(Rc<Bits>),
}

impl Value {
    pub const UNKNOWN: Self = Self::Number(Number::UNKNOWN);

    pub fn from_bits(bits: Bits) -> Self {
        if bits.used() == 0 {
            Self::Number(bits.number())
        } else {
            Self::Bits(Rc::new(bits))
        }
    }

    pub fn number(&self) -> Number {
        match self {
            Self::Number(number) => *number,
            Self::Bits(bits) => bits.number(),
            _ => Number::UNKNOWN,
        }
    }

    pub fn is_never_null(&self) -> bool {
        matches!(
            self,
            Self::Stack { .. } | Self::Area { .. } | Self::Function(_) | Self::Address
        )
    }

    /// Some bytes of it, counted from the least significant.
    pub fn bytes(&self, first: usize, count: usize) -> Self {
        match self {
            _ if count == 8 => self.clone(),
            Self::Bits(bits) => {
                Self::from_bits(bits.rearranged(8 * count, |bit| bits.sources[8 * first + bit]))
            }
            _ => Self::Number(
                self.number()
                    .map(|bits| bits >> (8 * first))
                    .low(8 * count as u32),
            ),
        }
    }

    fn join(&self, other: &Self) -> Self {
        if self == other {
            self.clone()
        } else {
            Self::Number(self.number().join(other.number()))
        }
    }

    /// Whether following this finds all that following the other would.
    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(own), Self::Number(other)) => {
                own.origin == other.origin && own.join(*other) == *own
            }
            _ => self == other,
        }
    }
}

/// What one store has left on a stack.
#[derive(Clone, PartialEq)]
struct Slot {
    offset: i64,
    size: i64,
    value: Value,
    /// A temporary is loaded again, and a buffer for a helper is not.
    was_loaded: bool,
}

impl Slot {
    fn overlaps(&self, range: &Range<i64>) -> bool {
        self.offset < range.end && range.start < self.offset + self.size
    }

    fn byte(&self, offset: i64, order: ByteOrder) -> Value {
        self.value
            .bytes(significance(order, offset - self.offset, self.size), 1)
    }
}

/// The known parts of one function's stack, in order.
#[derive(Clone, Default, PartialEq)]
pub struct Stack(Rc<Vec<Slot>>);

impl Stack {
    pub fn forget(&mut self, range: Range<i64>, order: ByteOrder) {
        if !self.0.iter().any(|slot| slot.overlaps(&range)) {
            return;
        }
        let mut kept = Vec::with_capacity(self.0.len());
        for slot in self.0.iter() {
            if !slot.overlaps(&range) {
                kept.push(slot.clone());
                continue;
            }
            for offset in
                (slot.offset..slot.offset + slot.size).filter(|offset| !range.contains(offset))
            {
                kept.push(Slot {
                    offset,
                    size: 1,
                    value: slot.byte(offset, order),
                    was_loaded: slot.was_loaded,
                });
            }
        }
        self.0 = Rc::new(kept);
    }

    /// For a buffer of unknown length. Spilled pointers and the loader's numbers are taken to lie beyond its end.
    pub fn forget_from(&mut self, start: i64) {
        let is_spill = |slot: &Slot| match slot.value {
            Value::Number(number) => number.origin != Origin::Plain && slot.offset > start,
            Value::Bits(_) => false,
            _ => true,
        };
        Rc::make_mut(&mut self.0).retain(|slot| slot.offset < start || is_spill(slot));
    }

    pub fn store(&mut self, offset: i64, size: i64, value: &Value, order: ByteOrder) {
        if !(-STACK_LEN..=-size).contains(&offset) {
            return;
        }
        self.forget(offset..offset + size, order);
        let value = value.bytes(0, size as usize);
        if value == Value::UNKNOWN.bytes(0, size as usize) {
            return;
        }
        let index = self.0.partition_point(|slot| slot.offset < offset);
        let slot = Slot {
            offset,
            size,
            value,
            was_loaded: false,
        };
        Rc::make_mut(&mut self.0).insert(index, slot);
    }

    pub fn load(&mut self, offset: i64, size: i64, order: ByteOrder) -> Value {
        let range = offset..offset.saturating_add(size);
        let first = self
            .0
            .partition_point(|slot| slot.offset + slot.size <= offset);
        let end = self.0.partition_point(|slot| slot.offset < range.end);
        for index in first..end {
            if matches!(self.0[index].value, Value::Bits(_)) {
                Rc::make_mut(&mut self.0)[index].was_loaded = true;
            }
        }
        match &self.0[first..end] {
            [] => Value::UNKNOWN.bytes(0, size as usize),
            [slot] if slot.offset == offset && slot.size == size => slot.value.clone(),
            slots => assemble(slots, range, order),
        }
    }

    /// The traced values from an offset on that the program has not loaded again.
    pub fn unloaded_from(&self, start: i64) -> impl Iterator<Item = &Value> {
        let slots = self
            .0
            .iter()
            .filter(move |slot| slot.offset >= start && !slot.was_loaded);
        slots.map(|slot| &slot.value)
    }

    fn same_place<'a>(&'a self, other: &Slot) -> Option<&'a Slot> {
        let index = self
            .0
            .binary_search_by_key(&other.offset, |slot| slot.offset)
            .ok()?;
        Some(&self.0[index]).filter(|slot| slot.size == other.size)
    }

    fn join(&self, other: &Self) -> Self {
        let joined = self.0.iter().filter_map(|slot| {
            let theirs = other.same_place(slot)?;
            Some(Slot {
                value: slot.value.join(&theirs.value),
                was_loaded: slot.was_loaded || theirs.was_loaded,
                ..*slot
            })
        });
        Self(Rc::new(joined.collect()))
    }

    fn covers(&self, other: &Self) -> bool {
        let is_covered = |slot: &Slot| {
            other
                .same_place(slot)
                .is_some_and(|theirs| slot.value.covers(&theirs.value))
        };
        let is_known =
            |slot: &Slot| matches!(slot.value, Value::Number(_)) || self.same_place(slot).is_some();
        Rc::ptr_eq(&self.0, &other.0)
            || (self.0.iter().all(is_covered) && other.0.iter().all(is_known))
    }
}

/// A load that does not match one store.
fn assemble(slots: &[Slot], range: Range<i64>, order: ByteOrder) -> Value {
    let size = range.end - range.start;
    let mut number = Number::exactly(0);
    let mut sources = [Source::Zero; 64];
    let mut traced: Option<Rc<Bits>> = None;
    for offset in range.clone() {
        let slot = slots
            .iter()
            .find(|slot| slot.overlaps(&(offset..offset + 1)));
        let byte = slot.map_or(Value::UNKNOWN.bytes(0, 1), |slot| slot.byte(offset, order));
        let shift = 8 * significance(order, offset - range.start, size);
        let known = byte.number();
        number.ones |= known.ones << shift;
        number.unknown |= known.unknown << shift;
        if known.origin != Origin::Plain {
            number.origin = known.origin;
        }
        for bit in 0..8 {
            sources[shift + bit] = source_in(known, bit);
        }
        if let Value::Bits(bits) = byte
            && traced.as_ref().is_none_or(|first| first.read == bits.read)
        {
            sources[shift..][..8].copy_from_slice(&bits.sources[..8]);
            traced = Some(bits);
        }
    }
    match traced {
        Some(bits) => Value::from_bits(Bits { sources, ..*bits }),
        None => Value::Number(number),
    }
}

#[derive(Clone, PartialEq)]
pub struct Frame {
    /// An instruction has four bits for a register, though only eleven exist.
    pub registers: [Value; 16],
    pub stack: Stack,
    /// Where the caller goes on.
    pub return_to: usize,
}

impl Frame {
    pub fn new(depth: usize, return_to: usize) -> Self {
        let mut registers = [Value::UNKNOWN; 16];
        registers[FRAME_POINTER] = Value::Stack {
            frame: depth,
            offset: 0,
        };
        Self {
            registers,
            stack: Stack::default(),
            return_to,
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct State {
    pub position: usize,
    /// The outermost first.
    pub frames: Vec<Frame>,
}

impl State {
    pub fn at_entry(position: usize) -> Self {
        Self {
            position,
            frames: vec![Frame::new(0, 0)],
        }
    }

    pub fn registers(&mut self) -> &mut [Value; 16] {
        let innermost = self.frames.len() - 1;
        &mut self.frames[innermost].registers
    }

    pub fn register(&mut self, number: u8) -> &mut Value {
        &mut self.registers()[usize::from(number)]
    }

    pub fn stack(&mut self, frame: usize) -> Option<&mut Stack> {
        self.frames.get_mut(frame).map(|frame| &mut frame.stack)
    }

    /// The positions of its calls and its own, which states must share to be compared.
    pub fn trail(&self) -> Vec<usize> {
        let callers = self.frames[1..].iter().map(|frame| frame.return_to);
        callers.chain([self.position]).collect()
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.frames
            .iter()
            .zip(&other.frames)
            .rev()
            .all(|(own, other)| {
                let mut registers = own.registers.iter().zip(&other.registers);
                registers.all(|(own, other)| own.covers(other)) && own.stack.covers(&other.stack)
            })
    }

    pub fn join(&self, other: &Self) -> Self {
        let frames = self
            .frames
            .iter()
            .zip(&other.frames)
            .map(|(own, other)| Frame {
                registers: std::array::from_fn(|index| {
                    own.registers[index].join(&other.registers[index])
                }),
                stack: own.stack.join(&other.stack),
                return_to: own.return_to,
            });
        Self {
            position: self.position,
            frames: frames.collect(),
        }
    }
}
