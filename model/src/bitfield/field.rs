use serde::{Deserialize, Serialize};

use crate::ByteOrder;

/// Where a field lies in the outermost struct.
///
/// The numbers are signed, so that arithmetic on them needs no casts and cannot underflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Field {
    /// The target's byte order.
    pub byte_order: ByteOrder,
    /// The size of the outermost struct, in bytes.
    pub struct_size: i64,
    /// The size of the field's declared type, in bytes.
    pub type_size: i64,
    /// The first bit, counted as BTF does: from the least significant bit of byte 0 on a
    /// little-endian target, and from its most significant bit on a big-endian one.
    pub bit_offset: i64,
    /// The width of the field, in bits.
    pub bit_width: i64,
    /// Whether the declared type is signed.
    pub signed: bool,
    /// The byte at which the innermost named member or array element around the field starts.
    pub parent_offset: i64,
    /// False for an ordinary member, which the same relocations must read.
    pub is_bitfield: bool,
}

impl Field {
    /// Creates an unsigned bitfield that is a direct member of its struct. The sizes are in bytes.
    pub fn new(
        byte_order: ByteOrder,
        struct_size: i64,
        type_size: i64,
        bit_offset: i64,
        bit_width: i64,
    ) -> Self {
        Self {
            byte_order,
            struct_size,
            type_size,
            bit_offset,
            bit_width,
            signed: false,
            parent_offset: 0,
            is_bitfield: true,
        }
    }
}

/// The five CO-RE relocations of one read.
///
/// The program loads `byte_size` bytes at `byte_offset` into a 64-bit register, shifts it left,
/// and then shifts it right, arithmetically if `signed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Load {
    /// The offset of the load in the outermost struct, in bytes (`BPF_CORE_FIELD_BYTE_OFFSET`).
    pub byte_offset: i64,
    /// The size of the load, in bytes (`BPF_CORE_FIELD_BYTE_SIZE`).
    pub byte_size: i64,
    /// The left shift that drops the bits above the field (`BPF_CORE_FIELD_LSHIFT_U64`).
    pub left_shift: i64,
    /// The right shift that then moves the field down to bit 0 (`BPF_CORE_FIELD_RSHIFT_U64`).
    pub right_shift: i64,
    /// Whether the right shift extends the sign (`BPF_CORE_FIELD_SIGNED`).
    pub signed: bool,
}
