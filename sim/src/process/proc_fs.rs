//! `/proc`, as the programs see it.

use std::ffi::OsStr;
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
    /// Whether some directory has it.
    pub has_name: bool,
}

impl From<rustix::fs::Stat> for HostFile {
    fn from(found: rustix::fs::Stat) -> Self {
        Self {
            id: (found.st_dev, found.st_ino),
            kind: FileType::from_raw_mode(found.st_mode),
            device: (rustix::fs::major(found.st_rdev), rustix::fs::minor(found.st_rdev)),
            has_name: found.st_nlink > 0,
        }
    }
}

/// It is another than the supervisor's own if the programs have a pid namespace.
pub struct ProcFs {
    root: PathBuf,
    folder: OwnedFd,
}

impl ProcFs {
    pub(super) fn at(root: PathBuf) -> io::Result<Self> {
        let folder = rustix::fs::open(&root, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { root, folder })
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

    /// A thread's open descriptors.
    pub fn descriptors(&self, thread: Pid) -> impl Iterator<Item = (i32, HostFile)> {
        let entries = std::fs::read_dir(self.path(thread, "fd")).into_iter().flatten().flatten();
        let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        numbers.filter_map(move |fd| Some((fd, self.descriptor(thread, fd)?)))
    }

    /// `None` once the thread has been reaped.
    pub fn status(&self, thread: Pid) -> Option<Status> {
        Status::from_file(self.path(thread, "status")).ok()
    }

    /// That of the thread alone. `None` once it has been reaped.
    pub fn stat(&self, thread: Pid) -> Option<Stat> {
        Stat::from_file(self.path(thread, format!("task/{thread}/stat"))).ok()
    }

    /// `None` once the thread has been reaped.
    pub fn maps(&self, thread: Pid) -> Option<MemoryMaps> {
        MemoryMaps::from_file(self.path(thread, "maps")).ok()
    }

    /// Whether a process exists, if only as a zombie.
    pub fn has(&self, process: Pid) -> bool {
        rustix::fs::statat(&self.folder, process.to_string(), AtFlags::empty()).is_ok()
    }
}
