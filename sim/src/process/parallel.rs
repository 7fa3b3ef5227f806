//! Runs tasks side by side and in real time, as the host would. Only their trapped calls are answered one at a time.

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use super::arch::{Registers, SIGNAL_STOP_SHOWS_CALL, Sysno};
use super::call::{Stage, intercept};
use super::listener::Listener;
use super::ptrace::{Event, Tracee};
use super::shared_core::SharedCore;
use super::signals::{self, Effect};
use super::supervisor::MainProcess;
use super::syscall::{Awaited, Restart, Syscall, Timeout};
use super::tracer::Tracer;
use super::transfers::{continuation, rest_of, wants_all};
use super::{Call, Halt, Handled, Order, Pid, Service, Verdict};

pub const TICK: Duration = Duration::from_millis(10);
const URGENT_TICK: Duration = Duration::from_millis(1);

pub fn tick_for(service: &impl Service) -> Duration {
    if service.is_urgent() {
        URGENT_TICK
    } else {
        TICK
    }
}

/// The calls that are trapped whatever the service.
pub fn traps(syscall: &Syscall) -> bool {
    match syscall {
        Syscall::Birth(_) | Syscall::ExitThread => true,
        // The kernel does not restart these, so a signal that is ignored would make them fail.
        Syscall::Wait(awaited, _) => matches!(
            awaited,
            Awaited::Epoll { .. } | Awaited::Signal | Awaited::Semaphore | Awaited::AsynchronousIo
        ),
        _ => needs_watching(syscall),
    }
}

/// A signal that is ignored can cut these short, or make them fail. Unless the kernel shows the call at the signal's
/// stop, that can be mended only if its start has been seen.
fn needs_watching(syscall: &Syscall) -> bool {
    !SIGNAL_STOP_SHOWS_CALL
        && matches!(
            syscall,
            Syscall::Transfer(_) | Syscall::Splice(_) | Syscall::Socket(..)
        )
}

/// A call whose return is waited for.
struct Watched {
    original: Registers,
    /// How it restarts, if the call in its place would not say.
    restart: Option<Restart>,
    /// If the call in its place moves the rest of a transfer, how much had been moved before.
    transferred: Option<i64>,
    /// What it waits for, if a service may have to amend the events.
    polled: Option<Awaited>,
}

#[derive(Default)]
struct Task {
    watched: Option<Watched>,
    /// The last call that was watched, with its result, until a signal's handler runs.
    last_watched: Option<Registers>,
    /// When its wait times out. It is kept while the wait is restarted.
    deadline: Option<Instant>,
    is_frozen: bool,
    /// The stop at which it is kept while it is frozen.
    frozen_at: Option<Event>,
    /// Whether the service wants to hear of its next call.
    is_intercepted: bool,
}

pub struct Machine {
    tasks: HashMap<Pid, Task>,
    started: Instant,
    listener: Listener,
    shared_core: SharedCore,
}

impl Machine {
    pub fn new() -> Self {
        Self {
            tasks: HashMap::new(),
            started: Instant::now(),
            listener: Listener::default(),
            shared_core: SharedCore::default(),
        }
    }

    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn admit(&mut self, tracer: &Tracer, pid: Pid) {
        self.tasks.insert(pid, Task::default());
        self.listener.expect(pid);
        tracer.tracee(pid).resume();
    }

    /// Deals with one event, or waits for a tick.
    pub fn step(
        &mut self,
        tracer: &mut Tracer,
        service: &mut impl Service,
        main: &mut MainProcess,
    ) -> io::Result<()> {
        self.shared_core.leave_if_due();
        self.listener.wait(tracer, !self.shared_core.is_in_use())?;
        if let Some((pid, event)) = tracer.take_event()? {
            main.hear(pid, event);
            self.listener.expect(pid);
            self.on_event(tracer, service, pid, event);
        }
        self.catch_up(tracer, service);
        Ok(())
    }

    fn on_event(
        &mut self,
        tracer: &mut Tracer,
        service: &mut impl Service,
        pid: Pid,
        event: Event,
    ) {
        let tracee = tracer.tracee(pid);
        let task = self.tasks.entry(pid).or_default();
        if event != Event::Call {
            self.shared_core.leave();
        }
        match event {
            Event::End(status) => {
                self.tasks.remove(&pid);
                tracer.forget(pid);
                service.ended(pid, status);
            }
            Event::Exec => self.on_exec(tracer, service, pid),
            _ if task.is_frozen => task.frozen_at = Some(event),
            Event::Call if task.continues_transfer() => tracee.resume_until_return(),
            Event::Call | Event::Return if task.is_intercepted && task.watched.is_none() => {
                task.is_intercepted = !intercept(tracer, service, pid, event);
                task.resume(tracee, 0);
            }
            Event::Call => self.on_call(tracer, service, pid),
            Event::Return => {
                task.on_return(pid, tracee, service);
                task.resume(tracee, 0);
            }
            Event::Pause | Event::Birth => {
                restart_unless_handled(tracee);
                task.resume(tracee, 0);
            }
            Event::GroupStop => tracee.listen(),
            Event::Signal(signal) if signals::mend_fault(service, tracer, pid, signal) => {
                task.resume(tracee, 0);
            }
            Event::Signal(signal) => {
                if task.deadline.is_some()
                    && Effect::of(&tracer.proc_fs, pid, signal) == Effect::RunsHandler
                {
                    task.deadline = None;
                }
                if let Some(thread) = tracer.thread(pid)
                    && tracer.pid_namespaces.is_init(thread.process)
                    && Effect::of(&tracer.proc_fs, pid, signal) == Effect::Kills
                {
                    signals::kill_init_after_fault(service, tracee, signal);
                }
                restart_unless_handled(tracee);
                if task.continue_transfer(tracer, pid, signal) != Ok(true) {
                    task.resume(tracee, signal);
                }
            }
        }
    }

