//! What `/proc` and a few calls say about the machine's CPUs and memory.

use std::mem::offset_of;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use super::server::Server;
use super::topology::Topology;
use crate::process::syscall::Buffer;
use crate::process::{
    Call, Execution, Halt, Handled, Memory, Pid, UPTIME_AT_START, VIRTUAL_EPOCH, Verdict,
};

/// What the machine says about itself, besides its cgroups.
#[derive(Clone)]
pub struct Hardware {
    /// In bytes.
    memory: u64,
    cpus: u16,
    pub topology: Topology,
    pub has_virtual_time: bool,
    /// The time that every file has, in seconds.
    pub boot_date: u64,
}

impl Hardware {
    pub fn new(cpus: u16, memory: u64, execution: Execution) -> Self {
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
            cpus,
            topology: Topology::new(cpus, memory),
        }
    }

    /// Answers `sysinfo`.
    pub fn describe(&self, call: &mut Call, address: u64) -> Handled {
        call.perform(call.arguments())?;
        for (offset, bytes) in [
            (offset_of!(libc::sysinfo, totalram), self.memory),
            (offset_of!(libc::sysinfo, freeram), self.memory),
            (offset_of!(libc::sysinfo, totalswap), 0),
            (offset_of!(libc::sysinfo, freeswap), 0),
        ] {
            call.put(address + offset as u64, bytes)?;
        }
        if self.has_virtual_time {
            call.put(
                address + offset_of!(libc::sysinfo, uptime) as u64,
                (UPTIME_AT_START + call.now).as_secs(),
            )?;
        }
        Ok(Verdict::Return(0))
    }

    pub fn memory_information(&self) -> io::Result<String> {
        let mut text = String::new();
        for line in fs::read_to_string("/proc/meminfo")?.lines() {
            let key = line.split(':').next().unwrap_or_default();
            let amount = |bytes: u64| format!("{:15} {:8} kB\n", format!("{key}:"), bytes >> 10);
            text += &match key {
                "MemTotal" | "MemFree" | "MemAvailable" => amount(self.memory),
                "SwapTotal" | "SwapFree" | "SwapCached" => amount(0),
                _ => format!("{line}\n"),
            };
        }
        Ok(text)
    }

    /// Each CPU is like the host's first.
    pub fn cpu_information(&self) -> io::Result<String> {
        let real = fs::read_to_string("/proc/cpuinfo")?;
        let mut text = String::new();
        for cpu in 0..self.cpus {
            for line in real.lines().take_while(|line| !line.is_empty()) {
                let key = line.split(':').next().unwrap_or_default();
                text += &match key.trim_end() {
                    "processor" | "core id" | "apicid" | "initial apicid" => {
                        format!("{key}: {cpu}\n")
                    }
                    "siblings" | "cpu cores" => format!("{key}: {}\n", self.cpus),
                    _ => format!("{line}\n"),
                };
            }
            text.push('\n');
        }
        Ok(text)
    }

    /// The host's `/proc/stat`, whose CPUs take turns to stand for the machine's.
    pub fn cpu_times(&self) -> io::Result<String> {
        let real = fs::read_to_string("/proc/stat")?;
        let (times, others): (Vec<&str>, Vec<&str>) =
            real.lines().partition(|line| line.starts_with("cpu"));
        let [all, each @ ..] = &times[..] else {
            return Ok(real);
        };
        let mut text = format!("{all}\n");
        for (cpu, line) in (0..self.cpus).zip(each.iter().cycle()) {
            let (_, numbers) = line.split_once(' ').unwrap_or_default();
            text += &format!("cpu{cpu} {numbers}\n");
        }
        Ok(text + &others.join("\n") + "\n")
    }

    pub fn uptime(&self, now: Duration) -> String {
        format!("{0:.2} {0:.2}\n", (UPTIME_AT_START + now).as_secs_f64())
    }
}

/// Those of a member's cpuset that it has asked for. A cpuset that has none of them overrides its wish.
pub fn allowed_cpus(server: &Server, thread: Pid) -> Vec<u16> {
    let mut cpus = server.system.fs.cpus_of(thread);
    if server.members.contains(thread)
        && let Some(asked) = &server.members[thread].affinity
        && cpus.iter().any(|cpu| asked.contains(cpu))
    {
        cpus.retain(|cpu| asked.contains(cpu));
    }
    cpus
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
    let mut bytes = vec![0; len];
    for cpu in allowed_cpus(server, thread) {
        bytes[usize::from(cpu / 8)] |= 1 << (cpu % 8);
    }
    call.write(mask.address, &bytes)?;
    Ok(Verdict::Return(len as i64))
}
