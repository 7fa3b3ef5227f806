//! The calls that wait for a file: `poll`, `select`, `epoll` and `flock`.
//!
//! The kernel makes the call, and sees a placeholder that is always ready to read and to write, as a
//! cgroup's file is. When the file has news, the call is started again and answered here.

use std::collections::HashMap;

use super::faults::Operation;
use super::server::{Server, done};
use crate::process::Sysno::{self, *};
use crate::process::{Call, Halt, Handled, Order, Tid, Verdict};

pub const TRAPPED_LATER: &[Sysno] = &[
    poll,
    ppoll,
    select,
    pselect6,
    epoll_ctl,
    epoll_wait,
    epoll_pwait,
    epoll_pwait2,
];

const NEWS: u32 = (libc::EPOLLPRI | libc::EPOLLERR) as u32;
const ALWAYS: u32 = (libc::EPOLLIN | libc::EPOLLOUT | libc::EPOLLRDNORM | libc::EPOLLWRNORM) as u32;
const DESCRIPTORS_MAX: u64 = 1 << 20;

#[derive(Default)]
pub struct Waiting {
    waiters: HashMap<Tid, Waiter>,
    /// By process and by the descriptor of the epoll instance.
    interests: HashMap<(Tid, i32), Vec<Interest>>,
    /// For each open file that has a lock: what it is on, and whether it is exclusive.
    locks: HashMap<u64, (u64, bool)>,
}

enum Waiter {
    Files(Vec<u64>),
    Epoll(Tid, i32),
    Lock { file: u64, is_exclusive: bool },
}

#[derive(Clone)]
struct Interest {
    fd: i32,
    file: u64,
    events: u32,
    data: [u8; 8],
    /// What an edge-triggered one has been told.
    reported: u32,
}

impl Waiting {
    pub fn forget(&mut self, tid: Tid) {
        self.waiters.remove(&tid);
    }

    pub fn unlock(&mut self, file: u64) {
        self.locks.remove(&file);
    }

    pub fn inherit(&mut self, parent: Tid, child: Tid) {
        let own = self
            .interests
            .iter()
            .filter(|((process, _), _)| *process == parent);
        self.interests.extend(Vec::from_iter(
            own.map(|((_, epoll), all)| ((child, *epoll), all.clone())),
        ));
    }

    pub fn end(&mut self, tid: Tid) {
        self.forget(tid);
        self.interests.retain(|(process, _), _| *process != tid);
    }
}

impl Server {
    fn has_news(&self, file: u64) -> bool {
        self.files
            .get(&file)
            .and_then(|file| self.tree.fs.poll(file.handle?).ok())
            .unwrap_or(false)
    }

    fn ready(&self, interest: &Interest) -> u32 {
        let wanted = if interest.events == 0 {
            0
        } else {
            interest.events | libc::EPOLLERR as u32
        };
        (ALWAYS
            | if self.has_news(interest.file) {
                NEWS
            } else {
                0
            })
            & wanted
    }

    fn is_due(&self, interest: &Interest) -> bool {
        self.ready(interest) & !interest.reported != 0
    }

    pub(super) fn wake_waiters(&mut self, orders: &mut Vec<Order>) {
        if self
            .waiting
            .waiters
            .values()
            .any(|waiter| matches!(waiter, Waiter::Lock { .. }))
        {
            self.sweep();
        }
        let mut interests = std::mem::take(&mut self.waiting.interests);
        interests
            .values_mut()
            .flatten()
            .for_each(|interest| interest.reported &= self.ready(interest));
        self.waiting.interests = interests;
        let woken = self
            .waiting
            .waiters
            .iter()
            .filter(|(_, waiter)| match waiter {
                Waiter::Files(files) => files.iter().any(|file| self.has_news(*file)),
                Waiter::Epoll(process, epoll) => self
                    .waiting
                    .interests
                    .get(&(*process, *epoll))
                    .into_iter()
                    .flatten()
                    .any(|one| self.is_due(one)),
                Waiter::Lock { file, is_exclusive } => {
                    !self.is_locked_against(*file, *is_exclusive)
                }
            });
        for tid in Vec::from_iter(woken.map(|(tid, _)| *tid)) {
            self.waiting.forget(tid);
            orders.push(Order::Wake(tid));
        }
    }

