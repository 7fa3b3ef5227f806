use super::{Duty, Ending, Stage};
use crate::cgroup::Errno;

const TRIES: usize = 4;

/// Protocols that break no rule. Each believes only what a call has just shown.
pub fn reference(stage: &mut Stage) -> Ending {
    let (cgroup, pid) = (stage.cgroup(), stage.pid().to_string());
    let procs = cgroup.join("cgroup.procs");
    let attempt = |stage: &mut Stage| match stage.duty() {
        Duty::Delete => stage
            .rmdir(&cgroup)
            .map_or_else(|refusal| refusal.errno == Errno::ENOENT, |()| true),
        Duty::Move => stage.write(&procs, &pid).is_ok(),
        Duty::WaitUntilMoved => match stage.read_to_string(&procs) {
            Ok(list) => list.lines().all(|line| line != pid),
            // Only an empty cgroup can be removed.
            Err(refusal) => [Errno::ENOENT, Errno::ENODEV].contains(&refusal.errno),
        },
    };
    Ending::Returns((0..TRIES).any(|tried| {
        if tried > 0 {
            stage.sleep();
        }
        attempt(stage)
    }))
}
