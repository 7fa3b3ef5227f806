//! Virtual time. It stands still while anything can run, and then jumps to the next deadline.
//!
//! A call with a timeout is made without one, so that a signal or a peer still ends it, and is
//! interrupted when its virtual time is up.

use std::time::Duration;

use rustix::time::ClockId;
use syscalls::x86_64::Sysno::{self, *};

use super::call::{Call, Halt, Handled};
use super::tracee::{self, Registers, Tid};

pub const TRAPPED: &[Sysno] = &[
    clock_gettime,
    gettimeofday,
    time,
    nanosleep,
    clock_nanosleep,
    poll,
    ppoll,
    select,
    pselect6,
    epoll_wait,
    epoll_pwait,
    epoll_pwait2,
    futex,
    rt_sigtimedwait,
    alarm,
    setitimer,
    timer_create,
    timer_settime,
    timer_delete,
];

/// So that a loop which watches the clock gets somewhere.
const COST_OF_A_LOOK: Duration = Duration::from_micros(20);

/// A POSIX timer that only sends `SIGALRM`, as that of `timeout` does, is taken for the alarm.
const ALARM_TIMER: i32 = 0x3fff_0000;

/// A call that waits until a deadline.
#[derive(Clone, Copy)]
pub struct Wait {
    pub deadline: Duration,
    /// What to call in its place.
    pub endless: (Sysno, [u64; 6]),
    /// What it returns when the time is up.
    pub result: i64,
    /// Where the time that is left goes, and in what fraction of a second.
    remainder: Option<(u64, u32)>,
    /// The sets of `select`, which a timeout empties.
    sets: Option<([u64; 3], usize)>,
}

impl Wait {
    pub fn is_sleep(&self) -> bool {
        self.endless.0 == pause
    }

    pub fn finish(&self, tid: Tid, now: Duration, has_expired: bool) {
        if let Some((address, parts)) = self.remainder.filter(|(address, _)| *address != 0) {
            tracee::write(
                tid,
                address,
                &encode(self.deadline.saturating_sub(now), parts),
            );
        }
        if let Some((sets, len)) = self.sets.filter(|_| has_expired) {
            sets.into_iter()
                .filter(|set| *set != 0)
                .for_each(|set| _ = tracee::write(tid, set, &vec![0; len]));
        }
    }
}

/// What a call has to do with time.
pub enum Timing {
    None,
    Return(i64),
    Wait(Wait),
}

/// A process's `SIGALRM`.
#[derive(Clone, Copy)]
pub struct Alarm {
    pub deadline: Duration,
    pub interval: Duration,
}

const NANO: u32 = 1_000_000_000;
const MICRO: u32 = 1_000_000;

fn encode(span: Duration, parts: u32) -> Vec<u8> {
    [
        span.as_secs(),
        (span.subsec_nanos() / (NANO / parts)).into(),
    ]
    .map(u64::to_le_bytes)
    .concat()
}

fn decode(call: &Call, address: u64, parts: u32) -> Handled<Duration> {
    match call.words(address)? {
        [seconds, part] if seconds <= i64::MAX as u64 && part < parts.into() => {
            Ok(Duration::new(seconds, part as u32 * (NANO / parts)))
        }
        _ => Err(Halt::Errno(libc::EINVAL)),
    }
}

pub struct Clock {
    pub now: Duration,
    /// The real clocks at the start: the calendar's, and the monotonic one.
    origins: [Duration; 2],
    timer_clock: i32,
}

impl Clock {
    pub fn new() -> Self {
        let origin = |id| Duration::try_from(rustix::time::clock_gettime(id)).unwrap_or_default();
        Self {
            now: Duration::ZERO,
            origins: [ClockId::Realtime, ClockId::Monotonic].map(origin),
            timer_clock: 0,
        }
    }

    /// Clocks of CPU time stay real.
    fn origin(&self, id: i32) -> Option<Duration> {
        match id {
            libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_TAI => {
                Some(self.origins[0])
            }
            libc::CLOCK_MONOTONIC
            | libc::CLOCK_MONOTONIC_RAW
            | libc::CLOCK_MONOTONIC_COARSE
            | libc::CLOCK_BOOTTIME => Some(self.origins[1]),
            _ => None,
        }
    }

