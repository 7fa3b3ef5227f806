//! The file system of a program: the host's, under a layer in memory that takes every change.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use libc::{EEXIST, EFBIG, ENOENT, ENOTDIR, S_IFDIR, S_IFLNK, S_IFREG};

use super::kernel::Errno;
use super::status::Status;

/// The most bytes in a file that a program writes.
pub const WRITTEN_LEN_MAX: u64 = 256 << 20;
const LINKS_MAX: usize = 40;

pub fn errno(error: std::io::Error) -> Errno {
    error.raw_os_error().unwrap_or(libc::EIO)
}

/// A file, a folder or a link that the program has made or changed.
pub struct Node {
    /// A file's contents, or a link's target.
    pub bytes: RefCell<Vec<u8>>,
    /// Its `len` is not kept up to date.
    pub status: Cell<Status>,
    /// Whether it is a folder of the host's, whose entries still show.
    shows_host: bool,
}

impl Node {
    pub fn status(&self) -> Status {
        let len = self.bytes.borrow().len() as u64;
        Status {
            len,
            ..self.status.get()
        }
    }

    pub fn change(&self, change: impl FnOnce(&mut Status)) {
        let mut status = self.status.get();
        change(&mut status);
        self.status.set(status);
    }

    pub fn resize(&self, len: u64) -> Result<(), Errno> {
        if len > WRITTEN_LEN_MAX {
            return Err(EFBIG);
        }
        self.bytes.borrow_mut().resize(len as usize, 0);
        Ok(())
    }
}

/// Paths here are the host's, and have been through [`Tree::resolve`].
#[derive(Clone)]
pub struct Tree {
    sysroot: Option<PathBuf>,
    /// The working directory.
    pub folder: PathBuf,
    pub umask: u32,
    /// `None` stands for what the program has removed.
    changes: BTreeMap<PathBuf, Option<Rc<Node>>>,
    nodes_made: u64,
}

impl Tree {
    pub fn new(sysroot: Option<PathBuf>, folder: PathBuf) -> Self {
        Self {
            sysroot,
            folder,
            umask: 0o022,
            changes: BTreeMap::new(),
            nodes_made: 0,
        }
    }

    pub fn sysroot(&self) -> Option<&Path> {
        self.sysroot.as_deref()
    }

    /// A file under the sysroot if it is there, and otherwise the host's own.
    pub fn on_host(&self, path: &Path) -> PathBuf {
        let root = self.sysroot().filter(|_| path.is_absolute());
        let rooted = root.and_then(|root| under(root, path));
        rooted.unwrap_or_else(|| self.folder.join(path))
    }

    /// Removes the links and dots from a path on the host. Its last part need not exist.
    pub fn resolve(&self, path: &Path, follows_last: bool) -> Result<PathBuf, Errno> {
        let (mut found, mut rest, mut links) = (PathBuf::from("/"), path.to_owned(), 0);
        loop {
            let mut parts = rest.components();
            match parts.next() {
                None => return Ok(found),
                Some(Component::RootDir) => found = "/".into(),
                Some(Component::ParentDir) => drop(found.pop()),
                Some(Component::Normal(name)) => found.push(name),
                Some(_) => {}
            }
            rest = parts.as_path().to_owned();
            let is_last = rest.as_os_str().is_empty();
            match self.status(&found).map(|status| status.kind()) {
                Ok(S_IFLNK) if follows_last || !is_last => {
                    links += 1;
                    if links > LINKS_MAX {
                        return Err(libc::ELOOP);
                    }
                    rest = self.target(&found)?.join(rest);
                    found.pop();
                }
                Ok(S_IFDIR) => {}
                _ if is_last => {}
                other => return Err(other.err().unwrap_or(ENOTDIR)),
            }
        }
    }

    /// What the program has put at a path, or `None` if the host has the say.
    pub fn node(&self, path: &Path) -> Result<Option<Rc<Node>>, Errno> {
        match self.changes.get(path) {
            Some(Some(node)) => Ok(Some(node.clone())),
            Some(None) => Err(ENOENT),
            // The host's would describe the harness.
            None if path.starts_with("/proc") || path.starts_with("/sys") => Err(ENOENT),
            None if path.parent().is_some_and(|folder| !self.shows_host(folder)) => Err(ENOENT),
            None => Ok(None),
        }
    }

    fn shows_host(&self, folder: &Path) -> bool {
        let change = self.changes.get(folder);
        change.is_none_or(|node| node.as_ref().is_some_and(|node| node.shows_host))
    }

    pub fn status(&self, path: &Path) -> Result<Status, Errno> {
        match self.node(path)? {
            Some(node) => Ok(node.status()),
            None => fs::symlink_metadata(path).map(Status::from).map_err(errno),
        }
    }

