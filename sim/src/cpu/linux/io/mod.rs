//! The system calls on descriptors.

mod control;

use std::os::unix::ffi::OsStrExt;

use libc::{EAGAIN, EBADF, EINVAL, O_CLOEXEC, O_NONBLOCK};
use understudy_model::cpu::Span;
use unicorn_engine::Prot;

use super::clock::Clock;
use super::files::{Contents, DESCRIPTORS_MAX, Open};
use super::kernel::{Call, Failure, Kernel, News, Outcome, Record};
use super::signals::{Cause, Signal};

/// The most bytes that one call moves. A program must expect to get fewer than it asked for.
const TRANSFER_LEN_MAX: u64 = 16 << 20;
const BUFFERS_MAX: u64 = 1024;

/// How to read or write.
#[derive(Clone, Copy, Default)]
pub struct Transfer {
    /// In place of the file's own.
    pub position: Option<u64>,
    /// The `MSG_` flags of a call on a socket.
    pub flags: i32,
}

impl Kernel {
    pub(super) fn call_on_files(&mut self, call: Call) -> Outcome {
        let [a, b, c, d, e, _] = call.arguments;
        let plain = Transfer::default();
        let at = |position| Transfer {
            position: Some(position),
            flags: 0,
        };
        match call.name {
            "close" => self.files.close(a),
            "close_range" => {
                for number in a..=b.min(DESCRIPTORS_MAX as u64) {
                    if c == 0 {
                        let _ = self.files.close(number);
                    }
                }
                Ok(0)
            }
            "read" => self.read(a, &[Span::new(b, c)], plain),
            "write" => self.write(a, &[Span::new(b, c)], plain),
            "pread64" => self.read(a, &[Span::new(b, c)], at(self.wide_argument(call, 3))),
            "pwrite64" => self.write(a, &[Span::new(b, c)], at(self.wide_argument(call, 3))),
            "readv" => self.read(a, &self.buffers(b, c)?, plain),
            "writev" => self.write(a, &self.buffers(b, c)?, plain),
            "preadv" => self.read(a, &self.buffers(b, c)?, at(d)),
            "pwritev" => self.write(a, &self.buffers(b, c)?, at(d)),
            "lseek" => self.seek(a, self.signed(b), c),
            "_llseek" => {
                let position = self.seek(a, (b << 32 | c) as i64, e)?;
                self.put(d, &self.cpu.byte_order().bytes(position, 8))
            }
            "ftruncate" => self.resize(a, b, true),
            "ftruncate64" => self.resize(a, self.wide_argument(call, 1), true),
            "fallocate" if b == 0 && self.cpu.word_size() == 8 => {
                self.resize(a, c.saturating_add(d), false)
            }
            "dup" => self.files.add(self.files.get(a)?, 0, false),
            "dup2" | "dup3" => {
                let open = self.files.get(a)?;
                let _ = self.files.close(b);
                let closes_on_exec = call.name == "dup3" && c as i32 & O_CLOEXEC != 0;
                self.files
                    .add(open, b, closes_on_exec)
                    .or(Err(EBADF.into()))
            }
            "fcntl" | "fcntl64" => self.control_descriptor(a, b as i32, c),
            "ioctl" => self.control_device(a, b as u32, c),
            "fsync" | "fdatasync" | "syncfs" | "flock" | "fadvise64" | "arm_fadvise64_64"
            | "readahead" | "sync_file_range" => Ok(self.files.get(a).map(|_| 0)?),
            "sync" => Ok(0),
            // Every caller falls back on `read` and `write` after this error.
            "sendfile" | "sendfile64" | "splice" | "copy_file_range" => Err(EINVAL.into()),
            "getdents64" => self.list(a, b, c),
            _ => self.call_on_paths(call),
        }
    }

    /// Reads an array of `iovec`.
    pub fn buffers(&self, list: u64, count: u64) -> Outcome<Vec<Span>> {
        if count > BUFFERS_MAX {
            return Err(EINVAL.into());
        }
        let word = self.cpu.word_size();
        let buffer = |index| {
            let [address, len] = self.numbers(list.wrapping_add(2 * word * index), word)?;
            Ok(Span::new(address, len))
        };
        (0..count).map(buffer).collect()
    }

