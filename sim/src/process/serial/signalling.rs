//! Signals. The host's kernel queues and delivers them, and the machine has each receiver run so that it can.

use std::io;
use std::mem::offset_of;
use std::time::Duration;

use linux_raw_sys::general::kernel_sigaction;
use understudy_model::machine::races::{Dependence, Mode, Object};

use super::Executor;
use super::calls::Next;
use super::tasks::{Position, State};
use super::witness::Occasion;
use crate::process::arch::Registers;
use crate::process::ptrace::Tracee;
use crate::process::signals::{self, Effect};
use crate::process::syscall::{Clock, SignalTarget};
use crate::process::tracer::Tracer;
use crate::process::{Call, Handled, Memory, Pid, Service};

/// So that a loop which watches the CPU's clock gets somewhere. That clock counts nanoseconds.
const COST_OF_A_CLOCK_INSTRUCTION: Duration = Duration::from_micros(1);

/// Those that a program's own mistake leads to.
const DUMPING_SIGNALS: [i32; 6] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGABRT,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGTRAP,
];

impl<S: Service> Executor<'_, S> {
    /// For a task that is about to take a signal.
    pub(super) fn on_signal(
        &mut self,
        tracer: &mut Tracer,
        pid: Pid,
        signal: i32,
    ) -> io::Result<()> {
        let tracee = tracer.tracee(pid);
        if signal == libc::SIGSEGV && self.emulate_clock_instruction(tracer, pid) {
            return Ok(());
        }
        if signals::mend_fault(self.service, tracer, pid, signal) {
            self.resume(tracer, pid);
            return Ok(());
        }
        match Effect::of(&tracer.proc_fs, pid, signal) {
            Effect::Survived => self.deliver(tracer, pid, signal),
            Effect::Kills
                if tracer
                    .pid_namespaces
                    .is_init(self.machine.tasks[pid].process) =>
            {
                if signals::kill_init_after_fault(self.service, tracee, signal) {
                    self.bury_process_of(tracer, pid)?;
                } else {
                    self.deliver(tracer, pid, signal);
                }
            }
            Effect::Kills => {
                if DUMPING_SIGNALS.contains(&signal) {
                    self.copy_stack(tracer, pid, Occasion::Crash);
                }
                tracee.deliver(signal);
                self.bury_process_of(tracer, pid)?;
            }
            Effect::RunsHandler => {
                if let Some(wait) = self.machine.waits.get(pid) {
                    let partial = (wait.transferred > 0).then_some(wait.transferred as i64);
                    let process = self.machine.tasks.process_of(pid);
                    let is_restarting = process.restarting_signals & signals::bit(signal) != 0;
                    let registers = match wait.result.or(partial) {
                        Some(result) => wait.registers.returning(result),
                        None => wait
                            .registers
                            .interrupted_by_handler(wait.restart, is_restarting),
                    };
                    registers.give_to(tracee);
                    self.machine.end_wait(pid, &tracee);
                }
                self.deliver(tracer, pid, signal);
            }
        }
        Ok(())
    }

    /// Notes whether the signal's new handler restarts calls.
    pub(super) fn on_signal_action(
        &mut self,
        call: &mut Call,
        signal: i32,
        action: u64,
    ) -> Handled<Next> {
        let flags_address = action.wrapping_add(offset_of!(kernel_sigaction, sa_flags) as u64);
        // The call may store the old action in the same place.
        let Ok(flags) = call.get::<u64>(flags_address) else {
            return Ok(Next::Pass);
        };
        call.perform(call.arguments())?;
        let restarting = &mut self
            .machine
            .tasks
            .process_of_mut(call.tid)
            .restarting_signals;
        if flags & libc::SA_RESTART as u64 == 0 {
            *restarting &= !signals::bit(signal);
        } else {
            *restarting |= signals::bit(signal);
        }
        Ok(Next::Return(0))
    }

    /// Says whether the task has faulted by reading the CPU's clock.
    fn emulate_clock_instruction(&mut self, tracer: &Tracer, pid: Pid) -> bool {
        let tracee = tracer.tracee(pid);
        let ticks = self.machine.clock.reading(Clock::Monotonic).as_nanos() as u64;
        let Some(after) = Registers::of(tracee)
            .ok()
            .and_then(|before| before.after_reading_clock(&tracee, ticks))
        else {
            return false;
        };
        if !tracee
            .signal_origin()
            .is_ok_and(|origin| origin.code == libc::SI_KERNEL)
        {
            return false;
        }
        after.give_to(tracee);
        self.machine.advance(COST_OF_A_CLOCK_INSTRUCTION);
        self.count_call(pid, after.instruction_pointer());
        self.machine
            .tasks
            .go_on_or_give_way(pid, Position::UserCode(None));
        true
    }

    /// The kernel tells the parent once every thread has stopped.
    pub(super) fn on_group_stop(&mut self, pid: Pid) {
        let machine = &mut *self.machine;
        machine.tasks[pid].state = State::Stopped;
        machine.tasks[pid].position = Position::UserCode(None);
        if let Some(wait) = machine.waits.get_mut(pid) {
            wait.is_returning = false;
        }
        machine.tasks.signal_process(machine.tasks[pid].process);
        if let Some(parent) = machine.tasks.process_of(pid).parent {
            machine.tasks.signal_process(parent);
        }
    }

    pub(super) fn on_send_signal(
        &mut self,
        call: &mut Call,
        target: SignalTarget,
        signal: i32,
    ) -> Handled<Next> {
        let tasks = &self.machine.tasks;
        // Runtimes signal their own threads all the time.
        let is_own_thread = matches!(target, SignalTarget::Thread(thread) if tasks.get(thread).is_some_and(|task| task.process == call.process));
        if !is_own_thread && self.is_held_before(call, "kill", "") {
            return Ok(Next::Held);
        }
        let target = match target {
            SignalTarget::Group(0) => {
                SignalTarget::Group(group_of(call.tracer, call.process).unwrap_or(0))
            }
            SignalTarget::Descriptor(fd) => {
                let process = call.proc_fs().descriptor_field(call.tid, fd, "Pid", 10);
                process.map_or(SignalTarget::Everyone, |process| {
                    SignalTarget::Process(process as Pid)
                })
            }
            other => other,
        };
        if let SignalTarget::Process(pid) = target {
            let mode = if signal == 0 { Mode::Read } else { Mode::Write };
            self.access(call.tid, Object::task(pid), mode);
        }
        // A pid namespace hides understudy, which a script may want to interrupt.
        if target == SignalTarget::Process(std::process::id())
            && std::process::id() > 1
            && !call.proc_fs().has(std::process::id())
        {
            Tracee::new(std::process::id() as i32).signal(signal);
            return Ok(Next::Return(0));
        }
        // The launcher is in the programs' first group, and must survive.
        if let SignalTarget::Group(group) = target
            && signal == libc::SIGKILL
            && Some(group) == call.tracer.launcher_group()
        {
            for process in self.receivers(call.tracer, target) {
                call.tracer.tracee(process).signal(signal);
            }
            return Ok(Next::Signalled(target, signal));
        }
        match call.make(call.number, &call.arguments())? {
            0 if signal != 0 => Ok(Next::Signalled(target, signal)),
            result => Ok(Next::Return(result)),
        }
    }

    /// The processes of the machine that a signal may have reached.
    fn receivers(&self, tracer: &Tracer, target: SignalTarget) -> Vec<Pid> {
        let tasks = &self.machine.tasks;
        match target {
            SignalTarget::Process(pid) | SignalTarget::Thread(pid) => {
                Vec::from_iter(tasks.get(pid).map(|task| task.process))
            }
            SignalTarget::Group(group) => {
                let processes = tasks.processes().into_iter();
                processes
                    .filter(|process| group_of(tracer, *process) == Some(group))
                    .collect()
            }
            SignalTarget::Everyone | SignalTarget::Descriptor(_) => tasks.processes(),
        }
    }

    pub(super) fn after_signal(
        &mut self,
        tracer: &mut Tracer,
        sender: Pid,
        target: SignalTarget,
        signal: i32,
    ) -> io::Result<()> {
        let sending_process = self.machine.tasks[sender].process;
        self.machine.waits.note_change();
        for process in self.receivers(tracer, target) {
            if self.machine.tasks.get(process).is_none() {
                continue;
            }
            if process != sending_process {
                for thread in self.machine.tasks.siblings(process) {
                    self.access(sender, Object::task(thread), Mode::Write);
                    self.access(thread, Object::task(thread), Mode::Read);
                }
                self.link(sender, process, Dependence::Incidental);
            }
            if signal == libc::SIGCONT {
                self.continue_process(process);
            }
            match target {
                SignalTarget::Thread(thread) if signal != libc::SIGKILL => {
                    self.machine.tasks.signal_thread(thread)
                }
                _ => self.notice_signal(tracer, process)?,
            }
        }
        Ok(())
    }

    fn continue_process(&mut self, process: Pid) {
        let tasks = &mut self.machine.tasks;
        for thread in tasks.siblings(process) {
            if tasks[thread].state == State::Stopped {
                tasks.enqueue(thread);
            }
        }
        // The first of them to run tells the parent.
        if let Some(parent) = tasks.process_of(process).parent {
            tasks.signal_process(parent);
        }
    }

    /// For a process that may have been sent any signal.
    pub(super) fn notice_signal(&mut self, tracer: &mut Tracer, process: Pid) -> io::Result<()> {
        let tasks = &mut self.machine.tasks;
        if tasks.get(process).is_none() {
            return Ok(());
        }
        let stopped = tasks
            .process_of(process)
            .threads
            .values()
            .find(|thread| tasks[**thread].state != State::Exited);
        if stopped.is_some_and(|thread| tracer.tracee(*thread).has_been_killed()) {
            return self.bury_process_of(tracer, process);
        }
        tasks.signal_process(process);
        Ok(())
    }
}

fn group_of(tracer: &Tracer, process: Pid) -> Option<Pid> {
    tracer.proc_fs.stat(process).map(|stat| stat.pgrp as Pid)
}
