//! The lines of JSON that `exec:` subjects and forked closures exchange with the harness.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Adapter, Launch};
use crate::engine::Response;
use crate::engine::Suite;
use crate::engine::subject::Closure;
use crate::error::{Error, Result};

pub fn write_line(value: &impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(&mut *out, value).expect("cases and answers are plain data");
    out.push(b'\n');
}

pub fn decode<A: DeserializeOwned>(line: &[u8]) -> Result<Response<A>> {
    serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)).map_err(|error| {
        let line = String::from_utf8_lossy(line);
        let advice = match error.is_data() && line.contains("\"answer\"") {
            true => "the suite's page says what an `answer` holds",
            false => "a reply is one line of JSON with one key: `answer`, `refused`, `skipped` or `crashed`",
        };
        Error::new(format!("printed `{:.200}`, which is not a reply ({error}); {advice}", line.trim_end()))
    })
}

/// How a suite's cases are put to an `exec:` subject.
pub trait Protocol: Suite {
    /// Why a subject cannot be a program that answers each case with one line.
    const NO_EXEC: Option<&str> = None;

    /// The fields of a request besides `suite` and `case`.
    fn request_extras(_case: &Self::Case) -> impl Serialize {}
}

impl<S: Suite> Adapter<S> {
    /// A shell command.
    pub fn exec(command: &str) -> Self
    where
        S: Protocol,
    {
        #[derive(Serialize)]
        struct Request<'a, Extras, Case> {
            suite: &'static str,
            #[serde(flatten)]
            extras: Extras,
            case: &'a Case,
        }
        Self {
            launch: Launch::shell(command),
            encode: |case, out| {
                write_line(
                    &Request {
                        suite: S::NAME,
                        extras: S::request_extras(case),
                        case,
                    },
                    out,
                )
            },
            decode,
            buffers: false,
        }
    }

    pub(in crate::engine) fn forked(closure: Closure<S>) -> Self {
        Self {
            launch: Launch::Fork(Arc::new(move |requests, replies| {
                serve::<S>(&closure, requests, replies)
            })),
            encode: write_line,
            decode,
            buffers: false,
        }
    }
}

fn serve<S: Suite>(closure: &Closure<S>, requests: File, mut replies: File) {
    let mut answer = closure.lock().unwrap_or_else(PoisonError::into_inner);
    let mut reply = Vec::new();
    for line in BufReader::new(requests).lines().map_while(Result::ok) {
        let case = serde_json::from_str(&line).expect("the harness wrote this case");
        let response = panic::catch_unwind(AssertUnwindSafe(|| answer(&case).into()))
            .unwrap_or_else(|_| Response::Crashed(super::spawn::last_panic()));
        reply.clear();
        write_line(&response, &mut reply);
        if replies.write_all(&reply).is_err() {
            return;
        }
    }
}
