//! One row of a DWARF unwind table: how to get a caller's state back at one instruction.

use std::rc::Rc;

use super::shadow::Call;
use super::{Arch, Memory, Registers, slot};

type Evaluator = dyn Fn(&Registers, &dyn Memory, Option<u64>) -> Option<u64>;

/// A DWARF expression. It is given the canonical frame address, unless it computes that.
#[derive(Clone)]
pub struct Expression {
    operations: Rc<[Operation]>,
    evaluator: Rc<Evaluator>,
}

/// What an expression does to its stack, as far as that can be followed without real values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Pushes a number.
    Constant(i64),
    /// Pushes the register of this DWARF number, plus an offset.
    Register(u16, i64),
    /// Replaces an address with this many bytes from it.
    Load(u8),
    /// Copies the value that is this far from the top.
    Pick(u8),
    /// Removes the top.
    Drop,
    /// Exchanges the top two.
    Swap,
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `&`
    And,
    /// `<<`
    ShiftLeft,
    /// `>=`
    IsAtLeast,
    /// Anything else.
    Other,
}

impl Expression {
    /// An expression in both its forms.
    pub fn new(
        operations: Vec<Operation>,
        evaluator: impl Fn(&Registers, &dyn Memory, Option<u64>) -> Option<u64> + 'static,
    ) -> Self {
        Self {
            operations: operations.into(),
            evaluator: Rc::new(evaluator),
        }
    }

    /// Its operations.
    pub fn operations(&self) -> &[Operation] {
        &self.operations
    }

    fn value(&self, registers: &Registers, memory: &dyn Memory, cfa: Option<u64>) -> Option<u64> {
        (self.evaluator)(registers, memory, cfa)
    }
}

/// A row in its table.
#[derive(Clone)]
pub struct Step {
    /// The first address at which it holds.
    pub start: u64,
    /// Its rules.
    pub row: Rc<Row>,
    /// The bytes of arguments that an exception takes off the stack.
    pub arguments_len: u64,
}

/// The canonical frame address, from which everything else is found.
#[derive(Clone)]
pub enum Cfa {
    /// A slot's value and an offset.
    Offset(usize, i64),
    /// An expression's value.
    Computed(Expression),
}

/// Where a caller's register is.
#[derive(Clone)]
pub enum Place {
    /// It is lost.
    Undefined,
    /// In memory, this far from the CFA.
    Saved(i64),
    /// Its value is this far from the CFA.
    Value(i64),
    /// In this slot.
    Register(usize),
    /// In a register that has no slot, such as `xmm0`.
    Unfollowed,
    /// In memory, at an expression's value.
    SavedAt(Expression),
    /// It is an expression's value.
    Computed(Expression),
}

/// The rules at one instruction.
#[derive(Clone)]
pub struct Row {
    /// The caller's sp, unless that has a place of its own.
    pub cfa: Cfa,
    /// The slots of a [`Call`] that are not in their own registers.
    pub places: Vec<(usize, Place)>,
    /// Whether the return address carries a signature.
    pub is_signed: bool,
}

/// A caller's state, as a table gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recovered {
    /// The values. Those in the two sets below mean nothing.
    pub call: Call,
    /// A bit for each slot whose place cannot be read.
    pub unreadable: u32,
    /// A bit for each slot that the table gives up.
    pub undefined: u32,
}

impl Recovered {
    /// A state in which nothing has been restored yet.
    #[inline]
    pub fn unchanged(registers: &Registers) -> Self {
        Self {
            call: Call::at(registers),
            unreadable: 0,
            undefined: 0,
        }
    }

    /// Whether the table says that there is no caller.
    pub fn is_outermost(&self) -> bool {
        self.undefined >> slot::LINK & 1 == 1
    }

    /// One slot's value.
    pub fn get(&self, slot: usize) -> Option<u64> {
        ((self.unreadable | self.undefined) >> slot & 1 == 0).then_some(self.call.0[slot])
    }

    /// Sets one slot, or notes that it cannot be read.
    #[inline]
    pub fn set(&mut self, slot: usize, value: Option<u64>) {
        match value {
            Some(value) => self.call.0[slot] = value,
            None => self.unreadable |= 1 << slot,
        }
    }
}

