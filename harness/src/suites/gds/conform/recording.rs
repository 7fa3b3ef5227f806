//! What a library has answered, kept to compare the model with where the library is not.

use std::collections::HashMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;
use understudy_model::gds::sequence::Step;

use super::check_limits;
use super::library::Reach;
use super::oracle::{Conformance, Results, lacking_functions};
use crate::engine::{Examiner, Response, Settings, Subject};
use crate::error::{Context, Error, Result};
use crate::files::{read_json, write_atomically};

const FORMAT: u32 = 1;
const LEN_MAX: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recording {
    format: u32,
    /// The name of its file.
    pub library: String,
    has_gpu: bool,
    /// Each step with its result.
    sequences: Vec<Vec<(Step, String)>>,
}

impl Recording {
    pub fn make(
        library: &super::Library,
        path: &Path,
        sequences: &[Vec<Step>],
        settings: &Settings,
    ) -> Result<Self> {
        let mut examiner = Examiner::new(&library.subject, settings.timeout);
        let mut recorded = Vec::new();
        for steps in sequences {
            let results = match examiner.ask_one(steps)? {
                Response::Answer(results) => results,
                other => Err(other.failure().unwrap_or_default().1),
            };
            let results = results.map_err(|why| {
                Error::new(format!(
                    "the library does not finish {}: {why}",
                    json!(steps)
                ))
            })?;
            recorded.push(steps.iter().copied().zip(results).collect());
        }
        Ok(Self {
            format: FORMAT,
            library: path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            has_gpu: library.reach.has_gpu,
            sequences: recorded,
        })
    }

    /// It has a line for each sequence.
    pub fn write(&self, path: &Path) -> Result<()> {
        let lines = Vec::from_iter(
            self.sequences
                .iter()
                .map(|sequence| json!(sequence).to_string()),
        );
        let text = format!(
            "{{\"format\": {FORMAT}, \"library\": {}, \"has_gpu\": {}, \"sequences\": [\n{}\n]}}\n",
            json!(self.library),
            self.has_gpu,
            lines.join(",\n")
        );
        write_atomically(path, text.as_bytes())
    }

    pub fn read(path: &Path) -> Result<Self> {
        let recording: Self = read_json(path, "a recording", LEN_MAX)?;
        for steps in recording.sequences() {
            check_limits(&steps).in_file(path)?;
        }
        Ok(recording)
    }

    pub fn sequences(&self) -> Vec<Vec<Step>> {
        let steps =
            |sequence: &Vec<(Step, String)>| sequence.iter().map(|(step, _)| *step).collect();
        self.sequences.iter().map(steps).collect()
    }

    pub fn reach(&self) -> Reach {
        let answered = self.sequences.iter().flatten();
        Reach {
            has_gpu: self.has_gpu,
            lacking: lacking_functions(answered.map(|(step, result)| (step, result))),
        }
    }

    /// It answers the sequences that it has.
    pub fn subject(&self) -> Subject<Conformance> {
        let mut answers: HashMap<String, Results> = HashMap::new();
        for (steps, sequence) in self.sequences().iter().zip(&self.sequences) {
            let results = sequence.iter().map(|(_, result)| result.clone());
            answers.insert(json!(steps).to_string(), Ok(results.collect()));
        }
        Subject {
            spec: Some("reference".into()),
            ..Subject::from_fn("reference", move |steps: &Vec<Step>| {
                answers.get(&json!(steps).to_string()).cloned()
            })
        }
    }
}
