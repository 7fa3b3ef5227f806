//! Timers: `alarm`, the interval timers, POSIX's, and those behind a descriptor.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use libc::{EINVAL, SIGALRM};

use super::clock::{Clock, timespec, timeval};
use super::files::Contents;
use super::kernel::{Call, Kernel, Outcome};
use super::signals::{Cause, Signal, bit};
use super::traps::SI_KERNEL;

const TIMERS_MAX: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimerId {
    /// `ITIMER_REAL`, `ITIMER_VIRTUAL` or `ITIMER_PROF`.
    Interval(u32),
    Posix(u32),
    Descriptor(u32),
}

#[derive(Clone)]
struct Timer {
    clock: Clock,
    /// When it expires, on that clock.
    next: Option<Duration>,
    interval: Duration,
    /// 0 for none.
    signal: i32,
    thread: Option<u32>,
    value: u64,
    /// The overrun of the signal that was last taken, or without a signal the expirations not yet read.
    count: u64,
    /// Tells when a descriptor's timer has been closed.
    owner: Option<std::rc::Weak<TimerId>>,
}

impl Timer {
    fn new(clock: Clock, signal: i32) -> Self {
        Self {
            clock,
            next: None,
            interval: Duration::ZERO,
            signal,
            thread: None,
            value: 0,
            count: 0,
            owner: None,
        }
    }
}

#[derive(Clone, Default)]
pub struct Timers {
    all: BTreeMap<TimerId, Timer>,
    made: u32,
}

impl Timers {
    pub fn record_overrun(&mut self, id: TimerId, overrun: u64) {
        if let Some(timer) = self.all.get_mut(&id) {
            timer.count = overrun;
        }
    }

    pub fn expirations(&self, id: TimerId) -> u64 {
        self.all.get(&id).map_or(0, |timer| timer.count)
    }

    pub fn take_expirations(&mut self, id: TimerId) -> u64 {
        self.all
            .get_mut(&id)
            .map_or(0, |timer| std::mem::take(&mut timer.count))
    }

    fn new_number(&mut self) -> Outcome<u32> {
        if self.all.len() >= TIMERS_MAX {
            return Err(libc::EAGAIN.into());
        }
        self.made += 1;
        Ok(self.made - 1)
    }
}

impl Kernel {
    pub(super) fn call_on_timers(&mut self, call: Call) -> Outcome {
        let [a, b, c, ..] = call.arguments;
        let word = self.cpu.word_size();
        let posix = TimerId::Posix(a as u32);
        match call.name {
            "alarm" => {
                let id = self.interval_timer(0)?;
                let [_, left] = self.setting(id)?;
                self.arm(
                    id,
                    Duration::ZERO,
                    Duration::from_secs(a & 0xffff_ffff),
                    false,
                );
                let rounded = (left + Duration::from_millis(500)).as_secs();
                Ok(rounded.max(u64::from(!left.is_zero())))
            }
            "getitimer" | "setitimer" => {
                let id = self.interval_timer(a as u32)?;
                let old = self.setting(id)?.map(timeval).concat();
                if call.name == "getitimer" {
                    return self.put_numbers(b, word, &old);
                }
                let [interval, first] = self.read_setting(b, word, 1000)?;
                self.arm(id, interval, first, false);
                self.put_numbers(c, word, &old)
            }
            "timer_create" => self.create_timer(self.clock_named(a)?, b, c),
            "timer_settime" | "timer_settime64" => self.set_timer(posix, call),
            "timer_gettime" | "timer_gettime64" => self.get_timer(posix, call),
            "timer_getoverrun" => self.setting(posix).map(|_| self.timers.expirations(posix)),
            "timer_delete" => Ok(self.timers.all.remove(&posix).map(|_| 0).ok_or(EINVAL)?),
            "timerfd_create" => {
                let id = Rc::new(TimerId::Descriptor(self.timers.new_number()?));
                let mut timer = Timer::new(self.clock_named(a)?, 0);
                timer.owner = Some(Rc::downgrade(&id));
                self.timers.all.insert(*id, timer);
                self.files
                    .open(Contents::Timer(id), b as i32 | libc::O_RDWR)
            }
            "timerfd_settime" | "timerfd_settime64" => self.set_timer(self.timer_behind(a)?, call),
            "timerfd_gettime" | "timerfd_gettime64" => self.get_timer(self.timer_behind(a)?, call),
            _ => self.call_on_mappings(call),
        }
    }

