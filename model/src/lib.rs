//! The pure half of understudy: rules, reference implementations, twins and oracles.
//!
//! Nothing here does I/O, reads a clock or starts a thread. Programs should depend on the
//! `understudy` crate, which re-exports the part of this one that is a stable interface.
//!
//! ```
//! # #[cfg(feature = "bitfield")] {
//! use understudy_model::ByteOrder;
//! use understudy_model::bitfield::{Field, algorithms, oracle};
//!
//! // struct { s8 idx; u16 count:5, flags:11; } __packed;
//! let flags = Field::new(ByteOrder::Little, 3, 2, 13, 11);
//! let load = algorithms::declared_size(&flags);
//! assert_eq!(oracle::judge(&flags, Some(&load))[0].rule.name, "wrong-value");
//! # }
//! ```
#![forbid(unsafe_code)]

#[cfg(feature = "bitfield")]
pub mod bitfield;
#[cfg(feature = "cgroup")]
pub mod cgroup;
#[cfg(feature = "code")]
pub mod code;
pub mod cpu;
mod fault;
#[cfg(feature = "frames")]
pub mod frames;
#[cfg(feature = "gds")]
pub mod gds;
#[cfg(feature = "machine")]
pub mod machine;
mod names;
pub mod notation;
#[cfg(feature = "patch")]
pub mod patch;
pub mod rule;

pub use cpu::ByteOrder;
pub use fault::Fault;
use names::names;
pub use rule::{Rule, Violation};
