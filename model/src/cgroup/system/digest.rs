//! A hash of the world, without its history.

use std::collections::BTreeMap;

use super::System;
use super::open_files::FileNumber;
use crate::machine::fingerprint;

impl System {
    /// Two worlds with the same digest answer every later call alike. Of its open files, only those that are `held` count,
    /// in that order. `None` while a fault has yet to run its course.
    pub fn digest(&self, held: &[FileNumber]) -> Option<u64> {
        let is_plain = self.deadline().is_none()
            && !self.disturbances.has_stuck_threads()
            && self.device_filters.is_unused()
            && self.record_locks.is_empty();
        if !is_plain {
            return None;
        }
        let mut files = Vec::new();
        for number in held {
            let handle = self.files[*number].handle;
            let description = handle.and_then(|handle| self.fs.descriptions.get(&handle));
            let first_listed = handle.and_then(|handle| self.disturbances.first_listed(handle));
            let first_duplicate = held.iter().position(|other| other == number);
            files.push(fingerprint((
                self.files.digest(*number),
                self.inodes
                    .get(self.files.inode(*number))
                    .map(|inode| inode.status.metadata),
                description,
                first_listed,
                first_duplicate,
            )));
        }
        // A handle's number depends on how many files have been opened before.
        let mut fs = self.fs.clone();
        for handle in self.files.handles() {
            let _ = fs.close(handle);
        }
        // A run that reads them is not compared.
        fs.forget_times();
        let live_parents = BTreeMap::from_iter(
            self.parents
                .iter()
                .filter(|(child, _)| fs.task_state(**child).is_some()),
        );
        let tasks = (live_parents, &self.departed);
        Some(fingerprint((
            &fs,
            files,
            tasks,
            self.folders.digest(),
            &self.attributes,
            self.disturbances.have_been_busy(),
            &self.claims,
        )))
    }
}
