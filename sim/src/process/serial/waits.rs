//! The calls in which tasks wait, and their deadlines.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use understudy_model::machine::timers::Deadlines;

use super::calls::Next;
use super::{Executor, Machine};
use crate::process::arch::Registers;
use crate::process::syscall::{Awaited, Direction, Restart, Timeout};
use crate::process::{Call, Handled, Memory, Pid, Service, Sysno};

/// Up to so many tasks that wait on the host are all tried again after anything that could wake one. With more, that would
/// take quadratic time, so it is left until no task can run.
const EAGER_RETRIES_MAX: usize = 32;

pub type FileId = (u64, u64);

/// What a task waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Time,
    Futex,
    Service,
    Child,
    Signal,
    /// Any of several.
    Descriptors,
    Stream(FileId, Direction),
    /// The other end of a FIFO, to open it.
    Fifo(FileId, Direction),
    Connection,
    FileLock(FileId),
    Semaphore,
    MessageQueue,
}

impl Subject {
    /// Whether the machine itself says when the wait is over. Any other call is tried again.
    fn is_emulated(self) -> bool {
        matches!(self, Self::Time | Self::Futex)
    }

    /// Whether it can end without the machine being told.
    fn needs_retries(self) -> bool {
        !matches!(
            self,
            Self::Time | Self::Futex | Self::Service | Self::Child | Self::Signal
        )
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Time | Self::Signal => "waits for a signal",
            Self::Futex => "waits for another thread, on a futex",
            Self::Service => "waits",
            Self::Child => "waits for a child",
            Self::Descriptors => "waits for one of its descriptors",
            Self::Stream(_, Direction::In) => "waits to read",
            Self::Stream(_, Direction::Out) => "waits to write",
            Self::Fifo(..) => "waits for the other end of a FIFO",
            Self::Connection => "waits for a connection",
            Self::FileLock(_) => "waits for a lock on a file",
            Self::Semaphore => "waits for a semaphore",
            Self::MessageQueue => "waits for a queue of messages",
        }
    }
}

/// How a call would wait.
#[derive(Clone, Copy)]
pub struct Terms {
    pub subject: Subject,
    /// One that is among the call's arguments.
    pub timeout: Option<Timeout>,
    /// One that belongs to its socket.
    pub socket_timeout: Option<Duration>,
    /// What it returns when its time is up.
    pub expired: i64,
}

impl Terms {
    pub fn endless(subject: Subject) -> Self {
        Self::timed(subject, None, 0)
    }

    pub fn timed(subject: Subject, timeout: Option<Timeout>, errno: i32) -> Self {
        Self {
            subject,
            timeout,
            socket_timeout: None,
            expired: (-errno).into(),
        }
    }
}

#[derive(Clone)]
pub struct Wait {
    pub terms: Terms,
    /// As they were at the call.
    pub registers: Registers,
    pub restart: Restart,
    deadline: Option<Duration>,
    /// Of a wait that the machine has ended.
    pub result: Option<i64>,
    /// How much of a transfer has been done.
    pub transferred: usize,
    /// The task is on its way back to its call, taking any signal as it goes, and is to stay there.
    pub is_returning: bool,
    /// The service wants to be asked again.
    pub is_woken: bool,
}

impl Wait {
    pub fn is_due(&self, now: Duration) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now)
    }
}

/// What has come of trying a call.
pub enum Attempt {
    Done(i64),
    TimedOut(i64),
    Waits,
}

#[derive(Clone, Default)]
pub struct Waits {
    by_task: HashMap<Pid, Wait>,
    deadlines: Deadlines<Pid>,
    /// The tasks that wait on the host, with the count of changes when each last tried.
    on_host: BTreeMap<Pid, u64>,
    by_file: BTreeSet<(FileId, Pid)>,
    /// Counts whatever could have woken one of them.
    changes: u64,
    all_retried_at: u64,
}

impl Waits {
    pub fn get(&self, task: Pid) -> Option<&Wait> {
        self.by_task.get(&task)
    }

    pub fn get_mut(&mut self, task: Pid) -> Option<&mut Wait> {
        self.by_task.get_mut(&task)
    }

    pub fn deadline_of(&self, task: Pid) -> Option<Duration> {
        self.get(task)?.deadline
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        self.deadlines.next()
    }

    pub fn pop_due(&mut self, now: Duration) -> Option<Pid> {
        self.deadlines.pop_due(now)
    }

    pub fn note_change(&mut self) {
        self.changes += 1;
    }

