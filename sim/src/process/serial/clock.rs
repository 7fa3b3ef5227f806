//! Virtual time, and the calls that read it.

use std::mem::offset_of;
use std::time::Duration;

use crate::process::syscall::{Clock, ClockCall, Timeout, Unit};
use crate::process::{Call, Halt, Handled, Memory};

/// The date at the start of every run: 1 January 2035. It is in the future, so that no file of the host is.
pub const VIRTUAL_EPOCH: Duration = Duration::from_secs(2_051_222_400);
/// What the monotonic clocks read then.
pub const UPTIME_AT_START: Duration = Duration::from_secs(1_000_000);

/// So that a loop which watches the clock gets somewhere.
const COST_OF_A_READING: Duration = Duration::from_micros(20);
/// A loop that watches its CPU time computes between the readings, so those take ever longer, up to 10 ms.
const READINGS_PER_DOUBLING: u32 = 4;
const DOUBLINGS_MAX: u32 = 9;
/// `sleep infinity` asks for more than this.
const FOR_EVER: Duration = Duration::from_secs(50 * 365 * 24 * 3600);
/// `USER_HZ`.
const TICKS_PER_SECOND: u128 = 100;

#[derive(Clone, Default)]
pub struct VirtualClock {
    now: Duration,
}

fn origin(clock: Clock) -> Duration {
    if clock == Clock::Calendar {
        VIRTUAL_EPOCH
    } else {
        UPTIME_AT_START
    }
}

fn in_ticks(time: Duration) -> u64 {
    (time.as_millis() * TICKS_PER_SECOND / 1000) as u64
}

/// `repeats` is how long the caller has been making the same calls.
pub fn cost_of_reading(request: ClockCall, repeats: u32) -> Duration {
    match request {
        ClockCall::Read(Clock::Cpu, ..) | ClockCall::ResourceUsage { .. } => {
            COST_OF_A_READING * (1 << (repeats / READINGS_PER_DOUBLING).min(DOUBLINGS_MAX))
        }
        _ => COST_OF_A_READING,
    }
}

impl VirtualClock {
    /// Since the start.
    pub fn now(&self) -> Duration {
        self.now
    }

    pub fn advance(&mut self, span: Duration) {
        self.now += span;
    }

    pub fn reading(&self, clock: Clock) -> Duration {
        origin(clock) + self.now
    }

    /// The time since the start at which a span is over, or at which a clock has a reading.
    pub fn instant(&self, time: Duration, absolute: Option<Clock>) -> Duration {
        match absolute {
            Some(clock) => time.saturating_sub(origin(clock)),
            None => self.now.saturating_add(time),
        }
    }

    /// `None` if it never comes.
    pub fn deadline(&self, timeout: Option<Timeout>) -> Option<Duration> {
        let timeout = timeout?;
        Some(self.instant(timeout.time, timeout.absolute)).filter(|deadline| *deadline < FOR_EVER)
    }

    /// `cpu_time` is that of the caller's process.
    pub fn answer(&self, call: &mut Call, request: ClockCall, cpu_time: Duration) -> Handled<i64> {
        match request {
            ClockCall::Read(Clock::Other, ..) => return Ok(call.perform(call.arguments())? as i64),
            ClockCall::Read(Clock::Cpu, address, unit) => unit.write(call, address, cpu_time)?,
            ClockCall::Read(clock, address, unit) => {
                unit.write(call, address, self.reading(clock))?
            }
            ClockCall::ReadSeconds(address) => {
                let seconds = self.reading(Clock::Calendar).as_secs();
                if address != 0 {
                    call.put(address, seconds)?;
                }
                return Ok(seconds as i64);
            }
            ClockCall::Set => return Err(Halt::Errno(libc::EPERM)),
            ClockCall::Adjust(timex) => {
                if call.get::<u32>(timex + offset_of!(libc::timex, modes) as u64)? != 0 {
                    return Err(Halt::Errno(libc::EPERM));
                }
                call.write(timex, &[0; size_of::<libc::timex>()])?;
                let address = timex + offset_of!(libc::timex, time) as u64;
                Unit::Microseconds.write(call, address, self.reading(Clock::Calendar))?;
            }
            ClockCall::ProcessTimes(address) => {
                if address != 0 {
                    call.put(address, [in_ticks(cpu_time), 0, 0, 0])?;
                }
                return Ok(in_ticks(self.reading(Clock::Monotonic)) as i64);
            }
            ClockCall::ResourceUsage { who, usage } => {
                call.perform(call.arguments())?;
                let user = if who == libc::RUSAGE_CHILDREN {
                    Duration::ZERO
                } else {
                    cpu_time
                };
                Unit::Microseconds.write(
                    call,
                    usage + offset_of!(libc::rusage, ru_utime) as u64,
                    user,
                )?;
                Unit::Microseconds.write(
                    call,
                    usage + offset_of!(libc::rusage, ru_stime) as u64,
                    Duration::ZERO,
                )?;
            }
        }
        Ok(0)
    }
}
