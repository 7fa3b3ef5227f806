//! The stand-ins of understudy: environments that real code runs in.
//!
//! Programs should depend on the `understudy` crate. Nothing here is a stable interface.

pub mod address_space;
#[cfg(feature = "cgroup")]
pub mod cgroup;

pub mod coverage;
#[cfg(feature = "cpu")]
pub mod cpu;
#[cfg(feature = "frames")]
pub mod frames;
#[cfg(feature = "gds")]
pub mod gds;
#[cfg(feature = "guest")]
pub mod guest;
#[cfg(any(feature = "cgroup", feature = "gds"))]
mod messages;
#[cfg(feature = "patch")]
pub mod patch;
#[cfg(feature = "process")]
pub mod process;
