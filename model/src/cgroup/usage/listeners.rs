//! What v1 tells through an eventfd. See `memcg_write_event_control`.

use crate::cgroup::descriptions::Handle;
use crate::cgroup::errno::{EINVAL, Result};
use crate::cgroup::paths::Node;
use crate::cgroup::permissions::READ;
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::text::{self, PAGE};

/// Stands for an eventfd that has been registered. The simulator chooses it.
pub type ListenerId = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Oom,
    /// With whether it also hears of cgroups below. Nothing can be reclaimed, so every level is reached at once.
    Pressure(bool),
    /// In bytes, with whether the usage has reached it.
    Threshold(&'static str, u64, bool),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Listener {
    cgroup: Id,
    subject: Subject,
}

/// As `vmpressure_register_event`.
fn pressure_subject(arguments: &[u8]) -> Result<Subject> {
    let mut words = arguments.split(|byte| *byte == b',');
    let has_level = matches!(words.next(), Some(b"low" | b"medium" | b"critical"));
    let mode = words.next();
    EINVAL.when(
        !has_level || !matches!(mode, None | Some(b"default" | b"hierarchy" | b"local")),
        "the arguments are a level of pressure, and then perhaps a mode",
    )?;
    Ok(Subject::Pressure(mode != Some(b"local")))
}

#[doc(hidden)]
impl Cgroupfs {
    /// For a write to the open `cgroup.event_control` that names another open file, and then these arguments.
    pub fn add_listener(
        &mut self,
        listener: ListenerId,
        control: Handle,
        watched: Handle,
        arguments: &[u8],
    ) -> Result<()> {
        let elsewhere = EINVAL.because("the file to watch must be in the same cgroup");
        let own = self.description(control)?.file.map(|(id, _)| id);
        let (cgroup, file) = self.description(watched)?.file.ok_or(elsewhere)?;
        let reason = "the caller may not read the file to watch";
        self.require(Node::File(cgroup, file), READ, reason)?;
        let subject = match file.row().name {
            _ if own != Some(cgroup) => return Err(elsewhere),
            "memory.oom_control" => Subject::Oom,
            "memory.pressure_level" => pressure_subject(arguments)?,
            name @ ("memory.usage_in_bytes" | "memory.memsw.usage_in_bytes") => {
                let threshold = text::pages(arguments, "-1", self.profile())? * PAGE;
                let usage = self[cgroup].counters.get(name, "").total;
                Subject::Threshold(name, threshold, usage >= threshold)
            }
            _ => return Err(EINVAL.because("that file has no events")),
        };
        let is_under_oom = self[cgroup].counters.get(file.name, "under_oom").own > 0;
        let ledger = self.ledger_mut();
        ledger
            .listeners
            .insert(listener, Listener { cgroup, subject });
        if is_under_oom {
            ledger.signalled.push(listener);
        }
        Ok(())
    }

    /// Those that have been signalled since this was last asked, each as often as it has been.
    pub fn take_signalled(&mut self) -> Vec<ListenerId> {
        if self.ledger.signalled.is_empty() {
            return Vec::new();
        }
        std::mem::take(&mut self.ledger_mut().signalled)
    }

    /// Whether it can be signalled again.
    pub fn has_listener(&self, listener: ListenerId) -> bool {
        self.ledger.listeners.contains_key(&listener)
    }

    /// As `mem_cgroup_oom_notify`, after the `vmpressure` of the attempt to reclaim.
    pub(super) fn announce_oom(&mut self, full: Id) {
        for (id, Listener { cgroup, subject }) in self.ledger.listeners.clone() {
            let hears = match subject {
                Subject::Oom => self.lineage(cgroup).any(|above| above == full),
                Subject::Pressure(true) => self.lineage(full).any(|above| above == cgroup),
                Subject::Pressure(false) => cgroup == full,
                Subject::Threshold(..) => false,
            };
            if hears {
                self.ledger_mut().signalled.push(id);
            }
        }
    }

    /// As `mem_cgroup_threshold`: a threshold is signalled when the usage crosses it in either direction.
    pub(crate) fn check_thresholds(&mut self) {
        if self.ledger.listeners.is_empty() {
            return;
        }
        for (id, Listener { cgroup, subject }) in self.ledger.listeners.clone() {
            let Subject::Threshold(file, threshold, was_reached) = subject else {
                continue;
            };
            let is_reached = self[cgroup].counters.get(file, "").total >= threshold;
            if is_reached != was_reached {
                let ledger = self.ledger_mut();
                ledger.listeners[&id].subject = Subject::Threshold(file, threshold, is_reached);
                ledger.signalled.push(id);
            }
        }
    }

    /// The lowest of a cgroup's thresholds that has not been reached.
    pub(super) fn next_threshold(&self, id: Id) -> Option<u64> {
        let own = self.ledger.listeners.values().filter(|it| it.cgroup == id);
        let thresholds = own.filter_map(|listener| match listener.subject {
            Subject::Threshold(_, threshold, false) => Some(threshold),
            _ => None,
        });
        thresholds.min()
    }

    /// As `memcg_event_remove`, which signals each listener of a cgroup that is removed.
    pub(crate) fn dismiss_listeners(&mut self, removed: Id) {
        for (id, listener) in self.ledger.listeners.clone() {
            if listener.cgroup == removed {
                let ledger = self.ledger_mut();
                ledger.listeners.remove(&id);
                ledger.signalled.push(id);
            }
        }
    }
}
