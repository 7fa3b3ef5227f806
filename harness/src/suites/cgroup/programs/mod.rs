//! Real programs on the simulated cgroupfs: one run, or a search over faults.

mod capture;
pub mod command;
pub mod explore;
pub mod interrupt;
pub mod job;
pub mod runner;
pub mod schedule;
pub mod timeline;

pub use capture::Capture;
