use std::fmt::{self, Display};
use std::path::Path;

/// Why a check could not run. What a subject does wrong is a [`Finding`](crate::Finding) instead.
#[derive(Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Input,
    NotReady,
    CannotStart,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Wrong usage or unreadable input.
    pub(crate) fn new(message: impl Display) -> Self {
        Self {
            message: message.to_string(),
            kind: Kind::Input,
        }
    }

    /// The machine lacks something, which makes a run incomplete. The message gives the remedy.
    pub(crate) fn not_ready(message: impl Display) -> Self {
        Self {
            kind: Kind::NotReady,
            ..Self::new(message)
        }
    }

    /// The user's program cannot be executed.
    pub(crate) fn cannot_start(message: impl Display) -> Self {
        Self {
            kind: Kind::CannotStart,
            ..Self::new(message)
        }
    }

    pub(crate) fn is_cannot_start(&self) -> bool {
        self.kind == Kind::CannotStart
    }

    pub(crate) fn about(self, place: &str) -> Self {
        Self {
            message: format!("{place}: {}", self.message),
            ..self
        }
    }

    /// Whether the cause is something that this machine lacks, such as a compiler or a mirror,
    /// and not the input.
    pub fn is_not_ready(&self) -> bool {
        self.kind == Kind::NotReady
    }
}

/// The message alone, since that is what a test that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// Turns any error into an [`Error`] that says where it happened.
pub trait Context<T> {
    fn context(self, place: impl Display) -> Result<T>;

    fn in_file(self, path: &Path) -> Result<T>
    where
        Self: Sized,
    {
        self.context(path.display())
    }
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, place: impl Display) -> Result<T> {
        self.map_err(|error| Error::new(format!("{place}: {error}")))
    }
}
