//! Runs generated or given cases on every core.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use indicatif::ProgressBar;

use super::companion::Share;
use super::plan::{Plan, generate};
use super::threads::{on_threads, share_out};
use super::{
    Choices, Driver, Examiner, Patience, Response, Searchable, Settings, Subject, Tape,
    shrink_and_replay,
};
use crate::error::{Error, Result};
use crate::report::{Gap, Run};
use crate::verdict::{Explanation, Handling, Place, Sighting, Suspect, Tally, Tolerance};

/// Cases that a thread takes at once, and that are sent to another process together.
const BATCH_LEN: u64 = 256;
/// How many cases a subject gets to show that it does not refuse everything.
const PROBES_MAX: u64 = 2000;

/// Searches a subject's generated cases, or its models.
pub fn search<S: Searchable>(subject: &Subject<S>, settings: &Settings) -> Result<Run> {
    if let Driver::Models(search_models) = &subject.driver {
        return search_models(settings);
    }
    let mut collector = subject.collector(&settings.policy, Tolerance::KnownDefects)?;
    let companion = subject
        .companion
        .as_deref()
        .and_then(|companion| Share::of(companion, settings));
    let given_away = companion.as_ref().map_or(0, Share::cases);
    let plan = Plan::generated(
        settings.seed,
        settings.cases.map(|cases| cases - given_away),
        settings.shard,
    );
    collector.run.seed = Some(settings.seed);
    collector.run.exhaustive = plan.is_exhaustive();
    collector.run.enumeration = plan.enumeration_len();
    let mut tally = examine(subject, &plan, settings)?;
    if let Some(companion) = &companion {
        companion.examine(&mut collector, &mut tally)?;
    }
    let cases = settings
        .cases
        .map(|cases| format!(" --cases {cases}"))
        .unwrap_or_default();
    collector.run.set_shard(
        settings.shard,
        format!("check --seed {}{cases}", settings.seed),
    );
    let replay_own = |suspects| replay(subject, &plan, settings, suspects);
    match &companion {
        Some(companion) => collector.conclude(tally, |suspects| {
            companion.replay(suspects, subject.defects.len(), replay_own)
        }),
        None => collector.conclude(tally, replay_own),
    }
}

/// Judges a user's own cases as they are.
pub fn judge<S: Searchable>(
    subject: &Subject<S>,
    cases: &[S::Case],
    settings: &Settings,
) -> Result<Run> {
    let collector = subject.collector(&settings.policy, Tolerance::None)?;
    let plan = Plan::Given(cases);
    let tally = examine(subject, &plan, settings)?;
    collector.conclude(tally, |suspects| replay(subject, &plan, settings, suspects))
}

/// Judges saved cases. To refuse one may be just the fix, so that counts, unless the subject refuses everything.
pub fn judge_saved<S: Searchable>(
    subject: &Subject<S>,
    cases: &[S::Case],
    settings: &Settings,
    tolerance: Tolerance,
) -> Result<Run> {
    let collector = subject.collector(&settings.policy, tolerance)?;
    let plan = Plan::Given(cases);
    let mut tally = examine(subject, &plan, settings)?;
    let has_only_abstained =
        tally.counts.cases > 0 && tally.counts.judged == 0 && tally.gaps.is_empty();
    if has_only_abstained && tally.survive(answers_any_case(subject, settings))? == Some(true) {
        tally.counts.judged = tally.counts.cases;
    }
    collector.conclude(tally, |suspects| replay(subject, &plan, settings, suspects))
}

fn answers_any_case<S: Searchable>(subject: &Subject<S>, settings: &Settings) -> Result<bool> {
    let mut examiner = Examiner::new(subject, settings.timeout);
    let mut patience = Patience::default();
    for seed in 0..PROBES_MAX {
        let (case, _) = generate::<S>(Choices::random(seed));
        let examination = examiner.examine(&case)?;
        if examination.response.answer().is_some() && examination.handling == Handling::Judged {
            return Ok(true);
        }
        patience.count(&examination.response);
        if patience.limit(true).is_some() {
            break;
        }
    }
    Ok(false)
}

pub(super) fn replay<S: Searchable>(
    subject: &Subject<S>,
    plan: &Plan<S>,
    settings: &Settings,
    suspects: Vec<Suspect<Tape>>,
) -> Result<Vec<Option<Explanation>>> {
    let threads = suspects.len().min(settings.jobs.get());
    share_out(suspects.into_iter(), 0..threads, |_| {
        let mut examiner = Examiner::new(subject, settings.timeout);
        Ok(move |suspect: Suspect<Tape>| {
            for rank in &suspect.examples {
                let explanation = match plan {
                    Plan::Given(cases) => {
                        examiner.replay(&cases[rank[0] as usize], &suspect.identity)?
                    }
                    Plan::Generated { .. } => {
                        shrink_and_replay(&mut examiner, &suspect.identity, rank)?
                            .map(|(_, explanation)| explanation)
                    }
                };
                if explanation.is_some() {
                    return Ok(explanation);
                }
            }
            Ok(None)
        })
    })
}

/// What some cases have come to.
#[derive(Default)]
struct Stretch {
    tally: Tally<Tape>,
    patience: Patience,
    /// Nothing after it counts.
    is_last: bool,
}

