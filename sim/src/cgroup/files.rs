//! Open files. The program holds an empty `memfd` for each, so the kernel does the duplicating,
//! inheriting and closing, and the `memfd`'s inode says which file a descriptor stands for.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use understudy_model::cgroup::{Access, Handle};

use super::faults::Operation;
use super::server::Server;
use super::status::Status;
use crate::process::Sysno::{self, *};
use crate::process::{Call, Halt, Handled, Tid, Verdict};

pub const TRAPPED_LATER: &[Sysno] = &[
    read,
    pread64,
    readv,
    preadv,
    preadv2,
    write,
    pwrite64,
    writev,
    pwritev,
    pwritev2,
    lseek,
    getdents,
    getdents64,
    fcntl,
    flock,
    mmap,
    sendfile,
    splice,
    copy_file_range,
    fallocate,
];

/// More than any file takes or gives in one call.
const TRANSFER_LEN_MAX: usize = 1 << 20;

#[derive(Default)]
pub struct Open {
    /// The number of the directory that it is, or is in.
    pub folder: u64,
    /// Empty for a directory.
    name: OsString,
    /// As it was opened.
    pub path: PathBuf,
    pub handle: Option<Handle>,
    pub status: Option<Status>,
    pub role: Role,
    flags: i32,
    position: u64,
    /// Each name, with its inode and its type.
    listing: Vec<(OsString, u64, u8)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Cgroup,
    Control,
    DeviceFilter(u32),
}

impl Server {
    pub(super) fn file_at(&self, tid: Tid, fd: i32) -> Option<u64> {
        let found = (!self.files.is_empty() && fd >= 0)
            .then(|| fs::metadata(format!("/proc/{tid}/fd/{fd}")).ok())??;
        Some(found.ino())
            .filter(|inode| found.dev() == self.device && self.files.contains_key(inode))
    }

    pub(super) fn current_path(&self, file: &Open) -> Option<PathBuf> {
        Some(
            self.tree
                .folder(file.folder)?
                .join(&file.name)
                .components()
                .collect(),
        )
    }

    /// Gives the thread a new descriptor, and returns it with its path in `/proc`.
    pub(super) fn placeholder(call: &mut Call, flags: i32) -> Handled<(u64, String)> {
        let name = call.empty_string()?;
        let fd = call.inject(
            memfd_create,
            &[name, u64::from(flags & libc::O_CLOEXEC != 0)],
        )?;
        Ok((fd, format!("/proc/{}/fd/{fd}", call.tid)))
    }

    pub(super) fn install(&mut self, call: &mut Call, file: Open) -> Handled {
        if self.files.len() >= self.files_before_sweep {
            self.sweep();
        }
        let made = Self::placeholder(call, file.flags)
            .and_then(|(fd, path)| Ok((fd, fs::metadata(path).or(Err(Halt::Gone))?)));
        let (fd, found) = made.inspect_err(|_| {
            file.handle
                .into_iter()
                .for_each(|handle| self.tree.close(handle))
        })?;
        self.device = found.dev();
        self.files
            .insert(found.ino(), file)
            .and_then(|old| old.handle)
            .inspect(|handle| self.tree.close(*handle));
        Ok(Verdict::Return(fd as i64))
    }

    pub(super) fn install_other(&mut self, call: &mut Call, role: Role, flags: i32) -> Handled {
        self.arm(call)?;
        self.install(
            call,
            Open {
                role,
                flags,
                ..Open::default()
            },
        )
    }

    /// Forgets the files that nobody has open. A descriptor that is being moved can elude one look.
    pub(super) fn sweep(&mut self) {
        let mut held = HashSet::new();
        for _ in 0..2 {
            let folders = self
                .members
                .iter()
                .filter(|(_, member)| member.is_armed)
                .flat_map(|(tid, _)| fs::read_dir(format!("/proc/{tid}/fd")));
            let found = folders
                .flatten()
                .flatten()
                .flat_map(|entry| fs::metadata(entry.path()));
            held.extend(
                found
                    .filter(|found| found.dev() == self.device)
                    .map(|found| found.ino()),
            );
        }
        for (inode, file) in Vec::from_iter(self.files.extract_if(|inode, _| !held.contains(inode)))
        {
            file.handle.inspect(|handle| self.tree.close(*handle));
            self.waiting.unlock(inode);
        }
        self.files_before_sweep = 2 * self.files.len() + 4 * self.members.len() + 64;
    }

