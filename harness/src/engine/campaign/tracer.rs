//! Runs one input, and says what it has done.

use std::collections::BTreeSet;
use std::mem::discriminant;

use crate::engine::{
    Choices, Examination, Examiner, Features, Response, Searchable, Tape, generate, magnitude,
};
use crate::error::Result;

pub struct Trace<S: Searchable> {
    pub case: S::Case,
    pub tape: Tape,
    pub examination: Examination<S>,
    pub features: Vec<u16>,
}

pub fn trace<S: Searchable>(examiner: &mut Examiner<S>, choices: Choices) -> Result<Trace<S>> {
    let (case, tape) = generate::<S>(choices);
    let (response, edges) = understudy_sim::coverage::with_edges(|| examiner.ask_one(&case));
    let examination = examiner.judge(&case, response?)?;
    let response = &examination.response;
    let mut features = Features::default();
    // An input that ends or hangs the subject gets none, since its mutations would do the same and take all the time.
    if !matches!(response, Response::Died(_) | Response::Hung(_)) {
        features.add(discriminant(response));
    }
    if matches!(
        response,
        Response::Answer(_)
            | Response::Refused(_)
            | Response::Crashed(_)
            | Response::Faulted { .. }
    ) {
        S::features(&case, response.answer(), &mut features);
        for edge in edges {
            features.add(edge);
        }
        for (position, choice) in tape.iter().enumerate() {
            features.add((position, magnitude(*choice)));
        }
        for breach in &examination.breaches {
            features.add((
                &breach.identity.rule,
                breach.identity.defect,
                &breach.cause,
                S::remark(&case),
            ));
        }
    }
    Ok(Trace {
        case,
        tape,
        examination,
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
