//! The cgroup model, served at `/sys/fs/cgroup` to real programs.

mod attributes;
mod by_path;
mod control;
mod device_filters;
mod faults;
mod files;
mod guard;
mod hierarchy;
mod identity;
mod journal;
mod locate;
mod machine;
mod members;
mod server;
mod status;
mod waiting;
mod watches;

use std::io;
use std::path::PathBuf;

pub use control::Instruction;
pub use faults::{FAULTS, Operation};
pub use hierarchy::Hierarchy;
pub use journal::{Entry, Event};
pub use server::Server;
use understudy_model::cgroup::Cgroupfs;

use crate::choices::Chooser;
use crate::journal::Keeping;
use crate::process::{Program, Supervisor};

/// The machine at the start of a run.
#[derive(Clone)]
pub struct Setting {
    /// Its cgroups.
    pub fs: Cgroupfs,
    /// In bytes.
    pub memory: u64,
    /// Each is carried out once, as soon as it can be.
    pub instructions: Vec<Instruction>,
    /// Whether sleeps cost nothing, and calls happen in a fixed order.
    pub virtual_time: bool,
    /// Whether complaints go to standard error as they arise.
    pub prints_complaints: bool,
}

/// Runs the same programs any number of times, on the thread that made it.
pub struct Simulator {
    /// Runs them.
    pub supervisor: Supervisor,
    real_mounts: Vec<PathBuf>,
}

impl Simulator {
    /// Fails if the host's own cgroups cannot be protected, or programs cannot be supervised.
    pub fn start(programs: &[Program], virtual_time: bool) -> io::Result<Self> {
        let real_mounts = guard::real_mounts()?;
        // Many short runs share one filter, and would each pay for a second.
        let trapped = [
            server::trapped(),
            if virtual_time {
                server::trapped_later()
            } else {
                Vec::new()
            },
        ]
        .concat();
        Ok(Self {
            supervisor: guard::supervise(programs, &real_mounts, &trapped, virtual_time)?,
            real_mounts,
        })
    }

    /// Ends the last run, and returns the machine for a new one.
    pub fn boot(&mut self, setting: &Setting, chooser: Chooser, keeping: Keeping) -> Server {
        self.supervisor.clear();
        Server::new(
            setting,
            Hierarchy::new(setting.fs.clone(), chooser, keeping),
            self.real_mounts.clone(),
        )
    }
}
