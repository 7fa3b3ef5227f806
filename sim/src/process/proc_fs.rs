//! `/proc`, as the programs see it.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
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

fn field<'a>(facts: &'a str, name: &str) -> Option<&'a str> {
    let mut lines = facts.lines();
    lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}

/// The numbers of a line such as `NSpid:\t4711\t1`, without any unit.
fn numbers_of(facts: &str, name: &str, radix: u32) -> Option<Vec<u64>> {
    let words = field(facts, name)?.split_whitespace();
    Some(
        words
            .map_while(|word| u64::from_str_radix(word, radix).ok())
            .collect(),
    )
}

fn first_number_of(facts: &str, name: &str, radix: u32) -> Option<u64> {
    u64::from_str_radix(field(facts, name)?.split_whitespace().next()?, radix).ok()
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
            let from_root = Path::new(path).strip_prefix("/").unwrap_or(path.as_ref());
            return self.path(thread, "root").join(from_root);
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
        first_number_of(&facts, name, radix)
    }

    /// Numbers in a thread's `status`. To parse all of it takes as long as a trapped call.
    pub fn status_fields<const N: usize>(
        &self,
        thread: Pid,
        names: [&str; N],
        radix: u32,
    ) -> Option<[u64; N]> {
        self.fields(thread, "status", names, radix)
    }

    /// Numbers in one of a thread's files that has a line for each name.
    pub fn fields<const N: usize>(
        &self,
        thread: Pid,
        file: &str,
        names: [&str; N],
        radix: u32,
    ) -> Option<[u64; N]> {
        let facts = self.text(thread, file)?;
        let mut numbers = [0; N];
        for (number, name) in numbers.iter_mut().zip(names) {
            *number = first_number_of(&facts, name, radix)?;
        }
        Some(numbers)
    }

    /// One of a thread's files. The thread's name, which some have, need not be text.
    pub fn text(&self, thread: Pid, file: &str) -> Option<String> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let opened = rustix::fs::openat(
            &self.folder,
            format!("{thread}/{file}"),
            flags,
            Mode::empty(),
        );
        let mut file = File::from(self.opened(opened.map_err(io::Error::from))?);
        let mut bytes = Vec::with_capacity(4096);
        // Unlike a plain file, a reader with a limit does not ask for the size first.
        file.by_ref().take(u64::MAX).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A thread's pid here, and in each namespace below.
    pub(super) fn pids(&self, thread: Pid) -> Option<Vec<Pid>> {
        let numbers = numbers_of(&self.text(thread, "status")?, "NSpid", 10)?;
        Some(numbers.into_iter().map(|pid| pid as Pid).collect())
    }

    /// The inode of one of a thread's namespaces, such as `mnt`.
    pub fn namespace(&self, thread: Pid, kind: &str) -> Option<u64> {
        let found = rustix::fs::statat(
            &self.folder,
            format!("{thread}/ns/{kind}"),
            AtFlags::empty(),
        );
        found.ok().map(|found| found.st_ino)
    }

    /// Opens what one of a thread's links leads to, such as `root`, as a place alone.
    pub fn follow(&self, thread: Pid, link: &str) -> Option<OwnedFd> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let opened = rustix::fs::openat(
            &self.folder,
            format!("{thread}/{link}"),
            flags,
            Mode::empty(),
        );
        self.opened(opened.map_err(io::Error::from))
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

    /// That of all its threads. `None` once it has been reaped.
    pub fn process_stat(&self, process: Pid) -> Option<Stat> {
        self.parse(process, "stat")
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
