//! What is done with a task that has stopped before a call.

use std::io;
use std::mem::offset_of;

use understudy_model::machine::races::{Dependence, Mode, Object, Reach};
use understudy_model::machine::{FaultSite, fingerprint};

use super::Executor;
use super::caveat::Caveat;
use super::clock::cost_of_reading;
use super::cpu_time::COST_OF_A_CALL;
use super::file_times::Change;
use super::futex::FutexOutcome;
use super::tasks::{Position, Resumption, State};
use super::waits::{Subject, Terms};
use super::witness::{Intervention, Occasion};
use crate::process::call::Stage;
use crate::process::syscall::{
    self, Birth, Buffer, Clock, FileAction, FutexCall, Restart, SignalTarget, Syscall,
};
use crate::process::tracer::Tracer;
use crate::process::{Call, Halt, Handled, Memory, Pid, Service, Sysno, Verdict};

/// The most bytes that one call gives at random.
const RANDOM_LEN_MAX: usize = 32 << 20;

/// What becomes of a task after its call has been looked at.
pub enum Next {
    /// The host makes the call, and the task runs on.
    Pass,
    Return(i64),
    /// It returns, and these tasks run before it.
    Wake(i64, Vec<Pid>),
    /// It returns zero, and the others run before it.
    Yield,
    /// It stays where it is until it is woken.
    Park,
    /// It takes its signals, comes back to the call, and stays there.
    TakeSignals,
    /// It has been preempted, and is in the queue.
    Held,
    Born(Pid, Birth),
    /// It has sent a signal.
    Signalled(SignalTarget, i32),
    /// It has begun an exec.
    Execute,
    ExitThread,
    ExitProcess,
    /// Nothing more of the run is wanted.
    EndRun,
}

/// For a program's first call, which is then made again.
fn trap_cpu_clock(call: &mut Call) -> Handled<Next> {
    let arguments = [libc::PR_SET_TSC as u64, libc::PR_TSC_SIGSEGV as u64];
    match call.inject(Sysno::prctl, &arguments) {
        Err(Halt::Gone) => Err(Halt::Gone),
        _ => Err(Halt::Repeat),
    }
}

