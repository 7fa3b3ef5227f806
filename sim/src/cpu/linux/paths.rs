//! The system calls on paths.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use libc::{AT_SYMLINK_NOFOLLOW, EEXIST, ENOENT, ENOTDIR, O_ACCMODE, O_CREAT, O_EXCL, O_TRUNC};
use libc::{S_IFDIR, S_IFLNK, S_IFREG};

use super::abi::abi;
use super::clock::Clock;
use super::files::Contents;
use super::kernel::{Call, Kernel, Outcome, PID};
use super::status::{Status, file_system};
use super::tree::{Node, errno};

const PATH_LEN_MAX: u64 = 4096;
const CWD: u64 = libc::AT_FDCWD as u64;
const NOFOLLOW: u64 = AT_SYMLINK_NOFOLLOW as u64;
/// The bit that `O_TMPFILE` adds to `O_DIRECTORY`.
const UNNAMED: i32 = 1 << 22;

/// The name of a file in the program's own folder of `/proc`.
fn in_own_proc(path: &Path) -> Option<&Path> {
    let by_number = || path.strip_prefix(format!("/proc/{PID}"));
    path.strip_prefix("/proc/self")
        .or_else(|_| by_number())
        .ok()
}

impl Kernel {
    pub(super) fn call_on_paths(&mut self, call: Call) -> Outcome {
        let [a, b, c, d, e, _] = call.arguments;
        let cpu = self.cpu;
        match call.name {
            "open" => self.open(CWD, a, b as i32, c),
            "creat" => self.open(CWD, a, O_CREAT | O_TRUNC | libc::O_WRONLY, b),
            "openat" => self.open(a, b, c as i32, d),
            "memfd_create" => {
                let node = self.new_node(S_IFREG | 0o777, Vec::new());
                self.files
                    .open(Contents::Made(node, Path::new("").into()), libc::O_RDWR)
            }
            "fstat" | "fstat64" => self.put(b, &self.files.get(a)?.status()?.stat(cpu).0),
            "stat" | "stat64" => self.put(b, &self.status(CWD, a, 0)?.stat(cpu).0),
            "lstat" | "lstat64" => self.put(b, &self.status(CWD, a, NOFOLLOW)?.stat(cpu).0),
            "newfstatat" | "fstatat" | "fstatat64" => {
                self.put(c, &self.status(a, b, d)?.stat(cpu).0)
            }
            "statx" => self.put(e, &self.status(a, b, c)?.statx(cpu).0),
            "statfs" | "statfs64" | "fstatfs" | "fstatfs64" => {
                if call.name.starts_with("statfs") {
                    self.status(CWD, a, 0)?;
                }
                let is_wide = call.name.ends_with("64");
                self.put(if is_wide { c } else { b }, &file_system(cpu, is_wide).0)
            }
            "access" => self.access(CWD, a, b),
            "faccessat" | "faccessat2" => self.access(a, b, c),
            "readlink" => self.read_link(CWD, a, b, c),
            "readlinkat" => self.read_link(a, b, c, d),
            "getcwd" => {
                let path = [self.tree.folder.as_os_str().as_bytes(), &[0]].concat();
                if path.len() as u64 > b {
                    return Err(libc::ERANGE.into());
                }
                self.put(a, &path).map(|_| path.len() as u64)
            }
            "chdir" => self.enter_folder(self.locate(CWD, a, 0)?),
            "fchdir" => self.enter_folder(self.path_of(a)?),
            "umask" => Ok(std::mem::replace(&mut self.tree.umask, a as u32 & 0o777).into()),
            "getxattr" | "lgetxattr" | "fgetxattr" | "setxattr" | "lsetxattr" | "fsetxattr"
            | "removexattr" | "lremovexattr" | "fremovexattr" => Err(libc::ENOTSUP.into()),
            "listxattr" | "llistxattr" | "flistxattr" => Ok(0),
            _ => self.call_on_changes(call),
        }
    }

