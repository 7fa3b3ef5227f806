use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create};

use crate::error::{Context, Result};

/// A file in memory for a program's stream. Unlike a pipe, it never makes the program wait.
pub struct Capture(File);

impl Capture {
    pub fn new() -> Result<Self> {
        let file = memfd_create("understudy", MemfdFlags::CLOEXEC)
            .and_then(|file| fcntl_setfl(&file, OFlags::APPEND).map(|()| file));
        file.map(|file| Self(file.into()))
            .context("cannot capture a program's output")
    }

    pub fn stream(&self) -> Result<Option<Arc<OwnedFd>>> {
        self.0
            .try_clone()
            .map(|file| Some(Arc::new(file.into())))
            .context("cannot capture a program's output")
    }

    pub fn len(&self) -> u64 {
        self.0.metadata().map_or(0, |found| found.len())
    }

    /// At most this many of the last bytes.
    pub fn tail(&self, len: u64) -> Vec<u8> {
        let whole = self.len();
        let mut bytes = vec![0; whole.min(len) as usize];
        let read = self
            .0
            .read_at(&mut bytes, whole.saturating_sub(len))
            .unwrap_or(0);
        bytes.truncate(read);
        bytes
    }

    /// Replaces the contents, to be read from their start.
    pub fn refill(&self, bytes: &[u8]) -> Result<()> {
        use std::io::{Seek, Write};
        self.0
            .set_len(0)
            .and_then(|()| (&self.0).write_all(bytes))
            .and_then(|()| (&self.0).rewind())
            .context("cannot reset a program's stream")
    }
}
