//! What happens next: an event, a thread's turn, or a jump of the virtual clock.

use std::io;
use std::time::{Duration, Instant};

use super::tracee::{self, Event, Tid};
use super::{Service, Supervisor, Task};

/// After so long without an event, a thread that computes no longer holds up the others.
const PATIENCE: Duration = Duration::from_millis(50);
/// An answer that finds the supervisor awake is several times faster.
const ALERTNESS: Duration = Duration::from_micros(150);

impl Supervisor {
    pub(super) fn step(&mut self, service: &mut impl Service) -> io::Result<()> {
        let is_waited_for = self.clock.is_some()
            && self.awaited.pid.is_some()
            && (!self.deferred.is_empty() || self.next_deadline(service).is_some());
        if !self.backlog.is_empty() || !is_waited_for {
            self.collect(self.backlog.is_empty())?;
        } else {
            self.wait_for_calm(service)?;
        }
        // A parent must not hear of a death before the service has.
        let next = self.backlog.iter().position(|(_, event)| matches!(event, Event::End(_))).unwrap_or(0);
        if let Some((tid, event)) = self.backlog.remove(next) {
            if matches!(event, Event::End(_)) {
                self.backlog.retain(|(other, _)| *other != tid);
            }
            self.handle(tid, event, service)?;
        }
        let mut orders = Vec::new();
        let cost = service.catch_up(self.now(), &mut orders);
        orders.into_iter().for_each(|order| self.obey(order));
        if let Some(clock) = &mut self.clock {
            clock.now += cost;
        }
        Ok(())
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
            if blocks && self.tasks.len() == 1 {
                return Ok(());
            }
            blocks = false;
        }
    }

    fn wait_for_calm(&mut self, service: &mut impl Service) -> io::Result<()> {
        let (started, mut calm_looks) = (Instant::now(), 0);
        loop {
            self.collect(false)?;
            let launcher = self.launcher.pid;
            if self.backlog.iter().any(|(tid, _)| *tid != launcher) {
                return Ok(());
            }
            // One thread can wake another between two glances, so it takes two looks at all.
            if calm_looks == 2.min(self.tasks.len()) || started.elapsed() > PATIENCE {
                self.go_on(service, (calm_looks == 0).then_some(PATIENCE));
                return Ok(());
            }
            calm_looks = if self.is_calm() { calm_looks + 1 } else { 0 };
            match started.elapsed() {
                _ if calm_looks > 0 => {}
                waited if waited < Duration::from_millis(2) => std::thread::yield_now(),
                waited => std::thread::sleep(waited / 16),
            }
        }
    }

    fn is_calm(&mut self) -> bool {
        let (epoch, lenders) = (self.epoch, Vec::from_iter(self.tasks.values().filter_map(|task| task.lent_to)));
        let lenders = Vec::from_iter(lenders.into_iter().filter(|child| self.tasks.contains_key(child)));
        self.tasks.iter_mut().all(|(tid, task)| {
            if task.asleep_at == Some(epoch) {
                return true;
            }
            let is_calm = match state_of(*tid) {
                Some(b'S') => true,
                Some(b't' | b'Z') => task.is_inert,
                Some(b'D') => task.lent_to.is_some_and(|child| lenders.contains(&child)),
                _ => false,
            };
            task.asleep_at = (is_calm && only_a_signal_wakes(task)).then_some(epoch);
            is_calm
        })
    }

    fn next_deadline(&self, service: &impl Service) -> Option<Duration> {
        let alarms = self.alarms.iter().filter_map(|process| Some(self.tasks.get(process)?.alarm?.deadline));
        alarms.chain(self.deadlines.first().map(|(deadline, ..)| *deadline)).chain(service.deadline()).min()
    }

    /// Ends a wait that is due, or else gives a turn, or else moves the clock, by at most `stride`.
    fn go_on(&mut self, service: &mut impl Service, stride: Option<Duration>) {
        let (now, next) = (self.now(), self.next_deadline(service));
        if next.is_none_or(|next| next > now)
            && let Some((_, tid)) = self.deferred.pop_first()
        {
            self.tasks.entry(tid).and_modify(|task| (task.is_inert, task.asleep_at) = (false, None));
            return self.handle_call(tid, true, service);
        }
        let (Some(clock), Some(next)) = (&mut self.clock, next) else { return };
        clock.now = now.max(stride.map_or(next, |stride| next.min(now + stride)));
        let now = clock.now;
        if let Some(&(deadline, rank, tid)) = self.deadlines.first().filter(|(deadline, ..)| *deadline <= now) {
            self.deadlines.remove(&(deadline, rank, tid));
            self.tasks.entry(tid).and_modify(|task| (task.has_expired, task.asleep_at) = (true, None));
            return tracee::interrupt(tid);
        }
        for process in &self.alarms {
            let Some(task) = self.tasks.get_mut(process) else { continue };
            if let Some(mut alarm) = task.alarm.take_if(|alarm| alarm.deadline <= now) {
                alarm.deadline = now + alarm.interval;
                task.alarm = Some(alarm).filter(|alarm| !alarm.interval.is_zero());
                tracee::signal(*process, libc::SIGALRM);
                self.epoch += 1;
            }
        }
    }
}

fn only_a_signal_wakes(task: &Task) -> bool {
    task.is_inert || task.replaced.is_some_and(|(_, wait)| wait.is_some_and(|wait| wait.is_sleep()))
}

fn state_of(tid: Tid) -> Option<u8> {
    use std::io::Read;
    let mut start = [0; 64];
    let len = std::fs::File::open(format!("/proc/{tid}/task/{tid}/stat")).ok()?.read(&mut start).ok()?;
    start.get(start[..len].iter().rposition(|byte| *byte == b')')? + 2).copied()
}