impl<S: Service> Executor<'_, S> {
    pub(super) fn on_call_entry(&mut self, pid: Pid) {
        let tasks = &mut self.machine.tasks;
        if let Some(wait) = self.machine.waits.get_mut(pid)
            && std::mem::take(&mut wait.is_returning)
        {
            tasks[pid].position = Position::Call(None);
            return self.park(pid);
        }
        tasks.go_on_or_give_way(pid, Position::Call(None));
    }

    fn park(&mut self, pid: Pid) {
        let task = &mut self.machine.tasks[pid];
        task.state = State::Waiting;
        task.effort = Default::default();
    }

    /// `site` is that of the turn that the task has been waiting for, and now has.
    pub(super) fn on_call(
        &mut self,
        tracer: &mut Tracer,
        pid: Pid,
        site: Option<FaultSite>,
    ) -> io::Result<()> {
        let mut call = match Call::at_entry(tracer, pid, self.machine.now()) {
            Ok(call) => call,
            Err(Halt::Gone) => return self.kill_process_of(tracer, pid),
            Err(_) => {
                self.machine.tasks.go_on(pid);
                return Ok(());
            }
        };
        if std::mem::take(&mut self.machine.tasks[pid].has_real_clock) {
            let next = trap_cpu_clock(&mut call);
            return self.carry_out(call, next);
        }
        let waited_for = self.machine.waits.get(pid).map(|wait| wait.terms.subject);
        if site.is_none() && waited_for.is_none() {
            self.count_call(pid, fingerprint((call.number as u64, call.arguments())));
            call.now = self.machine.now();
        }
        // Trying a call again is no new decision, unless the service may now let one of several go on.
        let is_retry = waited_for.is_some_and(|subject| subject != Subject::Service);
        call.has_turn = site.is_some() || is_retry || self.machine.needs_no_turns();
        if !is_retry {
            let history = &mut self.machine.tasks[pid].history;
            history.was_last_call_simulated = site.is_some();
            if site.is_some() {
                history.simulated_calls += 1;
            }
        }
        call.site = site;
        call.sleeps_on = !self.machine.tasks[pid].may_have_signal
            && self
                .machine
                .waits
                .get(pid)
                .is_some_and(|wait| !wait.is_woken && !wait.is_due(call.now));
        let faults_before = self.service.chooser().made().len();
        let next = match self.machine.continue_emulated_wait(pid) {
            Some(next) => Ok(next),
            None => self.decide(&mut call),
        };
        for index in faults_before..self.service.chooser().made().len() {
            self.copy_stack(call.tracer, pid, Occasion::Fault(index));
        }
        if let (Some(site), Err(Halt::Errno(_))) = (&call.site, &next)
            && self.service.chooser().is_enabled()
        {
            self.service
                .chooser()
                .note_failure(&self.machine.tasks[pid].lineage, site);
            self.copy_stack(call.tracer, pid, Occasion::FailedCall);
        }
        self.carry_out(call, next)
    }

    pub(super) fn count_call(&mut self, pid: Pid, signature: u64) {
        self.machine.system_calls += 1;
        let cost = self.machine.tasks[pid].effort.count_call(signature);
        self.machine.advance(cost);
        self.machine.use_cpu(pid, cost.max(COST_OF_A_CALL));
    }

    fn decide(&mut self, call: &mut Call) -> Handled<Next> {
        let syscall = call.decode()?;
        match self
            .machine
            .witness
            .intervene(call, &syscall, &mut self.machine.tasks)
        {
            Intervention::None => {}
            Intervention::Fail(errno) => return Err(Halt::Errno(errno)),
            Intervention::Abort => {
                call.tracee.signal(libc::SIGABRT);
                return Err(Halt::Repeat);
            }
            Intervention::EndRun => return Ok(Next::EndRun),
        }

        if let Syscall::Birth(birth) = syscall {
            let made = if birth.has(libc::CLONE_THREAD) {
                "start a thread"
            } else {
                "fork"
            };
            self.machine.tasks[call.tid].is_giving_birth = true;
            call.take_turn(|| FaultSite::new(made, ""))?;
        } else {
            self.machine.tasks[call.tid].is_giving_birth = false;
            if call.site.is_some() {
                self.access(call.tid, Object::memory(call.process), Mode::Write);
            }
        }
        self.report_cpu_time();
        let verdict = self.service.call(call, &syscall);
        for file in std::mem::take(&mut call.written_files) {
            self.note_change(call.tid, file, Change::Contents, Mode::Write);
        }
        if call.reads_cpu_time {
            self.machine.clock_uses += 1;
            if self.machine.computations.has_taken_no_time {
                self.machine.caveats.insert(Caveat::UncountedComputation);
            }
        }
        self.machine.has_made_simulated_call |=
            call.has_taken_turn && !matches!(syscall, Syscall::Birth(_));
        if let Some(wait) = self
            .machine
            .waits
            .get_mut(call.tid)
            .filter(|_| verdict != Err(Halt::Defer))
        {
            wait.is_woken = false;
        }
        if verdict != Err(Halt::Defer)
            && verdict != Ok(Verdict::Pass)
            && verdict != Ok(Verdict::Block)
        {
            // A service may have touched a real file, or closed one.
            self.machine.waits.note_change();
        }
        if let (Stage::GaveBirth(child), Syscall::Birth(birth)) = (call.stage, syscall) {
            return Ok(Next::Born(child, birth));
        }
        match call.checked(verdict?)? {
            Verdict::Return(result) => {
                // The service has had the host answer, and has amended that.
                if let (Syscall::File(_, FileAction::Status(form)), Stage::Returned) =
                    (syscall, call.stage)
                {
                    self.machine.file_times.correct(call, form)?;
                }
                Ok(Next::Return(result))
            }
            Verdict::Block => Ok(self.machine.park(
                call,
                Terms::endless(Subject::Service),
                Restart::IfHandlerAllows,
            )),
            Verdict::Pass => self.on_host_call(call, &syscall, call.arguments()),
            Verdict::Rewrite(arguments) => {
                let rewritten = syscall::decode(call.number, arguments, call)?;
                match self.on_host_call(call, &rewritten, arguments)? {
                    Next::Pass => call.make(call.number, &arguments).map(Next::Return),
                    next => Ok(next),
                }
            }
        }
    }

    /// Only a call on a path has other `arguments` than its own.
    fn on_host_call(
        &mut self,
        call: &mut Call,
        syscall: &Syscall,
        arguments: [u64; 6],
    ) -> Handled<Next> {
        let machine = &mut *self.machine;
        if matches!(
            syscall,
            Syscall::Clock(_) | Syscall::Timer(_) | Syscall::SystemInformation(_)
        ) {
            machine.clock_uses += 1;
        }
        match *syscall {
            Syscall::File(name, action) => self.on_file(call, name, action, arguments),
            Syscall::TwoFiles(old, new, _) => self.on_two_files(call, [old, new], arguments),
            Syscall::Transfer(transfer) => self.on_transfer(call, transfer),
            Syscall::Splice(splice) => self.on_splice(call, splice),
            Syscall::Descriptor(fd, action) => self.on_descriptor(call, fd, action),
            Syscall::Socket(fd, action) => self.on_socket(call, fd, action),
            Syscall::Wait(awaited, timeout) => self.on_wait(call, awaited, timeout),
            Syscall::Futex(request) => self.on_futex(call, request),
            Syscall::Signal(target, signal) => self.on_send_signal(call, target, signal),
            Syscall::ExitThread | Syscall::ExitProcess => {
                Ok(self.on_exit(call, matches!(syscall, Syscall::ExitProcess)))
            }
            Syscall::Yield => Ok(self.on_yield(call.tid)),
            Syscall::Random(buffer) => self.fill_at_random(call, buffer),
            Syscall::Clock(request) => {
                let cost = cost_of_reading(request, machine.tasks[call.tid].effort.repeats());
                machine.clock.advance(cost);
                machine.use_cpu(call.tid, cost);
                let cpu_time = machine.tasks.process_of(call.tid).cpu_time;
                let result = machine.clock.answer(call, request, cpu_time)?;
                Ok(Next::Return(result))
            }
            Syscall::Timer(request) => {
                let result = machine.timers.answer(call, request, &machine.clock)?;
                if result.is_none() && !matches!(request, syscall::TimerCall::Get { .. }) {
                    machine.caveats.insert(Caveat::CpuTimer);
                }
                Ok(result.map_or(Next::Pass, Next::Return))
            }
            Syscall::SystemInformation(address) => {
                call.perform(arguments)?;
                let uptime = machine.clock.reading(Clock::Monotonic).as_secs();
                call.put(address + offset_of!(libc::sysinfo, uptime) as u64, uptime)?;
                Ok(Next::Return(0))
            }
            Syscall::SubmitIo => {
                let submitted = call.perform(arguments)?;
                machine.tasks.process_of_mut(call.tid).transfers_in_flight += submitted;
                Ok(Next::Return(submitted as i64))
            }
            // Its waits could not be seen. Libraries do without it, as on a kernel that lacks it.
            Syscall::SetUpRing => Err(Halt::Errno(libc::ENOSYS)),
            Syscall::SetTidAddress(address) => {
                machine.tasks[call.tid].links.clear_tid = address;
                Ok(Next::Pass)
            }
            Syscall::SetSignalAction(signal, action) => self.on_signal_action(call, signal, action),
            Syscall::SetRobustList(list) => {
                machine.tasks[call.tid].links.robust_list = Some(list);
                Ok(Next::Pass)
            }
            Syscall::ControlProcess(libc::PR_SET_CHILD_SUBREAPER, _) => {
                machine.tasks.process_of_mut(call.tid).has_special_role = true;
                Ok(Next::Pass)
            }
            Syscall::AttachSharedMemory => {
                machine.tasks.process_of_mut(call.tid).shares_memory = true;
                Ok(Next::Pass)
            }
            Syscall::ControlProcess(libc::PR_SET_PDEATHSIG, _) => {
                machine.tasks.process_of_mut(call.tid).has_special_role = true;
                if let Some(parent) = machine.tasks.process_of(call.tid).parent {
                    machine
                        .tasks
                        .process_of_mut(parent)
                        .mourners
                        .insert(call.process);
                }
                Ok(Next::Pass)
            }
            Syscall::FreeMemory | Syscall::ResizeHeap(_) => Ok(Next::Pass),
            _ => {
                machine.waits.note_change();
                Ok(Next::Pass)
            }
        }
    }

    fn on_futex(&mut self, call: &mut Call, request: FutexCall) -> Handled<Next> {
        let machine = &mut *self.machine;
        if let FutexCall::Unsupported = request {
            machine
                .caveats
                .insert(Caveat::Unsupported("an operation of `futex`"));
        }
        match machine
            .futexes
            .answer(call, request, machine.tasks.process_of(call.tid))?
        {
            FutexOutcome::Waits(timeout, restart) => {
                let terms = Terms::timed(Subject::Futex, timeout, libc::ETIMEDOUT);
                Ok(machine.park(call, terms, restart))
            }
            FutexOutcome::Done(result, woken) => {
                for waiter in &woken {
                    self.machine.settle_wait(waiter.task, waiter.index.into());
                    self.link(call.tid, waiter.task, Dependence::Incidental);
                }
                Ok(Next::Wake(
                    result,
                    woken.iter().map(|waiter| waiter.task).collect(),
                ))
            }
        }
    }

    pub(super) fn fill_at_random(&mut self, call: &Call, buffer: Buffer) -> Handled<Next> {
        let mut bytes = vec![0; buffer.len.min(RANDOM_LEN_MAX)];
        self.machine.tasks[call.tid].entropy.fill(&mut bytes);
        call.write(buffer.address, &bytes)?;
        Ok(Next::Return(bytes.len() as i64))
    }

    /// Makes a call on the host a scheduling point, unless it has had its turn. Says whether the task is held back.
    pub(super) fn is_held_before(&mut self, call: &Call, what: &str, object: &str) -> bool {
        let has_had_turn = call.site.is_some() || self.machine.waits.get(call.tid).is_some();
        !has_had_turn
            && self.is_held_at(
                call.tid,
                &FaultSite::new(what, object),
                Reach::Recorded,
                true,
            )
    }

    fn carry_out(&mut self, mut call: Call, next: Handled<Next>) -> io::Result<()> {
        let pid = call.tid;
        let next = match next {
            Ok(next) => next,
            Err(Halt::Gone) => return self.kill_process_of(call.tracer, pid),
            Err(Halt::Defer) => {
                self.machine.tasks[pid].position = Position::Call(call.site.take());
                self.machine.tasks.enqueue(pid);
                return Ok(());
            }
            Err(Halt::Repeat) => {
                call.conclude(Err(Halt::Repeat));
                self.machine.tasks.go_on(pid);
                return Ok(());
            }
            Err(errno) => {
                self.finish_call(&mut call, Err(errno));
                return Ok(());
            }
        };
        match next {
            Next::Pass => {
                self.machine.end_wait(pid, &call);
                self.machine.work.host_call = call.name();
                self.resume(call.tracer, pid);
            }
            Next::Return(result) => self.finish_call(&mut call, Ok(result)),
            Next::Wake(result, woken) => {
                self.finish_call(&mut call, Ok(result));
                for task in woken.into_iter().rev() {
                    self.machine.tasks.wake_first(task);
                }
            }
            Next::Yield => {
                self.finish_call(&mut call, Ok(0));
                self.machine.tasks.enqueue(pid);
            }
            Next::Park => self.park(pid),
            Next::TakeSignals => {
                if let Some(wait) = self.machine.waits.get_mut(pid) {
                    wait.is_returning = true;
                }
                call.conclude(Err(Halt::Repeat));
                self.resume(call.tracer, pid);
            }
            Next::Held => {}
            Next::EndRun => self.kill_process_of(call.tracer, self.main.pid)?,
            Next::Born(child, birth) => self.on_birth(pid, child, &birth),
            Next::Signalled(target, signal) => {
                self.finish_call(&mut call, Ok(0));
                self.after_signal(call.tracer, pid, target, signal)?;
            }
            Next::Execute => self.finish_exec(call)?,
            Next::ExitThread => self.exit_thread(call.tracer, pid)?,
            Next::ExitProcess => {
                call.tracee.resume();
                self.bury_process_of(call.tracer, pid)?;
            }
        }
        Ok(())
    }

    pub(super) fn finish_call(&mut self, call: &mut Call, result: Handled<i64>) {
        let machine = &mut *self.machine;
        machine.end_wait(call.tid, call);
        call.conclude(result);
        machine.tasks.go_on(call.tid);
        if let Some(site) = call.site.take() {
            // It is no longer in the computation that it was set aside in.
            machine.tasks[call.tid].effort.computed = None;
            if call.is_change
                && result.is_ok()
                && machine.tasks.process_of(call.tid).threads.len() > 1
            {
                machine.tasks[call.tid].position =
                    Position::UserCode(Some(Resumption::AfterChange(site)));
            }
        }
    }
}
