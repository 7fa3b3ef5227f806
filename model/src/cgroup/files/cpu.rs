//! The cpu controller: weights, bandwidth and utilization clamps.

use super::io_cost::percentage;
use super::row::{File, Write, everywhere, file};
use crate::cgroup::controller::Controller;
use crate::cgroup::counters::keyed;
use crate::cgroup::errno::{EINVAL, ERANGE, Result};
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::text::{self, Scanner, flag_line, line};
use crate::cgroup::world::Kernel::{V6_1, V6_12, V7_3};

const DEFAULT_SHARES: u64 = 1024;
const IDLE_SHARES: u64 = 3;
const MICROSECOND: u64 = 1000;
const MILLISECOND: u64 = 1000 * MICROSECOND;
const RUNTIME_MAX: u64 = ((1 << 44) - 1) * MICROSECOND;
/// In hundredths of a percent.
const FULL_UTILIZATION: u64 = 10_000;
/// The same in the scheduler's unit.
const CAPACITY: u64 = 1024;
const IN_ROOT: &str = "the root's share of the CPUs cannot be set";

/// The shares of nice levels -20 to 19.
const SHARES_BY_NICE: [u64; 40] = [
    88761, 71755, 56483, 46273, 36291, 29154, 23254, 18705, 14949, 11916, 9548, 7620, 6100, 4904,
    3906, 3121, 2501, 1991, 1586, 1277, 1024, 820, 655, 526, 423, 335, 272, 215, 172, 137, 110, 87,
    70, 56, 45, 36, 29, 23, 18, 15,
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Settings {
    pub shares: u64,
    idle: bool,
    pub bandwidth: Bandwidth,
    /// In hundredths of a percent.
    uclamp_min: u64,
    uclamp_max: u64,
}

/// In nanoseconds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Bandwidth {
    pub quota: Option<u64>,
    pub period: u64,
    pub burst: u64,
}

impl Default for Settings {
    fn default() -> Self {
        let bandwidth = Bandwidth {
            quota: None,
            period: 100 * MILLISECOND,
            burst: 0,
        };
        Self {
            shares: DEFAULT_SHARES,
            idle: false,
            bandwidth,
            uclamp_min: 0,
            uclamp_max: FULL_UTILIZATION,
        }
    }
}

impl Bandwidth {
    /// The part of one CPU, with the scheduler's precision.
    fn ratio(self) -> Option<u64> {
        self.quota
            .map(|quota| ((quota / MICROSECOND) << 20) / (self.period / MICROSECOND))
    }
}

/// v2 has these without the controller too.
pub const BASE: &[File] = &[
    everywhere("cpu.stat").counts(|fs, id| {
        match (fs[id].shown.has(Controller::Cpu), fs.profile()) {
            (true, profile) => format!("{} {}", profile.cpu_times, profile.cpu_throttling).into(),
            (false, profile) => profile.cpu_times.into(),
        }
    }),
    everywhere("cpu.stat.local").since(V6_12).shows(|fs, id| {
        if fs[id].shown.has(Controller::Cpu) {
            own_throttling(fs, id, "throttled_usec")
        } else {
            String::new()
        }
    }),
];

pub const V2: &[File] = &[
    file("cpu.weight")
        .shows(|fs, id| {
            line(((fs[id].settings.cpu.shares * 100 + 512) / 1024).max(fs.profile().cpu_weight_min))
        })
        .takes(|fs, w| {
            let weight = text::unsigned(w.text)?;
            ERANGE.when(
                !(1..=10_000).contains(&weight),
                "a weight is from 1 to 10,000",
            )?;
            set_shares(fs, w.id, (weight * 1024 + 50) / 100)
        }),
    file("cpu.weight.nice")
        .shows(|fs, id| {
            let levels = (-20..).zip(SHARES_BY_NICE);
            line(
                levels
                    .min_by_key(|(_, shares)| shares.abs_diff(fs[id].settings.cpu.shares))
                    .map_or(0, |(nice, _)| nice),
            )
        })
        .takes(|fs, w| {
            let nice = text::signed(w.text)?;
            ERANGE.when(!(-20..20).contains(&nice), "a nice level is from -20 to 19")?;
            set_shares(fs, w.id, SHARES_BY_NICE[(nice + 20) as usize])
        }),
    file("cpu.max").takes(write_max).shows(|fs, id| {
        let Bandwidth { quota, period, .. } = bandwidth(fs, id);
        let quota = quota.map_or("max".into(), |quota| (quota / MICROSECOND).to_string());
        format!("{quota} {}\n", period / MICROSECOND)
    }),
    burst(file("cpu.max.burst")),
    idle(file("cpu.idle")),
    UCLAMP_MIN,
    UCLAMP_MAX,
];

