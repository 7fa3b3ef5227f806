//! Who waits for which open file, by `poll`, `select`, `epoll` or `flock`. Each change costs time only for those that it
//! concerns.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::open_files::{FileNumber, Lock};
use super::{Answer, System};
use crate::cgroup::errno::{EEXIST, ENOENT};
use crate::cgroup::{Handle, Pid};

const EPOLLIN: u32 = 0x1;
const EPOLLPRI: u32 = 0x2;
const EPOLLOUT: u32 = 0x4;
const EPOLLERR: u32 = 0x8;
const EPOLLRDNORM: u32 = 0x40;
const EPOLLWRNORM: u32 = 0x100;
const EPOLLONESHOT: u32 = 1 << 30;
const EPOLLET: u32 = 1 << 31;

/// What `kernfs_generic_poll` adds for a file that has news.
pub const NEWS: u32 = EPOLLPRI | EPOLLERR;
/// `DEFAULT_POLLMASK`.
const ALWAYS: u32 = EPOLLIN | EPOLLOUT | EPOLLRDNORM | EPOLLWRNORM;

/// A process, and its descriptor of an epoll instance.
pub type Instance = (Pid, i32);

/// What a task waits for.
#[derive(Clone)]
pub enum Waiter {
    /// News of any of these.
    Files(Vec<FileNumber>),
    /// An event.
    Epoll(Instance),
    /// A lock for this file.
    Lock(FileNumber, Lock),
}

#[derive(Clone)]
struct Interest {
    file: FileNumber,
    /// None are left of one that has fired its one shot.
    events: u32,
    data: u64,
    /// What an edge-triggered one has been told.
    reported: u32,
}

impl Interest {
    fn ready(&self, system: &System) -> u32 {
        let news = if system.has_news(self.file) { NEWS } else { 0 };
        (ALWAYS | news) & self.events
    }
}

#[derive(Clone, Default)]
struct Epoll {
    interests: BTreeMap<i32, Interest>,
    /// The descriptors that have something to report.
    due: BTreeSet<i32>,
}

impl Epoll {
    fn review(&mut self, fd: i32, system: &System) {
        self.due.remove(&fd);
        if let Some(interest) = self.interests.get_mut(&fd) {
            let ready = interest.ready(system);
            interest.reported &= ready;
            if ready & !interest.reported != 0 {
                self.due.insert(fd);
            }
        }
    }
}

/// Every waiter and every epoll instance.
#[derive(Clone, Default)]
pub struct Readiness {
    waiters: HashMap<Pid, Waiter>,
    file_waiters: BTreeSet<(FileNumber, Pid)>,
    epoll_waiters: BTreeSet<(Instance, Pid)>,
    lock_waiters: BTreeSet<Pid>,
    instances: BTreeMap<Instance, Epoll>,
    /// Some may have been removed since.
    interests: BTreeSet<(FileNumber, Instance, i32)>,
}

impl System {
    /// Whether `poll` would give `POLLPRI`.
    pub fn has_news(&self, number: FileNumber) -> bool {
        let handle = self.files.get(number).and_then(|file| file.handle);
        handle.is_some_and(|handle| self.fs.poll(handle) == Ok(true))
    }
}

impl Readiness {
    /// A task begins to wait.
    pub fn wait(&mut self, task: Pid, waiter: Waiter) {
        self.forget(task);
        match &waiter {
            Waiter::Files(files) => self
                .file_waiters
                .extend(files.iter().map(|file| (*file, task))),
            Waiter::Epoll(instance) => self.epoll_waiters.extend([(*instance, task)]),
            Waiter::Lock(..) => self.lock_waiters.extend([task]),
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
            Some(Waiter::Epoll(instance)) => {
                self.epoll_waiters.remove(&(instance, task));
            }
            Some(Waiter::Lock(..)) => {
                self.lock_waiters.remove(&task);
            }
            None => {}
        }
    }

    fn instances_of(&self, process: Pid) -> Vec<Instance> {
        let own = self
            .instances
            .range((process, i32::MIN)..=(process, i32::MAX));
        own.map(|(instance, _)| *instance).collect()
    }

    /// A new process has its parent's instances.
    pub fn inherit(&mut self, parent: Pid, child: Pid) {
        for (_, fd) in self.instances_of(parent) {
            let epoll = self.instances[&(parent, fd)].clone();
            let interests = epoll.interests.iter();
            self.interests.extend(
                interests.map(|(watched, interest)| (interest.file, (child, fd), *watched)),
            );
            self.instances.insert((child, fd), epoll);
        }
    }