    fn call_on_changes(&mut self, call: Call) -> Outcome {
        let [a, b, c, d, e, _] = call.arguments;
        match call.name {
            "mkdir" => self.make_folder(CWD, a, b),
            "mkdirat" => self.make_folder(a, b, c),
            "symlink" => self.make_link(a, CWD, b),
            "symlinkat" => self.make_link(a, b, c),
            "link" => self.link([CWD, a, CWD, b]),
            "linkat" => self.link([a, b, c, d]),
            "unlink" => self.remove(CWD, a, false),
            "rmdir" => self.remove(CWD, a, true),
            "unlinkat" => self.remove(a, b, c as i32 & libc::AT_REMOVEDIR != 0),
            "rename" => self.rename([CWD, a, CWD, b], 0),
            "renameat" => self.rename([a, b, c, d], 0),
            "renameat2" => self.rename([a, b, c, d], e as u32),
            "truncate" => Ok(self.node(CWD, a, 0)?.resize(b).map(|()| 0)?),
            "truncate64" => Ok(self
                .node(CWD, a, 0)?
                .resize(self.wide_argument(call, 1))
                .map(|()| 0)?),
            "chmod" => self.set_mode(CWD, a, b),
            "fchmod" => self.set_mode(a, 0, b),
            "fchmodat" => self.set_mode(a, b, c),
            "chown" | "lchown" | "chown32" | "lchown32" => self.status(CWD, a, NOFOLLOW).map(|_| 0),
            "fchown" | "fchown32" => Ok(self.files.get(a).map(|_| 0)?),
            "fchownat" => self.status(a, b, e).map(|_| 0),
            "utimensat" | "utimensat_time64" => {
                let mut time = self.time(Clock::Real);
                if c != 0 {
                    let modified = c.wrapping_add(2 * call.time_len);
                    match self.number(modified.wrapping_add(call.time_len), 4)? as _ {
                        libc::UTIME_OMIT => return self.status(a, b, d).map(|_| 0),
                        libc::UTIME_NOW => {}
                        _ => time = self.read_time(modified, call.time_len, 1)?,
                    }
                }
                self.node(a, b, d)?.change(|status| status.modified = time);
                Ok(0)
            }
            _ => self.call_on_channels(call),
        }
    }

    fn new_node(&mut self, mode: u32, bytes: Vec<u8>) -> Rc<Node> {
        self.tree.new_node(mode, bytes, self.time(Clock::Real))
    }

    fn read_path(&self, address: u64) -> Outcome<PathBuf> {
        Ok(OsString::from_vec(self.string(address, PATH_LEN_MAX)?).into())
    }

    fn path_of(&self, descriptor: u64) -> Outcome<PathBuf> {
        if descriptor as i32 == libc::AT_FDCWD {
            return Ok(self.tree.folder.clone());
        }
        let open = self.files.get(descriptor)?;
        Ok(self.tree.resolve(open.path().ok_or(ENOTDIR)?, true)?)
    }

    /// What a path means on the host. Its links are still in it.
    fn on_host(&self, folder: u64, path: &Path) -> Outcome<PathBuf> {
        if path.as_os_str().is_empty() {
            Err(ENOENT.into())
        } else if in_own_proc(path) == Some(Path::new("exe")) {
            Ok(self.program.clone())
        } else if path.is_absolute() {
            Ok(self.tree.on_host(path))
        } else {
            Ok(self.path_of(folder)?.join(path))
        }
    }

    /// `flags` may have `AT_SYMLINK_NOFOLLOW`.
    fn locate(&self, folder: u64, path: u64, flags: u64) -> Outcome<PathBuf> {
        let path = self.read_path(path)?;
        let names_folder = path.as_os_str().as_bytes().ends_with(b"/");
        let follows = flags & NOFOLLOW == 0 || names_folder;
        Ok(self.tree.resolve(&self.on_host(folder, &path)?, follows)?)
    }

    /// Whether a call is about its descriptor itself.
    fn has_no_path(&self, folder: u64, path: u64) -> Outcome<bool> {
        Ok(folder as i32 != libc::AT_FDCWD && (path == 0 || self.number(path, 1)? == 0))
    }

    fn status(&self, folder: u64, path: u64, flags: u64) -> Outcome<Status> {
        if self.has_no_path(folder, path)? {
            return Ok(self.files.get(folder)?.status()?);
        }
        Ok(self.tree.status(&self.locate(folder, path, flags)?)?)
    }

    /// A file that is about to be changed.
    fn node(&mut self, folder: u64, path: u64, flags: u64) -> Outcome<Rc<Node>> {
        let path = if self.has_no_path(folder, path)? {
            if let Contents::Made(node, _) = &self.files.get(folder)?.contents {
                return Ok(node.clone());
            }
            self.path_of(folder)?
        } else {
            self.locate(folder, path, flags)?
        };
        Ok(self.tree.take_over(&path, true)?)
    }

    fn access(&self, folder: u64, path: u64, wanted: u64) -> Outcome {
        let status = self.status(folder, path, 0)?;
        if wanted as i32 & libc::X_OK != 0 && status.mode & 0o111 == 0 {
            return Err(libc::EACCES.into());
        }
        Ok(0)
    }

    fn read_link(&mut self, folder: u64, path: u64, buffer: u64, len: u64) -> Outcome {
        let target = if in_own_proc(&self.read_path(path)?) == Some(Path::new("exe")) {
            self.program.clone()
        } else {
            self.tree.target(&self.locate(folder, path, NOFOLLOW)?)?
        };
        let bytes = target.as_os_str().as_bytes();
        let len = len.min(bytes.len() as u64);
        self.put(buffer, &bytes[..len as usize]).map(|_| len)
    }

