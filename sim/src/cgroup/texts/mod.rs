//! The files of `/proc` and `/sys` whose text is made up.
//!
//! One that can change is simulated like a cgroup's file, and made anew when it is read from its start. The others are copied
//! when they are opened, so that the many programs which read them need not have their reads trapped.

mod mount_tables;
mod tasks;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use understudy_model::cgroup::credentials::IdKind;
use understudy_model::cgroup::system::open_files::{FileNumber, Role};
use understudy_model::cgroup::system::readiness::{ALWAYS, NEWS, READABLE};
use understudy_model::cgroup::system::{FileSystem, Status};
use understudy_model::cgroup::{INIT, Metadata};
use understudy_model::machine::{FaultSite, fingerprint};

use super::placeholders::make_empty_file;
use super::server::Server;
use super::{id_maps, oom_score, opening};
use crate::process::syscall::FileName;
use crate::process::{Call, Halt, Handled, Pid, ProcFs, Verdict};

#[derive(Clone, Copy, Hash)]
pub enum Text {
    CgroupsOf(Pid),
    Cpuset(Pid),
    Status(Pid),
    MountInfo(Pid),
    Mounts(Pid),
    /// The `fdinfo` of a descriptor that stood for a simulated file when this was opened.
    DescriptorInfo(Pid, i32),
    IdMap(Pid, IdKind),
    SetGroups(Pid),
    OomScoreAdjustment(Pid),
    Controllers,
    /// With the name of a cgroup's file that has the same numbers.
    Pressure(&'static str),
    Memory,
    Cpus,
    CpuInformation,
    CpuTimes,
    Uptime,
    /// `/sys/kernel/cgroup/delegate`.
    Delegatable,
    /// `/sys/kernel/cgroup/features`.
    Features,
}

impl Text {
    /// For a path from the top of `/proc`.
    pub fn in_proc(path: &Path) -> Option<Self> {
        Some(match path.to_str()? {
            "cgroups" => Self::Controllers,
            "meminfo" => Self::Memory,
            "uptime" => Self::Uptime,
            "cpuinfo" => Self::CpuInformation,
            "stat" => Self::CpuTimes,
            "pressure/cpu" => Self::Pressure("cpu.pressure"),
            "pressure/io" => Self::Pressure("io.pressure"),
            "pressure/memory" => Self::Pressure("memory.pressure"),
            _ => return None,
        })
    }

    /// For a path from the top of `/sys`.
    pub fn in_sysfs(path: &Path) -> Option<Self> {
        Some(match path.to_str()? {
            "kernel/cgroup/delegate" => Self::Delegatable,
            "kernel/cgroup/features" => Self::Features,
            path => match path.strip_prefix("devices/system/cpu/")? {
                "online" | "possible" | "present" => Self::Cpus,
                _ => return None,
            },
        })
    }

    /// For the names after a thread's directory in `/proc`.
    pub fn of_thread(
        server: &Server,
        proc_fs: &ProcFs,
        thread: Pid,
        names: &[&str],
    ) -> Option<Self> {
        let is_member = server.members.contains(thread);
        let is_real = server.members.is_real(thread);
        Some(match names {
            ["cgroup"] => Self::CgroupsOf(thread),
            ["cpuset"] => Self::Cpuset(thread),
            ["mountinfo"] => Self::MountInfo(thread),
            ["mounts"] => Self::Mounts(thread),
            ["status"] if is_real => Self::Status(thread),
            ["uid_map"] if is_member => Self::IdMap(thread, IdKind::User),
            ["gid_map"] if is_member => Self::IdMap(thread, IdKind::Group),
            ["setgroups"] if is_member => Self::SetGroups(thread),
            ["oom_score_adj"] if is_real => Self::OomScoreAdjustment(thread),
            ["fdinfo", fd] => {
                let fd = fd.parse().ok()?;
                server.placeholders.file_of(proc_fs, thread, fd)?;
                Self::DescriptorInfo(thread, fd)
            }
            _ => return None,
        })
    }

    fn can_change(self) -> bool {
        self.is_mount_table()
            || matches!(
                self,
                Self::CgroupsOf(_)
                    | Self::Cpuset(_)
                    | Self::Status(_)
                    | Self::OomScoreAdjustment(_)
                    | Self::DescriptorInfo(..)
                    | Self::Controllers
                    | Self::Pressure(_)
            )
    }

    /// Whether it is a `seq_file`, whose text stays for as long as it is read in order.
    pub fn is_sequence(self) -> bool {
        !matches!(self, Self::OomScoreAdjustment(_))
    }

    fn is_mount_table(self) -> bool {
        matches!(self, Self::MountInfo(_) | Self::Mounts(_))
    }

