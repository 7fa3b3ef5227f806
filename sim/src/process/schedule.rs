//! What happens next: an event, a thread's turn, or a jump of the virtual clock.

use std::io;
use std::time::{Duration, Instant};

use super::tracee::{self, Event, Tid};
use super::{Service, Supervisor, Task};

/// A thread no longer holds up the others once it has computed for so many hundredths of a second
/// without a trapped call, or has kept the supervisor at work for [`PATIENCE`] while they wait.
const SILENT_TICKS: u64 = 5;
/// Also how long the clock keeps to real time for a thread that computes in silence.
const PATIENCE: Duration = Duration::from_secs(1);
/// The most that the clock moves at once while it does.
const STRIDE: Duration = Duration::from_millis(1);
/// A thread that gets no core is waited for, and the caller's limits are asked this often meanwhile.
const LIMITS_INTERVAL: Duration = Duration::from_secs(30);
/// The longest sleep between two looks at a thread.
const SLEEP_MAX: Duration = Duration::from_millis(50);
/// An answer that finds the supervisor awake is several times faster.
const ALERTNESS: Duration = Duration::from_micros(150);

impl Supervisor {
    pub(super) fn step(&mut self, service: &mut impl Service) -> io::Result<()> {
        let is_waited_for = self.clock.is_some()
            && self.awaited.pid.is_some()
            && (!self.deferred.is_empty() || self.next_deadline(service).is_some());
        self.stalled_since = self.stalled_since.filter(|_| is_waited_for);
        if !self.backlog.is_empty() || !is_waited_for {
            self.collect(self.backlog.is_empty())?;
        } else {
            self.wait_for_calm(service)?;
        }
        // A parent must not hear of a death before the service has.
        let next = self
            .backlog
            .iter()
            .position(|(_, event)| matches!(event, Event::End(_)))
            .unwrap_or(0);
        if let Some((tid, event)) = self.backlog.remove(next) {
            if matches!(event, Event::End(_)) {
                self.backlog.retain(|(other, _)| *other != tid);
            }
            self.handle(tid, event, service)?;
        }
        self.follow(service);
        Ok(())
    }

    /// Does what the service has come to want.
    pub(super) fn follow(&mut self, service: &mut impl Service) {
        let mut orders = Vec::new();
        let cost = service.catch_up(self.now(), &mut orders);
        orders.into_iter().for_each(|order| self.obey(order));
        if let Some(clock) = &mut self.clock {
            clock.now += cost;
        }
    }

    /// Moves every event that there is to the backlog.
    fn collect(&mut self, blocks: bool) -> io::Result<()> {
        let (mut blocks, started) = (blocks, Instant::now());
        loop {
            let is_alert = blocks && self.clock.is_none() && started.elapsed() < ALERTNESS;
            match tracee::wait(blocks && !is_alert)? {
                Some(event) => self.backlog.push_back(event),
                None if is_alert => {
                    std::thread::yield_now();
                    continue;
                }
                None => return Ok(()),
            }
            // One thread has no second event, and the launcher's can wait.
            if self.tasks.len() == 1
                && self
                    .backlog
                    .back()
                    .is_some_and(|(tid, _)| *tid != self.launcher.pid)
            {
                return Ok(());
            }
            blocks = false;
        }
    }

    fn wait_for_calm(&mut self, service: &mut impl Service) -> io::Result<()> {
        let (started, mut calm_looks, mut watched) = (Instant::now(), 0, None);
        let stalled = *self.stalled_since.get_or_insert_with(own_cpu_time);
        loop {
            self.collect(false)?;
            if self.backlog.iter().any(|(tid, _)| {
                *tid != self.launcher.pid
                    && self
                        .tasks
                        .get(tid)
                        .is_none_or(|task| task.busy_since.is_none())
            }) {
                return Ok(());
            }
            // One thread can wake another between two glances, so it takes two looks at all.
            if calm_looks == 2.min(self.tasks.len()) {
                self.stalled_since = None;
                self.go_on(service);
                return Ok(());
            }
            let Some(restless) = self.first_restless() else {
                calm_looks += 1;
                continue;
            };
            calm_looks = 0;
            let waited = started.elapsed();
            let is_impatient = own_cpu_time() - stalled > PATIENCE;
            if waited < Duration::from_millis(2) && !is_impatient {
                std::thread::yield_now();
                continue;
            }
            // CPU time, since on a busy host a thread may only be waiting for its core.
            let used = status_of(restless).map_or(0, |(_, ticks)| ticks);
            let (_, before) = *watched.insert(
                watched
                    .filter(|(tid, _)| *tid == restless)
                    .unwrap_or((restless, used)),
            );
            if used >= before + SILENT_TICKS || is_impatient {
                self.tasks
                    .entry(restless)
                    .and_modify(|task| task.busy_since = Some(Instant::now()));
                if self.tasks.len() > 1 {
                    // It shares a core with the others. It may have ended since.
                    let _ = rustix::process::setpriority_process(
                        rustix::process::Pid::from_raw(restless as i32),
                        19,
                    );
                }
            } else if waited > LIMITS_INTERVAL {
                return Ok(());
            } else {
                std::thread::sleep((waited / 16).min(SLEEP_MAX));
            }
        }
    }

