//! One process's share of a campaign: one subject, for some seconds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, Write};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::corpus::{self, Shelf};
use super::libfuzzer;
use super::tracer::{Trace, news, trace};
use crate::engine::choices::Choices;
use crate::engine::conclude::finding;
use crate::engine::examiner::{Examiner, Identity};
use crate::engine::shrink::shrink;
use crate::engine::tally::{Example, Group};
use crate::engine::{Subject, Suite, Tally};
use crate::error::Result;
use crate::report::{Finding, Remark, Run};

const UPDATE_INTERVAL: Duration = Duration::from_millis(200);

/// A finding's rule, and its defect or else its cause.
pub type Key = (String, Option<String>, String);

pub fn key(finding: &Finding) -> Key {
    let (rule, defect, cause) = finding.key();
    (rule.into(), defect.map(String::from), cause.into())
}

#[derive(Clone)]
pub struct Order {
    pub shelf: Shelf,
    pub seed: u64,
    /// Shrinking comes on top.
    pub time: Duration,
    pub timeout: Duration,
    pub features: BTreeSet<u16>,
    /// What has been shrunk already, and is only counted.
    pub found: BTreeSet<Key>,
}

/// What has happened since the last one.
#[derive(Default, Serialize, Deserialize)]
pub struct Update {
    pub run: Run,
    pub features: Vec<u16>,
    pub is_last: bool,
    /// Whether the subject should get no further slice.
    pub gives_up: bool,
    /// A finding that is about to be shrunk. It stands if no further update comes.
    pub draft: Option<Finding>,
    /// The subject cannot be run, or has broken the protocol.
    pub error: Option<String>,
}

struct Slice<S: Suite> {
    examiner: Examiner<'static, S>,
    order: Order,
    pipes: (File, File),
    update: Update,
    /// Of the whole slice, for its limits.
    tally: Tally<S>,
    counts: BTreeMap<(Identity, &'static str), u64>,
    reported: Instant,
    spent: Duration,
    /// It is false while old findings are tried again.
    is_searching: bool,
}

/// Sends an update for each request, and ends the process after the last.
pub fn run<S: Suite>(subject: &'static Subject<S>, order: Order, requests: File, replies: File) {
    let (examiner, pipes) = (Examiner::new(subject, order.timeout), (requests, replies));
    let (update, tally, counts, spent, is_searching) = Default::default();
    let (shelf, is_first) = (order.shelf.clone(), order.features.is_empty());
    let mut slice = Slice {
        examiner,
        order,
        pipes,
        update,
        tally,
        counts,
        reported: Instant::now(),
        spent,
        is_searching,
    };
    // However short the time, a campaign that resumes finds again what it had found.
    for input in corpus::files(&shelf.failing)
        .iter()
        .filter(|_| is_first)
        .filter_map(|file| corpus::read(file))
    {
        slice.examine(Choices::from_bytes(&input));
    }
    slice.is_searching = true;
    let mut unread = corpus::files(&shelf.inputs).len();
    let mut random = fastrand::Rng::with_seed(slice.order.seed ^ unread as u64);
    libfuzzer::drive(&shelf.inputs.clone(), random.u32(..), move |input| {
        let (features, _) = slice.examine(Choices::from_bytes(input));
        // Mutations stay near what is known, so two cases are drawn afresh for each. libFuzzer gets them from the folder.
        unread = unread.saturating_sub(1);
        for draw in [Choices::random, Choices::random_point]
            .into_iter()
            .filter(|_| unread == 0)
        {
            let (_, novel) = slice.examine(draw(random.u64(..)));
            _ = novel.map(|novel| slice.write(&shelf.inputs, &novel));
        }
        slice.update.is_last = slice.spent + slice.reported.elapsed() >= slice.order.time
            && slice.tally.cases > 0
            || slice.spent >= slice.order.time * 2;
        if slice.update.is_last || slice.reported.elapsed() > UPDATE_INTERVAL {
            slice.send();
        }
        features
    });
}

impl<S: Suite> Slice<S> {
    /// Returns the features, and the input if one of them is new.
    fn examine(&mut self, choices: Choices) -> (Vec<u16>, Option<Vec<u8>>) {
        let examined = trace(&mut self.examiner, choices).and_then(|trace| {
            let new = news(&mut self.order.features, &trace.features);
            let novel = (!new.is_empty()).then(|| corpus::input_of(&trace.tape));
            self.update.features.extend(new);
            self.record(&trace).map(|()| (trace.features, novel))
        });
        // The time bounds what other crashes and hangs can cost.
        match (
            &examined,
            self.tally
                .silence()
                .filter(|_| self.order.features.is_empty() && self.is_searching),
        ) {
            (Err(error), _) if !error.is_not_ready() => self.update.error = Some(error.to_string()),
            (Err(error), _) => self.update.run.incomplete.push(error.to_string()),
            (_, Some(limit)) => self.update.run.incomplete.push(limit),
            _ => return examined.unwrap_or_default(),
        }
        (self.update.is_last, self.update.gives_up) = (true, true);
        self.send();
        Default::default()
    }

