//! What a program's descriptors stand for, and the locks that they hold.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::ops::Index;
use std::path::{Path, PathBuf};

use super::inodes::Inode;
use super::journal::shown;
use super::record_locks::Holder;
use super::{Answer, Operation, Status, System};
use crate::cgroup::errno::{EAGAIN, EBADF};
use crate::cgroup::{Access, Handle, MOUNT_POINT};
use crate::machine::fingerprint;

/// Tells one open file from every other of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileNumber(u64);

/// What an open file is for.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Role {
    /// A cgroup, or one of its files.
    #[default]
    Cgroup,
    /// The file through which a test changes the machine.
    Control,
    /// With its id.
    DeviceFilter(u32),
    /// A file of `/proc` whose text is made up.
    Text,
}

/// The mount through which a cgroup has been reached. The default is the one at the mount point.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Entrance {
    /// The number of the directory that is mounted, unless that is the top one.
    pub root: Option<u64>,
    /// Any other mount's place, as the program has seen it, and its id.
    pub elsewhere: Option<(PathBuf, u64)>,
    /// Whether it refuses every change.
    pub is_read_only: bool,
}

impl Entrance {
    /// Where it is mounted.
    pub fn point(&self) -> &Path {
        self.elsewhere
            .as_ref()
            .map_or(Path::new(MOUNT_POINT), |(point, _)| point)
    }
}

/// An open file description.
#[derive(Clone, Default)]
pub struct OpenFile {
    /// The number of the directory that it is, or is in.
    pub folder: u64,
    /// Empty for a directory.
    name: OsString,
    /// As it was opened.
    pub path: PathBuf,
    /// `None` if it can be neither read nor written.
    pub handle: Option<Handle>,
    /// As it was when it was opened.
    pub status: Option<Status>,
    /// The mount that it was opened through.
    pub entrance: Entrance,
    /// What it is for.
    pub role: Role,
    /// Those of `open`.
    pub flags: i32,
    /// In bytes, or as a directory counts its names.
    pub position: u64,
    pub(super) has_been_listed: bool,
}

impl OpenFile {
    /// One that is no cgroup's.
    pub fn with_role(role: Role, flags: i32) -> Self {
        Self {
            role,
            flags,
            ..Self::default()
        }
    }

    /// Whether it is a directory.
    pub fn is_dir(&self) -> bool {
        self.role == Role::Cgroup && self.name.is_empty()
    }
}

/// What `flock` is asked for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Lock {
    Shared,
    Exclusive,
}

/// Every open file.
#[derive(Clone, Default)]
pub struct OpenFiles {
    files: BTreeMap<FileNumber, OpenFile>,
    by_handle: HashMap<Handle, FileNumber>,
    /// By the inode that is locked.
    locks: HashMap<u64, BTreeMap<FileNumber, Lock>>,
    opened: u64,
}

impl Index<FileNumber> for OpenFiles {
    type Output = OpenFile;

    fn index(&self, number: FileNumber) -> &OpenFile {
        &self.files[&number]
    }
}

impl OpenFiles {
    /// Those that have been reached through a mount.
    pub fn opened_through(&self, entrance: &Entrance) -> Vec<FileNumber> {
        let files = self
            .files
            .iter()
            .filter(|(_, file)| file.entrance.elsewhere == entrance.elsewhere);
        files.map(|(number, _)| *number).collect()
    }

    /// Takes in a file.
    pub fn insert(&mut self, file: OpenFile) -> FileNumber {
        self.opened += 1;
        let number = FileNumber(self.opened);
        self.by_handle
            .extend(file.handle.map(|handle| (handle, number)));
        self.files.insert(number, file);
        number
    }

    /// `None` once it has been closed.
    pub fn get(&self, number: FileNumber) -> Option<&OpenFile> {
        self.files.get(&number)
    }

    /// The file that has this handle of the model's.
    pub fn with_handle(&self, handle: Handle) -> Option<FileNumber> {
        self.by_handle.get(&handle).copied()
    }

    /// Those of all files.
    pub fn handles(&self) -> impl Iterator<Item = Handle> {
        self.files.values().filter_map(|file| file.handle)
    }

    /// For a file that is open.
    pub fn get_mut(&mut self, number: FileNumber) -> &mut OpenFile {
        self.files
            .get_mut(&number)
            .expect("no number outlives its file")
    }

