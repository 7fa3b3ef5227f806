//! Coverage-guided search for a given time. Each core runs one slice after another, and subjects take turns.

pub mod corpus;
mod libfuzzer;
mod progress;
mod slice;
mod tracer;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use corpus::Shelf;
use progress::Progress;
use slice::{Order, Update};

use super::isolation::Fault;
use super::threads::on_threads;
use super::{
    Launch, Settings, Subject, Suite, Tolerance, Worker, interrupt, save_findings, settle,
};
use crate::error::{Context, Error, Result};
use crate::files::digest;
use crate::report::{Curve, Finding, Point, Run};

pub const DEFAULT_CORPUS: &str = "understudy-corpus";
/// Each slice reads the corpus first, which is soon forgotten beside this.
const SLICE_MAX: Duration = Duration::from_secs(30);
/// How often a thread looks for a reason to stop.
const STOP_DELAY: Duration = Duration::from_millis(100);
const POINTS_MAX: usize = 100;

/// A subject without its type.
pub trait Target: Send + Sync {
    /// A run of no cases.
    fn empty_run(&self) -> Run;
    fn shelf(&self, corpus: &Path) -> Shelf;
    fn launch(self: Arc<Self>, order: Order) -> Launch;
    /// The run of a subject that takes no generated cases.
    fn own_search(&self, settings: &Settings) -> Option<Result<Run>>;
    /// See [`corpus::needed`].
    fn needed(&self, inputs: &[PathBuf], settings: &Settings) -> Result<Vec<PathBuf>>;
}

impl<S: Suite> Target for Subject<S> {
    fn empty_run(&self) -> Run {
        Run::new(S::NAME, &self.name, &self.version, self.spec.clone())
    }

    fn shelf(&self, corpus: &Path) -> Shelf {
        Shelf::of(corpus, S::NAME, &self.name)
    }

    fn launch(self: Arc<Self>, order: Order) -> Launch {
        // The forked process keeps the subject to its end.
        Launch::Fork(Arc::new(move |requests, replies| {
            slice::run(
                &**Box::leak(Box::new(self.clone())),
                order.clone(),
                requests,
                replies,
            )
        }))
    }

    fn own_search(&self, settings: &Settings) -> Option<Result<Run>> {
        self.check_defects()
            .err()
            .map(Err)
            .or_else(|| settings.own_search(self))
    }

    fn needed(&self, inputs: &[PathBuf], settings: &Settings) -> Result<Vec<PathBuf>> {
        corpus::needed(self, inputs, settings)
    }
}

/// How one subject's search stands.
struct Standing {
    run: Run,
    features: BTreeSet<u16>,
    points: Vec<Point>,
    is_over: bool,
    error: Option<String>,
}

struct Entrant {
    target: Arc<dyn Target>,
    standing: Mutex<Standing>,
}

impl Entrant {
    fn standing(&self) -> MutexGuard<'_, Standing> {
        self.standing.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Campaign<'a> {
    pub time: Duration,
    pub corpus: &'a Path,
    /// Where each finding's case goes as soon as it has been shrunk.
    pub save: Option<&'a Path>,
    pub stops_at_first: bool,
    pub settings: &'a Settings,
}

