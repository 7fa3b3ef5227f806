//! The counters of usage. Each has what a test has set, or else what has been measured of real processes.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use super::errno::{EINVAL, Result};
use super::files::{self, FileId, Private, Read};
use super::paths::Node;
use super::state::{Cgroupfs, Id};
use super::tasks::Pid;
use super::text::line;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Count {
    pub own: u64,
    /// With the descendants, removed ones included.
    pub total: u64,
    pub peak: u64,
    /// How much of `total`, and of `own`, has been measured.
    pub measured: u64,
    measured_own: u64,
    /// A test has set it, so nothing that is measured here or below changes it.
    is_set: bool,
}

/// By file and key.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Counters(BTreeMap<&'static str, BTreeMap<String, Count>>);

impl Counters {
    pub fn get(&self, file: &str, key: &str) -> Count {
        self.0
            .get(file)
            .and_then(|keys| keys.get(key))
            .copied()
            .unwrap_or_default()
    }

    /// The cgroup's own share of each that has been set, or is not zero, with its file and its key.
    pub fn own_values(&self) -> Vec<(&'static str, &str, u64)> {
        let mut values = Vec::new();
        for (file, keys) in &self.0 {
            for (key, count) in keys
                .iter()
                .filter(|(_, count)| count.is_set || count.own > 0)
            {
                values.push((*file, key.as_str(), count.own));
            }
        }
        values
    }

    pub fn has(&self, file: &str, prefix: &str) -> bool {
        self.0
            .get(file)
            .is_some_and(|keys| keys.keys().any(|key| key.starts_with(prefix)))
    }

    pub fn get_mut(&mut self, file: &'static str, key: &str) -> &mut Count {
        self.0
            .entry(file)
            .or_default()
            .entry(key.to_owned())
            .or_default()
    }

    pub fn reset_peak(&mut self, file: &str) {
        self.0
            .get_mut(file)
            .into_iter()
            .flatten()
            .for_each(|(_, count)| count.peak = count.total);
    }

    pub fn has_measured_time(&self) -> bool {
        let mut times = self.0.iter().filter(|(file, _)| file.starts_with("cpu"));
        times.any(|(_, keys)| keys.values().any(|count| !count.is_set))
    }

    pub fn forget_measured_time(&mut self) {
        self.0.retain(|file, keys| {
            keys.retain(|_, count| count.is_set || !file.starts_with("cpu"));
            !keys.is_empty()
        });
    }

    pub fn forget(&mut self, goes: impl Fn(&str) -> bool) {
        self.0.retain(|file, _| !goes(file));
    }
}