    /// That of the file which it is open on.
    pub fn inode(&self, number: FileNumber) -> u64 {
        self.get(number)
            .and_then(|file| file.status)
            .map_or(0, |status| status.inode)
    }

    /// Of all but its handle.
    pub(super) fn digest(&self, number: FileNumber) -> u64 {
        let file = &self[number];
        let lock = self
            .locks
            .get(&self.inode(number))
            .and_then(|holders| holders.get(&number));
        fingerprint((
            file.folder,
            &file.path,
            file.role,
            &file.entrance,
            file.flags,
            file.position,
            file.has_been_listed,
            lock,
        ))
    }

    fn unlock(&mut self, number: FileNumber) {
        let inode = self.inode(number);
        if let Some(holders) = self.locks.get_mut(&inode) {
            holders.remove(&number);
        }
    }

    /// Whether another open file has a lock that is in this one's way.
    pub fn is_locked_against(&self, number: FileNumber, wanted: Lock) -> bool {
        let mut holders = self.locks.get(&self.inode(number)).into_iter().flatten();
        holders.any(|(holder, held)| {
            *holder != number && (wanted == Lock::Exclusive || *held == Lock::Exclusive)
        })
    }
}

impl System {
    /// Whether a search for data or a hole in a file of `/proc` takes a negative offset to lie before the end.
    pub fn proc_seek_is_signed(&self) -> bool {
        self.fs.profile().proc_seek_is_signed
    }

    /// That of the files in `/proc/PID/fdinfo`.
    pub fn fdinfo_mode(&self) -> u32 {
        self.fs.profile().fdinfo_mode
    }

    /// Whether `sendfile` of no bytes succeeds without a look at the file.
    pub fn skips_empty_splice(&self) -> bool {
        self.fs.profile().skips_empty_splice
    }

    /// The directory that a mount shows. `None` once that has been removed.
    pub fn root_behind(&self, entrance: &Entrance) -> Option<&Path> {
        entrance
            .root
            .map_or(Some(Path::new("")), |root| self.folders.path(root))
    }

    /// What a program that has come through a mount calls a canonical path.
    pub fn path_through(&self, entrance: &Entrance, path: &Path) -> Option<PathBuf> {
        let below = path.strip_prefix(self.root_behind(entrance)?).ok()?;
        Some(entrance.point().join(below).components().collect())
    }

    /// Where a file is now. `None` if it has been removed.
    pub fn current_path(&self, number: FileNumber) -> Option<PathBuf> {
        let file = Some(&self.files[number]).filter(|file| file.role == Role::Cgroup)?;
        let folder = self.folders.path(file.folder)?;
        if file.is_dir() {
            return Some(folder.into());
        }
        let is_same = self.folders.inode_in(file.folder, &file.name) == self.files.inode(number);
        is_same.then(|| folder.join(&file.name))
    }

    /// As `open`. Without an access it is `O_PATH`.
    pub fn open_file(
        &mut self,
        path: &Path,
        access: Option<Access>,
        flags: i32,
    ) -> Answer<FileNumber> {
        let handle = match access {
            Some(access) => Some(self.open(path, access)?),
            None => self
                .plain(Operation::Open, path, " as a path", |fs| fs.metadata(path))
                .map(|_| None)?,
        };
        let status = self.hold(path)?;
        let path = self.canonical(path);
        let (folder, name) = match (status.metadata.is_dir, path.parent(), path.file_name()) {
            (false, Some(parent), Some(name)) => (parent, name.to_owned()),
            _ => (&*path, OsString::new()),
        };
        let file = OpenFile {
            status: Some(status),
            folder: self.number_of(folder),
            name,
            path,
            handle,
            flags,
            ..OpenFile::default()
        };
        Ok(self.files.insert(file))
    }

    /// Opens what is held and has been removed. Nothing can be read from it.
    pub fn open_removed(&mut self, inode: &Inode, flags: i32) -> FileNumber {
        self.inodes.hold_again(inode.status.inode);
        let mut file = OpenFile {
            status: Some(inode.status),
            folder: inode.status.inode,
            path: inode.path.clone(),
            flags,
            ..OpenFile::default()
        };
        if !inode.status.metadata.is_dir {
            file.folder = inode.parent;
            file.name = inode.path.file_name().unwrap_or_default().into();
        }
        self.files.insert(file)
    }

