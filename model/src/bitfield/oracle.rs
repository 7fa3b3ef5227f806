//! Judges a load by running it over bit patterns. It shares no arithmetic with the algorithms.

use std::ops::Range;

use super::rules::{MISALIGNED, OVER_READ, REFUSED, TOO_WIDE, WRONG_VALUE};
use super::{Field, Load};
use crate::{ByteOrder, Violation};

crate::names! {
    /// What tells apart the bugs behind one rule.
    pub enum Cause {
        /// A field is refused although a correct load exists.
        ReadableField = "readable-field",
        /// The load is wider than a register.
        Over8Bytes = "over-8-bytes",
        /// No BPF instruction loads that many bytes.
        OddSize = "odd-size",
        /// Part of the field is outside the load.
        MissesBits = "load-misses-bits",
        /// Only the signedness is wrong.
        WrongSign = "wrong-sign",
        /// The load holds the field, and the shifts lose it.
        WrongShift = "wrong-shift",
        /// The load starts before the struct.
        BeforeTheStart = "before-the-start",
        /// The load ends past the struct, and the loader could have chosen better.
        Avoidable = "correct-load-exists",
        /// The load ends past the struct, and the loader should have refused.
        Unavoidable = "no-correct-load",
        /// The offset is no multiple of the size.
        Offset = "offset",
    }
}

const LOAD_SIZES: [i64; 4] = [1, 2, 4, 8];

/// The rules that an answer breaks. `None` is a refusal.
pub fn judge(field: &Field, answer: Option<&Load>) -> Vec<Violation<Cause>> {
    let Some(load) = answer else {
        return Vec::from_iter(correct_window(field).map(|_| REFUSED.broken(Cause::ReadableField)));
    };
    let mut violations = Vec::new();
    if load.byte_size > 8 {
        violations.push(TOO_WIDE.broken(Cause::Over8Bytes));
    } else if !LOAD_SIZES.contains(&load.byte_size) {
        violations.push(WRONG_VALUE.broken(Cause::OddSize));
    } else if misread(field, load).is_some() {
        violations.push(WRONG_VALUE.broken(why_misread(field, load)));
    }
    if load.byte_offset < 0 {
        violations.push(OVER_READ.broken(Cause::BeforeTheStart));
    } else if window(load).end > field.struct_size {
        violations.push(OVER_READ.broken(if correct_window(field).is_some() {
            Cause::Avoidable
        } else {
            Cause::Unavoidable
        }));
    }
    if load.byte_size > 0 && load.byte_offset % load.byte_size != 0 {
        violations.push(MISALIGNED.broken(Cause::Offset));
    }
    violations
}

fn why_misread(field: &Field, load: &Load) -> Cause {
    if bits_missed(field, load) > 0 {
        Cause::MissesBits
    } else if misread(
        field,
        &Load {
            signed: !load.signed,
            ..*load
        },
    )
    .is_none()
    {
        Cause::WrongSign
    } else {
        Cause::WrongShift
    }
}

/// The bytes that a load touches.
pub fn window(load: &Load) -> Range<i64> {
    load.byte_offset..load.byte_offset.saturating_add(load.byte_size)
}

/// The field's bits, as [`Field::bit_offset`] counts them.
pub fn bits(field: &Field) -> Range<i64> {
    field.bit_offset..field.bit_offset + field.bit_width
}

/// The bytes that hold a bit of the field.
pub fn bytes(field: &Field) -> Range<i64> {
    bits(field).start / 8..(bits(field).end - 1) / 8 + 1
}

/// Which bit of its byte a position is, with 0 for the least significant.
pub fn bit_in_byte(order: ByteOrder, position: i64) -> i64 {
    match order {
        ByteOrder::Little => position % 8,
        ByteOrder::Big => 7 - position % 8,
    }
}

/// How many of the field's bits the load does not touch.
pub fn bits_missed(field: &Field, load: &Load) -> usize {
    bits(field)
        .filter(|position| !window(load).contains(&(position / 8)))
        .count()
}

