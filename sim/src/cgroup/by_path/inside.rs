//! The calls whose path has led into the simulated hierarchies.

use std::path::Path;

use understudy_model::cgroup::credentials::{IdKind, UserNamespaceId};
use understudy_model::cgroup::system::Operation;
use understudy_model::cgroup::system::open_files::Entrance;
use understudy_model::cgroup::{Access, Cgroupfs, Refusal};

use super::give_link;
use crate::cgroup::locate::Inside;
use crate::cgroup::server::{Server, done};
use crate::cgroup::watches::{self, Change};
use crate::cgroup::{attributes, opening, status};
use crate::process::syscall::FileAction;
use crate::process::{Call, Halt, Handled, Sysno, Verdict};

fn operation_of(action: FileAction) -> Operation {
    match action {
        FileAction::Open(_) => Operation::Open,
        FileAction::Status(_) | FileAction::CheckAccess { .. } | FileAction::Attribute(_) => {
            Operation::Stat
        }
        FileAction::Mkdir(_) => Operation::Mkdir,
        FileAction::Rmdir => Operation::Rmdir,
        FileAction::ReadLink(_) => Operation::Other("readlink"),
        FileAction::Unlink => Operation::Other("unlink"),
        FileAction::MakeNode | FileAction::MakeLink => Operation::Other("create"),
        FileAction::Chmod(_) => Operation::Other("chmod"),
        FileAction::Chown { .. } => Operation::Other("chown"),
        FileAction::Chdir => Operation::Other("chdir"),
        FileAction::Chroot => Operation::Other("chroot"),
        FileAction::Touch { .. } => Operation::Other("touch"),
        FileAction::Truncate => Operation::Other("truncate"),
        FileAction::Watch { .. } => Operation::Other("watch"),
        FileAction::Execute => Operation::Other("execute"),
    }
}

/// What inotify reports of a call that succeeds.
pub fn change_by(action: FileAction) -> Option<Change> {
    match action {
        FileAction::Truncate => Some(Change::Contents),
        FileAction::Open(flags) if flags & (libc::O_TRUNC | libc::O_PATH) == libc::O_TRUNC => {
            Some(Change::Contents)
        }
        FileAction::Chown {
            user: None,
            group: None,
            ..
        } => None,
        FileAction::Touch {
            sets: [_, false], ..
        } => None,
        FileAction::Touch {
            sets: [false, true],
            ..
        } => Some(Change::Contents),
        FileAction::Chmod(_) | FileAction::Chown { .. } | FileAction::Touch { .. } => {
            Some(Change::Metadata)
        }
        FileAction::Attribute(request) if attributes::is_change(request) => Some(Change::Metadata),
        _ => None,
    }
}

/// Whether a read-only mount refuses a call. Other errors of the lookup come first.
fn needs_writable_mount(fs: &Cgroupfs, path: &Path, action: FileAction) -> bool {
    let found = fs.metadata(path);
    let has_parent = || {
        path.parent()
            .is_some_and(|parent| fs.metadata(parent).is_ok())
    };
    match action {
        FileAction::Open(flags) if flags & libc::O_PATH != 0 => false,
        FileAction::Open(flags) => match found {
            Ok(found) => !found.is_dir && flags & (libc::O_ACCMODE | libc::O_TRUNC) != 0,
            Err(_) => flags & libc::O_CREAT != 0 && has_parent(),
        },
        FileAction::Mkdir(_) | FileAction::MakeNode | FileAction::MakeLink => {
            found.is_err() && has_parent()
        }
        FileAction::Rmdir | FileAction::Unlink => has_parent(),
        FileAction::CheckAccess { wanted, .. } => found.is_ok() && wanted & libc::W_OK != 0,
        FileAction::Chown { .. } | FileAction::Touch { .. } => found.is_ok(),
        _ => found.is_ok() && change_by(action).is_some(),
    }
}

fn refusal_by_mount(
    fs: &Cgroupfs,
    place: &Inside,
    action: FileAction,
) -> Option<(i32, &'static str)> {
    if place.is_mount_root && place.entrance.root.is_some() && matches!(action, FileAction::Rmdir) {
        return Some((libc::EBUSY, "EBUSY: it is a mount point"));
    }
    if place.entrance.is_read_only && needs_writable_mount(fs, &place.path, action) {
        return Some((libc::EROFS, "EROFS: it is mounted read-only"));
    }
    None
}

pub fn answer(
    server: &mut Server,
    call: &mut Call,
    place: &Inside,
    follows: bool,
    action: FileAction,
) -> Handled {
    let operation = operation_of(action);
    if let Some(start) = &place.start {
        server.system.start_lookups_at(start.clone());
    }
    server.enter_at(call, operation, &place.path)?;
    let looked_up = match action {
        FileAction::Open(flags) if opening::is_creation_with_slash(&place.path, flags) => {
            place.path.parent()
        }
        _ => Some(place.path.as_path()),
    };
    if let Some(path) = looked_up {
        server.system.note_lookup(path);
    }
    if let Some((errno, reason)) = refusal_by_mount(&server.system.fs, place, action) {
        return done(
            server
                .system
                .refuse(operation, &place.path, (errno, reason.into())),
        );
    }
    if matches!(action, FileAction::Open(_) | FileAction::Chdir) {
        server.arm(call)?;
    }
    let verdict = perform(server, call, place, follows, action)?;
    if matches!(action, FileAction::Chmod(_) | FileAction::Chown { .. }) {
        server.system.note_attributes(&place.path);
    }
    if let Some(change) = change_by(action) {
        server
            .watches
            .note_change(&mut server.system, &place.path, change);
    }
    Ok(verdict)
}

