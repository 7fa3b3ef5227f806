//! The drivers, with isolation, shrinking and saved cases. Nothing here knows a suite, or decides a verdict.

#[cfg(feature = "fuzz")]
pub mod campaign;
mod choices;
mod companion;
mod death;
mod examiner;
mod features;
pub mod host;
#[cfg(any(feature = "gds", feature = "patch"))]
pub mod interleavings;
pub mod interrupt;
mod isolation;
pub mod lifeline;
mod patience;
mod plan;
pub mod probe;
#[cfg(any(feature = "cgroup", feature = "gds"))]
pub mod program;
mod response;
pub mod rules;
mod saved;
pub mod search;
mod settings;
mod shrink;
mod subject;
mod suite;
pub mod testing;
pub mod threads;
mod work_clock;

pub use choices::{Choices, Tape};
pub use companion::{Companion, judge_with_companion};
pub use examiner::{Breach, Examination, Examiner};
pub use features::{Features, magnitude};
pub use isolation::{Adapter, Launch, Protocol, Variables, Worker, decode, write_line};
pub use patience::Patience;
pub use plan::generate;
pub use response::{Reply, Response};
pub use saved::{SavedCase, save_findings};
pub use settings::Settings;
pub use shrink::shrink_and_replay;
pub use subject::{Driver, Evidence, Implementation, Subject};
pub use suite::{Description, Explainer, Generator, Oracle, Searchable, Suite, Verdict};
