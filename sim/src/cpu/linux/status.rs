//! What `stat` says of a file, in each of its layouts.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use understudy_model::cpu::Cpu;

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

    /// `struct stat`, or on a 32-bit CPU `stat64`.
    pub fn stat(&self, cpu: Cpu) -> Record {
        let word = cpu.word_size() as usize;
        let layout = StatLayout::of(cpu);
        let mut record = Record::new(layout.len, cpu.byte_order());
        if matches!(cpu, Cpu::Arm | Cpu::I386) {
            record.set(12, 4, self.inode);
        }
        record.set(layout.inode, 8, self.inode);
        record.set(layout.mode, 4, self.mode);
        record.set(layout.links, layout.long_len, self.links);
        record.set(layout.user, 4, self.user);
        record.set(layout.user + 4, 4, self.group);
        record.set(layout.size, 8, self.len);
        record.set(layout.size + 8, layout.long_len, BLOCK_LEN);
        record.set(layout.blocks, 8, self.blocks());
        for time in [0, 2 * word, 4 * word].map(|offset| layout.blocks + 8 + offset) {
            record.set(time, word, self.modified.as_secs());
            record.set(time + word, word, self.modified.subsec_nanos());
        }
        record
    }

    /// `struct statx`.
    pub fn statx(&self, cpu: Cpu) -> Record {
        let mut record = Record::new(256, cpu.byte_order());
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

/// The offsets in each CPU's `asm/stat.h`.
struct StatLayout {
    len: usize,
    inode: usize,
    mode: usize,
    links: usize,
    user: usize,
    size: usize,
    blocks: usize,
    /// Bytes in `st_nlink` and `st_blksize`.
    long_len: usize,
}

impl StatLayout {
    const GENERIC: Self = Self {
        len: 128,
        inode: 8,
        mode: 16,
        links: 20,
        user: 24,
        size: 48,
        blocks: 64,
        long_len: 4,
    };

    fn of(cpu: Cpu) -> Self {
        match cpu {
            Cpu::Aarch64 | Cpu::Riscv64 => Self::GENERIC,
            Cpu::Arm => Self {
                len: 104,
                inode: 96,
                ..Self::GENERIC
            },
            Cpu::Ppc32 => Self {
                len: 104,
                ..Self::GENERIC
            },
            Cpu::I386 => Self {
                len: 96,
                inode: 88,
                size: 44,
                blocks: 56,
                ..Self::GENERIC
            },
            Cpu::X86_64 | Cpu::Ppc64 | Cpu::Ppc64Le => Self {
                len: 144,
                links: 16,
                mode: 24,
                user: 28,
                long_len: 8,
                ..Self::GENERIC
            },
        }
    }
}

/// `struct statfs`, or `statfs64`, of a file system that no program treats specially.
pub fn file_system(cpu: Cpu, is_wide: bool) -> Record {
    const TMPFS_MAGIC: u64 = 0x0102_1994;
    let word = cpu.word_size() as usize;
    let count_len = if is_wide { 8 } else { word };
    let name_len_max = 2 * word + 5 * count_len + 8;
    let mut record = Record::new(name_len_max + 7 * word, cpu.byte_order());
    record.set(0, word, TMPFS_MAGIC);
    record.set(word, word, BLOCK_LEN);
    for index in 0..5 {
        record.set(2 * word + index * count_len, count_len, 1_u64 << 20);
    }
    record.set(name_len_max, word, 255_u64);
    record.set(name_len_max + word, word, BLOCK_LEN);
    record
}
