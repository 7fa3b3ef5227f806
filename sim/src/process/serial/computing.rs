//! Tasks that run for long without a call.
//!
//! One that computes is waited for, and takes no virtual time. One that is shown to spin waits like any other task. Only if
//! it does neither within a second of CPU time is it set aside, and the clock then keeps pace with its CPU time.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::time::Duration;

use understudy_model::machine::fingerprint;
use understudy_model::machine::run_queue::Lane;

use super::caveat::Caveat;
use super::spin::{self, Probe};
use super::tasks::{Position, State};
use super::{Executor, Machine};
use crate::process::tracer::Tracer;
use crate::process::{Pid, Service};

const SILENCE_MAX: Duration = Duration::from_secs(1);
/// Somebody who reads counters of CPU time would miss so much.
const NOTABLE_COMPUTATION: Duration = Duration::from_millis(20);
/// After how much silence a task is looked at, and for how many instructions. A look takes a part of the time before it.
const PROBES: [(Duration, usize); 4] = [
    (Duration::from_millis(1), 32),
    (Duration::from_millis(16), 512),
    (Duration::from_millis(128), 4096),
    (SILENCE_MAX, 4096),
];

/// The running task's present stretch without an event.
#[derive(Clone, Copy)]
struct Silence {
    /// Its process's CPU time at the first tick.
    start: Duration,
    probes_made: usize,
}

#[derive(Clone, Default)]
pub struct Computations {
    /// A task that does this much without waiting is taken to go on for ever.
    pub patience: Duration,
    /// Whether a task has computed for a while, in no virtual time.
    pub has_taken_no_time: bool,
    silence: Option<Silence>,
    /// With the number of instructions in which each has been seen to come round.
    spinners: BTreeMap<Pid, usize>,
    /// Counts the times that a task has run its own code.
    progress: u64,
    spinners_checked_at: u64,
    everybody_tried_at: u64,
    /// The CPU time of tasks that have been set aside, which the clock has yet to follow.
    credit: Duration,
    /// The progress when the clock last jumped past tasks that go on for ever.
    jumped_at: u64,
    /// The tasks that have been set aside in any run, each with its last call. They are not waited for a second time.
    known_to_be_long: HashSet<u64>,
}

impl Computations {
    /// Takes over which tasks an earlier run has found to compute for long.
    pub fn learn_from(&mut self, earlier: &Self) {
        self.known_to_be_long.clone_from(&earlier.known_to_be_long);
    }

    pub fn end_silence(&mut self) {
        self.silence = None;
    }

    pub fn note_progress(&mut self) {
        self.progress += 1;
    }

    pub fn has_spinners(&self) -> bool {
        !self.spinners.is_empty()
    }

    pub fn spinners(&self) -> impl Iterator<Item = Pid> {
        self.spinners.keys().copied()
    }

    pub fn take_spin(&mut self, pid: Pid) -> Option<usize> {
        self.spinners.remove(&pid)
    }
}

impl Machine {
    /// Has the spinning tasks look again if anybody has run since. Says whether there were any.
    pub(super) fn recheck_spinners(&mut self) -> bool {
        let computations = &mut self.computations;
        if computations.spinners_checked_at == computations.progress {
            return false;
        }
        computations.spinners_checked_at = computations.progress;
        for pid in computations.spinners.keys() {
            self.tasks.wake(*pid);
        }
        computations.has_spinners()
    }

    /// The last thing before a deadlock, since a signal may have come from the host. Says whether there is any hope.
    pub(super) fn try_everybody(&mut self) -> bool {
        let computations = &mut self.computations;
        let is_running = |pid: &Pid| !self.tasks[*pid].is_frozen;
        // They run on until the timeout.
        if let Some(pid) = computations.spinners.keys().copied().find(is_running) {
            computations.spinners.remove(&pid);
            self.tasks.wake(pid);
            return true;
        }
        if computations.everybody_tried_at == computations.progress {
            return false;
        }
        computations.everybody_tried_at = computations.progress;
        for pid in self.tasks.all() {
            self.tasks.signal_thread(pid);
        }
        true
    }

