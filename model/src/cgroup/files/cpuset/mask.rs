//! Sets of CPUs, and the lists that stand for them.

use std::fmt;
use std::ops::{BitAnd, BitOr, Sub};

use crate::cgroup::errno::{EINVAL, EOVERFLOW, ERANGE, Refusal, Result};
use crate::cgroup::profile::Profile;
use crate::cgroup::text::{self, is_space};
use crate::cgroup::world::CPUS_MAX;

const MALFORMED: Refusal = EINVAL.because("a list is like `0-3,8` or `0-7:2/4`");

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Mask([u64; CPUS_MAX as usize / 64]);

impl Mask {
    pub const NONE: Self = Self([0; _]);

    pub fn first(count: u16) -> Self {
        let mut mask = Self::NONE;
        (0..count.into()).for_each(|cpu| mask.add(cpu));
        mask
    }

    pub fn add(&mut self, cpu: u32) {
        self.0[cpu as usize / 64] |= 1 << (cpu % 64);
    }

    pub fn has(self, cpu: usize) -> bool {
        self.0
            .get(cpu / 64)
            .is_some_and(|word| word >> (cpu % 64) & 1 == 1)
    }

    pub fn count(self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn any(self) -> bool {
        !self.is_empty()
    }

    pub fn meets(self, other: Self) -> bool {
        (self & other).any()
    }

    pub fn is_within(self, other: Self) -> bool {
        (self - other).is_empty()
    }

    /// This, unless it is empty.
    pub fn or(self, other: Self) -> Self {
        if self.any() { self } else { other }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $word:expr),*) => {$(
        impl $trait for Mask {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                let word: fn(u64, u64) -> u64 = $word;
                Self(std::array::from_fn(|index| word(self.0[index], other.0[index])))
            }
        }
    )*};
}

operators!(BitAnd bitand |a, b| a & b, BitOr bitor |a, b| a | b, Sub sub |a, b| a & !b);

impl fmt::Display for Mask {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let end = 64
            * self
                .0
                .iter()
                .rposition(|word| *word != 0)
                .map_or(0, |last| last + 1);
        let starts = (0..end).filter(|cpu| self.has(*cpu) && (*cpu == 0 || !self.has(cpu - 1)));
        for (index, first) in starts.enumerate() {
            write!(formatter, "{}{first}", if index > 0 { "," } else { "" })?;
            if let Some(last) = (first + 1..).take_while(|cpu| self.has(*cpu)).last() {
                write!(formatter, "-{last}")?;
            }
        }
        Ok(())
    }
}

/// Calls `add` with each member of a list of numbers below `width`.
pub fn read_list(
    text: &[u8],
    width: u32,
    profile: &Profile,
    mut add: impl FnMut(u32),
) -> Result<()> {
    let mut reader = Reader {
        rest: text::strip(text),
        last: width - 1,
        profile,
    };
    while let Some(start) = reader.rest.iter().position(|byte| !separates(*byte)) {
        reader.rest = &reader.rest[start..];
        let (first, last, stride) = reader.range()?;
        let (used, step) = stride.unwrap_or((last.wrapping_add(1), last.wrapping_add(1)));
        EINVAL.when(
            first > last || step == 0 || used > step,
            "a range runs backwards, or uses more than its step",
        )?;
        ERANGE.when(
            last >= width,
            "a number in the list is beyond the machine's last",
        )?;
        let next = |start: &u32| {
            if profile.strides_are_checked {
                start.checked_add(step)
            } else {
                Some(start.wrapping_add(step))
            }
        };
        for start in std::iter::successors(Some(first), next).take_while(|start| *start <= last) {
            (start..=last).take(used as usize).for_each(&mut add);
        }
        if reader.rest.starts_with(b"\n") && (stride.is_none() || profile.strides_are_checked) {
            break;
        }
    }
    Ok(())
}

fn separates(byte: u8) -> bool {
    byte == b',' || is_space(byte)
}

struct Reader<'a> {
    rest: &'a [u8],
    last: u32,
    profile: &'a Profile,
}

/// The first and the last number, and how many of every how many.
type Range = (u32, u32, Option<(u32, u32)>);

impl Reader<'_> {
    fn range(&mut self) -> Result<Range> {
        let (first, last) = match self.rest.split_at_checked(3) {
            Some((word, rest))
                if self.profile.lists_have_words && word.eq_ignore_ascii_case(b"all") =>
            {
                self.rest = rest;
                (0, self.last)
            }
            _ => match self.number()? {
                single if self.is_at_end() => (single, single),
                first => (first, self.number_after(b"-")?),
            },
        };
        if self.is_at_end() {
            return Ok((first, last, None));
        }
        let stride = (self.number_after(b":")?, self.number_after(b"/")?);
        if self.profile.strides_are_checked && !self.is_at_end() {
            Err(MALFORMED)
        } else {
            Ok((first, last, Some(stride)))
        }
    }

    fn is_at_end(&self) -> bool {
        self.rest.first().copied().is_none_or(separates)
    }

    fn number_after(&mut self, sign: &[u8]) -> Result<u32> {
        self.rest = self.rest.strip_prefix(sign).ok_or(MALFORMED)?;
        self.number()
    }

    fn number(&mut self) -> Result<u32> {
        if let Some(rest) = self
            .rest
            .strip_prefix(b"N")
            .filter(|_| self.profile.lists_have_words)
        {
            self.rest = rest;
            return Ok(self.last);
        }
        let digits = text::digits(self.rest, 10).ok_or(MALFORMED)?;
        self.rest = digits.rest;
        let number = u32::try_from(digits.value)
            .ok()
            .filter(|_| !digits.overflowed);
        number.ok_or(EOVERFLOW.because("a number in the list does not fit in 32 bits"))
    }
}
