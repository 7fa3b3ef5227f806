//! Sequences that get somewhere. The model runs along, so operations name things that exist, and of
//! several candidates the one whose result is rarest so far is often preferred.

use fastrand::Rng;

use super::values::{self, pick};
use super::{Bytes, Coverage, Op, SLOTS, warm_up};
use crate::cgroup::controller::{Controller, Controllers};
use crate::cgroup::files::{self, FileId, Read};
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::tasks::{INIT, PID_LIMIT, Pid};
use crate::cgroup::{Access, World};

const CGROUPS_MAX: usize = 9;
const TASKS_MAX: usize = 9;
/// Enough long pids to fill more than a page.
const CROWD: u32 = 540;

/// The kinds of operation, among which each sequence has weights of its own.
const KINDS: [fn(&mut Generator) -> Op; 9] = [
    Generator::on_tree,
    Generator::on_file,
    Generator::on_focus,
    Generator::on_core,
    Generator::on_members,
    Generator::on_task,
    Generator::on_handle,
    Generator::on_rights,
    Generator::on_namespace,
];

struct Generator {
    fs: Cgroupfs,
    rng: Rng,
    coverage: Coverage,
    ops: Vec<Op>,
    /// The controller that the sequence is mostly about, and the root of its hierarchy.
    focus: (Option<Controller>, Id),
}

/// At least `len` operations that a guest can carry out, starting from its boot.
pub fn generate(world: &World, seed: u64, len: usize, coverage: &mut Coverage) -> Vec<Op> {
    let (fs, mut rng) = (Cgroupfs::new(world.clone()), Rng::with_seed(seed));
    let controllers = |root: Id| {
        fs.offered(root)
            .iter()
            .map(Some)
            .chain([None])
            .map(move |one| (one, root))
    };
    let mut choices = Vec::from_iter(fs.roots().flat_map(controllers));
    // It has far more rules than any other.
    choices.extend(
        choices
            .iter()
            .filter(|(one, _)| *one == Some(Controller::Cpuset))
            .flat_map(|one| [*one; 2])
            .collect::<Vec<_>>(),
    );
    let mut generator = Generator {
        focus: pick(&mut rng, &choices),
        fs,
        rng,
        coverage: std::mem::take(coverage),
        ops: Vec::new(),
    };
    let weights: [usize; 9] = std::array::from_fn(|kind| {
        pick(
            &mut generator.rng,
            if kind == 2 {
                &[3, 9, 30]
            } else {
                &[1, 1, 3, 8]
            },
        )
    });
    let kinds = Vec::from_iter(
        KINDS
            .into_iter()
            .zip(weights)
            .flat_map(|(kind, weight)| vec![kind; weight]),
    );
    generator.prepare();
    while generator.ops.len() < len {
        let kind = pick(&mut generator.rng, &kinds);
        let op = generator.steered(kind);
        generator.take_and_look(op);
    }
    *coverage = generator.coverage;
    generator.ops
}

impl Generator {
    fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    fn take(&mut self, op: Op) {
        if let Some((prediction, contact)) = self.fs.perform_if_comparable(&op) {
            self.coverage.record(&op, contact, &prediction.outcome);
            self.ops.push(op);
        }
    }

    fn steered(&mut self, kind: fn(&mut Self) -> Op) -> Op {
        let count = if self.one_in(3) { 6 } else { 1 };
        let candidates = Vec::from_iter((0..count).map(|_| kind(self)));
        let commonness = |op: &Op| {
            self.fs
                .clone()
                .perform_if_comparable(op)
                .map_or(u64::MAX, |(_, contact)| self.coverage.count_of(op, contact))
        };
        candidates
            .into_iter()
            .min_by_key(commonness)
            .expect("there is a candidate")
    }

