//! Operations on the model.

use super::masks::Mask;
use super::{Bytes, Op, Outcome, Prediction, SLOTS};
use crate::cgroup::descriptions::Handle;
use crate::cgroup::errno::Result;
use crate::cgroup::files::FileId;
use crate::cgroup::paths::Node;
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::tasks::{Birth, INIT, PID_LIMIT, Pid, TaskState};
use crate::cgroup::{Layout, text};

/// What an operation was about, and the rule that refused it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Contact {
    pub file: Option<FileId>,
    pub reason: Option<&'static str>,
}

fn handle(slot: &u8) -> Handle {
    Handle((*slot).into())
}

impl Cgroupfs {
    /// Carries out an operation.
    #[doc(hidden)]
    pub fn perform(&mut self, op: &Op) -> Result<Vec<u8>> {
        let birth = |parent: &Pid, child: &Pid, is_thread, into| Birth {
            parent: *parent,
            child: *child,
            is_thread,
            into,
        };
        match op {
            Op::List(path) => return self.list_as_text(path),
            Op::Stat(path) => return self.stat_as_text(path),
            Op::Read(path) => return self.read(path),
            Op::ReadFrom(slot, len) => return self.read_from(handle(slot), (*len).into()),
            Op::Poll(slot) => {
                return Ok(if self.poll(handle(slot))? {
                    "POLLPRI"
                } else {
                    ""
                }
                .into());
            }
            Op::State(pid) => {
                return Ok(self
                    .task_state(*pid)
                    .map_or("gone".into(), |state| format!("{state:?}").to_lowercase())
                    .into());
            }
            Op::CgroupsOf(pid) => return self.proc_pid_cgroup(*pid),
            Op::Controllers => return Ok(self.proc_cgroups().into()),
            Op::Mounts => return Ok(self.proc_mounts()),
            Op::MountInfo => return Ok(self.proc_mountinfo()),
            Op::Mkdir(path, mode) => self.mkdir_with_mode(path, (*mode).into()),
            Op::Rmdir(path) => self.rmdir(path),
            Op::Unlink(path) => self.unlink(path),
            Op::Symlink(path) => self.symlink(path),
            Op::Rename(from, to) => self.rename(from, to),
            Op::Chmod(path, mode) => self.chmod(path, (*mode).into()),
            Op::Chown(path, uid, gid) => self.chown(path, *uid, *gid),
            Op::Write(path, bytes) => self.write(path, &bytes.0),
            Op::Open(slot, path, access) => self.open_as(handle(slot), path.as_ref(), *access),
            Op::Close(slot) => self.close(handle(slot)),
            Op::WriteTo(slot, bytes) => self.write_to(handle(slot), &bytes.0),
            Op::Seek(slot, position) => self.seek(handle(slot), (*position).into()),
            Op::Fork(parent, child) => self.give_birth(birth(parent, child, false, None)).map(drop),
            Op::ForkInto(parent, child, path) => self
                .give_birth(birth(parent, child, false, Some(path.as_ref())))
                .map(drop),
            Op::Thread(parent, child) => {
                self.give_birth(birth(parent, child, true, None)).map(drop)
            }
            Op::Kill(pid) => self.kill(*pid),
            Op::ExitThread(pid) => self.exit_thread(*pid),
            Op::Reap(pid) => self.reap(*pid),
            Op::SetUser(pid, uid, gid) => self.set_user(*pid, *uid, *gid),
            Op::Become(pid) => self.set_caller(*pid),
            Op::Unshare(pid) => self.unshare_namespace(*pid),
            Op::JoinNamespace(pid, other) => self.join_namespace(*pid, *other),
            Op::Nsdelegate(is_set) => {
                self.set_nsdelegate(*is_set);
                Ok(())
            }
        }
        .map(|()| Vec::new())
    }

    fn list_as_text(&self, path: &Bytes) -> Result<Vec<u8>> {
        let entries = self.read_dir(path)?.into_iter();
        Ok(entries
            .flat_map(|entry| {
                [
                    entry.name.as_encoded_bytes(),
                    if entry.is_dir { b"/\n" } else { b"\n" },
                ]
                .concat()
            })
            .collect())
    }

    fn stat_as_text(&self, path: &Bytes) -> Result<Vec<u8>> {
        let stat = self.metadata(path)?;
        let kind = if stat.is_dir { 0o040000 } else { 0o100000 };
        Ok(format!(
            "{:o} {}:{} {}",
            kind | stat.mode,
            stat.uid,
            stat.gid,
            stat.links
        )
        .into())
    }

