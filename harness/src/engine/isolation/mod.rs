//! Subjects in a process of their own, so that a crash or a hang costs one case.

mod protocol;
mod spawn;
mod worker;

use std::ffi::OsString;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

pub use worker::{Fault, Worker};

use super::Suite;
use super::examiner::Response;
use crate::error::{Error, Result};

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
    /// Whether it holds replies back while more requests wait, which is several times faster.
    pub buffers: bool,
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

    /// The responses to the cases, up to and including the first that the process did not survive.
    pub fn ask(&mut self, cases: &[S::Case]) -> Result<Vec<Response<S::Answer>>> {
        let cases = if self.suspects > 0 {
            &cases[..1]
        } else {
            cases
        };
        self.suspects = self.suspects.saturating_sub(1);
        let mut worker = self
            .worker
            .take()
            .map_or_else(|| Worker::start(&self.adapter.launch), Ok)?;
        // It starts on the first cases while the rest are encoded.
        let (mut requests, mut sent) = (Vec::new(), 0);
        for some in cases.chunks(32) {
            sent += worker.offer(&requests[sent..]);
            some.iter()
                .for_each(|case| (self.adapter.encode)(case, &mut requests));
        }
        let mut responses = Vec::with_capacity(cases.len());
        let exchanged = worker.exchange(&requests[sent..], cases.len(), self.timeout, |line| {
            protocol::decode(line).map(|response| responses.push(response))
        });
        let unanswered = cases.len() - responses.len();
        match exchanged.map_err(|error| Error::new(format!("subject `{}` {error}", self.name)))? {
            None => self.worker = Some(worker),
            Some(_) if self.adapter.buffers && unanswered > 1 => {
                self.suspects = unanswered;
                responses.extend(self.ask(&cases[responses.len()..])?);
            }
            Some(Fault::Died(text)) => responses.push(Response::Died(text)),
            Some(Fault::Hung(text)) => responses.push(Response::Hung(text)),
        }
        Ok(responses)
    }
}
