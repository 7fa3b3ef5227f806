//! Asks a subject, has the oracle judge, and says which known defect each violation is. Every driver of cases does that
//! through this file.

use std::sync::PoisonError;
use std::time::Duration;

use understudy_model::{Rule, Violation};

use super::isolation::Session;
use super::rules::{CRASH, HANG};
use super::subject::Local;
use super::{
    Adapter, Description, Driver, Evidence, Explainer, Oracle, Response, Subject, Suite, Verdict,
};
use crate::error::{Context, Result};
use crate::report::{Gap, without_numbers};
use crate::verdict::{Explanation, Handling, Identity, Tally};

/// A rule that one case has broken.
pub struct Breach<S: Suite> {
    pub rule: &'static Rule,
    pub identity: Identity,
    /// It is there for a known defect too.
    pub cause: String,
    /// The oracle's. A crash or a hang has none.
    pub violation: Option<Violation<S::Cause>>,
}

/// What has come of one case.
pub struct Examination<S: Suite> {
    pub response: Response<S::Answer>,
    pub handling: Handling,
    pub breaches: Vec<Breach<S>>,
    pub unsupported: Option<String>,
    pub latitude: Option<&'static str>,
}

impl<S: Suite> Examination<S> {
    /// Counts the case. Its breaches are left to the driver, which knows where they are.
    pub fn count<E>(&self, tally: &mut Tally<E>) {
        match &self.response {
            Response::Skipped(reason) => tally.counts.skip(reason, 1),
            _ => tally.counts.add(self.handling, 1),
        }
        if let Some(reason) = &self.unsupported {
            tally.gaps.insert(Gap::Unsupported(reason.clone()));
        }
    }

    pub fn breach(&self, identity: &Identity) -> Option<&Breach<S>> {
        self.breaches
            .iter()
            .find(|breach| breach.identity == *identity)
    }
}

enum Channel<'a, S: Suite> {
    Local(Local<S>),
    Remote(Session<'a, S>),
}

/// One thread's view of a subject and the oracle.
pub struct Examiner<'a, S: Oracle> {
    pub subject: &'a Subject<S>,
    oracle: S::State,
    channel: Channel<'a, S>,
}

impl<'a, S: Oracle> Examiner<'a, S> {
    pub fn new(subject: &'a Subject<S>, timeout: Duration) -> Self {
        let remote = |adapter| Channel::Remote(Session::new(&subject.name, adapter, timeout));
        let channel = match &subject.driver {
            Driver::Contained(start) => Channel::Local(start()),
            Driver::Closure(closure) => remote(Adapter::forked(closure.clone())),
            Driver::Adapter(adapter) => remote(adapter.clone()),
            Driver::Models(_) => Channel::Local(Box::new(|_| {
                Ok(Response::Skipped(
                    "it is a set of models, and takes no other case".into(),
                ))
            })),
        };
        Self {
            subject,
            oracle: S::State::default(),
            channel,
        }
    }

    /// Calls a closure in this process instead, where a fuzzer can see its coverage.
    pub fn without_forking(mut self) -> Self {
        if let Driver::Closure(closure) = &self.subject.driver {
            let closure = closure.clone();
            self.channel = Channel::Local(Box::new(move |case| {
                let mut answer = closure.lock().unwrap_or_else(PoisonError::into_inner);
                Ok(answer(case).into())
            }));
        }
        self
    }

    /// Makes the subject forget the cases that it has seen, as it will have when a saved one is replayed.
    pub fn restart(&mut self) {
        if let Channel::Remote(session) = &mut self.channel {
            session.restart();
        }
    }

    /// The responses to some of the first cases, at least one. They must be in scope.
    pub fn ask(&mut self, cases: &[S::Case]) -> Result<Vec<Response<S::Answer>>> {
        match &mut self.channel {
            Channel::Local(answer) => {
                let mut responses = Vec::with_capacity(cases.len());
                // A hang is slow, so the caller gets the chance to give up.
                for case in cases {
                    responses.push(answer(case)?);
                    if let Some(Response::Hung(_)) = responses.last() {
                        break;
                    }
                }
                Ok(responses)
            }
            Channel::Remote(session) => session.ask(cases),
        }
    }

