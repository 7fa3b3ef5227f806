//! The suites, and the one list through which the command reaches them.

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
mod registry;

pub(crate) use registry::{AnySubject, AnySuite};

pub(crate) static ALL: &[&dyn AnySuite] = &[
    #[cfg(feature = "bitfield")]
    &bitfield::Bitfield,
    #[cfg(feature = "cgroup")]
    &cgroup::Cgroups,
    #[cfg(feature = "frames")]
    &frames::Frames,
    #[cfg(feature = "gds")]
    &gds::Gds,
    #[cfg(feature = "patch")]
    &patch::Patching,
];
