//! When a run is worth a snapshot, and which snapshot a schedule can start from.
//!
//! A worker keeps two: one from before the program's first call, and one from shortly before the last fault of a recent
//! schedule. Schedules come in the order of their last faults, so the next one can usually start there too.

use std::num::NonZeroUsize;
use std::time::Duration;

use understudy_model::machine::Chooser;
use understudy_sim::process::{Obstacle, Snapshot, Supervisor, Turn};

use super::{Capture, Surroundings};
use crate::report::Run;

/// A snapshot costs about as much as so many calls.
const CALLS_PER_SNAPSHOT: u64 = 24;
/// Repeating fewer system calls than this is not worth a mention.
const SYSTEM_CALLS_WORTH_A_MENTION: u64 = 20;
const OUTPUT_LEN_MAX: u64 = 1 << 20;
const WAS_SLOW: &str = "the search was slow";
/// What snapshots should make of the rate of a Python program's fresh runs.
const PYTHON_SPEED_UP: f64 = 10.0;

/// A run that has been stopped in its main program.
pub struct Resumable<W: Surroundings> {
    pub machine: Snapshot,
    pub server: W::Server,
    pub output: Vec<u8>,
    /// How many calls the set-up has made.
    pub calls_before: u64,
}

pub struct Snapshots<W: Surroundings> {
    first: Option<Resumable<W>>,
    latest: Option<Resumable<W>>,
    /// Whether a run has come to the program's first call, so that `first` is as late as it can be.
    has_tried_first: bool,
    has_given_up: bool,
    /// Why the first is not from just before that call.
    obstacle: Option<Obstacle>,
    /// The present run's number of calls when a snapshot was last tried or resumed.
    tried_at: u64,
    /// How many system calls come before the snapshot at the first birth. It is zero if none could be taken there.
    system_calls_at_first: Option<u64>,
}

impl<W: Surroundings> Default for Snapshots<W> {
    fn default() -> Self {
        Self {
            first: None,
            latest: None,
            has_tried_first: false,
            has_given_up: false,
            obstacle: None,
            tried_at: 0,
            system_calls_at_first: None,
        }
    }
}

impl<W: Surroundings> Snapshots<W> {
    /// The latest from which a run can go on with this chooser.
    pub fn best_for(&mut self, chooser: &Chooser) -> Option<&Resumable<W>> {
        let fits =
            |snapshot: &&Resumable<W>| chooser.can_take_over_from(W::chooser(&snapshot.server));
        let best = [&self.latest, &self.first].into_iter().flatten().find(fits);
        self.tried_at = best.map_or(0, |snapshot| W::calls(&snapshot.server));
        best
    }

    /// Says why runs are slow, if they are.
    pub fn warning(&self) -> Option<String> {
        let reason = match self.obstacle? {
            Obstacle::NoPidNamespace => "this host gives it no pid namespace".into(),
            Obstacle::Children => "it has child processes by then".into(),
            Obstacle::Program(deed) => format!("by then it {deed}"),
        };
        Some(format!(
            "{WAS_SLOW}: the program could not be resumed from a snapshot at its first call on {}, because {reason}",
            W::CALLEE
        ))
    }

    /// Whether the machine should pause before its next turn.
    pub fn want_pause(&self, server: &W::Server) -> bool {
        let is_worthwhile = || {
            W::calls(server) >= self.tried_at + CALLS_PER_SNAPSHOT
                && W::chooser(server).is_near_last_fault()
        };
        !self.has_given_up && (!self.has_tried_first || is_worthwhile())
    }

