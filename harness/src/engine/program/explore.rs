//! The search of `explore`, as a builder and as a report.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::json;
use understudy_sim::journal::Keeping;

use super::runner::Runner;
use super::{Job, Schedule, Surroundings, fault_named, subject};
use crate::engine::explore::{DOES_NOT_REPEAT, Explorer, Failure, Trial};
use crate::engine::{Settings, Subject, Suite, TestOptions, Tolerance, conclude_test};
use crate::error::{Error, Result};
use crate::files::digest;
use crate::report::{Finding, Precedence, Report, Run, Shard};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
pub const DEFAULT_DEPTH: usize = 2;

/// A search for the faults and races that make a program fail.
#[must_use = "a search does nothing until `assert_clean` or `run` is called"]
pub struct Explore<W> {
    schedule: Schedule<W>,
    faults: Vec<String>,
    depth: usize,
    pub(crate) options: TestOptions,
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
                allowed_exits: vec![0],
                timeout_ms,
                faults: Vec::new(),
            },
            faults: W::FAULTS.iter().copied().map(String::from).collect(),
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

    /// Treats the findings of an earlier JSON result as known.
    pub fn baseline(mut self, result: impl Into<PathBuf>) -> Self {
        self.options.baseline = Some(result.into());
        self
    }

    /// Sets where [`Self::assert_clean`] saves cases. The default is `understudy-findings`.
    pub fn save(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.save = folder.into();
        self
    }

    /// Runs the search in a test.
    ///
    /// # Panics
    ///
    /// As [`Check::assert_clean`](crate::Check::assert_clean) does.
    #[track_caller]
    pub fn assert_clean(self) {
        let folder = self.options.save.clone();
        conclude_test(self.run(), &folder);
    }

    /// Runs the search, and saves nothing.
    pub fn run(mut self) -> Result<Report> {
        if self.has_input {
            return Err(Error::new(
                "a saved schedule cannot hold an input; use a file",
            ));
        }
        self.schedule.check().map_err(Error::new)?;
        self.options.load()?;
        let faults = self
            .faults
            .iter()
            .map(|name| fault_named::<W>(name))
            .collect::<Result<Vec<_>, _>>()
            .map_err(Error::new)?;
        let (started, subject) = (Instant::now(), subject(&self.schedule));
        let mut run = Run::new(W::Suite::NAME, &subject.name, "", subject.spec.clone());
        let searched = self.search(&faults, &subject, &mut run);
        let (Settings { shard, cases, .. }, shared_out) = (
            &self.options.settings,
            searched.as_ref().ok().copied().flatten(),
        );
        let search = json!([
            self.schedule,
            BTreeSet::from_iter(faults),
            self.depth,
            cases
        ])
        .to_string();
        let search = format!("explore {:016x}", digest(search.as_bytes()));
        let mut run = run
            .finish(started, searched.map(drop))?
            .into_shard(*shard, search);
        if let Some(shards) = &mut run.shards {
            shards.schedules = shared_out.map(|digest| format!("{digest:016x}"));
        }
        Ok(Report::new(vec![run]))
    }

    /// Fills in the run, and returns the digest of the schedules that its shards share.
    fn search(
        &self,
        faults: &[&'static str],
        subject: &Subject<W::Suite>,
        run: &mut Run,
    ) -> Result<Option<u64>> {
        // Warnings, and reasons for which the search is incomplete.
        let remarks = Mutex::new((BTreeSet::new(), BTreeSet::new()));
        let start = || {
            let (mut runner, remarks) = (Runner::start(&self.schedule)?, &remarks);
            Ok(move |chooser| {
                let (seen, chooser) = runner.run(chooser, Keeping::None)?;
                let schedule = Schedule {
                    faults: chooser.taken.clone(),
                    ..self.schedule.clone()
                };
                let (violations, goes_on) = (
                    schedule.judge(&seen).violations,
                    schedule.judge_ending(&seen).is_none(),
                );
                let (warnings, unsupported) = &mut *remarks.lock().expect("nothing panics with it");
                warnings.extend(
                    seen.complaints
                        .into_iter()
                        .filter(|_| chooser.taken.is_empty())
                        .chain(seen.warnings),
                );
                unsupported.extend(seen.unsupported);
                Ok(Trial {
                    chooser,
                    violations,
                    goes_on,
                })
            })
        };
        let settings = &self.options.settings;
        let mut found = Explorer {
            start,
            faults,
            depth: self.depth,
            settings,
        }
        .explore()?;
        // Runs side by side may have been in each other's way.
        if settings.jobs.get() > 1
            && !found.was_interrupted
            && found.incomplete.iter().any(|why| why == DOES_NOT_REPEAT)
        {
            *remarks.lock().expect("nothing panics with it") = Default::default();
            let settings = &Settings {
                jobs: NonZeroUsize::MIN,
                ..settings.clone()
            };
            found = Explorer {
                start,
                faults,
                depth: self.depth,
                settings,
            }
            .explore()?;
        }
        let (warnings, unsupported) = remarks.into_inner().expect("nothing panics with it");
        (run.cases, run.warnings) = (found.runs, warnings.into_iter().collect());
        for failure in std::mem::take(&mut found.failures) {
            match self.finding(subject, failure)? {
                Some(finding) => run.findings.push(finding),
                None => found.note_straying(),
            }
        }
        // A terminal's Ctrl-C reaches the runs under way too, which may end before this process has noticed it.
        found
            .incomplete
            .retain(|why| !found.was_interrupted || why != DOES_NOT_REPEAT);
        run.incomplete = found.incomplete.into_iter().chain(unsupported).collect();
        run.exhaustive = found.is_exhaustive && run.incomplete.is_empty();
        Ok(found.shared_out)
    }

    /// Runs a failure again, for its timeline. It may not fail in the same way.
    fn finding(&self, subject: &Subject<W::Suite>, failure: Failure) -> Result<Option<Finding>> {
        let Failure {
            violation,
            schedule: faults,
            place,
            count,
        } = failure;
        let settings = Settings {
            show_progress: false,
            ..self.options.settings.clone()
        };
        let precedence = (settings.shard != Shard::WHOLE).then(|| Precedence {
            place,
            faults: faults.iter().map(|choice| choice.fault.clone()).collect(),
        });
        let case = W::case(Schedule {
            faults,
            ..self.schedule.clone()
        });
        let mut again = settings
            .judge(subject, &[case], Tolerance::None)?
            .findings
            .into_iter();
        let same = again.find(|finding| {
            finding.rule == violation.rule.name && finding.cause == violation.cause
        });
        Ok(same.map(|finding| Finding {
            precedence,
            ..finding.seen_in(count)
        }))
    }
}
