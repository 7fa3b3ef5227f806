//! Open files.

use std::path::Path;
use std::sync::Arc;

use super::credentials::Credentials;
use super::errno::*;
use super::files::{FileId, Private, Write};
use super::late::Step;
use super::listing::Cursor;
use super::namespaces::Namespace;
use super::paths::{Node, READ_ONLY};
use super::permissions::{READ, WRITE};
use super::reading::Buffer;
use super::remains::pin_of;
use super::state::{Cgroupfs, Id};

pub const REVOKED: Refusal = ENODEV.because("the file was removed after it was opened");
pub const IS_CGROUP: Refusal = EISDIR.because("that is a cgroup, not a file");

/// An open file, from [`Cgroupfs::open`]. Like a file descriptor, it may stand for another file once it has been
/// closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle(pub(crate) u32);

/// How a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Access {
    /// For reading only (`O_RDONLY`).
    Read,
    /// For writing only (`O_WRONLY`).
    Write,
    /// For reading and writing (`O_RDWR`).
    ReadWrite,
    /// `O_WRONLY | O_CREAT`, as a shell's `>` and `std::fs::write` open. A missing file gives `EACCES`.
    Create,
}

impl Access {
    fn needs(self) -> u16 {
        match self {
            Self::Read => READ,
            Self::Write | Self::Create => WRITE,
            Self::ReadWrite => READ | WRITE,
        }
    }
}

/// What a file remembers of the thread that has opened it. Writes are judged by this, and not by the writer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Opener {
    pub credentials: Arc<Credentials>,
    pub namespace: Option<Namespace>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Description {
    /// Nothing once the file has been removed, and for a directory.
    pub file: Option<(Id, FileId)>,
    pub is_dir: bool,
    pub len_max: usize,
    pub access: Access,
    pub opener: Opener,
    pub position: u64,
    pub buffer: Buffer,
    pub cursor: Cursor,
    /// Whether it has news that nobody has read.
    pub notified: bool,
    pub private: Private,
}

impl Cgroupfs {
    /// Opens an interface file, or a directory for reading. The handle stays open until [`Self::close`].
    pub fn open(&mut self, path: impl AsRef<Path>, access: Access) -> Result<Handle> {
        let handle = Handle(
            self.descriptions
                .get_max()
                .map_or(0, |(last, _)| last.0 + 1),
        );
        self.open_as(handle, path.as_ref(), access).map(|()| handle)
    }

    /// Closes a file that [`Self::open`] has opened. It fails if the handle is not open.
    pub fn close(&mut self, handle: Handle) -> Result<()> {
        if let Some((id, _)) = self.description(handle)?.file {
            self.drop_handle(id, handle);
        }
        self.descriptions.remove(&handle);
        self.catch_up();
        Ok(())
    }