    /// Follows an operation with reads of files that it has changed, and of some that it could have.
    fn take_and_look(&mut self, op: Op) {
        let (mut before, touched) = (self.fs.clone(), self.fs.file_of(&op));
        self.take(op);
        if before == self.fs {
            return;
        }
        let mut looks = Vec::new();
        for id in self.cgroups() {
            let folder = self.fs.script_path(id);
            for file in Vec::from_iter(self.fs.files_in(id)) {
                let is_related =
                    touched.is_some_and(|(_, touched)| touched.controller == file.controller);
                let path = folder.join(file.name);
                let is_unchanged = || before.cgroups.get(id) == self.fs.cgroups.get(id);
                let has_changed = !is_unchanged()
                    && before
                        .read(&path)
                        .is_ok_and(|old| self.fs.clone().read(&path) != Ok(old));
                if has_changed || (is_related && self.one_in(40)) {
                    looks.push(Op::Read(path));
                }
            }
        }
        self.rng.shuffle(&mut looks);
        looks.truncate(self.rng.usize(..4));
        let open = Vec::from_iter(self.fs.descriptions.keys().map(|handle| handle.0 as u8));
        looks.extend(
            self.rng
                .choice(open)
                .filter(|_| self.one_in(3))
                .map(Op::Poll),
        );
        looks.into_iter().for_each(|op| self.take(op));
    }

    /// A few cgroups with the controller in focus, and a few processes.
    fn prepare(&mut self) {
        let (controller, root) = self.focus;
        if !self.one_in(50) {
            warm_up(self.fs.world())
                .into_iter()
                .for_each(|op| self.take(op));
        }
        for _ in 0..self.rng.u8(..6) {
            let parent = pick(&mut self.rng, &self.fs.live_subtree(root));
            let folder = self.fs.script_path(parent);
            if let Some(controller) = controller.filter(|_| self.fs.is_v2(root)) {
                self.take(Op::Write(
                    folder.join("cgroup.subtree_control"),
                    (&format!("+{}", controller.name())).into(),
                ));
            }
            let name = pick(&mut self.rng, &["a", "b", "c"]);
            self.take(Op::Mkdir(folder.join(name), 0o755));
        }
        for child in 2..self.rng.u32(2..6) {
            self.take(Op::Fork(INIT, child));
        }
        if self.one_in(60) {
            self.gather_crowd(self.fs.script_path(root).join("crowd"));
        }
    }

    fn gather_crowd(&mut self, folder: Bytes) {
        let (first, procs) = (PID_LIMIT - CROWD, folder.join("cgroup.procs"));
        [
            Op::Mkdir(folder, 0o755),
            Op::Fork(INIT, first),
            Op::Write(procs.clone(), (&first.to_string()).into()),
        ]
        .into_iter()
        .for_each(|op| self.take(op));
        (first + 1..PID_LIMIT).for_each(|child| self.take(Op::Fork(first, child)));
        for slot in 0..2 {
            let len = pick(&mut self.rng, &[4092, 4096, 8192]);
            [
                Op::Open(slot, procs.clone(), Access::Read),
                Op::ReadFrom(slot, len),
            ]
            .into_iter()
            .for_each(|op| self.take(op));
        }
    }

    fn cgroups(&self) -> Vec<Id> {
        self.fs
            .roots()
            .flat_map(|root| self.fs.live_subtree(root))
            .collect()
    }

    fn cgroup(&mut self) -> Id {
        let choices = if self.one_in(5) {
            self.cgroups()
        } else {
            self.fs.live_subtree(self.focus.1)
        };
        pick(&mut self.rng, &choices)
    }

    fn pid(&mut self) -> Pid {
        if self.one_in(20) {
            self.rng.u32(1..20)
        } else {
            pick(&mut self.rng, &Vec::from_iter(self.fs.threads()))
        }
    }

    fn name(&mut self) -> Vec<u8> {
        match self.rng.u8(..24) {
            0 => pick(&mut self.rng, &Vec::from_iter(files::all()))
                .name
                .into(),
            1 => pick(
                &mut self.rng,
                &[
                    &b"a b"[..],
                    b"a\nb",
                    b"\xc3\xa9",
                    b"\xff",
                    b".a",
                    b"a:b",
                    &[b'n'; 255],
                    &[b'n'; 256],
                ],
            )
            .into(),
            _ => pick(&mut self.rng, &["a", "b", "c"]).into(),
        }
    }

    /// A cgroup, a file or a free name, sometimes spelt in a roundabout way.
    fn path(&mut self) -> Bytes {
        let id = self.cgroup();
        let folder = self.fs.script_path(id);
        let path = match self.rng.u8(..12) {
            0..5 => folder,
            5..9 => folder.join(self.file(id, |_| true).name),
            9 if self.fs.machine.mounts.len() > 1 => pick(
                &mut self.rng,
                &["", "a", "cpu", "cpuacct/a", "memory", "pids/../a"],
            )
            .into(),
            _ => folder.join(self.name()),
        };
        match self.rng.u8(..40) {
            0 => path.join(""),
            1 => path.join("."),
            2 if !self.fs[id].is_root() && !path.0.is_empty() && path.0.contains(&b'/') => {
                path.join("..")
            }
            3 => path.join("a"),
            4 if self.one_in(4) => path.join("./".repeat(2048)),
            _ => path,
        }
    }

