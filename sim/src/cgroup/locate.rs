//! Where a path leads: into the simulated hierarchy, to a file that is made up, or on the host.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use understudy_model::cgroup::MOUNT_POINT;
use understudy_model::cgroup::system::open_files::FileNumber;

use super::guard::is_on_real_cgroupfs;
use super::machine::Text;
use super::server::Server;
use crate::process::syscall::{FileName, PathName};
use crate::process::{Call, Halt, Handled, Pid};

/// Writing to it changes counters; see `control.rs`.
pub const CONTROL_FILE: &str = "/dev/understudy";
/// `MAXSYMLINKS`.
const LINKS_MAX: u32 = 40;

pub enum Target {
    Host,
    /// On the host, by way of a directory that the kernel does not know.
    Detour(PathBuf),
    /// From the mount point, as the program has spelt it.
    Inside(PathBuf),
    /// What a descriptor is open on.
    Open(FileNumber),
    /// A link in `/proc` that is not followed, with where it points.
    Link(PathBuf),
    Text(Text),
    Control,
    /// A hierarchy of the host's.
    Forbidden,
}

#[derive(Clone)]
pub struct Resolver {
    real_mounts: Vec<PathBuf>,
    /// Whether any task has called `chroot`.
    pub has_changed_root: bool,
}

impl Resolver {
    pub fn new(real_mounts: Vec<PathBuf>) -> Self {
        Self {
            real_mounts,
            has_changed_root: false,
        }
    }

    /// Most paths are absolute, have no link, and lead nowhere special. That takes one call to tell.
    fn is_plainly_on_host(&self, path: &Path, name: &PathName) -> bool {
        let special = ["/sys", "/proc", "/dev"].map(Path::new).into_iter();
        let mut special = special.chain(self.real_mounts.iter().map(PathBuf::as_path));
        if name.resolve != 0
            || self.has_changed_root
            || !path.is_absolute()
            || path.components().any(|part| part == Component::ParentDir)
            || special.any(|top| path.starts_with(top))
        {
            return false;
        }
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        flags.set(OFlags::NOFOLLOW, !name.follows);
        let found = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        matches!(found, Ok(_) | Err(rustix::io::Errno::NOENT))
    }

    fn is_in_other_real_mount(&self, path: &Path) -> bool {
        self.real_mounts
            .iter()
            .any(|mount| mount.as_os_str() != MOUNT_POINT && path.starts_with(mount))
    }
}

fn names(path: &[u8]) -> impl DoubleEndedIterator<Item = OsString> {
    let parts = path
        .split(|byte| *byte == b'/')
        .filter(|name| !name.is_empty());
    parts.map(|name| OsStr::from_bytes(name).into())
}

/// The position of the first `..` that leaves the starting directory.
fn way_out(names: &VecDeque<OsString>) -> Option<usize> {
    let mut depth = 0;
    names.iter().position(|name| {
        depth += if name == ".." {
            -1
        } else {
            i32::from(name != ".")
        };
        depth < 0
    })
}

/// The task that a path in `/proc` is about, and the rest of the path.
fn in_proc(path: &Path) -> Option<(Pid, &str)> {
    let (process, rest) = path.to_str()?.strip_prefix("/proc/")?.split_once('/')?;
    let (task, rest) = rest
        .strip_prefix("task/")
        .and_then(|rest| rest.split_once('/'))
        .unwrap_or((process, rest));
    Some((task.parse().ok()?, rest))
}

/// The absolute path of a thread's descriptor, or else of its working directory, if that is simulated.
fn simulated(
    server: &Server,
    call: &Call,
    thread: Pid,
    descriptor: Option<i32>,
) -> Option<Handled<PathBuf>> {
    let path = match descriptor {
        None => server
            .system
            .folders
            .path(server.members.folder(thread)?)
            .map(Path::to_owned),
        Some(fd) => {
            server
                .system
                .current_path(server.placeholders.file_of(call.proc_fs(), thread, fd)?)
        }
    };
    let absolute = path.map(|path| Path::new(MOUNT_POINT).join(path).components().collect());
    Some(absolute.ok_or(Halt::Errno(libc::ENOENT)))
}

