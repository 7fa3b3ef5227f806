//! A kernel's cgroups as a pure state machine: [`Cgroupfs`].

pub mod cause;
pub mod contract;
mod control;
mod controller;
mod counters;
mod descriptions;
mod directories;
mod errno;
mod files;
mod freezer;
mod invariants;
mod late;
mod lifecycle;
mod listing;
mod migration;
mod outside;
mod paths;
mod permissions;
mod proc;
mod profile;
pub mod race;
mod reading;
mod remains;
pub mod rules;
pub mod script;
mod state;
pub mod system;
mod table;
mod tasks;
mod text;
mod world;

pub use descriptions::{Access, Handle};
pub use directories::Entry;
pub use errno::{Errno, Refusal};
pub use late::Step;
pub use permissions::Metadata;
pub use state::{CgroupId, Cgroupfs};
pub use tasks::{INIT, Pid, TaskState};
pub use world::{CPUS_MAX, Kernel, Layout, MOUNT_POINT, World};
#[doc(hidden)]
pub use {tasks::Birth, world::mounts};
