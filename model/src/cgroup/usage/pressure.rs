//! Pressure stall information, as `kernel/sched/psi.c` keeps it. Only a limit makes a task stall here.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::cgroup::descriptions::Handle;
use crate::cgroup::files::FileId;
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::world::Mount;

/// `PSI_FREQ`.
const AVERAGING_PERIOD: Duration = Duration::from_secs(2);
/// What is left of each average after a period, in 2048ths: `EXP_10s`, `EXP_60s` and `EXP_300s`.
const DECAYS: [(&str, u64); 3] = [("avg10", 1677), ("avg60", 1981), ("avg300", 2034)];
const ONE: u64 = 2048;
/// `UPDATES_PER_WINDOW`.
const LOOKS_PER_WINDOW: u32 = 10;
const LOOK_INTERVAL_MIN: Duration = Duration::from_millis(1);

/// The running averages of one file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Averages {
    file: &'static str,
    period_end: Duration,
    /// In this period.
    stalled: Duration,
    /// In 2048ths of a percent.
    values: [u64; 3],
}

/// What has been written to an open pressure file. Times of stalls are in microseconds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Trigger {
    /// `some` or `full`.
    kind: &'static str,
    threshold: u64,
    window: Duration,
    window_start: Duration,
    total_at_window_start: u64,
    growth_in_last_window: u64,
    total_seen: u64,
    last_event: Option<Duration>,
    /// Whether it is due, and waits for a window to pass since the last event.
    is_pending: bool,
    /// Whether it has an event that no poll has taken.
    pub has_fired: bool,
}

impl Trigger {
    /// As `window_update`.
    fn growth(&mut self, now: Duration, total: u64) -> u64 {
        let growth = total.saturating_sub(self.total_at_window_start);
        let Some(left) = (self.window_start + self.window).checked_sub(now) else {
            self.window_start = now;
            self.total_at_window_start = total;
            self.growth_in_last_window = growth;
            return growth;
        };
        let share = left.as_secs_f64() / self.window.as_secs_f64();
        growth.saturating_add((self.growth_in_last_window as f64 * share.min(1.0)) as u64)
    }

    /// As `update_triggers`.
    fn update(&mut self, now: Duration, total: u64) {
        if total != self.total_seen {
            self.total_seen = total;
            self.is_pending |= self.growth(now, total) >= self.threshold;
        }
        if self.is_pending && self.last_event.is_none_or(|last| now >= last + self.window) {
            self.has_fired = true;
            self.is_pending = false;
            self.last_event = Some(now);
        }
    }
}

#[doc(hidden)]
impl Cgroupfs {
    fn stall_total(&self, id: Id, file: FileId, kind: &str) -> u64 {
        let key = format!("{kind}.total");
        self[id].counters.get(file.name, &key).total
    }

    pub(crate) fn new_trigger(
        &self,
        id: Id,
        file: FileId,
        kind: &'static str,
        threshold_us: u32,
        window_us: u32,
    ) -> Trigger {
        let total = self.stall_total(id, file, kind);
        Trigger {
            kind,
            threshold: threshold_us.into(),
            window: Duration::from_micros(window_us.into()),
            window_start: self.ledger.now,
            total_at_window_start: total,
            growth_in_last_window: 0,
            total_seen: total,
            last_event: None,
            is_pending: false,
            has_fired: false,
        }
    }

    pub(crate) fn watch_trigger(&mut self, handle: Handle) {
        self.ledger_mut().triggers.insert(handle);
    }

    pub(crate) fn forget_trigger(&mut self, handle: Handle) {
        if self.ledger.triggers.contains(&handle) {
            self.ledger_mut().triggers.remove(&handle);
        }
    }

    /// Whether an open file has a trigger.
    pub fn has_trigger(&self, handle: Handle) -> bool {
        self.ledger.triggers.contains(&handle)
    }

    /// For a poll that has reported a trigger's event, and so has used it up.
    pub fn take_trigger_event(&mut self, handle: Handle) {
        if self.has_trigger(handle)
            && let Some(trigger) = &mut self.description_mut(handle).private.trigger
        {
            trigger.has_fired = false;
        }
    }

