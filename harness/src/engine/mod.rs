//! Search, isolation, shrinking and replay. Nothing here knows a suite.

mod baseline;
mod check;
mod choices;
mod conclude;
mod examiner;
#[cfg(any(feature = "cgroup", feature = "gds"))]
pub mod explore;
mod guided;
#[cfg(any(feature = "gds", feature = "patch"))]
pub mod interleavings;
mod isolation;
mod plan;
pub mod probe;
#[cfg(any(feature = "cgroup", feature = "gds"))]
pub mod program;
pub mod rules;
mod saved;
mod search;
mod shrink;
mod subject;
mod suite;
mod tally;

pub use baseline::Baseline;
pub use check::{Check, DEFAULT_SAVE_FOLDER, Settings, conclude_test};
pub use choices::Choices;
pub use conclude::{Tolerance, settle};
pub use examiner::{Examiner, Response};
pub use guided::Fuzzer;
pub use isolation::{Adapter, Launch, Worker};
pub use saved::{SavedCase, save_findings};
pub use subject::{Driver, Evidence, Implementation, Reply, Subject};
pub use suite::{Description, Suite, Verdict};
pub use tally::Tally;