    fn open(&mut self, folder: u64, path: u64, flags: i32, mode: u64) -> Outcome {
        let path = self.read_path(path)?;
        let contents = match path.to_str().unwrap_or_default() {
            "/dev/null" => Contents::Null,
            "/dev/zero" => Contents::Zeros,
            "/dev/random" | "/dev/urandom" => Contents::Random,
            "/dev/stdin" => Contents::Input,
            "/dev/stdout" | "/dev/stderr" => Contents::Output,
            _ if in_own_proc(&path) == Some(Path::new("maps")) => {
                let node = self.new_node(S_IFREG | 0o444, self.describe_mappings());
                Contents::Made(node, path.into())
            }
            _ => self.contents(self.on_host(folder, &path)?, flags, mode as u32)?,
        };
        self.files.open(contents, flags)
    }

    fn contents(&mut self, named: PathBuf, flags: i32, mode: u32) -> Outcome<Contents> {
        let wants_folder = flags & abi(self.cpu).directory_flag != 0;
        let is_exclusive = flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL;
        let follows = flags & abi(self.cpu).directory_flag << 1 == 0 && !is_exclusive;
        let path = self.tree.resolve(&named, follows)?;
        let mode = S_IFREG | mode & 0o7777 & !self.tree.umask;
        let status = match self.tree.status(&path) {
            Ok(_) if flags & UNNAMED != 0 => {
                return Ok(Contents::Made(self.new_node(mode, Vec::new()), path.into()));
            }
            Ok(_) if is_exclusive => return Err(EEXIST.into()),
            Err(ENOENT) if flags & O_CREAT != 0 => {
                let node = self.new_node(mode, Vec::new());
                self.tree.link(&path, node.clone())?;
                return Ok(Contents::Made(node, path.into()));
            }
            other => other?,
        };
        let only_reads = flags & (O_ACCMODE | O_TRUNC) == 0;
        match status.kind() {
            S_IFDIR if only_reads => Ok(Contents::Folder(path.into(), status, Default::default())),
            S_IFDIR => Err(libc::EISDIR.into()),
            S_IFLNK => Err(libc::ELOOP.into()),
            _ if wants_folder => Err(ENOTDIR.into()),
            S_IFREG if only_reads && self.tree.node(&path)?.is_none() => {
                // A library is known by the name that the loader used, if the host knows that name.
                let name = if named.exists() { named } else { path.clone() };
                Ok(Contents::Host(
                    File::open(&path).map_err(errno)?,
                    name.into(),
                ))
            }
            S_IFREG => {
                let node = self.tree.take_over(&path, flags & O_TRUNC == 0)?;
                if flags & O_TRUNC != 0 {
                    node.resize(0)?;
                }
                Ok(Contents::Made(node, path.into()))
            }
            // Opening a pipe or a device could block, or have an effect.
            _ => Err(libc::EACCES.into()),
        }
    }

    fn enter_folder(&mut self, path: PathBuf) -> Outcome {
        if self.tree.status(&path)?.kind() != S_IFDIR {
            return Err(ENOTDIR.into());
        }
        self.tree.folder = path;
        Ok(0)
    }

    fn add_entry(&mut self, folder: u64, path: u64, node: Rc<Node>) -> Outcome {
        self.tree
            .link(&self.locate(folder, path, NOFOLLOW)?, node)?;
        Ok(0)
    }

    fn make_folder(&mut self, folder: u64, path: u64, mode: u64) -> Outcome {
        let node = self.new_node(
            S_IFDIR | mode as u32 & 0o7777 & !self.tree.umask,
            Vec::new(),
        );
        self.add_entry(folder, path, node)
    }

    fn make_link(&mut self, target: u64, folder: u64, path: u64) -> Outcome {
        let node = self.new_node(S_IFLNK | 0o777, self.string(target, PATH_LEN_MAX)?);
        self.add_entry(folder, path, node)
    }

    fn link(&mut self, [old_folder, old, new_folder, new]: [u64; 4]) -> Outcome {
        let node = self.node(old_folder, old, NOFOLLOW)?;
        if node.status().kind() == S_IFDIR {
            return Err(libc::EPERM.into());
        }
        self.add_entry(new_folder, new, node)
    }

    fn remove(&mut self, folder: u64, path: u64, is_folder: bool) -> Outcome {
        self.tree
            .remove(&self.locate(folder, path, NOFOLLOW)?, is_folder)?;
        Ok(0)
    }

    fn rename(&mut self, [old_folder, old, new_folder, new]: [u64; 4], flags: u32) -> Outcome {
        let old = self.locate(old_folder, old, NOFOLLOW)?;
        let new = self.locate(new_folder, new, NOFOLLOW)?;
        match flags {
            libc::RENAME_NOREPLACE if self.tree.status(&new).is_ok() => Err(EEXIST.into()),
            0 | libc::RENAME_NOREPLACE => Ok(self.tree.rename(&old, &new).map(|()| 0)?),
            _ => Err(libc::EINVAL.into()),
        }
    }

    fn set_mode(&mut self, folder: u64, path: u64, mode: u64) -> Outcome {
        let node = self.node(folder, path, 0)?;
        node.change(|status| status.mode = status.kind() | mode as u32 & 0o7777);
        Ok(0)
    }
}
