//! What is done at each stop of a thread.

use std::io;
use std::time::Instant;

use super::clock::{Timing, hide_vdso};
use super::tracee::{self, Event, Registers, Tid};
use super::{Call, Halt, Order, Service, Supervisor, Sysno, Task, Verdict};

const RESTART_UNLESS_HANDLER_FORBIDS: i64 = -512;
const RESTART_UNLESS_HANDLED: i64 = -514;
const RESTART_WITH_SAVED_STATE: i64 = -516;

fn is_interruption(result: i64) -> bool {
    result == -i64::from(libc::EINTR)
        || (RESTART_WITH_SAVED_STATE..=RESTART_UNLESS_HANDLER_FORBIDS).contains(&result)
}

impl Supervisor {
    pub(super) fn handle(
        &mut self,
        tid: Tid,
        event: Event,
        service: &mut impl Service,
    ) -> io::Result<()> {
        if tid == self.launcher.pid {
            return self.handle_launcher(event, service);
        }
        let Some(task) = self.tasks.get_mut(&tid) else {
            // A child can report before the launcher has. Any other was born as its parent was killed.
            match event {
                Event::End(_) => {}
                _ if self.awaited.pid.is_none() && is_child_of(tid, self.launcher.pid) => {
                    self.backlog.push_back((tid, event))
                }
                _ => _ = tracee::signal(tid, libc::SIGKILL),
            }
            return Ok(());
        };
        (task.asleep_at, task.is_inert) = (None, false);
        task.busy_since = task.busy_since.map(|_| Instant::now());
        match event {
            Event::End(status) => self.bury(tid, status, service),
            _ if task.is_held && event != Event::Exec => {
                (task.held_at, task.is_inert) = (Some(event), true)
            }
            Event::Call => {
                self.handle_call(tid, self.clock.is_none() || self.tasks.len() == 1, service)
            }
            Event::Exec => self.handle_exec(tid, service),
            Event::Return | Event::Pause => self.handle_return(tid),
            Event::GroupStop => {
                task.is_inert = true;
                tracee::leave_stopped(tid);
            }
            Event::Signal(signal) => {
                if let Some(address) = (signal == libc::SIGSEGV)
                    .then(|| tracee::fault_address(tid))
                    .flatten()
                {
                    service.faulted(task.process, address);
                }
                tracee::resume(tid, signal);
            }
            Event::Birth => tracee::resume(tid, 0),
        }
        Ok(())
    }

    fn handle_launcher(&mut self, event: Event, service: &mut impl Service) -> io::Result<()> {
        match event {
            Event::End(_) => {
                return Err(io::Error::other(
                    "the process that starts programs has ended; seccomp may be forbidden here",
                ));
            }
            Event::Birth => {
                let pid = tracee::event_message(self.launcher.pid)?;
                self.admit(pid, pid);
                self.awaited.pid = Some(pid);
                self.awaited.failure = service.started(pid).err();
            }
            _ => {}
        }
        tracee::resume(self.launcher.pid, 0);
        Ok(())
    }

    fn admit(&mut self, tid: Tid, process: Tid) {
        self.births += 1;
        self.tasks.insert(
            tid,
            Task {
                process,
                rank: self.births,
                ..Task::default()
            },
        );
    }

    fn forget(&mut self, tid: Tid) -> Option<Task> {
        let task = self.tasks.remove(&tid)?;
        self.deferred.remove(&(task.rank, tid));
        if let Some((_, Some(wait))) = task.replaced {
            self.deadlines.remove(&(wait.deadline, task.rank, tid));
        }
        Some(task)
    }

    fn bury(&mut self, tid: Tid, status: i32, service: &mut impl Service) {
        self.forget(tid);
        self.alarms.remove(&tid);
        self.epoch += 1;
        service.ended(tid, std::os::unix::process::ExitStatusExt::from_raw(status));
        if self.awaited.pid == Some(tid) {
            self.awaited.status = Some(status);
        }
    }

