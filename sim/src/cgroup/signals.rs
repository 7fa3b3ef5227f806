//! The signals that programs send. A pid from a list may be one that only the model has, and on the host somebody else's.

use understudy_model::cgroup::INIT;
use understudy_model::cgroup::system::System;
use understudy_model::machine::FaultSite;

use super::server::Server;
use super::{namespaces, usage};
use crate::process::syscall::SignalTarget;
use crate::process::{Call, Halt, Handled, Pid, Verdict};

fn is_bodiless(server: &Server, pid: Pid) -> bool {
    !server.members.is_real(pid)
        && (server.system.fs.process_of(pid).is_some() || server.system.has_known(pid))
}

pub fn on_open_process(server: &Server, pid: Pid) -> Handled {
    if is_bodiless(server, pid) {
        return Err(Halt::Errno(libc::ESRCH));
    }
    Ok(Verdict::Pass)
}

/// The process behind a pidfd, or behind its directory in `/proc`, which serves as one.
fn receiver_behind(call: &Call, fd: i32) -> Option<Pid> {
    if !call.descriptor(fd)?.kind.is_dir() {
        return namespaces::process_behind(call, fd);
    }
    let folder = call
        .proc_fs()
        .descriptor_path(call.tid, fd)
        .read_link()
        .ok()?;
    Some(call.thread_named(folder.file_name()?.to_str()?.parse().ok()?))
}

/// Whether a signal other than `SIGKILL` ends a thread's process. See signal(7).
fn is_fatal(call: &Call, thread: Pid, signal: i32) -> bool {
    use libc::{SIGCHLD, SIGCONT, SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
    let others = [
        SIGKILL, SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH,
    ];
    // The first process of a pid namespace gets only the signals that it handles.
    let is_first = call
        .pid_namespaces()
        .pids_of(thread)
        .last()
        .is_some_and(|inner| inner.pid == INIT);
    if is_first || !(1..=64).contains(&signal) || others.contains(&signal) {
        return false;
    }
    let sets = call
        .proc_fs()
        .status_fields(thread, ["SigBlk", "SigIgn", "SigCgt"], 16);
    sets.is_some_and(|sets| sets.iter().all(|set| set >> (signal - 1) & 1 == 0))
}

pub fn on_signal(
    server: &mut Server,
    call: &mut Call,
    target: SignalTarget,
    signal: i32,
) -> Handled {
    let is_nested = call.pid_namespaces().of(call.tid).is_some();
    let pid = match target {
        SignalTarget::Process(pid) | SignalTarget::Thread(pid) => pid,
        SignalTarget::Everyone if is_nested => return Ok(Verdict::Pass),
        SignalTarget::Everyone => {
            return Err(server.refuse("a signal to every process", libc::EPERM));
        }
        SignalTarget::Group(leader) if is_bodiless(server, leader) => leader,
        SignalTarget::Group(_) => return Ok(Verdict::Pass),
        SignalTarget::Descriptor(fd) => match receiver_behind(call, fd) {
            Some(pid) => pid,
            None => return Ok(Verdict::Pass),
        },
    };
    let process = server.system.fs.process_of(pid);
    let site = |_: &System| FaultSite::new("kill", "");
    if is_bodiless(server, pid) {
        let process = process.ok_or(Halt::Errno(libc::ESRCH))?;
        server.enter(call, site)?;
        if process != INIT && [libc::SIGKILL, libc::SIGTERM, libc::SIGINT].contains(&signal) {
            server.system.end_bodiless(process);
        }
        return Ok(Verdict::Return(0));
    }
    if let Some(process) = process.filter(|process| *process != call.process)
        && target == SignalTarget::Process(pid)
        && signal == libc::SIGKILL
    {
        server.enter(call, site)?;
        if server.system.disturb_kill(process) {
            return Ok(Verdict::Return(0));
        }
    }
    if let Some(process) = process
        && server.system.fs.stalled_threads().contains(&pid)
        && is_fatal(call, pid, signal)
    {
        server.enter(call, site)?;
        return usage::end_stalled(server, call, process);
    }
    Ok(Verdict::Pass)
}
