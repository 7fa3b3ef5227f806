//! Tells the model what processes have in memory.
//!
//! On a deterministic machine the model hears only of exact samples, and only at moments that the program decides. Quick ones
//! say no more than whether an exact one is needed.

use std::time::{Duration, Instant};

use understudy_model::cgroup::usage::{MemoryLimits, MemoryUse};

use super::sample::{self, Precision, Sample};
use super::{Meter, cpu};
use crate::cgroup::oom_score;
use crate::cgroup::server::Server;
use crate::process::{Execution, Pid, ProcFs};

/// Finding what a child has copied is slow, so it is done only for one that has inherited so much.
const NOTABLE_INHERITANCE: u64 = 8 << 20;
/// More than a quick sample is off by.
const QUICK_ERROR_MAX: u64 = 4 << 20;
/// Processes do not touch new memory faster, in bytes for each microsecond.
const GROWTH_RATE_MAX: u64 = 32 << 10;
/// `MEMCG_CHARGE_BATCH`, in bytes.
const BATCH_LEN: u64 = 256 << 10;

/// What is known of one process's memory.
#[derive(Clone, Default)]
pub struct Footprint {
    /// The anonymous memory that it has got from its parent, to whom that is charged.
    pub inherited: u64,
    /// Whether it still uses its parent's memory, as after `vfork`.
    pub is_borrowed: bool,
    /// Whether a signal will end it before it runs again.
    is_dying: bool,
    pub heap_end: u64,
    reported: MemoryUse,
    /// The latest sample, and how much it had run by then.
    latest: Option<(MemoryUse, Precision, u64)>,
}

fn sample_of(
    server: &mut Server,
    proc_fs: &ProcFs,
    process: Pid,
    mut precision: Precision,
) -> Option<MemoryUse> {
    let thread = server.system.fs.live_threads(process).next()?;
    let oom_score_adj = oom_score::of(server, thread)
        .filter(|_| server.members.contains(thread))?
        .adjustment;
    let progress = cpu::progress_of(&server.meter, process)?;
    let footprint = &mut server.meter.processes.get_mut(&process)?.footprint;
    if let Some((known, known_precision, then)) = footprint.latest
        && then == progress
        && (known_precision == Precision::Exact || precision == Precision::Quick)
    {
        return Some(MemoryUse {
            oom_score_adj,
            ..known
        });
    }
    let may_have_copied = footprint.inherited >= NOTABLE_INHERITANCE;
    if may_have_copied {
        precision = Precision::Exact;
    }
    let mut found = Sample::default();
    if !footprint.is_borrowed && !footprint.is_dying {
        found = Sample::take(proc_fs, thread, precision)?;
    }
    if precision == Precision::Exact {
        footprint.inherited = footprint.inherited.min(found.anonymous);
    }
    let mut own = found.anonymous.saturating_sub(footprint.inherited);
    if may_have_copied {
        own = own.max(found.private.min(sample::faulted_len(proc_fs, process)));
    }
    let mut usage = MemoryUse {
        own: own + found.shared,
        other: found.anonymous - own,
        oom_score_adj,
    };
    // How much of a file is mapped depends on the host's cache.
    if server.meter.execution == Execution::Parallel {
        usage.other += found.files;
    }
    footprint.latest = Some((usage, precision, progress));
    Some(usage)
}

fn samples_of(
    server: &mut Server,
    proc_fs: &ProcFs,
    processes: &[Pid],
    precision: Precision,
) -> Vec<(Pid, MemoryUse)> {
    let mut samples = Vec::new();
    for process in processes.iter().copied() {
        samples
            .extend(sample_of(server, proc_fs, process, precision).map(|usage| (process, usage)));
    }
    samples
}

pub fn reported_of(meter: &Meter, process: Pid) -> MemoryUse {
    meter.processes[&process].footprint.reported
}

