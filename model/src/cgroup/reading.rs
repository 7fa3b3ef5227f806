//! Reads. The kernel makes a file's text record by record into a buffer of one page, and hands out
//! what is left there before it looks at the cgroup again.

use std::path::Path;

use super::descriptions::{Access, Description, Handle, IS_CGROUP, REVOKED};
use super::errno::{EBADF, EINVAL, Result};
use super::files::{FileId, Private, Read};
use super::paths::Node;
use super::remains::pin_of;
use super::state::{Cgroupfs, Id};
use super::text::PAGE;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Buffer {
    unread: Vec<u8>,
    /// Of the next record.
    index: u64,
    /// The position in the file of the first unread byte.
    position: u64,
}

impl Cgroupfs {
    /// Opens a file, reads all of it at one moment, and closes it.
    pub fn read(&mut self, path: impl AsRef<Path>) -> Result<Vec<u8>> {
        let Node::File(id, file) = self.may_open(path.as_ref(), Access::Read)? else {
            return Err(IS_CGROUP);
        };
        let Read::List(list) = file.read else {
            return self.show(id, file, &Private::default());
        };
        let pids = self.list(id, list)?;
        self.catch_up();
        Ok(pids
            .into_iter()
            .map(|pid| self.list_line(id, pid))
            .collect::<String>()
            .into_bytes())
    }

    /// Reads a whole file as text, as [`Self::read`] does. Bytes that are not UTF-8, which only `release_agent` can
    /// hold, are replaced.
    pub fn read_to_string(&mut self, path: impl AsRef<Path>) -> Result<String> {
        self.read(path)
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Reads at most `len` bytes from an open file, as `read` does, and none at its end. A long list comes about a page
    /// at a time.
    pub fn read_from(&mut self, handle: Handle, len: usize) -> Result<Vec<u8>> {
        let mut description = self.description(handle)?.clone();
        EBADF.when(
            matches!(description.access, Access::Write | Access::Create),
            "the file is not open for reading",
        )?;
        if description.is_dir {
            return Err(IS_CGROUP);
        }
        let bytes = if len == 0 {
            Ok(Vec::new())
        } else {
            self.read_chunk(&mut description, len)
        };
        description.position += bytes.as_ref().map_or(0, |bytes| bytes.len() as u64);
        description.buffer.position = if bytes.is_ok() && len > 0 {
            description.position
        } else {
            description.buffer.position
        };
        let came_to = description.cursor.came_to.take();
        *self.description_mut(handle) = description;
        if let Some(task) = came_to {
            self.unpin(pin_of(handle));
            if let Some(task) = task {
                self.pin(pin_of(handle), self.tasks[&task].cgroups);
            }
        }
        self.catch_up();
        bytes
    }

    fn read_chunk(&mut self, description: &mut Description, len: usize) -> Result<Vec<u8>> {
        if description.position == 0 || description.position != description.buffer.position {
            description.buffer = Buffer::default();
            self.skip_to_position(description)
                .inspect_err(|_| description.buffer = Buffer::default())?;
            description.buffer.position = description.position;
        }
        let take = |buffer: &mut Buffer, len: usize| {
            Vec::from_iter(buffer.unread.drain(..len.min(buffer.unread.len())))
        };
        let mut bytes = take(&mut description.buffer, len);
        if description.buffer.unread.is_empty() {
            // This happens even if the reader wants no more, so the next record is from now.
            match self.fill(description, len - bytes.len()) {
                Err(refusal) if bytes.is_empty() => return Err(refusal),
                _ => bytes.extend(take(&mut description.buffer, len - bytes.len())),
            }
        }
        Ok(bytes)
    }

    fn fill(&mut self, description: &mut Description, wanted: usize) -> Result<()> {
        let mut next = self.first_record(description)?;
        while let Some(record) = next {
            let unread = &mut description.buffer.unread;
            if !unread.is_empty()
                && (unread.len() >= wanted || unread.len() + record.len() >= PAGE as usize)
            {
                break;
            }
            unread.extend(record);
            next = self.next_record(description);
        }
        Ok(())
    }

    fn skip_to_position(&mut self, description: &mut Description) -> Result<()> {
        let mut left = description.position as usize;
        let mut next = if left > 0 {
            self.first_record(description)?
        } else {
            None
        };
        while let Some(record) = next.filter(|_| left > 0) {
            description.buffer.unread = record.get(left..).unwrap_or_default().to_vec();
            left = left.saturating_sub(record.len());
            next = self.next_record(description);
        }
        Ok(())
    }

    fn first_record(&mut self, description: &mut Description) -> Result<Option<Vec<u8>>> {
        let (id, file) = description.file.ok_or(REVOKED)?;
        let Description {
            buffer,
            cursor,
            private,
            notified,
            ..
        } = description;
        let record = match file.read {
            Read::List(list) => self
                .start_list(id, list, cursor, &mut buffer.index)?
                .map(|pid| self.list_line(id, pid).into_bytes()),
            _ if buffer.index > 0 => None,
            _ => {
                *notified = false;
                Some(self.show(id, file, private)?)
            }
        };
        *notified &= record.is_none();
        Ok(record)
    }

    fn next_record(
        &self,
        Description {
            file,
            buffer,
            cursor,
            ..
        }: &mut Description,
    ) -> Option<Vec<u8>> {
        let (id, file) = (*file)?;
        let Read::List(list) = file.read else {
            buffer.index += 1;
            return None;
        };
        self.continue_list(id, list, cursor, &mut buffer.index)
            .map(|pid| self.list_line(id, pid).into_bytes())
    }

    fn show(&self, id: Id, file: FileId, private: &Private) -> Result<Vec<u8>> {
        match file.read {
            Read::Nothing | Read::List(_) => Err(EINVAL.because("the file cannot be read")),
            Read::Text(show) => Ok(show(self, id).into_bytes()),
            Read::Bytes(show) => Ok(show(self, id)),
            Read::Counters(view) => Ok(self.show_counters(id, file, view, private).into_bytes()),
        }
    }
}
