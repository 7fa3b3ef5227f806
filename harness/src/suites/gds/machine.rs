//! What a real program finds around it under `gds run` and `gds explore`.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::process::ExitStatus;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use understudy_model::Fault;
use understudy_model::gds::codes::cufile;
use understudy_model::gds::gpu::{ErrorForm, Hardware};
use understudy_model::machine::Chooser;
use understudy_sim::gds::{Server, Settings, Simulator};
use understudy_sim::process::{Execution, ProcFs, Program, Supervisor};

use super::Gds;
use super::misuses::{self, Misuse};
use crate::engine::program::{self, Ended, Manner, Part, Record, Surroundings, Trace, timeline};
use crate::error::{Error, Result};
use crate::verdict::Ignore;

const FELL_BACK: &str = "the program never registered a file with cuFile, so it has fallen back, or has no use for it; \
    `gds run --trace` shows its calls. Turn its compatibility mode off, or give --cuda-only if that is right";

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

/// A program that [`Command::spawn`] has started on a simulated GPU, and that runs while the test goes on.
pub type Child = program::Child<Machine>;

/// A search for the faults that make a program fail.
pub type Explore = program::Explore<Machine>;

/// The simulated machine of a [`Command`], as a type parameter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    pub(crate) gpu: Hardware,
    /// Whether the program may do without cuFile.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_cuda_only: bool,
    /// Those that the program gives to cuFile when it has no faults. Plain reads and writes of them can fail too.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) files: BTreeSet<String>,
    /// For a single run. A search has its own.
    #[serde(skip)]
    pub(crate) ignored: Vec<Ignore>,
    #[serde(skip)]
    pub(crate) lacks_backtraces: bool,
}

/// The result of one run of a [`Command`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// The exit status of the program's first process.
    pub status: ExitStatus,
    /// The standard output of the set-up command and the program. It is empty unless it comes from [`Command::output`].
    pub stdout: Vec<u8>,
    /// The standard error of the set-up command and the program. It is empty unless it comes from [`Command::output`].
    pub stderr: Vec<u8>,
    /// The program's misuses of cuFile and CUDA: the first for each rule, function and kind of mistake.
    pub misuses: Vec<Misuse>,
    /// A line for each of the program's first 200,000 calls to the stand-in libraries.
    pub trace: Vec<String>,
    /// The calls that failed because the stand-in cannot do them, or because `cufile.json` is wrong.
    pub warnings: Vec<String>,
    /// The reasons why a clean run proves little: a call that is among the [warnings](Self::warnings), or a program
    /// that never used cuFile.
    pub incomplete: Vec<String>,
    /// Whether some misuse is not one of a process that has given up, and need not clean up.
    pub(crate) is_at_fault: bool,
}

impl Command {
    /// Sets each device's memory in bytes, up to 128 GiB. The default is 8 GiB.
    pub fn memory(&mut self, bytes: u64) -> &mut Self {
        self.job.surroundings.gpu.memory = bytes;
        self
    }

    /// Sets the number of devices, up to 16. The default is one.
    pub fn devices(&mut self, count: u32) -> &mut Self {
        self.job.surroundings.gpu.devices = count;
        self
    }

    /// Declares that the program does not need cuFile, so that a run that never uses it is complete.
    pub fn cuda_only(&mut self) -> &mut Self {
        self.job.surroundings.is_cuda_only = true;
        self
    }

    /// Sets how `cuFileRead` and `cuFileWrite` report cuFile's own errors. The default is [`ErrorForm::Negated`].
    pub fn errors(&mut self, form: ErrorForm) -> &mut Self {
        self.job.surroundings.gpu.errors = form;
        self
    }
}

