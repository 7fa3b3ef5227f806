use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::cgroup::{Access, Errno, Pid};

/// How many files a script can have open.
pub const SLOTS: u8 = 8;

/// The most bytes that are displayed.
const SHOWN_MAX: usize = 120;

/// Any bytes. In JSON they are a string with one character, up to U+00FF, for each.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Bytes(pub Vec<u8>);

impl Bytes {
    /// This path, and a name in it.
    pub fn join(&self, name: impl AsRef<[u8]>) -> Self {
        Self(
            [
                &self.0,
                &b"/"[..usize::from(!self.0.is_empty())],
                name.as_ref(),
            ]
            .concat(),
        )
    }
}

impl<T: AsRef<[u8]> + ?Sized> From<&T> for Bytes {
    fn from(bytes: &T) -> Self {
        Self(bytes.as_ref().to_vec())
    }
}

impl AsRef<Path> for Bytes {
    fn as_ref(&self) -> &Path {
        OsStr::from_bytes(&self.0).as_ref()
    }
}

impl TryFrom<String> for Bytes {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.chars()
            .map(u8::try_from)
            .collect::<Result<_, _>>()
            .map(Self)
            .or(Err("a character is above U+00FF"))
    }
}

impl From<Bytes> for String {
    fn from(bytes: Bytes) -> Self {
        bytes.0.into_iter().map(char::from).collect()
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.0.split_at_checked(SHOWN_MAX) {
            Some((start, [_, ..])) => write!(
                formatter,
                "\"{}\"… ({} bytes)",
                start.escape_ascii(),
                self.0.len()
            ),
            _ => write!(formatter, "\"{}\"", self.0.escape_ascii()),
        }
    }
}

/// One call. A path starts at the mount point, and a `u8` is the slot of an open file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Op {
    /// With this mode.
    Mkdir(Bytes, u16),
    /// Removes a cgroup.
    Rmdir(Bytes),
    /// Tries to remove a file.
    Unlink(Bytes),
    /// Tries to make a link there.
    Symlink(Bytes),
    /// From the first path to the second.
    Rename(Bytes, Bytes),
    /// Gives a line for each name, with a slash after a directory's.
    List(Bytes),
    /// Gives the type, the mode, the owner and the number of links.
    Stat(Bytes),
    /// To this mode.
    Chmod(Bytes, u16),
    /// To this user and group.
    Chown(Bytes, Option<u32>, Option<u32>),
    /// Opens, reads to the end and closes.
    Read(Bytes),
    /// Opens, writes once and closes.
    Write(Bytes, Bytes),
    /// Closes what is in the slot, if it succeeds.
    Open(u8, Bytes, Access),
    /// Closes.
    Close(u8),
    /// At most this many bytes.
    ReadFrom(u8, u16),
    /// One write.
    WriteTo(u8, Bytes),
    /// To this position.
    Seek(u8, u32),
    /// Gives `POLLPRI` or nothing.
    Poll(u8),
    /// A parent, and the pid of its new process.
    Fork(Pid, Pid),
    /// The same, into a cgroup.
    ForkInto(Pid, Pid, Bytes),
    /// A thread, and the id of a new one beside it.
    Thread(Pid, Pid),
    /// Sends `SIGKILL`.
    Kill(Pid),
    /// Ends one thread.
    ExitThread(Pid),
    /// Waits for a process, without blocking.
    Reap(Pid),
    /// Gives a thread a user and a group.
    SetUser(Pid, u32, u32),
    /// Has this thread make the calls on files from now on.
    Become(Pid),
    /// Gives `running`, `frozen`, `zombie` or `gone`.
    State(Pid),
    /// Reads `/proc/PID/cgroup`.
    CgroupsOf(Pid),
    /// Reads `/proc/cgroups`.
    Controllers,
    /// Reads the lines of `/proc/mounts` that are about cgroups.
    Mounts,
    /// The same for `/proc/self/mountinfo`.
    MountInfo,
    /// Gives a thread a new cgroup namespace.
    Unshare(Pid),
    /// Moves the first thread to the cgroup namespace of the second.
    JoinNamespace(Pid, Pid),
    /// Mounts v2 again, with that option or without.
    Nsdelegate(bool),
}