    /// Blocks, unless the file or the call says not to.
    fn wait_for<T>(&mut self, open: &Open, transfer: Transfer) -> Outcome<T> {
        if open.has(O_NONBLOCK) || transfer.flags & libc::MSG_DONTWAIT != 0 {
            return Err(EAGAIN.into());
        }
        self.wait_restartably()
    }

    pub fn read(&mut self, descriptor: u64, buffers: &[Span], transfer: Transfer) -> Outcome {
        let open = self.files.get(descriptor)?;
        if !open.may_read() {
            return Err(EBADF.into());
        }
        let len = buffers
            .iter()
            .fold(0_u64, |sum, one| sum.saturating_add(one.len));
        let Some(bytes) = self.take(&open, len.min(TRANSFER_LEN_MAX) as usize, transfer)? else {
            return self.wait_for(&open, transfer);
        };
        if matches!(open.contents, Contents::Timer(_) | Contents::Signals(_)) {
            open.changes.update(|count| count + 1);
        }
        let mut rest = &bytes[..];
        for buffer in buffers {
            let (part, after) = rest.split_at(rest.len().min(buffer.len as usize));
            self.put(buffer.address, part)?;
            rest = after;
        }
        Ok(bytes.len() as u64)
    }

    /// At most `len` bytes, or `None` if there are none yet.
    fn take(&mut self, open: &Open, len: usize, transfer: Transfer) -> Outcome<Option<Vec<u8>>> {
        let count = |count: u64| (count > 0).then(|| count.to_le_bytes().to_vec());
        match &open.contents {
            Contents::Channel(channel) => {
                Ok(channel.receive(len, transfer.flags & libc::MSG_PEEK != 0))
            }
            Contents::Counter { .. } | Contents::Timer(_) if len < 8 => Err(EINVAL.into()),
            Contents::Counter {
                value,
                is_semaphore,
            } => {
                let taken = if *is_semaphore {
                    value.get().min(1)
                } else {
                    value.get()
                };
                value.set(value.get() - taken);
                Ok(count(taken))
            }
            Contents::Timer(id) => Ok(count(self.timers.take_expirations(**id))),
            Contents::Signals(_) if len < 128 => Err(EINVAL.into()),
            Contents::Signals(mask) => {
                Ok(self.take_signal(mask.get()).map(|one| signalfd_info(&one)))
            }
            Contents::Random => {
                let mut bytes = vec![0; len];
                self.random.fill(&mut bytes);
                Ok(Some(bytes))
            }
            _ => {
                self.store_mappings(open);
                let mut bytes = vec![0; len];
                let len =
                    open.read_at(transfer.position.unwrap_or(open.position.get()), &mut bytes)?;
                bytes.truncate(len);
                if transfer.position.is_none() {
                    open.position.update(|position| position + len as u64);
                }
                Ok(Some(bytes))
            }
        }
    }

    pub fn write(&mut self, descriptor: u64, buffers: &[Span], transfer: Transfer) -> Outcome {
        let open = self.files.get(descriptor)?;
        if !open.may_write() {
            return Err(EBADF.into());
        }
        let mut bytes = Vec::new();
        for buffer in buffers {
            let len = buffer.len.min(TRANSFER_LEN_MAX - bytes.len() as u64);
            bytes.extend(self.bytes(buffer.address, len)?);
        }
        let len = bytes.len() as u64;
        match &open.contents {
            Contents::Output => self.news.push(News::Printed(bytes)),
            Contents::Null | Contents::Zeros | Contents::Random => {}
            Contents::Made(node, _) => {
                self.store_mappings(&open);
                let end = open.write_at(
                    node,
                    transfer.position.unwrap_or(open.position.get()),
                    &bytes,
                )?;
                if transfer.position.is_none() {
                    open.position.set(end);
                }
                node.change(|status| status.modified = self.time(Clock::Real));
                self.reload_mappings(&open);
            }
            Contents::Channel(channel) => {
                let may_wait = !open.has(O_NONBLOCK) && transfer.flags & libc::MSG_DONTWAIT == 0;
                return match channel.send(&bytes, may_wait) {
                    Ok(len) => Ok(len as u64),
                    Err(EAGAIN) => self.wait_for(&open, transfer),
                    Err(errno) => self.break_pipe(errno, transfer),
                };
            }
            Contents::Counter { value, .. } => {
                let added = u64::from_le_bytes(*bytes.first_chunk().ok_or(EINVAL)?);
                match value.get().checked_add(added) {
                    Some(sum) if sum < u64::MAX => value.set(sum),
                    _ => return self.wait_for(&open, transfer),
                }
                open.changes.update(|count| count + 1);
                return Ok(8);
            }
            _ => return Err(EINVAL.into()),
        }
        Ok(len)
    }

