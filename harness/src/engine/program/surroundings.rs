use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::io;
use std::process::ExitStatus;

use serde::Serialize;
use serde::de::DeserializeOwned;
use understudy_model::Fault;
use understudy_model::machine::journal::Keeping;
use understudy_model::machine::{Chooser, Decisions};
use understudy_sim::process::{Execution, ProcFs, Program, Service, Supervisor};

use super::{Mistake, Part, Trace};
use crate::engine::Suite;
use crate::error::Result;
use crate::report::{Moment, Picture};

/// What a suite simulates around a program. It is saved with each schedule.
pub trait Surroundings:
    Clone + Debug + Default + Eq + Serialize + DeserializeOwned + Send + Sync + 'static
{
    type Suite: Suite;
    /// What lasts from one run to the next.
    type Simulator;
    /// What lasts for one run.
    type Server: Service;
    /// What [`Command::output`](super::Command::output) gives.
    type Output: Send;

    const FAULTS: &[Fault];
    /// What a program makes its calls on.
    const CALLEE: &str;

    fn start(&self, programs: &[Program], execution: Execution) -> io::Result<Self::Simulator>;

    fn supervisor(simulator: &mut Self::Simulator) -> &mut Supervisor;

    /// Ends the last run, and begins one.
    fn boot(
        &self,
        simulator: &mut Self::Simulator,
        chooser: Chooser,
        manner: Manner,
    ) -> Self::Server;

    /// Makes the decisions of a single run.
    fn chooser_of_single_run(&self) -> Chooser {
        Chooser::default()
    }

    /// Comes before each program. Only the main one meets faults.
    fn begin(&self, server: &mut Self::Server, part: Part);

    /// How many calls have been answered, besides those that only ask what is there.
    fn calls(server: &Self::Server) -> u64;

    fn chooser(server: &Self::Server) -> &Chooser;

    /// Whether the last call is one of the few after which states are compared.
    fn is_at_landmark(_server: &Self::Server) -> bool {
        false
    }

    /// A server in the same state. An error says what the program has done that a copy could not follow.
    fn copy(server: &Self::Server) -> Result<Self::Server, &'static str>;

    /// How many calls count as a sign of an endless loop.
    fn suspect_calls(server: &Self::Server) -> u64;

    /// Ends a run of a search, in which the program's last output was `said`.
    fn record(server: Self::Server, proc_fs: &ProcFs, said: &str) -> Record;

    /// Ends a single run.
    fn output(server: Self::Server, proc_fs: &ProcFs, ended: Ended) -> Self::Output;

    /// How fault sites name what a user has called by this path.
    fn object_at(path: &str) -> Result<String>;

    /// Whether these faults have sites that depend on the files that a run without any uses.
    fn learns_for(_faults: &[Fault]) -> bool {
        false
    }

    /// Is given those files before a search.
    fn learn(&mut self, _files: BTreeSet<String>) {}

    /// Before a search, replaces what a saved schedule could not hold.
    fn make_savable(&mut self) {}

    /// Why a schedule with these surroundings cannot be saved or run.
    fn check(&self) -> Result<()>;
}

/// How one run is made.
#[derive(Clone, Copy)]
pub struct Manner {
    pub execution: Execution,
    pub keeping: Keeping,
    /// Whether complaints go to standard error as they arise.
    pub prints: bool,
}

/// How a program has ended, and what was captured of its streams.
pub struct Ended {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// What a server has seen of a run.
#[derive(Default)]
pub struct Record {
    pub decisions: Decisions,
    pub timeline: Vec<Moment>,
    /// What is simulated, at the end.
    pub state: Option<Picture>,
    pub mistakes: Vec<Mistake>,
    /// By the index of a fault, where the suite knows them. The first is the one to blame.
    pub fault_traces: BTreeMap<usize, Vec<Trace>>,
    /// For [`Surroundings::learn`].
    pub files: BTreeSet<String>,
    /// Why a search is incomplete if its run without faults is like this one. It goes on all the same.
    pub shortcoming: Option<String>,
    /// Whether some call has come from Python, where the suite can tell.
    pub has_python: bool,
    /// Of these, a search shows only those of the run without faults.
    pub complaints: Vec<String>,
    pub warnings: Vec<String>,
    /// What the program needs and cannot have here, so that its ending says nothing.
    pub unsupported: Vec<String>,
    /// The same, for what programs can often do without. These count only if it fails, and unless it succeeds with them when it has no faults.
    pub doubts: Vec<String>,
}
