//! Tests low-level systems code against pure models, without root, a foreign CPU or a GPU.
//!
//! A [`Subject`] is an implementation under test, and a [`Check`] searches for the smallest case in
//! which it breaks a rule. This one catches a BPF loader that trusts a bitfield's declared type:
//!
//! ```
//! # #[cfg(feature = "bitfield")] {
//! use understudy::ByteOrder;
//! use understudy::bitfield::{self, Load};
//!
//! let loader = bitfield::subject("mine", |case| {
//!     let field = case.field();
//!     let byte_offset = field.bit_offset / 8 / field.type_size * field.type_size;
//!     let before = field.bit_offset - 8 * byte_offset;
//!     let left_shift = match field.byte_order {
//!         ByteOrder::Little => 64 - before - field.bit_width,
//!         ByteOrder::Big => 64 - 8 * field.type_size + before,
//!     };
//!     let right_shift = 64 - field.bit_width;
//!     Some(Load { byte_offset, byte_size: field.type_size, left_shift, right_shift, signed: field.signed })
//! });
//! let report = loader.check().cases(2000).run()?;
//! assert!(report.runs[0].findings.iter().any(|finding| finding.rule == "wrong-value"));
//! # }
//! # Ok::<(), understudy::Error>(())
//! ```
//!
//! In a test, end with [`Check::assert_clean`] instead. A clean check says that no generated case
//! broke a rule, not that none can.
#![cfg_attr(
    not(all(
        feature = "bitfield",
        feature = "cgroup",
        feature = "frames",
        feature = "fuzz",
        feature = "gds",
        feature = "patch"
    )),
    allow(dead_code, unused)
)]

mod check;
mod cli;
#[cfg(any(feature = "frames", feature = "patch"))]
mod disassembly;
mod doctor;
#[cfg(any(feature = "frames", feature = "patch", feature = "programs"))]
mod elf_symbols;
mod engine;
mod error;
mod files;
mod fuzzer;
mod registry;
mod replay;
mod report;
mod setup;
mod suites;
mod verdict;
mod word;

pub use check::Check;
#[cfg(any(feature = "cgroup", feature = "gds"))]
pub use engine::program::{Command, Explore};
pub use engine::{Evidence, Implementation, Reply, Subject};
pub use error::Error;
pub use fuzzer::Fuzzer;
pub use report::{Finding, Format, IncompleteKind, Measure, Outcome, Reach, Report, Run, Share};
#[cfg(feature = "bitfield")]
pub use suites::bitfield;
#[cfg(feature = "cgroup")]
pub use suites::cgroup;
#[cfg(feature = "frames")]
pub use suites::frames;
#[cfg(feature = "gds")]
pub use suites::gds;
#[cfg(feature = "patch")]
pub use suites::patch;
pub use understudy_model::ByteOrder;

/// What it takes to add a suite of your own, whose subjects then get search, shrinking, replay and every format.
///
/// Implement [`Suite`](suite::Suite), [`Generator`](suite::Generator), [`Oracle`](suite::Oracle) and
/// [`Explainer`](suite::Explainer) for one type, and make subjects with [`Subject::from_fn`].
pub mod suite {
    pub use understudy_model::{Rule, Violation};

    pub use crate::engine::{
        Choices, Description, Explainer, Features, Generator, Oracle, Searchable, Suite, Verdict,
    };
    pub use crate::report::{Line, Picture};
}

/// For this package's own binary, tests and benchmarks. Any release may change it.
#[doc(hidden)]
pub mod internal {
    #[cfg(feature = "cgroup")]
    pub use crate::cgroup::conform::{
        RealKernel, failing_part, kernels, shrink_difference, with_disks,
    };
    pub use crate::cli::{ExitingAllocator, main};
    pub use crate::engine::probe::*;
    #[cfg(feature = "frames")]
    pub use crate::frames::subjects::gator::records as gator_records;
    #[cfg(feature = "gds")]
    pub use crate::gds::machine::without_backtraces;
    pub use crate::setup::{Catalogue, DebianSuite, Workshop, find_program, run};
}
