//! Runs a program on the deterministic machine, with the faults of a schedule.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use understudy_model::machine::Chooser;
use understudy_model::machine::journal::Keeping;
use understudy_model::machine::scheduler::Replay;
use understudy_sim::process::{Execution, Obstacle, Program, Question, Service, Supervisor};

use super::job::Start;
use super::observation::End;
use super::pruning::Pruner;
use super::snapshots::Snapshots;
use super::{Capture, Limits, Manner, Observation, Part, Schedule, Stop, Surroundings};
use crate::engine::death::SHELL_SIGNAL_BASE;
use crate::engine::host;
use crate::error::{Context, Error, Result};

const VIRTUAL_TIME_MAX: Duration = Duration::from_secs(24 * 3600);
const CALLS_MAX: u64 = 100_000;

/// Why a run is made.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// To judge it, and to take snapshots for later runs.
    Search,
    Judge,
}

/// A run whose set-up is over.
struct Prepared<W: Surroundings> {
    server: W::Server,
    start: Start,
    /// How many calls the set-up has made.
    calls_before: u64,
}

/// Runs one job again and again, on the thread that made it.
pub struct Runner<'a, W: Surroundings> {
    schedule: &'a Schedule<W>,
    /// Its processes must end before the simulator's.
    snapshots: Snapshots<W>,
    /// `None` if it could not be started again.
    simulator: Option<W::Simulator>,
    programs: [Program; 3],
    is_varied: bool,
    /// What is not modelled, and the program does without when it has no faults. `None` until that has been run.
    harmless_doubts: Option<Vec<String>>,
    output: Capture,
    temporary: tempfile::TempDir,
}

impl<'a, W: Surroundings> Runner<'a, W> {
    pub fn start(schedule: &'a Schedule<W>) -> Result<Self> {
        let output = Capture::new()?;
        let temporary = tempfile::Builder::new().prefix("understudy-run-").tempdir();
        let temporary = temporary.context("cannot make a temporary folder")?;
        let streams = [
            Capture::new()?.stream()?,
            output.stream()?,
            output.stream()?,
        ];
        let programs = schedule.job.programs(streams, Some(temporary.path()))?;
        let simulator = schedule
            .job
            .surroundings
            .start(&programs, Execution::Deterministic);
        Ok(Self {
            schedule,
            snapshots: Snapshots::default(),
            simulator: Some(simulator.map_err(Error::not_ready_because)?),
            programs,
            is_varied: false,
            harmless_doubts: None,
            output,
            temporary,
        })
    }

    /// Starts from a snapshot where it can.
    pub fn run(&mut self, chooser: Chooser, pruner: Option<Pruner>) -> Result<Observation> {
        let prepared = match self.resume(&chooser)? {
            Some(prepared) => prepared,
            None => self.boot(chooser, Keeping::None)?,
        };
        let mut seen = self.finish(prepared, Purpose::Search, pruner)?;
        seen.warnings.extend(self.snapshots.warning());
        Ok(seen)
    }

    pub fn run_afresh(&mut self, chooser: Chooser) -> Result<Observation> {
        let prepared = self.boot(chooser, Keeping::None)?;
        self.finish(prepared, Purpose::Judge, None)
    }

    /// A run with other pids, another date and other random bytes than every other has.
    pub fn run_varied(&mut self, chooser: Chooser) -> Result<Observation> {
        self.is_varied = true;
        W::supervisor(running(&mut self.simulator)?).set_varied(true);
        let seen = self.run_afresh(chooser);
        self.is_varied = false;
        W::supervisor(running(&mut self.simulator)?).set_varied(false);
        seen
    }

    /// A run that keeps what a finding shows.
    pub fn run_to_explain(&mut self, chooser: Chooser) -> Result<Observation> {
        let prepared = self.boot(chooser, Keeping::Timeline)?;
        W::supervisor(running(&mut self.simulator)?).copy_stacks();
        self.finish(prepared, Purpose::Judge, None)
    }

    /// Returns what an interpreter says when it is asked where it is.
    pub fn ask(&mut self, chooser: Chooser, question: Question) -> Result<String> {
        let mut server = self.boot(chooser, Keeping::None)?.server;
        let supervisor = W::supervisor(running(&mut self.simulator)?);
        supervisor.ask(question);
        end(self.schedule.job.run(
            Part::Main,
            supervisor,
            &mut server,
            &limits(self.schedule, &[&self.output]),
        )?)?;
        Ok(String::from_utf8_lossy(&supervisor.take_answer()).into_owned())
    }

