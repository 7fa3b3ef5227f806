//! Operations as the requests of `adapters/linux/agent.c`, and its replies as outcomes.

use understudy_model::cgroup::script::{Bytes, Op, Outcome};
use understudy_model::cgroup::{Access, Errno, INIT, MOUNT_POINT, Pid};

/// In the agent's order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Mkdir,
    Rmdir,
    Unlink,
    Symlink,
    Rename,
    List,
    Stat,
    Chmod,
    Chown,
    Read,
    Write,
    Open,
    Close,
    ReadFrom,
    WriteTo,
    Seek,
    Poll,
    Fork,
    ForkInto,
    Thread,
    Kill,
    ExitThread,
    Reap,
    SetUser,
    Ping,
    Mount,
    LoadModule,
    ControlLoop,
    Enter,
    Unshare,
    JoinNamespace,
    Remount,
    Play,
}

pub type Reply = Result<Vec<u8>, Errno>;

/// Requests that the agent carries out in one turn.
pub struct Batch {
    bytes: Vec<u8>,
    count: u32,
    caller: Pid,
}

impl Batch {
    /// `is_new` says that no task of an earlier batch is left.
    pub fn new(is_new: bool, caller: Pid) -> Self {
        Self {
            bytes: [0, u32::from(is_new)].map(u32::to_le_bytes).concat(),
            count: 0,
            caller,
        }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.bytes[..4].copy_from_slice(&self.count.to_le_bytes());
        self.bytes
    }

    pub fn push(&mut self, kind: Kind, actor: Pid, [a, b]: [u32; 2], [first, second]: [&[u8]; 2]) {
        use Kind::*;
        let changes_nothing = matches!(
            kind,
            Unlink
                | Symlink
                | List
                | Stat
                | Chmod
                | Chown
                | Open
                | Seek
                | Poll
                | SetUser
                | Ping
                | Enter
        );
        // v1 keeps a list for a second after a read.
        let is_list = kind != Read || first.ends_with(b"procs") || first.ends_with(b"tasks");
        let settles = !changes_nothing && is_list && !first.starts_with(b"/proc/");
        let header = [
            kind as u32 | u32::from(settles) << 31,
            actor,
            a,
            b,
            first.len() as u32,
            second.len() as u32,
        ];
        self.bytes.extend(
            [
                &header.map(u32::to_le_bytes).concat(),
                first,
                b"\0",
                second,
                b"\0",
            ]
            .concat(),
        );
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
        self.count += 1;
    }

    /// One request by the agent itself.
    pub fn direct(&mut self, kind: Kind, numbers: [u32; 2], first: &str, second: &str) {
        self.push(kind, INIT, numbers, [first.as_bytes(), second.as_bytes()]);
    }

    /// Adds one request or two. [`outcome`] takes as many replies.
    pub fn add(&mut self, op: &Op) {
        fn named(path: &Bytes) -> &[u8] {
            if path.0.is_empty() {
                MOUNT_POINT.as_bytes()
            } else {
                &path.0
            }
        }
        let caller = self.caller;
        let mut on_path = |kind, path, numbers, second: &[u8]| {
            self.push(kind, caller, numbers, [named(path), second])
        };
        match op {
            Op::Mkdir(path, mode) => on_path(Kind::Mkdir, path, [(*mode).into(), 0], b""),
            Op::Rmdir(path) => on_path(Kind::Rmdir, path, [0; 2], b""),
            Op::Unlink(path) => on_path(Kind::Unlink, path, [0; 2], b""),
            Op::Symlink(path) => on_path(Kind::Symlink, path, [0; 2], b"target"),
            Op::Rename(from, to) => on_path(Kind::Rename, from, [0; 2], named(to)),
            Op::List(path) => on_path(Kind::List, path, [0; 2], b""),
            Op::Stat(path) => on_path(Kind::Stat, path, [0; 2], b""),
            Op::Chmod(path, mode) => on_path(Kind::Chmod, path, [(*mode).into(), 0], b""),
            Op::Chown(path, uid, gid) => on_path(
                Kind::Chown,
                path,
                [uid, gid].map(|id| id.unwrap_or(u32::MAX)),
                b"",
            ),
            Op::Read(path) => on_path(Kind::Read, path, [0; 2], b""),
            Op::Write(path, bytes) => on_path(Kind::Write, path, [0; 2], &bytes.0),
            Op::Open(slot, path, access) => {
                on_path(Kind::Open, path, [(*slot).into(), flags(*access)], b"")
            }
            Op::Close(slot) => self.push(Kind::Close, caller, [(*slot).into(), 0], [b""; 2]),
            Op::ReadFrom(slot, len) => self.push(
                Kind::ReadFrom,
                caller,
                [(*slot).into(), (*len).into()],
                [b""; 2],
            ),
            Op::WriteTo(slot, bytes) => {
                self.push(Kind::WriteTo, caller, [(*slot).into(), 0], [b"", &bytes.0])
            }
            Op::Seek(slot, position) => {
                self.push(Kind::Seek, caller, [(*slot).into(), *position], [b""; 2])
            }
            Op::Poll(slot) => self.push(Kind::Poll, caller, [(*slot).into(), 0], [b""; 2]),
            Op::Fork(parent, child) => self.birth(Kind::Fork, *parent, *child, b""),
            Op::ForkInto(parent, child, path) => {
                self.birth(Kind::ForkInto, *parent, *child, named(path))
            }
            Op::Thread(parent, child) => self.birth(Kind::Thread, *parent, *child, b""),
            Op::Kill(pid) => self.direct(Kind::Kill, [*pid, 0], "", ""),
            Op::Reap(pid) => self.direct(Kind::Reap, [*pid, 0], "", ""),
            Op::ExitThread(pid) => self.push(Kind::ExitThread, *pid, [0; 2], [b""; 2]),
            Op::SetUser(pid, uid, gid) => self.push(Kind::SetUser, *pid, [*uid, *gid], [b""; 2]),
            Op::Become(pid) => {
                self.caller = *pid;
                self.push(Kind::Ping, *pid, [0; 2], [b""; 2]);
            }
            Op::State(pid) => {
                self.direct(Kind::Read, [0; 2], &format!("/proc/{pid}/stat"), "");
                self.push(Kind::Ping, *pid, [0; 2], [b""; 2]);
            }
            Op::CgroupsOf(pid) => self.read_as_caller(&format!("/proc/{pid}/cgroup")),
            Op::Controllers => self.direct(Kind::Read, [0; 2], "/proc/cgroups", ""),
            Op::Mounts => self.direct(Kind::Read, [0; 2], "/proc/mounts", ""),
            Op::MountInfo => self.read_as_caller("/proc/1/mountinfo"),
            Op::Unshare(pid) => self.push(Kind::Unshare, *pid, [0; 2], [b""; 2]),
            Op::JoinNamespace(pid, other) => {
                let path = format!("/proc/{other}/ns/cgroup");
                self.push(Kind::JoinNamespace, *pid, [0; 2], [path.as_bytes(), b""]);
            }
            Op::Nsdelegate(is_set) => {
                self.direct(
                    Kind::Remount,
                    [0; 2],
                    "",
                    if *is_set { "nsdelegate" } else { "" },
                );
            }
        }
    }

