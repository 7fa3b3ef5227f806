//! A lookup, one name at a time, as `link_path_walk` does it. It starts from the task's own root, so it sees the task's mounts.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use understudy_model::cgroup::MOUNT_POINT;
use understudy_model::cgroup::system::open_files::{Entrance, FileNumber, Role};

use super::node::{FileSystem, Node};
use super::{CONTROL_FILE, Inside, Removed, Target};
use crate::cgroup::server::Server;
use crate::cgroup::stand_ins::StandIn;
use crate::cgroup::texts::{Text, TextFile};
use crate::process::syscall::PathName;
use crate::process::{Call, Halt, Handled};

/// `MAXSYMLINKS`.
const LINKS_MAX: u32 = 40;

/// How far a walk has come.
pub enum Place {
    /// Where absolute paths start.
    Root,
    /// With whether the walk has only just come to that mount.
    Host(Node, bool),
    /// At the root of a simulated mount.
    Simulated(Entrance),
    End(Target),
}

pub struct Walk<'a> {
    pub server: &'a Server,
    pub call: &'a Call<'a>,
    name: &'a PathName,
    is_absolute: bool,
    pub rest: VecDeque<OsString>,
    ends_in_slash: bool,
    links: u32,
    /// The error for something that `openat2` has been told not to do.
    violation: Option<i32>,
    /// Whether it has passed through something that the kernel does not know.
    is_detour: bool,
    /// A path that takes the kernel to where this one ends.
    detour: Option<PathBuf>,
    /// As [`Inside::start`].
    start: Option<PathBuf>,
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
    for (position, name) in names.iter().enumerate() {
        if name == ".." && depth == 0 {
            return Some(position);
        } else if name == ".." {
            depth -= 1;
        } else if name != "." {
            depth += 1;
        }
    }
    None
}

impl<'a> Walk<'a> {
    pub fn new(server: &'a Server, call: &'a Call<'a>, path: &[u8], name: &'a PathName) -> Self {
        let mut walk = Self {
            server,
            call,
            name,
            is_absolute: path.starts_with(b"/") && name.resolve & libc::RESOLVE_IN_ROOT == 0,
            rest: names(path).collect(),
            ends_in_slash: path.ends_with(b"/"),
            links: 0,
            violation: None,
            is_detour: false,
            detour: None,
            start: None,
        };
        if walk.is_absolute {
            walk.violate(libc::RESOLVE_BENEATH, libc::EXDEV);
        }
        walk
    }

    pub fn finish(mut self) -> Handled<Target> {
        let mut place = if self.is_absolute {
            Place::Root
        } else {
            self.start()?
        };
        loop {
            let next = match place {
                Place::Root => self.start_at_root(),
                Place::Host(node, is_new) => self.go_on_from(node, is_new),
                Place::Simulated(entrance) => self.go_through(entrance),
                Place::End(Target::Host) if self.detour.is_none() => return Ok(Target::Host),
                Place::End(_) if self.violation.is_some() => {
                    return Err(Halt::Errno(self.violation.unwrap_or(libc::EXDEV)));
                }
                Place::End(Target::Host) => {
                    return Ok(self.detour.map_or(Target::Host, Target::Detour));
                }
                Place::End(target) => return Ok(target),
            };
            place = match (next, self.violation) {
                // The kernel has stopped there, and has not come to this error.
                (Err(Halt::Errno(_)), Some(earlier)) => return Err(Halt::Errno(earlier)),
                (next, _) => next?,
            };
        }
    }

    pub fn violate(&mut self, flags: u64, errno: i32) {
        if self.name.resolve & flags != 0 {
            self.violation.get_or_insert(errno);
        }
    }

    /// Whether a link that has just been taken from the rest is followed.
    pub fn follows(&self) -> bool {
        !self.rest.is_empty() || self.name.follows || self.ends_in_slash
    }

    pub fn prepend(&mut self, path: &Path) {
        for name in names(path.as_os_str().as_bytes()).rev() {
            self.rest.push_front(name);
        }
    }

    fn rest_as_path(&self) -> PathBuf {
        let mut path = PathBuf::from_iter(&self.rest);
        if self.ends_in_slash && !self.rest.is_empty() {
            path.push("");
        }
        path
    }

