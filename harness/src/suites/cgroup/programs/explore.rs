//! `cgroup explore`: what counts as a program's failure, and the search as a report.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use understudy_model::Violation;
use understudy_model::cgroup::rules::{CHECK_FAILED, EXIT_STATUS};
use understudy_sim::cgroup::{FAULTS, GRAVE_FAULTS, Keeping, Setting, Simulator};
use understudy_sim::choices::{Choice, Chooser};

use super::job::{Job, Limits, Part, Stop, on_own_thread};
use super::{Capture, timeline};
use crate::cgroup::case::{Evidence, Input};
use crate::cgroup::{Answer, Case, Cgroups};
use crate::engine::explore::{DOES_NOT_REPEAT, Explorer, Trial, keep_to_one_core};
use crate::engine::rules::{CRASH, HANG};
use crate::engine::{
    Baseline, DEFAULT_SAVE_FOLDER, Description, Driver, Response, Settings, Subject, Suite, Tolerance, conclude_test,
};
use crate::error::{Context, Error, Result};
use crate::report::{Moment, Picture, Report, Run};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
pub const DEFAULT_DEPTH: usize = 2;
const VIRTUAL_TIME_MAX: Duration = Duration::from_secs(24 * 3600);
const CALLS_MAX: u64 = 100_000;

/// A program, and the faults of one run of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub job: Job,
    pub allowed_exits: Vec<u8>,
    pub timeout_ms: u64,
    pub faults: Vec<Choice>,
}

/// How a program has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Exit(i32),
    Signal(i32),
    Stopped(Stop),
}

/// What one run has shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    main: End,
    check: Option<End>,
    pub went_as_planned: bool,
    timeline: Vec<Moment>,
    said: String,
    complaints: Vec<String>,
}

pub fn fault_named(name: &str) -> Result<&'static str, String> {
    let found = FAULTS.iter().copied().find(|fault| fault.eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| format!("unknown fault `{name}`; the faults are {}", FAULTS.join(", ")))
}

impl Schedule {
    /// The faults and their operations, which are the same in every run.
    pub fn location(&self) -> String {
        let faults = Vec::from_iter(self.faults.iter().map(|choice| format!("{} at {}", choice.fault, choice.at)));
        if faults.is_empty() { "no fault".into() } else { faults.join(", then ") }
    }

    pub fn judge(&self, seen: &Observation) -> Option<Violation> {
        let may_give_up = self.faults.iter().any(|choice| GRAVE_FAULTS.contains(&&*choice.fault));
        match (&seen.main, &seen.check) {
            (End::Stopped(_), _) => Some(HANG.broken("never-ends")),
            (End::Signal(signal), _) => Some(CRASH.broken(format!("signal-{signal}"))),
            (End::Exit(status), _) if !self.allows(*status) && !may_give_up => {
                Some(EXIT_STATUS.broken(format!("status-{status}")))
            }
            (_, None | Some(End::Exit(0))) => None,
            _ => Some(CHECK_FAILED.broken("check")),
        }
    }

    fn allows(&self, status: i32) -> bool {
        self.allowed_exits.contains(&(status as u8))
    }

    pub fn describe(&self, seen: &Observation) -> Description {
        let words = |end: &End| match end {
            End::Exit(status) => format!("exits with {status}"),
            End::Signal(signal) => format!(
                "is killed by {}",
                signal_hook::low_level::signal_name(*signal).map_or(format!("signal {signal}"), String::from)
            ),
            End::Stopped(stop) => stop.to_string(),
        };
        let deed = seen
            .check
            .as_ref()
            .map_or_else(|| words(&seen.main), |check| format!("claims success, and the check {}", words(check)));
        let cause =
            if self.faults.is_empty() { "with no fault at all".into() } else { format!("after {}", self.location()) };
        let said = (!seen.said.is_empty()).then(|| format!("its last output:\n{}", seen.said));
        Description {
            summary: format!("{deed} {cause}"),
            pictures: Vec::from_iter(
                (!seen.timeline.is_empty()).then(|| Picture::Timeline { moments: seen.timeline.clone() }),
            ),
            notes: said.into_iter().chain(seen.complaints.iter().cloned()).collect(),
        }
    }
}

