//! Coverage-guided search for a given time. Each core runs one slice after another, and subjects take turns.

pub mod corpus;
mod libfuzzer;
mod progress;
mod slice;
mod standing;
mod tracer;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use corpus::Shelf;
use progress::Progress;
use slice::{Order, Update};
use standing::Standing;

use super::threads::on_threads;
use super::{Driver, Launch, Searchable, Settings, Subject, Worker, interrupt, save_findings};
use crate::error::{Context, Error, Result};
use crate::files::digest;
use crate::report::{Gap, Run, join_companion};
use crate::verdict::{Collector, Policy, Tolerance};

pub const DEFAULT_CORPUS: &str = "understudy-corpus";
/// Each slice reads the corpus first, which is soon forgotten beside this.
const SLICE_MAX: Duration = Duration::from_secs(30);

/// A subject without its type.
pub trait Target: Send + Sync {
    fn collector<'a>(&self, policy: &'a Policy) -> Result<Collector<'a>>;
    fn shelf(&self, corpus: &Path) -> Shelf;
    fn launch(self: Arc<Self>, order: Order) -> Launch;
    /// The same subject on another kind of case.
    fn companion(&self) -> Option<Arc<dyn Target>>;
    /// What searches a subject that is a set of models, and takes no cases.
    fn models(&self) -> Option<fn(&Settings) -> Result<Run>>;
    /// See [`corpus::needed`].
    fn needed(&self, inputs: &[PathBuf], settings: &Settings) -> Result<Vec<PathBuf>>;
}

impl<S: Searchable> Target for Subject<S> {
    fn collector<'a>(&self, policy: &'a Policy) -> Result<Collector<'a>> {
        self.collector(policy, Tolerance::KnownDefects)
    }

    fn shelf(&self, corpus: &Path) -> Shelf {
        Shelf::of::<S>(corpus, &self.name)
    }

    fn companion(&self) -> Option<Arc<dyn Target>> {
        self.companion.as_ref().map(|companion| companion.target())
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

    fn models(&self) -> Option<fn(&Settings) -> Result<Run>> {
        if let Driver::Models(search) = self.driver {
            Some(search)
        } else {
            None
        }
    }

    fn needed(&self, inputs: &[PathBuf], settings: &Settings) -> Result<Vec<PathBuf>> {
        corpus::needed(self, inputs, settings)
    }
}

struct Entrant<'a> {
    target: Arc<dyn Target>,
    standing: Mutex<Standing<'a>>,
}

