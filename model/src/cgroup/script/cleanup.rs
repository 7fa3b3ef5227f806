//! The way back to a kernel that has just booted, so that many sequences can share one boot. It
//! consists of ordinary operations, which are compared like any others.

use super::{Bytes, Op, Prediction};
use crate::cgroup::World;
use crate::cgroup::files::{FileId, Read};
use crate::cgroup::paths::Node;
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::tasks::INIT;

/// What no operation can undo.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leftovers {
    /// The kernel is as after its boot.
    None,
    /// It will be once its disks have been replaced.
    OnDisks,
    /// It needs a new boot.
    InKernel,
}

/// Operations after which a kernel that has just booted is like one that has been cleaned up. A
/// script that does not start with them needs a boot of its own.
pub fn warm_up(world: &World) -> Vec<Op> {
    let changes =
        ["+pids", "-pids"].map(|change| Op::Write("cgroup.subtree_control".into(), change.into()));
    if Cgroupfs::new(world.clone()).withholds_implicit {
        changes.into()
    } else {
        Vec::new()
    }
}

impl Cgroupfs {
    pub(super) fn script_path(&self, id: Id) -> Bytes {
        let names = Vec::from_iter(
            self.lineage(id)
                .map(|id| &self[id].name)
                .filter(|name| !name.is_empty()),
        );
        names
            .into_iter()
            .rev()
            .fold(self.mount_of(id).folder.into(), |path: Bytes, name| {
                path.join(name)
            })
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = Id> + use<> {
        (0..self.machine.mounts.len() as u32).map(Id)
    }

    /// Removes all that a script has made, and returns the operations that do it.
    #[doc(hidden)]
    pub fn clean_up(&mut self) -> (Vec<(Op, Prediction)>, Leftovers) {
        let mut done = Vec::new();
        let mut run = |fs: &mut Self, ops: Vec<Op>| {
            done.extend(ops.into_iter().filter_map(|op| {
                fs.perform_if_comparable(&op)
                    .map(|(prediction, _)| (op, prediction))
            }));
        };
        run(self, self.ops_to_empty());
        let mut fresh = Self::new(self.world().clone());
        for root in self.roots() {
            // The first round may bring back hidden files.
            for _ in 0..2 {
                let ops = self.ops_to_restore(root, &mut fresh);
                run(self, ops);
            }
        }
        run(self, self.ops_to_inspect());
        let mut compared = Self {
            last_pid: INIT,
            withholds_implicit: fresh.withholds_implicit,
            ..self.clone()
        };
        let is_fresh = compared == fresh;
        self.roots()
            .for_each(|root| compared[root].settings.io = fresh[root].settings.io.clone());
        let leftovers = match compared == fresh {
            _ if is_fresh => Leftovers::None,
            true => Leftovers::OnDisks,
            false => Leftovers::InKernel,
        };
        (done, leftovers)
    }

    fn ops_to_empty(&self) -> Vec<Op> {
        let cgroups = Vec::from_iter(
            self.roots()
                .flat_map(|root| self.live_subtree(root).into_iter().skip(1)),
        );
        let held = cgroups
            .iter()
            .filter(|id| self[**id].freezer.requested && !self.is_v2(**id));
        let processes = || {
            self.threads()
                .filter(|pid| self.process_of(*pid) == Some(*pid) && *pid != INIT)
        };
        let mut ops = Vec::from_iter((self.caller != INIT).then_some(Op::Become(INIT)));
        if self.nsdelegate {
            ops.push(Op::Nsdelegate(false));
        }
        ops.extend(
            self.descriptions
                .keys()
                .map(|handle| Op::Close(handle.0 as u8)),
        );
        ops.extend(
            held.map(|id| Op::Write(self.script_path(*id).join("freezer.state"), "THAWED".into())),
        );
        ops.extend(processes().map(Op::Kill).chain(processes().map(Op::Reap)));
        ops.extend(
            cgroups
                .iter()
                .rev()
                .map(|id| Op::Rmdir(self.script_path(*id))),
        );
        ops
    }

    /// Shows whether a kernel is really back where it started.
    fn ops_to_inspect(&self) -> Vec<Op> {
        let mut ops = vec![Op::Controllers];
        for root in self.roots() {
            let folder = self.script_path(root);
            let is_state =
                |file: &FileId| file.keys.is_none() && !matches!(file.read, Read::Nothing);
            ops.extend(
                self.files_in(root)
                    .filter(is_state)
                    .map(|file| Op::Read(folder.join(file.name))),
            );
            ops.push(Op::List(folder));
        }
        ops
    }

    fn ops_to_restore(&mut self, root: Id, fresh: &mut Self) -> Vec<Op> {
        let (folder, mut ops) = (self.script_path(root), Vec::new());
        let files = Vec::from_iter(self.files_in(root).filter(|file| !self.hides(root, *file)));
        for file in files
            .iter()
            .filter(|file| file.write.is_some() && !file.name.starts_with("io.cost"))
        {
            let path = folder.join(file.name);
            match (self.read(&path), fresh.read(&path)) {
                (Ok(now), Ok(then)) if now != then && file.name == "cgroup.subtree_control" => {
                    let words = self[root].subtree_control.joined(" -");
                    ops.push(Op::Write(path, (&format!("-{words}")).into()));
                }
                (Ok(now), Ok(then)) if now != then => ops.push(Op::Write(path, Bytes(then))),
                _ if file.name == "devices.allow"
                    && self[root].settings.devices != Default::default() =>
                {
                    ops.push(Op::Write(path, "a".into()));
                }
                _ => {}
            }
        }
        let nodes = files
            .iter()
            .map(|file| (Node::File(root, *file), folder.join(file.name)));
        for (node, path) in nodes.chain([(Node::Cgroup(root), folder.clone())]) {
            if self.attributes(node) != fresh.attributes(node) {
                ops.extend([
                    Op::Chown(path.clone(), Some(0), Some(0)),
                    Op::Chmod(path, fresh.attributes(node).mode),
                ]);
            }
        }
        ops
    }
}
