//! Notices when a run has changed the launcher's mount namespace, which the next run would start in.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use super::Mounts;
use super::ptrace::Tracee;

pub struct Leftovers {
    /// It has `POLLPRI` once after a change.
    mount_table: File,
    /// With how many files it had room for at the start.
    private_folder: Option<(PathBuf, u64)>,
    have_been_seen: bool,
}

impl Leftovers {
    pub fn watch(launcher: Tracee, mounts: &Mounts) -> io::Result<Self> {
        let mut private_folder = None;
        if let Some(folder) = &mounts.private {
            let path = format!(
                "/proc/{}/root{}",
                launcher.id(),
                folder.path.to_string_lossy()
            );
            let room = rustix::fs::statfs(&path)?.f_ffree;
            private_folder = Some((path.into(), room));
        }
        Ok(Self {
            mount_table: File::open(format!("/proc/{}/mounts", launcher.id()))?,
            private_folder,
            have_been_seen: false,
        })
    }

    pub fn are_any(&mut self) -> bool {
        let mut table = [PollFd::new(&self.mount_table, PollFlags::PRI)];
        let has_mounted = retry_on_intr(|| poll(&mut table, Some(&Timespec::default()))) != Ok(0);
        let has_made_files = self.private_folder.as_ref().is_some_and(|(path, room)| {
            !rustix::fs::statfs(path).is_ok_and(|found| found.f_ffree == *room)
        });
        self.have_been_seen |= has_mounted || has_made_files;
        self.have_been_seen
    }
}
