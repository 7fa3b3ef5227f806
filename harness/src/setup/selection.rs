//! What `--subject` means, and getting from there to a subject.

use std::fs;
use std::path::{Path, PathBuf};

use super::workshop::{Stamp, cache_folder, fetches_on_demand};
use super::{Builtin, Catalogue, DebianSuite, Origin, Recipe, Release, Workshop};
use crate::engine::Subject;
use crate::error::{Context, Error, Result};
use crate::files::{digest, quoted};
use crate::report::Run;

const REFERENCE: &str = "reference";
const EXEC: &str = "exec:";
pub const SHIM: &str = "shim:";
/// What comes between a shim's path and its sysroot.
const SYSROOT: &str = ",sysroot=";
/// In a shim's folder of the cache, the link to its sysroot.
pub const SYSROOT_LINK: &str = "sysroot";
const SOURCES: &str = "UNDERSTUDY_SOURCES";

/// One subject that has been asked for. It may not be set up.
pub enum Selected<S: Catalogue> {
    Reference,
    Exec(String),
    Release(&'static Builtin<S>, &'static Release<S>),
    OwnBuild(&'static Builtin<S>, PathBuf),
    Shim {
        builtin: &'static Builtin<S>,
        path: PathBuf,
        sysroot: Option<PathBuf>,
    },
}

/// A spec that gives a shim this sysroot. Any other subject needs none.
pub fn with_sysroot(spec: &str, sysroot: Option<&Path>) -> String {
    match sysroot {
        Some(sysroot) if spec.starts_with(SHIM) => {
            let shim = spec.split(SYSROOT).next().unwrap_or(spec);
            format!("{shim}{SYSROOT}{}", sysroot.display())
        }
        _ => spec.to_owned(),
    }
}

impl<S: Catalogue> Subject<S> {
    /// Returns the subjects that `--subject` would select for `NAME`, `NAME@VERSION`, `NAME=PATH`, `exec:COMMAND` or
    /// `shim:PATH`. A subject that is not set up is fetched and built first.
    pub fn named(spec: &str) -> Result<Vec<Self>> {
        select::<S>(spec)?
            .iter()
            .map(|selected| selected.set_up(None))
            .collect()
    }
}

fn is_named(spec: &str, name: &str) -> bool {
    name_in(spec).eq_ignore_ascii_case(name)
}

pub fn name_in(spec: &str) -> &str {
    spec.split(['@', '=']).next().unwrap_or_default()
}

pub fn subject_names<S: Catalogue>() -> Vec<&'static str> {
    [REFERENCE]
        .into_iter()
        .chain(S::builtins().iter().map(|builtin| builtin.name))
        .collect()
}

/// Whether a spec could mean a subject of this suite.
pub fn knows<S: Catalogue>(spec: &str) -> bool {
    spec.starts_with(EXEC)
        || spec.starts_with(SHIM) && S::shim().is_some()
        || subject_names::<S>().iter().any(|name| is_named(spec, name))
}

/// Whether a spec names a shim that has some suite's function, and not this one's.
pub fn is_another_suites_shim<S: Catalogue>(spec: &str) -> bool {
    let Some(Selected::Shim { path, .. }) = select::<S>(spec).ok().and_then(|mut all| all.pop())
    else {
        return false;
    };
    let file = fs::read(path).unwrap_or_default();
    let mentions = |name: &str| {
        file.windows(name.len())
            .any(|window| window == name.as_bytes())
    };
    !mentions(S::SHIM_EXPORT) && mentions("understudy_")
}

/// The subjects that are tested when none is named.
pub fn defaults<S: Catalogue>() -> Vec<Selected<S>> {
    [Selected::Reference]
        .into_iter()
        .chain(releases_of_all().filter(|one| !one.is_on_request()))
        .collect()
}

/// For each built-in subject, its newest release that is set up, or else its newest.
pub fn newest_of_each<S: Catalogue>() -> Vec<Selected<S>> {
    let newest = |builtin| {
        let pinned = releases(builtin).filter(|one| !one.is_on_request());
        pinned.max_by_key(Selected::is_at_hand)
    };
    S::builtins().iter().filter_map(newest).collect()
}

/// The releases that are tested only when named.
pub fn on_request<S: Catalogue>() -> Vec<Selected<S>> {
    releases_of_all::<S>()
        .filter(Selected::is_on_request)
        .collect()
}