    /// The interface file that an operation reads, writes or polls.
    pub(super) fn file_of(&self, op: &Op) -> Option<(Id, FileId)> {
        match op {
            Op::Read(path) | Op::Write(path, _) => match self.resolve(path.as_ref()) {
                Ok(Node::File(id, file)) => Some((id, file)),
                _ => None,
            },
            Op::ReadFrom(slot, _) | Op::WriteTo(slot, _) | Op::Poll(slot) => {
                self.description(handle(slot)).ok()?.file
            }
            _ => None,
        }
    }

    fn runs(&self, pid: Pid) -> bool {
        self.task_state(pid) == Some(TaskState::Running)
    }

    /// Whether a guest could carry out an operation, and would always answer the same.
    fn is_comparable(&self, op: &Op, file: Option<(Id, FileId)>, mask: Mask) -> bool {
        let is_free = |pid: &Pid| (2..PID_LIMIT).contains(pid) && !self.tasks.contains_key(pid);
        let description = op
            .slot()
            .and_then(|slot| self.description(handle(&slot)).ok());
        match op {
            _ if op.slot() >= Some(SLOTS) => false,
            Op::Fork(parent, child) | Op::ForkInto(parent, child, _) => {
                self.runs(*parent) && is_free(child)
            }
            Op::Thread(parent, child) => *parent != INIT && self.runs(*parent) && is_free(child),
            Op::ExitThread(pid) => *pid != INIT && self.runs(*pid),
            Op::SetUser(pid, ..) => {
                *pid != INIT && self.runs(*pid) && self.tasks[pid].credentials.is_root()
            }
            Op::Become(pid) => self.runs(*pid),
            Op::Unshare(pid) => *pid != INIT && self.runs(*pid),
            // Another user could not open the other thread's namespace.
            Op::JoinNamespace(pid, other) => {
                *pid != INIT
                    && self.runs(*pid)
                    && self.tasks[pid].credentials.is_root()
                    && (1..PID_LIMIT).contains(other)
            }
            Op::Nsdelegate(_) => self.world().layout != Layout::V1,
            Op::Kill(pid) | Op::Reap(pid) | Op::State(pid) | Op::CgroupsOf(pid) => {
                (1..PID_LIMIT).contains(pid)
            }
            // A part of a text cannot be masked.
            Op::ReadFrom(..) => {
                mask == Mask::None && description.is_none_or(|open| !open.cursor.restarted)
            }
            Op::Poll(_) => description.is_none_or(|open| open.private.trigger.is_none()),
            Op::Write(_, bytes) | Op::WriteTo(_, bytes) => file.is_none_or(|(id, file)| {
                let text = bytes
                    .0
                    .split(|byte| *byte == 0)
                    .next()
                    .map(text::strip)
                    .unwrap_or_default();
                match file.name {
                    // What the root can reclaim depends on the rest of the guest.
                    "memory.reclaim" if self[id].is_root() => {
                        !text.is_empty() && text::size(text, self.profile()).0 < text::PAGE
                    }
                    // The kernel then uses a variable that it has not set.
                    "io.cost.qos" if self.profile().io_cost_ignores_overflow => {
                        !text.split(u8::is_ascii_whitespace).any(|word| {
                            word.strip_prefix(b"enable=")
                                .and_then(text::c_digits)
                                .is_some_and(|digits| digits.overflowed)
                        })
                    }
                    "cpu.uclamp.min" | "cpu.uclamp.max" => !text::fraction_divides_by_zero(text),
                    "cpuset.cpus" => !self.scheduler_may_refuse(id, text),
                    _ => true,
                }
            }),
            _ => true,
        }
    }

    /// Carries out an operation, unless a guest could not. Its process 1 must stay in the roots, and
    /// whoever makes a call must return from it.
    pub(super) fn perform_if_comparable(&mut self, op: &Op) -> Option<(Prediction, Contact)> {
        let file = self.file_of(op);
        let mut after = self
            .is_comparable(op, file, Mask::of(self, op, file))
            .then(|| self.clone())?;
        let answer = after.perform_masked(op);
        if !after.runs(self.caller) || after.tasks[&INIT].cgroups != self.tasks[&INIT].cgroups {
            return None;
        }
        *self = after;
        Some(answer)
    }

    pub(super) fn perform_masked(&mut self, op: &Op) -> (Prediction, Contact) {
        let file = self.file_of(op);
        let mask = Mask::of(self, op, file);
        let result = self.perform(op);
        let contact = Contact {
            file: file.map(|(_, file)| file),
            reason: result.as_ref().err().map(|refusal| refusal.reason),
        };
        let outcome = result.map_or_else(
            |refusal| Outcome::Errno(refusal.errno),
            |bytes| Outcome::Ok(Bytes(bytes)),
        );
        (
            Prediction {
                outcome: mask.apply(outcome),
                mask,
            },
            contact,
        )
    }
}
