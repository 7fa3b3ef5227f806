//! The time that counts towards a timeout: that in which the run has had a CPU, or has slept. Waiting for a core or a disk
//! does not count, so the host's load adds nothing.

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use super::TICK;
use crate::process::Pid;
use crate::process::tracer::Tracer;

/// The run is given up, and nobody is blamed, if its task neither runs nor sleeps at so many ticks in a row.
const STALLED_TICKS_MAX: u32 = 150_000;
/// A task that sleeps at so many ticks in a row is taken to be waiting.
const SLEEPING_TICKS_MIN: u32 = 10;

#[derive(Clone, Default)]
pub struct Work {
    total: Duration,
    /// When the last sample was taken, and the supervisor's CPU time then.
    last_sample: Option<(Instant, Duration)>,
    /// The CPU time that each process has been seen to have.
    seen: HashMap<Pid, Duration>,
    stalled_ticks: u32,
    sleeping_ticks: u32,
    /// The last call that the host was left to make.
    pub host_call: &'static str,
}

fn own_cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

impl Work {
    pub fn total(&self) -> Duration {
        self.total
    }

    pub fn add(&mut self, slept: Duration) {
        self.total += slept;
    }

    pub fn host_call_waited_in(&self) -> Option<&'static str> {
        (self.sleeping_ticks >= SLEEPING_TICKS_MIN).then_some(self.host_call)
    }

    /// Does nothing until a tick has passed since it last did something.
    pub fn sample(&mut self, tracer: &Tracer, running: Option<Pid>) -> io::Result<()> {
        let (since, own_before) = *self
            .last_sample
            .get_or_insert_with(|| (Instant::now(), own_cpu_time()));
        let Some(running) = running.filter(|_| since.elapsed() >= TICK / 2) else {
            return Ok(());
        };
        let own = own_cpu_time();
        self.total += own.saturating_sub(own_before);
        self.last_sample = Some((Instant::now(), own));

        let Some(process) = tracer.thread(running).map(|thread| thread.process) else {
            return Ok(());
        };
        let used = tracer.tracee(process).cpu_time();
        let before = self.seen.insert(process, used).unwrap_or_default();
        self.total += used.saturating_sub(before);
        if used != before {
            self.stalled_ticks = 0;
            self.sleeping_ticks = 0;
        } else if tracer
            .proc_fs
            .stat(running)
            .is_some_and(|stat| stat.state == 'S')
        {
            self.sleeping_ticks += 1;
            self.total += TICK;
        } else {
            self.stalled_ticks += 1;
        }
        if self.stalled_ticks > STALLED_TICKS_MAX {
            return Err(io::Error::other(
                "the program has got no CPU time for minutes, and is not asleep; the host or its disk is overloaded",
            ));
        }
        Ok(())
    }
}
