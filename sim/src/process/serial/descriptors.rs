//! The calls on the host's open files, pipes and sockets.

use std::time::Duration;

use rustix::fs::FileType;
use understudy_model::machine::races::{Dependence, Mode, Object};

use super::Executor;
use super::calls::Next;
use super::caveat::Caveat;
use super::file_times::Change;
use super::paths::contents_of;
use super::timers::COUNT_LEN;
use super::waits::{Attempt, Subject, Terms};
use crate::process::syscall::{
    Awaited, Buffers, DescriptorAction, Direction, Restart, SocketAction, Splice, Transfer, Unit,
};
use crate::process::transfers::{continuation, is_ready, rest_of, wants_all};
use crate::process::{Call, Halt, Handled, HostFile, Memory, Service, Sysno};

/// That of `/dev/null`, `/dev/zero` and their kin.
const MEMORY_DEVICES: u32 = 1;
const RANDOM_DEVICES: [(u32, u32); 2] = [(MEMORY_DEVICES, 8), (MEMORY_DEVICES, 9)];

/// What a socket and a terminal take without waiting, once `poll` has said that they are ready.
const SOCKET_ROOM_MIN: usize = 16 << 10;
const TERMINAL_ROOM_MIN: usize = 64;

/// Whether a transfer may have to wait for another task.
fn can_wait(file: &HostFile) -> bool {
    match file.kind {
        FileType::RegularFile | FileType::Directory | FileType::BlockDevice => false,
        FileType::CharacterDevice => file.device.0 != MEMORY_DEVICES,
        _ => true,
    }
}

/// Whether it carries data in which order matters, unlike an `eventfd`.
fn is_channel(file: &HostFile) -> bool {
    matches!(file.kind, FileType::Fifo | FileType::Socket)
}

fn data_in(channel: &HostFile) -> Object {
    Object::channel("data", channel.id)
}

/// Those who use the same end of a channel compete.
fn end_of(channel: &HostFile, direction: Direction) -> Object {
    Object::channel("end", (channel.id, direction == Direction::In))
}

