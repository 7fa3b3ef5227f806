//! The kernel's ways of reading a number. Each file uses one, and they accept different things.

use super::errno::{EINVAL, ERANGE, Errno, Result};
use super::profile::Profile;

pub const PAGE: u64 = 4096;
/// The count of pages that stands for no limit.
pub const PAGES_MAX: u64 = i64::MAX as u64 / PAGE;

const NOT_A_NUMBER: &str = "that is not one number";
pub const NO_SWITCH: &str = "the file takes 0 or 1";
const TOO_LARGE: &str = "the number is too large";

/// The kernel's table is Latin-1, so a no-break space counts.
pub fn is_space(byte: u8) -> bool {
    matches!(byte, b'\t'..=b'\r' | b' ' | 0xa0)
}

pub fn skip_spaces(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|byte| is_space(**byte)).count()..]
}

pub fn strip(text: &[u8]) -> &[u8] {
    let text = skip_spaces(text);
    &text[..text.len()
        - text
            .iter()
            .rev()
            .take_while(|byte| is_space(**byte))
            .count()]
}

pub fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    text.iter()
        .position(|byte| *byte == separator)
        .map(|at| (&text[..at], &text[at + 1..]))
}

/// A run of digits at the start of a text.
pub struct Digits<'a> {
    /// Modulo 2⁶⁴.
    pub value: u64,
    pub overflowed: bool,
    pub rest: &'a [u8],
}

impl Digits<'_> {
    /// As `simple_strtoull`, which reports no overflow.
    fn unchecked(&self, profile: &Profile) -> u64 {
        if self.overflowed && profile.numbers_saturate {
            u64::MAX
        } else {
            self.value
        }
    }
}

pub fn digits(text: &[u8], radix: u32) -> Option<Digits<'_>> {
    let mut run = Digits {
        value: 0,
        overflowed: false,
        rest: text,
    };
    while let Some(digit) = run
        .rest
        .first()
        .and_then(|byte| char::from(*byte).to_digit(radix))
    {
        let exact = u128::from(run.value) * u128::from(radix) + u128::from(digit);
        run = Digits {
            value: exact as u64,
            overflowed: run.overflowed || exact >> 64 != 0,
            rest: &run.rest[1..],
        };
    }
    (run.rest.len() < text.len()).then_some(run)
}

/// Digits in C's notation: hexadecimal after `0x`, and octal after `0`.
pub fn c_digits(text: &[u8]) -> Option<Digits<'_>> {
    match text {
        [b'0', b'x' | b'X', digit, ..] if digit.is_ascii_hexdigit() => digits(&text[2..], 16),
        [b'0', ..] => digits(text, 8),
        _ => digits(text, 10),
    }
}

/// Digits after an optional minus, which may overflow, and what follows them.
pub fn signed_digits<'a>(
    text: &'a [u8],
    read: fn(&[u8]) -> Option<Digits>,
    profile: &Profile,
) -> Option<(i64, &'a [u8])> {
    let magnitude = text.strip_prefix(b"-");
    let run = read(magnitude.unwrap_or(text))?;
    let (value, rest) = (run.unchecked(profile), run.rest);
    Some((
        if magnitude.is_some() {
            value.wrapping_neg()
        } else {
            value
        } as i64,
        rest,
    ))
}

fn whole(text: &[u8]) -> Result<u64> {
    let run = c_digits(text).ok_or(EINVAL.because(NOT_A_NUMBER))?;
    ERANGE.when(run.overflowed, TOO_LARGE)?;
    EINVAL.when(!matches!(run.rest, b"" | b"\n"), NOT_A_NUMBER)?;
    Ok(run.value)
}

/// As `kstrtoull`: nothing may surround the number but a plus and one newline.
pub fn unsigned(text: &[u8]) -> Result<u64> {
    whole(text.strip_prefix(b"+").unwrap_or(text))
}

/// As `kstrtoll`.
pub fn signed(text: &[u8]) -> Result<i64> {
    let value = match text.strip_prefix(b"-") {
        Some(magnitude) => -i128::from(whole(magnitude)?),
        None => unsigned(text)?.into(),
    };
    value.try_into().or(Err(ERANGE.because(TOO_LARGE)))
}

