//! Subjects that are small protocols for two threads, whose every interleaving loom tries.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use understudy_model::Rule;

use super::{Launch, Settings, Subject, Suite, Tolerance, Worker, saved_part, settle};
use crate::error::{Context, Error, Result};
use crate::report::{Finding, Picture, Run};
use crate::setup::{Builtin, Release};

const SAVED_KEY: &str = "model";
/// A search takes a fraction of a second.
const TIME_MAX: Duration = Duration::from_secs(300);

/// The shortest interleaving that breaks a rule.
#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    rule: String,
    text: String,
    /// Which of the two threads did what.
    events: Vec<(usize, String)>,
    count: u64,
}

/// What has happened in one execution. loom does not see its locks.
#[derive(Default)]
pub struct Log {
    events: Mutex<Vec<(usize, String)>>,
    failure: Mutex<Option<Failure>>,
}

impl Log {
    pub fn add(&self, actor: usize, text: impl Into<String>) {
        self.events
            .lock()
            .expect("no model panics")
            .push((actor, text.into()));
    }

    /// Only the first failure counts, and the execution runs on, since loom ends a search at a panic.
    pub fn fail(&self, rule: &Rule, text: &str) {
        let events = || self.events.lock().expect("no model panics").clone();
        let failure = || Failure {
            rule: rule.name.into(),
            text: text.into(),
            events: events(),
            count: 1,
        };
        self.failure
            .lock()
            .expect("no model panics")
            .get_or_insert_with(failure);
    }

    pub fn take_failure(&self) -> Option<Failure> {
        self.failure.lock().expect("no model panics").take()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Searched {
    executions: u64,
    failures: Vec<Failure>,
}

impl Searched {
    /// Adds every interleaving of one model, with no bound. loom aborts the process if it cannot.
    pub fn and(self, execute: impl Fn() -> Option<Failure> + Send + Sync + 'static) -> Self {
        let mut builder = loom::model::Builder::new();
        // loom takes these from the environment.
        (
            builder.max_permutations,
            builder.max_duration,
            builder.preemption_bound,
        ) = (None, None, None);
        (builder.checkpoint_file, builder.max_branches, builder.log) = (None, 10_000, false);
        let so_far = Arc::new(Mutex::new(self));
        let shared = so_far.clone();
        builder.check(move || {
            let failure = execute();
            shared.lock().expect("no model panics").add(failure);
        });
        std::mem::take(&mut *so_far.lock().expect("no model panics"))
    }

    fn add(&mut self, failure: Option<Failure>) {
        self.executions += 1;
        let Some(new) = failure else { return };
        match self
            .failures
            .iter_mut()
            .find(|known| known.text == new.text)
        {
            Some(known) if new.events.len() < known.events.len() => {
                *known = Failure {
                    count: known.count + 1,
                    ..new
                }
            }
            Some(known) => known.count += 1,
            None => self.failures.push(new),
        }
    }
}

/// One protocol. All those of a type make one subject.
pub trait Interleaved: Copy + Serialize + DeserializeOwned + Send + Sync + 'static {
    type Suite: Suite;
    const SUBJECT: &str;
    const BUILTIN: Builtin<Self::Suite> = Builtin {
        name: Self::SUBJECT,
        releases: &[Release::Linked("", || Subject {
            out_of_scope: |_| Some("it is a set of models, and takes no other case"),
            ..Subject::pure(Self::SUBJECT, |_| None)
        })],
        recipe: None,
    };

    /// Those that `check` searches.
    fn all() -> Vec<Self>;

    fn validate(self) -> Result<(), String> {
        Ok(())
    }

    fn search(self) -> Searched;

    fn location(self) -> String;

    /// The name of its defect under a rule, and the reason.
    fn known_defect(self, rule: &str) -> Option<(&'static str, &'static str)>;

    fn actors(self) -> [&'static str; 2];

    fn note(self) -> Option<String> {
        None
    }
}

fn is_subject<M: Interleaved>(subject: &Subject<M::Suite>) -> bool {
    subject.spec.as_deref() == Some(M::SUBJECT)
}

/// For [`Suite::own_search`].
pub fn own_search<M: Interleaved>(
    subject: &Subject<M::Suite>,
    settings: &Settings,
) -> Option<Result<Run>> {
    is_subject::<M>(subject).then(|| check(&M::all(), settings, Tolerance::KnownDefects))
}

/// For [`Suite::rerun`].
pub fn rerun<M: Interleaved>(
    saved: &Value,
    subject: &Subject<M::Suite>,
    settings: &Settings,
    tolerance: Tolerance,
) -> Option<Result<Run>> {
    let model = saved_part::<M>(saved, SAVED_KEY)?;
    if is_subject::<M>(subject) {
        return Some(model.and_then(|model| check(&[model], settings, tolerance)));
    }
    let mut skipped = Run::new(
        M::Suite::NAME,
        &subject.name,
        &subject.version,
        subject.spec.clone(),
    );
    skipped.skipped.insert(
        format!("a model's interleaving is only for `{}`", M::SUBJECT),
        1,
    );
    Some(Ok(skipped))
}

/// Searches each model in a child process, since loom aborts when it cannot go on.
pub fn check<M: Interleaved>(
    models: &[M],
    settings: &Settings,
    tolerance: Tolerance,
) -> Result<Run> {
    let (started, mut run) = (
        Instant::now(),
        Run::new(M::Suite::NAME, M::SUBJECT, "", Some(M::SUBJECT.into())),
    );
    for model in models.iter().copied() {
        model.validate().map_err(Error::new)?;
        let launch = Launch::Fork(Arc::new(move |_, mut replies| {
            drop(writeln!(replies, "{}", json!(model.search())))
        }));
        let mut searched = None;
        Worker::start(&launch)?.exchange(&[], 1, TIME_MAX, |line| {
            serde_json::from_slice::<Searched>(line)
                .map(|result| searched = Some(result))
                .context("a model's result")
        })?;
        let Some(Searched {
            executions,
            failures,
        }) = searched
        else {
            run.incomplete.push(format!(
                "loom did not finish its search of {}",
                model.location()
            ));
            continue;
        };
        run.cases += executions;
        for failure in failures {
            let mut finding = finding(model, failure);
            let listed = settings.baseline.lists(
                M::Suite::NAME,
                M::SUBJECT,
                &finding.rule,
                &finding.locations[0],
            );
            settle(&mut finding, listed, tolerance);
            run.findings.push(finding);
        }
    }
    Run {
        exhaustive: run.incomplete.is_empty(),
        ..run
    }
    .finish(started, Ok(()))
}

fn finding<M: Interleaved>(
    model: M,
    Failure {
        rule,
        text,
        events,
        count,
    }: Failure,
) -> Finding {
    let known = model.known_defect(&rule);
    let rows = events.into_iter().map(|(actor, text)| {
        if actor == 0 {
            [text, String::new()]
        } else {
            [String::new(), text]
        }
    });
    Finding {
        rule,
        known: known.is_some(),
        fails: known.is_none(),
        defect: known.map(|(name, _)| name.into()),
        reason: known.map(|(_, reason)| reason.into()),
        summary: format!("{}: {text}", model.location()),
        cause: text,
        count,
        locations: vec![model.location()],
        case: json!({ SAVED_KEY: model }),
        pictures: vec![Picture::table(model.actors(), rows)],
        notes: Vec::from_iter(model.note()),
        ..Finding::default()
    }
}
