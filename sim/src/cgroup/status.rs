//! What `stat` and its kin say, in the layouts of x86-64.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use understudy_model::cgroup::{Metadata, mounts};

use super::guard::{V1_MAGIC, V2_MAGIC};
use super::server::Server;
use crate::process::{Call, Halt, Handled, Verdict};

/// The id and the minor device number of the first mount: above any that a host has.
pub const FIRST_MOUNT: u64 = 60_000;

/// With the addresses to write to.
#[derive(Clone, Copy)]
pub enum Form {
    Stat(u64),
    Statx(u64),
    Statfs(u64),
    Handle(u64, u64),
}

#[derive(Clone, Copy)]
pub struct Status {
    pub inode: u64,
    pub is_dir: bool,
    mode: u64,
    owner: [u64; 2],
    links: u64,
    mount: u64,
    magic: u64,
    is_mount_point: bool,
}

impl Server {
    pub(super) fn inode_of(&mut self, path: &Path, is_dir: bool) -> u64 {
        if is_dir {
            return self.tree.number_of(path);
        }
        let mut hasher = DefaultHasher::new();
        path.file_name().hash(&mut hasher);
        self.tree.number_of(path.parent().unwrap_or(path)) << 32 | hasher.finish() >> 32
    }

    pub(super) fn describe(&mut self, path: &Path, found: Metadata) -> Status {
        let (root, all) = (self.tree.root_of(path), mounts(self.tree.fs.world()));
        let position = all.iter().position(|mount| root == Path::new(mount.folder));
        let magic = position.map_or(libc::TMPFS_MAGIC as u64, |position| {
            if all[position].is_v2() {
                V2_MAGIC
            } else {
                V1_MAGIC
            }
        });
        Status {
            inode: self.inode_of(path, found.is_dir),
            is_dir: found.is_dir,
            mode: u64::from(
                found.mode
                    | if found.is_dir {
                        libc::S_IFDIR
                    } else {
                        libc::S_IFREG
                    },
            ),
            owner: [found.uid, found.gid].map(u64::from),
            links: found.links,
            mount: FIRST_MOUNT
                + position.map_or(0, |position| {
                    position + usize::from(!all[0].folder.is_empty())
                }) as u64,
            magic,
            is_mount_point: self.tree.canonical(path) == root,
        }
    }

    pub(super) fn status(
        &mut self,
        call: &Call,
        path: &Path,
        link: Option<&str>,
        form: Form,
    ) -> Handled {
        let found = self.tree.stat(path).map_err(Halt::Errno)?;
        let status = match link {
            None => self.describe(path, found),
            Some(_) => {
                let (inode, mode) = (self.inode_of(path, false), (libc::S_IFLNK | 0o777).into());
                Status {
                    inode,
                    mode,
                    links: 1,
                    is_mount_point: false,
                    ..self.describe(Path::new(""), found)
                }
            }
        };
        self.give(call, status, form)
    }

    /// A file that has been removed is as it was last seen.
    pub(super) fn status_of_open(&mut self, call: &Call, file: u64, form: Form) -> Handled {
        let now = self
            .current_path(&self.files[&file])
            .and_then(|path| Some((self.tree.fs.metadata(&path).ok()?, path)));
        match now
            .map(|(found, path)| self.describe(&path, found))
            .or(self.files[&file].status)
        {
            Some(status) => self.give(call, status, form),
            None => Ok(Verdict::Pass),
        }
    }

    fn give(&self, call: &Call, status: Status, form: Form) -> Handled {
        let Status {
            inode,
            mode,
            owner: [uid, gid],
            links,
            mount,
            magic,
            ..
        } = status;
        let time = self.born;
        match form {
            Form::Stat(address) => {
                let device = libc::makedev(0, mount as u32);
                call.write_words(
                    address,
                    &[
                        device,
                        inode,
                        links,
                        mode | uid << 32,
                        gid,
                        0,
                        0,
                        4096,
                        0,
                        time,
                        0,
                        time,
                        0,
                        time,
                        0,
                        0,
                        0,
                        0,
                    ],
                )
            }
            Form::Statx(address) => {
                const MOUNT_ROOT: u64 = 0x2000;
                const BASIC_AND_MOUNT_ID: u64 = 0x17ff;
                let attributes = if status.is_mount_point { MOUNT_ROOT } else { 0 };
                let start = [
                    BASIC_AND_MOUNT_ID | 4096 << 32,
                    attributes,
                    links | uid << 32,
                    gid | mode << 32,
                    inode,
                    0,
                    0,
                    MOUNT_ROOT,
                ];
                call.write_words(
                    address,
                    &[
                        &start[..],
                        &[time, 0, 0, 0, time, 0, time, 0, 0, mount << 32, mount],
                        &[0; 13],
                    ]
                    .concat(),
                )
            }
            Form::Statfs(address) => {
                const VALID_NOSUID_NODEV_NOEXEC_RELATIME: u64 = 0x102e;
                let flags = VALID_NOSUID_NODEV_NOEXEC_RELATIME
                    | u64::from(magic == libc::TMPFS_MAGIC as u64);
                call.write_words(
                    address,
                    &[magic, 4096, 0, 0, 0, 0, 0, 0, 255, 4096, flags, 0, 0, 0, 0],
                )
            }
            Form::Handle(handle, mount_id) => {
                const KERNFS: u64 = 0xfe;
                if u32::from_le_bytes(call.read(handle, 4)?.as_chunks().0[0]) < 8 {
                    return call
                        .write(handle, &8u32.to_le_bytes())
                        .and(Err(Halt::Errno(libc::EOVERFLOW)));
                }
                call.write_words(handle, &[8 | KERNFS << 32, inode])
                    .and(call.write(mount_id, &(mount as u32).to_le_bytes()))
            }
        }
        .map(|()| Verdict::Return(0))
    }

    pub(super) fn check_access(&mut self, call: &Call, path: &Path, wanted: i32) -> Handled {
        let found = self.tree.stat(path).map_err(Halt::Errno)?;
        let [uid, gid] = self.members[&call.tid].identity.effective();
        let granted = match uid {
            0 => 6 | u32::from(found.is_dir || found.mode & 0o111 != 0),
            _ if uid == found.uid => found.mode >> 6,
            _ => found.mode >> if gid == found.gid { 3 } else { 0 },
        };
        if wanted & libc::W_OK != 0 && self.describe(path, found).magic == libc::TMPFS_MAGIC as u64
        {
            return Err(Halt::Errno(libc::EROFS));
        }
        if wanted as u32 & !granted & 7 == 0 {
            Ok(Verdict::Return(0))
        } else {
            Err(Halt::Errno(libc::EACCES))
        }
    }
}
