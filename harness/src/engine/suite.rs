//! What a suite supplies. Each trait is one job, and a driver asks only for those that it needs.

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;
use understudy_model::{Rule, Violation};

use super::{Choices, Features};
use crate::error::Result;
use crate::report::Picture;
use crate::verdict::Handling;

/// One field of testing: what a subject is given, what it answers, and the rules that it must keep.
pub trait Suite: Sized + 'static {
    /// The suite's name, as reports and saved cases give it.
    const NAME: &str;
    /// Keeps the fuzzer's inputs apart, if two types of case have one name.
    #[doc(hidden)]
    const SHELF_SUFFIX: &str = "";

    /// One input for a subject, as plain data. A saved case holds it as JSON.
    type Case: Clone + Serialize + DeserializeOwned + Send + Sync;
    /// The result that a subject returns for a case.
    type Answer: Clone + Serialize + DeserializeOwned + Send;
    /// The detail that tells apart different bugs that break one rule. Baselines store its text, so that must not vary
    /// between the cases of one bug, or between releases.
    type Cause: Clone + Display + PartialEq + Send;

    /// Returns the suite's own rules. The engine adds `crash` and `hang` to every suite.
    fn rules() -> &'static [&'static Rule];

    /// Checks a case that was read from a file, before a subject or the oracle sees it. The default accepts every case.
    fn validate(_case: &Self::Case) -> Result<()> {
        Ok(())
    }
}

/// Makes cases. The engine enumerates, draws, mutates and shrinks them through this alone.
pub trait Generator: Suite {
    /// The decisions that define one case. It should be cheap to make, because the engine draws every enumerated recipe
    /// before it starts.
    type Recipe;

    /// Draws a recipe from `choices`. Smaller choices must mean a simpler case, and earlier choices are simplified
    /// first.
    fn draw(choices: &mut Choices) -> Self::Recipe;

    /// Builds the case that a recipe describes. Expensive work belongs here and not in [`Self::draw`].
    fn build(recipe: Self::Recipe) -> Self::Case;

    /// Records what a case made the model do, and what kind of answer it got, to guide fuzzing. The default records
    /// nothing.
    fn features(_case: &Self::Case, _answer: Option<&Self::Answer>, _features: &mut Features) {}
}

/// Decides whether an answer is right.
pub trait Oracle: Suite {
    /// Scratch state, such as an emulator, that each thread keeps between cases. It must not affect a verdict.
    type State: Default;

    /// Judges a subject's answer to a case. `answer` is `None` if the subject refused the case.
    fn judge(
        state: &mut Self::State,
        case: &Self::Case,
        answer: Option<&Self::Answer>,
    ) -> Result<Verdict<Self::Cause>>;

    /// Words that are added to the cause of a crash or a hang on this case, such as " on a corrupt stack".
    #[doc(hidden)]
    fn circumstance(_case: &Self::Case) -> &'static str {
        ""
    }
}

/// Puts cases and violations into words and pictures.
pub trait Explainer: Oracle {
    /// Explains one violation that [`Oracle::judge`] has returned. It is called once for each finding, and may be slow.
    fn describe(
        state: &mut Self::State,
        case: &Self::Case,
        answer: Option<&Self::Answer>,
        violation: &Violation<Self::Cause>,
    ) -> Result<Description>;

    /// Returns a short name for a case, which appears in [`Finding::locations`](crate::Finding::locations).
    fn location(case: &Self::Case) -> String;

    /// Returns pictures of a case on which the subject has crashed or hung. The default is none.
    fn illustrate(_case: &Self::Case) -> Vec<Picture> {
        Vec::new()
    }

    /// Returns a label by which the cases of one finding are counted, such as their CPU. The default is no label.
    fn remark(_case: &Self::Case) -> &'static str {
        ""
    }
}

/// A suite whose subjects can be searched for bugs. Every [`Generator`] that is an [`Explainer`] is one.
pub trait Searchable: Generator + Explainer {}

impl<S: Generator + Explainer> Searchable for S {}

/// The result of [`Oracle::judge`]: the rules that one answer breaks, or the fact that it could not be judged.
pub struct Verdict<Cause> {
    pub(crate) violations: Vec<Violation<Cause>>,
    pub(crate) handling: Handling,
    pub(crate) unsupported: Option<String>,
    pub(crate) latitude: Option<&'static str>,
}

impl<Cause> Verdict<Cause> {
    /// Creates a verdict with these violations. With none, the answer is right.
    pub fn new(violations: impl IntoIterator<Item = Violation<Cause>>) -> Self {
        Self {
            violations: violations.into_iter().collect(),
            handling: Handling::Judged,
            unsupported: None,
            latitude: None,
        }
    }

    /// The answer is not the reference's, and is allowed for this reason.
    pub(crate) fn allowed(reason: &'static str) -> Self {
        Self {
            latitude: Some(reason),
            ..Self::new([])
        }
    }

    /// Creates the verdict for an answer that claims nothing, and so is neither right nor wrong. A run with only such
    /// answers is incomplete.
    pub fn unsure() -> Self {
        Self {
            handling: Handling::Undecided,
            ..Self::new([])
        }
    }

    /// Counts the case as refused, for an answer that only describes how the subject came to refuse it.
    #[must_use]
    pub fn refusal(self) -> Self {
        Self {
            handling: Handling::Refused,
            ..self
        }
    }

    /// Records why some rule could not be checked on this case, which makes the run incomplete.
    #[must_use]
    pub fn incomplete(self, reason: impl Into<String>) -> Self {
        Self {
            handling: Handling::Undecided,
            unsupported: Some(reason.into()),
            ..self
        }
    }
}

/// The words and pictures of a finding.
#[derive(Clone)]
#[non_exhaustive]
pub struct Description {
    /// What the subject does wrong, worded to follow its name: "misreads `s.f`".
    pub summary: String,
    /// The pictures, which are drawn in this order below the summary.
    pub pictures: Vec<Picture>,
    /// The notes, which are printed after the pictures.
    pub notes: Vec<String>,
}

impl Description {
    /// Creates a description with this [summary](Self::summary), and no pictures or notes.
    pub fn new(summary: impl Into<String>) -> Self {
        Self {
            summary: summary.into(),
            pictures: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Adds a picture below the earlier ones.
    #[must_use]
    pub fn picture(mut self, picture: Picture) -> Self {
        self.pictures.push(picture);
        self
    }

    /// Adds a note, which is printed after the pictures.
    #[must_use]
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }
}
