//! The six words of a call, and the shapes that several calls have in common.

use std::time::Duration;

use super::*;
use crate::process::{Handled, Memory};

pub struct Arguments<'a, M> {
    pub words: [u64; 6],
    pub memory: &'a M,
}

impl<M: Memory> Arguments<'_, M> {
    pub fn word(&self, index: usize) -> u64 {
        self.words[index]
    }

    pub fn int(&self, index: usize) -> i32 {
        self.words[index] as i32
    }

    pub fn has(&self, index: usize, flag: i32) -> bool {
        self.int(index) & flag != 0
    }

    /// An address, and then a length.
    pub fn buffer(&self, index: usize) -> Buffer {
        Buffer {
            address: self.words[index],
            len: self.words[index + 1] as usize,
        }
    }

    /// An address, and a length of type `unsigned int`.
    pub fn short_buffer(&self, address: usize, len: usize) -> Buffer {
        Buffer {
            address: self.words[address],
            len: self.words[len] as u32 as usize,
        }
    }

    /// A user or a group, where -1 stands for none.
    pub fn id(&self, index: usize) -> Option<u32> {
        Some(self.words[index] as u32).filter(|id| *id != u32::MAX)
    }

    pub fn path_name(&self, folder: Option<usize>, argument: usize, flags: i32) -> PathName {
        PathName {
            folder: folder
                .map(|index| self.int(index))
                .filter(|fd| *fd != libc::AT_FDCWD),
            address: self.words[argument],
            argument,
            follows: flags & libc::AT_SYMLINK_NOFOLLOW == 0,
            may_be_empty: flags & libc::AT_EMPTY_PATH != 0,
            resolve: 0,
        }
    }

    /// `folder` and `argument` are positions, and `flags` has the call's `AT_` flags.
    pub fn path(&self, folder: Option<usize>, argument: usize, flags: i32) -> FileName {
        FileName::Path(self.path_name(folder, argument, flags))
    }

    /// A folder, and then a path that is null to mean the folder itself.
    pub fn path_or_folder(&self, flags: i32) -> FileName {
        let is_null = self.words[1] == 0;
        self.path(
            Some(0),
            1,
            if is_null { libc::AT_EMPTY_PATH } else { flags },
        )
    }

    pub fn open(
        &self,
        folder: Option<usize>,
        argument: usize,
        flags: i32,
        resolve: u64,
    ) -> Syscall {
        let name = PathName {
            follows: flags & libc::O_NOFOLLOW == 0,
            resolve,
            ..self.path_name(folder, argument, 0)
        };
        Syscall::File(FileName::Path(name), FileAction::Open(flags))
    }

    pub fn chown(&self, index: usize) -> FileAction {
        FileAction::Chown {
            user: self.id(index),
            group: self.id(index + 1),
            argument: index,
        }
    }

    pub fn check_access(&self, index: usize, flags: i32) -> FileAction {
        FileAction::CheckAccess {
            wanted: self.int(index),
            as_real_user: flags & libc::AT_EACCESS == 0,
        }
    }

    /// `index` is that of the times, which are null for the present.
    pub fn touch(&self, index: usize) -> FileAction {
        FileAction::Touch {
            is_to_now: self.words[index] == 0,
            sets: [true; 2],
        }
    }

    /// The same, for the two `timespec` of `utimensat`. `None` if it is to change nothing, and so looks at no file.
    pub fn touch_precisely(&self, index: usize) -> Handled<Option<FileAction>> {
        if self.words[index] == 0 {
            return Ok(Some(self.touch(index)));
        }
        let [_, access, _, modification]: [u64; 4] = self.memory.get(self.words[index])?;
        let nanoseconds = [access, modification].map(|word| word as i64);
        if nanoseconds == [libc::UTIME_OMIT; 2] {
            return Ok(None);
        }
        Ok(Some(FileAction::Touch {
            is_to_now: nanoseconds == [libc::UTIME_NOW; 2],
            sets: nanoseconds.map(|one| one != libc::UTIME_OMIT),
        }))
    }

    pub fn poll(&self) -> Awaited {
        Awaited::Poll {
            array: self.words[0],
            count: self.words[1] as u32 as usize,
        }
    }

    pub fn select(&self) -> Awaited {
        Awaited::Select {
            count: self.int(0).max(0) as usize,
            sets: [self.words[1], self.words[2], self.words[3]],
        }
    }

    pub fn epoll(&self) -> Awaited {
        Awaited::Epoll {
            instance: self.int(0),
            events: self.words[1],
            room: self.int(2),
        }
    }

    pub fn milliseconds(&self, argument: usize) -> Option<Timeout> {
        let count = u64::try_from(self.int(argument)).ok()?;
        Some(Timeout {
            time: Duration::from_millis(count),
            absolute: None,
            argument,
            unit: None,
            remainder: 0,
        })
    }

    /// A time that must be there.
    pub fn time(&self, argument: usize, unit: Unit, absolute: Option<Clock>) -> Handled<Timeout> {
        Ok(Timeout {
            time: unit.read(self.memory, self.words[argument])?,
            absolute,
            argument,
            unit: Some(unit),
            remainder: 0,
        })
    }

    /// A `timespec`, or null for no timeout.
    pub fn timeout(&self, argument: usize, absolute: Option<Clock>) -> Handled<Option<Timeout>> {
        if self.words[argument] == 0 {
            return Ok(None);
        }
        self.time(argument, Unit::Nanoseconds, absolute).map(Some)
    }

    /// A timeout that the kernel replaces with the time that is left, or null for none.
    pub fn updated_timeout(&self, argument: usize, unit: Unit) -> Handled<Option<Timeout>> {
        if self.words[argument] == 0 {
            return Ok(None);
        }
        Ok(Some(Timeout {
            remainder: self.words[argument],
            ..self.time(argument, unit, None)?
        }))
    }
}