/// As `kstrtoint`, with any white space around it.
pub fn int(text: &[u8]) -> Result<i32> {
    signed(strip(text))?
        .try_into()
        .or(Err(ERANGE.because(TOO_LARGE)))
}

/// 0 or 1. Files differ in their answer to another number.
pub fn switch(text: &[u8], otherwise: Errno) -> Result<bool> {
    int(text).and_then(|value| {
        otherwise
            .when(!matches!(value, 0 | 1), NO_SWITCH)
            .map(|()| value == 1)
    })
}

/// As `memparse`: bytes with an optional suffix, and what follows. No digits mean 0, and overflow is no error.
pub fn size<'a>(text: &'a [u8], profile: &Profile) -> (u64, &'a [u8]) {
    let (value, rest) = match c_digits(text) {
        Some(run) => (run.unchecked(profile), run.rest),
        None if profile.size_suffix_needs_digits => return (0, text),
        None => (0, text),
    };
    match rest.first().and_then(|suffix| {
        b"kmgtpe"
            .iter()
            .position(|known| *known == suffix.to_ascii_lowercase())
    }) {
        Some(power) if profile.numbers_saturate => {
            (value.saturating_mul(1 << (10 * (power + 1))), &rest[1..])
        }
        Some(power) => (value << (10 * (power + 1)), &rest[1..]),
        None => (value, rest),
    }
}

/// A size in whole pages, or the word for no limit.
pub fn pages(text: &[u8], unlimited: &str, profile: &Profile) -> Result<u64> {
    let text = strip(text);
    if text == unlimited.as_bytes() {
        return Ok(PAGES_MAX);
    }
    let (bytes, rest) = size(text, profile);
    EINVAL.when(
        !rest.is_empty(),
        "a size is a whole number, with at most one of the letters K, M, G, T, P and E",
    )?;
    Ok((bytes / PAGE).min(PAGES_MAX))
}

/// Whether `cgroup_parse_float` may crash the kernel. It rounds a fraction by dividing by the low
/// half of a power of ten, which is 0 from 10³² on.
pub fn fraction_divides_by_zero(text: &[u8]) -> bool {
    const LEN_MIN: usize = 2 + 32;
    let Some((_, fraction)) = split_once(text, b'.') else {
        return false;
    };
    let is_read = |byte: &&u8| byte.is_ascii_digit() || is_space(**byte) || **byte == b'-';
    fraction.iter().take_while(is_read).count() >= LEN_MIN
}

/// Reads as `sscanf` does: numbers are decimal and may overflow, and nobody looks at what is left.
pub struct Scanner<'a>(pub &'a [u8]);

impl<'a> Scanner<'a> {
    pub fn literal(&mut self, expected: &str) -> Option<&mut Self> {
        self.0 = self.0.strip_prefix(expected.as_bytes())?;
        Some(self)
    }

    pub fn number(&mut self, profile: &Profile) -> Option<u64> {
        let run = digits(skip_spaces(self.0), 10)?;
        self.0 = run.rest;
        Some(run.unchecked(profile))
    }

    pub fn word(&mut self, len_max: usize) -> &'a [u8] {
        let text = skip_spaces(self.0);
        let word;
        (word, self.0) = text.split_at(
            text.iter()
                .take(len_max)
                .take_while(|byte| !is_space(**byte))
                .count(),
        );
        word
    }
}

/// A value on a line of its own.
pub fn line(value: impl std::fmt::Display) -> String {
    format!("{value}\n")
}

/// A limit on a line of its own; `None` is `max`.
pub fn limit_line(limit: Option<impl std::fmt::Display>) -> String {
    limit.map_or_else(|| line("max"), line)
}

pub fn flag_line(on: bool) -> String {
    String::from(if on { "1\n" } else { "0\n" })
}

/// With two decimals.
pub fn hundredths(value: u64) -> String {
    format!("{}.{:02}", value / 100, value % 100)
}
