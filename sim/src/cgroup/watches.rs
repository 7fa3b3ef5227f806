//! inotify. The program watches a real twin of the file in a temporary folder, which is touched when
//! the model has news. Reading the events and waiting for them is then the kernel's own work.
//!
//! No twin is removed with its cgroup, since kernfs tells only the parent's watchers.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, io};

use rustix::fs::{AtFlags, CWD, FileType, Mode, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};
use tempfile::TempDir;
use understudy_model::cgroup::system::inodes::Inode;
use understudy_model::cgroup::system::open_files::FileNumber;
use understudy_model::cgroup::system::{Changes, Status, System};
use understudy_model::cgroup::{Cgroupfs, Metadata};

use super::server::Server;
use crate::process::{Call, Halt, Handled, Sysno, Verdict};

const OF_CHANGES: u32 = libc::IN_MODIFY | libc::IN_ATTRIB;
const OF_USE: u32 = libc::IN_ACCESS | libc::IN_OPEN | libc::IN_CLOSE;

#[derive(Clone, Copy)]
pub enum Change {
    /// `IN_MODIFY`.
    Contents,
    /// `IN_ATTRIB`.
    Metadata,
}

impl Change {
    /// The times to set for that event. These are the cases of `fsnotify_change`.
    fn times(self) -> Timestamps {
        let time = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
        Timestamps {
            last_access: match self {
                Self::Contents => time(UTIME_OMIT),
                Self::Metadata => time(UTIME_NOW),
            },
            last_modification: time(UTIME_NOW),
        }
    }
}

/// A directory that is watched.
#[derive(Clone, Default)]
struct Folder {
    children: BTreeSet<OsString>,
    /// The twins of children that have been removed, and that the program can still change through a descriptor.
    removed: BTreeMap<OsString, Rc<fs::File>>,
    /// All that any watch has asked for.
    events: u32,
}

impl Folder {
    /// For a twin that is about to be removed.
    fn hold(&mut self, twin: &Path, name: &OsStr) -> io::Result<()> {
        let held = fs::File::open(twin.join(name))?;
        self.removed.insert(name.into(), Rc::new(held));
        Ok(())
    }
}

/// The twin of a file or a directory is named after its inode.
#[derive(Clone, Default)]
pub struct Watches {
    twins: Option<Rc<TempDir>>,
    files: BTreeSet<u64>,
    folders: BTreeMap<u64, Folder>,
    has_touched_twin: bool,
}

fn children_of(system: &mut System, folder: u64) -> BTreeSet<OsString> {
    let Some(path) = system.folders.path(folder).map(Path::to_owned) else {
        return BTreeSet::new();
    };
    let entries = system.as_root(|fs| fs.read_dir(path)).into_iter().flatten();
    entries
        .filter(|entry| entry.is_dir)
        .map(|entry| entry.name)
        .collect()
}

/// Makes an empty file, for which inotify reports nothing but `IN_CREATE`.
fn make_file(path: &Path) -> io::Result<()> {
    match rustix::fs::mknodat(CWD, path, FileType::RegularFile, Mode::RWXU, 0) {
        Err(rustix::io::Errno::EXIST) => Ok(()),
        made => Ok(made?),
    }
}

impl Watches {
    pub fn is_empty(&self) -> bool {
        self.twins.is_none()
    }

    fn twin_of(&self, inode: u64) -> PathBuf {
        let twins = self.twins.as_ref().expect("something is watched");
        twins.path().join(inode.to_string())
    }

    /// Returns the path to watch in place of a file.
    fn make_twin(&mut self, system: &mut System, file: Status, events: u32) -> io::Result<PathBuf> {
        if self.twins.is_none() {
            let twins = tempfile::Builder::new()
                .prefix("understudy-watches-")
                .tempdir()?;
            self.twins = Some(Rc::new(twins));
            system.fs.collect_notices(true);
        }
        let inode = file.inode;
        let twin = self.twin_of(inode);
        if !file.metadata.is_dir {
            self.files.insert(inode);
            make_file(&twin)?;
            return Ok(twin);
        }
        fs::create_dir_all(&twin)?;
        let is_new = !self.folders.contains_key(&inode);
        let folder = self.folders.entry(inode).or_default();
        if is_new {
            for name in system.removed_from(inode) {
                fs::create_dir_all(twin.join(&name))?;
                folder.hold(&twin, &name)?;
                fs::remove_dir(twin.join(&name))?;
            }
            folder.children = children_of(system, inode);
        }
        for child in &folder.children {
            fs::create_dir_all(twin.join(child))?;
        }
        let is_first_for_creation = events & !folder.events & libc::IN_CREATE != 0;
        folder.events |= events;
        // Until then a file's twin is made when it first changes, which nobody notices.
        if is_first_for_creation {
            for name in Cgroupfs::file_names() {
                make_file(&twin.join(name))?;
            }
        }
        Ok(twin)
    }

    /// A twin that cannot be touched costs only an event.
    fn touch(&mut self, twin: &Path, change: Change) {
        let _ = rustix::fs::utimensat(CWD, twin, &change.times(), AtFlags::empty());
        self.has_touched_twin = true;
    }

    fn tell(&mut self, folder: u64, name: Option<&OsStr>, inode: u64, change: Change) {
        let hears = self
            .folders
            .get(&folder)
            .is_some_and(|it| it.events & OF_CHANGES != 0);
        if let Some(name) = name.filter(|_| hears) {
            let twin = self.twin_of(folder).join(name);
            let _ = make_file(&twin);
            self.touch(&twin, change);
        }
        if self.files.contains(&inode) || self.folders.contains_key(&inode) {
            self.touch(&self.twin_of(inode), change);
        }
    }