/// The bytes of a load that holds the field, is aligned and stays inside the struct, by trial.
pub fn correct_window(field: &Field) -> Option<Range<i64>> {
    let needed = bytes(field);
    LOAD_SIZES.into_iter().find_map(|size| {
        (needed.end - size..=needed.start)
            .find(|start| {
                *start >= 0 && start & (size - 1) == 0 && start + size <= field.struct_size
            })
            .map(|start| start..start + size)
    })
}

/// Memory contents on which a load goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Misread {
    /// What the field holds.
    pub stored: i128,
    /// What the program gets.
    pub read: i128,
}

/// Runs a load of 1, 2, 4 or 8 bytes over every pattern, and returns the first wrong result.
pub fn misread(field: &Field, load: &Load) -> Option<Misread> {
    PATTERNS.into_iter().find_map(|pattern| {
        let memory = |address| pattern.byte(field, address);
        let stored = stored_value(field, memory);
        let register = execute(field.byte_order, load, memory);
        let read = if field.signed {
            i128::from(register as i64)
        } else {
            i128::from(register)
        };
        (stored != read).then_some(Misread { stored, read })
    })
}

/// What memory holds.
///
/// A load and two shifts can only copy bits or make zeros, so it is enough to tell where each bit
/// of the result came from. The first pattern says whether it is from the field's bytes, and the
/// others spell out the low eight bits of its position. Together they decide every content.
#[derive(Clone, Copy)]
enum Pattern {
    OnesUnderTheField,
    EveryByte(u8),
    AddressBit(u8),
}

const PATTERNS: [Pattern; 9] = [
    Pattern::OnesUnderTheField,
    Pattern::EveryByte(0b1010_1010),
    Pattern::EveryByte(0b1100_1100),
    Pattern::EveryByte(0b1111_0000),
    Pattern::AddressBit(0),
    Pattern::AddressBit(1),
    Pattern::AddressBit(2),
    Pattern::AddressBit(3),
    Pattern::AddressBit(4),
];

impl Pattern {
    fn byte(self, field: &Field, address: i64) -> u8 {
        match self {
            Self::OnesUnderTheField => 0xff * u8::from(bytes(field).contains(&address)),
            Self::EveryByte(byte) => byte,
            Self::AddressBit(bit) => 0xff * (address >> bit & 1) as u8,
        }
    }
}

/// The field's value, gathered one bit at a time from the most significant.
fn stored_value(field: &Field, memory: impl Fn(i64) -> u8) -> i128 {
    let bit = |position: i64| {
        i128::from(memory(position / 8) >> bit_in_byte(field.byte_order, position) & 1)
    };
    let nth = |n| match field.byte_order {
        ByteOrder::Little => bit(bits(field).end - 1 - n),
        ByteOrder::Big => bit(bits(field).start + n),
    };
    let top = if field.signed { -nth(0) } else { nth(0) };
    (1..field.bit_width).fold(top, |value, n| value << 1 | nth(n))
}