fn releases_of_all<S: Catalogue>() -> impl Iterator<Item = Selected<S>> {
    S::builtins().iter().flat_map(releases)
}

fn releases<S: Catalogue>(builtin: &'static Builtin<S>) -> impl Iterator<Item = Selected<S>> {
    builtin.releases.iter().map(move |release| {
        let supplied =
            |file| fs::canonicalize(Path::new(&std::env::var_os(SOURCES)?).join(file)).ok();
        let found = if let Release::Supplied(file) = release {
            supplied(file)
        } else {
            None
        };
        found.map_or(Selected::Release(builtin, release), |path| {
            Selected::OwnBuild(builtin, path)
        })
    })
}

/// Whether `wanted` is a version or its first parts, as `0.11` is of `0.11.0`.
fn is_version(wanted: &str, version: &str) -> bool {
    version
        .strip_prefix(wanted)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-']))
}

/// Whether two versions differ at most in their third number, as a stable Debian suite's updates may.
fn is_same_series(one: &str, other: &str) -> bool {
    one.split('.').take(2).eq(other.split('.').take(2))
}

pub fn select<S: Catalogue>(spec: &str) -> Result<Vec<Selected<S>>> {
    if let Some(command) = spec.strip_prefix(EXEC) {
        return if let Some(reason) = S::NO_EXEC {
            Err(Error::new(format!(
                "suite {} takes no `exec:` subject: {reason}",
                S::NAME
            )))
        } else if command.trim().is_empty() {
            Err(Error::new("`exec:` needs a command after it"))
        } else {
            Ok(vec![Selected::Exec(command.to_owned())])
        };
    }
    if let Some(path) = spec.strip_prefix(SHIM) {
        let builtin = S::shim()
            .ok_or_else(|| Error::new(format!("suite {} takes no `shim:` subject", S::NAME)))?;
        return Ok(vec![shim(builtin, spec, path)?]);
    }
    let name = name_in(spec);
    let Some(builtin) = S::builtins()
        .iter()
        .find(|builtin| is_named(spec, builtin.name))
    else {
        return match (is_named(spec, REFERENCE), name == spec) {
            (true, true) => Ok(vec![Selected::Reference]),
            (true, false) => Err(Error::new(
                "`reference` is the model's own, and takes no version or path",
            )),
            _ => Err(Error::new(format!(
                "unknown subject `{name}`; suite {} has {}, or use exec:COMMAND",
                S::NAME,
                subject_names::<S>().join(", ")
            ))),
        };
    };
    let suffix = spec[name.len()..].split_at_checked(1);
    if let Some(recipe) = builtin
        .recipe
        .as_ref()
        .filter(|_| builtin.releases.is_empty())
        && !matches!(suffix, Some(("=", _)))
    {
        return Err(Error::new(format!(
            "give {name}=PATH, where PATH is {}",
            recipe.own_build
        )));
    }
    match suffix {
        None => Ok(pinned_releases(builtin)),
        Some(("@", wanted)) => Ok(vec![release(builtin, wanted)?]),
        Some((_, path)) => Ok(vec![Selected::OwnBuild(
            builtin,
            own_path(builtin, spec, path)?,
        )]),
    }
}

/// Those that can be had, or else all of them, so that a name never selects nothing.
fn pinned_releases<S: Catalogue>(builtin: &'static Builtin<S>) -> Vec<Selected<S>> {
    let mut pinned = Vec::from_iter(releases(builtin));
    pinned.retain(|one| !matches!(one, Selected::Release(_, Release::Sid)));
    if !pinned.iter().all(Selected::may_be_gone) {
        pinned.retain(|one| !one.may_be_gone());
    }
    pinned
}

fn shim<S: Catalogue>(
    builtin: &'static Builtin<S>,
    spec: &str,
    paths: &str,
) -> Result<Selected<S>> {
    let mut path = paths;
    let mut sysroot = None;
    if let Some((shim, folder)) = paths.split_once(SYSROOT) {
        path = shim;
        sysroot = Some(sysroot_at(Path::new(folder))?);
    }
    Ok(Selected::Shim {
        builtin,
        path: own_path(builtin, spec, path)?,
        sysroot,
    })
}

