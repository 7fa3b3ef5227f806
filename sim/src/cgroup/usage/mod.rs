//! When real processes are measured, under `--usage real`. What their use leads to is the model's to say.
//!
//! A process is measured when somebody reads its cgroup's counters, before it moves, and before it gives memory back. One that
//! has a limit is also looked at before each call by which it could be seen to succeed, and while it computes.

mod cpu;
mod memory;
mod sample;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use understudy_model::cgroup::TaskState;
use understudy_model::cgroup::system::open_files::FileNumber;
use understudy_model::cgroup::usage::{MemoryLimits, MemoryUse};

use self::cpu::Timesheet;
use self::memory::Footprint;
use self::sample::{Precision, Sample};
use super::server::Server;
use super::traps::Tier;
use crate::process::syscall::{Birth, FileAction, PathName, SignalTarget, Syscall};
use crate::process::{Call, Execution, Halt, Handled, Order, Pid, ProcFs, Sysno, Verdict};

/// How often processes that run side by side are measured, with a limit and without.
const URGENT_INTERVAL: Duration = Duration::from_millis(1);
const INTERVAL: Duration = Duration::from_millis(10);
/// The supervisor spends no more than one part in so many on that.
const LEISURE: u32 = 20;
/// Every runtime allows these.
const USUAL_DEVICES: [&str; 13] = [
    "null", "zero", "full", "random", "urandom", "tty", "console", "ptmx", "pts", "shm", "fd",
    "mqueue", "std",
];

#[derive(Clone, Default)]
struct Measured {
    footprint: Footprint,
    timesheet: Timesheet,
}

#[derive(Clone)]
pub struct Meter {
    is_on: bool,
    execution: Execution,
    processes: BTreeMap<Pid, Measured>,
    /// The processes whose memory a cgroup counts.
    counted: BTreeSet<Pid>,
    /// Those of them that have a limit.
    limited: BTreeSet<Pid>,
    /// Those of them that have run on a deterministic machine since the last census.
    restless: BTreeSet<Pid>,
    /// The processes with a thread that has a quota.
    rationed: BTreeSet<Pid>,
    /// The processes whose limits may have changed.
    to_review: BTreeSet<Pid>,
    /// By thread, what the model has yet to hear of.
    virtual_time: BTreeMap<Pid, Duration>,
    /// The process that is being looked at in the midst of its code.
    computing: Option<Pid>,
    /// No limit on memory can be reached before then.
    safe_until: Option<Instant>,
    next_urgent_round: Instant,
    next_round: Instant,
}

impl Meter {
    pub fn new(is_on: bool, execution: Execution) -> Self {
        Self {
            is_on,
            execution,
            processes: BTreeMap::new(),
            counted: BTreeSet::new(),
            limited: BTreeSet::new(),
            restless: BTreeSet::new(),
            rationed: BTreeSet::new(),
            to_review: BTreeSet::new(),
            virtual_time: BTreeMap::new(),
            computing: None,
            safe_until: None,
            next_urgent_round: Instant::now(),
            next_round: Instant::now(),
        }
    }

    pub fn admit_program(&mut self, process: Pid) {
        if self.is_on {
            self.processes.insert(process, Measured::default());
        }
    }

    pub fn add_virtual_time(&mut self, thread: Pid, time: Duration) {
        if self.is_on {
            *self.virtual_time.entry(thread).or_default() += time;
        }
    }

    pub fn is_urgent(&self) -> bool {
        let is_near_limit = self
            .safe_until
            .is_none_or(|end| end < Instant::now() + INTERVAL);
        !self.rationed.is_empty() || (!self.limited.is_empty() && is_near_limit)
    }

    fn note_turn(&mut self, process: Pid) {
        if let Some(measured) = self.processes.get_mut(&process) {
            measured.timesheet.turns += 1;
        }
        if self.execution == Execution::Deterministic && self.counted.contains(&process) {
            self.restless.insert(process);
        }
    }
}

