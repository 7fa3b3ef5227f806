//! Keeps programs from the host's systemd, which would change the real hierarchy on their behalf.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat, openat2};

use super::server::Server;
use crate::process::syscall::Buffer;
use crate::process::{Call, Handled, HostFile, Memory, Verdict};

/// The sockets that programs have made for themselves, by device and inode.
pub type OwnSockets = HashSet<(u64, u64)>;

/// Its buses, and every socket in its folders, such as those of Varlink.
fn is_systemds(path: &Path) -> bool {
    let is_in_its_folder = path.iter().any(|name| name == "systemd");
    let is_bus = path.ends_with("dbus/system_bus_socket") || path.ends_with("bus");
    path.starts_with("/run") && (is_in_its_folder || is_bus)
}

fn path_in(call: &Call, address: Buffer) -> Handled<Option<PathBuf>> {
    let bytes: Vec<u8> = call.read(
        address.address,
        address.len.min(size_of::<libc::sockaddr_un>()),
    )?;
    let Some(path) = bytes.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes()) else {
        return Ok(None);
    };
    let path = path.split(|byte| *byte == 0).next().unwrap_or_default();
    Ok((!path.is_empty()).then(|| OsStr::from_bytes(path).into()))
}

/// The file that the caller reaches by a path, and that file's own path.
fn find(call: &Call, path: &Path) -> Option<(HostFile, PathBuf)> {
    let as_place = OFlags::PATH | OFlags::CLOEXEC;
    let proc_fs = call.proc_fs();
    let fd = match path
        .strip_prefix("/proc/self")
        .or(path.strip_prefix("/proc/thread-self"))
    {
        Ok(own) => openat(CWD, proc_fs.path(call.tid, own), as_place, Mode::empty()),
        Err(_) => {
            let root = proc_fs.follow(call.tid, "root")?;
            let within_root = openat2(root, path, as_place, Mode::empty(), ResolveFlags::IN_ROOT);
            // That does not follow the links in `/proc`.
            let anywhere = proc_fs.resolve(call.tid, None, path.as_os_str());
            match within_root {
                Ok(fd) if path.is_absolute() => Ok(fd),
                _ => openat(CWD, anywhere, as_place, Mode::empty()),
            }
        }
    };
    let fd = fd.ok()?;
    let link = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&fd));
    Some((
        rustix::fs::fstat(&fd).ok()?.into(),
        std::fs::read_link(link).ok()?,
    ))
}

fn leads_to_host(server: &Server, call: &Call, path: &Path) -> bool {
    let Some((file, real_path)) = find(call, path) else {
        // The private `/run` hides it, which the user should hear of too.
        return path
            .canonicalize()
            .is_ok_and(|on_host| is_systemds(&on_host));
    };
    let is_hosts = |path: &Path| {
        is_systemds(path)
            && rustix::fs::stat(path).is_ok_and(|found| HostFile::from(found).id == file.id)
    };
    // The program may have bound the host's folder elsewhere.
    let mut names = Vec::from_iter(real_path.iter());
    let mut is_reached = false;
    while !is_reached && !names.is_empty() {
        names.remove(0);
        let ending = PathBuf::from_iter(&names);
        let folders = ["/run", "/run/systemd", "/run/dbus"].map(Path::new);
        is_reached = folders.iter().any(|folder| is_hosts(&folder.join(&ending)));
    }
    is_reached && !server.own_sockets.contains(&file.id)
}

pub fn on_connect(server: &mut Server, call: &Call, address: Buffer) -> Handled {
    if path_in(call, address)?.is_some_and(|path| leads_to_host(server, call, &path)) {
        let what = "a connection to the host's systemd or its bus";
        return Err(server.doubt(what, libc::ECONNREFUSED));
    }
    Ok(Verdict::Pass)
}

/// Where `/run` is the host's, only this tells a program's own bus from the host's.
pub fn on_bind(server: &mut Server, call: &mut Call, address: Buffer) -> Handled {
    let Some(path) = path_in(call, address)?.filter(|_| !server.is_covered) else {
        return Ok(Verdict::Pass);
    };
    call.perform(call.arguments())?;
    server
        .own_sockets
        .extend(find(call, &path).map(|(file, _)| file.id));
    Ok(Verdict::Return(0))
}
