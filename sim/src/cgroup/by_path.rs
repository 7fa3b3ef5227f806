//! The calls that name a file, by a path or by a descriptor.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use understudy_model::cgroup::{Access, MOUNT_POINT};

use super::attributes::Attribute;
use super::faults::Operation;
use super::locate::{Lookup, Target};
use super::server::{Server, done};
use super::status::Form;
use crate::process::Sysno::{self, *};
use crate::process::{Call, Halt, Handled, SCRATCH_LEN, Verdict};

pub const TRAPPED: &[Sysno] = &[
    open,
    openat,
    openat2,
    creat,
    stat,
    lstat,
    newfstatat,
    statx,
    statfs,
    access,
    faccessat,
    faccessat2,
    readlink,
    readlinkat,
    mkdir,
    mkdirat,
    rmdir,
    unlink,
    unlinkat,
    mknod,
    mknodat,
    symlink,
    symlinkat,
    link,
    linkat,
    rename,
    renameat,
    renameat2,
    chmod,
    fchmodat,
    fchmodat2,
    chown,
    lchown,
    fchownat,
    chdir,
    getcwd,
    utime,
    utimes,
    futimesat,
    utimensat,
    truncate,
    setxattr,
    lsetxattr,
    getxattr,
    lgetxattr,
    listxattr,
    llistxattr,
    removexattr,
    lremovexattr,
    inotify_add_watch,
    name_to_handle_at,
    execve,
    execveat,
    chroot,
    mount,
];
/// Only in a process that has had a simulated file open.
pub const TRAPPED_LATER: &[Sysno] = &[
    fstat,
    fstatfs,
    fchmod,
    fchown,
    fchdir,
    ftruncate,
    fsetxattr,
    fgetxattr,
    flistxattr,
    fremovexattr,
];

#[derive(Clone, Copy)]
enum Action {
    Open(i32),
    Status(Form),
    Check(i32),
    ReadLink(u64, usize),
    Mkdir(u32),
    Rmdir,
    Unlink,
    Make,
    Chmod(u32),
    Chown(u32, u32),
    Chdir,
    Touch,
    Truncate,
    Attribute(Attribute),
    Watch,
    Execute,
    Unmodelled,
}

/// How a call names its file.
#[derive(Clone, Copy)]
enum Naming {
    /// By the path in this argument.
    Path(usize),
    /// By a directory in this argument, and a path in the next.
    At(usize),
    Descriptor,
}

/// With the call's `AT_` flags.
fn decode(call: &Call) -> Handled<(Naming, i32, Action)> {
    use Naming::*;
    const KEEP: i32 = libc::AT_SYMLINK_NOFOLLOW;
    let [_, b, c, d, e, _] = call.arguments;
    let opening = |naming, flags: i32| {
        (
            naming,
            if flags & libc::O_NOFOLLOW != 0 {
                KEEP
            } else {
                0
            },
            Action::Open(flags),
        )
    };
    let by_prefix = |action| match call.number.name().as_bytes()[0] {
        b'f' => (Descriptor, 0, action),
        b'l' if call.number != listxattr => (Path(0), KEEP, action),
        _ => (Path(0), 0, action),
    };
    Ok(match call.number {
        open => opening(Path(0), call.int(1)),
        creat => opening(Path(0), libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC),
        openat => opening(At(0), call.int(2)),
        openat2 => opening(At(0), call.words::<1>(c)?[0] as i32),
        stat | lstat | fstat => by_prefix(Action::Status(Form::Stat(b))),
        newfstatat => (At(0), call.int(3), Action::Status(Form::Stat(c))),
        statx => (At(0), call.int(2), Action::Status(Form::Statx(e))),
        statfs | fstatfs => by_prefix(Action::Status(Form::Statfs(b))),
        name_to_handle_at => (At(0), call.int(4), Action::Status(Form::Handle(c, d))),
        access => (Path(0), 0, Action::Check(call.int(1))),
        faccessat => (At(0), 0, Action::Check(call.int(2))),
        faccessat2 => (At(0), call.int(3), Action::Check(call.int(2))),
        readlink => (Path(0), KEEP, Action::ReadLink(b, c as usize)),
        readlinkat => (At(0), KEEP, Action::ReadLink(c, d as usize)),
        mkdir => (Path(0), KEEP, Action::Mkdir(b as u32)),
        mkdirat => (At(0), KEEP, Action::Mkdir(c as u32)),
        rmdir => (Path(0), KEEP, Action::Rmdir),
        unlink => (Path(0), KEEP, Action::Unlink),
        unlinkat => (
            At(0),
            KEEP,
            if call.int(2) & libc::AT_REMOVEDIR != 0 {
                Action::Rmdir
            } else {
                Action::Unlink
            },
        ),
        mknod => (Path(0), KEEP, Action::Make),
        mknodat => (At(0), KEEP, Action::Make),
        symlink => (Path(1), KEEP, Action::Make),
        symlinkat => (At(1), KEEP, Action::Make),
        chmod | fchmod => by_prefix(Action::Chmod(b as u32)),
        fchmodat => (At(0), 0, Action::Chmod(c as u32)),
        fchmodat2 => (At(0), call.int(3), Action::Chmod(c as u32)),
        chown | lchown | fchown => by_prefix(Action::Chown(b as u32, c as u32)),
        fchownat => (At(0), call.int(4), Action::Chown(c as u32, d as u32)),
        chdir | fchdir => by_prefix(Action::Chdir),
        utime | utimes => (Path(0), 0, Action::Touch),
        futimesat | utimensat if b == 0 => (Descriptor, 0, Action::Touch),
        futimesat => (At(0), 0, Action::Touch),
        utimensat => (At(0), call.int(3), Action::Touch),
        truncate | ftruncate => by_prefix(Action::Truncate),
        setxattr | lsetxattr | fsetxattr => by_prefix(Action::Attribute(Attribute::Set)),
        getxattr | lgetxattr | fgetxattr => by_prefix(Action::Attribute(Attribute::Get)),
        listxattr | llistxattr | flistxattr => by_prefix(Action::Attribute(Attribute::List)),
        removexattr | lremovexattr | fremovexattr => {
            by_prefix(Action::Attribute(Attribute::Remove))
        }
        inotify_add_watch => (Path(1), 0, Action::Watch),
        execve => (Path(0), 0, Action::Execute),
        execveat => (At(0), call.int(4), Action::Execute),
        mount => (Path(1), 0, Action::Unmodelled),
        _ => (Path(0), 0, Action::Unmodelled),
    })
}