/// Measures a process that is about to give memory back. The others count towards the peak.
fn take_census(server: &mut Server, proc_fs: &ProcFs, process: Pid) {
    if server.meter.execution == Execution::Parallel {
        memory::measure(server, proc_fs, &[process], Precision::Quick);
    } else {
        let restless = Vec::from_iter(std::mem::take(&mut server.meter.restless));
        memory::measure(server, proc_fs, &restless, Precision::Exact);
    }
}

fn can_run(server: &Server, thread: Pid) -> bool {
    let fs = &server.system.fs;
    fs.task_state(thread) == Some(TaskState::Running) && !fs.stalled_threads().contains(&thread)
}

/// Takes some measurements in a call. If they have led to the caller's end or to a stall, the call is not made yet.
fn measure_in_call(
    server: &mut Server,
    call: &Call,
    measure: impl FnOnce(&mut Server),
) -> Handled<()> {
    let could_run = can_run(server, call.tid);
    server.system.pass_time(call.now);
    measure(server);
    if could_run && !can_run(server, call.tid) {
        return Err(Halt::Repeat);
    }
    Ok(())
}

pub fn before_call(server: &mut Server, call: &mut Call, syscall: &Syscall) -> Handled<()> {
    let (process, proc_fs) = (call.process, call.proc_fs());
    server.meter.note_turn(process);
    let Some(measured) = server.meter.processes.get_mut(&process) else {
        return Ok(());
    };
    let gives_memory_back = match *syscall {
        Syscall::ResizeHeap(0) => false,
        Syscall::ResizeHeap(end) => end < std::mem::replace(&mut measured.footprint.heap_end, end),
        Syscall::FreeMemory | Syscall::ExitProcess | Syscall::File(_, FileAction::Execute) => true,
        Syscall::ExitThread => server.system.fs.live_threads(process).nth(1).is_none(),
        _ => false,
    };
    match *syscall {
        Syscall::ExitProcess | Syscall::ExitThread => cpu::measure(server, proc_fs, process),
        Syscall::Signal(SignalTarget::Process(victim), _)
            if server.meter.execution == Execution::Parallel =>
        {
            cpu::measure(server, proc_fs, victim);
        }
        _ => {}
    }
    if gives_memory_back && server.meter.counted.contains(&process) {
        measure_in_call(server, call, |server| take_census(server, proc_fs, process))
    } else if server.meter.limited.contains(&process) {
        measure_in_call(server, call, |server| {
            memory::enforce_limits(server, proc_fs, true)
        })
    } else {
        Ok(())
    }
}

/// The measured processes at or below the cgroup of a file.
fn processes_under(server: &Server, file: &Path) -> Vec<Pid> {
    let mut processes = Vec::from_iter(server.system.fs.processes_under(file));
    processes.retain(|process| server.meter.processes.contains_key(process));
    processes
}

