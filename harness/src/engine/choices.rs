//! The one interface through which a generator makes decisions.
//!
//! A case is a function of a list of small numbers, its tape. The engine counts through tapes,
//! draws them at random, reads them from a fuzzer's bytes or lowers them to shrink a failure, and
//! the generator cannot tell which.

use arbitrary::Unstructured;

/// The choices that made a case. A tape that sorts first makes a simpler case.
pub type Tape = Vec<u64>;

enum Source<'a> {
    /// Values for the enumerated choices only.
    Point(std::slice::Iter<'a, u16>),
    Random(fastrand::Rng),
    /// The same, for the enumerated choices only.
    RandomPoint(fastrand::Rng),
    Bytes(Unstructured<'a>),
    Tape(std::slice::Iter<'a, u64>),
}

/// The source of a generator's decisions. The engine enumerates them, draws them at random or reads them from a fuzzer,
/// and lowers them to shrink a failing case.
///
/// Every choice needs at least one possible value.
pub struct Choices<'a> {
    source: Source<'a>,
    tape: Tape,
    /// While enumerating: the number of values of each enumerated choice so far.
    radices: Option<&'a mut Vec<u64>>,
}

impl<'a> Choices<'a> {
    fn new(source: Source<'a>) -> Self {
        Self {
            source,
            tape: Vec::with_capacity(32),
            radices: None,
        }
    }

    pub(super) fn at_point(point: &'a [u16]) -> Self {
        Self::new(Source::Point(point.iter()))
    }

    pub(super) fn random(seed: u64) -> Self {
        Self::new(Source::Random(fastrand::Rng::with_seed(seed)))
    }

    /// A case of the enumeration, without the cost of listing it.
    pub(super) fn random_point(seed: u64) -> Self {
        Self::new(Source::RandomPoint(fastrand::Rng::with_seed(seed)))
    }

    pub(crate) fn from_bytes(bytes: &'a [u8]) -> Self {
        Self::new(Source::Bytes(Unstructured::new(bytes)))
    }

    pub(super) fn from_tape(tape: &'a [u64]) -> Self {
        Self::new(Source::Tape(tape.iter()))
    }

    pub(super) fn into_tape(self) -> Tape {
        self.tape
    }

    fn choose(&mut self, count: u64, enumerated: bool) -> u64 {
        let value = match &mut self.source {
            Source::Point(point) if enumerated => point.next().map_or(0, |value| u64::from(*value)),
            Source::RandomPoint(rng) if enumerated => rng.u64(..count),
            Source::Point(_) | Source::RandomPoint(_) => 0,
            Source::Random(rng) => rng.u64(..count),
            // Every choice takes the same number of bytes, so a mutation changes one choice only.
            Source::Bytes(bytes) => bytes.arbitrary::<u64>().unwrap_or(0) % count,
            Source::Tape(tape) => tape.next().map_or(0, |value| (*value).min(count - 1)),
        };
        self.tape.push(value);
        value
    }

    /// Chooses a number below `count`. Exhaustive search tries each one.
    pub fn each(&mut self, count: u16) -> u64 {
        if let Some(radices) = &mut self.radices {
            radices.push(count.into());
        }
        self.choose(count.into(), true)
    }

    /// Chooses a number below `count`. Random search varies it, and exhaustive search leaves it at zero.
    pub fn any(&mut self, count: u64) -> u64 {
        self.choose(count, false)
    }

    /// Like [`Self::any`], but random search leaves it at zero half of the time.
    pub fn sometimes(&mut self, count: u64) -> u64 {
        let left_alone = if let Source::Random(rng) = &mut self.source {
            rng.bool()
        } else {
            false
        };
        self.any(if left_alone { 1 } else { count })
    }

    /// Chooses a number below `count`, with [`Self::each`] if `enumerated` is true, and otherwise with
    /// [`Self::sometimes`].
    pub fn each_if(&mut self, enumerated: bool, count: u16) -> u64 {
        if enumerated {
            self.each(count)
        } else {
            self.sometimes(count.into())
        }
    }

    /// Chooses one of the options, which should be listed simplest first. Exhaustive search tries each one.
    pub fn each_of<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.each(options.len() as u16) as usize]
    }
}

/// Every combination of a generator's enumerated choices.
pub struct Enumeration {
    values: Vec<u16>,
    /// Where each point starts in `values`, and where the last one ends.
    bounds: Vec<usize>,
}

impl Enumeration {
    /// Counts like an odometer whose wheels depend on those to their left.
    pub fn of<T>(draw: impl Fn(&mut Choices) -> T) -> Self {
        let mut enumeration = Self {
            values: Vec::new(),
            bounds: vec![0],
        };
        let (mut point, mut tape, mut radices) = (Vec::new(), Tape::new(), Vec::new());
        loop {
            let mut choices = Choices {
                source: Source::Point(point.iter()),
                tape,
                radices: Some(&mut radices),
            };
            draw(&mut choices);
            tape = choices.tape;
            point.resize(radices.len(), 0);
            enumeration.values.extend_from_slice(&point);
            enumeration.bounds.push(enumeration.values.len());
            let Some(wheel) = point
                .iter()
                .zip(&radices)
                .rposition(|(value, radix)| u64::from(*value) + 1 < *radix)
            else {
                return enumeration;
            };
            point.truncate(wheel + 1);
            point[wheel] += 1;
            tape.clear();
            radices.clear();
        }
    }

    pub fn len(&self) -> u64 {
        self.bounds.len() as u64 - 1
    }

    pub fn point(&self, index: u64) -> &[u16] {
        &self.values[self.bounds[index as usize]..self.bounds[index as usize + 1]]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn triangle(choices: &mut Choices) -> (u64, u64, u64) {
        let free = choices.any(1000);
        let row = choices.each(3);
        (free, row, choices.each(row as u16 + 1))
    }

    #[test]
    fn enumeration_visits_dependent_choices_once_each() {
        let enumeration = Enumeration::of(triangle);
        let seen: Vec<_> = (0..enumeration.len())
            .map(|index| triangle(&mut Choices::at_point(enumeration.point(index))))
            .collect();
        assert_eq!(
            seen,
            [
                (0, 0, 0),
                (0, 1, 0),
                (0, 1, 1),
                (0, 2, 0),
                (0, 2, 1),
                (0, 2, 2)
            ]
        );
    }

    #[test]
    fn a_tape_repeats_what_any_source_chose() {
        let bytes: Vec<u8> = (0..20).collect();
        for mut choices in [
            Choices::random(7),
            Choices::random_point(7),
            Choices::from_bytes(&bytes),
            Choices::at_point(&[2, 1]),
        ] {
            let first = triangle(&mut choices);
            assert_eq!(
                triangle(&mut Choices::from_tape(&choices.into_tape())),
                first
            );
        }
    }
}
