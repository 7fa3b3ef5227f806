//! Tells the waits that the machine's own tasks can end from those that only something outside it can.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use super::waits::{FileId, Subject, Waits};
use crate::process::syscall::{Buffer, Direction};
use crate::process::{Call, Handled, Memory, Pid, ProcFs, Sysno};

const ADDRESS_LEN_MAX: usize = size_of::<libc::sockaddr_storage>();

#[derive(Clone, Default)]
pub struct Outside {
    /// The real time that has been waited, and that the clock has yet to follow.
    pub waited: Duration,
    /// What has been waited for since a task last ran its own code.
    pub pending: Option<String>,
    /// The sockets whose peers are outside, with what to call those.
    connections: HashMap<FileId, String>,
    own_ports: HashSet<u16>,
    /// The FIFOs that were there before the run, by name.
    fifos: HashMap<FileId, String>,
    /// For each file that a task has tried to lock, whether one has succeeded.
    locks: HashMap<FileId, bool>,
    has_listener: bool,
    socket_timeouts: HashMap<(FileId, bool), Duration>,
}

fn internet_address(bytes: &[u8]) -> Option<SocketAddr> {
    let family = u16::from_ne_bytes(*bytes.first_chunk()?);
    let port = u16::from_be_bytes(*bytes.get(2..)?.first_chunk()?);
    let host = match i32::from(family) {
        libc::AF_INET => IpAddr::from(*bytes.get(4..)?.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*bytes.get(8..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(host.to_canonical(), port))
}

/// Has the caller make a call that fills in a buffer and its length, which are its last arguments.
fn query(call: &mut Call, number: Sysno, arguments: &[u64]) -> Handled<Vec<u8>> {
    let buffer = call.scratch()?;
    let len = buffer + ADDRESS_LEN_MAX as u64;
    call.write(buffer, &[0; ADDRESS_LEN_MAX])?;
    call.put(len, ADDRESS_LEN_MAX as u32)?;
    call.inject(number, &[arguments, &[buffer, len]].concat())?;
    call.read(buffer, ADDRESS_LEN_MAX)
}

impl Outside {
    pub fn set_socket_timeout(&mut self, socket: FileId, direction: Direction, timeout: Duration) {
        self.socket_timeouts
            .insert((socket, direction == Direction::In), timeout);
    }

    pub fn socket_timeout(&self, socket: FileId, direction: Direction) -> Option<Duration> {
        let timeout = self
            .socket_timeouts
            .get(&(socket, direction == Direction::In));
        timeout.copied().filter(|timeout| !timeout.is_zero())
    }

    pub fn suspect_fifo(&mut self, fifo: FileId, name: &str) {
        self.fifos.insert(fifo, name.into());
    }

    pub fn note_lock(&mut self, file: FileId, is_taken: bool) {
        *self.locks.entry(file).or_default() |= is_taken;
    }

    pub fn has_locked(&self) -> bool {
        !self.locks.is_empty()
    }

    pub fn note_listener(&mut self) {
        self.has_listener = true;
    }

    /// For a socket that has just got an address.
    pub fn note_address(&mut self, call: &mut Call, fd: i32) -> Handled<()> {
        let bytes = query(call, Sysno::getsockname, &[fd as u64])?;
        self.own_ports
            .extend(internet_address(&bytes).map(|address| address.port()));
        Ok(())
    }

    /// For a socket that has been connected, or is being.
    pub fn note_connection(
        &mut self,
        call: &mut Call,
        fd: i32,
        socket: FileId,
        address: Buffer,
    ) -> Handled<()> {
        let bytes: Vec<u8> = call.read(address.address, address.len.min(ADDRESS_LEN_MAX))?;
        let peer = if let Some(address) = internet_address(&bytes) {
            let is_local = address.ip().is_loopback() || address.ip().is_unspecified();
            if is_local && self.own_ports.contains(&address.port()) {
                return Ok(());
            }
            address.to_string()
        } else if let Some(path) = bytes.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes()) {
            let option = [fd as u64, libc::SOL_SOCKET as u64, libc::SO_PEERCRED as u64];
            let credentials = query(call, Sysno::getsockopt, &option)?;
            let owner = Pid::from_ne_bytes(credentials.as_chunks().0[0]);
            if call.tracer.thread(call.thread_named(owner)).is_some() {
                return Ok(());
            }
            let name = path.split(|byte| *byte == 0).find(|part| !part.is_empty());
            name.unwrap_or_default().escape_ascii().to_string()
        } else {
            return Ok(());
        };
        self.connections
            .insert(socket, format!("a connection to {peer}"));
        Ok(())
    }

    pub fn peer_of(&self, socket: FileId) -> Option<&str> {
        self.connections.get(&socket).map(String::as_str)
    }

    /// Something outside that a task waits for. A guess counts only if `is_last_hope`.
    pub fn awaited(&self, waits: &Waits, proc_fs: &ProcFs, is_last_hope: bool) -> Option<String> {
        let may_guess = is_last_hope && (self.has_listener || !self.fifos.is_empty());
        if self.connections.is_empty()
            && self.locks.values().all(|is_taken| *is_taken)
            && !may_guess
        {
            return None;
        }
        waits.on_host().find_map(|(task, subject)| match subject {
            Subject::Stream(file, _) | Subject::Fifo(file, _) => match self.fifos.get(&file) {
                Some(name) if is_last_hope => Some(format!("the FIFO {name}")),
                _ => self.peer_of(file).map(String::from),
            },
            // Which of its descriptors it waits for is not looked at.
            Subject::Descriptors => proc_fs
                .descriptors(task)
                .find_map(|(_, file)| self.peer_of(file.id).map(String::from)),
            Subject::FileLock(file) if self.locks.get(&file) == Some(&false) => {
                Some("a lock on a file".into())
            }
            Subject::Connection if is_last_hope => Some("a client of its socket".into()),
            _ => None,
        })
    }
}
