//! `alarm`, `setitimer`, POSIX timers and `timerfd`, in virtual time.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::mem::offset_of;
use std::os::unix::fs::OpenOptionsExt;
use std::rc::Rc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use understudy_model::machine::timers::{Deadlines, IntervalTimer};

use super::clock::VirtualClock;
use crate::process::syscall::{Clock, TimerCall, TimerName, Unit};
use crate::process::tracer::Tracer;
use crate::process::{Call, Halt, Handled, HostFile, Memory, Pid, Sysno, signals};

/// The kernel numbers the timers on CPU time, from zero.
const FIRST_POSIX_ID: i32 = 1 << 20;
const SIGNAL_MAX: i32 = 64;
/// The size of what a read of a `timerfd` gives.
pub const COUNT_LEN: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    /// A process's `ITIMER_REAL`.
    Alarm(Pid),
    Posix(Pid, i32),
    /// By the id of its pipe.
    Descriptor((u64, u64)),
}

#[derive(Clone)]
enum Action {
    Nothing,
    Alarm,
    Signal {
        thread: Option<Pid>,
        signal: i32,
        value: u64,
    },
    /// A `timerfd` is a pipe, which has something to read from the first expiration until the count is read.
    Fill {
        pipe: Rc<File>,
        is_full: bool,
    },
}

#[derive(Clone)]
struct Timer {
    setting: IntervalTimer,
    clock: Clock,
    action: Action,
    /// Those that have not been reported.
    expirations: u64,
    /// What `timer_getoverrun` gives.
    overruns: i32,
}

impl Timer {
    fn new(clock: Clock, action: Action) -> Self {
        Self {
            setting: IntervalTimer::default(),
            clock,
            action,
            expirations: 0,
            overruns: 0,
        }
    }
}

/// Who may be able to go on after a timer has expired.
pub enum Expired {
    Nobody,
    Process(Pid),
    Thread(Pid),
    Readers,
}

#[derive(Clone, Default)]
pub struct Timers {
    timers: BTreeMap<Key, Timer>,
    deadlines: Deadlines<Key>,
    posix_made: i32,
    /// How many timers there may be before closed descriptors are looked for.
    room: usize,
}

impl Timers {
    pub fn is_empty(&self) -> bool {
        self.timers.is_empty()
    }

    pub fn next(&self) -> Option<Duration> {
        self.deadlines.next()
    }

    /// `None` for a timer on CPU time, which is left to the kernel.
    pub fn answer(
        &mut self,
        call: &mut Call,
        request: TimerCall,
        clock: &VirtualClock,
    ) -> Handled<Option<i64>> {
        let now = clock.now();
        let result = match request {
            TimerCall::Alarm(seconds) => self.set_alarm(call.process, seconds, now),
            TimerCall::Create {
                clock: Clock::Cpu | Clock::Other,
                ..
            } => return Ok(None),
            TimerCall::Create { clock, event, id } => self.create_posix(call, clock, event, id)?,
            TimerCall::CreateDescriptor { clock, flags } => {
                self.create_descriptor(call, clock, flags)?
            }
            TimerCall::Set {
                timer,
                is_absolute,
                new,
                old,
            } => {
                let Some(key) = self.find(call, timer) else {
                    return Ok(None);
                };
                let origin = is_absolute.then_some(self.timers[&key].clock);
                let setting = read_setting(call, key, new, |time| clock.instant(time, origin))?;
                self.write_setting(call, key, old, now)?;
                self.empty_pipe(call, key, timer)?;
                self.set(key, setting);
                0
            }
            TimerCall::Get { timer, old } => {
                let Some(key) = self.find(call, timer) else {
                    return Ok(None);
                };
                self.write_setting(call, key, old, now)?;
                0
            }
            TimerCall::CountOverruns(id) => match self.timers.get(&Key::Posix(call.process, id)) {
                Some(timer) => timer.overruns.into(),
                None => return Ok(None),
            },
            TimerCall::Delete(id) => match self.remove(Key::Posix(call.process, id)) {
                Some(_) => 0,
                None => return Ok(None),
            },
        };
        Ok(Some(result))
    }

    fn find(&mut self, call: &Call, name: TimerName) -> Option<Key> {
        let key = match name {
            TimerName::Interval(libc::ITIMER_REAL) => return Some(self.alarm_of(call.process)),
            TimerName::Interval(_) => return None,
            TimerName::Posix(id) => Key::Posix(call.process, id),
            TimerName::Descriptor(fd) => Key::Descriptor(call.descriptor(fd)?.id),
        };
        self.timers.contains_key(&key).then_some(key)
    }

    fn alarm_of(&mut self, process: Pid) -> Key {
        let key = Key::Alarm(process);
        self.timers
            .entry(key)
            .or_insert_with(|| Timer::new(Clock::Monotonic, Action::Alarm));
        key
    }

