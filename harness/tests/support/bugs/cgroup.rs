use understudy::cgroup::{self, Access, Duty, Errno, Stage};

use super::{Bug, NONE, planted};

const DELETERS: &[&str] = &[
    NONE,
    "no-retry",
    "gone-is-an-error",
    "busy-is-success",
    "empty-is-deleted",
];
const MOVERS: &[&str] = &[
    NONE,
    "write-unchecked",
    "last-error-dropped",
    "no-cgroup-is-success",
];
const WAITERS: &[&str] = &[
    NONE,
    "any-error-is-gone",
    "enodev-unhandled",
    "rereads-without-seeking",
    "reads-only-v2-events",
];

fn retrying(bug: &str, stage: &mut Stage, mut attempt: impl FnMut(&mut Stage) -> bool) -> bool {
    let is_done = (0..if bug == "no-retry" { 1 } else { 4 }).any(|tried| {
        if tried > 0 {
            stage.sleep();
        }
        attempt(stage)
    });
    is_done || bug == "last-error-dropped"
}

fn delete(bug: &str, stage: &mut Stage) -> bool {
    let procs = stage.cgroup().join("cgroup.procs");
    retrying(bug, stage, |stage| {
        match (
            stage.rmdir(stage.cgroup()).map_err(|refusal| refusal.errno),
            bug,
        ) {
            (Ok(()), _) | (Err(Errno::EBUSY), "busy-is-success") => true,
            (Err(Errno::ENOENT), _) => bug != "gone-is-an-error",
            (_, "empty-is-deleted") => stage
                .read_to_string(&procs)
                .is_ok_and(|list| list.is_empty()),
            _ => false,
        }
    })
}

fn enter(bug: &str, stage: &mut Stage) -> bool {
    let (procs, pid) = (stage.cgroup().join("cgroup.procs"), stage.pid().to_string());
    retrying(bug, stage, |stage| {
        match stage.open(&procs, Access::Write) {
            Ok(file) => {
                (stage.write_to(file, &pid).is_ok() || bug == "write-unchecked")
                    & stage.close(file).is_ok()
            }
            Err(refusal) => refusal.errno == Errno::ENOENT && bug == "no-cgroup-is-success",
        }
    })
}

fn wait(bug: &str, stage: &mut Stage) -> bool {
    let (procs, pid) = (stage.cgroup().join("cgroup.procs"), stage.pid().to_string());
    let kept = (bug == "rereads-without-seeking")
        .then(|| stage.open(&procs, Access::Read).ok())
        .flatten();
    retrying(bug, stage, |stage| {
        if bug == "reads-only-v2-events" {
            let events = stage.read_to_string(stage.cgroup().join("cgroup.events"));
            return events.map_or_else(
                |refusal| refusal.errno != Errno::EMFILE,
                |text| text.contains("populated 0"),
            );
        }
        let list = match kept {
            Some(file) => stage
                .read_from(file, 4096)
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
            None => stage.read_to_string(&procs),
        };
        match list.map_err(|refusal| refusal.errno) {
            Ok(list) => list.lines().all(|line| line != pid),
            Err(Errno::ENODEV) => bug != "enodev-unhandled",
            Err(errno) => errno == Errno::ENOENT || bug == "any-error-is-gone",
        }
    })
}

pub fn bugs() -> Vec<Bug> {
    let duties = [
        planted(DELETERS, |bug| {
            cgroup::subject(bug, Duty::Delete, move |stage| delete(bug, stage))
        }),
        planted(MOVERS, |bug| {
            cgroup::subject(bug, Duty::Move, move |stage| enter(bug, stage))
        }),
        planted(WAITERS, |bug| {
            cgroup::subject(bug, Duty::WaitUntilMoved, move |stage| wait(bug, stage))
        }),
    ];
    duties.into_iter().flatten().collect()
}
