//! epoll on simulated files. The kernel keeps the interests, so that it does the nesting, the edges and the closing.
//!
//! A descriptor that is added to an instance is first replaced with a bell: the writing end of a pipe, which is always ready
//! as a cgroup's file is. The supervisor holds the other end, and closes it while the file has news, for which the kernel
//! reports an error as kernfs does. The events that the program gets are then corrected.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::rc::Rc;

use linux_raw_sys::general::epoll_event;
use rustix::event::{PollFd, PollFlags};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::process::{Resource, getrlimit, setrlimit};
use understudy_model::cgroup::system::open_files::{FileNumber, Role};
use understudy_model::cgroup::system::readiness::{ALWAYS, POLLERR};

use super::server::Server;
use super::waiting;
use crate::process::syscall::EpollControl;
use crate::process::{Call, Execution, Halt, Handled, Memory, Pid, Sysno, Verdict};

/// The kernel is given tokens in place of the program's data. They count on from this, which is no address and no small number.
const FIRST_TOKEN: u64 = 0xbe11_5eed_0000_0000;
/// `EP_PRIVATE_BITS`: those that say how an interest is reported.
const MANNERS: u32 =
    (libc::EPOLLET | libc::EPOLLONESHOT | libc::EPOLLWAKEUP | libc::EPOLLEXCLUSIVE) as u32;

/// A process, and its descriptor of an epoll instance.
pub type Instance = (Pid, i32);

#[derive(Clone)]
struct Bell {
    /// Leads to the pipe, and is neither of its ends.
    place: Rc<OwnedFd>,
    /// `None` while it rings.
    reader: Option<Rc<OwnedFd>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Interest {
    file: FileNumber,
    instance: Instance,
    events: u32,
    data: u64,
}

#[derive(Clone)]
pub struct Bells {
    by_file: HashMap<FileNumber, Vec<Bell>>,
    by_path: HashMap<PathBuf, BTreeSet<FileNumber>>,
    /// Each at the position of its token.
    interests: Vec<Interest>,
    tokens: BTreeMap<Interest, u64>,
    execution: Execution,
}

impl Bell {
    fn open(&self, end: OFlags) -> io::Result<OwnedFd> {
        let path = format!("/proc/self/fd/{}", self.place.as_raw_fd());
        Ok(rustix::fs::open(
            path,
            end | OFlags::NONBLOCK | OFlags::CLOEXEC,
            Mode::empty(),
        )?)
    }

    fn silence(&mut self) -> io::Result<()> {
        if self.reader.is_none() {
            self.reader = Some(Rc::new(self.open(OFlags::RDONLY)?));
        }
        Ok(())
    }

