//! Relocations of every kind, for the loaders that take whole objects.

pub mod describe;
mod generate;
mod job;
mod subjects;

use std::borrow::Cow;

pub use job::{Job, JobRelocation};
use serde::{Deserialize, Serialize};
pub use subjects::{EXEC_PREFIX, exec, loader, reference};
use understudy_model::bitfield::relocation::oracle::{self, Comparison, Outcome};
use understudy_model::bitfield::relocation::{Patch, Resolution, Scenario};
use understudy_model::bitfield::rules::{REFUSED, UNRESOLVED, WRONG_VALUE};
use understudy_model::{ByteOrder, Rule, Violation};

use super::Bitfield;
use super::program::Draft;
use crate::engine::{
    Choices, Description, Explainer, Features, Generator, Oracle, SavedCase, Settings, Subject,
    Suite, Verdict, search,
};
use crate::error::{Error, Result};
use crate::report::{Picture, Run, variant_name};
use crate::verdict::Tolerance;

/// The key under which a saved case holds a [`Scenario`].
pub const SAVED_KEY: &str = "scenario";
pub const TAKES_NO_OBJECTS: &str = "it answers only for single fields; a program that takes whole objects is `exec:objects:COMMAND`";

/// The suite's second kind of case, as a type parameter.
pub struct Objects;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ObjectCase {
    Scenario(Scenario),
    /// A user's object, which `bitfield check` judges by itself. It is never saved.
    Job(Job),
}

/// An instruction for each relocation, or none where it is poisoned.
pub type Patches = Vec<Option<Patch>>;

impl ObjectCase {
    pub fn byte_order(&self) -> ByteOrder {
        match self {
            Self::Scenario(scenario) => scenario.byte_order,
            Self::Job(job) => job.byte_order,
        }
    }

    pub fn job(&self) -> Cow<'_, Job> {
        let scenario = match self {
            Self::Scenario(scenario) => scenario,
            Self::Job(job) => return Cow::Borrowed(job),
        };
        let order = scenario.byte_order;
        let access = &scenario.relocation;
        let indices = Vec::from_iter(access.indices.iter().map(u32::to_string));
        let mut draft = Draft::new(
            scenario.program.encoder(order),
            order,
            access.root,
            &indices.join(":"),
        );
        draft.add(
            access.kind,
            scenario
                .resolved(|_, _, original| original)
                .expect("the case is valid"),
        );
        Cow::Owned(draft.into_job(scenario.target.to_btf(order)))
    }

    pub fn scenario(&self) -> Result<&Scenario> {
        match self {
            Self::Scenario(scenario) => Ok(scenario),
            Self::Job(_) => Err(Error::new("a whole object is no saved case")),
        }
    }
}

/// What a loader has made of a scenario's one relocation.
pub fn outcome(answer: Option<&Patches>) -> Result<Outcome> {
    match answer.map(Vec::as_slice) {
        None => Ok(Outcome::Failed),
        Some([patch]) => Ok(Outcome::from(*patch)),
        Some(patches) => Err(wrong_count(patches.len(), 1)),
    }
}

pub fn wrong_count(patches: usize, relocations: usize) -> Error {
    Error::new(format!(
        "a loader's answer must have one instruction for each relocation, and has {patches} for {relocations}"
    ))
}

impl Suite for Objects {
    const NAME: &str = Bitfield::NAME;
    const SHELF_SUFFIX: &str = ".objects";

    type Case = ObjectCase;
    type Answer = Patches;
    type Cause = String;

    fn rules() -> &'static [&'static Rule] {
        Bitfield::rules()
    }

    fn validate(case: &ObjectCase) -> Result<()> {
        case.scenario()?.resolved(|_, _, _| ()).map_err(Error::new)
    }
}

impl Generator for Objects {
    type Recipe = generate::Recipe;

    fn draw(choices: &mut Choices) -> Self::Recipe {
        generate::draw(choices)
    }

    fn build(recipe: Self::Recipe) -> ObjectCase {
        ObjectCase::Scenario(generate::build(&recipe))
    }

    fn features(case: &ObjectCase, answer: Option<&Patches>, features: &mut Features) {
        let (Ok(scenario), Ok(outcome)) = (case.scenario(), outcome(answer)) else {
            return;
        };
        let access = &scenario.relocation;
        let outcome = std::mem::discriminant(&outcome);
        let _ = scenario.resolved(|_, resolution, _| {
            let absence = match resolution {
                Resolution::Missing(Some(miss)) => Some(std::mem::discriminant(&miss.absence)),
                _ => None,
            };
            features.add((
                access.kind,
                access.is_load,
                access.indices.len(),
                std::mem::discriminant(resolution),
                absence,
                outcome,
            ));
        });
    }
}

impl Oracle for Objects {
    type State = ();

    fn judge((): &mut (), case: &ObjectCase, answer: Option<&Patches>) -> Result<Verdict<String>> {
        let scenario = case.scenario()?;
        let outcome = outcome(answer)?;
        let comparison = scenario
            .resolved(|relocation, resolution, original| {
                oracle::compare(
                    relocation,
                    resolution,
                    original,
                    outcome,
                    scenario.byte_order,
                )
            })
            .map_err(Error::new)?;
        let (rule, mistake) = match comparison {
            Comparison::Same | Comparison::PartOfLoad => return Ok(Verdict::new([])),
            Comparison::Allowed(latitude) => return Ok(Verdict::allowed(latitude.name())),
            Comparison::WrongNumber => (&WRONG_VALUE, "wrong"),
            Comparison::Invented => (&WRONG_VALUE, "invented"),
            Comparison::WrongSize => (&WRONG_VALUE, "wrong-load-at"),
            Comparison::Poisoned => (&UNRESOLVED, "poisoned"),
            Comparison::Failed => (&REFUSED, "rejected"),
        };
        let kind = variant_name(&scenario.relocation.kind).replace('_', "-");
        Ok(Verdict::new([rule.broken(format!("{mistake}-{kind}"))]))
    }
}

impl Explainer for Objects {
    fn describe(
        (): &mut (),
        case: &ObjectCase,
        answer: Option<&Patches>,
        _: &Violation<String>,
    ) -> Result<Description> {
        describe::violation(case.scenario()?, outcome(answer)?).map_err(Error::new)
    }

    fn location(case: &ObjectCase) -> String {
        let location = |scenario: &Scenario| {
            scenario
                .resolved(|relocation, _, _| relocation.location())
                .ok()
        };
        case.scenario().ok().and_then(location).unwrap_or_default()
    }

    fn illustrate(case: &ObjectCase) -> Vec<Picture> {
        Vec::from_iter(
            case.scenario()
                .ok()
                .and_then(|scenario| describe::declarations_of(scenario).ok()),
        )
    }
}

/// Runs a saved scenario.
pub fn replay(
    saved: &SavedCase,
    subject: &Subject<Bitfield>,
    settings: &Settings,
    tolerance: Tolerance,
) -> Result<Run> {
    let case = ObjectCase::Scenario(saved.part(SAVED_KEY)?);
    Objects::validate(&case)?;
    match subject.companion::<Objects>() {
        Some(loader) => search::judge_saved(loader, &[case], settings, tolerance),
        None => subject.skip(TAKES_NO_OBJECTS, settings),
    }
}
