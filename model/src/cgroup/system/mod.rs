//! The world that a real program meets: the cgroups, with its open files, the time, the faults and a journal.
//!
//! It is a value. The simulator only carries calls to it, and makes real threads do what it says of them. Each path is from
//! the mount point, and each error is a number.

pub mod attributes;
mod calls;
pub mod device_filters;
mod digest;
mod faults;
mod folders;
mod footprints;
pub mod inodes;
mod journal;
pub mod listing;
pub mod open_files;
pub mod readiness;
pub mod record_locks;
mod rivals;
mod status;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

pub use calls::Operation;
pub use faults::FAULTS;
pub use folders::Folders;
pub use journal::{Entry, Event, Journal, shown};
pub use status::{FIRST_MOUNT, FileSystem, Status};

use self::attributes::ExtendedAttributes;
use self::calls::Rut;
use self::device_filters::DeviceFilters;
use self::faults::Disturbances;
use self::inodes::Inodes;
use self::open_files::OpenFiles;
use self::record_locks::RecordLocks;
use self::rivals::Claims;
use super::usage::MemoryUse;
use super::{Birth, Cgroupfs, Handle, INIT, Layout, Pid, Refusal, Step, mounts};
use crate::Fault;
use crate::machine::journal::{Hold, Keeping};
use crate::machine::{Chooser, FaultSite};

const CALLS_PER_LANDMARK: u64 = 8;

/// What the kernel refuses with.
pub type Answer<T> = Result<T, i32>;

/// An error's number, with the rule behind it.
pub type Explained = (i32, String);

/// What has changed since the simulator last asked.
#[derive(Default)]
pub struct Changes {
    /// The threads whose state or cgroups have.
    pub threads: Vec<Pid>,
    /// The open files that may have got or lost news.
    pub handles: Vec<Handle>,
    /// The files whose changes the kernel has announced, once those are collected.
    pub notices: Vec<PathBuf>,
    /// The numbers of the directories that have gone, or have got or lost a child.
    pub folders: BTreeSet<u64>,
}

/// One machine's cgroups during one run.
#[derive(Clone)]
pub struct System {
    /// Its late steps are taken here, so that a fault can hold some back.
    pub fs: Cgroupfs,
    /// Decides about faults.
    pub chooser: Chooser,
    /// The time of the current call.
    pub now: Duration,
    /// How many calls there have been.
    pub calls: u64,
    /// What has happened.
    pub journal: Journal,
    /// The numbers of its directories.
    pub folders: Folders,
    /// What descriptors stand for.
    pub files: OpenFiles,
    /// The files and directories that are in use.
    pub inodes: Inodes,
    /// Those of `fcntl`.
    pub record_locks: RecordLocks,
    /// By inode.
    pub attributes: ExtendedAttributes,
    /// By the number of the cgroup.
    pub device_filters: DeviceFilters,
    /// Whether a signal could interrupt the current call.
    pub caller_has_handler: bool,
    disturbances: Disturbances,
    claims: Claims,
    caller: Pid,
    /// Those of the real processes.
    parents: HashMap<Pid, Pid>,
    /// The processes whose present program has changed a cgroup.
    managers: BTreeSet<Pid>,
    /// The processes that only the model had, and that have ended.
    departed: BTreeSet<Pid>,
    /// As it was when the simulator last asked for changes.
    reported: Cgroupfs,
    has_changed: bool,
    /// Whether some limit makes the order of births or of new cgroups matter.
    has_shared_limit: bool,
    rut: Rut,
}

impl System {
    /// Starts from a state.
    pub fn new(mut fs: Cgroupfs, chooser: Chooser, keeping: Keeping) -> Self {
        fs.set_lagging(true);
        Self {
            reported: fs.clone(),
            fs,
            chooser,
            now: Duration::ZERO,
            calls: 0,
            journal: Journal::new(keeping),
            folders: Folders::default(),
            files: OpenFiles::default(),
            inodes: Inodes::default(),
            attributes: ExtendedAttributes::default(),
            device_filters: DeviceFilters::default(),
            caller_has_handler: false,
            disturbances: Disturbances::default(),
            claims: Claims::default(),
            record_locks: RecordLocks::default(),
            caller: INIT,
            parents: HashMap::new(),
            managers: BTreeSet::new(),
            departed: BTreeSet::new(),
            has_changed: false,
            has_shared_limit: false,
            rut: Rut::default(),
        }
    }

