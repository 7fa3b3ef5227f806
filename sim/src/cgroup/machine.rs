//! What `/proc`, `/sys` and a few calls say about cgroups, CPUs and memory.

use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use understudy_model::cgroup::system::FIRST_MOUNT;
use understudy_model::cgroup::{Cgroupfs, INIT};
use understudy_model::machine::FaultSite;

use super::guard::mount_in;
use super::placeholders::make_empty_file;
use super::server::Server;
use crate::process::syscall::Buffer;
use crate::process::{
    Call, Execution, Halt, Handled, Memory, Pid, ProcFs, UPTIME_AT_START, VIRTUAL_EPOCH, Verdict,
};

/// A file whose text is made when it is opened.
#[derive(Clone, Copy)]
pub enum Text {
    CgroupsOf(Pid),
    MountInfo(Pid),
    Mounts(Pid),
    /// Runtimes leave out some of their work if they find themselves in a user namespace.
    IdMap(Pid),
    Controllers,
    Memory,
    Cpus,
    Uptime,
}

impl Text {
    /// `in_proc` is the task that the path is about, and the rest of the path.
    pub fn at(path: &Path, in_proc: Option<(Pid, &str)>) -> Option<Self> {
        Some(match (in_proc, path.to_str()?) {
            (Some((thread, "cgroup")), _) => Self::CgroupsOf(thread),
            (Some((thread, "mountinfo")), _) => Self::MountInfo(thread),
            (Some((thread, "mounts")), _) => Self::Mounts(thread),
            (Some((thread, "uid_map" | "gid_map")), _) => Self::IdMap(thread),
            (_, "/proc/cgroups") => Self::Controllers,
            (_, "/proc/meminfo") => Self::Memory,
            (_, "/proc/uptime") => Self::Uptime,
            (_, path) => match path.strip_prefix("/sys/devices/system/cpu/")? {
                "online" | "possible" | "present" => Self::Cpus,
                _ => return None,
            },
        })
    }
}

/// What the machine says about itself, besides its cgroups.
#[derive(Clone)]
pub struct Hardware {
    /// In bytes.
    memory: u64,
    has_virtual_time: bool,
    /// The time that every file has, in seconds.
    pub boot_date: u64,
    /// That in which programs start.
    user_namespace: Option<PathBuf>,
}

fn user_namespace(proc_fs: &ProcFs, thread: Pid) -> Option<PathBuf> {
    fs::read_link(proc_fs.path(thread, "ns/user")).ok()
}

impl Hardware {
    pub fn new(memory: u64, execution: Execution) -> Self {
        let has_virtual_time = execution == Execution::Deterministic;
        let date = if has_virtual_time {
            VIRTUAL_EPOCH
        } else {
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
        };
        Self {
            memory,
            has_virtual_time,
            boot_date: date.as_secs(),
            user_namespace: None,
        }
    }

    pub fn note_user_namespace(&mut self, proc_fs: &ProcFs, program: Pid) {
        self.user_namespace = user_namespace(proc_fs, program);
    }

    /// Answers `sysinfo`.
    pub fn describe(&self, call: &mut Call, address: u64) -> Handled {
        call.perform(call.arguments())?;
        call.put(
            address + offset_of!(libc::sysinfo, totalram) as u64,
            self.memory,
        )?;
        call.put(
            address + offset_of!(libc::sysinfo, freeram) as u64,
            self.memory,
        )?;
        if self.has_virtual_time {
            call.put(
                address + offset_of!(libc::sysinfo, uptime) as u64,
                (UPTIME_AT_START + call.now).as_secs(),
            )?;
        }
        Ok(Verdict::Return(0))
    }

    fn memory_information(&self) -> io::Result<String> {
        let mut text = String::new();
        for line in fs::read_to_string("/proc/meminfo")?.lines() {
            text += &match line.split(':').next() {
                Some(key @ ("MemTotal" | "MemFree" | "MemAvailable")) => {
                    format!("{:15} {:8} kB\n", format!("{key}:"), self.memory >> 10)
                }
                _ => format!("{line}\n"),
            };
        }
        Ok(text)
    }
}

pub fn open_text(server: &mut Server, call: &mut Call, text: Text, flags: i32) -> Handled {
    match text {
        Text::IdMap(thread)
            if user_namespace(call.proc_fs(), thread) != server.hardware.user_namespace =>
        {
            return Ok(Verdict::Pass);
        }
        Text::Uptime if !server.hardware.has_virtual_time => return Ok(Verdict::Pass),
        _ if flags & libc::O_ACCMODE != libc::O_RDONLY => return Err(Halt::Errno(libc::EACCES)),
        Text::CgroupsOf(thread) => {
            server.enter(call, |_| FaultSite::new("open /proc/PID/cgroup", ""))?;
            server.system.record_look_at(thread);
            server.system.note_look_at(thread);
        }
        Text::Controllers => server.enter(call, |_| FaultSite::new("open /proc/cgroups", ""))?,
        _ => {}
    }
    let failed = |error: io::Error| Halt::Errno(error.raw_os_error().unwrap_or(libc::EIO));
    let bytes = contents(server, call, text).map_err(failed)?;
    let fd = make_empty_file(call, flags)?;
    fs::write(call.proc_fs().descriptor_path(call.tid, fd), bytes).map_err(failed)?;
    Ok(Verdict::Return(fd.into()))
}

