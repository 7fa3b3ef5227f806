//! The whole machine at one moment, to resume runs from.

use std::io;

use super::Machine;
use super::tasks::{Position, State};
use crate::process::Pid;
use crate::process::template::{self, Template};
use crate::process::tracer::Tracer;

/// Why there can be no snapshot now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    /// A copy could not have its original's pid.
    NoPidNamespace,
    /// A copy could not be their parent.
    Children,
    /// What a process has done, to follow its name.
    Program(&'static str),
}

pub struct Snapshot {
    machine: Machine,
    templates: Vec<Template>,
    last_pid: Pid,
}

impl Snapshot {
    pub fn file_changes(&self) -> u64 {
        self.machine.file_changes()
    }

    pub fn has_files_open(&self) -> bool {
        self.templates.iter().any(Template::has_files_open)
    }
}

impl Machine {
    /// What is known without looking at the processes.
    fn check_copyable(&self, tracer: &Tracer) -> Result<(), Obstacle> {
        if !tracer.has_own_pids() {
            return Err(Obstacle::NoPidNamespace);
        }
        let tasks = self.tasks.all();
        let any = |test: &dyn Fn(Pid) -> bool| tasks.iter().copied().any(test);
        let deed = if any(&|pid| self.tasks[pid].process != pid) {
            "has threads"
        } else if any(&|pid| self.tasks.process_of(pid).has_children()) {
            return Err(Obstacle::Children);
        } else if self.outside.has_locked() {
            "has locked a file"
        } else if any(&|pid| self.tasks.process_of(pid).shares_memory) {
            "has shared memory"
        } else if any(&|pid| self.tasks.process_of(pid).has_special_role) {
            "has made itself a subreaper, or asked for a signal at its parent's end"
        } else if !self.caveats.is_empty() {
            "has depended on the host"
        } else if any(&|pid| {
            !matches!(self.tasks[pid].position, Position::Call(_))
                || self.tasks[pid].state == State::Stopped
        }) {
            "has a process that is computing or stopped"
        } else {
            return Ok(());
        };
        Err(Obstacle::Program(deed))
    }

    /// For a machine on which no task is running.
    pub fn snapshot(&self, tracer: &mut Tracer) -> io::Result<Result<Snapshot, Obstacle>> {
        if let Err(obstacle) = self.check_copyable(tracer) {
            return Ok(Err(obstacle));
        }
        let mut processes = Vec::new();
        for pid in self.tasks.all() {
            match examine(tracer, pid) {
                Ok(positions) => processes.push((pid, positions)),
                Err(deed) => return Ok(Err(Obstacle::Program(deed))),
            }
        }
        let last_pid = tracer.last_pid();
        let mut templates = Vec::new();
        for (pid, positions) in processes {
            templates.push(Template::of(tracer, pid, self.tasks[pid].links, positions)?);
        }
        tracer.set_last_pid(last_pid)?;
        Ok(Ok(Snapshot {
            machine: self.clone(),
            templates,
            last_pid,
        }))
    }

    /// For a machine that has been cleared.
    pub fn restore(&mut self, tracer: &mut Tracer, snapshot: &Snapshot) -> io::Result<()> {
        for template in &snapshot.templates {
            template.copy(tracer)?;
        }
        tracer.set_last_pid(snapshot.last_pid)?;
        let mut restored = snapshot.machine.clone();
        restored.computations.learn_from(&self.computations);
        restored.work = Default::default();
        *self = restored;
        Ok(())
    }

    pub fn file_changes(&self) -> u64 {
        self.file_times.changes()
    }

    /// Whether the run may have left a lock on a file that a snapshot has open too.
    pub fn has_locked_files(&self) -> bool {
        self.outside.has_locked()
    }
}

fn examine(tracer: &Tracer, process: Pid) -> Result<Vec<(i32, u64)>, &'static str> {
    let status = tracer.proc_fs.status(process).ok_or("has ended")?;
    if status.sigpnd | status.shdpnd != 0 {
        return Err("has a signal pending");
    }
    if tracer
        .proc_fs
        .stat(process)
        .is_none_or(|stat| stat.pgrp as Pid == process)
    {
        return Err("leads a process group");
    }
    template::positions(tracer, process)
}
