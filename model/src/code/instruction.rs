//! What an instruction of any CPU does, as far as a frame can depend on it.

use crate::code::slot;

/// A slot, or one of the temporaries.
pub type Register = u8;

pub const SP: Register = slot::SP as Register;
pub const LINK: Register = slot::LINK as Register;
/// Registers that hold a value only within one instruction.
pub const TEMPORARY: Register = slot::COUNT as Register;
pub const SECOND_TEMPORARY: Register = TEMPORARY + 1;
pub const REGISTER_COUNT: usize = slot::COUNT + 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(Register),
    Constant(i64),
    /// A multiple of SVE's vector length in 64-bit granules, which DWARF calls VG.
    Granules(i16),
    /// The result of a calculation that is not followed.
    Computed,
    /// A copy of a register or of memory that is not followed.
    Untracked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Operand,
    /// A register, and how far it is shifted left.
    pub index: Option<(Register, u8)>,
    pub offset: i64,
}

impl Address {
    pub fn new(base: Operand, offset: i64) -> Self {
        Self {
            base,
            index: None,
            offset,
        }
    }

    pub fn at(base: Register, offset: i64) -> Self {
        Self::new(Operand::Register(base), offset)
    }

    pub fn plus(self, offset: i64) -> Self {
        Self {
            offset: self.offset.wrapping_add(offset),
            ..self
        }
    }
}

/// How many bytes of a value count, and what fills the rest of the register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Width {
    pub len: u8,
    pub is_signed: bool,
}

impl Width {
    pub const fn unsigned(len: u8) -> Self {
        Self {
            len,
            is_signed: false,
        }
    }

    pub const fn signed(len: u8) -> Self {
        Self {
            len,
            is_signed: true,
        }
    }

    pub fn extend(self, number: i64) -> i64 {
        let unused = 64 - 8 * u32::from(self.len);
        if self.is_signed {
            number << unused >> unused
        } else {
            ((number as u64) << unused >> unused) as i64
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    ShiftLeft,
    /// One operand or the other, as in a conditional move.
    Either,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Set(Register, Operand),
    Calculate(Register, Operator, Operand, Operand),
    Extend(Register, Operand, Width),
    Load(Register, Address, Width),
    /// Loads a constant that lies among the code.
    LoadLiteral(Register, u64, Width),
    /// Stores this many bytes.
    Store(Address, Operand, u8),
    /// Copies a register to where it is not followed.
    Hide(Register),
    Sign(Register),
    /// Takes the signature off.
    Authenticate(Register),
    /// Sets the flags by subtracting.
    Compare(Register, Operand),
    ChangeFlags,
}

/// A test of the flags, by its number on Arm. The lowest bit inverts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub u8);

impl Condition {
    pub const EQUAL: Self = Self(0);
    pub const NOT_EQUAL: Self = Self(1);
    pub const NOT_BELOW: Self = Self(2);
    pub const BELOW: Self = Self(3);
    pub const ABOVE: Self = Self(8);
    pub const NOT_ABOVE: Self = Self(9);
    /// A test about which nothing is remembered.
    pub const OTHER: Self = Self(14);

    pub fn inverse(self) -> Self {
        Self(self.0 ^ 1)
    }
}

/// On ARM, the lowest bit of an address says that the code there is Thumb.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Address(u64),
    Register(Register),
    /// Thumb code, whatever the register's lowest bit is.
    ThumbRegister(Register),
}

/// Where the CPU goes after an instruction's effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Next,
    Jump(Target),
    /// The effects do not include saving the return address.
    Call(Target),
    Return(Register),
    SystemCall,
    Trap,
    /// The bytes are no known instruction.
    Invalid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub len: u8,
    /// Unless it holds, the instruction does nothing.
    pub condition: Option<Condition>,
    pub control: Control,
    /// Whether it is what assemblers and linkers fill gaps with.
    pub is_padding: bool,
    /// Whether it suggests that the bytes are data, because programs hardly use it.
    pub is_unusual: bool,
    /// The first condition and the mask of Thumb's `it`, or zero.
    pub if_then: u8,
}

impl Instruction {
    pub fn new(len: u8, control: Control) -> Self {
        Self {
            len,
            condition: None,
            control,
            is_padding: false,
            is_unusual: control == Control::Invalid,
            if_then: 0,
        }
    }

    /// Whether the next instruction certainly belongs to the same straight run.
    pub fn runs_on(&self) -> bool {
        self.condition.is_some() || self.control == Control::Next
    }
}

impl Control {
    /// Where a direct jump or call goes. On ARM, that has its Thumb bit.
    pub fn direct_target(self) -> Option<u64> {
        match self {
            Self::Jump(Target::Address(target)) | Self::Call(Target::Address(target)) => {
                Some(target)
            }
            _ => None,
        }
    }
}
