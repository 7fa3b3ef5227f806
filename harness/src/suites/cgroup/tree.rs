//! The cgroups as a picture. It counts processes and does not name them, since pids differ between runs.

use std::path::Path;

use understudy_model::cgroup::{Cgroupfs, MOUNT_POINT};

use crate::report::{Node, Picture};

const NODES_MAX: usize = 40;

fn children(fs: &Cgroupfs, path: &Path) -> Vec<std::path::PathBuf> {
    let entries = fs
        .read_dir(path)
        .unwrap_or_default()
        .into_iter()
        .filter(|entry| entry.is_dir);
    let mut paths = Vec::from_iter(entries.map(|entry| path.join(entry.name)));
    paths.sort();
    paths
}

/// `when` says which moment this is.
pub fn picture(fs: &Cgroupfs, when: &str) -> Picture {
    let mut nodes = vec![Node {
        depth: 0,
        text: MOUNT_POINT.into(),
        note: when.into(),
    }];
    let is_mount = |path: &Path| {
        understudy_model::cgroup::mounts(fs.world())
            .iter()
            .any(|mount| Path::new(mount.folder) == path)
    };
    let used = children(fs, "".as_ref())
        .into_iter()
        .filter(|path| !is_mount(path) || !children(fs, path).is_empty());
    let mut waiting = Vec::from_iter(used.rev());
    while let Some(path) = waiting.pop() {
        if nodes.len() == NODES_MAX {
            nodes.push(Node {
                depth: 1,
                text: "…".into(),
                note: String::new(),
            });
            break;
        }
        let note = match fs.members(&path).len() {
            _ if is_mount(&path) => String::new(),
            0 => "no process".into(),
            1 => "1 process".into(),
            count => format!("{count} processes"),
        };
        let text = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        nodes.push(Node {
            depth: path.components().count().try_into().unwrap_or(u8::MAX),
            text,
            note,
        });
        waiting.extend(children(fs, &path).into_iter().rev());
    }
    Picture::Tree { nodes }
}