    fn set(&mut self, key: Key, setting: IntervalTimer) {
        if let Some(timer) = self.timers.get_mut(&key) {
            timer.setting = setting;
            timer.expirations = 0;
            let is_silent = matches!(timer.action, Action::Nothing);
            self.deadlines
                .set(key, setting.expiry.filter(|_| !is_silent));
        }
    }

    fn remove(&mut self, key: Key) -> Option<Timer> {
        self.deadlines.set(key, None);
        self.timers.remove(&key)
    }

    fn write_setting(&self, call: &Call, key: Key, address: u64, now: Duration) -> Handled<()> {
        if address == 0 {
            return Ok(());
        }
        let setting = self.timers[&key].setting;
        unit_of(key).write(call, address, setting.interval)?;
        unit_of(key).write(call, address + Unit::LEN, setting.remaining(now))
    }

    /// Returns the seconds that were left, rounded as `alarm_setitimer` does.
    fn set_alarm(&mut self, process: Pid, seconds: u32, now: Duration) -> i64 {
        let key = self.alarm_of(process);
        let left = self.timers[&key].setting.remaining(now);
        let setting = IntervalTimer {
            expiry: (seconds > 0).then(|| now + Duration::from_secs(seconds.into())),
            interval: Duration::ZERO,
        };
        self.set(key, setting);
        let rounds_up = left.subsec_millis() >= 500 || (left.as_secs() == 0 && !left.is_zero());
        left.as_secs() as i64 + i64::from(rounds_up)
    }

    fn create_posix(
        &mut self,
        call: &Call,
        clock: Clock,
        event: u64,
        id_address: u64,
    ) -> Handled<i64> {
        let id = FIRST_POSIX_ID + self.posix_made;
        let action = if event == 0 {
            Action::Signal {
                thread: None,
                signal: libc::SIGALRM,
                value: id as u64,
            }
        } else {
            read_action(call, event)?
        };
        call.put(id_address, id)?;
        self.posix_made += 1;
        self.timers
            .insert(Key::Posix(call.process, id), Timer::new(clock, action));
        Ok(0)
    }

