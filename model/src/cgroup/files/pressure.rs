//! Pressure stall information.

use super::row::{File, Write, everywhere};
use crate::cgroup::credentials::Capability;
use crate::cgroup::errno::{EBUSY, EINVAL, ERANGE, Result};
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::text::{self, Scanner, flag_line};
use crate::cgroup::world::Kernel::V6_1;

const CPU: &str = "cpu.pressure";
const WINDOW_MAX_US: u32 = 10_000_000;

pub const V2: &[File] = &[
    pressure(CPU).shows(|fs, id| show(fs, id, CPU)),
    pressure("io.pressure").shows(|fs, id| show(fs, id, "io.pressure")),
    pressure("memory.pressure").shows(|fs, id| show(fs, id, "memory.pressure")),
    everywhere("cgroup.pressure")
        .since(V6_1)
        .shows(|fs, id| flag_line(!fs[id].settings.hides_pressure))
        .takes(|fs, w| {
            let hides = !text::switch(w.text, ERANGE)?;
            fs[w.id].settings.hides_pressure = hides;
            fs.revoke_handles(w.id, |file| hides && file.is_pressure);
            Ok(())
        }),
];

const fn pressure(name: &'static str) -> File {
    const KEYS: &str =
        "some.avg10 some.avg60 some.avg300 some.total full.avg10 full.avg60 full.avg300 full.total";
    File {
        is_pressure: true,
        ..everywhere(name)
            .counts(|_, _| KEYS.into())
            .takes(add_trigger)
    }
}

fn kinds(fs: &Cgroupfs, name: &str) -> &'static [&'static str] {
    if name == CPU && !fs.profile().cpu_has_full_pressure {
        &["some"]
    } else {
        &["some", "full"]
    }
}

fn show(fs: &Cgroupfs, id: Id, name: &str) -> String {
    let line = |kind: &&str| {
        let value = |key: &str| fs[id].counters.get(name, &format!("{kind}.{key}")).total;
        let [short, middle, long] =
            ["avg10", "avg60", "avg300"].map(|key| text::hundredths(value(key)));
        format!(
            "{kind} avg10={short} avg60={middle} avg300={long} total={}\n",
            value("total")
        )
    };
    kinds(fs, name).iter().map(line).collect()
}

impl Cgroupfs {
    /// The text of the file in `/proc/pressure` that goes with a cgroup's file of this name.
    #[doc(hidden)]
    pub fn proc_pressure(&self, name: &str) -> String {
        let mut roots = self.tops().map(|top| self.root_of(top));
        let unified = roots.find(|root| self.is_v2(*root));
        show(self, unified.unwrap_or(Id(0)), name)
    }
}

fn add_trigger(fs: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    EBUSY.when(
        write.private.trigger.is_some(),
        "an open file has at most one trigger",
    )?;
    let numbers = |kind: &&'static str| {
        let mut scanner = Scanner(write.text);
        Some((
            *kind,
            scanner.literal(kind)?.number(fs.profile())? as u32,
            scanner.number(fs.profile())? as u32,
        ))
    };
    let malformed = EINVAL.because("a trigger is `some` or `full`, a threshold and a window");
    let (kind, threshold, window) = kinds(fs, write.file.name)
        .iter()
        .find_map(numbers)
        .ok_or(malformed)?;
    let profile = fs.profile();
    EINVAL.when(
        !(profile.pressure_window_min_us..=WINDOW_MAX_US).contains(&window),
        "the window is too short or too long",
    )?;
    EINVAL.when(
        !write
            .opener
            .credentials
            .is_capable(Capability::SYS_RESOURCE)
            && window % profile.unprivileged_pressure_window_step_us != 0,
        "unless root opened the file, the window is a multiple of two seconds",
    )?;
    EINVAL.when(
        !(1..=window).contains(&threshold),
        "the threshold must be above 0 and within the window",
    )?;
    write.private.trigger = Some(fs.new_trigger(write.id, write.file, kind, threshold, window));
    Ok(())
}
