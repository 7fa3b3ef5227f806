//! Virtual CPU time. A process uses it when it makes calls, and while the clock moves on beside a task that spins or computes.

use std::time::Duration;

use super::tasks::State;
use super::{Executor, Machine};
use crate::process::{Pid, Service};

/// What any trapped call takes. The clock stands still meanwhile.
pub const COST_OF_A_CALL: Duration = Duration::from_micros(1);

impl Machine {
    pub(super) fn use_cpu(&mut self, thread: Pid, time: Duration) {
        self.tasks.process_of_mut(thread).cpu_time += time;
        self.unreported_cpu_time.push((thread, time));
    }

    /// For time that passes while no task makes a call.
    pub(super) fn use_cpu_while_time_passes(&mut self, span: Duration) {
        let queue = self.tasks.queue.tasks();
        let computing = queue.filter(|pid| self.tasks[*pid].effort.computed.is_some());
        let spinning = self.computations.spinners().filter(|pid| {
            let task = &self.tasks[*pid];
            task.state == State::Spinning && !task.is_frozen
        });
        for pid in Vec::from_iter(computing.chain(spinning)) {
            self.use_cpu(pid, span);
        }
    }
}

impl<S: Service> Executor<'_, S> {
    pub(super) fn report_cpu_time(&mut self) {
        for (thread, time) in self.machine.unreported_cpu_time.drain(..) {
            self.service.used_cpu(thread, time);
        }
    }
}
