//! Runs an entry's call frame instructions (DWARF 5, section 6.4.2), and keeps each row.

use std::rc::Rc;

use gimli::{DwCfa, constants as dw};
use understudy_model::frames::row::{Cfa, Expression, Operation, Place, Row, Step};
use understudy_model::frames::{Arch, slot};

use super::entries::{Common, Entry, Section};
use super::expression;
use crate::frames::binary::reader::{Damage, Reader};

/// AArch64's pseudo-register that says whether the return address is signed.
const SIGN_STATE: u64 = 34;
const NEGATE_SIGN_STATE_WITH_PC: DwCfa = DwCfa(0x2c);

/// The rules that `DW_CFA_remember_state` saves.
#[derive(Clone, Default)]
struct Rules {
    base: Option<u64>,
    offset: i64,
    /// While there is one, the register and the offset are kept but not used, as in libgcc.
    expression: Option<Expression>,
    /// In the order of their slots.
    places: Vec<(usize, Place)>,
    is_signed: bool,
}

struct Interpreter<'a> {
    arch: Arch,
    common: &'a Common,
    rules: Rules,
    initial: Rules,
    remembered: Vec<Rules>,
    arguments_len: u64,
    address: u64,
    steps: Vec<Step>,
}

pub fn of(section: &Section, entry: &Entry) -> Result<Vec<Step>, Damage> {
    let body = entry.body.as_ref().map_err(Damage::clone)?;
    let mut interpreter = Interpreter {
        arch: section.arch,
        common: &body.common,
        rules: Rules::default(),
        initial: Rules::default(),
        remembered: Vec::new(),
        arguments_len: 0,
        address: entry.span.address,
        steps: Vec::new(),
    };
    interpreter.run(section.reader(body.common.instructions.clone()))?;
    interpreter.initial = interpreter.rules.clone();
    interpreter.run(section.reader(body.instructions.clone()))?;
    interpreter.move_to(u64::MAX)?;
    let mut steps = interpreter.steps;
    steps.retain(|step| step.start < entry.span.end());
    Ok(steps)
}

