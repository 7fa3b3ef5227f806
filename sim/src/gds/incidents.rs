//! The rules that a run has broken.

use std::collections::BTreeSet;
use std::sync::Arc;

use understudy_model::gds::gpu::Misuse;

use super::origins::Origins;
use crate::process::stack::Stack;

/// A loop may make one mistake with a million buffers.
const INSTANCES_MAX: usize = 1000;
/// Of one cause. Any more count towards the last.
const BACKTRACES_MAX: usize = 1000;

/// A rule that a process has broken, with one cause and at one backtrace.
#[derive(Clone, Debug)]
pub struct Incident {
    /// The first time.
    pub misuse: Misuse,
    /// One for each of its places.
    pub stacks: Vec<Arc<Stack>>,
    /// The status of the process, if it did this by exiting.
    pub at_exit: Option<i32>,
    /// The different calls that have made this mistake, or the sizes of the buffers that have leaked.
    pub instances: BTreeSet<String>,
}

impl Incident {
    /// Whether it is what a failing process has left behind, which need not clean up.
    pub fn is_left_by_failure(&self) -> bool {
        self.at_exit.is_some_and(|status| status != 0)
    }

    fn add_instances(&mut self, misuse: &Misuse) {
        let room = INSTANCES_MAX - self.instances.len();
        let sizes = misuse.buffer_sizes.iter().take(room);
        self.instances
            .extend(sizes.map(|len| format!("buffers of {len} bytes")));
        if misuse.size.is_none() && room > 0 {
            self.instances.insert(misuse.text.clone());
        }
    }

    fn has_cause_of(&self, misuse: &Misuse, at_exit: Option<i32>) -> bool {
        self.misuse.rule == misuse.rule
            && self.misuse.cause == misuse.cause
            && self.at_exit == at_exit
    }
}

/// Whether a misuse has been seen before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Novelty {
    /// It is known, or ignored.
    None,
    NewBacktrace,
    NewCause,
}

/// A new incident is the last.
pub fn add(
    all: &mut Vec<Incident>,
    misuse: Misuse,
    at_exit: Option<i32>,
    origins: &Origins,
    is_ignored: &dyn Fn(&Incident) -> bool,
) -> Novelty {
    let alike =
        Vec::from_iter((0..all.len()).filter(|index| all[*index].has_cause_of(&misuse, at_exit)));
    let blamed = |misuse: &Misuse| misuse.places.first().map(|place| place.origin);
    let same = alike
        .iter()
        .find(|index| blamed(&all[**index].misuse) == blamed(&misuse));
    if let Some(index) = same.or(alike.get(BACKTRACES_MAX - 1)) {
        let known = &mut all[*index];
        known.add_instances(&misuse);
        // Each process has leaked its own.
        if let (Some(total), Some(size)) = (&mut known.misuse.size, misuse.size) {
            *total += size;
        }
        return Novelty::None;
    }
    let mut incident = Incident {
        stacks: misuse
            .places
            .iter()
            .map(|place| origins.stack(place.origin))
            .collect(),
        misuse: misuse.clone(),
        at_exit,
        instances: BTreeSet::new(),
    };
    if is_ignored(&incident) {
        return Novelty::None;
    }
    incident.add_instances(&misuse);
    all.push(incident);
    if alike.is_empty() {
        Novelty::NewCause
    } else {
        Novelty::NewBacktrace
    }
}
