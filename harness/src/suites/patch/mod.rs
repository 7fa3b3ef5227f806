//! Suite `patch`: does the jump that a hooking library writes over a function reach the hook with
//! the ABI intact?
//!
//! A subject is given a [`Case`], and answers with the [`Patch`] that it would write.

mod defects;
mod describe;
mod emulated;
mod generate;
mod judge;
mod listing;
mod openmpi;
pub(crate) mod protocols;
mod retour;
pub(crate) mod scan;
mod story;
mod threads;
mod ucx;
pub(crate) mod vectors;

use serde_json::Value;
pub use understudy_model::patch::{Abi, Case, Context, PATCHER_TOC, Patch, Step, Task, Write};
use understudy_model::patch::{live, reference, rules};
use understudy_model::{Rule, Violation};
use understudy_sim::patch::Caller;

use crate::engine::interleavings::{self, Interleaved};
use crate::engine::{
    Choices, Description, Features, Reply, Settings, Subject, Suite, Tolerance, Verdict, magnitude,
};
use crate::error::Result;
use crate::report::{Picture, Run};
use crate::setup::Builtin;

/// The suite, as a type parameter.
#[non_exhaustive]
pub struct Patching;

/// A subject from a closure that returns an `Option<Patch>`, a `Result<Patch, _>` or a [`Reply`].
///
/// It runs in forked processes, each with a copy of it and without the caller's open files.
pub fn subject<R: Into<Reply<Patch>>>(
    name: &str,
    patch: impl FnMut(&Case) -> R + Send + 'static,
) -> Subject<Patching> {
    Subject::closure(name, patch)
}

impl Suite for Patching {
    const NAME: &str = "patch";
    const ABOUT: &str = "the jump that a hooking library writes over a function's entry";

    type Recipe = Case;
    type Case = Case;
    type Answer = Patch;
    type Oracle = Caller;

    fn rules() -> &'static [&'static Rule] {
        rules::ALL
    }

    fn builtins() -> &'static [Builtin<Self>] {
        &[
            openmpi::BUILTIN,
            ucx::BUILTIN,
            retour::BUILTIN,
            protocols::Model::BUILTIN,
        ]
    }

    fn reference(case: &Case) -> Option<Patch> {
        reference(case)
    }

    fn draw(choices: &mut Choices) -> Case {
        generate::draw(choices)
    }

    fn build(case: Case) -> Case {
        case
    }

    fn validate(case: &Case) -> Result<(), String> {
        case.check()
    }

    fn judge(caller: &mut Caller, case: &Case, answer: Option<&Patch>) -> Result<Verdict> {
        let Some(patch) = answer else {
            return Ok(Verdict::default());
        };
        if let Some(reason) = case
            .context
            .live
            .zip(patch.steps())
            .and_then(|(task, steps)| live::misses_the_task(task, steps))
        {
            return Ok(Verdict {
                incomplete: Some(reason.into()),
                ..Verdict::default()
            });
        }
        let examination = judge::examine(caller, case, patch)?;
        Ok(Verdict {
            violations: examination
                .breaches
                .iter()
                .map(|(breach, _)| judge::violation(case, breach))
                .collect(),
            incomplete: examination.unsupported.map(|kind| {
                format!(
                    "the patch for `{}` has {kind}, which the emulator cannot run",
                    Self::location(case)
                )
            }),
        })
    }

    fn describe(
        caller: &mut Caller,
        case: &Case,
        answer: Option<&Patch>,
        violation: &Violation,
    ) -> Result<Description> {
        describe::violation(caller, case, answer.unwrap_or(&Patch::default()), violation)
    }

    fn is_refusal(patch: &Patch) -> bool {
        patch
            .steps()
            .is_some_and(|steps| steps.contains(&Step::Fails) && !steps.contains(&Step::Succeeds))
    }

    fn features(case: &Case, patch: Option<&Patch>, features: &mut Features) {
        let (abi, context) = (<&str>::from(case.abi), &case.context);
        let task = (
            context.live.as_ref().map(std::mem::discriminant),
            context.keep_original,
            context.cet || context.bti,
        );
        let lens =
            |writes: &[Write]| Vec::from_iter(writes.iter().map(|write| write.bytes.len() / 4));
        features.add((
            abi,
            task,
            patch.map(|patch| (lens(patch.writes()), lens(patch.allocated()))),
        ));
        features.add((
            abi,
            magnitude(case.site.abs_diff(case.hook)),
            case.site < case.hook,
            patch.is_some(),
        ));
        features.add_transitions(
            patch
                .and_then(Patch::steps)
                .into_iter()
                .flatten()
                .map(|step| (abi, std::mem::discriminant(step))),
        );
    }

    fn illustrate(case: &Case) -> Vec<Picture> {
        vec![describe::situation(case)]
    }

    fn location(case: &Case) -> String {
        if case.patch.is_empty() && case.context.library.is_none() {
            case.abi.to_string()
        } else {
            case.name.clone()
        }
    }

    fn remark(case: &Case) -> &'static str {
        case.abi.into()
    }

    fn own_search(subject: &Subject<Self>, settings: &Settings) -> Option<Result<Run>> {
        interleavings::own_search::<protocols::Model>(subject, settings)
    }

    fn rerun(
        saved: &Value,
        subject: &Subject<Self>,
        settings: &Settings,
        tolerance: Tolerance,
    ) -> Option<Result<Run>> {
        interleavings::rerun::<protocols::Model>(saved, subject, settings, tolerance)
    }

    fn own_answer(case: &Case) -> Option<Subject<Self>> {
        (!case.patch.is_empty()).then(vectors::subject)
    }
}
