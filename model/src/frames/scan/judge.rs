//! Compares one row with a state. The truth is what the function got: a rule is right if it yields that on every path.

use super::state::State;
use super::value::{Base, CONSTANT, RETURN_ADDRESS, STACK, Slots, Value, members};
use crate::code::instruction::{Operator, Register, SP, Width};
use crate::frames::row::{Cfa, Expression, Operation, Place, Row};
use crate::frames::{Arch, slot};

/// DWARF's number for SVE's vector length.
const VG: u16 = 46;

/// The slots of a caller's state that a row does not get right.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Judgement {
    pub wrong: Slots,
    pub undecided: Slots,
}

/// What a row gives for one slot.
#[derive(Clone, Copy)]
pub struct Claim {
    pub value: Value,
    /// Whether it is read from below sp, where a signal's handler may have overwritten it.
    pub is_exposed: bool,
}

pub struct Judge<'a> {
    pub state: &'a State,
    pub row: &'a Row,
    cfa: Value,
    pc: u64,
}

/// The value that a caller must get back in a slot.
pub fn truth(arch: Arch, slot: usize) -> Value {
    let value = Value::entry(slot as Register);
    if slot == slot::SP {
        value.plus(arch.call_len() as i64)
    } else {
        value
    }
}

impl<'a> Judge<'a> {
    pub fn new(state: &'a State, row: &'a Row, pc: u64) -> Self {
        let mut judge = Self {
            state,
            row,
            cfa: Value::COMPUTED,
            pc,
        };
        judge.cfa = match &row.cfa {
            Cfa::Offset(base, offset) => state.get(*base as Register).plus(*offset),
            Cfa::Computed(expression) => judge.evaluate(expression, None),
        };
        judge
    }

    /// `registers` are the callee-saved ones that the table must describe.
    pub fn judge(&self, registers: Slots) -> Judgement {
        let mut judgement = Judgement::default();
        self.compare(slot::SP, self.claim(slot::SP), &mut judgement);
        // Without the frame, nothing that is found from it can be told.
        if judgement.undecided != 0 {
            return judgement;
        }
        let mut in_place = self.state.changed_saved() & registers | RETURN_ADDRESS;
        for (slot, place) in &self.row.places {
            in_place &= !(1 << slot);
            if (registers | RETURN_ADDRESS) >> slot & 1 == 1 {
                self.compare(*slot, self.follow(*slot, place), &mut judgement);
            }
        }
        for slot in members(in_place) {
            self.compare(slot, self.claim(slot), &mut judgement);
        }
        judgement
    }

    /// What the row gives for a slot, unless it gives that up.
    pub fn claim(&self, slot: usize) -> Option<Claim> {
        match self.row.places.iter().find(|(placed, _)| *placed == slot) {
            Some((_, place)) => self.follow(slot, place),
            None if slot == slot::SP => self.follow(slot, &Place::Value(0)),
            None => self.follow(slot, &Place::Register(slot)),
        }
    }

    fn follow(&self, slot: usize, place: &Place) -> Option<Claim> {
        let value = match place {
            Place::Undefined => return None,
            Place::Saved(offset) => return Some(self.read(slot, self.cfa.plus(*offset))),
            Place::SavedAt(expression) => {
                return Some(self.read(slot, self.evaluate(expression, Some(self.cfa))));
            }
            Place::Value(offset) => self.cfa.plus(*offset),
            Place::Register(holder) => self.state.get(*holder as Register),
            Place::Unfollowed => Value::Unknown(Slots::MAX),
            Place::Computed(expression) => self.evaluate(expression, Some(self.cfa)),
        };
        Some(Claim {
            value: value.wrapped(self.state.arch),
            is_exposed: false,
        })
    }

    fn read(&self, slot: usize, address: Value) -> Claim {
        let arch = self.state.arch;
        let is_float = slot::FLOATS.contains(&slot);
        let len = if is_float { 8 } else { arch.word_size() };
        Claim {
            value: self.load(address, len as u8),
            is_exposed: self.state.is_below_sp(address, arch.red_zone()),
        }
    }