pub const V1: &[File] = &[
    everywhere("cpu.shares")
        .shows(|fs, id| line(fs[id].settings.cpu.shares))
        .takes(|fs, w| set_shares(fs, w.id, text::unsigned(w.text)?)),
    everywhere("cpu.cfs_period_us")
        .shows(|fs, id| line(bandwidth(fs, id).period / MICROSECOND))
        .takes(|fs, w| {
            set_bandwidth(
                fs,
                w.id,
                Bandwidth {
                    period: nanoseconds(text::unsigned(w.text)?)?,
                    ..bandwidth(fs, w.id)
                },
            )
        }),
    everywhere("cpu.cfs_quota_us")
        .shows(|fs, id| {
            line(
                bandwidth(fs, id)
                    .quota
                    .map_or(-1, |quota| (quota / MICROSECOND) as i64),
            )
        })
        .takes(|fs, w| {
            let quota = u64::try_from(text::signed(w.text)?)
                .ok()
                .map(nanoseconds)
                .transpose()?;
            set_bandwidth(
                fs,
                w.id,
                Bandwidth {
                    quota,
                    ..bandwidth(fs, w.id)
                },
            )
        }),
    burst(everywhere("cpu.cfs_burst_us")),
    idle(everywhere("cpu.idle")),
    UCLAMP_MIN,
    UCLAMP_MAX,
    everywhere("cpu.stat").counts(|fs, _| fs.profile().v1_cpu_throttling.into()),
    everywhere("cpu.stat.local")
        .since(V6_12)
        .shows(|fs, id| own_throttling(fs, id, "throttled_time")),
];

const UCLAMP_MIN: File = file("cpu.uclamp.min")
    .since(V7_3)
    .shows(|fs, id| clamp_line(fs[id].settings.cpu.uclamp_min))
    .takes(|fs, w| {
        fs[w.id].settings.cpu.uclamp_min = read_clamp(fs, w.text)?;
        Ok(())
    });

const UCLAMP_MAX: File = file("cpu.uclamp.max")
    .since(V7_3)
    .shows(|fs, id| clamp_line(fs[id].settings.cpu.uclamp_max))
    .takes(|fs, w| {
        fs[w.id].settings.cpu.uclamp_max = read_clamp(fs, w.text)?;
        Ok(())
    });

const fn burst(file: File) -> File {
    file.since(V6_1)
        .shows(|fs, id| line(bandwidth(fs, id).burst / MICROSECOND))
        .takes(|fs, w| {
            set_bandwidth(
                fs,
                w.id,
                Bandwidth {
                    burst: nanoseconds(text::unsigned(w.text)?)?,
                    ..bandwidth(fs, w.id)
                },
            )
        })
}

const fn idle(file: File) -> File {
    file.since(V6_1)
        .shows(|fs, id| flag_line(fs[id].settings.cpu.idle))
        .takes(|fs, w| {
            let value = text::signed(w.text)?;
            EINVAL.when(fs[w.id].is_root(), IN_ROOT)?;
            EINVAL.when(!matches!(value, 0 | 1), text::NO_SWITCH)?;
            let cpu = &mut fs[w.id].settings.cpu;
            if cpu.idle != (value == 1) {
                (cpu.idle, cpu.shares) = if cpu.idle {
                    (false, DEFAULT_SHARES)
                } else {
                    (true, IDLE_SHARES)
                };
            }
            Ok(())
        })
}