/// Has the kernel make a call with absolute paths in place of some of its own.
fn detour(call: &mut Call, paths: &[(usize, &Target)]) -> Handled {
    let mut arguments = call.arguments;
    for (slot, (index, target)) in (0..).zip(paths) {
        if let Target::Detour(path) = target {
            let bytes = Some([path.as_os_str().as_bytes(), b"\0"].concat())
                .filter(|bytes| bytes.len() as u64 <= SCRATCH_LEN / 2);
            arguments[*index] = call.scratch()? + slot * SCRATCH_LEN / 2;
            call.write(
                arguments[*index],
                &bytes.ok_or(Halt::Errno(libc::ENAMETOOLONG))?,
            )?;
        }
    }
    Ok(if arguments == call.arguments {
        Verdict::Pass
    } else {
        Verdict::Rewrite(arguments)
    })
}

impl Server {
    /// Also returns which argument is the path.
    fn target(&mut self, call: &Call, naming: Naming, flags: i32) -> Handled<(usize, Target)> {
        let (folder, index) = match naming {
            Naming::Path(index) => (None, index),
            Naming::At(index) => (
                Some(call.int(index)).filter(|fd| *fd != libc::AT_FDCWD),
                index + 1,
            ),
            Naming::Descriptor => (Some(call.int(0)), 0),
        };
        let allows_empty = flags & libc::AT_EMPTY_PATH != 0;
        let is_absent =
            matches!(naming, Naming::Descriptor) || (allows_empty && call.arguments[index] == 0);
        let path = if is_absent {
            Vec::new()
        } else {
            call.string(call.arguments[index])?
        };
        let resolve = if call.number == openat2 {
            call.words::<3>(call.arguments[2])?[2]
        } else {
            0
        };
        let lookup = Lookup {
            folder,
            follows: flags & libc::AT_SYMLINK_NOFOLLOW == 0,
            resolve,
        };
        let target = match folder {
            _ if !path.is_empty() => self.locate(call, &path, lookup)?,
            Some(fd) if is_absent || allows_empty => self
                .file_at(call.tid, fd)
                .map_or(Target::Host, Target::Open),
            None if allows_empty => self.locate(call, b".", lookup)?,
            _ => Target::Host,
        };
        Ok((index, target))
    }

