//! The GPU model, served to real programs through stand-ins for NVIDIA's libraries.

mod addresses;
mod caller;
pub mod kit;
mod server;

use std::io;

pub use server::{Incident, Server};

use crate::process::syscall::Syscall;
use crate::process::{Confinement, Execution, Program, Supervisor};

/// Runs the same programs any number of times, on the thread that made it.
pub struct Simulator {
    /// Runs them.
    pub supervisor: Supervisor,
    _libraries: tempfile::TempDir,
}

impl Simulator {
    /// Fails if the libraries cannot be written, or programs cannot be supervised.
    pub fn start(programs: &[Program], execution: Execution) -> io::Result<Self> {
        let libraries = kit::temporary_libraries()?;
        let programs = Vec::from_iter(
            programs
                .iter()
                .map(|program| kit::preloading(program, libraries.path())),
        );
        let supervisor = Supervisor::start(
            &programs,
            &Confinement::None,
            |syscall| matches!(syscall, Syscall::ReadAhead(..)),
            execution,
        );
        Ok(Self {
            supervisor: supervisor.map_err(io::Error::other)?,
            _libraries: libraries,
        })
    }
}
