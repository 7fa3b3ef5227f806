//! Signals, from their sending to the start of a handler.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{self, Break, Continue};

use libc::{SA_NODEFER, SA_RESETHAND, SA_RESTART, SIGKILL, SIGSEGV, SIGSTOP};
use understudy_model::ByteOrder::Little;
use understudy_model::cpu::Span;

use super::Ending;
use super::kernel::{Kernel, News, Outcome, PID, Record};
use super::timers::TimerId;
use super::traps::SI_KERNEL;

pub const SIGNAL_MAX: i32 = 64;
const FIRST_REALTIME: i32 = 32;
const PENDING_MAX: usize = 4096;
pub const INFO_LEN: usize = 128;
const DEFAULT: u64 = 0;
const IGNORE: u64 = 1;

/// The set of one signal.
pub const fn bit(number: i32) -> u64 {
    1 << (number - 1)
}

const UNBLOCKABLE: u64 = bit(SIGKILL) | bit(SIGSTOP);
/// Those that by default do nothing, or stop the program until something outside continues it.
const HARMLESS: u64 = bit(libc::SIGCHLD)
    | bit(libc::SIGCONT)
    | bit(libc::SIGURG)
    | bit(libc::SIGWINCH)
    | bit(SIGSTOP)
    | bit(libc::SIGTSTP)
    | bit(libc::SIGTTIN)
    | bit(libc::SIGTTOU);

#[derive(Clone)]
pub enum Cause {
    /// The program sent it, or a call of its own did.
    Sent,
    /// The program gave the whole `siginfo_t`.
    Queued(Vec<u8>),
    Timer {
        id: TimerId,
        value: u64,
        overrun: u64,
    },
    /// `vector` is the number of the CPU's exception.
    Fault {
        address: u64,
        vector: u32,
        is_write: bool,
    },
}

#[derive(Clone)]
pub struct Signal {
    pub number: i32,
    pub code: i32,
    pub cause: Cause,
}

impl Signal {
    pub fn new(number: i32, code: i32, cause: Cause) -> Self {
        Self {
            number,
            code,
            cause,
        }
    }

    pub fn timer(&self) -> Option<TimerId> {
        match self.cause {
            Cause::Timer { id, .. } => Some(id),
            _ => None,
        }
    }

    /// Its `siginfo_t`.
    pub fn info(&self, word: usize) -> Record {
        let mut info = Record::new(INFO_LEN, Little);
        let fields = 12_usize.next_multiple_of(word);
        info.set(8, 4, self.code as u32);
        match &self.cause {
            Cause::Sent => {
                info.set(fields, 4, PID);
                info.set(fields + 4, 4, super::identity::owner().0);
            }
            Cause::Queued(bytes) => info.set_bytes(0, bytes),
            Cause::Timer {
                id: TimerId::Posix(id),
                value,
                overrun,
            } => {
                info.set(fields, 4, *id);
                info.set(fields + 4, 4, *overrun);
                info.set(fields + 8, word, *value);
            }
            Cause::Timer { .. } => {}
            Cause::Fault { address, .. } => info.set(fields, word, *address),
        }
        info.set(0, 4, self.number as u32);
        info
    }
}

#[derive(Clone, Copy, Default)]
pub struct Action {
    pub handler: u64,
    pub flags: u64,
    pub restorer: u64,
    pub mask: u64,
}

impl Action {
    pub fn has(&self, flag: i32) -> bool {
        self.flags as i32 & flag != 0
    }
}

/// What the threads share.
#[derive(Clone, Default)]
pub struct Signals {
    pub actions: BTreeMap<i32, Action>,
    pub pending: Vec<Signal>,
}

#[derive(Clone, Default)]
pub struct ThreadSignals {
    pub mask: u64,
    /// The mask to go back to after a call, such as `sigsuspend`, that waits with another.
    pub saved_mask: Option<u64>,
    pub pending: Vec<Signal>,
    pub stack: Option<Span>,
    /// `SS_AUTODISARM`.
    pub disarms_stack: bool,
}

impl ThreadSignals {
    pub fn set_mask(&mut self, mask: u64) {
        self.mask = mask & !UNBLOCKABLE;
    }
}

impl Kernel {
    pub fn action(&self, number: i32) -> Action {
        self.signals
            .actions
            .get(&number)
            .copied()
            .unwrap_or_default()
    }

    pub fn has_handler(&self, number: i32) -> bool {
        self.action(number).handler > IGNORE
    }

    pub fn is_ignored(&self, number: i32) -> bool {
        let handler = self.action(number).handler;
        handler == IGNORE || handler == DEFAULT && bit(number) & HARMLESS != 0
    }

