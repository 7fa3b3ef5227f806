//! The calls that reach a cgroup or a file after its removal, through a descriptor or a working directory.

use understudy_model::cgroup::Refusal;

use super::inside::{change_by, change_directory, outer_owner};
use crate::cgroup::locate::Removed;
use crate::cgroup::server::{Server, done};
use crate::cgroup::{attributes, opening, status, watches};
use crate::process::syscall::FileAction;
use crate::process::{Call, Halt, Handled, Verdict};

fn allowed(check: Result<(), Refusal>) -> Handled {
    done(check.map_err(|refusal| refusal.errno.code()))
}

/// Fails unless the path ends at what has been removed. Nothing is left in a directory.
pub fn look_up(server: &mut Server, call: &Call, place: &Removed) -> Handled<()> {
    server.enter_without_turn(call)?;
    if let Some(name) = &place.name {
        allowed(
            server
                .system
                .fs
                .may_access(&place.inode.status.metadata, libc::X_OK as u16),
        )?;
        if name != "." {
            return Err(Halt::Errno(libc::ENOENT));
        }
    }
    Ok(())
}

pub fn answer(
    server: &mut Server,
    call: &mut Call,
    place: &Removed,
    action: FileAction,
) -> Handled {
    if let FileAction::CheckAccess {
        wanted,
        as_real_user: true,
    } = action
    {
        return check_access_as_real_user(server, call, place, wanted);
    }
    let creates = matches!(action, FileAction::Open(flags) if flags & (libc::O_CREAT | libc::O_PATH) == libc::O_CREAT);
    match look_up(server, call, place) {
        // `open_last_lookups` sees the slash before it looks for the name.
        Err(Halt::Errno(libc::ENOENT)) if creates && place.ends_in_slash => {
            return Err(Halt::Errno(libc::EISDIR));
        }
        found => found?,
    }
    let verdict = perform(server, call, place, action)?;
    if let Some(change) = change_by(action) {
        server.watches.note_change_of_held(&place.inode, change);
    }
    Ok(verdict)
}

fn check_access_as_real_user(
    server: &mut Server,
    call: &mut Call,
    place: &Removed,
    wanted: i32,
) -> Handled {
    server.enter_without_turn(call)?;
    let mut fs = server.system.fs.clone();
    allowed(fs.assume_real_ids())?;
    let effective = std::mem::replace(&mut server.system.fs, fs);
    let verdict = answer(
        server,
        call,
        place,
        FileAction::CheckAccess {
            wanted,
            as_real_user: false,
        },
    );
    server.system.fs = effective;
    verdict
}

fn perform(server: &mut Server, call: &mut Call, place: &Removed, action: FileAction) -> Handled {
    let Removed {
        inode, entrance, ..
    } = place;
    let (number, found) = (inode.status.inode, &inode.status.metadata);
    let fs = &server.system.fs;
    match action {
        FileAction::Open(flags) => opening::open_removed(server, call, inode, entrance, flags),
        FileAction::Status(form) => status::give(server, call, inode.status, entrance, form),
        FileAction::CheckAccess { wanted, .. } => allowed(fs.may_access(found, wanted as u16)),
        FileAction::Chmod(mode) => done(server.system.chmod_removed(number, mode)),
        FileAction::Chown { user, group, .. } => {
            let namespace = server.credentials(call.tid)?.namespace;
            let owner = outer_owner(fs, namespace, user, group);
            let (user, group) = owner.map_err(|refusal| Halt::Errno(refusal.errno.code()))?;
            done(server.system.chown_removed(number, user, group))
        }
        FileAction::Touch { is_to_now, .. } => allowed(fs.may_touch(found, is_to_now)),
        FileAction::Truncate | FileAction::Unlink if found.is_dir => Err(Halt::Errno(libc::EISDIR)),
        FileAction::Truncate => allowed(fs.may_access(found, libc::W_OK as u16)),
        FileAction::Attribute(request) => attributes::answer(server, call, inode.status, request),
        FileAction::Chdir if !found.is_dir => Err(Halt::Errno(libc::ENOTDIR)),
        FileAction::Chdir => {
            allowed(fs.may_access(found, libc::X_OK as u16))?;
            server.system.inodes.hold_again(number);
            change_directory(server, call, number, entrance)?;
            Ok(Verdict::Return(0))
        }
        FileAction::Watch { instance, events } => {
            watches::check(fs, found, events)?;
            watches::add(server, call, inode.status, instance, events)
        }
        FileAction::Mkdir(_) | FileAction::MakeNode | FileAction::MakeLink => {
            Err(Halt::Errno(libc::EEXIST))
        }
        FileAction::ReadLink(_) | FileAction::Rmdir => Err(Halt::Errno(libc::EINVAL)),
        FileAction::Unlink | FileAction::Chroot => Err(Halt::Errno(libc::EPERM)),
        FileAction::Execute => Err(Halt::Errno(libc::EACCES)),
    }
}
