//! Runs a program under virtual time, with the faults of a schedule.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use understudy_sim::cgroup::{Keeping, Server, Setting, Simulator};
use understudy_sim::choices::Chooser;

use super::job::{Limits, Part, Stop, on_own_thread};
use super::schedule::{End, Observation, Schedule};
use super::{Capture, timeline};
use crate::cgroup::case::{Evidence, Input};
use crate::cgroup::{Answer, Case, Cgroups};
use crate::engine::explore::keep_to_one_core;
use crate::engine::{Driver, Response, Subject};
use crate::error::{Context, Error, Result};

const VIRTUAL_TIME_MAX: Duration = Duration::from_secs(24 * 3600);
const CALLS_MAX: u64 = 100_000;

/// Runs one job again and again, on the thread that made it.
pub struct Runner<'a> {
    schedule: &'a Schedule,
    simulator: Simulator,
    setting: Setting,
    output: Capture,
    temporary: tempfile::TempDir,
}

impl<'a> Runner<'a> {
    pub fn start(schedule: &'a Schedule) -> Result<Self> {
        let (output, temporary) = (Capture::new()?, tempfile::Builder::new().prefix("understudy-run-").tempdir());
        let temporary = temporary.context("cannot make a temporary folder")?;
        let programs = schedule
            .job
            .programs([Capture::new()?.stream()?, output.stream()?, output.stream()?], Some(temporary.path()))?;
        let simulator = Simulator::start(&programs, true).map_err(Error::not_ready)?;
        Ok(Self { schedule, simulator, setting: schedule.job.setting(None, true), output, temporary })
    }

    pub fn run(&mut self, chooser: Chooser, keeping: Keeping) -> Result<(Observation, Chooser)> {
        let (job, simulator) = (&self.schedule.job, &mut self.simulator);
        let mut server = simulator.boot(&self.setting, chooser, keeping);
        self.output.refill(b"")?;
        for entry in std::fs::read_dir(&self.temporary).into_iter().flatten().flatten() {
            _ = std::fs::remove_file(entry.path()).or_else(|_| std::fs::remove_dir_all(entry.path()));
        }
        let timeout = Duration::from_millis(self.schedule.timeout_ms);
        let limits = Limits { timeout, captures: &[&self.output], endless: Some((VIRTUAL_TIME_MAX, CALLS_MAX)) };
        job.prepare(simulator, &mut server, &limits)?;
        let calls_before = server.tree.calls;
        let mut run = |part: Part, server: &mut Server| {
            server.tree.allow_faults(part == Part::Main);
            match job.run(part, simulator, server, &limits)? {
                Err(stop @ Stop::Interrupted(_)) => Err(Error::not_ready(format!("the search {stop}"))),
                Err(stop) => Ok(End::Stopped(stop)),
                Ok(status) => Ok(status.code().map_or_else(|| End::Signal(status.signal().unwrap_or(0)), End::Exit)),
            }
        };
        let main = run(Part::Main, &mut server)?;
        if server.tree.calls == calls_before {
            server.complaints.push("the program made no call on a cgroup, so it could meet no fault".into());
        }
        let claims_success = matches!(main, End::Exit(status) if self.schedule.allows(status));
        let check = (claims_success && job.check.is_some()).then(|| run(Part::Check, &mut server)).transpose()?;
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
