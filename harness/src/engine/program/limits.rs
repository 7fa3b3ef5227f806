//! When a program is no longer waited for.

use std::time::{Duration, Instant};

use understudy_sim::process::{Supervisor, TASKS_MAX};

use super::terminal::JobControl;
use super::{Capture, Surroundings};
use crate::engine::interrupt;

/// The most bytes that are captured from a program.
pub const OUTPUT_LEN_MAX: u64 = 64 << 20;
/// How long a program has to end by itself after a signal that was sent to understudy.
const GRACE: Duration = Duration::from_secs(1);

const WAITS_SHOWN_MAX: usize = 4;

/// Why a program was stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Timeout(Duration),
    /// It would go on for ever, since it has used up so much virtual time.
    VirtualTime(Duration),
    /// The same, since it has made so many calls on this.
    Calls(u64, &'static str),
    /// With what each task waits for.
    Deadlock(Vec<String>),
    Flood,
    TooManyTasks,
    Interrupted(i32),
    /// The rest of its run is known.
    Pruned,
}

impl std::fmt::Display for Stop {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Timeout(limit) => {
                write!(
                    formatter,
                    "has not ended within the timeout of {}",
                    humantime::format_duration(*limit)
                )
            }
            Self::VirtualTime(time) => write!(
                formatter,
                "has not ended in {} hours of virtual time",
                time.as_secs() / 3600
            ),
            Self::Calls(calls, callee) => {
                write!(formatter, "has not ended in {calls} calls on {callee}")
            }
            Self::Deadlock(waits) => {
                let shown = &waits[..waits.len().min(WAITS_SHOWN_MAX)];
                write!(formatter, "ends in a deadlock ({}", shown.join("; "))?;
                if waits.len() > shown.len() {
                    write!(formatter, "; and {} more wait", waits.len() - shown.len())?;
                }
                formatter.write_str(")")
            }
            Self::Flood => write!(
                formatter,
                "has written more than the limit of {} MiB",
                OUTPUT_LEN_MAX >> 20
            ),
            Self::TooManyTasks => write!(
                formatter,
                "has reached the limit of {TASKS_MAX} processes and threads"
            ),
            Self::Pruned => formatter.write_str("has come to a known state"),
            Self::Interrupted(signal) => write!(formatter, "was interrupted by signal {signal}"),
        }
    }
}

pub struct Limits<'a> {
    pub timeout: Duration,
    pub captures: &'a [&'a Capture],
    /// Under virtual time: the most of it, and the most calls. The timeout then counts work, and not real time.
    pub endless: Option<(Duration, u64)>,
}

impl Limits<'_> {
    pub(super) fn is_flooded(&self) -> bool {
        self.captures
            .iter()
            .map(|capture| capture.len())
            .sum::<u64>()
            > OUTPUT_LEN_MAX
    }
}

/// Holds one program to its limits.
pub(super) struct Watch<'a, W> {
    limits: &'a Limits<'a>,
    work_before: Duration,
    job_control: JobControl,
    virtual_start: Duration,
    calls_before: u64,
    interrupted: Option<Instant>,
    /// When the size of its output was last looked at.
    measured: Instant,
    surroundings: std::marker::PhantomData<W>,
}

impl<'a, W: Surroundings> Watch<'a, W> {
    pub fn start(limits: &'a Limits<'a>, supervisor: &Supervisor, server: &W::Server) -> Self {
        Self {
            limits,
            work_before: supervisor.work(),
            job_control: JobControl::default(),
            virtual_start: supervisor.now(),
            calls_before: W::suspect_calls(server),
            interrupted: None,
            measured: Instant::now(),
            surroundings: std::marker::PhantomData,
        }
    }

    pub fn look(&mut self, supervisor: &mut Supervisor, server: &W::Server) -> Option<Stop> {
        let now = Instant::now();
        self.job_control.follow(supervisor);
        if let Some(signal) = interrupt::received()
            && (self.interrupted.is_some()
                || self.limits.endless.is_some()
                || JobControl::is_own(supervisor, signal))
        {
            if self.interrupted.is_none() {
                supervisor.signal(signal);
            }
            let since = *self.interrupted.get_or_insert(now);
            let must_stop = now - since > GRACE || self.limits.endless.is_some();
            return must_stop.then_some(Stop::Interrupted(signal));
        }
        if now - self.measured > Duration::from_millis(5) {
            self.measured = now;
            if self.limits.is_flooded() {
                return Some(Stop::Flood);
            }
        }
        if let Some((time, calls)) = self.limits.endless {
            if supervisor.now() - self.virtual_start > time {
                return Some(Stop::VirtualTime(time));
            }
            if W::suspect_calls(server) - self.calls_before > calls {
                return Some(Stop::Calls(calls, W::CALLEE));
            }
        }
        let timeout = self.limits.timeout;
        (supervisor.work() - self.work_before > timeout).then_some(Stop::Timeout(timeout))
    }
}
