//! The calls that wait for a file's news: `poll`, `select` and `epoll`.
//!
//! The kernel makes the call, and sees a placeholder that is always ready to read and to write, as a
//! cgroup's file is. When the file has news, the call is started again and answered here.

use std::time::Duration;

use linux_raw_sys::general::{epoll_event, pollfd};
use understudy_model::cgroup::system::Operation;
use understudy_model::cgroup::system::readiness::{NEWS, Waiter};

use super::server::Server;
use crate::process::syscall::{Awaited, DESCRIPTORS_MAX, EpollControl, Unit, members_of_set};
use crate::process::{Call, Halt, Handled, Memory, Order, Plain, Sysno, Verdict};

pub fn on_wait(server: &mut Server, call: &mut Call, awaited: Awaited) -> Handled {
    if server.placeholders.is_empty() {
        return Ok(Verdict::Pass);
    }
    match awaited {
        Awaited::Poll { array, count } => poll(server, call, array, count.min(DESCRIPTORS_MAX)),
        Awaited::Select { count, sets } => select(server, call, count.min(DESCRIPTORS_MAX), sets),
        Awaited::Epoll {
            instance,
            events,
            room,
        } => epoll(server, call, instance, events, room.max(0) as usize),
        _ => Ok(Verdict::Pass),
    }
}

/// Of some descriptors, the positions of those with news. With none, the thread is woken at the first.
fn with_news(
    server: &mut Server,
    call: &mut Call,
    descriptors: impl Iterator<Item = (usize, i32)>,
) -> Handled<Vec<usize>> {
    let simulated = descriptors
        .filter_map(|(position, fd)| Some((position, server.placeholders.file_at(call, fd)?)));
    let files = Vec::from_iter(simulated);
    let Some((_, first)) = files.first() else {
        return Ok(Vec::new());
    };
    server.enter(call, |system| {
        system.site(Operation::Other("poll"), &system.files[*first].path)
    })?;
    let mut ready = Vec::new();
    for (position, file) in &files {
        server.system.record_wait_for(call.tid, *file);
        if server.system.has_news(*file) {
            ready.push(*position);
        }
    }
    if ready.is_empty() {
        server.readiness.wait(
            call.tid,
            Waiter::Files(files.iter().map(|(_, file)| *file).collect()),
        );
    }
    Ok(ready)
}

/// The address of a timeout of zero.
fn no_time(call: &mut Call) -> Handled<u64> {
    let scratch = call.scratch()?;
    Unit::Nanoseconds.write(call, scratch, Duration::ZERO)?;
    Ok(scratch)
}

fn poll(server: &mut Server, call: &mut Call, array: u64, count: usize) -> Handled {
    let entries: Vec<pollfd> = call.read(array, count)?;
    let ready = with_news(
        server,
        call,
        entries.iter().map(|entry| entry.fd).enumerate(),
    )?;
    if ready.is_empty() {
        return Ok(Verdict::Pass);
    }
    let timeout = no_time(call)?;
    call.inject(Sysno::ppoll, &[array, count as u64, timeout, 0])?;
    let mut entries: Vec<pollfd> = call.read(array, count)?;
    for position in ready {
        let entry = &mut entries[position];
        entry.revents |= (entry.events | libc::POLLERR) & NEWS as i16;
    }
    call.write(
        array,
        &Vec::from_iter(entries.iter().flat_map(Plain::bytes).copied()),
    )?;
    Ok(Verdict::Return(
        entries.iter().filter(|entry| entry.revents != 0).count() as i64,
    ))
}

fn select(
    server: &mut Server,
    call: &mut Call,
    count: usize,
    [reads, writes, exceptions]: [u64; 3],
) -> Handled {
    if exceptions == 0 {
        return Ok(Verdict::Pass);
    }
    let members = members_of_set(call, exceptions, count)?;
    let ready = with_news(
        server,
        call,
        members.into_iter().map(|fd| (fd as usize, fd)),
    )?;
    if ready.is_empty() {
        return Ok(Verdict::Pass);
    }
    let timeout = no_time(call)?;
    let others = call.inject(
        Sysno::pselect6,
        &[count as u64, reads, writes, exceptions, timeout, 0],
    )?;
    let mut set: Vec<u8> = call.read(exceptions, count.div_ceil(8))?;
    for fd in &ready {
        set[fd / 8] |= 1 << (fd % 8);
    }
    call.write(exceptions, &set)?;
    Ok(Verdict::Return((others as usize + ready.len()) as i64))
}

pub fn on_epoll_control(server: &mut Server, call: &Call, control: EpollControl) -> Handled {
    let Some(file) = server.placeholders.file_at(call, control.fd) else {
        return Ok(Verdict::Pass);
    };
    if server.system.files[file].is_dir() {
        return Err(Halt::Errno(libc::EPERM));
    }
    let mut wanted = None;
    if control.operation != libc::EPOLL_CTL_DEL {
        let event: epoll_event = call.get(control.event)?;
        wanted = Some((event.events, event.data));
    }
    let instance = (call.process, control.instance);
    let is_addition = control.operation == libc::EPOLL_CTL_ADD;
    let changed = server.readiness.change_interest(
        &server.system,
        instance,
        (control.fd, file),
        is_addition,
        wanted,
    );
    changed.map_err(Halt::Errno)?;
    server.system.record_wait_for(call.tid, file);
    server.orders.extend(
        server
            .readiness
            .wake_instance(instance)
            .into_iter()
            .map(Order::Wake),
    );
    Ok(Verdict::Return(0))
}

fn epoll(server: &mut Server, call: &mut Call, fd: i32, address: u64, room: usize) -> Handled {
    let instance = (call.process, fd);
    let file_at = |fd| server.placeholders.file_at(call, fd);
    let own = server
        .readiness
        .take_events(&server.system, instance, room, file_at);
    if own.is_empty() {
        server.readiness.wait(call.tid, Waiter::Epoll(instance));
        return Ok(Verdict::Pass);
    }
    let mut next = address;
    for (events, data) in own.iter().copied() {
        call.put(next, epoll_event { events, data })?;
        next += size_of::<epoll_event>() as u64;
    }
    let mut count = own.len() as u64;
    if own.len() < room {
        count += call.inject(
            Sysno::epoll_pwait,
            &[fd as u64, next, (room - own.len()) as u64, 0, 0],
        )?;
    }
    Ok(Verdict::Return(count as i64))
}