impl<'a> Entrant<'a> {
    fn standing(&self) -> MutexGuard<'_, Standing<'a>> {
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

impl<'a> Campaign<'a> {
    /// One run for each target, in order.
    pub fn run(&self, targets: Vec<Arc<dyn Target>>) -> Result<Vec<Run>> {
        let mut entrants = Vec::new();
        let mut runs_of_models = Vec::new();
        let mut companions = Vec::new();
        for (position, target) in targets.into_iter().enumerate() {
            if let Some(companion) = target.companion() {
                companions.push((position, self.enter(companion)?));
            }
            match target.models() {
                Some(search) => runs_of_models.push((position, search(self.settings)?)),
                None => entrants.push(self.enter(target)?),
            }
        }
        let (owners, companions): (Vec<usize>, Vec<Entrant>) = companions.into_iter().unzip();
        entrants.extend(companions);
        self.share_out(&entrants)?;
        // A subject that breaks the protocol late must not cost what has been found.
        if runs_of_models.is_empty()
            && entrants
                .iter()
                .all(|entrant| entrant.standing().tally.counts.cases == 0)
            && let Some(error) = entrants
                .iter()
                .find_map(|entrant| entrant.standing().error.take())
        {
            return Err(Error::new(error));
        }
        let interruption = interrupt::received().map(|signal| Gap::interrupted("campaign", signal));
        let mut runs = Vec::new();
        for entrant in &entrants {
            runs.push(entrant.standing().conclude(interruption.clone())?);
        }
        let runs_of_companions = runs.split_off(runs.len() - owners.len());
        for (position, run) in runs_of_models {
            runs.insert(position, run);
        }
        for (owner, run) in owners.into_iter().zip(runs_of_companions) {
            join_companion(&mut runs[owner], run);
        }
        Ok(runs)
    }

    fn enter(&self, target: Arc<dyn Target>) -> Result<Entrant<'a>> {
        let collector = target.collector(&self.settings.policy)?;
        let inputs = target.shelf(self.corpus).inputs;
        std::fs::create_dir_all(&inputs)
            .context(format_args!("cannot write {}", inputs.display()))?;
        let standing = Standing::new(collector, self.settings.seed, self.settings.shard);
        Ok(Entrant {
            target,
            standing: standing.into(),
        })
    }

    fn share_out(&self, entrants: &[Entrant]) -> Result<()> {
        let jobs = self.settings.jobs.get();
        let count = entrants.len().max(1);
        let core_seconds = self.time.as_secs_f64() * jobs as f64;
        let rounds = (core_seconds / count as f64 / SLICE_MAX.as_secs_f64())
            .ceil()
            .clamp(1.0, 1e9) as usize;
        let slices = (rounds * count).next_multiple_of(jobs);
        let time = Duration::from_secs_f64((core_seconds / slices as f64).min(1e9));
        let progress = Progress::new(self.settings, self.time);
        let next = AtomicUsize::new(0);
        let has_failed = AtomicBool::new(false);
        let must_stop = || interrupt::received().is_some() || has_failed.load(Relaxed);
        on_threads(0..jobs, |_| {
            loop {
                let index = next.fetch_add(1, Relaxed);
                let mut in_turn = entrants.iter().cycle().skip(index % count).take(count);
                let entrant = in_turn.find(|entrant| !entrant.standing().is_over);
                let Some(entrant) = entrant.filter(|_| index < slices && !must_stop()) else {
                    return Ok(());
                };
                if let Err(error) = self.slice(entrant, index, time, &progress, must_stop) {
                    has_failed.store(true, Relaxed);
                    return Err(error);
                }
            }
        })?;
        Ok(())
    }

    fn order(&self, entrant: &Entrant, index: usize, time: Duration) -> Order {
        let Settings {
            seed,
            shard,
            timeout,
            ..
        } = *self.settings;
        let standing = entrant.standing();
        Order {
            shelf: entrant.target.shelf(self.corpus),
            seed: digest(
                [seed, shard.index.into(), index as u64]
                    .map(u64::to_le_bytes)
                    .as_flattened(),
            ),
            time,
            timeout,
            features: standing.features.clone(),
            found: standing.found.keys().cloned().collect(),
        }
    }

    fn slice(
        &self,
        entrant: &Entrant,
        index: usize,
        time: Duration,
        progress: &Progress,
        must_stop: impl Fn() -> bool,
    ) -> Result<()> {
        let mut worker = Worker::start(
            &entrant
                .target
                .clone()
                .launch(self.order(entrant, index, time)),
        )?;
        // Shrinking a hang takes several timeouts.
        let patience = self
            .settings
            .timeout
            .saturating_mul(50)
            .max(Duration::from_secs(600));
        while !must_stop() {
            let mut update = Update::default();
            let receive = |line: &[u8]| {
                update = serde_json::from_slice(line).context("a campaign's update")?;
                Ok(())
            };
            if let Some(failure) = worker.exchange_until(b"\n", 1, patience, receive, &must_stop)? {
                update.gaps.insert(Gap::NotReady(format!(
                    "the fuzzer's own process failed: {failure}"
                )));
                update.gives_up = true;
            }
            let is_last = update.is_last;
            self.take(entrant, update, progress)?;
            if is_last || entrant.standing().is_over {
                break;
            }
        }
        Ok(())
    }

    fn take(&self, entrant: &Entrant, update: Update, progress: &Progress) -> Result<()> {
        let mut standing = entrant.standing();
        let cases = update.counts.cases;
        let features_before = standing.features.len();
        if let Some(identity) = standing.absorb(update) {
            let mut run = standing.run_of(&identity)?;
            for finding in &run.findings {
                progress.found(finding);
                standing.is_over |= self.stops_at_first && finding.fails;
            }
            if let Some(folder) = self.save {
                // The command tries again at the end, and then says why it cannot.
                let _ = save_findings(std::slice::from_mut(&mut run), folder, |_| true);
            }
        }
        progress.advance(cases, standing.features.len() - features_before);
        Ok(())
    }
}
