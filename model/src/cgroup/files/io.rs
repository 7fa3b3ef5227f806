//! The io controller's limits, weights and counters.

use std::fmt::Write as _;

use super::io_cost::Cost;
use super::row::{File, Write, everywhere, file};
use crate::cgroup::errno::{EINVAL, ENODEV, EOPNOTSUPP, ERANGE, Result};
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::text::{Scanner, is_space, skip_spaces, split_once};

const STAT: &str = "io.stat";
const COUNTERS: [&str; 6] = ["rbytes", "wbytes", "rios", "wios", "dbytes", "dios"];
/// Each with the value that stands for none.
const LIMITS: [(&str, u64); 4] = [
    ("rbps", u64::MAX),
    ("wbps", u64::MAX),
    ("riops", u32::MAX as u64),
    ("wiops", u32::MAX as u64),
];

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    weight: Option<u32>,
    /// The disks that the cgroup has had to do with, oldest first. Files list them newest first.
    pub links: Vec<Link>,
}

impl Settings {
    pub fn has_limit(&self) -> bool {
        self.links.iter().any(|link| link.limits != [None; 4])
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Link {
    /// Its position in the world.
    disk: usize,
    limits: [Option<u64>; 4],
    weight: Option<u32>,
    /// In the root, once a file of costs has named the disk.
    pub cost: Option<Box<Cost>>,
}

pub const V2: &[File] = &[
    everywhere(STAT)
        .counts(|fs, _| stat_keys(fs).into())
        .shows(stat),
    file("io.max").takes(set_limits).shows(|fs, id| {
        lines(fs, id, |link| {
            let limit = |((key, _), limit): (&(&str, u64), Option<u64>)| {
                format!(
                    "{key}={}",
                    limit.map_or("max".into(), |limit| limit.to_string())
                )
            };
            (link.limits != [None; 4])
                .then(|| Vec::from_iter(LIMITS.iter().zip(link.limits).map(limit)).join(" "))
        })
    }),
    file("io.weight").takes(set_weight).shows(|fs, id| {
        let default = fs[id].settings.io.weight.unwrap_or(100);
        format!("default {default}\n") + &lines(fs, id, |link| Some(link.weight?.to_string()))
    }),
];

pub fn start(fs: &mut Cgroupfs, id: Id) {
    if fs[id].is_root() {
        fs[id].settings.io.links = (0..fs.world().disks.len())
            .map(|disk| Link {
                disk,
                ..Link::default()
            })
            .collect();
    }
}

fn disk_name(fs: &Cgroupfs, disk: usize) -> String {
    let (major, minor) = fs.world().disks[disk];
    format!("{major}:{minor}")
}

/// A line for each disk about which there is something to say.
pub fn lines(fs: &Cgroupfs, id: Id, say: impl Fn(&Link) -> Option<String>) -> String {
    let links = fs[id].settings.io.links.iter().rev();
    links
        .filter_map(|link| say(link).map(|text| format!("{} {text}\n", disk_name(fs, link.disk))))
        .collect()
}

/// The disk that a write starts with, and the rest of the write.
pub fn named_disk<'a>(fs: &Cgroupfs, text: &'a [u8]) -> Result<(usize, &'a [u8])> {
    let number = |(major, minor): (u32, u32)| major << 20 | minor;
    let mut scanner = Scanner(text);
    let named = scanner.number(fs.profile()).and_then(|major| {
        Some(number((
            major as u32,
            scanner.literal(":")?.number(fs.profile())? as u32,
        )))
    });
    let named = named.filter(|_| scanner.0.first().copied().is_some_and(is_space));
    let named = named.ok_or(EINVAL.because("the write must start with a disk, as in `8:0 `"))?;
    let disk = fs
        .world()
        .disks
        .iter()
        .position(|disk| number(*disk) == named);
    Ok((
        disk.ok_or(ENODEV.because("the machine has no such disk"))?,
        skip_spaces(scanner.0),
    ))
}

/// Links a cgroup to a disk, and those above it too.
fn link(fs: &mut Cgroupfs, id: Id, disk: usize) -> &mut Link {
    fs.change_upwards(Some(id), |cgroup| {
        if cgroup
            .settings
            .io
            .links
            .iter()
            .all(|link| link.disk != disk)
        {
            cgroup.settings.io.links.push(Link {
                disk,
                ..Link::default()
            });
        }
    });
    fs[id]
        .settings
        .io
        .links
        .iter_mut()
        .find(|link| link.disk == disk)
        .expect("it has just been linked")
}

fn cost(fs: &Cgroupfs, id: Id, disk: usize) -> Option<&Cost> {
    fs[fs.root_of(id)].settings.io.links[disk].cost.as_deref()
}

fn stat_keys(fs: &Cgroupfs) -> String {
    let keys = (0..fs.world().disks.len())
        .flat_map(|disk| COUNTERS.map(|key| format!("{}.{key}", disk_name(fs, disk))));
    keys.collect::<Vec<_>>().join(" ")
}

fn stat(fs: &Cgroupfs, id: Id) -> String {
    let linked = Vec::from_iter(fs[id].settings.io.links.iter().rev().map(|link| link.disk));
    let is_counted = |disk: &usize| {
        !linked.contains(disk) && fs[id].counters.has(STAT, &(disk_name(fs, *disk) + "."))
    };
    let mut text = String::new();
    for disk in (0..fs.world().disks.len())
        .rev()
        .filter(is_counted)
        .chain(linked.iter().copied())
    {
        let name = disk_name(fs, disk);
        let counts = COUNTERS.map(|key| {
            (
                key,
                fs[id].counters.get(STAT, &format!("{name}.{key}")).total,
            )
        });
        let is_busy = counts[..4].iter().any(|(_, count)| *count > 0);
        let mut line = if is_busy {
            counts
                .map(|(key, count)| format!("{key}={count}"))
                .join(" ")
        } else {
            String::new()
        };
        if cost(fs, id, disk).is_some_and(|cost| cost.enabled) {
            line += if fs[id].is_root() {
                " cost.vrate=100.00 cost.usage=0"
            } else {
                " cost.usage=0"
            };
        }
        if !line.is_empty() || fs.profile().io_stat_lists_idle_disks {
            _ = writeln!(text, "{name} {line}");
        }
    }
    text
}

fn set_limits(fs: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    let malformed =
        EINVAL.because("the limits are rbps, wbps, riops and wiops, each `max` or a number, which before 7.3 is 2 or more");
    let profile = fs.profile();
    let (disk, rest) = named_disk(fs, write.text)?;
    // The kernel takes the position in the file for the kind of file, and 0 for `io.low`.
    let takes_low_keys = profile.io_max_takes_low_keys && write.position == 0;
    let link = link(fs, write.id, disk);
    let (mut limits, mut scanner) = (link.limits, Scanner(rest));
    while let word @ [_, ..] = scanner.word(26) {
        let (key, value) = split_once(word, b'=').ok_or(malformed)?;
        let value = Scanner(value)
            .number(profile)
            .or((value == b"max").then_some(u64::MAX))
            .ok_or(malformed)?;
        ERANGE.when(value == 0, "a limit cannot be 0")?;
        if takes_low_keys && matches!(key, b"idle" | b"latency") {
            continue;
        }
        let index = LIMITS
            .iter()
            .position(|(known, _)| known.as_bytes() == key && value >= profile.io_limit_min)
            .ok_or(malformed)?;
        limits[index] = Some(value).filter(|value| *value < LIMITS[index].1);
    }
    link.limits = limits;
    Ok(())
}

fn set_weight(fs: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    let profile = fs.profile();
    let weight = |text: &[u8]| {
        let weight = Scanner(text)
            .number(profile)
            .map(|weight| weight as u32)
            .filter(|weight| (1..=10_000).contains(weight));
        weight.ok_or(EINVAL.because("a weight is from 1 to 10,000"))
    };
    if !write.text.contains(&b':') {
        let weight = weight(write.text.strip_prefix(b"default").unwrap_or(write.text))?;
        fs[write.id].settings.io.weight = Some(weight);
        return Ok(());
    }
    let (disk, rest) = named_disk(fs, write.text)?;
    EOPNOTSUPP.when(
        cost(fs, write.id, disk).is_none(),
        "a disk has weights only once io.cost.qos or io.cost.model has named it",
    )?;
    let link = link(fs, write.id, disk);
    link.weight = if rest.starts_with(b"default") {
        None
    } else {
        Some(weight(rest)?)
    };
    Ok(())
}