/// Runs one job again and again, on the thread that made it.
struct Runner<'a> {
    schedule: &'a Schedule,
    simulator: Simulator,
    setting: Setting,
    output: Capture,
    temporary: tempfile::TempDir,
}

impl<'a> Runner<'a> {
    fn start(schedule: &'a Schedule) -> Result<Self> {
        let (output, temporary) = (Capture::new()?, tempfile::Builder::new().prefix("understudy-run-").tempdir());
        let temporary = temporary.context("cannot make a temporary folder")?;
        let programs = schedule
            .job
            .programs([Capture::new()?.stream()?, output.stream()?, output.stream()?], Some(temporary.path()))?;
        let simulator = Simulator::start(&programs, true).map_err(Error::not_ready)?;
        Ok(Self { schedule, simulator, setting: schedule.job.setting(None, true), output, temporary })
    }

    fn run(&mut self, chooser: Chooser, keeping: Keeping) -> Result<(Observation, Chooser)> {
        let (job, simulator) = (&self.schedule.job, &mut self.simulator);
        let mut server = simulator.boot(&self.setting, chooser, keeping);
        self.output.refill(b"")?;
        for entry in std::fs::read_dir(&self.temporary).into_iter().flatten().flatten() {
            _ = std::fs::remove_file(entry.path()).or_else(|_| std::fs::remove_dir_all(entry.path()));
        }
        let timeout = Duration::from_millis(self.schedule.timeout_ms);
        let limits = Limits { timeout, captures: &[&self.output], endless: Some((VIRTUAL_TIME_MAX, CALLS_MAX)) };
        job.prepare(simulator, &mut server, &limits)?;
        let mut run = |part: Part| {
            server.tree.allow_faults(part == Part::Main);
            match job.run(part, simulator, &mut server, &limits)? {
                Err(stop @ Stop::Interrupted(_)) => Err(Error::not_ready(format!("the search {stop}"))),
                Err(stop) => Ok(End::Stopped(stop)),
                Ok(status) => Ok(status.code().map_or_else(|| End::Signal(status.signal().unwrap_or(0)), End::Exit)),
            }
        };
        let main = run(Part::Main)?;
        let claims_success = matches!(main, End::Exit(status) if self.schedule.allows(status));
        let check = (claims_success && job.check.is_some()).then(|| run(Part::Check)).transpose()?;
        server.give_up_instructions();
        let said = String::from_utf8_lossy(&self.output.tail(600)).trim_end().to_owned();
        let (timeline, went_as_planned) = (timeline::of(server.tree.entries()), server.tree.chooser.went_as_planned());
        simulator.supervisor.clear();
        Ok((
            Observation { main, check, went_as_planned, timeline, said, complaints: server.complaints },
            server.tree.chooser,
        ))
    }
}

/// The subject for a case that names its own program.
pub fn subject(schedule: &Schedule) -> Subject<Cgroups> {
    let answer = |case: &Case| {
        let Input::Schedule(schedule) = &case.0 else {
            return Ok(Response::Skipped("the case names no program".into()));
        };
        let (seen, _) = on_own_thread(|| {
            keep_to_one_core(rustix::thread::sched_getcpu(), 0);
            Runner::start(schedule)?.run(Chooser::new(schedule.faults.clone(), Vec::new()), Keeping::Timeline)
        })?;
        Ok(Response::Answer(Answer(Evidence::Observation(seen))))
    };
    Subject {
        spec: Some("command".into()),
        ..Subject::driven(schedule.job.name(), Driver::Contained(Box::new(move || Box::new(answer))))
    }
}

/// A search for the faults and races that make a program fail.
#[must_use = "a search does nothing until `assert_clean` or `run` is called"]
pub struct Explore {
    schedule: Schedule,
    faults: Vec<String>,
    depth: usize,
    pub(crate) settings: Settings,
    baseline: Option<PathBuf>,
    save: PathBuf,
    cannot_be_saved: bool,
}