impl Op {
    /// The slot that it uses.
    pub fn slot(&self) -> Option<u8> {
        use Op::*;
        match self {
            Open(slot, ..)
            | Close(slot)
            | ReadFrom(slot, _)
            | WriteTo(slot, _)
            | Seek(slot, _)
            | Poll(slot) => Some(*slot),
            _ => None,
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let id = |id: &Option<u32>| id.map_or(String::new(), |id| id.to_string());
        match self {
            Self::Mkdir(path, 0o755) => write!(out, "mkdir {path:?}"),
            Self::Mkdir(path, mode) => write!(out, "mkdir -m {mode:o} {path:?}"),
            Self::Rmdir(path) => write!(out, "rmdir {path:?}"),
            Self::Unlink(path) => write!(out, "unlink {path:?}"),
            Self::Symlink(path) => write!(out, "symlink {path:?}"),
            Self::Rename(from, to) => write!(out, "rename {from:?} {to:?}"),
            Self::List(path) => write!(out, "list {path:?}"),
            Self::Stat(path) => write!(out, "stat {path:?}"),
            Self::Chmod(path, mode) => write!(out, "chmod {mode:o} {path:?}"),
            Self::Chown(path, uid, gid) => write!(out, "chown {}:{} {path:?}", id(uid), id(gid)),
            Self::Read(path) => write!(out, "read {path:?}"),
            Self::Write(path, bytes) => write!(out, "write {path:?} {bytes:?}"),
            Self::Open(slot, path, access) => {
                write!(out, "fd{slot} = open {path:?} for {access:?}")
            }
            Self::Close(slot) => write!(out, "close fd{slot}"),
            Self::ReadFrom(slot, len) => write!(out, "read {len} bytes from fd{slot}"),
            Self::WriteTo(slot, bytes) => write!(out, "write fd{slot} {bytes:?}"),
            Self::Seek(slot, position) => write!(out, "seek fd{slot} to {position}"),
            Self::Poll(slot) => write!(out, "poll fd{slot}"),
            Self::Fork(parent, child) => write!(out, "pid {parent} forks {child}"),
            Self::ForkInto(parent, child, path) => {
                write!(out, "pid {parent} forks {child} into {path:?}")
            }
            Self::Thread(parent, child) => write!(out, "pid {parent} starts thread {child}"),
            Self::Kill(pid) => write!(out, "kill {pid}"),
            Self::ExitThread(pid) => write!(out, "thread {pid} exits"),
            Self::Reap(pid) => write!(out, "reap {pid}"),
            Self::SetUser(pid, uid, gid) => write!(out, "pid {pid} becomes user {uid}:{gid}"),
            Self::Become(pid) => write!(out, "pid {pid} makes the calls from here on"),
            Self::State(pid) => write!(out, "state of {pid}"),
            Self::CgroupsOf(pid) => write!(out, "read /proc/{pid}/cgroup"),
            Self::Controllers => write!(out, "read /proc/cgroups"),
            Self::Mounts => write!(out, "read /proc/mounts"),
            Self::MountInfo => write!(out, "read /proc/self/mountinfo"),
            Self::Unshare(pid) => write!(out, "pid {pid} makes a cgroup namespace"),
            Self::JoinNamespace(pid, other) => {
                write!(out, "pid {pid} joins the cgroup namespace of {other}")
            }
            Self::Nsdelegate(true) => write!(out, "remount with nsdelegate"),
            Self::Nsdelegate(false) => write!(out, "remount without nsdelegate"),
        }
    }
}

/// What an operation gives.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Empty for an operation that gives nothing.
    Ok(Bytes),
    /// It failed.
    Errno(#[serde(with = "by_number")] Errno),
}

mod by_number {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Errno;

    pub fn serialize<S: Serializer>(errno: &Errno, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_i32(errno.code())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Errno, D::Error> {
        i32::deserialize(deserializer).map(Errno::from_code)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ok(bytes) if bytes.0.is_empty() => formatter.write_str("ok"),
            Self::Ok(bytes) => write!(formatter, "{bytes:?}"),
            Self::Errno(errno) => write!(formatter, "{errno}"),
        }
    }
}
