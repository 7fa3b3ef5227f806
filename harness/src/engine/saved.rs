//! Cases as files.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Subject, Suite, rules};
use crate::error::{Context, Result};
use crate::files::{FORMAT, JSON_LEN_MAX, digest, file_name, quoted, read_json, write_atomically};
use crate::report::{Finding, Report, Run};

/// The variable that makes a Rust test replay one file in place of its search.
pub const REPLAY_VARIABLE: &str = "UNDERSTUDY_REPLAY";

/// A failing case. It holds the decoded input, so it outlives the generator.
#[derive(Serialize, Deserialize)]
pub struct SavedCase {
    format: u64,
    pub suite: String,
    /// The subject's name.
    pub subject: String,
    /// What to give `--subject`; absent for a subject that exists only in a Rust program.
    pub spec: Option<String>,
    pub rule: String,
    pub defect: Option<String>,
    #[serde(default)]
    summary: String,
    pub case: serde_json::Value,
}

impl SavedCase {
    /// A case that is kept although it does not fail.
    pub fn new<S: Suite>(subject: &Subject<S>, rule: &str, case: &impl Serialize) -> Result<Self> {
        Ok(Self {
            format: FORMAT,
            suite: S::NAME.into(),
            subject: subject.name.clone(),
            spec: subject.spec.clone(),
            rule: rule.into(),
            defect: None,
            summary: String::new(),
            case: serde_json::to_value(case).context("cannot encode a case")?,
        })
    }

    pub fn read(path: &Path) -> Result<Self> {
        let mut saved: Self = read_json(
            path,
            "a saved case, as a finding's `replay` names",
            JSON_LEN_MAX,
        )?;
        // As on the command line.
        saved.suite = saved.suite.trim().to_ascii_lowercase();
        Ok(saved)
    }

    /// Writes it under a name that ends with a digest, so that no other case is replaced.
    fn write(&self, folder: &Path, group: &str, name: &str) -> Result<PathBuf> {
        let text = serde_json::to_string_pretty(self).context("cannot encode a case")? + "\n";
        let path = folder.join(format!(
            "{}-{}-{:010x}.json",
            file_name(group),
            file_name(name),
            digest(text.as_bytes()) >> 24
        ));
        write_atomically(&path, text.as_bytes()).map(|()| path)
    }

    /// Keeps it in its suite's folder.
    pub fn promote(&self, corpora: &Path) -> Result<PathBuf> {
        self.write(
            &corpora.join(file_name(&self.suite)),
            &self.subject,
            self.defect.as_ref().unwrap_or(&self.rule),
        )
    }

    /// The file that [`REPLAY_VARIABLE`] names.
    pub fn from_environment() -> Result<Option<(Self, PathBuf)>> {
        let Some(path) = std::env::var_os(REPLAY_VARIABLE).map(PathBuf::from) else {
            return Ok(None);
        };
        Ok(Some((Self::read(&path)?, path)))
    }

    pub fn is_of(&self, suite: &str, subject: &str) -> bool {
        self.suite == suite && self.subject == subject
    }

    pub fn has_part(&self, key: &str) -> bool {
        self.case.get(key).is_some()
    }

    /// What it holds under a key, if it names a whole input and so is no [`Suite::Case`].
    pub fn part<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        serde_path_to_error::deserialize(&self.case[key]).context("the saved case is invalid")
    }

    /// Says in each finding of a run that this file replays it.
    pub fn note_in(&self, run: &mut Run, path: &Path) {
        if run.spec == self.spec {
            for finding in &mut run.findings {
                note_replay(finding, path, self.spec.is_some());
            }
        }
    }

    pub fn case<S: Suite>(&self, path: &Path) -> Result<S::Case> {
        let invalid = format!("{} holds an invalid {} case", path.display(), S::NAME);
        if rules::of::<S>().iter().all(|rule| rule.name != self.rule) {
            return Err(format!("unknown rule `{}`", self.rule)).context(invalid);
        }
        let case = serde_path_to_error::deserialize(&self.case).context(&invalid)?;
        S::validate(&case).context(&invalid)?;
        Ok(case)
    }
}

impl Report {
    /// Saves the case of each finding in a folder, and sets [`Finding::replay`] to its path. A finding that already has
    /// a saved case is left alone.
    pub fn save_cases(&mut self, folder: impl AsRef<Path>) -> Result<()> {
        save_findings(&mut self.runs, folder.as_ref(), |_| true)
    }
}

/// Saves the case of each wanted finding, and notes in the finding how to replay it.
pub fn save_findings(
    runs: &mut [Run],
    folder: &Path,
    wanted: impl Fn(&Finding) -> bool,
) -> Result<()> {
    for run in runs {
        for finding in run
            .findings
            .iter_mut()
            .filter(|finding| finding.replay.is_none() && wanted(finding))
        {
            let saved = SavedCase {
                format: FORMAT,
                suite: run.suite.clone(),
                subject: run.subject.clone(),
                spec: run.spec.clone(),
                rule: finding.rule.clone(),
                defect: finding.defect.clone(),
                summary: finding.summary.clone(),
                case: finding.case.clone(),
            };
            let path = saved.write(folder, &run.suite, &finding.rule)?;
            note_replay(finding, &path, run.spec.is_some());
        }
    }
    Ok(())
}

/// Records the file of a finding, and the command that runs it again.
fn note_replay(finding: &mut Finding, path: &Path, command_can_run_it: bool) {
    // A leading dash would be taken for an option.
    let path = if path.to_string_lossy().starts_with('-') {
        Path::new(".").join(path)
    } else {
        path.to_owned()
    };
    let file = quoted(&path);
    finding.replay_command = Some(if command_can_run_it {
        format!("understudy replay {file}")
    } else {
        // Rust's test runner names each thread after its test.
        let test = std::thread::current()
            .name()
            .filter(|name| *name != "main")
            .map(|name| format!(" {}", quoted(name)));
        format!(
            "{REPLAY_VARIABLE}={file} cargo test{}",
            test.unwrap_or_default()
        )
    });
    finding.replay = Some(path);
}
