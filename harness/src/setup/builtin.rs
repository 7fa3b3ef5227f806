use std::path::Path;

use super::{DebianSuite, Workshop};
use crate::engine::{Adapter, Driver, Protocol, Searchable, Subject, Suite};
use crate::error::{Error, Result};

/// A suite that the command knows, with its subjects.
pub trait Catalogue: Searchable + Protocol {
    /// One line for `list`.
    const ABOUT: &str;

    /// The function that its shims export, if it has any.
    const SHIM_EXPORT: &str = "";

    /// The model's own implementation.
    fn reference(case: &Self::Case) -> Option<Self::Answer>;

    /// The reference as a subject.
    fn reference_subject(name: &str) -> Subject<Self> {
        Subject::pure(name, Self::reference)
    }

    /// The subject of `exec:COMMAND`.
    fn exec_subject(command: &str) -> Subject<Self> {
        Subject::driven("", Driver::Adapter(Adapter::exec(command)))
    }

    /// The real implementations that `setup` knows.
    fn builtins() -> &'static [Builtin<Self>];

    /// What `shim:PATH` is built by, if the suite has shims. Its name is `shim:`.
    fn shim() -> Option<&'static Builtin<Self>> {
        None
    }

    /// What else `setup` fetches for the suite.
    fn equipment() -> Vec<Equipment> {
        Vec::new()
    }
}

/// An implementation that `--subject` knows by name.
pub struct Builtin<S: Suite> {
    pub name: &'static str,
    pub releases: &'static [Release<S>],
    /// What is only a model has none.
    pub recipe: Option<Recipe<S>>,
}

/// How a [`Builtin`] is made from a package or from a user's path.
pub struct Recipe<S: Suite> {
    /// What PATH is in `NAME=PATH`.
    pub own_build: &'static str,
    /// The embedded sources that `build` compiles. Changing one outdates what is in the cache.
    pub glue: &'static [&'static str],
    /// The endings of the files under PATH whose change outdates a user's build.
    pub source_extensions: &'static [&'static str],
    /// Builds into an empty folder, and returns the upstream version as far as it is known.
    pub build: fn(&Workshop, Origin, &Path) -> Result<String>,
    /// The subject that was built in a folder, with that version.
    pub open: fn(&Path, &str) -> Result<Subject<S>>,
}

/// One version of a [`Builtin`].
pub enum Release<S: Suite> {
    /// It is a crate in this program, and needs no set-up.
    Linked(&'static str, fn() -> Subject<S>),
    /// This version, from a Debian suite. One from forky may vanish, and so is tested by default only once it is set up.
    Pinned(&'static str, DebianSuite),
    /// This version of the crate of that name, which is built as a user's checkout would be.
    Crate(&'static str),
    /// This version, from a folder of a crate that bundles it.
    Bundled {
        version: &'static str,
        package: (&'static str, &'static str),
        folder: &'static str,
    },
    /// Whatever Debian unstable has. It is tested only on request.
    Sid,
    /// It has no package, and is this file in the folder `UNDERSTUDY_SOURCES`. Without it, it is tested only on request.
    Supplied(&'static str),
}

/// Where the code to build comes from.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Debian(DebianSuite),
    /// A user's own source or build. It is never written to.
    Path(&'a Path),
}

impl<'a> Origin<'a> {
    /// The source of a subject that Debian does not have.
    pub(crate) fn path(self, subject: &str) -> Result<&'a Path> {
        match self {
            Self::Path(path) => Ok(path),
            Self::Debian(_) => Err(Error::new(format!("{subject} does not come from Debian"))),
        }
    }
}

/// Takes a mirror, and returns the name and version of what it has set up.
type SetUp = Box<dyn Fn(Option<&str>) -> Result<String>>;

/// Something that `setup` fetches for a command, and that is no subject.
pub struct Equipment {
    /// `NAME@VERSION`.
    pub spec: String,
    pub purpose: &'static str,
    pub is_ready: bool,
    /// Debian may drop it, so `setup` fails for want of it only if its version was asked for.
    pub is_optional: bool,
    /// Where it comes from. Once that has left the mirror, it is optional too.
    pub suite: DebianSuite,
    pub set_up: SetUp,
}
