//! `/proc/PID/oom_score_adj`. It is kept here, since the host would let only its own root lower it.

use understudy_model::cgroup::credentials::Capability;

use super::server::Server;
use super::usage;
use crate::process::{Call, Halt, Handled, Pid};

/// The most bytes that one write takes.
const TEXT_LEN_MAX: usize = 12;

#[derive(Clone, Copy, Default, Hash)]
pub struct OomScore {
    pub adjustment: i32,
    /// The last that a privileged task has set. Others may go no lower.
    floor: i32,
}

/// That of a real thread's process, unless the thread has been reaped.
pub fn of(server: &Server, thread: Pid) -> Option<OomScore> {
    let process = server.system.fs.process_of(thread)?;
    server.members.oom_scores.get(&process).copied()
}

/// As `oom_score_adj_write`. Returns how many bytes it has taken.
pub fn write(server: &mut Server, call: &Call, thread: Pid, bytes: &[u8]) -> Handled<usize> {
    let bytes = &bytes[..bytes.len().min(TEXT_LEN_MAX)];
    let text = str::from_utf8(bytes).unwrap_or_default();
    let number = text
        .split('\0')
        .next()
        .and_then(|text| text.trim().parse().ok());
    let wanted = number.filter(|number| (-1000..=1000).contains(number));
    let wanted: i32 = wanted.ok_or(Halt::Errno(libc::EINVAL))?;
    let (Some(process), Some(mut score)) =
        (server.system.fs.process_of(thread), of(server, thread))
    else {
        return Err(Halt::Errno(libc::ESRCH));
    };
    if server
        .credentials(call.tid)?
        .is_capable(Capability::SYS_RESOURCE)
    {
        score.floor = wanted;
    } else if wanted < score.floor {
        return Err(Halt::Errno(libc::EACCES));
    }
    score.adjustment = wanted;
    server.members.oom_scores.insert(process, score);
    usage::after_adjustment(server, process, wanted);
    Ok(bytes.len())
}