    pub fn handle(&mut self, call: &Call, own_alarm: &mut Option<Alarm>) -> Handled<Timing> {
        let [a, b, c, ..] = call.arguments;
        let id = if call.number == clock_gettime {
            call.int(0)
        } else {
            libc::CLOCK_REALTIME
        };
        if let (clock_gettime | gettimeofday | time, Some(origin)) = (call.number, self.origin(id))
        {
            self.now += COST_OF_A_LOOK;
            let reading = origin + self.now;
            let (address, bytes, result) = match call.number {
                gettimeofday => (a, encode(reading, MICRO), 0),
                time => (
                    a,
                    reading.as_secs().to_le_bytes().into(),
                    reading.as_secs() as i64,
                ),
                _ => (b, encode(reading, NANO), 0),
            };
            return (if address == 0 {
                Ok(())
            } else {
                call.write(address, &bytes)
            })
            .map(|()| Timing::Return(result));
        }
        let old = own_alarm.map_or([Duration::ZERO; 2], |old| {
            [old.interval, old.deadline.saturating_sub(self.now)]
        });
        let (interval, first, result) = match call.number {
            alarm => (
                Duration::ZERO,
                Duration::from_secs((a as u32).into()),
                old[1].as_secs_f64().ceil() as i64,
            ),
            setitimer if call.int(0) == libc::ITIMER_REAL && b != 0 => {
                let new = (decode(call, b, MICRO)?, decode(call, b + 16, MICRO)?, 0);
                if c != 0 {
                    call.write(c, &old.map(|span| encode(span, MICRO)).concat())?;
                }
                new
            }
            timer_create
                if (b == 0 || call.words(b + 8)? == [libc::SIGALRM as u64])
                    && self.origin(call.int(0)).is_some() =>
            {
                self.timer_clock = call.int(0);
                return call
                    .write(c, &ALARM_TIMER.to_le_bytes())
                    .map(|()| Timing::Return(0));
            }
            timer_settime if call.int(0) == ALARM_TIMER => {
                let (first, origin) = (
                    decode(call, c + 16, NANO)?,
                    self.origin(self.timer_clock).unwrap_or_default(),
                );
                let is_absolute = call.int(1) & libc::TIMER_ABSTIME != 0 && !first.is_zero();
                let first = if is_absolute {
                    first
                        .saturating_sub(origin + self.now)
                        .max(Duration::from_nanos(1))
                } else {
                    first
                };
                (decode(call, c, NANO)?, first, 0)
            }
            timer_delete if call.int(0) == ALARM_TIMER => (Duration::ZERO, Duration::ZERO, 0),
            _ => return Ok(self.wait(call)?.map_or(Timing::None, Timing::Wait)),
        };
        *own_alarm = (!first.is_zero()).then(|| Alarm {
            deadline: self.now.saturating_add(first),
            interval,
        });
        Ok(Timing::Return(result))
    }

    fn wait(&self, call: &Call) -> Handled<Option<Wait>> {
        let arguments = call.arguments;
        let futex_clock = if call.int(1) & libc::FUTEX_CLOCK_REALTIME != 0 {
            libc::CLOCK_REALTIME
        } else {
            libc::CLOCK_MONOTONIC
        };
        // Which argument is the timeout, in what unit, and from when it counts if not from now.
        let (at, parts, origin, result) = match (call.number, call.int(1) & 0x7f) {
            (nanosleep, _) => (0, NANO, None, 0),
            (clock_nanosleep, flags) if self.origin(call.int(0)).is_some() => (
                2,
                NANO,
                self.origin(call.int(0))
                    .filter(|_| flags & libc::TIMER_ABSTIME != 0),
                0,
            ),
            (poll, _) => (2, 1000, None, 0),
            (epoll_wait | epoll_pwait, _) => (3, 1000, None, 0),
            (ppoll, _) => (2, NANO, None, 0),
            (epoll_pwait2, _) => (3, NANO, None, 0),
            (select, _) => (4, MICRO, None, 0),
            (pselect6, _) => (4, NANO, None, 0),
            (rt_sigtimedwait, _) => (2, NANO, None, -libc::EAGAIN),
            (futex, libc::FUTEX_WAIT) => (3, NANO, None, -libc::ETIMEDOUT),
            (futex, libc::FUTEX_WAIT_BITSET) => {
                (3, NANO, self.origin(futex_clock), -libc::ETIMEDOUT)
            }
            _ => return Ok(None),
        };
        let span = match parts {
            1000 => Duration::from_millis(call.int(at).max(0) as u64),
            _ if arguments[at] == 0 => return Ok(None),
            _ => decode(call, arguments[at], parts)?,
        };
        if span.is_zero() {
            return Ok(None);
        }
        let mut endless = (call.number, arguments);
        endless.1[at] = if parts == 1000 { u64::MAX } else { 0 };
        let is_sleep = matches!(
            (call.number, call.int(0), call.int(1)),
            (nanosleep | clock_nanosleep, ..) | (poll, _, 0) | (select, 0, _)
        );
        endless.0 = if is_sleep { pause } else { call.number };
        let remainder = match call.number {
            nanosleep | clock_nanosleep if origin.is_none() => Some((arguments[at + 1], parts)),
            ppoll | select | pselect6 => Some((arguments[at], parts)),
            _ => None,
        };
        let sets = matches!(call.number, select | pselect6).then(|| {
            (
                [arguments[1], arguments[2], arguments[3]],
                (call.int(0).clamp(0, 1 << 20) as usize).div_ceil(64) * 8,
            )
        });
        let deadline = origin.map_or(self.now.saturating_add(span), |origin| {
            span.saturating_sub(origin)
        });
        Ok(Some(Wait {
            deadline,
            endless,
            result: result.into(),
            remainder,
            sets,
        }))
    }
}

/// Takes the vDSO out of a new program's auxiliary vector, so that it asks the kernel for the time.
pub fn hide_vdso(tid: Tid, registers: &Registers) -> Option<()> {
    let mut block = Vec::new();
    let mut word = |index: usize| {
        while block.len() < 8 * (index + 1) {
            let (start, mut more) = (registers.stack() + block.len() as u64, [0; 2048]);
            let len = Some(tracee::read(tid, start, &mut more)).filter(|len| *len > 0)?;
            block.extend(&more[..len]);
        }
        Some(u64::from_le_bytes(block.as_chunks().0[index]))
    };
    let environment = word(0)? as usize + 2;
    let vector = (environment..).find(|index| word(*index).is_none_or(|pointer| pointer == 0))? + 1;
    let entry = (vector..)
        .step_by(2)
        .find(|index| word(*index).is_none_or(|key| [libc::AT_SYSINFO_EHDR, 0].contains(&key)))?;
    (word(entry)? != 0).then(|| {
        _ = tracee::write(
            tid,
            registers.stack() + 8 * entry as u64,
            &libc::AT_IGNORE.to_le_bytes(),
        )
    })
}
