use std::fmt::Display;
use std::sync::{Arc, Mutex};

use super::examiner::Response;
use super::{Adapter, Check, Suite, rules};
use crate::error::{Error, Result};
use crate::setup;

/// What a subject says about one case.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reply<A> {
    /// Its answer.
    Answer(A),
    /// It reports an error, for this reason. Whether that is right is for the suite to judge.
    Refused(String),
    /// The case is outside its scope, for this reason. Such cases are counted, not judged.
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

/// A subject with state of its own. A closure is enough for one without.
pub trait Implementation<S: Suite>: Send + 'static {
    /// Answers one case.
    fn answer(&mut self, case: &S::Case) -> Reply<S::Answer>;
}

/// What a known defect's predicate sees of a violation.
#[non_exhaustive]
pub struct Evidence<'a, S: Suite> {
    /// The case.
    pub case: &'a S::Case,
    /// The subject's answer; `None` after a refusal, a crash or a hang.
    pub answer: Option<&'a S::Answer>,
    /// The finding's `cause`.
    pub cause: &'a str,
}

type Predicate<S> = Box<dyn Fn(&Evidence<S>) -> bool + Send + Sync>;

pub struct Defect<S: Suite> {
    pub name: String,
    pub rule: String,
    pub reason: String,
    pub matches: Predicate<S>,
    /// Whether its absence is worth a mention.
    pub in_every_build: bool,
}

pub type Closure<S> =
    Arc<Mutex<dyn FnMut(&<S as Suite>::Case) -> Reply<<S as Suite>::Answer> + Send>>;

/// Answers cases on the thread that made it.
pub type Local<S> = Box<dyn FnMut(&<S as Suite>::Case) -> Result<Response<<S as Suite>::Answer>>>;

/// How a subject's code is reached.
pub enum Driver<S: Suite> {
    /// Code that cannot take the harness down: a model, or a program on the emulator.
    Contained(Box<dyn Fn() -> Local<S> + Send + Sync>),
    /// A user's Rust code.
    Closure(Closure<S>),
    /// Another process.
    Adapter(Adapter<S>),
}

/// An implementation under test.
pub struct Subject<S: Suite> {
    pub(crate) name: String,
    pub(crate) version: String,
    /// What `--subject` calls it, if it can.
    pub(crate) spec: Option<String>,
    pub(crate) driver: Driver<S>,
    /// Why a case is outside its scope.
    pub(crate) out_of_scope: fn(&S::Case) -> Option<&'static str>,
    pub(crate) defects: Vec<Defect<S>>,
}

impl<S: Suite> Subject<S> {
    pub(crate) fn driven(name: impl Into<String>, driver: Driver<S>) -> Self {
        Self {
            name: name.into(),
            version: String::new(),
            spec: None,
            driver,
            out_of_scope: |_| None,
            defects: Vec::new(),
        }
    }

    /// A pure function of the model.
    pub(crate) fn pure(name: &str, answer: fn(&S::Case) -> Option<S::Answer>) -> Self {
        let driver = Driver::Contained(Box::new(move || {
            Box::new(move |case| Ok(Reply::from(answer(case)).into()))
        }));
        Self {
            spec: Some(name.to_owned()),
            ..Self::driven(name, driver)
        }
    }

    pub(crate) fn closure<R: Into<Reply<S::Answer>>>(
        name: impl Into<String>,
        mut answer: impl FnMut(&S::Case) -> R + Send + 'static,
    ) -> Self {
        Self::driven(
            name,
            Driver::Closure(Arc::new(Mutex::new(move |case: &S::Case| {
                answer(case).into()
            }))),
        )
    }

    /// A subject from a trait implementation. Like a closure, it runs in forked processes, each
    /// with a copy of it and without the caller's open files.
    pub fn new(name: impl Into<String>, mut implementation: impl Implementation<S>) -> Self {
        Self::closure(name, move |case| implementation.answer(case))
    }

    /// The subjects that `--subject` would select: `NAME`, `NAME@VERSION`, `NAME=PATH` or
    /// `exec:COMMAND`. One that is not set up is fetched and built first.
    pub fn named(spec: &str) -> Result<Vec<Self>> {
        setup::select::<S>(spec)?
            .iter()
            .map(|selected| selected.set_up(None))
            .collect()
    }

    /// Sets the version that reports show.
    #[must_use]
    pub fn version(self, version: impl Into<String>) -> Self {
        Self {
            version: version.into(),
            ..self
        }
    }

    /// Declares a defect. Violations of `rule` for which `matches` holds are shown under this
    /// name, and do not fail a check. Keep the predicate narrow, or new bugs will hide behind it.
    #[must_use]
    pub fn known_defect(
        mut self,
        name: &str,
        rule: &str,
        reason: &str,
        matches: impl Fn(&Evidence<S>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.defects.push(Defect {
            name: name.into(),
            rule: rule.into(),
            reason: reason.into(),
            matches: Box::new(matches),
            in_every_build: true,
        });
        self
    }

    /// Says that the defect declared last depends on the compiler's options.
    pub(crate) fn only_in_some_builds(mut self) -> Self {
        if let Some(defect) = self.defects.last_mut() {
            defect.in_every_build = false;
        }
        self
    }

    /// Prepares a search for this subject's bugs.
    pub fn check(self) -> Check<S> {
        Check::new([self])
    }

    pub(crate) fn check_defects(&self) -> Result<()> {
        let rules: Vec<&str> = rules::of::<S>().iter().map(|rule| rule.name).collect();
        match self
            .defects
            .iter()
            .find(|defect| !rules.contains(&defect.rule.as_str()))
        {
            Some(Defect { name, rule, .. }) => Err(Error::new(format!(
                "known defect `{name}` names the unknown rule `{rule}`; the rules are {}",
                rules.join(", ")
            ))),
            None => Ok(()),
        }
    }
}
