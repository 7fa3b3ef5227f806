//! BPF's instructions, as RFC 9669 encodes them.

use crate::ByteOrder;
use crate::bitfield::relocation::Patch;

/// Bytes in an instruction. A wide one takes two.
pub const LEN: usize = 8;

/// `dst = imm`.
pub const MOVE_IMMEDIATE: u8 = 0xb7;
/// `dst = imm64`.
pub const LOAD_WIDE: u8 = 0x18;
/// `dst = *(u32 *)(src + offset)`.
pub const LOAD: u8 = 0x61;
/// A call of a helper or a function.
pub const CALL: u8 = 0x85;
/// A return.
pub const EXIT: u8 = 0x95;

const SIZE_BITS: u8 = 0x18;
/// By the value of [`SIZE_BITS`].
const SIZES: [u8; 4] = [4, 2, 1, 8];
const FROM_REGISTER: u8 = 0x08;
/// The `src` of a call of the object's own function.
const OWN_FUNCTION: u8 = 1;

/// One instruction, or half of a wide one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields are the RFC's own")]
pub struct Instruction {
    pub opcode: u8,
    pub dst: u8,
    pub src: u8,
    pub offset: i16,
    /// In the first half of a wide instruction, it has all 64 bits.
    pub constant: i64,
}

/// The low three bits of an opcode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Load,
    LoadRegister,
    StoreConstant,
    StoreRegister,
    Arithmetic32,
    Jump64,
    Jump32,
    Arithmetic64,
}

/// The instructions that can be relocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Its immediate is.
    Arithmetic,
    /// Its 64-bit immediate is.
    Wide,
    /// It is a load or a store, whose offset is.
    Access,
}

/// The high four bits of an arithmetic opcode.
pub(super) mod operation {
    pub const ADD: u8 = 0x0;
    pub const SUBTRACT: u8 = 0x1;
    pub const MULTIPLY: u8 = 0x2;
    pub const DIVIDE: u8 = 0x3;
    pub const OR: u8 = 0x4;
    pub const AND: u8 = 0x5;
    pub const LEFT_SHIFT: u8 = 0x6;
    pub const RIGHT_SHIFT: u8 = 0x7;
    pub const NEGATE: u8 = 0x8;
    pub const MODULO: u8 = 0x9;
    pub const XOR: u8 = 0xa;
    pub const MOVE: u8 = 0xb;
    pub const SIGNED_RIGHT_SHIFT: u8 = 0xc;
    pub const SWAP: u8 = 0xd;
}

/// The high four bits of a jump's opcode.
pub(super) mod jump {
    pub const ALWAYS: u8 = 0x0;
    pub const EQUAL: u8 = 0x1;
    pub const ABOVE: u8 = 0x2;
    pub const ABOVE_OR_EQUAL: u8 = 0x3;
    pub const ANY_SET: u8 = 0x4;
    pub const NOT_EQUAL: u8 = 0x5;
    pub const GREATER: u8 = 0x6;
    pub const GREATER_OR_EQUAL: u8 = 0x7;
    pub const CALL: u8 = 0x8;
    pub const EXIT: u8 = 0x9;
    pub const BELOW: u8 = 0xa;
    pub const BELOW_OR_EQUAL: u8 = 0xb;
    pub const LESS: u8 = 0xc;
    pub const LESS_OR_EQUAL: u8 = 0xd;
}

fn class(opcode: u8) -> Class {
    const CLASSES: [Class; 8] = [
        Class::Load,
        Class::LoadRegister,
        Class::StoreConstant,
        Class::StoreRegister,
        Class::Arithmetic32,
        Class::Jump64,
        Class::Jump32,
        Class::Arithmetic64,
    ];
    CLASSES[usize::from(opcode & 7)]
}

/// How an instruction is relocated, if it can be.
pub fn form(opcode: u8) -> Option<Form> {
    match class(opcode) {
        Class::Arithmetic32 | Class::Arithmetic64 if opcode & FROM_REGISTER == 0 => {
            Some(Form::Arithmetic)
        }
        Class::Load if opcode == LOAD_WIDE => Some(Form::Wide),
        Class::LoadRegister | Class::StoreConstant | Class::StoreRegister => Some(Form::Access),
        _ => None,
    }
}

/// The bytes that a load or a store moves.
pub fn access_size(opcode: u8) -> u8 {
    SIZES[usize::from((opcode & SIZE_BITS) >> 3)]
}

/// The same load or store with another size, if there is one.
pub fn with_access_size(opcode: u8, size: u64) -> Option<u8> {
    let index = SIZES.iter().position(|own| u64::from(*own) == size)?;
    Some(opcode & !SIZE_BITS | (index as u8) << 3)
}