/// The common ways in which a file shows counters.
#[derive(Clone, Copy)]
pub enum View {
    /// Its one number, or a line for each of its keys.
    Total,
    /// The same for another file, without the descendants.
    OwnOf(&'static str),
    /// The highest that another file's number has been.
    PeakOf(&'static str),
}

/// A line of `key value` for each key.
pub fn keyed(keys: &str, mut value: impl FnMut(&str) -> u64) -> String {
    keys.split_terminator(' ').fold(
        String::with_capacity(keys.len() * 3 / 2),
        |mut text, key| {
            text.push_str(key);
            match value(key) {
                0 => text.push_str(" 0\n"),
                value => _ = writeln!(text, " {value}"),
            }
            text
        },
    )
}

/// Throttling belongs to one cgroup's quota, and averages of overlapping times have no sum.
fn adds_up(file: &str, key: &str) -> bool {
    if file == "cpu.stat" {
        ["usage_usec", "user_usec", "system_usec", "nice_usec"].contains(&key)
    } else {
        !key.contains(".avg")
    }
}

/// Whether it measures what is held now, and not what has happened so far.
fn is_gauge(file: &str, key: &str) -> bool {
    let counts_events = ["pg", "workingset_", "thp_", "numa_", "pswp", "swp", "zswp"]
        .iter()
        .any(|start| key.starts_with(start));
    file.ends_with("current")
        || file.ends_with("usage_in_bytes")
        || (file == "memory.stat" && !counts_events)
}

impl Cgroupfs {
    /// Frees what a cgroup holds in some of its files, for those above it too.
    pub(crate) fn release_usage(&mut self, id: Id, goes: impl Fn(&str) -> bool) {
        for (file, keys) in self[id]
            .counters
            .clone()
            .0
            .into_iter()
            .filter(|(file, _)| goes(file))
        {
            keys.keys()
                .filter(|key| is_gauge(file, key))
                .for_each(|key| self.change_counter(id, file, key, |_| 0));
        }
    }

    /// Sets a cgroup's own share of a usage counter. The cgroups above include it where the kernel
    /// would, peaks follow, and a file of events is notified. What real processes use no longer changes it.
    ///
    /// `key` is empty for a file with one number, such as `memory.current`, and otherwise names the
    /// number: `oom_kill` in `memory.events`, `8:0.rbytes` in `io.stat`, or `some.avg10` in
    /// `cpu.pressure`, whose averages are in hundredths of a percent.
    pub fn set_counter(&mut self, path: impl AsRef<Path>, key: &str, value: u64) -> Result<()> {
        let no_counter = EINVAL.because(
            "the file has no counter; peaks, `.local` files and `pids.current` follow from others",
        );
        let Node::File(id, file) = self.resolve(path.as_ref())? else {
            return Err(no_counter);
        };
        let keys = file.keys.ok_or(no_counter)?(self, id);
        EINVAL.when(
            !keys.split(' ').any(|known| known == key),
            "the file has no counter with that key, or the world no such disk",
        )?;
        EINVAL.when(
            key.contains(".avg") && value > 10_000,
            "an average is at most 10,000 hundredths of a percent",
        )?;
        let name = file.row().name;
        let Count {
            measured,
            measured_own,
            ..
        } = self[id].counters.get(name, key);
        self.spread_measured(id, name, key, -(measured as i64));
        let count = self[id].counters.get_mut(name, key);
        count.own -= measured_own;
        count.measured_own = 0;
        count.is_set = true;
        self.change_counter(id, name, key, |_| value);
        self.update_triggers();
        self.check_thresholds();
        Ok(())
    }

    /// Changes a cgroup's own share of a counter by what has been measured.
    pub(crate) fn add_measured(&mut self, id: Id, file: &'static str, key: &str, change: i64) {
        if change == 0 || self[id].counters.get(file, key).is_set {
            return;
        }
        let count = self[id].counters.get_mut(file, key);
        count.own = count.own.saturating_add_signed(change);
        count.measured_own = count.measured_own.saturating_add_signed(change);
        self.spread_measured(id, file, key, change);
        self.check_thresholds();
    }

    pub(crate) fn set_measured(&mut self, id: Id, file: &'static str, key: &str, value: u64) {
        let old = self[id].counters.get(file, key).measured_own;
        self.add_measured(id, file, key, value as i64 - old as i64);
    }

    /// Changes the totals of a cgroup and of those above it, as far as the first that a test has set.
    fn spread_measured(&mut self, id: Id, file: &'static str, key: &str, change: i64) {
        // Stalls overlap, so each cgroup measures its own.
        let stays = !adds_up(file, key) || file.ends_with(".pressure");
        let mut next = Some(id).filter(|_| change != 0);
        while let Some(id) = next.filter(|id| !self[*id].counters.get(file, key).is_set) {
            let count = self[id].counters.get_mut(file, key);
            count.measured = count.measured.saturating_add_signed(change);
            let total = count.total.saturating_add_signed(change);
            self.set_total(id, file, key, total);
            next = self[id].parent.filter(|_| !stays);
        }
    }

    pub(crate) fn count_measured_event(&mut self, id: Id, file: &'static str, key: &str) {
        if !self[id].counters.get(file, key).is_set {
            self.count_event(id, file, key);
        }
    }

    fn set_total(&mut self, id: Id, file: &'static str, key: &str, total: u64) {
        let count = self[id].counters.get_mut(file, key);
        count.total = total;
        count.peak = count.peak.max(total);
        if let Some(stem) = file.strip_suffix("current") {
            self.change_descriptions(id, &format!("{stem}peak"), |description| {
                description.private.peak = description.private.peak.map(|peak| peak.max(total));
            });
        }
    }

    /// The process of each thread in a subtree, with that thread's cgroup.
    pub(crate) fn processes_below(&self, top: Id) -> Vec<(Id, Pid)> {
        let cgroups = self
            .subtree(top, |cgroup| cgroup.is_populated())
            .into_iter();
        cgroups
            .flat_map(|id| {
                self[id]
                    .members
                    .live_tasks()
                    .map(move |pid| (id, self.tasks[&pid].process))
            })
            .collect()
    }

    pub(crate) fn count_event(&mut self, id: Id, file: &'static str, key: &str) {
        self.change_counter(id, file, key, |count| count.saturating_add(1));
    }

    pub(crate) fn change_counter(
        &mut self,
        id: Id,
        file: &'static str,
        key: &str,
        change: impl FnOnce(u64) -> u64,
    ) {
        let own = &mut self[id].counters.get_mut(file, key).own;
        let (old, new) = (*own, change(*own));
        *own = new;
        let announces = file.ends_with(".events") && old != new;
        if announces {
            self.notify(id, &format!("{file}.local"));
        }
        for above in
            Vec::from_iter(
                self.lineage(id)
                    .take(if adds_up(file, key) { usize::MAX } else { 1 }),
            )
        {
            let total = self[above].counters.get(file, key).total;
            self.set_total(
                above,
                file,
                key,
                total.saturating_sub(old).saturating_add(new),
            );
            if announces {
                self.notify(above, file);
            }
        }
    }

    pub(crate) fn show_counters(
        &self,
        id: Id,
        file: FileId,
        view: View,
        private: &Private,
    ) -> String {
        let counters = &self[id].counters;
        let source = match view {
            View::PeakOf(name) => return line(private.peak.unwrap_or(counters.get(name, "").peak)),
            View::OwnOf(name) => files::named(name.as_bytes())
                .find(|source| source.version == file.version)
                .expect("the two files come together"),
            View::Total => file,
        };
        let is_own = matches!(file.read, Read::Counters(View::OwnOf(_)));
        let value = |key: &str| {
            Some(counters.get(source.name, key))
                .map_or(0, |count| if is_own { count.own } else { count.total })
        };
        match &*source.keys.expect("a file of counters names them")(self, id) {
            "" => line(value("")),
            keys => keyed(keys, value),
        }
    }
}
