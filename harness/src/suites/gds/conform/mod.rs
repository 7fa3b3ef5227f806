//! `gds conform`: the same sequences of calls on the model and on a real library.

mod generate;
mod real;

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use understudy_model::gds::gpu::Hardware;
use understudy_model::gds::sequence::{Modelled, Step, Transfer, Way, perform};
use understudy_model::rule::MODEL_DIFFERS;
use understudy_model::{Rule, Violation};

use super::Gds;
use crate::engine::{
    Choices, Description, Explainer, Generator, Oracle, SavedCase, Settings, Subject, Suite,
    Verdict,
};
use crate::engine::{probe, search};
use crate::error::{Context, Error, Result};
use crate::report::{Picture, Run, variant_name};
use crate::word::Word;

/// The key under which a saved case holds a sequence, with its library.
pub const SAVED_KEY: &str = "sequence";
const DEFAULT_STEPS: u64 = 5000;
const STEPS_MAX: usize = 10_000;
/// Opening the real driver takes seconds.
const TIMEOUT_MIN: Duration = Duration::from_secs(60);

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    library: Word,
    folder: Word,
    steps: Vec<Step>,
}

/// The engine's view of it. The subject is the model, and the library gives the answers.
struct Conformance;

type Results = Result<Vec<String>, String>;

fn predict(steps: &[Step]) -> Results {
    perform(&mut Modelled::new(Hardware::default(), 0), steps)
}

fn topic(step: &Step) -> String {
    match step {
        Step::Transfer(transfer) => {
            let way = match transfer.way {
                Way::Now => "",
                Way::Stream(_) => " on a stream",
                Way::Batch(_) => " in a batch",
            };
            format!("{}{way}", if transfer.writes { "write" } else { "read" })
        }
        _ => variant_name(step),
    }
}

/// The model's results, and the first that the library does not give.
fn first_difference(steps: &[Step], real: &[String]) -> Result<(Vec<String>, Option<usize>)> {
    let predicted = predict(steps).context("the model cannot run a sequence")?;
    let position = predicted
        .iter()
        .zip(real)
        .position(|(own, real)| own != real);
    Ok((predicted, position))
}

impl Suite for Conformance {
    const NAME: &str = Gds::NAME;

    type Case = Vec<Step>;
    type Answer = Results;
    type Cause = String;

    fn rules() -> &'static [&'static Rule] {
        Gds::rules()
    }
}

impl Generator for Conformance {
    type Recipe = Vec<Step>;

    fn draw(choices: &mut Choices) -> Vec<Step> {
        generate::draw(choices)
    }

    fn build(steps: Vec<Step>) -> Vec<Step> {
        steps
    }
}

impl Oracle for Conformance {
    type State = ();

    fn judge(
        (): &mut (),
        steps: &Vec<Step>,
        real: Option<&Results>,
    ) -> Result<Verdict<Self::Cause>> {
        let real = match real {
            Some(Ok(real)) => real,
            Some(Err(reason)) => return Ok(Verdict::unsure().incomplete(reason)),
            None => return Ok(Verdict::unsure()),
        };
        let outcome = |result: &str| {
            result
                .split([';', ' '])
                .filter(|word| word.starts_with(char::is_alphabetic))
                .take(2)
                .collect::<Vec<_>>()
                .join(" ")
        };
        let (predicted, position) = first_difference(steps, real)?;
        let cause = |at: usize| {
            format!(
                "{}: {}, not {}",
                topic(&steps[at]),
                outcome(&real[at]),
                outcome(&predicted[at])
            )
        };
        Ok(Verdict::new(
            position.map(|at| MODEL_DIFFERS.broken(cause(at))),
        ))
    }
}

impl Explainer for Conformance {
    fn describe(
        (): &mut (),
        steps: &Vec<Step>,
        real: Option<&Results>,
        _: &Violation<String>,
    ) -> Result<Description> {
        let real = real.cloned().and_then(Result::ok).unwrap_or_default();
        let (predicted, position) = first_difference(steps, &real)?;
        let last = position.ok_or_else(|| Error::new("the library does not repeat itself"))?;
        let rows =
            (0..=last).map(|at| [shown(&steps[at]), real[at].clone(), predicted[at].clone()]);
        Ok(Description {
            summary: format!("differs from the library at {}", topic(&steps[last])),
            pictures: vec![Picture::table(["step", "the library", "the model"], rows)],
            notes: Vec::new(),
        })
    }

