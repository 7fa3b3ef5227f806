//! Futexes, and the robust lists that release them when a thread exits.

use libc::{EAGAIN, EINVAL, ENOSYS, ETIMEDOUT};

use super::clock::Clock;
use super::kernel::{Call, Failure, Kernel, Outcome};
use super::scheduler::Wakening;

const WAITERS: u64 = 1 << 31;
const OWNER_DIED: u64 = 1 << 30;
const OWNER: u64 = OWNER_DIED - 1;
/// As Linux's `ROBUST_LIST_LIMIT`.
const ROBUST_LIST_LEN_MAX: usize = 2048;

#[derive(Clone, Copy)]
pub struct Waiter {
    address: u64,
    bits: u32,
    /// Those that have waited longest are woken first.
    since: std::time::Duration,
    is_woken: bool,
}

impl Kernel {
    pub(super) fn futex(&mut self, call: Call) -> Outcome {
        const LOCK_PI2: i32 = 13;
        let [address, operation, value, count, other, last] = call.arguments;
        let value = value & 0xffff_ffff;
        let is_realtime = operation as i32 & libc::FUTEX_CLOCK_REALTIME != 0;
        let clock = if is_realtime {
            Clock::Real
        } else {
            Clock::Monotonic
        };
        if !address.is_multiple_of(4) {
            return Err(EINVAL.into());
        }
        match operation as i32 & 0x7f {
            libc::FUTEX_WAIT => self.wait_for_futex(call, u32::MAX, None),
            libc::FUTEX_WAIT_BITSET => self.wait_for_futex(call, last as u32, Some(clock)),
            libc::FUTEX_WAKE => Ok(self.wake(address, value.max(1), u32::MAX)),
            libc::FUTEX_WAKE_BITSET => Ok(self.wake(address, value.max(1), last as u32)),
            libc::FUTEX_CMP_REQUEUE if self.number(address, 4)? != last & 0xffff_ffff => {
                Err(EAGAIN.into())
            }
            libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE => {
                let woken = self.wake(address, value, u32::MAX);
                let moved = self.for_waiters(address, count, u32::MAX, |one| one.address = other);
                Ok(woken + moved)
            }
            libc::FUTEX_WAKE_OP => {
                let holds = self.operate(other, last as u32)?;
                let mut woken = self.wake(address, value, u32::MAX);
                if holds {
                    woken += self.wake(other, count, u32::MAX);
                }
                Ok(woken)
            }
            libc::FUTEX_LOCK_PI => self.lock(call, Some(Clock::Real)),
            LOCK_PI2 => self.lock(call, Some(clock)),
            libc::FUTEX_TRYLOCK_PI => self.lock(call, None),
            libc::FUTEX_UNLOCK_PI
                if self.number(address, 4)? & OWNER != u64::from(self.current) =>
            {
                Err(libc::EPERM.into())
            }
            libc::FUTEX_UNLOCK_PI => self.put_numbers(address, 4, &[0]),
            other => self.refuse(format_args!("futex operation {other}"), ENOSYS),
        }
    }

    /// The timeout is a time on `clock`, or without one a length of time.
    fn wait_for_futex(&mut self, call: Call, bits: u32, clock: Option<Clock>) -> Outcome {
        let [address, _, value, timeout, ..] = call.arguments;
        let waiter = match self.thread().wait.as_ref().and_then(|wait| wait.futex) {
            Some(waiter) if waiter.is_woken => return Ok(0),
            Some(waiter) => waiter,
            None if self.number(address, 4)? != value & 0xffff_ffff => return Err(EAGAIN.into()),
            None => Waiter {
                address,
                bits,
                since: self.clock,
                is_woken: false,
            },
        };
        let deadline = self.deadline(timeout, call.time_len, clock)?;
        let wakening = self.wait(deadline);
        if let Some(wait) = &mut self.thread_mut().wait {
            wait.futex = Some(waiter);
        }
        match wakening? {
            Wakening::TimedOut => Err(ETIMEDOUT.into()),
            Wakening::Signalled if deadline.is_some() => Err(libc::EINTR.into()),
            Wakening::Signalled => Err(Failure::Restartable),
        }
    }

