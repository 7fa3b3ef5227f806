//! The values of options, as people type them.

use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

use crate::verdict::Minimum;

type Parsed<T> = Result<T, &'static str>;

pub fn jobs(text: &str) -> Parsed<NonZeroUsize> {
    text.trim()
        .parse()
        .or(Err("it must be a whole number, 1 or more"))
}

/// `10000`, `10,000`, `10_000`, `10k` or `1.5M`.
pub fn count(text: &str) -> Parsed<NonZeroU64> {
    const ADVICE: &str = "it must be a whole number, 1 or more, like 5000 or 10k";
    let text = text.trim();
    // In some languages `1,5` is one and a half.
    let has_only_thousands = text
        .split(',')
        .skip(1)
        .all(|group| group.bytes().take_while(u8::is_ascii_digit).count() == 3);
    let digits = text.replace([',', '_'], "");
    let (number, zeros) = match digits.char_indices().last() {
        Some((last, 'k' | 'K')) => (&digits[..last], 3),
        Some((last, 'm' | 'M')) => (&digits[..last], 6),
        Some((last, 'g' | 'G')) => (&digits[..last], 9),
        _ => (&digits[..], 0),
    };
    let (whole, fraction) = number
        .trim_end()
        .split_once('.')
        .unwrap_or((number.trim_end(), ""));
    if !has_only_thousands || whole.is_empty() || fraction.len() > zeros {
        return Err(ADVICE);
    }
    format!("{whole}{fraction:0<zeros$}")
        .parse()
        .or(Err(ADVICE))
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Parsed<Duration> {
    let text = text.trim();
    let time = match text.parse::<f64>() {
        Ok(seconds) => text
            .parse()
            .map(Duration::from_secs)
            .ok()
            .or(Duration::try_from_secs_f64(seconds).ok()),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    time.filter(|time| !time.is_zero())
        .ok_or("a duration is like 0.5, 90s, 20m or 2h, and more than zero")
}

/// A number of cases, or a percentage of them.
pub fn minimum(text: &str) -> Parsed<Minimum> {
    const ADVICE: &str = "it must be a number of cases, like 5000, or a share of them, like 90%";
    if let Some(percent) = text.trim().strip_suffix('%') {
        let percent: f64 = percent.trim().parse().or(Err(ADVICE))?;
        if !(0.0..=100.0).contains(&percent) {
            return Err(ADVICE);
        }
        return Ok(Minimum {
            cases: 0,
            permille: (percent * 10.0).round() as u64,
        });
    }
    if text.trim() == "0" {
        return Ok(Minimum::default());
    }
    Ok(Minimum {
        cases: count(text).or(Err(ADVICE))?.get(),
        permille: 0,
    })
}

#[cfg(any(feature = "cgroup", feature = "gds"))]
pub fn exit_status(text: &str) -> Parsed<u8> {
    text.trim()
        .parse()
        .or(Err("a status is a number from 0 to 255"))
}

#[cfg(any(feature = "cgroup", feature = "gds"))]
pub fn bytes(text: &str) -> Parsed<u64> {
    let size = parse_size::Config::new()
        .with_binary()
        .parse_size(text.trim());
    size.ok()
        .filter(|bytes| *bytes > 0)
        .ok_or("a size is like 512M or 8G")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_read_as_it_is_meant_or_refused() {
        for text in ["10000", " 10,000", "10_000", "10k", "10 K", "0.01M"] {
            assert_eq!(count(text).map(NonZeroU64::get), Ok(10_000), "{text}");
        }
        for text in [
            "",
            "0",
            "k",
            "-1",
            "1.5",
            "1,5",
            "1,5k",
            "1.0005k",
            "10x",
            "99999999999G",
        ] {
            assert!(count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_duration_may_be_a_fraction_of_a_second() {
        for text in ["0.5", ".5", "0.5s", "500ms"] {
            assert_eq!(duration(text), Ok(Duration::from_millis(500)), "{text}");
        }
        for text in ["0", "-1", "nan", "inf", "soon"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
