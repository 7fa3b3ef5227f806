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
    /// The name in reports and in files.
    const NAME: &str;
    /// Keeps the fuzzer's inputs apart, if two types of case have one name.
    #[doc(hidden)]
    const SHELF_SUFFIX: &str = "";

    /// One input, as plain data. This is what is saved.
    type Case: Clone + Serialize + DeserializeOwned + Send + Sync;
    /// What a subject makes of a case.
    type Answer: Clone + Serialize + DeserializeOwned + Send;
    /// What tells apart the bugs behind one rule. Baselines hold its text, so that must not vary between the cases of
    /// one bug, or between releases.
    type Cause: Clone + Display + PartialEq + Send;

    /// The suite's own rules. Every suite also has `crash` and `hang`.
    fn rules() -> &'static [&'static Rule];

    /// Says what is wrong with a case from a file, before a subject or the oracle sees it.
    fn validate(_case: &Self::Case) -> Result<()> {
        Ok(())
    }
}

/// Makes cases. The engine enumerates, draws, mutates and shrinks them through this alone.
pub trait Generator: Suite {
    /// The decisions for one case. It is cheap, because enumerating draws every one up front.
    type Recipe;

    /// Makes the decisions. Smaller choices must mean a simpler case, and earlier choices are simplified first.
    fn draw(choices: &mut Choices) -> Self::Recipe;

    /// Makes the case.
    fn build(recipe: Self::Recipe) -> Self::Case;

    /// Tells a campaign what a case has made the model do, and what kind of answer it got.
    fn features(_case: &Self::Case, _answer: Option<&Self::Answer>, _features: &mut Features) {}
}

/// Decides whether an answer is right.
pub trait Oracle: Suite {
    /// What judging keeps between cases, one for each thread. It must not affect a verdict.
    type State: Default;

    /// Judges an answer. `None` is a refusal.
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

    /// A short name for a case, for a finding's `locations`.
    fn location(case: &Self::Case) -> String;

    /// Shows a case on which the subject has crashed or hung.
    fn illustrate(_case: &Self::Case) -> Vec<Picture> {
        Vec::new()
    }

    /// A fact by which the cases of one finding are counted, such as their CPU. The default is none.
    fn remark(_case: &Self::Case) -> &'static str {
        ""
    }
}

/// A suite whose subjects can be searched for bugs. Every [`Generator`] that is an [`Explainer`] is one.
pub trait Searchable: Generator + Explainer {}

impl<S: Generator + Explainer> Searchable for S {}

/// What an oracle makes of one answer.
pub struct Verdict<Cause> {
    pub(crate) violations: Vec<Violation<Cause>>,
    pub(crate) handling: Handling,
    pub(crate) unsupported: Option<String>,
    pub(crate) latitude: Option<&'static str>,
}

impl<Cause> Verdict<Cause> {
    /// The answer breaks these rules, or none.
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

    /// The answer claims nothing, so it is neither right nor wrong. A run of such answers alone is incomplete.
    pub fn unsure() -> Self {
        Self {
            handling: Handling::Undecided,
            ..Self::new([])
        }
    }

    /// Says that the answer only tells how the subject came to refuse.
    #[must_use]
    pub fn refusal(self) -> Self {
        Self {
            handling: Handling::Refused,
            ..self
        }
    }

    /// Says why some rule could not be checked. That makes the run incomplete.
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
    /// What the subject does, to follow its name: "misreads `s.f`".
    pub summary: String,
    /// They are drawn in this order.
    pub pictures: Vec<Picture>,
    /// They follow the pictures.
    pub notes: Vec<String>,
}

impl Description {
    /// One with no picture and no note.
    pub fn new(summary: impl Into<String>) -> Self {
        Self {
            summary: summary.into(),
            pictures: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Adds a picture.
    #[must_use]
    pub fn picture(mut self, picture: Picture) -> Self {
        self.pictures.push(picture);
        self
    }

    /// Adds a note.
    #[must_use]
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }
}
