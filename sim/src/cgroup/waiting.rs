//! `poll` and `select`.
//!
//! While no simulated file has anything that is asked for, the kernel makes the call, and sees placeholders that have no news
//! either. When one gets news, the call is started again and answered here.

use std::mem::offset_of;
use std::time::Duration;

use linux_raw_sys::general::pollfd;
use understudy_model::cgroup::system::Operation;
use understudy_model::cgroup::system::open_files::FileNumber;
use understudy_model::cgroup::system::readiness::{ALWAYS, NEWS, POLLERR, POLLPRI, Waiter};

use super::epoll;
use super::server::Server;
use crate::process::syscall::{Awaited, DESCRIPTORS_MAX, Timeout, Unit, members_of_set};
use crate::process::{Call, Halt, Handled, Memory, Pid, Sysno, Verdict};

const POLLNVAL: u32 = libc::POLLNVAL as u32;
/// The events that put a descriptor in each set of `select`: `POLLIN_SET`, `POLLOUT_SET` and `POLLEX_SET`.
const SELECTED: [u32; 3] = [
    libc::POLLIN as u32 | POLLERR | POLLNVAL,
    libc::POLLOUT as u32 | POLLERR | POLLNVAL,
    POLLPRI | POLLNVAL,
];

/// What a poll would find.
pub fn events_of(server: &Server, file: FileNumber) -> u32 {
    if server
        .system
        .files
        .get(file)
        .is_some_and(|open| open.flags & libc::O_PATH != 0)
    {
        return POLLNVAL;
    }
    server
        .texts
        .events_of(file)
        .unwrap_or_else(|| server.system.events_of(file))
}

pub fn has_news(server: &Server, file: FileNumber) -> bool {
    events_of(server, file) & NEWS != 0
}

/// For a poll that has looked at a file. Some news is told only once.
pub fn take_events_of(server: &mut Server, file: FileNumber) {
    if has_news(server, file) {
        server.texts.take_events_of(file);
        server.system.take_events_of(file);
    }
    if !has_news(server, file) {
        server.files_with_news.push(file);
    }
}

pub fn on_wait(
    server: &mut Server,
    call: &mut Call,
    awaited: Awaited,
    timeout: Option<Timeout>,
) -> Handled {
    if server.placeholders.is_empty() {
        return Ok(Verdict::Pass);
    }
    let ready = match awaited {
        Awaited::Poll { array, count } => poll(server, call, array, count.min(DESCRIPTORS_MAX))?,
        Awaited::Select { count, sets } => select(server, call, count.min(DESCRIPTORS_MAX), sets)?,
        Awaited::Epoll { instance, .. } => {
            server.members[call.tid].awaited_instance = Some((call.process, instance));
            epoll::before_wait(server, instance);
            None
        }
        _ => None,
    };
    match ready {
        None => Ok(Verdict::Pass),
        Some(0) if !timeout.is_some_and(|timeout| timeout.is_poll()) => {
            Err(server.refuse("waiting to write to a table of mounts", libc::EINVAL))
        }
        Some(count) => Ok(Verdict::Return(count as i64)),
    }
}

/// Where a call wants its answer for one descriptor.
#[derive(Clone, Copy)]
enum Place {
    /// The address of a `revents`.
    Field(u64),
    /// The address of a set, and the descriptor.
    Bit(u64, i32),
}

/// What a call asks about one simulated file.
#[derive(Clone)]
pub struct Question {
    place: Place,
    file: FileNumber,
    wanted: u32,
}

impl Place {
    /// Says whether the kernel's own answer, which this replaces, has counted as a result.
    fn replace(self, memory: &impl Memory, events: u32) -> Handled<bool> {
        match self {
            Self::Field(address) => {
                let old: u16 = memory.get(address)?;
                memory.put(address, events as u16)?;
                Ok(old != 0)
            }
            Self::Bit(set, fd) => {
                let (address, bit) = (set + fd as u64 / 8, 1 << (fd % 8));
                let old: u8 = memory.get(address)?;
                memory.put(address, if events == 0 { old & !bit } else { old | bit })?;
                Ok(old & bit != 0)
            }
        }
    }
}

/// Says whether any question has an answer. If not, the thread is woken at the first news.
fn is_answered(
    server: &mut Server,
    call: &mut Call,
    questions: &[Question],
    takes_turn: bool,
) -> Handled<bool> {
    let Some(first) = questions.first() else {
        return Ok(false);
    };
    if takes_turn {
        server.enter(call, |system| {
            system.site(Operation::Other("poll"), &system.files[first.file].path)
        })?;
    }
    let mut is_answered = false;
    for question in questions {
        server.system.record_wait_for(call.tid, question.file);
        let is_missed = call.sleeps_on && server.system.has_gone_silently(question.file);
        is_answered |= !is_missed && events_of(server, question.file) & question.wanted != 0;
        // A placeholder is always ready for these, even if its file never is.
        is_answered |= !is_missed && question.wanted & ALWAYS != 0;
    }
    if !is_answered {
        let files = questions.iter().map(|question| question.file);
        server
            .readiness
            .wait(call.tid, Waiter::Files(files.collect()));
        server.members[call.tid].polled = questions.into();
    }
    Ok(is_answered)
}

