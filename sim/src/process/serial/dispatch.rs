//! What happens next: a task runs, a wait is tried again, or the clock moves.

use std::io;
use std::time::Duration;

use understudy_model::machine::journal::Hold;
use understudy_model::machine::races::{Mode, Object, Reach};
use understudy_model::machine::run_queue::Lane;
use understudy_model::machine::{FaultSite, Lineage, SchedulingPoint};

use super::caveat::Caveat;
use super::tasks::{Position, Resumption, State};
use super::timers::Expired;
use super::waits::Subject;
use super::witness::Occasion;
use super::{Executor, Machine};
use crate::process::ptrace::Event;
use crate::process::tracer::Tracer;
use crate::process::{Order, Pid, Service};

/// How often something outside the machine is asked again.
const OUTSIDE_INTERVAL: Duration = Duration::from_millis(1);

impl Machine {
    pub(super) fn advance(&mut self, span: Duration) {
        self.clock.advance(span);
        self.tasks.queue.pass_time(span);
    }

    fn advance_to(&mut self, time: Duration) {
        let span = time.saturating_sub(self.now());
        self.use_cpu_while_time_passes(span);
        self.advance(span);
    }

    /// Says whether there were any to try.
    fn retry_host_waits(&mut self) -> bool {
        let stale = self.waits.take_stale();
        for task in &stale {
            self.tasks.wake(*task);
        }
        !stale.is_empty()
    }
}