fn name_of(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

pub fn before_read(
    server: &mut Server,
    call: &mut Call,
    file: FileNumber,
    offset: Option<u64>,
) -> Handled<()> {
    const OF_MEMORY: [&str; 4] = [".current", ".peak", ".stat", "usage_in_bytes"];
    let open = &server.system.files[file];
    if !server.meter.is_on || offset.unwrap_or(open.position) > 0 {
        return Ok(());
    }
    let name = name_of(&open.path);
    if name == "cpu.stat" || name.starts_with("cpuacct.") {
        call.mark_as_reading_cpu_time();
        for process in processes_under(server, &open.path) {
            cpu::measure(server, call.proc_fs(), process);
        }
    } else if name.starts_with("memory.") && OF_MEMORY.iter().any(|end| name.ends_with(end)) {
        let processes = processes_under(server, &open.path);
        return measure_in_call(server, call, |server| {
            memory::measure(server, call.proc_fs(), &processes, Precision::Exact);
        });
    }
    Ok(())
}

/// What has been used so far belongs where it has been used, under the limits that were there.
pub fn before_write(
    server: &mut Server,
    call: &Call,
    file: FileNumber,
    bytes: &[u8],
) -> Handled<()> {
    if !server.meter.is_on {
        return Ok(());
    }
    let path = server.system.files[file].path.clone();
    let name = name_of(&path);
    let mover = server.system.pid_in(&path, bytes);
    let mut processes =
        Vec::from_iter(mover.and_then(|thread| server.system.fs.process_of(thread)));
    processes.retain(|process| server.meter.processes.contains_key(process));
    let is_list = ["cgroup.procs", "cgroup.threads", "tasks"].contains(&name);
    if !is_list {
        processes = processes_under(server, &path);
    }
    server.meter.to_review.extend(&processes);
    let is_about_memory = name.starts_with("memory.") || name == "cgroup.event_control";
    let enables = name == "cgroup.subtree_control";
    if is_list || enables || name.starts_with("cpu.") || name == "cgroup.kill" {
        for process in &processes {
            cpu::measure(server, call.proc_fs(), *process);
        }
    }
    let enables_memory = enables && bytes.windows(6).any(|word| word == b"memory");
    if !is_list && !is_about_memory && !enables_memory {
        return Ok(());
    }
    measure_in_call(server, call, |server| {
        memory::measure(server, call.proc_fs(), &processes, Precision::Exact);
    })
}

/// Device rules are kept, and stop nobody.
pub fn before_open_on_host(server: &mut Server, call: &Call, name: PathName) {
    if !server.meter.is_on || !server.system.restricts_devices(call.tid) {
        return;
    }
    let path = name.read(call).unwrap_or_default();
    let Some(device) = path.strip_prefix(b"/dev/") else {
        return;
    };
    if !device.is_empty()
        && !USUAL_DEVICES
            .iter()
            .any(|usual| device.starts_with(usual.as_bytes()))
    {
        let device = device.escape_ascii();
        server.complain_of(format!(
            "the cgroup's rules for devices are not enforced, so they do not apply to /dev/{device}"
        ));
    }
}

/// Passes on a fatal signal for a process that a limit has stalled. The kernel's waits for memory are killable.
pub fn end_stalled(server: &mut Server, call: &mut Call, process: Pid) -> Handled {
    let mut verdict = Verdict::Pass;
    // Side by side, it must have the signal before it can run.
    if server.meter.execution == Execution::Parallel {
        verdict = Verdict::Return(call.perform(call.arguments())? as i64);
    }
    memory::free_all(server, process);
    Ok(verdict)
}

pub fn after_birth(server: &mut Server, proc_fs: &ProcFs, child: Pid, birth: &Birth) {
    if !server.meter.is_on || birth.has(libc::CLONE_THREAD) {
        return;
    }
    let mut measured = Measured::default();
    measured.footprint.is_borrowed = birth.has(libc::CLONE_VM);
    // Otherwise all that it has is charged to a root, before it leaves that.
    if !birth.has(libc::CLONE_VM)
        && server.system.fs.memory_limits(child) != MemoryLimits::Uncounted
    {
        let inherited = Sample::take(proc_fs, child, Precision::Exact);
        measured.footprint.inherited = inherited.map_or(0, |found| found.anonymous);
    }
    server.meter.processes.insert(child, measured);
}

pub fn after_adjustment(server: &mut Server, process: Pid, oom_score_adj: i32) {
    if server.meter.processes.contains_key(&process) {
        let usage = MemoryUse {
            oom_score_adj,
            ..memory::reported_of(&server.meter, process)
        };
        memory::report(server, process, usage);
    }
}

pub fn after_exec(server: &mut Server, process: Pid) {
    memory::report(server, process, MemoryUse::default());
    if let Some(measured) = server.meter.processes.get_mut(&process) {
        measured.footprint = Footprint::default();
    }
}

pub fn after_end(server: &mut Server, thread: Pid) {
    cpu::report_rest(server, thread);
    let meter = &mut server.meter;
    meter.processes.remove(&thread);
    for processes in [
        &mut meter.counted,
        &mut meter.limited,
        &mut meter.restless,
        &mut meter.rationed,
    ] {
        processes.remove(&thread);
    }
}

/// For a thread of a deterministic machine that computes. Says whether it must be stopped.
pub fn look_at_computation(server: &mut Server, proc_fs: &ProcFs, thread: Pid) -> bool {
    let Some(process) = server.system.fs.process_of(thread) else {
        return false;
    };
    server.meter.note_turn(process);
    if !server.meter.limited.contains(&process) {
        return false;
    }
    server.meter.computing = Some(process);
    memory::enforce_limits(server, proc_fs, false);
    server.meter.computing = None;
    !can_run(server, thread) || server.system.has_changed_threads()
}

/// Does what is due, whatever the programs do.
pub fn keep_up(server: &mut Server, proc_fs: &ProcFs) {
    let rationed = Vec::from_iter(server.meter.rationed.iter().copied());
    if server.meter.execution == Execution::Deterministic {
        for process in rationed {
            cpu::measure(server, proc_fs, process);
        }
        return;
    }
    let start = Instant::now();
    if start >= server.meter.next_urgent_round {
        memory::enforce_limits(server, proc_fs, false);
        for process in rationed {
            cpu::measure(server, proc_fs, process);
        }
        server.meter.next_urgent_round = start + (URGENT_INTERVAL / 2).max(start.elapsed() * 2);
    }
    if start >= server.meter.next_round {
        let counted = Vec::from_iter(server.meter.counted.iter().copied());
        memory::measure(server, proc_fs, &counted, Precision::Quick);
        for process in Vec::from_iter(server.meter.processes.keys().copied()) {
            cpu::measure(server, proc_fs, process);
        }
        server.meter.next_round = start + INTERVAL.max(start.elapsed() * LEISURE);
    }
}

fn set_membership(processes: &mut BTreeSet<Pid>, process: Pid, is_member: bool) {
    if is_member {
        processes.insert(process);
    } else {
        processes.remove(&process);
    }
}

fn missing_tiers(server: &Server, thread: Pid) -> Vec<Tier> {
    let member = &server.members[thread];
    let mut tiers = Vec::new();
    if server.meter.counted.contains(&member.process) {
        tiers.push(Tier::Releases);
    }
    if server.meter.limited.contains(&member.process) {
        tiers.push(Tier::Output);
    }
    tiers.retain(|tier| !member.tiers.contains(*tier));
    tiers
}

/// Finds out which limits apply to the threads that have changed, and to the processes whose cgroups have.
pub fn review(server: &mut Server, changed: &[Pid]) {
    let mut threads = changed.to_vec();
    for process in std::mem::take(&mut server.meter.to_review) {
        threads.extend(server.system.fs.live_threads(process));
    }
    for thread in threads {
        let fs = &server.system.fs;
        let meter = &mut server.meter;
        let process = fs
            .process_of(thread)
            .filter(|process| meter.processes.contains_key(process));
        let Some(process) = process.filter(|_| server.members.contains(thread)) else {
            continue;
        };
        let limits = fs.memory_limits(process);
        set_membership(
            &mut meter.counted,
            process,
            limits != MemoryLimits::Uncounted,
        );
        set_membership(
            &mut meter.limited,
            process,
            matches!(limits, MemoryLimits::Room(_)),
        );
        if fs.has_cpu_quota(thread) {
            meter.rationed.insert(process);
        } else if meter.rationed.contains(&process)
            && !fs
                .live_threads(process)
                .any(|other| fs.has_cpu_quota(other))
        {
            meter.rationed.remove(&process);
        }
        meter.safe_until = None;
        for setting in fs.inert_settings(thread) {
            server.complain_of(format!(
                "{setting} is not modelled, and does nothing to a process"
            ));
        }
        if !missing_tiers(server, thread).is_empty() {
            server.orders.push(Order::Intercept(thread));
        }
    }
}

/// Follows [`Order::Intercept`].
pub fn add_traps(server: &mut Server, call: &mut Call) {
    let tiers = missing_tiers(server, call.tid);
    // Its own filter may forbid these calls. It is then still measured at its other calls, and while it computes.
    for tier in &tiers {
        let _ = server.trap(call, *tier);
    }
    // With huge pages it would outrun the measurements, and its size would depend on how many the host has left.
    let is_deterministic = server.meter.execution == Execution::Deterministic;
    if tiers.contains(&Tier::Output) || (is_deterministic && !tiers.is_empty()) {
        let _ = call.inject(Sysno::prctl, &[libc::PR_SET_THP_DISABLE as u64, 1, 0, 0, 0]);
    }
}
