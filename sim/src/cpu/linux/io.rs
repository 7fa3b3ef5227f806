//! The system calls on files.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use libc::{EFAULT, EINVAL};
use understudy_model::cpu::Span;

use super::abi::abi;
use super::files::{Contents, Status, errno};
use super::kernel::{Failure, Kernel, Outcome, unsupported};

/// The most bytes that one call moves. A program must expect to get fewer than it asked for.
const TRANSFER_LEN_MAX: u64 = 16 << 20;
const PATH_LEN_MAX: u64 = 4096;
const CWD: u64 = libc::AT_FDCWD as u64;

impl Kernel {
    pub(super) fn call_on_files(&mut self, name: &str, [a, b, c, d, e, f]: [u64; 6]) -> Outcome {
        // ARM passes a 64-bit argument in an even register and the next.
        let position = if self.arch.word_size() == 4 {
            f << 32 | e
        } else {
            d
        };
        match name {
            "open" => self.open(CWD, a, b),
            "openat" => self.open(a, b, c),
            "close" => Ok(self.files.close(a)?),
            "read" => self.read(a, b, c, None),
            "pread64" => self.read(a, b, c, Some(position)),
            "write" => self.write(a, b, c, None),
            "pwrite64" => self.write(a, b, c, Some(position)),
            "readv" => self.vectored(a, b, c, Self::read),
            "writev" => self.vectored(a, b, c, Self::write),
            "lseek" => self.seek(
                a,
                if self.arch.word_size() == 4 {
                    (b as i32).into()
                } else {
                    b as i64
                },
                c,
            ),
            "_llseek" => self
                .seek(a, (b << 32 | c) as i64, e)
                .and_then(|position| self.put(d, &position.to_le_bytes())),
            "fstat" | "fstat64" => self.put_stat(b, &self.files.get(a)?.status()?),
            "stat" | "lstat" | "stat64" | "lstat64" => self.put_stat(b, &self.status(CWD, a)?),
            "newfstatat" | "fstatat" | "fstatat64" => self.put_stat(c, &self.status(a, b)?),
            "statx" => self.put_statx(e, &self.status(a, b)?),
            "access" => self.status(CWD, a).map(|_| 0),
            "faccessat" | "faccessat2" => self.status(a, b).map(|_| 0),
            "readlink" => self.read_link(CWD, a, b, c),
            "readlinkat" => self.read_link(a, b, c, d),
            "unlink" => Ok(self.files.remove(&self.path(CWD, a)?)?),
            "unlinkat" => Ok(self.files.remove(&self.path(a, b)?)?),
            "rename" => Ok(self
                .files
                .rename(&self.path(CWD, a)?, &self.path(CWD, b)?)?),
            "renameat" | "renameat2" => {
                Ok(self.files.rename(&self.path(a, b)?, &self.path(c, d)?)?)
            }
            "getcwd" => match [self.files.folder().as_os_str().as_bytes(), &[0]].concat() {
                path if path.len() as u64 <= b => self.put(a, &path).map(|_| path.len() as u64),
                _ => Err(libc::ERANGE.into()),
            },
            "dup" => Ok(self.files.add(self.files.get(a)?, 0)?),
            "dup2" | "dup3" => {
                let open = self.files.get(a)?;
                let _ = self.files.close(b);
                Ok(self.files.add(open, b)?)
            }
            "fcntl" | "fcntl64" => match (self.files.get(a)?, b as i32) {
                (open, libc::F_DUPFD | libc::F_DUPFD_CLOEXEC) => Ok(self.files.add(open, c)?),
                (open, libc::F_GETFL) => Ok(open.flags as u64),
                _ => Ok(0),
            },
            "fsync" | "fdatasync" | "flock" | "fadvise64" => Ok(self.files.get(a).map(|_| 0)?),
            "ioctl" => Err(self.files.get(a).err().unwrap_or(libc::ENOTTY).into()),
            "getdents64" => self.list(a, b, c),
            // No file system is of a kind that a program would treat specially.
            "statfs" | "fstatfs" | "statfs64" | "fstatfs64" => Err(libc::ENOSYS.into()),
            "getxattr" | "lgetxattr" => Err(libc::ENOTSUP.into()),
            "poll" | "ppoll" | "ppoll_time64" if b > 0 => self.poll(a, b),
            _ => unsupported(format_args!("the system call `{name}`")),
        }
    }

