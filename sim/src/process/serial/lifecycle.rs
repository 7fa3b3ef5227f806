//! Births, execs and deaths. Each is over before anything else happens, so that the host decides no order.

use std::io;
use std::mem::offset_of;
use std::process::ExitStatus;

use understudy_model::machine::futexes::Waiter;
use understudy_model::machine::races::{Dependence, Mode, Object};

use super::calls::Next;
use super::tasks::{Position, Resumption, State};
use super::waits::{Attempt, Subject, Terms};
use super::{Executor, futex, new_program};
use crate::process::arch::{EXEC_KEEPS_CLOCK_TRAP, Registers};
use crate::process::ptrace::Event;
use crate::process::syscall::{Birth, ChildWait, FutexWord};
use crate::process::tracer::Tracer;
use crate::process::{Call, Handled, Memory, Pid, Service, can_trap_cpu_clock, signals};

/// The start of the `siginfo_t` that `waitid` fills in.
#[repr(C)]
struct ChildRecord {
    head: [i32; 4],
    pid: Pid,
}

fn children_of(parent: Pid) -> Object {
    Object::channel("children", parent)
}

fn end_of(process: Pid) -> Object {
    Object::new("end", process)
}

impl<S: Service> Executor<'_, S> {
    pub(super) fn on_birth(&mut self, parent: Pid, child: Pid, birth: &Birth) {
        let tasks = &mut self.machine.tasks;
        tasks[parent].children_made += 1;
        let lineage = tasks[parent].lineage.child(tasks[parent].children_made);
        let process = tasks[parent].process;
        if birth.has(libc::CLONE_THREAD) {
            tasks.admit_thread(child, process, lineage);
        } else {
            let model = tasks.process_of(parent);
            let space = model.space;
            let shares_memory = model.shares_memory;
            let restarting_signals = model.restarting_signals;
            let guardian = if birth.has(libc::CLONE_PARENT) {
                model.parent
            } else {
                Some(process)
            };
            tasks.admit_process(child, guardian, lineage);
            tasks.process_of_mut(child).shares_memory = shares_memory;
            tasks.process_of_mut(child).restarting_signals = restarting_signals;
            if birth.has(libc::CLONE_VM) {
                tasks.process_of_mut(child).space = space;
            }
        }
        if birth.has(libc::CLONE_CHILD_CLEARTID) {
            tasks[child].links.clear_tid = birth.child_tid;
        }
        tasks[child].history = tasks[parent].history.for_child();
        tasks.enqueue(child);
        if birth.has(libc::CLONE_VFORK) {
            tasks[child].lender = Some(parent);
            tasks[parent].position = Position::UserCode(None);
            tasks[parent].state = State::Lending;
        } else {
            tasks.go_on(parent);
            if birth.has(libc::CLONE_THREAD) {
                tasks[parent].position = Position::UserCode(Some(Resumption::AfterBirth));
            }
        }
        self.link(parent, child, Dependence::Forced);
    }

    /// For the child of a `vfork` that no longer needs its parent's memory.
    fn return_memory(&mut self, borrower: Pid) {
        let tasks = &mut self.machine.tasks;
        let lender = tasks[borrower].lender.take();
        if let Some(lender) = lender.filter(|lender| tasks.get(*lender).is_some()) {
            tasks.enqueue(lender);
            self.link(borrower, lender, Dependence::Forced);
        }
    }

    pub(super) fn finish_exec(&mut self, mut call: Call) -> io::Result<()> {
        let pid = call.tid;
        call.tracee.resume_until_return();
        loop {
            // The exec does not finish until the process's other threads have been reaped.
            let (reporter, event) = if self.machine.tasks.process_of(pid).threads.len() == 1 {
                (pid, call.tracer.wait_until_event(call.tracee)?)
            } else if let Some(reported) = call.tracer.take_event()? {
                reported
            } else {
                call.tracer.wait_for_any(true)?;
                continue;
            };
            let is_sibling = self.machine.tasks[reporter].process == call.process;
            match event {
                Event::Exec => return self.on_exec(call.tracer, call.process),
                Event::Return => {
                    let result =
                        Registers::of(call.tracee).map_or(0, |registers| registers.result());
                    self.finish_call(&mut call, Ok(result));
                    return Ok(());
                }
                Event::End(status) if is_sibling && reporter != pid && reporter != call.process => {
                    self.forget_thread(call.tracer, reporter, status);
                }
                _ => {
                    self.on_event(call.tracer, reporter, event)?;
                    if is_sibling {
                        return Ok(());
                    }
                }
            }
        }
    }

    fn on_exec(&mut self, tracer: &mut Tracer, process: Pid) -> io::Result<()> {
        let former = tracer.after_exec(process);
        self.return_memory(former);
        self.link(former, process, Dependence::Forced);
        let machine = &mut *self.machine;
        if former != process {
            machine.tasks.remove(former);
        }
        machine.futexes.leave(process);
        machine.waits.remove(process);
        machine.computations.take_spin(process);
        machine.timers.on_exec(process);
        machine.waits.note_change();
        let space = machine.tasks.new_space();
        let own = machine.tasks.process_of_mut(process);
        own.space = space;
        own.shares_memory = false;
        let task = &mut machine.tasks[process];
        task.links = Default::default();
        task.has_real_clock = !EXEC_KEEPS_CLOCK_TRAP && can_trap_cpu_clock();
        task.history.after_exec(&task.lineage);
        machine.tasks.go_on(process);

        self.main.hear(process, Event::Exec);
        self.service.executed(process, former);
        let tracee = tracer.tracee(process);
        if let Some(registers) = signals::check_new_program(self.service, tracee) {
            new_program::prepare(tracee, &registers, &mut self.machine.tasks[process].entropy);
        }
        Ok(())
    }

    pub(super) fn on_exit(&mut self, call: &Call, is_whole_process: bool) -> Next {
        let tasks = &self.machine.tasks;
        let is_survivor = |other: &Pid| *other != call.tid && tasks[*other].state != State::Exited;
        if !is_whole_process && tasks.process_of(call.tid).threads.values().any(is_survivor) {
            return Next::ExitThread;
        }
        if self.is_held_before(call, "exit", "") {
            return Next::Held;
        }
        // Even a task that is over by now might not have been.
        self.access(call.tid, Object::life(call.process), Mode::Write);
        let tasks = &self.machine.tasks;
        let ended = if call.process == self.main.pid {
            tasks.all()
        } else {
            tasks.siblings(call.tid)
        };
        for other in ended.into_iter().filter(|other| *other != call.tid) {
            self.access(call.tid, Object::task(other), Mode::Write);
            self.depend_on_life(other);
        }
        if !self.machine.has_made_simulated_call
            && let Some(races) = self.service.chooser().races()
        {
            races.dismiss_helper(call.process);
        }
        Next::ExitProcess
    }

    /// For a thread that is not its process's last.
    pub(super) fn exit_thread(&mut self, tracer: &mut Tracer, pid: Pid) -> io::Result<()> {
        let task = &self.machine.tasks[pid];
        let word = FutexWord {
            address: task.links.clear_tid,
            is_private: false,
        };
        let joined_on = futex::key_of(
            &tracer.proc_fs,
            pid,
            self.machine.tasks.process_of(pid),
            word,
        );
        let is_first = task.process == pid;
        tracer.tracee(pid).resume();
        if is_first {
            // Nothing reports this until the others have ended.
            while tracer
                .proc_fs
                .stat(pid)
                .is_some_and(|stat| stat.state != 'Z')
            {
                std::thread::yield_now();
            }
            self.machine.tasks[pid].state = State::Exited;
        } else {
            let status = wait_for_end(tracer, pid)?;
            self.forget_thread(tracer, pid, status);
        }
        let joiners = self.machine.futexes.wake_joiner(joined_on);
        self.wake_after_death(tracer, pid, joiners);
        Ok(())
    }

    fn wake_after_death(&mut self, tracer: &Tracer, dead: Pid, joiners: Vec<Waiter>) {
        let heirs = self.machine.futexes.wake_heirs(tracer, &self.machine.tasks);
        for waiter in joiners.into_iter().chain(heirs) {
            self.machine.settle_wait(waiter.task, waiter.index.into());
            self.machine.tasks.wake(waiter.task);
            self.link(dead, waiter.task, Dependence::Forced);
        }
    }

    pub(super) fn kill_process_of(&mut self, tracer: &mut Tracer, thread: Pid) -> io::Result<()> {
        let process = self.machine.tasks[thread].process;
        if tracer.proc_fs.has(process) {
            tracer.tracee(process).signal(libc::SIGKILL);
        }
        self.bury_process_of(tracer, thread)
    }

    /// Waits for the end of a process that is bound to end.
    pub(super) fn bury_process_of(&mut self, tracer: &mut Tracer, thread: Pid) -> io::Result<()> {
        let process = self.machine.tasks[thread].process;
        if tracer.pid_namespaces.is_init(process) && !self.empty_namespace(tracer, process)? {
            return Ok(());
        }
        let family = self.machine.tasks.process_of(thread).clone();
        if let Some(parent) = family.parent {
            self.access(thread, children_of(parent), Mode::Write);
        }
        self.release(thread, end_of(process));
        for pid in family.threads.values().copied().rev() {
            let status = wait_for_end(tracer, pid)?;
            self.forget_thread(tracer, pid, status);
        }

        let machine = &mut *self.machine;
        machine.timers.on_exit(process);
        machine.waits.note_change();
        let mut guardians = Vec::from_iter(family.parent);
        for orphan in family.children {
            let guardian = tracer.proc_fs.stat(orphan).map(|stat| stat.ppid as Pid);
            machine.tasks.set_parent(orphan, guardian);
            // It may have been handed zombies too.
            guardians.extend(machine.tasks.process_of(orphan).parent);
        }
        guardians.dedup();
        for guardian in guardians {
            machine.tasks.signal_process(guardian);
        }
        self.wake_after_death(tracer, thread, Vec::new());
        for mourner in family.mourners {
            self.notice_signal(tracer, mourner)?;
        }
        Ok(())
    }

    fn forget_thread(&mut self, tracer: &mut Tracer, pid: Pid, status: ExitStatus) {
        self.return_memory(pid);
        let machine = &mut *self.machine;
        machine.futexes.leave(pid);
        machine.waits.remove(pid);
        machine.computations.take_spin(pid);
        machine.computations.note_progress();
        machine.tasks.remove(pid);
        tracer.forget(pid);
        self.main.hear(pid, Event::End(status));
        self.service.ended(pid, status);
    }

    pub(super) fn wait_for_child(&mut self, call: &mut Call, wait: ChildWait) -> Handled<Next> {
        if self.is_held_before(call, "wait", "") {
            return Ok(Next::Held);
        }
        let Attempt::Done(result) = self.machine.attempt(
            call,
            call.number,
            call.arguments(),
            Terms::endless(Subject::Child),
        )?
        else {
            return Ok(Next::TakeSignals);
        };
        let found = match wait.record {
            Some(record) if result == 0 && record != 0 => {
                call.get(record + offset_of!(ChildRecord, pid) as u64)?
            }
            _ => result.max(0) as Pid,
        };
        let found = call.thread_named(found);
        if found == 0 && result == 0 {
            self.machine.tasks[call.tid].effort.count_poll();
        }
        if !wait.is_poll {
            self.acquire(call.tid, end_of(found), Dependence::Forced);
        }
        if wait.is_poll || wait.child.is_none() {
            self.access(call.tid, children_of(call.process), Mode::Read);
        }
        if found != 0 {
            self.machine
                .tasks
                .process_of_mut(call.tid)
                .zombies
                .remove(&found);
            // Its pid is no longer there to be signalled, and no longer counts against a limit.
            self.access(call.tid, Object::task(found), Mode::Write);
            self.acquire(call.tid, end_of(found), Dependence::Forced);
        }
        Ok(Next::Return(result))
    }
}

fn wait_for_end(tracer: &mut Tracer, pid: Pid) -> io::Result<ExitStatus> {
    let tracee = tracer.tracee(pid);
    loop {
        match tracer.wait_until_event(tracee)? {
            Event::End(status) => return Ok(status),
            _ => tracee.resume(),
        }
    }
}