    /// Changes at most `count` waiters, and returns how many.
    fn for_waiters(
        &mut self,
        address: u64,
        count: u64,
        bits: u32,
        change: impl Fn(&mut Waiter),
    ) -> u64 {
        let threads = self.threads.values_mut();
        let all = threads.filter_map(|thread| thread.wait.as_mut()?.futex.as_mut());
        let mut waiters = Vec::from_iter(
            all.filter(|one| one.address == address && one.bits & bits != 0 && !one.is_woken),
        );
        waiters.sort_by_key(|waiter| waiter.since);
        waiters.truncate(count as u32 as usize);
        for waiter in &mut waiters {
            change(waiter);
        }
        waiters.len() as u64
    }

    pub fn wake(&mut self, address: u64, count: u64, bits: u32) -> u64 {
        self.for_waiters(address, count, bits, |waiter| waiter.is_woken = true)
    }

    /// The change and the comparison that `FUTEX_WAKE_OP` encodes.
    fn operate(&mut self, address: u64, encoded: u32) -> Outcome<bool> {
        let old = self.number(address, 4)? as i32;
        let mut operand = (encoded << 8) as i32 >> 20;
        let compared = (encoded << 20) as i32 >> 20;
        if encoded >> 31 == 1 {
            operand = 1 << (operand & 31);
        }
        let new = match (encoded >> 28 & 7) as i32 {
            libc::FUTEX_OP_SET => operand,
            libc::FUTEX_OP_ADD => old.wrapping_add(operand),
            libc::FUTEX_OP_OR => old | operand,
            libc::FUTEX_OP_ANDN => old & !operand,
            libc::FUTEX_OP_XOR => old ^ operand,
            _ => return Err(ENOSYS.into()),
        };
        self.put_numbers(address, 4, &[new as u64])?;
        match (encoded >> 24 & 15) as i32 {
            libc::FUTEX_OP_CMP_EQ => Ok(old == compared),
            libc::FUTEX_OP_CMP_NE => Ok(old != compared),
            libc::FUTEX_OP_CMP_LT => Ok(old < compared),
            libc::FUTEX_OP_CMP_LE => Ok(old <= compared),
            libc::FUTEX_OP_CMP_GT => Ok(old > compared),
            libc::FUTEX_OP_CMP_GE => Ok(old >= compared),
            _ => Err(ENOSYS.into()),
        }
    }

    /// Takes a lock with priority inheritance. Without a clock for the timeout, it does not wait.
    fn lock(&mut self, call: Call, clock: Option<Clock>) -> Outcome {
        let [address, _, _, timeout, ..] = call.arguments;
        let word = self.number(address, 4)?;
        let own = u64::from(self.current);
        if word & OWNER == 0 {
            return self.put_numbers(address, 4, &[word & OWNER_DIED | own]);
        }
        if word & OWNER == own {
            return Err(libc::EDEADLK.into());
        }
        if clock.is_none() {
            return Err(EAGAIN.into());
        }
        self.put_numbers(address, 4, &[word | WAITERS])?;
        let deadline = self.deadline(timeout, call.time_len, clock)?;
        match self.wait(deadline)? {
            Wakening::TimedOut => Err(ETIMEDOUT.into()),
            Wakening::Signalled => self.restart(),
        }
    }

    /// Marks the locks that the exiting thread holds, and wakes a waiter of each.
    pub fn release_robust_futexes(&mut self) -> Outcome {
        let head = self.thread().robust_list;
        let word = self.cpu.word_size();
        let [first, offset, pending] = self.numbers(head, word)?;
        // The lowest bit of a link marks a lock with priority inheritance.
        let mut entries = vec![pending & !1];
        let mut entry = first & !1;
        while entry != head && entries.len() <= ROBUST_LIST_LEN_MAX {
            entries.push(entry);
            entry = self.number(entry, word)? & !1;
        }
        for entry in entries.into_iter().filter(|entry| *entry != 0) {
            let address = entry.wrapping_add(offset) & self.cpu.address_max();
            let value = self.number(address, 4)?;
            if value & OWNER == u64::from(self.current) {
                self.put_numbers(address, 4, &[value & WAITERS | OWNER_DIED])?;
                self.wake(address, 1, u32::MAX);
            }
        }
        Ok(0)
    }
}
