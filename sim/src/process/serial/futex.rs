//! Futexes. No other task runs during a call, so a plain read and write of the word are atomic.

use std::collections::BTreeMap;

use linux_raw_sys::general::{
    FUTEX_OWNER_DIED, FUTEX_TID_MASK, FUTEX_WAITERS, FUTEX_WAITV_MAX, futex_waitv,
};
use procfs::process::MMPermissions;
use understudy_model::machine::futexes::{ANY_BITS, Futexes, Key, Waiter, apply_wake_operation};

use super::tasks::{Process, Tasks};
use crate::process::syscall::{FutexCall, FutexWord, Restart, Timeout};
use crate::process::tracer::Tracer;
use crate::process::{Call, Halt, Handled, Memory, Pid, ProcFs};

pub enum FutexOutcome {
    /// With the tasks that it has woken.
    Done(i64, Vec<Waiter>),
    Waits(Option<Timeout>, Restart),
}

/// A wait on a word that holds its owner's id. The kernel marks it if the owner dies with it on its robust list.
#[derive(Clone, Copy)]
struct OwnedWord {
    key: Key,
    address: u64,
    /// Whether the waiter is handed the lock, or takes it itself.
    is_handed_over: bool,
}

#[derive(Clone, Default)]
pub struct FutexTable {
    queues: Futexes,
    owned_words: BTreeMap<Pid, OwnedWord>,
}

pub fn key_of(proc_fs: &ProcFs, thread: Pid, process: &Process, word: FutexWord) -> Key {
    let FutexWord {
        address,
        is_private,
    } = word;
    let private = Key::Private {
        space: process.space,
        address,
    };
    if is_private || !process.shares_memory {
        return private;
    }
    let mut mappings = proc_fs.maps(thread).into_iter().flatten();
    match mappings.find(|mapping| (mapping.address.0..mapping.address.1).contains(&address)) {
        Some(mapping) if mapping.perms.contains(MMPermissions::SHARED) => Key::Shared {
            device: mapping.dev,
            inode: mapping.inode,
            offset: mapping.offset + (address - mapping.address.0),
        },
        _ => private,
    }
}

fn count(number: i32) -> Handled<usize> {
    usize::try_from(number).or(Err(Halt::Errno(libc::EINVAL)))
}

fn done(woken: Vec<Waiter>) -> FutexOutcome {
    FutexOutcome::Done(woken.len() as i64, woken)
}

impl FutexTable {
    pub fn answer(
        &mut self,
        call: &Call,
        request: FutexCall,
        process: &Process,
    ) -> Handled<FutexOutcome> {
        let key = |word: FutexWord| {
            if !word.address.is_multiple_of(size_of::<u32>() as u64) {
                return Err(Halt::Errno(libc::EINVAL));
            }
            Ok(key_of(call.proc_fs(), call.tid, process, word))
        };
        match request {
            FutexCall::Wait { bits: 0, .. } | FutexCall::Wake { bits: 0, .. } => {
                Err(Halt::Errno(libc::EINVAL))
            }
            FutexCall::Wait {
                word,
                expected,
                bits,
                timeout,
            } => {
                let key = key(word)?;
                expect(call, word, expected)?;
                self.enqueue(call.tid, key, bits, 0);
                if expected & FUTEX_WAITERS != 0 {
                    self.watch_owner(call.tid, key, word, false);
                }
                let restart = if timeout.is_some() {
                    Restart::IfUnhandled
                } else {
                    Restart::IfHandlerAllows
                };
                Ok(FutexOutcome::Waits(timeout, restart))
            }
            FutexCall::WaitForAny {
                array,
                count,
                timeout,
            } => {
                if !(1..=FUTEX_WAITV_MAX as usize).contains(&count) {
                    return Err(Halt::Errno(libc::EINVAL));
                }
                let mut keys = Vec::new();
                for entry in call.read::<futex_waitv>(array, count)? {
                    let word = FutexWord::of_futex2(entry.uaddr, entry.flags);
                    keys.push(key(word)?);
                    expect(call, word, entry.val as u32)?;
                }
                for (index, key) in (0..).zip(keys) {
                    self.enqueue(call.tid, key, ANY_BITS, index);
                }
                Ok(FutexOutcome::Waits(timeout, Restart::IfHandlerAllows))
            }
            FutexCall::Wake {
                word,
                count: most,
                bits,
            } => Ok(done(self.queues.wake(key(word)?, count(most)?, bits))),
            FutexCall::Requeue {
                from,
                to,
                wakes,
                moves,
                expected,
            } => {
                let moves = count(moves)?;
                if let Some(expected) = expected {
                    expect(call, from, expected)?;
                }
                let woken = self.queues.wake(key(from)?, count(wakes)?, ANY_BITS);
                let moved = self.queues.requeue(key(from)?, key(to)?, moves);
                Ok(FutexOutcome::Done((woken.len() + moved) as i64, woken))
            }
            FutexCall::WakeAndChange {
                first,
                second,
                counts,
                operation,
            } => {
                let changed = apply_wake_operation(operation, call.get(second.address)?);
                let (new, wakes_second) = changed.ok_or(Halt::Errno(libc::ENOSYS))?;
                call.put(second.address, new)?;
                let mut woken = self.queues.wake(key(first)?, count(counts[0])?, ANY_BITS);
                if wakes_second {
                    woken.extend(self.queues.wake(key(second)?, count(counts[1])?, ANY_BITS));
                }
                Ok(done(woken))
            }
            FutexCall::Lock { word, timeout } => {
                if self.try_lock(call, key(word)?, word)? {
                    return Ok(done(Vec::new()));
                }
                self.enqueue(call.tid, key(word)?, ANY_BITS, 0);
                self.watch_owner(call.tid, key(word)?, word, true);
                Ok(FutexOutcome::Waits(timeout, Restart::Always))
            }
            FutexCall::TryLock(word) if self.try_lock(call, key(word)?, word)? => {
                Ok(done(Vec::new()))
            }
            FutexCall::TryLock(_) => Err(Halt::Errno(libc::EAGAIN)),
            FutexCall::Unlock(word) => {
                if call.get::<u32>(word.address)? & FUTEX_TID_MASK
                    != call.pid_namespaces().own_pid(call.tid)
                {
                    return Err(Halt::Errno(libc::EPERM));
                }
                let woken = self.queues.wake(key(word)?, 1, ANY_BITS);
                let heir = woken
                    .first()
                    .map(|next| call.pid_namespaces().own_pid(next.task));
                call.put(word.address, heir.map_or(0, |heir| heir | FUTEX_WAITERS))?;
                Ok(FutexOutcome::Done(0, woken))
            }
            FutexCall::Unsupported => Err(Halt::Errno(libc::ENOSYS)),
        }
    }