    pub fn note_change(&mut self, system: &mut System, path: &Path, change: Change) {
        if self.is_empty() {
            return;
        }
        let path = system.canonical(path);
        let Ok(found) = system.as_root(|fs| fs.metadata(&path)) else {
            return;
        };
        let folder = system.number_of(path.parent().unwrap_or(&path));
        self.tell(
            folder,
            path.file_name(),
            system.inode_of(&path, found.is_dir),
            change,
        );
    }

    pub fn note_change_of_open(&mut self, system: &System, file: FileNumber, change: Change) {
        if let Some(inode) = system.inodes.get(system.files.inode(file)) {
            self.note_change_of_held(inode, change);
        }
    }

    /// For an open file, or for anything that has been removed. The name of a directory may be another's by now.
    pub fn note_change_of_held(&mut self, inode: &Inode, change: Change) {
        if self.is_empty() {
            return;
        }
        let name = inode.path.file_name();
        if !inode.status.metadata.is_dir {
            self.tell(inode.parent, name, inode.status.inode, change);
            return;
        }
        let parent = self.folders.get(&inode.parent);
        if let Some(twin) = parent.and_then(|parent| parent.removed.get(name?)) {
            let _ = rustix::fs::futimens(twin, &change.times());
            self.has_touched_twin = true;
        }
        self.tell(inode.parent, None, inode.status.inode, change);
    }

    /// For a cgroup that has got a new name in its parent.
    pub fn note_rename(&mut self, system: &mut System, from: &Path, to: &Path) {
        let [from, to] = [from, to].map(|path| system.canonical(path));
        let (Some(parent), Some(old), Some(new)) = (to.parent(), from.file_name(), to.file_name())
        else {
            return;
        };
        if self.is_empty() || old == new {
            return;
        }
        let [parent, own] = [parent, &to].map(|path| system.number_of(path));
        let twin = self.twin_of(parent);
        if let Some(folder) = self.folders.get_mut(&parent) {
            folder.children.remove(old);
            folder.children.insert(new.into());
            let _ = fs::rename(twin.join(old), twin.join(new));
        }
        // inotify merges the two events.
        let twin = self.twin_of(own);
        let aside = twin.with_extension("moved");
        let _ = fs::rename(&twin, &aside).and_then(|()| fs::rename(&aside, &twin));
        self.has_touched_twin = true;
    }

    /// Says whether any twin has changed since this was last called.
    pub fn update(&mut self, system: &mut System, changes: &Changes) -> bool {
        for path in &changes.notices {
            if !self.is_empty() && system.is_heard(path) {
                self.note_change(system, path, Change::Contents);
            }
        }
        for number in &changes.folders {
            if !self.folders.contains_key(number) {
                continue;
            }
            let twin = self.twin_of(*number);
            let children = children_of(system, *number);
            let held = system.removed_from(*number);
            let folder = self.folders.entry(*number).or_default();
            folder.removed.retain(|name, _| held.contains(name));
            let known = std::mem::take(&mut folder.children);
            for gone in known.difference(&children) {
                if held.contains(gone) {
                    let _ = folder.hold(&twin, gone);
                }
                let _ = fs::remove_dir(twin.join(gone));
            }
            for new in children.difference(&known) {
                let _ = fs::create_dir(twin.join(new));
            }
            folder.children = children;
            self.has_touched_twin = true;
        }
        std::mem::take(&mut self.has_touched_twin)
    }
}

/// When a kernel ends a watch depends on its cache of names, and on who holds the file open.
pub fn note_removals(server: &mut Server, changes: &Changes) {
    let Watches { files, folders, .. } = &server.watches;
    let may_end_watch = |folder: &u64| {
        server.system.folders.path(*folder).is_none()
            && (folders.contains_key(folder) || !files.is_empty())
    };
    if server.system.removal_clears_links() && changes.folders.iter().any(may_end_watch) {
        server.warn_of(
            "inotify's IN_DELETE_SELF and IN_IGNORED for a removed cgroup are not modelled".into(),
        );
    }
}

/// As `inotify_find_inode`.
pub fn check(fs: &Cgroupfs, file: &Metadata, events: u32) -> Handled<()> {
    if events & libc::IN_ONLYDIR != 0 && !file.is_dir {
        return Err(Halt::Errno(libc::ENOTDIR));
    }
    fs.may_access(file, libc::R_OK as u16)
        .or(Err(Halt::Errno(libc::EACCES)))
}

/// For `inotify_add_watch` on a file that has been found.
pub fn add(
    server: &mut Server,
    call: &mut Call,
    file: Status,
    instance: i32,
    events: u32,
) -> Handled {
    if events & OF_USE != 0 {
        server.warn_of(
            "inotify's events for opening, reading and closing a cgroup's file are not modelled"
                .into(),
        );
    }
    let twin = server.watches.make_twin(&mut server.system, file, events);
    let twin = twin.map_err(|error| {
        server.refuse(
            &format!("inotify without a temporary folder ({error})"),
            libc::ENOSPC,
        )
    })?;
    let address = call.put_string(0, twin.as_os_str().as_bytes())?;
    match call.inject(
        Sysno::inotify_add_watch,
        &[instance as u64, address, events.into()],
    ) {
        Err(Halt::Errno(libc::ENOENT)) => Err(server.refuse(
            "inotify in a process that cannot reach the temporary folder",
            libc::ENOSPC,
        )),
        watch => Ok(Verdict::Return(watch? as i64)),
    }
}
