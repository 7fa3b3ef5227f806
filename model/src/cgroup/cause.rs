//! What tells apart the bugs behind one rule.

use std::fmt;

/// How a subject has gone wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// In the duty or the function of this name.
    In(&'static str, Situation),
    /// A protocol reads through a null pointer.
    NullRead,
    /// The model differs from a kernel in this operation, on this file.
    Differs(String),
}

crate::names! {
    /// What else holds. Its name is an ending for that of the duty or the function.
    pub enum Situation {
        /// Nothing more tells it apart.
        Any = "",
        /// One of its calls has failed.
        AfterError = "-after-error",
        /// None of its calls has failed.
        Unfounded = "-unfounded",
        /// Nothing was in its way.
        Undisturbed = "-undisturbed",
        /// Nothing was in its way, and one of its calls has failed.
        AfterErrorUndisturbed = "-after-error-undisturbed",
        /// The job was plainly done.
        AlreadyDone = "-already-done",
        /// A list lacks a member.
        Missing = "-missing",
        /// A list has a member twice.
        Twice = "-twice",
        /// A list has a process that was never a member.
        Invented = "-invented",
        /// The limit is `max`.
        OfMax = "-of-max",
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::In(name, situation) => write!(out, "{name}{situation}"),
            Self::NullRead => out.write_str("null-read"),
            Self::Differs(topic) => out.write_str(topic),
        }
    }
}
