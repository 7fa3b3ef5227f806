//! The engine's parts one at a time, for the tests that compare twins and for benchmarks.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use super::plan::Plan;
use super::{
    Choices, Driver, Examiner, Generator, Oracle, Reply, Response, Searchable, Settings, Subject,
    Suite, Worker,
};
use super::{generate, search};
use crate::error::{Error, Result};
use crate::report::{Run, Shard};
use crate::verdict::Tolerance;

/// The cases of a check with this seed and size.
pub fn cases<S: Generator>(seed: u64, count: Option<u64>) -> impl Iterator<Item = S::Case> {
    let plan = Plan::<S>::generated(seed, count, Shard::WHOLE);
    (0..plan.len()).map(move |index| plan.case(index).0)
}

/// The subject with only its suite's first kind of case.
pub fn without_companion<S: Suite>(subject: Subject<S>) -> Subject<S> {
    Subject {
        companion: None,
        ..subject
    }
}

/// Whether a subject takes a case.
pub fn in_scope<S: Suite>(subject: &Subject<S>, case: &S::Case) -> bool {
    (subject.out_of_scope)(case).is_none()
}

/// A subject's reply to each case. A crash or a hang is an error.
pub fn replies<S: Oracle>(
    subject: &Subject<S>,
    cases: &[S::Case],
) -> Result<Vec<Reply<S::Answer>>> {
    let mut examiner = Examiner::new(subject, Settings::default().timeout);
    let mut replies = Vec::with_capacity(cases.len());
    while replies.len() < cases.len() {
        for response in examiner.ask(&cases[replies.len()..cases.len().min(replies.len() + 256)])? {
            replies.push(match response {
                Response::Skipped(reason) => Reply::Skipped(reason),
                other => settled(other)?.into(),
            });
        }
    }
    Ok(replies)
}

/// A subject's answer to each case, or `None` for a refusal. Anything else is an error.
pub fn answers<S: Oracle>(
    subject: &Subject<S>,
    cases: &[S::Case],
) -> Result<Vec<Option<S::Answer>>> {
    let answer = |reply| match reply {
        Reply::Answer(answer) => Ok(Some(answer)),
        Reply::Refused(_) => Ok(None),
        Reply::Skipped(reason) => Err(Error::new(reason)),
    };
    replies(subject, cases)?.into_iter().map(answer).collect()
}

/// A subject's answer to one case, or its reason for refusing. Anything else is an error.
pub(crate) fn answer<S: Oracle>(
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
        Response::Skipped(reason) => Err(Error::new(reason)),
        failed => Err(Error::new(failed.failure().unwrap_or_default().1)),
    }
}

/// How long a subject's process takes over requests that are encoded beforehand, with its replies
/// thrown away.
pub fn time_alone<S: Suite>(subject: &Subject<S>, cases: &[S::Case]) -> Result<Duration> {
    let Driver::Adapter(adapter) = &subject.driver else {
        return Err(Error::new("the subject has no process of its own"));
    };
    let mut requests = Vec::new();
    cases
        .iter()
        .for_each(|case| (adapter.encode)(case, &mut requests));
    let mut worker = Worker::start(&adapter.launch)?;
    let started = Instant::now();
    match worker.exchange(&requests, cases.len(), Settings::default().timeout, |_| {
        Ok(())
    })? {
        None => Ok(started.elapsed()),
        Some(_) => Err(Error::new("the subject failed")),
    }
}

/// Judges these cases on one thread.
pub fn judge<S: Searchable>(subject: &Subject<S>, cases: &[S::Case]) -> Result<Run> {
    let settings = Settings {
        jobs: NonZeroUsize::MIN,
        ..Settings::default()
    };
    search::judge_saved(subject, cases, &settings, Tolerance::KnownDefects)
}

/// A subject's name and version.
pub fn title<S: Suite>(subject: &Subject<S>) -> String {
    subject.title()
}

/// A way to look for a bug.
#[derive(Clone, Copy)]
pub enum Search {
    /// The cases of a default check, in order.
    Check,
    /// Random cases, with this seed, for at most this long.
    Random(u64, Duration),
    /// The same for a campaign that starts with no corpus.
    #[cfg(feature = "fuzz")]
    Guided(u64, Duration),
}

/// How many cases, and seconds, one thread takes to a finding that is no known defect. Shrinking does not count.
pub fn until_found<S: Searchable>(
    subject: Subject<S>,
    search: Search,
) -> Result<Option<(u64, f64)>> {
    match search {
        Search::Check => first_new_finding(&subject, cases::<S>(0, None)),
        Search::Random(seed, time) => {
            let mut random = fastrand::Rng::with_seed(seed);
            let end = Instant::now() + time;
            let draw = move || generate::<S>(Choices::random(random.u64(..))).0;
            first_new_finding(
                &subject,
                std::iter::repeat_with(draw).take_while(|_| Instant::now() < end),
            )
        }
        #[cfg(feature = "fuzz")]
        Search::Guided(seed, time) => {
            let corpus = tempfile::tempdir().map_err(Error::caused_by)?;
            let settings = Settings {
                seed,
                jobs: NonZeroUsize::MIN,
                ..Settings::default()
            };
            let campaign = super::campaign::Campaign {
                time,
                corpus: corpus.path(),
                save: None,
                stops_at_first: true,
                settings: &settings,
            };
            let run = campaign.run(vec![std::sync::Arc::new(subject)])?.remove(0);
            let has_found = run.findings.iter().any(|finding| finding.fails);
            Ok(has_found.then_some((run.cases, run.seconds)))
        }
    }
}

fn first_new_finding<S: Oracle>(
    subject: &Subject<S>,
    cases: impl Iterator<Item = S::Case>,
) -> Result<Option<(u64, f64)>> {
    let mut examiner = Examiner::new(subject, Settings::default().timeout);
    let mut started = None;
    let mut count = 0;
    for case in cases {
        let started = started.get_or_insert_with(Instant::now);
        let examination = examiner.examine(&case)?;
        if !matches!(examination.response, Response::Skipped(_)) {
            count += 1;
        }
        if examination
            .breaches
            .iter()
            .any(|breach| breach.identity.defect.is_none())
        {
            return Ok(Some((count, started.elapsed().as_secs_f64())));
        }
    }
    Ok(None)
}