    /// A thread's other files have no `poll` of their own, so epoll refuses them.
    pub fn can_be_polled(self) -> bool {
        !matches!(
            self,
            Self::CgroupsOf(_)
                | Self::Cpuset(_)
                | Self::Status(_)
                | Self::OomScoreAdjustment(_)
                | Self::DescriptorInfo(..)
        )
    }
}

/// Such a file, as a path has led to it.
#[derive(Clone)]
pub struct TextFile {
    pub text: Text,
    /// Without links.
    pub path: PathBuf,
    pub device: u64,
    /// `None` if the host has no such file.
    pub inode: Option<u64>,
    pub mode: u32,
    /// As [`Target::Detour`](super::locate::Target::Detour).
    pub detour: Option<PathBuf>,
}

impl TextFile {
    pub fn status(&self) -> Status {
        Status {
            metadata: Metadata::of_file(self.mode),
            is_link: false,
            inode: self.inode.unwrap_or(0),
            mount: rustix::fs::minor(self.device),
            file_system: FileSystem::Proc,
            is_mount_point: false,
        }
    }
}

#[derive(Clone)]
struct OpenText {
    file: TextFile,
    /// As of the last time that it was made.
    contents: Vec<u8>,
    /// Where the last read has ended.
    read_position: u64,
    has_been_read: bool,
    /// Whether the mounts have changed since it was last polled.
    has_news: bool,
}

/// Those that can change, and are open.
#[derive(Clone, Default)]
pub struct Texts(BTreeMap<FileNumber, OpenText>);

impl Texts {
    pub fn get(&self, file: FileNumber) -> Option<&TextFile> {
        self.0.get(&file).map(|open| &open.file)
    }

    pub fn close(&mut self, file: FileNumber) {
        self.0.remove(&file);
    }

    pub fn digest(&self, held: &[FileNumber]) -> u64 {
        let open = held.iter().filter_map(|file| self.0.get(file));
        fingerprint(Vec::from_iter(open.map(|open| {
            (
                open.file.text,
                &open.contents,
                open.read_position,
                open.has_been_read,
            )
        })))
    }

    /// What a poll would find, as `mounts_poll` has it for a table of mounts.
    pub fn events_of(&self, file: FileNumber) -> Option<u32> {
        let open = self.0.get(&file)?;
        Some(match open.file.text {
            _ if open.has_news => READABLE | NEWS,
            text if text.is_mount_table() => READABLE,
            _ => ALWAYS,
        })
    }

