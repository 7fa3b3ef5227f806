//! The calls that name a file, by a path or by a descriptor.

mod inside;
mod removed;
mod two_files;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use understudy_model::cgroup::system::Operation;
use understudy_model::cgroup::system::open_files::{Entrance, FileNumber, Role};
use understudy_model::machine::FaultSite;

pub use self::two_files::on_two_files;
use super::locate::{self, Inside, Removed, Target};
use super::server::{Server, done};
use super::texts::{self, TextFile};
use super::watches::Change;
use super::{devices, locks, opening, ownership, status, usage};
use crate::process::syscall::{Buffer, FileAction, FileName, PathName};
use crate::process::{Call, Halt, Handled, Memory, SCRATCH_LEN, Verdict};

/// The call's arguments, with absolute paths in place of those that lead out of a simulated directory.
fn detour(call: &mut Call, names: &[(FileName, Option<&Path>)]) -> Handled<[u64; 6]> {
    const SLOT_LEN: u64 = SCRATCH_LEN / 2;
    let mut arguments = call.arguments();
    for (slot, (name, path)) in (0..).zip(names) {
        let (FileName::Path(name), Some(path)) = (name, path) else {
            continue;
        };
        let bytes = path.as_os_str().as_bytes();
        if bytes.len() as u64 >= SLOT_LEN {
            return Err(Halt::Errno(libc::ENAMETOOLONG));
        }
        arguments[name.argument] = call.put_string(slot * SLOT_LEN, bytes)?;
    }
    Ok(arguments)
}

fn pass_on(call: &mut Call, names: &[(FileName, Option<&Path>)]) -> Handled {
    let arguments = detour(call, names)?;
    Ok(if arguments == call.arguments() {
        Verdict::Pass
    } else {
        Verdict::Rewrite(arguments)
    })
}

/// Those that lead the kernel to its own file of that name.
pub fn arguments_for_host(call: &mut Call, name: FileName, file: &TextFile) -> Handled<[u64; 6]> {
    detour(call, &[(name, file.detour.as_deref())])
}

pub fn pass_text_on(call: &mut Call, name: FileName, file: &TextFile) -> Handled {
    pass_on(call, &[(name, file.detour.as_deref())])
}

/// For `open_tree`, where that makes no copy.
pub fn open_as_place(server: &mut Server, call: &mut Call, name: PathName, flags: i32) -> Handled {
    on_file(server, call, FileName::Path(name), FileAction::Open(flags))
}

pub fn on_file(
    server: &mut Server,
    call: &mut Call,
    name: FileName,
    action: FileAction,
) -> Handled {
    match (name, action) {
        (_, FileAction::Chroot) => server.resolver.views_differ = true,
        (_, FileAction::Watch { instance, .. }) if call.descriptor(instance).is_none() => {
            return Err(Halt::Errno(libc::EBADF));
        }
        (_, FileAction::Execute) => locks::before_exec(server, call),
        (FileName::Path(path), FileAction::Open(_)) if path.address == 0 => {
            return refuse_null_path(server, call);
        }
        _ => {}
    }
    match (locate::target(server, call, name)?, action) {
        // The kernel must know which mount such a descriptor is on, when it is used to change mounts.
        (Target::Inside(place), FileAction::Open(flags))
            if flags & libc::O_PATH != 0
                && place.is_mount_root
                && place.entrance.elsewhere.is_some() =>
        {
            server.arm(call)?;
            pass_on(
                call,
                &[(name, place.is_detour.then(|| place.entrance.point()))],
            )
        }
        (Target::Inside(place), _) => {
            let follows = !matches!(name, FileName::Path(name) if !name.follows);
            inside::answer(server, call, &place, follows, action)
        }
        (Target::Removed(removed), _) => removed::answer(server, call, &removed, action),
        (Target::Open(file), _) => on_open_file(server, call, name, file, action),
        (Target::Link(path), FileAction::ReadLink(buffer)) => {
            give_link(call, path.as_os_str().as_bytes(), buffer)
        }
        (Target::Text(file), FileAction::Open(flags)) => {
            texts::open(server, call, name, file, flags)
        }
        (Target::Text(file), FileAction::Status(form)) if file.inode.is_none() => {
            status::give(server, call, file.status(), &Entrance::default(), form)
        }
        (Target::Text(file), FileAction::CheckAccess { .. }) if file.inode.is_none() => {
            Ok(Verdict::Return(0))
        }
        (Target::Control, FileAction::Open(flags)) => {
            let (_, fd) = opening::open_other(server, call, Role::Control, flags)?;
            Ok(Verdict::Return(fd.into()))
        }
        (Target::Control, FileAction::CheckAccess { .. } | FileAction::Status(_)) => {
            pass_on(call, &[(name, Some("/dev/null".as_ref()))])
        }
        (target, _) => on_host(server, call, name, target.detour(), action),
    }
}

