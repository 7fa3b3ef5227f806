//! `unshare`, `setns`, and the namespaces that `clone` makes.
//!
//! The kernel makes each namespace, so it has a real inode in `/proc`. What a user or a cgroup namespace means is the model's.

use std::collections::{HashMap, VecDeque};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use understudy_model::cgroup::INIT;
use understudy_model::cgroup::credentials::{Capability, UserNamespaceId};
use understudy_model::cgroup::system::Operation;
use understudy_model::machine::FaultSite;

use super::id_maps;
use super::server::Server;
use crate::process::{Call, Halt, Handled, Order, Pid, ProcFs, Verdict};

/// Every flag for a new namespace.
pub const ANY: u64 = (libc::CLONE_NEWNS
    | libc::CLONE_NEWUSER
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWCGROUP
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWTIME) as u64;

/// So many mount namespaces can still be joined after their last process has gone.
const KEPT_MAX: usize = 256;

#[derive(Clone)]
struct CgroupNamespace {
    roots: Vec<Option<PathBuf>>,
    owner: UserNamespaceId,
}

/// Those that programs have had, each by its inode.
#[derive(Clone, Default)]
pub struct Namespaces {
    /// That of the cgroup namespace in which programs start. It is noted before the first change.
    first_cgroups: Option<u64>,
    cgroups: HashMap<u64, CgroupNamespace>,
    users: HashMap<u64, UserNamespaceId>,
    /// The descriptor keeps the kernel from giving the inode to somebody else's namespace.
    mounts: VecDeque<(u64, Rc<OwnedFd>)>,
}

impl Namespaces {
    /// Whether a program has asked for any.
    pub fn are_in_use(&self) -> bool {
        self.first_cgroups.is_some()
    }

    pub fn owner_of_cgroups(&self, inode: Option<u64>) -> UserNamespaceId {
        let made = inode.and_then(|inode| self.cgroups.get(&inode));
        made.map_or(UserNamespaceId::FIRST, |made| made.owner)
    }

    fn note_first(&mut self, proc_fs: &ProcFs, thread: Pid) {
        if self.are_in_use() {
            return;
        }
        self.first_cgroups = Some(proc_fs.namespace(thread, "cgroup").unwrap_or(0));
        let users = proc_fs.namespace(thread, "user");
        self.users
            .extend(users.map(|inode| (inode, UserNamespaceId::FIRST)));
        self.keep_mounts_of(proc_fs, thread);
    }

    fn keep_mounts_of(&mut self, proc_fs: &ProcFs, thread: Pid) {
        if self.mounts.len() == KEPT_MAX {
            // The first is that in which programs start.
            self.mounts.remove(1);
        }
        let inode = proc_fs.namespace(thread, "mnt");
        let held = proc_fs.follow(thread, "ns/mnt").map(Rc::new);
        self.mounts.extend(inode.zip(held));
    }
}

fn has(flags: u64, flag: i32) -> bool {
    flags & flag as u64 != 0
}

/// Before a call that asks for new namespaces with these flags.
pub fn prepare(server: &mut Server, call: &Call, flags: u64) -> Handled<()> {
    if flags & ANY == 0 {
        return Ok(());
    }
    let capabilities = server.credentials(call.tid)?.capabilities;
    if !has(flags, libc::CLONE_NEWUSER) && !capabilities.has(Capability::SYS_ADMIN) {
        return Err(Halt::Errno(libc::EPERM));
    }
    server.namespaces.note_first(call.proc_fs(), call.tid);
    Ok(())
}

/// For a thread that has just got them.
pub fn admit(server: &mut Server, proc_fs: &ProcFs, thread: Pid, flags: u64) {
    let inode_of = |kind| proc_fs.namespace(thread, kind).unwrap_or(0);
    if has(flags, libc::CLONE_NEWUSER)
        && let Ok(creator) = server.credentials(thread).cloned()
        && let Ok(made) = server.system.fs.unshare_users(thread)
    {
        server.namespaces.users.insert(inode_of("user"), made);
        id_maps::note_namespace(server, made, &creator);
    }
    if has(flags, libc::CLONE_NEWNS) {
        server.namespaces.keep_mounts_of(proc_fs, thread);
    }
    if has(flags, libc::CLONE_NEWCGROUP) && server.system.fs.unshare_namespace(thread).is_ok() {
        let fs = &server.system.fs;
        let made = CgroupNamespace {
            roots: fs.namespace_roots(thread),
            owner: fs
                .credentials(thread)
                .map_or(UserNamespaceId::FIRST, |own| own.namespace),
        };
        let root = made
            .roots
            .iter()
            .flatten()
            .next_back()
            .cloned()
            .unwrap_or_default();
        let _ = server
            .system
            .plain(Operation::Other("unshare"), &root, "", |_| Ok(()));
        server.namespaces.cgroups.insert(inode_of("cgroup"), made);
        server.members[thread].cgroup_namespace = Some(inode_of("cgroup"));
    }
}