    pub(super) fn on_wait(&mut self, call: &mut Call) -> Handled {
        match call.number {
            epoll_ctl => self.change_interest(call),
            epoll_wait | epoll_pwait | epoll_pwait2 => self.wait_on_epoll(call),
            _ if self.files.is_empty() => Ok(Verdict::Pass),
            poll | ppoll => self.wait_on_array(call),
            _ => self.wait_on_sets(call),
        }
    }

    /// Of some descriptors, the positions of those with news. With none, the thread is woken at the first.
    fn with_news(
        &mut self,
        call: &Call,
        descriptors: impl Iterator<Item = (usize, i32)>,
    ) -> Handled<Vec<usize>> {
        let files = Vec::from_iter(
            descriptors.filter_map(|(position, fd)| Some((position, self.file_at(call.tid, fd)?))),
        );
        if !files.is_empty() {
            self.enter(call)?;
            self.waiting.waiters.insert(
                call.tid,
                Waiter::Files(files.iter().map(|(_, file)| *file).collect()),
            );
        }
        let ready = Vec::from_iter(
            files
                .into_iter()
                .filter(|(_, file)| self.has_news(*file))
                .map(|(position, _)| position),
        );
        if !ready.is_empty() {
            self.waiting.forget(call.tid);
        }
        Ok(ready)
    }

