//! Runs one input, and says what it has done.

use std::collections::BTreeSet;
use std::mem::discriminant;

use understudy_model::Violation;

use crate::engine::choices::{Choices, Tape};
use crate::engine::examiner::{Examiner, Identity, Response};
use crate::engine::features::magnitude;
use crate::engine::plan::generate;
use crate::engine::{Features, Suite};
use crate::error::Result;

pub struct Trace<S: Suite> {
    pub case: S::Case,
    pub tape: Tape,
    pub response: Response<S::Answer>,
    pub violations: Vec<(Identity, Violation)>,
    pub incomplete: Option<String>,
    pub features: Vec<u16>,
}

pub fn trace<S: Suite>(examiner: &mut Examiner<S>, choices: Choices) -> Result<Trace<S>> {
    let ((case, tape), mut features) = (generate::<S>(choices), Features::default());
    let (response, edges) = understudy_sim::coverage::with_edges(|| examiner.ask_one(&case));
    let response = response?;
    let verdict = examiner.judge(&case, &response)?;
    let violations = Vec::from_iter(
        verdict
            .violations
            .into_iter()
            .map(|one| (examiner.identify(&case, &response, &one), one)),
    );
    // An input that ends or hangs the subject gets none, since its mutations would do the same and take all the time.
    if !matches!(response, Response::Died(_) | Response::Hung(_)) {
        features.add(discriminant(&response));
    }
    if matches!(
        response,
        Response::Answer(_) | Response::Refused(_) | Response::Crashed(_)
    ) {
        S::features(&case, response.answer(), &mut features);
        edges.into_iter().for_each(|edge| features.add(edge));
        tape.iter()
            .enumerate()
            .for_each(|(position, choice)| features.add((position, magnitude(*choice))));
        violations.iter().for_each(|(identity, one)| {
            features.add((identity.rule, identity.defect, &one.cause, S::remark(&case)))
        });
    }
    Ok(Trace {
        case,
        tape,
        response,
        violations,
        incomplete: verdict.incomplete,
        features: features.0,
    })
}

/// Adds features to those that have been seen, and gives the new ones.
pub fn news(seen: &mut BTreeSet<u16>, features: &[u16]) -> Vec<u16> {
    features
        .iter()
        .copied()
        .filter(|feature| seen.insert(*feature))
        .collect()
}
