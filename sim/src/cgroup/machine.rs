//! What `/proc`, `/sys` and a few calls say about cgroups, CPUs and memory.

use std::fs;
use std::path::{Path, PathBuf};

use understudy_model::cgroup::INIT;

use super::guard::mount_in;
use super::server::Server;
use super::status::FIRST_MOUNT;
use crate::process::Sysno::{self, *};
use crate::process::{Call, Halt, Handled, Tid, Verdict};

pub const TRAPPED: &[Sysno] = &[sched_getaffinity, sched_setaffinity, sysinfo];

/// A file whose text is made when it is opened.
#[derive(Clone, Copy)]
pub enum Text {
    CgroupsOf(Tid),
    MountInfo(Tid),
    Mounts(Tid),
    /// Runtimes leave out some of their work if they find themselves in a user namespace.
    IdMap(Tid),
    Controllers,
    Memory,
    Cpus,
}

impl Text {
    /// `in_proc` is the task that the path is about, and the rest of the path.
    pub fn at(path: &Path, in_proc: Option<(Tid, &str)>) -> Option<Self> {
        Some(match (in_proc, path.to_str()?) {
            (Some((tid, "cgroup")), _) => Self::CgroupsOf(tid),
            (Some((tid, "mountinfo")), _) => Self::MountInfo(tid),
            (Some((tid, "mounts")), _) => Self::Mounts(tid),
            (Some((tid, "uid_map" | "gid_map")), _) => Self::IdMap(tid),
            (_, "/proc/cgroups") => Self::Controllers,
            (_, "/proc/meminfo") => Self::Memory,
            (_, path) => matches!(
                path.strip_prefix("/sys/devices/system/cpu/")?,
                "online" | "possible" | "present"
            )
            .then_some(Self::Cpus)?,
        })
    }
}

pub fn user_namespace(tid: Tid) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{tid}/ns/user")).ok()
}

impl Server {
    pub(super) fn open_text(&mut self, call: &mut Call, text: Text, flags: i32) -> Handled {
        if matches!(text, Text::IdMap(tid) if user_namespace(tid) != self.user_namespace) {
            return Ok(Verdict::Pass);
        } else if flags & libc::O_ACCMODE != libc::O_RDONLY {
            return Err(Halt::Errno(libc::EACCES));
        }
        if matches!(text, Text::CgroupsOf(_) | Text::Controllers) {
            self.enter(call)?;
        }
        let bytes = self
            .text(text)
            .map_err(|error| Halt::Errno(error.raw_os_error().unwrap_or(libc::EIO)))?;
        let (fd, path) = Self::placeholder(call, flags)?;
        fs::write(path, bytes)
            .or(Err(Halt::Errno(libc::EIO)))
            .map(|()| Verdict::Return(fd as i64))
    }

    fn text(&self, text: Text) -> std::io::Result<Vec<u8>> {
        let (model, cpus) = (&self.tree.fs, self.tree.fs.world().cpu_count());
        // Another user's process may not show its table, and has the same cgroups here.
        let table = |tid: Tid, name: &str| {
            fs::read(format!("/proc/{tid}/{name}"))
                .or_else(|_| fs::read(format!("/proc/self/{name}")))
        };
        let lines = |table: &[u8]| {
            Vec::from_iter(
                table
                    .split_inclusive(|byte| *byte == b'\n')
                    .map(<[u8]>::to_vec),
            )
        };
        let others = |table: &[u8]| {
            lines(table)
                .into_iter()
                .filter(|line| !mount_in(line).is_some_and(|(_, is_cgroup)| is_cgroup))
                .flatten()
                .collect()
        };
        Ok(match text {
            Text::CgroupsOf(tid) if model.task_state(tid).is_none() => {
                fs::metadata(format!("/proc/{tid}")).and(Ok(model.proc_pid_cgroup(INIT)?))?
            }
            Text::CgroupsOf(tid) => model.proc_pid_cgroup(tid)?,
            Text::IdMap(_) => format!("{:10} {:10} {}\n", 0, 0, u32::MAX).into(),
            Text::Controllers => model.proc_cgroups().into(),
            Text::Mounts(tid) => [others(&table(tid, "mounts")?), model.proc_mounts()].concat(),
            Text::MountInfo(tid) => {
                let real = table(tid, "mountinfo")?;
                let sys = lines(&real).into_iter().rfind(|line| {
                    mount_in(line).is_some_and(|(point, _)| point == Path::new("/sys"))
                });
                let sys = sys.map_or("1".into(), |line| {
                    String::from_iter(
                        line.into_iter()
                            .take_while(u8::is_ascii_digit)
                            .map(char::from),
                    )
                });
                let own = (FIRST_MOUNT..)
                    .zip(lines(&model.proc_mountinfo()))
                    .flat_map(|(id, line)| {
                        let parent = if id == FIRST_MOUNT {
                            sys.clone()
                        } else {
                            FIRST_MOUNT.to_string()
                        };
                        format!("{id} {parent} 0:{id} ")
                            .into_bytes()
                            .into_iter()
                            .chain(line.into_iter().skip_while(|byte| *byte != b'/'))
                    });
                [others(&real), Vec::from_iter(own)].concat()
            }
            Text::Cpus => if cpus == 1 {
                "0\n".into()
            } else {
                format!("0-{}\n", cpus - 1)
            }
            .into(),
            Text::Memory => {
                let line = |line: &str| match line.split(':').next() {
                    Some(key @ ("MemTotal" | "MemFree" | "MemAvailable")) => {
                        format!("{:15} {:8} kB\n", format!("{key}:"), self.memory >> 10)
                    }
                    _ => format!("{line}\n"),
                };
                String::from_iter(fs::read_to_string("/proc/meminfo")?.lines().map(line)).into()
            }
        })
    }

    pub(super) fn on_machine(&mut self, call: &mut Call) -> Handled {
        let [first, len, address, ..] = call.arguments;
        if call.number == sysinfo {
            call.inject(sysinfo, &[first])?;
            return call
                .write_words(first + 32, &[self.memory; 2])
                .map(|()| Verdict::Return(0));
        }
        let (tid, len) = (
            if first as u32 == 0 {
                call.tid
            } else {
                first as Tid
            },
            len as u32 as usize,
        );
        let Some(member) = self.members.get_mut(&tid) else {
            return Ok(Verdict::Pass);
        };
        let (allowed, size) = (
            self.tree.fs.cpus_of(tid),
            usize::from(self.tree.fs.world().cpu_count()).div_ceil(64) * 8,
        );
        if call.number == sched_setaffinity {
            let mask = call.read(address, len.min(size))?;
            let is_asked = |cpu: &u16| {
                mask.get(usize::from(cpu / 8))
                    .is_some_and(|byte| byte >> (cpu % 8) & 1 == 1)
            };
            let asked = allowed
                .iter()
                .any(is_asked)
                .then(|| (0..8 * size as u16).filter(is_asked).collect());
            member.affinity = Some(asked.ok_or(Halt::Errno(libc::EINVAL))?);
            return Ok(Verdict::Return(0));
        } else if len < size || len % 8 != 0 {
            return Err(Halt::Errno(libc::EINVAL));
        }
        let asked = member
            .affinity
            .as_ref()
            .filter(|asked| allowed.iter().any(|cpu| asked.contains(cpu)));
        let mut mask = vec![0; size];
        allowed
            .iter()
            .filter(|cpu| asked.is_none_or(|asked| asked.contains(cpu)))
            .for_each(|cpu| mask[usize::from(cpu / 8)] |= 1 << (cpu % 8));
        call.write(address, &mask)
            .map(|()| Verdict::Return(size as i64))
    }
}
