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
use rustix::process::{Pid, Resource, Signal, getrlimit, set_parent_process_death_signal, setpgid};

use super::Launch;
use crate::engine::lifeline::{self, Lifeline};

/// As from a shell. It is not the subject's doing.
const CANNOT_START: i32 = 126;
const PANICKED: i32 = 101;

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
                let status = serve_in_child(&**serve, streams);
                // SAFETY: this ends the child without running the parent's destructors.
                unsafe { libc::_exit(status) }
            }
            let pid = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?;
            // Set on both sides, so that it holds whichever runs first.
            let _ = setpgid(Some(pid), Some(pid));
            Ok((pid, None))
        }
    }
}

/// Returns the child's exit status.
fn serve_in_child(serve: &dyn Fn(File, File), streams: Streams) -> i32 {
    let served = panic::catch_unwind(AssertUnwindSafe(|| -> io::Result<()> {
        let (requests, replies) = become_server(streams)?;
        serve(requests, replies);
        Ok(())
    }));
    let (status, last_words) = match served {
        Ok(Ok(())) => return 0,
        Ok(Err(error)) => (CANNOT_START, error.to_string()),
        Err(_) => (PANICKED, last_panic()),
    };
    let _ = rustix::io::write(rustix::stdio::stderr(), last_words.as_bytes());
    status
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
    rustix::stdio::dup2_stdout(&streams.log)?;
    rustix::stdio::dup2_stderr(&streams.log)?;
    // This may be the only free descriptor, so what follows opens one file at a time.
    drop(streams.log);
    setpgid(None, None)?;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let requests = File::from(OwnedFd::from(streams.requests));
    let replies = File::from(OwnedFd::from(streams.replies));
    disconnect_all_but(&[0, 1, 2, requests.as_raw_fd(), replies.as_raw_fd()])?;
    Ok((requests, replies))
}

/// Makes every other descriptor one that fails with EBADF. A closure may own any of them, so a file that is opened later
/// must not get its number.
fn disconnect_all_but(kept: &[RawFd]) -> io::Result<()> {
    let mut open: Vec<RawFd> = Vec::new();
    for entry in std::fs::read_dir("/proc/self/fd")? {
        open.extend(
            entry?
                .file_name()
                .to_str()
                .and_then(|name| name.parse::<RawFd>().ok()),
        );
    }
    let inert = rustix::fs::open("/dev/null", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    for descriptor in open {
        if kept.contains(&descriptor) || descriptor == inert.as_raw_fd() {
            continue;
        }
        if descriptor as u64 >= limit {
            // SAFETY: it dates from before the limit was lowered, so no other file can get its number.
            unsafe { libc::close(descriptor) };
            continue;
        }
        // SAFETY: this process has one thread, and the number stays open, so its owner can still use and close it.
        if unsafe { libc::dup3(inert.as_raw_fd(), descriptor, libc::O_CLOEXEC) } < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
