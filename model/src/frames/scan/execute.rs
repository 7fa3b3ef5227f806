//! What effects and calls do to a state.

use super::image::Image;
use super::state::State;
use super::summary::{Returns, Summary};
use super::value::{Base, CONSTANT, FORMER_RETURN_ADDRESS, RETURN_ADDRESS, STACK, Value, members};
use crate::code::instruction::{Address, Effect, LINK, Operand, Operator, Register, SP};
use crate::frames::{Arch, slot};

impl State {
    /// `name` tells the places on the stack that this instruction makes from the others.
    pub fn apply(&mut self, effect: &Effect, image: &dyn Image, name: u16) {
        match *effect {
            Effect::Set(to, from) => self.assign(to, self.value(from), name),
            Effect::Calculate(to, operator, left, right) => {
                self.assign(to, self.result(operator, left, right, name), name);
            }
            Effect::Extend(to, from, width) => {
                self.assign(to, self.value(from).extended(width), name);
            }
            Effect::Load(to, address, width) => {
                let address = self.address(address, name);
                let element = self.load_element(address, width).filter(|_| to != SP);
                let value = element.unwrap_or_else(|| self.load(address, width));
                self.assign(to, value, name);
            }
            Effect::LoadLiteral(to, address, width) => {
                let literal = image.constant(address, width.len);
                let value = literal.map(|number| Value::constant(width.extend(number as i64)));
                self.assign(to, value.unwrap_or(Value::Unknown(CONSTANT)), name);
            }
            Effect::Store(address, from, len) => {
                let value = match from {
                    Operand::Untracked => Value::COMPUTED,
                    _ => self.value(from),
                };
                let place = self.address(address, name);
                // An array is filled through a pointer, and an index that leaves it is on a path that cannot run.
                let is_overrun =
                    !is_in_frame(address) && value.candidates() == 0 && self.hits_saved(place, len);
                if !is_overrun {
                    self.store(place, value, len);
                }
            }
            Effect::Hide(register) => self.hide(self.get(register)),
            Effect::Sign(register) => {
                self.convert(register, Base::Entry(LINK), Base::SignedReturnAddress)
            }
            Effect::Authenticate(register) => {
                self.convert(register, Base::SignedReturnAddress, Base::Entry(LINK));
            }
            Effect::Compare(left, right) => {
                self.comparison = Some((left, self.value(right)));
                self.assumption = None;
            }
            Effect::ChangeFlags => {
                self.comparison = None;
                self.assumption = None;
            }
        }
    }

    fn value(&self, operand: Operand) -> Value {
        match operand {
            Operand::Register(register) => self.get(register),
            Operand::Constant(number) => Value::constant(number),
            Operand::Granules(granules) => Value::granules(granules),
            Operand::Computed => Value::COMPUTED,
            Operand::Untracked => self.untracked(),
        }
    }

    fn result(&self, operator: Operator, left: Operand, right: Operand, name: u16) -> Value {
        let (one, other) = (self.value(left), self.value(right));
        // An address in a register, plus anything, may point into a table.
        if let (Operator::Add, Operand::Register(_), Operand::Register(_)) = (operator, left, right)
            && let Some(element) = table_address(one, other, 0).or(table_address(other, one, 0))
            && matches!(
                (one, other),
                (Value::Unknown(_), _) | (_, Value::Unknown(_))
            )
            && (one.candidates() | other.candidates()) & STACK == 0
        {
            return element;
        }
        one.calculate(operator, other, name)
    }

    fn address(&self, address: Address, name: u16) -> Value {
        let base = self.value(address.base);
        let Some((index, shift)) = address.index else {
            return base.plus(address.offset);
        };
        let index = self.get(index);
        let mut in_table = table_address(base, index, shift);
        if shift == 0 && index.as_constant() > base.as_constant() {
            in_table = table_address(index, base, 0);
        }
        let sum = || base.calculate(Operator::Add, index.shifted(shift), name);
        in_table.unwrap_or_else(sum).plus(address.offset)
    }

