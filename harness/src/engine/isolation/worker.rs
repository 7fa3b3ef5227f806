//! One live process of a subject, and the pipes to it.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionbio;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process_group, waitid, waitpid,
};

use super::Launch;
use super::spawn::{Streams, spawn};
use crate::error::{Context, Error, Result};

/// The most bytes in a reply.
const LINE_LEN_MAX: usize = 4 << 20;
/// How much of the end of standard error a finding shows.
const LOG_LEN_MAX: usize = 1500;
/// How long a process that has closed its output gets to exit by itself.
const EXIT_GRACE: Duration = Duration::from_secs(1);

pub enum Fault {
    Died(String),
    Hung(String),
}

pub struct Worker {
    /// `None` once it has been waited for.
    pid: Option<Pid>,
    requests: PipeWriter,
    replies: PipeReader,
    /// `None` once it has been closed.
    log: Option<PipeReader>,
    _lifeline: PipeWriter,
    unread: Vec<u8>,
    log_tail: Vec<u8>,
    has_replied: bool,
}

/// Appends what a pipe holds now, and returns whether it is still open.
fn drain(pipe: &mut PipeReader, into: &mut Vec<u8>) -> bool {
    const AT_ONCE: u64 = 1 << 16;
    match pipe.take(AT_ONCE).read_to_end(into) {
        Ok(len) => len as u64 == AT_ONCE,
        Err(error) => error.kind() == ErrorKind::WouldBlock,
    }
}

impl Worker {
    pub fn start(launch: &Launch) -> Result<Self> {
        let start = || -> io::Result<Self> {
            let ((their_requests, requests), (replies, their_replies), (log, their_log)) =
                (io::pipe()?, io::pipe()?, io::pipe()?);
            ioctl_fionbio(&requests, true)?;
            ioctl_fionbio(&replies, true)?;
            ioctl_fionbio(&log, true)?;
            let (lifeline, _lifeline) = io::pipe()?;
            let pid = spawn(
                launch,
                Streams {
                    requests: their_requests,
                    replies: their_replies,
                    log: their_log,
                    lifeline,
                },
            )?;
            Ok(Self {
                pid: Some(pid),
                requests,
                replies,
                log: Some(log),
                _lifeline,
                unread: Vec::new(),
                log_tail: Vec::new(),
                has_replied: false,
            })
        };
        start().context("cannot start the subject's process")
    }

    /// Sends what fits without waiting, and returns how many bytes that was.
    pub fn offer(&mut self, requests: &[u8]) -> usize {
        if requests.is_empty() {
            0
        } else {
            self.requests.write(requests).unwrap_or(0)
        }
    }

    /// Sends requests, and hands over `count` lines unless the process fails first. Each line may
    /// take `timeout`, and the first of a process twice that.
    pub fn exchange(
        &mut self,
        mut requests: &[u8],
        mut count: usize,
        timeout: Duration,
        mut on_line: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Option<Fault>> {
        let mut waiting_since = Instant::now();
        while count > 0 {
            let allowed = if self.has_replied {
                timeout
            } else {
                timeout.saturating_mul(2)
            };
            let remaining = allowed.saturating_sub(waiting_since.elapsed());
            self.wait(!requests.is_empty(), remaining)
                .context("cannot be reached")?;
            match self.requests.write(requests) {
                Ok(len) => requests = &requests[len..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // It has stopped reading. What it does next says why.
                Err(_) => requests = &[],
            }
            self.read_log();
            let open = drain(&mut self.replies, &mut self.unread);
            let complete = self
                .unread
                .iter()
                .rposition(|byte| *byte == b'\n')
                .map_or(0, |last| last + 1);
            for line in self.unread[..complete].split_inclusive(|byte| *byte == b'\n') {
                count = count
                    .checked_sub(1)
                    .ok_or_else(|| Error::new("printed more replies than it was sent requests"))?;
                on_line(line)?;
            }
            self.unread.drain(..complete);
            if complete > 0 {
                (self.has_replied, waiting_since) = (true, Instant::now());
            } else if self.unread.len() > LINE_LEN_MAX {
                return Err(Error::new(format!(
                    "printed a line over the limit of {} MiB, which is not a reply",
                    LINE_LEN_MAX >> 20
                )));
            } else if !open {
                return self.died().map(Some);
            } else if remaining.is_zero() {
                let hint = if self.has_replied {
                    ""
                } else {
                    "; if this is an exec: subject, does it flush after each reply?"
                };
                let allowed = humantime::format_duration(allowed);
                return Ok(Some(Fault::Hung(format!(
                    "no answer within {allowed}{hint}{}",
                    self.log_text()
                ))));
            }
        }
        Ok(None)
    }

    fn wait(&self, to_write: bool, at_most: Duration) -> io::Result<()> {
        let mut watched = vec![PollFd::new(&self.replies, PollFlags::IN)];
        watched.extend(self.log.as_ref().map(|log| PollFd::new(log, PollFlags::IN)));
        watched.extend(to_write.then(|| PollFd::new(&self.requests, PollFlags::OUT)));
        match poll(&mut watched, Timespec::try_from(at_most).ok().as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn read_log(&mut self) {
        self.log.take_if(|log| !drain(log, &mut self.log_tail));
        self.log_tail
            .drain(..self.log_tail.len().saturating_sub(LOG_LEN_MAX));
    }

    fn log_text(&self) -> String {
        match String::from_utf8_lossy(&self.log_tail).trim() {
            "" => String::new(),
            text => format!("\nits standard error ends with:\n{text}"),
        }
    }

    fn died(&mut self) -> Result<Fault> {
        let started = Instant::now();
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        while self
            .pid
            .is_some_and(|pid| matches!(waitid(WaitId::Pid(pid), options), Ok(None)))
            && started.elapsed() < EXIT_GRACE
        {
            std::thread::sleep(Duration::from_micros(100));
        }
        let status = self.end().unwrap_or_default();
        self.read_log();
        match (status.code(), status.signal()) {
            // These are the shell's statuses for a command that it could not run.
            (Some(126 | 127), _) if !self.has_replied => Err(Error::new(format!(
                "cannot be started: {}",
                String::from_utf8_lossy(&self.log_tail).trim()
            ))),
            (Some(_), _) if !self.unread.is_empty() => Err(Error::new(format!(
                "printed `{:.200}` and exited; a reply is one whole line of JSON",
                String::from_utf8_lossy(&self.unread)
            ))),
            // Whether a core was dumped depends on the machine, not on the bug.
            (_, Some(signal)) => Ok(Fault::Died(format!(
                "ended by {}{}",
                ExitStatus::from_raw(signal),
                self.log_text()
            ))),
            _ => Ok(Fault::Died(format!(
                "ended with {status}{}",
                self.log_text()
            ))),
        }
    }

    /// Kills the whole group while its leader still holds the id, and then reaps the leader.
    fn end(&mut self) -> Option<ExitStatus> {
        let pid = self.pid.take()?;
        let _ = kill_process_group(pid, Signal::KILL);
        let (_, status) = waitpid(Some(pid), WaitOptions::empty()).ok()??;
        Some(ExitStatus::from_raw(status.as_raw()))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end();
    }
}
