//! Keeps programs from the host's systemd, which would change the real hierarchy on their behalf.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat, openat2};

use super::server::Server;
use crate::process::guard::{is_systemds, socket_path};
use crate::process::syscall::Buffer;
use crate::process::{Call, Handled, HostFile, Verdict};

/// The sockets that programs have made for themselves, by device and inode.
pub type OwnSockets = HashSet<(u64, u64)>;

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
    if socket_path(call, address)?.is_some_and(|path| leads_to_host(server, call, &path)) {
        let what = "a connection to the host's systemd or its bus";
        return Err(server.doubt(what, libc::ECONNREFUSED));
    }
    Ok(Verdict::Pass)
}

/// Where `/run` is the host's, only this tells a program's own bus from the host's.
pub fn on_bind(server: &mut Server, call: &mut Call, address: Buffer) -> Handled {
    let Some(path) = socket_path(call, address)?.filter(|_| !server.is_covered) else {
        return Ok(Verdict::Pass);
    };
    call.perform(call.arguments())?;
    server
        .own_sockets
        .extend(find(call, &path).map(|(file, _)| file.id));
    Ok(Verdict::Return(0))
}
