//! Where a path leads: into the simulated hierarchy, to a file that is made up, or on the host.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use understudy_model::cgroup::MOUNT_POINT;

use super::guard::is_on_real_cgroupfs;
use super::machine::Text;
use super::server::Server;
use crate::process::{Call, Halt, Handled, Tid};

/// Writing to it changes counters; see `control.rs`.
pub const CONTROL_FILE: &str = "/dev/understudy";
const LINKS_MAX: u32 = 40;

pub enum Target {
    Host,
    /// On the host, by way of a directory that the kernel does not know.
    Detour(PathBuf),
    /// From the mount point, as the program has spelt it.
    Inside(PathBuf),
    /// What a descriptor is open on.
    Open(u64),
    /// A link in `/proc` that is not followed, with where it points.
    Link(PathBuf),
    Text(Text),
    Control,
}

/// How a call wants its path resolved.
#[derive(Clone, Copy, Default)]
pub struct Lookup {
    pub folder: Option<i32>,
    pub follows: bool,
    /// The `RESOLVE_` flags of `openat2`.
    pub resolve: u64,
}

fn names(path: &[u8]) -> impl DoubleEndedIterator<Item = OsString> {
    path.split(|byte| *byte == b'/')
        .filter(|name| !name.is_empty())
        .map(|name| OsStr::from_bytes(name).into())
}

/// The position of the first `..` that leaves the starting directory.
fn way_out<'a>(names: impl IntoIterator<Item = &'a OsString>) -> Option<usize> {
    let mut depth = 0;
    names.into_iter().position(|name| {
        depth += if name == ".." {
            -1
        } else {
            i32::from(name != ".")
        };
        depth < 0
    })
}

/// The task that a path in `/proc` is about, and the rest of the path.
fn in_proc(path: &Path) -> Option<(Tid, &str)> {
    let (process, rest) = path.to_str()?.strip_prefix("/proc/")?.split_once('/')?;
    let (task, rest) = rest
        .strip_prefix("task/")
        .and_then(|rest| rest.split_once('/'))
        .unwrap_or((process, rest));
    Some((task.parse().ok()?, rest))
}

impl Server {
    /// The absolute path of a thread's working directory or descriptor, if that is simulated.
    fn simulated(&self, tid: Tid, descriptor: Option<i32>) -> Option<Handled<PathBuf>> {
        let path = match descriptor {
            None => self
                .tree
                .folder(self.members.get(&tid)?.folder.get()?)
                .map(Path::to_owned),
            Some(fd) => self.current_path(&self.files[&self.file_at(tid, fd)?]),
        };
        Some(
            path.map(|path| Path::new(MOUNT_POINT).join(path).components().collect())
                .ok_or(Halt::Errno(libc::ENOENT)),
        )
    }

