//! The maps of a user namespace that a program has made.
//!
//! The program's ids are the model's, so its map may name ids that it does not really have. The kernel is given that map if it
//! takes it, and otherwise one for the single real id.

use std::collections::HashMap;

use understudy_model::cgroup::credentials::{Credentials, IdKind, UserNamespaceId};

use super::by_path;
use super::server::Server;
use super::texts::{Text, TextFile};
use crate::process::syscall::FileName;
use crate::process::{Call, Halt, Handled, Sysno, Verdict};

/// How one kind of id stands in one namespace.
#[derive(Clone, Copy)]
struct RealId {
    /// The model's id of whoever has made the namespace.
    creator: u32,
    /// The creator's real id, in the parent.
    outer: u32,
    /// Whether that is also what the creator takes its id to be.
    is_as_pretended: bool,
    /// The real id inside. `None` if the kernel has the program's own map.
    inner: Option<u32>,
}

#[derive(Clone, Default)]
pub struct IdMaps {
    real_ids: HashMap<(UserNamespaceId, IdKind), RealId>,
    /// The real files that have been opened to be written, by device and inode. One without a kind is `setgroups`.
    open: HashMap<(u64, u64), (UserNamespaceId, Option<IdKind>)>,
}

impl IdMaps {
    /// Whether ids of this kind are the same for the kernel as for the model, so that it must follow their changes.
    pub fn are_real(&self, namespace: UserNamespaceId, kind: IdKind) -> bool {
        let real = self.real_ids.get(&(namespace, kind));
        real.is_some_and(|real| real.inner.is_none())
    }
}

pub fn note_namespace(server: &mut Server, made: UserNamespaceId, creator: &Credentials) {
    for kind in [IdKind::User, IdKind::Group] {
        let id = creator.ids(kind).effective;
        let pretended = server.system.fs.inner_id(creator.namespace, kind, id);
        let outer = match server.id_maps.real_ids.get(&(creator.namespace, kind)) {
            Some(parent) => parent.inner.unwrap_or(pretended),
            None if server.is_covered => 0,
            None => server.real_owner.map_or(0, |owner| owner[kind as usize]),
        };
        let real = RealId {
            creator: id,
            outer,
            is_as_pretended: outer == pretended,
            inner: Some(0),
        };
        server.id_maps.real_ids.insert((made, kind), real);
    }
}

pub fn open_to_write(
    server: &mut Server,
    call: &mut Call,
    name: FileName,
    file: &TextFile,
) -> Handled {
    let (thread, kind) = match file.text {
        Text::IdMap(thread, kind) => (thread, Some(kind)),
        Text::SetGroups(thread) => (thread, None),
        _ => return Err(Halt::Errno(libc::EACCES)),
    };
    let namespace = server
        .credentials(thread)
        .or(Err(Halt::Errno(libc::ENOENT)))?
        .namespace;
    server.arm(call)?;
    let arguments = by_path::arguments_for_host(call, name, file)?;
    let fd = call.perform(arguments)? as i32;
    let opened = call.proc_fs().descriptor(call.tid, fd).ok_or(Halt::Gone)?;
    server.id_maps.open.insert(opened.id, (namespace, kind));
    Ok(Verdict::Return(fd.into()))
}

/// `None` if the descriptor is open on something else.
pub fn file_at(server: &Server, call: &Call, fd: i32) -> Option<(UserNamespaceId, Option<IdKind>)> {
    if server.id_maps.open.is_empty() {
        return None;
    }
    server.id_maps.open.get(&call.descriptor(fd)?.id).copied()
}

fn write_to_kernel(call: &mut Call, fd: i32, bytes: &[u8]) -> Handled<u64> {
    let address = call.put_string(0, bytes)?;
    call.inject(Sysno::write, &[fd as u64, address, bytes.len() as u64])
}

pub fn write(
    server: &mut Server,
    call: &mut Call,
    fd: i32,
    (namespace, kind): (UserNamespaceId, Option<IdKind>),
    bytes: &[u8],
) -> Handled {
    if !server.system.enter(call.tid) {
        return Err(Halt::Gone);
    }
    let fs = &mut server.system.fs;
    let written = match kind {
        Some(kind) => fs.write_id_map(namespace, kind, bytes),
        None => fs.write_setgroups(namespace, bytes),
    };
    written.map_err(|refusal| Halt::Errno(refusal.errno.code()))?;
    let done = Ok(Verdict::Return(bytes.len() as i64));
    let Some((kind, real)) =
        kind.and_then(|kind| Some((kind, server.id_maps.real_ids.get_mut(&(namespace, kind))?)))
    else {
        // An ordinary user's namespaces deny it whatever they are told.
        let _ = write_to_kernel(call, fd, bytes);
        return done;
    };
    if real.is_as_pretended && write_to_kernel(call, fd, bytes).is_ok() {
        real.inner = None;
        return done;
    }
    let map = fs.id_map(namespace, kind);
    let inner = map.inner(real.creator).or(map.lowest()).unwrap_or(0);
    real.inner = Some(inner);
    write_to_kernel(call, fd, format!("{inner} {} 1", real.outer).as_bytes())?;
    done
}
