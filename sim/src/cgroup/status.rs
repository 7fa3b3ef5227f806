//! What `stat` and its kin say, in the kernel's structures.

use linux_raw_sys::general::{self as kernel, stat, statfs64, statx, statx_timestamp};
use understudy_model::cgroup::credentials::IdKind;
use understudy_model::cgroup::system::open_files::Entrance;
use understudy_model::cgroup::system::{FileSystem, Status};

use super::server::Server;
use crate::process::syscall::StatusForm;
use crate::process::{Call, Halt, Handled, Memory, Plain, Verdict};

const BLOCK_LEN: u32 = 4096;
const NAME_LEN_MAX: u32 = 255;
/// Says that the other flags of a `statfs` are there.
const ST_VALID: u64 = 0x20;
const FILEID_KERNFS: u32 = 0xfe;

fn mode_of(status: &Status) -> u32 {
    let kind = match (status.metadata.is_dir, status.is_link) {
        (true, _) => libc::S_IFDIR,
        (_, true) => libc::S_IFLNK,
        _ => libc::S_IFREG,
    };
    kind | status.metadata.mode
}

fn as_stat(status: &Status, seconds: u64) -> stat {
    stat {
        st_dev: libc::makedev(0, status.mount),
        st_ino: status.inode,
        st_nlink: status.metadata.links as _,
        st_mode: mode_of(status),
        st_uid: status.metadata.uid,
        st_gid: status.metadata.gid,
        st_blksize: BLOCK_LEN as _,
        st_atime: seconds as _,
        st_mtime: seconds as _,
        st_ctime: seconds as _,
        ..Plain::zeroed()
    }
}

fn as_statx(status: &Status, entrance: &Entrance, seconds: u64) -> statx {
    let mount_root = u64::from(kernel::STATX_ATTR_MOUNT_ROOT);
    let time = statx_timestamp {
        tv_sec: seconds as i64,
        tv_nsec: 0,
        __reserved: 0,
    };
    statx {
        stx_mask: kernel::STATX_BASIC_STATS | kernel::STATX_MNT_ID,
        stx_blksize: BLOCK_LEN,
        stx_attributes: if status.is_mount_point { mount_root } else { 0 },
        stx_attributes_mask: mount_root,
        stx_nlink: status.metadata.links as u32,
        stx_uid: status.metadata.uid,
        stx_gid: status.metadata.gid,
        stx_mode: mode_of(status) as u16,
        stx_ino: status.inode,
        stx_atime: time,
        stx_ctime: time,
        stx_mtime: time,
        stx_dev_minor: status.mount,
        stx_mnt_id: entrance
            .elsewhere
            .as_ref()
            .map_or(status.mount.into(), |(_, id)| *id),
        ..Plain::zeroed()
    }
}

fn as_statfs(status: &Status, entrance: &Entrance) -> statfs64 {
    let (magic, mut read_only) = match status.file_system {
        FileSystem::Tmpfs => (kernel::TMPFS_MAGIC, libc::ST_RDONLY),
        FileSystem::CgroupV1 => (kernel::CGROUP_SUPER_MAGIC, 0),
        FileSystem::CgroupV2 => (kernel::CGROUP2_SUPER_MAGIC, 0),
        FileSystem::Proc => (kernel::PROC_SUPER_MAGIC, 0),
    };
    if entrance.is_read_only {
        read_only = libc::ST_RDONLY;
    }
    let flags = ST_VALID
        | libc::ST_NOSUID
        | libc::ST_NODEV
        | libc::ST_NOEXEC
        | libc::ST_RELATIME
        | read_only;
    statfs64 {
        f_type: magic.into(),
        f_bsize: BLOCK_LEN.into(),
        f_namelen: NAME_LEN_MAX.into(),
        f_frsize: BLOCK_LEN.into(),
        f_flags: flags as _,
        ..Plain::zeroed()
    }
}

pub fn give(
    server: &Server,
    call: &Call,
    mut status: Status,
    entrance: &Entrance,
    form: StatusForm,
) -> Handled {
    let namespace = server.credentials(call.tid)?.namespace;
    let fs = &server.system.fs;
    status.metadata.uid = fs.inner_id(namespace, IdKind::User, status.metadata.uid);
    status.metadata.gid = fs.inner_id(namespace, IdKind::Group, status.metadata.gid);
    let seconds = server.hardware.boot_date;
    match form {
        StatusForm::Stat(address) => call.put(address, as_stat(&status, seconds))?,
        StatusForm::Statx(address) => call.put(address, as_statx(&status, entrance, seconds))?,
        StatusForm::Statfs(address) => call.put(address, as_statfs(&status, entrance))?,
        StatusForm::Handle { handle, mount_id } => {
            // A `file_handle` has its length, its type, and then its bytes.
            let len = size_of_val(&status.inode) as u32;
            let room: u32 = call.get(handle)?;
            call.put(handle, len)?;
            if room < len {
                return Err(Halt::Errno(libc::EOVERFLOW));
            }
            call.put(handle + 4, FILEID_KERNFS)?;
            call.put(handle + 8, status.inode)?;
            call.put(mount_id, status.mount)?;
        }
    }
    Ok(Verdict::Return(0))
}