/// Decodes a section of code.
pub fn decode(bytes: &[u8], order: ByteOrder) -> Vec<Instruction> {
    let mut code: Vec<Instruction> = Vec::with_capacity(bytes.len() / LEN);
    for bytes in bytes.chunks_exact(LEN) {
        let [dst, src] = match order {
            ByteOrder::Little => [bytes[1] & 0xf, bytes[1] >> 4],
            ByteOrder::Big => [bytes[1] >> 4, bytes[1] & 0xf],
        };
        let constant = i64::from(order.number(&bytes[4..]) as i32);
        if let Some(first_half) = code.last_mut()
            && first_half.opcode == LOAD_WIDE
        {
            first_half.constant = constant << 32 | first_half.constant & 0xffff_ffff;
        }
        code.push(Instruction {
            opcode: bytes[0],
            dst,
            src,
            offset: order.number(&bytes[2..4]) as i16,
            constant,
        });
    }
    code
}

/// Encodes an instruction whose registers are both r0.
pub fn encode(patch: Patch, order: ByteOrder, out: &mut Vec<u8>) {
    out.extend([patch.opcode, 0]);
    out.extend(match order {
        ByteOrder::Little => patch.offset.to_le_bytes(),
        ByteOrder::Big => patch.offset.to_be_bytes(),
    });
    out.extend(order.word(patch.constant as u32));
    if patch.opcode == LOAD_WIDE {
        out.extend([0; 4]);
        out.extend(order.word((patch.constant >> 32) as u32));
    }
}

impl Instruction {
    /// The parts that a relocation can change.
    pub fn patch(self) -> Patch {
        Patch::new(self.opcode, self.offset, self.constant)
    }

    /// Whether it calls a function of the object, or one that the loader looks up.
    pub fn calls_function(self) -> bool {
        self.opcode == CALL && self.src == OWN_FUNCTION
    }

    pub(super) fn patched(self, patch: Patch) -> Self {
        Self {
            opcode: patch.opcode,
            offset: patch.offset,
            constant: patch.constant,
            ..self
        }
    }

    /// Whether it writes memory.
    pub fn is_store(self) -> bool {
        matches!(self.class(), Class::StoreConstant | Class::StoreRegister)
    }

    pub(super) fn class(self) -> Class {
        class(self.opcode)
    }

    pub(super) fn operation(self) -> u8 {
        self.opcode >> 4
    }

    pub(super) fn has_register_operand(self) -> bool {
        self.opcode & FROM_REGISTER != 0
    }

    /// The bits of a register on which it computes or compares.
    pub(super) fn width(self) -> u32 {
        if matches!(self.class(), Class::Arithmetic32 | Class::Jump32) {
            32
        } else {
            64
        }
    }

    pub(super) fn extends_sign(self) -> bool {
        self.opcode >> 5 == 4
    }

    pub(super) fn is_atomic(self) -> bool {
        self.opcode >> 5 == 6
    }

    /// Whether it is a conversion of byte order that changes anything on a machine of this order.
    pub(super) fn swaps_bytes(self, order: ByteOrder) -> bool {
        self.class() == Class::Arithmetic64
            || self.has_register_operand() == (order == ByteOrder::Little)
    }

    /// The same comparison, for operands that have changed places.
    pub(super) fn mirrored(self) -> Self {
        let test = match self.operation() {
            jump::ABOVE => jump::BELOW,
            jump::BELOW => jump::ABOVE,
            jump::ABOVE_OR_EQUAL => jump::BELOW_OR_EQUAL,
            jump::BELOW_OR_EQUAL => jump::ABOVE_OR_EQUAL,
            jump::GREATER => jump::LESS,
            jump::LESS => jump::GREATER,
            jump::GREATER_OR_EQUAL => jump::LESS_OR_EQUAL,
            jump::LESS_OR_EQUAL => jump::GREATER_OR_EQUAL,
            symmetric => symmetric,
        };
        Self {
            opcode: test << 4 | self.opcode & 0xf,
            ..self
        }
    }

    /// The position of the instruction after this one.
    pub(super) fn next(self, position: usize) -> usize {
        position + if self.opcode == LOAD_WIDE { 2 } else { 1 }
    }

    /// Where it jumps to, if it is a jump.
    pub(super) fn jump_target(self, position: usize) -> Option<usize> {
        let distance = match (self.class(), self.operation()) {
            (_, jump::CALL | jump::EXIT) => return None,
            (Class::Jump32, jump::ALWAYS) => self.constant as isize,
            (Class::Jump32 | Class::Jump64, _) => self.offset.into(),
            _ => return None,
        };
        Some((position + 1).wrapping_add_signed(distance))
    }
}