    /// Starts the simulator again if a run has left it mounts, or files in its `/run`, which the next would find.
    fn discard_leftovers(&mut self) -> Result<()> {
        if !W::supervisor(running(&mut self.simulator)?).has_leftovers() {
            return Ok(());
        }
        self.snapshots.give_up(Obstacle::Program(
            "mounts something, or leaves files in /run",
        ));
        // Two on one thread would take each other's events.
        self.simulator = None;
        let surroundings = &self.schedule.job.surroundings;
        let simulator = surroundings.start(&self.programs, Execution::Deterministic);
        self.simulator = Some(simulator.map_err(Error::not_ready_because)?);
        if self.is_varied {
            W::supervisor(running(&mut self.simulator)?).set_varied(true);
        }
        Ok(())
    }

    fn boot(&mut self, chooser: Chooser, keeping: Keeping) -> Result<Prepared<W>> {
        self.discard_leftovers()?;
        let job = &self.schedule.job;
        let manner = Manner {
            execution: Execution::Deterministic,
            keeping,
            prints: false,
        };
        let mut server = job
            .surroundings
            .boot(running(&mut self.simulator)?, chooser, manner);
        self.snapshots.forget_those_that_need_files();
        self.clear_files();
        self.output.refill(b"")?;
        let supervisor = W::supervisor(running(&mut self.simulator)?);
        job.prepare(
            supervisor,
            &mut server,
            &limits(self.schedule, &[&self.output]),
        )?;
        self.output.refill(b"")?;
        Ok(Prepared {
            calls_before: W::calls(&server),
            server,
            start: Start::Beginning(Part::Main),
        })
    }

    fn resume(&mut self, chooser: &Chooser) -> Result<Option<Prepared<W>>> {
        self.discard_leftovers()?;
        let Some(snapshot) = self.snapshots.best_for(chooser) else {
            return Ok(None);
        };
        let restored = W::supervisor(running(&mut self.simulator)?).restore(&snapshot.machine);
        let (Ok(()), Ok(mut server)) = (restored, W::copy(&snapshot.server)) else {
            self.snapshots
                .give_up(Obstacle::Program("cannot be forked, or kills its copies"));
            return Ok(None);
        };
        server.chooser().hand_over_to(chooser.clone());
        let (output, calls_before) = (snapshot.output.clone(), snapshot.calls_before);
        if snapshot.machine.file_changes() == 0 {
            self.clear_files();
        }
        self.output.refill(&output)?;
        Ok(Some(Prepared {
            server,
            start: Start::Snapshot,
            calls_before,
        }))
    }