    fn handle_exec(&mut self, process: Tid, service: &mut impl Service) {
        let former = tracee::event_message(process).unwrap_or(process);
        self.forget(
            Some(former)
                .filter(|former| *former != process)
                .unwrap_or_default(),
        );
        let Some(Task {
            rank,
            alarm,
            is_held,
            ..
        }) = self.forget(process)
        else {
            return;
        };
        self.tasks.insert(
            process,
            Task {
                process,
                rank,
                alarm,
                is_held,
                ..Task::default()
            },
        );
        self.tasks
            .values_mut()
            .for_each(|task| task.lent_to = task.lent_to.filter(|child| *child != process));
        self.awaited.has_executed |= self.awaited.pid == Some(process);
        service.executed(process, former);
        match Registers::of(process) {
            Ok(registers) if !registers.is_64_bit() => {
                service.complain("a 32-bit program cannot be supervised, and is killed".into())
            }
            Ok(registers) if self.clock.is_some() => _ = hide_vdso(process, &registers),
            _ => {}
        }
        if is_held {
            tracee::interrupt(process);
        }
        tracee::resume(process, 0);
    }

    pub(super) fn handle_call(&mut self, tid: Tid, has_turn: bool, service: &mut impl Service) {
        let Ok(registers) = Registers::of(tid) else {
            return;
        };
        let Some(number) = Sysno::new(registers.number() as usize) else {
            return tracee::resume(tid, 0);
        };
        let (now, process) = (self.now(), self.tasks[&tid].process);
        let (is_alone, next_deadline) = (
            self.tasks.len() == 1,
            self.clock
                .as_ref()
                .and_then(|_| self.next_deadline(service)),
        );
        let mut alarm = self.tasks.get(&process).and_then(|leader| leader.alarm);
        let task = self
            .tasks
            .get_mut(&tid)
            .expect("it has just been looked up");
        (
            task.last_call,
            task.is_woken,
            task.has_expired,
            task.lent_to,
        ) = (registers.number(), false, false, None);
        let (arguments, scratch, backlog) =
            (registers.arguments(), &mut task.scratch, &mut self.backlog);
        let mut call = Call {
            tid,
            process,
            number,
            arguments,
            now,
            registers,
            has_turn,
            scratch,
            backlog,
            stop: None,
        };
        let birth_flags = birth_flags(&call);
        let (mut verdict, mut wait) = (service.call(&mut call), None);
        if let (Ok(Verdict::Pass), Some(clock), None) = (verdict, &mut self.clock, call.stop) {
            match clock.handle(&call, &mut alarm) {
                Ok(Timing::None) => {}
                Ok(Timing::Return(result)) => verdict = Ok(Verdict::Return(result)),
                // With nobody else, nothing can end a sleep early.
                Ok(Timing::Wait(own))
                    if is_alone
                        && own.is_sleep()
                        && next_deadline.is_none_or(|next| own.deadline < next) =>
                {
                    clock.now = clock.now.max(own.deadline);
                    own.finish(tid, clock.now, true);
                    verdict = Ok(Verdict::Return(own.result));
                }
                Ok(Timing::Wait(own)) => wait = Some(own),
                Err(halt) => verdict = Err(halt),
            }
        }
        let (stop, rank) = (call.stop, task.rank);
        match number {
            Sysno::kill | Sysno::tkill | Sysno::tgkill | Sysno::pidfd_send_signal => {
                self.epoch += 1
            }
            Sysno::exit => task.is_inert = tid == process && verdict == Ok(Verdict::Pass),
            _ => {}
        }
        let mut replace = |number: Sysno, arguments: &[u64]| {
            task.replaced = Some((registers, wait));
            registers.calling(number as u64, arguments).give_to(tid);
            tracee::resume_until_return(tid);
        };
        match (verdict, wait) {
            (Err(Halt::Gone), _) => {}
            _ if stop == Some(Event::Birth) => {
                let child = tracee::event_message(tid).unwrap_or(tid);
                task.lent_to = (birth_flags & libc::CLONE_VFORK as u64 != 0).then_some(child);
                if child != tid {
                    self.admit(
                        child,
                        if birth_flags & libc::CLONE_THREAD as u64 != 0 {
                            process
                        } else {
                            child
                        },
                    );
                }
                tracee::resume(tid, 0);
            }
            (Err(Halt::Defer), _) => {
                task.is_inert = true;
                self.deferred.insert((rank, tid));
            }
            (_, Some(wait)) => {
                replace(wait.endless.0, &wait.endless.1);
                self.deadlines.insert((wait.deadline, rank, tid));
            }
            (Ok(Verdict::Rewrite(arguments)), _) => replace(number, &arguments),
            (Ok(Verdict::Block), _) => replace(Sysno::pause, &[]),
            (Ok(Verdict::Pass), _) => tracee::resume(tid, 0),
            (Ok(Verdict::Return(result)), _) => {
                // A call that freezes or kills its own caller must not return to it.
                registers.returning(result).give_to(tid);
                self.follow(service);
                tracee::resume(tid, 0);
            }
            (Err(Halt::Errno(errno)), _) => finish(tid, registers.returning((-errno).into())),
            (Err(Halt::Repeat), _) => finish(tid, registers.repeating()),
        }
        if let (
            Sysno::alarm | Sysno::setitimer | Sysno::timer_settime | Sysno::timer_delete,
            Some(leader),
        ) = (number, self.tasks.get_mut(&process))
        {
            leader.alarm = alarm;
            self.alarms.insert(process);
        }
    }