    /// A thread has ended.
    pub fn end(&mut self, thread: Pid) {
        self.forget(thread);
        for instance in self.instances_of(thread) {
            self.instances.remove(&instance);
        }
    }

    /// As `epoll_ctl`. A deletion has no events and data. A descriptor that has come to stand for another file is new.
    pub fn change_interest(
        &mut self,
        system: &System,
        instance: Instance,
        (fd, file): (i32, FileNumber),
        is_addition: bool,
        wanted: Option<(u32, u64)>,
    ) -> Answer<()> {
        let epoll = self.instances.entry(instance).or_default();
        match (
            is_addition,
            epoll
                .interests
                .get(&fd)
                .is_some_and(|interest| interest.file == file),
        ) {
            (true, true) => return Err(EEXIST.code()),
            (false, false) => return Err(ENOENT.code()),
            _ => {}
        }
        epoll.interests.remove(&fd);
        self.interests.remove(&(file, instance, fd));
        if let Some((events, data)) = wanted {
            let interest = Interest {
                file,
                events: events | EPOLLERR,
                data,
                reported: 0,
            };
            epoll.interests.insert(fd, interest);
            self.interests.insert((file, instance, fd));
        }
        epoll.review(fd, system);
        Ok(())
    }

    /// Takes at most `room` events, each with its data. `file_at` says what a descriptor stands for now.
    pub fn take_events(
        &mut self,
        system: &System,
        instance: Instance,
        room: usize,
        file_at: impl Fn(i32) -> Option<FileNumber>,
    ) -> Vec<(u32, u64)> {
        let mut events = Vec::new();
        let Some(epoll) = self.instances.get_mut(&instance) else {
            return events;
        };
        let mut next = i32::MIN;
        while let Some(fd) = epoll
            .due
            .range(next..)
            .next()
            .copied()
            .filter(|_| events.len() < room)
        {
            next = fd.saturating_add(1);
            match epoll.interests.get_mut(&fd) {
                Some(interest) if file_at(fd) == Some(interest.file) => {
                    let ready = interest.ready(system);
                    events.push((ready, interest.data));
                    if interest.events & EPOLLET != 0 {
                        interest.reported = ready;
                    }
                    if interest.events & EPOLLONESHOT != 0 {
                        interest.events = 0;
                    }
                }
                _ => {
                    epoll.interests.remove(&fd);
                }
            }
            epoll.review(fd, system);
        }
        events
    }

    /// The files that an instance watches, for a task that begins to wait on it.
    pub fn watched_by(&self, instance: Instance) -> impl Iterator<Item = FileNumber> {
        let epoll = self.instances.get(&instance).into_iter();
        epoll.flat_map(|epoll| epoll.interests.values().map(|interest| interest.file))
    }

    /// The tasks that wait on an instance which has something to report. They no longer wait.
    pub fn wake_instance(&mut self, instance: Instance) -> Vec<Pid> {
        if self
            .instances
            .get(&instance)
            .is_none_or(|epoll| epoll.due.is_empty())
        {
            return Vec::new();
        }
        let waiting = self
            .epoll_waiters
            .range((instance, 0)..=(instance, Pid::MAX));
        self.wake(waiting.map(|(_, task)| *task).collect())
    }

    /// The tasks that can go on after a change to these files. They no longer wait.
    pub fn wake_for(&mut self, system: &System, handles: &[Handle]) -> Vec<Pid> {
        let mut woken = Vec::new();
        for file in handles
            .iter()
            .filter_map(|handle| system.files.with_handle(*handle))
        {
            if system.has_news(file) {
                let waiting = self.file_waiters.range((file, 0)..=(file, Pid::MAX));
                woken.extend(self.wake(waiting.map(|(_, task)| *task).collect()));
            }
            let from_first = self
                .interests
                .range((file, (0, i32::MIN), i32::MIN)..(FileNumber::MAX, (0, 0), 0));
            for (_, instance, fd) in
                Vec::from_iter(from_first.take_while(|(other, ..)| *other == file).copied())
            {
                if let Some(epoll) = self.instances.get_mut(&instance) {
                    epoll.review(fd, system);
                }
                woken.extend(self.wake_instance(instance));
            }
        }
        woken
    }

    /// Whether any task waits for a lock.
    pub fn has_lock_waiters(&self) -> bool {
        !self.lock_waiters.is_empty()
    }

    /// The tasks whose locks are free. They no longer wait.
    pub fn wake_for_locks(&mut self, system: &System) -> Vec<Pid> {
        let is_free = |task: &Pid| match self.waiters[task] {
            Waiter::Lock(file, lock) => !system.files.is_locked_against(file, lock),
            _ => false,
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
