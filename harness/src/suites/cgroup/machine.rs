//! What a real program finds around it under `cgroup run` and `cgroup explore`.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};
use understudy_model::Fault;
use understudy_model::cgroup::script::Recipe;
use understudy_model::cgroup::{Cgroupfs, MOUNT_POINT, World, system};
use understudy_model::machine::Chooser;
use understudy_model::machine::scheduler::SlowKernel;
use understudy_sim::cgroup::{Instruction, Server, Setting, Simulator};
use understudy_sim::process::{Execution, ProcFs, Program, Supervisor};

use super::{Cgroups, tree};
use crate::engine::program::{self, Ended, Manner, Part, Record, Surroundings, timeline};
use crate::error::{Error, Result};

/// An unmodified program that finds a simulated hierarchy at `/sys/fs/cgroup`, and is root there.
///
/// ```
/// use understudy::cgroup::Command;
///
/// let mut output = Command::new("sh")
///     .args(["-c", "cd /sys/fs/cgroup && echo +pids > cgroup.subtree_control && mkdir job"])
///     .output()?;
/// assert!(output.status.success());
/// assert_eq!(output.cgroupfs.read_to_string("job/pids.max").unwrap(), "max\n");
/// # Ok::<(), understudy::Error>(())
/// ```
pub type Command = program::Command<Machine>;

/// A program that [`Command::spawn`] has started on simulated cgroups, and that runs while the test goes on.
pub type Child = program::Child<Machine>;

/// A search for the faults and races that make a program fail.
pub type Explore = program::Explore<Machine>;

/// Where the counters of memory and CPU time come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Usage {
    /// The counters follow the real processes, and limits act on those processes.
    Real,
    /// The counters keep the values that the test sets, and limits have no effect.
    Fixed,
}

/// The simulated machine of a [`Command`], as a type parameter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    pub(crate) world: World,
    pub(crate) memory: u64,
    pub(crate) user: Option<u32>,
    pub(crate) instructions: Vec<Instruction>,
    #[serde(default = "usage_of_format_1")]
    pub(crate) usage: Usage,
    /// Whether v2 is mounted with that option, as systemd has it.
    #[serde(default)]
    pub(crate) nsdelegate: bool,
    /// A search has this in place of the prepared state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) recipe: Option<Recipe>,
    #[serde(skip)]
    pub(crate) prepared: Option<Cgroupfs>,
    #[serde(skip)]
    pub(crate) seed: Option<u64>,
}

/// A schedule that does not say was found without limits that act.
fn usage_of_format_1() -> Usage {
    Usage::Fixed
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            world: World::default(),
            memory: 8 << 30,
            user: None,
            instructions: Vec::new(),
            usage: Usage::Real,
            nsdelegate: true,
            recipe: None,
            prepared: None,
            seed: None,
        }
    }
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
    /// The state of the cgroups when the first process ended, before the others were killed.
    pub cgroupfs: Cgroupfs,
    /// A line for each of the first 200,000 operations on cgroups, with the rule behind each refusal.
    pub trace: Vec<String>,
    /// The calls that failed because they are not modelled, and the counters that could not be set.
    pub warnings: Vec<String>,
}

impl Command {
    /// Sets the simulated machine, whose hierarchies start empty. This replaces an earlier call of `cgroupfs`.
    pub fn world(&mut self, world: World) -> &mut Self {
        (self.job.surroundings.world, self.job.surroundings.prepared) = (world, None);
        self
    }

    /// Starts the program with these cgroups, on their [`World`]. The processes that are already in them exist only in
    /// the model.
    ///
    /// A search saves the operations that make the state, and fails if it knows of none for some part of it.
    pub fn cgroupfs(&mut self, prepared: Cgroupfs) -> &mut Self {
        (self.job.surroundings.world, self.job.surroundings.prepared) =
            (prepared.world().clone(), Some(prepared));
        self
    }

    /// Sets the machine's memory in bytes. The default is 8 GiB.
    pub fn memory(&mut self, bytes: u64) -> &mut Self {
        self.job.surroundings.memory = bytes;
        self
    }

    /// Sets where the counters come from. The default is [`Usage::Real`].
    pub fn usage(&mut self, usage: Usage) -> &mut Self {
        self.job.surroundings.usage = usage;
        self
    }

    /// Starts the program as this user, in the cgroup `/delegated`, which the user owns. The set-up command still runs
    /// as root.
    pub fn user(&mut self, uid: u32) -> &mut Self {
        self.job.surroundings.user = Some(uid);
        self
    }

    /// Makes each kill, freeze and thaw take from 1 to 50 ms, as the seed decides. A search uses the fault `lag`
    /// instead.
    pub fn seed(&mut self, seed: u64) -> &mut Self {
        self.job.surroundings.seed = Some(seed);
        self
    }

    /// Sets a usage counter as [`Cgroupfs::set_counter`] does, once, as soon as the file exists.
    pub fn set_counter(&mut self, path: impl Into<PathBuf>, key: &str, value: u64) -> &mut Self {
        self.job
            .surroundings
            .instructions
            .push(Instruction::Set(path.into(), key.into(), value));
        self
    }

