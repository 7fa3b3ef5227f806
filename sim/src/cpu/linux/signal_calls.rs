//! The system calls on signals.

use libc::{EAGAIN, EINTR, EINVAL, ESRCH, SS_DISABLE, SS_ONSTACK};
use understudy_model::cpu::{Cpu, Span};

use super::Ending;
use super::kernel::{Call, Failure, Kernel, News, Outcome, PID};
use super::scheduler::Wakening;
use super::signals::{Action, Cause, INFO_LEN, SIGNAL_MAX, Signal};

const SS_AUTODISARM: u64 = 1 << 31;
/// `MINSIGSTKSZ` of x86 and ARM.
const STACK_LEN_MIN: u64 = 2048;

fn checked(number: u64) -> Outcome<i32> {
    let number = number as i32;
    if (0..=SIGNAL_MAX).contains(&number) {
        Ok(number)
    } else {
        Err(EINVAL.into())
    }
}

impl Kernel {
    pub(super) fn call_on_signals(&mut self, call: Call) -> Outcome {
        let [a, b, c, d, ..] = call.arguments;
        let word = self.cpu.word_size();
        let sent = |number, code| Outcome::Ok(Signal::new(checked(number)?, code, Cause::Sent));
        let is_own_group = [0, PID as i32, -(PID as i32)].contains(&(a as i32));
        match call.name {
            "rt_sigaction" => self.set_action(checked(a)?, b, c),
            "rt_sigprocmask" => {
                let old = self.thread().signals.mask;
                if b != 0 {
                    let set = self.number(b, 8)?;
                    let new = match a as i32 {
                        libc::SIG_BLOCK => old | set,
                        libc::SIG_UNBLOCK => old & !set,
                        libc::SIG_SETMASK => set,
                        _ => return Err(EINVAL.into()),
                    };
                    self.thread_mut().signals.set_mask(new);
                }
                self.put_numbers(c, 8, &[old])
            }
            "rt_sigpending" => {
                self.put_numbers(a, 8, &[self.pending() & self.thread().signals.mask])
            }
            "sigaltstack" => {
                let old = self.describe_signal_stack();
                if a != 0 {
                    self.set_signal_stack(self.numbers(a, word)?)?;
                }
                self.put_numbers(b, word, &old)
            }
            "kill" if is_own_group => self.send(None, sent(b, libc::SI_USER)?),
            "tkill" => self.send(Some(a as u32), sent(b, libc::SI_TKILL)?),
            "tgkill" if a == PID => self.send(Some(b as u32), sent(c, libc::SI_TKILL)?),
            "rt_sigqueueinfo" if a == PID => self.send(None, self.queued(b, c)?),
            "rt_tgsigqueueinfo" if a == PID => self.send(Some(b as u32), self.queued(c, d)?),
            "kill" | "tgkill" | "rt_sigqueueinfo" | "rt_tgsigqueueinfo" => Err(ESRCH.into()),
            "pause" | "rt_sigsuspend" => {
                if call.name != "pause" {
                    self.mask_while_waiting(a)?;
                }
                self.wait(None)?;
                Err(EINTR.into())
            }
            "rt_sigtimedwait" | "rt_sigtimedwait_time64" => {
                if let Some(signal) = self.take_signal(self.number(a, 8)?) {
                    if b != 0 {
                        self.put(b, &signal.info(word as usize).0)?;
                    }
                    return Ok(signal.number as u64);
                }
                match self.wait(self.deadline(c, call.time_len, None)?)? {
                    Wakening::TimedOut => Err(EAGAIN.into()),
                    Wakening::Signalled => Err(EINTR.into()),
                }
            }
            "rt_sigreturn" | "sigreturn" => {
                let blocked_in_handler = self.thread().signals.mask;
                if self.pop_frame(call.name == "rt_sigreturn").is_err() {
                    return Err(Failure::End(Ending::Signalled(libc::SIGSEGV)));
                }
                self.postpone_timers(blocked_in_handler & !self.thread().signals.mask);
                self.news.push(News::Resumed);
                Err(Failure::NoReturn)
            }
            _ => self.call_on_clocks(call),
        }
    }

    fn queued(&self, number: u64, info: u64) -> Outcome<Signal> {
        let code = self.number(info.wrapping_add(8), 4)? as i32;
        let cause = Cause::Queued(self.bytes(info, INFO_LEN as u64)?);
        Ok(Signal::new(checked(number)?, code, cause))
    }

    fn set_action(&mut self, number: i32, new: u64, old: u64) -> Outcome {
        let is_fixed = matches!(number, libc::SIGKILL | libc::SIGSTOP);
        if number == 0 || new != 0 && is_fixed {
            return Err(EINVAL.into());
        }
        let word = self.cpu.word_size();
        let before = self.action(number);
        // RISC-V's `struct sigaction` has no restorer.
        let mask_offset = if self.cpu == Cpu::Riscv64 {
            2 * word
        } else {
            3 * word
        };
        if new != 0 {
            let [handler, flags, restorer] = self.numbers(new, word)?;
            let mask = self.number(new.wrapping_add(mask_offset), 8)?;
            let action = Action {
                handler,
                flags,
                restorer,
                mask,
            };
            self.signals.actions.insert(number, action);
            if self.is_ignored(number) {
                let own = self
                    .threads
                    .values_mut()
                    .map(|one| &mut one.signals.pending);
                for queue in own.chain([&mut self.signals.pending]) {
                    queue.retain(|signal| signal.number != number);
                }
            }
        }
        if old != 0 {
            self.put_numbers(old, word, &[before.handler, before.flags, before.restorer])?;
            self.put_numbers(old + mask_offset, 8, &[before.mask])?;
        }
        Ok(0)
    }

    /// Uses the mask at an address, unless that is null, until the current call has returned.
    pub fn mask_while_waiting(&mut self, address: u64) -> Outcome {
        if address != 0 && self.thread().signals.saved_mask.is_none() {
            let mask = self.number(address, 8)?;
            let signals = &mut self.thread_mut().signals;
            signals.saved_mask = Some(signals.mask);
            signals.set_mask(mask);
        }
        Ok(0)
    }

    pub fn is_on_signal_stack(&self) -> bool {
        let (signals, sp) = (&self.thread().signals, self.thread().context.sp());
        let holds_sp = |stack: Span| stack.contains(sp.wrapping_sub(1));
        !signals.disarms_stack && signals.stack.is_some_and(holds_sp)
    }

    /// The three words of a `stack_t`.
    pub fn describe_signal_stack(&self) -> [u64; 3] {
        let signals = &self.thread().signals;
        let Some(stack) = signals.stack else {
            return [0, SS_DISABLE as u64, 0];
        };
        let flags = if self.is_on_signal_stack() {
            SS_ONSTACK as u64
        } else if signals.disarms_stack {
            SS_AUTODISARM
        } else {
            0
        };
        [stack.address, flags, stack.len]
    }

    pub fn set_signal_stack(&mut self, [address, flags, len]: [u64; 3]) -> Outcome {
        if self.is_on_signal_stack() {
            return Err(libc::EPERM.into());
        }
        let stack = match (flags & !SS_AUTODISARM) as i32 {
            SS_DISABLE => None,
            0 | SS_ONSTACK if len < STACK_LEN_MIN => return Err(libc::ENOMEM.into()),
            0 | SS_ONSTACK => Some(Span::new(address, len)),
            _ => return Err(EINVAL.into()),
        };
        let signals = &mut self.thread_mut().signals;
        signals.stack = stack;
        signals.disarms_stack = flags & SS_AUTODISARM != 0;
        Ok(0)
    }
}
