//! The three ways to choose a load that came up in the review of cilium/ebpf pull request 573.

use super::{Field, Load};
use crate::ByteOrder;

/// The reference: the smallest aligned load, if it stays inside the struct.
///
/// Aligned loads nest, so when the smallest one leaves the struct, every larger one does too.
pub fn reference(field: &Field) -> Option<Load> {
    smallest_aligned(field).filter(|load| load.byte_offset + load.byte_size <= field.struct_size)
}

/// Starts at one byte, and doubles until an aligned load holds the field.
pub fn smallest_aligned(field: &Field) -> Option<Load> {
    grow_from(field, 1)
}

/// Starts at the declared type's size, and doubles until an aligned load holds the field.
pub fn doubling(field: &Field) -> Option<Load> {
    grow_from(field, field.type_size)
}

/// Takes the declared type's unit, and assumes that it holds the field.
pub fn declared_size(field: &Field) -> Load {
    aligned(field, field.type_size)
}

fn grow_from(field: &Field, size: i64) -> Option<Load> {
    std::iter::successors(Some(size), |size| (*size < 8).then_some(size * 2))
        .map(|size| aligned(field, size))
        .find(|load| field.bit_offset + field.bit_width <= (load.byte_offset + load.byte_size) * 8)
}

/// The aligned load of this size that holds the field's first bit.
fn aligned(field: &Field, byte_size: i64) -> Load {
    let byte_offset = field.bit_offset / 8 / byte_size * byte_size;
    let bits_before = field.bit_offset - byte_offset * 8;
    let left_shift = match field.byte_order {
        ByteOrder::Little => 64 - bits_before - field.bit_width,
        ByteOrder::Big => 64 - byte_size * 8 + bits_before,
    };
    Load { byte_offset, byte_size, left_shift, right_shift: 64 - field.bit_width, signed: field.signed }
}