    fn on_exec(&mut self, tracer: &mut Tracer, service: &mut impl Service, process: Pid) {
        let former = tracer.after_exec(process);
        let is_frozen = self.tasks.get(&process).is_some_and(|task| task.is_frozen);
        let is_intercepted = self
            .tasks
            .remove(&former)
            .is_some_and(|task| task.is_intercepted);
        let task = Task {
            is_frozen,
            is_intercepted,
            ..Task::default()
        };
        self.tasks.insert(process, task);
        service.executed(process, former);
        let tracee = tracer.tracee(process);
        signals::check_new_program(service, tracee);
        if is_frozen || is_intercepted {
            tracee.interrupt();
        }
        tracee.resume();
    }

    fn on_call(&mut self, tracer: &mut Tracer, service: &mut impl Service, pid: Pid) {
        let tracee = tracer.tracee(pid);
        let Ok(mut call) = Call::at_entry(tracer, pid, self.now()) else {
            return tracee.resume();
        };
        let task = self.tasks.entry(pid).or_default();
        let decoded = call.decode();
        match decoded {
            Ok(Syscall::File(..)) if service.hides_affinity() => self.shared_core.note_stop(tracee),
            // A new task would inherit the one core.
            Ok(Syscall::Birth(birth)) => {
                self.shared_core.leave();
                call.tracer.may_have_nested_pids |= birth.has(libc::CLONE_NEWPID);
            }
            Ok(Syscall::Unshare(flags)) => {
                call.tracer.may_have_nested_pids |= flags & libc::CLONE_NEWPID as u64 != 0;
            }
            _ => {}
        }
        let polled = match decoded {
            Ok(Syscall::Wait(
                awaited @ (Awaited::Epoll { .. } | Awaited::Poll { .. } | Awaited::Select { .. }),
                _,
            )) => Some(awaited),
            _ => None,
        };
        let verdict = decoded.and_then(|syscall| match service.call(&mut call, &syscall)? {
            Verdict::Pass => task.pass(&mut call, &syscall),
            verdict => Ok(verdict),
        });
        let verdict = verdict.and_then(|verdict| call.checked(verdict));
        if let Stage::GaveBirth(child) = call.stage {
            self.admit(tracer, child);
            // Whatever the service wants of the child comes before its first call.
            self.catch_up(tracer, service);
            return tracee.resume();
        }
        let mut watch = |call: &mut Call, number, arguments: &[u64], restart| {
            if call.enter_kernel(number, arguments).is_ok() {
                let original = call.registers;
                task.watched = Some(Watched {
                    original,
                    restart,
                    transferred: None,
                    polled,
                });
                tracee.resume_until_return();
            }
        };
        let number = call.number;
        let result = match verdict {
            Ok(Verdict::Pass) => return tracee.resume(),
            Ok(Verdict::Rewrite(arguments)) => return watch(&mut call, number, &arguments, None),
            Ok(Verdict::Block) => {
                return watch(
                    &mut call,
                    Sysno::ppoll,
                    &[0; 4],
                    Some(Restart::IfHandlerAllows),
                );
            }
            Ok(Verdict::Return(value)) => Ok(value),
            Err(Halt::Gone) => return,
            Err(halt) => Err(halt),
        };
        if result != Err(Halt::Repeat) {
            task.deadline = None;
        }
        call.conclude(result);
        // A call that freezes or kills its own caller must not return to it.
        self.catch_up(tracer, service);
        tracee.resume();
    }

    /// Does what the service has come to want.
    fn catch_up(&mut self, tracer: &mut Tracer, service: &mut impl Service) {
        let mut orders = Vec::new();
        service.catch_up(self.now(), &tracer.proc_fs, &mut orders);
        for order in orders {
            let Some(pid) = order.thread() else {
                continue;
            };
            let (Some(task), Some(thread)) = (self.tasks.get_mut(&pid), tracer.thread(pid)) else {
                continue;
            };
            match order {
                Order::Kill(_) => {
                    thread.tracee.signal(libc::SIGKILL);
                }
                Order::Freeze(_) => {
                    task.is_frozen = true;
                    thread.tracee.interrupt();
                }
                Order::Thaw(_) => {
                    task.is_frozen = false;
                    if let Some(event) = task.frozen_at.take() {
                        tracer.put_back(thread.tracee, event);
                    }
                }
                Order::Wake(_) => thread.tracee.interrupt(),
                Order::Recheck => {}
                Order::Intercept(_) => {
                    task.is_intercepted = true;
                    thread.tracee.interrupt();
                }
            }
        }
    }
}

