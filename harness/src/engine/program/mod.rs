//! Real programs under supervision: one run, or a search over faults.

mod backtrace;
mod capture;
mod child;
mod command;
mod explore;
mod explorer;
mod failures;
mod frontier;
mod job;
mod limits;
mod native_stack;
mod observation;
mod pruning;
mod replay;
mod runner;
mod schedule;
mod shrink;
mod snapshots;
mod surroundings;
pub mod terminal;
pub mod timeline;

pub use capture::Capture;
pub use child::Child;
pub use command::Command;
pub use explore::{DEFAULT_DEPTH, Explore};
pub use job::{Job, Part};
pub use limits::{Limits, Stop};
pub use observation::{Mistake, Observation};
pub use replay::{SAVED_KEY, SavedSchedule};
pub use schedule::{Schedule, fault_named, location};
pub use surroundings::{Ended, Manner, Record, Surroundings};