    fn own(&self, link: &str) -> Option<Node> {
        Node::new(self.call.proc_fs().follow(self.call.tid, link)?)
    }

    fn starting_node(&self) -> Option<Node> {
        match self.name.folder {
            Some(fd) => self.own(&format!("fd/{fd}")),
            None => self.own("cwd"),
        }
    }

    fn root(&self) -> Option<Node> {
        if self.name.resolve & libc::RESOLVE_IN_ROOT != 0 {
            self.starting_node()
        } else {
            self.own("root")
        }
    }

    /// Where a relative path starts.
    fn start(&mut self) -> Handled<Place> {
        while self.name.resolve & libc::RESOLVE_IN_ROOT != 0
            && let Some(position) = way_out(&self.rest)
        {
            self.rest.remove(position);
        }
        if way_out(&self.rest).is_some() {
            self.violate(libc::RESOLVE_BENEATH, libc::EXDEV);
        }
        let server = self.server;
        if let Some(fd) = self.name.folder {
            if let Some(file) = server.placeholders.file_at(self.call, fd) {
                if !server.system.files[file].is_dir() {
                    return Err(Halt::Errno(libc::ENOTDIR));
                }
                return self.jump_to_file(file);
            }
        } else if let Some((folder, entrance)) = server.members.folder(self.call.tid) {
            return self.jump_to_folder(*folder, entrance);
        }
        Ok(self.arrive(self.starting_node()))
    }

    /// Goes on from what a descriptor stands for.
    pub fn jump_to_file(&mut self, file: FileNumber) -> Handled<Place> {
        let system = &self.server.system;
        match system.files[file].role {
            Role::Control => Ok(Place::End(Target::Control)),
            Role::Text => {
                let text = self.server.texts.get(file).cloned();
                Ok(Place::End(text.map_or(Target::Host, Target::Text)))
            }
            _ => self.jump(
                system.current_path(file).as_deref(),
                system.files.inode(file),
                &system.files[file].entrance,
            ),
        }
    }

    pub fn jump_to_folder(&mut self, folder: u64, entrance: &Entrance) -> Handled<Place> {
        self.jump(self.server.system.folders.path(folder), folder, entrance)
    }

    /// Goes on from a simulated place, which has no path if it has been removed.
    fn jump(&mut self, path: Option<&Path>, inode: u64, entrance: &Entrance) -> Handled<Place> {
        let Some(path) = path else {
            return self.go_on_from_removed(inode, entrance);
        };
        let root = self.server.system.root_behind(entrance);
        let below = root.and_then(|root| path.strip_prefix(root).ok());
        self.prepend(below.ok_or(Halt::Errno(libc::ENOENT))?);
        self.is_detour = true;
        self.start = Some(path.into());
        Ok(Place::Simulated(entrance.clone()))
    }

    fn go_on_from_removed(&mut self, inode: u64, entrance: &Entrance) -> Handled<Place> {
        let inode = self
            .server
            .system
            .inodes
            .get(inode)
            .ok_or(Halt::Errno(libc::ENOENT))?;
        if !inode.status.metadata.is_dir && (self.ends_in_slash || !self.rest.is_empty()) {
            return Err(Halt::Errno(libc::ENOTDIR));
        }
        while self.rest.len() > 1 && self.rest[0] == "." {
            self.rest.pop_front();
        }
        let name = self.rest.pop_front();
        if name.as_ref().is_some_and(|name| name == "..") {
            return self.jump_to_folder(inode.parent, entrance);
        }
        Ok(Place::End(Target::Removed(Removed {
            inode: inode.clone(),
            entrance: entrance.clone(),
            name,
            ends_in_slash: self.ends_in_slash && self.rest.is_empty(),
        })))
    }

