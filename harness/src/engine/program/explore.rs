//! The search of `explore`, as a builder and as a report.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::time::Duration;

use serde_json::json;
use understudy_model::Fault;

use super::explorer::{Exploration, Explorer};
use super::{Job, SavedSchedule, Schedule, Surroundings, fault_named};
use crate::engine::testing::{TestOptions, verdict_methods};
use crate::engine::{SavedCase, Settings, Suite};
use crate::error::{Error, Result};
use crate::files::digest;
use crate::report::{Gap, Report, Run};
use crate::verdict::{Collector, Tally, Tolerance};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
pub const DEFAULT_DEPTH: usize = 2;

/// A search for the faults and races that make a program fail.
#[must_use = "a search does nothing until `assert_clean` or `run` is called"]
pub struct Explore<W> {
    schedule: Schedule<W>,
    faults: Vec<String>,
    depth: usize,
    options: TestOptions,
    has_input: bool,
}

impl<W: Surroundings> Explore<W> {
    pub(crate) fn new(job: Job<W>, timeout: Option<Duration>, has_input: bool) -> Self {
        let timeout_ms = timeout
            .unwrap_or(DEFAULT_TIMEOUT)
            .as_millis()
            .try_into()
            .unwrap_or(u64::MAX);
        Self {
            schedule: Schedule {
                job,
                name: None,
                allowed_exits: vec![0],
                allowed_failures: Vec::new(),
                timeout_ms,
                faults: Vec::new(),
            },
            faults: W::FAULTS.iter().map(Fault::to_string).collect(),
            depth: DEFAULT_DEPTH,
            options: TestOptions::default(),
            has_input,
        }
    }

    /// Chooses the faults by name. The default is all of the suite's.
    pub fn faults(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            faults: names.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Sets the most faults in one run. The default is 2.
    pub fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// Sets the exit statuses that count as success. The default is 0.
    pub fn allow_exit(mut self, statuses: impl IntoIterator<Item = u8>) -> Self {
        self.schedule.allowed_exits = statuses.into_iter().collect();
        self
    }

    /// Sets the statuses by which the program honestly gives up after a fault. They are no claim of success.
    pub fn allow_failure(mut self, statuses: impl IntoIterator<Item = u8>) -> Self {
        self.schedule.allowed_failures = statuses.into_iter().collect();
        self
    }

    /// Names the command in reports and baselines. The default is the program's file name, with an interpreter's script.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.schedule.name = Some(name.into());
        self
    }

    /// Sets a shell command that runs after a success, in the same world and with no faults. It must exit with 0.
    pub fn check(mut self, script: impl Into<String>) -> Self {
        self.schedule.job.check = Some(script.into());
        self
    }

    /// Sets the number of runs at a time. The default is one for each core.
    pub fn jobs(mut self, jobs: usize) -> Self {
        self.options.settings.jobs = jobs.try_into().unwrap_or(NonZeroUsize::MIN);
        self
    }

    verdict_methods!();

    /// Runs the search, and saves nothing.
    ///
    /// If `UNDERSTUDY_REPLAY` names a schedule that was saved from this program, that is run in place of a search.
    pub fn run(self) -> Result<Report> {
        let settings = self.options.load::<W::Suite>()?;
        if let Some((saved, path)) = SavedCase::from_environment()?
            && W::holds_schedule(&saved)
            && saved.is_of(W::Suite::NAME, &self.schedule.subject())
        {
            let mut run = W::replay(&saved, &settings)?;
            saved.note_in(&mut run, &path);
            return Ok(settings.policy.report(vec![run]));
        }
        Ok(settings.policy.report(vec![self.search(&settings)?]))
    }

    pub(crate) fn search(&self, settings: &Settings) -> Result<Run> {
        if self.has_input {
            return Err(Error::new(
                "a saved schedule cannot hold an input; use a file",
            ));
        }
        self.schedule.check()?;
        let faults = self
            .faults
            .iter()
            .map(|name| fault_named::<W>(name))
            .collect::<Result<Vec<_>>>()?;
        let mut collector =
            Collector::new(self.schedule.empty_run(), &settings.policy, Tolerance::None);
        let found = self.explore(&faults, settings)?;

        let run = &mut collector.run;
        run.exhaustive = !found.is_cut && found.gaps.is_empty();
        run.warnings = found.warnings.into_iter().collect();
        run.names = found.names;
        let search = json!([
            self.schedule,
            BTreeSet::from_iter(faults.iter().map(|fault| fault.name())),
            self.depth,
            settings.cases
        ])
        .to_string();
        run.set_shard(
            settings.shard,
            format!("explore {:016x}", digest(search.as_bytes())),
        );
        if let Some(shards) = &mut run.shards {
            shards.schedules = found.shared_out.map(|digest| format!("{digest:016x}"));
        }
        let mut tally = Tally::default();
        tally.counts.cases = found.runs;
        tally.counts.judged = found.judged;
        tally.gaps = found.gaps;
        found
            .failures
            .conclude(&self.schedule, collector, tally, settings.shard)
    }

    fn explore(&self, faults: &[Fault], settings: &Settings) -> Result<Exploration> {
        let found = Explorer::new(&self.schedule, faults, self.depth, settings).explore()?;
        let was_interrupted = found
            .gaps
            .iter()
            .any(|gap| matches!(gap, Gap::Interrupted { .. }));
        if settings.jobs.get() == 1 || was_interrupted || !found.gaps.contains(&Gap::DoesNotRepeat)
        {
            return Ok(found);
        }
        // Runs side by side may have been in each other's way.
        let settings = Settings {
            jobs: NonZeroUsize::MIN,
            ..settings.clone()
        };
        Explorer::new(&self.schedule, faults, self.depth, &settings).explore()
    }
}
