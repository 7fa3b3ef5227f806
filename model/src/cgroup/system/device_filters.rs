//! The BPF programs with which a runtime limits a v2 cgroup's devices. They are numbered and attached, and never loaded,
//! verified or run. The rules are those of `__cgroup_bpf_attach` and `__cgroup_bpf_detach`.

use std::collections::HashMap;

use super::{Answer, System};
use crate::cgroup::errno::{EBADF, EINVAL, ENOENT, EPERM};
use crate::cgroup::{Pid, mounts};

const BPF_F_ALLOW_OVERRIDE: u32 = 1;
const BPF_F_ALLOW_MULTI: u32 = 2;
const BPF_F_REPLACE: u32 = 4;

/// What one cgroup has.
#[derive(Clone, Default)]
pub struct Attached {
    /// Those that they were attached with.
    pub flags: u32,
    /// Their ids.
    pub programs: Vec<u32>,
}

/// Those of every cgroup.
#[derive(Clone, Default)]
pub struct DeviceFilters {
    last_id: u32,
    attached: HashMap<u64, Attached>,
}

impl System {
    /// Whether Linux would keep a thread from some devices, by the rules of v1 or by a filter.
    pub fn restricts_devices(&self, thread: Pid) -> bool {
        if self.device_filters.is_unused() {
            return self.fs.has_device_rules(thread);
        }
        let unified = mounts(self.fs.world())
            .into_iter()
            .find(|mount| mount.is_v2());
        let home = unified.and_then(|mount| self.fs.home_of(thread, mount.folder.as_ref()));
        let mut filtered = self
            .device_filters
            .attached
            .iter()
            .filter(|(_, it)| !it.programs.is_empty());
        let is_above = |cgroup| {
            self.folders
                .path(cgroup)
                .zip(home.as_ref())
                .is_some_and(|(top, home)| home.starts_with(top))
        };
        filtered.any(|(cgroup, _)| is_above(*cgroup))
    }
}

impl DeviceFilters {
    /// Returns a new program's id.
    pub fn load(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    /// Whether no program has been loaded.
    pub fn is_unused(&self) -> bool {
        self.last_id == 0
    }

    /// Whether a program has this id.
    pub fn exists(&self, id: u32) -> bool {
        (1..=self.last_id).contains(&id)
    }

    /// As `BPF_PROG_QUERY`.
    pub fn attached_to(&self, cgroup: u64) -> Attached {
        self.attached.get(&cgroup).cloned().unwrap_or_default()
    }

    /// As `BPF_PROG_ATTACH`. `replaced` is `None` if the call's descriptor for that is no program.
    pub fn attach(
        &mut self,
        cgroup: u64,
        program: u32,
        flags: u32,
        replaced: Option<u32>,
    ) -> Answer<()> {
        let attached = self.attached.entry(cgroup).or_default();
        let mut position = None;
        if flags == BPF_F_ALLOW_MULTI | BPF_F_REPLACE {
            let replaced = replaced.ok_or(EBADF.code())?;
            let found = attached
                .programs
                .iter()
                .position(|known| *known == replaced);
            position = Some(found.ok_or(ENOENT.code())?);
        } else if ![0, BPF_F_ALLOW_OVERRIDE, BPF_F_ALLOW_MULTI].contains(&flags) {
            return Err(EINVAL.code());
        }
        let lasting_flags = flags & !BPF_F_REPLACE;
        if !attached.programs.is_empty() && attached.flags != lasting_flags {
            return Err(EPERM.code());
        }
        match position {
            _ if flags & BPF_F_ALLOW_MULTI == 0 => attached.programs = vec![program],
            Some(position) => attached.programs[position] = program,
            None if attached.programs.contains(&program) => return Err(EINVAL.code()),
            None => attached.programs.push(program),
        }
        attached.flags = lasting_flags;
        Ok(())
    }

    /// As `BPF_PROG_DETACH`. A cgroup that may have only one program loses it, whichever is named.
    pub fn detach(&mut self, cgroup: u64, program: Option<u32>) -> Answer<()> {
        let attached = self.attached.entry(cgroup).or_default();
        let is_meant = |known: &u32| attached.flags != BPF_F_ALLOW_MULTI || Some(*known) == program;
        let position = attached
            .programs
            .iter()
            .position(is_meant)
            .ok_or(ENOENT.code())?;
        attached.programs.remove(position);
        Ok(())
    }
}
