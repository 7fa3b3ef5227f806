//! One live process of a subject, and the pipes to it.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionbio;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process_group, waitid, waitpid,
};

use super::Launch;
use super::inherited_locks::{self, Wait};
use super::spawn::{Streams, spawn};
use crate::engine::death::{Death, log_note};
use crate::engine::host;
use crate::engine::lifeline::Lifeline;
use crate::engine::work_clock::{self, WorkClock};
use crate::error::{Context, Error, Result};

/// The most bytes in a reply.
const LINE_LEN_MAX: usize = 4 << 20;
/// How much of the end of standard error a finding shows.
const LOG_LEN_MAX: usize = 1500;
/// How long a process that has closed its output gets to exit by itself.
const EXIT_GRACE: Duration = Duration::from_secs(1);

pub enum Failure {
    Died(Death),
    Hung(String),
    /// A fork's only thread waits for another.
    Blocked(Wait),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Died(death) => death.fmt(out),
            Self::Hung(text) => out.write_str(text),
            Self::Blocked(_) => out.write_str("it waits for a lock that it has inherited"),
        }
    }
}

pub struct Worker {
    /// `None` once it has been waited for.
    pid: Option<Pid>,
    requests: PipeWriter,
    replies: PipeReader,
    /// `None` once it has been closed.
    log: Option<PipeReader>,
    _lifeline: Option<Lifeline>,
    unread: Vec<u8>,
    log_tail: Vec<u8>,
    has_replied: bool,
    is_fork: bool,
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
            let (their_requests, requests) = io::pipe()?;
            let (replies, their_replies) = io::pipe()?;
            let (log, their_log) = io::pipe()?;
            ioctl_fionbio(&requests, true)?;
            ioctl_fionbio(&replies, true)?;
            ioctl_fionbio(&log, true)?;
            let (pid, lifeline) = spawn(
                launch,
                Streams {
                    requests: their_requests,
                    replies: their_replies,
                    log: their_log,
                },
            )?;
            Ok(Self {
                pid: Some(pid),
                requests,
                replies,
                log: Some(log),
                _lifeline: lifeline,
                unread: Vec::new(),
                log_tail: Vec::new(),
                has_replied: false,
                is_fork: matches!(launch, Launch::Fork(_)),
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

    pub fn pid(&self) -> Option<i32> {
        self.pid.map(Pid::as_raw_pid)
    }

    /// Sends requests, and hands over `count` lines unless the process fails first. Each line may
    /// take `timeout` on a [`WorkClock`], and the first of a process twice that.
    pub fn exchange(
        &mut self,
        requests: &[u8],
        count: usize,
        timeout: Duration,
        on_line: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Option<Failure>> {
        self.exchange_until(requests, count, timeout, on_line, || false)
    }

    /// The same, but it returns early, with no failure, once `must_stop` says so.
    pub fn exchange_until(
        &mut self,
        mut requests: &[u8],
        mut count: usize,
        timeout: Duration,
        mut on_line: impl FnMut(&[u8]) -> Result<()>,
        must_stop: impl Fn() -> bool,
    ) -> Result<Option<Failure>> {
        let mut clock = WorkClock::start();
        while count > 0 && !must_stop() {
            self.wait(!requests.is_empty(), work_clock::INTERVAL)
                .context("cannot be reached")?;
            match self.requests.write(requests) {
                Ok(len) => requests = &requests[len..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // It has stopped reading. What it does next says why.
                Err(_) => requests = &[],
            }
            self.read_log();
            let is_open = drain(&mut self.replies, &mut self.unread);
            let complete = self
                .unread
                .iter()
                .rposition(|byte| *byte == b'\n')
                .map_or(0, |last| last + 1);
            for line in self.unread[..complete].split_inclusive(|byte| *byte == b'\n') {
                if count == 0 {
                    return Err(Error::new("printed more replies than it was sent requests"));
                }
                count -= 1;
                on_line(line)?;
            }
            self.unread.drain(..complete);
            if complete > 0 {
                self.has_replied = true;
                clock = WorkClock::start();
            } else if self.unread.len() > LINE_LEN_MAX {
                return Err(Error::new(format!(
                    "printed a line over the limit of {} MiB, which is not a reply",
                    LINE_LEN_MAX >> 20
                )));
            } else if !is_open {
                return self.died().map(Some);
            } else if let Some(failure) = self.lateness(&mut clock, timeout)? {
                return Ok(Some(failure));
            }
        }
        Ok(None)
    }

    fn time_worked(&self, clock: &mut WorkClock) -> Result<Duration> {
        let worked = clock.read(|| {
            self.pid()
                .map(work_clock::threads_under)
                .unwrap_or_default()
        });
        worked.context("cannot be timed")
    }

    /// The failure of a process that is alive, and will not answer.
    fn lateness(&self, clock: &mut WorkClock, timeout: Duration) -> Result<Option<Failure>> {
        let worked = self.time_worked(clock)?;
        if self.is_fork
            && !worked.is_zero()
            && let Some(wait) = self.pid().and_then(inherited_locks::endless_wait)
        {
            return Ok(Some(Failure::Blocked(wait)));
        }
        let allowed = if self.has_replied {
            timeout
        } else {
            timeout.saturating_mul(2)
        };
        if worked < allowed {
            return Ok(None);
        }
        let hint = if self.has_replied {
            ""
        } else {
            "; if this is an exec: subject, does it flush after each reply?"
        };
        let allowed = humantime::format_duration(allowed);
        Ok(Some(Failure::Hung(format!(
            "no answer within {allowed}{hint}{}",
            log_note(&self.log())
        ))))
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

    fn log(&self) -> String {
        String::from_utf8_lossy(&self.log_tail).trim().to_owned()
    }

    fn died(&mut self) -> Result<Failure> {
        let mut clock = WorkClock::start();
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        while self
            .pid
            .is_some_and(|pid| matches!(waitid(WaitId::Pid(pid), options), Ok(None)))
            && self.time_worked(&mut clock)? < EXIT_GRACE
        {
            std::thread::sleep(Duration::from_micros(100));
        }
        let status = self.end().unwrap_or_default();
        self.read_log();
        let death = Death {
            status,
            log: self.log(),
        };
        if let Some(signal) = death.signal() {
            host::require_no_limit_behind(signal).context("has ended")?;
        }
        host::require_no_limit_behind_words(&death.log).context("has ended")?;
        match status.code() {
            // These are the shell's statuses for a command that it could not run.
            Some(126 | 127) if !self.has_replied => {
                Err(Error::new(format!("cannot be started: {}", death.log)))
            }
            Some(_) if !self.unread.is_empty() => Err(Error::new(format!(
                "printed `{:.200}` and exited; a reply is one whole line of JSON",
                String::from_utf8_lossy(&self.unread)
            ))),
            _ => Ok(Failure::Died(death)),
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
