//! Starts a subject's process in a process group of its own, to die with the thread that made it.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::Command;
use std::sync::Once;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, set_parent_process_death_signal, setpgid};

use super::Launch;
use crate::engine::lifeline::{self, Lifeline};

/// The process's ends of its pipes.
pub struct Streams {
    pub requests: PipeReader,
    pub replies: PipeWriter,
    pub log: PipeWriter,
}

thread_local! {
    /// The last panic. It is `Some` only in a forked child.
    static LAST_PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub fn last_panic() -> String {
    LAST_PANIC.with_borrow(Clone::clone).unwrap_or_default()
}

pub fn spawn(launch: &Launch, streams: Streams) -> io::Result<(Pid, Option<Lifeline>)> {
    match launch {
        Launch::Program { words, variables } => {
            let mut command = Command::new(&words[0]);
            command
                .args(&words[1..])
                .envs(variables.iter().copied())
                .stdin(streams.requests)
                .stdout(streams.replies)
                .stderr(streams.log);
            let lifeline = lifeline::attach(&mut command)?;
            let tie = || Ok(set_parent_process_death_signal(Some(Signal::KILL))?);
            // SAFETY: the closure makes only system calls, and neither allocates nor locks.
            unsafe { command.pre_exec(tie) };
            Ok((Pid::from_child(&command.spawn()?), Some(lifeline)))
        }
        Launch::Fork(serve) => {
            record_panics_of_children();
            // SAFETY: the child never returns into this program. It may allocate, which the C
            // library makes safe after a fork; `inherited_locks` detects a wait for any other lock.
            let pid = unsafe { libc::fork() };
            if pid == 0 {
                let served = panic::catch_unwind(AssertUnwindSafe(|| {
                    become_server(streams).map(|(requests, replies)| serve(requests, replies))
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
            Ok((pid, None))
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
fn become_server(streams: Streams) -> io::Result<(File, File)> {
    LAST_PANIC.set(Some(String::new()));
    setpgid(None, None)?;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(&streams.log)?;
    rustix::stdio::dup2_stderr(&streams.log)?;
    let requests = File::from(OwnedFd::from(streams.requests));
    let replies = File::from(OwnedFd::from(streams.replies));
    disconnect_all_but(&[0, 1, 2, requests.as_raw_fd(), replies.as_raw_fd()])?;
    Ok((requests, replies))
}

/// Makes every other descriptor one that fails with EBADF. A closure may own any of them, so none is closed: a file
/// that is opened later must not get its number.
fn disconnect_all_but(kept: &[RawFd]) -> io::Result<()> {
    let inert = rustix::fs::open("/dev/null", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let mut open: Vec<RawFd> = Vec::new();
    for entry in std::fs::read_dir("/proc/self/fd")? {
        open.extend(
            entry?
                .file_name()
                .to_str()
                .and_then(|name| name.parse::<RawFd>().ok()),
        );
    }
    for descriptor in open {
        if kept.contains(&descriptor) || descriptor == inert.as_raw_fd() {
            continue;
        }
        // SAFETY: this process has one thread, and the number stays open, so its owner can still use and close it.
        if unsafe { libc::dup3(inert.as_raw_fd(), descriptor, libc::O_CLOEXEC) } < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
