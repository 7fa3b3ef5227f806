//! One thread's view of a subject and the oracle.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use understudy_model::Violation;

use super::isolation::Session;
use super::rules::{CRASH, HANG};
use super::subject::Local;
use super::{Adapter, Driver, Evidence, Reply, Subject, Suite, Verdict};
use crate::error::Result;

/// A reply, or the way in which there was none. The first four are the `exec:` protocol's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Response<A> {
    Answer(A),
    Refused(String),
    Skipped(String),
    /// The subject caught its own failure, and lives on. The first line is the cause.
    Crashed(String),
    /// Its process ended. The first line is the cause.
    #[serde(skip)]
    Died(String),
    #[serde(skip)]
    Hung(String),
}

impl<A> From<Reply<A>> for Response<A> {
    fn from(reply: Reply<A>) -> Self {
        match reply {
            Reply::Answer(answer) => Self::Answer(answer),
            Reply::Refused(reason) => Self::Refused(reason),
            Reply::Skipped(reason) => Self::Skipped(reason),
        }
    }
}

impl<A> Response<A> {
    pub fn answer(&self) -> Option<&A> {
        if let Self::Answer(answer) = self {
            Some(answer)
        } else {
            None
        }
    }

    /// A note with the subject's reason for refusing.
    pub fn refusal(&self) -> Option<String> {
        match self {
            Self::Refused(reason) if !reason.is_empty() => Some(format!("it said: {reason}")),
            _ => None,
        }
    }
}

/// What makes two violations one finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub rule: &'static str,
    /// The position of the subject's known defect.
    pub defect: Option<usize>,
    /// Empty for a known defect, which is its own cause.
    pub cause: Cow<'static, str>,
}

enum Channel<'a, S: Suite> {
    Local(Local<S>),
    Remote(Session<'a, S>),
}

pub struct Examiner<'a, S: Suite> {
    pub subject: &'a Subject<S>,
    pub oracle: S::Oracle,
    channel: Channel<'a, S>,
}

impl<'a, S: Suite> Examiner<'a, S> {
    pub fn new(subject: &'a Subject<S>, timeout: Duration) -> Self {
        let channel = match &subject.driver {
            Driver::Contained(start) => Channel::Local(start()),
            Driver::Closure(closure) => Channel::Remote(Session::new(
                &subject.name,
                Adapter::forked(closure.clone()),
                timeout,
            )),
            Driver::Adapter(adapter) => {
                Channel::Remote(Session::new(&subject.name, adapter.clone(), timeout))
            }
        };
        Self {
            subject,
            oracle: S::Oracle::default(),
            channel,
        }
    }

    /// Calls a closure in this process instead, where a fuzzer can see its coverage.
    pub fn without_forking(mut self) -> Self {
        if let Driver::Closure(closure) = &self.subject.driver {
            let closure = closure.clone();
            self.channel = Channel::Local(Box::new(move |case| {
                Ok(closure
                    .lock()
                    .unwrap_or_else(std::sync::PoisonError::into_inner)(case)
                .into())
            }));
        }
        self
    }

    /// The responses to some of the first cases, at least one. They must be in scope.
    pub fn ask(&mut self, cases: &[S::Case]) -> Result<Vec<Response<S::Answer>>> {
        match &mut self.channel {
            Channel::Local(answer) => cases.iter().map(answer).collect(),
            Channel::Remote(session) => session.ask(cases),
        }
    }

    pub fn ask_one(&mut self, case: &S::Case) -> Result<Response<S::Answer>> {
        match (self.subject.out_of_scope)(case) {
            Some(reason) => Ok(Response::Skipped(reason.to_owned())),
            None => Ok(self.ask(std::slice::from_ref(case))?.remove(0)),
        }
    }

    pub fn judge(&mut self, case: &S::Case, response: &Response<S::Answer>) -> Result<Verdict> {
        let violation = match response {
            Response::Answer(_) | Response::Refused(_) => {
                return S::judge(&mut self.oracle, case, response.answer());
            }
            Response::Skipped(_) => None,
            Response::Crashed(text) | Response::Died(text) => {
                Some(CRASH.broken(without_numbers(text.lines().next().unwrap_or_default())))
            }
            Response::Hung(_) => Some(HANG.broken("no-answer")),
        };
        Ok(Verdict {
            violations: Vec::from_iter(violation),
            incomplete: None,
        })
    }

    pub fn identify(
        &self,
        case: &S::Case,
        response: &Response<S::Answer>,
        violation: &Violation,
    ) -> Identity {
        let evidence = Evidence {
            case,
            answer: response.answer(),
            cause: &violation.cause,
        };
        let rule = violation.rule.name;
        let defect = self
            .subject
            .defects
            .iter()
            .position(|defect| defect.rule == rule && (defect.matches)(&evidence));
        Identity {
            rule,
            defect,
            cause: if defect.is_some() {
                "".into()
            } else {
                violation.cause.clone()
            },
        }
    }
}

/// Indices, addresses and line numbers differ between cases and versions of one crash.
fn without_numbers(text: &str) -> String {
    let words = text.split_inclusive(|c: char| !c.is_ascii_alphanumeric());
    words
        .map(|word| {
            if word.starts_with(|c: char| c.is_ascii_digit()) {
                Cow::from(format!(
                    "N{}",
                    word.trim_start_matches(|c: char| c.is_ascii_alphanumeric())
                ))
            } else {
                word.into()
            }
        })
        .collect()
}
