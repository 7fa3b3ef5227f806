//! The locks of `fcntl` on parts of a file. The rules are those of `posix_lock_inode`.

use std::collections::BTreeMap;

use super::journal::shown;
use super::open_files::{FileNumber, Lock};
use super::{Answer, Operation, System};
use crate::cgroup::Pid;
use crate::cgroup::errno::{EAGAIN, EINVAL};

/// Whose a lock is. Nobody's locks are in their own way.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Holder {
    /// It loses them when it closes any descriptor of the file.
    Process(Pid),
    /// For the `F_OFD_` commands.
    OpenFile(FileNumber),
}

/// A lock on the bytes from `first` to `last`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct RecordLock {
    pub holder: Holder,
    pub kind: Lock,
    pub first: i64,
    pub last: i64,
}

impl RecordLock {
    fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

/// By inode. The locks of one holder stand together, in the order of their bytes.
#[derive(Clone, Default, Hash)]
pub struct RecordLocks(BTreeMap<u64, Vec<RecordLock>>);

impl RecordLocks {
    /// Whether nobody holds any.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each process that holds any, with the inode.
    pub fn held_by_processes(&self) -> Vec<(Pid, u64)> {
        let mut held = Vec::new();
        for (inode, locks) in &self.0 {
            for lock in locks {
                if let Holder::Process(process) = lock.holder {
                    held.push((process, *inode));
                }
            }
        }
        held.dedup();
        held
    }

    /// Drops all of a holder's locks on a file.
    pub fn release(&mut self, inode: u64, holder: Holder) {
        if let Some(locks) = self.0.get_mut(&inode) {
            locks.retain(|lock| lock.holder != holder);
            if locks.is_empty() {
                self.0.remove(&inode);
            }
        }
    }

    /// Takes the bytes of `change` from its holder's locks, and if `locks`, adds it.
    fn apply(&mut self, inode: u64, mut change: RecordLock, locks: bool) {
        let all = self.0.entry(inode).or_default();
        let is_own = |lock: &RecordLock| lock.holder == change.holder;
        let place = all.iter().position(is_own).unwrap_or(all.len());
        let mut own = Vec::new();
        for old in Vec::from_iter(all.extract_if(.., |lock| is_own(lock))) {
            let touches =
                old.first <= change.last.saturating_add(1) && change.first - 1 <= old.last;
            if locks && touches && old.kind == change.kind {
                change.first = change.first.min(old.first);
                change.last = change.last.max(old.last);
                continue;
            }
            if old.first < change.first {
                let last = old.last.min(change.first - 1);
                own.push(RecordLock { last, ..old });
            }
            if old.last > change.last {
                let first = old.first.max(change.last + 1);
                own.push(RecordLock { first, ..old });
            }
        }
        if locks {
            own.push(change);
        }
        own.sort_by_key(|lock| lock.first);
        all.splice(place..place, own);
        if all.is_empty() {
            self.0.remove(&inode);
        }
    }
}

impl System {
    /// The first lock that is in the way of one, as `F_GETLK` finds it.
    pub fn record_lock_against(&self, file: FileNumber, wanted: RecordLock) -> Option<RecordLock> {
        let mut locks = self.record_locks.0.get(&self.files.inode(file))?.iter();
        let conflicts = |held: &&RecordLock| {
            held.holder != wanted.holder
                && (held.kind == Lock::Exclusive || wanted.kind == Lock::Exclusive)
                && held.overlaps(wanted)
        };
        locks.find(conflicts).copied()
    }

    /// As `F_OFD_GETLK` with `F_UNLCK`: the first of a holder's own locks on these bytes. The kind does not matter.
    pub fn own_record_lock(
        &self,
        file: FileNumber,
        part: RecordLock,
    ) -> Answer<Option<RecordLock>> {
        if !self.fs.profile().own_locks_can_be_queried {
            return Err(EINVAL.code());
        }
        let locks = self.record_locks.0.get(&self.files.inode(file));
        let mut locks = locks.into_iter().flatten().copied();
        Ok(locks.find(|held| held.holder == part.holder && held.overlaps(part)))
    }

    /// As `F_SETLK` with `F_UNLCK`. The kind does not matter.
    pub fn unlock_record(&mut self, file: FileNumber, part: RecordLock) -> Answer<()> {
        self.record_locks.apply(self.files.inode(file), part, false);
        let path = self.files[file].path.clone();
        self.plain(Operation::Other("unlock"), &path, "", |_| Ok(()))
    }

    /// As `F_SETLK`. Says whether it has the lock, or must wait for it.
    pub fn lock_record(
        &mut self,
        file: FileNumber,
        wanted: RecordLock,
        may_wait: bool,
    ) -> Answer<bool> {
        const REASON: &str = "another holder has a lock on those bytes";
        let path = self.files[file].path.clone();
        let before = self.fs.clone();
        self.record_footprint(Operation::Lock, &path, &before, false, false);
        let is_free = self.record_lock_against(file, wanted).is_none();
        if is_free {
            self.record_locks
                .apply(self.files.inode(file), wanted, true);
        }
        let result = if is_free || may_wait {
            Ok(is_free)
        } else {
            Err((EAGAIN.code(), format!("EAGAIN: {REASON}")))
        };
        let what = format!("lock {}", shown(&path));
        self.conclude(Operation::Other("lock"), what, result, |_, is_free| {
            if *is_free {
                "ok".into()
            } else {
                format!("waits: {REASON}")
            }
        })
    }
}