    fn ring(&mut self, execution: Execution) -> io::Result<()> {
        self.silence()?;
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

impl Bells {
    pub fn new(execution: Execution) -> Self {
        Self {
            by_file: HashMap::new(),
            by_path: HashMap::new(),
            interests: Vec::new(),
            tokens: BTreeMap::new(),
            execution,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.interests.is_empty()
    }

    pub fn close(&mut self, file: FileNumber) {
        self.by_file.remove(&file);
    }

    /// One of the files that have been added to an instance.
    pub fn watched_by(&self, instance: Instance) -> Option<FileNumber> {
        let own = self
            .interests
            .iter()
            .filter(|interest| interest.instance == instance);
        own.map(|interest| interest.file)
            .find(|file| self.by_file.contains_key(file))
    }

    fn token_for(&mut self, interest: Interest) -> u64 {
        if !self.tokens.contains_key(&interest) {
            self.tokens
                .insert(interest, FIRST_TOKEN + self.interests.len() as u64);
            self.interests.push(interest);
        }
        self.tokens[&interest]
    }
}

fn hold_pipe(path: PathBuf) -> io::Result<Bell> {
    // A program may watch as many files as it can open, and each takes two descriptors here.
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit)?;
    let place = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let mut bell = Bell {
        place: Rc::new(place),
        reader: None,
    };
    bell.silence()?;
    Ok(bell)
}

fn replace_with_bell(
    server: &mut Server,
    call: &mut Call,
    fd: i32,
    file: FileNumber,
) -> Handled<()> {
    let closes = call.inject(Sysno::fcntl, &[fd as u64, libc::F_GETFD as u64])? != 0;
    let flags = if closes { libc::O_CLOEXEC } else { 0 };
    let scratch = call.scratch()?;
    call.inject(Sysno::pipe2, &[scratch, libc::O_CLOEXEC as u64])?;
    let [reader, writer]: [u32; 2] = call.get(scratch)?;
    let held = hold_pipe(call.proc_fs().descriptor_path(call.tid, writer as i32));
    if held.is_ok() {
        server.placeholders.insert(call, writer as i32, file)?;
        call.inject(Sysno::dup3, &[writer.into(), fd as u64, flags as u64])?;
    }
    for end in [reader, writer] {
        call.inject(Sysno::close, &[end.into()])?;
    }
    let bell = held.map_err(|error| {
        server.refuse(
            &format!("epoll without descriptors to spare ({error})"),
            libc::ENOMEM,
        )
    })?;
    server.bells.by_file.entry(file).or_default().push(bell);
    let path = server.system.files[file].path.clone();
    server.bells.by_path.entry(path).or_default().insert(file);
    server.system.fs.collect_notices(true);
    ring(server, &[file], &[]);
    Ok(())
}

pub fn on_control(server: &mut Server, call: &mut Call, control: EpollControl) -> Handled {
    let Some(file) = server.placeholders.file_at(call, control.fd) else {
        return Ok(Verdict::Pass);
    };
    let open = &server.system.files[file];
    if open.flags & libc::O_PATH != 0
        || call
            .proc_fs()
            .descriptor(call.tid, control.instance)
            .is_none()
    {
        return Err(Halt::Errno(libc::EBADF));
    }
    let can_be_polled = match server.texts.get(file) {
        Some(found) => found.text.can_be_polled(),
        None => open.role == Role::Cgroup && !open.is_dir(),
    };
    if !can_be_polled {
        return Err(Halt::Errno(libc::EPERM));
    }
    if call
        .descriptor(control.fd)
        .is_some_and(|found| found.kind != FileType::Fifo)
    {
        replace_with_bell(server, call, control.fd, file)?;
    }
    let mut arguments = call.arguments();
    if control.operation != libc::EPOLL_CTL_DEL {
        let epoll_event { events, data } = call.get(control.event)?;
        let instance = (call.process, control.instance);
        let mut for_kernel = epoll_event {
            events: events & MANNERS,
            data: server.bells.token_for(Interest {
                file,
                instance,
                events,
                data,
            }),
        };
        if events & waiting::events_of(server, file) & ALWAYS != 0 {
            for_kernel.events |= libc::EPOLLOUT as u32;
        }
        arguments[3] = call.scratch()?;
        call.put(arguments[3], for_kernel)?;
    }
    call.perform(arguments)?;
    server.system.record_wait_for(call.tid, file);
    Ok(Verdict::Return(0))
}

/// For the files that may have got or lost news, and the paths that the kernel has announced. Says whether any bell has rung.
pub fn ring(server: &mut Server, files: &[FileNumber], notices: &[PathBuf]) -> bool {
    if server.bells.by_file.is_empty() {
        return false;
    }
    let announced = notices
        .iter()
        .filter_map(|path| server.bells.by_path.get(path));
    let announced = BTreeSet::from_iter(announced.flatten().copied());
    let mut has_rung = false;
    for file in BTreeSet::from_iter(files.iter().chain(&announced).copied()) {
        let has_news = waiting::has_news(server, file);
        let execution = server.bells.execution;
        let mut outcome = Ok(());
        for bell in server.bells.by_file.get_mut(&file).into_iter().flatten() {
            if !has_news {
                outcome = outcome.and(bell.silence());
            } else if bell.reader.is_some() || announced.contains(&file) {
                outcome = outcome.and(bell.ring(execution));
                has_rung = true;
            }
        }
        if let Err(error) = outcome {
            server.complain_of(format!("epoll has lost news of a file: {error}"));
        }
    }
    has_rung
}

/// Gives the events of bells the program's own data, and what their files have.
pub fn translate_events(server: &mut Server, memory: &impl Memory, array: u64, count: usize) {
    if server.bells.is_empty() {
        return;
    }
    let all: Vec<epoll_event> = memory.read(array, count).unwrap_or_default();
    let mut reported = Vec::new();
    for (index, event) in all.into_iter().enumerate() {
        let position = event.data.wrapping_sub(FIRST_TOKEN) as usize;
        let Some(interest) = server.bells.interests.get(position) else {
            continue;
        };
        let events = waiting::events_of(server, interest.file) & (interest.events | POLLERR);
        let address = array + (index * size_of::<epoll_event>()) as u64;
        // The kernel has just written there.
        let _ = memory.put(
            address,
            epoll_event {
                events,
                data: interest.data,
            },
        );
        reported.push(interest.file);
    }
    for file in &reported {
        waiting::take_events_of(server, *file);
    }
    ring(server, &reported, &[]);
}
