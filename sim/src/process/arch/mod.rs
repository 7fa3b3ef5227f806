//! What differs between hosts. Each architecture has one file, named as cargo names it, and all have the same items.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod host;

pub use host::*;

use super::syscall::Restart;

/// The newest call that is decoded. Later ones are answered as by an older kernel, since some of them name files.
pub const NEWEST_CALL: Sysno = Sysno::futex_requeue;

impl Registers {
    /// For a call that a signal has interrupted. The kernel then restarts it, or makes it fail with `EINTR`.
    pub fn interrupted(self, restart: Restart) -> Self {
        self.with_result(restart.code())
    }

    /// As [`Self::interrupted`], for a thread that has stopped for the signal already and will run its handler.
    /// `is_restarting` says whether that has `SA_RESTART`, and counts only where the kernel has forgotten the call.
    pub fn interrupted_by_handler(self, restart: Restart, is_restarting: bool) -> Self {
        match restart {
            _ if SIGNAL_STOP_SHOWS_CALL => self.interrupted(restart),
            Restart::Always => self.repeating(),
            Restart::IfHandlerAllows if is_restarting => self.repeating(),
            Restart::IfHandlerAllows | Restart::IfUnhandled => {
                self.returning((-libc::EINTR).into())
            }
        }
    }
}
