//! Generates `flock` and record locks.

use super::arguments::{call, named, number, structure, text};
use super::{FILES, Generator};
use crate::cgroup::conform::calls::outputs::Form;
use crate::cgroup::conform::calls::program::{Argument, Call};

impl Generator {
    pub(super) fn lock(&mut self) {
        // Locks meet only if many descriptors are open on one file.
        if self.one_in(4) {
            let path = text(format!("{}/{}", self.top, self.contested_file()));
            let descriptor = self.random.u8(FILES);
            return self.add_opening(
                call("open", [path, named!(O_RDWR)]),
                descriptor,
                self.contested_file(),
            );
        }
        let may_wait = self.one_in(4);
        let request = self.lock_request(may_wait);
        if may_wait {
            self.add_wait(request, Self::give_way);
        } else {
            self.add(request);
        }
    }

    fn contested_file(&self) -> &'static str {
        if self.layout == super::Layout::V1 {
            "pids.max"
        } else {
            "cgroup.max.depth"
        }
    }

    fn contested_descriptor(&mut self) -> u8 {
        let (file, is_any) = (self.contested_file(), self.one_in(4));
        self.descriptor_with(FILES, |name| is_any || name == file)
    }

    fn lock_request(&mut self, may_wait: bool) -> Call {
        let descriptor = number(self.contested_descriptor());
        if self.one_in(3) {
            let mut operation = self.pick([
                named!(LOCK_SH),
                named!(LOCK_EX),
                named!(LOCK_EX),
                named!(LOCK_UN),
            ]);
            if !may_wait {
                operation = operation.with(named!(LOCK_NB));
            }
            return call("flock", [descriptor, operation]);
        }
        let command = if may_wait {
            self.pick([named!(F_SETLKW), named!(F_OFD_SETLKW)])
        } else {
            self.pick([
                named!(F_SETLK),
                named!(F_OFD_SETLK),
                named!(F_GETLK),
                named!(F_OFD_GETLK),
            ])
        };
        let kind = self.pick([
            named!(F_RDLCK),
            named!(F_WRLCK),
            named!(F_WRLCK),
            named!(F_UNLCK),
        ]);
        let whence = self.pick([
            named!(SEEK_SET),
            named!(SEEK_SET),
            named!(SEEK_CUR),
            named!(SEEK_END),
        ]);
        let [start, len] = [
            self.pick([0, 0, 0, 2, 5, 9, -1]),
            self.pick([0, 0, 1, 4, 6, -2]),
        ];
        call(
            "fcntl",
            [descriptor, command, record_lock(kind, whence, start, len)],
        )
    }

    /// Takes a step that may free a lock.
    fn give_way(&mut self) {
        let descriptor = self.contested_descriptor();
        match self.random.u8(..7) {
            0 if self.task != 0 => self.exit(),
            1 | 2 => self.close(descriptor),
            3 => self.add(call("flock", [number(descriptor), named!(LOCK_UN)])),
            _ => {
                let command = self.pick([named!(F_SETLK), named!(F_OFD_SETLK)]);
                let everything = record_lock(named!(F_UNLCK), named!(SEEK_SET), 0, 0);
                self.add(call("fcntl", [number(descriptor), command, everything]));
            }
        }
    }
}

/// A `struct flock`.
fn record_lock(kind: Argument, whence: Argument, start: i64, len: i64) -> Argument {
    structure(
        &[
            (kind, 2),
            (whence, 2),
            (number(start), 8),
            (number(len), 8),
            (number(0), 4),
        ],
        Some(Form::Lock),
    )
}
