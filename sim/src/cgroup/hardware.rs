//! What `/proc` and a few calls say about the machine's CPUs and memory.

use std::mem::offset_of;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use super::topology::Topology;
use crate::process::{Call, Execution, Handled, Memory, UPTIME_AT_START, VIRTUAL_EPOCH, Verdict};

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