    fn finish(
        &mut self,
        prepared: Prepared<W>,
        purpose: Purpose,
        mut pruner: Option<Pruner>,
    ) -> Result<Observation> {
        let Prepared {
            mut server,
            start,
            calls_before,
        } = prepared;
        let job = &self.schedule.job;
        let supervisor = W::supervisor(running(&mut self.simulator)?);
        let captures = [&self.output];
        let limits = limits(self.schedule, &captures);
        let after_event = |supervisor: &mut Supervisor, server: &mut W::Server| {
            if purpose != Purpose::Search {
                return None;
            }
            let Some(turn) = supervisor.pending_turn() else {
                let wants_state = pruner
                    .as_ref()
                    .is_some_and(|pruner| pruner.wants_pause::<W>(server));
                supervisor.pause_at_turns(wants_state || self.snapshots.want_pause(server));
                return None;
            };
            self.snapshots
                .look(turn, supervisor, server, &self.output, calls_before);
            pruner
                .as_mut()?
                .look::<W>(supervisor, server)
                .then_some(Stop::Pruned)
        };
        let main = end(job.run_from(start, supervisor, &mut server, &limits, after_event)?)?;
        let clock_uses = supervisor.clock_uses();
        supervisor.pause_at_turns(false);
        let stacks = supervisor.take_stacks();
        let faults = W::chooser(&server).made().to_vec();
        let has_made_calls = W::calls(&server) > calls_before || !faults.is_empty();
        let claims_success =
            matches!(main, End::Exit(status) if self.schedule.claims_success(&faults, status));
        let mut check = None;
        if claims_success && job.check.is_some() {
            check = Some(end(job.run(
                Part::Check,
                supervisor,
                &mut server,
                &limits,
            )?)?);
        }
        let said = String::from_utf8_lossy(&self.output.tail(600))
            .trim_end()
            .replace(&*self.temporary.path().to_string_lossy(), "$TMPDIR");
        let record = W::record(server, supervisor.proc_fs(), &said);
        let caveats = supervisor.caveats();
        if supervisor.has_locked_files() {
            self.snapshots.forget_those_with_files_open();
        }
        self.snapshots.check_files(supervisor.file_changes());
        supervisor.clear();

        if let Some(mut pruner) = pruner.take_if(|_| main == End::Stopped(Stop::Pruned))
            && let Some(ending) = pruner.take_foreseen()
        {
            let seen = ending.observation(record.decisions);
            pruner.learn(&seen, clock_uses);
            return Ok(seen);
        }
        if !claims_success || check.as_ref().is_some_and(|check| *check != End::Exit(0)) {
            self.rule_out_the_host(&main, claims_success || has_made_calls)?;
            // After a fault, it may be the simulated memory that has run out.
            if faults.is_empty() {
                host::require_no_limit_behind_words(&said).context("the program has ended")?;
            }
        }
        let mut seen = Observation {
            main,
            check,
            decisions: record.decisions,
            has_made_calls,
            timeline: record.timeline,
            state: record.state,
            stacks,
            fault_traces: record.fault_traces,
            files: record.files,
            shortcoming: record.shortcoming,
            has_python: record.has_python,
            said,
            mistakes: record.mistakes,
            complaints: record.complaints,
            warnings: record.warnings,
            unsupported: record.unsupported,
        };
        let has_failed = !self.schedule.ends_well(&seen);
        if faults.is_empty() && self.harmless_doubts.is_none() {
            self.harmless_doubts = Some(if has_failed {
                Vec::new()
            } else {
                record.doubts.clone()
            });
        }
        if has_failed {
            seen.unsupported
                .extend(self.possible_causes(record.doubts)?);
        }
        // A known ending has no room for either.
        if let Some(pruner) = pruner.filter(|_| caveats.is_empty() && seen.unsupported.is_empty()) {
            pruner.learn(&seen, clock_uses);
        }
        for caveat in caveats {
            if !caveat.casts_doubt() {
                seen.warnings.push(caveat.to_string());
            } else if has_failed {
                seen.unsupported.push(caveat.to_string());
            }
        }
        Ok(seen)
    }

    /// Those doubts of a failed run that may be why it has failed.
    fn possible_causes(&mut self, mut doubts: Vec<String>) -> Result<Vec<String>> {
        if !doubts.is_empty() && self.harmless_doubts.is_none() {
            self.run_afresh(Chooser::new(Replay::default()))?;
        }
        let harmless = self.harmless_doubts.as_deref().unwrap_or_default();
        doubts.retain(|doubt| !harmless.contains(doubt));
        let explain = |doubt| format!("a run or its check has failed, perhaps because {doubt}");
        Ok(doubts.iter().map(explain).collect())
    }

    fn clear_files(&self) {
        for entry in std::fs::read_dir(&self.temporary)
            .into_iter()
            .flatten()
            .flatten()
        {
            if std::fs::remove_file(entry.path()).is_err() {
                // What cannot be removed shows as a run that does not repeat itself.
                let _ = std::fs::remove_dir_all(entry.path());
            }
        }
    }

    /// For a run that has failed.
    fn rule_out_the_host(&self, main: &End, has_started: bool) -> Result<()> {
        host::require_room_in(self.temporary.path())?;
        let signal = match main {
            End::Signal(signal) => *signal,
            End::Exit(status) => status - SHELL_SIGNAL_BASE,
            End::Stopped(_) => return Ok(()),
        };
        host::require_no_limit_behind(signal).context("the program has ended")?;
        if !has_started {
            host::require_unlimited_address_space("the program fails before its first call")?;
        }
        Ok(())
    }
}

fn running<S>(simulator: &mut Option<S>) -> Result<&mut S> {
    simulator
        .as_mut()
        .ok_or_else(|| Error::not_ready("the simulator could not be started again"))
}

fn limits<'a, W>(schedule: &Schedule<W>, captures: &'a [&'a Capture]) -> Limits<'a> {
    Limits {
        timeout: Duration::from_millis(schedule.timeout_ms),
        captures,
        endless: Some((VIRTUAL_TIME_MAX, CALLS_MAX)),
    }
}

fn end(ending: Result<ExitStatus, Stop>) -> Result<End> {
    match ending {
        Err(stop @ Stop::Interrupted(_)) => Err(Error::not_ready(format!("the search {stop}"))),
        Err(stop) => Ok(End::Stopped(stop)),
        Ok(status) => match status.code() {
            Some(code) => Ok(End::Exit(code)),
            None => Ok(End::Signal(status.signal().unwrap_or(0))),
        },
    }
}
