//! The pids controller. A thread counts from its birth until it is reaped.

use super::row::{File, file};
use crate::cgroup::controller::Controller;
use crate::cgroup::counters::{View, keyed};
use crate::cgroup::errno::{EAGAIN, EINVAL, Result};
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::tasks::{PID_LIMIT, Pid, Task};
use crate::cgroup::text::{self, limit_line, line, strip};
use crate::cgroup::world::Kernel::{V6_1, V6_12};

const EVENTS: &str = "pids.events";

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    pub max: Option<u32>,
    pub current: u32,
    pub peak: u32,
}

pub const BOTH: &[File] = &[
    file("pids.current").shows(|fs, id| line(fs[id].settings.pids.current)),
    file("pids.peak")
        .since(V6_1)
        .shows(|fs, id| line(fs[id].settings.pids.peak)),
    file("pids.max")
        .shows(|fs, id| limit_line(fs[id].settings.pids.max))
        .takes(|fs, w| {
            let limit = Some(strip(w.text))
                .filter(|text| text != b"max")
                .map(text::signed)
                .transpose()?;
            EINVAL.when(
                limit.is_some_and(|limit| !(0..=PID_LIMIT.into()).contains(&limit)),
                "the limit is from 0 to 4,194,304",
            )?;
            fs[w.id].settings.pids.max = limit.map(|limit| limit as u32);
            Ok(())
        }),
    file(EVENTS).counts(|_, _| "max".into()).shows(|fs, id| {
        let count = fs[id].counters.get(EVENTS, "max");
        keyed("max", |_| {
            if fs.pids_events_follow_limit(id) {
                count.total
            } else {
                count.own
            }
        })
    }),
];

pub const V2: &[File] = &[file("pids.events.local")
    .since(V6_12)
    .viewing(View::OwnOf(EVENTS))];

impl Cgroupfs {
    fn pids_events_follow_limit(&self, id: Id) -> bool {
        self.profile().pids_events_follow_limit && self.is_v2(id)
    }

    /// Where a task counts. The root keeps no count.
    fn pids_home(&self, task: &Task) -> Option<Id> {
        let home = self
            .lineage(self.cgroup_for(task, Controller::Pids)?)
            .find(|id| self[*id].shown.has(Controller::Pids));
        home.filter(|id| !self[*id].is_root())
    }

    fn count_pid(&mut self, home: Option<Id>, change: i32) {
        self.change_upwards(home, |cgroup| {
            if !cgroup.is_root() {
                let pids = &mut cgroup.settings.pids;
                pids.current = pids
                    .current
                    .checked_add_signed(change)
                    .expect("the task was counted");
                pids.peak = pids.peak.max(pids.current);
            }
        });
    }

    pub(crate) fn charge_for_birth(&mut self, task: &mut Task) -> Result<()> {
        let Some(home) = self.pids_home(task) else {
            return Ok(());
        };
        let is_full = |id: &Id| {
            self[*id]
                .settings
                .pids
                .max
                .is_some_and(|max| self[*id].settings.pids.current >= max)
        };
        let Some(full) = self.lineage(home).find(is_full) else {
            task.charged = Some(home);
            self.count_pid(task.charged, 1);
            return Ok(());
        };
        // The cgroups below the full one have counted the child for a moment.
        for id in Vec::from_iter(self.lineage(home).take_while(|id| *id != full)) {
            let pids = &mut self[id].settings.pids;
            pids.peak = pids.peak.max(pids.current + 1);
        }
        if self.pids_events_follow_limit(home) {
            self.count_event(full, EVENTS, "max");
        } else {
            let count = self[home].counters.get_mut(EVENTS, "max");
            count.own = count.own.saturating_add(1);
            self.notify(home, EVENTS);
        }
        Err(EAGAIN.because("the cgroup, or one above it, has as many threads as its pids.max"))
    }

    /// After a move, which no limit stops. For a moment the task counts twice, and peaks show it.
    pub(crate) fn recharge(&mut self, pid: Pid) {
        let home = self.pids_home(&self.tasks[&pid]);
        let old = std::mem::replace(&mut self.task_mut(pid).charged, home);
        self.count_pid(home, 1);
        self.count_pid(old, -1);
    }

    pub(crate) fn discharge(&mut self, pid: Pid) {
        self.count_pid(self.tasks[&pid].charged, -1);
    }
}