impl<S: Service> Executor<'_, S> {
    pub(super) fn dispatch(&mut self, tracer: &mut Tracer) -> io::Result<Option<Vec<String>>> {
        if let Some((pid, event)) = tracer.take_event()? {
            // A stopped task can only have been killed, from outside.
            return self.on_event(tracer, pid, event).map(|()| None);
        }
        self.finish_dying_namespaces(tracer)?;
        self.catch_up(tracer)?;
        let machine = &mut *self.machine;
        if machine.tasks.get(self.main.pid).is_none() {
            return Ok(None);
        }
        let mut next = machine.tasks.queue.pop(Lane::Ready);
        if next.is_none() && !(machine.waits.are_few() && machine.retry_host_waits()) {
            next = machine.tasks.queue.pop(Lane::Calling);
            if next.is_none() && !machine.retry_host_waits() && !machine.recheck_spinners() {
                return self.on_quiescence(tracer);
            }
        }
        if let Some(pid) = next {
            self.run(tracer, pid)?;
        }
        Ok(None)
    }

    /// Does what is due by now, and what the service has come to want.
    fn catch_up(&mut self, tracer: &mut Tracer) -> io::Result<()> {
        self.report_cpu_time();
        loop {
            let now = self.machine.now();
            if self
                .service
                .deadline()
                .is_some_and(|deadline| deadline <= now)
            {
                self.machine.waits.note_change();
            }
            let mut orders = Vec::new();
            let cost = self.service.catch_up(now, &tracer.proc_fs, &mut orders);
            self.machine.advance(cost);
            if orders.is_empty() {
                break;
            }
            for order in orders {
                self.obey(tracer, order)?;
            }
        }
        let machine = &mut *self.machine;
        while let Some(expired) = machine.timers.expire_next(tracer, machine.clock.now()) {
            match expired {
                Expired::Nobody => {}
                Expired::Process(process) => machine.tasks.signal_process(process),
                Expired::Thread(thread) => machine.tasks.signal_thread(thread),
                Expired::Readers => machine.waits.note_change(),
            }
        }
        while let Some(task) = self.machine.waits.pop_due(self.machine.now()) {
            self.note_timeout(task);
            self.machine.expire_wait(task);
        }
        Ok(())
    }

    /// A timeout during a hold may be all that the hold has changed. Those of a runtime's own threads say nothing.
    fn note_timeout(&mut self, task: Pid) {
        let machine = &*self.machine;
        let Some(subject) = machine.waits.get(task).map(|wait| wait.terms.subject) else {
            return;
        };
        let is_shown = task == self.main.pid || machine.tasks[task].history.simulated_calls > 0;
        if is_shown && subject != Subject::Time && machine.tasks.queue.hold_end().is_some() {
            let wait = FaultSite::new(subject.description(), "");
            self.service.note_hold(task, Hold::Outlasts, &wait);
        }
    }

    fn obey(&mut self, tracer: &mut Tracer, order: Order) -> io::Result<()> {
        let Some(pid) = order.thread() else {
            self.machine.waits.note_change();
            return Ok(());
        };
        if self.machine.tasks.get(pid).is_none() {
            return Ok(());
        }
        match order {
            Order::Kill(_) => self.kill_process_of(tracer, pid)?,
            Order::Freeze(_) => self.machine.tasks.set_frozen(pid, true),
            Order::Thaw(_) => self.machine.tasks.set_frozen(pid, false),
            Order::Recheck => {}
            Order::Intercept(_) => self.machine.tasks[pid].is_intercepted = true,
            Order::Wake(_) => {
                if let Some(wait) = self.machine.waits.get_mut(pid) {
                    wait.is_woken = true;
                }
                self.machine.tasks.wake(pid);
            }
        }
        Ok(())
    }

    pub(super) fn next_deadline(&self) -> Option<Duration> {
        let deadlines = [
            self.machine.waits.next_deadline(),
            self.machine.timers.next(),
            self.service.deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// For when only tasks that are busy or held could run.
    fn on_quiescence(&mut self, tracer: &mut Tracer) -> io::Result<Option<Vec<String>>> {
        let deadline = self.next_deadline();
        let machine = &mut *self.machine;
        let is_anybody_busy = machine.tasks.queue.tasks_in(Lane::Busy).next().is_some();
        let hold_end = machine.tasks.queue.hold_end();
        let is_hold_over = hold_end.is_some_and(|end| {
            end <= machine.now()
                || (!is_anybody_busy && deadline.is_none_or(|deadline| deadline > end))
        });
        if is_hold_over && let Some(pid) = machine.tasks.queue.pop(Lane::Held) {
            self.run(tracer, pid)?;
        } else if is_anybody_busy {
            let next = deadline.into_iter().chain(hold_end).min();
            if let Some(next) = next.filter(|next| machine.have_busy_tasks_reached(*next)) {
                machine.advance_to(next);
            } else if let Some(pid) = machine.tasks.queue.pop(Lane::Busy) {
                self.run(tracer, pid)?;
            }
        } else if let Some(what) =
            machine
                .outside
                .awaited(&machine.waits, &tracer.proc_fs, deadline.is_none())
        {
            self.wait_for_outside(what, deadline);
        } else if let Some(deadline) = deadline {
            machine.advance_to(deadline);
        } else if !machine.try_everybody() {
            return Ok(Some(self.describe_deadlock(tracer)));
        }
        Ok(None)
    }

    /// The clock keeps to real time meanwhile.
    fn wait_for_outside(&mut self, what: String, deadline: Option<Duration>) {
        let machine = &mut *self.machine;
        std::thread::sleep(OUTSIDE_INTERVAL);
        machine.work.add(OUTSIDE_INTERVAL);
        machine.waits.note_change();
        machine.caveats.insert(Caveat::Outside(what.clone()));
        machine.outside.pending = Some(what.clone());
        machine.outside.waited += OUTSIDE_INTERVAL;
        if let Some(deadline) =
            deadline.filter(|deadline| machine.now() + machine.outside.waited >= *deadline)
        {
            machine.outside.waited = Duration::ZERO;
            machine.caveats.insert(Caveat::OutsideTimeout(what));
            machine.advance_to(deadline);
        }
    }

    fn describe_deadlock(&mut self, tracer: &Tracer) -> Vec<String> {
        let mut lines = Vec::new();
        for pid in self.machine.tasks.all() {
            let task = &self.machine.tasks[pid];
            let wait = self
                .machine
                .waits
                .get(pid)
                .map(|wait| wait.terms.subject.description());
            let what = match task.state {
                State::Exited => continue,
                _ if task.is_frozen => "is frozen".into(),
                State::Stopped => "is stopped".into(),
                State::Lending => "waits for the child of its vfork".into(),
                _ => self
                    .service
                    .awaited(pid)
                    .unwrap_or_else(|| wait.unwrap_or("waits").into()),
            };
            lines.push(format!("{} {what}", self.service.name(pid)));
            self.copy_stack(tracer, pid, Occasion::Deadlock);
        }
        lines
    }

    fn copy_stack_of_held(&mut self, tracer: &Tracer, pid: Pid) {
        let index = self.service.chooser().made().len() - 1;
        self.copy_stack(tracer, pid, Occasion::Fault(index));
    }

    /// Lets a task go on from where it has stopped, unless it is preempted there.
    fn run(&mut self, tracer: &mut Tracer, pid: Pid) -> io::Result<()> {
        match self.machine.tasks[pid].position.clone() {
            Position::Call(site) => {
                if site.is_some() && self.machine.pauses_before_turn_of(pid) {
                    return Ok(());
                }
                let has_company = self.machine.tasks.len() > 1 || self.machine.tasks[pid].was_held;
                if site.as_ref().is_some_and(|site| {
                    has_company && self.is_held_at(pid, site, Reach::Recorded, true)
                }) {
                    self.copy_stack_of_held(tracer, pid);
                    return Ok(());
                }
                self.machine.tasks[pid].position = Position::Call(None);
                self.on_call(tracer, pid, site)
            }
            Position::UserCode(resumption) => {
                if resumption
                    .is_some_and(|resumption| self.is_held_before_resuming(pid, resumption))
                {
                    self.copy_stack_of_held(tracer, pid);
                    return Ok(());
                }
                match self.machine.computations.take_spin(pid) {
                    Some(steps) => self.look_for_spin(tracer, pid, steps).map(drop),
                    None => {
                        self.resume(tracer, pid);
                        Ok(())
                    }
                }
            }
        }
    }

    pub(super) fn resume(&mut self, tracer: &Tracer, pid: Pid) {
        self.deliver(tracer, pid, 0);
    }

    pub(super) fn deliver(&mut self, tracer: &Tracer, pid: Pid, signal: i32) {
        let machine = &mut *self.machine;
        machine.tasks[pid].may_have_signal = false;
        machine.running = Some(pid);
        if machine.waits.get(pid).is_none() {
            machine.computations.note_progress();
            machine.outside.pending = None;
        }
        if machine.tasks[pid].is_intercepted {
            tracer.tracee(pid).deliver_until_call(signal);
        } else {
            tracer.tracee(pid).deliver(signal);
        }
    }

    /// Stops the running task. Returns false if it has stopped by itself, and that has been dealt with.
    pub(super) fn interrupt(&mut self, tracer: &mut Tracer, pid: Pid) -> io::Result<bool> {
        let tracee = tracer.tracee(pid);
        tracee.interrupt();
        match tracer.wait_until_event(tracee)? {
            Event::Pause => {
                self.machine.running = None;
                Ok(true)
            }
            event => self.on_event(tracer, pid, event).map(|()| false),
        }
    }

    fn is_held_before_resuming(&mut self, pid: Pid, resumption: Resumption) -> bool {
        let process = self.machine.tasks[pid].process;
        match resumption {
            Resumption::Start if pid == process => {
                self.is_held_at(pid, &FaultSite::new("start", ""), Reach::Recorded, true)
            }
            Resumption::Start => self.is_held_at(
                pid,
                &FaultSite::new("start", ""),
                Reach::SharedMemory,
                false,
            ),
            Resumption::AfterBirth => {
                let site = FaultSite::new("the return from starting a thread", "");
                self.is_held_at(pid, &site, Reach::SharedMemory, false)
            }
            Resumption::AfterChange(call) => {
                let site = FaultSite::new(format!("the return from {}", call.call), call.object);
                let is_held = self.is_held_at(pid, &site, Reach::SharedMemory, false);
                if !is_held {
                    self.access(pid, Object::memory(process), Mode::Write);
                }
                is_held
            }
        }
    }

    /// Puts a scheduling point to the scheduler. `is_visible` says whether it matters if the task is killed before it.
    pub(super) fn is_held_at(
        &mut self,
        pid: Pid,
        site: &FaultSite,
        reach: Reach,
        is_visible: bool,
    ) -> bool {
        let deadline = self.next_deadline();
        let machine = &mut *self.machine;
        let now = machine.now();
        let tasks = &machine.tasks;
        let is_due_soon =
            deadline.is_some_and(|deadline| deadline <= tasks.queue.hold_end_from(now));
        let may_wake =
            is_due_soon || machine.waits.may_be_over() || machine.computations.has_spinners();
        let any_rival = |test: &dyn Fn(&Lineage) -> bool| {
            // One that polls may be waiting for this very task.
            let mut rivals = tasks.queue.tasks().map(|rival| &tasks[rival]);
            rivals.any(|rival| !rival.effort.is_busy() && test(&rival.lineage))
        };
        let point = SchedulingPoint {
            task: pid,
            lineage: &tasks[pid].lineage,
            site,
            reach,
            has_rivals: !tasks.queue.is_empty() || (may_wake && tasks.len() > 1),
            any_rival: &any_rival,
        };
        if self.service.chooser().preempts(&point) {
            machine.tasks.queue.hold(pid, now);
            machine.has_preempted = true;
            machine.tasks[pid].was_held = true;
            self.service.note_hold(pid, Hold::Begins, site);
            return true;
        }
        let task = &mut machine.tasks[pid];
        let is_simulated =
            matches!(task.position, Position::Call(Some(_))) && !task.is_giving_birth;
        if std::mem::take(&mut task.was_held) && !is_simulated {
            self.service.note_hold(pid, Hold::Ends, site);
        }
        if is_visible {
            self.depend_on_life(pid);
        }
        false
    }
}