    fn file(&mut self, id: Id, wanted: impl Fn(&FileId) -> bool) -> FileId {
        let all = Vec::from_iter(self.fs.files_in(id));
        let choices = Vec::from_iter(all.iter().copied().filter(wanted));
        pick(
            &mut self.rng,
            if choices.is_empty() { &all } else { &choices },
        )
    }

    fn write(&mut self, id: Id, name: &str) -> Op {
        Op::Write(
            self.fs.script_path(id).join(name),
            Bytes(values::for_file(&mut self.rng, &self.fs, name)),
        )
    }

    fn read_or_write(&mut self, wanted: impl Fn(&FileId) -> bool) -> Op {
        let (id, writes, is_blind) = (self.cgroup(), !self.one_in(3), self.one_in(12));
        let can = |file: &FileId| {
            if writes {
                file.write.is_some()
            } else {
                !matches!(file.read, Read::Nothing)
            }
        };
        let file = self.file(id, |file| wanted(file) && (is_blind || can(file)));
        if writes {
            self.write(id, file.name)
        } else {
            Op::Read(self.fs.script_path(id).join(file.name))
        }
    }

    fn on_tree(&mut self) -> Op {
        let id = self.cgroup();
        let has_room = self.fs.live_subtree(self.fs.root_of(id)).len() < CGROUPS_MAX;
        let mode = if self.one_in(8) { self.mode() } else { 0o755 };
        match self.rng.u8(..20) {
            0..7 if has_room => Op::Mkdir(self.fs.script_path(id).join(self.name()), mode),
            0..11 => Op::Rmdir(self.fs.script_path(id)),
            11 => Op::Mkdir(self.path(), mode),
            12 => Op::Rmdir(self.path()),
            13 => pick::<fn(_) -> _>(&mut self.rng, &[Op::Unlink, Op::Symlink])(self.path()),
            14 => Op::Rename(self.path(), self.path()),
            15 => Op::Rename(
                self.fs.script_path(id),
                self.fs
                    .script_path(self.fs[id].parent.unwrap_or(id))
                    .join(self.name()),
            ),
            16 => Op::List(self.path()),
            17 => Op::Stat(self.path()),
            18 => {
                if self.rng.bool() {
                    Op::Read(self.path())
                } else {
                    Op::Write(self.path(), "x".into())
                }
            }
            _ => pick(&mut self.rng, &[Op::Controllers, Op::Mounts, Op::MountInfo]),
        }
    }

    fn on_file(&mut self) -> Op {
        self.read_or_write(|_| true)
    }

    fn on_focus(&mut self) -> Op {
        let (controller, favours_cpus) = (self.focus.0, !self.one_in(4));
        self.read_or_write(|file| {
            let is_side_issue = controller == Some(Controller::Cpuset)
                && favours_cpus
                && !file.name.starts_with("cpuset.cpu");
            file.controller == controller && !is_side_issue
        })
    }

    fn on_core(&mut self) -> Op {
        let id = self.cgroup();
        if !self.fs.is_v2(id) {
            return self.read_or_write(|file| {
                file.controller.is_none_or(|its| its == Controller::Freezer)
            });
        }
        let wanted = self
            .focus
            .0
            .map_or(Controllers::THREADED, Controllers::from);
        match self.rng.u8(..12) {
            0..3 => Op::Write(
                self.fs.script_path(id).join("cgroup.subtree_control"),
                (&format!("+{}", wanted.joined(" +"))).into(),
            ),
            3..7 => self.write(id, "cgroup.subtree_control"),
            7..9 => self.write(id, "cgroup.freeze"),
            _ => self.read_or_write(|file| file.name.starts_with("cgroup.")),
        }
    }

    fn on_members(&mut self) -> Op {
        self.read_or_write(|file| matches!(file.read, Read::List(_)))
    }

