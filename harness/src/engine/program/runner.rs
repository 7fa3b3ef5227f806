//! Runs a program under virtual time, with the faults of a schedule.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use understudy_sim::choices::Chooser;
use understudy_sim::journal::Keeping;

use super::schedule::End;
use super::{Capture, Limits, Manner, Observation, Part, Record, Schedule, Stop, Surroundings};
use crate::engine::threads::{keep_to_one_core, on_own_thread};
use crate::engine::{Driver, Response, Subject, Suite};
use crate::error::{Context, Error, Result};

const VIRTUAL_TIME_MAX: Duration = Duration::from_secs(24 * 3600);
const CALLS_MAX: u64 = 100_000;

/// Runs one job again and again, on the thread that made it.
pub struct Runner<'a, W: Surroundings> {
    schedule: &'a Schedule<W>,
    simulator: W::Simulator,
    output: Capture,
    temporary: tempfile::TempDir,
}

impl<'a, W: Surroundings> Runner<'a, W> {
    pub fn start(schedule: &'a Schedule<W>) -> Result<Self> {
        let (output, temporary) = (
            Capture::new()?,
            tempfile::Builder::new().prefix("understudy-run-").tempdir(),
        );
        let temporary = temporary.context("cannot make a temporary folder")?;
        let programs = schedule.job.programs(
            [
                Capture::new()?.stream()?,
                output.stream()?,
                output.stream()?,
            ],
            Some(temporary.path()),
        )?;
        let simulator = schedule
            .job
            .surroundings
            .start(&programs, true)
            .map_err(Error::not_ready)?;
        Ok(Self {
            schedule,
            simulator,
            output,
            temporary,
        })
    }

    pub fn run(&mut self, chooser: Chooser, keeping: Keeping) -> Result<(Observation, Chooser)> {
        let (job, manner) = (
            &self.schedule.job,
            Manner {
                virtual_time: true,
                keeping,
                prints: false,
            },
        );
        let mut server = job.surroundings.boot(&mut self.simulator, chooser, manner);
        let supervisor = W::supervisor(&mut self.simulator);
        self.output.refill(b"")?;
        for entry in std::fs::read_dir(&self.temporary)
            .into_iter()
            .flatten()
            .flatten()
        {
            _ = std::fs::remove_file(entry.path())
                .or_else(|_| std::fs::remove_dir_all(entry.path()));
        }
        let timeout = Duration::from_millis(self.schedule.timeout_ms);
        let limits = Limits {
            timeout,
            captures: &[&self.output],
            endless: Some((VIRTUAL_TIME_MAX, CALLS_MAX)),
        };
        job.prepare(supervisor, &mut server, &limits)?;
        let calls_before = W::calls(&server);
        let mut run = |part: Part, server: &mut W::Server| match job
            .run(part, supervisor, server, &limits)?
        {
            Err(stop @ Stop::Interrupted(_)) => Err(Error::not_ready(format!("the search {stop}"))),
            Err(stop) => Ok(End::Stopped(stop)),
            Ok(status) => Ok(status
                .code()
                .map_or_else(|| End::Signal(status.signal().unwrap_or(0)), End::Exit)),
        };
        let main = run(Part::Main, &mut server)?;
        let is_idle = W::calls(&server) == calls_before;
        let claims_success = matches!(main, End::Exit(status) if self.schedule.allows(status));
        let check = (claims_success && job.check.is_some())
            .then(|| run(Part::Check, &mut server))
            .transpose()?;
        let said = String::from_utf8_lossy(&self.output.tail(600))
            .trim_end()
            .replace(&*self.temporary.path().to_string_lossy(), "$TMPDIR");
        let Record {
            chooser,
            timeline,
            state,
            mistakes,
            mut complaints,
            warnings,
            unsupported,
        } = W::record(server, &said);
        complaints.extend(is_idle.then(|| {
            format!(
                "the program made no call on {}, so it could meet no fault",
                W::CALLEE
            )
        }));
        supervisor.clear();
        let went_as_planned = chooser.went_as_planned();
        Ok((
            Observation {
                main,
                check,
                went_as_planned,
                timeline,
                state,
                said,
                mistakes,
                complaints,
                warnings,
                unsupported,
            },
            chooser,
        ))
    }
}

/// The subject for a case that names its own program.
pub fn subject<W: Surroundings>(schedule: &Schedule<W>) -> Subject<W::Suite> {
    let answer = |case: &<W::Suite as Suite>::Case| {
        let Some(schedule) = W::schedule(case) else {
            return Ok(Response::Skipped("the case names no program".into()));
        };
        let (seen, _) = on_own_thread(|| {
            keep_to_one_core(rustix::thread::sched_getcpu(), 0);
            Runner::start(schedule)?.run(
                Chooser::new(schedule.faults.clone(), Vec::new()),
                Keeping::Timeline,
            )
        })?;
        Ok(Response::Answer(W::answer(seen)))
    };
    Subject {
        spec: Some("command".into()),
        ..Subject::driven(
            schedule.job.name(),
            Driver::Contained(Box::new(move || Box::new(answer))),
        )
    }
}
