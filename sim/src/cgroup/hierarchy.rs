//! The model as programs meet it: with time, faults, a journal, and numbers for its directories.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use understudy_model::Fault;
use understudy_model::cgroup::{
    Access, Birth, Cgroupfs, Errno, Handle, INIT, Layout, Metadata, Pid, Refusal, Step, mounts,
};

use super::faults::{Operation, Weather};
use super::journal::{Entry, Event, Journal, shown};
use crate::choices::Chooser;
use crate::journal::Keeping;

/// What the kernel refuses with.
pub type Answer<T> = Result<T, i32>;

/// So that a loop without a sleep sees time pass.
const COST_OF_A_CALL: Duration = Duration::from_micros(20);
/// How many different calls such a loop may have.
const LOOP_LEN_MAX: usize = 16;

/// Each path is from the mount point.
pub struct Hierarchy {
    /// Its late steps are taken here, so that a fault can hold some back.
    pub fs: Cgroupfs,
    /// Decides about faults.
    pub chooser: Chooser,
    /// The time of the current call.
    pub now: Duration,
    /// How many calls there have been.
    pub calls: u64,
    pub(super) journal: Journal,
    pub(super) weather: Weather,
    pub(super) caller: Pid,
    pub(super) parents: HashMap<Pid, Pid>,
    /// Threads whose state may have changed.
    pub(super) stirred: BTreeSet<Pid>,
    pub(super) departed: BTreeSet<Pid>,
    pub(super) has_changed: bool,
    /// Virtual time that calls have taken.
    pub(super) cost: Duration,
    /// The latest calls, and how often the present one has repeated one of them.
    rut: (Vec<u64>, u32),
    numbers: HashMap<PathBuf, u64>,
    folders: HashMap<u64, PathBuf>,
    last_number: u64,
}

impl Hierarchy {
    /// Starts from a state.
    pub fn new(mut fs: Cgroupfs, chooser: Chooser, keeping: Keeping) -> Self {
        let mut journal = Journal::default();
        journal.keeping = keeping;
        fs.set_lagging(true);
        Self {
            fs,
            chooser,
            now: Duration::ZERO,
            calls: 0,
            journal,
            weather: Weather::default(),
            caller: INIT,
            parents: HashMap::new(),
            stirred: BTreeSet::new(),
            departed: BTreeSet::new(),
            has_changed: false,
            cost: Duration::ZERO,
            rut: Default::default(),
            numbers: HashMap::new(),
            folders: HashMap::new(),
            last_number: 0,
        }
    }

    /// What has happened so far.
    pub fn entries(&self) -> &[Entry] {
        &self.journal.entries
    }

    /// Without dots and links.
    pub(super) fn canonical(&self, path: &Path) -> PathBuf {
        let mut plain = PathBuf::new();
        for part in path.components() {
            match part {
                Component::ParentDir => _ = plain.pop(),
                Component::Normal(name) => plain.push(
                    plain
                        .as_os_str()
                        .is_empty()
                        .then(|| self.link(name))
                        .flatten()
                        .map_or(name, OsStr::new),
                ),
                _ => {}
            }
        }
        plain
    }