    fn on_task(&mut self) -> Op {
        let (pid, child, has_room) = (
            self.pid(),
            self.rng.u32(2..20),
            self.fs.tasks.len() % (CROWD as usize) < TASKS_MAX,
        );
        match self.rng.u8(..20) {
            0..4 if has_room => Op::Fork(pid, child),
            4..8 if has_room => Op::Thread(pid, child),
            8..10 if has_room => {
                let id = self.cgroup();
                Op::ForkInto(
                    pid,
                    child,
                    if self.one_in(8) {
                        self.path()
                    } else {
                        self.fs.script_path(id)
                    },
                )
            }
            0..12 => {
                if self.rng.bool() {
                    Op::Kill(pid)
                } else {
                    Op::Reap(pid)
                }
            }
            12 | 13 => Op::ExitThread(pid),
            14 | 15 => Op::Reap(pid),
            16 | 17 => Op::State(pid),
            _ => Op::CgroupsOf(pid),
        }
    }

    fn on_handle(&mut self) -> Op {
        let open = Vec::from_iter(
            self.fs
                .descriptions
                .iter()
                .map(|(handle, open)| (handle.0 as u8, open.file)),
        );
        let Some((slot, file)) = self.rng.choice(open).filter(|_| !self.one_in(5)) else {
            return self.open();
        };
        let slot = if self.one_in(40) {
            self.rng.u8(..SLOTS)
        } else {
            slot
        };
        match self.rng.u8(..12) {
            0..5 => Op::ReadFrom(
                slot,
                pick(&mut self.rng, &[0, 1, 1, 2, 2, 3, 5, 16, 4096, 4096]),
            ),
            5..8 => Op::WriteTo(
                slot,
                Bytes(values::for_file(
                    &mut self.rng,
                    &self.fs,
                    file.map_or("", |(_, file)| file.row().name),
                )),
            ),
            8 | 9 => Op::Seek(slot, pick(&mut self.rng, &[0, 0, 0, 1, 2, 4, 11, 5000])),
            10 => Op::Poll(slot),
            _ => Op::Close(slot),
        }
    }

    fn open(&mut self) -> Op {
        let (id, kind) = (self.cgroup(), self.rng.u8(..3));
        let file = self.file(id, |file| match kind {
            0 => matches!(file.read, Read::List(_)),
            1 => file.name.contains(".events") || file.name.ends_with("partition"),
            _ => true,
        });
        let path = if self.one_in(8) {
            self.path()
        } else {
            self.fs.script_path(id).join(file.name)
        };
        let access = pick(
            &mut self.rng,
            &[
                Access::Read,
                Access::Read,
                Access::ReadWrite,
                Access::ReadWrite,
                Access::Write,
                Access::Create,
            ],
        );
        Op::Open(self.rng.u8(..4), path, access)
    }

    fn mode(&mut self) -> u16 {
        if self.one_in(3) {
            self.rng.u16(..0o10000)
        } else {
            pick(
                &mut self.rng,
                &[0o777, 0o777, 0o666, 0o775, 0o700, 0o1777, 0o2777],
            )
        }
    }

    fn on_namespace(&mut self) -> Op {
        let pid = self.pid();
        match self.rng.u8(..12) {
            0..3 => Op::Unshare(pid),
            3 => Op::JoinNamespace(pid, self.pid()),
            4 | 5 => Op::Nsdelegate(!self.one_in(4)),
            6..8 => Op::Become(pid),
            8 => Op::MountInfo,
            9 => self.on_members(),
            _ => Op::CgroupsOf(pid),
        }
    }

    fn on_rights(&mut self) -> Op {
        let [uid, gid] = [(); 2].map(|()| pick(&mut self.rng, &[1000, 1000, 1000, 2000, 0]));
        let (id, name) = (
            self.cgroup(),
            pick(
                &mut self.rng,
                &[
                    "",
                    "",
                    "cgroup.procs",
                    "cgroup.procs",
                    "cgroup.subtree_control",
                    "cgroup.threads",
                    "tasks",
                ],
            ),
        );
        let path = if self.one_in(3) {
            self.path()
        } else {
            self.fs.script_path(id).join(name)
        };
        match self.rng.u8(..12) {
            0..4 => Op::Chown(
                path,
                Some(uid).filter(|_| !self.one_in(5)),
                Some(gid).filter(|_| self.rng.bool()),
            ),
            4..6 => Op::Chmod(path, self.mode()),
            6 => Op::Stat(path),
            7 | 8 => Op::SetUser(self.pid(), uid, gid),
            _ => Op::Become(if self.one_in(3) { INIT } else { self.pid() }),
        }
    }
}
