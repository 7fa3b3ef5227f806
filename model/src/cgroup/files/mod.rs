//! The interface files. Each controller has a table of them, with one row for each.

mod base;
mod cpu;
mod cpuacct;
mod cpuset;
mod devices;
mod hugetlb;
mod io;
mod io_cost;
mod memory;
mod memory_v1;
mod pids;
mod pressure;
mod row;
mod scarce;

use std::ops::Deref;
use std::sync::{Arc, LazyLock};

pub use row::{File, Private, Read, Write};

use super::controller::Controller::{self, *};
use super::directories::name_hash;
use super::state::{Cgroupfs, Id, Life};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    V1,
    V2,
}

use Version::*;

static TABLES: &[(Version, Option<Controller>, &[File])] = &[
    (V2, None, base::V2),
    (V2, None, cpu::BASE),
    (V2, None, pressure::V2),
    (V2, Some(Cpuset), cpuset::V2),
    (V2, Some(Cpu), cpu::V2),
    (V2, Some(Io), io::V2),
    (V2, Some(Io), io_cost::V2),
    (V2, Some(Memory), memory::V2),
    (V2, Some(Hugetlb), hugetlb::V2),
    (V2, Some(Pids), pids::BOTH),
    (V2, Some(Pids), pids::V2),
    (V2, Some(Rdma), scarce::RDMA),
    (V2, Some(Misc), scarce::MISC),
    (V1, None, base::V1),
    (V1, Some(Cpuset), cpuset::V1),
    (V1, Some(Cpu), cpu::V1),
    (V1, Some(Cpuacct), cpuacct::V1),
    (V1, Some(Memory), memory_v1::V1),
    (V1, Some(Devices), devices::V1),
    (V1, Some(Freezer), base::V1_FREEZER),
    (V1, Some(Pids), pids::BOTH),
];

/// Sorted by name.
static ROWS: LazyLock<Vec<File>> = LazyLock::new(|| {
    let mut rows = Vec::new();
    for (version, controller, table) in TABLES.iter().copied() {
        let place = |file: &File| File {
            version,
            controller,
            hash: name_hash(file.name.as_bytes(), false),
            ..*file
        };
        rows.extend(table.iter().map(place));
    }
    rows.sort_by_key(|file| file.name);
    rows
});

/// A row of the tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(u16);

impl FileId {
    pub fn row(self) -> &'static File {
        &ROWS[usize::from(self.0)]
    }
}

impl Deref for FileId {
    type Target = File;
    fn deref(&self) -> &File {
        self.row()
    }
}

pub fn all() -> impl Iterator<Item = FileId> {
    (0..ROWS.len() as u16).map(FileId)
}

/// The rows with this name, in any version of cgroups and of the kernel.
pub fn named(name: &[u8]) -> impl Iterator<Item = FileId> {
    let first = ROWS.partition_point(|file| file.name.as_bytes() < name);
    (first as u16..ROWS.len() as u16)
        .map(FileId)
        .take_while(move |file| file.name.as_bytes() == name)
}

/// What has been written to a cgroup's files.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    pub notify_on_release: bool,
    pub clone_children: bool,
    pub release_agent: Arc<[u8]>,
    pub hides_pressure: bool,
    pub cpu: cpu::Settings,
    pub cpuset: cpuset::Cpuset,
    pub devices: devices::Policy,
    pub hugetlb: hugetlb::Settings,
    pub io: io::Settings,
    pub memory: memory::Settings,
    pub pids: pids::Settings,
}

impl Settings {
    pub fn for_child(&self) -> Self {
        Self {
            notify_on_release: self.notify_on_release,
            clone_children: self.clone_children,
            ..Self::default()
        }
    }
}

impl Cgroupfs {
    /// Whether a cgroup has a file when it has the file's controller.
    pub(crate) fn could_have(&self, id: Id, file: FileId) -> bool {
        let version = if self.is_v2(id) { V2 } else { V1 };
        file.exists_in(version, self.world().kernel, self[id].is_root()) && !self.lacks(file)
    }

    fn has_file(&self, id: Id, file: FileId) -> bool {
        file.controller
            .is_none_or(|controller| self[id].shown.has(controller))
            && self.could_have(id, file)
    }

    pub(crate) fn file_named(&self, id: Id, name: &[u8]) -> Option<FileId> {
        named(name).find(|file| self.has_file(id, *file))
    }

    pub(crate) fn files_in(&self, id: Id) -> impl Iterator<Item = FileId> {
        let (cgroup, kernel, version) = (
            &self[id],
            self.world().kernel,
            if self.is_v2(id) { V2 } else { V1 },
        );
        all().filter(move |file| {
            file.controller
                .is_none_or(|controller| cgroup.shown.has(controller))
                && file.exists_in(version, kernel, cgroup.is_root())
                && !self.lacks(*file)
        })
    }

    /// A hidden file keeps its name, its owner and its mode.
    pub(crate) fn hides(&self, id: Id, file: FileId) -> bool {
        file.is_pressure && self[id].settings.hides_pressure
    }

    pub(crate) fn start_controller(&mut self, id: Id, controller: Controller) {
        match controller {
            Cpuset => cpuset::start(self, id),
            Devices => devices::start(self, id),
            Io => io::start(self, id),
            Memory => memory::start(self, id),
            _ => {}
        }
    }

    pub(crate) fn stop_controller(&mut self, id: Id, controller: Controller) {
        if controller == Cpuset {
            cpuset::stop(self, id);
        }
        // A removed cgroup keeps its quota for as long as it is dying.
        if self[id].life != Life::Live {
            return;
        }
        let its = |file: &FileId| file.controller == Some(controller) && self.could_have(id, *file);
        let names: Vec<_> = all().filter(its).map(|file| file.row().name).collect();
        self.release_usage(id, |name| names.contains(&name));
        let cgroup = &mut self[id];
        cgroup.counters.forget(|name| names.contains(&name));
        match controller {
            Cpu => cgroup.settings.cpu = Default::default(),
            Hugetlb => cgroup.settings.hugetlb = Default::default(),
            Io => cgroup.settings.io = Default::default(),
            Memory => cgroup.settings.memory = Default::default(),
            Pids => cgroup.settings.pids = Default::default(),
            _ => {}
        }
    }
}