    pub(crate) fn update_triggers(&mut self) {
        for handle in self.ledger.triggers.clone() {
            let description = &self.descriptions[&handle];
            let (Some((id, file)), Some(old)) = (description.file, description.private.trigger)
            else {
                continue;
            };
            let mut trigger = old;
            trigger.update(self.ledger.now, self.stall_total(id, file, old.kind));
            if trigger != old {
                self.description_mut(handle).private.trigger = Some(trigger);
            }
        }
    }

    pub(super) fn next_look_at_triggers(&self) -> Option<Duration> {
        let now = self.ledger.now;
        let mut times = Vec::new();
        for handle in &self.ledger.triggers {
            let Some(trigger) = self.descriptions[handle].private.trigger else {
                continue;
            };
            if let Some(last) = trigger.last_event.filter(|_| trigger.is_pending) {
                times.push(last + trigger.window);
            }
            if !self.stalled_cgroups().is_empty() {
                times.push(now + (trigger.window / LOOKS_PER_WINDOW).max(LOOK_INTERVAL_MIN));
            }
        }
        times.into_iter().filter(|time| *time > now).min()
    }

    /// The v2 cgroups at and above each stalled thread, each with its file.
    fn stalled_cgroups(&self) -> BTreeSet<(Id, &'static str)> {
        let mut stalled = BTreeSet::new();
        let mut add = |thread, file| {
            let home = self.cgroup_in(&self.tasks[&thread], Mount::is_v2);
            let lineage = home.into_iter().flat_map(|home| self.lineage(home));
            stalled.extend(lineage.map(|id| (id, file)));
        };
        for process in &self.ledger.waiting {
            add(*process, "memory.pressure");
        }
        for top in self.throttled_cgroups() {
            for (_, process) in self.processes_below(top) {
                add(process, "cpu.pressure");
            }
        }
        stalled
    }

    /// For time that has just passed. Whether other tasks have run meanwhile is not known, so it counts as `full` too.
    pub(super) fn count_stalls(&mut self, span: Duration) {
        let start = self.ledger.now - span;
        for (id, file) in self.stalled_cgroups() {
            for key in ["some.total", "full.total"] {
                self.add_measured(id, file, key, span.as_micros() as i64);
            }
            let all = &mut self[id].usage.averages;
            match all.iter_mut().find(|averages| averages.file == file) {
                Some(averages) => averages.stalled += span,
                None => all.push(Averages {
                    file,
                    period_end: start + AVERAGING_PERIOD,
                    stalled: span,
                    values: [0; 3],
                }),
            }
            self.ledger_mut().timed.insert(id);
        }
    }

    /// As `update_averages`.
    pub(super) fn update_averages(&mut self, id: Id) {
        let now = self.ledger.now;
        if self[id].usage.averages.iter().all(|it| now < it.period_end) {
            return;
        }
        let mut all = std::mem::take(&mut self[id].usage.averages);
        for averages in &mut all {
            while averages.period_end <= now && !averages.is_spent() {
                averages.end_period();
            }
            for ((name, _), value) in DECAYS.into_iter().zip(averages.values) {
                for kind in ["some", "full"] {
                    let key = format!("{kind}.{name}");
                    self.set_measured(id, averages.file, &key, value * 100 / ONE);
                }
            }
        }
        all.retain(|averages| !averages.is_spent());
        self[id].usage.averages = all;
    }
}

impl Averages {
    fn is_spent(&self) -> bool {
        self.stalled.is_zero() && self.values == [0; 3]
    }

    /// As `calc_avgs`.
    fn end_period(&mut self) {
        let stalled = self.stalled.min(AVERAGING_PERIOD);
        let percent = (stalled.as_micros() * 100 / AVERAGING_PERIOD.as_micros()) as u64;
        for (value, (_, decay)) in self.values.iter_mut().zip(DECAYS) {
            *value = (*value * decay + percent * ONE * (ONE - decay)) / ONE;
        }
        self.stalled -= stalled;
        self.period_end += AVERAGING_PERIOD;
    }
}