fn contents(server: &Server, call: &Call, text: Text) -> io::Result<Vec<u8>> {
    let model = &server.system.fs;
    let cpus = model.world().cpu_count();
    // Another user's process may not show its table, and has the same cgroups here.
    let table = |thread, name| {
        fs::read(call.proc_fs().path(thread, name))
            .or_else(|_| fs::read(format!("/proc/self/{name}")))
    };
    Ok(match text {
        Text::CgroupsOf(thread) if model.task_state(thread).is_some() => {
            model.proc_pid_cgroup(thread)?
        }
        Text::CgroupsOf(thread) if call.proc_fs().has(thread) => model.proc_pid_cgroup(INIT)?,
        Text::CgroupsOf(_) => return Err(io::Error::from_raw_os_error(libc::ENOENT)),
        Text::IdMap(_) => format!("{:10} {:10} {}\n", 0, 0, u32::MAX).into(),
        Text::Controllers => model.proc_cgroups().into(),
        Text::Mounts(thread) => [
            without_cgroups(&table(thread, "mounts")?),
            model.proc_mounts(),
        ]
        .concat(),
        Text::MountInfo(thread) => mount_information(&table(thread, "mountinfo")?, model),
        Text::Cpus if cpus == 1 => "0\n".into(),
        Text::Cpus => format!("0-{}\n", cpus - 1).into(),
        Text::Memory => server.hardware.memory_information()?.into(),
        Text::Uptime => format!(
            "{0:.2} {0:.2}\n",
            (UPTIME_AT_START + call.now).as_secs_f64()
        )
        .into(),
    })
}

fn lines(table: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    table.split_inclusive(|byte| *byte == b'\n')
}

fn without_cgroups(table: &[u8]) -> Vec<u8> {
    let others =
        lines(table).filter(|line| !mount_in(line).is_some_and(|(_, is_cgroup)| is_cgroup));
    others.flatten().copied().collect()
}

fn mount_information(real: &[u8], model: &Cgroupfs) -> Vec<u8> {
    let sys = lines(real)
        .rfind(|line| mount_in(line).is_some_and(|(point, _)| point == Path::new("/sys")));
    let id_of_sys = sys
        .and_then(|line| line.split(|byte| *byte == b' ').next())
        .unwrap_or(b"1");
    let mut table = without_cgroups(real);
    for (id, line) in (FIRST_MOUNT..).zip(lines(&model.proc_mountinfo())) {
        let parent = if id == FIRST_MOUNT {
            id_of_sys.escape_ascii().to_string()
        } else {
            FIRST_MOUNT.to_string()
        };
        table.extend(format!("{id} {parent} 0:{id} ").bytes());
        table.extend(line.iter().skip_while(|byte| **byte != b'/'));
    }
    table
}

/// The bytes that the kernel has in a mask of CPUs.
fn mask_len(server: &Server) -> usize {
    usize::from(server.system.fs.world().cpu_count()).div_ceil(64) * 8
}

pub fn set_affinity(server: &mut Server, call: &Call, thread: Pid, mask: Buffer) -> Handled {
    let thread = if thread == 0 { call.tid } else { thread };
    if !server.members.contains(thread) {
        return Ok(Verdict::Pass);
    }
    let bytes: Vec<u8> = call.read(mask.address, mask.len.min(mask_len(server)))?;
    let is_asked = |cpu: &u16| bytes[usize::from(cpu / 8)] >> (cpu % 8) & 1 == 1;
    let asked = Vec::from_iter((0..8 * bytes.len() as u16).filter(is_asked));
    if !server
        .system
        .fs
        .cpus_of(thread)
        .iter()
        .any(|cpu| asked.contains(cpu))
    {
        return Err(Halt::Errno(libc::EINVAL));
    }
    server.members[thread].affinity = Some(asked);
    Ok(Verdict::Return(0))
}

pub fn get_affinity(server: &mut Server, call: &Call, thread: Pid, mask: Buffer) -> Handled {
    let thread = if thread == 0 { call.tid } else { thread };
    if !server.members.contains(thread) {
        return Ok(Verdict::Pass);
    }
    let len = mask_len(server);
    if mask.len < len || !mask.len.is_multiple_of(8) {
        return Err(Halt::Errno(libc::EINVAL));
    }
    let mut cpus = server.system.fs.cpus_of(thread);
    // A cpuset that has none of the CPUs that were asked for overrides them.
    if let Some(asked) = &server.members[thread].affinity
        && cpus.iter().any(|cpu| asked.contains(cpu))
    {
        cpus.retain(|cpu| asked.contains(cpu));
    }
    let mut bytes = vec![0; len];
    for cpu in cpus {
        bytes[usize::from(cpu / 8)] |= 1 << (cpu % 8);
    }
    call.write(mask.address, &bytes)?;
    Ok(Verdict::Return(len as i64))
}