    pub fn ask_one(&mut self, case: &S::Case) -> Result<Response<S::Answer>> {
        match (self.subject.out_of_scope)(case) {
            Some(reason) => Ok(Response::Skipped(reason.to_owned())),
            None => Ok(self.ask(std::slice::from_ref(case))?.remove(0)),
        }
    }

    pub fn examine(&mut self, case: &S::Case) -> Result<Examination<S>> {
        let response = self.ask_one(case)?;
        self.judge(case, response)
    }

    pub fn judge(
        &mut self,
        case: &S::Case,
        response: Response<S::Answer>,
    ) -> Result<Examination<S>> {
        let mut verdict = match &response {
            Response::Answer(answer) => S::judge(&mut self.oracle, case, Some(answer))?,
            Response::Refused(_) => S::judge(&mut self.oracle, case, None)?.refusal(),
            Response::Skipped(_) => Verdict::unsure(),
            Response::Crashed(_)
            | Response::Died(_)
            | Response::Hung(_)
            | Response::Faulted { .. } => Verdict::new([]),
        };
        let breach =
            |rule: &'static Rule, cause: String, violation: Option<Violation<S::Cause>>| {
                let evidence = Evidence {
                    case,
                    answer: response.answer(),
                    cause: &cause,
                    kind: violation.as_ref().map(|violation| &violation.cause),
                    faulting_page: response.faulting_page(),
                };
                let identity = Identity::new(
                    rule.name,
                    self.subject.defect_behind(rule.name, &evidence),
                    &cause,
                );
                Breach {
                    rule,
                    identity,
                    cause,
                    violation,
                }
            };
        let mut breaches = Vec::new();
        for violation in verdict.violations.drain(..) {
            breaches.push(breach(
                violation.rule,
                violation.cause.to_string(),
                Some(violation),
            ));
        }
        let failure = |rule, cause: String| breach(rule, cause + S::circumstance(case), None);
        if let Response::Hung(_) = response {
            breaches.push(failure(&HANG, "no-answer".into()));
        } else if let Response::Died(death) = &response {
            breaches.push(failure(&CRASH, death.cause()));
        } else if let Some((_, text)) = response.failure() {
            let first_line = text.lines().next().unwrap_or_default();
            breaches.push(failure(&CRASH, without_numbers(first_line)));
        }
        Ok(Examination {
            response,
            handling: verdict.handling,
            breaches,
            unsupported: verdict.unsupported,
            latitude: verdict.latitude,
        })
    }
}

impl<S: Explainer> Examiner<'_, S> {
    /// Gives the case to a fresh subject, and explains the violation if it happens again.
    pub fn replay(&mut self, case: &S::Case, identity: &Identity) -> Result<Option<Explanation>> {
        self.restart();
        let examination = self.examine(case)?;
        let Some(breach) = examination.breach(identity) else {
            return Ok(None);
        };
        let location = S::location(case);
        let response = &examination.response;
        let mut description = match &breach.violation {
            Some(violation) => S::describe(&mut self.oracle, case, response.answer(), violation)?,
            None => {
                let (verb, text) = response.failure().unwrap_or_default();
                Description {
                    summary: format!("{verb} on `{location}`{}", S::circumstance(case)),
                    pictures: S::illustrate(case),
                    notes: vec![text],
                }
            }
        };
        description.notes.extend(response.refusal());
        Ok(Some(Explanation {
            source: None,
            cause: breach.cause.clone(),
            summary: format!("{} {}", self.subject.title(), description.summary),
            location,
            case: serde_json::to_value(case).context("cannot encode a case")?,
            pictures: description.pictures,
            notes: description.notes,
            precedence: None,
        }))
    }
}