    fn break_pipe(&mut self, errno: i32, transfer: Transfer) -> Outcome {
        if transfer.flags & libc::MSG_NOSIGNAL == 0 {
            let signal = Signal::new(libc::SIGPIPE, libc::SI_USER, Cause::Sent);
            self.send(Some(self.current), signal)?;
        }
        Err(Failure::Errno(errno))
    }

    fn resize(&mut self, descriptor: u64, len: u64, may_shrink: bool) -> Outcome {
        let open = self.files.get(descriptor)?;
        let Contents::Made(node, _) = &open.contents else {
            return Err(EINVAL.into());
        };
        if may_shrink || len > node.status().len {
            self.store_mappings(&open);
            node.resize(len)?;
        }
        Ok(0)
    }

    fn seek(&mut self, descriptor: u64, offset: i64, whence: u64) -> Outcome {
        let open = self.files.get(descriptor)?;
        let status = open.status()?;
        if matches!(status.kind(), libc::S_IFIFO | libc::S_IFSOCK) {
            return Err(libc::ESPIPE.into());
        }
        let position = match whence as i32 {
            libc::SEEK_SET => 0_u64.checked_add_signed(offset),
            libc::SEEK_CUR => open.position.get().checked_add_signed(offset),
            libc::SEEK_END => status.len.checked_add_signed(offset),
            // No file has holes.
            libc::SEEK_DATA | libc::SEEK_HOLE if offset as u64 >= status.len => {
                return Err(libc::ENXIO.into());
            }
            libc::SEEK_DATA => Some(offset as u64),
            libc::SEEK_HOLE => Some(status.len),
            _ => None,
        };
        let position = position
            .filter(|position| *position < 1 << 62)
            .ok_or(EINVAL)?;
        open.position.set(position);
        Ok(position)
    }

    /// A folder's position counts its entries, in the order of their names.
    fn list(&mut self, descriptor: u64, buffer: u64, len: u64) -> Outcome {
        const NAME: usize = 19;
        let open = self.files.get(descriptor)?;
        let Contents::Folder(folder, _, names) = &open.contents else {
            return Err(libc::ENOTDIR.into());
        };
        if !self.space.allows(Span::new(buffer, len), Prot::WRITE) {
            return Err(libc::EFAULT.into());
        }
        if open.position.get() == 0 {
            names.replace([vec![".".into(), "..".into()], self.tree.list(folder)?].concat());
        }
        let mut bytes = Vec::new();
        for name in names.borrow().iter().skip(open.position.get() as usize) {
            let mut entry = Record::new(
                (NAME + name.len() + 1).next_multiple_of(8),
                self.cpu.byte_order(),
            );
            let entry_len = entry.0.len() as u64;
            if bytes.len() as u64 + entry_len > len {
                break;
            }
            open.position.update(|position| position + 1);
            let status = self.tree.status(&folder.join(name));
            entry.set(0, 8, status.map_or(1, |status| status.inode));
            entry.set(8, 8, open.position.get());
            entry.set(16, 2, entry_len);
            entry.set(18, 1, status.map_or(0, |status| status.kind() >> 12));
            entry.set_bytes(NAME, name.as_bytes());
            bytes.extend(entry.0);
        }
        self.put(buffer, &bytes).map(|_| bytes.len() as u64)
    }
}

/// The start of a `signalfd_siginfo`.
fn signalfd_info(signal: &Signal) -> Vec<u8> {
    let mut info = Record::new(128, understudy_model::ByteOrder::Little);
    info.set(0, 4, signal.number as u32);
    info.set(8, 4, signal.code as u32);
    info.set(12, 4, super::kernel::PID);
    info.0
}