impl<S: Service> Executor<'_, S> {
    pub(super) fn on_transfer(&mut self, call: &mut Call, transfer: Transfer) -> Handled<Next> {
        let Some(file) = call.descriptor(transfer.fd) else {
            return Ok(Next::Pass);
        };
        if can_wait(&file) {
            return self.transfer_on_stream(call, transfer, file);
        }
        match (transfer.direction, transfer.buffers) {
            (Direction::In, Buffers::One(buffer)) if RANDOM_DEVICES.contains(&file.device) => {
                self.fill_at_random(call, buffer)
            }
            // A tick must not cut it short.
            (Direction::In, _) if file.kind == FileType::CharacterDevice => {
                call.make(call.number, &call.arguments()).map(Next::Return)
            }
            (Direction::In, _) => {
                self.access(call.tid, contents_of(file.id), Mode::Read);
                Ok(Next::Pass)
            }
            (Direction::Out, _) => Ok(self.write_file(call, file)),
        }
    }

    /// The captured output has no name, and no verdict depends on its order.
    fn write_file(&mut self, call: &Call, file: HostFile) -> Next {
        if file.kind == FileType::RegularFile && file.has_name {
            if self.is_held_before(call, "write a file", "") {
                return Next::Held;
            }
            self.note_change(call.tid, file.id, Change::Contents, Mode::Write);
            self.machine.waits.note_change();
        }
        Next::Pass
    }

    fn stream_terms(&self, file: &HostFile, direction: Direction, errno: i32) -> Terms {
        Terms {
            socket_timeout: self.machine.outside.socket_timeout(file.id, direction),
            ..Terms::timed(Subject::Stream(file.id, direction), None, errno)
        }
    }

    fn transfer_on_stream(
        &mut self,
        call: &mut Call,
        transfer: Transfer,
        file: HostFile,
    ) -> Handled<Next> {
        let direction = transfer.direction;
        let is_timer = self.machine.timers.is_descriptor(&file);
        if direction == Direction::Out
            && is_channel(&file)
            && !is_timer
            && self.is_held_before(call, "send", "")
        {
            return Ok(Next::Held);
        }
        let parts = transfer.buffers.parts(call)?;
        if is_timer
            && (direction == Direction::Out
                || parts.first().is_none_or(|part| part.len < COUNT_LEN))
        {
            return Err(Halt::Errno(libc::EINVAL));
        }
        if let Some(peer) = self
            .machine
            .outside
            .peer_of(file.id)
            .filter(|_| direction == Direction::In)
        {
            self.machine.caveats.insert(Caveat::Outside(peer.into()));
        }

        let done = self
            .machine
            .waits
            .get(call.tid)
            .map_or(0, |wait| wait.transferred);
        let (number, arguments) = match rest_of(&parts, done).filter(|_| done > 0) {
            Some(rest) => continuation(&transfer, rest),
            None => (call.number, call.arguments()),
        };
        let terms = self.stream_terms(&file, direction, libc::EAGAIN);
        let to_terminal = rest_of(&parts, done)
            .filter(|_| file.kind == FileType::CharacterDevice && direction == Direction::Out);
        let result = if let Some(rest) = to_terminal {
            if !is_ready(call, transfer.fd, direction)? && !is_nonblocking(call, transfer.fd)? {
                return Ok(self.wait_until_ready(call, terms));
            }
            call.make(
                Sysno::write,
                &[
                    transfer.fd as u64,
                    rest.address,
                    rest.len.min(TERMINAL_ROOM_MIN) as u64,
                ],
            )?
        } else {
            match self.machine.attempt(call, number, arguments, terms)? {
                Attempt::Done(result) | Attempt::TimedOut(result) => result,
                Attempt::Waits => return Ok(Next::TakeSignals),
            }
        };
        self.after_stream_transfer(call, &file, direction, result);
        if result <= 0 {
            return Ok(Next::Return(if done > 0 { done as i64 } else { result }));
        }
        if let Some(count) = self
            .machine
            .timers
            .take_count(&file, self.machine.clock.now())
        {
            call.put(parts[0].address, count)?;
        }

        // The kernel has stopped where it would have waited. These calls go on until all is done.
        let done = done + result as usize;
        if rest_of(&parts, done).is_some() && wants_all(call, &transfer)? {
            self.machine
                .begin_wait(call, terms, Restart::IfHandlerAllows)
                .transferred = done;
            return Err(Halt::Repeat);
        }
        Ok(Next::Return(done as i64))
    }

    fn after_stream_transfer(
        &mut self,
        call: &Call,
        file: &HostFile,
        direction: Direction,
        result: i64,
    ) {
        let data = data_in(file);
        if result == -i64::from(libc::EAGAIN) {
            self.machine.tasks[call.tid].effort.count_poll();
            if is_channel(file) {
                self.access(call.tid, data, Mode::Read);
            }
            return;
        }
        self.machine.tasks[call.tid].effort.count_progress();
        self.wake_waiters_on(file);
        if !is_channel(file) {
            return;
        }
        self.access(call.tid, end_of(file, direction), Mode::Write);
        if direction == Direction::Out {
            self.access(call.tid, data, Mode::Update);
            self.release(call.tid, data);
        } else {
            self.acquire(call.tid, data, Dependence::Incidental);
        }
    }

    /// What `poll` or `select` finds depends on the writers and on the other readers.
    pub(super) fn record_poll(&mut self, call: &Call, awaited: Awaited) {
        let is_retry = self.machine.waits.get(call.tid).is_some();
        if is_retry || self.service.chooser().races().is_none() {
            return;
        }
        for fd in awaited.readers(call).unwrap_or_default() {
            let Some(channel) = call.descriptor(fd).filter(is_channel) else {
                continue;
            };
            self.access(call.tid, end_of(&channel, Direction::In), Mode::Read);
            self.access(call.tid, data_in(&channel), Mode::Read);
        }
    }

    fn wake_waiters_on(&mut self, file: &HostFile) {
        let machine = &mut *self.machine;
        machine.waits.note_change();
        for task in machine.waits.on_file(file.id) {
            machine.tasks.wake(task);
        }
    }

    pub(super) fn on_splice(&mut self, call: &mut Call, splice: Splice) -> Handled<Next> {
        let (Some(from), Some(to)) = (call.descriptor(splice.from), call.descriptor(splice.to))
        else {
            return Ok(Next::Pass);
        };
        self.access(call.tid, contents_of(from.id), Mode::Read);
        if !can_wait(&from) && !can_wait(&to) {
            return Ok(self.write_file(call, to));
        }
        let mut arguments = call.arguments();
        arguments[splice.len_argument] = arguments[splice.len_argument].min(SOCKET_ROOM_MIN as u64);
        for (fd, file, direction) in [
            (splice.from, from, Direction::In),
            (splice.to, to, Direction::Out),
        ] {
            if is_ready(call, fd, direction)? {
                continue;
            }
            if splice.is_poll || is_nonblocking(call, fd)? {
                return Err(Halt::Errno(libc::EAGAIN));
            }
            let terms = self.stream_terms(&file, direction, libc::EAGAIN);
            return Ok(self.wait_until_ready(call, terms));
        }
        let result = call.make(call.number, &arguments)?;
        self.after_stream_transfer(call, &from, Direction::In, result);
        self.after_stream_transfer(call, &to, Direction::Out, result);
        Ok(Next::Return(result))
    }

    /// For a call that gives up on a pending signal before it looks at its files, and so cannot be attempted.
    fn wait_until_ready(&mut self, call: &Call, terms: Terms) -> Next {
        let now = self.machine.now();
        if self
            .machine
            .begin_wait(call, terms, Restart::IfHandlerAllows)
            .is_due(now)
        {
            return Next::Return(terms.expired);
        }
        Next::TakeSignals
    }

    fn attempt_plainly(&mut self, call: &mut Call, terms: Terms) -> Handled<Next> {
        match self
            .machine
            .attempt(call, call.number, call.arguments(), terms)?
        {
            Attempt::Done(result) | Attempt::TimedOut(result) => {
                if result == -i64::from(libc::EAGAIN) {
                    self.machine.tasks[call.tid].effort.count_poll();
                } else {
                    self.machine.waits.note_change();
                }
                Ok(Next::Return(result))
            }
            Attempt::Waits => Ok(Next::TakeSignals),
        }
    }

    pub(super) fn on_descriptor(
        &mut self,
        call: &mut Call,
        fd: i32,
        action: DescriptorAction,
    ) -> Handled<Next> {
        match action {
            DescriptorAction::Lock(_)
            | DescriptorAction::Control(
                libc::F_SETLK | libc::F_SETLKW | libc::F_OFD_SETLK | libc::F_OFD_SETLKW,
                _,
            ) => {
                return self.lock_file(call, fd);
            }
            DescriptorAction::Map { protection, flags } => {
                if flags & libc::MAP_SHARED != 0 && (protection & libc::PROT_WRITE != 0 || fd < 0) {
                    self.machine.tasks.process_of_mut(call.tid).shares_memory = true;
                }
            }
            DescriptorAction::List(..) => {
                if let Some(folder) = call.descriptor(fd) {
                    self.access(call.tid, contents_of(folder.id), Mode::Read);
                }
            }
            DescriptorAction::Close if !self.machine.waits.are_few() => {
                if let Some(file) = call.descriptor(fd) {
                    self.wake_waiters_on(&file);
                }
            }
            DescriptorAction::Close
            | DescriptorAction::CloseRange(_)
            | DescriptorAction::Duplicate(Some(_))
            | DescriptorAction::Control(..)
            | DescriptorAction::DeviceControl(..) => self.machine.waits.note_change(),
            DescriptorAction::Seek { .. }
            | DescriptorAction::Allocate
            | DescriptorAction::Sync
            | DescriptorAction::Advise
            | DescriptorAction::Duplicate(None) => {}
        }
        Ok(Next::Pass)
    }

    fn lock_file(&mut self, call: &mut Call, fd: i32) -> Handled<Next> {
        let Some(file) = call.descriptor(fd) else {
            return Ok(Next::Pass);
        };
        if self.is_held_before(call, "lock a file", "") {
            return Ok(Next::Held);
        }
        self.access(call.tid, Object::new("lock", file.id), Mode::Write);
        let next = self.attempt_plainly(call, Terms::endless(Subject::FileLock(file.id)))?;
        self.machine
            .outside
            .note_lock(file.id, matches!(next, Next::Return(0)));
        Ok(next)
    }

    pub(super) fn on_socket(
        &mut self,
        call: &mut Call,
        fd: i32,
        action: SocketAction,
    ) -> Handled<Next> {
        let Some(socket) = call.descriptor(fd) else {
            return Ok(Next::Pass);
        };
        match action {
            SocketAction::Connect(address) => {
                let terms = self.stream_terms(&socket, Direction::Out, libc::EINPROGRESS);
                let next = self.attempt_plainly(call, terms)?;
                let has_failed = matches!(next, Next::Return(result) if result != 0 && result != -i64::from(libc::EINPROGRESS));
                if !has_failed {
                    self.machine
                        .outside
                        .note_connection(call, fd, socket.id, address)?;
                    send_without_delay(call, fd)?;
                }
                Ok(next)
            }
            SocketAction::Accept => {
                let terms = Terms {
                    subject: Subject::Connection,
                    ..self.stream_terms(&socket, Direction::In, libc::EAGAIN)
                };
                self.machine.outside.note_listener();
                self.attempt_plainly(call, terms)
            }
            SocketAction::TakeAddress(_) => {
                call.perform(call.arguments())?;
                self.machine.outside.note_address(call, fd)?;
                send_without_delay(call, fd)?;
                Ok(Next::Return(0))
            }
            SocketAction::SetOption {
                level: libc::SOL_SOCKET,
                name: name @ (libc::SO_RCVTIMEO | libc::SO_SNDTIMEO),
                value,
            } => {
                // The socket keeps it too, for `getsockopt`. A wait that is only attempted never gets that far.
                call.perform(call.arguments())?;
                let timeout = Unit::Microseconds
                    .read(call, value.address)
                    .unwrap_or(Duration::ZERO);
                let direction = if name == libc::SO_RCVTIMEO {
                    Direction::In
                } else {
                    Direction::Out
                };
                self.machine
                    .outside
                    .set_socket_timeout(socket.id, direction, timeout);
                Ok(Next::Return(0))
            }
            SocketAction::SetOption { .. } => Ok(Next::Pass),
        }
    }
}

fn is_nonblocking(call: &mut Call, fd: i32) -> Handled<bool> {
    Ok(
        call.inject(Sysno::fcntl, &[fd as u64, libc::F_GETFL as u64])? as i32 & libc::O_NONBLOCK
            != 0,
    )
}

/// TCP holds a small write back until a real timer has sent an acknowledgement, which the machine would take for silence.
fn send_without_delay(call: &mut Call, fd: i32) -> Handled<()> {
    let scratch = call.scratch()?;
    call.put(scratch, 1i32)?;
    let arguments = [
        fd as u64,
        libc::IPPROTO_TCP as u64,
        libc::TCP_NODELAY as u64,
        scratch,
        size_of::<i32>() as u64,
    ];
    match call.inject(Sysno::setsockopt, &arguments) {
        Err(Halt::Gone) => Err(Halt::Gone),
        // Any other kind of socket refuses it.
        _ => Ok(()),
    }
}