pub fn on_unshare(server: &mut Server, call: &mut Call, flags: u64) -> Handled {
    prepare(server, call, flags)?;
    if has(flags, libc::CLONE_NEWCGROUP) {
        server.enter(call, |_| FaultSite::new("unshare", ""))?;
        server.system.record_look_at(call.tid);
    }
    server.perform_privileged(call, call.arguments())?;
    if has(
        flags,
        libc::CLONE_FS | libc::CLONE_NEWNS | libc::CLONE_NEWUSER,
    ) {
        server.members.unshare_folder(call.tid);
    }
    if has(flags, libc::CLONE_FILES) {
        server.members[call.tid].has_own_descriptors = true;
    }
    admit(server, call.proc_fs(), call.tid, flags);
    Ok(Verdict::Return(0))
}

/// Whether a program may be in the namespace of this kind and inode. In the host's mounts, nothing would cover its cgroups.
fn is_own(server: &Server, call: &Call, kind: &str, inode: u64) -> bool {
    let namespaces = &server.namespaces;
    let has_member = || {
        let mut others = server.members.all().filter(|other| *other != call.tid);
        others.any(|other| call.proc_fs().namespace(other, kind) == Some(inode))
    };
    match kind {
        "mnt" => namespaces.mounts.iter().any(|(own, _)| *own == inode) || has_member(),
        "user" => namespaces.users.contains_key(&inode),
        "cgroup" => {
            namespaces.first_cgroups == Some(inode) || namespaces.cgroups.contains_key(&inode)
        }
        "pid" => call.proc_fs().namespace(call.tid, kind) == Some(inode) || has_member(),
        _ => true,
    }
}

/// The process that a pidfd refers to. `None` for any other descriptor.
pub fn process_behind(call: &Call, fd: i32) -> Option<Pid> {
    let pid = call.proc_fs().descriptor_field(call.tid, fd, "Pid", 10)?;
    Some(pid as Pid)
}

fn may_join(server: &Server, call: &Call, fd: i32) -> bool {
    if let Some(process) = process_behind(call, fd) {
        return server.members.contains(process);
    }
    let Some(file) = call.descriptor(fd) else {
        return true;
    };
    // One that has been bound to a path does not say its kind in `/proc`.
    let path = call.proc_fs().descriptor_path(call.tid, fd);
    crate::process::namespace_kind(&path).is_none_or(|kind| is_own(server, call, kind, file.id.1))
}

pub fn on_join(server: &mut Server, call: &mut Call, fd: i32) -> Handled {
    const FOREIGN: &str = "`setns` into a namespace of the host's";
    server.namespaces.note_first(call.proc_fs(), call.tid);
    if !may_join(server, call, fd) {
        return Err(server.refuse(FOREIGN, libc::EPERM));
    }
    let inodes = |call: &Call| {
        ["mnt", "user", "cgroup"].map(|kind| call.proc_fs().namespace(call.tid, kind).unwrap_or(0))
    };
    let [old_mounts, old_users, old_cgroups] = inodes(call);
    server.perform_privileged(call, call.arguments())?;
    let [mounts, users, cgroups] = inodes(call);
    // Another thread may have replaced the descriptor since it was looked at.
    if mounts != old_mounts && !is_own(server, call, "mnt", mounts) {
        server.orders.push(Order::Kill(call.tid));
        return Err(server.refuse(FOREIGN, libc::EPERM));
    }
    if mounts != old_mounts {
        server.resolver.views_differ = true;
        server.members.set_folder(call.tid, None);
    }
    if let Some(joined) = server
        .namespaces
        .users
        .get(&users)
        .filter(|_| users != old_users)
    {
        let _ = server.system.fs.enter_user_namespace(call.tid, *joined);
    }
    if cgroups != old_cgroups {
        join_cgroups(server, call.tid, cgroups);
    }
    Ok(Verdict::Return(0))
}

fn join_cgroups(server: &mut Server, thread: Pid, inode: u64) {
    let is_first = server.namespaces.first_cgroups == Some(inode);
    let is_inside = |other: &Pid| server.members[*other].cgroup_namespace == Some(inode);
    let fs = &mut server.system.fs;
    let mut members = server
        .members
        .all()
        .filter(is_inside)
        .chain(is_first.then_some(INIT));
    let mut has_joined = members.any(|member| fs.follow_into_namespace(thread, member).is_ok());
    drop(members);
    if !has_joined && let Some(made) = server.namespaces.cgroups.get(&inode) {
        let roots: Option<Vec<&Path>> = made.roots.iter().map(Option::as_deref).collect();
        has_joined = roots.is_some_and(|roots| fs.restore_namespace(thread, &roots).is_ok());
    }
    if !has_joined {
        server.complain_of(
            "`setns` into the cgroup namespace of a removed cgroup is not modelled".into(),
        );
    }
    server.members[thread].cgroup_namespace = Some(inode).filter(|_| !is_first);
    server.system.settle();
}
