//! Search, isolation, shrinking and replay. Nothing here knows a suite.

mod baseline;
#[cfg(feature = "fuzz")]
pub mod campaign;
mod check;
mod choices;
mod conclude;
mod examiner;
#[cfg(any(feature = "cgroup", feature = "gds"))]
pub mod explore;
mod features;
mod guided;
#[cfg(any(feature = "gds", feature = "patch"))]
pub mod interleavings;
pub mod interrupt;
mod isolation;
mod plan;
pub mod probe;
#[cfg(any(feature = "cgroup", feature = "gds"))]
pub mod program;
pub mod rules;
mod saved;
mod search;
mod settings;
mod shrink;
mod subject;
mod suite;
mod tally;
mod testing;
pub mod threads;

pub use baseline::Baseline;
pub use check::Check;
pub use choices::Choices;
pub use conclude::{Tolerance, settle};
pub use examiner::{Examiner, Response};
pub use features::{Features, magnitude};
pub use guided::Fuzzer;
pub use isolation::{Adapter, Launch, Variables, Worker};
pub use saved::{SavedCase, save_findings, saved_part};
pub use settings::Settings;
pub use subject::{Driver, Evidence, Implementation, Reply, Subject};
pub use suite::{Description, Suite, Verdict};
pub use tally::Tally;
pub use testing::{DEFAULT_SAVE_FOLDER, TestOptions, conclude_test};
