//! The clocks, which count instructions and skip the time in which every thread waits.

use std::time::Duration;

use libc::{EINTR, EINVAL};

use super::kernel::{Call, Kernel, Outcome};
use super::scheduler::Wakening;

/// About what a checked instruction really takes, so a program that runs for a second does so here too.
pub const INSTRUCTION_TIME: Duration = Duration::from_nanos(250);
/// What the wall clock and the monotonic one say at the start.
pub const EPOCH: Duration = Duration::from_secs(1_700_000_000);
const UPTIME: Duration = Duration::from_secs(1000);
/// A longer time is as good as for ever, and sums of such times cannot overflow.
const TIME_MAX: Duration = Duration::from_secs(1 << 40);

#[derive(Clone, Copy, PartialEq)]
pub enum Clock {
    Real,
    Monotonic,
    Process,
    Thread(u32),
}

impl Clock {
    /// Whether it goes on while the program waits.
    pub fn is_wall(self) -> bool {
        matches!(self, Self::Real | Self::Monotonic)
    }
}

/// The halves of a `timespec`.
pub fn timespec(time: Duration) -> [u64; 2] {
    [time.as_secs(), time.subsec_nanos().into()]
}

/// The halves of a `timeval`.
pub fn timeval(time: Duration) -> [u64; 2] {
    [time.as_secs(), time.subsec_micros().into()]
}

impl Kernel {
    pub(super) fn call_on_clocks(&mut self, call: Call) -> Outcome {
        let [a, b, c, d, ..] = call.arguments;
        let word = self.cpu.word_size();
        let time_len = call.time_len;
        let now = self.time(Clock::Real);
        match call.name {
            "time" => self
                .put_numbers(a, word, &[now.as_secs()])
                .map(|_| now.as_secs()),
            "gettimeofday" => {
                self.put_numbers(b, 4, &[0, 0])?;
                self.put_numbers(a, word, &timeval(now))
            }
            "clock_gettime" | "clock_gettime64" => {
                self.put_numbers(b, time_len, &timespec(self.time(self.clock_named(a)?)))
            }
            "clock_getres" | "clock_getres_time64" => {
                self.clock_named(a)?;
                self.put_numbers(b, time_len, &[0, 1])
            }
            "times" => {
                let ticks = |time: Duration| time.as_millis() as u64 / 10;
                self.put_numbers(a, word, &[ticks(self.cpu_time), 0, 0, 0])?;
                Ok(ticks(self.time(Clock::Monotonic)))
            }
            "getrusage" => {
                let time = match a as i32 {
                    libc::RUSAGE_CHILDREN => Duration::ZERO,
                    libc::RUSAGE_THREAD => self.thread().cpu_time,
                    _ => self.cpu_time,
                };
                let mut usage = [0; 18];
                usage[..2].copy_from_slice(&timeval(time));
                self.put_numbers(b, word, &usage)
            }
            "nanosleep" => self.sleep(a, b, time_len, None),
            "clock_nanosleep" | "clock_nanosleep_time64" => {
                let clock = self.clock_named(a)?;
                let is_absolute = b as i32 & libc::TIMER_ABSTIME != 0;
                self.sleep(c, d, time_len, is_absolute.then_some(clock))
            }
            _ => self.call_on_timers(call),
        }
    }

    pub fn clock_named(&self, id: u64) -> Outcome<Clock> {
        const OF_THREAD: i32 = 4;
        let id = id as i32;
        match id {
            libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_TAI => Ok(Clock::Real),
            libc::CLOCK_MONOTONIC
            | libc::CLOCK_MONOTONIC_RAW
            | libc::CLOCK_MONOTONIC_COARSE
            | libc::CLOCK_BOOTTIME => Ok(Clock::Monotonic),
            libc::CLOCK_PROCESS_CPUTIME_ID => Ok(Clock::Process),
            libc::CLOCK_THREAD_CPUTIME_ID => Ok(Clock::Thread(self.current)),
            // A negative id has the complement of a task's number above three bits.
            ..0 if id & OF_THREAD == 0 => Ok(Clock::Process),
            ..0 => match !(id >> 3) as u32 {
                0 => Ok(Clock::Thread(self.current)),
                thread if self.threads.contains_key(&thread) => Ok(Clock::Thread(thread)),
                _ => Err(EINVAL.into()),
            },
            _ => Err(EINVAL.into()),
        }
    }

    pub fn time(&self, clock: Clock) -> Duration {
        match clock {
            Clock::Real => EPOCH.saturating_add(self.clock),
            Clock::Monotonic => UPTIME.saturating_add(self.clock),
            Clock::Process => self.cpu_time,
            Clock::Thread(id) => self
                .threads
                .get(&id)
                .map_or(Duration::ZERO, |one| one.cpu_time),
        }
    }

    /// Reads seconds, and a fraction in units of `unit_ns`, of `len` bytes each.
    pub fn read_time(&self, address: u64, len: u64, unit_ns: u64) -> Outcome<Duration> {
        let [seconds, fraction] = self.numbers(address, len)?;
        // The upper half of a 32-bit program's 64-bit fraction is padding.
        let nanoseconds = (fraction & self.cpu.address_max()).saturating_mul(unit_ns);
        if seconds >> (8 * len - 1) == 1 || nanoseconds >= 1_000_000_000 {
            return Err(EINVAL.into());
        }
        Ok(Duration::new(seconds, nanoseconds as u32).min(TIME_MAX))
    }

    /// When a wait ends, unless the pointer to its `timespec` is null.
    /// That is a time on `clock`, or without one a length of time.
    pub fn deadline(
        &self,
        address: u64,
        len: u64,
        clock: Option<Clock>,
    ) -> Outcome<Option<Duration>> {
        if address == 0 {
            return Ok(None);
        }
        let now = clock.map_or(Duration::ZERO, |clock| self.time(clock));
        let left = self.read_time(address, len, 1)?.saturating_sub(now);
        Ok(Some(self.clock.saturating_add(left)))
    }

    fn sleep(&mut self, time: u64, remainder: u64, len: u64, clock: Option<Clock>) -> Outcome {
        let deadline = self.deadline(time, len, clock)?.ok_or(libc::EFAULT)?;
        if self.wait(Some(deadline))? == Wakening::TimedOut {
            return Ok(0);
        }
        if clock.is_none() {
            self.put_numbers(remainder, len, &timespec(self.time_left()))?;
        }
        Err(EINTR.into())
    }
}
