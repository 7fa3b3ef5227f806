//! The CPUs that a thread may run on.

use super::server::Server;
use crate::process::syscall::Buffer;
use crate::process::{Call, Halt, Handled, Memory, Pid, Verdict};

/// What a thread has asked for with `sched_setaffinity`.
#[derive(Clone, Hash)]
pub struct Affinity {
    asked: Vec<u16>,
    /// It holds for as long as the model gives the thread this one.
    pub epoch: u64,
}

/// Those of a member's cpuset that it has asked for. A cpuset that has none of them overrides its wish.
pub fn allowed_cpus(server: &Server, thread: Pid) -> Vec<u16> {
    let mut cpus = server.system.fs.cpus_of(thread);
    if server.members.contains(thread)
        && let Some(Affinity { asked, .. }) = &server.members[thread].affinity
        && cpus.iter().any(|cpu| asked.contains(cpu))
    {
        cpus.retain(|cpu| asked.contains(cpu));
    }
    cpus
}

/// The bytes that the kernel has in a mask of CPUs.
fn mask_len(server: &Server) -> usize {
    usize::from(server.system.fs.world().cpu_count()).div_ceil(64) * 8
}

pub fn set(server: &mut Server, call: &Call, thread: Pid, mask: Buffer) -> Handled {
    let thread = if thread == 0 { call.tid } else { thread };
    if !server.members.contains(thread) {
        return Ok(Verdict::Pass);
    }
    let bytes: Vec<u8> = call.read(mask.address, mask.len.min(mask_len(server)))?;
    let is_asked = |cpu: &u16| bytes[usize::from(cpu / 8)] >> (cpu % 8) & 1 == 1;
    let asked = Vec::from_iter((0..8 * bytes.len() as u16).filter(is_asked));
    if !server
        .system
        .fs
        .cpus_of(thread)
        .iter()
        .any(|cpu| asked.contains(cpu))
    {
        return Err(Halt::Errno(libc::EINVAL));
    }
    let epoch = server.system.fs.affinity_epoch(thread);
    server
        .members
        .set_affinity(thread, Affinity { asked, epoch });
    Ok(Verdict::Return(0))
}

pub fn get(server: &mut Server, call: &Call, thread: Pid, mask: Buffer) -> Handled {
    let thread = if thread == 0 { call.tid } else { thread };
    if !server.members.contains(thread) {
        return Ok(Verdict::Pass);
    }
    let len = mask_len(server);
    if mask.len < len || !mask.len.is_multiple_of(8) {
        return Err(Halt::Errno(libc::EINVAL));
    }
    let mut bytes = vec![0; len];
    for cpu in allowed_cpus(server, thread) {
        bytes[usize::from(cpu / 8)] |= 1 << (cpu % 8);
    }
    call.write(mask.address, &bytes)?;
    Ok(Verdict::Return(len as i64))
}