impl Row {
    /// Unwinds one frame.
    #[inline]
    pub fn apply(&self, registers: &Registers, memory: &impl Memory) -> Recovered {
        let arch = registers.arch;
        let cfa = match &self.cfa {
            Cfa::Offset(base, offset) => Some(arch.add(registers.slots[*base], *offset)),
            Cfa::Computed(expression) => expression.value(registers, memory, None),
        };
        let mut recovered = Recovered::unchanged(registers);
        recovered.set(slot::SP, cfa);
        for (slot, place) in &self.places {
            let read = |address| {
                memory.number(
                    address,
                    if slot::FLOATS.contains(slot) {
                        8
                    } else {
                        arch.word_size()
                    },
                )
            };
            let value = match place {
                Place::Saved(offset) => cfa.and_then(|cfa| read(arch.add(cfa, *offset))),
                Place::Value(offset) => cfa.map(|cfa| arch.add(cfa, *offset)),
                Place::Register(other) => Some(registers.slots[*other]),
                Place::SavedAt(expression) => cfa
                    .and_then(|_| expression.value(registers, memory, cfa))
                    .and_then(read),
                Place::Computed(expression) => {
                    cfa.and_then(|_| expression.value(registers, memory, cfa))
                }
                Place::Unfollowed if *slot >= slot::SP => None,
                Place::Undefined | Place::Unfollowed => {
                    recovered.undefined |= 1 << slot;
                    continue;
                }
            };
            recovered.set(*slot, value);
        }
        if self.is_signed {
            recovered.call.0[slot::LINK] = arch.code_address(recovered.call.pc());
        }
        recovered
    }

    /// Whether it says that there is no caller.
    pub fn is_outermost(&self) -> bool {
        self.places
            .iter()
            .any(|place| matches!(place, (slot::LINK, Place::Undefined)))
    }

    /// Whether it keeps the caller's pc or sp in a register that has no slot.
    pub fn is_out_of_sight(&self) -> bool {
        let mut places = self.places.iter();
        places.any(|place| matches!(place, (slot::SP | slot::LINK, Place::Unfollowed)))
    }

    /// Whether it may read a register that a callee is free to destroy.
    pub fn reads_scratch(&self) -> bool {
        !matches!(self.cfa, Cfa::Offset(..slot::SCRATCH, _))
            || self.places.iter().any(|(_, place)| {
                matches!(
                    place,
                    Place::Register(slot::SCRATCH..) | Place::SavedAt(_) | Place::Computed(_)
                )
            })
    }

    /// The rule for the CFA in words.
    pub fn cfa_text(&self, arch: Arch) -> String {
        match &self.cfa {
            Cfa::Offset(base, offset) => format!("CFA = {}{offset:+}", arch.name_of(*base)),
            Cfa::Computed(_) => "CFA = an expression".to_owned(),
        }
    }

    /// The rules in words.
    pub fn text(&self, arch: Arch) -> String {
        let cfa = self.cfa_text(arch);
        let places = self.places.iter().map(|(slot, place)| {
            let name = if *slot == slot::LINK {
                "pc"
            } else {
                arch.name_of(*slot)
            };
            match place {
                Place::Undefined => format!("{name} undefined"),
                Place::Saved(offset) => format!("{name} at CFA{offset:+}"),
                Place::Value(offset) => format!("{name} = CFA{offset:+}"),
                Place::Register(other) => format!("{name} in {}", arch.name_of(*other)),
                Place::Unfollowed => format!("{name} in a vector or special register"),
                Place::SavedAt(_) => format!("{name} at an expression"),
                Place::Computed(_) => format!("{name} = an expression"),
            }
        });
        let in_link =
            arch != Arch::X86_64 && self.places.iter().all(|(slot, _)| *slot != slot::LINK);
        let link = in_link.then(|| format!("pc in {}", arch.name_of(slot::LINK)));
        let signed = self.is_signed.then(|| "pc is signed".to_owned());
        Vec::from_iter([cfa].into_iter().chain(places).chain(link).chain(signed)).join(", ")
    }
}
