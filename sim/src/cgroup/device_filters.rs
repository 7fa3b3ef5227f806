//! The `bpf` calls with which a runtime limits a v2 cgroup's devices. None reaches the kernel.

use std::path::PathBuf;

use understudy_model::cgroup::system::Operation;
use understudy_model::cgroup::system::open_files::{FileNumber, Role};

use super::server::{Server, done};
use super::{locate, opening};
use crate::process::syscall::Buffer;
use crate::process::{Call, Halt, Handled, Memory, Verdict};

const BPF_MAP_CREATE: i32 = 0;
const BPF_PROG_LOAD: i32 = 5;
const BPF_PROG_ATTACH: i32 = 8;
const BPF_PROG_DETACH: i32 = 9;
const BPF_PROG_GET_FD_BY_ID: i32 = 13;
const BPF_OBJ_GET_INFO_BY_FD: i32 = 15;
const BPF_PROG_QUERY: i32 = 16;
/// Libraries load one of these, and attach it to nothing, to learn whether the kernel can attach programs at all.
const BPF_PROG_TYPE_CGROUP_SKB: u32 = 8;
const BPF_PROG_TYPE_CGROUP_DEVICE: u32 = 15;
const BPF_CGROUP_DEVICE: u32 = 6;
const INFO_LEN_MAX: u32 = 4096;

/// The start of a `union bpf_attr`. What the caller leaves out is zero.
type Attributes = [u32; 8];

fn pointer(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

fn file_at(server: &Server, call: &Call, fd: u32) -> Handled<FileNumber> {
    server
        .placeholders
        .file_at(call, fd as i32)
        .ok_or(Halt::Errno(libc::EBADF))
}

fn program_at(server: &Server, call: &Call, fd: u32) -> Handled<u32> {
    match server.system.files[file_at(server, call, fd)?].role {
        Role::DeviceFilter(id) => Ok(id),
        _ => Err(Halt::Errno(libc::EINVAL)),
    }
}

/// The cgroup must still exist.
fn cgroup_at(server: &Server, call: &Call, fd: u32) -> Handled<PathBuf> {
    locate::cgroup_of(server, call, fd as i32)?.ok_or(Halt::Errno(libc::EBADF))
}

pub fn on_bpf(server: &mut Server, call: &mut Call, command: i32, given: Buffer) -> Handled {
    let mut words: Vec<u32> = call.read(
        given.address,
        given.len.min(size_of::<Attributes>()) / size_of::<u32>(),
    )?;
    words.resize(Attributes::default().len(), 0);
    let attributes = Attributes::try_from(words).expect("it has just got that length");
    let open = |server: &mut Server, call: &mut Call, id| {
        let (_, fd) = opening::open_other(server, call, Role::DeviceFilter(id), libc::O_CLOEXEC)?;
        Ok(Verdict::Return(fd.into()))
    };
    match (command, attributes) {
        (BPF_PROG_LOAD | BPF_PROG_GET_FD_BY_ID | BPF_PROG_QUERY, _)
            if !server.credentials(call.tid)?.is_root() =>
        {
            Err(Halt::Errno(libc::EPERM))
        }
        (BPF_PROG_LOAD, [BPF_PROG_TYPE_CGROUP_DEVICE | BPF_PROG_TYPE_CGROUP_SKB, ..]) => {
            let id = server.system.device_filters.load();
            open(server, call, id)
        }
        (BPF_PROG_GET_FD_BY_ID, [id, ..]) if server.system.device_filters.exists(id) => {
            open(server, call, id)
        }
        (BPF_PROG_GET_FD_BY_ID, _) => Err(Halt::Errno(libc::ENOENT)),
        (BPF_OBJ_GET_INFO_BY_FD, [fd, len, low, high, ..]) => {
            let mut info = [BPF_PROG_TYPE_CGROUP_DEVICE, program_at(server, call, fd)?]
                .map(u32::to_ne_bytes)
                .concat();
            info.resize(len.min(INFO_LEN_MAX) as usize, 0);
            call.write(pointer(low, high), &info)?;
            Ok(Verdict::Return(0))
        }
        (BPF_PROG_QUERY, [_, BPF_CGROUP_DEVICE, ..]) => {
            query(server, call, given.address, attributes)
        }
        (BPF_PROG_ATTACH | BPF_PROG_DETACH, [_, _, BPF_CGROUP_DEVICE, ..]) => {
            change(server, call, command == BPF_PROG_ATTACH, attributes)
        }
        (BPF_PROG_ATTACH | BPF_PROG_DETACH, [target, ..]) => {
            cgroup_at(server, call, target)?;
            Err(server.refuse(
                "a BPF program on a cgroup, other than a device filter,",
                libc::EPERM,
            ))
        }
        // Libraries make a map only to learn whether programs can have names.
        (BPF_MAP_CREATE, _) => {
            server.keep_in_mind("making a BPF map is not modelled, and fails".into());
            Err(Halt::Errno(libc::EPERM))
        }
        _ => Err(server.doubt("`bpf`, other than for a device filter,", libc::EPERM)),
    }
}

fn query(server: &mut Server, call: &Call, address: u64, mut attributes: Attributes) -> Handled {
    let [target, _, _, flags, low, high, count, _] = &mut attributes;
    let path = cgroup_at(server, call, *target)?;
    let cgroup = server.system.number_of(&path);
    let attached = server.system.device_filters.attached_to(cgroup);
    let ids = pointer(*low, *high);
    let room = if ids == 0 { 0 } else { *count as usize };
    call.write(
        ids,
        &Vec::from_iter(
            attached
                .programs
                .iter()
                .take(room)
                .flat_map(|id| id.to_ne_bytes()),
        ),
    )?;
    *flags = attached.flags;
    *count = attached.programs.len() as u32;
    let [up_to_count @ .., _] = attributes;
    call.put(address, up_to_count)?;
    if room > 0 && room < attached.programs.len() {
        return Err(Halt::Errno(libc::ENOSPC));
    }
    Ok(Verdict::Return(0))
}

fn change(server: &mut Server, call: &mut Call, attaches: bool, attributes: Attributes) -> Handled {
    let [target, program, _, flags, replaced, ..] = attributes;
    let path = cgroup_at(server, call, target)?;
    let cgroup = server.system.number_of(&path);
    let operation = Operation::Other(if attaches {
        "attach a device filter to"
    } else {
        "detach a device filter from"
    });
    server.enter_at(call, operation, &path)?;
    let program = program_at(server, call, program);
    let replaced = program_at(server, call, replaced).ok();
    let filters = &mut server.system.device_filters;
    let changed = if attaches {
        filters.attach(cgroup, program?, flags, replaced)
    } else {
        filters.detach(cgroup, program.ok())
    };
    changed.map_err(Halt::Errno)?;
    done(server.system.plain(operation, &path, "", |_| Ok(())))
}