    /// Whether the busy tasks have done enough for the clock to move to this time.
    pub(super) fn have_busy_tasks_reached(&mut self, time: Duration) -> bool {
        let gap = time.saturating_sub(self.clock.now());
        let computations = &mut self.computations;
        if !computations.credit.is_zero() && computations.credit >= gap {
            computations.credit -= gap;
            self.caveats.insert(Caveat::LongComputation);
            return true;
        }
        let mut busy = self.tasks.queue.tasks_in(Lane::Busy);
        let are_endless = busy.all(|pid| self.tasks[pid].effort.total() > computations.patience);
        if are_endless && computations.jumped_at != computations.progress {
            computations.jumped_at = computations.progress;
            self.caveats.insert(Caveat::Impatience);
            return true;
        }
        false
    }
}

impl<S: Service> Executor<'_, S> {
    /// For a tick at which the running task has had no event.
    pub(super) fn on_silence(&mut self, tracer: &mut Tracer, pid: Pid) -> io::Result<()> {
        if self.service.looked_at(pid, &tracer.proc_fs) {
            if self.interrupt(tracer, pid)? {
                self.machine.tasks.go_on(pid);
            }
            return Ok(());
        }
        let is_alone = self.machine.tasks.len() == 1 && self.next_deadline().is_none();
        let task = &self.machine.tasks[pid];
        let cpu_time = tracer.tracee(task.process).cpu_time();
        let computations = &mut self.machine.computations;
        let silence = computations.silence.get_or_insert(Silence {
            start: cpu_time,
            probes_made: 0,
        });
        let spent = cpu_time.saturating_sub(silence.start);
        let (due, steps) = PROBES[silence.probes_made];
        computations.has_taken_no_time |= spent >= NOTABLE_COMPUTATION;
        if spent < due || is_alone {
            return Ok(());
        }
        silence.probes_made += 1;
        let is_last_probe = silence.probes_made == PROBES.len();
        let place = fingerprint((&task.lineage, task.effort.last_call()));
        let is_known =
            task.effort.computed.is_some() || computations.known_to_be_long.contains(&place);
        if !self.interrupt(tracer, pid)? {
            return Ok(());
        }
        if is_known {
            self.set_aside(pid, spent);
        } else if self.look_for_spin(tracer, pid, steps)?
            && is_last_probe
            && self.interrupt(tracer, pid)?
        {
            self.machine.computations.known_to_be_long.insert(place);
            self.set_aside(pid, spent);
        }
        Ok(())
    }

    /// Parks a stopped task if it spins. Says whether it is running on instead.
    pub(super) fn look_for_spin(
        &mut self,
        tracer: &mut Tracer,
        pid: Pid,
        steps: usize,
    ) -> io::Result<bool> {
        match spin::probe(tracer, tracer.tracee(pid), steps)? {
            Probe::Spins(period) => {
                let machine = &mut *self.machine;
                machine.computations.end_silence();
                machine.computations.spinners.insert(pid, period);
                machine.tasks[pid].position = Position::UserCode(None);
                machine.tasks[pid].state = State::Spinning;
                machine.tasks[pid].effort = Default::default();
                Ok(false)
            }
            Probe::Computes => {
                self.resume(tracer, pid);
                Ok(true)
            }
            Probe::Stopped(event) => {
                self.machine.computations.note_progress();
                self.on_event(tracer, pid, event).map(|()| false)
            }
        }
    }

    fn set_aside(&mut self, pid: Pid, spent: Duration) {
        let machine = &mut *self.machine;
        let queue = &machine.tasks.queue;
        if queue
            .tasks_in(Lane::Ready)
            .chain(queue.tasks_in(Lane::Calling))
            .next()
            .is_some()
        {
            machine.caveats.insert(Caveat::LongComputation);
        }
        let computed = &mut machine.tasks[pid].effort.computed;
        if computed.is_none() {
            machine.computations.credit = Duration::ZERO;
        }
        *computed.get_or_insert_default() += spent;
        machine.computations.credit += spent;
        machine.computations.end_silence();
        machine
            .tasks
            .go_on_or_give_way(pid, Position::UserCode(None));
    }
}
