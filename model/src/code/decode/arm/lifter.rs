//! What the ARM and the Thumb encodings of an instruction have in common.

use crate::code::decode::Effects;
use crate::code::instruction::{
    Address, Control, Effect, LINK, Operand, Operator, Register, SECOND_TEMPORARY, SP, TEMPORARY,
    Target, Width,
};

pub const STACK: u32 = 13;
pub const LR: u32 = 14;
pub const PC: u32 = 15;
pub const WORD: Width = Width::unsigned(4);

/// Where an instruction puts what it writes to the pc.
const NEW_PC: Register = SECOND_TEMPORARY;
/// The slots of `r0` to `r15`.
const SLOTS: [Register; 16] = [21, 22, 23, 24, 1, 2, 3, 4, 5, 6, 7, 0, 25, SP, LINK, NEW_PC];

/// What data processing does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Move,
    MoveInverse,
    Add,
    Subtract,
    And,
    Or,
    Clear,
    Compare,
    /// It only sets the flags.
    Test,
    Other,
}

/// How a load or a store finds its address.
#[derive(Clone, Copy)]
pub struct Addressing {
    pub base: u32,
    pub offset: Offset,
    pub adds_before: bool,
    pub writes_back: bool,
}

#[derive(Clone, Copy)]
pub enum Offset {
    Constant(i64),
    /// A register that is added, and how far it is shifted left.
    Index(u32, u32),
    Other,
}

impl Offset {
    pub fn signed(magnitude: u32, is_added: bool) -> Self {
        let magnitude = i64::from(magnitude);
        Self::Constant(if is_added { magnitude } else { -magnitude })
    }
}

impl Addressing {
    pub fn plain(base: u32, offset: Offset) -> Self {
        Self {
            base,
            offset,
            adds_before: true,
            writes_back: false,
        }
    }
}

/// Collects one instruction.
pub struct Lifter<'a, 'b> {
    pub effects: &'a mut Effects<'b>,
    /// What reading the pc gives.
    pub pc: u64,
    pub is_thumb: bool,
    pub control: Control,
}

impl Lifter<'_, '_> {
    pub fn read(&self, number: u32) -> Operand {
        if number == PC {
            Operand::Constant(self.pc as i64)
        } else {
            Operand::Register(SLOTS[number as usize])
        }
    }

    /// The pc as literals and `adr` see it.
    pub fn aligned_pc(&self) -> i64 {
        self.pc as i64 & !3
    }

    /// The slot to write a register through. Writing the pc is a jump.
    pub fn written(&mut self, number: u32) -> Register {
        if number == PC {
            self.control = Control::Jump(if self.is_thumb {
                Target::ThumbRegister(NEW_PC)
            } else {
                Target::Register(NEW_PC)
            });
        }
        SLOTS[number as usize]
    }

    pub fn set(&mut self, number: u32, value: Operand) {
        let to = self.written(number);
        self.effects.set(to, value);
    }

    /// In the instructions that need this, 15 stands for no register or is not allowed.
    pub fn clobber(&mut self, number: u32) {
        if number < PC {
            self.set(number, Operand::Computed);
        }
    }

    pub fn change_flags(&mut self) {
        self.effects.push(Effect::ChangeFlags);
    }

    /// A branch within the same instruction set.
    pub fn target(&self, offset: i64) -> Target {
        let address = self.pc.wrapping_add_signed(offset) & 0xffff_ffff;
        Target::Address(address | u64::from(self.is_thumb))
    }

    /// `bx` and `blx`.
    pub fn exchange(&mut self, number: u32, links: bool) {
        self.effects.set(NEW_PC, self.read(number));
        self.control = match (links, number) {
            (true, _) => Control::Call(Target::Register(NEW_PC)),
            (false, LR) => Control::Return(NEW_PC),
            (false, _) => Control::Jump(Target::Register(NEW_PC)),
        };
    }

    /// A register with a shift by a constant. `kind` 0 is to the left.
    pub fn shifted(&mut self, number: u32, kind: u32, amount: u32) -> Operand {
        match (kind, amount) {
            (0, 0) => self.read(number),
            (0, _) => {
                self.effects
                    .shift_left(TEMPORARY, self.read(number), amount);
                Operand::Register(TEMPORARY)
            }
            _ => Operand::Computed,
        }
    }

