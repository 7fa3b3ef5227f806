//! Each mount of a simulated hierarchy is really an empty tmpfs. The kernel binds, moves, copies and unmounts it like any
//! other, and its size says what it stands for.

use rustix::fs::StatFs;

/// The size in blocks of a cover, which the others count on from. None has room for a file.
const FIRST_SIZE: u64 = 0x5000;
const BLOCK_KIB: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StandIn {
    /// It hides one of the host's hierarchies.
    Forbidden,
    /// With its position among the [`StandIns`].
    Mount(usize),
}

impl StandIn {
    /// The position of that which programs find at the mount point.
    pub const FIRST: usize = 0;

    fn of_size(blocks: u64) -> Option<Self> {
        Some(match blocks.checked_sub(FIRST_SIZE)? {
            0 => Self::Forbidden,
            offset => Self::Mount(offset as usize - 1),
        })
    }

    pub fn described_by(found: &StatFs) -> Option<Self> {
        if found.f_type != libc::TMPFS_MAGIC || found.f_files != 1 {
            return None;
        }
        Self::of_size(found.f_blocks)
    }

    /// From the options that a table of mounts shows.
    pub fn listed_with(options: &[u8]) -> Option<Self> {
        let mut options = str::from_utf8(options).ok()?.split(',');
        let size = options.find_map(|option| option.strip_prefix("size=")?.strip_suffix('k'))?;
        Self::of_size(size.parse::<u64>().ok()? / BLOCK_KIB)
    }

    /// Those to mount it with, each as a key and a value.
    pub fn options(self) -> [(&'static str, String); 3] {
        let blocks = match self {
            Self::Forbidden => FIRST_SIZE,
            Self::Mount(index) => FIRST_SIZE + 1 + index as u64,
        };
        [
            ("nr_blocks", blocks.to_string()),
            ("nr_inodes", "1".into()),
            ("mode", "555".into()),
        ]
    }

    pub fn joined_options(self) -> String {
        let options = self.options().map(|(key, value)| format!("{key}={value}"));
        options.join(",")
    }
}

/// For each after the first, the number of the directory that it shows.
#[derive(Clone, Default)]
pub struct StandIns(Vec<u64>);

impl StandIns {
    /// `None` for the top of the tree.
    pub fn root_of(&self, index: usize) -> Option<u64> {
        self.0.get(index.checked_sub(1)?).copied()
    }

    /// One that shows a directory.
    pub fn showing(&mut self, folder: u64) -> StandIn {
        let known = self.0.iter().position(|other| *other == folder);
        if known.is_none() {
            self.0.push(folder);
        }
        StandIn::Mount(known.map_or(self.0.len(), |position| position + 1))
    }
}