fn sysroot_at(folder: &Path) -> Result<PathBuf> {
    let sysroot = fs::canonicalize(folder)
        .in_file(folder)
        .context("the sysroot")?;
    if !sysroot.is_dir() {
        return Err("the sysroot is not a folder").in_file(&sysroot);
    }
    Ok(sysroot)
}

fn own_path<S: Catalogue>(builtin: &Builtin<S>, spec: &str, path: &str) -> Result<PathBuf> {
    let recipe = builtin.recipe.as_ref().ok_or_else(|| {
        Error::new(format!(
            "`{}` is part of understudy, and takes no path",
            name_in(spec)
        ))
    })?;
    // A shell does not expand the tilde after `NAME=` in an argument.
    let path = path
        .strip_prefix("~/")
        .zip(dirs::home_dir())
        .map_or_else(|| path.into(), |(rest, home)| home.join(rest));
    // Which suite a missing shim is for is not known.
    let wanted = if builtin.name == SHIM {
        "a shared library"
    } else {
        recipe.own_build
    };
    fs::canonicalize(&path).context(format_args!("`{spec}` must name {wanted}"))
}

/// What some specs select, each once. No spec means the default, if there is one.
pub fn select_each<S: Catalogue>(
    specs: &[String],
    default: Option<&str>,
) -> Result<Vec<Selected<S>>> {
    let (mut selected, mut seen) = (Vec::new(), std::collections::HashSet::new());
    for spec in specs
        .iter()
        .map(String::as_str)
        .chain(default.filter(|_| specs.is_empty()))
    {
        selected.extend(
            select::<S>(spec)?
                .into_iter()
                .filter(|one| seen.insert(one.spec())),
        );
    }
    Ok(selected)
}

fn release<S: Catalogue>(builtin: &'static Builtin<S>, wanted: &str) -> Result<Selected<S>> {
    let is_wanted = |one: &Selected<S>| {
        is_version(wanted, &one.pinned_version())
            || is_version(wanted, &one.version())
            || one
                .debian_suite()
                .is_some_and(|suite| wanted.eq_ignore_ascii_case(suite.name()))
    };
    releases(builtin).find(is_wanted).ok_or_else(|| {
        let known: Vec<String> = releases(builtin).map(|one| one.spec()).collect();
        Error::new(format!(
            "unknown version `{wanted}` of {}; there are {}",
            builtin.name,
            known.join(", ")
        ))
    })
}

impl<S: Catalogue> Selected<S> {
    pub fn name(&self) -> String {
        match self {
            Self::Shim { path, .. } => format!("{SHIM}{}", path.display()),
            Self::Release(builtin, ..) | Self::OwnBuild(builtin, _) => builtin.name.to_owned(),
            Self::Reference | Self::Exec(_) => self.spec(),
        }
    }

    /// That of the code itself. Debian may have moved on to a later point release than the pinned one.
    pub fn version(&self) -> String {
        if let Self::Release(_, Release::Pinned(..)) = self
            && let Some(stamp) = self.stamp()
        {
            return stamp.version;
        }
        self.pinned_version()
    }

    fn pinned_version(&self) -> String {
        match self {
            Self::Reference | Self::Exec(_) | Self::Release(_, Release::Supplied(_)) => {
                String::new()
            }
            Self::Release(
                _,
                Release::Linked(version, _)
                | Release::Pinned(version, _)
                | Release::Crate(version)
                | Release::Bundled { version, .. },
            ) => (*version).to_owned(),
            Self::Release(_, Release::Sid) => self
                .stamp()
                .map_or_else(|| DebianSuite::Sid.name().to_owned(), |stamp| stamp.version),
            Self::Shim { .. } => String::new(),
            Self::OwnBuild(_, path) => path.display().to_string(),
        }
    }

    /// What selects exactly this one.
    pub fn spec(&self) -> String {
        match self {
            Self::Reference => REFERENCE.to_owned(),
            Self::Exec(command) => format!("{EXEC}{command}"),
            Self::Release(builtin, Release::Sid) => {
                format!("{}@{}", builtin.name, DebianSuite::Sid.name())
            }
            Self::Release(builtin, ..) if self.pinned_version().is_empty() => {
                builtin.name.to_owned()
            }
            Self::Release(builtin, ..) => format!("{}@{}", builtin.name, self.pinned_version()),
            Self::Shim { sysroot, .. } => with_sysroot(&self.name(), sysroot.as_deref()),
            Self::OwnBuild(builtin, path) => format!("{}={}", builtin.name, path.display()),
        }
    }