    fn load(&self, address: Value, len: u8) -> Value {
        match address {
            Value::Unknown(slots) if slots & STACK != 0 => Value::Unknown(Slots::MAX),
            _ => self.state.load(address, Width::unsigned(len)),
        }
    }

    fn compare(&self, slot: usize, claim: Option<Claim>, judgement: &mut Judgement) {
        let Some(Claim { value, is_exposed }) = claim else {
            return;
        };
        let mut expected = truth(self.state.arch, slot);
        if slot == slot::LINK && self.row.is_signed {
            expected = Value::at(Base::SignedReturnAddress, 0);
        }
        if value == expected && !is_exposed {
            return;
        }
        let may_be_right = match value {
            _ if is_exposed => false,
            Value::Unknown(slots) => slots >> slot & 1 == 1,
            _ => slot == slot::SP && value.base().is_some_and(Base::is_uncertain),
        };
        if may_be_right {
            judgement.undecided |= 1 << slot;
        } else {
            judgement.wrong |= 1 << slot;
        }
    }

    /// An expression that is not understood may yield anything.
    fn evaluate(&self, expression: &Expression, cfa: Option<Value>) -> Value {
        let mut stack = Vec::from_iter(cfa);
        let mut operations = expression.operations().iter();
        let is_understood = operations.all(|one| self.operate(*one, &mut stack).is_some());
        match stack.pop() {
            Some(result) if is_understood => result,
            _ => Value::Unknown(Slots::MAX),
        }
    }

    fn operate(&self, operation: Operation, stack: &mut Vec<Value>) -> Option<()> {
        let result = match operation {
            Operation::Constant(number) => Value::constant(number),
            Operation::Register(number, offset) => self.register(number)?.plus(offset),
            Operation::Load(len) => self.load(stack.pop()?, len),
            Operation::Pick(depth) => *stack.iter().rev().nth(depth.into())?,
            Operation::Drop => return stack.pop().map(drop),
            Operation::Swap => stack.remove(stack.len().checked_sub(2)?),
            Operation::Add => calculate(Operator::Add, stack)?,
            Operation::Subtract => calculate(Operator::Subtract, stack)?,
            Operation::Multiply => calculate(Operator::Multiply, stack)?,
            Operation::And => calculate(Operator::And, stack)?,
            Operation::ShiftLeft => calculate(Operator::ShiftLeft, stack)?,
            Operation::IsAtLeast => {
                let (right, left) = (stack.pop()?.as_constant()?, stack.pop()?.as_constant()?);
                Value::constant((left >= right).into())
            }
            Operation::Other => return None,
        };
        stack.push(result);
        Some(())
    }

    fn register(&self, number: u16) -> Option<Value> {
        match (self.state.arch, number) {
            (Arch::X86_64, 16) => Some(Value::constant(self.pc as i64)),
            (Arch::Aarch64, VG) => Some(Value::granules(1)),
            (arch, _) => Some(self.state.get(arch.slot_of(number)? as Register)),
        }
    }

    /// Whether the row's frame is anywhere near the caller's.
    pub fn is_about_own_stack(&self) -> bool {
        let sp = self.claim(slot::SP).map(|claim| claim.value);
        sp.is_some_and(|sp| sp.base() == Some(Base::Entry(SP)))
    }
}

/// What a table calculates from values that are not known may be just what the code calculates.
fn calculate(operator: Operator, stack: &mut Vec<Value>) -> Option<Value> {
    let (right, left) = (stack.pop()?, stack.pop()?);
    let is_constant = |value: Value| value.base() == Some(Base::Zero);
    let result = left.calculate(operator, right, 0);
    let is_offset = matches!(operator, Operator::Add | Operator::Subtract) && is_constant(right);
    let is_exact = is_offset || is_constant(left) && is_constant(right);
    (is_exact && result != Value::Unknown(CONSTANT)).then_some(result)
}