pub fn target(server: &mut Server, call: &Call, name: FileName) -> Handled<Target> {
    let by_descriptor = |fd| {
        server
            .placeholders
            .file_at(call, fd)
            .map_or(Target::Host, Target::Open)
    };
    let name = match name {
        FileName::Descriptor(fd) => return Ok(by_descriptor(fd)),
        FileName::Path(name) => name,
    };
    let mut path = name.read(call)?;
    if path.is_empty() {
        match name.folder {
            _ if !name.may_be_empty => return Ok(Target::Host),
            Some(fd) => return Ok(by_descriptor(fd)),
            None => path.push(b'.'),
        }
    }
    if server
        .resolver
        .is_plainly_on_host(Path::new(OsStr::from_bytes(&path)), &name)
    {
        return Ok(Target::Host);
    }
    let Some(walk) = Walk::start(server, call, &path, &name)? else {
        return Ok(Target::Host);
    };
    match walk.finish()? {
        Target::Forbidden => {
            Err(server.refuse("a path to the real cgroup hierarchy", libc::EACCES))
        }
        target => Ok(target),
    }
}

/// A lookup, one name at a time, as `link_path_walk` does it.
struct Walk<'a> {
    server: &'a Server,
    call: &'a Call<'a>,
    root: PathBuf,
    here: PathBuf,
    rest: VecDeque<OsString>,
    ends_in_slash: bool,
    follows: bool,
    /// Whether `openat2` has been told not to cross a mount or to leave its directory, and this would.
    must_not_cross: bool,
    /// Whether it has passed through a simulated directory.
    is_detour: bool,
    /// Whether it has gone through another process's link to a real hierarchy.
    is_foreign: bool,
    links: u32,
}

/// What one name turns out to be.
enum Found {
    /// A directory or a file of the host.
    Plain,
    Link(PathBuf),
    /// The kernel will refuse the rest.
    Missing,
    Target(Target),
}

impl<'a> Walk<'a> {
    /// `None` if it starts in something that has no path.
    fn start(
        server: &'a Server,
        call: &'a Call<'a>,
        path: &[u8],
        name: &PathName,
    ) -> Handled<Option<Self>> {
        let is_rooted = name.resolve & libc::RESOLVE_IN_ROOT != 0;
        let is_absolute = path.starts_with(b"/") && !is_rooted;
        let mut rest = VecDeque::from_iter(names(path));
        while is_rooted && let Some(position) = way_out(&rest) {
            rest.remove(position);
        }
        let own_link = |link: &str| {
            fs::read_link(call.proc_fs().path(call.tid, link))
                .ok()
                .filter(|path| path.is_absolute())
        };
        let mut root = PathBuf::from("/");
        if server.resolver.has_changed_root {
            root = own_link("root").unwrap_or(root);
        }
        let (start, is_detour) = if is_absolute {
            (Some(root.clone()), false)
        } else if let Some(folder) = simulated(server, call, call.tid, name.folder) {
            (Some(folder?), true)
        } else {
            (
                own_link(&name.folder.map_or("cwd".into(), |fd| format!("fd/{fd}"))),
                false,
            )
        };
        let Some(mut here) = start else {
            return Ok(None);
        };
        let leaves = is_absolute || way_out(&rest).is_some();
        let must_not_cross = (leaves && name.resolve & libc::RESOLVE_BENEATH != 0)
            || (name.resolve & libc::RESOLVE_NO_XDEV != 0 && !is_detour);
        if let Ok(below) = here.strip_prefix(MOUNT_POINT) {
            for name in below.iter().rev() {
                rest.push_front(name.into());
            }
            here = MOUNT_POINT.into();
        }
        Ok(Some(Self {
            server,
            call,
            root,
            here,
            rest,
            ends_in_slash: path.ends_with(b"/"),
            follows: name.follows,
            must_not_cross,
            is_detour,
            is_foreign: false,
            links: 0,
        }))
    }

