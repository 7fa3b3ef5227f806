//! epoll on simulated files. The kernel keeps the interests, so that it does the nesting, the edges and the closing.
//!
//! A descriptor that is added to an instance is first replaced with an [`EventPipe`]. The events that the program gets are then
//! corrected.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use rustix::fs::FileType;
use understudy_model::cgroup::system::open_files::{FileNumber, Role};
use understudy_model::cgroup::system::readiness::{ALWAYS, POLLERR};

use super::event_pipe::EventPipe;
use super::server::Server;
use super::waiting;
use crate::process::syscall::EpollControl;
use crate::process::{
    Call, EpollEvent, Execution, Halt, Handled, Memory, Order, Pid, Sysno, Verdict,
};

/// The kernel is given tokens in place of the program's data. They count on from this, which is no address and no small number.
const FIRST_TOKEN: u64 = 0xbe11_5eed_0000_0000;
/// Those of an interest that is not looked at again once it has been reported.
const REPORTED_ONCE: u32 = (libc::EPOLLET | libc::EPOLLONESHOT) as u32;
/// `EP_PRIVATE_BITS`: those that say how an interest is reported.
const MANNERS: u32 = REPORTED_ONCE | (libc::EPOLLWAKEUP | libc::EPOLLEXCLUSIVE) as u32;

/// A process, and its descriptor of an epoll instance.
pub type Instance = (Pid, i32);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Interest {
    file: FileNumber,
    instance: Instance,
    events: u32,
    data: u64,
}

/// A file that has been given to `epoll_ctl`.
#[derive(Clone, Default)]
struct Watched {
    pipes: Vec<EventPipe>,
    /// Each is known by its descriptor, which children inherit.
    instances: BTreeSet<i32>,
}

#[derive(Clone)]
pub struct Interests {
    by_file: HashMap<FileNumber, Watched>,
    by_path: HashMap<PathBuf, BTreeSet<FileNumber>>,
    /// Each at the position of its token.
    all: Vec<Interest>,
    tokens: BTreeMap<Interest, u64>,
    /// The files on each instance's ready list. It learns of a removal, which wakes nobody, only when it looks at those.
    queued: BTreeMap<i32, BTreeSet<FileNumber>>,
    execution: Execution,
}