    fn enqueue(&mut self, task: Pid, key: Key, bits: u32, index: u32) {
        self.queues.wait(key, Waiter { task, bits, index });
    }

    fn watch_owner(&mut self, task: Pid, key: Key, word: FutexWord, is_handed_over: bool) {
        let owned = OwnedWord {
            key,
            address: word.address,
            is_handed_over,
        };
        self.owned_words.insert(task, owned);
    }

    /// As `futex_lock_pi_atomic`.
    fn try_lock(&self, call: &Call, key: Key, word: FutexWord) -> Handled<bool> {
        let value: u32 = call.get(word.address)?;
        let owner = call.thread_named(value & FUTEX_TID_MASK);
        if owner == call.tid {
            return Err(Halt::Errno(libc::EDEADLK));
        }
        if owner == 0 && !self.queues.has_waiters(key) {
            let own = call.pid_namespaces().own_pid(call.tid);
            call.put(word.address, own | value & FUTEX_OWNER_DIED)?;
            return Ok(true);
        }
        if owner != 0 && call.tracer.thread(owner).is_none() {
            return Err(Halt::Errno(libc::ESRCH));
        }
        call.put(word.address, value | FUTEX_WAITERS)?;
        Ok(false)
    }

    pub fn leave(&mut self, task: Pid) {
        self.queues.leave(task);
        self.owned_words.remove(&task);
    }

    /// Does the waking for a thread's word that the kernel has cleared.
    pub fn wake_joiner(&mut self, key: Key) -> Vec<Waiter> {
        self.queues.wake(key, 1, ANY_BITS)
    }

    /// Does the waking for the locks that a task has held at its end, as `handle_futex_death` does.
    pub fn wake_heirs(&mut self, tracer: &Tracer, tasks: &Tasks) -> Vec<Waiter> {
        let mut heirs = Vec::new();
        for (task, word) in &self.owned_words {
            let memory = tracer.tracee(*task);
            let Ok(value) = memory.get::<u32>(word.address) else {
                continue;
            };
            let namespaces = &tracer.pid_namespaces;
            let owner = namespaces.thread_named(namespaces.of(*task), value & FUTEX_TID_MASK);
            let is_marked = owner == 0 && value & FUTEX_OWNER_DIED != 0;
            let is_orphaned = word.is_handed_over && tasks.get(owner).is_none();
            if !is_marked && !is_orphaned {
                continue;
            }
            for heir in self.queues.wake(word.key, 1, ANY_BITS) {
                if word.is_handed_over {
                    let own = namespaces.own_pid(heir.task);
                    let _ = memory.put(word.address, own | FUTEX_WAITERS | FUTEX_OWNER_DIED);
                }
                heirs.push(heir);
            }
        }
        heirs
    }
}

fn expect(call: &Call, word: FutexWord, expected: u32) -> Handled<()> {
    if call.get::<u32>(word.address)? != expected {
        return Err(Halt::Errno(libc::EAGAIN));
    }
    Ok(())
}
