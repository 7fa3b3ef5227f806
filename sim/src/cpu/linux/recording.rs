//! What a program does to some pages of code: its stores to them, and the calls that go with such stores.

use std::time::Duration;

use understudy_model::cpu::{Cpu, Span};
use unicorn_engine::Prot;

use super::kernel::{Call, Kernel, Outcome};
use crate::cpu::memory::pages;

/// A program that stores in a loop is cut off here.
const OPERATIONS_MAX: usize = 100_000;
/// How long a thread that yields stays away, so that a loop that waits for the clock soon ends.
const YIELD_TIME: Duration = Duration::from_millis(10);

/// One thing that the program has done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    /// It has stored these bytes at this address, in a watched page.
    Store(u64, Vec<u8>),
    /// An `mprotect` of a watched page has succeeded.
    Protect {
        /// What it named.
        span: Span,
        /// Whether it has `PROT_WRITE`.
        is_writable: bool,
        /// Whether it has `PROT_EXEC`.
        is_executable: bool,
    },
    /// One has failed.
    ProtectFails,
    /// It has made the instruction cache agree with these bytes, of which some are watched.
    Flush(Span),
    /// It has slept or yielded.
    Wait,
}

/// How the watched pages behave.
#[derive(Clone, Copy, Default)]
pub struct Conditions {
    /// Which `mprotect` of them fails, counting from 1.
    pub failing_protect: Option<u32>,
    /// Whether a store succeeds whatever their protection is.
    pub are_always_writable: bool,
}

#[derive(Default)]
pub struct Recording {
    pub conditions: Conditions,
    pub operations: Vec<Operation>,
    protects: u32,
}

impl Recording {
    pub fn new(conditions: Conditions) -> Self {
        Self {
            conditions,
            ..Self::default()
        }
    }

    /// A flush goes line by line, and a wait may go round a loop. Each counts once.
    pub fn push(&mut self, operation: Operation) {
        match (self.operations.last_mut(), &operation) {
            (Some(Operation::Wait), Operation::Wait) => {}
            (Some(Operation::Flush(first)), Operation::Flush(next))
                if (first.address..=first.end()).contains(&next.address) =>
            {
                first.len = first.end().max(next.end()) - first.address;
            }
            _ => {
                if self.operations.len() < OPERATIONS_MAX {
                    self.operations.push(operation);
                }
            }
        }
    }
}

impl Kernel {
    pub(super) fn call_while_recording(&mut self, call: Call) -> Outcome {
        let [a, b, c, ..] = call.arguments;
        match call.name {
            "mprotect" if self.space.is_any_watched(pages(Span::new(a, b))) => {
                return self.protect_watched(call, Span::new(a, b), Prot(c as u32));
            }
            "cacheflush" | "riscv_flush_icache" => {
                self.record_flush(Span::new(a, b.saturating_sub(a)));
            }
            "sched_yield" => {
                self.clock += YIELD_TIME;
                self.record(Operation::Wait);
            }
            "nanosleep" | "clock_nanosleep" | "clock_nanosleep_time64" => {
                self.record(Operation::Wait);
            }
            _ => {}
        }
        self.call_on_threads(call)
    }

    fn protect_watched(&mut self, call: Call, span: Span, protection: Prot) -> Outcome {
        let mut is_due = false;
        if let Some(recording) = &mut self.recording {
            recording.protects += 1;
            is_due = recording.conditions.failing_protect == Some(recording.protects);
        }
        // This is what SELinux answers.
        let outcome = if is_due {
            Err(libc::EACCES.into())
        } else {
            self.call_on_threads(call)
        };
        self.record(match outcome {
            Ok(_) => Operation::Protect {
                span,
                is_writable: protection & Prot::WRITE != Prot::NONE,
                is_executable: protection & Prot::EXEC != Prot::NONE,
            },
            Err(_) => Operation::ProtectFails,
        });
        outcome
    }

    pub(super) fn record(&mut self, operation: Operation) {
        if let Some(recording) = &mut self.recording {
            recording.push(operation);
        }
    }

    pub(super) fn record_flush(&mut self, span: Span) {
        // Linux's `sys_riscv_flush_icache` ignores the range, and flushes everything.
        if self.cpu == Cpu::Riscv64 {
            for watched in self.space.watched() {
                self.record(Operation::Flush(watched));
            }
        } else if self.space.is_any_watched(span) {
            self.record(Operation::Flush(span));
        }
    }
}

/// An instruction that invalidates one line of the instruction cache.
#[derive(Clone, Copy)]
pub struct Invalidation {
    /// The registers whose sum is an address in the line.
    pub registers: [Option<u8>; 2],
}

impl Invalidation {
    /// AArch64's `ic ivau`, or PowerPC's `icbi`.
    pub fn decode(cpu: Cpu, word: u32) -> Option<Self> {
        let field = |shift: u32| (word >> shift & 31) as u8;
        let registers = match cpu {
            Cpu::Aarch64 if word & !31 == 0xd50b_7520 => [Some(field(0)), None],
            Cpu::Ppc32 | Cpu::Ppc64 | Cpu::Ppc64Le if word & 0xffe0_07ff == 0x7c00_07ac => {
                let base = field(16);
                [Some(field(11)), if base == 0 { None } else { Some(base) }]
            }
            _ => return None,
        };
        Some(Self { registers })
    }
}
