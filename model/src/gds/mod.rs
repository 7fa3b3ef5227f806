//! Suite `gds`: cuFile and the CUDA calls around it, and the helpers that verify transfers.

pub mod codes;
pub mod gpu;
pub mod helpers;
pub mod rules;
pub mod sequence;
