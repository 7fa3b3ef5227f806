//! Has the CPU run a few instructions of one thread, while the stops of all others wait.

use std::io;

use super::cpu::Cpu;
use crate::process::debugger::{Debugger, Event, Tracee};

/// Instructions that take longer than so many ticks wait for another thread, as on a page that it must supply.
const TICKS_MAX: u32 = 250;
/// The signals that an instruction itself can raise.
const FAULTS: [i32; 6] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGTRAP,
    libc::SIGSYS,
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    /// The thread stands still at the next site.
    There,
    /// It stands where it did, and must run free from there.
    NotStarted,
    /// Something has come between, and it is no longer followed.
    Lost,
}

pub struct Runner {
    tracee: Tracee,
    /// The thread's own blocked signals, while more are held back.
    mask: Option<u64>,
}

impl Runner {
    pub fn new(tracee: Tracee) -> Self {
        Self { tracee, mask: None }
    }

    /// Runs the thread up to a breakpoint.
    pub fn run_to(
        &mut self,
        end: u64,
        cpu: &mut Cpu,
        debugger: &mut Debugger,
    ) -> io::Result<Arrival> {
        cpu.give_to(self.tracee);
        self.tracee.resume();
        let mut ticks = 0;
        let event = loop {
            match debugger.next_event_of(self.tracee)? {
                None => {
                    ticks += 1;
                    if ticks == TICKS_MAX {
                        self.tracee.interrupt();
                    }
                }
                Some(Event::Pause) if ticks < TICKS_MAX => self.tracee.resume(),
                Some(Event::Signal(signal))
                    if signal != libc::SIGSTOP && !FAULTS.contains(&signal) =>
                {
                    self.hold_back(signal);
                }
                Some(event) => break event,
            }
        };
        if event == Event::Signal(libc::SIGTRAP)
            && let Some(now) = Cpu::of(self.tracee)
            && now.0.rip == end + 1
        {
            *cpu = now;
            cpu.0.rip = end;
            return Ok(Arrival::There);
        }
        self.restore_mask();
        debugger.put_back(self.tracee, event);
        Ok(Arrival::Lost)
    }

    /// Keeps a signal until the thread runs free, so that what is judged does not depend on when it comes. The kernel
    /// queues a signal again if it is blocked by the time that it is delivered.
    fn hold_back(&mut self, signal: i32) {
        let blocked = self.tracee.swap_signal_mask(0);
        self.mask.get_or_insert(blocked);
        self.tracee.swap_signal_mask(blocked | 1 << (signal - 1));
        self.tracee.deliver(signal);
    }

    fn restore_mask(&mut self) {
        if let Some(mask) = self.mask.take() {
            self.tracee.swap_signal_mask(mask);
        }
    }

    /// Lets the thread run free.
    pub fn release(&mut self, cpu: &Cpu) {
        self.restore_mask();
        cpu.give_to(self.tracee);
        self.tracee.resume();
    }
}
