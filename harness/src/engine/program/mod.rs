//! Real programs under supervision: one run, or a search over faults.

mod backtrace;
mod blame;
mod capture;
mod child;
mod command;
mod explore;
mod explorer;
mod failures;
mod frontier;
mod job;
mod limits;
mod observation;
mod offence;
mod pruning;
mod replay;
mod runner;
mod schedule;
mod shrink;
mod snapshots;
mod surroundings;
mod symbols;
pub mod terminal;
pub mod timeline;

pub use blame::{Blame, Trace};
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