    fn interval_timer(&mut self, which: u32) -> Outcome<TimerId> {
        let timer = match which as i32 {
            libc::ITIMER_REAL => Timer::new(Clock::Monotonic, SIGALRM),
            libc::ITIMER_VIRTUAL => Timer::new(Clock::Process, libc::SIGVTALRM),
            libc::ITIMER_PROF => Timer::new(Clock::Process, libc::SIGPROF),
            _ => return Err(EINVAL.into()),
        };
        let id = TimerId::Interval(which);
        self.timers.all.entry(id).or_insert(timer);
        Ok(id)
    }

    fn timer_behind(&self, descriptor: u64) -> Outcome<TimerId> {
        match &self.files.get(descriptor)?.contents {
            Contents::Timer(id) => Ok(**id),
            _ => Err(EINVAL.into()),
        }
    }

    fn create_timer(&mut self, clock: Clock, event: u64, result: u64) -> Outcome {
        let number = self.timers.new_number()?;
        let mut timer = Timer::new(clock, SIGALRM);
        timer.value = number.into();
        if event != 0 {
            let word = self.cpu.word_size();
            timer.value = self.number(event, word)?;
            let [signal, how, thread] = self.numbers(event + word, 4)?;
            timer.signal = signal as i32;
            match how as i32 {
                libc::SIGEV_NONE => timer.signal = 0,
                _ if !(1..=64).contains(&signal) => return Err(EINVAL.into()),
                libc::SIGEV_THREAD_ID => timer.thread = Some(thread as u32),
                _ => {}
            }
        }
        self.put(result, &self.cpu.byte_order().word(number))?;
        self.timers.all.insert(TimerId::Posix(number), timer);
        Ok(0)
    }

    /// The interval, and the time left.
    fn setting(&self, id: TimerId) -> Outcome<[Duration; 2]> {
        let timer = self.timers.all.get(&id).ok_or(EINVAL)?;
        Ok([timer.interval, self.time_to(timer).unwrap_or_default()])
    }

    fn read_setting(&self, address: u64, len: u64, unit_ns: u64) -> Outcome<[Duration; 2]> {
        if address == 0 {
            return Ok([Duration::ZERO; 2]);
        }
        let interval = self.read_time(address, len, unit_ns)?;
        Ok([interval, self.read_time(address + 2 * len, len, unit_ns)?])
    }

    fn get_timer(&mut self, id: TimerId, call: Call) -> Outcome {
        let setting = self.setting(id)?.map(timespec).concat();
        self.put_numbers(call.arguments[1], call.time_len, &setting)
    }

    fn set_timer(&mut self, id: TimerId, call: Call) -> Outcome {
        let [_, flags, new, old, ..] = call.arguments;
        let before = self.setting(id)?.map(timespec).concat();
        let [interval, first] = self.read_setting(new, call.time_len, 1)?;
        self.arm(id, interval, first, flags as i32 & libc::TIMER_ABSTIME != 0);
        self.put_numbers(old, call.time_len, &before)
    }

    /// A `first` of zero stops the timer.
    fn arm(&mut self, id: TimerId, interval: Duration, first: Duration, is_absolute: bool) {
        let mut timer = self.timers.all[&id].clone();
        let base = if is_absolute {
            Duration::ZERO
        } else {
            self.time(timer.clock)
        };
        timer.next = (!first.is_zero()).then(|| base.saturating_add(first));
        timer.interval = interval;
        timer.count = 0;
        self.timers.all.insert(id, timer);
    }

