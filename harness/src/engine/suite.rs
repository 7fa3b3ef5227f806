use serde::Serialize;
use serde::de::DeserializeOwned;
use understudy_model::{Rule, Violation};

use super::{Choices, Features, Settings, Subject, Tolerance};
use crate::error::Result;
use crate::report::{Picture, Run};
use crate::setup::{Builtin, Equipment};

/// One field of testing: a case type, a generator and an oracle.
pub trait Suite: Sized + 'static {
    /// The name on the command line and in files.
    const NAME: &str;
    /// One line for `list`.
    const ABOUT: &str;
    /// Why a subject cannot be a program that answers each case with one line.
    const NO_EXEC: Option<&str> = None;

    /// The generator's decisions. It is cheap, because enumerating draws every one up front.
    type Recipe;
    /// One input, as plain data.
    type Case: Clone + Serialize + DeserializeOwned + Send + Sync;
    /// What a subject makes of a case.
    type Answer: Clone + Serialize + DeserializeOwned + Send;
    /// What judging keeps between cases, one for each thread. It must not affect a verdict.
    type Oracle: Default;

    /// The suite's own rules. Every suite also has `crash` and `hang`.
    fn rules() -> &'static [&'static Rule];

    /// The real implementations that `setup` knows.
    fn builtins() -> &'static [Builtin<Self>];

    /// What else `setup` fetches for the suite.
    fn equipment() -> Vec<Equipment> {
        Vec::new()
    }

    /// The model's own implementation.
    fn reference(case: &Self::Case) -> Option<Self::Answer>;

    /// Makes the decisions for one case. Smaller choices must mean a simpler case, and earlier
    /// choices are simplified first.
    fn draw(choices: &mut Choices) -> Self::Recipe;

    /// Makes the case.
    fn build(recipe: Self::Recipe) -> Self::Case;

    /// Says what is wrong with a case from a file.
    fn validate(_case: &Self::Case) -> Result<(), String> {
        Ok(())
    }

    /// The fields of an `exec:` request besides `suite` and `case`.
    fn request_extras(_case: &Self::Case) -> impl Serialize {}

    /// Judges an answer. `None` is a refusal.
    fn judge(
        oracle: &mut Self::Oracle,
        case: &Self::Case,
        answer: Option<&Self::Answer>,
    ) -> Result<Verdict>;

    /// Explains one violation that [`Self::judge`] returned. This may be slow.
    fn describe(
        oracle: &mut Self::Oracle,
        case: &Self::Case,
        answer: Option<&Self::Answer>,
        violation: &Violation,
    ) -> Result<Description>;

    /// Notes what a case has made the model do, and what kind of answer it got.
    fn features(_case: &Self::Case, _answer: Option<&Self::Answer>, _features: &mut Features) {}

    /// Whether an answer only says how the subject came to refuse.
    fn is_refusal(_answer: &Self::Answer) -> bool {
        false
    }

    /// Shows a case that got no answer.
    fn illustrate(case: &Self::Case) -> Vec<Picture>;

    /// The case's place, for `locations`.
    fn location(case: &Self::Case) -> String;

    /// A fact by which the cases of one finding are counted.
    fn remark(case: &Self::Case) -> &'static str;

    /// The subject for a case that carries its own answer, such as a patch vector.
    fn own_answer(_case: &Self::Case) -> Option<Subject<Self>> {
        None
    }

    /// The run of a subject that searches a space of its own, and takes no cases.
    fn own_search(_: &Subject<Self>, _: &Settings) -> Option<Result<Run>> {
        None
    }

    /// Makes the run of a saved case that names a whole input, such as a program, and so is no [`Self::Case`].
    fn rerun(
        _saved: &serde_json::Value,
        _: &Subject<Self>,
        _: &Settings,
        _: Tolerance,
    ) -> Option<Result<Run>> {
        None
    }
}

/// What an oracle makes of one answer.
#[derive(Default)]
pub struct Verdict {
    pub violations: Vec<Violation>,
    /// Why some rule could not be checked.
    pub incomplete: Option<String>,
}

/// The words and pictures of a finding.
pub struct Description {
    /// What the subject does, to follow its name: "misreads `s.f`".
    pub summary: String,
    pub pictures: Vec<Picture>,
    pub notes: Vec<String>,
}
