//! The suite has two kinds of case: tasks for helpers, and schedules for a program.

use serde::{Deserialize, Serialize};

use super::{Answer, Machine, Task};
use crate::engine::program::Schedule;

pub const NO_TASK: &str = "the case is no task for a helper";

/// One case of the `gds` suite: a [`Task`] for a helper, or one run of a program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Case(pub(crate) Input);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Input {
    Task(Task),
    Schedule(Schedule<Machine>),
}

/// A helper's [`Answer`], wrapped as the answer type of the suite. A known defect's predicate sees this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Response(Answer);

impl Case {
    /// Returns the task for a helper, or `None` if the case is a run of a program.
    pub fn task(&self) -> Option<&Task> {
        if let Input::Task(task) = &self.0 {
            Some(task)
        } else {
            None
        }
    }
}

impl Response {
    /// Returns the helper's answer. At present it is always `Some`.
    pub fn answer(&self) -> Option<&Answer> {
        Some(&self.0)
    }

    /// A refusal is an answer with no value.
    pub(super) fn answer_in(response: Option<&Self>) -> Answer {
        response.and_then(Self::answer).cloned().unwrap_or_default()
    }
}

impl From<Answer> for Response {
    fn from(answer: Answer) -> Self {
        Self(answer)
    }
}

impl From<Response> for Answer {
    fn from(response: Response) -> Self {
        response.0
    }
}