    fn path(&self, folder: u64, address: u64) -> Result<PathBuf, Failure> {
        let mut bytes = Vec::new();
        for offset in 0..PATH_LEN_MAX {
            match self.number(address.wrapping_add(offset), 1)? {
                0 => break,
                byte => bytes.push(byte as u8),
            }
        }
        let path = PathBuf::from(OsString::from_vec(bytes));
        Ok(
            match self.files.get(folder).as_ref().map(|open| &open.contents) {
                _ if path == Path::new("/proc/self/exe") => self.program.clone(),
                // The host's would describe the harness.
                _ if path.starts_with("/proc") || path.starts_with("/sys") => {
                    return Err(libc::ENOENT.into());
                }
                Ok(Contents::Host(_, folder)) => folder.join(path),
                _ => path,
            },
        )
    }

    fn open(&mut self, folder: u64, path: u64, flags: u64) -> Outcome {
        Ok(self.files.open(&self.path(folder, path)?, flags as i32)?)
    }

    /// An empty path stands for the descriptor itself.
    fn status(&self, folder: u64, path: u64) -> Result<Status, Failure> {
        match self.number(path, 1)? {
            0 => Ok(self.files.get(folder).map_err(|_| libc::ENOENT)?.status()?),
            _ => Ok(self.files.status(&self.path(folder, path)?)?),
        }
    }

    fn put_fields(&mut self, address: u64, len: usize, fields: &[(usize, u64)]) -> Outcome {
        let mut bytes = vec![0; len];
        for (offset, value) in fields {
            bytes[*offset..][..8]
                .iter_mut()
                .zip(value.to_le_bytes())
                .for_each(|(byte, new)| *byte |= new);
        }
        self.put(address, &bytes)
    }

    fn put_stat(&mut self, address: u64, status: &Status) -> Outcome {
        let [mode, size, len] = abi(self.arch).stat;
        let inode = if self.arch.word_size() == 4 {
            len - 8
        } else {
            8
        };
        self.put_fields(
            address,
            len,
            &[
                (inode, status.inode),
                (mode, status.mode.into()),
                (size, status.len),
                (size + 8, 4096),
            ],
        )
    }

    fn put_statx(&mut self, address: u64, status: &Status) -> Outcome {
        let fields = [
            (0, 0x7ff),
            (4, 4096),
            (16, 1),
            (28, status.mode.into()),
            (32, status.inode),
            (40, status.len),
        ];
        self.put_fields(address, 256, &fields)
    }

    fn read_link(&mut self, folder: u64, path: u64, buffer: u64, len: u64) -> Outcome {
        let target = match self.path(folder, path)? {
            path if path == self.program => path,
            path => std::fs::read_link(self.files.on_host(&path)).map_err(errno)?,
        };
        let bytes = target.as_os_str().as_bytes();
        let len = len.min(bytes.len() as u64);
        self.put(buffer, &bytes[..len as usize]).map(|_| len)
    }

    fn read(&mut self, descriptor: u64, buffer: u64, len: u64, position: Option<u64>) -> Outcome {
        let (open, mut bytes) = (
            self.files.get(descriptor)?,
            vec![0; len.min(TRANSFER_LEN_MAX) as usize],
        );
        let len = open.read_at(position.unwrap_or(open.position.get()), &mut bytes)?;
        if position.is_none() {
            open.position.update(|position| position + len as u64);
        }
        self.put(buffer, &bytes[..len]).map(|_| len as u64)
    }