    /// For a machine that has paused before a turn.
    pub fn look(
        &mut self,
        turn: Turn,
        supervisor: &mut Supervisor,
        server: &W::Server,
        output: &Capture,
        calls_before: u64,
    ) {
        if !self.want_pause(server) {
            return;
        }
        let calls = W::calls(server);
        let is_first = !self.has_tried_first;
        let has_met_fault = !W::chooser(server).made().is_empty();
        if is_first
            && (has_met_fault || (turn == Turn::Birth && self.system_calls_at_first.is_some()))
        {
            return;
        }
        self.tried_at = calls;
        // A later one must need the same files as the first, if any.
        if !is_first
            && supervisor.file_changes()
                != self
                    .first
                    .as_ref()
                    .map_or(0, |first| first.machine.file_changes())
        {
            return;
        }
        let taken = take(supervisor, server, output, calls_before);
        if !is_first {
            self.latest = taken.ok().or(self.latest.take());
            return;
        }
        let repeated = supervisor.system_calls() - self.system_calls_at_first.unwrap_or(0);
        if turn == Turn::Call {
            self.has_tried_first = true;
            self.obstacle = taken.as_ref().err().copied();
            self.obstacle.take_if(|obstacle| {
                *obstacle == Obstacle::Children && repeated < SYSTEM_CALLS_WORTH_A_MENTION
            });
        }
        if turn == Turn::Birth {
            self.system_calls_at_first = Some(if taken.is_ok() {
                supervisor.system_calls()
            } else {
                0
            });
        }
        self.first = taken.ok().or(self.first.take());
    }

    /// A lock belongs to an open file, and so would outlast the run that took it.
    pub fn forget_those_with_files_open(&mut self) {
        if [&self.first, &self.latest]
            .into_iter()
            .flatten()
            .any(|snapshot| snapshot.machine.has_files_open())
        {
            self.give_up(Obstacle::Program("has a file open, and later takes a lock"));
        }
    }

    /// For the end of a run. A snapshot that needs files as they were is lost once a run has changed one.
    pub fn check_files(&mut self, file_changes: u64) {
        let is_lost = |snapshot: &mut Resumable<W>| {
            (1..file_changes).contains(&snapshot.machine.file_changes())
        };
        self.latest.take_if(is_lost);
        if self.first.take_if(is_lost).is_some() {
            self.give_up(Obstacle::Program(
                "or its set-up has changed a file, and it changes one later too",
            ));
        }
    }

    /// For before the files of earlier runs are removed.
    pub fn forget_those_that_need_files(&mut self) {
        let needs_files = |snapshot: &mut Resumable<W>| snapshot.machine.file_changes() > 0;
        self.latest.take_if(needs_files);
        if self.first.take_if(needs_files).is_some() {
            *self = Self::default();
        }
    }

    /// Keeps none from now on.
    pub fn give_up(&mut self, obstacle: Obstacle) {
        *self = Self {
            has_tried_first: true,
            has_given_up: true,
            obstacle: Some(obstacle),
            ..Self::default()
        };
    }
}

/// For a search that has had its snapshots, and has still gained little.
pub fn warn_if_python_was_slow(run: &mut Run, fresh_run: Duration, jobs: NonZeroUsize) {
    let afresh = fresh_run.as_secs_f64() * run.cases as f64 / jobs.get() as f64;
    let has_reason = run.warnings.iter().any(|one| one.starts_with(WAS_SLOW));
    if run.cases > 1 && !has_reason && run.seconds * PYTHON_SPEED_UP > afresh {
        run.warnings.push(format!(
            "{WAS_SLOW}: a snapshot saves only the time before the program's first call, so each run still has \
             Python's shutdown and any later import, and the first few runs and each finding need a fresh start"
        ));
    }
}

fn take<W: Surroundings>(
    supervisor: &mut Supervisor,
    server: &W::Server,
    output: &Capture,
    calls_before: u64,
) -> Result<Resumable<W>, Obstacle> {
    if output.len() > OUTPUT_LEN_MAX {
        return Err(Obstacle::Program("has written more than 1 MiB"));
    }
    let server = W::copy(server).map_err(Obstacle::Program)?;
    Ok(Resumable {
        machine: supervisor.snapshot()?,
        server,
        output: output.tail(OUTPUT_LEN_MAX),
        calls_before,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn python_gets_one_warning_below_ten_times_the_rate_of_fresh_runs() {
        for (seconds, jobs, count) in [(9.0, 1, 0), (11.0, 1, 1), (9.0, 2, 1)] {
            let mut run = Run {
                cases: 100,
                seconds,
                ..Run::default()
            };
            for _ in 0..2 {
                warn_if_python_was_slow(&mut run, Duration::from_secs(1), jobs.try_into().unwrap());
                assert_eq!(run.warnings.len(), count);
            }
        }
    }
}