    pub(super) fn open_file(&mut self, call: &mut Call, path: &Path, flags: i32) -> Handled {
        let has = |flag: i32| flags & flag == flag;
        let existing = self.tree.fs.metadata(path).ok();
        let wanted = match flags & libc::O_ACCMODE {
            _ if has(libc::O_CREAT) && existing.is_none_or(|found| found.is_dir) => Access::Create,
            libc::O_RDONLY => Access::Read,
            libc::O_WRONLY => Access::Write,
            _ => Access::ReadWrite,
        };
        let handle = match existing {
            Some(found) if has(libc::O_DIRECTORY) && !found.is_dir => Err(libc::ENOTDIR),
            _ if has(libc::O_PATH) => self
                .tree
                .plain(Operation::Open, path, " as a path", |fs| fs.metadata(path))
                .map(|_| None),
            Some(_) if has(libc::O_TMPFILE) => Err(libc::EOPNOTSUPP),
            Some(_) if has(libc::O_CREAT | libc::O_EXCL) => Err(libc::EEXIST),
            _ => self.tree.open(path, wanted).map(Some),
        };
        let (handle, path) = (handle.map_err(Halt::Errno)?, self.tree.canonical(path));
        let status = self.describe(&path, existing.ok_or(Halt::Errno(libc::ENOENT))?);
        let (folder, name) = if status.is_dir {
            (&*path, "".as_ref())
        } else {
            (
                path.parent().unwrap_or(&path),
                path.file_name().unwrap_or_default(),
            )
        };
        let (folder, name) = (self.tree.number_of(folder), name.to_owned());
        self.install(
            call,
            Open {
                folder,
                name,
                path,
                handle,
                status: Some(status),
                flags,
                ..Open::default()
            },
        )
    }

    pub(super) fn on_descriptor(&mut self, call: &mut Call) -> Handled {
        let candidates: &[usize] = match call.number {
            mmap => &[4],
            sendfile => &[0, 1],
            splice | copy_file_range => &[0, 2],
            fcntl if call.int(1) != libc::F_GETFL => &[],
            _ => &[0],
        };
        let Some(inode) = candidates
            .iter()
            .find_map(|index| self.file_at(call.tid, call.int(*index)))
        else {
            return Ok(Verdict::Pass);
        };
        let ([_, buffer, len, offset, ..], file) = (call.arguments, &self.files[&inode]);
        let at = Some(offset).filter(|offset| {
            call.number.name().starts_with('p')
                && (*offset as i64 != -1 || !call.number.name().ends_with('2'))
        });
        match call.number {
            fcntl => Ok(Verdict::Return(
                (file.flags & !(libc::O_CLOEXEC | libc::O_CREAT | libc::O_TRUNC) | 0o100000).into(),
            )),
            write if file.role == Role::Control => self.obey_line(
                call,
                &call.read(buffer, (len as usize).min(TRANSFER_LEN_MAX))?,
            ),
            _ if file.handle.is_none() => Err(Halt::Errno(libc::EBADF)),
            read | pread64 => self.transfer(call, inode, &[[buffer, len]], at, false),
            write | pwrite64 => self.transfer(call, inode, &[[buffer, len]], at, true),
            readv | preadv | preadv2 | writev | pwritev | pwritev2 if len <= 1024 => {
                let parts = (0..len)
                    .map(|index| call.words(buffer + 16 * index))
                    .collect::<Handled<Vec<_>>>()?;
                self.transfer(
                    call,
                    inode,
                    &parts,
                    at,
                    call.number.name().contains("write"),
                )
            }
            lseek => {
                let base = [0, file.position, 0]
                    .get(call.int(2) as usize)
                    .filter(|_| call.int(2) != libc::SEEK_END || file.name.is_empty())
                    .copied();
                let position = base
                    .and_then(|base| base.checked_add_signed(buffer as i64))
                    .ok_or(Halt::Errno(libc::EINVAL))?;
                self.seek(inode, position)
                    .map(|()| Verdict::Return(position as i64))
            }
            getdents | getdents64 => self.list_entries(call, inode),
            flock => self.lock(call, inode),
            mmap => Err(Halt::Errno(libc::ENODEV)),
            copy_file_range => Err(Halt::Errno(libc::EXDEV)),
            fallocate => Err(Halt::Errno(libc::EOPNOTSUPP)),
            sendfile | splice => Err(self.refuse(
                &format!("`{}` with a cgroup's file", call.number),
                libc::EINVAL,
            )),
            _ => Err(Halt::Errno(libc::EINVAL)),
        }
    }

