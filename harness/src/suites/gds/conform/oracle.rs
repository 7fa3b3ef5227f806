//! Compares what a library has answered with what the model does.

use std::collections::BTreeSet;

use serde_json::json;
use understudy_model::gds::gpu::Hardware;
use understudy_model::gds::sequence::{
    LACKS_FUNCTION, Modelled, NEEDS_KERNEL, Step, Transfer, Way, perform,
};
use understudy_model::rule::MODEL_DIFFERS;
use understudy_model::{Rule, Violation};

use super::super::Gds;
use super::{departures, generate};
use crate::engine::{Choices, Description, Explainer, Generator, Oracle, Suite, Verdict};
use crate::error::{Context, Error, Result};
use crate::report::{Picture, variant_name};

/// The engine's view of it. The subject is the model, and the library gives the answers.
pub struct Conformance;

pub type Results = Result<Vec<String>, String>;

fn topic(step: &Step) -> String {
    match step {
        Step::Transfer(transfer) => {
            let way = match transfer.way {
                Way::Now => "",
                Way::Stream(_) => " on a stream",
                Way::Batch(_) => " in a batch",
                Way::Vector(_) => " in pieces",
            };
            format!("{}{way}", if transfer.writes { "write" } else { "read" })
        }
        _ => variant_name(step),
    }
}

/// What the model does with the steps that a library has answered.
struct Comparison {
    predicted: Vec<String>,
    /// The index of the first difference that nothing explains.
    unexplained: Option<usize>,
    /// If there is none, what explains the last difference.
    explanation: Option<&'static str>,
}

/// The functions that a library, by its results, is too old to have.
pub fn lacking_functions<'a>(
    results: impl Iterator<Item = (&'a Step, &'a String)>,
) -> BTreeSet<&'static str> {
    results
        .filter(|(_, result)| *result == LACKS_FUNCTION)
        .filter_map(|(step, _)| step.recent_function())
        .collect()
}

fn compare(steps: &[Step], real: &[String]) -> Result<Comparison> {
    let has_kernels = real.iter().all(|result| result != NEEDS_KERNEL);
    let mut model = Modelled::new(Hardware::default(), 0);
    model.lacking = lacking_functions(steps.iter().zip(real));
    let mut comparison = Comparison {
        predicted: perform(&mut model, steps, has_kernels)
            .context("the model cannot run a sequence")?,
        unexplained: None,
        explanation: None,
    };
    for (index, (real, predicted)) in real.iter().zip(&comparison.predicted).enumerate() {
        if real != predicted {
            comparison.explanation = departures::explanation(&steps[..=index], real, predicted);
            if comparison.explanation.is_none() {
                comparison.unexplained = Some(index);
                break;
            }
        }
    }
    Ok(comparison)
}

impl Suite for Conformance {
    const NAME: &str = Gds::NAME;

    type Case = Vec<Step>;
    type Answer = Results;
    type Cause = String;

    fn rules() -> &'static [&'static Rule] {
        Gds::rules()
    }
}

impl Generator for Conformance {
    type Recipe = Vec<Step>;

    fn draw(choices: &mut Choices) -> Vec<Step> {
        generate::draw(choices)
    }

    fn build(steps: Vec<Step>) -> Vec<Step> {
        steps
    }
}

impl Oracle for Conformance {
    type State = ();

    fn judge(
        (): &mut (),
        steps: &Vec<Step>,
        real: Option<&Results>,
    ) -> Result<Verdict<Self::Cause>> {
        let real = match real {
            Some(Ok(real)) => real,
            Some(Err(reason)) => return Ok(Verdict::unsure().incomplete(reason)),
            None => return Ok(Verdict::unsure()),
        };
        let outcome = |result: &str| {
            result
                .split([';', ' '])
                .filter(|word| word.starts_with(char::is_alphabetic))
                .take(2)
                .collect::<Vec<_>>()
                .join(" ")
        };
        let Comparison {
            predicted,
            unexplained: position,
            explanation,
        } = compare(steps, real)?;
        if let Some(explanation) = explanation {
            return Ok(Verdict::allowed(explanation));
        }
        let cause = |at: usize| {
            format!(
                "{}: {}, not {}",
                topic(&steps[at]),
                outcome(&real[at]),
                outcome(&predicted[at])
            )
        };
        Ok(Verdict::new(
            position.map(|at| MODEL_DIFFERS.broken(cause(at))),
        ))
    }
}

impl Explainer for Conformance {
    fn describe(
        (): &mut (),
        steps: &Vec<Step>,
        real: Option<&Results>,
        _: &Violation<String>,
    ) -> Result<Description> {
        let real = real.cloned().and_then(Result::ok).unwrap_or_default();
        let Comparison {
            predicted,
            unexplained,
            ..
        } = compare(steps, &real)?;
        let last = unexplained.ok_or_else(|| Error::new("the library does not repeat itself"))?;
        let rows =
            (0..=last).map(|at| [shown(&steps[at]), real[at].clone(), predicted[at].clone()]);
        Ok(Description {
            summary: format!("differs from the library at {}", topic(&steps[last])),
            pictures: vec![Picture::table(["step", "the library", "the model"], rows)],
            notes: Vec::new(),
        })
    }

    fn location(steps: &Vec<Step>) -> String {
        steps.last().map(topic).unwrap_or_default()
    }

    fn illustrate(steps: &Vec<Step>) -> Vec<Picture> {
        vec![Picture::table(
            ["what the library was given"],
            steps.iter().map(|step| [shown(step)]),
        )]
    }

    fn remark(_: &Vec<Step>) -> &'static str {
        "a sequence of calls"
    }
}

fn shown(step: &Step) -> String {
    if let Step::Transfer(Transfer {
        file,
        buffer,
        len,
        file_offset,
        buffer_offset,
        ..
    }) = step
    {
        return format!(
            "{}: {len} bytes, file {file} at {file_offset}, buffer {buffer} at {buffer_offset}",
            topic(step)
        );
    }
    json!(step)
        .to_string()
        .replace(['"', '}'], "")
        .replace(":{", " ")
        .replace('{', "")
        .replace(',', ", ")
        .replace(':', " ")
}