    /// Where a link in the top folder leads.
    pub(super) fn link(&self, name: &OsStr) -> Option<&'static str> {
        let candidates =
            (self.fs.world().layout_kind() != Layout::V2).then(|| mounts(self.fs.world()));
        candidates?
            .into_iter()
            .find(|mount| mount.links().any(|link| name == link))
            .map(|mount| mount.folder)
    }

    /// The root of a path's hierarchy.
    pub(super) fn root_of(&self, path: &Path) -> PathBuf {
        self.canonical(path)
            .iter()
            .take(usize::from(self.fs.world().layout_kind() != Layout::V2))
            .collect()
    }

    /// The inode number of a directory that exists. A new cgroup with an old name has a new one.
    pub(super) fn number_of(&mut self, folder: &Path) -> u64 {
        let folder = self.canonical(folder);
        *self.numbers.entry(folder).or_insert_with_key(|folder| {
            self.last_number += 1;
            self.folders.insert(self.last_number, folder.clone());
            self.last_number
        })
    }

    pub(super) fn folder(&self, number: u64) -> Option<&Path> {
        self.folders.get(&number).map(PathBuf::as_path)
    }

    pub(super) fn forget_folder(&mut self, folder: &Path) {
        self.numbers
            .remove(&self.canonical(folder))
            .inspect(|number| _ = self.folders.remove(number));
    }

    /// Whether a pid has been that of a process which only the model had.
    pub(super) fn has_known(&self, pid: Pid) -> bool {
        self.departed.contains(&pid)
    }

    pub(super) fn enter(&mut self, caller: Pid) -> bool {
        self.caller = caller;
        self.fs.set_caller(caller).is_ok()
    }

    /// Changes the state as root, whoever the caller is.
    pub(super) fn as_root<T>(&mut self, change: impl FnOnce(&mut Cgroupfs) -> T) -> T {
        _ = self.fs.set_caller(INIT);
        let result = change(&mut self.fs);
        _ = self.fs.set_caller(self.caller);
        self.settle();
        result
    }

    /// Takes the late steps that no fault holds back.
    pub(super) fn settle(&mut self) {
        self.has_changed = true;
        loop {
            let mut steps = self.fs.pending();
            self.stirred
                .extend(steps.iter().copied().filter_map(thread_in));
            steps
                .retain(|step| !thread_in(*step).is_some_and(|thread| self.weather.delays(thread)));
            if steps.is_empty() {
                return;
            }
            steps.into_iter().for_each(|step| _ = self.fs.step(step));
        }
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

    pub(super) fn note_fault(&mut self, fault: Fault, effect: &str) {
        self.write_down(
            Event::Fault(fault),
            format!("{fault}: {effect}"),
            String::new(),
            None,
        );
    }

    pub(super) fn note_recovery(&mut self, what: String) {
        self.write_down(Event::Recovery, what, String::new(), None);
    }

    fn write_down(&mut self, event: Event, what: String, result: String, errno: Option<i32>) {
        let actor = matches!(event, Event::Call(_)).then_some(self.caller);
        if self.journal.keeping != Keeping::None {
            let (actor, after) = (
                actor.map(|pid| self.journal.name(pid)),
                (self.journal.keeping == Keeping::States).then(|| self.fs.clone()),
            );
            self.journal.add(Entry {
                event,
                time: self.now,
                actor,
                what,
                result,
                errno,
                after,
            });
        }
    }

    /// Ends a call: the kernel catches up, and the journal gets a line.
    pub(super) fn conclude<T>(
        &mut self,
        operation: Operation,
        what: String,
        result: Result<T, (i32, String)>,
        show: impl FnOnce(&Journal, &T) -> String,
    ) -> Answer<T> {
        self.settle();
        let (errno, text) = match &result {
            Ok(value) => (None, show(&self.journal, value)),
            Err((errno, reason)) => (Some(*errno), reason.clone()),
        };
        let mut hasher = DefaultHasher::new();
        (&what, &text).hash(&mut hasher);
        let (fingerprint, (latest, repeats)) = (hasher.finish(), &mut self.rut);
        if latest.contains(&fingerprint) {
            *repeats += 1;
        } else {
            *repeats = 0;
            latest.truncate(LOOP_LEN_MAX - 1);
            latest.insert(0, fingerprint);
        }
        // A loop that has long seen nothing new is waiting for time to pass.
        self.cost += COST_OF_A_CALL * (1 << (*repeats / 32).min(10));
        self.calls += 1;
        self.write_down(Event::Call(operation), what, text, errno);
        result.map_err(|(errno, _)| errno)
    }

    /// A call that gives nothing to show.
    pub(super) fn plain<T>(
        &mut self,
        operation: Operation,
        path: &Path,
        detail: &str,
        call: impl FnOnce(&mut Cgroupfs) -> Result<T, Refusal>,
    ) -> Answer<T> {
        let result = self
            .disturb(operation, path)
            .and_then(|()| call(&mut self.fs).map_err(explained));
        self.conclude(
            operation,
            format!("{} {}{detail}", operation.name(), shown(path)),
            result,
            |_, _| "ok".into(),
        )
    }

    /// As `stat`.
    pub fn stat(&mut self, path: &Path) -> Answer<Metadata> {
        self.plain(Operation::Stat, path, "", |fs| fs.metadata(path))
    }

    /// All the names in a directory, and whether each is one.
    pub fn list(&mut self, path: &Path) -> Answer<Vec<understudy_model::cgroup::Entry>> {
        self.plain(Operation::List, path, "", |fs| fs.read_dir(path))
    }

    /// As `mkdir`.
    pub fn mkdir(&mut self, path: &Path, mode: u32) -> Answer<()> {
        self.plain(Operation::Mkdir, path, "", |fs| {
            fs.mkdir_with_mode(path, mode)
        })
    }

    /// As `rmdir`.
    pub fn rmdir(&mut self, path: &Path) -> Answer<()> {
        self.plain(Operation::Rmdir, path, "", |fs| fs.rmdir(path))
            .inspect(|()| self.forget_folder(path))
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) -> Answer<()> {
        self.plain(
            Operation::Other("rename"),
            from,
            &format!(" {}", shown(to)),
            |fs| fs.rename(from, to),
        )?;
        let (from, to) = (self.canonical(from), self.canonical(to));
        for folder in self.folders.values_mut() {
            if let Ok(rest) = folder.strip_prefix(&from) {
                *folder = to.join(rest).components().collect();
            }
        }
        self.numbers = self
            .folders
            .iter()
            .map(|(number, folder)| (folder.clone(), *number))
            .collect();
        Ok(())
    }

    /// As `open`.
    pub fn open(&mut self, path: &Path, access: Access) -> Answer<Handle> {
        let detail = if access == Access::Read {
            ""
        } else {
            " to write"
        };
        self.plain(Operation::Open, path, detail, |fs| fs.open(path, access))
    }

    /// As `read`, of the file that was opened at this path.
    pub fn read(&mut self, handle: Handle, path: &Path, len: usize) -> Answer<Vec<u8>> {
        let result = self.disturb(Operation::Read, path).and_then(|()| {
            let len = self.disturb_list(handle, path, len);
            self.fs.read_from(handle, len).map_err(explained)
        });
        self.conclude(
            Operation::Read,
            format!("read {}", shown(path)),
            result,
            |journal, bytes| journal.contents(path, bytes),
        )
    }

    /// As `write`, to the file that was opened at this path.
    pub fn write(&mut self, handle: Handle, path: &Path, bytes: &[u8]) -> Answer<()> {
        self.journal.name(self.caller);
        let what = format!(
            "write {} {}",
            shown(path),
            self.journal.contents(path, bytes)
        );
        let mover = self.pid_in(path, bytes);
        let result = self.disturb(Operation::Write(mover), path).and_then(|()| {
            let origin = mover.and_then(|pid| Some((pid, self.fs.home_of(pid, path)?)));
            self.fs
                .write_to(handle, bytes)
                .map_err(explained)
                .inspect(|()| self.disturb_effect(path, origin))
        });
        self.conclude(Operation::Write(None), what, result, |_, ()| "ok".into())
    }

    fn pid_in(&self, path: &Path, bytes: &[u8]) -> Option<Pid> {
        let text = str::from_utf8(bytes)
            .ok()
            .filter(|_| super::journal::is_list(path))?;
        text.trim_end_matches('\0')
            .trim()
            .parse()
            .ok()
            .map(|pid| if pid == 0 { self.caller } else { pid })
    }

    pub(super) fn give_birth(&mut self, birth: Birth) -> Result<(), Refusal> {
        let (parent, child) = (birth.parent, birth.child);
        self.fs.give_birth(birth)?;
        self.journal.christen(child, false);
        self.parents
            .insert(child, self.fs.process_of(parent).unwrap_or(INIT));
        self.settle();
        Ok(())
    }
}

pub fn explained(refusal: Refusal) -> (i32, String) {
    (Errno::code(refusal.errno), refusal.to_string())
}

pub fn thread_in(step: Step) -> Option<Pid> {
    match step {
        Step::Freeze(pid) | Step::Thaw(pid) | Step::BeginExit(pid) | Step::FinishExit(pid) => {
            Some(pid)
        }
        _ => None,
    }
}
