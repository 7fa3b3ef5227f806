//! The CPUs and the memory node in `/sys/devices/system`: one socket, with a core for each CPU.
//!
//! Few programs look there, so the folders are made in a temporary one when the first does.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, io};

use tempfile::TempDir;

#[derive(Clone)]
pub struct Topology {
    cpus: u16,
    /// In bytes.
    memory: u64,
    folder: Rc<OnceCell<Option<TempDir>>>,
}

/// As `%*pbl`, for CPUs that are in order.
pub fn as_list(cpus: &[u16]) -> String {
    let ranges = cpus
        .chunk_by(|cpu, next| cpu + 1 == *next)
        .map(|range| match range {
            [first, .., last] => format!("{first}-{last}"),
            _ => range[0].to_string(),
        });
    Vec::from_iter(ranges).join(",")
}

/// As `%*pb`, on a machine with so many.
pub fn as_mask(cpus: &[u16], count: u16) -> String {
    let mut words = Vec::new();
    for first in (0..count).step_by(32).rev() {
        let own = cpus.iter().filter(|cpu| (first..first + 32).contains(*cpu));
        let word: u32 = own.map(|cpu| 1 << (cpu - first)).sum();
        let digits = usize::from((count - first).min(32).div_ceil(4));
        words.push(format!("{word:0digits$x}"));
    }
    words.join(",")
}

impl Topology {
    pub fn new(cpus: u16, memory: u64) -> Self {
        Self {
            cpus,
            memory,
            folder: Rc::default(),
        }
    }

    /// That of all CPUs.
    pub fn list(&self) -> String {
        as_list(&Vec::from_iter(0..self.cpus))
    }

    /// What stands for a path from the top of `/sys`. `None` if that is left to the host.
    pub fn find(&self, path: &Path) -> Option<PathBuf> {
        let below = path.strip_prefix("devices/system").ok()?;
        let mut names = below.iter().map(|name| name.to_str().unwrap_or_default());
        let is_numbered = |name: &str| {
            name.strip_prefix("cpu")
                .is_some_and(|rest| rest.parse::<u32>().is_ok())
        };
        let is_ours = match (names.next()?, names.next()) {
            ("cpu", name) => name.is_none_or(|name| is_numbered(name) || name == "offline"),
            (top, _) => top == "node",
        };
        if !is_ours || below.iter().any(|name| name == "..") {
            return None;
        }
        let folder = self.folder.get_or_init(|| self.make().ok()).as_ref()?;
        std::path::absolute(folder.path().join(below)).ok()
    }

    fn make(&self) -> io::Result<TempDir> {
        let top = tempfile::Builder::new()
            .prefix("understudy-cpus-")
            .tempdir()?;
        let put = |path: String, value: &str| {
            let file = top.path().join(path);
            fs::create_dir_all(file.parent().unwrap_or(top.path()))?;
            fs::write(file, format!("{value}\n"))
        };
        let all_as_mask = as_mask(&Vec::from_iter(0..self.cpus), self.cpus);
        for name in ["online", "possible", "present"] {
            put(format!("cpu/{name}"), &self.list())?;
        }
        put("cpu/offline".into(), "")?;
        put("cpu/kernel_max".into(), "8191")?;
        for cpu in 0..self.cpus {
            let put_own = |name: &str, value: &str| put(format!("cpu/cpu{cpu}/{name}"), value);
            put_own("online", "1")?;
            put_own("topology/core_id", &cpu.to_string())?;
            put_own("topology/physical_package_id", "0")?;
            for name in ["thread_siblings", "core_cpus"] {
                put_own(&format!("topology/{name}"), &as_mask(&[cpu], self.cpus))?;
                put_own(&format!("topology/{name}_list"), &cpu.to_string())?;
            }
            for name in ["core_siblings", "package_cpus"] {
                put_own(&format!("topology/{name}"), &all_as_mask)?;
                put_own(&format!("topology/{name}_list"), &self.list())?;
            }
        }
        for name in [
            "online",
            "possible",
            "has_cpu",
            "has_memory",
            "has_normal_memory",
        ] {
            put(format!("node/{name}"), "0")?;
        }
        put("node/node0/cpumap".into(), &all_as_mask)?;
        put("node/node0/cpulist".into(), &self.list())?;
        put("node/node0/distance".into(), "10")?;
        let kib = self.memory >> 10;
        let memory =
            format!("Node 0 MemTotal:       {kib:8} kB\nNode 0 MemFree:        {kib:8} kB");
        put("node/node0/meminfo".into(), &memory)?;
        Ok(top)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_masks_are_spelt_as_the_kernel_does() {
        assert_eq!(as_list(&[0, 1, 2, 5, 7, 8]), "0-2,5,7-8");
        assert_eq!(as_mask(&[0, 3], 4), "9");
        assert_eq!(as_mask(&[1, 32, 39], 40), "81,00000002");
    }
}
