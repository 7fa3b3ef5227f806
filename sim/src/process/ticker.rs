//! Ends the supervisor's waits at intervals, so that it can look at its limits. No order of tasks depends on a tick.
#![allow(unsafe_code)]

use std::io;
use std::time::Duration;

use nix::sys::signal::{
    SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal, sigaction,
};
use nix::sys::time::TimeSpec;
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;

/// It is ignored by default, and hardly any program uses it. Go's runtime has chosen it for the same reasons.
const SIGNAL: Signal = Signal::SIGURG;

extern "C" fn do_nothing(_: i32) {}

/// Ticks on the thread that made it, until it is dropped.
pub struct Ticker {
    timer: Timer,
    interval: Duration,
}

impl Ticker {
    pub fn start(interval: Duration) -> io::Result<Self> {
        let interrupts = SigAction::new(
            SigHandler::Handler(do_nothing),
            SaFlags::empty(),
            SigSet::empty(),
        );
        // SAFETY: the handler does nothing.
        unsafe { sigaction(SIGNAL, &interrupts) }?;
        SigSet::from(SIGNAL).thread_unblock()?;
        let event = SigEvent::new(SigevNotify::SigevThreadId {
            signal: SIGNAL,
            thread_id: nix::unistd::gettid().as_raw(),
            si_value: 0,
        });
        let mut ticker = Self {
            timer: Timer::new(ClockId::CLOCK_MONOTONIC, event)?,
            interval: Duration::ZERO,
        };
        ticker.set_interval(interval)?;
        Ok(ticker)
    }

    pub fn set_interval(&mut self, interval: Duration) -> io::Result<()> {
        if interval != self.interval {
            let expiration = Expiration::Interval(TimeSpec::from(interval));
            self.timer.set(expiration, TimerSetTimeFlags::empty())?;
            self.interval = interval;
        }
        Ok(())
    }
}