    pub(super) fn on_path(&mut self, call: &mut Call) -> Handled {
        match call.number {
            getcwd => return self.working_directory(call),
            link | linkat | rename | renameat | renameat2 => return self.on_two_paths(call),
            chroot => self.has_changed_root = true,
            mount => self.check_mount(call)?,
            _ => {}
        }
        let (naming, flags, action) = decode(call)?;
        if let (Action::Open(_), Naming::Path(0), [0, ..])
        | (Action::Open(_), Naming::At(_), [_, 0, ..]) = (action, naming, call.arguments)
        {
            self.enter(call)?;
            let refusal = Err((libc::EFAULT, "EFAULT: the path is a null pointer".into()));
            return done(self.tree.conclude(
                Operation::Other(call.number.name()),
                call.number.to_string(),
                refusal,
                |_, ()| String::new(),
            ));
        }
        match (self.target(call, naming, flags)?, action) {
            ((_, Target::Inside(path)), _) => self.inside(call, &path, flags, action),
            ((_, Target::Open(file)), Action::Status(form)) => {
                self.status_of_open(call, file, form)
            }
            ((_, Target::Open(_)), Action::Truncate) => Ok(Verdict::Return(0)),
            ((_, Target::Open(file)), _) => {
                let path = self
                    .current_path(&self.files[&file])
                    .ok_or(Halt::Errno(libc::ENOENT))?;
                self.inside(call, &path, 0, action)
            }
            ((_, Target::Link(path)), Action::ReadLink(buffer, len)) => {
                give_link(call, path.as_os_str().as_bytes(), buffer, len)
            }
            ((_, Target::Text(text)), Action::Open(flags)) => self.open_text(call, text, flags),
            ((_, Target::Control), Action::Open(flags)) => self.open_control(call, flags),
            ((index, Target::Control), Action::Check(_) | Action::Status(_)) => {
                detour(call, &[(index, &Target::Detour("/dev/null".into()))])
            }
            ((index, target), Action::Chdir) if self.members[&call.tid].folder.get().is_some() => {
                // Whether the kernel agrees must be known here.
                let arguments = if let Verdict::Rewrite(own) = detour(call, &[(index, &target)])? {
                    own
                } else {
                    call.arguments
                };
                call.inject(call.number, &arguments)?;
                self.members[&call.tid].folder.set(None);
                Ok(Verdict::Return(0))
            }
            ((index, target), _) => detour(call, &[(index, &target)]),
        }
    }

    fn on_two_paths(&mut self, call: &mut Call) -> Handled {
        let namings = if matches!(call.number, link | rename) {
            [0, 1].map(Naming::Path)
        } else {
            [0, 2].map(Naming::At)
        };
        let follows = call.number == linkat && call.int(4) & libc::AT_SYMLINK_FOLLOW != 0;
        let from = self.target(
            call,
            namings[0],
            if follows {
                0
            } else {
                libc::AT_SYMLINK_NOFOLLOW
            },
        )?;
        let to = self.target(call, namings[1], libc::AT_SYMLINK_NOFOLLOW)?;
        let (Target::Inside(old), Target::Inside(new)) = (&from.1, &to.1) else {
            let is_mixed = [&from.1, &to.1]
                .iter()
                .any(|target| matches!(target, Target::Inside(_)));
            return if is_mixed {
                Err(Halt::Errno(libc::EXDEV))
            } else {
                detour(call, &[(from.0, &from.1), (to.0, &to.1)])
            };
        };
        self.enter(call)?;
        match call.number {
            link | linkat => done(self.tree.plain(Operation::Other("link"), new, "", |fs| {
                fs.metadata(old).and_then(|_| fs.symlink(new))
            })),
            renameat2
                if call.int(4) == libc::RENAME_NOREPLACE as i32
                    && self.tree.fs.metadata(new).is_ok() =>
            {
                Err(Halt::Errno(libc::EEXIST))
            }
            renameat2 if call.int(4) != 0 => Err(Halt::Errno(libc::EINVAL)),
            _ => done(self.tree.rename(old, new)),
        }
    }

