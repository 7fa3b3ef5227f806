//! What `/proc` says about cgroups.

use std::fmt::Write;

use super::controller::Controllers;
use super::errno::{ENAMETOOLONG, ENOENT, Result};
use super::paths::PATH_MAX;
use super::state::{Cgroupfs, Id, Life};
use super::tasks::Pid;
use super::world::{Layout, MOUNT_POINT, Mount};

/// The id and the minor device number of the first mount. A real machine's depend on what else it has mounted.
const FIRST_MOUNT_NUMBER: usize = 30;

struct MountLine {
    point: String,
    mode: &'static str,
    kind: &'static str,
    options: Vec<u8>,
}

impl Cgroupfs {
    /// The text of `/proc/PID/cgroup`.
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
                self.path_of(id)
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
        let mut listed = Controllers::ALL - self.profile().not_built;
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

    /// The lines of `/proc/mounts` for `/sys/fs/cgroup` and below.
    pub fn proc_mounts(&self) -> Vec<u8> {
        let lines = self.mount_lines().into_iter().map(
            |MountLine {
                 point,
                 mode,
                 kind,
                 options,
             }| {
                [
                    format!("{kind} {point} {kind} {mode},nosuid,nodev,noexec,relatime").as_bytes(),
                    &options,
                    b" 0 0\n",
                ]
                .concat()
            },
        );
        lines.collect::<Vec<_>>().concat()
    }

    /// The lines of `/proc/PID/mountinfo` for `/sys/fs/cgroup` and below.
    pub fn proc_mountinfo(&self) -> Vec<u8> {
        let lines =
            (FIRST_MOUNT_NUMBER..).zip(self.mount_lines()).map(|(id, MountLine { point, mode, kind, options })| {
                let parent = FIRST_MOUNT_NUMBER.min(id - 1);
                let start = format!(
                    "{id} {parent} 0:{id} / {point} {mode},nosuid,nodev,noexec,relatime - {kind} {kind} {mode}"
                );
                [start.as_bytes(), &options, b"\n"].concat()
            });
        lines.collect::<Vec<_>>().concat()
    }

    fn mount_lines(&self) -> Vec<MountLine> {
        let options = format!(",{}", self.profile().tmpfs_options).into_bytes();
        let top = MountLine {
            point: MOUNT_POINT.into(),
            mode: "ro",
            kind: "tmpfs",
            options,
        };
        let hierarchies = (0..)
            .zip(&self.machine.mounts)
            .map(|(root, mount)| MountLine {
                point: format!("{MOUNT_POINT}/{}", mount.folder)
                    .trim_end_matches('/')
                    .into(),
                mode: "rw",
                kind: if mount.is_v2() { "cgroup2" } else { "cgroup" },
                options: if mount.is_v2() {
                    Vec::new()
                } else {
                    self.v1_options(Id(root))
                },
            });
        (self.world().layout != Layout::V2)
            .then_some(top)
            .into_iter()
            .chain(hierarchies)
            .collect()
    }

    fn v1_options(&self, root: Id) -> Vec<u8> {
        let (mount, settings) = (self.mount_of(root), &self[root].settings);
        let mut options = Vec::new();
        if !settings.release_agent.is_empty() {
            options.extend(b",release_agent=");
            for byte in settings.release_agent.iter().copied() {
                let is_special = b", \t\n\\".contains(&byte);
                if is_special {
                    options.extend(format!("\\{byte:03o}").bytes())
                } else {
                    options.push(byte)
                }
            }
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
