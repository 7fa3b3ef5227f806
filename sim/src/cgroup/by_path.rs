//! The calls that name a file, by a path or by a descriptor.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use understudy_model::cgroup::system::Operation;
use understudy_model::cgroup::system::open_files::Role;
use understudy_model::cgroup::{Access, Cgroupfs, MOUNT_POINT, Refusal};
use understudy_model::machine::FaultSite;

use super::locate::{self, Target};
use super::server::{Server, done};
use super::{attributes, descriptors, machine, status};
use crate::process::syscall::{Buffer, FileAction, FileName, TwoFileAction};
use crate::process::{Call, Halt, Handled, Memory, SCRATCH_LEN, Sysno, Verdict};

/// The call's arguments, with absolute paths in place of those that lead out of a simulated directory.
fn detour(call: &mut Call, names: &[(FileName, &Target)]) -> Handled<[u64; 6]> {
    const SLOT_LEN: u64 = SCRATCH_LEN / 2;
    let mut arguments = call.arguments();
    for (slot, (name, target)) in (0..).zip(names) {
        let (FileName::Path(name), Target::Detour(path)) = (name, target) else {
            continue;
        };
        let bytes = [path.as_os_str().as_bytes(), b"\0"].concat();
        if bytes.len() as u64 > SLOT_LEN {
            return Err(Halt::Errno(libc::ENAMETOOLONG));
        }
        let address = call.scratch()? + slot * SLOT_LEN;
        call.write(address, &bytes)?;
        arguments[name.argument] = address;
    }
    Ok(arguments)
}

fn pass_on(call: &mut Call, names: &[(FileName, &Target)]) -> Handled {
    let arguments = detour(call, names)?;
    Ok(if arguments == call.arguments() {
        Verdict::Pass
    } else {
        Verdict::Rewrite(arguments)
    })
}

