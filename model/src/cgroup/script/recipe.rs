//! A state as the operations that make it, so that it can be saved without the model's own structures.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Bytes, Op};
use crate::cgroup::files::FileId;
use crate::cgroup::paths::Node;
use crate::cgroup::{Cgroupfs, INIT, Pid, TaskState, World, mounts};

/// These are written in an order of their own, or not at all.
const LISTS: [&str; 3] = ["cgroup.procs", "cgroup.threads", "tasks"];
const SUBTREE_CONTROL: &str = "cgroup.subtree_control";
/// They would keep the cgroups below from being made, or threads from being born.
const LAST_SETTINGS: [&str; 5] = [
    "cgroup.max.depth",
    "cgroup.max.descendants",
    "pids.max",
    "cgroup.freeze",
    "freezer.state",
];

/// How to get from empty hierarchies to a state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    ops: Vec<Op>,
    /// Each with its file and its key.
    counters: Vec<(Bytes, String, u64)>,
}

fn bytes_of(path: &Path) -> Bytes {
    path.as_os_str().as_encoded_bytes().into()
}

/// Every cgroup, each before those below it.
fn cgroups_of(fs: &Cgroupfs) -> Vec<PathBuf> {
    let mut all = Vec::from_iter(
        mounts(fs.world())
            .iter()
            .map(|mount| PathBuf::from(mount.folder)),
    );
    let mut next = 0;
    while let Some(folder) = all.get(next).cloned() {
        let entries = fs.read_dir(&folder).into_iter().flatten();
        all.extend(
            entries
                .filter(|entry| entry.is_dir)
                .map(|entry| folder.join(entry.name)),
        );
        next += 1;
    }
    all
}

fn files_in(fs: &Cgroupfs, cgroup: &Path) -> Vec<(PathBuf, FileId)> {
    let mut files = Vec::new();
    for entry in fs.read_dir(cgroup).into_iter().flatten() {
        let path = cgroup.join(entry.name);
        if let Ok(Node::File(_, file)) = fs.resolve(&path) {
            files.push((path, file));
        }
    }
    files
}

/// All that a program could see of a state, by what it would look at.
fn appearance(fs: &Cgroupfs) -> BTreeMap<String, String> {
    let mut seen = BTreeMap::new();
    for cgroup in cgroups_of(fs) {
        let files = files_in(fs, &cgroup).into_iter().map(|(path, _)| path);
        for path in files.chain([cgroup]) {
            let contents = fs.clone().read(&path).map_err(|refusal| refusal.errno);
            seen.insert(
                format!("/{}", path.display()),
                format!("{:?} {contents:?}", fs.metadata(&path)),
            );
        }
    }
    for thread in fs.threads() {
        let user = fs
            .credentials(thread)
            .map(|own| (own.user.effective, own.group.effective));
        let facts = (
            fs.task_state(thread),
            fs.process_of(thread),
            fs.proc_pid_cgroup(thread),
            user,
        );
        seen.insert(format!("thread {thread}"), format!("{facts:?}"));
    }
    seen
}

/// A copy that is being made to look like the original.
struct Copier<'a> {
    original: &'a Cgroupfs,
    copy: Cgroupfs,
    recipe: Recipe,
}

