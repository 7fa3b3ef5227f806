//! The program holds an empty `memfd` for each simulated file, so the kernel does the duplicating, inheriting and closing.
//! The `memfd`'s inode says which file a descriptor stands for.

use std::collections::{HashMap, HashSet};

use understudy_model::cgroup::system::System;
use understudy_model::cgroup::system::open_files::FileNumber;

use crate::process::{Call, Execution, Halt, Handled, HostFile, Pid, ProcFs, Sysno};

#[derive(Clone)]
pub struct Placeholders {
    /// By device and inode.
    files: HashMap<(u64, u64), FileNumber>,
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

    /// Gives the caller a descriptor for a file. If that fails, the file is closed.
    pub fn install(
        &mut self,
        system: &mut System,
        call: &mut Call,
        file: FileNumber,
    ) -> Handled<i32> {
        let made = make_empty_file(call, system.files[file].flags);
        let found = made.and_then(|fd| {
            Ok((
                fd,
                call.proc_fs().descriptor(call.tid, fd).ok_or(Halt::Gone)?,
            ))
        });
        let (fd, placeholder) = found.inspect_err(|_| system.close_file(file))?;
        // The kernel hands an inode out again only once it has been closed.
        if let Some(closed) = self.files.insert(placeholder.id, file) {
            system.close_file(closed);
        }
        Ok(fd)
    }

    pub fn note_closing(&mut self) {
        self.has_seen_closing = true;
    }

    /// Since the last sweep. Only a deterministic machine sees every call that closes a descriptor.
    pub fn may_have_been_closed(&self) -> bool {
        self.has_seen_closing || self.execution == Execution::Parallel
    }

    /// Closes the files that none of these threads has open.
    pub fn sweep(&mut self, system: &mut System, proc_fs: &ProcFs, threads: &[Pid]) {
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
        let mut closed = Vec::from_iter(
            self.files
                .extract_if(|id, _| !held.contains(id))
                .map(|(_, file)| file),
        );
        closed.sort();
        for file in closed {
            system.close_file(file);
        }
        self.has_seen_closing = false;
        self.room = 2 * self.files.len() + 4 * threads.len() + 64;
    }
}
