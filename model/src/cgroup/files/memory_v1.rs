//! The memory controller's files in v1.

use super::memory::Settings;
use super::row::{File, Write, everywhere};
use crate::cgroup::counters::{View, keyed};
use crate::cgroup::errno::{EBADF, EBUSY, EINVAL, Result};
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::text::{self, PAGE, PAGES_MAX, flag_line, line};

const STAT: &str = "memory.stat";
const OOM_CONTROL: &str = "memory.oom_control";

/// The files that each kind of memory has.
macro_rules! accounts {
    ($($prefix:literal => $limit:ident),*; $($other:expr),* $(,)?) => {&[
        $(
            everywhere(concat!($prefix, "usage_in_bytes")).counter(),
            everywhere(concat!($prefix, "max_usage_in_bytes")).viewing(View::PeakOf(concat!($prefix, "usage_in_bytes"))).takes(|fs, w| {
                fs[w.id].counters.reset_peak(concat!($prefix, "usage_in_bytes"));
                Ok(())
            }),
            everywhere(concat!($prefix, "failcnt")).counter().viewing(View::OwnOf(concat!($prefix, "failcnt"))).takes(|fs, w| {
                fs[w.id].counters.forget(|name| name == w.file.name);
                Ok(())
            }),
            everywhere(concat!($prefix, "limit_in_bytes"))
                .shows(|fs, id| line(fs[id].settings.memory.$limit * PAGE))
                .takes(|fs, w| set_limit(fs, w, concat!($prefix, "usage_in_bytes"), |settings| &mut settings.$limit)),
        )*
        $($other),*
    ]};
}

pub const V1: &[File] = accounts![
    "memory." => max, "memory.memsw." => swap_max, "memory.kmem." => kernel_max, "memory.kmem.tcp." => tcp_max;
    everywhere("memory.soft_limit_in_bytes").shows(|fs, id| line(fs[id].settings.memory.soft_limit * PAGE)).takes(soft_limit),
    everywhere(STAT).counts(|fs, _| fs.profile().v1_memory_stat.into()).shows(stat),
    everywhere("memory.numa_stat").shows(node_stat),
    everywhere("memory.kmem.slabinfo").shows(|_, _| String::new()),
    everywhere("memory.pressure_level"),
    everywhere("memory.force_empty").takes(|fs, w| EINVAL.when(fs[w.id].is_root(), "the root cannot be emptied")),
    everywhere("memory.use_hierarchy").shows(|fs, id| flag_line(fs[id].settings.memory.uses_hierarchy)).takes(use_hierarchy),
    everywhere("memory.swappiness").shows(|fs, id| line(fs[id].settings.memory.swappiness)).takes(|fs, w| {
        at_most(w, fs.profile().v1_swappiness_max).map(|value| fs[w.id].settings.memory.swappiness = value)
    }),
    everywhere("memory.move_charge_at_immigrate")
        .shows(|fs, id| line(fs[id].settings.memory.move_charge))
        .takes(|fs, w| {
            // The kernel's mask of unknown bits has only 32.
            let value = text::unsigned(w.text)?;
            EINVAL.when(value as u32 > 3, "the file takes 0 to 3").map(|()| fs[w.id].settings.memory.move_charge = value)
        }),
    everywhere(OOM_CONTROL).counts(|_, _| "under_oom oom_kill".into()).shows(oom_control).takes(disable_oom_kill),
    everywhere("cgroup.event_control").mode(0o222).takes(event_control),
];

fn at_most(write: &Write, most: u64) -> Result<u64> {
    text::unsigned(write.text).and_then(|value| {
        EINVAL
            .when(value > most, "the value is too large")
            .map(|()| value)
    })
}

fn set_limit(
    fs: &mut Cgroupfs,
    write: &Write,
    usage: &str,
    field: fn(&mut Settings) -> &mut u64,
) -> Result<()> {
    let (pages, mut settings) = (
        text::pages(write.text, "-1", fs.profile())?,
        fs[write.id].settings.memory,
    );
    EINVAL.when(fs[write.id].is_root(), "the root cannot be limited")?;
    *field(&mut settings) = pages;
    if settings.kernel_max < PAGES_MAX && !fs.profile().v1_keeps_soft_and_kernel_limits {
        return Ok(());
    }
    EINVAL.when(
        settings.max > settings.swap_max,
        "the limit for memory cannot exceed that for memory and swap",
    )?;
    EBUSY.when(
        fs[write.id].counters.get(usage, "").total.div_ceil(PAGE) > pages,
        "the cgroup uses more than that",
    )?;
    fs[write.id].settings.memory = settings;
    Ok(())
}