    /// Most paths are absolute, have no link, and lead nowhere special. That takes one call to tell.
    fn is_plainly_on_host(&self, path: &[u8], follows: bool) -> bool {
        let path = Path::new(OsStr::from_bytes(path));
        let mut special = ["/sys", "/proc", "/dev"]
            .map(Path::new)
            .into_iter()
            .chain(self.real_mounts.iter().map(PathBuf::as_path));
        if !path.is_absolute()
            || path.components().any(|part| part == Component::ParentDir)
            || special.any(|top| path.starts_with(top))
        {
            return false;
        }
        let flags = OFlags::PATH
            | OFlags::CLOEXEC
            | if follows {
                OFlags::empty()
            } else {
                OFlags::NOFOLLOW
            };
        matches!(
            openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS),
            Ok(_) | Err(rustix::io::Errno::NOENT)
        )
    }

    pub(super) fn locate(
        &mut self,
        call: &Call,
        path: &[u8],
        Lookup {
            folder,
            follows,
            resolve,
        }: Lookup,
    ) -> Handled<Target> {
        if resolve == 0 && !self.has_changed_root && self.is_plainly_on_host(path, follows) {
            return Ok(Target::Host);
        }
        let is_rooted = resolve & libc::RESOLVE_IN_ROOT != 0;
        let mut rest = VecDeque::from_iter(names(path));
        while is_rooted && let Some(position) = way_out(&rest) {
            rest.remove(position);
        }
        let link_in_proc = |name: String| {
            fs::read_link(format!("/proc/{}/{name}", call.tid))
                .ok()
                .filter(|path| path.is_absolute())
        };
        let root = self
            .has_changed_root
            .then(|| link_in_proc("root".into()))
            .flatten()
            .unwrap_or_else(|| "/".into());
        let is_absolute = path.starts_with(b"/") && !is_rooted;
        let simulated = (!is_absolute)
            .then(|| self.simulated(call.tid, folder))
            .flatten()
            .transpose()?;
        let (mut is_detour, mut is_foreign) = (simulated.is_some(), false);
        let start = simulated.or_else(|| {
            if is_absolute {
                Some(root.clone())
            } else {
                link_in_proc(folder.map_or("cwd".into(), |fd| format!("fd/{fd}")))
            }
        });
        let Some(start) = start else {
            return Ok(Target::Host);
        };
        let leaves = is_absolute || way_out(&rest).is_some();
        let crosses = leaves && resolve & libc::RESOLVE_BENEATH != 0
            || resolve & libc::RESOLVE_NO_XDEV != 0 && !is_detour;
        let mut here = start;
        if let Ok(below) = here.strip_prefix(MOUNT_POINT) {
            below
                .iter()
                .rev()
                .for_each(|name| rest.push_front(name.into()));
            here = MOUNT_POINT.into();
        }
        let (mut links, ends_in_slash) = (0, path.ends_with(b"/"));
        loop {
            if here.as_os_str() == MOUNT_POINT {
                let Some(position) = way_out(&rest) else {
                    let mut inside = rest.make_contiguous().join(OsStr::new("/"));
                    inside.extend((ends_in_slash && !inside.is_empty()).then_some(OsStr::new("/")));
                    return if crosses {
                        Err(Halt::Errno(libc::EXDEV))
                    } else {
                        Ok(Target::Inside(inside.into()))
                    };
                };
                rest.drain(..position);
                is_detour = true;
            }
            if self
                .real_mounts
                .iter()
                .any(|mount| mount.as_os_str() != MOUNT_POINT && here.starts_with(mount))
            {
                return Err(self.refuse("a path to the real cgroup hierarchy", libc::EACCES));
            }
            let Some(name) = rest.pop_front() else { break };
            if name == "." || name == ".." {
                _ = name == ".." && here != root && here.pop();
                continue;
            }
            here.push(name);
            let (is_last, goes_on) = (
                rest.is_empty(),
                !rest.is_empty() || follows || ends_in_slash,
            );
            if let Some(text) = is_last.then(|| Text::at(&here, in_proc(&here))).flatten() {
                return Ok(Target::Text(text));
            }
            let magic = in_proc(&here).and_then(|(tid, rest)| match rest.strip_prefix("fd/") {
                Some(fd) => Some((tid, Some(fd.parse().ok()?))),
                None => (rest == "cwd").then_some((tid, None)),
            });
            let link = match (
                here.to_str(),
                magic.and_then(|(tid, descriptor)| self.simulated(tid, descriptor)),
            ) {
                (Some(CONTROL_FILE), _) if is_last => return Ok(Target::Control),
                (_, Some(target)) if !goes_on => return target.map(Target::Link),
                (_, Some(target)) => target?,
                (Some("/proc/self"), _) if goes_on => call.process.to_string().into(),
                (Some("/proc/thread-self"), _) if goes_on => {
                    format!("{}/task/{}", call.process, call.tid).into()
                }
                _ if !goes_on || Path::new(MOUNT_POINT).starts_with(&here) => continue,
                _ => match fs::read_link(&here) {
                    Ok(link) => link,
                    Err(error) if error.raw_os_error() == Some(libc::EINVAL) => continue,
                    Err(_) => break,
                },
            };
            links += 1;
            if links > LINKS_MAX {
                return Err(Halt::Errno(libc::ELOOP));
            }
            // Another process may have other mounts, where the link's text means something else.
            if in_proc(&here).is_some_and(|(tid, _)| !self.members.contains_key(&tid))
                && !is_foreign
            {
                let whole = here.join(PathBuf::from_iter(&rest));
                is_foreign = whole
                    .ancestors()
                    .take(rest.len() + 1)
                    .any(is_on_real_cgroupfs);
            }
            here.pop();
            if link.is_absolute() {
                here = if here.starts_with("/proc") {
                    "/".into()
                } else {
                    root.clone()
                };
            }
            names(link.as_os_str().as_bytes())
                .rev()
                .for_each(|name| rest.push_front(name));
        }
        if is_foreign {
            return Err(self.refuse("a path to the real cgroup hierarchy", libc::EACCES));
        } else if is_detour && crosses {
            return Err(Halt::Errno(libc::EXDEV));
        }
        here.extend(rest.into_iter().chain(ends_in_slash.then(OsString::new)));
        Ok(if is_detour {
            Target::Detour(here)
        } else {
            Target::Host
        })
    }
}
