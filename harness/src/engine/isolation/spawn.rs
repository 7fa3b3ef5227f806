//! Starts a subject's process in a process group of its own, to die with the thread that made it.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::Command;
use std::sync::Once;

use rustix::process::{Pid, Signal, set_parent_process_death_signal, setpgid};

use super::Launch;

/// The process's ends of its pipes.
pub struct Streams {
    pub requests: PipeReader,
    pub replies: PipeWriter,
    pub log: PipeWriter,
    /// Nothing is written to it. See [`die_with`].
    pub lifeline: PipeReader,
}

/// Has the kernel kill this process's whole group when a pipe's other end closes, however its owner has ended.
/// The signal for a parent's death would reach only a shell, and not the command under it.
fn die_with(lifeline: RawFd) {
    const F_SETSIG: i32 = 10;
    let group = -rustix::process::getpid().as_raw_pid();
    for (what, value) in [
        (libc::F_SETOWN, group),
        (F_SETSIG, libc::SIGKILL),
        (libc::F_SETFL, libc::O_ASYNC),
        (libc::F_SETFD, 0),
    ] {
        // SAFETY: each of these takes a number, and touches no memory.
        unsafe { libc::fcntl(lifeline, what, value) };
    }
}

thread_local! {
    /// The last panic. It is `Some` only in a forked child.
    static LAST_PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub fn last_panic() -> String {
    LAST_PANIC.with_borrow(Clone::clone).unwrap_or_default()
}

pub fn spawn(launch: &Launch, streams: Streams) -> io::Result<Pid> {
    match launch {
        Launch::Program { words, variables } => {
            let mut command = Command::new(&words[0]);
            command
                .args(&words[1..])
                .envs(variables.iter().copied())
                .stdin(streams.requests)
                .stdout(streams.replies)
                .stderr(streams.log)
                .process_group(0);
            let lifeline = streams.lifeline.as_raw_fd();
            let tie = move || {
                die_with(lifeline);
                Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
            };
            // SAFETY: the closure makes only system calls, and neither allocates nor locks.
            unsafe { command.pre_exec(tie) };
            Ok(Pid::from_child(&command.spawn()?))
        }
        Launch::Fork(serve) => {
            record_panics_of_children();
            // SAFETY: the child never returns into this program. It may allocate, which the C
            // library makes safe after a fork; a lock that another thread held shows as a hang.
            let pid = unsafe { libc::fork() };
            if pid == 0 {
                let served = panic::catch_unwind(AssertUnwindSafe(|| {
                    become_server(&streams).map(|(requests, replies)| serve(requests, replies))
                }));
                if served.is_err() {
                    let _ = rustix::io::write(rustix::stdio::stderr(), last_panic().as_bytes());
                }
                // SAFETY: this ends the child without running the parent's destructors.
                unsafe { libc::_exit(if matches!(served, Ok(Ok(()))) { 0 } else { 101 }) }
            }
            let pid = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?;
            // Set on both sides, so that it holds whichever runs first.
            let _ = setpgid(Some(pid), Some(pid));
            Ok(pid)
        }
    }
}

/// The usual hook takes locks that another test may have held at the fork, so children skip it.
fn record_panics_of_children() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let recorded = LAST_PANIC.try_with(|last| {
                last.borrow_mut()
                    .as_mut()
                    .map(|text| *text = info.to_string())
                    .is_some()
            });
            if recorded != Ok(true) {
                usual(info);
            }
        }));
    });
}

/// Keeps only the pipes. Any other descriptor could hold up an end of file elsewhere.
fn become_server(streams: &Streams) -> io::Result<(File, File)> {
    const REPLIES: i32 = 3;
    LAST_PANIC.set(Some(String::new()));
    setpgid(None, None)?;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::stdio::dup2_stdin(&streams.requests)?;
    rustix::stdio::dup2_stdout(&streams.log)?;
    rustix::stdio::dup2_stderr(&streams.log)?;
    // SAFETY: nothing that owns another descriptor is used or dropped in the child again, and
    // the two files are the only owners of theirs.
    unsafe {
        if libc::dup2(streams.replies.as_raw_fd(), REPLIES) < 0
            || libc::syscall(libc::SYS_close_range, REPLIES + 1, u32::MAX, 0) < 0
        {
            return Err(io::Error::last_os_error());
        }
        Ok((File::from_raw_fd(0), File::from_raw_fd(REPLIES)))
    }
}
