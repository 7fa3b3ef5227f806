//! The calls that change mounts. The kernel makes them all, with a [stand-in](super::stand_ins) in place of each cgroup.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use linux_raw_sys::general::{self as kernel, fsconfig_command};
use understudy_model::cgroup::credentials::Capability;
use understudy_model::cgroup::system::Operation;
use understudy_model::cgroup::system::open_files::FileNumber;
use understudy_model::machine::FaultSite;

use super::locate::{self, Inside, Target};
use super::mount_options;
use super::server::Server;
use super::stand_ins::StandIn;
use super::{by_path, texts};
use crate::process::mount_lines::is_cgroup_type;
use crate::process::syscall::{FileName, MOUNT_KIND_ARGUMENT, MountCall, PathName};
use crate::process::{COVER_SOURCE, Call, Halt, Handled, Memory, Pid, Sysno, Verdict};

const MOUNT: Operation = Operation::Other("mount");
const MOUNT_SOURCE_ARGUMENT: usize = 0;
const MOUNT_FLAGS_ARGUMENT: usize = 3;
const MOUNT_OPTIONS_ARGUMENT: usize = 4;
const PROPAGATION: u64 = libc::MS_SHARED | libc::MS_PRIVATE | libc::MS_SLAVE | libc::MS_UNBINDABLE;
/// Those of the first mount, and so of what is bound from it.
const USUAL_FLAGS: u64 = libc::MS_NOSUID | libc::MS_NODEV | libc::MS_NOEXEC;

/// What `fsopen` has been asked for, by process and descriptor: the type, and the options so far.
pub type Contexts = HashMap<(Pid, i32), (Vec<u8>, Vec<u8>)>;

/// A call's arguments, some of which become strings in the caller's scratch.
struct Arguments {
    words: [u64; 6],
    scratch_used: u64,
}

impl Arguments {
    fn of(call: &Call) -> Self {
        Self {
            words: call.arguments(),
            scratch_used: 0,
        }
    }

    fn set(&mut self, call: &mut Call, argument: usize, text: &[u8]) -> Handled<()> {
        self.words[argument] = call.put_string(self.scratch_used, text)?;
        self.scratch_used += text.len() as u64 + 1;
        Ok(())
    }

    /// Has a path lead the kernel to where it has led the supervisor.
    fn lead_to(&mut self, call: &mut Call, name: PathName, target: &Target) -> Handled<()> {
        let path = match target {
            Target::Detour(path) => path,
            Target::Inside(inside) if inside.is_detour => inside.entrance.point(),
            _ => return Ok(()),
        };
        self.set(call, name.argument, path.as_os_str().as_bytes())
    }

    /// Turns those of a `mount` into those for a new stand-in.
    fn mount_stand_in(&mut self, call: &mut Call, stand_in: StandIn) -> Handled<()> {
        self.set(call, MOUNT_SOURCE_ARGUMENT, COVER_SOURCE.to_bytes())?;
        self.set(call, MOUNT_KIND_ARGUMENT, b"tmpfs")?;
        let options = stand_in.joined_options();
        self.set(call, MOUNT_OPTIONS_ARGUMENT, options.as_bytes())
    }
}

