//! The built-in suites. None imports another.

#[cfg(feature = "bitfield")]
pub mod bitfield;
#[cfg(feature = "cgroup")]
pub mod cgroup;
#[cfg(feature = "frames")]
pub mod frames;
#[cfg(feature = "gds")]
pub mod gds;
#[cfg(feature = "patch")]
pub mod patch;
