use super::{Duty, Ending, Stage};
use crate::cgroup::{Access, Errno, Pid};

const CHUNK: usize = 4092;

/// A twin of three functions in `cgroup_common.c` of Slurm 24.11, call for call and with their defects:
/// `common_cgroup_delete`, `common_cgroup_move_process` and `common_cgroup_wait_pid_moved`.
pub fn slurm_twin(stage: &mut Stage) -> Ending {
    match stage.duty() {
        Duty::Delete => Ending::Returns(delete(stage)),
        Duty::Move => {
            let procs = stage.cgroup().join("cgroup.procs");
            Ending::Returns(
                stage.metadata(&procs).is_ok()
                    && stage.write(&procs, format!("{}\0", stage.pid())).is_ok(),
            )
        }
        Duty::WaitUntilMoved => wait(stage),
    }
}

fn members(stage: &mut Stage) -> Option<Vec<Pid>> {
    let procs = stage.cgroup().join("cgroup.procs");
    let handle = stage
        .metadata(&procs)
        .and_then(|_| stage.open(&procs, Access::Read))
        .ok()?;
    let chunks = std::iter::repeat_with(|| stage.read_from(handle, CHUNK));
    let chunks: Result<Vec<_>, _> = chunks
        .take_while(|chunk| !chunk.as_ref().is_ok_and(Vec::is_empty))
        .collect();
    _ = stage.close(handle);
    String::from_utf8(chunks.ok()?.concat())
        .ok()?
        .lines()
        .map(|line| line.parse().ok())
        .collect()
}

fn delete(stage: &mut Stage) -> bool {
    for retries in 0..=5 {
        match stage.rmdir(stage.cgroup()).map_err(|refusal| refusal.errno) {
            Ok(()) | Err(Errno::ENOENT) => return true,
            Err(Errno::EBUSY) => {}
            Err(_) => break,
        }
        let has_child = stage
            .read_dir(stage.cgroup())
            .is_ok_and(|entries| entries.iter().any(|entry| entry.is_dir));
        if has_child
            || retries == 5
            || (retries == 0 && members(stage).is_none_or(|pids| !pids.is_empty()))
        {
            break;
        }
        stage.sleep();
    }
    false
}

fn wait(stage: &mut Stage) -> Ending {
    for tried in 0..10 {
        match members(stage) {
            Some(pids) if pids.contains(&stage.pid()) => stage.sleep(),
            // The count is still that of the last list, which has been freed.
            None if tried > 0 => return Ending::NullRead,
            _ => return Ending::Returns(true),
        }
    }
    Ending::Returns(false)
}
