//! The suite has two kinds of case: tasks for helpers, and schedules for a program.

use serde::{Deserialize, Serialize};

use super::{Answer, Machine, Task};
use crate::engine::program::{Observation, Schedule};

pub const NO_TASK: &str = "the case is no task for a helper";

/// A [`Task`], or one run of a program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Case(pub(crate) Input);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Input {
    Task(Task),
    Schedule(Schedule<Machine>),
}

/// An [`Answer`], or what a run has shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Answer", into = "Answer")]
pub struct Response(pub(crate) Evidence);

#[derive(Clone, Debug, PartialEq)]
pub enum Evidence {
    Answer(Answer),
    /// It never leaves the harness's process.
    Observation(Box<Observation>),
}

impl Case {
    /// What is asked of a helper.
    pub fn task(&self) -> Option<&Task> {
        if let Input::Task(task) = &self.0 {
            Some(task)
        } else {
            None
        }
    }
}

impl Response {
    /// What a helper has answered.
    pub fn answer(&self) -> Option<&Answer> {
        if let Evidence::Answer(answer) = &self.0 {
            Some(answer)
        } else {
            None
        }
    }

    /// A refusal is an answer with no value.
    pub(super) fn answer_in(response: Option<&Self>) -> Answer {
        response.and_then(Self::answer).cloned().unwrap_or_default()
    }
}

impl From<Answer> for Response {
    fn from(answer: Answer) -> Self {
        Self(Evidence::Answer(answer))
    }
}

impl From<Response> for Answer {
    fn from(response: Response) -> Self {
        Response::answer_in(Some(&response))
    }
}