    fn start_at_root(&mut self) -> Handled<Place> {
        let starts_with = |path: &str| {
            let mut rest = self.rest.iter();
            path.split('/')
                .skip(1)
                .all(|name| rest.next().is_some_and(|next| next == name))
        };
        if starts_with(CONTROL_FILE) && self.rest.len() == 2 {
            return Ok(Place::End(Target::Control));
        }
        let is_plain =
            !self.server.resolver.views_differ && self.name.resolve & libc::RESOLVE_IN_ROOT == 0;
        if is_plain && starts_with(MOUNT_POINT) {
            self.rest.drain(..MOUNT_POINT.matches('/').count());
            self.violate(libc::RESOLVE_NO_XDEV, libc::EXDEV);
            return Ok(Place::Simulated(Entrance::default()));
        }
        match self.root() {
            Some(root) if self.stays_within(&root, true) => Ok(Place::End(Target::Host)),
            Some(root) => Ok(Place::Host(root, false)),
            None => Ok(Place::End(Target::Host)),
        }
    }

    /// Whatever is simulated or made up is on another mount, so the kernel can go the rest of the way in one call.
    fn stays_within(&self, node: &Node, is_root: bool) -> bool {
        node.file_system == FileSystem::Other
            && Some(node.file.id) != self.server.resolver.uncovered
            && node.contains(&self.rest_as_path(), self.name.follows, is_root)
    }

    /// For a jump to a node. Within `/proc` and `/sys`, the walk goes back to the top, where paths are recognised.
    pub fn arrive(&mut self, node: Option<Node>) -> Place {
        let Some(node) = node else {
            return Place::End(Target::Host);
        };
        let is_special = matches!(node.file_system, FileSystem::Proc | FileSystem::Sysfs);
        if is_special
            && !node.is_top()
            && let Some((top, below)) = top_above(&node)
        {
            self.prepend(&below);
            return Place::Host(top, true);
        }
        Place::Host(node, true)
    }

    fn go_on_from(&mut self, node: Node, is_new: bool) -> Handled<Place> {
        if Some(node.file.id) == self.server.resolver.uncovered {
            return Ok(Place::Simulated(Entrance::default()));
        }
        match node.file_system {
            FileSystem::RealCgroup | FileSystem::StandIn(StandIn::Forbidden) => {
                return Ok(Place::End(Target::Forbidden));
            }
            FileSystem::StandIn(StandIn::Mount(index)) => {
                return Ok(Place::Simulated(self.entrance(&node, index)));
            }
            FileSystem::Proc if node.is_top() => {
                if let Some(place) = self.look_in_proc(&node)? {
                    return Ok(place);
                }
            }
            FileSystem::Sysfs if node.is_top() => {
                if let Some(target) = self.look_in_sysfs(&node) {
                    return Ok(Place::End(target));
                }
            }
            _ if is_new && self.stays_within(&node, false) => return Ok(Place::End(Target::Host)),
            _ => {}
        }
        match self.rest.pop_front() {
            None => Ok(Place::End(Target::Host)),
            Some(name) if name == "." => Ok(Place::Host(node, false)),
            Some(name) if name == ".." => Ok(self.go_up(node)),
            Some(name) => self.go_down(node, &name),
        }
    }

    fn go_up(&mut self, node: Node) -> Place {
        let is_root =
            |root: Node| root.file.id == node.file.id && root.mount_id() == node.mount_id();
        if self.root().is_some_and(is_root) {
            return Place::Host(node, false);
        }
        self.arrive(node.child(OsStr::new(".."), false))
    }

    fn go_down(&mut self, node: Node, name: &OsStr) -> Handled<Place> {
        let Some(child) = node.child(name, false) else {
            return Ok(Place::End(Target::Host));
        };
        if !child.file.kind.is_symlink() || !self.follows() {
            let has_crossed = child.file.id.0 != node.file.id.0;
            if has_crossed {
                self.violate(libc::RESOLVE_NO_XDEV, libc::EXDEV);
            }
            return Ok(Place::Host(child, has_crossed));
        }
        self.count_link()?;
        // The text of such a link may mean nothing to this task, but the kernel knows where it leads.
        if node.file_system == FileSystem::Proc && !node.is_top() {
            self.count_magic_link();
            return Ok(self.arrive(node.child(name, true)));
        }
        let Some(link) = child.link() else {
            return Ok(Place::End(Target::Host));
        };
        self.prepend(&link);
        if link.is_absolute() {
            self.violate(libc::RESOLVE_BENEATH, libc::EXDEV);
            return Ok(Place::Root);
        }
        Ok(Place::Host(node, true))
    }