pub fn answer(server: &mut Server, call: &mut Call, request: MountCall) -> Handled {
    if let MountCall::OpenTree(name, flags) = request
        && flags & kernel::OPEN_TREE_CLONE == 0
    {
        let flags = libc::O_PATH | (flags & kernel::OPEN_TREE_CLOEXEC) as i32;
        return by_path::open_as_place(server, call, name, flags);
    }
    if !server
        .credentials(call.tid)?
        .capabilities
        .has(Capability::SYS_ADMIN)
    {
        return Err(Halt::Errno(libc::EPERM));
    }
    server.resolver.views_differ = true;
    let mut arguments = Arguments::of(call);
    match request {
        MountCall::Mount {
            source,
            target,
            kind,
            flags,
            options,
        } => {
            let place = place_for_mount(server, call, target)?;
            arguments.lead_to(call, target, &place)?;
            if flags & libc::MS_REMOUNT != 0 {
                remount(server, call, &mut arguments, &place, options)?;
            } else if flags & libc::MS_BIND != 0 {
                bind(server, call, &mut arguments, source)?;
            } else if flags & PROPAGATION == 0 && flags & libc::MS_MOVE != 0 {
                let from = place_for_mount(server, call, source)?;
                arguments.lead_to(call, source, &from)?;
            } else if flags & PROPAGATION == 0 && kind != 0 {
                mount_new(server, call, &mut arguments, &place, kind, options)?;
            }
        }
        MountCall::Unmount(name, flags) => return unmount(server, call, name, flags),
        MountCall::Change(name) => {
            let place = place_for_mount(server, call, name)?;
            arguments.lead_to(call, name, &place)?;
        }
        MountCall::Move(from, to) => {
            for name in [from, to] {
                let place = place_for_mount(server, call, name)?;
                arguments.lead_to(call, name, &place)?;
            }
        }
        MountCall::OpenTree(name, flags) => match locate_place(server, call, name)? {
            Target::Inside(inside) if !inside.is_mount_root => {
                return clone_cgroup(server, call, &inside, flags);
            }
            place => arguments.lead_to(call, name, &place)?,
        },
        MountCall::OpenContext(kind) => return open_context(server, call, kind),
        MountCall::Configure {
            context,
            command,
            key,
            value,
        } => return configure(server, call, context, command, key, value),
        MountCall::MountContext => {}
    }
    let result = server.perform_privileged(call, arguments.words)?;
    texts::note_change_of_mounts(server);
    Ok(Verdict::Return(result as i64))
}

/// The simulated files that are open through one of the program's own mounts. The kernel does not know that they hold it.
fn open_through(server: &mut Server, call: &Call, place: &Target) -> Vec<FileNumber> {
    match place {
        Target::Inside(inside) if inside.entrance.elsewhere.is_some() => {
            server.sweep(call.proc_fs());
            server.system.files.opened_through(&inside.entrance)
        }
        _ => Vec::new(),
    }
}

fn unmount(server: &mut Server, call: &mut Call, name: PathName, flags: i32) -> Handled {
    let place = place_for_mount(server, call, name)?;
    let files = open_through(server, call, &place);
    if !files.is_empty() && flags & libc::MNT_DETACH == 0 {
        return Err(Halt::Errno(libc::EBUSY));
    }
    let mut arguments = Arguments::of(call);
    arguments.lead_to(call, name, &place)?;
    server.perform_privileged(call, arguments.words)?;
    // The kernel will give its id to another mount.
    for file in files {
        if let Some((_, id)) = &mut server.system.files.get_mut(file).entrance.elsewhere {
            *id = 0;
        }
    }
    texts::note_change_of_mounts(server);
    Ok(Verdict::Return(0))
}

/// As [`locate::target`], where a descriptor stands for its path.
fn locate_place(server: &mut Server, call: &Call, name: PathName) -> Handled<Target> {
    let file = match locate::target(server, call, FileName::Path(name))? {
        Target::Open(file) => file,
        Target::Removed(place) if place.is_mount_root() => {
            return Ok(Target::Detour(place.entrance.point().into()));
        }
        Target::Removed(_) => return Err(Halt::Errno(libc::ENOENT)),
        Target::Text(text) => return Ok(text.detour.map_or(Target::Host, Target::Detour)),
        target => return Ok(target),
    };
    let system = &server.system;
    let path = system.current_path(file).ok_or(Halt::Errno(libc::ENOENT))?;
    let entrance = system.files[file].entrance.clone();
    Ok(Target::Inside(Inside::at(system, path, entrance)))
}