fn perform(
    server: &mut Server,
    call: &mut Call,
    place: &Inside,
    follows: bool,
    action: FileAction,
) -> Handled {
    let path = &*place.path;
    let top_link = server.system.link(path.as_os_str()).filter(|_| !follows);
    let namespace = server.credentials(call.tid)?.namespace;
    let mut plain = |detail: &str, change: &dyn Fn(&mut Cgroupfs) -> Result<(), Refusal>| {
        done(
            server
                .system
                .plain(operation_of(action), path, detail, change),
        )
    };
    let exists = |fs: &mut Cgroupfs| fs.metadata(path).map(drop);
    match action {
        FileAction::Unlink => plain("", &|fs| fs.unlink(path)),
        FileAction::MakeNode | FileAction::MakeLink => plain("", &|fs| fs.symlink(path)),
        FileAction::Chmod(mode) => plain(&format!(" {mode:o}"), &|fs| fs.chmod(path, mode)),
        FileAction::Chown { user, group, .. } => {
            let [uid, gid] = [user, group].map(|id| id.map_or(-1, i64::from));
            plain(&format!(" {uid}:{gid}"), &|fs| {
                let (user, group) = outer_owner(fs, namespace, user, group)?;
                fs.chown(path, user, group)
            })
        }
        FileAction::Truncate => plain("", &|fs| fs.clone().open(path, Access::Write).map(drop)),
        FileAction::Execute => plain("", &exists).and(Err(Halt::Errno(libc::EACCES))),
        FileAction::Chdir => {
            plain("", &|fs| fs.metadata(path.join(".")).map(drop))?;
            let folder = server.system.hold(path).map_err(Halt::Errno)?;
            change_directory(server, call, folder.inode, &place.entrance)?;
            Ok(Verdict::Return(0))
        }
        FileAction::Watch { instance, events } => {
            let found = server
                .system
                .plain(operation_of(action), path, "", |fs| fs.metadata(path));
            let found = found.map_err(Halt::Errno)?;
            watches::check(&server.system.fs, &found, events)?;
            let found = server.system.describe(path, found);
            watches::add(server, call, found, instance, events)
        }
        FileAction::Touch { is_to_now, .. } => done(server.system.touch_file(path, is_to_now)),
        FileAction::Open(_) if top_link.is_some() => Err(Halt::Errno(libc::ELOOP)),
        FileAction::Open(flags) => opening::open(server, call, place, flags),
        FileAction::Status(form) => {
            let found = server.system.status(path, top_link.is_some());
            let mut found = found.map_err(Halt::Errno)?;
            found.is_mount_point |= place.is_mount_root;
            status::give(server, call, found, &place.entrance, form)
        }
        FileAction::CheckAccess {
            wanted,
            as_real_user,
        } => done(
            server
                .system
                .check_access(path, wanted as u16, as_real_user),
        ),
        FileAction::ReadLink(buffer) => match (top_link, server.system.fs.metadata(path)) {
            (Some(target), _) => give_link(call, target.as_bytes(), buffer),
            (None, Ok(_)) => Err(Halt::Errno(libc::EINVAL)),
            (None, Err(refusal)) => Err(Halt::Errno(refusal.errno.code())),
        },
        FileAction::Mkdir(mode) => {
            let mask = call.proc_fs().status_fields(call.tid, ["Umask"], 8);
            let [mask] = mask.ok_or(Halt::Gone)?;
            done(server.system.mkdir(path, mode & !mask as u32))
        }
        FileAction::Rmdir => done(server.system.rmdir(path)),
        FileAction::Attribute(request) => {
            let found = server.system.status(path, false).map_err(Halt::Errno)?;
            server
                .system
                .record_attributes(path, attributes::is_change(request));
            attributes::answer(server, call, found, request)
        }
        FileAction::Chroot => Err(server.refuse("`chroot` to a cgroup", libc::EPERM)),
    }
}

/// The ids of a `chown`, as the first user namespace has them.
pub fn outer_owner(
    fs: &Cgroupfs,
    namespace: UserNamespaceId,
    user: Option<u32>,
    group: Option<u32>,
) -> Result<(Option<u32>, Option<u32>), Refusal> {
    let outer = |kind, id: Option<u32>| id.map(|id| fs.outer_id(namespace, kind, id)).transpose();
    Ok((outer(IdKind::User, user)?, outer(IdKind::Group, group)?))
}

pub fn change_directory(
    server: &mut Server,
    call: &mut Call,
    folder: u64,
    entrance: &Entrance,
) -> Handled<()> {
    // Where the kernel believes it to be, a call that nobody has looked at can create nothing.
    let barren: &Path = if server.is_covered {
        entrance.point()
    } else {
        "/proc".as_ref()
    };
    let address = call.put_string(0, barren.as_os_str().as_encoded_bytes())?;
    call.inject(Sysno::chdir, &[address])?;
    server
        .members
        .set_folder(call.tid, Some((folder, entrance.clone())));
    Ok(())
}