    fn location(steps: &Vec<Step>) -> String {
        steps.last().map(topic).unwrap_or_default()
    }

    fn illustrate(steps: &Vec<Step>) -> Vec<Picture> {
        vec![Picture::table(
            ["what the library was given"],
            steps.iter().map(|step| [shown(step)]),
        )]
    }

    fn remark(_: &Vec<Step>) -> &'static str {
        "a sequence of calls"
    }
}

fn shown(step: &Step) -> String {
    if let Step::Transfer(Transfer {
        file,
        buffer,
        len,
        file_offset,
        buffer_offset,
        ..
    }) = step
    {
        return format!(
            "{}: {len} bytes, file {file} at {file_offset}, buffer {buffer} at {buffer_offset}",
            topic(step)
        );
    }
    json!(step)
        .to_string()
        .replace(['"', '}'], "")
        .replace(":{", " ")
        .replace('{', "")
        .replace(',', ", ")
        .replace(':', " ")
}

/// Makes a run with a subject that calls the library, in processes whose files lie under `folder`.
fn with_library(
    library: &Path,
    folder: &Path,
    settings: &Settings,
    run: impl FnOnce(&Subject<Conformance>, &Settings) -> Result<Run>,
) -> Result<Run> {
    let files = tempfile::Builder::new()
        .prefix("understudy-conform-")
        .tempdir_in(folder)
        .in_file(folder)?;
    let subject = Subject {
        spec: Some("reference".into()),
        ..real::subject(library, files.path())
    };
    let settings = Settings {
        timeout: settings.timeout.max(TIMEOUT_MIN),
        ..settings.clone()
    };
    let mut run =
        match probe::answer(&subject, &Vec::new(), settings.timeout).context(library.display())? {
            Err(unloadable) => return Err(Error::new(unloadable)),
            Ok(Err(reason)) => Run::not_ready(
                Gds::NAME,
                &subject.name,
                "",
                format!("the library needs a GPU: {reason}"),
            ),
            Ok(Ok(_)) => run(&subject, &settings)?,
        };
    for finding in &mut run.findings {
        finding.case = json!({SAVED_KEY: {"library": Word::from(library), "folder": Word::from(folder), "steps": finding.case}});
    }
    Ok(run)
}

pub fn conform(library: &Path, folder: &Path, settings: &Settings) -> Result<Run> {
    let lens = |count| {
        probe::cases::<Conformance>(settings.seed, Some(count)).map(|steps| steps.len() as u64)
    };
    let wanted = settings.cases.unwrap_or(DEFAULT_STEPS);
    let mut sequences = 0;
    let mut steps = 0;
    for len in lens(u64::MAX) {
        if steps >= wanted {
            break;
        }
        sequences += 1;
        steps += len;
    }
    with_library(library, folder, settings, |subject, settings| {
        let mut run = search::search(
            subject,
            &Settings {
                cases: Some(sequences),
                ..settings.clone()
            },
        )?;
        // The engine counts sequences, and the result counts their operations.
        let steps: u64 = lens(run.cases).sum();
        run.judged = Some(steps * run.judged() / run.cases.max(1));
        run.cases = steps;
        run.exhaustive = false;
        run.enumeration = None;
        Ok(run)
    })
}

/// A saved sequence names its library.
pub fn replay(saved: &SavedCase, settings: &Settings) -> Result<Run> {
    let Saved {
        library,
        folder,
        steps,
    } = saved.part(SAVED_KEY)?;
    let is_oversized =
        |step: &Step| matches!(step, Step::Transfer(transfer) if transfer.file_offset > 1 << 20);
    if steps.len() > STEPS_MAX || steps.iter().any(is_oversized) {
        return Err(Error::new(format!(
            "a sequence has at most {STEPS_MAX} steps, and stays in a file's first MiB"
        )));
    }
    with_library(
        &library.path(),
        &folder.path(),
        settings,
        |subject, settings| search::judge(subject, &[steps], settings),
    )
}
