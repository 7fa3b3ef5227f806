//! Subjects that are small protocols for two threads, whose every interleaving loom tries.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use understudy_model::Rule;

use super::{Driver, Launch, SavedCase, Settings, Subject, Suite, Worker};
use crate::error::{Context, Result};
use crate::report::{Gap, Picture, Run};
use crate::verdict::{
    DeclaredDefect, Explanation, Handling, Identity, Place, Sighting, Tally, Tolerance,
};

/// The key under which a saved case holds a model.
pub const SAVED_KEY: &str = "model";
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

    /// Those that `check` searches.
    fn all() -> Vec<Self>;

    fn validate(self) -> Result<()> {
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

/// The subject that stands for all the models of a type.
pub fn subject<M: Interleaved>() -> Subject<M::Suite> {
    Subject {
        spec: Some(M::SUBJECT.into()),
        ..Subject::driven(M::SUBJECT, Driver::Models(search_all::<M>))
    }
}

/// The models are not split among shards, so they count for the first.
fn search_all<M: Interleaved>(settings: &Settings) -> Result<Run> {
    let models = if settings.shard.index == 1 {
        M::all()
    } else {
        Vec::new()
    };
    let mut run = check(&models, settings, Tolerance::KnownDefects)?;
    run.set_shard(settings.shard, "models".into());
    Ok(run)
}

/// A saved interleaving names its model, so any other subject skips it.
pub fn replay<M: Interleaved>(
    saved: &SavedCase,
    subject: &Subject<M::Suite>,
    settings: &Settings,
    tolerance: Tolerance,
) -> Result<Run> {
    let model: M = saved.part(SAVED_KEY)?;
    if matches!(subject.driver, Driver::Models(_)) {
        return check(&[model], settings, tolerance);
    }
    subject.skip(
        &format!("a model's interleaving is only for `{}`", M::SUBJECT),
        settings,
    )
}

pub fn check<M: Interleaved>(
    models: &[M],
    settings: &Settings,
    tolerance: Tolerance,
) -> Result<Run> {
    let mut collector = subject::<M>().collector(&settings.policy, tolerance)?;
    collector.run.exhaustive = true;
    let mut tally = Tally::default();
    let mut failures = Vec::new();
    for model in models.iter().copied() {
        model.validate()?;
        let Some(searched) = search_in_child(model)? else {
            tally.gaps.insert(Gap::Unsupported(format!(
                "loom did not finish its search of {}",
                model.location()
            )));
            continue;
        };
        tally.counts.add(Handling::Judged, searched.executions);
        for failure in searched.failures {
            let mut defect = None;
            if let Some((name, reason)) = model.known_defect(&failure.rule) {
                defect = Some(collector.defects.len());
                collector.defects.push(DeclaredDefect {
                    name: name.into(),
                    reason: reason.into(),
                    is_expected: true,
                });
            }
            let identity = Identity {
                rule: failure.rule.clone().into(),
                defect,
                cause: failure.text.clone(),
                scope: model.location(),
            };
            tally.record(Sighting {
                identity,
                remark: "".into(),
                count: failure.count,
                place: Some(Place {
                    location: model.location(),
                    order: failures.len() as u64,
                    site: None,
                }),
                example: failures.len(),
            });
            failures.push((model, failure));
        }
    }
    // A model has no input but its schedule, so the search is its own replay.
    collector.conclude(tally, |suspects| {
        let failures = suspects
            .iter()
            .map(|suspect| &failures[suspect.examples[0]]);
        Ok(failures
            .map(|(model, failure)| Some(explain(*model, failure)))
            .collect())
    })
}

/// loom aborts the process when it cannot go on.
fn search_in_child<M: Interleaved>(model: M) -> Result<Option<Searched>> {
    let launch = Launch::Fork(Arc::new(move |_, mut replies| {
        drop(writeln!(replies, "{}", json!(model.search())))
    }));
    let mut searched = None;
    Worker::start(&launch)?.exchange(&[], 1, TIME_MAX, |line| {
        searched = Some(serde_json::from_slice(line).context("a model's result")?);
        Ok(())
    })?;
    Ok(searched)
}

fn explain<M: Interleaved>(model: M, failure: &Failure) -> Explanation {
    let row = |(actor, text): &(usize, String)| {
        let mut row = [String::new(), String::new()];
        row[(*actor).min(1)].clone_from(text);
        row
    };
    Explanation {
        cause: failure.text.clone(),
        summary: format!("{}: {}", model.location(), failure.text),
        case: json!({ SAVED_KEY: model }),
        pictures: vec![Picture::table(
            model.actors(),
            failure.events.iter().map(row),
        )],
        notes: model.note().into_iter().collect(),
        ..Explanation::default()
    }
}