    fn time_to(&self, timer: &Timer) -> Option<Duration> {
        Some(timer.next?.saturating_sub(self.time(timer.clock)))
    }

    pub fn time_to_next_timer(&self) -> Option<Duration> {
        let runs_now =
            |timer: &&Timer| !matches!(timer.clock, Clock::Thread(id) if id != self.current);
        let timers = self.timers.all.values().filter(runs_now);
        timers.filter_map(|timer| self.time_to(timer)).min()
    }

    /// When the first timer expires if nothing runs meanwhile.
    pub fn next_wall_timer(&self) -> Option<Duration> {
        let timers = self
            .timers
            .all
            .values()
            .filter(|timer| timer.clock.is_wall());
        let left = timers.filter_map(|timer| self.time_to(timer)).min()?;
        Some(self.clock.saturating_add(left))
    }

    pub fn fire_timers(&mut self) {
        let is_open = |timer: &Timer| {
            timer
                .owner
                .as_ref()
                .is_none_or(|one| one.strong_count() > 0)
        };
        self.timers.all.retain(|_, timer| is_open(timer));
        let all = self.timers.all.iter();
        let due = all.filter(|(_, timer)| self.time_to(timer) == Some(Duration::ZERO));
        for (id, mut timer) in Vec::from_iter(due.map(|(id, timer)| (*id, timer.clone()))) {
            let now = self.time(timer.clock);
            let late_ns = (now - timer.next.take().unwrap_or(now)).as_nanos();
            let mut missed = 0;
            if !timer.interval.is_zero() {
                missed = (late_ns / timer.interval.as_nanos()) as u64;
                let into_period =
                    Duration::from_nanos((late_ns % timer.interval.as_nanos()) as u64);
                timer.next = Some(now.saturating_add(timer.interval) - into_period);
            }
            if timer.signal == 0 {
                timer.count = timer.count.saturating_add(missed + 1);
            } else {
                self.signal_expiry(id, &timer, missed);
            }
            self.timers.all.insert(id, timer);
        }
    }

    /// A timer has at most one signal pending, which counts the later expirations.
    fn signal_expiry(&mut self, id: TimerId, timer: &Timer, missed: u64) {
        let mut pending = self.queue(timer.thread).into_iter().flatten();
        if let Some(signal) = pending.find(|signal| signal.timer() == Some(id))
            && let Cause::Timer { overrun, .. } = &mut signal.cause
        {
            *overrun = overrun.saturating_add(missed + 1);
            return;
        }
        let code = if matches!(id, TimerId::Posix(_)) {
            libc::SI_TIMER
        } else {
            SI_KERNEL
        };
        let cause = Cause::Timer {
            id,
            value: timer.value,
            overrun: missed,
        };
        // A thread that has exited gets nothing.
        let _ = self.send(timer.thread, Signal::new(timer.signal, code, cause));
    }

    /// A handler has returned, and unblocked these signals. If a periodic timer has expired again
    /// meanwhile, its period starts afresh. Otherwise a profiler's handler, which on this slow CPU
    /// takes longer than the period, would be all that ever ran.
    pub fn postpone_timers(&mut self, unblocked: u64) {
        let all = self.timers.all.iter();
        let periodic = all.filter(|(_, timer)| {
            let is_periodic = timer.next.is_some() && !timer.interval.is_zero();
            is_periodic && timer.signal != 0 && bit(timer.signal) & unblocked != 0
        });
        for (id, timer) in Vec::from_iter(periodic.map(|(id, timer)| (*id, timer.clone()))) {
            if let Some(queue) = self.queue(timer.thread)
                && let Some(index) = queue.iter().position(|signal| signal.timer() == Some(id))
            {
                queue.remove(index);
                self.arm(id, timer.interval, timer.interval, false);
            }
        }
    }
}
