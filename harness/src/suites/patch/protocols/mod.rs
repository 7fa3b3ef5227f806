//! Subject `protocols` and `patch model`: every interleaving of the ways to patch running code.

mod search;

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use search::Model;
use search::{Failure, Searched};
use serde_json::{Value, json};
use understudy_model::patch::protocol::{Fetch, Protocol};

use super::Patching;
use crate::engine::{Launch, Settings, Subject, Suite, Tolerance, Worker, settle};
use crate::error::{Context, Error, Result};
use crate::report::{Finding, Picture, Run};
use crate::setup::{Builtin, Release};

const NAME: &str = "protocols";
const SAVED_KEY: &str = "model";
/// A search takes a fraction of a second.
const TIME_MAX: Duration = Duration::from_secs(300);

pub const BUILTIN: Builtin<Patching> = Builtin {
    name: NAME,
    releases: &[Release::Linked("", || Subject {
        out_of_scope: |_| Some("it is a set of models, and writes no bytes"),
        ..Subject::pure(NAME, |_| None)
    })],
    recipe: None,
};

/// Why a whole protocol is known to break a rule.
fn known_reason(protocol: Protocol, rule: &str) -> Option<&'static str> {
    match (protocol, rule) {
        (Protocol::PlainCopy, "torn-patch") => Some("nothing keeps a thread out of the bytes while they change"),
        (Protocol::SelfLoop, "torn-patch") => {
            Some("a pause does not get a thread out of the site, or make it fetch afresh")
        }
        (Protocol::PlainCopy | Protocol::SelfLoop, "false-success") => Some("it does not serialise the other CPUs"),
        (Protocol::TwoLibraries, "page-protection") => Some("two libraries share a page and no lock"),
        _ => None,
    }
}

pub fn all() -> Vec<Model> {
    let of = |protocol: Protocol| {
        protocol.fetches().iter().map(move |fetch| Model { protocol, fetch: *fetch, without: None })
    };
    Protocol::ALL.into_iter().flat_map(|(protocol, _)| of(protocol)).collect()
}

/// The run of `check`, if this is the subject.
pub fn own_search(subject: &Subject<Patching>, settings: &Settings) -> Option<Result<Run>> {
    (subject.spec.as_deref() == Some(NAME)).then(|| check(&all(), settings, Tolerance::KnownDefects))
}

pub fn rerun(
    saved: &Value,
    subject: &Subject<Patching>,
    settings: &Settings,
    tolerance: Tolerance,
) -> Option<Result<Run>> {
    let model = serde_path_to_error::deserialize(saved.get(SAVED_KEY)?).context("the saved case is invalid");
    let mut skipped = Run::new(Patching::NAME, &subject.name, &subject.version, subject.spec.clone());
    skipped.skipped.insert("a model's interleaving is only for `protocols`".into(), 1);
    Some(if subject.spec.as_deref() == Some(NAME) {
        model.and_then(|model| check(&[model], settings, tolerance))
    } else {
        Ok(skipped)
    })
}

fn location(model: &Model) -> String {
    let without = model.without.map_or(String::new(), |step| format!(" without step {step}"));
    let fetch = match model.fetch {
        _ if model.protocol.is_race() => "",
        Fetch::Coherent => " on x86",
        Fetch::Incoherent => " on AArch64, PowerPC and RISC-V",
    };
    format!("{}{without}{fetch}", model.protocol.name())
}

/// Searches each model in a child process, since loom aborts when it cannot go on.
pub fn check(models: &[Model], settings: &Settings, tolerance: Tolerance) -> Result<Run> {
    let (started, mut run) = (Instant::now(), Run::new(Patching::NAME, NAME, "", Some(NAME.into())));
    for model in models.iter().copied() {
        let steps = model.protocol.actions(model.fetch).len();
        if model.without.is_some_and(|step| !(1..=steps).contains(&step)) {
            return Err(Error::new(format!("{} has steps 1 to {steps}", location(&Model { without: None, ..model }))));
        }
        let launch = Launch::Fork(Arc::new(move |_, mut replies| drop(writeln!(replies, "{}", json!(model.search())))));
        let mut searched = None;
        Worker::start(&launch)?.exchange(&[], 1, TIME_MAX, |line| {
            serde_json::from_slice::<Searched>(line).map(|result| searched = Some(result)).context("a model's result")
        })?;
        let Some(Searched { executions, failures }) = searched else {
            run.incomplete.push(format!("loom did not finish its search of {}", location(&model)));
            continue;
        };
        run.cases += executions;
        for failure in failures {
            let mut finding = finding(&model, failure);
            let listed = settings.baseline.lists(Patching::NAME, NAME, &finding.rule, &finding.locations[0]);
            settle(&mut finding, listed, tolerance);
            run.findings.push(finding);
        }
    }
    (run.complete, run.exhaustive, run.seconds) =
        (run.incomplete.is_empty(), run.incomplete.is_empty(), Run::seconds_since(started));
    Ok(run)
}

fn finding(model: &Model, Failure { rule, text, events, count }: Failure) -> Finding {
    let reason = known_reason(model.protocol, &rule).filter(|_| model.without.is_none());
    let rows =
        events.into_iter().map(|(actor, text)| if actor == 0 { [text, String::new()] } else { [String::new(), text] });
    let other = if model.protocol.is_race() { "the other patcher" } else { "a thread that calls the function" };
    let left_out = model.without.map(|step| {
        format!("in the missing step, the patcher {}", model.protocol.actions(model.fetch)[step - 1].text())
    });
    Finding {
        rule,
        known: reason.is_some(),
        fails: reason.is_none(),
        defect: reason.map(|_| model.protocol.name().to_owned()),
        reason: reason.map(String::from),
        summary: format!("{}: {text}", location(model)),
        cause: text,
        count,
        locations: vec![location(model)],
        remarks: Vec::new(),
        case: json!({ SAVED_KEY: model }),
        pictures: vec![Picture::table(["the patcher", other], rows)],
        notes: Vec::from_iter(left_out),
        replay: None,
        replay_command: None,
    }
}
