//! A pipe that stands for a file which epoll watches.
//!
//! The program has the writing end, which is always ready as a cgroup's file is. The supervisor holds the other, and closes it
//! while the file has news, for which the kernel reports an error as kernfs does.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::rc::Rc;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::process::Execution;

#[derive(Clone)]
pub struct EventPipe {
    /// Leads to the pipe, and is neither of its ends.
    place: Rc<OwnedFd>,
    /// `None` while it shows news.
    reader: Option<Rc<OwnedFd>>,
}

impl EventPipe {
    /// For the path in `/proc` of one of its ends.
    pub fn hold(path: &Path) -> io::Result<Self> {
        // A program may watch as many files as it can open, and each takes two descriptors here.
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        setrlimit(Resource::Nofile, limit)?;
        let place = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let mut pipe = Self {
            place: Rc::new(place),
            reader: None,
        };
        pipe.clear()?;
        Ok(pipe)
    }

    fn open(&self, end: OFlags) -> io::Result<OwnedFd> {
        let path = format!("/proc/self/fd/{}", self.place.as_raw_fd());
        Ok(rustix::fs::open(
            path,
            end | OFlags::NONBLOCK | OFlags::CLOEXEC,
            Mode::empty(),
        )?)
    }

    pub fn shows_news(&self) -> bool {
        self.reader.is_none()
    }

    /// It wakes nobody.
    pub fn clear(&mut self) -> io::Result<()> {
        if self.reader.is_none() {
            self.reader = Some(Rc::new(self.open(OFlags::RDONLY)?));
        }
        Ok(())
    }

    /// It wakes every waiter, even if it has shown news before.
    pub fn raise(&mut self, execution: Execution) -> io::Result<()> {
        self.clear()?;
        self.reader = None;
        if execution == Execution::Deterministic {
            // A child that another thread is starting has a copy of the reader until it executes its program.
            let writer = self.open(OFlags::WRONLY)?;
            let limit = rustix::time::Timespec {
                tv_sec: 1,
                tv_nsec: 0,
            };
            let mut entries = [PollFd::new(&writer, PollFlags::empty())];
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut entries, Some(&limit)))?;
        }
        Ok(())
    }
}
