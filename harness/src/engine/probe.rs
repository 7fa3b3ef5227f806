//! The engine's parts one at a time, for the tests that compare twins and for benchmarks.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use super::examiner::{Examiner, Response};
use super::isolation::Worker;
use super::plan::Plan;
use super::{Driver, Settings, Subject, Suite, Tolerance};
use crate::error::{Error, Result};
use crate::report::Run;

/// The cases of a check with this seed and size.
pub fn cases<S: Suite>(seed: u64, count: Option<u64>) -> impl Iterator<Item = S::Case> {
    let plan = Plan::<S>::generated(seed, count);
    (0..plan.len()).map(move |index| plan.case(index).0)
}

/// Whether a subject takes a case.
pub fn in_scope<S: Suite>(subject: &Subject<S>, case: &S::Case) -> bool {
    (subject.out_of_scope)(case).is_none()
}

/// A subject's answer to each case, or `None` for a refusal. Anything else is an error.
pub fn answers<S: Suite>(subject: &Subject<S>, cases: &[S::Case]) -> Result<Vec<Option<S::Answer>>> {
    let mut examiner = Examiner::new(subject, Settings::default().timeout);
    let mut answers = Vec::with_capacity(cases.len());
    while answers.len() < cases.len() {
        for response in examiner.ask(&cases[answers.len()..cases.len().min(answers.len() + 256)])? {
            answers.push(settled(response)?.ok());
        }
    }
    Ok(answers)
}

/// A subject's answer to one case, or its reason for refusing. Anything else is an error.
pub(crate) fn answer<S: Suite>(
    subject: &Subject<S>,
    case: &S::Case,
    timeout: Duration,
) -> Result<Result<S::Answer, String>> {
    settled(Examiner::new(subject, timeout).ask_one(case)?)
}

fn settled<A>(response: Response<A>) -> Result<Result<A, String>> {
    match response {
        Response::Answer(answer) => Ok(Ok(answer)),
        Response::Refused(reason) => Ok(Err(reason)),
        Response::Skipped(why) | Response::Crashed(why) | Response::Died(why) | Response::Hung(why) => {
            Err(Error::new(why))
        }
    }
}

/// How long a subject's process takes over requests that are encoded beforehand, with its replies
/// thrown away.
pub fn time_alone<S: Suite>(subject: &Subject<S>, cases: &[S::Case]) -> Result<Duration> {
    let Driver::Adapter(adapter) = &subject.driver else {
        return Err(Error::new("the subject has no process of its own"));
    };
    let mut requests = Vec::new();
    cases.iter().for_each(|case| (adapter.encode)(case, &mut requests));
    let mut worker = Worker::start(&adapter.launch)?;
    let started = Instant::now();
    match worker.exchange(&requests, cases.len(), Settings::default().timeout, |_| Ok(()))? {
        None => Ok(started.elapsed()),
        Some(_) => Err(Error::new("the subject failed")),
    }
}

/// Judges these cases on one thread.
pub fn judge<S: Suite>(subject: &Subject<S>, cases: &[S::Case]) -> Result<Run> {
    Settings { jobs: NonZeroUsize::MIN, ..Settings::default() }.judge(subject, cases, Tolerance::KnownDefects)
}

/// A subject's name and version.
pub fn title<S: Suite>(subject: &Subject<S>) -> String {
    Run::title_of(&subject.name, &subject.version)
}