    /// Puts back the arguments of a call that was replaced, and deals with an interrupt.
    fn handle_return(&mut self, tid: Tid) {
        let (now, task) = (
            self.now(),
            self.tasks
                .get_mut(&tid)
                .expect("the caller has looked it up"),
        );
        let (is_woken, has_expired) = (
            std::mem::take(&mut task.is_woken),
            std::mem::take(&mut task.has_expired),
        );
        let replaced = task.replaced.take();
        let Some(current) = (is_woken || replaced.is_some())
            .then(|| Registers::of(tid).ok())
            .flatten()
        else {
            return tracee::resume(tid, 0);
        };
        let was_interrupted = is_interruption(current.result()) && current.number() != u64::MAX;
        let (original, wait) = replaced.unwrap_or_else(|| match current.number() {
            number
                if number == Sysno::restart_syscall as u64
                    && task.last_call == Sysno::poll as u64 =>
            {
                (current.calling(task.last_call, &[]), None)
            }
            _ => (current, None),
        });
        if let Some(wait) = wait {
            self.deadlines.remove(&(wait.deadline, task.rank, tid));
            wait.finish(tid, now, has_expired && was_interrupted);
        }
        let registers = match (wait, current.result()) {
            (_, result) if !was_interrupted => original.with_result(result),
            (Some(wait), _) if has_expired => original.returning(wait.result),
            // The kernel restarts any other by itself, and keeps its timeout.
            (_, result)
                if is_woken
                    && (replaced.is_some()
                        || original.number() == task.last_call
                        || result == -i64::from(libc::EINTR)) =>
            {
                original.repeating()
            }
            // The saved state is that of the call without a timeout.
            (Some(_), RESTART_WITH_SAVED_STATE | RESTART_UNLESS_HANDLER_FORBIDS) => {
                original.with_result(RESTART_UNLESS_HANDLED)
            }
            (None, _) if replaced.is_none() => current,
            (None, _) if current.number() == Sysno::pause as u64 => {
                original.with_result(RESTART_UNLESS_HANDLER_FORBIDS)
            }
            (_, result) => original.with_result(result),
        };
        finish(tid, registers);
    }

    pub(super) fn obey(&mut self, order: Order) {
        let (Order::Kill(tid) | Order::Hold(tid) | Order::Release(tid) | Order::Wake(tid)) = order;
        let Some(task) = self.tasks.get_mut(&tid) else {
            return;
        };
        task.asleep_at = None;
        match order {
            Order::Kill(_) => {
                let process = task.process;
                tracee::signal(process, libc::SIGKILL);
                self.epoch += 1;
            }
            Order::Hold(_) if self.deferred.remove(&(task.rank, tid)) => {
                (task.is_held, task.held_at) = (true, Some(Event::Call))
            }
            Order::Hold(_) => {
                task.is_held = true;
                tracee::interrupt(tid);
            }
            Order::Release(_) => {
                task.is_held = false;
                self.backlog
                    .extend(task.held_at.take().map(|event| (tid, event)));
            }
            Order::Wake(_) if task.is_inert && task.held_at.is_none() => {}
            Order::Wake(_) => {
                task.is_woken = true;
                tracee::interrupt(tid);
            }
        }
    }
}

fn finish(tid: Tid, registers: Registers) {
    registers.give_to(tid);
    tracee::resume(tid, 0);
}

fn is_child_of(tid: Tid, parent: Tid) -> bool {
    std::fs::read_to_string(format!("/proc/{tid}/status"))
        .is_ok_and(|status| status.contains(&format!("\nPPid:\t{parent}\n")))
}

/// The `CLONE_` flags of a call that makes a task.
pub fn birth_flags(call: &Call) -> u64 {
    match call.number {
        Sysno::vfork => (libc::CLONE_VFORK | libc::CLONE_VM) as u64,
        Sysno::clone => call.arguments[0] & 0xffff_ff00,
        Sysno::clone3 => call.words(call.arguments[0]).map_or(0, |[flags]| flags),
        _ => 0,
    }
}
