use std::fmt;

/// One of Linux's error numbers. It displays as its name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Errno(i32);

macro_rules! errnos {
    ($($name:ident = $code:literal),*) => {
        impl Errno {
            $(#[doc = concat!("Number ", $code, ".")] pub const $name: Self = Self($code);)*
        }
        $(pub(crate) const $name: Errno = Errno::$name;)*
        /// Those that the model can answer with.
        pub const NAMED: &[(Errno, &str)] = &[$(($name, stringify!($name))),*];
    };
}

errnos!(
    EPERM = 1,
    ENOENT = 2,
    ESRCH = 3,
    EIO = 5,
    E2BIG = 7,
    EBADF = 9,
    ECHILD = 10,
    EAGAIN = 11,
    EACCES = 13,
    EBUSY = 16,
    EEXIST = 17,
    EXDEV = 18,
    ENODEV = 19,
    ENOTDIR = 20,
    EISDIR = 21,
    EINVAL = 22,
    EMFILE = 24,
    ENOSPC = 28,
    EROFS = 30,
    ERANGE = 34,
    ENAMETOOLONG = 36,
    ENOTEMPTY = 39,
    EOVERFLOW = 75,
    EOPNOTSUPP = 95
);

impl Errno {
    /// Creates an error from its Linux number, such as 2 for `ENOENT`.
    pub const fn from_code(code: i32) -> Self {
        Self(code)
    }

    /// The number, as `std::io::Error::raw_os_error` gives it.
    pub const fn code(self) -> i32 {
        self.0
    }

    pub(crate) const fn because(self, reason: &'static str) -> Refusal {
        Refusal {
            errno: self,
            reason,
        }
    }

    pub(crate) const fn when(self, refused: bool, reason: &'static str) -> Result<()> {
        if refused {
            Err(self.because(reason))
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match NAMED.iter().find(|(errno, _)| errno == self) {
            Some((_, name)) => formatter.write_str(name),
            None => write!(formatter, "errno {}", self.0),
        }
    }
}

impl fmt::Debug for Errno {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// The error of a call that the modelled kernel refuses, with the reason. It converts to a `std::io::Error`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{errno}: {reason}")]
#[non_exhaustive]
pub struct Refusal {
    /// The error number that the kernel would return.
    pub errno: Errno,
    /// An explanation of the refusal, for people to read. Its wording may change between releases.
    pub reason: &'static str,
}

impl From<Refusal> for std::io::Error {
    fn from(refusal: Refusal) -> Self {
        Self::from_raw_os_error(refusal.errno.0)
    }
}

pub type Result<T, E = Refusal> = std::result::Result<T, E>;
