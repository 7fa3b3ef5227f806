//! The calls that read a clock, set a timer or wait.

use std::time::Duration;

use linux_raw_sys::general::pollfd;

use crate::process::{Halt, Handled, Memory, Pid};

/// The kernel's default for `fs.nr_open`.
pub const DESCRIPTORS_MAX: usize = 1 << 20;

const NANOSECONDS: u32 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Calendar,
    /// Any that counts from the boot.
    Monotonic,
    /// That of some process or thread.
    Cpu,
    /// A device's, or none at all.
    Other,
}

impl Clock {
    pub(super) fn of(id: i32) -> Self {
        /// The low bits of a negative id that stands for a descriptor.
        const CLOCKFD: i32 = 3;
        match id {
            libc::CLOCK_REALTIME
            | libc::CLOCK_REALTIME_COARSE
            | libc::CLOCK_REALTIME_ALARM
            | libc::CLOCK_TAI => Self::Calendar,
            libc::CLOCK_MONOTONIC
            | libc::CLOCK_MONOTONIC_RAW
            | libc::CLOCK_MONOTONIC_COARSE
            | libc::CLOCK_BOOTTIME
            | libc::CLOCK_BOOTTIME_ALARM => Self::Monotonic,
            libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID => Self::Cpu,
            ..0 if id & 7 != CLOCKFD => Self::Cpu,
            _ => Self::Other,
        }
    }
}

/// What the second word of a time in memory counts: that of a `timespec`, or of a `timeval`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Nanoseconds,
    Microseconds,
}

impl Unit {
    /// The size of either structure.
    pub const LEN: u64 = 16;

    fn nanoseconds(self) -> u32 {
        match self {
            Self::Nanoseconds => 1,
            Self::Microseconds => 1000,
        }
    }

    pub fn read(self, memory: &impl Memory, address: u64) -> Handled<Duration> {
        let [seconds, fraction]: [i64; 2] = memory.get(address)?;
        if seconds < 0 || !(0..i64::from(NANOSECONDS / self.nanoseconds())).contains(&fraction) {
            return Err(Halt::Errno(libc::EINVAL));
        }
        Ok(Duration::new(
            seconds as u64,
            fraction as u32 * self.nanoseconds(),
        ))
    }

    /// A null address is left alone.
    pub fn write(self, memory: &impl Memory, address: u64, time: Duration) -> Handled<()> {
        if address == 0 {
            return Ok(());
        }
        let fraction = time.subsec_nanos() / self.nanoseconds();
        memory.put(address, [time.as_secs(), fraction.into()])
    }
}

/// How long a call waits at most.
#[derive(Clone, Copy, Debug)]
pub struct Timeout {
    pub time: Duration,
    /// The clock that the time is a reading of, unless it counts from now.
    pub absolute: Option<Clock>,
    /// Which of the call's arguments it is.
    pub argument: usize,
    /// `None` if that argument is itself a number of milliseconds.
    pub unit: Option<Unit>,
    /// Where the time that is left goes, or null.
    pub remainder: u64,
}

impl Timeout {
    /// The value of the argument with which the call waits for ever.
    pub fn endless_argument(&self) -> u64 {
        if self.unit.is_some() { 0 } else { u64::MAX }
    }

    /// Whether the call only asks, and does not wait.
    pub fn is_poll(&self) -> bool {
        self.time.is_zero() && self.absolute.is_none()
    }
}

/// What a call waits for.
#[derive(Clone, Copy, Debug)]
pub enum Awaited {
    /// Nothing but its timeout, or a signal.
    Time,
    /// A sleep on a clock that is not virtual.
    HostClock,
    /// With an array of `pollfd`.
    Poll {
        array: u64,
        count: usize,
    },
    /// With the sets of descriptors to read, to write and to have exceptions.
    Select {
        count: usize,
        sets: [u64; 3],
    },
    Epoll {
        instance: i32,
        events: u64,
        room: i32,
    },
    Child(ChildWait),
    /// `sigsuspend` or `sigtimedwait`.
    Signal,
    /// A System V semaphore.
    Semaphore,
    /// A System V or a POSIX queue of messages.
    MessageQueue,
    /// `io_getevents`.
    AsynchronousIo,
}

