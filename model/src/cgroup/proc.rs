//! What `/proc` says about cgroups.

use std::fmt::Write;
use std::path::Path;

use super::controller::Controller;
use super::errno::{ENAMETOOLONG, ENOENT, Result};
use super::paths::PATH_MAX;
use super::state::{Cgroupfs, Id, Life};
use super::tasks::Pid;
use super::world::{MOUNT_POINT, Mount};

/// The id and the minor device number of the first mount. A real machine's depend on what else it has mounted.
const FIRST_MOUNT_NUMBER: u32 = 30;
const MOUNT_FLAGS: &str = "nosuid,nodev,noexec,relatime";

/// One line of `/proc/mounts` or of `mountinfo`. Its paths are escaped.
#[allow(missing_docs)]
pub struct MountEntry {
    pub root: Vec<u8>,
    pub point: Vec<u8>,
    /// Those of the mount, such as `rw,nosuid`.
    pub flags: Vec<u8>,
    pub kind: &'static str,
    /// Those of the file system, each after a comma.
    pub options: Vec<u8>,
}

impl MountEntry {
    /// As `show_vfsmnt`.
    pub fn in_mounts(&self) -> Vec<u8> {
        let kind = self.kind.as_bytes();
        let options = [&self.flags[..], &self.options].concat();
        [kind, &self.point, kind, &options, b"0 0\n"].join(&b' ')
    }

    /// As `show_mountinfo`, with the ids of the mount and of its parent, and the minor number of its device.
    pub fn in_mountinfo(&self, id: u32, parent: u32, device: u32) -> Vec<u8> {
        let numbers = format!("{id} {parent} 0:{device}");
        let mode = if self.kind == "tmpfs" { "ro" } else { "rw" };
        let file_system = format!("- {0} {0} {mode}", self.kind);
        let end = [file_system.as_bytes(), &self.options, b"\n"].concat();
        [
            numbers.as_bytes(),
            &self.root,
            &self.point,
            &self.flags,
            &end,
        ]
        .join(&b' ')
    }
}

/// As `seq_escape`.
fn escaped(text: &[u8], special: &[u8]) -> Vec<u8> {
    let mut safe = Vec::new();
    for byte in text {
        if special.contains(byte) {
            safe.extend(format!("\\{byte:03o}").bytes());
        } else {
            safe.push(*byte);
        }
    }
    safe
}

impl Cgroupfs {
    /// The text of `/proc/PID/cgroup`, as the caller would read it in its cgroup namespace.
    pub fn proc_pid_cgroup(&self, pid: Pid) -> Result<Vec<u8>> {
        let task = self
            .tasks
            .get(&pid)
            .ok_or(ENOENT.because("there is no such process or thread"))?;
        let mut mounts: Vec<_> = self.machine.mounts.iter().zip(task.cgroups).collect();
        mounts.sort_by_key(|(mount, _)| std::cmp::Reverse(mount.number));
        let mut text = Vec::new();
        for (mount, id) in mounts {
            let path = if task.is_exiting() && !mount.is_v2() {
                b"/".to_vec()
            } else {
                self.path_for_caller(id)
            };
            ENAMETOOLONG.when(
                path.len() >= PATH_MAX,
                "the cgroup's path is too long to show",
            )?;
            let end = if mount.is_v2() && self[id].life != Life::Live {
                " (deleted)\n"
            } else {
                "\n"
            };
            text.extend(
                [
                    format!("{}:{}:", mount.number, mount.selector()).as_bytes(),
                    &path,
                    end.as_bytes(),
                ]
                .concat(),
            );
        }
        Ok(text)
    }

    /// The text of `/proc/cgroups`.
    pub fn proc_cgroups(&self) -> String {
        let mut text = String::from("#subsys_name\thierarchy\tnum_cgroups\tenabled\n");
        let mounts = &self.machine.mounts;
        let mut listed = self.controllers_built();
        if self.profile().proc_lists_only_v1_controllers {
            listed = listed - self.profile().not_built_for_v1;
        }
        for controller in listed.iter() {
            let home = mounts
                .iter()
                .position(|mount| mount.controllers.has(controller));
            let root = home
                .or_else(|| mounts.iter().position(Mount::is_v2))
                .map(|mount| Id(mount as u32));
            let number = root.map_or(0, |root| self.mount_of(root).number);
            let count = 1 + root.map_or(0, |root| {
                self[root].descendants + self[root].dying_descendants
            });
            _ = writeln!(text, "{}\t{number}\t{count}\t1", controller.legacy_name());
        }
        text
    }