    fn write(&mut self, descriptor: u64, buffer: u64, len: u64, position: Option<u64>) -> Outcome {
        let open = self.files.get(descriptor)?;
        let bytes = self
            .space
            .bytes(Span::new(buffer, len.min(TRANSFER_LEN_MAX)))
            .ok_or(EFAULT)?;
        let end = open.write_at(position.unwrap_or(open.position.get()), &bytes)?;
        if position.is_none() {
            open.position.set(end);
        }
        if matches!(open.contents, Contents::Output) {
            self.output.extend_from_slice(&bytes);
        }
        Ok(bytes.len() as u64)
    }

    fn vectored(
        &mut self,
        descriptor: u64,
        list: u64,
        count: u64,
        each: fn(&mut Self, u64, u64, u64, Option<u64>) -> Outcome,
    ) -> Outcome {
        let (word, mut total) = (self.arch.word_size(), 0);
        for entry in (0..count.min(1024)).map(|index| list.wrapping_add(2 * word * index)) {
            let (buffer, len) = (
                self.number(entry, word)?,
                self.number(entry.wrapping_add(word), word)?,
            );
            let done = each(self, descriptor, buffer, len, None)?;
            total += done;
            if done < len || total >= TRANSFER_LEN_MAX {
                break;
            }
        }
        Ok(total)
    }

    fn seek(&mut self, descriptor: u64, offset: i64, whence: u64) -> Outcome {
        let open = self.files.get(descriptor)?;
        if matches!(open.contents, Contents::Input | Contents::Output) {
            return Err(libc::ESPIPE.into());
        }
        let base = *[0, open.position.get(), open.status()?.len]
            .get(whence as usize)
            .ok_or(EINVAL)?;
        open.position.set(
            base.checked_add_signed(offset)
                .filter(|position| *position < 1 << 62)
                .ok_or(EINVAL)?,
        );
        Ok(open.position.get())
    }

    /// A folder's position counts its entries, in the order of their names.
    fn list(&mut self, descriptor: u64, buffer: u64, len: u64) -> Outcome {
        let open = self.files.get(descriptor)?;
        let Contents::Host(_, folder) = &open.contents else {
            return Err(libc::ENOTDIR.into());
        };
        let mut names = Vec::from_iter(
            std::fs::read_dir(folder)
                .map_err(errno)?
                .flatten()
                .map(|entry| entry.file_name()),
        );
        names.sort();
        let mut bytes = Vec::new();
        for name in names.iter().skip(open.position.get() as usize) {
            let (next, record_len) = (
                open.position.get() + 1,
                (20 + name.len()).next_multiple_of(8),
            );
            let end = bytes.len() + record_len;
            if end as u64 > len {
                break;
            }
            // An inode, the next position, the length, and an unknown type.
            bytes.extend(
                [
                    &next.to_le_bytes()[..],
                    &next.to_le_bytes(),
                    &(record_len as u16).to_le_bytes(),
                    &[0],
                    name.as_bytes(),
                ]
                .concat(),
            );
            bytes.resize(end, 0);
            open.position.set(next);
        }
        self.put(buffer, &bytes).map(|_| bytes.len() as u64)
    }

    /// Every file is always ready.
    fn poll(&mut self, list: u64, count: u64) -> Outcome {
        let mut ready = 0;
        for entry in (0..count.min(1024)).map(|index| list.wrapping_add(8 * index)) {
            let wanted =
                self.number(entry.wrapping_add(4), 2)? as i16 & (libc::POLLIN | libc::POLLOUT);
            let events = if self.files.get(self.number(entry, 4)?).is_ok() {
                wanted
            } else {
                libc::POLLNVAL
            };
            self.put(entry + 6, &events.to_le_bytes())?;
            ready += u64::from(events != 0);
        }
        Ok(ready)
    }
}