    /// Simulates one OOM kill in this cgroup, as [`Cgroupfs::oom_kill`] does, as soon as the cgroup has a process.
    pub fn oom_kill(&mut self, cgroup: impl Into<PathBuf>) -> &mut Self {
        self.job
            .surroundings
            .instructions
            .push(Instruction::OomKill(cgroup.into()));
        self
    }
}

impl Machine {
    fn first_state(&self) -> Result<Cgroupfs, String> {
        if let Some(prepared) = &self.prepared {
            return Ok(prepared.clone());
        }
        if let Some(recipe) = &self.recipe {
            return recipe.follow(self.world.clone());
        }
        let mut fs = Cgroupfs::new(self.world.clone());
        // The top of a container's tree would otherwise be closed to it.
        fs.set_nsdelegate(self.nsdelegate && !self.world.is_container());
        Ok(fs)
    }

    pub(super) fn setting(&self, fs: Cgroupfs, manner: Manner) -> Setting {
        Setting {
            fs,
            memory: self.memory,
            has_real_usage: self.usage == Usage::Real,
            instructions: self.instructions.clone(),
            prints_complaints: manner.prints,
        }
    }
}

impl Surroundings for Machine {
    type Suite = Cgroups;
    /// With the state in which each run starts.
    type Simulator = (Simulator, Cgroupfs);
    type Server = Server;
    type Output = Output;

    const FAULTS: &[Fault] = &[
        Fault::Vanish,
        Fault::Busy,
        Fault::Lag,
        Fault::Exit,
        Fault::Churn,
        Fault::Eintr,
        Fault::ShortRead,
        Fault::NoMemory,
        Fault::NoDescriptors,
        Fault::Preempt,
        Fault::ControllerOff,
        Fault::Stuck,
    ];
    const CALLEE: &str = "a cgroup";

    fn start(&self, programs: &[Program], execution: Execution) -> io::Result<Self::Simulator> {
        let fs = self.first_state().map_err(io::Error::other)?;
        Ok((Simulator::start(programs, execution)?, fs))
    }

    fn supervisor((simulator, _): &mut Self::Simulator) -> &mut Supervisor {
        &mut simulator.supervisor
    }

    fn boot(
        &self,
        (simulator, fs): &mut Self::Simulator,
        chooser: Chooser,
        manner: Manner,
    ) -> Server {
        simulator.boot(&self.setting(fs.clone(), manner), chooser, manner.keeping)
    }

    fn begin(&self, server: &mut Server, part: Part) {
        server.user = self.user.filter(|_| part == Part::Main);
        server.system.allow_faults(part == Part::Main);
    }

    fn calls(server: &Server) -> u64 {
        server.system.calls
    }

    fn suspect_calls(server: &Server) -> u64 {
        server.system.calls
    }

    fn chooser(server: &Server) -> &Chooser {
        &server.system.chooser
    }

    fn is_at_landmark(server: &Server) -> bool {
        server.system.is_at_landmark()
    }

    fn chooser_of_single_run(&self) -> Chooser {
        self.seed
            .map_or_else(Chooser::default, |seed| Chooser::new(SlowKernel::new(seed)))
    }

    fn copy(server: &Server) -> Result<Server, &'static str> {
        server.copy()
    }

    fn record(mut server: Server, proc_fs: &ProcFs, _: &str) -> Record {
        let timeline = timeline::of(&server.system.journal.entries);
        Record {
            state: (!timeline.is_empty())
                .then(|| tree::picture(&server.state(proc_fs), "at the end")),
            timeline,
            complaints: server.take_complaints(),
            unsupported: server.gaps.certain,
            doubts: server.gaps.possible,
            decisions: server.system.chooser.finish(),
            ..Record::default()
        }
    }

    fn output(mut server: Server, proc_fs: &ProcFs, ended: Ended) -> Output {
        Output {
            status: ended.status,
            stdout: ended.stdout,
            stderr: ended.stderr,
            cgroupfs: server.state(proc_fs),
            trace: server
                .system
                .journal
                .entries
                .iter()
                .map(ToString::to_string)
                .collect(),
            warnings: server.take_complaints(),
        }
    }

    fn object_at(path: &str) -> Result<String> {
        let path = Path::new(path.trim());
        let inside = path.strip_prefix(MOUNT_POINT).unwrap_or(path);
        if inside.components().any(|part| part == Component::ParentDir) {
            return Err(Error::new(format!(
                "give the cgroup `{}` without `..`",
                path.display()
            )));
        }
        let names = inside
            .components()
            .filter(|part| matches!(part, Component::Normal(_)));
        Ok(system::shown(&PathBuf::from_iter(names)))
    }

    fn make_savable(&mut self) {
        if let Some(Ok(recipe)) = self.prepared.as_ref().map(Recipe::of) {
            self.recipe = Some(recipe);
            self.prepared = None;
        }
    }

    fn check(&self) -> Result<()> {
        if let Some(Err(why)) = self.prepared.as_ref().map(Recipe::of) {
            return Err(Error::new(format!(
                "a saved schedule cannot hold this prepared cgroupfs, since {why}; make it with `setup`"
            )));
        }
        let made = self.first_state().map(drop);
        made.map_err(|why| Error::new(format!("the prepared cgroupfs cannot be made: {why}")))
    }
}