    /// Whether the kernel has `/proc/PID/cpuset`.
    #[doc(hidden)]
    pub fn has_proc_cpuset(&self) -> bool {
        self.profile().has_proc_cpuset
    }

    /// The text of `/proc/PID/cpuset`.
    #[doc(hidden)]
    pub fn proc_pid_cpuset(&self, pid: Pid) -> Result<Vec<u8>> {
        let home = self.cgroup_for(self.task(pid)?, Controller::Cpuset);
        let cpuset = home.and_then(|id| self.governing(id, Controller::Cpuset));
        let path = cpuset.map_or(b"/".into(), |id| self.path_for_caller(id));
        Ok([path, b"\n".into()].concat())
    }

    /// The lines of `/proc/mounts` for `/sys/fs/cgroup` and below.
    pub fn proc_mounts(&self) -> Vec<u8> {
        let entries = self.mount_entries(Path::new(""), MOUNT_POINT.as_bytes());
        entries.iter().flat_map(MountEntry::in_mounts).collect()
    }

    /// The lines of `/proc/PID/mountinfo` for `/sys/fs/cgroup` and below, as the caller would read them.
    pub fn proc_mountinfo(&self) -> Vec<u8> {
        let entries = self.mount_entries(Path::new(""), MOUNT_POINT.as_bytes());
        let mut text = Vec::new();
        for (id, entry) in (FIRST_MOUNT_NUMBER..).zip(entries) {
            text.extend(entry.in_mountinfo(id, FIRST_MOUNT_NUMBER.min(id - 1), id));
        }
        text
    }

    /// What the tables of mounts have for a directory that is mounted at `point`, which is escaped already. The folder of
    /// v1 comes with its hierarchies.
    #[doc(hidden)]
    pub fn mount_entries(&self, folder: &Path, point: &[u8]) -> Vec<MountEntry> {
        // A mount outlives its cgroup.
        let nearest = folder
            .ancestors()
            .find_map(|path| Some((self.cgroup_at(path)?, path)));
        if let Some((id, path)) = nearest {
            let mut entry = self.mount_entry(id, point.into());
            for name in folder.iter().skip(path.iter().count()) {
                if entry.root != b"/" {
                    entry.root.push(b'/');
                }
                entry
                    .root
                    .extend(escaped(name.as_encoded_bytes(), b" \t\n\\"));
            }
            return vec![entry];
        }
        let mut entries = vec![MountEntry {
            root: b"/".into(),
            point: point.into(),
            flags: format!("ro,{MOUNT_FLAGS}").into(),
            kind: "tmpfs",
            options: format!(",{}", self.profile().tmpfs_options).into(),
        }];
        for top in self.tops() {
            let point = [point, b"/", self.mount_of(top).folder.as_bytes()].concat();
            entries.push(self.mount_entry(top, point));
        }
        entries
    }

    fn mount_entry(&self, id: Id, point: Vec<u8>) -> MountEntry {
        let mut entry = MountEntry {
            root: escaped(&self.path_for_caller(id), b" \t\n\\"),
            point,
            flags: format!("rw,{MOUNT_FLAGS}").into(),
            kind: "cgroup2",
            options: Vec::new(),
        };
        if !self.is_v2(id) {
            entry.kind = "cgroup";
            entry.options = self.v1_options(self.root_of(id));
        } else if self.nsdelegate {
            entry.options = b",nsdelegate".into();
        }
        entry
    }

    fn v1_options(&self, root: Id) -> Vec<u8> {
        let (mount, settings) = (self.mount_of(root), &self[root].settings);
        let mut options = Vec::new();
        if !settings.release_agent.is_empty() {
            options.extend(b",release_agent=");
            options.extend(escaped(&settings.release_agent, b", \t\n\\"));
        }
        if settings.clone_children {
            options.extend(b",clone_children");
        }
        let selector = format!(",{}", mount.selector()).into_bytes();
        if mount.controllers.any() {
            [selector, options]
        } else {
            [options, selector]
        }
        .concat()
    }
}
