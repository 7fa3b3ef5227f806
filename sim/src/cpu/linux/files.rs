//! The files of a program. It reads the host's, and what it writes stays in memory.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use libc::{
    EBADF, EEXIST, EFBIG, EISDIR, EMFILE, ENOENT, O_ACCMODE, O_APPEND, O_CREAT, O_EXCL, O_TRUNC,
};

/// The most bytes in a file that a program writes.
const WRITTEN_LEN_MAX: u64 = 256 << 20;
const DESCRIPTORS_MAX: usize = 1024;
const LINKS_MAX: usize = 40;

pub type Errno = i32;
type Written = Rc<RefCell<Vec<u8>>>;

pub fn errno(error: io::Error) -> Errno {
    error.raw_os_error().unwrap_or(libc::EIO)
}

pub enum Contents {
    Input,
    /// Standard output and standard error.
    Output,
    Null,
    /// `/dev/zero`, and the random devices, so that every run is the same.
    Zeros,
    Host(File, Rc<Path>),
    Written(Written),
}

pub struct Open {
    pub contents: Contents,
    pub position: Cell<u64>,
    pub flags: i32,
}

pub struct Status {
    pub mode: u32,
    pub len: u64,
    /// The loader tells libraries apart by it.
    pub inode: u64,
}

pub struct Files {
    sysroot: Option<PathBuf>,
    folder: PathBuf,
    descriptors: Vec<Option<Rc<Open>>>,
    /// `None` stands for a file that the program has removed.
    written: HashMap<PathBuf, Option<Written>>,
}

impl Open {
    fn new(contents: Contents, flags: i32) -> Rc<Self> {
        Rc::new(Self {
            contents,
            position: Cell::new(0),
            flags,
        })
    }

    pub fn read_at(&self, position: u64, bytes: &mut [u8]) -> Result<usize, Errno> {
        match &self.contents {
            Contents::Input => io::stdin().read(bytes).map_err(errno),
            Contents::Output | Contents::Null => Ok(0),
            Contents::Zeros => io::repeat(0).read(bytes).map_err(errno),
            Contents::Host(file, _) => file.read_at(bytes, position).map_err(errno),
            Contents::Written(all) => all
                .borrow()
                .get(position as usize..)
                .unwrap_or_default()
                .read(bytes)
                .map_err(errno),
        }
    }

    /// Returns the position after the bytes.
    pub fn write_at(&self, position: u64, bytes: &[u8]) -> Result<u64, Errno> {
        match &self.contents {
            Contents::Input | Contents::Host(..) => Err(EBADF),
            Contents::Written(all) => {
                let all = &mut *all.borrow_mut();
                let start = if self.flags & O_APPEND != 0 {
                    all.len() as u64
                } else {
                    position
                };
                let end = Some(start.saturating_add(bytes.len() as u64))
                    .filter(|end| *end <= WRITTEN_LEN_MAX)
                    .ok_or(EFBIG)?;
                all.resize(all.len().max(end as usize), 0);
                all[start as usize..end as usize].copy_from_slice(bytes);
                Ok(end)
            }
            _ => Ok(0),
        }
    }

    pub fn status(&self) -> Result<Status, Errno> {
        match &self.contents {
            Contents::Host(file, _) => file.metadata().map(Status::from).map_err(errno),
            Contents::Written(all) => Ok(Status::of_written(all)),
            _ => Ok(Status {
                mode: libc::S_IFIFO | 0o600,
                len: 0,
                inode: 1,
            }),
        }
    }
}

impl Status {
    fn of_written(all: &Written) -> Self {
        Self {
            mode: libc::S_IFREG | 0o644,
            len: all.borrow().len() as u64,
            inode: 2,
        }
    }
}

impl From<fs::Metadata> for Status {
    fn from(metadata: fs::Metadata) -> Self {
        // A 32-bit program may refuse a larger number.
        let inode = (metadata.ino() ^ metadata.ino() >> 32 ^ metadata.dev() << 24) & 0xffff_ffff;
        Self {
            mode: metadata.mode(),
            len: metadata.len(),
            inode,
        }
    }
}

impl Files {
    pub fn new(sysroot: Option<PathBuf>, folder: PathBuf) -> Self {
        let streams = [
            (Contents::Input, libc::O_RDONLY),
            (Contents::Output, libc::O_WRONLY),
            (Contents::Output, libc::O_WRONLY),
        ];
        let descriptors = streams
            .map(|(contents, flags)| Some(Open::new(contents, flags)))
            .into();
        Self {
            sysroot,
            folder,
            descriptors,
            written: HashMap::new(),
        }
    }

