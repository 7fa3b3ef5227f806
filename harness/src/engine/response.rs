use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::death::Death;

/// A subject's reply to one case. An `Option` or a `Result` converts into it, with `None` and `Err` as refusals.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reply<A> {
    /// The subject gives this answer, which the suite then judges.
    Answer(A),
    /// The subject reports an error, for this reason. The suite judges whether it was right to refuse.
    Refused(String),
    /// The case is outside the subject's scope, for this reason. Such cases are counted, but not judged.
    Skipped(String),
}

impl<A> From<Option<A>> for Reply<A> {
    fn from(answer: Option<A>) -> Self {
        answer.map_or(Self::Refused(String::new()), Self::Answer)
    }
}

impl<A, E: Display> From<Result<A, E>> for Reply<A> {
    fn from(answer: Result<A, E>) -> Self {
        answer.map_or_else(|error| Self::Refused(error.to_string()), Self::Answer)
    }
}

/// A reply, or the way in which there was none. The first four are the `exec:` protocol's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Response<A> {
    Answer(A),
    Refused(String),
    Skipped(String),
    /// The subject caught its own failure, and lives on. The first line is the cause.
    Crashed(String),
    #[serde(skip)]
    Died(Death),
    #[serde(skip)]
    Hung(String),
    /// It ran on the emulator, and touched a page that it may not.
    #[serde(skip)]
    Faulted {
        page: u64,
        /// Where its code was.
        place: Option<String>,
    },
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

    /// What the subject does in place of replying, and the details.
    pub fn failure(&self) -> Option<(&'static str, String)> {
        match self {
            Self::Crashed(text) => Some(("crashes", text.clone())),
            Self::Died(death) => Some(("crashes", death.to_string())),
            Self::Faulted { page, place } => {
                let mut text = format!("it faults on the page at {page:#x}");
                if let Some(place) = place {
                    text += &format!("\nin the block of code at {place}");
                }
                Some(("crashes", text))
            }
            Self::Hung(text) => Some(("hangs", text.clone())),
            _ => None,
        }
    }

    pub fn faulting_page(&self) -> Option<u64> {
        if let Self::Faulted { page, .. } = self {
            Some(*page)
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
