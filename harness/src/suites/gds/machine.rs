//! What a real program finds around it under `gds run` and `gds explore`.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};
use understudy_model::Fault;
use understudy_model::gds::codes::cufile;

use understudy_model::gds::gpu::{ErrorForm, Hardware};
use understudy_model::machine::Chooser;
use understudy_sim::gds::{Incident, Server, Simulator};
use understudy_sim::process::{Execution, ProcFs, Program, Supervisor};

use super::Gds;
use crate::engine::program::{self, Ended, Manner, Mistake, Part, Record, Surroundings, timeline};
use crate::error::{Error, Result};

/// An unmodified program that gets stand-ins for `libcufile`, `libcudart` and `libcuda`.
///
/// ```no_run
/// use understudy::gds::Command;
///
/// let output = Command::new("target/loader").arg("weights.bin").output()?;
/// assert!(output.status.success() && output.misuses.is_empty());
/// Command::new("target/loader").arg("weights.bin").explore().assert_clean();
/// # Ok::<(), understudy::Error>(())
/// ```
pub type Command = program::Command<Machine>;

/// A program that runs while the test goes on.
pub type Child = program::Child<Machine>;

/// A search for the faults that make a program fail.
pub type Explore = program::Explore<Machine>;

/// The simulated machine of a [`Command`], as a type parameter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    pub(crate) gpu: Hardware,
}

/// What a program has done.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// That of its first process.
    pub status: ExitStatus,
    /// With that of the set-up. It is empty after [`Command::status`].
    pub stdout: Vec<u8>,
    /// The same.
    pub stderr: Vec<u8>,
    /// The first for each rule, function and kind of mistake.
    pub misuses: Vec<Misuse>,
    /// A line for each of the first 200,000 calls.
    pub trace: Vec<String>,
    /// The calls that failed because the stand-in cannot do them.
    pub warnings: Vec<String>,
}

/// A rule that a program has broken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Misuse {
    /// The rule's name.
    pub rule: String,
    /// What the program does.
    pub summary: String,
}

impl Command {
    /// Sets the device's memory in bytes, up to 128 GiB. The default is 8 GiB.
    pub fn memory(&mut self, bytes: u64) -> &mut Self {
        self.job.surroundings.gpu.memory = bytes;
        self
    }

    /// Sets how reads and writes report cuFile's own errors.
    pub fn errors(&mut self, form: ErrorForm) -> &mut Self {
        self.job.surroundings.gpu.errors = form;
        self
    }
}

impl Surroundings for Machine {
    type Suite = Gds;
    type Simulator = Simulator;
    type Server = Server;
    type Output = Output;

    const FAULTS: &[Fault] = &[
        Fault::ShortTransfer,
        Fault::IoError,
        Fault::NoMemory,
        Fault::RegisterFails,
        Fault::CopyFails,
        Fault::Reorder,
        Fault::NoDriver,
        Fault::Preempt,
    ];
    const CALLEE: &str = "cuFile or CUDA";

    fn start(&self, programs: &[Program], execution: Execution) -> io::Result<Simulator> {
        self.check().map_err(io::Error::other)?;
        Simulator::start(programs, execution)
    }

    fn supervisor(simulator: &mut Simulator) -> &mut Supervisor {
        &mut simulator.supervisor
    }

    fn boot(&self, simulator: &mut Simulator, chooser: Chooser, manner: Manner) -> Server {
        simulator.supervisor.clear();
        Server::new(
            self.gpu,
            chooser,
            manner.keeping,
            manner.execution == Execution::Parallel,
            manner.prints,
        )
    }

    fn begin(&self, server: &mut Server, part: Part) {
        server.chooser.set_enabled(part == Part::Main);
    }

    fn calls(server: &Server) -> u64 {
        server.calls
    }

    fn suspect_calls(server: &Server) -> u64 {
        server.fruitless_calls
    }

    fn chooser(server: &Server) -> &Chooser {
        &server.chooser
    }

    fn copy(server: &Server) -> Result<Server, &'static str> {
        server.copy()
    }

    fn record(mut server: Server, _: &ProcFs, said: &str) -> Record {
        let mistake = |incident: Incident| Mistake {
            rule: incident.misuse.rule,
            cause: incident.misuse.cause,
            text: incident.misuse.text,
            at_exit: incident.at_exit,
            size: incident.misuse.size,
            instances: incident.instances,
        };
        let is_baffled = [' ', '-'].iter().any(|before| {
            said.contains("Unknown error")
                && said.contains(&format!("{before}{}", cufile::INTERNAL))
        });
        let advice = "after io-error the program calls a cuFile code an unknown error: a result of -1 can leave one in errno, and strerror does not know it";
        Record {
            timeline: timeline::of(&server.entries),
            unsupported: server.take_complaints(),
            decisions: server.chooser.finish(),
            mistakes: server.incidents.into_iter().map(mistake).collect(),
            warnings: Vec::from_iter(is_baffled.then(|| advice.into())),

            ..Record::default()
        }
    }

    fn output(
        mut server: Server,
        _: &ProcFs,
        Ended {
            status,
            stdout,
            stderr,
        }: Ended,
    ) -> Output {
        let warnings = server.take_complaints();
        let misuses = server.incidents.into_iter().map(|one| Misuse {
            rule: one.misuse.rule.name.into(),
            summary: one.misuse.text,
        });
        let trace = server.entries.iter().map(ToString::to_string).collect();
        Output {
            status,
            stdout,
            stderr,
            misuses: misuses.collect(),
            trace,
            warnings,
        }
    }

    fn object_at(path: &str) -> Result<String> {
        let names = Path::new(path.trim())
            .components()
            .filter(|part| *part != Component::CurDir);
        let path = PathBuf::from_iter(names);
        if path.is_absolute() || path.starts_with("..") {
            return Err(Error::new(format!(
                "give `{}` as findings show it: from the program's folder, or from its $TMPDIR",
                path.display()
            )));
        }
        Ok(path
            .as_os_str()
            .as_encoded_bytes()
            .escape_ascii()
            .to_string())
    }

    fn check(&self) -> Result<()> {
        if self.gpu.memory > Hardware::MEMORY_MAX {
            return Err(Error::new("a device has at most 128G"));
        }
        Ok(())
    }
}