    pub fn are_few(&self) -> bool {
        self.on_host.len() <= EAGER_RETRIES_MAX
    }

    pub fn may_be_over(&self) -> bool {
        !self.on_host.is_empty() && self.all_retried_at != self.changes
    }

    /// The tasks that have not tried since the last change.
    pub fn take_stale(&mut self) -> Vec<Pid> {
        if !self.may_be_over() {
            return Vec::new();
        }
        self.all_retried_at = self.changes;
        let stale = self
            .on_host
            .iter()
            .filter(|(_, tried_at)| **tried_at != self.changes);
        stale.map(|(task, _)| *task).collect()
    }

    pub fn on_host(&self) -> impl Iterator<Item = (Pid, Subject)> {
        self.on_host
            .keys()
            .map(|task| (*task, self.by_task[task].terms.subject))
    }

    pub fn on_file(&self, file: FileId) -> Vec<Pid> {
        self.by_file
            .range((file, 0)..=(file, Pid::MAX))
            .map(|(_, task)| *task)
            .collect()
    }

    fn insert(&mut self, task: Pid, wait: Wait) {
        if let Subject::Stream(file, _) | Subject::Fifo(file, _) = wait.terms.subject {
            self.by_file.insert((file, task));
        }
        self.deadlines.set(task, wait.deadline);
        self.by_task.insert(task, wait);
    }

    pub fn remove(&mut self, task: Pid) -> Option<Wait> {
        let wait = self.by_task.remove(&task)?;
        if let Subject::Stream(file, _) | Subject::Fifo(file, _) = wait.terms.subject {
            self.by_file.remove(&(file, task));
        }
        self.on_host.remove(&task);
        self.deadlines.set(task, None);
        Some(wait)
    }
}

impl Machine {
    /// Returns the task's wait, which begins now unless it is being continued.
    pub(super) fn begin_wait(&mut self, call: &Call, terms: Terms, restart: Restart) -> &mut Wait {
        if self.waits.get(call.tid).is_none() {
            if let Some(timeout) = terms.timeout
                && timeout.absolute.is_some()
            {
                self.clock_uses += 1;
            }
            let socket_deadline = terms
                .socket_timeout
                .map(|span| self.clock.instant(span, None));
            let wait = Wait {
                terms,
                registers: call.registers,
                restart,
                deadline: self.clock.deadline(terms.timeout).or(socket_deadline),
                result: None,
                transferred: 0,
                is_returning: false,
                is_woken: false,
            };
            self.waits.insert(call.tid, wait);
        }
        if terms.subject.needs_retries() {
            self.waits.on_host.insert(call.tid, self.waits.changes);
        }
        let wait = self.waits.get_mut(call.tid).expect("it has just been made");
        wait.restart = restart;
        wait
    }

    /// Forgets a task's wait, and tells it how much time was left.
    pub(super) fn end_wait(&mut self, task: Pid, memory: &impl Memory) {
        self.futexes.leave(task);
        let Some(wait) = self.waits.remove(task) else {
            return;
        };
        if let (Some(timeout), Some(deadline)) = (wait.terms.timeout, wait.deadline)
            && let Some(unit) = timeout.unit
        {
            let left = deadline.saturating_sub(self.clock.now());
            // A sleep that is over leaves its remainder alone, and the kernel ignores one that it cannot write.
            if wait.terms.subject != Subject::Time || !left.is_zero() {
                let _ = unit.write(memory, timeout.remainder, left);
            }
        }
    }

    /// Ends an emulated wait with this result.
    pub(super) fn settle_wait(&mut self, task: Pid, result: i64) {
        self.futexes.leave(task);
        self.waits.deadlines.set(task, None);
        if let Some(wait) = self.waits.get_mut(task) {
            wait.result = Some(result);
        }
    }

    pub(super) fn expire_wait(&mut self, task: Pid) {
        if let Some(terms) = self.waits.get(task).map(|wait| wait.terms)
            && terms.subject.is_emulated()
            && self.waits.by_task[&task].result.is_none()
        {
            self.settle_wait(task, terms.expired);
        }
        self.tasks.wake(task);
    }

    /// For a call that the machine or the service has made wait.
    pub(super) fn park(&mut self, call: &Call, terms: Terms, restart: Restart) -> Next {
        self.begin_wait(call, terms, restart);
        self.continue_emulated_wait(call.tid)
            .unwrap_or_else(|| self.stay(call.tid))
    }