impl Copier<'_> {
    /// What is refused is left out, and shows in the end as a difference.
    fn attempt(&mut self, op: Op) {
        let mut changed = self.copy.clone();
        if changed.perform(&op).is_ok() {
            self.copy = changed;
            self.recipe.ops.push(op);
        }
    }

    fn copy_settings(&mut self, cgroup: &Path, is_wanted: impl Fn(&str) -> bool) {
        for (path, file) in files_in(self.original, cgroup) {
            let is_counter = file.keys.is_some()
                || file.name.contains("peak")
                || file.name.contains("max_usage");
            if is_counter || LISTS.contains(&file.name) || !is_wanted(file.name) {
                continue;
            }
            let wanted = self
                .original
                .clone()
                .read_to_string(&path)
                .unwrap_or_default();
            let present = self.copy.clone().read_to_string(&path).unwrap_or_default();
            for line in wanted
                .lines()
                .filter(|line| !present.lines().any(|other| other == *line))
            {
                let text = match file.name {
                    SUBTREE_CONTROL => format!("+{}", line.replace(' ', " +")),
                    _ => line.into(),
                };
                self.attempt(Op::Write(bytes_of(&path), text.as_str().into()));
            }
        }
    }

    fn copy_threads(&mut self, cgroups: &[PathBuf]) {
        let original = self.original;
        let (processes, others): (Vec<Pid>, Vec<Pid>) = original
            .threads()
            .partition(|thread| original.process_of(*thread) == Some(*thread));
        for process in processes.iter().filter(|process| **process != INIT) {
            self.attempt(Op::Fork(INIT, *process));
        }
        for thread in others {
            self.attempt(Op::Thread(
                original.process_of(thread).unwrap_or(INIT),
                thread,
            ));
        }
        // A thread can leave its process only after that has come near.
        for list in LISTS {
            for path in cgroups.iter().map(|cgroup| cgroup.join(list)) {
                let wanted = original.clone().read_to_string(&path).unwrap_or_default();
                for pid in wanted.lines() {
                    let present = self.copy.clone().read_to_string(&path).unwrap_or_default();
                    if !present.lines().any(|other| other == pid) {
                        self.attempt(Op::Write(bytes_of(&path), pid.into()));
                    }
                }
            }
        }
        for thread in original.threads() {
            if let Some(own) = original.credentials(thread).filter(|own| !own.is_root()) {
                self.attempt(Op::SetUser(thread, own.user.effective, own.group.effective));
            }
            if original.task_state(thread) == Some(TaskState::Zombie) {
                self.copy_zombie(thread);
            }
        }
    }

    fn copy_zombie(&mut self, zombie: Pid) {
        for mount in mounts(self.original.world()) {
            if let Some(home) = self.original.home_of(zombie, mount.folder.as_ref()) {
                self.attempt(Op::Write(
                    bytes_of(&home.join(LISTS[0])),
                    zombie.to_string().as_str().into(),
                ));
            }
        }
        self.attempt(Op::ExitThread(zombie));
    }

    fn copy_metadata(&mut self, path: &Path) {
        let (Ok(wanted), Ok(present)) = (self.original.metadata(path), self.copy.metadata(path))
        else {
            return;
        };
        if (wanted.uid, wanted.gid) != (present.uid, present.gid) {
            self.attempt(Op::Chown(
                bytes_of(path),
                Some(wanted.uid),
                Some(wanted.gid),
            ));
        }
        if wanted.mode != present.mode {
            self.attempt(Op::Chmod(bytes_of(path), wanted.mode as u16));
        }
    }

    fn copy_counters(&mut self, cgroup: &Path) {
        let Some(id) = self.original.cgroup_at(cgroup) else {
            return;
        };
        for (file, key, value) in self.original[id].counters.own_values() {
            let path = cgroup.join(file);
            let present = self
                .copy
                .cgroup_at(cgroup)
                .map(|id| self.copy[id].counters.get(file, key).own);
            let is_new = value == 0 || present != Some(value);
            if is_new && self.copy.set_counter(&path, key, value).is_ok() {
                self.recipe
                    .counters
                    .push((bytes_of(&path), key.into(), value));
            }
        }
    }
}

impl Recipe {
    /// One whose state shows a program all that this one does. An error names the first thing for which none is known.
    pub fn of(fs: &Cgroupfs) -> Result<Self, String> {
        let mut original = fs.clone();
        original.caller = INIT;
        let mut copier = Copier {
            original: &original,
            copy: Cgroupfs::new(fs.world().clone()),
            recipe: Self::default(),
        };
        if fs.nsdelegate {
            copier.attempt(Op::Nsdelegate(true));
        }
        let cgroups = cgroups_of(&original);
        // A container's first process must have left before its cgroup can hand controllers down.
        for cgroup in &cgroups {
            copier.attempt(Op::Mkdir(bytes_of(cgroup), 0o755));
            if original.members(cgroup).contains(&INIT) && original.world().is_container() {
                copier.attempt(Op::Write(bytes_of(&cgroup.join(LISTS[0])), "1".into()));
            }
        }
        for cgroup in &cgroups {
            copier.copy_settings(cgroup, |name| name == "cgroup.type");
        }
        // One setting may allow another that comes before it.
        for _ in 0..2 {
            for cgroup in &cgroups {
                copier.copy_settings(cgroup, |name| !LAST_SETTINGS.contains(&name));
            }
        }
        copier.copy_threads(&cgroups);
        for cgroup in &cgroups {
            copier.copy_settings(cgroup, |name| LAST_SETTINGS.contains(&name));
            for (path, _) in files_in(&original, cgroup) {
                copier.copy_metadata(&path);
            }
            copier.copy_metadata(cgroup);
        }
        for cgroup in &cgroups {
            copier.copy_counters(cgroup);
        }
        let (wanted, made) = (appearance(&original), appearance(&copier.copy));
        match wanted
            .keys()
            .chain(made.keys())
            .find(|name| wanted.get(*name) != made.get(*name))
        {
            Some(name) => Err(format!("the state of {name} depends on its history")),
            None => Ok(copier.recipe),
        }
    }

    /// The state on a machine. An error names the operation that was refused.
    pub fn follow(&self, world: World) -> Result<Cgroupfs, String> {
        let mut fs = Cgroupfs::new(world);
        for op in &self.ops {
            fs.perform(op)
                .map_err(|refusal| format!("`{op}` fails: {refusal}"))?;
        }
        for (path, key, value) in &self.counters {
            let set = fs.set_counter(path, key, *value);
            set.map_err(|refusal| format!("setting {path:?} fails: {refusal}"))?;
        }
        Ok(fs)
    }
}