pub fn on_file(
    server: &mut Server,
    call: &mut Call,
    name: FileName,
    action: FileAction,
) -> Handled {
    match (name, action) {
        (_, FileAction::Chroot) => server.resolver.has_changed_root = true,
        (_, FileAction::Mount { kind, flags }) => check_mount(server, call, kind, flags)?,
        (FileName::Path(path), FileAction::Open(_)) if path.address == 0 => {
            return refuse_null_path(server, call);
        }
        _ => {}
    }
    match (locate::target(server, call, name)?, action) {
        (Target::Inside(path), _) => {
            let follows = !matches!(name, FileName::Path(name) if !name.follows);
            inside(server, call, &path, follows, action)
        }
        (Target::Open(file), FileAction::Status(form)) => {
            match server.system.status_of_open(file) {
                Some(found) => status::give(call, &found, form, server.hardware.boot_date),
                None => Ok(Verdict::Pass),
            }
        }
        (Target::Open(_), FileAction::Truncate) => Ok(Verdict::Return(0)),
        (Target::Open(file), _) => {
            let path = server
                .system
                .current_path(file)
                .ok_or(Halt::Errno(libc::ENOENT))?;
            inside(server, call, &path, true, action)
        }
        (Target::Link(path), FileAction::ReadLink(buffer)) => {
            give_link(call, path.as_os_str().as_bytes(), buffer)
        }
        (Target::Text(text), FileAction::Open(flags)) => {
            machine::open_text(server, call, text, flags)
        }
        (Target::Control, FileAction::Open(flags)) => {
            descriptors::open_other(server, call, Role::Control, flags)
        }
        (Target::Control, FileAction::CheckAccess(_) | FileAction::Status(_)) => {
            pass_on(call, &[(name, &Target::Detour("/dev/null".into()))])
        }
        (target, FileAction::Chdir) if server.members.folder(call.tid).is_some() => {
            // Whether the kernel agrees must be known here.
            let arguments = detour(call, &[(name, &target)])?;
            call.perform(arguments)?;
            server.members.set_folder(call.tid, None);
            Ok(Verdict::Return(0))
        }
        (target, _) => pass_on(call, &[(name, &target)]),
    }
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

pub fn on_two_files(
    server: &mut Server,
    call: &mut Call,
    old: FileName,
    new: FileName,
    action: TwoFileAction,
) -> Handled {
    let (from, to) = match (
        locate::target(server, call, old)?,
        locate::target(server, call, new)?,
    ) {
        (Target::Inside(from), Target::Inside(to)) => (from, to),
        (Target::Inside(_), _) | (_, Target::Inside(_)) => return Err(Halt::Errno(libc::EXDEV)),
        (from, to) => return pass_on(call, &[(old, &from), (new, &to)]),
    };
    let operation = Operation::Other(if matches!(action, TwoFileAction::Link) {
        "link"
    } else {
        "rename"
    });
    server.enter_at(call, operation, &from)?;
    let system = &mut server.system;
    match action {
        TwoFileAction::Link => done(system.plain(operation, &to, "", |fs| {
            fs.metadata(&from).and_then(|_| fs.symlink(&to))
        })),
        TwoFileAction::Rename(0) => done(system.rename(&from, &to)),
        TwoFileAction::Rename(libc::RENAME_NOREPLACE) if system.fs.metadata(&to).is_ok() => {
            Err(Halt::Errno(libc::EEXIST))
        }
        TwoFileAction::Rename(_) => Err(Halt::Errno(libc::EINVAL)),
    }
}

fn operation_of(action: FileAction) -> Operation {
    match action {
        FileAction::Open(_) => Operation::Open,
        FileAction::Status(_) | FileAction::CheckAccess(_) | FileAction::Attribute(_) => {
            Operation::Stat
        }
        FileAction::Mkdir(_) => Operation::Mkdir,
        FileAction::Rmdir => Operation::Rmdir,
        FileAction::ReadLink(_) => Operation::Other("readlink"),
        FileAction::Unlink => Operation::Other("unlink"),
        FileAction::Make => Operation::Other("create"),
        FileAction::Chmod(_) => Operation::Other("chmod"),
        FileAction::Chown(..) => Operation::Other("chown"),
        FileAction::Chdir => Operation::Other("chdir"),
        FileAction::Chroot => Operation::Other("chroot"),
        FileAction::Touch => Operation::Other("touch"),
        FileAction::Truncate => Operation::Other("truncate"),
        FileAction::Watch { .. } => Operation::Other("watch"),
        FileAction::Execute => Operation::Other("execute"),
        FileAction::Mount { .. } => Operation::Other("mount"),
    }
}

fn inside(
    server: &mut Server,
    call: &mut Call,
    path: &Path,
    follows: bool,
    action: FileAction,
) -> Handled {
    let operation = operation_of(action);
    server.enter_at(call, operation, path)?;
    if matches!(action, FileAction::Open(_) | FileAction::Chdir) {
        server.arm(call)?;
    }
    let credentials = server.members[call.tid].credentials;
    let top_link = server.system.link(path.as_os_str()).filter(|_| !follows);
    let mut plain = |detail: &str, change: &dyn Fn(&mut Cgroupfs) -> Result<(), Refusal>| {
        done(server.system.plain(operation, path, detail, change))
    };
    let exists = |fs: &mut Cgroupfs| fs.metadata(path).map(drop);
    match action {
        FileAction::Unlink => plain("", &|fs| fs.unlink(path)),
        FileAction::Make => plain("", &|fs| fs.symlink(path)),
        FileAction::Chmod(mode) => plain(&format!(" {mode:o}"), &|fs| fs.chmod(path, mode)),
        FileAction::Chown(user, group) => {
            let [uid, gid] = [user, group].map(|id| id.map_or(-1, i64::from));
            plain(&format!(" {uid}:{gid}"), &|fs| fs.chown(path, user, group))
        }
        FileAction::Touch => plain("", &exists),
        FileAction::Truncate => plain("", &|fs| fs.clone().open(path, Access::Write).map(drop)),
        FileAction::Execute => plain("", &exists).and(Err(Halt::Errno(libc::EACCES))),
        FileAction::Chdir => {
            plain("", &|fs| fs.metadata(path.join(".")).map(drop))?;
            change_directory(server, call, path)
        }
        FileAction::Watch { instance, events } => {
            plain("", &exists)?;
            watch(server, call, path, instance, events)
        }
        FileAction::Open(_) if top_link.is_some() => Err(Halt::Errno(libc::ELOOP)),
        FileAction::Open(flags) => descriptors::open(server, call, path, flags),
        FileAction::Status(form) => {
            let found = server
                .system
                .status(path, top_link.is_some())
                .map_err(Halt::Errno)?;
            status::give(call, &found, form, server.hardware.boot_date)
        }
        FileAction::CheckAccess(wanted) => {
            done(server.system.check_access(path, wanted as u32, credentials))
        }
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
        FileAction::Attribute(request) => attributes::answer(server, call, path, request),
        FileAction::Chroot | FileAction::Mount { .. } => {
            Err(server.refuse(&format!("`{}` on a cgroup", call.name()), libc::EPERM))
        }
    }
}

fn change_directory(server: &mut Server, call: &mut Call, path: &Path) -> Handled {
    // Where the kernel believes it to be, a call that nobody has looked at can create nothing.
    let scratch = call.scratch()?;
    call.write(scratch, b"/proc\0")?;
    call.inject(Sysno::chdir, &[scratch])?;
    let number = server.system.number_of(path);
    server.members.set_folder(call.tid, Some(number));
    Ok(Verdict::Return(0))
}

fn watch(server: &mut Server, call: &mut Call, path: &Path, instance: i32, events: u32) -> Handled {
    let is_dir = server
        .system
        .fs
        .metadata(path)
        .is_ok_and(|found| found.is_dir);
    let path = server.system.canonical(path);
    let twin = match server.watches.make_twin(&mut server.system, &path, is_dir) {
        Ok(twin) => twin,
        Err(error) => {
            return Err(server.refuse(
                &format!("inotify without a temporary folder ({error})"),
                libc::ENOSPC,
            ));
        }
    };
    let scratch = call.scratch()?;
    call.write(scratch, &[twin.as_os_str().as_bytes(), b"\0"].concat())?;
    let watch = call.inject(
        Sysno::inotify_add_watch,
        &[instance as u64, scratch, events.into()],
    )?;
    Ok(Verdict::Return(watch as i64))
}

pub fn working_directory(server: &Server, call: &Call, buffer: Buffer) -> Handled {
    let Some(number) = server.members.folder(call.tid) else {
        return Ok(Verdict::Pass);
    };
    let path = Path::new(MOUNT_POINT).join(
        server
            .system
            .folders
            .path(number)
            .ok_or(Halt::Errno(libc::ENOENT))?,
    );
    let text = [path.components().as_path().as_os_str().as_bytes(), b"\0"].concat();
    if text.len() > buffer.len {
        return Err(Halt::Errno(libc::ERANGE));
    }
    call.write(buffer.address, &text)?;
    Ok(Verdict::Return(text.len() as i64))
}

/// A new mount of a hierarchy would be a real one, and a move or a binding could uncover one.
fn check_mount(server: &mut Server, call: &Call, kind: u64, flags: u64) -> Handled<()> {
    let kind = call.string(kind).unwrap_or_default();
    if kind.starts_with(b"cgroup") || kind == b"cpuset" {
        return Err(server.refuse("`mount` of a cgroup file system", libc::EPERM));
    }
    if flags & (libc::MS_MOVE | libc::MS_BIND) != 0 {
        return Err(server.refuse("`mount` that binds or moves", libc::EPERM));
    }
    Ok(())
}

fn give_link(call: &Call, target: &[u8], buffer: Buffer) -> Handled {
    let shown = &target[..buffer.len.min(target.len())];
    call.write(buffer.address, shown)?;
    Ok(Verdict::Return(shown.len() as i64))
}