impl Interests {
    pub fn new(execution: Execution) -> Self {
        Self {
            by_file: HashMap::new(),
            by_path: HashMap::new(),
            all: Vec::new(),
            tokens: BTreeMap::new(),
            queued: BTreeMap::new(),
            execution,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn close(&mut self, file: FileNumber) {
        self.by_file.remove(&file);
        for files in self.queued.values_mut() {
            files.remove(&file);
        }
    }

    /// One of the files that have been added to an instance.
    pub fn watched_by(&self, instance: Instance) -> Option<FileNumber> {
        let own = self
            .all
            .iter()
            .filter(|interest| interest.instance == instance);
        own.map(|interest| interest.file)
            .find(|file| self.by_file.contains_key(file))
    }

    fn token_for(&mut self, interest: Interest) -> u64 {
        if !self.tokens.contains_key(&interest) {
            self.tokens
                .insert(interest, FIRST_TOKEN + self.all.len() as u64);
            self.all.push(interest);
        }
        self.tokens[&interest]
    }

    fn is_queued(&self, file: FileNumber) -> bool {
        self.queued.values().any(|files| files.contains(&file))
    }
}

fn replace_with_pipe(
    server: &mut Server,
    call: &mut Call,
    fd: i32,
    file: FileNumber,
) -> Handled<()> {
    let descriptors = server.placeholders.duplicates_of(call, fd);
    let scratch = call.scratch()?;
    call.inject(Sysno::pipe2, &[scratch, libc::O_CLOEXEC as u64])?;
    let [reader, writer]: [u32; 2] = call.get(scratch)?;
    let held = EventPipe::hold(&call.proc_fs().descriptor_path(call.tid, writer as i32));
    if held.is_ok() {
        server.placeholders.insert(call, writer as i32, file)?;
        for fd in descriptors {
            let closes = call.inject(Sysno::fcntl, &[fd as u64, libc::F_GETFD as u64])? != 0;
            let flags = if closes { libc::O_CLOEXEC } else { 0 };
            call.inject(Sysno::dup3, &[writer.into(), fd as u64, flags as u64])?;
        }
    }
    for end in [reader, writer] {
        call.inject(Sysno::close, &[end.into()])?;
    }
    let pipe = held.map_err(|error| {
        server.refuse(
            &format!("epoll without descriptors to spare ({error})"),
            libc::ENOMEM,
        )
    })?;
    server
        .interests
        .by_file
        .entry(file)
        .or_default()
        .pipes
        .push(pipe);
    let path = server.system.files[file].path.clone();
    server
        .interests
        .by_path
        .entry(path)
        .or_default()
        .insert(file);
    server.system.fs.collect_notices(true);
    Ok(())
}

fn check_pollable(
    server: &Server,
    call: &Call,
    control: EpollControl,
    file: FileNumber,
) -> Handled<()> {
    let open = &server.system.files[file];
    if open.flags & libc::O_PATH != 0 || call.descriptor(control.instance).is_none() {
        return Err(Halt::Errno(libc::EBADF));
    }
    let can_be_polled = match server.texts.get(file) {
        Some(found) => found.text.can_be_polled(),
        None => open.role == Role::Cgroup && !open.is_dir(),
    };
    if !can_be_polled {
        return Err(Halt::Errno(libc::EPERM));
    }
    Ok(())
}

pub fn on_control(server: &mut Server, call: &mut Call, control: EpollControl) -> Handled {
    let Some(file) = server.placeholders.file_at(call, control.fd) else {
        return Ok(Verdict::Pass);
    };
    check_pollable(server, call, control, file)?;
    if call
        .descriptor(control.fd)
        .is_some_and(|found| found.kind != FileType::Fifo)
    {
        replace_with_pipe(server, call, control.fd, file)?;
    }
    if control.operation == libc::EPOLL_CTL_DEL {
        call.perform(call.arguments())?;
        server
            .interests
            .queued
            .entry(control.instance)
            .or_default()
            .remove(&file);
        return Ok(Verdict::Return(0));
    }
    let EpollEvent { events, data, .. } = call.get(control.event)?;
    let token = server.interests.token_for(Interest {
        file,
        instance: (call.process, control.instance),
        events,
        data,
    });
    let mut for_kernel = EpollEvent::new(events & MANNERS, token);
    let found = waiting::events_of(server, file) & (events | POLLERR);
    if found & ALWAYS != 0 {
        for_kernel.events |= libc::EPOLLOUT as u32;
    }
    let mut arguments = call.arguments();
    arguments[3] = call.scratch()?;
    call.put(arguments[3], for_kernel)?;
    call.perform(arguments)?;
    let interests = &mut server.interests;
    interests
        .by_file
        .entry(file)
        .or_default()
        .instances
        .insert(control.instance);
    if found != 0 {
        interests
            .queued
            .entry(control.instance)
            .or_default()
            .insert(file);
    }
    if update(server, &[file], &[]) {
        server.orders.push(Order::Recheck);
    }
    server.system.record_wait_for(call.tid, file);
    Ok(Verdict::Return(0))
}

/// For the files that may have got or lost news, and the paths that the kernel has announced. Says whether a waiter may wake.
pub fn update(server: &mut Server, files: &[FileNumber], notices: &[PathBuf]) -> bool {
    if server.interests.by_file.is_empty() {
        return false;
    }
    let announced = notices
        .iter()
        .filter_map(|path| server.interests.by_path.get(path));
    let announced = BTreeSet::from_iter(announced.flatten().copied());
    let mut may_wake = false;
    for file in BTreeSet::from_iter(files.iter().chain(&announced).copied()) {
        let has_news = waiting::has_news(server, file);
        let is_silent = server.system.has_gone_silently(file);
        let interests = &mut server.interests;
        if is_silent && !interests.is_queued(file) {
            continue;
        }
        let Some(watched) = interests.by_file.get_mut(&file) else {
            continue;
        };
        let is_announced = !is_silent && announced.contains(&file);
        let mut outcome = Ok(());
        for pipe in &mut watched.pipes {
            if !has_news {
                outcome = outcome.and(pipe.clear());
            } else if !pipe.shows_news() || is_announced {
                outcome = outcome.and(pipe.raise(interests.execution));
                may_wake = true;
                for instance in &watched.instances {
                    interests.queued.entry(*instance).or_default().insert(file);
                }
            }
        }
        if let Err(error) = outcome {
            server.complain_of(format!("epoll has lost news of a file: {error}"));
        }
    }
    may_wake
}

/// As `ep_send_events`, which takes every file off the ready list.
pub fn before_wait(server: &mut Server, instance: i32) {
    server.interests.queued.remove(&instance);
}

/// Gives the events of pipes the program's own data, and what their files have.
pub fn translate_events(server: &mut Server, memory: &impl Memory, array: u64, count: usize) {
    if server.interests.is_empty() {
        return;
    }
    let all: Vec<EpollEvent> = memory.read(array, count).unwrap_or_default();
    let mut reported = Vec::new();
    for (index, event) in all.into_iter().enumerate() {
        let position = event.data.wrapping_sub(FIRST_TOKEN) as usize;
        let Some(interest) = server.interests.all.get(position).copied() else {
            continue;
        };
        let events = waiting::events_of(server, interest.file) & (interest.events | POLLERR);
        let address = array + (index * size_of::<EpollEvent>()) as u64;
        // The kernel has just written there.
        let _ = memory.put(address, EpollEvent::new(events, interest.data));
        let (_, instance) = interest.instance;
        let queued = server.interests.queued.entry(instance).or_default();
        if interest.events & REPORTED_ONCE == 0 {
            queued.insert(interest.file);
        } else {
            queued.remove(&interest.file);
        }
        reported.push(interest.file);
    }
    for file in &reported {
        waiting::take_events_of(server, *file);
    }
    update(server, &reported, &[]);
}
