//! The cgroup model, served at `/sys/fs/cgroup` to real programs.
//!
//! What a call means is decided by the model's `System`. The code here finds out whether a call is meant for that, and
//! carries its arguments and its answer.

mod affinity;
mod attributes;
mod births;
mod by_path;
mod control;
mod delegation;
mod descriptors;
mod device_filters;
mod devices;
mod directory_entries;
mod epoll;
mod event_pipe;
mod gaps;
mod guard;
mod hardware;
mod id_maps;
mod identity;
mod listeners;
mod locate;
mod locks;
mod members;
mod mount_options;
mod mounts;
mod namespaces;
mod oom_score;
mod opening;
mod ownership;
mod placeholders;
mod server;
mod service_manager;
mod signals;
mod stand_ins;
mod status;
mod texts;
mod topology;
mod transfers;
mod traps;
mod usage;
mod waiting;
mod watches;

use std::io;
use std::path::{Path, PathBuf};

pub use control::Instruction;
pub use gaps::Gaps;
pub use locate::CONTROL_FILE;
pub use server::Server;
use understudy_model::cgroup::Cgroupfs;
use understudy_model::cgroup::system::System;
use understudy_model::machine::Chooser;
use understudy_model::machine::journal::Keeping;

use crate::process::guard::real_mounts;
use crate::process::{Execution, Program, Supervisor, calls_refused_by_host};

/// The machine at the start of a run.
#[derive(Clone)]
pub struct Setting {
    /// Its cgroups.
    pub fs: Cgroupfs,
    /// In bytes.
    pub memory: u64,
    /// Whether counters follow the real processes, and limits act on them.
    pub has_real_usage: bool,
    /// Each is carried out once, as soon as it can be.
    pub instructions: Vec<Instruction>,
    /// Whether complaints go to standard error as they arise.
    pub prints_complaints: bool,
}

/// How programs run on this host.
struct Host {
    execution: Execution,
    real_mounts: Vec<PathBuf>,
    /// Whether they have a mount namespace of their own.
    is_covered: bool,
    /// The caller's ids, unless that is root.
    owner: Option<ownership::Owner>,
    refused_calls: Vec<&'static str>,
}

/// Which namespaces the host has allowed a simulator's programs.
pub struct Namespaces {
    /// Without one of mounts, Landlock protects the host's cgroups.
    pub has_own_mounts: bool,
    /// Snapshots need one of pids.
    pub has_own_pids: bool,
}

/// Runs the same programs any number of times, on the thread that made it.
pub struct Simulator {
    /// Runs them.
    pub supervisor: Supervisor,
    host: Host,
}

impl Simulator {
    /// Fails if the host's own cgroups cannot be protected, or programs cannot be supervised.
    pub fn start(programs: &[Program], execution: Execution) -> io::Result<Self> {
        if Path::new(CONTROL_FILE).exists() {
            return Err(io::Error::other(
                "this process already runs on a simulated hierarchy, and `cgroup run` and `cgroup explore` cannot be nested; start the program directly",
            ));
        }
        let real_mounts = real_mounts()?;
        let (supervisor, is_covered) = guard::supervise(programs, &real_mounts, execution)?;
        let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
        let host = Host {
            execution,
            real_mounts,
            is_covered,
            refused_calls: calls_refused_by_host(),
            owner: (!user.is_root()).then_some([user.as_raw(), group.as_raw()]),
        };
        Ok(Self { supervisor, host })
    }

    /// Those that its programs run in.
    pub fn namespaces(&self) -> Namespaces {
        Namespaces {
            has_own_mounts: self.host.is_covered,
            has_own_pids: self.supervisor.has_own_pids(),
        }
    }

    /// Ends the last run, and returns the machine for a new one.
    pub fn boot(&mut self, setting: &Setting, chooser: Chooser, keeping: Keeping) -> Server {
        self.supervisor.clear();
        let system = System::new(setting.fs.clone(), chooser, keeping);
        Server::new(setting, system, &self.host)
    }
}
