//! Helpers that keep the contract, under the same faults as a real library.

use std::path::{Path, PathBuf};
use std::time::Duration;

use understudy_model::cgroup::Access;
use understudy_model::cgroup::contract::Function;
use understudy_model::cgroup::system::System;
use understudy_model::machine::journal::Keeping;

use super::{Outcome, Performance, Script};

const TRIES: usize = 12;
const PAUSE: Duration = Duration::from_millis(500);

struct Helpers {
    system: System,
    cgroup: PathBuf,
}

pub fn perform(script: &Script) -> Performance {
    let mut helpers = Helpers {
        system: System::new(script.initial_state(), script.chooser(), Keeping::States),
        cgroup: script.path(),
    };
    helpers.system.allow_faults(true);
    for function in &script.calls {
        let words = helpers.call(function).map_or("-1".into(), |values| {
            values.iter().fold("0".into(), |text: String, value| {
                text + &format!(" {value}")
            })
        });
        helpers.system.note(&words);
    }
    script.performance(&helpers.system.journal.entries, Outcome::Hung)
}

fn uninterrupted<T>(mut call: impl FnMut() -> Result<T, i32>) -> Result<T, i32> {
    loop {
        match call() {
            Err(libc::EINTR) => {}
            result => return result,
        }
    }
}

impl Helpers {
    fn call(&mut self, function: &Function) -> Option<Vec<u64>> {
        let cgroup: &Path = &self.cgroup.clone();
        let is_done = match function {
            Function::Instantiate => {
                self.system.mkdir(cgroup, 0o755).is_ok()
                    || self.system.stat(cgroup).is_ok_and(|found| found.is_dir)
            }
            Function::Delete => self.retry(|helpers| {
                matches!(helpers.system.rmdir(cgroup), Ok(()) | Err(libc::ENOENT))
            }),
            Function::Move(_) | Function::AddPids(_) => {
                function
                    .pids()
                    .iter()
                    .filter(|pid| self.write("cgroup.procs", pid).is_err())
                    .count()
                    == 0
            }
            Function::WaitMoved(pid) => self.retry(|helpers| match helpers.pids() {
                Ok(pids) => !pids.contains(&(*pid).into()),
                Err(errno) => [libc::ENOENT, libc::ENODEV].contains(&errno),
            }),
            // One caller cannot be in its own way.
            Function::Lock | Function::Unlock => self.system.stat(cgroup).is_ok(),
            Function::SetText(text) => self.write("pids.max", text).is_ok(),
            Function::SetNumber(number) => self.write("pids.max", number).is_ok(),
            Function::GetPids => return self.pids().ok(),
            Function::GetText => {
                return Some(self.read("pids.max").ok()?.bytes().map(u64::from).collect());
            }
            Function::GetNumber => {
                return self
                    .read("pids.max")
                    .ok()
                    .map(|text| vec![text.trim().parse().unwrap_or(u64::MAX)]);
            }
        };
        is_done.then(Vec::new)
    }

    fn retry(&mut self, mut attempt: impl FnMut(&mut Self) -> bool) -> bool {
        (0..TRIES).any(|tried| {
            self.system
                .pass_time(self.system.now + PAUSE * u32::from(tried > 0));
            attempt(self)
        })
    }

    fn write(&mut self, name: &str, value: impl ToString) -> Result<(), i32> {
        let path = self.cgroup.join(name);
        let handle = self.system.open(&path, Access::Write)?;
        let written = uninterrupted(|| {
            self.system
                .write(handle, &path, value.to_string().as_bytes())
        });
        self.system.close(handle);
        written
    }

    fn read(&mut self, name: &str) -> Result<String, i32> {
        let path = self.cgroup.join(name);
        let handle = self.system.open(&path, Access::Read)?;
        let chunks =
            std::iter::repeat_with(|| uninterrupted(|| self.system.read(handle, &path, 4096)));
        let chunks: Result<Vec<_>, _> = chunks
            .take_while(|chunk| !chunk.as_ref().is_ok_and(Vec::is_empty))
            .collect();
        self.system.close(handle);
        Ok(String::from_utf8_lossy(&chunks?.concat()).into_owned())
    }

    fn pids(&mut self) -> Result<Vec<u64>, i32> {
        let pids = std::collections::BTreeSet::from_iter(
            self.read("cgroup.procs")?
                .lines()
                .flat_map(str::parse::<u64>),
        );
        Ok(pids.into_iter().collect())
    }
}
