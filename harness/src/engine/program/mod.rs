//! Real programs under supervision: one run, or a search over faults.

mod capture;
mod command;
mod explore;
mod job;
mod runner;
mod schedule;
mod surroundings;
pub mod timeline;

pub use capture::Capture;
pub use command::Command;
pub use explore::{DEFAULT_DEPTH, Explore};
pub use job::{Job, Limits, Part, Stop};
pub use runner::subject;
pub use schedule::{Mistake, Observation, Schedule, fault_named};
pub use surroundings::{Ended, Manner, Record, Surroundings};
