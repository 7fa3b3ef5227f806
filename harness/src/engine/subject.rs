use std::sync::{Arc, Mutex};

use super::{Adapter, Companion, Reply, Response, Settings, Suite, rules};
use crate::error::{Error, Result};
use crate::report::Run;
use crate::verdict::{Collector, DeclaredDefect, Policy, Tally, Tolerance};

/// Code under test that keeps state between cases. Pass it to [`Subject::new`], or use [`Subject::from_fn`] if a
/// closure is enough.
pub trait Implementation<S: Suite>: Send + 'static {
    /// Answers one case, refuses it or skips it.
    fn answer(&mut self, case: &S::Case) -> Reply<S::Answer>;
}

/// A violation of a rule, as the predicate of [`Subject::known_defect`] sees it.
#[non_exhaustive]
pub struct Evidence<'a, S: Suite> {
    /// The case on which the rule was broken.
    pub case: &'a S::Case,
    /// The subject's answer; `None` after a refusal, a crash or a hang.
    pub answer: Option<&'a S::Answer>,
    /// The text that tells this bug from others that break the same rule, as in
    /// [`Finding::cause`](crate::Finding::cause).
    pub cause: &'a str,
    /// The same as the oracle has it. A crash or a hang has none.
    pub(crate) kind: Option<&'a S::Cause>,
    /// Where an emulated subject has crashed.
    #[cfg_attr(not(any(feature = "frames", feature = "patch")), allow(dead_code))]
    pub(crate) faulting_page: Option<u64>,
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
    /// Small protocols for two threads. They take no cases: this searches their interleavings.
    Models(fn(&Settings) -> Result<Run>),
}

/// An implementation under test, with its name and its known defects.
///
/// Create one with a suite's `subject` function, [`Subject::from_fn`] or [`Subject::named`], and test it with
/// [`Subject::check`].
pub struct Subject<S: Suite> {
    pub(crate) name: String,
    pub(crate) version: String,
    /// What `--subject` calls it, if it can.
    pub(crate) spec: Option<String>,
    pub(crate) driver: Driver<S>,
    /// Why a case is outside its scope.
    pub(crate) out_of_scope: fn(&S::Case) -> Option<&'static str>,
    pub(crate) defects: Vec<Defect<S>>,
    /// Whether a user's input brings it along, as a program does its unwind tables.
    pub(crate) is_part_of_input: bool,
    pub(crate) companion: Option<Box<dyn Companion>>,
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
            is_part_of_input: false,
            companion: None,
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

    /// Creates a subject from a closure that returns an `Option` or a `Result` of an answer, or a [`Reply`]. `None` and
    /// `Err` are refusals.
    ///
    /// The closure runs in forked processes, each with its own copy of the captured values and without the caller's
    /// open files.
    pub fn from_fn<R: Into<Reply<S::Answer>>>(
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

    /// Creates a subject from an [`Implementation`]. Like a closure, that runs in forked processes, each with its own
    /// copy of the state and without the caller's open files.
    pub fn new(name: impl Into<String>, mut implementation: impl Implementation<S>) -> Self {
        Self::from_fn(name, move |case| implementation.answer(case))
    }

    /// Sets the version that reports show.
    #[must_use]
    pub fn version(self, version: impl Into<String>) -> Self {
        let name = self.name.clone();
        let spec = self.spec.clone();
        self.known_as(name, version.into(), spec)
    }

    pub(crate) fn known_as(mut self, name: String, version: String, spec: Option<String>) -> Self {
        if let Some(companion) = &mut self.companion {
            companion.rename(&name, &version, spec.as_deref());
        }
        Self {
            name,
            version,
            spec,
            ..self
        }
    }

    /// Declares a known defect. Violations of `rule` for which `matches` returns true are reported under `name`, with
    /// `reason`, and do not fail a check. Make the predicate match the exact wrong answer, or new bugs will hide behind
    /// it.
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

    pub(crate) fn title(&self) -> String {
        Run::title_of(&self.name, &self.version)
    }

    /// The position of the known defect that predicts a violation.
    pub(crate) fn defect_behind(&self, rule: &str, evidence: &Evidence<S>) -> Option<usize> {
        self.defects
            .iter()
            .position(|defect| defect.rule == rule && (defect.matches)(evidence))
    }

    /// Begins a run.
    pub(crate) fn collector<'a>(
        &self,
        policy: &'a Policy,
        tolerance: Tolerance<'a>,
    ) -> Result<Collector<'a>> {
        self.check_defects()?;
        let mut run = Run::new(S::NAME, &self.name, &self.version, self.spec.clone());
        run.rules = rules::of::<S>();
        let mut collector = Collector::new(run, policy, tolerance);
        collector.defects = self.declared_defects();
        Ok(collector)
    }

    pub(super) fn declared_defects(&self) -> Vec<DeclaredDefect> {
        let declared = |defect: &Defect<S>| DeclaredDefect {
            name: defect.name.clone(),
            reason: defect.reason.clone(),
            is_expected: defect.in_every_build,
        };
        self.defects.iter().map(declared).collect()
    }

    /// The run of a saved input that is not for this subject.
    pub(crate) fn skip(&self, reason: &str, settings: &Settings) -> Result<Run> {
        let mut tally = Tally::<()>::default();
        tally.counts.skip(reason, 1);
        self.collector(&settings.policy, Tolerance::None)?
            .conclude(tally, |_| Ok(Vec::new()))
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
