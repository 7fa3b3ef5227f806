use std::fmt::{self, Display};
use std::io;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;

use rustix::io::Errno;

type Source = dyn std::error::Error + Send + Sync;

/// Why a check could not run. What a subject does wrong is a [`Finding`](crate::Finding) instead.
pub struct Error {
    message: String,
    kind: Kind,
    /// It is only ever read.
    source: AssertUnwindSafe<Option<Arc<Source>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Input,
    NotReady,
    CannotStart,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Creates an error with this message, for wrong usage or unreadable input.
    pub fn new(message: impl Display) -> Self {
        Self {
            message: message.to_string(),
            kind: Kind::Input,
            source: AssertUnwindSafe(None),
        }
    }

    /// Wraps another error, and keeps it as the source. If that error is a limit of the host, such as a full disk,
    /// [`Self::is_not_ready`] returns true.
    pub fn caused_by(source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let source = match source.into().downcast::<Self>() {
            Ok(own) => return *own,
            Err(other) => other,
        };
        let mut error = Self::new(&source);
        if let Some(remedy) = remedy_for_host_limit(&*source) {
            error.message = format!("{source}; {remedy}");
        }
        if is_caused_by_host_limit(&*source) {
            error.kind = Kind::NotReady;
        }
        error.source = AssertUnwindSafe(Some(source.into()));
        error
    }

    /// The machine lacks something, which makes a run incomplete. The message gives the remedy.
    pub(crate) fn not_ready(message: impl Display) -> Self {
        Self {
            kind: Kind::NotReady,
            ..Self::new(message)
        }
    }

    /// The same, from another error.
    pub(crate) fn not_ready_because(source: impl Into<Box<Source>>) -> Self {
        Self {
            kind: Kind::NotReady,
            ..Self::caused_by(source)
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

    pub(crate) fn about(self, place: impl Display) -> Self {
        Self {
            message: format!("{place}: {}", self.message),
            ..self
        }
    }

    /// For a message that lacks its grammatical subject.
    pub(crate) fn after(self, subject: impl Display) -> Self {
        Self {
            message: format!("{subject} {}", self.message),
            ..self
        }
    }

    /// Whether the cause is something that this machine lacks, such as a compiler, a mirror or
    /// free descriptors, and not the input.
    pub fn is_not_ready(&self) -> bool {
        self.kind == Kind::NotReady
    }
}

fn remedy_for_host_limit(error: &(dyn std::error::Error + 'static)) -> Option<&'static str> {
    let converted = error.downcast_ref::<Errno>().copied().map(io::Error::from);
    let error = converted.as_ref().or(error.downcast_ref())?;
    if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) {
        return Some("raise `ulimit -n`, or lower --jobs");
    }
    match error.kind() {
        io::ErrorKind::OutOfMemory => Some("raise `ulimit -v`, or lower --jobs"),
        // This is how fork and pthread_create fail.
        io::ErrorKind::WouldBlock => Some("raise `ulimit -u` and `ulimit -v`, or lower --jobs"),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Some("make room on that disk"),
        io::ErrorKind::FileTooLarge => Some("raise `ulimit -f`"),
        _ => None,
    }
}

fn is_caused_by_host_limit(error: &(dyn std::error::Error + 'static)) -> bool {
    let mut chain = std::iter::successors(Some(error), |error| error.source());
    chain.any(|error| remedy_for_host_limit(error).is_some())
}

impl Clone for Error {
    fn clone(&self) -> Self {
        Self {
            message: self.message.clone(),
            kind: self.kind,
            source: AssertUnwindSafe(self.source.clone()),
        }
    }
}

/// The message includes those of the sources.
impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// The message alone, since that is what a test that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self.source.as_deref() {
            Some(source) => Some(source),
            None => None,
        }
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

impl<T, E: Into<Box<Source>>> Context<T> for Result<T, E> {
    fn context(self, place: impl Display) -> Result<T> {
        self.map_err(|error| Error::caused_by(error).about(place))
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    fn failing_with(errno: i32) -> Error {
        let failed: io::Result<()> = Err(io::Error::from_raw_os_error(errno));
        failed.context("inner").context("outer").unwrap_err()
    }

    #[test]
    fn an_error_keeps_its_source_through_every_context() {
        let error = failing_with(libc::ENOENT);
        let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::NotFound);
        assert!(error.to_string().starts_with("outer: inner: No such file"));
        assert!(!error.is_not_ready());
    }

    #[test]
    fn a_limit_of_the_host_comes_with_its_remedy() {
        for (errno, remedy) in [
            (libc::EMFILE, "ulimit -n"),
            (libc::ENOMEM, "ulimit -v"),
            (libc::EAGAIN, "ulimit -u"),
            (libc::ENOSPC, "make room"),
            (libc::EFBIG, "ulimit -f"),
        ] {
            let error = failing_with(errno);
            assert!(
                error.is_not_ready() && error.to_string().contains(remedy),
                "{error}"
            );
        }
    }
}
