//! Lets a coverage-guided fuzzer make the generator's choices.

use std::path::PathBuf;

use crate::engine::testing::{DEFAULT_SAVE_FOLDER, fail};
use crate::engine::{
    Choices, Examiner, SavedCase, Searchable, Settings, Subject, Tape, generate, shrink_and_replay,
};
use crate::error::Result;
use crate::replay;
use crate::report::{Outcome, Report, Run};
use crate::verdict::{Counts, Sighting, Tally, Tolerance};

/// A fuzzer never ends by itself, so this is where a subject has had its chance to be judged.
const UNJUDGED_INPUTS_MAX: u64 = 100_000;

/// The body of a libFuzzer target. Create one for the process, and pass every input to [`Fuzzer::test`].
///
/// A closure is called in the fuzzer's own process, so that its coverage guides the search.
pub struct Fuzzer<S: Searchable> {
    entrants: Vec<Entrant<S>>,
    settings: Settings,
    inputs: u64,
    save: PathBuf,
}

struct Entrant<S: Searchable> {
    examiner: Examiner<'static, S>,
    counts: Counts,
}

impl<S: Searchable> Fuzzer<S> {
    /// Creates a fuzzer for these subjects, which stay allocated until the process ends. It fails if a known defect
    /// names a rule that the suite lacks.
    pub fn new(subjects: impl IntoIterator<Item = Subject<S>>) -> Result<Self> {
        let settings = Settings::default();
        let mut entrants = Vec::new();
        for subject in &*Vec::from_iter(subjects).leak() {
            subject.check_defects()?;
            let examiner = Examiner::new(subject, settings.timeout).without_forking();
            entrants.push(Entrant {
                examiner,
                counts: Counts::default(),
            });
        }
        Ok(Self {
            entrants,
            settings,
            inputs: 0,
            save: DEFAULT_SAVE_FOLDER.into(),
        })
    }

    /// Sets the folder in which failing cases are saved. The default is `understudy-findings`.
    #[must_use]
    pub fn save(self, folder: impl Into<PathBuf>) -> Self {
        Self {
            save: folder.into(),
            ..self
        }
    }

    /// Turns the bytes into a case, and gives it to every subject. If `UNDERSTUDY_REPLAY` names a case that was saved
    /// from one of them, that comes before the first input.
    ///
    /// # Panics
    ///
    /// On a violation that is no known defect, having shrunk it and saved it; on a case that cannot be judged; and if
    /// a subject has skipped or refused each of the first 100,000 inputs.
    pub fn test(&mut self, bytes: &[u8]) {
        match self.first_bad_report(bytes) {
            Ok(None) => {}
            Ok(Some(report)) => fail(report, &self.save),
            Err(error) => panic!("understudy: {error}"),
        }
    }

    fn first_bad_report(&mut self, bytes: &[u8]) -> Result<Option<Report>> {
        self.inputs += 1;
        let mut runs = if self.inputs == 1 {
            self.replay_saved_case()?
        } else {
            Vec::new()
        };
        let (case, tape) = generate::<S>(Choices::from_bytes(bytes));
        let must_have_judged = self.inputs == UNJUDGED_INPUTS_MAX;
        for entrant in &mut self.entrants {
            runs.extend(entrant.examine(&case, &tape, must_have_judged, &self.settings)?);
        }
        if runs.is_empty() && !self.entrants.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.settings.policy.report(runs))
            .filter(|report| report.outcome != Outcome::Clean))
    }

    fn replay_saved_case(&self) -> Result<Vec<Run>> {
        let Some((saved, path)) = SavedCase::from_environment()? else {
            return Ok(Vec::new());
        };
        let subjects = self.entrants.iter().map(|entrant| entrant.examiner.subject);
        subjects
            .filter(|subject| saved.is_of(S::NAME, &subject.name))
            .map(|subject| replay::on_subject(subject, &saved, &path, &self.settings))
            .collect()
    }
}

impl<S: Searchable> Entrant<S> {
    /// Makes a run only if there is something to say.
    fn examine(
        &mut self,
        case: &S::Case,
        tape: &Tape,
        must_have_judged: bool,
        settings: &Settings,
    ) -> Result<Option<Run>> {
        let examination = self.examiner.examine(case)?;
        let mut tally = Tally::default();
        examination.count(&mut tally);
        self.counts.absorb(&tally.counts);
        let new = examination
            .breaches
            .into_iter()
            .find(|breach| breach.identity.defect.is_none());
        if new.is_none() && tally.gaps.is_empty() && !must_have_judged {
            return Ok(None);
        }
        tally.counts = self.counts.clone();
        if let Some(breach) = new {
            let remark = S::remark(case).into();
            tally.record(Sighting {
                identity: breach.identity,
                remark,
                count: 1,
                place: None,
                example: (),
            });
        }
        let collector = self
            .examiner
            .subject
            .collector(&settings.policy, Tolerance::KnownDefects)?;
        let run = collector.conclude(tally, |suspects| {
            let mut explanations = Vec::new();
            for suspect in suspects {
                let shrunk = shrink_and_replay(&mut self.examiner, &suspect.identity, tape)?;
                explanations.push(shrunk.map(|(_, explanation)| explanation));
            }
            Ok(explanations)
        })?;
        Ok(Some(run))
    }
}
