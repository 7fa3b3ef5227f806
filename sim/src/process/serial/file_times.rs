//! The virtual times of the host's files that a run has changed. The files themselves keep real ones.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use linux_raw_sys::general::{stat, statx, statx_timestamp};

use super::waits::FileId;
use crate::process::syscall::StatusForm;
use crate::process::{Handled, Memory};

/// The kernel stamps files by a clock that lags by up to a tick, and some file systems round down to two seconds.
const STAMP_LAG_MAX: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Contents,
    /// Its mode, its owner or its names.
    Status,
}

#[derive(Clone, Copy)]
struct Times {
    first_change: Duration,
    modified: Option<Duration>,
    changed: Duration,
}

#[derive(Clone)]
pub struct FileTimes {
    files: HashMap<FileId, Times>,
    real_start: Duration,
    changes: u64,
}

fn real_now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Default for FileTimes {
    fn default() -> Self {
        Self {
            files: HashMap::new(),
            real_start: real_now(),
            changes: 0,
        }
    }
}

impl FileTimes {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub fn has(&self, file: FileId) -> bool {
        self.files.contains_key(&file)
    }

    /// `date` is the reading of the virtual calendar.
    pub fn record(&mut self, file: FileId, change: Change, date: Duration) {
        self.changes += 1;
        let times = self.files.entry(file).or_insert(Times {
            first_change: date,
            modified: None,
            changed: date,
        });
        times.changed = date;
        if change == Change::Contents {
            times.modified = Some(date);
        }
    }

    /// The virtual time for one that the kernel has stamped during the run. Any other is as the program has set or found it.
    fn replacement(&self, seconds: i64, time: Option<Duration>) -> Option<Duration> {
        let stamped =
            self.real_start.saturating_sub(STAMP_LAG_MAX).as_secs()..=real_now().as_secs();
        time.filter(|_| u64::try_from(seconds).is_ok_and(|seconds| stamped.contains(&seconds)))
    }

    /// Corrects what the kernel has just written for a call.
    pub fn correct(&self, memory: &impl Memory, form: StatusForm) -> Handled<()> {
        match form {
            StatusForm::Stat(address) => {
                let mut status: stat = memory.get(address)?;
                let Some(times) = self.files.get(&(status.st_dev, status.st_ino)) else {
                    return Ok(());
                };
                for (seconds, nanoseconds, time) in [
                    (
                        &mut status.st_atime,
                        &mut status.st_atime_nsec,
                        times.modified,
                    ),
                    (
                        &mut status.st_mtime,
                        &mut status.st_mtime_nsec,
                        times.modified,
                    ),
                    (
                        &mut status.st_ctime,
                        &mut status.st_ctime_nsec,
                        Some(times.changed),
                    ),
                ] {
                    if let Some(time) = self.replacement(*seconds as i64, time) {
                        *seconds = time.as_secs() as _;
                        *nanoseconds = time.subsec_nanos().into();
                    }
                }
                memory.put(address, status)
            }
            StatusForm::Statx(address) => {
                let mut status: statx = memory.get(address)?;
                let device = rustix::fs::makedev(status.stx_dev_major, status.stx_dev_minor);
                let Some(times) = self.files.get(&(device, status.stx_ino)) else {
                    return Ok(());
                };
                let correct = |stamp: &mut statx_timestamp, time| {
                    if let Some(time) = self.replacement(stamp.tv_sec, time) {
                        stamp.tv_sec = time.as_secs() as i64;
                        stamp.tv_nsec = time.subsec_nanos();
                    }
                };
                correct(&mut status.stx_btime, Some(times.first_change));
                correct(&mut status.stx_atime, times.modified);
                correct(&mut status.stx_mtime, times.modified);
                correct(&mut status.stx_ctime, Some(times.changed));
                memory.put(address, status)
            }
            StatusForm::Statfs(_) | StatusForm::Handle { .. } => Ok(()),
        }
    }
}
