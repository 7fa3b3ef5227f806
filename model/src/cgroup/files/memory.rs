//! The memory controller's settings, and its files in v2.

use super::row::{File, Write, everywhere, file};
use crate::cgroup::counters::View;
use crate::cgroup::errno::{EAGAIN, EINVAL, Result};
use crate::cgroup::profile::Profile;
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::text::{self, PAGE, PAGES_MAX, flag_line, limit_line, strip};
use crate::cgroup::world::Kernel::{V6_1, V6_12};

const CURRENT: &str = "memory.current";

/// Sizes are in pages.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Settings {
    pub min: u64,
    pub low: u64,
    pub high: u64,
    pub max: u64,
    pub swap_high: u64,
    /// In v1, for memory and swap together.
    pub swap_max: u64,
    pub zswap_max: u64,
    pub zswap_writeback: bool,
    pub oom_group: bool,
    pub soft_limit: u64,
    pub kernel_max: u64,
    pub tcp_max: u64,
    pub swappiness: u64,
    pub move_charge: u64,
    pub oom_kill_disabled: bool,
    pub uses_hierarchy: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            min: 0,
            low: 0,
            high: PAGES_MAX,
            max: PAGES_MAX,
            swap_high: PAGES_MAX,
            swap_max: PAGES_MAX,
            zswap_max: PAGES_MAX,
            zswap_writeback: true,
            oom_group: false,
            soft_limit: PAGES_MAX,
            kernel_max: PAGES_MAX,
            tcp_max: PAGES_MAX,
            swappiness: 60,
            move_charge: 0,
            oom_kill_disabled: false,
            uses_hierarchy: true,
        }
    }
}

impl Settings {
    /// For a controller that loses its files, and stays because `io` needs it.
    pub fn lift_limits(&mut self, profile: &Profile) {
        if profile.memory_reset_is_complete {
            *self = Self::default();
            return;
        }
        let Self {
            zswap_max,
            zswap_writeback,
            oom_group,
            ..
        } = *self;
        *self = Self {
            zswap_max,
            zswap_writeback,
            oom_group,
            ..Self::default()
        };
    }
}

pub fn start(fs: &mut Cgroupfs, id: Id) {
    if fs.is_v2(id) {
        return;
    }
    let in_root = Settings {
        uses_hierarchy: !fs.profile().v1_hierarchy_is_optional,
        ..Settings::default()
    };
    let Settings {
        swappiness,
        oom_kill_disabled,
        uses_hierarchy,
        ..
    } = fs[id]
        .parent
        .map_or(in_root, |parent| fs[parent].settings.memory);
    fs[id].settings.memory = Settings {
        swappiness,
        oom_kill_disabled,
        uses_hierarchy,
        ..Settings::default()
    };
}

macro_rules! size {
    ($name:literal, $field:ident) => {
        file($name)
            .shows(|fs, id| {
                limit_line(
                    Some(fs[id].settings.memory.$field)
                        .filter(|pages| *pages < PAGES_MAX)
                        .map(|pages| pages * PAGE),
                )
            })
            .takes(|fs, w| {
                text::pages(w.text, "max", fs.profile())
                    .map(|pages| fs[w.id].settings.memory.$field = pages)
            })
    };
}

pub const V2: &[File] = &[
    size!("memory.min", min),
    size!("memory.low", low),
    size!("memory.high", high),
    size!("memory.max", max),
    size!("memory.swap.high", swap_high),
    size!("memory.swap.max", swap_max),
    size!("memory.zswap.max", zswap_max).since(V6_1),
    file(CURRENT).counter(),
    file("memory.swap.current").counter(),
    file("memory.zswap.current").since(V6_1).counter(),
    file("memory.peak")
        .since(V6_1)
        .before(V6_12)
        .viewing(View::PeakOf(CURRENT)),
    file("memory.peak")
        .since(V6_12)
        .viewing(View::PeakOf(CURRENT))
        .takes(|fs, w| reset_peak(fs, w, CURRENT)),
    file("memory.swap.peak")
        .since(V6_12)
        .viewing(View::PeakOf("memory.swap.current"))
        .takes(|fs, w| reset_peak(fs, w, "memory.swap.current")),
    file("memory.events").counts(|fs, _| fs.profile().memory_events.into()),
    file("memory.events.local").viewing(View::OwnOf("memory.events")),
    file("memory.swap.events").counts(|_, _| "high max fail".into()),
    everywhere("memory.stat").counts(|fs, _| fs.profile().memory_stat.into()),
    everywhere("memory.numa_stat").shows(|fs, id| {
        let keys = fs.profile().memory_node_stat.split(' ');
        keys.map(|key| {
            format!(
                "{key} N0={}\n",
                fs[id].counters.get("memory.stat", key).total
            )
        })
        .collect()
    }),
    file("memory.oom.group")
        .shows(|fs, id| flag_line(fs[id].settings.memory.oom_group))
        .takes(|fs, w| {
            text::switch(w.text, EINVAL).map(|on| fs[w.id].settings.memory.oom_group = on)
        }),
    everywhere("memory.zswap.writeback")
        .since(V6_12)
        .shows(|fs, id| flag_line(fs[id].settings.memory.zswap_writeback))
        .takes(|fs, w| {
            text::switch(w.text, EINVAL).map(|on| fs[w.id].settings.memory.zswap_writeback = on)
        }),
    everywhere("memory.reclaim").since(V6_1).takes(reclaim),
];

fn reset_peak(fs: &mut Cgroupfs, write: &mut Write, usage: &str) -> Result<()> {
    write.private.peak = Some(fs[write.id].counters.get(usage, "").total);
    Ok(())
}

fn reclaim(fs: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    let pages = if fs.profile().reclaim_takes_options {
        size_with_options(write.text, fs.profile())?
    } else {
        text::pages(write.text, "", fs.profile())?
    };
    EAGAIN.when(
        pages > fs[write.id].counters.get(CURRENT, "").total / PAGE,
        "the cgroup does not use that much memory",
    )
}

fn size_with_options(text: &[u8], profile: &Profile) -> Result<u64> {
    let text = strip(text);
    let (bytes, options) = text::size(text, profile);
    EINVAL.when(
        options.len() == text.len(),
        "the size to reclaim comes first",
    )?;
    for option in strip(options)
        .split(|byte| *byte == b' ')
        .filter(|option| !option.is_empty())
    {
        if option == b"swappiness=max" && profile.reclaim_takes_max_swappiness {
            continue;
        }
        let value = option
            .strip_prefix(b"swappiness=")
            .and_then(|value| text::signed_digits(value, text::c_digits, profile));
        EINVAL.when(
            !matches!(value, Some((0..=200, b""))),
            "the only option is `swappiness=`, from 0 to 200",
        )?;
    }
    Ok(bytes / PAGE)
}
