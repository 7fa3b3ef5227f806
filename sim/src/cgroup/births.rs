//! `fork`, `clone` and their kin.

use std::path::PathBuf;

use understudy_model::cgroup as model;
use understudy_model::cgroup::system::{Operation, explained, shown};
use understudy_model::machine::FaultSite;

use super::server::{Server, done};
use super::{locate, namespaces, usage};
use crate::process::syscall::{Birth, CLONE_INTO_CGROUP};
use crate::process::{Call, Halt, Handled, Memory, Order, Pid, Verdict};

const CLONE: Operation = Operation::Other("clone");

fn cradle(server: &Server, call: &Call, birth: &Birth) -> Handled<Option<PathBuf>> {
    let Some(fd) = birth.cgroup else {
        return Ok(None);
    };
    let path = locate::cgroup_of(server, call, fd)?;
    path.map(Some).ok_or(Halt::Errno(libc::ENOENT))
}

/// The host's kernel must not see `CLONE_INTO_CGROUP`.
fn give_birth_on_host(call: &mut Call, birth: &Birth) -> Handled<Pid> {
    let Some(address) = birth.flags_address.filter(|_| birth.cgroup.is_some()) else {
        return call.give_birth(birth);
    };
    call.put(address, birth.flags & !CLONE_INTO_CGROUP)?;
    let child = call.give_birth(birth);
    let _ = call.put(address, birth.flags);
    child
}

pub fn on_birth(server: &mut Server, call: &mut Call, birth: Birth) -> Handled {
    if birth.has(libc::CLONE_UNTRACED) {
        return Err(server.refuse("`CLONE_UNTRACED`", libc::EPERM));
    }
    namespaces::prepare(server, call, birth.flags)?;
    let into = cradle(server, call, &birth)?;
    server.enter(call, |_| FaultSite::new("fork", ""))?;
    let parent = call.tid;
    let in_model = |child| model::Birth {
        parent,
        child,
        is_thread: birth.has(libc::CLONE_THREAD),
        into: into.as_deref(),
    };
    let what = into
        .as_ref()
        .map_or("fork".into(), |path| format!("fork into {}", shown(path)));
    let system = &mut server.system;
    let spare = system.spare_pid();
    if system.fs.clone().give_birth(in_model(spare)).is_err() {
        // A refusal is counted.
        let refusal = system.give_birth(in_model(spare)).map_err(explained);
        return done(system.conclude(CLONE, what, refusal, |_, ()| String::new()));
    }

    let born = give_birth_on_host(call, &birth);
    if born == Err(Halt::Errno(libc::EPERM)) && birth.flags & namespaces::ANY != 0 {
        server.note_host_refusal(call);
    }
    let child = born?;
    if let Err(error) = server
        .members
        .admit_child(&mut server.system, in_model(child), &birth)
    {
        server.complain_of(error.to_string());
        server.orders.push(Order::Kill(child));
        return Ok(Verdict::Pass);
    }
    let inner_pids = call.pid_namespaces().pids_of(child);
    if !inner_pids.is_empty() {
        server.system.fs.set_inner_pids(child, inner_pids);
    }
    if into.is_some() {
        let _ = server
            .system
            .conclude(CLONE, what, Ok(child), |journal, child| {
                journal.name(*child)
            });
    }
    namespaces::admit(server, call.proc_fs(), child, birth.flags);
    usage::after_birth(server, call.proc_fs(), child, &birth);
    Ok(Verdict::Pass)
}