    pub fn take_events_of(&mut self, file: FileNumber) {
        if let Some(open) = self.0.get_mut(&file) {
            open.has_news = false;
        }
    }
}

/// Every table of mounts hears of it, in whichever namespace.
pub fn note_change_of_mounts(server: &mut Server) {
    for (file, open) in &mut server.texts.0 {
        if open.file.text.is_mount_table() {
            open.has_news = true;
            server.files_with_news.push(*file);
        }
    }
}

fn failed(error: io::Error) -> Halt {
    Halt::Errno(error.raw_os_error().unwrap_or(libc::EIO))
}

/// Makes a look at what other tasks can change a scheduling point.
fn enter(server: &mut Server, call: &mut Call, text: Text) -> Handled<()> {
    match text {
        Text::CgroupsOf(thread) => {
            server.enter(call, |_| FaultSite::new("open /proc/PID/cgroup", ""))?;
            server.system.record_look_at(thread);
            server.system.note_look_at(thread);
        }
        Text::Controllers => server.enter(call, |_| FaultSite::new("open /proc/cgroups", ""))?,
        _ => server.enter_without_turn(call)?,
    }
    Ok(())
}

pub fn open(
    server: &mut Server,
    call: &mut Call,
    name: FileName,
    file: TextFile,
    flags: i32,
) -> Handled {
    let is_host_right = matches!(file.text, Text::Uptime) && !server.hardware.has_virtual_time;
    if is_host_right || flags & (libc::O_PATH | libc::O_DIRECTORY) != 0 {
        return super::by_path::pass_text_on(call, name, &file);
    }
    if flags & libc::O_ACCMODE != libc::O_RDONLY
        && !matches!(file.text, Text::OomScoreAdjustment(_))
    {
        if let Text::Pressure(_) = file.text {
            return Err(server.refuse("a trigger in /proc/pressure", libc::EACCES));
        }
        return id_maps::open_to_write(server, call, name, &file);
    }
    enter(server, call, file.text)?;
    let contents = contents(server, call, file.text).map_err(failed)?;
    if !file.text.can_change() {
        let fd = make_empty_file(call, flags)?;
        std::fs::write(call.proc_fs().descriptor_path(call.tid, fd), contents).map_err(failed)?;
        return Ok(Verdict::Return(fd.into()));
    }
    let (number, fd) = opening::open_other(server, call, Role::Text, flags)?;
    server.system.files.get_mut(number).status = Some(file.status());
    let open = OpenText {
        file,
        contents,
        read_position: 0,
        has_been_read: false,
        has_news: false,
    };
    server.texts.0.insert(number, open);
    Ok(Verdict::Return(fd.into()))
}

/// Makes an open file's text anew.
fn refresh(server: &mut Server, call: &mut Call, file: FileNumber) -> Handled<()> {
    let open = &server.texts.0[&file];
    let text = open.file.text;
    // Its opening has had a turn for its first read.
    if open.has_been_read {
        enter(server, call, text)?;
    } else {
        server.members.reap(&mut server.system, call.proc_fs());
        server.enter_without_turn(call)?;
    }
    let fresh = contents(server, call, text);
    let open = server.texts.0.get_mut(&file).expect("it is open");
    match fresh {
        Ok(contents) => open.contents = contents,
        // A table of mounts outlives its process.
        Err(_) if text.is_mount_table() => {}
        Err(_) => {
            open.read_position = 0;
            let is_descriptor = matches!(text, Text::DescriptorInfo(..));
            return Err(Halt::Errno(if is_descriptor {
                libc::ENOENT
            } else {
                libc::ESRCH
            }));
        }
    }
    open.has_been_read = true;
    Ok(())
}

/// As `seq_read`, at an offset or else at the file's position.
pub fn read(
    server: &mut Server,
    call: &mut Call,
    file: FileNumber,
    offset: Option<u64>,
    len: usize,
) -> Handled<Vec<u8>> {
    let start = offset.unwrap_or(server.system.files[file].position);
    let open = &server.texts.0[&file];
    let is_sequence = open.file.text.is_sequence();
    if is_sequence && len == 0 {
        return Ok(Vec::new());
    }
    if start == 0 || start != open.read_position || !is_sequence {
        refresh(server, call, file)?;
    }
    let open = server.texts.0.get_mut(&file).expect("it is open");
    let rest = open.contents.get(start as usize..).unwrap_or_default();
    let bytes = rest[..len.min(rest.len())].to_vec();
    open.read_position = start + bytes.len() as u64;
    if offset.is_none() {
        server.system.files.get_mut(file).position = open.read_position;
    }
    Ok(bytes)
}

/// As `seq_lseek`, which goes through the text up to a new position.
pub fn seek(server: &mut Server, call: &mut Call, file: FileNumber, position: u64) -> Handled<()> {
    if position != 0
        && position != server.texts.0[&file].read_position
        && let Err(halt) = refresh(server, call, file)
    {
        if let Halt::Errno(_) = halt {
            server.system.files.get_mut(file).position = 0;
        }
        return Err(halt);
    }
    server
        .texts
        .0
        .get_mut(&file)
        .expect("it is open")
        .read_position = position;
    server.system.files.get_mut(file).position = position;
    Ok(())
}

/// Returns how many bytes the file has taken.
pub fn write(server: &mut Server, call: &Call, file: FileNumber, bytes: &[u8]) -> Handled<usize> {
    let Text::OomScoreAdjustment(thread) = server.texts.0[&file].file.text else {
        return Err(Halt::Errno(libc::EBADF));
    };
    server.members.reap(&mut server.system, call.proc_fs());
    oom_score::write(server, call, thread, bytes)
}

fn contents(server: &mut Server, call: &Call, text: Text) -> io::Result<Vec<u8>> {
    let model = &server.system.fs;
    let hardware = &server.hardware;
    // Process 1 stands for every process of the host.
    let known = |thread| match model.task_state(thread) {
        Some(_) => Ok(thread),
        None if call.proc_fs().has(thread) => Ok(INIT),
        None => Err(io::Error::from_raw_os_error(libc::ENOENT)),
    };
    Ok(match text {
        Text::CgroupsOf(thread) => model.proc_pid_cgroup(known(thread)?)?,
        Text::Cpuset(_) if !model.has_proc_cpuset() => {
            return Err(io::Error::from_raw_os_error(libc::ENOENT));
        }
        Text::Cpuset(thread) => model.proc_pid_cpuset(known(thread)?)?,
        Text::Status(thread) => tasks::status(server, call, thread)?.into(),
        Text::MountInfo(thread) => mount_tables::information(server, call.proc_fs(), thread)?,
        Text::Mounts(thread) => mount_tables::mounts(server, call.proc_fs(), thread)?,
        Text::DescriptorInfo(thread, fd) => {
            tasks::descriptor_information(server, call.proc_fs(), thread, fd)?.into()
        }
        Text::IdMap(thread, kind) => {
            let [own, reader] = tasks::user_namespaces(model, [thread, call.tid])?;
            model.show_id_map(own, kind, reader).into()
        }
        Text::SetGroups(thread) => {
            let [own] = tasks::user_namespaces(model, [thread])?;
            if model.allows_groups(own) {
                "allow\n"
            } else {
                "deny\n"
            }
            .into()
        }
        Text::OomScoreAdjustment(thread) => {
            let score = oom_score::of(server, thread).filter(|_| call.proc_fs().has(thread));
            format!(
                "{}\n",
                score
                    .ok_or(io::Error::from_raw_os_error(libc::ENOENT))?
                    .adjustment
            )
            .into()
        }
        Text::Controllers => model.proc_cgroups().into(),
        Text::Pressure(name) => model.proc_pressure(name).into(),
        Text::Delegatable => model.delegatable_files().into(),
        Text::Features => model.features().into(),
        Text::Cpus => format!("{}\n", hardware.topology.list()).into(),
        Text::Memory => hardware.memory_information()?.into(),
        Text::CpuInformation => hardware.cpu_information()?.into(),
        Text::CpuTimes => hardware.cpu_times()?.into(),
        Text::Uptime => hardware.uptime(call.now).into(),
    })
}
