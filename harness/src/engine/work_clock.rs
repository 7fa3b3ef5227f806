//! A clock for timeouts that does not depend on the host's load.
//!
//! It runs while the watched threads compute, and while they all sleep. It stands while one of them waits for a core
//! or a disk, and while the harness itself is stopped. It never runs faster than the wall clock.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use procfs::process::{Process, Stat};

use crate::error::{Error, Result};

/// How often the threads are looked at. An answer that comes sooner costs no look at all.
pub const INTERVAL: Duration = Duration::from_millis(50);
/// The harness was not running for the rest of a longer time between two looks.
const STEP_MAX: Duration = Duration::from_millis(200);
/// The run is given up, and nobody is blamed, if the clock stands for so many looks in a row.
const IDLE_LOOKS_MAX: u32 = 6000;

/// A process and one of its threads.
pub type Thread = (i32, i32);

#[derive(Clone, Copy, Default)]
struct Usage {
    /// With that of the children that its process has waited for.
    computed: Duration,
    /// For a core.
    waited: Duration,
}

pub struct WorkClock {
    worked: Duration,
    last_look: Instant,
    /// `None` before the first look.
    usages: Option<HashMap<Thread, Usage>>,
    idle_looks: u32,
}

fn time_computed(stat: &Stat) -> Duration {
    let ticks = stat.utime + stat.stime + (stat.cutime + stat.cstime).unsigned_abs();
    Duration::from_secs_f64(ticks as f64 / procfs::ticks_per_second() as f64)
}

/// Its usage, and whether it is waiting for the host or computing now.
fn look_at((process, thread): Thread) -> Option<(Usage, bool)> {
    let task = Process::new(process).ok()?.task_from_tid(thread).ok()?;
    let stat = task.stat().ok()?;
    // A kernel without CONFIG_SCHED_INFO tells only the state.
    let waited = task.schedstat().map_or(0, |times| times.run_delay);
    let usage = Usage {
        computed: time_computed(&stat),
        waited: Duration::from_nanos(waited),
    };
    // The parent of a vfork is in state D too, but then its child tells what is going on.
    let is_in_vfork =
        stat.state == 'D' && task.children().is_ok_and(|children| !children.is_empty());
    Some((usage, matches!(stat.state, 'R' | 'D') && !is_in_vfork))
}

impl WorkClock {
    pub fn start() -> Self {
        Self {
            worked: Duration::ZERO,
            last_look: Instant::now(),
            usages: None,
            idle_looks: 0,
        }
    }

    /// The time that has counted so far. It must be read at least every [`INTERVAL`], on the thread that serves the others.
    pub fn read(&mut self, threads: impl FnOnce() -> Vec<Thread>) -> Result<Duration> {
        let elapsed = self.last_look.elapsed();
        if elapsed < INTERVAL {
            return Ok(self.worked);
        }
        let step = self.look(threads(), elapsed).min(elapsed).min(STEP_MAX);
        self.last_look = Instant::now();
        self.worked += step;
        self.idle_looks = if step.is_zero() {
            self.idle_looks + 1
        } else {
            0
        };
        if self.idle_looks > IDLE_LOOKS_MAX {
            return Err(Error::not_ready(
                "it has got no CPU time for minutes, and is not asleep; the host or its disk is overloaded",
            ));
        }
        Ok(self.worked)
    }

    /// How much of the time since the last look counts.
    fn look(&mut self, threads: Vec<Thread>, elapsed: Duration) -> Duration {
        let own = (
            rustix::process::getpid().as_raw_pid(),
            rustix::thread::gettid().as_raw_pid(),
        );
        let mut usages = HashMap::new();
        let mut is_active = false;
        for thread in threads.into_iter().chain([own]) {
            if let Some((usage, is_runnable)) = look_at(thread) {
                usages.insert(thread, usage);
                is_active |= is_runnable && thread != own;
            }
        }
        let mut busiest = Duration::ZERO;
        let mut waited = Duration::ZERO;
        if let Some(earlier) = &self.usages {
            for (thread, usage) in &usages {
                let before = earlier.get(thread).copied().unwrap_or_default();
                waited += usage.waited.saturating_sub(before.waited);
                if *thread != own {
                    busiest = busiest.max(usage.computed.saturating_sub(before.computed));
                }
            }
        }
        let is_first = self.usages.replace(usages).is_none();
        if is_first || is_active {
            busiest
        } else {
            busiest.max(elapsed.saturating_sub(waited))
        }
    }
}

/// The threads of a process group, and of every descendant that has left it.
pub fn threads_under(leader: i32) -> Vec<Thread> {
    let processes = procfs::process::all_processes()
        .into_iter()
        .flatten()
        .flatten();
    let mut others: Vec<Stat> = processes
        .filter_map(|process| process.stat().ok())
        .collect();
    let mut family: Vec<i32> = Vec::new();
    loop {
        let is_kin = |stat: &mut Stat| stat.pgrp == leader || family.contains(&stat.ppid);
        let kin: Vec<i32> = others.extract_if(.., is_kin).map(|stat| stat.pid).collect();
        if kin.is_empty() {
            break;
        }
        family.extend(kin);
    }
    let mut threads = Vec::new();
    for pid in family {
        let tasks = Process::new(pid).and_then(|process| process.tasks());
        threads.extend(
            tasks
                .into_iter()
                .flatten()
                .flatten()
                .map(|task| (pid, task.tid)),
        );
    }
    threads
}
