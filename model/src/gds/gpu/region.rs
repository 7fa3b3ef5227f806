//! Some bytes of memory: one span, or the rows of a 2D copy.

use crate::cpu::Span;

#[derive(Clone, Copy)]
pub struct Region {
    pub address: u64,
    pub width: u64,
    /// From the start of one row to that of the next. It is at least the width.
    pub pitch: u64,
    pub height: u64,
}

impl From<Span> for Region {
    fn from(span: Span) -> Self {
        Self {
            address: span.address,
            width: span.len,
            pitch: span.len,
            height: 1,
        }
    }
}

impl Region {
    /// From its first byte to its last.
    pub fn bounds(self) -> Span {
        let before_last = self.pitch.saturating_mul(self.height.saturating_sub(1));
        Span::new(self.address, before_last.saturating_add(self.width))
    }

    pub fn byte_count(self) -> u64 {
        self.width.saturating_mul(self.height)
    }

    pub fn rows(self) -> impl Iterator<Item = Span> {
        (0..self.height).map(move |index| self.row(index))
    }

    fn row(self, index: u64) -> Span {
        Span::new(self.address + index * self.pitch, self.width)
    }

    /// The first address that both have.
    pub fn first_shared(self, other: Self) -> Option<u64> {
        if !self.bounds().overlaps(other.bounds()) {
            return None;
        }
        if self.height > other.height {
            return other.first_shared(self);
        }
        self.rows().find_map(|row| other.first_in(row))
    }

    fn first_in(self, span: Span) -> Option<u64> {
        // The row in which the span starts, or else the next.
        let index = span.address.saturating_sub(self.address) / self.pitch.max(1);
        (index..self.height.min(index.saturating_add(2)))
            .map(|index| self.row(index))
            .find(|row| row.overlaps(span))
            .map(|row| row.address.max(span.address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_regions_share_the_first_byte_that_both_have() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut draw = || {
            let width = random.u64(1..5);
            Region {
                address: random.u64(0..20),
                width,
                pitch: width + random.u64(0..6),
                height: random.u64(1..5),
            }
        };
        for _ in 0..20_000 {
            let one = draw();
            let other = draw();
            let has = |region: Region, address| region.rows().any(|row| row.contains(address));
            let expected = (0..100).find(|address| has(one, *address) && has(other, *address));
            assert_eq!(one.first_shared(other), expected);
        }
    }
}