    pub fn count_link(&mut self) -> Handled<()> {
        self.violate(libc::RESOLVE_NO_SYMLINKS, libc::ELOOP);
        self.links += 1;
        if self.links > LINKS_MAX {
            return Err(Halt::Errno(libc::ELOOP));
        }
        Ok(())
    }

    pub fn count_magic_link(&mut self) {
        self.violate(libc::RESOLVE_NO_MAGICLINKS, libc::ELOOP);
        self.violate(libc::RESOLVE_BENEATH | libc::RESOLVE_IN_ROOT, libc::EXDEV);
    }

    /// What the task calls a node.
    pub fn path_of(&self, node: &Node) -> PathBuf {
        let path = node.path().unwrap_or_default();
        let root = self.own("root").and_then(|root| root.path());
        match root.and_then(|root| path.strip_prefix(root).ok()) {
            Some(below) => Path::new("/").join(below),
            None => path,
        }
    }

    fn entrance(&self, node: &Node, index: usize) -> Entrance {
        let point = self.path_of(node);
        let is_first = index == StandIn::FIRST && point == Path::new(MOUNT_POINT);
        Entrance {
            root: self.server.stand_ins.root_of(index),
            elsewhere: (!is_first).then(|| (point, node.mount_id())),
            is_read_only: node.is_read_only(),
        }
    }

    fn go_through(&mut self, entrance: Entrance) -> Handled<Place> {
        if let Some(position) = way_out(&self.rest) {
            self.rest.drain(..=position);
            self.start = None;
            self.prepend(entrance.point().parent().unwrap_or(Path::new("/")));
            self.violate(libc::RESOLVE_NO_XDEV, libc::EXDEV);
            self.is_detour = true;
            self.detour = Some(Path::new("/").join(self.rest_as_path()));
            return Ok(Place::Root);
        }
        let Some(root) = self.server.system.root_behind(&entrance) else {
            let removed = entrance.root.ok_or(Halt::Errno(libc::ENOENT))?;
            return self.go_on_from_removed(removed, &entrance);
        };
        let mut path = root.as_os_str().to_owned();
        // `Path` would drop the dots, which decide some errors.
        for name in &self.rest {
            if !path.is_empty() {
                path.push("/");
            }
            path.push(name);
        }
        if self.ends_in_slash && !path.is_empty() {
            path.push("/");
        }
        Ok(Place::End(Target::Inside(Inside {
            path: path.into(),
            entrance,
            is_mount_root: self.rest.iter().all(|name| name == "."),
            is_detour: self.is_detour,
            start: self.start.take(),
        })))
    }

    fn look_in_sysfs(&self, top: &Node) -> Option<Target> {
        let path = self.rest_as_path();
        if let Some(text) = Text::in_sysfs(&path) {
            return Some(Target::Text(self.text_file(text, top, &path)));
        }
        // A container could not reach the folder.
        if self.server.resolver.views_differ {
            return None;
        }
        self.server
            .hardware
            .topology
            .find(&path)
            .map(Target::Detour)
    }

    pub fn text_file(&self, text: Text, top: &Node, path: &Path) -> TextFile {
        let found = top.find(path);
        TextFile {
            text,
            path: self.path_of(top).join(path),
            device: top.file.id.0,
            inode: found.map(|found| found.st_ino),
            mode: match text {
                Text::DescriptorInfo(..) => self.server.system.fdinfo_mode(),
                _ => found.map_or(0o444, |found| found.st_mode & 0o7777),
            },
            detour: self.detour.clone(),
        }
    }
}

/// The top of `/proc` or `/sys` above a directory, and the way down from there. A part that is mounted alone has none.
fn top_above(node: &Node) -> Option<(Node, PathBuf)> {
    let path = node.path()?;
    let mut top = node.child(OsStr::new(".."), false)?;
    for above in path.ancestors().skip(1) {
        if top.file.id.0 != node.file.id.0 {
            return None;
        }
        if top.is_top() {
            return Some((top, path.strip_prefix(above).ok()?.into()));
        }
        top = top.child(OsStr::new(".."), false)?;
    }
    None
}
