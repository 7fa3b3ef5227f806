//! The eventfds that v1 signals. The supervisor holds a duplicate of each.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::rc::Rc;

use understudy_model::cgroup::system::Operation;
use understudy_model::cgroup::system::open_files::FileNumber;
use understudy_model::cgroup::usage::ListenerId;

use super::server::Server;
use crate::process::{Call, Halt, Handled};

pub const CONTROL_FILE: &str = "cgroup.event_control";

#[derive(Clone, Default)]
pub struct Listeners {
    eventfds: BTreeMap<ListenerId, Rc<OwnedFd>>,
    count: ListenerId,
}

impl Listeners {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }
}

/// The eventfd, the file to watch, and the arguments.
fn parse(bytes: &[u8]) -> Option<(i32, i32, &str)> {
    let text = str::from_utf8(bytes).ok()?.split('\0').next()?;
    let mut words = text.trim().splitn(3, ' ');
    let (eventfd, watched) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    Some((eventfd, watched, words.next().unwrap_or_default()))
}

/// For a write to the control file, as `memcg_write_event_control`.
pub fn register(
    server: &mut Server,
    call: &Call,
    control: FileNumber,
    bytes: &[u8],
) -> Handled<()> {
    let (eventfd, watched, arguments) = parse(bytes).ok_or(Halt::Errno(libc::EINVAL))?;
    let link = call
        .proc_fs()
        .descriptor_path(call.tid, eventfd)
        .read_link();
    if link.or(Err(Halt::Errno(libc::EBADF)))? != Path::new("anon_inode:[eventfd]") {
        return Err(Halt::Errno(libc::EINVAL));
    }
    call.descriptor(watched).ok_or(Halt::Errno(libc::EBADF))?;
    let watched = server
        .placeholders
        .file_at(call, watched)
        .ok_or(Halt::Errno(libc::EINVAL))?;
    let own = match call.borrow_descriptor(eventfd) {
        Ok(own) => own,
        Err(error) => {
            let what = format!("an eventfd on a host that refuses `pidfd_getfd` ({error})");
            return Err(server.refuse(&what, libc::EPERM));
        }
    };
    let system = &mut server.system;
    let (Some(control_handle), Some(watched_handle)) =
        (system.files[control].handle, system.files[watched].handle)
    else {
        return Err(Halt::Errno(libc::EBADF));
    };
    let id = server.listeners.count;
    let path = system.files[control].path.clone();
    let name = system.files[watched].path.file_name().unwrap_or_default();
    let detail = format!(" for {} {arguments}", name.display());
    let added = system.plain(Operation::Write(None), &path, detail.trim_end(), |fs| {
        fs.add_listener(id, control_handle, watched_handle, arguments.as_bytes())
    });
    added.map_err(Halt::Errno)?;
    server.listeners.count += 1;
    server.listeners.eventfds.insert(id, Rc::new(own));
    Ok(())
}

/// Signals those that the model has. Says whether there were any.
pub fn signal(server: &mut Server) -> bool {
    let signalled = server.system.fs.take_signalled();
    let eventfds = &mut server.listeners.eventfds;
    for eventfd in signalled.iter().filter_map(|id| eventfds.get(id)) {
        // It fails only if the count is at its limit, and then the program has news anyway.
        let _ = rustix::io::write(eventfd, &1u64.to_ne_bytes());
    }
    for id in &signalled {
        if !server.system.fs.has_listener(*id) {
            eventfds.remove(id);
        }
    }
    !signalled.is_empty()
}
