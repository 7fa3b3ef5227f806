//! The file and the device buffer of a task, for a helper in Rust.

use std::io::{self, Read, Seek, SeekFrom};

use super::super::codes::{cuda, posix};
use super::{Answer, DeviceDigest, FileDigest, ReadFault};

/// The bytes from `offset` on of every file and buffer. No chunk repeats another.
pub fn contents(offset: u64, into: &mut [u8]) {
    for (byte, index) in into.iter_mut().zip(offset..) {
        *byte = ((index as u32 + 1).wrapping_mul(2_654_435_761) >> 24) as u8;
    }
}

/// A file in memory whose reads have the task's [`ReadFault`]. Seeking to its end gives its original size, even if it
/// has been truncated.
pub struct SimulatedFile {
    len: u64,
    fault: Option<ReadFault>,
    position: u64,
}

impl FileDigest {
    /// Opens the task's simulated file. It fails with `NotFound` if the task has no file.
    pub fn open(&self) -> io::Result<SimulatedFile> {
        Ok(SimulatedFile {
            len: self.len.ok_or(io::ErrorKind::NotFound)?,
            fault: self.fault,
            position: 0,
        })
    }
}

impl Read for SimulatedFile {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let end = match self.fault {
            Some(ReadFault::Error(at)) if at == self.position && at < self.len => {
                return Err(io::Error::from_raw_os_error(posix::EIO));
            }
            Some(ReadFault::Error(at)) if at > self.position => at,
            Some(ReadFault::Truncated(at)) => at,
            Some(ReadFault::Short(len)) => self.position.saturating_add(len),
            _ => self.len,
        };
        let len = end
            .min(self.len)
            .saturating_sub(self.position)
            .min(into.len() as u64);
        contents(self.position, &mut into[..len as usize]);
        self.position += len;
        Ok(len as usize)
    }
}

impl Seek for SimulatedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.len.checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position
            .filter(|at| i64::try_from(*at).is_ok())
            .ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// A simulated buffer in GPU memory, which [`DeviceDigest::with_device`] lends to a helper.
pub struct Device {
    len: u64,
    failing_byte: Option<u64>,
    was_left: bool,
}

impl Device {
    /// Fills `into` with the bytes at `offset`, as `cudaMemcpy` does. If the range leaves the buffer or includes the
    /// task's failing byte, it returns CUDA's error code and leaves `into` unchanged.
    pub fn copy(&mut self, offset: u64, into: &mut [u8]) -> Result<(), i32> {
        let end = offset.saturating_add(into.len() as u64);
        if end > self.len {
            self.was_left = true;
            return Err(cuda::INVALID_VALUE);
        }
        if self
            .failing_byte
            .is_some_and(|byte| (offset..end).contains(&byte))
        {
            return Err(cuda::UNKNOWN);
        }
        contents(offset, into);
        Ok(())
    }
}

impl DeviceDigest {
    /// Calls `helper` with the task's buffer, and turns its digest into an [`Answer`], where `None` is a reported
    /// error. The answer also records whether the helper tried to copy from outside the buffer.
    pub fn with_device<D: AsRef<[u8]>>(
        &self,
        helper: impl FnOnce(&mut Device) -> Option<D>,
    ) -> Answer {
        let mut device = Device {
            len: self.len,
            failing_byte: self.failing_byte,
            was_left: false,
        };
        let answer = helper(&mut device).map(Answer::digest).unwrap_or_default();
        Answer {
            reads_outside: device.was_left,
            ..answer
        }
    }
}