    pub fn process(&mut self, operation: Operation, to: u32, left: Operand, right: Operand) {
        let inverse = match right {
            Operand::Constant(number) => Operand::Constant(!number),
            _ => Operand::Computed,
        };
        let (operator, right) = match (operation, left) {
            (Operation::Compare, Operand::Register(left)) => {
                return self.effects.push(Effect::Compare(left, right));
            }
            (Operation::Compare | Operation::Test, _) => return self.change_flags(),
            (Operation::Move, _) if to == PC && right == self.read(LR) => {
                return self.exchange(LR, false);
            }
            (Operation::Move, _) => return self.set(to, right),
            (Operation::MoveInverse, _) => return self.set(to, inverse),
            (Operation::Other, _) => return self.set(to, Operand::Computed),
            (Operation::Add, _) => (Operator::Add, right),
            (Operation::Subtract, _) => (Operator::Subtract, right),
            (Operation::And, _) => (Operator::And, right),
            (Operation::Or, _) => (Operator::Or, right),
            (Operation::Clear, _) => (Operator::And, inverse),
        };
        let to = self.written(to);
        self.effects.calculate(to, operator, left, right);
    }

    /// `movw` and `movt`.
    pub fn move_half(&mut self, number: u32, half: u32, is_top: bool) {
        if !is_top {
            return self.set(number, Operand::Constant(half.into()));
        }
        let (old, to) = (self.read(number), self.written(number));
        let top = Operand::Constant(i64::from(half) << 16);
        self.effects.extend(to, old, Width::unsigned(2));
        self.effects.calculate(to, Operator::Or, old, top);
    }

    pub fn extend(&mut self, to: u32, from: u32, width: Width) {
        let (from, to) = (self.read(from), self.written(to));
        self.effects.extend(to, from, width);
    }

    pub fn address(&self, addressing: Addressing) -> Address {
        let mut address = Address::new(self.read(addressing.base), 0);
        match addressing.offset {
            _ if !addressing.adds_before => {}
            Offset::Constant(offset) if addressing.base == PC => {
                address = Address::new(Operand::Constant(self.aligned_pc()), offset);
            }
            Offset::Constant(offset) => address.offset = offset,
            Offset::Index(number, shift) => {
                address.index = Some((SLOTS[number as usize], shift as u8));
            }
            Offset::Other => address.base = Operand::Computed,
        }
        address
    }

    pub fn write_back(&mut self, addressing: Addressing) {
        if !addressing.writes_back || addressing.base == PC {
            return;
        }
        let step = match addressing.offset {
            Offset::Constant(offset) => Operand::Constant(offset),
            Offset::Index(number, shift) => self.shifted(number, 0, shift),
            Offset::Other => Operand::Computed,
        };
        let base = addressing.base;
        self.process(Operation::Add, base, self.read(base), step);
    }

    /// A load from the pc plus a constant is of a literal.
    pub fn load_into(&mut self, to: Register, address: Address, width: Width) {
        match (address.base, address.index) {
            (Operand::Constant(base), None) => {
                let place = (base + address.offset) as u64;
                self.effects.push(Effect::LoadLiteral(to, place, width));
            }
            _ => self.effects.load(to, address, width),
        }
    }

    /// Loads or stores registers at rising addresses.
    pub fn transfer(&mut self, numbers: &[u32], is_load: bool, width: Width, how: Addressing) {
        self.transfer_at(numbers, is_load, width, how.base, self.address(how));
        self.write_back(how);
    }

    fn transfer_at(
        &mut self,
        numbers: &[u32],
        is_load: bool,
        width: Width,
        base: u32,
        first: Address,
    ) {
        let mut accesses = Vec::from_iter(numbers.iter().zip(0..));
        // The base must last until all are loaded.
        accesses.sort_by_key(|(number, _)| **number == base);
        for (&number, position) in accesses {
            let address = first.plus(4 * position);
            if !is_load {
                self.effects.store(address, self.read(number), width.len);
                continue;
            }
            self.load_into(SLOTS[number as usize], address, width);
            if number == PC && base == STACK {
                self.control = Control::Return(NEW_PC);
            } else if number == PC {
                self.control = Control::Jump(Target::Register(NEW_PC));
            }
        }
    }

    /// `ldm` and `stm`. `how.offset` only gives the direction.
    pub fn multiple(&mut self, list: u32, is_load: bool, goes_up: bool, how: Addressing) {
        let numbers = Vec::from_iter((0..16).filter(|number| list >> number & 1 == 1));
        let len = 4 * numbers.len() as u32;
        let lowest = match (goes_up, how.adds_before) {
            (true, false) => 0,
            (true, true) => 4,
            (false, true) => -i64::from(len),
            (false, false) => 4 - i64::from(len),
        };
        let first = Address::new(self.read(how.base), lowest);
        self.transfer_at(&numbers, is_load, WORD, how.base, first);
        // An APCS frame is taken down through the frame pointer.
        if is_load && numbers.contains(&PC) {
            self.control = Control::Return(NEW_PC);
        }
        if !(is_load && numbers.contains(&how.base)) {
            let offset = Offset::signed(len, goes_up);
            self.write_back(Addressing { offset, ..how });
        }
    }
}
