//! What `/proc` says about a task's identity, its CPUs and its descriptors.

use std::io;

use understudy_model::cgroup::Cgroupfs;
use understudy_model::cgroup::credentials::{IdKind, UserNamespaceId};

use crate::cgroup::server::Server;
use crate::cgroup::topology::{as_list, as_mask};
use crate::cgroup::{affinity, descriptors};
use crate::process::{Call, Pid, ProcFs};

fn gone() -> io::Error {
    io::Error::from_raw_os_error(libc::ENOENT)
}

pub fn user_namespaces<const N: usize>(
    model: &Cgroupfs,
    threads: [Pid; N],
) -> io::Result<[UserNamespaceId; N]> {
    let mut namespaces = [UserNamespaceId::FIRST; N];
    for (namespace, thread) in namespaces.iter_mut().zip(threads) {
        *namespace = model.credentials(thread).ok_or_else(gone)?.namespace;
    }
    Ok(namespaces)
}

/// The host's, with the model's ids, capabilities and CPUs, and with the pids that the caller's namespace has.
pub fn status(server: &Server, call: &Call, thread: Pid) -> io::Result<String> {
    let model = &server.system.fs;
    let real = call.proc_fs().text(thread, "status").ok_or_else(gone)?;
    let credentials = model.credentials(thread).ok_or_else(gone)?;
    let [reader] = user_namespaces(model, [call.tid])?;
    let ids = |kind| {
        let ids = credentials.ids(kind);
        let all = [ids.real, ids.effective, ids.saved, ids.for_files];
        all.map(|id| model.inner_id(reader, kind, id).to_string())
            .join("\t")
    };
    let groups = credentials
        .groups
        .iter()
        .map(|id| model.inner_id(reader, IdKind::Group, *id).to_string());
    let groups = Vec::from_iter(groups).join(" ") + " ";
    let sets = credentials.capabilities;
    let cpus = affinity::allowed_cpus(server, thread);
    let namespaces = call.pid_namespaces();
    let depth = namespaces.pids_of(call.tid).len();

    let mut text = String::new();
    for line in real.lines() {
        let (name, real_value) = line.split_once(":\t").unwrap_or((line, ""));
        let value = match name {
            "Uid" => ids(IdKind::User),
            "Gid" => ids(IdKind::Group),
            "Groups" => groups.clone(),
            "CapInh" => format!("{:016x}", sets.inheritable),
            "CapPrm" => format!("{:016x}", sets.permitted),
            "CapEff" => format!("{:016x}", sets.effective),
            "CapBnd" => format!("{:016x}", sets.bounding),
            "CapAmb" => format!("{:016x}", sets.ambient),
            "NoNewPrivs" => u8::from(credentials.no_new_privileges).to_string(),
            "Cpus_allowed" => as_mask(&cpus, model.world().cpu_count()),
            "Cpus_allowed_list" => as_list(&cpus),
            "Mems_allowed_list" => "0".into(),
            "Tgid" | "Pid" | "PPid" | "TracerPid" if depth > 0 => {
                let outer = real_value.parse().unwrap_or(0);
                namespaces
                    .pid_in(namespaces.of(call.tid), outer)
                    .unwrap_or(0)
                    .to_string()
            }
            "NStgid" | "NSpid" | "NSpgid" | "NSsid"
                if real_value.matches('\t').count() >= depth =>
            {
                Vec::from_iter(real_value.split('\t').skip(depth)).join("\t")
            }
            _ => {
                text += &format!("{line}\n");
                continue;
            }
        };
        text += &format!("{name}:\t{value}\n");
    }
    Ok(text)
}

/// The host's, unless the descriptor stands for a simulated file.
pub fn descriptor_information(
    server: &Server,
    proc_fs: &ProcFs,
    thread: Pid,
    fd: i32,
) -> io::Result<String> {
    let Some(file) = server.placeholders.file_of(proc_fs, thread, fd) else {
        return std::fs::read_to_string(proc_fs.path(thread, format!("fdinfo/{fd}")));
    };
    let open = &server.system.files[file];
    let real_flags = proc_fs
        .descriptor_field(thread, fd, "flags", 8)
        .ok_or_else(gone)?;
    let flags = descriptors::status_flags(open) | real_flags as i32 & libc::O_CLOEXEC;
    let own_mount = open.entrance.elsewhere.as_ref().map(|(_, id)| *id);
    let mount = own_mount.or(open.status.map(|status| status.mount.into()));
    Ok(format!(
        "pos:\t{}\nflags:\t0{flags:o}\nmnt_id:\t{}\nino:\t{}\n",
        open.position,
        mount.unwrap_or(0),
        server.system.files.inode(file)
    ))
}
