//! Descriptors, and the open files behind them.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;

use libc::{EBADF, EMFILE, O_ACCMODE, O_APPEND, O_CLOEXEC, O_RDONLY, O_WRONLY};

use super::clock::EPOCH;
use super::events::Interests;
use super::kernel::{Errno, Outcome};
use super::pipes::Channel;
use super::status::Status;
use super::timers::TimerId;
use super::tree::{Node, errno};

pub const DESCRIPTORS_MAX: usize = 1024;

pub enum Contents {
    Input,
    /// Standard output and standard error.
    Output,
    Null,
    Zeros,
    /// The same bytes in every run.
    Random,
    Host(File, Rc<Path>),
    /// A file in memory, and the path by which it was opened.
    Made(Rc<Node>, Rc<Path>),
    /// With the names that it had when it was last read from its start.
    Folder(Rc<Path>, Status, RefCell<Vec<OsString>>),
    /// An end of a pipe, or of a pair of sockets.
    Channel(Channel),
    /// An `eventfd`.
    Counter {
        value: Cell<u64>,
        is_semaphore: bool,
    },
    Timer(Rc<TimerId>),
    /// A `signalfd`, with its mask.
    Signals(Cell<u64>),
    Epoll(Interests),
}

pub struct Open {
    pub contents: Contents,
    pub position: Cell<u64>,
    pub flags: Cell<i32>,
    /// Counts the writes to an `eventfd` and the reads of a timer or of signals. What is ready after
    /// one is a new edge to `epoll`.
    pub changes: Cell<u64>,
}

#[derive(Clone)]
struct Descriptor {
    open: Rc<Open>,
    closes_on_exec: bool,
}

#[derive(Clone)]
pub struct Files(Vec<Option<Descriptor>>);

impl Open {
    pub fn is(&self, node: &Rc<Node>) -> bool {
        matches!(&self.contents, Contents::Made(own, _) if Rc::ptr_eq(own, node))
    }

    pub fn has(&self, flag: i32) -> bool {
        self.flags.get() & flag != 0
    }

    pub fn may_read(&self) -> bool {
        self.flags.get() & O_ACCMODE != O_WRONLY
    }

    pub fn may_write(&self) -> bool {
        self.flags.get() & O_ACCMODE != O_RDONLY
    }

    pub fn path(&self) -> Option<&Path> {
        match &self.contents {
            Contents::Host(_, path) | Contents::Made(_, path) | Contents::Folder(path, ..) => {
                Some(path)
            }
            _ => None,
        }
    }

    /// Reads what never has to be waited for.
    pub fn read_at(&self, position: u64, bytes: &mut [u8]) -> Result<usize, Errno> {
        match &self.contents {
            Contents::Input => fill_from_input(bytes),
            Contents::Null => Ok(0),
            Contents::Zeros => std::io::repeat(0).read(bytes).map_err(errno),
            Contents::Host(file, _) => file.read_at(bytes, position).map_err(errno),
            Contents::Made(node, _) => {
                let all = node.bytes.borrow();
                let mut rest = all.get(position as usize..).unwrap_or_default();
                rest.read(bytes).map_err(errno)
            }
            Contents::Folder(..) => Err(libc::EISDIR),
            _ => Err(libc::EINVAL),
        }
    }

    /// Writes to a file in memory, and returns the position after the bytes.
    pub fn write_at(&self, node: &Node, position: u64, bytes: &[u8]) -> Result<u64, Errno> {
        let len = node.status().len;
        let start = if self.has(O_APPEND) { len } else { position };
        let end = start.saturating_add(bytes.len() as u64);
        node.resize(len.max(end))?;
        node.bytes.borrow_mut()[start as usize..end as usize].copy_from_slice(bytes);
        Ok(end)
    }

    pub fn status(&self) -> Result<Status, Errno> {
        let kind = match &self.contents {
            Contents::Host(file, _) => return file.metadata().map(Status::from).map_err(errno),
            Contents::Made(node, _) => return Ok(node.status()),
            Contents::Folder(_, status, _) => return Ok(*status),
            Contents::Null | Contents::Zeros | Contents::Random => libc::S_IFCHR,
            Contents::Channel(channel) if channel.is_socket() => libc::S_IFSOCK,
            _ => libc::S_IFIFO,
        };
        Ok(Status::made(kind | 0o600, 0, EPOCH))
    }
}

/// Reads until the buffer is full or the input ends, so that the run does not depend on the
/// writer's pace. A terminal gives a line at a time.
fn fill_from_input(bytes: &mut [u8]) -> Result<usize, Errno> {
    use std::io::IsTerminal;
    let mut input = std::io::stdin();
    if input.is_terminal() {
        return input.read(bytes).map_err(errno);
    }
    let len = bytes.len() as u64;
    let copied = std::io::copy(&mut input.take(len), &mut &mut *bytes);
    Ok(copied.map_err(errno)? as usize)
}

impl Files {
    pub fn new() -> Self {
        let mut files = Self(Vec::new());
        let streams = [
            (Contents::Input, O_RDONLY),
            (Contents::Output, O_WRONLY),
            (Contents::Output, O_WRONLY),
        ];
        for (contents, flags) in streams {
            assert!(files.open(contents, flags).is_ok(), "the table is empty");
        }
        files
    }

    fn descriptor(&mut self, number: u64) -> Result<&mut Descriptor, Errno> {
        let entry = self.0.get_mut(number as u32 as usize);
        entry.and_then(Option::as_mut).ok_or(EBADF)
    }

    pub fn get(&self, number: u64) -> Result<Rc<Open>, Errno> {
        let entry = self.0.get(number as u32 as usize).and_then(Option::as_ref);
        entry.map(|one| one.open.clone()).ok_or(EBADF)
    }

    pub fn open(&mut self, contents: Contents, flags: i32) -> Outcome {
        let open = Open {
            contents,
            position: Cell::new(0),
            flags: Cell::new(flags & !(O_CLOEXEC | libc::O_CREAT | libc::O_EXCL | libc::O_TRUNC)),
            changes: Cell::new(0),
        };
        self.add(Rc::new(open), 0, flags & O_CLOEXEC != 0)
    }

    /// Takes the lowest free descriptor from `lowest` up.
    pub fn add(&mut self, open: Rc<Open>, lowest: u64, closes_on_exec: bool) -> Outcome {
        let mut numbers = lowest as u32 as usize..DESCRIPTORS_MAX;
        let free = numbers
            .find(|number| self.get(*number as u64).is_err())
            .ok_or(EMFILE)?;
        self.0.resize(self.0.len().max(free + 1), None);
        self.0[free] = Some(Descriptor {
            open,
            closes_on_exec,
        });
        Ok(free as u64)
    }

    pub fn closes_on_exec(&mut self, number: u64) -> Result<&mut bool, Errno> {
        Ok(&mut self.descriptor(number)?.closes_on_exec)
    }

    pub fn close(&mut self, number: u64) -> Outcome {
        self.descriptor(number)?;
        self.0[number as u32 as usize] = None;
        Ok(0)
    }
}
