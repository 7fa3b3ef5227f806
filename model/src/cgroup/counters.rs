//! Usage. The model runs nothing, so these are values that a test sets.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use super::controller::Controller;
use super::errno::{EINVAL, Result};
use super::files::{FileId, Private, Read};
use super::paths::Node;
use super::state::{Cgroupfs, Id};
use super::tasks::Pid;
use super::text::{PAGES_MAX, line};

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Count {
    pub own: u64,
    /// With the descendants, removed ones included.
    pub total: u64,
    pub peak: u64,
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
    /// would, peaks follow, and a file of events is notified.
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
        self.change_counter(id, file.row().name, key, |_| value);
        Ok(())
    }

    /// Kills a process for want of memory, with the events that this counts, and with the rest of
    /// its cgroup where `memory.oom.group` says so. The tightest `memory.max` above it is taken to
    /// be the cause, and with none, the machine's memory.
    pub fn oom_kill(&mut self, pid: Pid) -> Result<()> {
        let task = self.task(pid)?;
        EINVAL.when(
            task.process == super::INIT || task.is_exiting(),
            "the OOM killer passes over that process",
        )?;
        let home = self
            .cgroup_for(task, Controller::Memory)
            .and_then(|id| self.governing(id, Controller::Memory));
        self.doom(task.process);
        match home {
            Some(id) if self.is_v2(id) => self.oom_kill_in_v2(id),
            Some(id) => self.count_event(id, "memory.oom_control", "oom_kill"),
            None => {}
        }
        self.catch_up();
        Ok(())
    }

    fn oom_kill_in_v2(&mut self, id: Id) {
        let limited = self
            .lineage(id)
            .filter(|id| self[*id].settings.memory.max < PAGES_MAX);
        let at_limit = limited.min_by_key(|id| self[*id].settings.memory.max);
        at_limit.inspect(|id| {
            ["max", "oom"]
                .into_iter()
                .for_each(|key| self.count_event(*id, "memory.events", key))
        });
        self.count_event(id, "memory.events", "oom_kill");
        let beyond = at_limit.and_then(|id| self[id].parent);
        let affected = self.lineage(id).take_while(|id| Some(*id) != beyond);
        let Some(group) = affected
            .filter(|id| self[*id].settings.memory.oom_group)
            .last()
        else {
            return;
        };
        self.count_event(group, "memory.events", "oom_group_kill");
        for (cgroup, process) in self.processes_below(group) {
            if self.tasks[&process].phase == super::tasks::Phase::Running && process != super::INIT
            {
                self.doom(process);
                self.count_event(
                    self.governing(cgroup, Controller::Memory).unwrap_or(group),
                    "memory.events",
                    "oom_kill",
                );
            }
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
            let count = self[above].counters.get_mut(file, key);
            count.total = count.total.saturating_sub(old).saturating_add(new);
            count.peak = count.peak.max(count.total);
            let total = count.total;
            if announces {
                self.notify(above, file);
            }
            if let Some(stem) = file.strip_suffix("current") {
                self.change_descriptions(above, &format!("{stem}peak"), |description| {
                    description.private.peak = description.private.peak.map(|peak| peak.max(total));
                });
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
            View::OwnOf(name) => self
                .file_named(id, name.as_bytes())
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
