//! Who waits for which open file, by `poll`, `select` or a lock. Each change costs time only for those that it concerns.

use std::collections::{BTreeSet, HashMap};

use super::System;
use super::open_files::{FileNumber, Lock};
use super::record_locks::RecordLock;
use crate::cgroup::Pid;

const POLLIN: u32 = 0x1;
const POLLOUT: u32 = 0x4;
const POLLRDNORM: u32 = 0x40;
const POLLWRNORM: u32 = 0x100;
/// A file has an event.
pub const POLLPRI: u32 = 0x2;
/// It is reported whether or not it has been asked for.
pub const POLLERR: u32 = 0x8;

/// What `kernfs_generic_poll` adds for a file that has news.
pub const NEWS: u32 = POLLPRI | POLLERR;
/// What a file that can only be read always has.
pub const READABLE: u32 = POLLIN | POLLRDNORM;
/// `DEFAULT_POLLMASK`.
pub const ALWAYS: u32 = READABLE | POLLOUT | POLLWRNORM;

/// What a task waits for.
#[derive(Clone)]
pub enum Waiter {
    /// News of any of these.
    Files(Vec<FileNumber>),
    /// A lock for this file.
    Lock(FileNumber, Lock),
    /// A lock for a part of it.
    Record(FileNumber, RecordLock),
}

/// Every waiter.
#[derive(Clone, Default)]
pub struct Readiness {
    waiters: HashMap<Pid, Waiter>,
    file_waiters: BTreeSet<(FileNumber, Pid)>,
    lock_waiters: BTreeSet<Pid>,
}

impl System {
    /// The events that a poll would find.
    pub fn events_of(&self, number: FileNumber) -> u32 {
        let handle = self.files.get(number).and_then(|file| file.handle);
        match handle.filter(|handle| self.fs.poll(*handle) == Ok(true)) {
            // This is `psi_trigger_poll`.
            Some(handle) if self.fs.has_trigger(handle) => ALWAYS | POLLPRI,
            Some(_) => ALWAYS | NEWS,
            None => ALWAYS,
        }
    }

    /// Whether a file's only news is that it has been removed. `kernfs_drain_open_files` wakes nobody, unlike `psi_trigger_destroy`.
    pub fn has_gone_silently(&self, number: FileNumber) -> bool {
        let Some(file) = self.files.get(number) else {
            return false;
        };
        let description = file
            .handle
            .and_then(|handle| self.fs.description(handle).ok());
        description.is_some_and(|description| description.file.is_none() && !description.is_dir)
            && file
                .path
                .extension()
                .is_none_or(|ending| ending != "pressure")
    }

    /// For a poll that has reported a file's events.
    pub fn take_events_of(&mut self, number: FileNumber) {
        let handle = self.files.get(number).and_then(|file| file.handle);
        if let Some(handle) = handle.filter(|handle| self.fs.has_trigger(*handle)) {
            self.fs.take_trigger_event(handle);
            self.settle();
        }
    }
}

impl Readiness {
    /// A task begins to wait.
    pub fn wait(&mut self, task: Pid, waiter: Waiter) {
        self.forget(task);
        if let Waiter::Files(files) = &waiter {
            self.file_waiters
                .extend(files.iter().map(|file| (*file, task)));
        } else {
            self.lock_waiters.insert(task);
        }
        self.waiters.insert(task, waiter);
    }

    /// What a task waits for.
    pub fn waiter(&self, task: Pid) -> Option<&Waiter> {
        self.waiters.get(&task)
    }

    /// A task no longer waits.
    pub fn forget(&mut self, task: Pid) {
        match self.waiters.remove(&task) {
            Some(Waiter::Files(files)) => {
                for file in files {
                    self.file_waiters.remove(&(file, task));
                }
            }
            Some(_) => {
                self.lock_waiters.remove(&task);
            }
            None => {}
        }
    }

    /// The tasks that wait for news of a file. They no longer wait.
    pub fn wake_for(&mut self, file: FileNumber) -> Vec<Pid> {
        let waiting = self.file_waiters.range((file, 0)..=(file, Pid::MAX));
        self.wake(waiting.map(|(_, task)| *task).collect())
    }

    /// Whether any task waits for a lock.
    pub fn has_lock_waiters(&self) -> bool {
        !self.lock_waiters.is_empty()
    }

    /// The tasks whose locks are free. They no longer wait.
    pub fn wake_for_locks(&mut self, system: &System) -> Vec<Pid> {
        let is_free = |task: &Pid| match self.waiters[task] {
            Waiter::Lock(file, lock) => !system.files.is_locked_against(file, lock),
            Waiter::Record(file, lock) => system.record_lock_against(file, lock).is_none(),
            Waiter::Files(_) => false,
        };
        self.wake(self.lock_waiters.iter().copied().filter(is_free).collect())
    }

    fn wake(&mut self, tasks: Vec<Pid>) -> Vec<Pid> {
        for task in &tasks {
            self.forget(*task);
        }
        tasks
    }
}
