//! `/proc`, as the programs see it.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use procfs::FromRead;
use procfs::process::{MemoryMaps, Stat, Status};
use rustix::fs::{AtFlags, FileType, Mode, OFlags};

use super::Pid;

/// What `stat` says about a file of the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostFile {
    /// Its device and its inode.
    pub id: (u64, u64),
    /// It is unknown for an `eventfd` and its kin.
    pub kind: FileType,
    /// The major and the minor number of a device.
    pub device: (u32, u32),
    /// In bytes.
    pub len: u64,
    /// Whether some directory has it.
    pub has_name: bool,
}

impl From<rustix::fs::Stat> for HostFile {
    fn from(found: rustix::fs::Stat) -> Self {
        Self {
            id: (found.st_dev, found.st_ino),
            kind: FileType::from_raw_mode(found.st_mode),
            device: (
                rustix::fs::major(found.st_rdev),
                rustix::fs::minor(found.st_rdev),
            ),
            len: found.st_size as u64,
            has_name: found.st_nlink > 0,
        }
    }
}

/// It is another than the supervisor's own if the programs have a pid namespace.
pub struct ProcFs {
    root: PathBuf,
    folder: OwnedFd,
    /// The errno, if a file could not be read for want of descriptors or memory. It was then taken to be missing.
    shortage: Cell<Option<i32>>,
}

fn last_number_of(facts: &str, name: &str, radix: u32) -> Option<u64> {
    let numbers = facts
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    u64::from_str_radix(numbers.split_whitespace().next_back()?, radix).ok()
}

impl ProcFs {
    pub(super) fn at(root: PathBuf) -> io::Result<Self> {
        let folder = rustix::fs::open(&root, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self {
            root,
            folder,
            shortage: Cell::new(None),
        })
    }

    /// Fails if an answer has been wrong because of the host's limits.
    pub(super) fn check(&self) -> io::Result<()> {
        self.shortage
            .get()
            .map_or(Ok(()), |errno| Err(io::Error::from_raw_os_error(errno)))
    }

    pub(super) fn opened<T>(&self, result: io::Result<T>) -> Option<T> {
        if let Some(errno @ (libc::EMFILE | libc::ENFILE | libc::ENOMEM)) =
            result.as_ref().err().and_then(io::Error::raw_os_error)
        {
            self.shortage.set(Some(errno));
        }
        result.ok()
    }

    fn parse<T: FromRead>(&self, thread: Pid, name: impl AsRef<Path>) -> Option<T> {
        T::from_read(self.opened(File::open(self.path(thread, name)))?).ok()
    }

    /// Where the supervisor finds what a program calls by this absolute path.
    pub fn translate(&self, path: &Path) -> PathBuf {
        match path.strip_prefix("/proc") {
            Ok(rest) => self.root.join(rest),
            Err(_) => path.into(),
        }
    }

    /// The path of one of a thread's files.
    pub fn path(&self, thread: Pid, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(thread.to_string()).join(name)
    }

    /// A path that leads to what a descriptor is open on.
    pub fn descriptor_path(&self, thread: Pid, fd: i32) -> PathBuf {
        self.path(thread, format!("fd/{fd}"))
    }

    /// A path that leads where a thread's own would, from a folder or its working directory.
    pub fn resolve(&self, thread: Pid, folder: Option<i32>, path: &OsStr) -> PathBuf {
        if Path::new(path).is_absolute() {
            return self.translate(path.as_ref());
        }
        match folder {
            Some(fd) => self.descriptor_path(thread, fd).join(path),
            None => self.path(thread, "cwd").join(path),
        }
    }

    /// What a descriptor is open on.
    pub fn descriptor(&self, thread: Pid, fd: i32) -> Option<HostFile> {
        let found = rustix::fs::statat(&self.folder, format!("{thread}/fd/{fd}"), AtFlags::empty());
        found.ok().map(HostFile::from)
    }

    /// A number in a descriptor's `fdinfo`.
    pub fn descriptor_field(&self, thread: Pid, fd: i32, name: &str, radix: u32) -> Option<u64> {
        let facts = self.opened(std::fs::read_to_string(
            self.path(thread, format!("fdinfo/{fd}")),
        ))?;
        last_number_of(&facts, name, radix)
    }

    /// Numbers in a thread's `status`. To parse all of it takes as long as a trapped call.
    pub fn status_fields<const N: usize>(
        &self,
        thread: Pid,
        names: [&str; N],
        radix: u32,
    ) -> Option<[u64; N]> {
        // The thread's name need not be text.
        let bytes = self.opened(std::fs::read(self.path(thread, "status")))?;
        let facts = String::from_utf8_lossy(&bytes);
        let mut numbers = [0; N];
        for (number, name) in numbers.iter_mut().zip(names) {
            *number = last_number_of(&facts, name, radix)?;
        }
        Some(numbers)
    }

    /// A thread's open descriptors.
    pub fn descriptors(&self, thread: Pid) -> impl Iterator<Item = (i32, HostFile)> {
        let entries = self
            .opened(std::fs::read_dir(self.path(thread, "fd")))
            .into_iter()
            .flatten()
            .flatten();
        let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        numbers.filter_map(move |fd| Some((fd, self.descriptor(thread, fd)?)))
    }

    /// `None` once the thread has been reaped.
    pub fn status(&self, thread: Pid) -> Option<Status> {
        self.parse(thread, "status")
    }

    /// That of the thread alone. `None` once it has been reaped.
    pub fn stat(&self, thread: Pid) -> Option<Stat> {
        self.parse(thread, format!("task/{thread}/stat"))
    }

    /// `None` once the thread has been reaped.
    pub fn maps(&self, thread: Pid) -> Option<MemoryMaps> {
        self.parse(thread, "maps")
    }

    /// Whether a process exists, if only as a zombie.
    pub fn has(&self, process: Pid) -> bool {
        rustix::fs::statat(&self.folder, process.to_string(), AtFlags::empty()).is_ok()
    }
}