/// A place that the kernel has too: nothing can be mounted within a simulated hierarchy.
fn place_for_mount(server: &mut Server, call: &Call, name: PathName) -> Handled<Target> {
    let target = locate_place(server, call, name)?;
    if let Target::Inside(inside) = &target
        && !inside.is_mount_root
    {
        let found = server.system.fs.metadata(&inside.path);
        found.map_err(|refusal| Halt::Errno(refusal.errno.code()))?;
        let what = format!("`{}` within a mount of cgroups", call.name());
        return Err(server.refuse(&what, libc::EINVAL));
    }
    Ok(target)
}

fn string_or_nothing(call: &Call, address: u64) -> Handled<Vec<u8>> {
    if address == 0 {
        return Ok(Vec::new());
    }
    call.string(address)
}

fn remount(
    server: &mut Server,
    call: &mut Call,
    arguments: &mut Arguments,
    place: &Target,
    options: u64,
) -> Handled<()> {
    let Target::Inside(inside) = place else {
        return Ok(());
    };
    let flags = arguments.words[MOUNT_FLAGS_ARGUMENT];
    if flags & libc::MS_RDONLY != 0 {
        let files = open_through(server, call, place);
        let writes = |file| server.system.files[file].flags & libc::O_ACCMODE != libc::O_RDONLY;
        if files.into_iter().any(writes) {
            return Err(Halt::Errno(libc::EBUSY));
        }
    }
    if flags & libc::MS_BIND == 0 {
        server.enter_at(call, MOUNT, &inside.path)?;
        let options = string_or_nothing(call, options)?;
        mount_options::reconfigure(server, call.tid, &inside.path, &options)?;
    }
    arguments.words[MOUNT_OPTIONS_ARGUMENT] = 0;
    Ok(())
}

/// A stand-in for a directory of the model, which the journal gets a line for.
fn stand_in_for(server: &mut Server, call: &mut Call, folder: &Path) -> Handled<StandIn> {
    server.enter_at(call, MOUNT, folder)?;
    let found = server
        .system
        .plain(MOUNT, folder, "", |fs| fs.metadata(folder));
    if !found.map_err(Halt::Errno)?.is_dir {
        return Err(server.refuse("binding one file of a cgroup", libc::EINVAL));
    }
    // A mount outlives its cgroup.
    server.system.hold(folder).map_err(Halt::Errno)?;
    Ok(server.stand_ins.showing(server.system.number_of(folder)))
}

fn bind(
    server: &mut Server,
    call: &mut Call,
    arguments: &mut Arguments,
    source: PathName,
) -> Handled<()> {
    match locate_place(server, call, source)? {
        Target::Inside(inside) if !inside.is_mount_root => {
            let stand_in = stand_in_for(server, call, &inside.path)?;
            let mut flags = USUAL_FLAGS;
            if inside.entrance.is_read_only {
                flags |= libc::MS_RDONLY;
            }
            arguments.words[MOUNT_FLAGS_ARGUMENT] = flags;
            arguments.mount_stand_in(call, stand_in)
        }
        from => arguments.lead_to(call, source, &from),
    }
}

/// The directory that a new mount of this type shows.
fn root_for(server: &mut Server, call: &mut Call, kind: &[u8], options: &[u8]) -> Handled<PathBuf> {
    server.enter(call, |_| FaultSite::new(MOUNT.name(), ""))?;
    mount_options::choose_root(server, call.tid, kind, options)
}

fn mount_new(
    server: &mut Server,
    call: &mut Call,
    arguments: &mut Arguments,
    place: &Target,
    kind: u64,
    options: u64,
) -> Handled<()> {
    let kind = call.string(kind)?;
    if !is_cgroup_type(&kind) {
        // Another thread could otherwise change the type after it has been looked at.
        return arguments.set(call, MOUNT_KIND_ARGUMENT, &kind);
    }
    let root = root_for(server, call, &kind, &string_or_nothing(call, options)?)?;
    // This is the check of `do_add_mount`.
    if let Target::Inside(inside) = place
        && server.system.are_in_one_hierarchy(&inside.path, &root)
    {
        return Err(Halt::Errno(libc::EBUSY));
    }
    let stand_in = stand_in_for(server, call, &root)?;
    arguments.mount_stand_in(call, stand_in)
}

