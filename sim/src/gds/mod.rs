//! The GPU model, served to real programs through stand-ins for NVIDIA's libraries.

mod addresses;
mod caller;
mod client;
mod configuration;
mod fall_back;
mod file_races;
mod guards;
mod incidents;
pub mod kit;
mod message;
mod origins;
mod probes;
mod redirect;
mod requests;
mod server;
mod touches;

use std::io;
use std::path::Path;

pub use incidents::Incident;
pub use server::{Filter, Reporter, Server, Settings};

use crate::process::{Confinement, Execution, Program, Supervisor};

/// Runs the same programs any number of times, on the thread that made it.
pub struct Simulator {
    /// Runs them.
    pub supervisor: Supervisor,
    kit: tempfile::TempDir,
}

impl Simulator {
    /// Fails if the libraries cannot be written, or programs cannot be supervised.
    pub fn start(programs: &[Program], execution: Execution) -> io::Result<Self> {
        let kit = kit::temporary()?;
        let programs = Vec::from_iter(
            programs
                .iter()
                .map(|program| kit::preloading(program, kit.path())),
        );
        let supervisor = Supervisor::start(&programs, &Confinement::None, server::traps, execution);
        Ok(Self {
            supervisor: supervisor.map_err(io::Error::other)?,
            kit,
        })
    }

    /// The folder of the stand-ins.
    pub fn kit(&self) -> &Path {
        self.kit.path()
    }
}
