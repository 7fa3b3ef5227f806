//! Judges a relocated BPF program by executing it.
//!
//! The machine knows what the verifier knows of constants, and so follows only the paths that the verifier does. It
//! traces each bit that is read from a field to where the program uses it.

mod bits;
mod code;
mod examine;
pub mod instruction;
mod machine;
mod number;
mod reads;
mod site;
mod state;
mod uses;

pub use code::{Area, Code, Function, Link, Setting};
pub use examine::{Condition, Examination, Flaw, World, examine};
pub use machine::Stop;
pub use site::{Cause, Fault, Site};
