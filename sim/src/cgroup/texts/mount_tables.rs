//! `mountinfo` and `mounts`: the task's real tables, with the model's hierarchies in place of their stand-ins.

use std::path::Path;
use std::{fs, io};

use understudy_model::cgroup::system::FIRST_MOUNT;
use understudy_model::cgroup::{MOUNT_POINT, MountEntry};

use crate::cgroup::server::Server;
use crate::cgroup::stand_ins::StandIn;
use crate::process::mount_lines::MountLine;
use crate::process::{Pid, ProcFs};

/// Further mounts of v1's folder get ids from here on for their hierarchies.
const FIRST_SPARE_ID: u32 = FIRST_MOUNT + 100;

enum Row<'a> {
    Real(MountLine<'a>),
    /// With the directory that it shows, and the line of its stand-in. Under Landlock there is none.
    Simulated(&'a Path, Option<MountLine<'a>>),
}

/// Another user's process may not show its table, and has the same cgroups here.
fn real_table(proc_fs: &ProcFs, thread: Pid) -> io::Result<Vec<u8>> {
    match fs::read(proc_fs.path(thread, "mountinfo")) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            fs::read("/proc/self/mountinfo")
        }
        table => table,
    }
}

fn rows<'a>(server: &'a Server, table: &'a [u8]) -> Vec<Row<'a>> {
    let lines = Vec::from_iter(MountLine::all_in(table));
    let stand_in = |line: &MountLine| line.is_cover().then(|| StandIn::listed_with(line.options));
    // A cover comes after what it hides.
    let is_empty_cover = |line: &MountLine| stand_in(line) == Some(None);
    let hidden_len = match lines.iter().rposition(is_empty_cover) {
        Some(position) => position,
        None if server.is_covered => 0,
        None => lines.len(),
    };
    let mut rows = Vec::new();
    for (position, line) in lines.into_iter().enumerate() {
        match stand_in(&line) {
            Some(Some(StandIn::Mount(index))) => {
                let root = server.stand_ins.root_of(index);
                let last_path = |root| Some(server.system.inodes.get(root)?.path.as_path());
                let folder = root.map_or(Some(Path::new("")), last_path);
                rows.extend(folder.map(|folder| Row::Simulated(folder, Some(line))));
            }
            Some(_) => {}
            None if line.is_of_cgroups() => {}
            None if position < hidden_len && line.point().starts_with(MOUNT_POINT) => {}
            None => rows.push(Row::Real(line)),
        }
    }
    let has_simulated = rows.iter().any(|row| matches!(row, Row::Simulated(..)));
    if !has_simulated && (!server.is_covered || !server.resolver.views_differ) {
        rows.push(Row::Simulated(Path::new(""), None));
    }
    rows
}

fn entries(server: &Server, folder: &Path, stand_in: Option<&MountLine>) -> Vec<MountEntry> {
    let point = stand_in.map_or(MOUNT_POINT.as_bytes(), |line| line.escaped_point);
    let mut entries = server.system.fs.mount_entries(folder, point);
    if let (Some(line), [only]) = (stand_in, &mut entries[..]) {
        only.flags = line.flags.into();
    }
    entries
}

pub fn mounts(server: &Server, proc_fs: &ProcFs, thread: Pid) -> io::Result<Vec<u8>> {
    let table = real_table(proc_fs, thread)?;
    let mut text = Vec::new();
    for row in rows(server, &table) {
        match row {
            Row::Real(line) => text.extend(line.in_mounts()),
            Row::Simulated(folder, line) => {
                let entries = entries(server, folder, line.as_ref());
                text.extend(entries.iter().flat_map(MountEntry::in_mounts));
            }
        }
    }
    Ok(text)
}

pub fn information(server: &Server, proc_fs: &ProcFs, thread: Pid) -> io::Result<Vec<u8>> {
    let table = real_table(proc_fs, thread)?;
    let rows = rows(server, &table);
    let is_first = |folder: &Path, line: &Option<MountLine>| {
        folder.as_os_str().is_empty()
            && line
                .as_ref()
                .is_none_or(|line| line.point() == Path::new(MOUNT_POINT))
    };
    let mut id_of_first = None;
    let mut id_of_sys = 1;
    for row in &rows {
        match row {
            Row::Real(line) if line.point() == Path::new("/sys") => id_of_sys = line.id,
            Row::Simulated(folder, line) if is_first(folder, line) => {
                id_of_first = line.as_ref().map(|line| line.id)
            }
            _ => {}
        }
    }
    let is_shown = |id| {
        rows.iter().any(
            |row| matches!(row, Row::Real(line) | Row::Simulated(_, Some(line)) if line.id == id),
        )
    };
    let parent_of = |line: &MountLine| match line.parent {
        parent if Some(parent) == id_of_first => FIRST_MOUNT,
        parent if !is_shown(parent) && line.point() == Path::new(MOUNT_POINT) => id_of_sys,
        parent => parent,
    };

    let mut text = Vec::new();
    let mut spare_ids = FIRST_SPARE_ID..;
    for row in &rows {
        let (folder, line) = match row {
            Row::Real(line) => {
                text.extend(line.in_mountinfo(parent_of(line)));
                continue;
            }
            Row::Simulated(folder, line) => (folder, line),
        };
        let first_device = server.system.mount_of(folder).0;
        let own_id = line
            .as_ref()
            .filter(|_| !is_first(folder, line))
            .map(|line| line.id);
        let mut parent = line.as_ref().map_or(id_of_sys, parent_of);
        for (device, entry) in (first_device..).zip(entries(server, folder, line.as_ref())) {
            let id = match own_id {
                None => device,
                Some(id) if device == first_device => id,
                Some(_) => spare_ids.next().unwrap_or(device),
            };
            text.extend(entry.in_mountinfo(id, parent, device));
            if device == first_device {
                parent = id;
            }
        }
    }
    Ok(text)
}
