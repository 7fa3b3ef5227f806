//! The end of a pid namespace. Its first process kills the others, and does not finish dying until all have been reaped.
//! See `zap_pid_ns_processes`.

use std::collections::BTreeMap;
use std::io;

use super::Executor;
use super::tasks::State;
use crate::process::ptrace::Event;
use crate::process::tracer::Tracer;
use crate::process::{Pid, Service};

/// The first processes that wait for a parent outside their namespace to reap a child. Each has the ends that its threads
/// have reported meanwhile.
pub type DyingInits = BTreeMap<Pid, Vec<(Pid, Event)>>;

impl<S: Service> Executor<'_, S> {
    /// For a namespace's first process that is bound to end. Says whether it can by now.
    pub(super) fn empty_namespace(&mut self, tracer: &mut Tracer, init: Pid) -> io::Result<bool> {
        for other in tracer.pid_namespaces.others_beside(init).into_iter().rev() {
            let task = self.machine.tasks.get(other);
            if task.is_some_and(|task| task.process == other) {
                self.kill_process_of(tracer, other)?;
            }
        }
        if !self.has_unreaped_guest(tracer, init) {
            for (thread, end) in self.machine.dying_inits.remove(&init).unwrap_or_default() {
                tracer.put_back(tracer.tracee(thread), end);
            }
            return Ok(true);
        }
        let machine = &mut *self.machine;
        machine.dying_inits.entry(init).or_default();
        for thread in machine.tasks.siblings(init) {
            machine.tasks.queue.remove(thread);
            machine.tasks[thread].state = State::Exited;
            machine.waits.remove(thread);
            machine.computations.take_spin(thread);
        }
        Ok(false)
    }

    fn has_unreaped_guest(&self, tracer: &Tracer, init: Pid) -> bool {
        let namespaces = &tracer.pid_namespaces;
        let is_outside = |parent: Pid| {
            self.machine.tasks.get(parent).is_some()
                && namespaces.pid_in(namespaces.of(init), parent).is_none()
        };
        let has_parent_outside = |other: &Pid| {
            let stat = tracer.proc_fs.stat(*other);
            stat.is_some_and(|stat| stat.state == 'Z' && is_outside(stat.ppid as Pid))
        };
        let mut others = namespaces.others_beside(init);
        // The first process's own threads end with it.
        others.retain(|other| {
            self.machine
                .tasks
                .get(*other)
                .is_none_or(|task| task.process != init)
        });
        others
            .iter()
            .any(|other| self.machine.dying_inits.contains_key(other) || has_parent_outside(other))
    }

    /// Says whether the end is that of a thread of such a process, and has been kept for later.
    pub(super) fn defer_end(&mut self, thread: Pid, end: Event) -> bool {
        let process = self.machine.tasks[thread].process;
        let Some(ends) = self.machine.dying_inits.get_mut(&process) else {
            return false;
        };
        ends.push((thread, end));
        true
    }

    pub(super) fn finish_dying_namespaces(&mut self, tracer: &mut Tracer) -> io::Result<()> {
        for init in Vec::from_iter(self.machine.dying_inits.keys().rev().copied()) {
            if self.machine.dying_inits.contains_key(&init) {
                self.bury_process_of(tracer, init)?;
            }
        }
        Ok(())
    }
}