fn open_context(server: &mut Server, call: &mut Call, kind: u64) -> Handled {
    let kind = call.string(kind)?;
    let mut arguments = Arguments::of(call);
    let real_kind: &[u8] = if is_cgroup_type(&kind) {
        b"tmpfs"
    } else {
        &kind
    };
    arguments.set(call, 0, real_kind)?;
    let fd = server.perform_privileged(call, arguments.words)? as i32;
    server.mount_contexts.remove(&(call.process, fd));
    if is_cgroup_type(&kind) {
        server
            .mount_contexts
            .insert((call.process, fd), (kind, Vec::new()));
    }
    Ok(Verdict::Return(fd.into()))
}

fn configure(
    server: &mut Server,
    call: &mut Call,
    context: i32,
    command: u32,
    key: u64,
    value: u64,
) -> Handled {
    const SET_FLAG: u32 = fsconfig_command::FSCONFIG_SET_FLAG as u32;
    const SET_STRING: u32 = fsconfig_command::FSCONFIG_SET_STRING as u32;
    const CREATE: u32 = fsconfig_command::FSCONFIG_CMD_CREATE as u32;
    let Some((kind, options)) = server.mount_contexts.get_mut(&(call.process, context)) else {
        return Ok(Verdict::Pass);
    };
    match command {
        SET_FLAG | SET_STRING => {
            options.push(b',');
            options.extend(call.string(key)?);
            if command == SET_STRING {
                options.push(b'=');
                options.extend(call.string(value)?);
            }
        }
        CREATE => {
            let (kind, options) = (kind.clone(), options.clone());
            let root = root_for(server, call, &kind, &options)?;
            let stand_in = stand_in_for(server, call, &root)?;
            server.mount_contexts.remove(&(call.process, context));
            create_stand_in(call, context as u64, stand_in)?;
        }
        _ => return Err(Halt::Errno(libc::EINVAL)),
    }
    Ok(Verdict::Return(0))
}

/// For a context of a tmpfs.
fn create_stand_in(call: &mut Call, context: u64, stand_in: StandIn) -> Handled<()> {
    let source = ("source", COVER_SOURCE.to_string_lossy().into_owned());
    for (key, value) in stand_in.options().into_iter().chain([source]) {
        let key_address = call.put_string(0, key.as_bytes())?;
        let value_address = call.put_string(key.len() as u64 + 1, value.as_bytes())?;
        let command = fsconfig_command::FSCONFIG_SET_STRING as u64;
        call.inject(
            Sysno::fsconfig,
            &[context, command, key_address, value_address, 0],
        )?;
    }
    let command = fsconfig_command::FSCONFIG_CMD_CREATE as u64;
    call.inject(Sysno::fsconfig, &[context, command, 0, 0, 0])?;
    Ok(())
}

/// `open_tree` with `OPEN_TREE_CLONE`, below the root of a mount.
fn clone_cgroup(server: &mut Server, call: &mut Call, inside: &Inside, flags: u32) -> Handled {
    let stand_in = stand_in_for(server, call, &inside.path)?;
    let kind = call.put_string(0, b"tmpfs")?;
    let context = call.inject(Sysno::fsopen, &[kind, kernel::FSOPEN_CLOEXEC.into()])?;
    let mut attributes =
        kernel::MOUNT_ATTR_NOSUID | kernel::MOUNT_ATTR_NODEV | kernel::MOUNT_ATTR_NOEXEC;
    if inside.entrance.is_read_only {
        attributes |= kernel::MOUNT_ATTR_RDONLY;
    }
    let closes = flags & kernel::OPEN_TREE_CLOEXEC != 0;
    let mount_flags = if closes { kernel::FSMOUNT_CLOEXEC } else { 0 };
    let mounted = create_stand_in(call, context, stand_in).and_then(|()| {
        call.inject(
            Sysno::fsmount,
            &[context, mount_flags.into(), attributes.into()],
        )
    });
    call.inject(Sysno::close, &[context])?;
    Ok(Verdict::Return(mounted? as i64))
}
