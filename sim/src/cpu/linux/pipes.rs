//! Pipes, and pairs of sockets. No socket leads out of the program.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use libc::{EAGAIN, EPIPE, O_RDONLY, O_RDWR, O_WRONLY, POLLERR, POLLHUP, POLLIN, POLLOUT};
use understudy_model::cpu::Span;

use super::files::Contents;
use super::io::Transfer;
use super::kernel::{Call, Errno, Kernel, Outcome};

pub const CAPACITY: usize = 64 << 10;
/// A write of at most this many bytes is never split.
const ATOMIC_LEN: usize = 4096;

/// Bytes on their way in one direction.
#[derive(Default)]
struct Pipe {
    bytes: RefCell<VecDeque<u8>>,
    /// The length of each message, if the bytes are not a stream.
    messages: Option<RefCell<VecDeque<usize>>>,
    has_no_reader: Cell<bool>,
    has_no_writer: Cell<bool>,
    /// Counts the reads and writes, each of which is an edge to `epoll`.
    changes: Cell<u64>,
}

pub struct Channel {
    incoming: Option<Rc<Pipe>>,
    outgoing: Option<Rc<Pipe>>,
}

impl Channel {
    pub fn is_socket(&self) -> bool {
        self.incoming.is_some() && self.outgoing.is_some()
    }

    pub fn waiting_len(&self) -> usize {
        self.incoming
            .as_ref()
            .map_or(0, |pipe| pipe.bytes.borrow().len())
    }

    pub fn changes(&self) -> u64 {
        let pipes = self.incoming.iter().chain(&self.outgoing);
        pipes.map(|pipe| pipe.changes.get()).sum()
    }

    /// At most `len` bytes, or `None` if there are none yet.
    pub fn receive(&self, len: usize, only_peeks: bool) -> Option<Vec<u8>> {
        let pipe = self.incoming.as_ref()?;
        let mut bytes = pipe.bytes.borrow_mut();
        if bytes.is_empty() {
            return (pipe.has_no_writer.get() || len == 0).then(Vec::new);
        }
        let message_len = pipe
            .messages
            .as_ref()
            .and_then(|all| all.borrow().front().copied());
        let used = message_len.unwrap_or(len.min(bytes.len()));
        let received = bytes.iter().take(used.min(len)).copied().collect();
        if !only_peeks {
            bytes.drain(..used);
            if let Some(messages) = &pipe.messages {
                messages.borrow_mut().pop_front();
            }
            pipe.changes.update(|count| count + 1);
        }
        Some(received)
    }

    /// A write that may wait is taken whole once there is any room, so it is never left half done.
    pub fn send(&self, new: &[u8], may_wait: bool) -> Result<usize, Errno> {
        let pipe = self.outgoing.as_ref().ok_or(libc::EBADF)?;
        if pipe.has_no_reader.get() || pipe.has_no_writer.get() {
            return Err(EPIPE);
        }
        let mut bytes = pipe.bytes.borrow_mut();
        let room = CAPACITY.saturating_sub(bytes.len());
        if room < new.len().min(ATOMIC_LEN) {
            return Err(EAGAIN);
        }
        let is_whole = may_wait || pipe.messages.is_some();
        let len = if is_whole {
            new.len()
        } else {
            new.len().min(room)
        };
        bytes.extend(&new[..len]);
        if let Some(messages) = &pipe.messages
            && len > 0
        {
            messages.borrow_mut().push_back(len);
        }
        pipe.changes.update(|count| count + 1);
        Ok(len)
    }

    /// What `poll` says.
    pub fn events(&self) -> i16 {
        let mut events = 0;
        let is_unread = self
            .outgoing
            .as_ref()
            .is_none_or(|pipe| pipe.has_no_reader.get());
        if let Some(pipe) = &self.incoming {
            if !pipe.bytes.borrow().is_empty() {
                events |= POLLIN;
            }
            if pipe.has_no_writer.get() && self.is_socket() {
                events |= POLLIN | libc::POLLRDHUP;
            }
            if pipe.has_no_writer.get() && is_unread {
                events |= POLLHUP;
            }
        }
        if let Some(pipe) = &self.outgoing {
            if pipe.bytes.borrow().len() + ATOMIC_LEN <= CAPACITY {
                events |= POLLOUT;
            }
            if is_unread && !self.is_socket() {
                events |= POLLERR;
            }
        }
        events
    }

