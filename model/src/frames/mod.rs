//! Stack frames: the true call stack, the rules that claim to recover it, and the oracle.

pub mod exidx;
pub mod flow;
pub mod framehop_twin;
pub mod gator_twin;
pub mod in_process_twin;
mod layout;
pub mod libdw_twin;
pub mod oracle;
pub mod phase;
pub mod program;
pub mod reference;
pub mod row;
pub mod rules;
mod sample;
pub mod scan;
pub mod shadow;

pub use crate::code::{Arch, Memory, Registers, slot};
pub use layout::Layout;
pub use phase::Phase;
pub use sample::{
    BELOW_SP, Backtrace, Caller, Corruption, DEPTH_MAX, Module, Sample, Stack, Truth,
};