    fn record(&mut self, trace: &Trace<S>) -> Result<()> {
        let (cases, refused) = (self.tally.cases, self.tally.refused);
        self.tally.count(&trace.response);
        let run = &mut self.update.run;
        (run.cases, run.refused) = (
            run.cases + self.tally.cases - cases,
            run.refused + self.tally.refused - refused,
        );
        run.incomplete.extend(
            trace
                .incomplete
                .clone()
                .filter(|_| run.incomplete.is_empty()),
        );
        for (identity, violation) in &trace.violations {
            if self.order.found.insert(key(&self.outline(identity))) {
                let (case, response) = (trace.case.clone(), trace.response.clone());
                self.explain(
                    identity,
                    Example {
                        rank: trace.tape.clone(),
                        case,
                        response,
                        violation: violation.clone(),
                    },
                )?;
            }
            *self
                .counts
                .entry((identity.clone(), S::remark(&trace.case)))
                .or_default() += 1;
        }
        Ok(())
    }

    /// The input is on disk before it is shrunk, so a kill cannot lose it.
    fn explain(&mut self, identity: &Identity, example: Example<S>) -> Result<()> {
        let failing = self.order.shelf.failing.clone();
        let first = self.write(&failing, &corpus::input_of(&example.rank));
        self.update.draft = Some(self.describe(identity, example.clone())?);
        self.send();
        let started = Instant::now();
        let simplest = shrink(&mut self.examiner, identity, example)?;
        let last = self.write(&failing, &corpus::input_of(&simplest.rank));
        if let (Some((first, true)), Some((last, _))) = (first, last) {
            _ = (first != last).then(|| std::fs::remove_file(first));
        }
        let shrunk = self.describe(identity, simplest)?;
        self.update.run.findings.push(shrunk);
        self.reported += started.elapsed();
        self.send();
        Ok(())
    }

    fn describe(&mut self, identity: &Identity, simplest: Example<S>) -> Result<Finding> {
        finding(
            &mut self.examiner,
            identity,
            Group {
                simplest,
                counts: BTreeMap::new(),
                locations: Vec::new(),
            },
        )
    }

    /// A full disk does not end the search, whose findings are still reported.
    fn write(
        &mut self,
        folder: &std::path::Path,
        input: &[u8],
    ) -> Option<(std::path::PathBuf, bool)> {
        let (kept, reasons) = (
            corpus::keep(folder, input).ok(),
            &mut self.update.run.incomplete,
        );
        if kept.is_none() && reasons.is_empty() {
            reasons.push(
                "inputs could not be added to the corpus; its disk is full, or it is read-only"
                    .into(),
            );
        }
        kept
    }

    /// A finding with no case, which only counts.
    fn outline(&self, identity: &Identity) -> Finding {
        let defect = identity
            .defect
            .map(|index| self.examiner.subject.defects[index].name.clone());
        Finding {
            rule: identity.rule.into(),
            defect,
            cause: identity.cause.to_string(),
            ..Finding::default()
        }
    }

    fn send(&mut self) {
        let mut update = std::mem::take(&mut self.update);
        for ((identity, remark), count) in std::mem::take(&mut self.counts) {
            let remarks = vec![Remark {
                text: remark.into(),
                count,
                locations: Vec::new(),
            }];
            update.run.findings.push(Finding {
                count,
                remarks,
                ..self.outline(&identity)
            });
        }
        // The tally keeps its reasons, since a subject that skips is not silent.
        update.run.skipped = self
            .tally
            .skipped
            .iter_mut()
            .map(|(reason, count)| (reason.clone(), std::mem::take(count)))
            .collect();
        let elapsed = std::mem::replace(&mut self.reported, Instant::now()).elapsed();
        (self.spent, update.run.seconds) = (self.spent + elapsed, elapsed.as_secs_f64());
        update.run.complete = update.run.incomplete.is_empty();
        let line = serde_json::json!(update).to_string() + "\n";
        if self
            .pipes
            .0
            .read_exact(&mut [0])
            .and_then(|()| self.pipes.1.write_all(line.as_bytes()))
            .is_err()
            || update.is_last
        {
            libfuzzer::end_process();
        }
    }
}