    /// Where a link points.
    pub fn target(&self, path: &Path) -> Result<PathBuf, Errno> {
        match self.node(path)? {
            Some(node) if node.status().kind() != S_IFLNK => Err(libc::EINVAL),
            Some(node) => Ok(OsString::from_vec(node.bytes.borrow().clone()).into()),
            None => fs::read_link(path).map_err(errno),
        }
    }

    /// The names in a folder, in order.
    pub fn list(&self, folder: &Path) -> Result<Vec<OsString>, Errno> {
        let mut names = Vec::new();
        if self.shows_host(folder) {
            let entries = fs::read_dir(folder).map_err(errno)?.flatten();
            names.extend(entries.map(|entry| entry.file_name()));
        }
        let changed = self
            .changes
            .keys()
            .filter(|path| path.parent() == Some(folder));
        names.extend(
            changed
                .filter_map(|path| path.file_name())
                .map(OsStr::to_owned),
        );
        names.retain(|name| self.node(&folder.join(name)).is_ok());
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// A node that has no name yet.
    pub fn new_node(&mut self, mode: u32, bytes: Vec<u8>, now: Duration) -> Rc<Node> {
        self.nodes_made += 1;
        Rc::new(Node {
            bytes: RefCell::new(bytes),
            status: Cell::new(Status::made(mode, self.nodes_made, now)),
            shows_host: false,
        })
    }

    pub fn link(&mut self, path: &Path, node: Rc<Node>) -> Result<(), Errno> {
        match self.status(path) {
            Ok(_) => Err(EEXIST),
            Err(ENOENT) => {
                self.changes.insert(path.to_owned(), Some(node));
                Ok(())
            }
            Err(errno) => Err(errno),
        }
    }

    /// Copies what the host has at a path into memory, where it can be changed.
    pub fn take_over(&mut self, path: &Path, keeps_contents: bool) -> Result<Rc<Node>, Errno> {
        if let Some(node) = self.node(path)? {
            return Ok(node);
        }
        let status = self.status(path)?;
        let bytes = match status.kind() {
            S_IFLNK => self.target(path)?.as_os_str().as_bytes().to_vec(),
            S_IFREG if keeps_contents && status.len > WRITTEN_LEN_MAX => return Err(EFBIG),
            S_IFREG if keeps_contents => fs::read(path).map_err(errno)?,
            S_IFREG | S_IFDIR => Vec::new(),
            _ => return Err(libc::EACCES),
        };
        let node = Rc::new(Node {
            bytes: RefCell::new(bytes),
            status: Cell::new(status),
            shows_host: status.kind() == S_IFDIR,
        });
        self.changes.insert(path.to_owned(), Some(node.clone()));
        Ok(node)
    }

    pub fn remove(&mut self, path: &Path, is_folder: bool) -> Result<(), Errno> {
        match (self.status(path)?.kind() == S_IFDIR, is_folder) {
            (true, false) => return Err(libc::EISDIR),
            (false, true) => return Err(ENOTDIR),
            (true, true) if !self.list(path)?.is_empty() => return Err(libc::ENOTEMPTY),
            _ => {}
        }
        self.changes.insert(path.to_owned(), None);
        Ok(())
    }

    pub fn rename(&mut self, old: &Path, new: &Path) -> Result<(), Errno> {
        let node = self.take_over(old, true)?;
        if old == new {
            return Ok(());
        }
        if new.starts_with(old) {
            return Err(libc::EINVAL);
        }
        // As overlayfs does. Programs then copy the folder.
        if node.shows_host {
            return Err(libc::EXDEV);
        }
        if self.status(new).is_ok() {
            self.remove(new, node.status().kind() == S_IFDIR)?;
        }
        let moved = self.changes.keys().filter(|path| path.starts_with(old));
        for path in Vec::from_iter(moved.cloned()) {
            let node = self.changes.insert(path.clone(), None).flatten();
            let inner = path.components().skip(old.components().count());
            self.changes
                .insert(new.components().chain(inner).collect(), node);
        }
        Ok(())
    }
}

/// Finds a path as if `root` were `/`, which is what the links in a root file system assume.
fn under(root: &Path, path: &Path) -> Option<PathBuf> {
    let (mut found, mut rest, mut links) = (root.to_owned(), path.to_owned(), 0);
    loop {
        let mut parts = rest.components();
        match parts.next() {
            None => return Some(found),
            Some(Component::RootDir) => found = root.to_owned(),
            Some(Component::ParentDir) if found != root => drop(found.pop()),
            Some(Component::Normal(name)) => found.push(name),
            Some(_) => {}
        }
        rest = parts.as_path().to_owned();
        if found != root && fs::symlink_metadata(&found).ok()?.is_symlink() {
            links = Some(links + 1).filter(|links| *links <= LINKS_MAX)?;
            rest = fs::read_link(&found).ok()?.join(rest);
            found.pop();
        }
    }
}
