//! Who a program believes it is. The host's idea of its user never changes.

use super::server::Server;
use crate::process::Sysno::{self, *};
use crate::process::{Call, Halt, Handled, Verdict};

pub const TRAPPED: &[Sysno] = &[
    getuid, geteuid, getgid, getegid, getresuid, getresgid, getgroups, setuid, setgid, setreuid,
    setregid, setresuid, setresgid, setfsuid, setfsgid, setgroups,
];

/// For the user and for the group: the real id, the effective one and the saved one.
#[derive(Clone, Copy, Default)]
pub struct Identity([[u32; 3]; 2]);

impl Identity {
    pub fn of(user: u32) -> Self {
        Self([[user; 3]; 2])
    }

    pub fn effective(self) -> [u32; 2] {
        self.0.map(|ids| ids[1])
    }

    pub fn after_exec(self) -> Self {
        Self(
            self.0
                .map(|[real, effective, _]| [real, effective, effective]),
        )
    }
}

impl Server {
    pub(super) fn on_identity(&mut self, call: &Call) -> Handled {
        let identity = &mut self.members.get_mut(&call.tid).ok_or(Halt::Gone)?.identity;
        let is_root = identity.effective()[0] == 0;
        let ids = &mut identity.0[usize::from(call.number.name().ends_with("gid"))];
        let [a, b, c] =
            [0, 1, 2].map(|index| Some(call.arguments[index] as u32).filter(|id| *id != u32::MAX));
        let wanted = match call.number {
            getuid | getgid => return Ok(Verdict::Return(ids[0].into())),
            geteuid | getegid | setfsuid | setfsgid => return Ok(Verdict::Return(ids[1].into())),
            getresuid | getresgid => {
                return (0..3)
                    .try_for_each(|index| {
                        call.write(call.arguments[index], &ids[index].to_le_bytes())
                    })
                    .map(|()| Verdict::Return(0));
            }
            setgroups if !is_root => return Err(Halt::Errno(libc::EPERM)),
            getgroups | setgroups => return Ok(Verdict::Return(0)),
            setuid | setgid => {
                if is_root {
                    [a; 3]
                } else {
                    [None, a, None]
                }
            }
            setreuid | setregid => [
                a,
                b,
                (a.is_some() || b.is_some_and(|id| id != ids[0])).then(|| b.unwrap_or(ids[1])),
            ],
            _ => [a, b, c],
        };
        if !is_root && wanted.iter().flatten().any(|id| !ids.contains(id)) {
            return Err(Halt::Errno(libc::EPERM));
        }
        *ids = std::array::from_fn(|index| wanted[index].unwrap_or(ids[index]));
        let [uid, gid] = identity.effective();
        self.tree
            .fs
            .set_user(call.tid, uid, gid)
            .or(Err(Halt::Gone))
            .map(|()| Verdict::Return(0))
    }
}
