//! A number of which some bits are known, and arithmetic on it.

use super::instruction::{Instruction, jump, operation};
use crate::ByteOrder;

/// Where a number comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Plain,
    /// The offset of a field that must be watched.
    Offset {
        /// The number of its relocation.
        site: usize,
        /// What the number is at the field's first byte.
        start: i32,
    },
    /// The offset of a member of the first element, in an array whose elements have another size in the kernel.
    ElementOffset(usize),
    OtherOffset,
    RightShift,
    /// A bitfield's left shift, or a mask that is made from the shifts.
    Shifts,
    OtherRelocation,
    Setting(usize),
    /// An index times this size, which a struct has only in the program; or a pointer plus that.
    Scaled(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    /// The bits that are known to be set.
    pub ones: u64,
    pub unknown: u64,
    pub origin: Origin,
}

/// The low bits of a register.
pub fn mask(width: u32) -> u64 {
    u64::MAX
        .checked_shr(64_u32.saturating_sub(width))
        .unwrap_or(0)
}

fn extend_sign(value: u64, width: u32) -> u64 {
    let unused = 64 - width.clamp(1, 64);
    ((value << unused) as i64 >> unused) as u64
}

impl Number {
    pub const UNKNOWN: Self = Self::new(0, u64::MAX);

    pub const fn new(ones: u64, unknown: u64) -> Self {
        Self {
            ones,
            unknown,
            origin: Origin::Plain,
        }
    }

    pub const fn exactly(value: u64) -> Self {
        Self::new(value, 0)
    }