    /// A thread that can still do something, and is not known to be busy for long.
    fn first_restless(&mut self) -> Option<Tid> {
        let (epoch, borrowers) = (
            self.epoch,
            self.tasks.values().filter_map(|task| task.lent_to),
        );
        let borrowers = Vec::from_iter(borrowers.filter(|child| self.tasks.contains_key(child)));
        self.tasks
            .iter_mut()
            .filter(|(_, task)| task.asleep_at != Some(epoch))
            .find_map(|(tid, task)| {
                let state = status_of(*tid).map(|(state, _)| state);
                let is_calm = match state {
                    Some('S') => true,
                    Some('t' | 'Z') => task.is_inert,
                    Some('D') => task.lent_to.is_some_and(|child| borrowers.contains(&child)),
                    _ => false,
                };
                task.asleep_at = (is_calm && only_a_signal_wakes(task)).then_some(epoch);
                task.busy_since = task
                    .busy_since
                    .filter(|_| !is_calm && matches!(state, Some('R' | 'D' | 't')));
                (!is_calm && task.busy_since.is_none()).then_some(*tid)
            })
    }

    pub(super) fn next_deadline(&self, service: &impl Service) -> Option<Duration> {
        let alarms = self
            .alarms
            .iter()
            .filter_map(|process| Some(self.tasks.get(process)?.alarm?.deadline));
        alarms
            .chain(self.deadlines.first().map(|(deadline, ..)| *deadline))
            .chain(service.deadline())
            .min()
    }

    /// Ends a wait that is due, or else gives a turn, or else moves the clock.
    fn go_on(&mut self, service: &mut impl Service) {
        let (now, next) = (self.now(), self.next_deadline(service));
        if next.is_none_or(|next| next > now)
            && let Some((_, tid)) = self.deferred.pop_first()
        {
            self.tasks.entry(tid).and_modify(|task| {
                (task.is_inert, task.asleep_at, task.busy_since) = (false, None, None)
            });
            return self.handle_call(tid, true, service);
        }
        let (Some(clock), Some(next)) = (&mut self.clock, next) else {
            return;
        };
        let may_finish = self
            .tasks
            .values()
            .filter_map(|task| task.busy_since)
            .any(|since| since.elapsed() < PATIENCE);
        clock.now = now.max(if may_finish {
            next.min(now + STRIDE)
        } else {
            next
        });
        if may_finish {
            std::thread::sleep(clock.now - now);
        }
        let now = clock.now;
        if let Some(&(deadline, rank, tid)) = self
            .deadlines
            .first()
            .filter(|(deadline, ..)| *deadline <= now)
        {
            self.deadlines.remove(&(deadline, rank, tid));
            self.tasks
                .entry(tid)
                .and_modify(|task| (task.has_expired, task.asleep_at) = (true, None));
            return tracee::interrupt(tid);
        }
        for process in &self.alarms {
            let Some(task) = self.tasks.get_mut(process) else {
                continue;
            };
            if let Some(mut alarm) = task.alarm.take_if(|alarm| alarm.deadline <= now) {
                alarm.deadline = now + alarm.interval;
                task.alarm = Some(alarm).filter(|alarm| !alarm.interval.is_zero());
                tracee::signal(*process, libc::SIGALRM);
                self.epoch += 1;
            }
        }
    }
}

fn own_cpu_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn only_a_signal_wakes(task: &Task) -> bool {
    task.is_inert
        || task
            .replaced
            .is_some_and(|(_, wait)| wait.is_some_and(|wait| wait.is_sleep()))
}

/// Its state, and the hundredths of a second that it has run.
fn status_of(tid: Tid) -> Option<(char, u64)> {
    use std::io::Read;
    let mut start = [0; 256];
    let len = std::fs::File::open(format!("/proc/{tid}/task/{tid}/stat"))
        .ok()?
        .read(&mut start)
        .ok()?;
    let after_name = start.get(start[..len].iter().rposition(|byte| *byte == b')')? + 2..len)?;
    let fields = str::from_utf8(after_name).ok()?;
    Some((
        fields.chars().next()?,
        fields
            .split(' ')
            .skip(11)
            .take(2)
            .flat_map(str::parse::<u64>)
            .sum(),
    ))
}