fn growth_in(meter: &Meter, samples: &[(Pid, MemoryUse)]) -> u64 {
    let growth_of = |(process, usage): &(Pid, MemoryUse)| {
        usage.own.saturating_sub(reported_of(meter, *process).own)
    };
    samples.iter().map(growth_of).sum()
}

/// The least that any of these processes can be charged before something happens.
fn room_of(server: &Server, processes: impl Iterator<Item = Pid>) -> u64 {
    let rooms = processes.map(|process| match server.system.fs.memory_limits(process) {
        MemoryLimits::Room(room) => room,
        _ => u64::MAX,
    });
    rooms.min().unwrap_or(u64::MAX)
}

pub fn report(server: &mut Server, process: Pid, usage: MemoryUse) {
    let Some(measured) = server.meter.processes.get_mut(&process) else {
        return;
    };
    if measured.footprint.reported != usage {
        measured.footprint.reported = usage;
        server.system.use_memory(process, usage);
    }
}

/// A process that has nothing waits for no memory.
pub fn free_all(server: &mut Server, process: Pid) {
    if let Some(measured) = server.meter.processes.get_mut(&process) {
        measured.footprint.is_dying = true;
        measured.footprint.latest = None;
    }
    report(server, process, MemoryUse::default());
}

/// Those that have grown least come first, so that a limit is passed by the one that is growing.
fn report_all(server: &mut Server, mut samples: Vec<(Pid, MemoryUse)>) {
    samples.sort_by_key(|(process, usage)| {
        usage.own as i64 - reported_of(&server.meter, *process).own as i64
    });
    for (process, usage) in samples {
        report(server, process, usage);
    }
}

/// Brings the model up to date with some processes.
pub fn measure(server: &mut Server, proc_fs: &ProcFs, processes: &[Pid], precision: Precision) {
    let samples = samples_of(server, proc_fs, processes, precision);
    report_all(server, samples);
}

/// Lets the limits act, if any may have been reached. `is_at_call` is false while the running task is in the midst of its code.
pub fn enforce_limits(server: &mut Server, proc_fs: &ProcFs, is_at_call: bool) {
    let now = Instant::now();
    if server.meter.limited.is_empty() || server.meter.safe_until.is_some_and(|end| now < end) {
        return;
    }
    let limited = Vec::from_iter(server.meter.limited.iter().copied());
    let room = room_of(server, limited.iter().copied());
    let samples = samples_of(server, proc_fs, &limited, Precision::Quick);
    let slack = room.saturating_sub(growth_in(&server.meter, &samples) + QUICK_ERROR_MAX);
    server.meter.safe_until = now.checked_add(Duration::from_micros(slack / GROWTH_RATE_MAX));
    if server.meter.execution == Execution::Parallel {
        return report_all(server, samples);
    }
    if slack > 0 {
        return;
    }
    let mut samples = samples_of(server, proc_fs, &limited, Precision::Exact);
    if !is_at_call {
        keep_whole_batches(server, &mut samples);
    }
    let reaches_limit = |(process, usage): &(Pid, MemoryUse)| {
        usage.own > reported_of(&server.meter, *process).own
            && growth_in(&server.meter, &samples) >= room_of(server, [*process].into_iter())
    };
    if samples.iter().any(reaches_limit) {
        report_all(server, samples);
    }
}

/// How far a task has come at a tick depends on the host. Cut to whole batches, its charges are the same whenever they are made.
fn keep_whole_batches(server: &Server, samples: &mut [(Pid, MemoryUse)]) {
    for (process, usage) in samples {
        if Some(*process) == server.meter.computing {
            let start = reported_of(&server.meter, *process).own;
            let limit = start.saturating_add(room_of(server, [*process].into_iter()));
            let batches = usage.own.saturating_sub(limit) / BATCH_LEN;
            usage.own = if batches > 0 {
                limit + batches * BATCH_LEN
            } else {
                start
            };
        }
    }
}
