//! The io controller's cost model, which the root holds for each disk.

use super::io::{lines, named_disk};
use super::row::{File, Write, in_root};
use crate::cgroup::errno::{EINVAL, Result};
use crate::cgroup::profile::Profile;
use crate::cgroup::state::Cgroupfs;
use crate::cgroup::text::{self, hundredths, split_once};

const QOS_KEYS: [&str; 6] = ["rpct", "rlat", "wpct", "wlat", "min", "max"];
const MODEL_KEYS: [&str; 6] = [
    "rbps",
    "rseqiops",
    "rrandiops",
    "wbps",
    "wseqiops",
    "wrandiops",
];
/// The kernel's values for a solid-state disk. Percentages are in hundredths.
const QOS: [u64; 6] = [0, 25_000, 0, 25_000, 100, 1_000_000];
const MODEL: [u64; 6] = [488_636_629, 8932, 8518, 427_891_549, 28_755, 21_940];

/// `None` leaves the values to the kernel.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Cost {
    pub enabled: bool,
    qos: Option<[u64; 6]>,
    model: Option<[u64; 6]>,
}

pub const V2: &[File] = &[
    in_root("io.cost.qos")
        .takes(|fs, w| change(fs, w, set_qos))
        .shows(|fs, id| {
            lines(fs, id, |link| {
                let Cost { enabled, qos, .. } = **link.cost.as_ref()?;
                let show = |key: &str, value: u64| {
                    if key.ends_with("lat") {
                        value.to_string()
                    } else {
                        hundredths(value)
                    }
                };
                let values = QOS_KEYS
                    .iter()
                    .zip(qos.unwrap_or(QOS))
                    .map(|(key, value)| format!(" {key}={}", show(key, value)));
                Some(format!(
                    "enable={} ctrl={}{}",
                    u8::from(enabled),
                    control(qos),
                    values.collect::<String>()
                ))
            })
        }),
    in_root("io.cost.model")
        .takes(|fs, w| change(fs, w, set_model))
        .shows(|fs, id| {
            lines(fs, id, |link| {
                let model = link.cost.as_ref()?.model;
                let values = MODEL_KEYS
                    .iter()
                    .zip(model.unwrap_or(MODEL))
                    .map(|(key, value)| format!(" {key}={value}"));
                Some(format!(
                    "ctrl={} model=linear{}",
                    control(model),
                    values.collect::<String>()
                ))
            })
        }),
];

fn control(values: Option<[u64; 6]>) -> &'static str {
    if values.is_some() { "user" } else { "auto" }
}

type Pairs<'a> = [(&'a [u8], &'a [u8])];

/// Naming a disk is enough to list it, even if the rest is refused.
fn change(
    fs: &mut Cgroupfs,
    write: &Write,
    set: fn(Cost, &Pairs, &Profile) -> Option<Cost>,
) -> Result<()> {
    let ((disk, rest), profile) = (named_disk(fs, write.text)?, fs.profile());
    let cost = fs[write.id].settings.io.links[disk]
        .cost
        .get_or_insert_default();
    let words = rest
        .split(|byte| b" \t\n".contains(byte))
        .filter(|word| !word.is_empty());
    let pairs: Option<Vec<_>> = words.map(|word| split_once(word, b'=')).collect();
    let new = pairs.and_then(|pairs| set(**cost, &pairs, profile));
    **cost = new.ok_or(EINVAL.because("a key is unknown, or its value is out of range"))?;
    Ok(())
}

/// Applies the pairs in order. Setting a value takes control from the kernel, unless `ctrl=auto` follows.
fn apply(
    (old, automatic): (Option<[u64; 6]>, [u64; 6]),
    pairs: &Pairs,
    keys: [&str; 6],
    mut other: impl FnMut(&[u8], &[u8]) -> Option<()>,
    read: impl Fn(&str, &[u8]) -> Option<u64>,
) -> Option<(bool, [u64; 6])> {
    let (mut by_user, mut values) = (old.is_some(), old.unwrap_or(automatic));
    for (key, value) in pairs.iter().copied() {
        match (
            key,
            value,
            keys.iter().position(|known| known.as_bytes() == key),
        ) {
            (b"ctrl", b"auto" | b"user", _) => by_user = value == b"user",
            (_, _, Some(index)) => (by_user, values[index]) = (true, read(keys[index], value)?),
            _ => other(key, value)?,
        }
    }
    Some((by_user, values))
}

fn count(text: &[u8]) -> Option<u64> {
    text::c_digits(text)
        .filter(|digits| digits.rest.is_empty() && !digits.overflowed)
        .map(|digits| digits.value)
}

fn set_qos(cost: Cost, pairs: &Pairs, profile: &Profile) -> Option<Cost> {
    let mut enabled = cost.enabled;
    let enable = |key: &[u8], value: &[u8]| {
        let digits =
            text::c_digits(value).filter(|digits| key == b"enable" && digits.rest.is_empty())?;
        enabled = !digits.overflowed && digits.value != 0;
        (!digits.overflowed || profile.io_cost_ignores_overflow).then_some(())
    };
    let read = |key: &str, value: &[u8]| {
        let percent =
            || u64::try_from(percentage(value, profile).filter(|_| value.len() < 32)?).ok();
        match key {
            "rlat" | "wlat" => count(value).map(|latency| u64::from(latency as u32)),
            "rpct" | "wpct" => percent().filter(|percent| *percent <= 10_000),
            _ => percent().map(|percent| {
                (percent as i64)
                    .wrapping_mul(100)
                    .clamp(10_000, 100_000_000) as u64
                    / 100
            }),
        }
    };
    let (by_user, qos) = apply((cost.qos, QOS), pairs, QOS_KEYS, enable, read)?;
    (qos[4] <= qos[5]).then_some(Cost {
        enabled,
        qos: by_user.then_some(qos),
        ..cost
    })
}

fn set_model(cost: Cost, pairs: &Pairs, _: &Profile) -> Option<Cost> {
    let linear = |key: &[u8], value: &[u8]| (key == b"model" && value == b"linear").then_some(());
    let (by_user, model) = apply(
        (cost.model, MODEL),
        pairs,
        MODEL_KEYS,
        linear,
        |_, value| count(value),
    )?;
    Some(Cost {
        model: by_user.then_some(model),
        ..cost
    })
}

/// In hundredths, rounded, as `cgroup_parse_float`.
pub fn percentage(text: &[u8], profile: &Profile) -> Option<i64> {
    let decimal = |text| text::signed_digits(text, |text| text::digits(text, 10), profile);
    let (whole, rest) = decimal(text::skip_spaces(text))?;
    let fraction = rest.strip_prefix(b".").unwrap_or_default();
    let part = if profile.fractions_are_read_by_digit {
        let digits = fraction
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .map(|digit| i64::from(digit - b'0'));
        (digits
            .chain([0; 3])
            .take(3)
            .fold(0, |value, digit| value * 10 + digit)
            + 5)
            / 10
    } else {
        let (value, len) = decimal(text::skip_spaces(fraction))
            .map_or((0, 0), |(value, rest)| (value, fraction.len() - rest.len()));
        let value = u64::try_from(value).ok()?;
        // The kernel divides by the low half of the power of ten.
        let unit = u64::from(10u32.wrapping_pow(len.saturating_sub(2) as u32)).max(1);
        let half = 10u64.wrapping_pow(len.saturating_sub(2) as u32) / 2;
        (if len < 2 {
            value * 10
        } else {
            value.wrapping_add(half) / unit
        }) as i64
    };
    Some(whole.wrapping_mul(100).wrapping_add(part))
}