    fn wait_on_array(&mut self, call: &mut Call) -> Handled {
        let (address, count) = (
            call.arguments[0],
            u64::from(call.arguments[1] as u32).min(DESCRIPTORS_MAX),
        );
        let array = |call: &Call| {
            call.read(address, 8 * count as usize).map(|bytes| {
                Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes))
            })
        };
        let ready = self.with_news(
            call,
            array(call)?
                .into_iter()
                .map(|entry| entry as i32)
                .enumerate(),
        )?;
        if ready.is_empty() {
            return Ok(Verdict::Pass);
        }
        call.inject(poll, &[address, count, 0])?;
        let mut entries = array(call)?;
        ready.into_iter().for_each(|at| {
            entries[at] |= ((entries[at] >> 32 | libc::POLLERR as u64) & u64::from(NEWS)) << 48
        });
        call.write_words(address, &entries).map(|()| {
            Verdict::Return(entries.iter().filter(|entry| **entry >> 48 != 0).count() as i64)
        })
    }

    fn wait_on_sets(&mut self, call: &mut Call) -> Handled {
        let [count, reads, writes, exceptions, ..] = call.arguments;
        let count = u64::from(count as u32).min(DESCRIPTORS_MAX) as usize;
        let wanted = if exceptions == 0 {
            Vec::new()
        } else {
            call.read(exceptions, count.div_ceil(8))?
        };
        let members =
            (0..count.min(8 * wanted.len())).filter(|fd| wanted[fd / 8] >> (fd % 8) & 1 == 1);
        let ready = self.with_news(call, members.map(|fd| (fd, fd as i32)))?;
        if ready.is_empty() {
            return Ok(Verdict::Pass);
        }
        let no_time = call.scratch()?;
        call.write_words(no_time, &[0, 0])?;
        let others = call.inject(select, &[count as u64, reads, writes, exceptions, no_time])?;
        let mut set = call.read(exceptions, wanted.len())?;
        ready.iter().for_each(|fd| set[fd / 8] |= 1 << (fd % 8));
        call.write(exceptions, &set)
            .map(|()| Verdict::Return((others as usize + ready.len()) as i64))
    }

    fn change_interest(&mut self, call: &Call) -> Handled {
        let fd = call.int(2);
        let Some(file) = self.file_at(call.tid, fd) else {
            return Ok(Verdict::Pass);
        };
        if self.files[&file].status.is_none_or(|status| status.is_dir) {
            return Err(Halt::Errno(libc::EPERM));
        }
        let all = self
            .waiting
            .interests
            .entry((call.process, call.int(0)))
            .or_default();
        all.retain(|interest| interest.fd != fd || interest.file == file);
        match (
            call.int(1),
            all.iter().position(|interest| interest.fd == fd),
        ) {
            (libc::EPOLL_CTL_ADD, Some(_)) => return Err(Halt::Errno(libc::EEXIST)),
            (libc::EPOLL_CTL_ADD, None) => {}
            (_, Some(position)) => _ = all.remove(position),
            (_, None) => return Err(Halt::Errno(libc::ENOENT)),
        }
        if call.int(1) != libc::EPOLL_CTL_DEL {
            let event = call.read(call.arguments[3], 12)?;
            let (events, data) = (
                u32::from_le_bytes(event.as_chunks().0[0]) | libc::EPOLLERR as u32,
                event[4..].as_chunks().0[0],
            );
            all.push(Interest {
                fd,
                file,
                events,
                data,
                reported: 0,
            });
        }
        Ok(Verdict::Return(0))
    }

    fn wait_on_epoll(&mut self, call: &mut Call) -> Handled {
        let (key, [_, address, ..], room) = (
            (call.process, call.int(0)),
            call.arguments,
            call.int(2).max(0) as usize,
        );
        let mut all = self
            .waiting
            .interests
            .get(&key)
            .cloned()
            .unwrap_or_default();
        all.retain(|interest| self.file_at(call.tid, interest.fd) == Some(interest.file));
        let mut events = Vec::new();
        for interest in all
            .iter_mut()
            .filter(|interest| self.is_due(interest))
            .take(room)
        {
            let ready = self.ready(interest);
            events.extend([&ready.to_le_bytes()[..], &interest.data].concat());
            interest.reported = if interest.events & libc::EPOLLET as u32 != 0 {
                ready
            } else {
                0
            };
            interest.events = if interest.events & libc::EPOLLONESHOT as u32 != 0 {
                0
            } else {
                interest.events
            };
        }
        self.waiting
            .interests
            .entry(key)
            .and_modify(|old| *old = all);
        let own = (events.len() / 12) as u64;
        if own == 0 {
            self.waiting
                .waiters
                .insert(call.tid, Waiter::Epoll(key.0, key.1));
            return Ok(Verdict::Pass);
        }
        call.write(address, &events)?;
        let others = if own < room as u64 {
            call.inject(
                epoll_wait,
                &[key.1 as u64, address + 12 * own, room as u64 - own, 0],
            )?
        } else {
            0
        };
        Ok(Verdict::Return((own + others) as i64))
    }

    fn is_locked_against(&self, file: u64, is_exclusive: bool) -> bool {
        let node = self
            .files
            .get(&file)
            .and_then(|file| file.status)
            .map(|status| status.inode);
        self.waiting.locks.iter().any(|(holder, (on, excludes))| {
            *holder != file && Some(*on) == node && (is_exclusive || *excludes)
        })
    }

    pub(super) fn lock(&mut self, call: &Call, file: u64) -> Handled {
        self.enter(call)?;
        let (kind, path) = (call.int(1) & !libc::LOCK_NB, self.files[&file].path.clone());
        let is_exclusive = kind == libc::LOCK_EX;
        if ![libc::LOCK_SH, libc::LOCK_EX, libc::LOCK_UN].contains(&kind) {
            return Err(Halt::Errno(libc::EINVAL));
        }
        self.waiting.unlock(file);
        if kind == libc::LOCK_UN {
            return done(
                self.tree
                    .plain(Operation::Other("unlock"), &path, "", |_| Ok(())),
            );
        }
        if self.is_locked_against(file, is_exclusive) {
            self.sweep();
        }
        if !self.is_locked_against(file, is_exclusive) {
            self.tree
                .plain(Operation::Lock, &path, "", |_| Ok(()))
                .map_err(Halt::Errno)?;
            self.waiting.locks.extend(
                self.files[&file]
                    .status
                    .map(|status| (file, (status.inode, is_exclusive))),
            );
            return Ok(Verdict::Return(0));
        }
        let (what, reason) = (
            format!("flock {}", super::journal::shown(&path)),
            "another open file has the lock",
        );
        if call.int(1) & libc::LOCK_NB != 0 {
            return done(self.tree.conclude(
                Operation::Lock,
                what,
                Err((libc::EAGAIN, format!("EAGAIN: {reason}"))),
                |_, ()| String::new(),
            ));
        }
        _ = self.tree.conclude(Operation::Lock, what, Ok(()), |_, ()| {
            format!("waits: {reason}")
        });
        self.waiting
            .waiters
            .insert(call.tid, Waiter::Lock { file, is_exclusive });
        Ok(Verdict::Block)
    }
}