impl Explore {
    pub(crate) fn new(job: Job, timeout: Option<Duration>, cannot_be_saved: bool) -> Self {
        let timeout_ms = timeout.unwrap_or(DEFAULT_TIMEOUT).as_millis().try_into().unwrap_or(u64::MAX);
        Self {
            schedule: Schedule { job, allowed_exits: vec![0], timeout_ms, faults: Vec::new() },
            faults: FAULTS.iter().copied().map(String::from).collect(),
            depth: DEFAULT_DEPTH,
            settings: Settings::default(),
            baseline: None,
            save: DEFAULT_SAVE_FOLDER.into(),
            cannot_be_saved,
        }
    }

    /// Chooses the faults by name. The default is all of them.
    pub fn faults(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { faults: names.into_iter().map(Into::into).collect(), ..self }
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
        self.settings.jobs = jobs.try_into().unwrap_or(std::num::NonZeroUsize::MIN);
        self
    }

    /// Treats the findings of an earlier JSON result as known.
    pub fn baseline(self, result: impl Into<PathBuf>) -> Self {
        Self { baseline: Some(result.into()), ..self }
    }

    /// Sets where [`Self::assert_clean`] saves cases. The default is `understudy-findings`.
    pub fn save(self, folder: impl Into<PathBuf>) -> Self {
        Self { save: folder.into(), ..self }
    }

    /// Runs the search in a test.
    ///
    /// # Panics
    ///
    /// As [`Check::assert_clean`](crate::Check::assert_clean) does.
    #[track_caller]
    pub fn assert_clean(self) {
        let folder = self.save.clone();
        conclude_test(self.run(), &folder);
    }

    /// Runs the search, and saves nothing.
    pub fn run(mut self) -> Result<Report> {
        if self.cannot_be_saved {
            return Err(Error::new(
                "a saved schedule cannot hold a prepared cgroupfs or an input; use `setup` and a file",
            ));
        }
        if let Some(path) = &self.baseline {
            self.settings.baseline = Baseline::read(path)?;
        }
        let faults =
            self.faults.iter().map(|name| fault_named(name)).collect::<Result<Vec<_>, _>>().map_err(Error::new)?;
        let (started, subject) = (Instant::now(), subject(&self.schedule));
        let mut run = Run::new(Cgroups::NAME, &subject.name, "", subject.spec.clone());
        match self.search(&faults, &subject, &mut run) {
            Err(error) if error.is_not_ready() => run.incomplete.push(error.to_string()),
            result => result?,
        }
        (run.complete, run.seconds) = (run.incomplete.is_empty(), Run::seconds_since(started));
        Ok(Report::new(vec![run]))
    }

    fn search(&self, faults: &[&'static str], subject: &Subject<Cgroups>, run: &mut Run) -> Result<()> {
        let complaints = std::sync::Mutex::new(std::collections::BTreeSet::new());
        let start = || {
            let (mut runner, complaints) = (Runner::start(&self.schedule)?, &complaints);
            Ok(move |chooser| {
                let (seen, chooser) = runner.run(chooser, Keeping::None)?;
                let violation = Schedule { faults: chooser.taken.clone(), ..self.schedule.clone() }.judge(&seen);
                complaints
                    .lock()
                    .expect("nothing panics with it")
                    .extend(seen.complaints.into_iter().filter(|_| chooser.taken.is_empty()));
                Ok(Trial {
                    chooser,
                    failure: violation.map(|violation| (violation.rule.name, violation.cause.into_owned())),
                })
            })
        };
        let mut found = Explorer { start, faults, depth: self.depth, settings: &self.settings }.explore()?;
        for failure in std::mem::take(&mut found.failures) {
            let case = Case(Input::Schedule(Schedule { faults: failure.schedule, ..self.schedule.clone() }));
            let settings = Settings { show_progress: false, ..self.settings.clone() };
            match settings
                .judge(subject, &[case], Tolerance::None)?
                .findings
                .pop()
                .filter(|again| again.rule == failure.rule)
            {
                Some(finding) => run.findings.push(finding.seen_in(failure.count)),
                None => found.note_straying(),
            }
        }
        run.warnings = complaints.into_inner().expect("nothing panics with it").into_iter().collect();
        let repeats = !found.incomplete.iter().any(|reason| reason == DOES_NOT_REPEAT);
        (run.cases, run.exhaustive, run.incomplete) = (found.runs, found.is_exhaustive && repeats, found.incomplete);
        Ok(())
    }
}
