//! The program holds an empty `memfd` for each simulated file, so the kernel does the duplicating, inheriting and closing.
//! The `memfd`'s inode says which file a descriptor stands for. A file that epoll watches has [pipes](super::event_pipe) too.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::rc::Rc;

use understudy_model::cgroup::system::open_files::FileNumber;

use crate::process::{Call, Execution, Halt, Handled, HostFile, Pid, ProcFs, Sysno};

#[derive(Clone)]
pub struct Placeholders {
    /// By device and inode.
    files: HashMap<(u64, u64), FileNumber>,
    /// Those that have been sent over a socket, where no table of descriptors shows them. The program's open file has a
    /// lock, which keeps this one from having it for as long as that exists.
    sent: HashMap<(u64, u64), Rc<File>>,
    /// The files that one process may have under several descriptors.
    duplicated: HashSet<FileNumber>,
    /// How many there may be before the closed ones are looked for.
    room: usize,
    execution: Execution,
    has_seen_closing: bool,
}

/// Gives a thread a new descriptor, on an empty file. `flags` are those of `open`.
pub fn make_empty_file(call: &mut Call, flags: i32) -> Handled<i32> {
    let name = call.empty_string()?;
    let memfd_flags = if flags & libc::O_CLOEXEC != 0 {
        libc::MFD_CLOEXEC
    } else {
        0
    };
    Ok(call.inject(Sysno::memfd_create, &[name, memfd_flags.into()])? as i32)
}

impl Placeholders {
    pub fn new(execution: Execution) -> Self {
        Self {
            files: HashMap::new(),
            sent: HashMap::new(),
            duplicated: HashSet::new(),
            room: 64,
            execution,
            has_seen_closing: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn is_crowded(&self) -> bool {
        self.files.len() >= self.room
    }

    pub fn file_behind(&self, find: impl FnOnce() -> Option<HostFile>) -> Option<FileNumber> {
        if self.files.is_empty() {
            return None;
        }
        self.files.get(&find()?.id).copied()
    }

    /// What one of the caller's descriptors stands for.
    pub fn file_at(&self, call: &Call, fd: i32) -> Option<FileNumber> {
        self.file_behind(|| call.descriptor(fd))
    }

    /// What one of any thread's descriptors stands for.
    pub fn file_of(&self, proc_fs: &ProcFs, thread: Pid, fd: i32) -> Option<FileNumber> {
        self.file_behind(|| proc_fs.descriptor(thread, fd))
    }

    /// Has one of the caller's descriptors stand for a file.
    pub fn insert(&mut self, call: &Call, fd: i32, file: FileNumber) -> Handled<()> {
        let placeholder = call.proc_fs().descriptor(call.tid, fd).ok_or(Halt::Gone)?;
        self.files.insert(placeholder.id, file);
        Ok(())
    }

    pub fn note_duplicate(&mut self, call: &Call, fd: i32) {
        self.duplicated.extend(self.file_at(call, fd));
    }

    /// All of the caller's descriptors that have the same placeholder as this one.
    pub fn duplicates_of(&self, call: &Call, fd: i32) -> Vec<i32> {
        let own = call.descriptor(fd);
        if !self
            .file_behind(|| own)
            .is_some_and(|file| self.duplicated.contains(&file))
        {
            return vec![fd];
        }
        let all = call.proc_fs().descriptors(call.tid);
        all.filter(|(_, other)| Some(other.id) == own.map(|own| own.id))
            .map(|(fd, _)| fd)
            .collect()
    }

    pub fn has_sent_any(&self) -> bool {
        !self.sent.is_empty()
    }

    /// Before the caller sends one of its descriptors.
    pub fn note_sending(&mut self, call: &mut Call, fd: i32) -> Handled<()> {
        let Some(HostFile { id, .. }) = call.descriptor(fd) else {
            return Ok(());
        };
        self.duplicated.extend(self.files.get(&id));
        if !self.files.contains_key(&id) || self.sent.contains_key(&id) {
            return Ok(());
        }
        let path = call.proc_fs().descriptor_path(call.tid, fd);
        let own = File::options().write(true).open(path);
        let own = own.or(Err(Halt::Errno(libc::ENOMEM)))?;
        call.inject(Sysno::flock, &[fd as u64, libc::LOCK_SH as u64])?;
        self.sent.insert(id, Rc::new(own));
        Ok(())
    }

    pub fn note_closing(&mut self) {
        self.has_seen_closing = true;
    }

    /// Since the last sweep. Only a deterministic machine sees every call that closes a descriptor.
    pub fn may_have_been_closed(&self) -> bool {
        self.has_seen_closing || self.execution == Execution::Parallel
    }

    /// Forgets the files that none of these threads has open, and returns them.
    pub fn sweep(&mut self, proc_fs: &ProcFs, threads: &[Pid]) -> BTreeSet<FileNumber> {
        // A descriptor that a running thread is moving can elude one look.
        let looks = if self.execution == Execution::Parallel {
            2
        } else {
            1
        };
        let mut held = HashSet::new();
        for _ in 0..looks {
            for thread in threads {
                held.extend(proc_fs.descriptors(*thread).map(|(_, file)| file.id));
            }
        }
        self.sent.retain(|_, own| own.try_lock().is_err());
        held.extend(self.sent.keys());
        let unheld = self.files.extract_if(|id, _| !held.contains(id));
        let mut closed = BTreeSet::from_iter(unheld.map(|(_, file)| file));
        for file in self.files.values() {
            closed.remove(file);
        }
        self.duplicated.retain(|file| !closed.contains(file));
        self.has_seen_closing = false;
        self.room = 2 * self.files.len() + 4 * threads.len() + 64;
        closed
    }
}
