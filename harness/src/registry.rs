//! The built-in suites and their subjects, without their types, as the command reaches them.

use std::path::Path;

use understudy_model::Rule;

#[cfg(feature = "fuzz")]
use crate::engine::campaign::{Target, corpus::Shelf};
use crate::engine::{SavedCase, Settings, rules, search};
use crate::error::{Error, Result};
use crate::report::Run;
use crate::setup::{self, Catalogue, Equipment, Selected};
use crate::{replay, suites};

pub static ALL: &[&dyn AnySuite] = &[
    #[cfg(feature = "bitfield")]
    &suites::bitfield::Bitfield,
    #[cfg(feature = "cgroup")]
    &suites::cgroup::Cgroups,
    #[cfg(feature = "frames")]
    &suites::frames::Frames,
    #[cfg(feature = "gds")]
    &suites::gds::Gds,
    #[cfg(feature = "patch")]
    &suites::patch::Patching,
];

pub trait AnySuite: Sync {
    fn name(&self) -> &'static str;
    fn about(&self) -> &'static str;
    fn all_rules(&self) -> Vec<&'static Rule>;
    fn subject_names(&self) -> Vec<&'static str>;
    /// Each way to name a user's own code, and what it stands for.
    fn own_subjects(&self) -> Vec<(String, &'static str)>;
    fn equipment(&self) -> Vec<Equipment>;
    fn knows(&self, spec: &str) -> bool;
    /// The same where no suite is named, so that a shim must show which it is for.
    fn claims(&self, spec: &str) -> bool;
    fn select(&self, spec: &str) -> Result<Vec<Box<dyn AnySubject>>>;
    fn defaults(&self) -> Vec<Box<dyn AnySubject>>;
    /// The releases that are tested only when asked for.
    fn on_request(&self) -> Vec<Box<dyn AnySubject>>;
    /// Runs a saved case on the subjects of `spec`, or on the one that it came from.
    fn replay(
        &self,
        settings: &Settings,
        saved: &SavedCase,
        path: &Path,
        spec: Option<&str>,
    ) -> Result<Vec<Run>>;
}

pub trait AnySubject {
    fn name(&self) -> String;
    fn spec(&self) -> String;
    fn is_ready(&self) -> bool;
    /// Whether Debian may have dropped it, so that `setup` only tries to fetch it.
    fn may_be_gone(&self) -> bool;
    /// As [`Selected::is_lost`].
    fn is_lost(&self) -> bool;
    /// What makes it ready.
    fn remedy(&self) -> String;
    /// Returns its name and version.
    fn set_up(&self, mirror: Option<&str>) -> Result<String>;
    fn search(&self, settings: &Settings) -> Result<Run>;
    /// What a campaign runs, or the incomplete run of a subject that this machine cannot provide.
    #[cfg(feature = "fuzz")]
    fn target(&self) -> Result<Result<std::sync::Arc<dyn Target>, Box<Run>>>;
    #[cfg(feature = "fuzz")]
    fn shelf(&self, corpus: &Path) -> Shelf;
}

fn erased<S: Catalogue>(selected: Vec<Selected<S>>) -> Vec<Box<dyn AnySubject>> {
    selected.into_iter().map(|one| Box::new(one) as _).collect()
}

impl<S: Catalogue + Sync> AnySuite for S {
    fn name(&self) -> &'static str {
        S::NAME
    }

    fn about(&self) -> &'static str {
        S::ABOUT
    }

    fn all_rules(&self) -> Vec<&'static Rule> {
        rules::of::<S>()
    }

    fn subject_names(&self) -> Vec<&'static str> {
        setup::subject_names::<S>()
    }

    fn own_subjects(&self) -> Vec<(String, &'static str)> {
        let builds = S::builtins().iter().filter_map(|builtin| {
            Some((
                format!("{}=PATH", builtin.name),
                builtin.recipe.as_ref()?.own_build,
            ))
        });
        let other = match S::NO_EXEC {
            None => (
                "exec:COMMAND".into(),
                "a program that answers lines of JSON",
            ),
            Some(_) => ("a closure".into(), "in a Rust test"),
        };
        let shim = S::shim().and_then(|shim| {
            Some((
                format!("{}PATH", shim.name),
                shim.recipe.as_ref()?.own_build,
            ))
        });
        builds.chain(shim).chain([other]).collect()
    }

    fn equipment(&self) -> Vec<Equipment> {
        S::equipment()
    }

    fn knows(&self, spec: &str) -> bool {
        setup::knows::<S>(spec)
    }

    fn claims(&self, spec: &str) -> bool {
        self.knows(spec) && !setup::is_another_suites_shim::<S>(spec)
    }

    fn select(&self, spec: &str) -> Result<Vec<Box<dyn AnySubject>>> {
        setup::select::<S>(spec).map(erased)
    }

    fn defaults(&self) -> Vec<Box<dyn AnySubject>> {
        erased(setup::defaults::<S>())
    }

    fn on_request(&self) -> Vec<Box<dyn AnySubject>> {
        erased(setup::on_request::<S>())
    }

    fn replay(
        &self,
        settings: &Settings,
        saved: &SavedCase,
        path: &Path,
        spec: Option<&str>,
    ) -> Result<Vec<Run>> {
        if spec.is_none()
            && let Some(run) = replay::on_its_own(saved, path, settings)?
        {
            return Ok(vec![run]);
        }
        let spec = spec.or(saved.spec.as_deref()).ok_or_else(|| {
            Error::new(format!(
                "{0} is from `{1}`, a subject in a Rust program: run its test with UNDERSTUDY_REPLAY={0}, or name another subject with --subject",
                path.display(),
                saved.subject
            ))
        })?;
        let selected = setup::select::<S>(spec)?;
        selected
            .iter()
            .map(|one| one.run(|subject| replay::on_subject(&subject, saved, path, settings)))
            .collect()
    }
}

impl<S: Catalogue> AnySubject for Selected<S> {
    fn name(&self) -> String {
        self.name()
    }

    fn spec(&self) -> String {
        self.spec()
    }

    fn is_ready(&self) -> bool {
        self.is_ready()
    }

    fn may_be_gone(&self) -> bool {
        self.may_be_gone()
    }

    fn is_lost(&self) -> bool {
        self.is_lost()
    }

    fn remedy(&self) -> String {
        self.remedy()
    }

    fn set_up(&self, mirror: Option<&str>) -> Result<String> {
        self.set_up(mirror).map(|subject| subject.title())
    }

    fn search(&self, settings: &Settings) -> Result<Run> {
        self.run(|subject| search::search(&subject, settings))
    }

    #[cfg(feature = "fuzz")]
    fn target(&self) -> Result<Result<std::sync::Arc<dyn Target>, Box<Run>>> {
        Ok(self
            .open()?
            .map(|subject| std::sync::Arc::new(subject) as _))
    }

    #[cfg(feature = "fuzz")]
    fn shelf(&self, corpus: &Path) -> Shelf {
        Shelf::of::<S>(corpus, &self.name())
    }
}
