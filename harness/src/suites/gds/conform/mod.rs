//! `gds conform`: the same sequences of calls on the model and on a real library.

mod departures;
mod generate;
mod library;
mod oracle;
mod real;
mod recording;

use std::path::Path;
use std::time::Duration;

use library::{Library, Reach};
use oracle::Conformance;
pub use real::answer;
use recording::Recording;
use serde::{Deserialize, Serialize};
use serde_json::json;
use understudy_model::gds::sequence::Step;

use super::Gds;
use crate::engine::{SavedCase, Settings, Suite, probe, search};
use crate::error::{Error, Result};
use crate::report::Run;
use crate::word::Word;

/// The key under which a saved case holds a sequence, with its library.
pub const SAVED_KEY: &str = "sequence";
const DEFAULT_STEPS: u64 = 5000;
const STEPS_MAX: usize = 10_000;
/// Opening the real driver takes seconds.
const TIMEOUT_MIN: Duration = Duration::from_secs(60);
const WITHOUT_GPU: &str = "the library has run without a GPU: in its compatibility mode, and on the stand-in for CUDA's driver. \
    Transfers of device memory on a stream need a kernel, and are not judged";

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    library: Word,
    folder: Word,
    steps: Vec<Step>,
}

fn check_limits(steps: &[Step]) -> Result<()> {
    let is_oversized =
        |step: &Step| matches!(step, Step::Transfer(transfer) if transfer.file_offset > 1 << 20);
    if steps.len() > STEPS_MAX || steps.iter().any(is_oversized) {
        return Err(Error::new(format!(
            "a sequence has at most {STEPS_MAX} steps, and stays in a file's first MiB"
        )));
    }
    Ok(())
}

/// Makes each finding's case one that `replay` can run.
fn conclude(mut run: Run, library: &Path, folder: &Path, reach: &Reach) -> Run {
    if !reach.has_gpu && run.cases > 0 {
        run.warnings.push(WITHOUT_GPU.into());
    }
    for function in &reach.lacking {
        run.warnings.push(format!(
            "the library lacks {function}, so the operations that need it are not judged"
        ));
    }
    for remark in &mut run.information {
        if let Some((_, explanation)) = remark.text.split_once(", where ") {
            remark.text = format!("the library departs from its documentation: {explanation}");
        }
    }
    for finding in &mut run.findings {
        finding.case = json!({SAVED_KEY: {"library": Word::from(library), "folder": Word::from(folder), "steps": finding.case}});
    }
    run
}

fn with_library(
    path: &Path,
    folder: Option<&Path>,
    settings: &Settings,
    compare: impl FnOnce(&Library, &Settings) -> Result<Run>,
) -> Result<Run> {
    let settings = Settings {
        timeout: settings.timeout.max(TIMEOUT_MIN),
        ..settings.clone()
    };
    let library = Library::start(path, folder, &settings)?;
    let run = match &library.obstacle {
        Some(obstacle) => Run::not_ready(Gds::NAME, &library.subject.name, "", obstacle.clone()),
        None => compare(&library, &settings)?,
    };
    Ok(conclude(run, path, &library.folder, &library.reach))
}

/// The engine counts sequences, and the result counts their operations.
fn count_operations(run: &mut Run, sequences: &[Vec<Step>], reach: &Reach) {
    let made = &sequences[..sequences.len().min(run.cases as usize)];
    let comparable: u64 = made.iter().map(|steps| reach.comparable_count(steps)).sum();
    run.judged = Some(comparable * run.judged() / run.cases.max(1));
    run.cases = made.iter().map(|steps| steps.len() as u64).sum();
    run.exhaustive = false;
    run.enumeration = None;
}

fn generated(settings: &Settings, reach: &Reach) -> Vec<Vec<Step>> {
    let wanted = settings.cases.unwrap_or(DEFAULT_STEPS);
    let mut sequences = Vec::new();
    let mut count = 0;
    for steps in probe::cases::<Conformance>(settings.seed, Some(u64::MAX)) {
        if count >= wanted {
            break;
        }
        count += reach.comparable_count(&steps);
        sequences.push(steps);
    }
    sequences
}

fn judge_recording(recording: &Recording, settings: &Settings) -> Result<Run> {
    let sequences = recording.sequences();
    let mut run = search::judge(&recording.subject(), &sequences, settings)?;
    count_operations(&mut run, &sequences, &recording.reach());
    Ok(run)
}

/// With `record`, the answers are written to that file, and a difference is not shrunk.
pub fn conform(
    path: &Path,
    folder: Option<&Path>,
    record: Option<&Path>,
    settings: &Settings,
) -> Result<Run> {
    with_library(path, folder, settings, |library, settings| {
        let sequences = generated(settings, &library.reach);
        if let Some(file) = record {
            let recording = Recording::make(library, path, &sequences, settings)?;
            recording.write(file)?;
            return judge_recording(&recording, settings);
        }
        let settings = Settings {
            cases: Some(sequences.len() as u64),
            ..settings.clone()
        };
        let mut run = search::search(&library.subject, &settings)?;
        count_operations(&mut run, &sequences, &library.reach);
        Ok(run)
    })
}

pub fn conform_to_recording(file: &Path, settings: &Settings) -> Result<Run> {
    let recording = Recording::read(file)?;
    let run = judge_recording(&recording, settings)?;
    Ok(conclude(
        run,
        recording.library.as_ref(),
        ".".as_ref(),
        &recording.reach(),
    ))
}

/// A saved sequence names its library.
pub fn replay(saved: &SavedCase, settings: &Settings) -> Result<Run> {
    let saved: Saved = saved.part(SAVED_KEY)?;
    check_limits(&saved.steps)?;
    with_library(
        &saved.library.path(),
        Some(&saved.folder.path()),
        settings,
        |library, settings| search::judge(&library.subject, &[saved.steps], settings),
    )
}
