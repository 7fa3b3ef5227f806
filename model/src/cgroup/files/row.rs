//! What a table says about one file.

use std::borrow::Cow;

use super::{FileId, Version};
use crate::cgroup::controller::Controller;
use crate::cgroup::counters::View;
use crate::cgroup::descriptions::Opener;
use crate::cgroup::errno::Result;
use crate::cgroup::listing::List;
use crate::cgroup::permissions::{Attributes, Owner};
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::text::PAGE;
use crate::cgroup::usage::Trigger;
use crate::cgroup::world::Kernel;

#[derive(Clone, Copy)]
pub enum Read {
    Nothing,
    List(List),
    Text(fn(&Cgroupfs, Id) -> String),
    Bytes(fn(&Cgroupfs, Id) -> Vec<u8>),
    Counters(View),
}

/// One call of `write`.
pub struct Write<'a> {
    pub id: Id,
    pub file: FileId,
    /// Up to the first NUL byte.
    pub text: &'a [u8],
    pub position: u64,
    pub opener: &'a Opener,
    pub private: &'a mut Private,
}

/// What a file keeps for one open description.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Private {
    pub trigger: Option<Trigger>,
    /// The peak since a write reset it.
    pub peak: Option<u64>,
}

type Accept = fn(&mut Cgroupfs, &mut Write) -> Result<()>;
/// The keys of the counters that a test can set, with spaces between them.
type Keys = fn(&Cgroupfs, Id) -> Cow<'static, str>;

#[derive(Clone, Copy)]
pub struct File {
    pub name: &'static str,
    pub hash: u32,
    pub version: Version,
    pub controller: Option<Controller>,
    pub read: Read,
    pub write: Option<Accept>,
    pub len_max: usize,
    pub keys: Option<Keys>,
    pub is_pressure: bool,
    pub(super) mode: Option<u16>,
    pub(super) since: Kernel,
    pub(super) before: Option<Kernel>,
    pub(super) in_root: bool,
    pub(super) in_children: bool,
}

/// A file of every cgroup but the root, in every kernel.
pub const fn file(name: &'static str) -> File {
    File {
        name,
        hash: 0,
        version: Version::V2,
        controller: None,
        read: Read::Nothing,
        write: None,
        len_max: PAGE as usize,
        keys: None,
        is_pressure: false,
        mode: None,
        since: Kernel::V5_10,
        before: None,
        in_root: false,
        in_children: true,
    }
}

/// A file of every cgroup.
pub const fn everywhere(name: &'static str) -> File {
    File {
        in_root: true,
        ..file(name)
    }
}

/// A file of the root alone.
pub const fn in_root(name: &'static str) -> File {
    File {
        in_children: false,
        ..everywhere(name)
    }
}

impl File {
    pub const fn since(self, since: Kernel) -> Self {
        Self { since, ..self }
    }

    pub const fn before(self, before: Kernel) -> Self {
        Self {
            before: Some(before),
            ..self
        }
    }

    pub const fn reads(self, read: Read) -> Self {
        Self { read, ..self }
    }

    pub const fn shows(self, show: fn(&Cgroupfs, Id) -> String) -> Self {
        self.reads(Read::Text(show))
    }

    pub const fn takes(self, accept: Accept) -> Self {
        Self {
            write: Some(accept),
            ..self
        }
    }

    pub const fn up_to(self, len_max: usize) -> Self {
        Self { len_max, ..self }
    }

    /// For a mode that does not follow from what the file allows.
    pub const fn mode(self, mode: u16) -> Self {
        Self {
            mode: Some(mode),
            ..self
        }
    }

    /// It has counters. Unless `shows` follows, it shows a line for each.
    pub const fn counts(self, keys: Keys) -> Self {
        Self {
            keys: Some(keys),
            ..self.viewing(View::Total)
        }
    }

    /// It is one counter.
    pub const fn counter(self) -> Self {
        self.counts(|_, _| "".into())
    }

    pub const fn viewing(self, view: View) -> Self {
        self.reads(Read::Counters(view))
    }

    pub fn exists_in(&self, version: Version, kernel: Kernel, is_root: bool) -> bool {
        let has_place = if is_root {
            self.in_root
        } else {
            self.in_children
        };
        has_place
            && self.version == version
            && kernel >= self.since
            && self.before.is_none_or(|end| kernel < end)
    }

    pub fn default_attributes(&self) -> Attributes {
        let readable = if matches!(self.read, Read::Nothing) {
            0
        } else {
            0o444
        };
        let mode = self
            .mode
            .unwrap_or(readable | self.write.map_or(0, |_| 0o200));
        Attributes {
            mode,
            owner: Owner::default(),
        }
    }
}
