//! Tells the model what CPU time threads have used: the host's while they run side by side, and otherwise the virtual one.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Meter;
use crate::cgroup::server::Server;
use crate::process::{Execution, Pid, ProcFs, cpu_time_of};

/// `1 / USER_HZ`.
const TICK: Duration = Duration::from_millis(10);

/// What is known of one process's time.
#[derive(Clone, Default)]
pub struct Timesheet {
    reported: Duration,
    /// The part of that which it has spent in the kernel.
    in_kernel: Duration,
    /// Those of each thread, while its threads are in different cgroups.
    ticks: BTreeMap<Pid, u64>,
    /// How often it has been seen to run on a deterministic machine.
    pub turns: u64,
}

/// A number that stays the same while a process does not run.
pub fn progress_of(meter: &Meter, process: Pid) -> Option<u64> {
    match meter.execution {
        Execution::Parallel => Some(cpu_time_of(process)?.as_nanos() as u64),
        Execution::Deterministic => Some(meter.processes.get(&process)?.timesheet.turns),
    }
}

fn report_virtual_time(server: &mut Server, thread: Pid) {
    if let Some(time) = server.meter.virtual_time.remove(&thread) {
        report(server, thread, time, Duration::ZERO);
    }
}

/// For a thread that has ended. A process that was killed has had no last call, and can be measured until it is reaped.
pub fn report_rest(server: &mut Server, thread: Pid) {
    report_virtual_time(server, thread);
    if server.meter.execution == Execution::Parallel
        && let Some(measured) = server.meter.processes.get(&thread)
        && let Some(total) = cpu_time_of(thread)
    {
        let rest = total.saturating_sub(measured.timesheet.reported);
        report(server, thread, rest, Duration::ZERO);
    }
}

fn report(server: &mut Server, thread: Pid, user: Duration, system: Duration) {
    let (now, fs) = (server.system.now, &mut server.system.fs);
    fs.use_cpu(thread, user, system, now);
    if user + system >= TICK / 2 && fs.competes_by_weight(thread) {
        server.complain_of(
            "the weights of cgroups that compete for the CPUs are not modelled, and do nothing"
                .into(),
        );
    }
}

/// How the time of a process is shared among its threads, as whole numbers.
fn shares_of(server: &mut Server, proc_fs: &ProcFs, process: Pid) -> Vec<(Pid, u32)> {
    let fs = &server.system.fs;
    let mut shares = Vec::new();
    if fs.is_spread(process)
        && let Some(measured) = server.meter.processes.get_mut(&process)
    {
        for thread in fs.live_threads(process) {
            let ticks = proc_fs
                .stat(thread)
                .map_or(0, |stat| stat.utime + stat.stime);
            let earlier = measured.timesheet.ticks.insert(thread, ticks).unwrap_or(0);
            shares.push((thread, ticks.saturating_sub(earlier) as u32));
        }
    } else {
        shares.push((fs.live_threads(process).next().unwrap_or(process), 1));
    }
    shares
}

/// Brings the model up to date with a process.
pub fn measure(server: &mut Server, proc_fs: &ProcFs, process: Pid) {
    if server.meter.execution == Execution::Deterministic {
        for thread in Vec::from_iter(server.system.fs.live_threads(process)) {
            report_virtual_time(server, thread);
        }
        return;
    }
    let Some(total) =
        cpu_time_of(process).map(|time| Duration::from_micros(time.as_micros() as u64))
    else {
        return;
    };
    if server
        .meter
        .processes
        .get(&process)
        .is_none_or(|it| it.timesheet.reported >= total)
    {
        return;
    }
    let shares = shares_of(server, proc_fs, process);
    let whole: u32 = shares.iter().map(|(_, share)| share).sum();
    let Some(measured) = server
        .meter
        .processes
        .get_mut(&process)
        .filter(|_| whole > 0)
    else {
        return;
    };
    let timesheet = &mut measured.timesheet;
    let spent = total - timesheet.reported;
    let mut in_kernel = Duration::ZERO;
    // The host tells the two apart only in whole ticks.
    if total.as_nanos() / TICK.as_nanos() > timesheet.reported.as_nanos() / TICK.as_nanos()
        && let Some(stat) = proc_fs.process_stat(process)
    {
        in_kernel = (TICK * stat.stime as u32)
            .saturating_sub(timesheet.in_kernel)
            .min(spent);
    }
    timesheet.reported = total;
    timesheet.in_kernel += in_kernel;
    for (thread, share) in shares {
        report(
            server,
            thread,
            (spent - in_kernel) * share / whole,
            in_kernel * share / whole,
        );
    }
}
