//! The search of `explore`, as a builder and as a report.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use rustix::thread::sched_getcpu;
use serde_json::json;
use understudy_model::Fault;
use understudy_model::machine::Chooser;
use understudy_model::machine::scheduler::Repertoire;

use super::explorer::{Exploration, Explorer, Scope};
use super::runner::Runner;
use super::snapshots;
use super::{Job, SavedSchedule, Schedule, Surroundings, fault_named};
use crate::engine::testing::{TestOptions, verdict_methods};
use crate::engine::threads::{keep_to_one_core, on_own_thread};
use crate::engine::{SavedCase, Settings, Suite, host};
use crate::error::{Error, Result};
use crate::files::digest;
use crate::report::{Gap, Report, Run};
use crate::verdict::{Collector, Tally, Tolerance};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
pub const DEFAULT_DEPTH: usize = 2;

/// A search for the faults and races that make a program fail. Create one with
/// [`Command::explore`](crate::Command::explore), and finish with [`Explore::assert_clean`] or [`Explore::run`].
#[must_use = "a search does nothing until `assert_clean` or `run` is called"]
pub struct Explore<W> {
    schedule: Schedule<W>,
    faults: Vec<String>,
    paths: Vec<String>,
    depth: usize,
    time: Option<Duration>,
    pub(crate) reduces: bool,
    pub(crate) resumes: bool,
    options: TestOptions,
    has_input: bool,
}

impl<W: Surroundings> Explore<W> {
    pub(crate) fn new(mut job: Job<W>, timeout: Option<Duration>, has_input: bool) -> Self {
        job.surroundings.make_savable();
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
            faults: vec!["default".into()],
            paths: Vec::new(),
            depth: DEFAULT_DEPTH,
            time: None,
            reduces: true,
            resumes: true,
            options: TestOptions::default(),
            has_input,
        }
    }

    /// Chooses the faults by name, or by the groups `kernel`, `rivals`, `default`, `all` and `none`. The group `default` has
    /// all but `controller-off` and `stuck`.
    pub fn faults(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            faults: names.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Restricts faults to what is at or below this path. Each call adds a path. Preemptions are not restricted.
    pub fn faults_in(mut self, path: impl Into<String>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Ends the search after this long. If the program has races, or too many schedules, half of it is spent on random ones.
    pub fn time(self, time: Duration) -> Self {
        Self {
            time: Some(time),
            ..self
        }
    }

    /// Sets the seed of the random schedules. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.settings.seed = seed;
        self
    }

    /// Sets the maximum number of faults in one run of the program. The default is 2.
    pub fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// Sets the exit statuses that count as success. The default is 0.
    pub fn allow_exit(mut self, statuses: impl IntoIterator<Item = u8>) -> Self {
        self.schedule.allowed_exits = statuses.into_iter().collect();
        self
    }

    /// Sets the exit statuses with which the program may give up after a fault. They do not count as success.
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

    /// Runs the search and returns its report, without saving any case.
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
        host::require_descriptors_for(settings.jobs)?;
        let scope = Scope {
            repertoire: Arc::new(self.repertoire()?),
            depth: self.depth,
            time: self.time,
            reduces: self.reduces,
            resumes: self.resumes,
        };
        let mut collector =
            Collector::new(self.schedule.empty_run(), &settings.policy, Tolerance::None);
        let schedule = self.learnt_schedule(&scope);
        let found = Self::explore(&schedule, &scope, settings)?;

        let run = &mut collector.run;
        run.exhaustive = !found.is_cut && found.gaps.is_empty();
        run.warnings = found.warnings.into_iter().collect();
        run.names = found.names;
        let search = json!([
            self.schedule,
            BTreeSet::from_iter(scope.repertoire.faults.iter().map(|fault| fault.name())),
            scope.repertoire.paths,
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
        let mut run = found.failures.conclude(
            &schedule,
            collector,
            tally,
            &settings.policy,
            settings.shard,
        )?;
        if let Some(fresh_run) = found.fresh_python_run
            && scope.resumes
        {
            snapshots::warn_if_python_was_slow(&mut run, fresh_run, settings.jobs);
        }
        Ok(run)
    }

    /// The schedule, with what its surroundings learn from a run without faults.
    fn learnt_schedule(&self, scope: &Scope) -> Schedule<W> {
        let mut schedule = self.schedule.clone();
        if scope.depth > 0 && W::learns_for(&scope.repertoire.faults) {
            let seen = on_own_thread(|| {
                keep_to_one_core(sched_getcpu(), 0);
                Runner::start(&self.schedule)?.run_afresh(Chooser::default())
            });
            // The search meets the same error, and reports it.
            if let Ok(seen) = seen {
                schedule.job.surroundings.learn(seen.files);
            }
        }
        schedule
    }

    fn repertoire(&self) -> Result<Repertoire> {
        let mut repertoire = Repertoire::default();
        for name in &self.faults {
            let all = W::FAULTS.iter().copied();
            let members: Vec<Fault> = match name.trim().to_ascii_lowercase().as_str() {
                "all" => all.collect(),
                "default" => all.filter(|fault| fault.is_default()).collect(),
                "kernel" => all
                    .filter(|fault| fault.is_default() && !fault.needs_rival())
                    .collect(),
                "rivals" => all.filter(|fault| fault.needs_rival()).collect(),
                "none" => continue,
                _ => {
                    let named = fault_named::<W>(name).map_err(|error| {
                        Error::new(format!(
                            "{error}; the groups are kernel, rivals, default, all and none"
                        ))
                    })?;
                    repertoire.unconfirmed.push(named);
                    vec![named]
                }
            };
            if members.is_empty() {
                return Err(Error::new(format!(
                    "this suite has no fault in the group `{name}`"
                )));
            }
            repertoire.faults.extend(members);
        }
        for path in &self.paths {
            repertoire.paths.push(W::object_at(path)?);
        }
        Ok(repertoire)
    }

    fn explore(schedule: &Schedule<W>, scope: &Scope, settings: &Settings) -> Result<Exploration> {
        let found = Explorer::new(schedule, scope, settings).explore()?;
        let was_interrupted = found
            .gaps
            .iter()
            .any(|gap| matches!(gap, Gap::Interrupted { .. }));
        let is_plainest = settings.jobs.get() == 1 && !scope.resumes;
        if is_plainest || was_interrupted || !found.gaps.contains(&Gap::DoesNotRepeat) {
            return Ok(found);
        }
        // Runs side by side may have been in each other's way, and a snapshot has none of the host's state.
        let scope = &Scope {
            resumes: false,
            ..scope.clone()
        };
        let settings = Settings {
            jobs: NonZeroUsize::MIN,
            ..settings.clone()
        };
        Explorer::new(schedule, scope, &settings).explore()
    }
}