    fn shut_down(&self, how: i32) {
        if let Some(pipe) = &self.incoming
            && how != libc::SHUT_WR
        {
            pipe.has_no_reader.set(true);
        }
        if let Some(pipe) = &self.outgoing
            && how != libc::SHUT_RD
        {
            pipe.has_no_writer.set(true);
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.shut_down(libc::SHUT_RDWR);
    }
}

impl Kernel {
    pub(super) fn call_on_channels(&mut self, call: Call) -> Outcome {
        let [a, b, c, d, ..] = call.arguments;
        match call.name {
            "pipe" | "pipe2" => {
                let flags = if call.name == "pipe" { 0 } else { b as i32 };
                let pipe = Rc::new(Pipe::default());
                let reader = Channel {
                    incoming: Some(pipe.clone()),
                    outgoing: None,
                };
                let writer = Channel {
                    incoming: None,
                    outgoing: Some(pipe),
                };
                self.open_pair(a, [(reader, flags | O_RDONLY), (writer, flags | O_WRONLY)])
            }
            "socketpair" => {
                let has_messages = b as i32 & 15 != libc::SOCK_STREAM;
                let [there, back] = [(); 2].map(|()| {
                    let messages = has_messages.then(RefCell::default);
                    Some(Rc::new(Pipe {
                        messages,
                        ..Pipe::default()
                    }))
                });
                let first = Channel {
                    incoming: back.clone(),
                    outgoing: there.clone(),
                };
                let second = Channel {
                    incoming: there,
                    outgoing: back,
                };
                let flags = b as i32 & !15 | O_RDWR;
                self.open_pair(d, [(first, flags), (second, flags)])
            }
            "socket" => self.refuse("sockets that lead out of the program", libc::EAFNOSUPPORT),
            "send" | "sendto" | "recv" | "recvfrom" | "sendmsg" | "recvmsg" | "shutdown"
            | "getsockname" | "getpeername" | "getsockopt" | "setsockopt" => {
                match &self.files.get(a)?.contents {
                    Contents::Channel(channel) if channel.is_socket() => {
                        self.call_on_socket(channel, call)
                    }
                    _ => Err(libc::ENOTSOCK.into()),
                }
            }
            "eventfd" | "eventfd2" => {
                let flags = if call.name == "eventfd" { 0 } else { b as i32 };
                let counter = Contents::Counter {
                    value: Cell::new(a & 0xffff_ffff),
                    is_semaphore: flags & libc::EFD_SEMAPHORE != 0,
                };
                self.files
                    .open(counter, flags & !libc::EFD_SEMAPHORE | O_RDWR)
            }
            "signalfd4" if c == 8 && a as i32 == -1 => {
                let mask = Cell::new(self.number(b, 8)?);
                self.files.open(Contents::Signals(mask), d as i32)
            }
            "signalfd4" => match &self.files.get(a)?.contents {
                Contents::Signals(mask) => {
                    mask.set(self.number(b, 8)?);
                    Ok(a)
                }
                _ => Err(libc::EINVAL.into()),
            },
            _ => self.call_on_events(call),
        }
    }

    fn open_pair(&mut self, result: u64, ends: [(Channel, i32); 2]) -> Outcome {
        let mut descriptors = Vec::new();
        for (channel, flags) in ends {
            descriptors.push(self.files.open(Contents::Channel(channel), flags)?);
        }
        self.put_numbers(result, 4, &descriptors)
    }

    fn call_on_socket(&mut self, channel: &Channel, call: Call) -> Outcome {
        let [a, b, c, d, e, f] = call.arguments;
        let word = self.cpu.word_size();
        let with = |flags: u64| Transfer {
            position: None,
            flags: flags as i32,
        };
        match call.name {
            "send" | "sendto" => self.write(a, &[Span::new(b, c)], with(d)),
            "recv" | "recvfrom" => {
                let len = self.read(a, &[Span::new(b, c)], with(d))?;
                if call.name == "recvfrom" && e != 0 {
                    self.put_numbers(f, 4, &[0])?;
                }
                Ok(len)
            }
            "sendmsg" | "recvmsg" => {
                let [_, _, list, count, _, control_len] = self.numbers(b, word)?;
                let buffers = self.buffers(list, count)?;
                if call.name == "recvmsg" {
                    let len = self.read(a, &buffers, with(c))?;
                    self.put_numbers(b + word, 4, &[0])?;
                    self.put_numbers(b + 5 * word, word, &[0, 0])?;
                    Ok(len)
                } else if control_len == 0 {
                    self.write(a, &buffers, with(c))
                } else {
                    self.refuse("control messages on sockets", libc::EOPNOTSUPP)
                }
            }
            "shutdown" => {
                channel.shut_down(b as i32);
                Ok(0)
            }
            "getsockname" | "getpeername" => {
                self.put_numbers(b, 2, &[libc::AF_UNIX as u64])?;
                self.put_numbers(c, 4, &[2])
            }
            "getsockopt" => {
                let has_messages = channel
                    .incoming
                    .as_ref()
                    .is_some_and(|pipe| pipe.messages.is_some());
                let value = match c as i32 {
                    libc::SO_TYPE if has_messages => libc::SOCK_DGRAM as u64,
                    libc::SO_TYPE => libc::SOCK_STREAM as u64,
                    libc::SO_SNDBUF | libc::SO_RCVBUF => CAPACITY as u64,
                    _ => 0,
                };
                self.put_numbers(d, 4, &[value])?;
                self.put_numbers(e, 4, &[4])
            }
            _ => Ok(0),
        }
    }
}
