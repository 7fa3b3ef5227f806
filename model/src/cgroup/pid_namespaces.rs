//! The pids that tasks have in nested pid namespaces. The model itself knows each task by its outermost one.

use super::errno::{ESRCH, Result};
use super::state::Cgroupfs;
use super::tasks::Pid;
use crate::machine::InnerPid;

#[doc(hidden)]
impl Cgroupfs {
    /// Gives a thread its pids in the nested namespaces that it is in, from the outside in.
    pub fn set_inner_pids(&mut self, thread: Pid, pids: &[InnerPid]) {
        self.task_mut(thread).inner_pids = pids.into();
    }

    /// `None` for the outermost.
    fn pid_namespace_of_caller(&self) -> Option<u32> {
        let innermost = self.tasks[&self.caller].inner_pids.last();
        innermost.map(|inner| inner.namespace)
    }

    /// As `task_pid_vnr`. `None` if the caller cannot see the thread.
    pub(crate) fn pid_for_caller(&self, thread: Pid) -> Option<Pid> {
        let Some(namespace) = self.pid_namespace_of_caller() else {
            return Some(thread);
        };
        let mut pids = self.tasks.get(&thread)?.inner_pids.iter();
        let inner = pids.find(|inner| inner.namespace == namespace)?;
        Some(inner.pid)
    }

    /// As `find_task_by_vpid`.
    pub(crate) fn thread_named_by_caller(&self, pid: Pid) -> Result<Pid> {
        let Some(namespace) = self.pid_namespace_of_caller() else {
            return Ok(pid);
        };
        let wanted = InnerPid { namespace, pid };
        let mut threads = self.threads();
        threads
            .find(|thread| self.tasks[thread].inner_pids.contains(&wanted))
            .ok_or(ESRCH.because("the caller's pid namespace has no such process or thread"))
    }
}
