//! v1's account of CPU time. The files that split it by CPU put all of it on the first.

use super::row::{File, everywhere};
use crate::cgroup::errno::EINVAL;
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::text;

const ALL: &str = "cpuacct.usage";
const USER: &str = "cpuacct.usage_user";
const SYSTEM: &str = "cpuacct.usage_sys";

pub const V1: &[File] = &[
    everywhere(ALL).counter().takes(|fs, w| {
        EINVAL.when(
            text::unsigned(w.text)? != 0,
            "the only value that can be written is 0",
        )?;
        fs[w.id]
            .counters
            .forget(|name| [ALL, USER, SYSTEM].contains(&name));
        Ok(())
    }),
    everywhere(USER).counter(),
    everywhere(SYSTEM).counter(),
    everywhere("cpuacct.stat").counts(|_, _| "user system".into()),
    everywhere("cpuacct.usage_percpu").shows(|fs, id| in_a_row(fs, id, ALL)),
    everywhere("cpuacct.usage_percpu_user").shows(|fs, id| in_a_row(fs, id, USER)),
    everywhere("cpuacct.usage_percpu_sys").shows(|fs, id| in_a_row(fs, id, SYSTEM)),
    everywhere("cpuacct.usage_all").shows(|fs, id| {
        let rows = by_cpu(fs, id, USER).zip(by_cpu(fs, id, SYSTEM)).enumerate();
        rows.fold("cpu user system\n".into(), |text, (cpu, (user, system))| {
            text + &format!("{cpu} {user} {system}\n")
        })
    }),
];

fn by_cpu(fs: &Cgroupfs, id: Id, name: &str) -> impl Iterator<Item = u64> {
    (0..fs.world().cpus).map(move |cpu| {
        if cpu == 0 {
            fs[id].counters.get(name, "").total
        } else {
            0
        }
    })
}

fn in_a_row(fs: &Cgroupfs, id: Id, name: &str) -> String {
    by_cpu(fs, id, name)
        .map(|time| format!("{time} "))
        .collect::<String>()
        + "\n"
}
