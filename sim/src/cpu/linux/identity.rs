//! The system calls that ask about the machine and the process, and the answer to all unknown ones.

use libc::{EINVAL, ENOSYS, EPERM};

use super::abi::abi;
use super::files::DESCRIPTORS_MAX;
use super::kernel::{Call, Kernel, Outcome, PID};
use super::space::STACK_LEN;

const NAME_LEN: usize = 16;

/// The user and the group of the harness, which owns the files that the program may read.
pub fn owner() -> (u32, u32) {
    (
        rustix::process::geteuid().as_raw(),
        rustix::process::getegid().as_raw(),
    )
}

impl Kernel {
    pub(super) fn call_on_identity(&mut self, call: Call) -> Outcome {
        let [a, b, c, d, ..] = call.arguments;
        let word = self.cpu.word_size();
        let (user, group) = (u64::from(owner().0), u64::from(owner().1));
        // ARM's calls with 32-bit ids.
        match call.name.strip_suffix("32").unwrap_or(call.name) {
            "getpid" | "getpgrp" | "getpgid" | "getsid" => Ok(PID),
            "getppid" => Ok(PID - 1),
            "getuid" | "geteuid" | "setfsuid" => Ok(user),
            "getgid" | "getegid" | "setfsgid" => Ok(group),
            "getresuid" => self.put_thrice([a, b, c], user),
            "getresgid" => self.put_thrice([a, b, c], group),
            "setuid" => keep(user, &[a]),
            "setgid" => keep(group, &[a]),
            "setreuid" => keep(user, &[a, b]),
            "setregid" => keep(group, &[a, b]),
            "setresuid" => keep(user, &[a, b, c]),
            "setresgid" => keep(group, &[a, b, c]),
            "setgroups" | "setsid" | "capset" | "chroot" | "mount" | "unshare" => Err(EPERM.into()),
            "getgroups" | "setpgid" | "personality" | "setpriority" | "nice" | "ioprio_get"
            | "ioprio_set" | "sched_setaffinity" | "sched_setscheduler" | "sched_getscheduler"
            | "sched_setparam" => Ok(0),
            "capget" => self.put_numbers(b, 4, &[0; 3]),
            // The kernel adds 20 to the nice value.
            "getpriority" => Ok(20),
            "sched_getparam" => self.put_numbers(b, 4, &[0]),
            "sched_get_priority_min" => Ok(u64::from(is_realtime(a))),
            "sched_get_priority_max" => Ok(99 * u64::from(is_realtime(a))),
            "sched_getaffinity" => self.put_numbers(c, word, &[1]).map(|_| word),
            "getcpu" => {
                self.put_numbers(a, 4, &[0])?;
                self.put_numbers(b, 4, &[0])
            }
            "uname" => {
                let fields = [
                    "Linux",
                    "understudy",
                    "6.1.0",
                    "#1",
                    abi(self.cpu).machine,
                    "",
                ];
                let padded = fields.map(|text| format!("{text:\0<65}"));
                self.put(a, padded.concat().as_bytes())
            }
            "sysinfo" => {
                let memory = self.space.layout.memory_len as u64;
                self.put_numbers(
                    a,
                    word,
                    &[1, 0, 0, 0, memory, memory, 0, 0, 0, 0, 1, 0, 0, 1],
                )
            }
            "prlimit64" => self.limit(b, 8, c, d),
            "getrlimit" | "ugetrlimit" => self.limit(a, word, 0, b),
            "setrlimit" => self.limit(a, word, b, 0),
            "prctl" => self.control(a as i32, b),
            "getrandom" => {
                let mut bytes = vec![0; b.min(1 << 20) as usize];
                self.random.fill(&mut bytes);
                self.put(a, &bytes).map(|_| bytes.len() as u64)
            }
            _ => self.refuse(format_args!("the system call `{}`", call.name), ENOSYS),
        }
    }

    fn put_thrice(&mut self, addresses: [u64; 3], id: u64) -> Outcome {
        for address in addresses {
            self.put_numbers(address, 4, &[id])?;
        }
        Ok(0)
    }

    /// A limit is remembered, and limits nothing.
    fn limit(&mut self, resource: u64, len: u64, new: u64, old: u64) -> Outcome {
        let at_first = match resource as _ {
            libc::RLIMIT_STACK => [STACK_LEN, u64::MAX],
            libc::RLIMIT_NOFILE => [DESCRIPTORS_MAX as u64; 2],
            0..16 => [u64::MAX; 2],
            _ => return Err(EINVAL.into()),
        };
        let before = self.limits.get(&resource).copied().unwrap_or(at_first);
        if new != 0 {
            let limits = self.numbers(new, len)?;
            self.limits.insert(resource, limits);
        }
        self.put_numbers(old, len, &before)
    }

    fn control(&mut self, option: i32, argument: u64) -> Outcome {
        match option {
            libc::PR_SET_NAME => {
                self.thread_mut().name = self.string(argument, NAME_LEN as u64 - 1)?;
                Ok(0)
            }
            libc::PR_GET_NAME => {
                let mut name = self.thread().name.clone();
                name.resize(NAME_LEN, 0);
                self.put(argument, &name)
            }
            libc::PR_SET_DUMPABLE
            | libc::PR_SET_PDEATHSIG
            | libc::PR_SET_NO_NEW_PRIVS
            | libc::PR_SET_TIMERSLACK => Ok(0),
            libc::PR_GET_DUMPABLE => Ok(1),
            _ => Err(EINVAL.into()),
        }
    }
}

/// An ordinary user may set an id only to what it is. -1 leaves it alone.
fn keep(own: u64, wanted: &[u64]) -> Outcome {
    if wanted
        .iter()
        .all(|id| [own as u32, u32::MAX].contains(&(*id as u32)))
    {
        Ok(0)
    } else {
        Err(EPERM.into())
    }
}

fn is_realtime(policy: u64) -> bool {
    matches!(policy as i32, libc::SCHED_FIFO | libc::SCHED_RR)
}