    /// The stack pointer always has a name, so that what is stored through it can be found again.
    fn assign(&mut self, to: Register, mut value: Value, name: u16) {
        if to == SP && value.base().is_none() {
            value = if value.candidates() & STACK == 0 {
                Value::at(Base::Moved(name), 0)
            } else {
                Value::at(Base::Vague(name), 0)
            };
        }
        self.set(to, value);
    }

    fn convert(&mut self, register: Register, from: Base, to: Base) {
        if self.get(register) == Value::at(from, 0) {
            self.set(register, Value::at(to, 0));
        }
    }

    /// Makes it the state in which a call returns.
    pub fn call(&mut self, callee: &Summary) {
        self.lend_stack();
        self.comparison = None;
        self.assumption = None;
        if self.arch != Arch::X86_64 {
            self.set(LINK, Value::COMPUTED);
        }
        let scratch = self.arch.scratch_slots();
        for register in scratch.filter(|slot| callee.kept >> slot & 1 == 0) {
            self.lose(register as Register, callee);
        }
        // A callee that destroys what the caller has not saved answers for that itself.
        let destroyed = callee.destroyed & self.changed_saved();
        for register in members(destroyed) {
            let old = self.get(register as Register).candidates();
            self.set(register as Register, Value::Unknown(old | CONSTANT));
        }
    }

    /// Forgets a register that the ABI lets a callee destroy.
    fn lose(&mut self, register: Register, callee: &Summary) {
        let old = self.get(register);
        let mut candidates = self.hidden;
        // A routine that probes the stack keeps the size that it is given.
        if old.as_constant().is_some() {
            candidates |= CONSTANT;
        }
        // Assembly that leaves its return address only there counts on the callee to keep it.
        if old.is_return_address() && !self.has_return_address_in_frame() {
            candidates |= FORMER_RETURN_ADDRESS;
            if !callee.is_imported && callee.returns != Returns::Never {
                candidates |= old.candidates();
            }
        }
        self.set(register, Value::Unknown(candidates));
    }

    fn has_return_address_in_frame(&self) -> bool {
        let mut words = self.words().iter();
        words.any(|word| word.value.candidates() & RETURN_ADDRESS != 0)
    }

    /// Makes it the state in which a system call returns, and says whether one can.
    pub fn call_kernel(&mut self) -> bool {
        // The register with the number; `exit`, `exit_group` and the returns from a signal; what is overwritten.
        let (selector, endings, results): (_, &[i64], &[&str]) = match self.arch {
            Arch::Aarch64 => ("x8", &[93, 94, 139], &["x0"]),
            Arch::Arm => ("r7", &[1, 248, 119, 173], &["r0"]),
            Arch::X86_64 => ("rax", &[60, 231, 15], &["rax", "rcx", "r11"]),
        };
        let arch = self.arch;
        let register = |name| arch.slot_named(name).map(|slot| slot as Register);
        let number = register(selector).and_then(|selector| self.get(selector).as_constant());
        for result in results.iter().filter_map(|name| register(name)) {
            self.set(result, Value::COMPUTED);
        }
        !number.is_some_and(|number| endings.contains(&number))
    }
}

/// Whether an address is a fixed distance from sp or the frame pointer.
fn is_in_frame(address: Address) -> bool {
    let bases = [SP, slot::FP as Register].map(Operand::Register);
    address.index.is_none() && bases.contains(&address.base)
}

/// The address of an element, if `table` is a constant. An index that is known on one path need not be on the others.
fn table_address(table: Value, index: Value, shift: u8) -> Option<Value> {
    let start = table.as_constant()?;
    let scaled = match index {
        Value::Indexed {
            start: 0..,
            count: 1..,
            ..
        } => index.shifted(shift),
        Value::Indexed { shift: scale, .. } => Value::index(scale).shifted(shift),
        _ if index.is_on_stack() => return None,
        _ => Value::index(0).shifted(shift),
    };
    Some(scaled.plus(start))
}