    /// Without dots and links.
    pub fn canonical(&self, path: &Path) -> PathBuf {
        let mut plain = PathBuf::new();
        for part in path.components() {
            match part {
                Component::ParentDir => {
                    plain.pop();
                }
                Component::Normal(name) if plain.as_os_str().is_empty() => {
                    plain.push(self.link(name).map_or(name, OsStr::new));
                }
                Component::Normal(name) => plain.push(name),
                _ => {}
            }
        }
        plain
    }

    /// Where a link in the top folder leads.
    pub fn link(&self, name: &OsStr) -> Option<&'static str> {
        if self.fs.world().layout_kind() == Layout::V2 {
            return None;
        }
        let mut candidates = mounts(self.fs.world()).into_iter();
        let mount = candidates.find(|mount| mount.links().any(|link| name == link))?;
        Some(mount.folder)
    }

    /// The root of a path's hierarchy.
    fn root_of(&self, path: &Path) -> PathBuf {
        let depth = usize::from(self.fs.world().layout_kind() != Layout::V2);
        self.canonical(path).iter().take(depth).collect()
    }

    /// The inode number of a directory that exists.
    pub fn number_of(&mut self, folder: &Path) -> u64 {
        self.folders.number_of(self.canonical(folder))
    }

    /// Whether a pid has been that of a process which only the model had.
    pub fn has_known(&self, pid: Pid) -> bool {
        self.departed.contains(&pid)
    }

    /// Makes the following calls in a thread's name. Says whether it is alive.
    pub fn enter(&mut self, caller: Pid) -> bool {
        self.caller = caller;
        self.fs.set_caller(caller).is_ok()
    }

    /// Has the present call look paths up from this canonical one, which it has open or works in.
    pub fn start_lookups_at(&mut self, path: PathBuf) {
        self.fs.lookup_starts.push(path);
    }

    /// After each call of a real thread.
    pub fn leave(&mut self) {
        self.fs.lookup_starts.clear();
    }

    /// Changes the state as root, whoever the caller is.
    pub fn as_root<T>(&mut self, change: impl FnOnce(&mut Cgroupfs) -> T) -> T {
        self.fs.caller = INIT;
        let result = change(&mut self.fs);
        // The change may have ended the caller.
        let _ = self.fs.set_caller(self.caller);
        self.settle();
        result
    }

    /// Takes the late steps that no fault holds back.
    pub fn settle(&mut self) {
        self.has_changed = true;
        loop {
            let mut steps = self.fs.pending();
            self.disturbances.hold_back(&mut steps);
            if steps.is_empty() {
                return;
            }
            for step in steps {
                // An earlier one may have made it needless.
                let _ = self.fs.step(step);
            }
        }
    }

    /// `None` if nothing has.
    pub fn take_changes(&mut self) -> Option<Changes> {
        if !std::mem::take(&mut self.has_changed) {
            return None;
        }
        self.note_victims();
        let notices = self.fs.take_notices();
        let earlier = std::mem::replace(&mut self.reported, self.fs.clone());
        Some(Changes {
            threads: self.fs.threads_changed_since(&earlier),
            handles: self.fs.handles_changed_since(&earlier),
            notices,
            folders: self.folders.take_changed(),
        })
    }

    /// Reports what a real process has in memory, and lets the limits act.
    pub fn use_memory(&mut self, process: Pid, usage: MemoryUse) {
        let before = self.chooser.races().is_some().then(|| self.fs.clone());
        self.fs.use_memory(process, usage, self.now);
        self.settle();
        if let Some(before) = before {
            let caller = std::mem::replace(&mut self.caller, process);
            self.record_threads_changed_since(&before, Path::new(""));
            self.caller = caller;
        }
        self.note_victims();
    }

    /// Whether some thread has changed, so that the simulator must act before any goes on.
    pub fn has_changed_threads(&self) -> bool {
        self.has_changed && !self.fs.threads_changed_since(&self.reported).is_empty()
    }

    fn note_victims(&mut self) {
        for (victim, full) in self.fs.take_victims() {
            let place = full.map_or(String::new(), |full| {
                format!(" at the limit of {}", shown(&full))
            });
            let what = format!("the OOM killer ends {}{place}", self.journal.name(victim));
            self.write_down(Event::OomKill, what, String::new(), None);
        }
    }

    /// Whether the last call is one of the few after which a search looks at the state. Runs that are alike agree on them.
    pub fn is_at_landmark(&self) -> bool {
        self.rut.last_call.is_multiple_of(CALLS_PER_LANDMARK)
    }

    /// The virtual time that calls have taken since this was last asked.
    pub fn take_cost(&mut self) -> Duration {
        self.rut.take_cost()
    }

    /// A real thread is born.
    pub fn give_birth(&mut self, birth: Birth) -> Result<(), Refusal> {
        let (parent, child) = (birth.parent, birth.child);
        self.fs.give_birth(birth)?;
        self.journal.christen(child);
        self.parents
            .insert(child, self.fs.process_of(parent).unwrap_or(INIT));
        self.record_presence(parent, child);
        self.settle();
        Ok(())
    }

    /// A real process has replaced its program.
    pub fn note_exec(&mut self, process: Pid) {
        self.managers.remove(&process);
        let _ = self.fs.execute(process);
    }

    /// A real thread is about to end, or has. The first thread of a process that has ended takes the others with it.
    pub fn end_thread(&mut self, thread: Pid, is_whole_process: bool) {
        self.record_presence(thread, thread);
        self.disturbances.hurry(thread);
        self.managers.remove(&thread);
        // The model may be ahead of the real thread.
        let _ = if is_whole_process {
            self.fs.kill(thread)
        } else {
            self.fs.exit_thread(thread)
        };
        self.settle();
    }

    /// Ends a process that exists only in the model.
    pub fn end_bodiless(&mut self, pid: Pid) {
        self.departed.insert(pid);
        let _ = self.as_root(|fs| fs.kill(pid));
        let _ = self.as_root(|fs| fs.reap(pid));
    }

    /// Writes down what a program has to say.
    pub fn note(&mut self, text: &str) {
        self.write_down(
            Event::Note(text.into()),
            format!("note {text}"),
            String::new(),
            None,
        );
    }

    /// Writes down what a test has done to the machine.
    pub fn note_instruction(&mut self, what: String) {
        self.write_down(Event::Instruction, what, String::new(), None);
    }

    /// Writes down that a task is held back, or goes on.
    pub fn note_hold(&mut self, task: Pid, hold: Hold, site: &FaultSite) {
        let entry = Entry::of_hold(
            Event::Fault(Fault::Preempt),
            self.now,
            self.journal.name(task),
            hold,
            site,
        );
        self.journal.keeping.add(&mut self.journal.entries, entry);
    }

    /// Shows in a timeline what the caller has read in a thread's `/proc/PID/cgroup`.
    pub fn note_look_at(&mut self, thread: Pid) {
        if self.journal.keeping != Keeping::Timeline || !self.chooser.is_enabled() {
            return;
        }
        let Ok(text) = self.fs.proc_pid_cgroup(thread) else {
            return;
        };
        let what = format!("read /proc/{}/cgroup", self.journal.name(thread));
        let result = self.journal.contents(Path::new(""), &text);
        self.write_down(Event::Call(Operation::Read), what, result, None);
    }

    fn note_fault(&mut self, fault: Fault, effect: &str) {
        self.write_down(
            Event::Fault(fault),
            format!("{fault}: {effect}"),
            String::new(),
            None,
        );
    }

    fn write_down(&mut self, event: Event, what: String, result: String, errno: Option<i32>) {
        let keeping = self.journal.keeping;
        if keeping == Keeping::None || (keeping == Keeping::Timeline && !self.chooser.is_enabled())
        {
            return;
        }
        let entry = Entry {
            actor: matches!(event, Event::Call(_)).then(|| self.journal.name(self.caller)),
            concerns: None,
            event,
            time: self.now,
            what,
            result,
            errno,
            after: (keeping == Keeping::States).then(|| self.fs.clone()),
        };
        keeping.add(&mut self.journal.entries, entry);
    }
}

/// For a journal.
pub fn explained(refusal: Refusal) -> Explained {
    (refusal.errno.code(), refusal.to_string())
}

fn thread_in(step: Step) -> Option<Pid> {
    match step {
        Step::Freeze(pid) | Step::Thaw(pid) | Step::BeginExit(pid) | Step::FinishExit(pid) => {
            Some(pid)
        }
        _ => None,
    }
}