impl Interpreter<'_> {
    fn run(&mut self, mut code: Reader) -> Result<(), Damage> {
        while !code.is_empty() {
            let opcode = code.byte()?;
            let operand = u64::from(opcode & 0x3f);
            match opcode >> 6 {
                1 => self.advance(operand)?,
                2 => self.set(operand, Place::Saved(self.scaled(code.uleb()? as i64))),
                3 => self.restore(operand),
                _ => self.run_extended(opcode, &mut code)?,
            }
        }
        Ok(())
    }

    fn run_extended(&mut self, opcode: u8, code: &mut Reader) -> Result<(), Damage> {
        match DwCfa(opcode) {
            dw::DW_CFA_nop => {}
            dw::DW_CFA_set_loc => self.move_to(code.pointer(self.common.pointer_encoding)?)?,
            dw::DW_CFA_advance_loc1 => self.advance(code.unsigned(1)?)?,
            dw::DW_CFA_advance_loc2 => self.advance(code.unsigned(2)?)?,
            dw::DW_CFA_advance_loc4 => self.advance(code.unsigned(4)?)?,

            dw::DW_CFA_def_cfa => {
                self.set_base(code.uleb()?);
                self.rules.offset = code.uleb()? as i64;
            }
            dw::DW_CFA_def_cfa_sf => {
                self.set_base(code.uleb()?);
                self.rules.offset = self.scaled(code.sleb()?);
            }
            dw::DW_CFA_def_cfa_register => self.set_base(code.uleb()?),
            dw::DW_CFA_def_cfa_offset => self.rules.offset = code.uleb()? as i64,
            dw::DW_CFA_def_cfa_offset_sf => self.rules.offset = self.scaled(code.sleb()?),
            dw::DW_CFA_def_cfa_expression => self.rules.expression = Some(self.expression(code)?),

            dw::DW_CFA_restore_extended => self.restore(code.uleb()?),
            dw::DW_CFA_same_value => self.clear(code.uleb()?),
            dw::DW_CFA_undefined => self.set(code.uleb()?, Place::Undefined),
            dw::DW_CFA_offset_extended => {
                self.set(code.uleb()?, Place::Saved(self.scaled(code.uleb()? as i64)));
            }
            dw::DW_CFA_offset_extended_sf => {
                self.set(code.uleb()?, Place::Saved(self.scaled(code.sleb()?)));
            }
            dw::DW_CFA_GNU_negative_offset_extended => {
                let column = code.uleb()?;
                let offset = self.scaled(code.uleb()? as i64);
                self.set(column, Place::Saved(offset.wrapping_neg()));
            }
            dw::DW_CFA_val_offset => {
                self.set(code.uleb()?, Place::Value(self.scaled(code.uleb()? as i64)));
            }
            dw::DW_CFA_val_offset_sf => {
                self.set(code.uleb()?, Place::Value(self.scaled(code.sleb()?)));
            }
            dw::DW_CFA_register => {
                let column = code.uleb()?;
                let holder = self.register(code.uleb()?);
                self.set(column, holder.map_or(Place::Unfollowed, Place::Register));
            }
            dw::DW_CFA_expression => self.set(code.uleb()?, Place::SavedAt(self.expression(code)?)),
            dw::DW_CFA_val_expression => {
                self.set(code.uleb()?, Place::Computed(self.expression(code)?));
            }

            dw::DW_CFA_remember_state => self.remembered.push(self.rules.clone()),
            dw::DW_CFA_restore_state => {
                self.rules = self.remembered.pop().ok_or(Damage::NothingRemembered)?;
            }
            dw::DW_CFA_GNU_args_size => self.arguments_len = code.uleb()?,
            dw::DW_CFA_AARCH64_negate_ra_state | NEGATE_SIGN_STATE_WITH_PC
                if self.arch == Arch::Aarch64 =>
            {
                self.rules.is_signed = !self.rules.is_signed;
            }
            _ => return Err(Damage::Instruction(opcode)),
        }
        Ok(())
    }

    fn scaled(&self, offset: i64) -> i64 {
        offset.wrapping_mul(self.common.data_factor)
    }

    fn expression(&self, code: &mut Reader) -> Result<Expression, Damage> {
        let len = code.uleb()?;
        expression::read(self.arch, code.take(len)?.rest())
    }

    fn register(&self, column: u64) -> Option<usize> {
        self.arch.slot_of(u16::try_from(column).ok()?)
    }

    /// The slot of a caller's state that a column describes.
    fn slot(&self, column: u64) -> Option<usize> {
        if column == self.common.return_column {
            return Some(slot::LINK);
        }
        self.register(column).filter(|slot| *slot <= slot::SP)
    }

    fn is_sign_state(&self, column: u64) -> bool {
        self.arch == Arch::Aarch64 && column == SIGN_STATE
    }

    fn set_base(&mut self, column: u64) {
        self.rules.base = Some(column);
        self.rules.expression = None;
    }

    fn set(&mut self, column: u64, place: Place) {
        if self.is_sign_state(column) {
            self.rules.is_signed = matches!(&place, Place::Computed(expression)
                if matches!(expression.operations(), [Operation::Constant(state)] if state & 1 == 1));
        }
        let Some(slot) = self.slot(column) else {
            return;
        };
        let places = &mut self.rules.places;
        match places.binary_search_by_key(&slot, |(slot, _)| *slot) {
            Ok(index) => places[index].1 = place,
            Err(index) => places.insert(index, (slot, place)),
        }
    }

    fn clear(&mut self, column: u64) {
        if self.is_sign_state(column) {
            self.rules.is_signed = false;
        }
        let cleared = self.slot(column);
        self.rules.places.retain(|(slot, _)| Some(*slot) != cleared);
    }

    fn restore(&mut self, column: u64) {
        self.clear(column);
        let restored = self.slot(column);
        let mut initial = self.initial.places.iter();
        if let Some((_, place)) = initial.find(|(slot, _)| Some(*slot) == restored) {
            self.set(column, place.clone());
        }
    }

    fn advance(&mut self, delta: u64) -> Result<(), Damage> {
        let len = delta.saturating_mul(self.common.code_factor);
        self.move_to(self.address.saturating_add(len))
    }

    /// Ends the current row.
    fn move_to(&mut self, address: u64) -> Result<(), Damage> {
        if address < self.address {
            return Err(Damage::Order);
        }
        if address > self.address {
            self.steps.push(Step {
                start: self.address,
                row: Rc::new(self.row()?),
                arguments_len: self.arguments_len,
            });
        }
        self.address = address;
        Ok(())
    }

    fn row(&self) -> Result<Row, Damage> {
        let mut places = self.rules.places.clone();
        let column = self.common.return_column;
        let has_place = matches!(places.last(), Some((slot::LINK, _)));
        if !has_place && column != u64::from(self.arch.dwarf_of(slot::LINK)) {
            let holder = self.register(column);
            places.push((
                slot::LINK,
                holder.map_or(Place::Unfollowed, Place::Register),
            ));
        }
        let cfa = match (&self.rules.expression, self.rules.base) {
            (Some(expression), _) => Cfa::Computed(expression.clone()),
            (None, Some(base)) => {
                let base = self.register(base).ok_or(Damage::Register(base))?;
                Cfa::Offset(base, self.rules.offset)
            }
            // The outermost frame needs none.
            (None, None) if matches!(places.last(), Some((slot::LINK, Place::Undefined))) => {
                Cfa::Offset(slot::SP, 0)
            }
            (None, None) => return Err(Damage::NoCfa),
        };
        Ok(Row {
            cfa,
            places,
            is_signed: self.rules.is_signed,
        })
    }
}