    fn seek(&mut self, inode: u64, position: u64) -> Handled<()> {
        let file = self.files.get_mut(&inode).expect("the caller has found it");
        file.handle
            .map(|handle| self.tree.fs.seek(handle, position))
            .transpose()
            .map_err(|refusal| Halt::Errno(refusal.errno.code()))?;
        file.position = position;
        Ok(())
    }

    fn transfer(
        &mut self,
        call: &Call,
        inode: u64,
        parts: &[[u64; 2]],
        at: Option<u64>,
        writes: bool,
    ) -> Handled {
        self.enter(call)?;
        let Open {
            handle: Some(handle),
            position,
            ref path,
            ..
        } = self.files[&inode]
        else {
            return Err(Halt::Errno(libc::EBADF));
        };
        let (path, mut left) = (path.clone(), TRANSFER_LEN_MAX);
        let parts = parts.iter().map(|[address, len]| {
            let len = left.min(*len as usize);
            left -= len;
            (*address, len)
        });
        let parts = Vec::from_iter(parts);
        // The file's own state notices a change of position, whichever call makes it.
        at.inspect(|at| _ = self.tree.fs.seek(handle, *at));
        let moved = if writes {
            let bytes = parts
                .iter()
                .map(|(address, len)| call.read(*address, *len))
                .collect::<Handled<Vec<_>>>()?
                .concat();
            self.tree
                .write(handle, &path, &bytes)
                .map(|()| bytes.len())
                .map_err(Halt::Errno)
        } else {
            self.tree
                .read(handle, &path, TRANSFER_LEN_MAX - left)
                .map_err(Halt::Errno)
                .and_then(|bytes| {
                    let mut rest = &bytes[..];
                    parts.iter().try_for_each(|(address, len)| {
                        call.write(
                            *address,
                            rest.split_off(..rest.len().min(*len)).unwrap_or_default(),
                        )
                    })?;
                    Ok(bytes.len())
                })
        };
        match at {
            Some(_) => _ = self.tree.fs.seek(handle, position),
            None => {
                _ = self
                    .files
                    .entry(inode)
                    .and_modify(|file| file.position += moved.unwrap_or(0) as u64)
            }
        }
        moved.map(|len| Verdict::Return(len as i64))
    }

    fn list_entries(&mut self, call: &Call, inode: u64) -> Handled {
        let file = &self.files[&inode];
        if !file.name.is_empty() {
            return Err(Halt::Errno(libc::ENOTDIR));
        }
        if file.position == 0 || file.listing.is_empty() {
            let path = self.current_path(file).ok_or(Halt::Errno(libc::ENOENT))?;
            self.enter(call)?;
            let entries = self
                .tree
                .list(&path)
                .map_err(Halt::Errno)?
                .into_iter()
                .map(|entry| (entry.name, entry.is_dir));
            let listing = [(".".into(), true), ("..".into(), true)]
                .into_iter()
                .chain(entries)
                .map(|(name, is_dir): (OsString, _)| {
                    let is_link = path.as_os_str().is_empty() && self.tree.link(&name).is_some();
                    let kind = if is_dir {
                        libc::DT_DIR
                    } else if is_link {
                        libc::DT_LNK
                    } else {
                        libc::DT_REG
                    };
                    (self.inode_of(&path.join(&name), is_dir), name, kind)
                });
            let listing = listing
                .map(|(inode, name, kind)| (name, inode, kind))
                .collect();
            self.files
                .entry(inode)
                .and_modify(|file| file.listing = listing);
        }
        let (file, mut bytes) = (
            self.files.get_mut(&inode).expect("the caller has found it"),
            Vec::new(),
        );
        while let Some((name, inode, kind)) = file.listing.get(file.position as usize) {
            let len = (20 + name.len()).next_multiple_of(8);
            if bytes.len() + len > call.arguments[2] as u32 as usize {
                break;
            }
            file.position += 1;
            let (end, is_new) = (bytes.len() + len, call.number == getdents64);
            bytes.extend(
                [
                    &inode.to_le_bytes()[..],
                    &file.position.to_le_bytes(),
                    &(len as u16).to_le_bytes(),
                ]
                .concat(),
            );
            bytes.extend(
                is_new
                    .then_some(*kind)
                    .iter()
                    .chain(name.as_encoded_bytes()),
            );
            bytes.resize(end - 1, 0);
            bytes.push(if is_new { 0 } else { *kind });
        }
        if bytes.is_empty() && (file.position as usize) < file.listing.len() {
            return Err(Halt::Errno(libc::EINVAL));
        }
        call.write(call.arguments[1], &bytes)
            .map(|()| Verdict::Return(bytes.len() as i64))
    }
}