/// For the benchmark of what they cost.
pub fn without_backtraces(command: &mut Command) {
    command.job.surroundings.lacks_backtraces = true;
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
        Fault::CallFails,
        Fault::LateCopy,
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
        let mut settings = Settings {
            hardware: self.gpu,
            kit: simulator.kit().into(),
            files: self.files.clone(),
            keeping: manner.keeping,
            is_real_time: manner.execution == Execution::Parallel,
            has_backtraces: !self.lacks_backtraces,
            expects_cufile: !self.is_cuda_only,
            is_ignored: misuses::filter(self.ignored.clone()),
            reporter: None,
        };
        if manner.prints {
            settings.reporter = Some(misuses::reporter());
        }
        Server::new(settings, chooser)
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
        Ok(server.clone())
    }

    fn record(mut server: Server, _: &ProcFs, said: &str) -> Record {
        let mut unsupported = server.take_complaints();
        unsupported.extend(missing_function(said));
        let mut warnings = server.take_warnings();
        warnings.extend(advice_on_errno(said));
        Record {
            timeline: timeline::of(&server.entries),
            unsupported,
            warnings,
            shortcoming: fall_back(&server),
            has_python: server.has_python,
            fault_traces: fault_traces(&server),
            mistakes: server.incidents.iter().map(misuses::mistake).collect(),
            files: server.files,
            decisions: server.chooser.finish(),
            ..Record::default()
        }
    }

    fn output(mut server: Server, _: &ProcFs, ended: Ended) -> Output {
        let complaints = server.take_complaints();
        let mut incomplete = complaints.clone();
        incomplete.extend(fall_back(&server));
        Output {
            status: ended.status,
            stdout: ended.stdout,
            stderr: ended.stderr,
            misuses: misuses::by_cause(&server.incidents),
            trace: server.entries.iter().map(ToString::to_string).collect(),
            warnings: [complaints, server.take_warnings()].concat(),
            incomplete,
            is_at_fault: server.incidents.iter().any(|one| !one.is_left_by_failure()),
        }
    }

    fn learns_for(faults: &[Fault]) -> bool {
        faults.contains(&Fault::IoError) || faults.contains(&Fault::ShortTransfer)
    }

    fn learn(&mut self, files: BTreeSet<String>) {
        self.files = files;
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
        if !(1..=Hardware::DEVICES_MAX).contains(&self.gpu.devices) {
            return Err(Error::new("a machine has from 1 to 16 devices"));
        }
        Ok(())
    }
}

fn fall_back(server: &Server) -> Option<String> {
    if server.has_fallen_back() {
        return Some(FELL_BACK.into());
    }
    None
}

/// Each title follows the fault's name.
fn fault_traces(server: &Server) -> BTreeMap<usize, Vec<Trace>> {
    let mut all = BTreeMap::new();
    for (index, stacks) in &server.fault_stacks {
        let titles: &[&str] = if stacks.len() == 1 {
            &[""]
        } else {
            &[" was queued", " was waited for"]
        };
        let trace = |(title, stack): (&&str, &_)| Trace {
            title: title.to_string(),
            stack: Clone::clone(stack),
        };
        all.insert(*index, titles.iter().zip(stacks).map(trace).collect());
    }
    all
}

/// From what the loader says of a function that is newer than the stand-ins.
fn missing_function(said: &str) -> Option<String> {
    static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"undefined symbol: (_*cu(?:da)?[A-Z]\w*)").expect("it is a valid pattern")
    });
    let (_, [name]) = COMPLAINT.captures(said)?.extract();
    Some(format!(
        "the program needs {name}, which the stand-in lacks; leave out what needs it, or use the functions that `gds sdk` declares"
    ))
}

fn advice_on_errno(said: &str) -> Option<String> {
    let has_code = |before: &char| said.contains(&format!("{before}{}", cufile::INTERNAL));
    if said.contains("Unknown error") && [' ', '-'].iter().any(has_code) {
        return Some("after io-error the program calls a cuFile code an unknown error: a result of -1 can leave one in errno, and strerror does not know it".into());
    }
    None
}