/// Joins batches in the order of the plan, whatever the order in which they finish.
#[derive(Default)]
struct Merger {
    total: Stretch,
    error: Option<Error>,
    next: u64,
    waiting: BTreeMap<u64, Result<Stretch>>,
}

struct Search<'a, S: Searchable> {
    subject: &'a Subject<S>,
    plan: &'a Plan<'a, S>,
    settings: &'a Settings,
    claimed: AtomicU64,
    stopped: AtomicBool,
    merger: Mutex<Merger>,
    progress: ProgressBar,
}

pub(super) fn examine<S: Searchable>(
    subject: &Subject<S>,
    plan: &Plan<S>,
    settings: &Settings,
) -> Result<Tally<Tape>> {
    let search = Search {
        subject,
        plan,
        settings,
        claimed: AtomicU64::new(0),
        stopped: AtomicBool::new(false),
        merger: Mutex::default(),
        progress: settings.progress_bar(plan.len(), format!("{} {}", S::NAME, subject.title())),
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
    let Merger { total, error, .. } = search
        .merger
        .into_inner()
        .unwrap_or_else(PoisonError::into_inner);
    if let Some(error) = error {
        return Err(error);
    }
    total.patience.check_host()?;
    Ok(total.tally)
}

impl<S: Searchable> Search<'_, S> {
    fn work(&self) {
        let mut examiner = Examiner::new(self.subject, self.settings.timeout);
        while !self.stopped.load(Relaxed) {
            let batch = self.claimed.fetch_add(1, Relaxed);
            let indices = batch * BATCH_LEN..self.plan.len().min((batch + 1) * BATCH_LEN);
            if indices.is_empty() {
                return;
            }
            self.progress.inc(indices.end - indices.start);
            let mut stretch = Stretch::default();
            let examined = self.examine(&mut examiner, indices, &mut stretch);
            let stretch = stretch.tally.survive(examined).map(|survived| Stretch {
                is_last: survived.is_none(),
                ..stretch
            });
            self.merge(batch, stretch);
        }
    }

    fn examine(
        &self,
        examiner: &mut Examiner<S>,
        indices: Range<u64>,
        stretch: &mut Stretch,
    ) -> Result<()> {
        let is_first = indices.start == 0;
        let mut cases = Vec::with_capacity(BATCH_LEN as usize);
        let mut ranks = Vec::with_capacity(BATCH_LEN as usize);
        for (case, rank) in indices.map(|index| self.plan.case(index)) {
            if let Some(reason) = (self.subject.out_of_scope)(&case) {
                stretch.tally.counts.skip(reason, 1);
            } else {
                cases.push(case);
                ranks.push(rank);
            }
        }
        let mut done = 0;
        // Once the run has stopped, this batch will be thrown away.
        while done < cases.len() && !self.stopped.load(Relaxed) {
            if let Some(limit) = stretch.patience.limit(is_first) {
                stretch.tally.gaps.insert(Gap::Limit(limit));
                break;
            }
            for response in examiner.ask(&cases[done..])? {
                stretch.patience.count(&response);
                self.record(
                    examiner,
                    &cases[done],
                    &ranks[done],
                    response,
                    &mut stretch.tally,
                )?;
                done += 1;
            }
        }
        Ok(())
    }

    fn record(
        &self,
        examiner: &mut Examiner<S>,
        case: &S::Case,
        rank: &Tape,
        response: Response<S::Answer>,
        tally: &mut Tally<Tape>,
    ) -> Result<()> {
        let examination = examiner.judge(case, response)?;
        examination.count(tally);
        if let Some(reason) = examination.latitude {
            tally.allow(reason, S::location(case));
        }
        for breach in examination.breaches {
            let place = match self.plan {
                Plan::Generated { .. } => None,
                Plan::Given(_) => Some(Place {
                    location: S::location(case),
                    order: rank[0],
                    site: None,
                }),
            };
            tally.record(Sighting {
                identity: breach.identity,
                remark: S::remark(case).into(),
                count: 1,
                place,
                example: rank.clone(),
            });
        }
        Ok(())
    }

    fn merge(&self, batch: u64, stretch: Result<Stretch>) {
        let merger = &mut *self.merger.lock().unwrap_or_else(PoisonError::into_inner);
        merger.waiting.insert(batch, stretch);
        while !self.stopped.load(Relaxed)
            && let Some(stretch) = merger.waiting.remove(&merger.next)
        {
            merger.next += 1;
            let stretch = match stretch {
                Ok(stretch) => stretch,
                Err(error) => {
                    merger.error = Some(error);
                    self.stopped.store(true, Relaxed);
                    return;
                }
            };
            let total = &mut merger.total;
            total.tally.absorb(stretch.tally);
            total.patience.absorb(stretch.patience);
            total.is_last = stretch.is_last;
            let has_more = merger.next * BATCH_LEN < self.plan.len();
            if has_more && let Some(limit) = total.patience.limit(true) {
                total.tally.gaps.insert(Gap::Limit(limit));
                total.is_last = true;
            }
            self.stopped.store(total.is_last, Relaxed);
        }
    }
}
