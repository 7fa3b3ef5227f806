//! Short protocols on a cgroup, while other processes and the kernel change it between their calls.

pub mod oracle;
mod reference;
mod slurm_twin;
mod stage;

use std::fmt;

pub use reference::reference;
use serde::{Deserialize, Serialize};
pub use slurm_twin::slurm_twin;
pub use stage::{Call, Moment, Stage};

use super::{Kernel, Layout};
use crate::Fault;

/// The goal of a subject in a race. The subject returns whether it has reached it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Duty {
    /// Remove the cgroup, so that it no longer exists.
    Delete,
    /// Move the process into the cgroup.
    Move,
    /// Wait until the process, which somebody else moves or ends, is no longer in the cgroup.
    WaitUntilMoved,
}

impl Duty {
    /// Every duty.
    pub const ALL: &[Self] = &[Self::Delete, Self::Move, Self::WaitUntilMoved];

    /// Returns the name that saved cases use, such as `wait-until-moved`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Move => "move",
            Self::WaitUntilMoved => "wait-until-moved",
        }
    }
}

/// Where the process is at the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Start {
    /// In the root.
    Outside,
    /// In the cgroup.
    Inside,
    /// In the cgroup, with its last thread on the way out. The cgroup is busy, although v2 lists no process.
    Draining,
}

impl Start {
    /// Simplest first.
    pub const ALL: &[Self] = &[Self::Outside, Self::Inside, Self::Draining];
}

/// Something that happens between two calls. One that is impossible just then does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    /// Somebody moves the process to the root.
    MoveOut,
    /// Somebody moves it to the cgroup.
    MoveIn,
    /// Somebody removes the cgroup.
    Remove,
    /// Somebody makes it again.
    Recreate,
    /// Somebody makes a child in it, or removes that child.
    ToggleChild,
    /// Somebody kills the process.
    Kill,
    /// Its parent reaps it.
    Reap,
    /// The kernel takes one of its late steps.
    KernelStep,
    /// The next `open` or listing fails with `EMFILE`.
    NoDescriptor,
}

impl Event {
    /// Simplest first.
    pub const ALL: &[Self] = &[
        Self::MoveOut,
        Self::MoveIn,
        Self::Remove,
        Self::Recreate,
        Self::ToggleChild,
        Self::Kill,
        Self::Reap,
        Self::KernelStep,
        Self::NoDescriptor,
    ];

    /// The fault that it is a step of.
    pub fn fault(self) -> Fault {
        match self {
            Self::MoveOut => Fault::Churn,
            Self::MoveIn | Self::ToggleChild => Fault::Busy,
            Self::Remove | Self::Recreate => Fault::Vanish,
            Self::Kill | Self::Reap => Fault::Exit,
            Self::KernelStep => Fault::Lag,
            Self::NoDescriptor => Fault::NoDescriptors,
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::MoveOut => "the process is moved out",
            Self::MoveIn => "the process is moved in",
            Self::Remove => "the cgroup is removed",
            Self::Recreate => "the cgroup is made again",
            Self::ToggleChild => "a child cgroup comes or goes",
            Self::Kill => "the process is killed",
            Self::Reap => "the process is reaped",
            Self::KernelStep => "the kernel takes a late step",
            Self::NoDescriptor => "descriptors run out for a moment",
        })
    }
}

/// One situation, and all that happens in it besides the protocol's calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Race {
    /// What is asked.
    pub duty: Duty,
    /// The kernel.
    pub kernel: Kernel,
    /// The cgroup is in `freezer` under v1, and otherwise in the v2 hierarchy.
    pub layout: Layout,
    /// Where the process is.
    pub start: Start,
    /// Each event, after the number of calls that come before it.
    pub schedule: Vec<(u16, Event)>,
}

/// How a protocol ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// It says whether its duty is done.
    Returns(bool),
    /// A twin has come to where the real code reads through a null pointer.
    NullRead,
}

/// What a protocol did in a race.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    /// In order.
    pub calls: Vec<Call>,
    /// Its end.
    pub ending: Ending,
}

impl Race {
    /// Runs a protocol.
    pub fn run(&self, protocol: impl FnOnce(&mut Stage) -> Ending) -> Attempt {
        let mut stage = Stage::new(self);
        let ending = protocol(&mut stage);
        Attempt {
            calls: stage
                .into_history()
                .into_iter()
                .map(|moment| moment.call)
                .collect(),
            ending,
        }
    }

    /// Makes an attempt's calls again, and keeps what the kernel looked like at each.
    pub fn replay(&self, calls: &[Call]) -> Vec<Moment> {
        let mut stage = Stage::new(self);
        calls.iter().for_each(|call| _ = stage.call(call.clone()));
        stage.into_history()
    }
}
