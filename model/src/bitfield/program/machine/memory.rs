//! Loads and stores.

use super::Machine;
use crate::bitfield::program::Cause;
use crate::bitfield::program::bits::{Bits, Read, significance};
use crate::bitfield::program::instruction::{self, Class, Instruction};
use crate::bitfield::program::number::Number;
use crate::bitfield::program::reads::{Access, Use};
use crate::bitfield::program::state::{State, Value};

/// In the immediate of an atomic instruction.
const FETCH: i64 = 0x01;
const COMPARE_AND_EXCHANGE: i64 = 0xf1;

impl Machine<'_> {
    /// Where a load or a store goes.
    fn address(&mut self, base: &Value, instruction: Instruction, site: Option<usize>) -> Value {
        self.consume(base, Use::Equality);
        let added = i64::from(instruction.offset);
        match site {
            Some(site) => {
                self.check_root(base, site);
                self.check_copy(base, site);
            }
            None => self.check_step(base, Number::exactly(added as u64)),
        }
        match (base, site) {
            (&Value::Stack { frame, offset }, _) => Value::Stack {
                frame,
                offset: offset.wrapping_add(added),
            },
            (&Value::Area { area, offset }, _) => Value::Area {
                area,
                offset: offset.wrapping_add(added),
            },
            (_, Some(site)) => Value::Field {
                site,
                displacement: Some(0),
            },
            (&Value::Field { site, displacement }, None) => Value::Field {
                site,
                displacement: displacement.map(|so_far| so_far.wrapping_add(added)),
            },
            _ => Value::UNKNOWN,
        }
    }

    /// Judges what can be judged of an access at once, and returns it if its bits must be traced.
    fn begin_access(
        &mut self,
        address: &Value,
        size: i64,
        is_resized: bool,
        is_write: bool,
    ) -> Option<Access> {
        let &Value::Field { site, displacement } = address else {
            return None;
        };
        let access = self.access(Read {
            site,
            displacement,
            size,
            is_resized,
        })?;
        if access.is_past_the_end() {
            self.report_access(&access, Some(Cause::PastTheEnd), is_write);
        }
        if access.is_of_number() {
            return Some(access);
        }
        self.report_access(&access, access.judge_bulk(), is_write);
        None
    }

    /// What a load or a helper's copy takes from memory other than the program's own.
    pub(super) fn read_field(
        &mut self,
        address: &Value,
        size: i64,
        is_resized: bool,
    ) -> Option<Value> {
        let access = self.begin_access(address, size, is_resized, false)?;
        Some(Value::from_bits(Bits::loaded(
            access.read,
            self.world.code.order,
        )))
    }

    pub(super) fn load(
        &mut self,
        state: &mut State,
        instruction: Instruction,
        site: Option<usize>,
        is_resized: bool,
    ) {
        let order = self.world.code.order;
        let size = i64::from(instruction::access_size(instruction.opcode));
        let address = self.address(state.register(instruction.src), instruction, site);
        let loaded = match address {
            Value::Stack { frame, offset } => state
                .stack(frame)
                .map(|stack| stack.load(offset, size, order)),
            Value::Area { area, offset } => self.read_area(area, offset, size).map(Value::Number),
            _ => self.read_field(&address, size, is_resized),
        };
        let mut value = loaded.unwrap_or(Value::UNKNOWN).bytes(0, size as usize);
        if instruction.extends_sign() {
            value = match value {
                Value::Bits(bits) => Value::from_bits(bits.sign_extended(8 * size as usize)),
                other => Value::Number(other.number().sign_extended(8 * size as u32)),
            };
        }
        *state.register(instruction.dst) = value;
    }

    fn read_area(&mut self, area: usize, offset: i64, size: i64) -> Option<Number> {
        let code = self.world.code;
        let area = &code.areas[area];
        let bytes = area
            .bytes
            .get(usize::try_from(offset).ok()?..)?
            .get(..size as usize)?;
        let overlaps = |variable: &std::ops::Range<i64>| {
            variable.start < offset + size && offset < variable.end
        };
        if !area.variables.iter().any(overlaps) {
            return Some(Number::exactly(code.order.number(bytes)));
        }
        let (&start, &setting) = area.settings.range(..=offset).next_back()?;
        let whole = i64::from(code.settings[setting].size);
        if offset + size > start + whole {
            return None;
        }
        let ends =
            [offset, offset + size - 1].map(|end| significance(code.order, end - start, whole));
        Some(
            self.read_setting(setting)
                .map(|bits| bits >> (8 * ends[0].min(ends[1]))),
        )
    }

    pub(super) fn store(
        &mut self,
        state: &mut State,
        instruction: Instruction,
        site: Option<usize>,
    ) {
        let order = self.world.code.order;
        let size = i64::from(instruction::access_size(instruction.opcode));
        let address = self.address(state.register(instruction.dst), instruction, site);
        let mut value = if instruction.class() == Class::StoreConstant {
            self.immediate(instruction, None)
        } else {
            state.register(instruction.src).bytes(0, size as usize)
        };
        if instruction.is_atomic() {
            self.consume(&value, Use::Other);
            value = Value::UNKNOWN;
            if instruction.constant == COMPARE_AND_EXCHANGE {
                *state.register(0) = Value::UNKNOWN;
            } else if instruction.constant & FETCH != 0 {
                *state.register(instruction.src) = Value::UNKNOWN;
            }
        }
        if let Value::Stack { frame, offset } = address {
            if let Some(stack) = state.stack(frame) {
                stack.store(offset, size, &value, order);
            }
            return;
        }
        let Some(access) = self.begin_access(&address, size, false, true) else {
            self.consume(&value, Use::Other);
            return;
        };
        let kept = match &value {
            Value::Bits(bits)
                if self.access(bits.read).is_some_and(|read| {
                    read.window() == access.window() && read.target == access.target
                }) =>
            {
                Some(&**bits)
            }
            _ => None,
        };
        if kept.is_none() {
            self.consume(&value, Use::Other);
        }
        self.report_access(&access, access.judge_store(kept, order), true);
    }
}
