//! A program that runs while the test goes on.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use super::{Command, Surroundings};
use crate::error::{Context, Error, Result};

/// A program that [`Command::spawn`] has started. Dropping it kills the program, with all its processes.
#[non_exhaustive]
pub struct Child<W: Surroundings> {
    /// The program's standard input. [`Self::wait`] closes it.
    pub stdin: Option<PipeWriter>,
    /// The program's standard output. As with any pipe, the program blocks while it is full.
    pub stdout: Option<PipeReader>,
    /// The program's standard error, which is also a pipe.
    pub stderr: Option<PipeReader>,
    signals: Sender<i32>,
    /// `None` once it has been waited for.
    supervisor: Option<JoinHandle<Result<W::Output>>>,
}

impl<W: Surroundings> Child<W> {
    pub(super) fn start(command: Command<W>) -> Result<Self> {
        let pipe = || io::pipe().context("cannot make a pipe");
        let ((input, stdin), (stdout, output), (stderr, errors)) = (pipe()?, pipe()?, pipe()?);
        let streams =
            [OwnedFd::from(input), output.into(), errors.into()].map(|fd| Some(Arc::new(fd)));
        // A program that is not there is reported at once.
        command.job.programs(streams.clone(), None)?;
        let (signals, wanted) = mpsc::channel();
        let supervisor =
            std::thread::Builder::new().spawn(move || command.finish_piped(streams, wanted));
        Ok(Self {
            stdin: Some(stdin),
            stdout: Some(stdout),
            stderr: Some(stderr),
            signals,
            supervisor: Some(supervisor.context("cannot start a thread")?),
        })
    }

    /// Sends a signal to the program's first process, unless that has ended.
    pub fn signal(&self, signal: i32) {
        let _ = self.signals.send(signal);
    }

    /// Sends `SIGKILL` to the program's first process.
    pub fn kill(&self) {
        self.signal(libc::SIGKILL);
    }

    /// Whether [`Self::wait`] would return at once.
    pub fn is_finished(&self) -> bool {
        self.supervisor.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Closes the program's standard input, and waits for it to end. The result's `stdout` and `stderr` are empty, so
    /// read the pipes instead. It fails if the run reaches a limit, such as its timeout.
    pub fn wait(mut self) -> Result<W::Output> {
        self.stdin = None;
        let supervisor = self
            .supervisor
            .take()
            .ok_or_else(|| Error::new("it has been waited for"))?;
        supervisor
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl<W: Surroundings> Drop for Child<W> {
    fn drop(&mut self) {
        self.kill();
        if let Some(supervisor) = self.supervisor.take() {
            let _ = supervisor.join();
        }
    }
}