impl Task {
    fn resume(&self, tracee: Tracee, signal: i32) {
        if self.is_intercepted {
            tracee.deliver_until_call(signal);
        } else {
            tracee.deliver(signal);
        }
    }

    /// A wait is watched, so that it can be restarted with the time that it has left.
    fn pass(&mut self, call: &mut Call, syscall: &Syscall) -> Handled {
        if needs_watching(syscall) {
            return Ok(Verdict::Rewrite(call.arguments()));
        }
        let Syscall::Wait(awaited, timeout) = syscall else {
            return Ok(Verdict::Pass);
        };
        let mut arguments = call.arguments();
        match (timeout, self.deadline) {
            (Some(timeout), _) if timeout.is_poll() && self.deadline.is_none() => {
                // A service may have to amend the events.
                if !matches!(awaited, Awaited::Epoll { .. }) {
                    return Ok(Verdict::Pass);
                }
            }
            // The kernel keeps such a timeout up to date itself.
            (Some(timeout), _) if timeout.remainder != 0 || timeout.absolute.is_some() => {}
            (Some(timeout), Some(deadline)) => {
                let left = deadline.saturating_duration_since(Instant::now());
                arguments[timeout.argument] = timeout_argument(call, timeout, left)?;
            }
            (Some(timeout), None) => self.deadline = Instant::now().checked_add(timeout.time),
            (None, _) => {}
        }
        Ok(Verdict::Rewrite(arguments))
    }

    fn continues_transfer(&self) -> bool {
        self.watched
            .as_ref()
            .is_some_and(|watched| watched.transferred.is_some())
    }

    /// Says whether an ignored signal has cut a transfer short. If so, the thread goes on with the rest.
    fn continue_transfer(&mut self, tracer: &mut Tracer, pid: Pid, signal: i32) -> Handled<bool> {
        let Some(mut call) = Call::after_return(tracer, pid, self.last_watched) else {
            return Ok(false);
        };
        let original = call.registers;
        let (Syscall::Transfer(transfer), done @ 1..) = (call.decode()?, original.result()) else {
            return Ok(false);
        };
        let Some(rest) = rest_of(&transfer.buffers.parts(&call)?, done as usize) else {
            return Ok(false);
        };
        if !signals::is_ignored(call.proc_fs(), pid, signal) {
            self.last_watched = None;
            return Ok(false);
        }
        if wants_all(&mut call, &transfer) != Ok(true) {
            call.conclude(Ok(done));
            return Ok(false);
        }
        let (number, arguments) = continuation(&transfer, rest);
        call.enter_kernel(number, &arguments)?;
        self.watched = Some(Watched {
            original,
            restart: None,
            transferred: Some(done),
            polled: None,
        });
        call.tracee.resume_until_return();
        Ok(true)
    }

    /// Puts back the arguments of a call that was watched.
    fn on_return(&mut self, pid: Pid, tracee: Tracee, service: &mut impl Service) {
        let (Some(watched), Ok(current)) = (self.watched.take(), Registers::of(tracee)) else {
            return;
        };
        if let Some(done) = watched.transferred {
            // It is still in its call, since the next signal may have cut this part short too.
            let total = done + current.result().max(0);
            let registers = watched.original.with_result(total);
            self.last_watched = Some(registers);
            return registers.give_to(tracee);
        }
        let mut result = current.result();
        if let Some(awaited) = watched.polled
            && (result >= 0 || Restart::of(result).is_some())
        {
            let count = service.polled(pid, &tracee, awaited, result.max(0) as usize);
            if count > 0 || result > 0 {
                result = count as i64;
            }
        }
        let registers = match Restart::of(result) {
            Some(restart) => watched
                .original
                .interrupted(watched.restart.unwrap_or(restart)),
            None => {
                self.deadline = None;
                self.last_watched = Some(watched.original.with_result(result));
                watched.original.returning(result)
            }
        };
        registers.give_to(tracee);
    }
}

fn timeout_argument(call: &mut Call, timeout: &Timeout, left: Duration) -> Handled<u64> {
    let Some(unit) = timeout.unit else {
        return Ok(left.as_micros().div_ceil(1000) as u64);
    };
    let scratch = call.scratch()?;
    unit.write(call, scratch, left)?;
    Ok(scratch)
}

/// For a call that was not watched, such as a read of a socket that has a timeout.
fn restart_unless_handled(tracee: Tracee) {
    if let Ok(registers) = Registers::of(tracee)
        && registers.number().is_some()
        && registers.result() == -i64::from(libc::EINTR)
    {
        registers.interrupted(Restart::IfUnhandled).give_to(tracee);
    }
}