    /// The signals that wait for one thread, or for any.
    pub fn queue(&mut self, thread: Option<u32>) -> Option<&mut Vec<Signal>> {
        match thread {
            Some(id) => Some(&mut self.threads.get_mut(&id)?.signals.pending),
            None => Some(&mut self.signals.pending),
        }
    }

    pub fn send(&mut self, thread: Option<u32>, signal: Signal) -> Outcome {
        let queue = self.queue(thread).ok_or(libc::ESRCH)?;
        if queue.len() >= PENDING_MAX {
            return Err(libc::EAGAIN.into());
        }
        let is_merged = signal.number < FIRST_REALTIME
            && queue.iter().any(|other| other.number == signal.number);
        if signal.number != 0 && !is_merged {
            queue.push(signal);
        }
        Ok(0)
    }

    /// The set of those that wait for the current thread.
    pub fn pending(&self) -> u64 {
        let all = self
            .thread()
            .signals
            .pending
            .iter()
            .chain(&self.signals.pending);
        all.fold(0, |set, signal| set | bit(signal.number))
    }

    /// Removes the first signal of a set: the thread's own before the shared ones, and the lowest first.
    pub fn take_signal(&mut self, set: u64) -> Option<Signal> {
        let (queue, index) = self.find_signal(set)?;
        let signal = self.queue(queue)?.remove(index);
        if let Cause::Timer { id, overrun, .. } = signal.cause {
            self.timers.record_overrun(id, overrun);
        }
        Some(signal)
    }

    fn find_signal(&mut self, set: u64) -> Option<(Option<u32>, usize)> {
        [Some(self.current), None].into_iter().find_map(|queue| {
            let all = self.queue(queue)?.iter().enumerate();
            let wanted = all.filter(|(_, signal)| bit(signal.number) & set != 0);
            let (index, _) = wanted.min_by_key(|(_, signal)| signal.number)?;
            Some((queue, index))
        })
    }

    /// The signal that the current thread gets next. Those that it ignores are dropped on the way.
    fn next_signal(&mut self) -> Option<i32> {
        let unblocked = !self.thread().signals.mask;
        loop {
            let (queue, index) = self.find_signal(unblocked)?;
            let number = self.queue(queue)?[index].number;
            if !self.is_ignored(number) {
                return Some(number);
            }
            self.take_signal(bit(number));
        }
    }

    pub fn has_signal(&mut self) -> bool {
        self.next_signal().is_some()
    }

    pub fn next_handler_restarts(&mut self) -> bool {
        self.next_signal()
            .is_none_or(|number| self.action(number).has(SA_RESTART))
    }

    pub fn deliver_signals(&mut self) -> ControlFlow<Ending> {
        while let Some(number) = self.next_signal()
            && let Some(signal) = self.take_signal(bit(number))
        {
            if !self.has_handler(number) {
                return Break(Ending::Signalled(number));
            }
            self.start_handler(&signal, Ending::Signalled(SIGSEGV))?;
        }
        let signals = &mut self.thread_mut().signals;
        if let Some(mask) = signals.saved_mask.take() {
            signals.mask = mask;
        }
        Continue(())
    }

    /// Delivers a signal that the current instruction has caused. If no handler takes it, the run ends.
    pub fn force(&mut self, signal: Signal, otherwise: Ending) -> ControlFlow<Ending> {
        let is_blocked = self.thread().signals.mask & bit(signal.number) != 0;
        if is_blocked || !self.has_handler(signal.number) {
            return Break(otherwise);
        }
        self.start_handler(&signal, otherwise)
    }

    /// The run ends as `otherwise` says if there is no room for a frame.
    fn start_handler(&mut self, signal: &Signal, otherwise: Ending) -> ControlFlow<Ending> {
        if !self.thread().context.is_whole() {
            return Break(Ending::Unsupported(format!(
                "signal handlers on {}",
                self.cpu
            )));
        }
        let action = self.action(signal.number);
        let interrupted = Box::new(self.thread().context.registers());
        let signals = &self.thread().signals;
        let old_mask = signals.saved_mask.unwrap_or(signals.mask);
        if self.push_frame(signal, &action, old_mask).is_err() {
            if signal.number == SIGSEGV {
                return Break(otherwise);
            }
            return self.force(Signal::new(SIGSEGV, SI_KERNEL, Cause::Sent), otherwise);
        }
        let signals = &mut self.thread_mut().signals;
        let own = if action.has(SA_NODEFER) {
            0
        } else {
            bit(signal.number)
        };
        signals.saved_mask = None;
        signals.set_mask(signals.mask | action.mask | own);
        if action.has(SA_RESETHAND) {
            let reset = Action {
                handler: DEFAULT,
                ..action
            };
            self.signals.actions.insert(signal.number, reset);
        }
        self.news.push(News::Interrupted(interrupted));
        Continue(())
    }
}
