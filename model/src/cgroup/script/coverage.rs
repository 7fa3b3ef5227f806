//! What generated operations have reached.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::{Discriminant, discriminant};

use super::perform::Contact;
use super::{Op, Outcome};
use crate::cgroup::errno::{self, Errno};
use crate::cgroup::files::{self, Read};
use crate::cgroup::{Cgroupfs, World};

/// Counts each kind of operation, on each file, for each rule that refused it.
#[derive(Clone, Default)]
pub struct Coverage {
    counts: HashMap<(Discriminant<Op>, Contact), u64>,
    /// For each file, whether it has been read and whether a write has been taken or refused for its text.
    files: BTreeMap<files::FileId, (bool, bool)>,
    errnos: BTreeSet<Errno>,
}

/// A run's coverage, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reach {
    /// The files that were read if they can be, and written if they can be.
    pub files: Vec<String>,
    /// The world's other files.
    pub files_missed: Vec<String>,
    /// The errors that were answered.
    pub errnos: Vec<String>,
    /// The model's other errors. Some belong to another layout.
    pub errnos_missed: Vec<String>,
}

impl Coverage {
    pub(super) fn count_of(&self, op: &Op, contact: Contact) -> u64 {
        self.counts
            .get(&(discriminant(op), contact))
            .copied()
            .unwrap_or(0)
    }

    pub(super) fn record(&mut self, op: &Op, contact: Contact, outcome: &Outcome) {
        *self.counts.entry((discriminant(op), contact)).or_default() += 1;
        let errno = if let Outcome::Errno(errno) = outcome {
            Some(*errno)
        } else {
            None
        };
        self.errnos.extend(errno);
        if let Some((read, written)) = contact.file.map(|file| self.files.entry(file).or_default())
        {
            *read |= matches!(op, Op::Read(_) | Op::ReadFrom(..)) && errno.is_none();
            *written |= matches!(op, Op::Write(..) | Op::WriteTo(..))
                && ![Some(errno::EACCES), Some(errno::EBADF)].contains(&errno);
        }
    }

    /// Measures it against all that a world has.
    pub fn reach(&self, world: &World) -> Reach {
        let (fs, mut reach) = (Cgroupfs::new(world.clone()), Reach::default());
        let exists = |file: &files::FileId| {
            fs.machine.mounts.iter().any(|mount| {
                let version = if mount.is_v2() {
                    files::Version::V2
                } else {
                    files::Version::V1
                };
                file.controller
                    .is_none_or(|controller| mount.controllers.has(controller))
                    && [true, false]
                        .iter()
                        .any(|is_root| file.exists_in(version, world.kernel, *is_root))
            })
        };
        for file in files::all().filter(exists) {
            let is_reached = self.files.get(&file).is_some_and(|(read, written)| {
                (*read || matches!(file.read, Read::Nothing)) && (*written || file.write.is_none())
            });
            if is_reached {
                &mut reach.files
            } else {
                &mut reach.files_missed
            }
            .push(file.name.into());
        }
        for (errno, name) in errno::NAMED {
            if self.errnos.contains(errno) {
                &mut reach.errnos
            } else {
                &mut reach.errnos_missed
            }
            .push((*name).into());
        }
        reach
    }
}
