//! The instructions that touch only registers.

use super::Machine;
use crate::bitfield::program::Link;
use crate::bitfield::program::bits::{Bits, Source};
use crate::bitfield::program::instruction::{Instruction, LOAD_WIDE, jump, operation};
use crate::bitfield::program::number::{self, Number, Origin};
use crate::bitfield::program::reads::Use;
use crate::bitfield::program::state::{State, Value};
use crate::bitfield::relocation::RelocationKind;

impl Machine<'_> {
    pub(super) fn immediate(&self, instruction: Instruction, site: Option<usize>) -> Value {
        let origin = site.map_or(Origin::Plain, |index| {
            let site = &self.world.sites[&index];
            match site.kind {
                RelocationKind::FieldOffset
                    if site.shapes.is_some() || self.may_index_root(index) =>
                {
                    Origin::Offset {
                        site: index,
                        start: instruction.constant as i32,
                    }
                }
                RelocationKind::FieldOffset => Origin::OtherOffset,
                RelocationKind::LeftShift => Origin::Shifts,
                RelocationKind::RightShift => Origin::RightShift,
                _ => Origin::OtherRelocation,
            }
        });
        Value::Number(Number::exactly(instruction.constant as u64).from(origin))
    }

    fn operand(&self, state: &mut State, instruction: Instruction, site: Option<usize>) -> Value {
        if instruction.has_register_operand() {
            state.register(instruction.src).clone()
        } else {
            self.immediate(instruction, site)
        }
    }

    pub(super) fn load_constant(
        &mut self,
        state: &mut State,
        instruction: Instruction,
        position: usize,
        site: Option<usize>,
    ) {
        if instruction.opcode != LOAD_WIDE {
            // The old loads from a packet are calls in disguise.
            state.registers()[..=5].fill(Value::UNKNOWN);
            return;
        }
        *state.register(instruction.dst) = match self.world.code.links.get(&position) {
            None => self.immediate(instruction, site),
            Some(&Link::Function(start)) => Value::Function(start),
            Some(&Link::Area(area, offset)) => Value::Area { area, offset },
            Some(&Link::Setting(setting)) => Value::Number(self.read_setting(setting)),
            Some(Link::WeakSymbol(name)) if !self.world.symbols.contains(name) => {
                Value::Number(Number::exactly(0).from(Origin::OtherRelocation))
            }
            Some(Link::WeakSymbol(_) | Link::Other) => Value::Address,
        };
    }

    pub(super) fn compute(
        &mut self,
        state: &mut State,
        instruction: Instruction,
        site: Option<usize>,
    ) {
        let operand = if instruction.operation() == operation::SWAP {
            Value::Number(Number::exactly(0))
        } else {
            self.operand(state, instruction, site)
        };
        let register = state.register(instruction.dst);
        if instruction.operation() == operation::MOVE {
            *register = self.moved(instruction, operand);
        } else {
            *register = self.combined(instruction, register, &operand);
        }
    }

    fn moved(&mut self, instruction: Instruction, operand: Value) -> Value {
        if instruction.width() == 64 && instruction.offset == 0 {
            return operand;
        }
        let order = self.world.code.order;
        if let Value::Bits(bits) = &operand
            && let Some(moved) = bits.compute(instruction, Number::UNKNOWN, order)
        {
            return Value::from_bits(moved);
        }
        Value::Number(number::compute(
            instruction,
            Number::UNKNOWN,
            operand.number(),
            order,
        ))
    }

    fn combined(&mut self, instruction: Instruction, left: &Value, right: &Value) -> Value {
        let order = self.world.code.order;
        let commutes = matches!(instruction.operation(), operation::AND | operation::OR);
        let traced = match (left, right) {
            (Value::Bits(bits), Value::Number(number)) => Some((bits, *number)),
            (Value::Number(number), Value::Bits(bits)) if commutes => Some((bits, *number)),
            _ => None,
        };
        if let Some((bits, number)) = traced
            && let Some(result) = bits.compute(instruction, number, order)
        {
            return self.after_tracing(result, number);
        }
        for value in [left, right] {
            self.consume(
                &value.bytes(0, instruction.width() as usize / 8),
                Use::Other,
            );
        }
        if instruction.width() == 64 {
            let pointer = match instruction.operation() {
                operation::ADD => self
                    .sum(left, right.number())
                    .or_else(|| self.sum(right, left.number())),
                operation::SUBTRACT => right
                    .number()
                    .value()
                    .and_then(|less| self.sum(left, Number::exactly(less.wrapping_neg()))),
                // The compiler adds to an aligned address in this way.
                operation::OR if matches!(left, Value::Stack { .. }) => {
                    self.sum(left, right.number())
                }
                _ => None,
            };
            if let Some(pointer) = pointer {
                return pointer;
            }
        }
        self.note_comparison(left.number(), right.number());
        let result = number::compute(instruction, left.number(), right.number(), order);
        if instruction.operation() == operation::ADD
            && let Some(origin) = self.origin_of_offsets(left.number(), right.number())
        {
            return Value::Number(result.from(origin));
        }
        Value::Number(self.scaled(instruction, result))
    }

    /// A bitfield's read ends with its right shift.
    fn after_tracing(&mut self, result: Bits, operand: Number) -> Value {
        if operand.origin == Origin::RightShift
            && let Some(access) = self.access(result.read)
        {
            self.report_access(&access, access.judge_shifted(&result), false);
            return Value::Number(result.number());
        }
        Value::from_bits(result)
    }

    /// Whether a conditional jump is taken, if that is certain.
    pub(super) fn compare(
        &mut self,
        state: &mut State,
        mut instruction: Instruction,
    ) -> Option<bool> {
        let mut right = self.operand(state, instruction, None);
        let mut left = state.register(instruction.dst).clone();
        if matches!(right, Value::Bits(_)) {
            std::mem::swap(&mut left, &mut right);
            instruction = instruction.mirrored();
        }
        let test = instruction.operation();
        if test > jump::LESS_OR_EQUAL {
            return None;
        }
        let is_equality = matches!(test, jump::EQUAL | jump::NOT_EQUAL);
        if is_equality && left.is_never_null() && right.number().value() == Some(0) {
            return Some(test == jump::NOT_EQUAL);
        }
        self.note_comparison(left.number(), right.number());
        let decision = number::decide(instruction, left.number(), right.number());
        if test == jump::ANY_SET {
            let and = Instruction {
                opcode: operation::AND << 4,
                ..instruction
            };
            left = self.combined(and, &left, &right);
        }
        let mut purpose = if is_equality || test == jump::ANY_SET {
            Use::Equality
        } else {
            Use::Order
        };
        if let Value::Bits(bits) = &left
            && let Some(bound) = right.number().value()
        {
            // A compiler tests a bitfield that ends its unit in this way, with no mask.
            let idle = idle_bits(test, bound).min(instruction.width() - 1) as usize;
            if idle > 0
                && self
                    .access(bits.read)
                    .is_some_and(|access| access.local.field.is_bitfield)
            {
                purpose = Use::Equality;
            }
            left = Value::from_bits(bits.rearranged(64, |bit| {
                if bit < idle {
                    Source::Other
                } else {
                    bits.sources[bit]
                }
            }));
        }
        for value in [left, right] {
            self.consume(&value.bytes(0, instruction.width() as usize / 8), purpose);
        }
        decision
    }

    /// The constants that meet a setting are the values that are worth trying for it.
    fn note_comparison(&mut self, left: Number, right: Number) {
        for [own, other] in [[left, right], [right, left]] {
            if let Origin::Setting(setting) = own.origin
                && let Some(constant) = other.value()
                && let Some(constants) = self.trace.comparisons.get_mut(&setting)
            {
                constants.insert(constant);
            }
        }
    }

    pub(super) fn read_setting(&mut self, setting: usize) -> Number {
        let value = self.settings[setting];
        if value.is_none() {
            self.trace.comparisons.entry(setting).or_default();
        }
        value
            .map_or(Number::UNKNOWN, Number::exactly)
            .from(Origin::Setting(setting))
    }
}

/// How many low bits of a value cannot change how it compares with a bound.
fn idle_bits(test: u8, bound: u64) -> u32 {
    match test {
        jump::ABOVE | jump::GREATER | jump::BELOW_OR_EQUAL | jump::LESS_OR_EQUAL => {
            bound.trailing_ones()
        }
        jump::BELOW | jump::LESS | jump::ABOVE_OR_EQUAL | jump::GREATER_OR_EQUAL => {
            bound.trailing_zeros()
        }
        _ => 0,
    }
}