fn on_host(
    server: &mut Server,
    call: &mut Call,
    name: FileName,
    path: Option<&Path>,
    action: FileAction,
) -> Handled {
    if let (FileName::Path(name), FileAction::Open(_)) = (name, action) {
        usage::before_open_on_host(server, call, name);
    }
    let is_user_in_container =
        server.real_owner.is_some() && server.is_covered && server.resolver.views_differ;
    if is_user_in_container && let (FileName::Path(name), None) = (name, path) {
        match action {
            FileAction::MakeNode => return devices::make_node(server, call, name),
            FileAction::Chmod(_) | FileAction::Chown { .. } if !server.bound_devices.is_empty() => {
                return devices::change_metadata(server, call, name);
            }
            _ => {}
        }
    }
    let arguments = detour(call, &[(name, path)])?;
    if matches!(action, FileAction::Chdir) && server.members.folder(call.tid).is_some() {
        // Whether the kernel agrees must be known here.
        call.perform(arguments)?;
        server.members.set_folder(call.tid, None);
        return Ok(Verdict::Return(0));
    }
    if let Some(owner) = server.real_owner.filter(|_| !server.is_covered)
        && let Some(verdict) = ownership::answer(call, arguments, action, owner)
    {
        return verdict;
    }
    if arguments == call.arguments() {
        return Ok(Verdict::Pass);
    }
    Ok(Verdict::Rewrite(arguments))
}

fn on_open_file(
    server: &mut Server,
    call: &mut Call,
    name: FileName,
    file: FileNumber,
    action: FileAction,
) -> Handled {
    let open = &server.system.files[file];
    let (flags, entrance) = (open.flags, open.entrance.clone());
    let is_place = flags & libc::O_PATH != 0;
    let needs_real_file = match name {
        FileName::Descriptor(_) => !matches!(action, FileAction::Status(_) | FileAction::Chdir),
        FileName::Path(name) => name.address == 0 && matches!(action, FileAction::Touch { .. }),
    };
    match action {
        _ if is_place && needs_real_file => Err(Halt::Errno(libc::EBADF)),
        FileAction::Status(form) => match server.system.status_of_open(file) {
            Some(found) => status::give(server, call, found, &entrance, form),
            None => Ok(Verdict::Pass),
        },
        FileAction::ReadLink(_) => Err(Halt::Errno(libc::ENOENT)),
        FileAction::Truncate if flags & libc::O_ACCMODE == libc::O_RDONLY => {
            Err(Halt::Errno(libc::EINVAL))
        }
        FileAction::Truncate => {
            server
                .watches
                .note_change_of_open(&server.system, file, Change::Contents);
            Ok(Verdict::Return(0))
        }
        FileAction::Chdir if !open.is_dir() => Err(Halt::Errno(libc::ENOTDIR)),
        _ => match place_of_open(server, file)? {
            Target::Inside(place) => inside::answer(server, call, &place, true, action),
            Target::Removed(removed) => removed::answer(server, call, &removed, action),
            _ => Err(Halt::Errno(libc::EPERM)),
        },
    }
}

/// The cgroup or the cgroup's file that a descriptor is open on. Any other file stays as it is.
fn place_of_open(server: &Server, file: FileNumber) -> Handled<Target> {
    let system = &server.system;
    let entrance = system.files[file].entrance.clone();
    if system.files[file].role != Role::Cgroup {
        return Ok(Target::Open(file));
    }
    if let Some(path) = system.current_path(file) {
        return Ok(Target::Inside(Inside::at(system, path, entrance)));
    }
    let inode = system.inodes.get(system.files.inode(file)).cloned();
    Ok(Target::Removed(Removed {
        inode: inode.ok_or(Halt::Errno(libc::ENOENT))?,
        entrance,
        name: None,
        ends_in_slash: false,
    }))
}

/// A library that has lost its path was about to open a cgroup's file, so this belongs in the journal.
fn refuse_null_path(server: &mut Server, call: &mut Call) -> Handled {
    let name = call.name();
    server.enter(call, |_| FaultSite::new(name, ""))?;
    let refusal = Err((libc::EFAULT, "EFAULT: the path is a null pointer".into()));
    done(
        server
            .system
            .conclude(Operation::Other(name), name.into(), refusal, |_, ()| {
                String::new()
            }),
    )
}

pub fn working_directory(server: &Server, call: &Call, buffer: Buffer) -> Handled {
    let Some((number, entrance)) = server.members.folder(call.tid) else {
        return Ok(Verdict::Pass);
    };
    let system = &server.system;
    let path = system
        .folders
        .path(*number)
        .and_then(|path| system.path_through(entrance, path));
    let path = path.ok_or(Halt::Errno(libc::ENOENT))?;
    let text = [path.as_os_str().as_bytes(), b"\0"].concat();
    if text.len() > buffer.len {
        return Err(Halt::Errno(libc::ERANGE));
    }
    call.write(buffer.address, &text)?;
    Ok(Verdict::Return(text.len() as i64))
}

fn give_link(call: &Call, target: &[u8], buffer: Buffer) -> Handled {
    let shown = &target[..buffer.len.min(target.len())];
    call.write(buffer.address, shown)?;
    Ok(Verdict::Return(shown.len() as i64))
}