    fn debian_suite(&self) -> Option<DebianSuite> {
        match self {
            Self::Release(_, Release::Pinned(_, suite)) => Some(*suite),
            Self::Release(_, Release::Sid) => Some(DebianSuite::Sid),
            _ => None,
        }
    }

    /// What to build, and the build's place in the cache. `None` needs no build.
    fn recipe(&self) -> Option<(&'static Recipe<S>, PathBuf)> {
        let (builtin, place) = match self {
            Self::Reference | Self::Exec(_) => return None,
            Self::Release(builtin, Release::Crate(version) | Release::Bundled { version, .. }) => {
                (builtin, (*version).to_owned())
            }
            Self::Release(builtin, _) => (builtin, self.debian_suite()?.name().to_owned()),
            Self::OwnBuild(builtin, path) => (
                builtin,
                format!("own-{:016x}", digest(path.as_os_str().as_encoded_bytes())),
            ),
            Self::Shim { builtin, .. } => (
                builtin,
                format!("own-{:016x}", digest(self.spec().as_bytes())),
            ),
        };
        let recipe = builtin.recipe.as_ref()?;
        let name = builtin.name.trim_end_matches(':');
        let glue = digest(recipe.glue.concat().as_bytes());
        Some((
            recipe,
            cache_folder()
                .join("subjects")
                .join(format!("{name}-{place}-{glue:016x}")),
        ))
    }

    fn stamp(&self) -> Option<Stamp> {
        Stamp::read(&self.recipe()?.1)
    }

    fn is_on_request(&self) -> bool {
        matches!(self, Self::Release(_, Release::Sid | Release::Supplied(_))) || self.may_be_gone()
    }

    /// Whether it is not set up, and is pinned to a suite that moves or that has left the mirror.
    pub fn may_be_gone(&self) -> bool {
        self.is_lost() || (self.debian_suite() == Some(DebianSuite::Forky) && !self.is_ready())
    }

    /// Whether it is not set up, and its suite has left the mirror.
    pub fn is_lost(&self) -> bool {
        let has_left = self
            .debian_suite()
            .is_some_and(DebianSuite::has_left_the_mirror);
        has_left && !self.is_ready()
    }

    /// Whether it is ready, or is set up when it is opened.
    pub fn is_at_hand(&self) -> bool {
        self.is_ready() || fetches_on_demand()
    }

    pub fn is_ready(&self) -> bool {
        match self {
            Self::Release(
                _,
                Release::Pinned(..) | Release::Crate(_) | Release::Bundled { .. } | Release::Sid,
            ) => self.stamp().is_some(),
            Self::Release(_, Release::Supplied(_)) => false,
            _ => true,
        }
    }

    /// What makes it ready.
    pub fn remedy(&self) -> String {
        match self {
            Self::Release(builtin, Release::Supplied(file)) => {
                format!(
                    "give {}=PATH, or set {SOURCES} to a folder that has {file}",
                    builtin.name
                )
            }
            _ if self.is_lost() => format!(
                "its Debian release has left the mirror; run `understudy setup {} --mirror URL` with an archive that has it",
                quoted(self.spec())
            ),
            _ => format!("run `understudy setup {}`", quoted(self.spec())),
        }
    }

    fn missing(&self) -> Error {
        Error::not_ready(format!("not set up; {}", self.remedy()))
    }

    /// The subject if it is set up, and otherwise the incomplete run that says what this machine lacks.
    /// A user's own build is brought up to date first.
    pub fn open(&self) -> Result<Result<Subject<S>, Box<Run>>> {
        let opened = if self.is_ready() {
            self.set_up(None)
        } else if fetches_on_demand() {
            self.set_up(None).map_err(Error::not_ready_because)
        } else {
            Err(self.missing())
        };
        match opened {
            Ok(subject) => Ok(Ok(subject)),
            Err(error) => self.incomplete_run(error).map(|run| Err(run.into())),
        }
    }

    /// Makes a run with the subject, if it can be opened.
    pub fn run(&self, run: impl FnOnce(Subject<S>) -> Result<Run>) -> Result<Run> {
        match self.open()? {
            Ok(subject) => run(subject).or_else(|error| self.incomplete_run(error)),
            Err(incomplete) => Ok(*incomplete),
        }
    }

