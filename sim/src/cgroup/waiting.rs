//! `poll` and `select`.
//!
//! While no simulated file has anything that is asked for, the kernel makes the call, and sees placeholders that have nothing
//! either. When one gets news, the call is started again and answered here.

use std::mem::offset_of;
use std::time::Duration;

use linux_raw_sys::general::pollfd;
use understudy_model::cgroup::system::Operation;
use understudy_model::cgroup::system::open_files::FileNumber;
use understudy_model::cgroup::system::readiness::{NEWS, POLLERR, POLLPRI, Waiter};

use super::server::Server;
use crate::process::syscall::{Awaited, DESCRIPTORS_MAX, Unit, members_of_set};
use crate::process::{Call, Handled, Memory, Pid, Sysno, Verdict};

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

pub fn on_wait(server: &mut Server, call: &mut Call, awaited: Awaited) -> Handled {
    if server.placeholders.is_empty() {
        return Ok(Verdict::Pass);
    }
    match awaited {
        Awaited::Poll { array, count } => poll(server, call, array, count.min(DESCRIPTORS_MAX)),
        Awaited::Select { count, sets } => select(server, call, count.min(DESCRIPTORS_MAX), sets),
        Awaited::Epoll { instance, .. } => {
            server.members[call.tid].awaited_instance = Some((call.process, instance));
            Ok(Verdict::Pass)
        }
        _ => Ok(Verdict::Pass),
    }
}

/// What a call asks about one simulated file.
#[derive(Clone)]
pub struct Question<T> {
    /// Where the call has it.
    place: T,
    file: FileNumber,
    wanted: u32,
}

/// The events for each question, unless none has any. The thread is then woken at the first news.
fn ask<T>(
    server: &mut Server,
    call: &mut Call,
    questions: &[Question<T>],
    takes_turn: bool,
) -> Handled<Option<Vec<u32>>> {
    let Some(first) = questions.first() else {
        return Ok(None);
    };
    if takes_turn {
        server.enter(call, |system| {
            system.site(Operation::Other("poll"), &system.files[first.file].path)
        })?;
    }
    let mut found = Vec::new();
    for question in questions {
        server.system.record_wait_for(call.tid, question.file);
        found.push(events_of(server, question.file) & question.wanted);
    }
    if found.iter().all(|events| *events == 0) {
        let files = questions.iter().map(|question| question.file);
        server
            .readiness
            .wait(call.tid, Waiter::Files(files.collect()));
        return Ok(None);
    }
    Ok(Some(found))
}

/// The address of a timeout of zero.
fn no_time(call: &mut Call) -> Handled<u64> {
    let scratch = call.scratch()?;
    Unit::Nanoseconds.write(call, scratch, Duration::ZERO)?;
    Ok(scratch)
}

fn poll(server: &mut Server, call: &mut Call, array: u64, count: usize) -> Handled {
    let mut questions = Vec::new();
    for (index, entry) in call.read::<pollfd>(array, count)?.into_iter().enumerate() {
        if let Some(file) = server.placeholders.file_at(call, entry.fd) {
            questions.push(Question {
                place: array + (index * size_of::<pollfd>() + offset_of!(pollfd, revents)) as u64,
                file,
                wanted: u32::from(entry.events as u16) | POLLERR | POLLNVAL,
            });
        }
    }
    let takes_turn = questions
        .iter()
        .any(|question| server.texts.get(question.file).is_none());
    let Some(found) = ask(server, call, &questions, takes_turn)? else {
        server.members[call.tid].polled = questions;
        return Ok(Verdict::Pass);
    };
    let timeout = no_time(call)?;
    call.inject(Sysno::ppoll, &[array, count as u64, timeout, 0])?;
    for (question, events) in questions.iter().zip(found) {
        call.put(question.place, events as u16)?;
        take_events_of(server, question.file);
    }
    let entries: Vec<pollfd> = call.read(array, count)?;
    let ready = entries.iter().filter(|entry| entry.revents != 0);
    Ok(Verdict::Return(ready.count() as i64))
}

/// For a `poll` that the kernel has ended. A file that epoll watches too may have ended it, with no more than an error.
pub fn amend_poll(server: &mut Server, thread: Pid, memory: &impl Memory) {
    if !server.members.contains(thread) {
        return;
    }
    for question in std::mem::take(&mut server.members[thread].polled) {
        if memory
            .get::<u16>(question.place)
            .is_ok_and(|events| events != 0)
        {
            let events = events_of(server, question.file) & question.wanted;
            // The kernel has just written there.
            let _ = memory.put(question.place, events as u16);
            take_events_of(server, question.file);
        }
    }
}

fn select(server: &mut Server, call: &mut Call, count: usize, sets: [u64; 3]) -> Handled {
    let mut questions = Vec::new();
    for (set, wanted) in sets.into_iter().zip(SELECTED).filter(|(set, _)| *set != 0) {
        for fd in members_of_set(call, set, count)? {
            if let Some(file) = server.placeholders.file_at(call, fd) {
                questions.push(Question {
                    place: (set, fd),
                    file,
                    wanted,
                });
            }
        }
    }
    let [reads, writes, exceptions] = sets;
    let takes_turn = questions
        .iter()
        .any(|question| question.place.0 == exceptions);
    let Some(found) = ask(server, call, &questions, takes_turn)? else {
        return Ok(Verdict::Pass);
    };
    let timeout = no_time(call)?;
    let mut ready = call.inject(
        Sysno::pselect6,
        &[count as u64, reads, writes, exceptions, timeout, 0],
    )?;
    for (question, events) in questions.iter().zip(found) {
        let (set, fd) = question.place;
        let (address, bit) = (set + fd as u64 / 8, 1 << (fd % 8));
        let mut byte: u8 = call.get(address)?;
        if byte & bit != 0 {
            byte &= !bit;
            ready -= 1;
        }
        if events != 0 {
            byte |= bit;
            ready += 1;
        }
        call.put(address, byte)?;
        take_events_of(server, question.file);
    }
    Ok(Verdict::Return(ready as i64))
}