fn soft_limit(fs: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    let pages = text::pages(write.text, "-1", fs.profile())?;
    if fs.profile().v1_keeps_soft_and_kernel_limits {
        fs[write.id].settings.memory.soft_limit = pages;
    }
    Ok(())
}

fn stat(fs: &Cgroupfs, id: Id) -> String {
    let (keys, counters) = (fs.profile().v1_memory_stat, &fs[id].counters);
    let binding = || {
        fs.lineage(id)
            .take_while(|above| *above == id || fs[*above].settings.memory.uses_hierarchy)
    };
    let tightest = |limit: fn(&Settings) -> u64| {
        binding()
            .map(|above| limit(&fs[above].settings.memory))
            .fold(PAGES_MAX, u64::min)
            * PAGE
    };
    let totals = keys
        .split(' ')
        .map(|key| format!("total_{key} {}\n", counters.get(STAT, key).total));
    format!(
        "{}hierarchical_memory_limit {}\nhierarchical_memsw_limit {}\n{}",
        keyed(keys, |key| counters.get(STAT, key).own),
        tightest(|settings| settings.max),
        tightest(|settings| settings.swap_max),
        totals.collect::<String>()
    )
}

fn node_stat(fs: &Cgroupfs, id: Id) -> String {
    let section = |prefix: &str, is_own: bool| {
        let pages = |key| {
            Some(fs[id].counters.get(STAT, key))
                .map_or(0, |count| if is_own { count.own } else { count.total })
                / PAGE
        };
        let (file, anon) = (
            pages("inactive_file") + pages("active_file"),
            pages("inactive_anon") + pages("active_anon"),
        );
        let unevictable = pages("unevictable");
        let rows = [
            ("total", file + anon + unevictable),
            ("file", file),
            ("anon", anon),
            ("unevictable", unevictable),
        ];
        rows.map(|(key, pages)| format!("{prefix}{key}={pages} N0={pages}\n"))
            .concat()
    };
    section("", true) + &section("hierarchical_", false)
}

fn use_hierarchy(fs: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    let (value, cgroup) = (text::unsigned(write.text)?, &fs[write.id]);
    if value == u64::from(cgroup.settings.memory.uses_hierarchy) {
        return Ok(());
    }
    let is_forced = cgroup
        .parent
        .is_some_and(|parent| fs[parent].settings.memory.uses_hierarchy);
    EINVAL.when(value > 1, text::NO_SWITCH)?;
    EINVAL.when(
        is_forced || !fs.profile().v1_hierarchy_is_optional,
        "accounting must stay hierarchical here",
    )?;
    EBUSY.when(!cgroup.children.is_empty(), "the cgroup has children")?;
    fs[write.id].settings.memory.uses_hierarchy = value == 1;
    Ok(())
}

fn oom_control(fs: &Cgroupfs, id: Id) -> String {
    let disabled = u8::from(fs[id].settings.memory.oom_kill_disabled);
    format!("oom_kill_disable {disabled}\n")
        + &keyed("under_oom oom_kill", |key| {
            fs[id].counters.get(OOM_CONTROL, key).own
        })
}

fn disable_oom_kill(fs: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    let value = at_most(write, 1)?;
    EINVAL.when(
        fs[write.id].is_root(),
        "the root's OOM killer cannot be changed",
    )?;
    fs[write.id].settings.memory.oom_kill_disabled = value == 1;
    Ok(())
}

fn event_control(_: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    let after_number = |text| text::digits(text, 10).map_or(text, |digits| digits.rest);
    let rest = after_number(text::strip(write.text))
        .strip_prefix(b" ")
        .map(after_number);
    EINVAL.when(
        !matches!(rest, Some([] | [b' ', ..])),
        "the file takes two descriptors, and then perhaps arguments",
    )?;
    Err(EBADF.because("the model has no eventfd that a number could name"))
}