/// What a BPF machine does. It uses the low six bits of a shift count (RFC 9669, section 4.1).
fn execute(order: ByteOrder, load: &Load, memory: impl Fn(i64) -> u8) -> u64 {
    let loaded: [u8; 8] =
        std::array::from_fn(|index| memory(load.byte_offset.wrapping_add(index as i64)));
    let register = order.number(&loaded[..load.byte_size as usize]) << (load.left_shift & 63);
    if load.signed {
        (register as i64 >> (load.right_shift & 63)) as u64
    } else {
        register >> (load.right_shift & 63)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::bitfield::algorithms;

    fn broken(field: &Field, load: Option<Load>) -> Vec<(&'static str, Cause)> {
        judge(field, load.as_ref())
            .into_iter()
            .map(|found| (found.rule.name, found.cause))
            .collect()
    }

    #[test]
    fn the_examples_of_the_review_are_judged_as_its_authors_did() {
        // struct { char a; int b:9; } loads 4 bytes at offset 0.
        let after_char = Field::new(ByteOrder::Little, 4, 4, 8, 9);
        assert_eq!(correct_window(&after_char), Some(0..4));
        assert_eq!(
            broken(&after_char, Some(algorithms::declared_size(&after_char))),
            []
        );
        // No aligned load holds 31 bits from bit 34.
        let across = Field::new(ByteOrder::Little, 16, 4, 34, 31);
        assert_eq!(algorithms::smallest_aligned(&across), None);
        assert_eq!(broken(&across, None), []);
        assert_eq!(
            broken(&after_char, None),
            [("refused", Cause::ReadableField)]
        );
    }

    #[test]
    fn a_packed_tail_defeats_two_algorithms_in_different_ways() {
        let flags = Field::new(ByteOrder::Little, 3, 2, 13, 11);
        assert_eq!(
            broken(&flags, Some(algorithms::declared_size(&flags))),
            [("wrong-value", Cause::MissesBits)]
        );
        assert_eq!(
            broken(&flags, algorithms::doubling(&flags)),
            [("over-read", Cause::Unavoidable)]
        );
        assert_eq!(algorithms::reference(&flags), None);
    }

    #[test]
    fn each_mistake_has_its_own_cause() {
        let field = Field {
            signed: true,
            ..Field::new(ByteOrder::Little, 8, 4, 16, 16)
        };
        let right = algorithms::reference(&field).unwrap();
        let from_byte_1 = Load {
            byte_offset: 1,
            byte_size: 4,
            left_shift: 40,
            ..right
        };
        for (load, rule, cause) in [
            (
                Load {
                    signed: false,
                    ..right
                },
                "wrong-value",
                Cause::WrongSign,
            ),
            (
                Load {
                    left_shift: 47,
                    ..right
                },
                "wrong-value",
                Cause::WrongShift,
            ),
            (
                Load {
                    byte_size: 1,
                    ..right
                },
                "wrong-value",
                Cause::MissesBits,
            ),
            (from_byte_1, "misaligned", Cause::Offset),
        ] {
            assert_eq!(broken(&field, Some(load)), [(rule, cause)]);
        }
        assert_eq!(
            (
                bytes(&field),
                bits_missed(
                    &field,
                    &Load {
                        byte_size: 1,
                        ..right
                    }
                )
            ),
            (2..4, 8)
        );
    }

    #[test]
    fn extreme_answers_are_wrong_and_do_not_overflow() {
        let field = Field::new(ByteOrder::Big, 8, 8, 3, 9);
        for n in [i64::MIN, -1, 0, i64::MAX] {
            for byte_size in [n, 8] {
                let load = Load {
                    byte_offset: n,
                    byte_size,
                    left_shift: n,
                    right_shift: n,
                    signed: true,
                };
                assert_ne!(broken(&field, Some(load)), [], "{load:?}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_patterns_decide_every_content(
            (big, signed, flip) in any::<(bool, bool, bool)>(),
            (offset, width) in (0..128_i64, 1..=64_i64),
            (move_by, left, right) in (prop::sample::select(&[0, 0, 0, 1, -1, 32][..]), -1..=1_i64, -1..=1_i64),
            contents in any::<[u8; 32]>(),
        ) {
            let order = if big { ByteOrder::Big } else { ByteOrder::Little };
            let field = Field { signed, ..Field::new(order, 24, 8, offset, width) };
            let near = algorithms::declared_size(&field);
            let load = Load {
                byte_offset: near.byte_offset + move_by,
                left_shift: near.left_shift + left,
                right_shift: near.right_shift + right,
                signed: signed ^ flip,
                ..near
            };
            if misread(&field, &load).is_none() {
                let memory = |address: i64| contents[address.rem_euclid(31) as usize];
                prop_assert_eq!(execute(order, &load, memory), stored_value(&field, memory) as u64);
            }
        }
    }
}