    fn finish(mut self) -> Handled<Target> {
        loop {
            if self.here.as_os_str() == MOUNT_POINT {
                let Some(position) = way_out(&self.rest) else {
                    return self.end_inside();
                };
                self.rest.drain(..position);
                self.is_detour = true;
            }
            if self.server.resolver.is_in_other_real_mount(&self.here) {
                return Ok(Target::Forbidden);
            }
            let Some(name) = self.rest.pop_front() else {
                return self.end_on_host();
            };
            if name == ".." && self.here != self.root {
                self.here.pop();
            }
            if name == "." || name == ".." {
                continue;
            }
            self.here.push(name);
            match self.look()? {
                Found::Plain => {}
                Found::Link(link) => self.follow(&link)?,
                Found::Missing => return self.end_on_host(),
                Found::Target(target) => return Ok(target),
            }
        }
    }

    fn look(&self) -> Handled<Found> {
        let here = &self.here;
        let is_last = self.rest.is_empty();
        let goes_on = !is_last || self.follows || self.ends_in_slash;
        if is_last && here.as_os_str() == CONTROL_FILE {
            return Ok(Found::Target(Target::Control));
        }
        if is_last && let Some(text) = Text::at(here, in_proc(here)) {
            return Ok(Found::Target(Target::Text(text)));
        }
        if let Some(target) = self.simulated_link() {
            return Ok(if goes_on {
                Found::Link(target?)
            } else {
                Found::Target(Target::Link(target?))
            });
        }
        if !goes_on || Path::new(MOUNT_POINT).starts_with(here) {
            return Ok(Found::Plain);
        }
        Ok(match here.to_str() {
            Some("/proc/self") => Found::Link(self.call.process.to_string().into()),
            Some("/proc/thread-self") => {
                Found::Link(format!("{}/task/{}", self.call.process, self.call.tid).into())
            }
            _ => match fs::read_link(self.call.proc_fs().translate(here)) {
                Ok(link) => Found::Link(link),
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Found::Plain,
                Err(_) => Found::Missing,
            },
        })
    }

    /// Where it points, if this is a link in `/proc` to something simulated.
    fn simulated_link(&self) -> Option<Handled<PathBuf>> {
        let (thread, rest) = in_proc(&self.here)?;
        let descriptor = if rest == "cwd" {
            None
        } else {
            Some(rest.strip_prefix("fd/")?.parse().ok()?)
        };
        simulated(self.server, self.call, thread, descriptor)
    }

    fn follow(&mut self, link: &Path) -> Handled<()> {
        self.links += 1;
        if self.links > LINKS_MAX {
            return Err(Halt::Errno(libc::ELOOP));
        }
        // Another process may have other mounts, where the link's text means something else.
        if in_proc(&self.here).is_some_and(|(thread, _)| !self.server.members.contains(thread)) {
            let whole = self
                .call
                .proc_fs()
                .translate(&self.here)
                .join(PathBuf::from_iter(&self.rest));
            self.is_foreign |= whole
                .ancestors()
                .take(self.rest.len() + 1)
                .any(is_on_real_cgroupfs);
        }
        self.here.pop();
        if link.is_absolute() {
            self.here = if self.here.starts_with("/proc") {
                "/".into()
            } else {
                self.root.clone()
            };
        }
        for name in names(link.as_os_str().as_bytes()).rev() {
            self.rest.push_front(name);
        }
        Ok(())
    }

    fn end_inside(mut self) -> Handled<Target> {
        if self.must_not_cross {
            return Err(Halt::Errno(libc::EXDEV));
        }
        let mut inside = self.rest.make_contiguous().join(OsStr::new("/"));
        if self.ends_in_slash && !inside.is_empty() {
            inside.push("/");
        }
        Ok(Target::Inside(inside.into()))
    }

    fn end_on_host(mut self) -> Handled<Target> {
        if self.is_foreign {
            return Ok(Target::Forbidden);
        }
        if !self.is_detour {
            return Ok(Target::Host);
        }
        if self.must_not_cross {
            return Err(Halt::Errno(libc::EXDEV));
        }
        self.here.extend(self.rest);
        if self.ends_in_slash {
            self.here.push("");
        }
        Ok(Target::Detour(self.here))
    }
}
