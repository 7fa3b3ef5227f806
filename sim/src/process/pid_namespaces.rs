//! The pid namespaces that programs make. Everywhere else, a thread is known by its pid in the outermost one.

use std::collections::HashMap;

use understudy_model::machine::InnerPid;

use super::Pid;

/// Stands for a pid that nobody has. It is above every host's limit.
const NOBODY: Pid = 1 << 30;

/// Those that are nested in the one where programs start.
#[derive(Default)]
pub struct PidNamespaces {
    /// For each thread in a nested one, from the outside in. A zombie still has them.
    inner: HashMap<Pid, Vec<InnerPid>>,
    outer: HashMap<InnerPid, Pid>,
    /// By the inode of a namespace: its number, after those of the ones around it.
    chains: HashMap<u64, Vec<u32>>,
    count: u32,
}

impl PidNamespaces {
    /// For a new thread. `pids` are those below the outermost, and `inode` is that of its own namespace.
    pub(super) fn admit(&mut self, thread: Pid, creator: Pid, pids: &[Pid], inode: u64) {
        if pids.last() == Some(&1) {
            self.count += 1;
            let around = self.pids_of(creator).iter().map(|inner| inner.namespace);
            let chain = around.chain([self.count]).collect();
            self.chains.insert(inode, chain);
        }
        let chain = self.chains.get(&inode).into_iter().flatten();
        let mut all = Vec::new();
        for (namespace, pid) in chain.copied().zip(pids.iter().copied()) {
            all.push(InnerPid { namespace, pid });
            self.outer.insert(InnerPid { namespace, pid }, thread);
        }
        self.inner.insert(thread, all);
    }

    /// For a pid that has been handed out again.
    pub(super) fn forget(&mut self, thread: Pid) {
        for inner in self.inner.remove(&thread).unwrap_or_default() {
            if self.outer.get(&inner) == Some(&thread) {
                self.outer.remove(&inner);
            }
        }
    }

    /// Whether any has been made.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Those that a thread has in nested namespaces, from the outside in.
    pub fn pids_of(&self, thread: Pid) -> &[InnerPid] {
        self.inner.get(&thread).map_or(&[], Vec::as_slice)
    }

    /// That which a thread is in. `None` stands for the outermost.
    pub fn of(&self, thread: Pid) -> Option<u32> {
        self.pids_of(thread).last().map(|inner| inner.namespace)
    }

    /// The nested one that has this inode, if any.
    pub fn with_inode(&self, inode: u64) -> Option<u32> {
        self.chains.get(&inode)?.last().copied()
    }

    /// The thread that has a pid in a namespace. Zero stays zero, since it stands for the caller or for nobody.
    pub fn thread_named(&self, namespace: Option<u32>, pid: Pid) -> Pid {
        match namespace {
            Some(namespace) if pid != 0 => {
                let found = self.outer.get(&InnerPid { namespace, pid });
                found.copied().unwrap_or(NOBODY)
            }
            _ => pid,
        }
    }

    /// A thread's pid in a namespace, if it has one there.
    pub fn pid_in(&self, namespace: Option<u32>, thread: Pid) -> Option<Pid> {
        let Some(namespace) = namespace else {
            return Some(thread);
        };
        let mut pids = self.pids_of(thread).iter();
        let inner = pids.find(|inner| inner.namespace == namespace)?;
        Some(inner.pid)
    }

    /// What `gettid` tells a thread.
    pub(super) fn own_pid(&self, thread: Pid) -> Pid {
        self.pids_of(thread).last().map_or(thread, |own| own.pid)
    }

    /// Whether a process is the first of a nested namespace.
    pub(super) fn is_init(&self, process: Pid) -> bool {
        self.pids_of(process).last().is_some_and(|own| own.pid == 1)
    }

    /// The other threads that have been in the namespace of this one, or below it, in order.
    pub(super) fn others_beside(&self, init: Pid) -> Vec<Pid> {
        let namespace = self.of(init);
        let mut others = Vec::from_iter(self.inner.keys().copied());
        others.retain(|other| *other != init && self.pid_in(namespace, *other).is_some());
        others.sort();
        others
    }
}