    /// What this machine lacks for one subject must not cost the others' results.
    fn incomplete_run(&self, error: Error) -> Result<Run> {
        if !error.is_not_ready() {
            return Err(error);
        }
        Ok(Run::not_ready(
            S::NAME,
            &self.name(),
            &self.version(),
            error.to_string(),
        ))
    }

    /// The subject, fetched and built if it is not in the cache.
    pub fn set_up(&self, mirror: Option<&str>) -> Result<Subject<S>> {
        let subject = match (self, self.recipe()) {
            (Self::Exec(command), _) => S::exec_subject(command),
            (Self::Release(_, Release::Linked(_, open)), _) => open(),
            (Self::Release(_, Release::Supplied(_)), _) => return Err(self.missing()),
            (_, None) => S::reference_subject(REFERENCE),
            (_, Some((recipe, folder))) => {
                let sources = if let Self::OwnBuild(_, path) | Self::Shim { path, .. } = self {
                    fingerprint(path, recipe.source_extensions)?
                } else {
                    0
                };
                let current = || Stamp::read(&folder).filter(|stamp| stamp.sources == sources);
                let stamp = match current() {
                    Some(stamp) => stamp,
                    None => {
                        let workshop = Workshop::enter(mirror)?;
                        // Another process may have built it while this one waited for the lock.
                        current().map_or_else(
                            || {
                                workshop.produce(&folder, sources, |out| {
                                    self.build(recipe, &workshop, out)
                                })
                            },
                            Ok,
                        )?
                    }
                };
                (recipe.open)(&folder, &stamp.version)?
            }
        };
        Ok(subject.known_as(self.name(), self.version(), Some(self.spec())))
    }

    fn build(&self, recipe: &Recipe<S>, workshop: &Workshop, out: &Path) -> Result<String> {
        eprintln!("building {}", self.spec());
        let source = match self {
            Self::OwnBuild(_, path) | Self::Shim { path, .. } => path.clone(),
            Self::Release(builtin, Release::Crate(version)) => {
                workshop.crate_source(builtin.name, version)?
            }
            Self::Release(
                _,
                Release::Bundled {
                    package: (name, version),
                    folder,
                    ..
                },
            ) => workshop.crate_source(name, version)?.join(folder),
            _ => PathBuf::new(),
        };
        let origin = self
            .debian_suite()
            .map_or(Origin::Path(&source), Origin::Debian);
        let version = (recipe.build)(workshop, origin, out)?;
        if let Self::Shim {
            sysroot: Some(sysroot),
            ..
        } = self
        {
            std::os::unix::fs::symlink(sysroot, out.join(SYSROOT_LINK)).in_file(out)?;
        }
        match self {
            Self::Release(builtin, Release::Pinned(pinned, suite))
                if !is_same_series(pinned, &version) =>
            {
                Err(Error::not_ready(format!(
                    "Debian {} now has {} {version}, not {pinned}; test it as {}=PATH",
                    suite.name(),
                    builtin.name,
                    builtin.name
                )))
            }
            Self::Release(_, Release::Bundled { version, .. }) => Ok((*version).to_owned()),
            _ => Ok(version),
        }
    }
}

/// Changes whenever the file does, or a source file under the folder.
fn fingerprint(path: &Path, extensions: &[&str]) -> Result<u64> {
    let is_source = |entry: &walkdir::DirEntry| {
        entry.depth() == 0
            || entry
                .path()
                .extension()
                .is_some_and(|found| extensions.iter().any(|wanted| found == *wanted))
    };
    let is_kept = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !(entry.file_name() == ".git" || entry.file_name() == "target")
    };
    let mut digests = Vec::new();
    for entry in walkdir::WalkDir::new(path)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_kept)
    {
        let entry = entry.in_file(path)?;
        if is_source(&entry) && entry.path().is_file() {
            digests.extend(digest(&fs::read(entry.path()).in_file(entry.path())?).to_le_bytes());
        }
    }
    Ok(digest(&digests))
}

#[cfg(test)]
mod tests {
    use super::is_same_series;

    #[test]
    fn only_a_point_release_stands_in_for_a_pinned_version() {
        assert!(is_same_series("1.5.0", "1.5.12") && is_same_series("0.188", "0.188"));
        assert!(!is_same_series("1.5.0", "1.6.0") && !is_same_series("0.188", "0.189"));
    }
}