impl Campaign<'_> {
    /// One run for each target, in order.
    pub fn run(&self, targets: Vec<Arc<dyn Target>>) -> Result<Vec<Run>> {
        let mut entrants = Vec::new();
        for target in targets {
            let own = target.own_search(self.settings).transpose()?;
            let (is_over, inputs) = (own.is_some(), target.shelf(self.corpus).inputs);
            let run = own.unwrap_or_else(|| Run {
                seed: Some(self.settings.seed),
                ..target.empty_run()
            });
            if !is_over {
                std::fs::create_dir_all(&inputs)
                    .context(format_args!("cannot write {}", inputs.display()))?;
            }
            entrants.push(Entrant {
                target,
                standing: Standing {
                    run,
                    features: BTreeSet::new(),
                    points: Vec::new(),
                    is_over,
                    error: None,
                }
                .into(),
            });
        }
        self.share_out(&Vec::from_iter(
            entrants
                .iter()
                .filter(|entrant| !entrant.standing().is_over),
        ))?;
        // A subject that breaks the protocol late must not cost what has been found.
        if entrants
            .iter()
            .all(|entrant| entrant.standing().run.cases == 0)
        {
            entrants
                .iter()
                .find_map(|entrant| entrant.standing().error.take())
                .map_or(Ok(()), |error| Err(Error::new(error)))?;
        }
        Ok(entrants
            .into_iter()
            .map(|entrant| self.conclude(&entrant.standing()))
            .collect())
    }

    fn share_out(&self, entrants: &[&Entrant]) -> Result<()> {
        let (jobs, count) = (self.settings.jobs.get(), entrants.len().max(1));
        let core_seconds = self.time.as_secs_f64() * jobs as f64;
        let rounds = (core_seconds / count as f64 / SLICE_MAX.as_secs_f64())
            .ceil()
            .clamp(1.0, 1e9) as usize;
        let slices = (rounds * count).next_multiple_of(jobs);
        let (time, next) = (
            Duration::from_secs_f64((core_seconds / slices as f64).min(1e9)),
            AtomicUsize::new(0),
        );
        let (progress, has_failed) = (
            Progress::new(self.settings, self.time),
            AtomicBool::new(false),
        );
        let work = |_| {
            while let Some(index) = Some(next.fetch_add(1, Relaxed)).filter(|index| *index < slices)
            {
                let mut in_turn = entrants.iter().cycle().skip(index % count).take(count);
                let Some(entrant) = in_turn.find(|entrant| !entrant.standing().is_over) else {
                    break;
                };
                let must_stop = || interrupt::received().is_some() || has_failed.load(Relaxed);
                if !must_stop() {
                    self.slice(entrant, index, time, &progress, must_stop)
                        .inspect_err(|_| has_failed.store(true, Relaxed))?;
                }
            }
            Ok(())
        };
        on_threads(0..jobs, work).map(drop)
    }

    fn slice(
        &self,
        entrant: &Entrant,
        index: usize,
        time: Duration,
        progress: &Progress,
        must_stop: impl Fn() -> bool,
    ) -> Result<()> {
        let Settings {
            seed,
            shard,
            timeout,
            ..
        } = *self.settings;
        let seed = digest(
            [seed, shard.index.into(), index as u64]
                .map(u64::to_le_bytes)
                .as_flattened(),
        );
        let (shelf, standing) = (entrant.target.shelf(self.corpus), entrant.standing());
        let (features, found) = (
            standing.features.clone(),
            standing.run.findings.iter().map(slice::key).collect(),
        );
        drop(standing);
        let mut worker = Worker::start(&entrant.target.clone().launch(Order {
            shelf,
            seed,
            time,
            timeout,
            features,
            found,
        }))?;
        // Shrinking a hang takes several timeouts.
        let patience = timeout.saturating_mul(50).max(Duration::from_secs(600));
        let (mut draft, mut request, mut heard): (Option<Finding>, &[u8], _) =
            (None, b"\n", Instant::now());
        while !must_stop() {
            let mut update = Update::default();
            let fault = worker.exchange(std::mem::take(&mut request), 1, STOP_DELAY, |line| {
                serde_json::from_slice(line)
                    .map(|sent| update = sent)
                    .context("a campaign's update")
            })?;
            match fault {
                Some(Fault::Hung(_)) if heard.elapsed() < patience => continue,
                Some(Fault::Died(text) | Fault::Hung(text)) => {
                    update
                        .run
                        .incomplete
                        .push(format!("the fuzzer's own process failed: {text}"));
                    (update.is_last, update.gives_up) = (true, true);
                }
                None if update.gives_up => {}
                None => (draft, request, heard) = (update.draft.take(), b"\n", Instant::now()),
            }
            let is_last = update.is_last;
            if self.take(entrant, update, progress) || is_last {
                break;
            }
        }
        if let Some(draft) = draft {
            let run = Run {
                findings: vec![draft.seen_in(1)],
                complete: true,
                ..Run::default()
            };
            self.take(
                entrant,
                Update {
                    run,
                    ..Update::default()
                },
                progress,
            );
        }
        Ok(())
    }

    /// Returns whether the subject's search is over.
    fn take(&self, entrant: &Entrant, mut update: Update, progress: &Progress) -> bool {
        let Standing {
            run,
            features,
            points,
            is_over,
            error,
        } = &mut *entrant.standing();
        update.run.incomplete.extend(update.error.clone());
        *error = error.take().or(update.error);
        let is_known = |finding: &_| {
            run.findings
                .iter()
                .any(|own| slice::key(own) == slice::key(finding))
        };
        // Two cores may have shrunk the same finding.
        update
            .run
            .findings
            .retain(|finding| finding.case.is_null() || !is_known(finding));
        for finding in update
            .run
            .findings
            .iter_mut()
            .filter(|finding| !finding.case.is_null())
        {
            settle(
                finding,
                self.settings
                    .baseline
                    .has(&run.suite, &run.subject, finding),
                Tolerance::KnownDefects,
            );
            progress.found(finding);
            *is_over |= self.stops_at_first && finding.fails;
        }
        let (cases, known) = (update.run.cases, features.len());
        run.absorb(update.run);
        // The command tries again at the end, and then says why it cannot.
        _ = self
            .save
            .map(|folder| save_findings(std::slice::from_mut(run), folder, |_| true));
        features.extend(update.features);
        points.push(Point {
            seconds: run.seconds,
            cases: run.cases,
            features: features.len() as u64,
        });
        progress.advance(cases, features.len() - known);
        *is_over |= update.gives_up;
        *is_over
    }

    fn conclude(
        &self,
        Standing {
            run,
            points,
            features,
            ..
        }: &Standing,
    ) -> Run {
        let mut run = run.clone();
        if run.seed.is_none() {
            return run;
        }
        if features.is_empty() && run.incomplete.is_empty() {
            run.incomplete
                .push("the subject has answered no case".into());
        }
        if run.cases > 1 && run.refused == run.cases && run.findings.is_empty() {
            run.incomplete.push(super::conclude::ALL_REFUSED.into());
        }
        run.incomplete.extend(
            interrupt::received()
                .map(|signal| format!("the campaign was interrupted by signal {signal}")),
        );
        run.skipped.retain(|_, count| *count > 0);
        run.findings.sort_by_key(slice::key);
        // Most is found early, so the points lie closer together there.
        let place = |index: usize| {
            (points.len() * index * index)
                .div_ceil(POINTS_MAX * POINTS_MAX)
                .checked_sub(1)
        };
        let kept = BTreeSet::from_iter((1..=POINTS_MAX).filter_map(place))
            .into_iter()
            .map(|index| points[index]);
        run.coverage = vec![Curve {
            shard: self.settings.shard.index,
            points: kept.collect(),
        }];
        Run {
            complete: run.incomplete.is_empty(),
            ..run
        }
        .into_shard(self.settings.shard, "fuzz".into())
    }
}