    fn create_descriptor(&mut self, call: &mut Call, clock: Clock, flags: i32) -> Handled<i64> {
        if matches!(clock, Clock::Cpu | Clock::Other)
            || flags & !(libc::O_CLOEXEC | libc::O_NONBLOCK) != 0
        {
            return Err(Halt::Errno(libc::EINVAL));
        }
        self.forget_closed_descriptors();
        let scratch = call.scratch()?;
        call.inject(Sysno::pipe2, &[scratch, flags as u64])?;
        let [reader, writer]: [i32; 2] = call.get(scratch)?;
        let path = call.proc_fs().descriptor_path(call.tid, writer);
        let pipe = OpenOptions::new()
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path);
        call.inject(Sysno::close, &[writer as u64])?;
        let (Ok(pipe), Some(file)) = (pipe, call.descriptor(reader)) else {
            call.inject(Sysno::close, &[reader as u64])?;
            return Err(Halt::Errno(libc::ENFILE));
        };
        let action = Action::Fill {
            pipe: Rc::new(pipe),
            is_full: false,
        };
        self.timers
            .insert(Key::Descriptor(file.id), Timer::new(clock, action));
        Ok(reader.into())
    }

    /// Each costs the supervisor a descriptor of its own.
    fn forget_closed_descriptors(&mut self) {
        if self.timers.len() < self.room {
            return;
        }
        let has_no_reader = |timer: &Timer| {
            let Action::Fill { pipe, .. } = &timer.action else {
                return false;
            };
            let mut polled = [PollFd::new(pipe, PollFlags::empty())];
            rustix::event::poll(&mut polled, Some(&Timespec::default())) == Ok(1)
        };
        let closed = self.timers.iter().filter(|(_, timer)| has_no_reader(timer));
        for key in Vec::from_iter(closed.map(|(key, _)| *key)) {
            self.remove(key);
        }
        self.room = self.timers.len() * 5 / 4 + 16;
    }

    fn empty_pipe(&mut self, call: &mut Call, key: Key, name: TimerName) -> Handled<()> {
        if let (Some(timer), TimerName::Descriptor(fd)) = (self.timers.get_mut(&key), name)
            && let Action::Fill { is_full, .. } = &mut timer.action
            && std::mem::take(is_full)
        {
            let scratch = call.scratch()?;
            call.inject(Sysno::read, &[fd as u64, scratch, COUNT_LEN as u64])?;
        }
        Ok(())
    }

    pub fn is_descriptor(&self, file: &HostFile) -> bool {
        self.timers.contains_key(&Key::Descriptor(file.id))
    }

    /// For a `timerfd` whose pipe has just been read: the count that belongs in the buffer.
    pub fn take_count(&mut self, file: &HostFile, now: Duration) -> Option<u64> {
        let key = Key::Descriptor(file.id);
        let timer = self.timers.get_mut(&key)?;
        if let Action::Fill { is_full, .. } = &mut timer.action {
            *is_full = false;
        }
        let count = std::mem::take(&mut timer.expirations) + timer.setting.forward(now);
        self.deadlines.set(key, timer.setting.expiry);
        Some(count)
    }

    /// POSIX timers end with an exec. The alarm ends only with its process.
    pub fn on_exec(&mut self, process: Pid) {
        let own = self
            .timers
            .range(Key::Posix(process, 0)..=Key::Posix(process, i32::MAX));
        for key in Vec::from_iter(own.map(|(key, _)| *key)) {
            self.remove(key);
        }
    }

    pub fn on_exit(&mut self, process: Pid) {
        self.on_exec(process);
        self.remove(Key::Alarm(process));
    }

    /// Has one timer expire, if one is due.
    pub fn expire_next(&mut self, tracer: &Tracer, now: Duration) -> Option<Expired> {
        let key = self.deadlines.pop_due(now)?;
        let timer = self.timers.get_mut(&key)?;
        timer.expirations += timer.setting.forward(now);
        if let Action::Fill { pipe, is_full } = &mut timer.action {
            // Further expirations change nothing that can be seen until the count is read.
            *is_full = (&**pipe).write_all(&[0; COUNT_LEN]).is_ok();
            return Some(Expired::Readers);
        }
        self.deadlines.set(key, timer.setting.expiry);
        Some(match (key, &timer.action) {
            (Key::Alarm(process), _) => {
                tracer.tracee(process).signal(libc::SIGALRM);
                Expired::Process(process)
            }
            (
                Key::Posix(process, id),
                &Action::Signal {
                    thread,
                    signal,
                    value,
                },
            ) => {
                let target = tracer.thread(thread.unwrap_or(process));
                let status = tracer.proc_fs.status(thread.unwrap_or(process));
                // A timer has one signal queued at most, and counts the rest as overruns.
                let is_queued = status.is_some_and(|status| {
                    (status.sigpnd | status.shdpnd) & signals::bit(signal) != 0
                });
                let Some(target) =
                    target.filter(|_| !is_queued || timer.setting.interval.is_zero())
                else {
                    timer.overruns = timer
                        .overruns
                        .saturating_add(std::mem::take(&mut timer.expirations) as i32);
                    return Some(Expired::Nobody);
                };
                timer.overruns =
                    (std::mem::take(&mut timer.expirations) - 1).min(i32::MAX as u64) as i32;
                let receiver = thread.map(|_| target.tracee);
                tracer
                    .tracee(process)
                    .signal_as_timer(receiver, signal, id, timer.overruns, value);
                thread.map_or(Expired::Process(process), Expired::Thread)
            }
            _ => Expired::Nobody,
        })
    }
}

fn unit_of(key: Key) -> Unit {
    if matches!(key, Key::Alarm(_)) {
        Unit::Microseconds
    } else {
        Unit::Nanoseconds
    }
}

fn read_setting(
    call: &Call,
    key: Key,
    address: u64,
    instant: impl Fn(Duration) -> Duration,
) -> Handled<IntervalTimer> {
    if address == 0 && matches!(key, Key::Alarm(_)) {
        return Ok(IntervalTimer::default());
    }
    let interval = unit_of(key).read(call, address)?;
    let first = unit_of(key).read(call, address + Unit::LEN)?;
    Ok(IntervalTimer {
        expiry: (!first.is_zero()).then(|| instant(first)),
        interval,
    })
}

/// From a `sigevent`, as `good_sigevent` checks it.
fn read_action(call: &Call, event: u64) -> Handled<Action> {
    let field = |offset: usize| call.get::<i32>(event + offset as u64);
    let signal = field(offset_of!(libc::sigevent, sigev_signo))?;
    let thread = match field(offset_of!(libc::sigevent, sigev_notify))? {
        libc::SIGEV_NONE => return Ok(Action::Nothing),
        libc::SIGEV_SIGNAL | libc::SIGEV_THREAD => None,
        libc::SIGEV_THREAD_ID => {
            let named = field(offset_of!(libc::sigevent, sigev_notify_thread_id))?;
            Some(call.thread_named(named as Pid))
        }
        _ => return Err(Halt::Errno(libc::EINVAL)),
    };
    let is_stranger = |thread| {
        call.tracer
            .thread(thread)
            .is_none_or(|found| found.process != call.process)
    };
    if !(1..=SIGNAL_MAX).contains(&signal) || thread.is_some_and(is_stranger) {
        return Err(Halt::Errno(libc::EINVAL));
    }
    Ok(Action::Signal {
        thread,
        signal,
        value: call.get(event + offset_of!(libc::sigevent, sigev_value) as u64)?,
    })
}