    pub fn from(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    pub fn value(self) -> Option<u64> {
        if self.unknown == 0 {
            Some(self.ones)
        } else {
            None
        }
    }

    /// Moves the known and the unknown bits alike.
    pub fn map(self, move_bits: impl Fn(u64) -> u64) -> Self {
        Self::new(move_bits(self.ones), move_bits(self.unknown)).from(self.origin)
    }

    pub fn low(self, width: u32) -> Self {
        self.map(|bits| bits & mask(width))
    }

    pub fn sign_extended(self, width: u32) -> Self {
        self.map(|bits| extend_sign(bits, width))
    }

    /// What is known of both.
    pub fn join(self, other: Self) -> Self {
        let unknown = self.unknown | other.unknown | (self.ones ^ other.ones);
        let origin = if self.origin == other.origin {
            self.origin
        } else {
            Origin::Plain
        };
        Self::new(self.ones & !unknown, unknown).from(origin)
    }

    fn bounds(self, is_signed: bool) -> [i128; 2] {
        const SIGN: u64 = 1 << 63;
        if is_signed {
            let least = self.ones | self.unknown & SIGN;
            let most = self.ones | self.unknown & !SIGN;
            [(least as i64).into(), (most as i64).into()]
        } else {
            [self.ones.into(), (self.ones | self.unknown).into()]
        }
    }
}

fn origin_of_result(instruction: Instruction, left: Origin, right: Origin) -> Origin {
    let surviving = |origin| match origin {
        Origin::Scaled(_) if instruction.operation() != operation::ADD => Origin::Plain,
        other => other,
    };
    match (surviving(left), surviving(right)) {
        _ if instruction.operation() == operation::MOVE => right,
        (Origin::Shifts, _) | (_, Origin::Shifts | Origin::RightShift) => Origin::Shifts,
        (Origin::Plain, origin) | (_, origin @ Origin::Setting(_)) | (origin, _) => origin,
    }
}

/// What an arithmetic instruction leaves in its register.
pub fn compute(instruction: Instruction, left: Number, right: Number, order: ByteOrder) -> Number {
    if instruction.operation() == operation::SWAP {
        let width = (instruction.constant as u32).clamp(8, 64);
        if instruction.swaps_bytes(order) {
            return left.map(|bits| bits.swap_bytes() >> (64 - width));
        }
        return left.low(width);
    }
    let width = instruction.width();
    let result = compute_low(instruction, left.low(width), right.low(width));
    result
        .low(width)
        .from(origin_of_result(instruction, left.origin, right.origin))
}

fn compute_low(instruction: Instruction, left: Number, right: Number) -> Number {
    let width = instruction.width();
    let count = right.value().map(|count| count % u64::from(width));
    match (instruction.operation(), count) {
        (operation::MOVE, _) if matches!(instruction.offset, 8 | 16 | 32) => {
            right.sign_extended(instruction.offset as u32)
        }
        (operation::MOVE, _) => right,
        (operation::AND, _) => {
            let ones = left.ones & right.ones;
            Number::new(
                ones,
                (left.ones | left.unknown) & (right.ones | right.unknown) & !ones,
            )
        }
        (operation::OR, _) => {
            let ones = left.ones | right.ones;
            Number::new(ones, (left.unknown | right.unknown) & !ones)
        }
        (operation::XOR, _) => {
            let unknown = left.unknown | right.unknown;
            Number::new((left.ones ^ right.ones) & !unknown, unknown)
        }
        (operation::LEFT_SHIFT, Some(count)) => left.map(|bits| bits << count),
        (operation::RIGHT_SHIFT, Some(count)) => left.map(|bits| bits >> count),
        (operation::SIGNED_RIGHT_SHIFT, Some(count)) => {
            left.map(|bits| (extend_sign(bits, width) as i64 >> count) as u64)
        }
        (operation::MULTIPLY, _) if left.value() == Some(0) || right.value() == Some(0) => {
            Number::exactly(0)
        }
        _ => match (left.value(), right.value()) {
            (Some(left), Some(right)) => {
                compute_exactly(instruction, left, right).map_or(Number::UNKNOWN, Number::exactly)
            }
            _ => Number::UNKNOWN,
        },
    }
}

fn compute_exactly(instruction: Instruction, left: u64, right: u64) -> Option<u64> {
    let signed = |value| extend_sign(value, instruction.width()) as i64;
    let is_signed = instruction.offset == 1;
    Some(match instruction.operation() {
        operation::ADD => left.wrapping_add(right),
        operation::SUBTRACT => left.wrapping_sub(right),
        operation::MULTIPLY => left.wrapping_mul(right),
        operation::NEGATE => left.wrapping_neg(),
        operation::DIVIDE if right == 0 => 0,
        operation::MODULO if right == 0 => left,
        operation::DIVIDE if is_signed => signed(left).wrapping_div(signed(right)) as u64,
        operation::MODULO if is_signed => signed(left).wrapping_rem(signed(right)) as u64,
        operation::DIVIDE => left / right,
        operation::MODULO => left % right,
        _ => return None,
    })
}

/// Whether a conditional jump is taken, if that is certain.
pub fn decide(instruction: Instruction, left: Number, right: Number) -> Option<bool> {
    let width = instruction.width();
    let test = instruction.operation();
    let is_signed = matches!(
        test,
        jump::GREATER | jump::GREATER_OR_EQUAL | jump::LESS | jump::LESS_OR_EQUAL
    );
    let [left, right] = [left, right].map(|number| {
        if is_signed {
            number.sign_extended(width)
        } else {
            number.low(width)
        }
    });
    let is_less = |left: Number, right: Number| {
        let [left_least, left_most] = left.bounds(is_signed);
        let [right_least, right_most] = right.bounds(is_signed);
        certain(left_most < right_least, left_least >= right_most)
    };
    let unknown = left.unknown | right.unknown;
    let differ = (left.ones ^ right.ones) & !unknown != 0;
    match test {
        jump::EQUAL => certain(unknown == 0 && !differ, differ),
        jump::NOT_EQUAL => certain(differ, unknown == 0),
        jump::ANY_SET => {
            let possible = (left.ones | left.unknown) & (right.ones | right.unknown);
            certain(left.ones & right.ones != 0, possible == 0)
        }
        jump::BELOW | jump::LESS => is_less(left, right),
        jump::ABOVE | jump::GREATER => is_less(right, left),
        jump::BELOW_OR_EQUAL | jump::LESS_OR_EQUAL => is_less(right, left).map(|is_more| !is_more),
        jump::ABOVE_OR_EQUAL | jump::GREATER_OR_EQUAL => {
            is_less(left, right).map(|is_less| !is_less)
        }
        _ => None,
    }
}

fn certain(is_true: bool, is_false: bool) -> Option<bool> {
    if is_true || is_false {
        Some(is_true)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn value() -> impl Strategy<Value = u64> {
        prop_oneof![
            any::<u64>(),
            0..70_u64,
            (0..70_u64).prop_map(u64::wrapping_neg)
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_is_known_holds_for_every_value(
            (left, right) in (value(), value()),
            (left_unknown, right_unknown) in (value(), prop_oneof![Just(0), value()]),
            (code, is_wide) in (0..14_u8, any::<bool>()),
        ) {
            let instruction = |class: u8| Instruction { opcode: code << 4 | class, dst: 0, src: 0, offset: 0, constant: 32 };
            let hide = |value: u64, unknown: u64| Number::new(value & !unknown, unknown);
            let [hidden_left, hidden_right] = [hide(left, left_unknown), hide(right, right_unknown)];
            let [left, right] = [left, right].map(Number::exactly);

            let arithmetic = instruction(if is_wide { 7 } else { 4 });
            let known = compute(arithmetic, hidden_left, hidden_right, ByteOrder::Little);
            prop_assert_eq!(known.join(compute(arithmetic, left, right, ByteOrder::Little)), known);

            let jump = instruction(if is_wide { 5 } else { 6 });
            if let Some(is_taken) = decide(jump, hidden_left, hidden_right) {
                prop_assert_eq!(decide(jump, left, right), Some(is_taken));
            }
        }
    }
}