    /// `None` if the task's call is to be made, or tried again.
    pub(super) fn continue_emulated_wait(&self, task: Pid) -> Option<Next> {
        let wait = self.waits.get(task)?;
        let is_left_alone = wait.terms.subject == Subject::Service && !wait.is_woken;
        if !wait.terms.subject.is_emulated() && !is_left_alone {
            return None;
        }
        Some(match wait.result {
            Some(result) => Next::Return(result),
            None => self.stay(task),
        })
    }

    fn stay(&self, task: Pid) -> Next {
        if self.tasks[task].may_have_signal {
            Next::TakeSignals
        } else {
            Next::Park
        }
    }

    /// Makes a call that may wait, and begins or continues its wait if it would.
    pub(super) fn attempt(
        &mut self,
        call: &mut Call,
        number: Sysno,
        mut arguments: [u64; 6],
        terms: Terms,
    ) -> Handled<Attempt> {
        if let Some(timeout) = terms.timeout {
            if timeout.is_poll() {
                return call.make(number, &arguments).map(Attempt::Done);
            }
            arguments[timeout.argument] = timeout.endless_argument();
        }
        let result = call.attempt(number, &arguments)?;
        let Some(restart) = Restart::of(result) else {
            return Ok(Attempt::Done(result));
        };
        let now = self.clock.now();
        if self.begin_wait(call, terms, restart).is_due(now) {
            return Ok(Attempt::TimedOut(terms.expired));
        }
        Ok(Attempt::Waits)
    }
}

impl<S: Service> Executor<'_, S> {
    pub(super) fn on_wait(
        &mut self,
        call: &mut Call,
        awaited: Awaited,
        timeout: Option<Timeout>,
    ) -> Handled<Next> {
        let timed = |subject, errno| Terms::timed(subject, timeout, errno);
        let terms = match awaited {
            Awaited::Time if timeout.is_some_and(|timeout| timeout.is_poll()) => {
                return Ok(self.on_yield(call.tid));
            }
            Awaited::Time => {
                return Ok(self
                    .machine
                    .park(call, timed(Subject::Time, 0), Restart::IfUnhandled));
            }
            Awaited::HostClock => return Ok(Next::Pass),
            Awaited::AsynchronousIo
                if self.machine.tasks.process_of(call.tid).transfers_in_flight > 0 =>
            {
                // A disk answers by itself, so this is waited for as a computation is.
                let collected = call.perform(call.arguments())?;
                let in_flight = &mut self
                    .machine
                    .tasks
                    .process_of_mut(call.tid)
                    .transfers_in_flight;
                *in_flight = in_flight.saturating_sub(collected);
                return Ok(Next::Return(collected as i64));
            }
            Awaited::AsynchronousIo => timed(Subject::Descriptors, 0),
            Awaited::Child(wait) => return self.wait_for_child(call, wait),
            Awaited::Poll { count: 0, .. } | Awaited::Select { count: 0, .. } | Awaited::Signal => {
                let errno = if matches!(awaited, Awaited::Signal) {
                    libc::EAGAIN
                } else {
                    0
                };
                timed(Subject::Signal, errno)
            }
            Awaited::Poll { .. } | Awaited::Select { .. } | Awaited::Epoll { .. } => {
                timed(Subject::Descriptors, 0)
            }
            Awaited::Semaphore => timed(Subject::Semaphore, libc::EAGAIN),
            Awaited::MessageQueue => timed(Subject::MessageQueue, libc::ETIMEDOUT),
        };
        self.record_poll(call, awaited);
        match self
            .machine
            .attempt(call, call.number, call.arguments(), terms)?
        {
            Attempt::Done(result) => {
                if result > 0 && matches!(awaited, Awaited::Epoll { .. }) {
                    self.service
                        .polled(call.tid, call, awaited, result as usize);
                }
                if result == terms.expired {
                    self.machine.tasks[call.tid].effort.count_poll();
                } else if terms.subject != Subject::Descriptors {
                    self.machine.waits.note_change();
                }
                Ok(Next::Return(result))
            }
            Attempt::TimedOut(result) => {
                if let Awaited::Select { count, sets } = awaited {
                    for set in sets.into_iter().filter(|set| *set != 0) {
                        call.write(set, &vec![0; count.div_ceil(64) * 8])?;
                    }
                }
                Ok(Next::Return(result))
            }
            Attempt::Waits => Ok(Next::TakeSignals),
        }
    }

    pub(super) fn on_yield(&mut self, task: Pid) -> Next {
        self.machine.tasks[task].effort.count_yield();
        Next::Yield
    }
}
