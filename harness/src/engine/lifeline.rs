//! Ends a program, and all that it has started, when this process ends, even by SIGKILL.
#![allow(unsafe_code)]

use std::io::{self, PipeWriter};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// The libc crate lacks it.
const F_SETSIG: i32 = 10;

/// The only writer of a pipe whose closing makes the kernel kill the program's process group.
/// The signal for a parent's death would reach a compiler's driver, and not the compiler under it.
pub struct Lifeline {
    _writer: PipeWriter,
}

/// Makes the command start in a process group of its own, which lasts no longer than the lifeline.
pub fn attach(command: &mut Command) -> io::Result<Lifeline> {
    let (reader, writer) = io::pipe()?;
    let arm = move || {
        let group = -rustix::process::getpid().as_raw_pid();
        let settings = [
            (libc::F_SETOWN, group),
            (F_SETSIG, libc::SIGKILL),
            (libc::F_SETFL, libc::O_ASYNC),
            // The reader must survive `exec`.
            (libc::F_SETFD, 0),
        ];
        for (request, value) in settings {
            // SAFETY: the closure owns the descriptor, and each request takes a number.
            if unsafe { libc::fcntl(reader.as_raw_fd(), request, value) } < 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    };
    command.process_group(0);
    // SAFETY: the closure makes only system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(arm) };
    Ok(Lifeline { _writer: writer })
}