/// As `capacity_from_percent`.
fn read_clamp(fs: &Cgroupfs, text: &[u8]) -> Result<u64> {
    let text = text::strip(text);
    if text == b"max" {
        return Ok(FULL_UTILIZATION);
    }
    let clamp = percentage(text, fs.profile())
        .ok_or(EINVAL.because("a clamp is a percentage, or `max`"))? as u64;
    ERANGE.when(clamp > FULL_UTILIZATION, "a clamp is from 0 to 100")?;
    Ok(clamp)
}

/// As `cpu_uclamp_print`: whatever the scheduler rounds to a whole CPU is `max`.
fn clamp_line(clamp: u64) -> String {
    let capacity = (clamp * CAPACITY + FULL_UTILIZATION / 2) / FULL_UTILIZATION;
    if capacity == CAPACITY {
        line("max")
    } else {
        line(text::hundredths(clamp))
    }
}

fn own_throttling(fs: &Cgroupfs, id: Id, key: &str) -> String {
    keyed(key, |key| fs[id].counters.get("cpu.stat", key).own)
}

fn bandwidth(fs: &Cgroupfs, id: Id) -> Bandwidth {
    fs[id].settings.cpu.bandwidth
}

fn nanoseconds(microseconds: u64) -> Result<u64> {
    microseconds
        .checked_mul(MICROSECOND)
        .ok_or(EINVAL.because("the time is too long"))
}

fn set_shares(fs: &mut Cgroupfs, id: Id, shares: u64) -> Result<()> {
    EINVAL.when(fs[id].is_root(), IN_ROOT)?;
    EINVAL.when(
        fs[id].settings.cpu.idle,
        "an idle cgroup has no weight to set",
    )?;
    fs[id].settings.cpu.shares = shares.clamp(2, 1 << 18);
    Ok(())
}

fn write_max(fs: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    let (mut scanner, old) = (Scanner(write.text), bandwidth(fs, write.id));
    let profile = fs.profile();
    let word = scanner.word(20);
    let quota = Scanner(word).number(profile);
    EINVAL.when(
        quota.is_none() && word != b"max",
        "the file takes a quota or `max`, and then perhaps a period",
    )?;
    let period = scanner.number(profile).unwrap_or(old.period / MICROSECOND);
    let (quota, period) = if profile.cpu_max_wraps {
        let wrapped = |time: u64| time.wrapping_mul(MICROSECOND);
        (quota.map(wrapped), wrapped(period))
    } else {
        // `tg_set_bandwidth` takes the largest number for no limit.
        let quota = quota.filter(|quota| *quota != u64::MAX);
        (quota.map(nanoseconds).transpose()?, nanoseconds(period)?)
    };
    set_bandwidth(
        fs,
        write.id,
        Bandwidth {
            quota,
            period,
            ..old
        },
    )
}

fn set_bandwidth(fs: &mut Cgroupfs, id: Id, new: Bandwidth) -> Result<()> {
    EINVAL.when(fs[id].is_root(), IN_ROOT)?;
    EINVAL.when(
        !(MILLISECOND..=1000 * MILLISECOND).contains(&new.period),
        "a period is from 1 ms to 1 s",
    )?;
    if let Some(quota) = new.quota {
        EINVAL.when(
            !(MILLISECOND..=RUNTIME_MAX).contains(&quota),
            "a quota is at least 1 ms, and below 2⁴⁴ µs",
        )?;
        EINVAL.when(
            new.burst > quota.min(RUNTIME_MAX - quota),
            "the burst cannot exceed the quota",
        )?;
    }
    if let Some(ratio) = new.ratio().filter(|_| !fs.is_v2(id)) {
        let ratio_of = |other: Id| bandwidth(fs, other).ratio();
        let above = fs.lineage(id).skip(1).find_map(ratio_of);
        EINVAL.when(
            above.is_some_and(|above| ratio > above),
            "in v1, a cgroup cannot have more bandwidth than one above it",
        )?;
        let mut below = fs
            .subtree(id, |_| true)
            .into_iter()
            .skip(1)
            .filter_map(ratio_of);
        EINVAL.when(
            below.any(|below| below > ratio),
            "in v1, a cgroup cannot have less bandwidth than one below it",
        )?;
    }
    fs[id].settings.cpu.bandwidth = new;
    Ok(())
}
