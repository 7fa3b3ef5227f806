//! Runs a plan's cases on every core.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use indicatif::ProgressBar;

use super::examiner::Examiner;
use super::plan::Plan;
use super::tally::{Example, Tally};
use super::threads::on_threads;
use super::{Settings, Subject, Suite};
use crate::error::Result;

/// Cases that a thread takes at once, and that are sent to another process together.
const BATCH_LEN: u64 = 256;

/// Joins batches in the order of the plan, whatever the order in which they finish.
struct Merger<S: Suite> {
    total: Result<Tally<S>>,
    next: u64,
    waiting: BTreeMap<u64, Result<Tally<S>>>,
}

struct Search<'a, S: Suite> {
    subject: &'a Subject<S>,
    plan: &'a Plan<'a, S>,
    settings: &'a Settings,
    claimed: AtomicU64,
    stopped: AtomicBool,
    merger: Mutex<Merger<S>>,
    progress: ProgressBar,
}

pub fn search<S: Suite>(
    subject: &Subject<S>,
    plan: &Plan<S>,
    settings: &Settings,
) -> Result<Tally<S>> {
    let merger = Mutex::new(Merger {
        total: Ok(Tally::default()),
        next: 0,
        waiting: BTreeMap::new(),
    });
    let progress = settings.progress_bar(
        plan.len(),
        format!("{} {} {}", S::NAME, subject.name, subject.version),
    );
    let search = Search {
        subject,
        plan,
        settings,
        claimed: AtomicU64::new(0),
        stopped: AtomicBool::new(false),
        merger,
        progress,
    };
    let threads = plan
        .len()
        .div_ceil(BATCH_LEN)
        .min(settings.jobs.get() as u64);
    on_threads(0..threads, |_| {
        search.work();
        Ok(())
    })?;
    search.progress.finish_and_clear();
    search
        .merger
        .into_inner()
        .unwrap_or_else(PoisonError::into_inner)
        .total
}

impl<S: Suite> Search<'_, S> {
    fn work(&self) {
        let mut examiner = Examiner::new(self.subject, self.settings.timeout);
        while !self.stopped.load(Relaxed) {
            let batch = self.claimed.fetch_add(1, Relaxed);
            let indices = batch * BATCH_LEN..self.plan.len().min((batch + 1) * BATCH_LEN);
            if indices.is_empty() {
                return;
            }
            let tally = self.examine(&mut examiner, indices.clone());
            self.progress.inc(indices.end - indices.start);
            self.merge(batch, tally);
        }
    }

    fn examine(&self, examiner: &mut Examiner<S>, indices: Range<u64>) -> Result<Tally<S>> {
        let mut tally = Tally::default();
        let is_first = indices.start == 0;
        let (cases, ranks): (Vec<_>, Vec<_>) = indices
            .map(|index| self.plan.case(index))
            .filter(|(case, _)| {
                (self.subject.out_of_scope)(case)
                    .inspect(|reason| tally.skip(reason, 1))
                    .is_none()
            })
            .unzip();
        let mut done = 0;
        // Once the run has stopped, this batch will be thrown away.
        while done < cases.len() && !self.stopped.load(Relaxed) {
            if let Some(limit) = tally.limit_reached(is_first) {
                tally.incomplete.insert(limit);
                break;
            }
            for response in examiner.ask(&cases[done..])? {
                let (case, rank) = (&cases[done], &ranks[done]);
                done += 1;
                tally.count(&response);
                let verdict = examiner.judge(case, &response)?;
                tally.incomplete.extend(verdict.incomplete);
                for violation in verdict.violations {
                    let identity = examiner.identify(case, &response, &violation);
                    let location = (!self.plan.is_generated()).then(|| S::location(case));
                    let listed = location.as_ref().is_some_and(|at| {
                        self.settings
                            .baseline
                            .lists(S::NAME, &self.subject.name, identity.rule, at)
                    });
                    let example = || Example {
                        rank: rank.clone(),
                        case: case.clone(),
                        response: response.clone(),
                        violation: violation.clone(),
                    };
                    tally.record((identity, listed), rank, S::remark(case), location, example);
                }
            }
        }
        Ok(tally)
    }

    fn merge(&self, batch: u64, tally: Result<Tally<S>>) {
        let merger = &mut *self.merger.lock().unwrap_or_else(PoisonError::into_inner);
        merger.waiting.insert(batch, tally);
        while !self.stopped.load(Relaxed)
            && let Some(tally) = merger.waiting.remove(&merger.next)
        {
            merger.next += 1;
            let stop = match (&mut merger.total, tally) {
                (Ok(total), Ok(tally)) => {
                    total.absorb(tally);
                    let more_to_come = merger.next * BATCH_LEN < self.plan.len();
                    let limit = total.limit_reached(true).filter(|_| more_to_come);
                    limit.map(|limit| total.incomplete.insert(limit)).is_some()
                }
                (total, failed) => {
                    *total = failed;
                    true
                }
            };
            self.stopped.store(stop, Relaxed);
        }
    }
}