impl Awaited {
    /// The descriptors that `poll` or `select` is asked whether they can be read.
    pub fn readers(self, memory: &impl Memory) -> Handled<Vec<i32>> {
        match self {
            Self::Poll { array, count } => {
                let entries: Vec<pollfd> = memory.read(array, count.min(DESCRIPTORS_MAX))?;
                let readers = entries
                    .iter()
                    .filter(|entry| entry.events & libc::POLLIN != 0);
                Ok(readers.map(|entry| entry.fd).collect())
            }
            Self::Select {
                count,
                sets: [reads, ..],
            } if reads != 0 => members_of_set(memory, reads, count),
            _ => Ok(Vec::new()),
        }
    }
}

/// The descriptors below `count` in an `fd_set`.
pub fn members_of_set(memory: &impl Memory, address: u64, count: usize) -> Handled<Vec<i32>> {
    let count = count.min(DESCRIPTORS_MAX);
    let set: Vec<u8> = memory.read(address, count.div_ceil(8))?;
    let members = (0..count).filter(|fd| set[fd / 8] >> (fd % 8) & 1 == 1);
    Ok(members.map(|fd| fd as i32).collect())
}

/// `wait4` or `waitid`.
#[derive(Clone, Copy, Debug)]
pub struct ChildWait {
    /// `None` if it is for whichever comes first, or for a pidfd.
    pub child: Option<Pid>,
    /// `WNOHANG`.
    pub is_poll: bool,
    /// The `siginfo_t` of `waitid`, which has the child that `wait4` returns.
    pub record: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub enum ClockCall {
    Read(Clock, u64, Unit),
    /// `time`.
    ReadSeconds(u64),
    Set,
    /// `adjtimex`, with its `timex`.
    Adjust(u64),
    /// `times`.
    ProcessTimes(u64),
    /// `getrusage`.
    ResourceUsage {
        who: i32,
        usage: u64,
    },
}

/// `new` and `old` are each an interval and then a time, or null.
#[derive(Clone, Copy, Debug)]
pub enum TimerCall {
    /// With its seconds.
    Alarm(u32),
    Create {
        clock: Clock,
        event: u64,
        id: u64,
    },
    CreateDescriptor {
        clock: Clock,
        flags: i32,
    },
    Set {
        timer: TimerName,
        is_absolute: bool,
        new: u64,
        old: u64,
    },
    Get {
        timer: TimerName,
        old: u64,
    },
    CountOverruns(i32),
    Delete(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimerName {
    /// With its `ITIMER_` constant.
    Interval(i32),
    Posix(i32),
    Descriptor(i32),
}

#[derive(Clone, Copy, Debug)]
pub struct FutexWord {
    pub address: u64,
    /// Whether the caller has promised that no other process uses it.
    pub is_private: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum FutexCall {
    Wait {
        word: FutexWord,
        expected: u32,
        bits: u32,
        timeout: Option<Timeout>,
    },
    /// With an array of `futex_waitv`.
    WaitForAny {
        array: u64,
        count: usize,
        timeout: Option<Timeout>,
    },
    Wake {
        word: FutexWord,
        count: i32,
        bits: u32,
    },
    Requeue {
        from: FutexWord,
        to: FutexWord,
        wakes: i32,
        moves: i32,
        expected: Option<u32>,
    },
    /// `FUTEX_WAKE_OP`, with how many to wake on each word.
    WakeAndChange {
        first: FutexWord,
        second: FutexWord,
        counts: [i32; 2],
        operation: u32,
    },
    /// With priority inheritance.
    Lock {
        word: FutexWord,
        timeout: Option<Timeout>,
    },
    TryLock(FutexWord),
    Unlock(FutexWord),
    /// A requeue with priority inheritance, which no C library makes any more, or no operation at all.
    Unsupported,
}
