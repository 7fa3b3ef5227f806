//! A new bug in the very code that has a known defect is a new finding, and a fix of one defect leaves the others known.

mod bitfield;
mod cgroup;
mod frames;
mod patch;
mod planting;
mod supplied;
