//! A kernel's cgroups as a pure state machine: [`Cgroupfs`].

mod capabilities;
pub mod cause;
mod container;
pub mod contract;
mod control;
mod controller;
mod counters;
#[doc(hidden)]
pub mod credentials;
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
mod namespaces;
mod outside;
mod paths;
mod permissions;
mod pid_namespaces;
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
#[doc(hidden)]
pub mod usage;
mod user_namespaces;
mod without;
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
pub use {proc::MountEntry, tasks::Birth, world::mounts};
