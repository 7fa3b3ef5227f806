//! Lets a coverage-guided fuzzer make the generator's choices.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::choices::Choices;
use super::conclude::finding;
use super::examiner::Examiner;
use super::plan::generate;
use super::shrink::shrink;
use super::tally::{Example, Group};
use super::testing::fail;
use super::{DEFAULT_SAVE_FOLDER, Settings, Subject, Suite};
use crate::error::Result;
use crate::report::{Report, Run};

/// The body of a libFuzzer target. Make one, and give it every input.
///
/// A closure is called in the fuzzer's own process, so that its coverage guides the search.
pub struct Fuzzer<S: Suite> {
    examiners: Vec<Examiner<'static, S>>,
    save: PathBuf,
}

impl<S: Suite> Fuzzer<S> {
    /// Keeps the subjects for the rest of the process's life.
    pub fn new(subjects: impl IntoIterator<Item = Subject<S>>) -> Result<Self> {
        let subjects: &[Subject<S>] = Vec::from_iter(subjects).leak();
        subjects.iter().try_for_each(Subject::check_defects)?;
        let timeout = Settings::default().timeout;
        let examiners = subjects
            .iter()
            .map(|subject| Examiner::new(subject, timeout).without_forking())
            .collect();
        Ok(Self {
            examiners,
            save: DEFAULT_SAVE_FOLDER.into(),
        })
    }

    /// Sets where cases are saved. The default is `understudy-findings`.
    #[must_use]
    pub fn save(self, folder: impl Into<PathBuf>) -> Self {
        Self {
            save: folder.into(),
            ..self
        }
    }

    /// Turns the bytes into a case, and gives it to every subject.
    ///
    /// # Panics
    ///
    /// On a violation that is no known defect, having shrunk it and saved it.
    pub fn test(&mut self, bytes: &[u8]) {
        match self.first_new_finding(bytes) {
            Ok(None) => {}
            Ok(Some(run)) => fail(Report::new(vec![run]), &self.save),
            Err(error) => panic!("understudy: {error}"),
        }
    }

    fn first_new_finding(&mut self, bytes: &[u8]) -> Result<Option<Run>> {
        let (case, rank) = generate::<S>(Choices::from_bytes(bytes));
        for examiner in &mut self.examiners {
            let response = examiner.ask_one(&case)?;
            for violation in examiner.judge(&case, &response)?.violations {
                let identity = examiner.identify(&case, &response, &violation);
                if identity.defect.is_none() {
                    let simplest = shrink(
                        examiner,
                        &identity,
                        Example {
                            rank,
                            case,
                            response,
                            violation,
                        },
                    )?;
                    let counts = BTreeMap::from([(S::remark(&simplest.case), 1)]);
                    let subject = examiner.subject;
                    let mut run = Run::new(
                        S::NAME,
                        &subject.name,
                        &subject.version,
                        subject.spec.clone(),
                    );
                    run.cases = 1;
                    run.findings.push(finding(
                        examiner,
                        &identity,
                        Group {
                            simplest,
                            counts,
                            locations: Vec::new(),
                        },
                    )?);
                    return Ok(Some(run));
                }
            }
        }
        Ok(None)
    }
}
