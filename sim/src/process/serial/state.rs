//! Tells when two runs have come to the same state.

use std::time::Duration;

use understudy_model::machine::{StateId, fingerprint};

use super::Machine;
use super::tasks::State;
use crate::process::tracer::Tracer;
use crate::process::{Pid, Service, process_state, template};

const PROCESSES_MAX: usize = 8;
/// Of a sleep that has this long to go, only the whole seconds count. Otherwise the calls so far would tell all runs apart.
const DISTANT: Duration = Duration::from_secs(60);

impl Machine {
    /// For a machine that has paused before a turn of the main process. `None` unless that is the program's only task, and
    /// whatever the set-up has left is asleep.
    pub fn state(&self, tracer: &Tracer, service: &impl Service, main: Pid) -> Option<StateId> {
        let has_changed_files = self.file_times.changes() != self.file_changes_before_program;
        let is_plain =
            self.tasks.len() <= PROCESSES_MAX && self.timers.is_empty() && self.caveats.is_empty();
        if !is_plain || has_changed_files || self.outside.has_locked() || !tracer.has_own_pids() {
            return None;
        }
        let mut digests = Vec::new();
        let mut descriptors = Vec::new();
        for pid in self.tasks.all() {
            let (task, process) = (&self.tasks[pid], self.tasks.process_of(pid));
            let is_bystander = task.state == State::Waiting && task.rank < self.tasks[main].rank;
            if task.process != pid || !process.zombies.is_empty() || !(pid == main || is_bystander)
            {
                return None;
            }
            let left = self
                .waits
                .deadline_of(pid)
                .map(|deadline| deadline.saturating_sub(self.now()));
            let left = left.map(|left| {
                if left > DISTANT {
                    Duration::from_secs(left.as_secs())
                } else {
                    left
                }
            });
            let own = (
                pid,
                left,
                task.is_frozen,
                task.children_made,
                task.entropy.get_seed(),
                process.has_special_role,
            );
            digests.push(fingerprint((
                own,
                process_state::digest(tracer, pid)?,
                template::positions(tracer, pid).ok()?,
            )));
            descriptors.extend(
                tracer
                    .proc_fs
                    .descriptors(pid)
                    .map(|(fd, file)| (pid, fd, file)),
            );
        }
        Some(StateId {
            digest: fingerprint((
                digests,
                service.digest(&descriptors)?,
                tracer.last_pid(),
                self.clock_uses,
            )),
            clock_uses: self.clock_uses,
        })
    }
}