    /// Opens a file that exists, writes the bytes in one call, and closes it.
    pub fn write(&mut self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<()> {
        let Node::File(id, file) = self.may_open(path.as_ref(), Access::Write)? else {
            return Err(IS_CGROUP);
        };
        let mut private = Private::default();
        self.deliver(
            Some((id, file)),
            file.len_max,
            (0, bytes.as_ref()),
            &self.opener(),
            &mut private,
        )
    }

    /// Writes to an open file, as `write` does. The file takes all of the bytes or none.
    pub fn write_to(&mut self, handle: Handle, bytes: impl AsRef<[u8]>) -> Result<()> {
        let Description {
            file,
            len_max,
            access,
            position,
            mut private,
            ..
        } = *self.description(handle)?;
        let opener = self.description(handle)?.opener.clone();
        EBADF.when(access == Access::Read, "the file is not open for writing")?;
        self.deliver(
            file,
            len_max,
            (position, bytes.as_ref()),
            &opener,
            &mut private,
        )?;
        if private.trigger.is_some() {
            self.watch_trigger(handle);
        }
        let description = self.description_mut(handle);
        description.private = private;
        description.position = description
            .position
            .saturating_add(bytes.as_ref().len() as u64);
        Ok(())
    }

    /// Sets an open file's position in bytes from its start, as `lseek` does. A read from position 0 generates the
    /// file's text anew.
    pub fn seek(&mut self, handle: Handle, position: u64) -> Result<()> {
        let description = self.description(handle)?;
        if description.file.is_none() && !description.is_dir && self.profile().seek_notices_removal
        {
            return Err(REVOKED);
        }
        EINVAL.when(
            position > i32::MAX as u64,
            "a position is at most 2,147,483,647",
        )?;
        self.description_mut(handle).position = position;
        Ok(())
    }

    /// Whether `poll` would give `POLLPRI`: the file has not been read since it was opened or since
    /// the kernel announced a change, or it has been removed. A file with a pressure trigger has it once that has fired.
    pub fn poll(&self, handle: Handle) -> Result<bool> {
        let description = self.description(handle)?;
        Ok(match description.file {
            None => !description.is_dir,
            Some((_, file)) if file.is_pressure => {
                let trigger = description.private.trigger;
                trigger.is_none_or(|trigger| trigger.has_fired)
            }
            Some(_) => description.notified,
        })
    }

    pub(crate) fn may_open(&self, path: &Path, access: Access) -> Result<Node> {
        let place = self.place(path)?;
        if access == Access::Create && place.is_plain() {
            if place.ends_in_slash {
                return Err(IS_CGROUP);
            }
            if self.occupant(&place)?.is_none() {
                EROFS.when(place.directory == Node::Top, READ_ONLY)?;
                return Err(EACCES.because("there is no such interface file, and none can be made"));
            }
        }
        let node = self.find(&place)?;
        if node.is_dir() && access != Access::Read {
            return Err(IS_CGROUP);
        }
        ENOTDIR.when(
            place.ends_in_slash && !node.is_dir(),
            "a file's path cannot end in a slash",
        )?;
        self.require(
            node,
            access.needs(),
            "the file's mode does not let the caller open it so",
        )
        .map(|()| node)
    }

    pub(crate) fn open_as(&mut self, handle: Handle, path: &Path, access: Access) -> Result<()> {
        let file = if let Node::File(id, file) = self.may_open(path, access)? {
            Some((id, file))
        } else {
            None
        };
        _ = self.close(handle);
        if let Some((id, _)) = file {
            self[id].handles.insert(handle);
            self.hold_namespace(self.opener().namespace);
        }
        let description = Description {
            file,
            is_dir: file.is_none(),
            len_max: file.map_or(0, |(_, file)| file.len_max),
            access,
            opener: self.opener(),
            position: 0,
            buffer: Buffer::default(),
            cursor: Cursor::default(),
            notified: true,
            private: Private::default(),
        };
        self.descriptions.insert(handle, Arc::new(description));
        Ok(())
    }

    pub(crate) fn opener(&self) -> Opener {
        let caller = &self.tasks[&self.caller];
        Opener {
            credentials: caller.credentials.clone(),
            namespace: caller.namespace,
        }
    }

    pub(crate) fn description(&self, handle: Handle) -> Result<&Description> {
        self.descriptions
            .get(&handle)
            .map(|description| &**description)
            .ok_or(EBADF.because("the file is not open"))
    }

    pub(crate) fn description_mut(&mut self, handle: Handle) -> &mut Description {
        Arc::make_mut(&mut self.descriptions[&handle])
    }

    fn deliver(
        &mut self,
        file: Option<(Id, FileId)>,
        len_max: usize,
        (position, bytes): (u64, &[u8]),
        opener: &Opener,
        private: &mut Private,
    ) -> Result<()> {
        E2BIG.when(
            bytes.len() > len_max,
            "that is more than the file takes in one write",
        )?;
        let (id, file) = file.ok_or(REVOKED)?;
        if bytes.is_empty() {
            return Ok(());
        }
        self.may_write_from(opener.namespace, id, file)?;
        let accept = file
            .write
            .ok_or(EINVAL.because("the file cannot be written"))?;
        let text = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
        let result = accept(
            self,
            &mut Write {
                id,
                file,
                text,
                position,
                opener,
                private,
            },
        );
        if result.is_ok() {
            self.apply_limits(id, file);
        }
        self.catch_up();
        result
    }

    /// Changes each description that is open on one of a cgroup's files.
    pub(crate) fn change_descriptions(
        &mut self,
        id: Id,
        name: &str,
        change: impl Fn(&mut Description),
    ) {
        for handle in &self[id].handles.clone() {
            if self.descriptions[handle]
                .file
                .is_some_and(|(_, file)| file.name == name)
            {
                change(Arc::make_mut(&mut self.descriptions[handle]));
            }
        }
    }

    pub(crate) fn notify(&mut self, id: Id, name: &str) {
        self.change_descriptions(id, name, |description| description.notified = true);
        if let Some(notices) = &mut self.notices {
            let position = notices.len();
            notices.entry((id, name.into())).or_insert(position);
        }
    }

    pub(crate) fn revoke_handles(&mut self, id: Id, goes: impl Fn(FileId) -> bool) {
        for handle in self[id].handles.clone() {
            if self.descriptions[&handle]
                .file
                .is_some_and(|(_, file)| goes(file))
            {
                self.description_mut(handle).file = None;
                self.drop_handle(id, handle);
            }
        }
    }

    fn drop_handle(&mut self, id: Id, handle: Handle) {
        self[id].handles.remove(&handle);
        self.unpin(pin_of(handle));
        self.forget_trigger(handle);
        self.release_namespace(self.descriptions[&handle].opener.namespace);
        if self[id].handles.is_empty() && self.pending.remove(&Step::ForgetLists(id)).is_some() {
            self[id].members.copies = Default::default();
        }
    }
}