    /// For a file whose paths depend on the reader's cgroup namespace.
    fn read_as_caller(&mut self, path: &str) {
        self.push(Kind::Read, self.caller, [0; 2], [path.as_bytes(), b""]);
    }

    fn birth(&mut self, kind: Kind, parent: Pid, child: Pid, path: &[u8]) {
        self.direct(
            Kind::Write,
            [0; 2],
            "/proc/sys/kernel/ns_last_pid",
            &(child - 1).to_string(),
        );
        self.push(kind, parent, [child, 0], [path, b""]);
    }
}

/// As x86-64 numbers them, whatever the host is.
fn flags(access: Access) -> u32 {
    match access {
        Access::Write => 0o1,
        Access::ReadWrite => 0o2,
        Access::Create => 0o101,
        _ => 0,
    }
}

pub fn replies(mut bytes: &[u8]) -> impl Iterator<Item = Reply> {
    std::iter::from_fn(move || {
        let (result, rest) = bytes.split_first_chunk()?;
        let result = i32::from_le_bytes(*result);
        let len = usize::try_from(result).unwrap_or(0);
        bytes = rest.get(len.next_multiple_of(4)..)?;
        Some(if result < 0 {
            Err(Errno::from_code(-result))
        } else {
            Ok(rest[..len].to_vec())
        })
    })
}

pub fn outcome(op: &Op, replies: &mut impl Iterator<Item = Reply>) -> Option<Outcome> {
    let first = replies.next()?;
    let reply = match op {
        Op::Fork(..) | Op::ForkInto(..) | Op::Thread(..) => first.and(replies.next()?),
        Op::State(_) => Ok(match (first, replies.next()?) {
            (Err(_), _) => "gone",
            (Ok(stat), _) if stat.windows(3).any(|field| field == b") Z") => "zombie",
            (_, Ok(_)) => "running",
            (_, Err(_)) => "frozen",
        }
        .into()),
        Op::Stat(_) => first.map(|stat| {
            let field = |at: usize| {
                stat.get(at..)
                    .and_then(<[u8]>::first_chunk)
                    .map_or(0, |bytes| u32::from_le_bytes(*bytes))
            };
            format!("{:o} {}:{} {}", field(24), field(28), field(32), field(16)).into()
        }),
        Op::Poll(_) => first.map(|flag| {
            if flag.is_empty() {
                flag
            } else {
                "POLLPRI".into()
            }
        }),
        Op::List(_) => {
            first.map(|names| lines_where(&names, |line| !matches!(line, b"./\n" | b"../\n")))
        }
        Op::Mounts | Op::MountInfo => first.map(|table| {
            lines_where(&table, |line| {
                line.windows(MOUNT_POINT.len())
                    .any(|part| part == MOUNT_POINT.as_bytes())
            })
        }),
        _ => first,
    };
    Some(reply.map_or_else(Outcome::Errno, |bytes| Outcome::Ok(Bytes(bytes))))
}

fn lines_where(text: &[u8], wanted: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    text.split_inclusive(|byte| *byte == b'\n')
        .filter(|line| wanted(line))
        .flatten()
        .copied()
        .collect()
}
