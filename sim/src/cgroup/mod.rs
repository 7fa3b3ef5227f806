//! The cgroup model, served at `/sys/fs/cgroup` to real programs.
//!
//! What a call means is decided by the model's `System`. The code here finds out whether a call is meant for that, and
//! carries its arguments and its answer.

mod attributes;
mod by_path;
mod control;
mod delegation;
mod descriptors;
mod device_filters;
mod guard;
mod identity;
mod locate;
mod machine;
mod members;
mod placeholders;
mod server;
mod status;
mod waiting;
mod watches;

use std::io;
use std::path::PathBuf;

pub use control::Instruction;
pub use server::Server;
use understudy_model::cgroup::Cgroupfs;
use understudy_model::cgroup::system::System;
use understudy_model::machine::Chooser;
use understudy_model::machine::journal::Keeping;

use crate::process::{Execution, Program, Supervisor};

/// The machine at the start of a run.
#[derive(Clone)]
pub struct Setting {
    /// Its cgroups.
    pub fs: Cgroupfs,
    /// In bytes.
    pub memory: u64,
    /// Each is carried out once, as soon as it can be.
    pub instructions: Vec<Instruction>,
    /// Whether complaints go to standard error as they arise.
    pub prints_complaints: bool,
}

/// Runs the same programs any number of times, on the thread that made it.
pub struct Simulator {
    /// Runs them.
    pub supervisor: Supervisor,
    execution: Execution,
    real_mounts: Vec<PathBuf>,
}

impl Simulator {
    /// Fails if the host's own cgroups cannot be protected, or programs cannot be supervised.
    pub fn start(programs: &[Program], execution: Execution) -> io::Result<Self> {
        let real_mounts = guard::real_mounts()?;
        Ok(Self {
            supervisor: guard::supervise(
                programs,
                &real_mounts,
                server::is_always_trapped,
                execution,
            )?,
            execution,
            real_mounts,
        })
    }

    /// Ends the last run, and returns the machine for a new one.
    pub fn boot(&mut self, setting: &Setting, chooser: Chooser, keeping: Keeping) -> Server {
        self.supervisor.clear();
        let system = System::new(setting.fs.clone(), chooser, keeping);
        Server::new(setting, system, self.real_mounts.clone(), self.execution)
    }
}
