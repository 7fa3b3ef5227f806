//! What `stat` says of a file, in each of its layouts.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use understudy_model::frames::Arch;

use super::identity::owner;
use super::kernel::Record;

const BLOCK_LEN: u64 = 4096;
/// Sets the inodes of what a program makes apart from the host's.
const MADE_INODES: u64 = 0xfff0_0000;

/// Reading a file changes its access time on the host, so all three times are that of the last change.
#[derive(Clone, Copy)]
pub struct Status {
    pub mode: u32,
    pub len: u64,
    /// The loader tells libraries apart by it.
    pub inode: u64,
    pub links: u64,
    pub user: u32,
    pub group: u32,
    pub modified: Duration,
}

impl From<Metadata> for Status {
    fn from(metadata: Metadata) -> Self {
        let seconds = metadata.mtime().max(0) as u64;
        Self {
            mode: metadata.mode(),
            len: metadata.len(),
            // A 32-bit program may refuse a larger number.
            inode: (metadata.ino() ^ metadata.ino() >> 32 ^ metadata.dev() << 24) & 0xffff_ffff,
            links: metadata.nlink(),
            user: metadata.uid(),
            group: metadata.gid(),
            modified: Duration::new(seconds, metadata.mtime_nsec() as u32),
        }
    }
}

impl Status {
    /// Of the `number`th thing that the program has made.
    pub fn made(mode: u32, number: u64, now: Duration) -> Self {
        let (user, group) = owner();
        Self {
            mode,
            len: 0,
            inode: MADE_INODES + number,
            links: 1,
            user,
            group,
            modified: now,
        }
    }

    /// `S_IFREG`, `S_IFDIR` and so on.
    pub fn kind(&self) -> u32 {
        self.mode & libc::S_IFMT
    }

    /// In units of 512 bytes.
    fn blocks(&self) -> u64 {
        if self.kind() == libc::S_IFLNK {
            0
        } else {
            self.len.div_ceil(BLOCK_LEN) * 8
        }
    }

    /// `struct stat`, or ARM's `stat64`.
    pub fn stat(&self, arch: Arch) -> Record {
        let word = arch.word_size() as usize;
        let (len, inode, mode, links, user) = match arch {
            Arch::Aarch64 => (128, 8, 16, 20, 24),
            Arch::Arm => (104, 96, 16, 20, 24),
            _ => (144, 8, 24, 16, 28),
        };
        let mut record = Record::new(len);
        if arch == Arch::Arm {
            record.set(12, 4, self.inode);
        }
        record.set(inode, 8, self.inode);
        record.set(mode, 4, self.mode);
        record.set(links, 4, self.links);
        record.set(user, 4, self.user);
        record.set(user + 4, 4, self.group);
        record.set(48, 8, self.len);
        record.set(56, 4, BLOCK_LEN);
        record.set(64, 8, self.blocks());
        for time in [72, 72 + 2 * word, 72 + 4 * word] {
            record.set(time, word, self.modified.as_secs());
            record.set(time + word, word, self.modified.subsec_nanos());
        }
        record
    }

    /// `struct statx`.
    pub fn statx(&self) -> Record {
        let mut record = Record::new(256);
        record.set(0, 4, libc::STATX_BASIC_STATS);
        record.set(4, 4, BLOCK_LEN);
        record.set(16, 4, self.links);
        record.set(20, 4, self.user);
        record.set(24, 4, self.group);
        record.set(28, 2, self.mode);
        record.set(32, 8, self.inode);
        record.set(40, 8, self.len);
        record.set(48, 8, self.blocks());
        for time in [64, 96, 112] {
            record.set(time, 8, self.modified.as_secs());
            record.set(time + 8, 4, self.modified.subsec_nanos());
        }
        record
    }
}

/// `struct statfs`, or `statfs64`, of a file system that no program treats specially.
pub fn file_system(arch: Arch, is_wide: bool) -> Record {
    const TMPFS_MAGIC: u64 = 0x0102_1994;
    let word = arch.word_size() as usize;
    let count_len = if is_wide { 8 } else { word };
    let name_len_max = 2 * word + 5 * count_len + 8;
    let mut record = Record::new(name_len_max + 7 * word);
    record.set(0, word, TMPFS_MAGIC);
    record.set(word, word, BLOCK_LEN);
    for index in 0..5 {
        record.set(2 * word + index * count_len, count_len, 1_u64 << 20);
    }
    record.set(name_len_max, word, 255_u64);
    record.set(name_len_max + word, word, BLOCK_LEN);
    record
}