    pub fn sysroot(&self) -> Option<&Path> {
        self.sysroot.as_deref()
    }

    /// The working directory.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A file under the sysroot if it is there, and otherwise the host's own.
    pub fn on_host(&self, path: &Path) -> PathBuf {
        let rooted = self
            .sysroot()
            .filter(|_| path.is_absolute())
            .and_then(|root| under(root, path));
        rooted.unwrap_or_else(|| self.folder.join(path))
    }

    pub fn get(&self, descriptor: u64) -> Result<Rc<Open>, Errno> {
        self.descriptors
            .get(descriptor as u32 as usize)
            .cloned()
            .flatten()
            .ok_or(EBADF)
    }

    /// Takes the lowest free descriptor from `lowest` up.
    pub fn add(&mut self, open: Rc<Open>, lowest: u64) -> Result<u64, Errno> {
        let free = (lowest as usize..DESCRIPTORS_MAX)
            .find(|number| self.get(*number as u64).is_err())
            .ok_or(EMFILE)?;
        self.descriptors
            .resize(self.descriptors.len().max(free + 1), None);
        self.descriptors[free] = Some(open);
        Ok(free as u64)
    }

    pub fn close(&mut self, descriptor: u64) -> Result<u64, Errno> {
        self.descriptors
            .get_mut(descriptor as u32 as usize)
            .and_then(Option::take)
            .map(|_| 0)
            .ok_or(EBADF)
    }

    pub fn status(&self, path: &Path) -> Result<Status, Errno> {
        let path = self.on_host(path);
        match self.written.get(&path) {
            Some(written) => written.as_ref().map(Status::of_written).ok_or(ENOENT),
            None => fs::metadata(path).map(Status::from).map_err(errno),
        }
    }

    pub fn remove(&mut self, path: &Path) -> Result<u64, Errno> {
        self.status(path)?;
        self.written.insert(self.on_host(path), None);
        Ok(0)
    }

    pub fn rename(&mut self, old: &Path, new: &Path) -> Result<u64, Errno> {
        let Contents::Written(contents) = self.contents(old, libc::O_RDWR)? else {
            return Err(EISDIR);
        };
        self.remove(old)?;
        self.written.insert(self.on_host(new), Some(contents));
        Ok(0)
    }

    pub fn open(&mut self, path: &Path, flags: i32) -> Result<u64, Errno> {
        let contents = match path.to_str().unwrap_or_default() {
            "/dev/null" => Contents::Null,
            "/dev/zero" | "/dev/random" | "/dev/urandom" => Contents::Zeros,
            "/dev/stdin" => Contents::Input,
            "/dev/stdout" | "/dev/stderr" => Contents::Output,
            _ => self.contents(path, flags)?,
        };
        self.add(Open::new(contents, flags), 0)
    }

    fn contents(&mut self, path: &Path, flags: i32) -> Result<Contents, Errno> {
        const UNNAMED: i32 = 1 << 22;
        let (status, path) = (self.status(path), self.on_host(path));
        let bytes = match (status, self.written.get(&path)) {
            _ if flags & UNNAMED != 0 => return Ok(Contents::Written(Written::default())),
            (Ok(_), _) if flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL => return Err(EEXIST),
            (Err(ENOENT), _) if flags & O_CREAT != 0 && path.parent().is_some_and(Path::is_dir) => {
                Vec::new()
            }
            (Err(errno), _) => return Err(errno),
            (Ok(status), _)
                if status.mode & libc::S_IFMT == libc::S_IFDIR && flags & O_ACCMODE != 0 =>
            {
                return Err(EISDIR);
            }
            // Opening a pipe or a device could block, or have an effect.
            (Ok(status), _)
                if ![libc::S_IFREG, libc::S_IFDIR].contains(&(status.mode & libc::S_IFMT)) =>
            {
                return Err(libc::EACCES);
            }
            (Ok(_), _) if flags & O_TRUNC != 0 => Vec::new(),
            (Ok(_), Some(Some(written))) => return Ok(Contents::Written(written.clone())),
            (Ok(_), _) if flags & O_ACCMODE == 0 => {
                return Ok(Contents::Host(
                    File::open(&path).map_err(errno)?,
                    path.into(),
                ));
            }
            (Ok(status), _) if status.len > WRITTEN_LEN_MAX => return Err(EFBIG),
            (Ok(_), _) => fs::read(&path).map_err(errno)?,
        };
        let written = Written::new(bytes.into());
        self.written.insert(path, Some(written.clone()));
        Ok(Contents::Written(written))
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
