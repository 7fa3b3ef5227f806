//! The frames that Linux pushes for a signal handler, byte for byte, since unwinders read them.

mod aarch64;
mod arm;
mod x86_64;

use libc::{EFAULT, SA_ONSTACK, SA_SIGINFO};
use understudy_model::code::Arch;
use understudy_model::cpu::Cpu;

use super::context::Context;
use super::kernel::{Kernel, Outcome, Record};
use super::kernel_code;
use super::signals::{Action, Cause, Signal};

const SA_RESTORER: i32 = 0x0400_0000;

/// What goes into a frame beside the registers.
struct Delivery<'a> {
    signal: &'a Signal,
    handler: u64,
    restorer: u64,
    has_info: bool,
    saved: Saved,
    /// The frame lies below this.
    top: u64,
}

/// What `sigreturn` brings back beside the registers.
struct Saved {
    mask: u64,
    /// The words of a `stack_t`.
    stack: [u64; 3],
}

impl Delivery<'_> {
    /// The address, the exception and whether it was a write, or zeros if the signal is no fault.
    fn fault(&self) -> (u64, u32, bool) {
        match self.signal.cause {
            Cause::Fault {
                address,
                vector,
                is_write,
            } => (address, vector, is_write),
            _ => (0, 0, false),
        }
    }
}

impl Record {
    fn set_words(&mut self, offset: usize, word: usize, values: &[u64]) {
        for (index, value) in values.iter().enumerate() {
            self.set(offset + index * word, word, *value);
        }
    }

    fn get_words(&self, offset: usize, word: usize, values: &mut [u64]) {
        for (index, value) in values.iter_mut().enumerate() {
            *value = self.get(offset + index * word, word);
        }
    }

    fn set_vectors(&mut self, offset: usize, vectors: &[u128]) {
        for (index, vector) in vectors.iter().enumerate() {
            self.set(offset + 16 * index, 16, *vector);
        }
    }

    fn get_vectors(&self, offset: usize, vectors: &mut [u128]) {
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = self.get_wide(offset + 16 * index, 16);
        }
    }

    /// `uc_stack` is the third member of every `ucontext`.
    fn get_saved(&self, ucontext: usize, word: usize, mask: usize) -> Saved {
        let mut stack = [0; 3];
        self.get_words(ucontext + 2 * word, word, &mut stack);
        Saved {
            mask: self.get(ucontext + mask, 8),
            stack,
        }
    }
}

impl Kernel {
    /// Saves the current thread's registers on a stack, and points them at a handler.
    pub(super) fn push_frame(&mut self, signal: &Signal, action: &Action, mask: u64) -> Outcome {
        let mut context = self.thread().context.clone();
        let has_info = action.has(SA_SIGINFO);
        let restorer = if action.has(SA_RESTORER) {
            action.restorer
        } else {
            kernel_code::restorer(&self.space, self.cpu, action.handler, has_info).ok_or(EFAULT)?
        };
        let top = match self.thread().signals.stack {
            Some(stack) if action.has(SA_ONSTACK) && !self.is_on_signal_stack() => stack.end(),
            _ => context
                .sp()
                .wrapping_sub(Arch::of(self.cpu).map_or(0, Arch::red_zone)),
        };
        let delivery = Delivery {
            signal,
            handler: action.handler,
            restorer,
            has_info,
            saved: Saved {
                mask,
                stack: self.describe_signal_stack(),
            },
            top,
        };
        let frame = match self.cpu {
            Cpu::Aarch64 => aarch64::push(&mut context, &delivery),
            Cpu::Arm => arm::push(&mut context, &delivery),
            _ => x86_64::push(&mut context, &delivery),
        };
        let frame = frame.ok_or(EFAULT)?;
        self.put(context.sp(), &frame.0)?;
        context.jump(action.handler);
        let thread = self.thread_mut();
        thread.context = context;
        if thread.signals.disarms_stack {
            thread.signals.stack = None;
            thread.signals.disarms_stack = false;
        }
        Ok(0)
    }

    /// Takes the current thread's registers, mask and signal stack from the frame at its sp.
    pub(super) fn pop_frame(&mut self, has_info: bool) -> Outcome {
        let mut context: Context = self.thread().context.clone();
        let read = |address, len: usize| self.bytes(address, len as u64).map(Record::little_endian);
        let saved = match self.cpu {
            Cpu::Aarch64 => aarch64::pop(&mut context, &read)?,
            Cpu::Arm => arm::pop(&mut context, &read, has_info)?,
            _ => x86_64::pop(&mut context, &read)?,
        };
        self.thread_mut().context = context;
        self.thread_mut().signals.set_mask(saved.mask);
        if has_info {
            // Linux ignores a stack that cannot be set.
            let _ = self.set_signal_stack(saved.stack);
        }
        Ok(0)
    }
}

/// Reads so many bytes of the program's memory.
type Read<'a> = &'a dyn Fn(u64, usize) -> Outcome<Record>;
