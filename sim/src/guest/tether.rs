#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::mpsc::{Sender, channel};

use rustix::process::{Signal, set_parent_process_death_signal};

/// The kernel ties a child to the thread that started it, so each has a thread that does nothing
/// else, and ends when this is dropped.
pub struct Tether {
    _hold: Sender<()>,
}

/// Starts a process that is killed when the tether is dropped or this program ends, however it does.
pub fn spawn(mut command: Command) -> io::Result<(Child, Tether)> {
    // SAFETY: between fork and exec, the closure makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
    let ((started, child), (hold, released)) = (channel(), channel());
    std::thread::Builder::new().spawn(move || {
        _ = started.send(command.spawn());
        _ = released.recv();
    })?;
    Ok((
        child.recv().map_err(io::Error::other)??,
        Tether { _hold: hold },
    ))
}