    fn inside(&mut self, call: &mut Call, path: &Path, flags: i32, action: Action) -> Handled {
        let top_link = self
            .tree
            .link(path.as_os_str())
            .filter(|_| flags & libc::AT_SYMLINK_NOFOLLOW != 0);
        // These repeat the call, so they must come before anything is changed or offered.
        match action {
            Action::Open(_) => self.arm(call)?,
            Action::Watch => _ = call.scratch()?,
            Action::Chdir => {
                self.arm(call)?;
                call.scratch()?;
            }
            _ => {}
        }
        self.enter(call)?;
        let mut other = |name, detail: String, change: &dyn Fn(&mut _) -> _| {
            done(
                self.tree
                    .plain(Operation::Other(name), path, &detail, change),
            )
        };
        match action {
            Action::Open(_) if top_link.is_some() => Err(Halt::Errno(libc::ELOOP)),
            Action::Open(flags) => self.open_file(call, path, flags),
            Action::Status(form) => self.status(call, path, top_link, form),
            Action::Check(wanted) => self.check_access(call, path, wanted),
            Action::ReadLink(buffer, len) => match top_link {
                Some(target) => give_link(call, target.as_bytes(), buffer, len),
                None => {
                    Err(Halt::Errno(self.tree.fs.metadata(path).map_or_else(
                        |refusal| refusal.errno.code(),
                        |_| libc::EINVAL,
                    )))
                }
            },
            Action::Mkdir(mode) => done(self.tree.mkdir(path, mode & !creation_mask(call))),
            Action::Rmdir => done(self.tree.rmdir(path)),
            Action::Unlink => other("unlink", String::new(), &|fs| fs.unlink(path)),
            Action::Make => other("create", String::new(), &|fs| fs.symlink(path)),
            Action::Chmod(mode) => other("chmod", format!(" {mode:o}"), &|fs| fs.chmod(path, mode)),
            Action::Chown(uid, gid) => {
                let [user, group] = [uid, gid].map(|id| Some(id).filter(|id| *id != u32::MAX));
                other("chown", format!(" {}:{}", uid as i32, gid as i32), &|fs| {
                    fs.chown(path, user, group)
                })
            }
            Action::Touch => other("touch", String::new(), &|fs| fs.metadata(path).map(drop)),
            Action::Truncate => other("truncate", String::new(), &|fs| {
                fs.clone().open(path, Access::Write).map(drop)
            }),
            Action::Chdir => {
                other("chdir", String::new(), &|fs| {
                    fs.metadata(path.join(".")).map(drop)
                })?;
                // Where the kernel believes it to be, a call that nobody has looked at can create nothing.
                let scratch = call.scratch()?;
                call.write(scratch, b"/proc\0")?;
                call.inject(chdir, &[scratch])?;
                self.members[&call.tid]
                    .folder
                    .set(Some(self.tree.number_of(path)));
                Ok(Verdict::Return(0))
            }
            Action::Attribute(attribute) => self.on_attribute(call, path, attribute),
            Action::Watch => self.watch(call, path),
            Action::Execute => other("execute", String::new(), &|fs| fs.metadata(path).map(drop))
                .and(Err(Halt::Errno(libc::EACCES))),
            Action::Unmodelled => {
                Err(self.refuse(&format!("`{}` on a cgroup", call.number), libc::EPERM))
            }
        }
    }

    fn working_directory(&self, call: &Call) -> Handled {
        let Some(number) = self.members[&call.tid].folder.get() else {
            return Ok(Verdict::Pass);
        };
        let path =
            Path::new(MOUNT_POINT).join(self.tree.folder(number).ok_or(Halt::Errno(libc::ENOENT))?);
        let text = [path.components().as_path().as_os_str().as_bytes(), b"\0"].concat();
        if text.len() as u64 > call.arguments[1] {
            return Err(Halt::Errno(libc::ERANGE));
        }
        call.write(call.arguments[0], &text)
            .map(|()| Verdict::Return(text.len() as i64))
    }

    /// A new mount of a hierarchy would be a real one, and a move or a binding could uncover one.
    fn check_mount(&mut self, call: &Call) -> Handled<()> {
        let kind = if call.arguments[2] == 0 {
            Vec::new()
        } else {
            call.string(call.arguments[2]).unwrap_or_default()
        };
        if kind.starts_with(b"cgroup") || kind == b"cpuset" {
            Err(self.refuse("`mount` of a cgroup file system", libc::EPERM))
        } else if call.arguments[3] & (libc::MS_MOVE | libc::MS_BIND) != 0 {
            Err(self.refuse("`mount` that binds or moves", libc::EPERM))
        } else {
            Ok(())
        }
    }
}

fn give_link(call: &Call, target: &[u8], buffer: u64, len: usize) -> Handled {
    let shown = &target[..len.min(target.len())];
    call.write(buffer, shown)
        .map(|()| Verdict::Return(shown.len() as i64))
}

fn creation_mask(call: &Call) -> u32 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", call.tid)).unwrap_or_default();
    status
        .lines()
        .find_map(|line| u32::from_str_radix(line.strip_prefix("Umask:")?.trim(), 8).ok())
        .unwrap_or(0o022)
}
