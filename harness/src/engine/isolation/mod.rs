//! Subjects in a process of their own, so that a crash or a hang costs one case.

mod inherited_locks;
mod protocol;
mod spawn;
mod worker;

use std::ffi::OsString;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use inherited_locks::{Blame, Wait};
pub use protocol::{Protocol, decode, write_line};
pub use worker::{Failure, Worker};

use super::Response;
use super::Suite;
use crate::error::Result;

/// What a program's environment has in place of this process's values.
pub type Variables = &'static [(&'static str, &'static str)];

/// How to start a subject's process.
#[derive(Clone)]
pub enum Launch {
    /// A program and its arguments. It reads standard input, and writes standard output.
    Program {
        words: Vec<OsString>,
        variables: Variables,
    },
    /// A function that is given the requests and the place for replies, in a fork of this process.
    Fork(Arc<dyn Fn(File, File) + Send + Sync>),
}

/// A process that turns requests into one line of JSON each.
pub struct Adapter<S: Suite> {
    pub launch: Launch,
    /// Appends the request for a case.
    pub encode: fn(&S::Case, &mut Vec<u8>),
    /// Reads one line of its output.
    pub decode: fn(&[u8]) -> Result<Response<S::Answer>>,
    /// Whether it holds replies back while more requests wait, which is several times faster.
    pub buffers: bool,
}

impl Launch {
    pub fn shell(command: &str) -> Self {
        Self::Program {
            words: ["/bin/sh", "-c", command].map(Into::into).into(),
            variables: &[],
        }
    }
}

impl<S: Suite> Clone for Adapter<S> {
    fn clone(&self) -> Self {
        Self {
            launch: self.launch.clone(),
            ..*self
        }
    }
}

/// An adapter's process, started again after each failure.
pub struct Session<'a, S: Suite> {
    name: &'a str,
    adapter: Adapter<S>,
    timeout: Duration,
    worker: Option<Worker>,
    /// Cases to send one at a time, because one of them took its neighbours' replies down with it.
    suspects: usize,
}

impl<'a, S: Suite> Session<'a, S> {
    pub fn new(name: &'a str, adapter: Adapter<S>, timeout: Duration) -> Self {
        Self {
            name,
            adapter,
            timeout,
            worker: None,
            suspects: 0,
        }
    }

    /// The next case gets a new process.
    pub fn restart(&mut self) {
        self.worker = None;
    }

    /// The responses to the cases, up to and including the first that the process did not survive.
    pub fn ask(&mut self, cases: &[S::Case]) -> Result<Vec<Response<S::Answer>>> {
        let cases = if self.suspects > 0 {
            &cases[..1]
        } else {
            cases
        };
        self.suspects = self.suspects.saturating_sub(1);
        let mut responses = Vec::with_capacity(cases.len());
        let failure = self.exchange(cases, &mut responses)?;
        let unanswered = &cases[responses.len()..];
        match failure {
            None => {}
            Some(_) if self.adapter.buffers && unanswered.len() > 1 => {
                self.suspects = unanswered.len();
                responses.extend(self.ask(unanswered)?);
            }
            Some(Failure::Died(death)) => responses.push(Response::Died(death)),
            Some(Failure::Hung(text)) => responses.push(Response::Hung(text)),
            Some(Failure::Blocked(wait)) => {
                responses.push(self.ask_in_new_forks(&unanswered[0], wait)?)
            }
        }
        Ok(responses)
    }

    fn exchange(
        &mut self,
        cases: &[S::Case],
        responses: &mut Vec<Response<S::Answer>>,
    ) -> Result<Option<Failure>> {
        let mut worker = match self.worker.take() {
            Some(worker) => worker,
            None => Worker::start(&self.adapter.launch)?,
        };
        // It starts on the first cases while the rest are encoded.
        let mut requests = Vec::new();
        let mut sent = 0;
        for some in cases.chunks(32) {
            sent += worker.offer(&requests[sent..]);
            for case in some {
                (self.adapter.encode)(case, &mut requests);
            }
        }
        let exchanged = worker.exchange(&requests[sent..], cases.len(), self.timeout, |line| {
            responses.push((self.adapter.decode)(line)?);
            Ok(())
        });
        let failure =
            exchanged.map_err(|error| error.after(format_args!("subject `{}`", self.name)))?;
        if failure.is_none() {
            self.worker = Some(worker);
        }
        Ok(failure)
    }

    /// A fork waits for ever on a lock. Another fork may come at a better moment, or show whose lock it is.
    fn ask_in_new_forks(&mut self, case: &S::Case, mut wait: Wait) -> Result<Response<S::Answer>> {
        let mut blame = Blame::Subject;
        for _ in 0..inherited_locks::FORKS_MAX {
            let worker = Worker::start(&self.adapter.launch)?;
            let at_fork = worker
                .pid()
                .and_then(|pid| inherited_locks::word_at(pid, wait.address));
            self.worker = Some(worker);
            let mut responses = Vec::new();
            match self.exchange(std::slice::from_ref(case), &mut responses)? {
                None => return Ok(responses.remove(0)),
                Some(Failure::Died(death)) => return Ok(Response::Died(death)),
                Some(Failure::Hung(text)) => return Ok(Response::Hung(text)),
                Some(Failure::Blocked(again)) => {
                    if again.address == wait.address {
                        blame = again.blame(at_fork);
                        if blame == Blame::Subject {
                            break;
                        }
                    }
                    wait = again;
                }
            }
        }
        match blame {
            Blame::Subject => Ok(Response::Hung(
                "its only thread waits for ever, for a lock or another thread".into(),
            )),
            Blame::Fork => Err(inherited_locks::error(self.name)),
        }
    }
}