/// Replaces what the kernel has said of the placeholders. Returns how many results the call then has.
fn answer(
    server: &mut Server,
    memory: &impl Memory,
    questions: &[Question],
    mut count: usize,
) -> Handled<usize> {
    for question in questions {
        let events = events_of(server, question.file) & question.wanted;
        if question.place.replace(memory, events)? {
            count = count.saturating_sub(1);
        }
        if events != 0 {
            count += 1;
        }
    }
    for question in questions {
        take_events_of(server, question.file);
    }
    Ok(count)
}

/// The address of a timeout of zero.
fn no_time(call: &mut Call) -> Handled<u64> {
    let scratch = call.scratch()?;
    Unit::Nanoseconds.write(call, scratch, Duration::ZERO)?;
    Ok(scratch)
}

/// Asks the kernel about the other descriptors. A pending signal does not interrupt a call that has a file ready.
fn count_ready(call: &mut Call, number: Sysno, arguments: &[u64]) -> Handled<usize> {
    match call.inject(number, arguments) {
        Err(Halt::Repeat) => Ok(0),
        result => Ok(result? as usize),
    }
}

/// Returns how many descriptors are ready, or `None` if the kernel is to make the call.
fn poll(server: &mut Server, call: &mut Call, array: u64, count: usize) -> Handled<Option<usize>> {
    let mut questions = Vec::new();
    for (index, entry) in call.read::<pollfd>(array, count)?.into_iter().enumerate() {
        if let Some(file) = server.placeholders.file_at(call, entry.fd) {
            let offset = index * size_of::<pollfd>() + offset_of!(pollfd, revents);
            questions.push(Question {
                place: Place::Field(array + offset as u64),
                file,
                wanted: u32::from(entry.events as u16) | POLLERR | POLLNVAL,
            });
        }
    }
    let takes_turn = questions
        .iter()
        .any(|question| server.texts.get(question.file).is_none());
    if !is_answered(server, call, &questions, takes_turn)? {
        return Ok(None);
    }
    let timeout = no_time(call)?;
    let ready = count_ready(call, Sysno::ppoll, &[array, count as u64, timeout, 0])?;
    answer(server, call, &questions, ready).map(Some)
}

/// As [`poll`].
fn select(
    server: &mut Server,
    call: &mut Call,
    count: usize,
    sets: [u64; 3],
) -> Handled<Option<usize>> {
    let [reads, writes, exceptions] = sets;
    let mut questions = Vec::new();
    let mut takes_turn = false;
    for (set, wanted) in sets.into_iter().zip(SELECTED).filter(|(set, _)| *set != 0) {
        for fd in members_of_set(call, set, count)? {
            if let Some(file) = server.placeholders.file_at(call, fd) {
                takes_turn |= set == exceptions;
                questions.push(Question {
                    place: Place::Bit(set, fd),
                    file,
                    wanted,
                });
            }
        }
    }
    if !is_answered(server, call, &questions, takes_turn)? {
        return Ok(None);
    }
    let timeout = no_time(call)?;
    let arguments = [count as u64, reads, writes, exceptions, timeout, 0];
    let ready = count_ready(call, Sysno::pselect6, &arguments)?;
    if ready == 0 {
        clear_sets(call, count, sets)?;
    }
    answer(server, call, &questions, ready).map(Some)
}

/// A signal leaves the sets as the program has given them.
fn clear_sets(memory: &impl Memory, count: usize, sets: [u64; 3]) -> Handled<()> {
    for set in sets.into_iter().filter(|set| *set != 0) {
        memory.write(set, &vec![0; count.div_ceil(64) * 8])?;
    }
    Ok(())
}

/// For a call that has waited in the kernel, which looks at every file once more however the wait has ended.
pub fn amend(
    server: &mut Server,
    thread: Pid,
    memory: &impl Memory,
    awaited: Awaited,
    count: usize,
) -> Handled<usize> {
    if !server.members.contains(thread) {
        return Ok(count);
    }
    let questions = std::mem::take(&mut server.members[thread].polled);
    if count == 0 {
        if questions
            .iter()
            .all(|question| events_of(server, question.file) & question.wanted == 0)
        {
            return Ok(0);
        }
        if let Awaited::Select { count, sets } = awaited {
            clear_sets(memory, count.min(DESCRIPTORS_MAX), sets)?;
        }
    }
    answer(server, memory, &questions, count)
}
