//! The calls on files, descriptors and sockets.

use std::mem::offset_of;

use super::Buffer;
use crate::process::{Halt, Handled, Memory};

/// `UIO_MAXIOV`.
const VECTOR_LEN_MAX: usize = 1024;

/// How a call names its file.
#[derive(Clone, Copy, Debug)]
pub enum FileName {
    Path(PathName),
    Descriptor(i32),
}

#[derive(Clone, Copy, Debug)]
pub struct PathName {
    /// Where a relative path starts, if not in the working directory.
    pub folder: Option<i32>,
    pub address: u64,
    /// Which of the call's arguments that address is.
    pub argument: usize,
    /// Whether a link at the end of the path is followed.
    pub follows: bool,
    /// Whether an empty or a null path means the folder itself.
    pub may_be_empty: bool,
    /// The `RESOLVE_` flags of `openat2`.
    pub resolve: u64,
}

impl PathName {
    pub fn read(&self, memory: &impl Memory) -> Handled<Vec<u8>> {
        if self.may_be_empty && self.address == 0 {
            return Ok(Vec::new());
        }
        memory.string(self.address)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum FileAction {
    /// With its `O_` flags.
    Open(i32),
    Status(StatusForm),
    CheckAccess {
        /// The `_OK` bits.
        wanted: i32,
        as_real_user: bool,
    },
    ReadLink(Buffer),
    Mkdir(u32),
    Rmdir,
    Unlink,
    /// `mknod`.
    MakeNode,
    /// `symlink`.
    MakeLink,
    Chmod(u32),
    Chown {
        user: Option<u32>,
        group: Option<u32>,
        /// Which of the call's arguments is the user. The group is the next.
        argument: usize,
    },
    Chdir,
    Chroot,
    /// Sets its time of access and of modification, or one of them.
    Touch {
        is_to_now: bool,
        sets: [bool; 2],
    },
    Truncate,
    Attribute(AttributeCall),
    /// `inotify_add_watch`.
    Watch {
        instance: i32,
        events: u32,
    },
    Execute,
}

/// With the addresses to write to.
#[derive(Clone, Copy, Debug)]
pub enum StatusForm {
    Stat(u64),
    Statx(u64),
    Statfs(u64),
    Handle { handle: u64, mount_id: u64 },
}

#[derive(Clone, Copy, Debug)]
pub enum AttributeCall {
    Set {
        name: u64,
        value: Buffer,
        flags: i32,
    },
    Get {
        name: u64,
        value: Buffer,
    },
    List(Buffer),
    Remove {
        name: u64,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum TwoFileAction {
    Link,
    /// With its `RENAME_` flags.
    Rename(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Into the caller's memory.
    In,
    Out,
}

#[derive(Clone, Copy, Debug)]
pub enum Buffers {
    One(Buffer),
    /// An array of `iovec`.
    Vector {
        address: u64,
        count: usize,
    },
    /// A `msghdr`.
    Message(u64),
    /// An array of `mmsghdr`. The call counts messages, and not bytes.
    Messages {
        address: u64,
        count: usize,
    },
}

impl Buffers {
    pub fn parts(self, memory: &impl Memory) -> Handled<Vec<Buffer>> {
        match self {
            Self::One(buffer) => Ok(vec![buffer]),
            Self::Vector { count, .. } if count > VECTOR_LEN_MAX => Err(Halt::Errno(libc::EINVAL)),
            Self::Vector { address, count } => {
                let part = |[address, len]: [u64; 2]| Buffer {
                    address,
                    len: len as usize,
                };
                Ok(memory.read(address, count)?.into_iter().map(part).collect())
            }
            Self::Message(header) => {
                let [address, count]: [u64; 2] =
                    memory.get(header + offset_of!(libc::msghdr, msg_iov) as u64)?;
                let count = count as usize;
                Self::Vector { address, count }.parts(memory)
            }
            Self::Messages { .. } => Ok(Vec::new()),
        }
    }

    /// The buffers for control messages, in which descriptors are passed.
    pub fn controls(self, memory: &impl Memory) -> Handled<Vec<Buffer>> {
        let (first, count) = match self {
            Self::Message(header) => (header, 1),
            Self::Messages { address, count } => (address, count.min(VECTOR_LEN_MAX)),
            Self::One(_) | Self::Vector { .. } => return Ok(Vec::new()),
        };
        let mut controls = Vec::new();
        for index in 0..count {
            let offset = index * size_of::<libc::mmsghdr>() + offset_of!(libc::msghdr, msg_control);
            let [address, len]: [u64; 2] = memory.get(first.wrapping_add(offset as u64))?;
            if len > 0 {
                let len = len as usize;
                controls.push(Buffer { address, len });
            }
        }
        Ok(controls)
    }
}

/// `read`, `write`, `send`, `recv` and their kin.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub fd: i32,
    pub direction: Direction,
    pub buffers: Buffers,
    /// If it is not at the file's own position.
    pub offset: Option<u64>,
    /// The `MSG_` flags of a call that works only on a socket.
    pub socket_flags: Option<i32>,
}

/// A copy from one descriptor to another.
#[derive(Clone, Copy, Debug)]
pub struct Splice {
    pub from: i32,
    pub to: i32,
    /// Which of the call's arguments is the most bytes to copy.
    pub len_argument: usize,
    /// The addresses of the offsets in the two files, each null for the file's own position.
    pub offsets: [u64; 2],
    /// Whether it has `SPLICE_F_NONBLOCK`.
    pub is_poll: bool,
    /// Whether it is `copy_file_range`, which works only within a file system.
    pub is_between_files: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum DescriptorAction {
    Seek {
        offset: i64,
        whence: i32,
    },
    List(Buffer, EntryForm),
    /// `flock`, with its operation.
    Lock(i32),
    /// `fcntl`, with its command and its argument.
    Control(i32, u64),
    Map {
        protection: i32,
        flags: i32,
    },
    Allocate,
    /// `fsync` or `fdatasync`.
    Sync,
    Close,
    /// `close_range`, which starts at it and ends at this.
    CloseRange(u32),
    /// `dup`, or `dup2` and `dup3` with the descriptor that they replace.
    Duplicate(Option<i32>),
    /// `ioctl`, with its request and its argument.
    DeviceControl(u32, u64),
    /// `fadvise`.
    Advise,
}

/// `struct flock`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LockRequest {
    pub kind: i16,
    pub whence: i16,
    pub padding: u32,
    pub start: i64,
    pub len: i64,
    pub pid: i32,
    pub last_padding: u32,
}

/// Where a directory's entry has its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryForm {
    /// As `getdents64` has it.
    TypeBeforeName,
    /// As `getdents` has it.
    TypeLast,
}

#[derive(Clone, Copy, Debug)]
pub enum SocketAction {
    /// With the address.
    Connect(Buffer),
    Accept,
    /// `bind` with its address, or `listen`, after which it has one.
    TakeAddress(Option<Buffer>),
    SetOption {
        level: i32,
        name: i32,
        value: Buffer,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct EpollControl {
    pub instance: i32,
    /// An `EPOLL_CTL_` constant.
    pub operation: i32,
    pub fd: i32,
    pub event: u64,
}