    /// For a file whose last descriptor has been closed.
    pub fn close_file(&mut self, number: FileNumber) {
        if self
            .files
            .get(number)
            .is_some_and(|file| file.role == Role::Cgroup)
        {
            self.inodes.release(self.files.inode(number));
        }
        self.files.unlock(number);
        self.record_locks
            .release(self.files.inode(number), Holder::OpenFile(number));
        if let Some(handle) = self
            .files
            .files
            .remove(&number)
            .and_then(|file| file.handle)
        {
            self.files.by_handle.remove(&handle);
            self.close(handle);
        }
    }

    /// As `fstat`. A file that has been removed is as it was last seen.
    pub fn status_of_open(&mut self, number: FileNumber) -> Option<Status> {
        let file = &self.files[number];
        if file.role != Role::Cgroup {
            return file.status;
        }
        if let Some(path) = self.current_path(number)
            && let Ok(metadata) = self.fs.for_root().metadata(&path)
        {
            return Some(self.describe(&path, metadata));
        }
        Some(self.inodes.get(self.files.inode(number))?.status)
    }

    fn handle_of(&self, number: FileNumber) -> Answer<Handle> {
        self.files[number].handle.ok_or(EBADF.code())
    }

    /// As `lseek` from the start.
    pub fn seek_file(&mut self, number: FileNumber, position: u64) -> Answer<()> {
        let handle = self.handle_of(number)?;
        self.fs
            .seek(handle, position)
            .map_err(|refusal| refusal.errno.code())?;
        self.files.get_mut(number).position = position;
        Ok(())
    }

    /// Makes a transfer at an offset, or else at the file's position, which it moves on.
    fn transfer<T>(
        &mut self,
        number: FileNumber,
        offset: Option<u64>,
        call: impl FnOnce(&mut Self, Handle, &Path) -> Answer<(T, usize)>,
    ) -> Answer<T> {
        let handle = self.handle_of(number)?;
        let path = self.files[number].path.clone();
        // The file's own state notices a change of position, whichever call makes it. If that fails, so does the call.
        if let Some(offset) = offset {
            let _ = self.fs.seek(handle, offset);
        }
        let result = call(self, handle, &path);
        if offset.is_some() {
            let _ = self.fs.seek(handle, self.files[number].position);
        } else if let Ok((_, len)) = result {
            self.files.get_mut(number).position += len as u64;
        }
        result.map(|(value, _)| value)
    }

    /// As `read` or `pread`.
    pub fn read_file(
        &mut self,
        number: FileNumber,
        offset: Option<u64>,
        len: usize,
    ) -> Answer<Vec<u8>> {
        self.transfer(number, offset, |system, handle, path| {
            let bytes = system.read(handle, path, len)?;
            let len = bytes.len();
            Ok((bytes, len))
        })
    }

    /// As `write` or `pwrite`.
    pub fn write_file(
        &mut self,
        number: FileNumber,
        offset: Option<u64>,
        bytes: &[u8],
    ) -> Answer<()> {
        self.transfer(number, offset, |system, handle, path| {
            Ok((system.write(handle, path, bytes)?, bytes.len()))
        })
    }

    /// As `flock` with `LOCK_UN`.
    pub fn unlock_file(&mut self, number: FileNumber) -> Answer<()> {
        self.files.unlock(number);
        let path = self.files[number].path.clone();
        self.plain(Operation::Other("unlock"), &path, "", |_| Ok(()))
    }

    /// As `flock`. Says whether it has the lock, or must wait for it.
    pub fn lock_file(&mut self, number: FileNumber, wanted: Lock, may_wait: bool) -> Answer<bool> {
        const REASON: &str = "another open file has the lock";
        self.files.unlock(number);
        let path = self.files[number].path.clone();
        if !self.files.is_locked_against(number, wanted) {
            self.plain(Operation::Lock, &path, "", |_| Ok(()))?;
            let inode = self.files.inode(number);
            self.files
                .locks
                .entry(inode)
                .or_default()
                .insert(number, wanted);
            return Ok(true);
        }
        let before = self.fs.clone();
        self.record_footprint(Operation::Lock, &path, &before, false, false);
        let result = if may_wait {
            Ok(false)
        } else {
            Err((EAGAIN.code(), format!("EAGAIN: {REASON}")))
        };
        let what = format!("flock {}", shown(&path));
        self.conclude(Operation::Lock, what, result, |_, _| {
            format!("waits: {REASON}")
        })
    }
}
