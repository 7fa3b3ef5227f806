//! The queues of tasks that wait on words of memory. See futex(2).

use std::collections::{BTreeMap, HashMap};

use super::Pid;

/// Which word a futex is, as `get_futex_key` decides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Key {
    /// In memory that only the tasks of one address space have.
    Private { space: u32, address: u64 },
    /// In a shared mapping.
    Shared {
        device: (i32, i32),
        inode: u64,
        offset: u64,
    },
}

/// The bitset that every other one matches.
pub const ANY_BITS: u32 = u32::MAX;

/// A task in a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiter {
    /// The task.
    pub task: Pid,
    /// A wake-up reaches it only if they have a bit in common.
    pub bits: u32,
    /// Which of the task's futexes this is, if it waits on several.
    pub index: u32,
}

/// Every queue of a machine. Each wakes its oldest waiter first.
#[derive(Clone, Default)]
pub struct Futexes {
    queues: HashMap<Key, BTreeMap<u64, Waiter>>,
    tickets: HashMap<Pid, Vec<(Key, u64)>>,
    last_ticket: u64,
}

impl Futexes {
    /// Puts a task at the back of a queue.
    pub fn wait(&mut self, key: Key, waiter: Waiter) {
        self.last_ticket += 1;
        self.queues
            .entry(key)
            .or_default()
            .insert(self.last_ticket, waiter);
        self.tickets
            .entry(waiter.task)
            .or_default()
            .push((key, self.last_ticket));
    }

    /// Takes a task out of all its queues.
    pub fn leave(&mut self, task: Pid) {
        for (key, ticket) in self.tickets.remove(&task).unwrap_or_default() {
            self.take(key, ticket);
        }
    }

    fn take(&mut self, key: Key, ticket: u64) -> Option<Waiter> {
        let queue = self.queues.get_mut(&key)?;
        let waiter = queue.remove(&ticket);
        if queue.is_empty() {
            self.queues.remove(&key);
        }
        waiter
    }

    fn oldest(&self, key: Key, count: usize, bits: u32) -> Vec<(u64, Waiter)> {
        let queue = self.queues.get(&key).into_iter().flatten();
        let matching = queue.filter(|(_, waiter)| waiter.bits & bits != 0);
        matching
            .take(count)
            .map(|(ticket, waiter)| (*ticket, *waiter))
            .collect()
    }

    /// Takes out at most `count` waiters, and returns them.
    pub fn wake(&mut self, key: Key, count: usize, bits: u32) -> Vec<Waiter> {
        let mut woken = Vec::new();
        for (_, waiter) in self.oldest(key, count, bits) {
            if self.tickets.contains_key(&waiter.task) {
                self.leave(waiter.task);
                woken.push(waiter);
            }
        }
        woken
    }

    /// Moves at most `count` waiters to another queue, and says how many there were.
    pub fn requeue(&mut self, from: Key, to: Key, count: usize) -> usize {
        let moved = self.oldest(from, count, ANY_BITS);
        for (ticket, waiter) in &moved {
            self.take(from, *ticket);
            self.wait(to, *waiter);
        }
        moved.len()
    }

    /// Whether anybody waits on a futex.
    pub fn has_waiters(&self, key: Key) -> bool {
        self.queues.contains_key(&key)
    }
}

/// What `FUTEX_WAKE_OP` makes of a word, and whether it then wakes that word's waiters. `None` is `ENOSYS`.
pub fn apply_wake_operation(encoded: u32, old: u32) -> Option<(u32, bool)> {
    let signed_12_bits = |field: u32| ((field << 20) as i32) >> 20;
    let shifts = encoded >> 31 == 1;
    let mut argument = signed_12_bits(encoded >> 12) as u32;
    if shifts {
        argument = 1 << (argument & 31);
    }
    let new = match (encoded >> 28) & 7 {
        0 => argument,
        1 => old.wrapping_add(argument),
        2 => old | argument,
        3 => old & !argument,
        4 => old ^ argument,
        _ => return None,
    };
    let ordering = (old as i32).cmp(&signed_12_bits(encoded));
    let wakes = match (encoded >> 24) & 15 {
        0 => ordering.is_eq(),
        1 => ordering.is_ne(),
        2 => ordering.is_lt(),
        3 => ordering.is_le(),
        4 => ordering.is_gt(),
        5 => ordering.is_ge(),
        _ => return None,
    };
    Some((new, wakes))
}
