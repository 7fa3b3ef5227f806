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
    Load {
        byte_offset,
        byte_size,
        left_shift,
        right_shift: 64 - field.bit_width,
        signed: field.signed,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::bitfield::oracle;

    /// Every field in the first eight bytes, in a struct that is packed or else padded to its unit.
    fn fields(packed: bool) -> impl Iterator<Item = Field> {
        let shapes = [1, 2, 4, 8]
            .into_iter()
            .flat_map(|size| (1..=8 * size).map(move |width| (size, width)));
        let placed =
            shapes.flat_map(|(size, width)| (0..64).map(move |offset| (size, width, offset)));
        placed
            .filter(move |(size, width, offset)| packed || offset % (8 * size) + width <= 8 * size)
            .flat_map(move |(size, width, offset)| {
                let unit = if packed { 1 } else { size };
                let struct_size = (offset + width + 8 * unit - 1) / (8 * unit) * unit;
                [ByteOrder::Little, ByteOrder::Big]
                    .map(|order| Field::new(order, struct_size, size, offset, width))
            })
    }

    fn broken(packed: bool, algorithm: fn(&Field) -> Option<Load>) -> Vec<&'static str> {
        let violations =
            fields(packed).flat_map(|field| oracle::judge(&field, algorithm(&field).as_ref()));
        Vec::from_iter(
            violations
                .map(|violation| violation.rule.name)
                .collect::<BTreeSet<_>>(),
        )
    }

    #[test]
    fn all_read_natural_layouts_and_only_the_reference_reads_packed_ones() {
        let expect = |algorithm, when_packed: &[&str]| {
            assert_eq!(
                (broken(false, algorithm), broken(true, algorithm)),
                (Vec::new(), when_packed.to_vec())
            );
        };
        expect(reference, &[]);
        expect(smallest_aligned, &["over-read"]);
        expect(doubling, &["over-read"]);
        expect(
            |field| Some(declared_size(field)),
            &["over-read", "wrong-value"],
        );
    }
}
